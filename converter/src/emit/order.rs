//! The order in which Keras lists a functional model's layers.
//!
//! A weights file finds a layer by its class and its position in that list, not by name. So the order must be
//! exactly Keras's, or two branches swap their weights silently. Keras sorts operations, `ops` calls included, by
//! their greatest distance from an output, and then by when a walk from the outputs first meets them.

use std::collections::HashMap;

use crate::python::{Expr, Head};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operation {
    /// A marked layer, which may be called several times.
    Layer(usize),
    /// Anything else, by the position of its only call.
    Once(usize),
}

/// The calls that a model's statements make on symbolic tensors.
#[derive(Default)]
pub struct Trace {
    calls: Vec<(Operation, Vec<usize>)>,
    made_by: HashMap<usize, Vec<usize>>,
}

impl Trace {
    pub fn input(&mut self, var: &Expr) {
        let call = self.record(None, Vec::new());
        self.made_by.extend(var.vars().into_iter().map(|var| (var, vec![call])));
    }

    pub fn assign(&mut self, target: &Expr, value: &Expr) {
        let calls = self.run(value);
        self.made_by.extend(target.vars().into_iter().map(|var| (var, calls.clone())));
    }

    fn record(&mut self, layer: Option<usize>, inputs: Vec<usize>) -> usize {
        self.calls.push((layer.map_or(Operation::Once(self.calls.len()), Operation::Layer), inputs));
        self.calls.len() - 1
    }

    /// The calls that made the symbolic tensors of an expression.
    fn run(&mut self, expr: &Expr) -> Vec<usize> {
        let inputs: Vec<usize> = expr.parts.iter().flat_map(|part| self.run(part)).collect();
        match expr.head {
            Head::Var(var) => self.made_by.get(&var).cloned().unwrap_or_default(),
            Head::Call | Head::Binary(_) | Head::Negative | Head::Subscript if !inputs.is_empty() => {
                let layer = if let Head::Layer(layer) = expr.parts[0].head { Some(layer) } else { None };
                vec![self.record(layer, inputs)]
            }
            _ => inputs,
        }
    }

    fn visit(&self, call: usize, met: &mut HashMap<Operation, usize>, finished: &mut Vec<usize>, seen: &mut [bool]) {
        if !std::mem::replace(&mut seen[call], true) {
            let (operation, inputs) = &self.calls[call];
            let count = met.len();
            met.entry(*operation).or_insert(count);
            inputs.iter().for_each(|&input| self.visit(input, met, finished, seen));
            finished.push(call);
        }
    }

    /// The marked layers that the outputs need.
    pub fn layers(mut self, outputs: &[Expr]) -> Vec<usize> {
        let (mut met, mut finished) = (HashMap::new(), Vec::new());
        let ends: Vec<usize> = outputs.iter().flat_map(|output| self.run(output)).collect();
        let mut seen = vec![false; self.calls.len()];
        ends.into_iter().for_each(|end| self.visit(end, &mut met, &mut finished, &mut seen));

        let (mut call_depths, mut depths) = (vec![0; self.calls.len()], HashMap::new());
        for &call in finished.iter().rev() {
            let (operation, inputs) = &self.calls[call];
            let depth = depths.entry(*operation).or_insert(0);
            *depth = call_depths[call].max(*depth);
            inputs.iter().for_each(|&input| call_depths[input] = call_depths[input].max(*depth + 1));
        }
        let mut operations: Vec<_> = met.into_iter().collect();
        operations.sort_by_key(|(operation, first)| (std::cmp::Reverse(depths[operation]), *first));
        operations
            .into_iter()
            .filter_map(|(operation, _)| if let Operation::Layer(layer) = operation { Some(layer) } else { None })
            .collect()
    }
}
