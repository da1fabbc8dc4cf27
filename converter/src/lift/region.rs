//! Finds stretches of the net that compute one value from one other.
//!
//! Programs spell a batch norm, a gelu or a dropout in countless ways. So rules do not match the spelling:
//! they run such a region on sample values and compare it with the layer.

use std::collections::BTreeSet;

use tensorferry_graph::Dataflow;

use crate::net::{Kind, Net, Val};

const MAX_NODES: usize = 48;
/// How long a computation on weights and constants alone may be.
const MAX_SIDE_DEPTH: usize = 10;

#[derive(Clone, Default)]
pub struct Region {
    pub ops: Vec<Val>,
    /// The weights, constants, switches and draws that it reads, in order of discovery.
    pub leaves: Vec<Val>,
}

/// Each value from which alone `root` is computed by `allowed` ops, nearest first, with what lies between.
pub fn regions(net: &Net, root: Val, allowed: &[&str]) -> Vec<(Val, Region)> {
    let mut found = Vec::new();
    let mut region = Region::default();
    let mut frontier = BTreeSet::from([root]);
    while let Some(value) = frontier.pop_last() {
        if frontier.is_empty() && value != root {
            found.push((value, region.clone()));
        }
        let (op, inputs) = net.producer(value);
        if !allowed.contains(&op) || region.ops.len() >= MAX_NODES {
            break;
        }
        region.ops.push(value);
        for &input in inputs {
            let mut side = region.clone();
            if side.absorb(net, input, allowed, MAX_SIDE_DEPTH) {
                region = side;
            } else {
                frontier.insert(input);
            }
        }
    }
    found
}

impl Region {
    /// Adds a value that no data flows into. On failure the region is left in disorder.
    fn absorb(&mut self, net: &Net, value: Val, allowed: &[&str], depth: usize) -> bool {
        let node = &net[value];
        let is_leaf = matches!(node.kind, Kind::Const(_) | Kind::Weight(_) | Kind::Pin(_) | Kind::Training);
        if is_leaf || node.is_random() || (!node.varies && net.filler(value).is_some()) {
            if !self.leaves.contains(&value) {
                self.leaves.push(value);
            }
            return true;
        }
        let (op, inputs) = net.producer(value);
        self.ops.push(value);
        depth > 0 && allowed.contains(&op) && inputs.iter().all(|&input| self.absorb(net, input, allowed, depth - 1))
    }

    pub fn has_op(&self, net: &Net, ops: &str) -> bool {
        self.ops.iter().any(|&value| net.op(value, ops).is_some())
    }

    pub fn leaves_where(&self, net: &Net, test: impl Fn(&Kind) -> bool) -> Vec<Val> {
        self.leaves.iter().copied().filter(|&leaf| test(&net[leaf].kind)).collect()
    }

    pub fn reads_training(&self, net: &Net) -> bool {
        !self.leaves_where(net, |kind| matches!(kind, Kind::Training)).is_empty()
    }

    /// The leaves that could be a layer's weights.
    pub fn weights(&self, net: &Net) -> Vec<Val> {
        self.leaves_where(net, |kind| match kind {
            Kind::Const(tensor) => tensor.dtype().is_float() && tensor.rank() > 0 && !tensor.is_empty(),
            other => matches!(other, Kind::Weight(_)),
        })
    }

    pub fn draws(&self, net: &Net) -> Vec<Val> {
        self.leaves.iter().copied().filter(|&leaf| net[leaf].is_random()).collect()
    }
}
