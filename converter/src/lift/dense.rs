//! Dense layers, and biases of every kind of layer.

use tensorferry_graph::{Dataflow, Pattern};

use super::{Lift, embedding};
use crate::keras::{Layer, LayerKind};
use crate::net::{Kind, Mode, Net, Uses, Val};
use crate::weights::Recipe;

/// `x @ kernel` becomes `Dense`. Later rules add the bias and the activation.
pub fn product(cx: &mut Lift, net: &mut Net, _: &Uses, root: Val) -> Option<Val> {
    let (node, &[mut x, weight]) = net.op(root, "MatMul|BatchMatMul|BatchMatMulV2|BatchMatMulV3|Einsum")? else {
        return None;
    };
    let flag = |names: [&str; 2]| names.iter().any(|name| node.attr(name).unwrap_or(false));
    let is_plain = match node.op() {
        "Einsum" => contracts_last_axis(&node.attr::<String>("equation").ok()?),
        _ => !flag(["transpose_a", "adj_x"]),
    };
    let mut kernel = net.recipe(weight).filter(|kernel| is_plain && net[x].varies && kernel.shape().rank() == 2)?;
    if flag(["transpose_b", "adj_y"]) {
        kernel = kernel.transpose(vec![1, 0]);
    }
    if let Some(tied) = embedding::reverse(net, root, x, &kernel) {
        return Some(tied);
    }
    cx.weight(net, weight)?;
    if net.width(x).is_none() {
        // Keras builds the kernel from the input's width.
        let shape = net.add_ints([-1, kernel.shape()[0] as i64]);
        x = net.add_op("Reshape", &[x, shape], &[]).ok().filter(|_| net.rank(root) == Some(2))?;
    }
    Some(net.call(Layer::new(LayerKind::Dense, kernel.dtype()).with("kernel", kernel), Mode::Follow, vec![x], root))
}

/// `...i,io->...o`, with any letters.
fn contracts_last_axis(equation: &str) -> bool {
    let parts: Vec<&[u8]> =
        equation.split([',', '-', '>']).filter(|part| !part.is_empty()).map(str::as_bytes).collect();
    matches!(parts[..], [[before @ .., i], [j, o], [after @ .., p]] if i == j && o == p && i != o && before == after
        && !before.contains(i) && !before.contains(o))
}

pub fn bias(cx: &mut Lift, net: &mut Net, uses: &Uses, root: Val) -> Option<Val> {
    Pattern::new("Add(y, bias)").matches(net, root).into_iter().find_map(|found| {
        let (y, bias) = (found["y"], cx.weight(net, found["bias"])?);
        // Cropping moves no channels, so a bias may come before it.
        let cropping = net.layer(y).filter(|layer| matches!(layer.kind, LayerKind::Cropping { .. })).cloned();
        let inner = if cropping.is_some() { net[y].inputs[0] } else { y };
        let layer = net
            .layer(inner)
            .filter(|layer| layer.weight("bias").is_none() && uses.is_single(y) && uses.is_single(inner))?;
        let (channels, rank) = (layer.channels()?, net.rank(inner)?);
        let axis = if let LayerKind::Conv(_, window) = &layer.kind { window.channel_axis() } else { rank - 1 };
        let shape = bias.shape();
        let at = (axis + shape.rank()).checked_sub(rank);
        if shape.rank() > rank
            || shape.elements() != channels
            || (channels > 1 && at.is_none_or(|at| shape[at] != channels))
        {
            return None;
        }
        let is_variable = |recipe: &Recipe| recipe.sources().iter().any(|source| source.is_variable);
        if bias.is_trainable() != layer.is_trainable() || (is_variable(&layer.weights[0].recipe) && !is_variable(&bias))
        {
            return cx.decline(
                net,
                root,
                "Keras trains a layer's kernel and bias together, and here only one of them is trained",
            );
        }
        let biased = (**layer).clone().with("bias", bias.reshape([channels]));
        net.place = net[inner].place.clone();
        let biased = net.call(biased, Mode::Follow, net[inner].inputs.clone(), inner);
        Some(cropping.map_or(biased, |cropping| net.call((*cropping).clone(), Mode::Follow, vec![biased], y)))
    })
}

/// 1.x flattened around layers that work along the last axis, as `tensordot` does. Keras needs none of that.
pub fn unflatten(_: &mut Lift, net: &mut Net, uses: &Uses, root: Val) -> Option<Val> {
    let ("Reshape", &[y, shape]) = net.producer(root) else { return None };
    let Kind::Call(layer, mode) = net[y].kind.clone() else { return None };
    let flat = net[y].inputs[0];
    let ("Reshape", &[mut x, _]) = net.producer(flat) else { return None };
    let (dims, width) = (net.dims(root)?.to_vec(), net.width(flat)?);
    let last =
        dims.len().checked_sub(1).filter(|&last| last > 0 && uses.is_single(y) && net.width(root) == net.width(y))?;
    let mut layer = (*layer).clone();
    match &mut layer.kind {
        LayerKind::Dense | LayerKind::LayerNorm { .. } => {}
        LayerKind::Embedding { .. } if mode == Mode::Reverse => {}
        LayerKind::BatchNorm { axis, rank, .. } if *axis + 1 == *rank => (*axis, *rank) = (last, dims.len()),
        _ => return None,
    }
    if net.dims(x).is_none_or(|own| own.len() != dims.len() || own[..last] != dims[..last]) {
        net.dims(x).filter(|own| own.starts_with(&dims[..last]))?;
        let (start, count, axis) = (net.add_ints([0]), net.add_ints([last as i64]), net.add_int(0));
        let leading = net.add_op("Slice", &[shape, start, count], &[]).ok()?;
        let width = net.add_ints([width as i64]);
        let shape = net.add_op("ConcatV2", &[leading, width, axis], &[]).ok()?;
        x = net.add_op("Reshape", &[x, shape], &[]).ok()?;
    }
    net.place = net[y].place.clone();
    Some(net.call(layer, mode, vec![x], root))
}
