//! The shape of an input. Keras needs its rank and channels, which many graphs leave out, so they are read off
//! the first op that demands them.

use std::collections::{HashSet, VecDeque};

use tensorferry_graph::{NodeId, Output, PartialShape};
use tensorferry_ops::Fact;
use tensorferry_tensor::{Result, error};

use crate::original::Original;

type Dims = Vec<Option<usize>>;

/// How far from the input a demand is looked for.
const MAX_VISITS: usize = 64;

/// The fact of an input, and whether its rank was guessed.
pub fn input_fact(original: &Original, input: Output, given: Option<&PartialShape>) -> Result<(Fact, bool)> {
    let graph = original.graph;
    let name = graph.tensor_name(input);
    let declared = known_shape(original, input);
    let stated = match given {
        Some(given) => given
            .merge(&declared)
            .ok_or_else(|| error!("input '{name}' has shape {declared}, so it cannot be {given}"))?,
        None => declared,
    };
    let demanded = PartialShape(demand(original, input, stated.dims().is_none()));
    let shape = stated.merge(&demanded).unwrap_or_else(|| stated.clone());
    if shape.dims().is_none() {
        return Err(error!("the graph does not say what rank input '{name}' has")
            .hint(format!("give its shape, such as --input-shape {name}=?,28,28,1")));
    }
    Ok((Fact::declared(graph.dtype(input)?, &shape), stated.dims().is_none()))
}

fn known_shape(original: &Original, value: Output) -> PartialShape {
    let graph = original.graph;
    let inferred = original.fact(value).map(|fact| fact.partial_shape()).unwrap_or_default();
    let recorded = ["_output_shapes", "output_shapes"]
        .into_iter()
        .find_map(|attr| graph[value.node].optional_attr::<Vec<PartialShape>>(attr).ok()??.get(value.index).cloned());
    recorded.and_then(|recorded| inferred.merge(&recorded)).unwrap_or(inferred)
}

/// Follows the input through ops that keep its shape or add an axis, to an op that needs a certain one.
fn demand(original: &Original, input: Output, may_guess: bool) -> Option<Dims> {
    let graph = original.graph;
    let mut pending = VecDeque::from([(input, Vec::<i64>::new())]);
    let mut seen = HashSet::new();
    while let Some((value, added)) = pending.pop_front().filter(|_| seen.len() < MAX_VISITS) {
        for &id in original.flow.consumers(value.node).iter().filter(|&&id| graph[id].inputs.contains(&value)) {
            let node = &graph[id];
            let is_first = node.inputs[0] == value;
            match node.op() {
                _ if !seen.insert(id) => {}
                "ExpandDims" if is_first => {
                    let axis = node.inputs.get(1).and_then(|&axis| original.fact(axis)?.int());
                    pending.extend(axis.map(|axis| (id.into(), [&added[..], &[axis]].concat())));
                }
                "Identity" | "Cast" | "Add" | "AddV2" | "Sub" | "Mul" | "RealDiv" | "Div" | "BiasAdd" | "Relu"
                | "Tanh" | "Maximum" | "Minimum" | "StopGradient" => pending.push_back((id.into(), added.clone())),
                _ if is_first => {
                    if let Some(dims) = demand_of(original, id, may_guess).and_then(|dims| without_axes(dims, &added)) {
                        return Some(dims);
                    }
                }
                _ => {}
            }
        }
    }
    None
}

/// What a node needs of its first input.
fn demand_of(original: &Original, id: NodeId, may_guess: bool) -> Option<Dims> {
    let node = &original.graph[id];
    let second = || original.fact(*node.inputs.get(1)?);
    let image = |rank: usize, channels: Option<usize>| {
        let first = node.optional_attr::<String>("data_format").ok()?.is_some_and(|format| format.starts_with("NC"));
        let mut dims = vec![None; rank];
        *dims.get_mut(if first { 1 } else { rank.checked_sub(1)? })? = channels;
        Some(dims)
    };
    match node.op() {
        "Conv2D" | "Conv3D" | "DepthwiseConv2dNative" => {
            let kernel = second()?.known_shape()?;
            image(kernel.rank(), kernel.iter().rev().nth(1).copied())
        }
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => {
            image(4, second()?.known_shape()?.first().copied())
        }
        "Pad" | "MirrorPad" | "SpaceToBatchND" | "MaxPool" | "AvgPool" | "ResizeBilinear" | "ResizeNearestNeighbor" => {
            let later = demand(original, id.into(), false)?;
            image(later.len(), *later.last()?)
        }
        "MatMul" if !node.attr::<bool>("transpose_a").ok()? => {
            let kernel = second()?.known_shape()?;
            Some(vec![None, kernel.get(usize::from(node.attr::<bool>("transpose_b").ok()?)).copied()])
        }
        // A reshape takes any rank. Programs that start with one are fed flat rows.
        "Reshape" if may_guess => {
            let target = second()?.as_shape()?;
            Some(vec![None, Some(target.get(1..)?.iter().map(|size| size.size()).product::<Option<usize>>()?)])
        }
        _ => None,
    }
}

fn without_axes(mut dims: Dims, added: &[i64]) -> Option<Dims> {
    for &axis in added.iter().rev() {
        dims.remove(tensorferry_tensor::normalize_axis(axis, dims.len()).ok()?);
    }
    Some(dims)
}
