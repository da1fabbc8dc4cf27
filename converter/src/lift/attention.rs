//! Scaled dot-product attention, as transformers spell it out.

use tensorferry_graph::{Dataflow, Pattern};
use tensorferry_tensor::DType;

use super::Lift;
use crate::keras::{Layer, LayerKind};
use crate::net::{Mode, Net, Uses, Val};

const PRODUCT: &str = "BatchMatMul|BatchMatMulV2|BatchMatMulV3";
/// Subtracting this much from a score leaves it no weight in float32.
const HIDING_PENALTY: f64 = 1e4;

/// The operands of a batched product, and whether the second is transposed.
fn product(net: &Net, value: Val) -> Option<(Val, Val, bool)> {
    let (node, &[a, b]) = net.op(value, PRODUCT)? else { return None };
    let is_plain = !node.attr::<bool>("adj_x").ok()? && [a, b].iter().all(|&x| net.rank(x) == Some(4) && net[x].varies);
    is_plain.then_some((a, b, node.attr("adj_y").ok()?))
}

pub fn dot_product(_: &mut Lift, net: &mut Net, uses: &Uses, root: Val) -> Option<Val> {
    let (weights, value, false) = product(net, root)? else { return None };
    let ("Softmax", &[mut scores]) = net.producer(weights) else { return None };
    if !uses.is_single(weights) || !net[root].scopes.is_empty() || net.dtype(root) != DType::F32 {
        return None;
    }
    let (mut bias, mut is_causal) = (None, false);
    if let Some(inner) = behind_causal_mask(net, scores) {
        (scores, is_causal) = (inner, true);
    } else if let Some(found) = Pattern::new("Add(scores, bias)")
        .matches(net, scores)
        .into_iter()
        .find(|found| scaled(net, found["scores"]).is_some())
    {
        (scores, bias) =
            (found["scores"], Some(found["bias"]).filter(|&bias| net.rank(bias) == Some(4) && net[bias].varies));
        bias?;
    }
    let (query, key, scale) = scaled(net, scores)?;
    // Some backends take only heads of one count and size.
    let heads = |x: Val| net.dims(x).and_then(|dims| dims[1].size().zip(dims[3].size()));
    if heads(query).is_none() || heads(key) != heads(query) || heads(value) != heads(query) {
        return None;
    }
    let order = net.add_ints([0, 2, 1, 3]);
    let swap = |net: &mut Net, x: Val| net.add_op("Transpose", &[x, order], &[]).ok();
    let inputs = [swap(net, query)?, swap(net, key)?, swap(net, value)?].into_iter().chain(bias).collect();
    let like = swap(net, root)?;
    let attended =
        net.call(Layer::new(LayerKind::Attention { scale, is_causal }, DType::F32), Mode::Follow, inputs, like);
    swap(net, attended)
}

/// The query, the key and the factor of `query @ key.T * factor`.
fn scaled(net: &Net, scores: Val) -> Option<(Val, Val, f64)> {
    let factor = |pattern| {
        let found = Pattern::new(pattern).matches(net, scores);
        found.into_iter().find_map(|found| Some((found["inner"], net.number(found["number"])?)))
    };
    let divided = || factor("RealDiv(inner, number)").map(|(inner, number)| (inner, 1.0 / number));
    let (inner, scale) = factor("Mul(inner, number)").or_else(divided).unwrap_or((scores, 1.0));
    let (query, key, true) = product(net, inner)? else { return None };
    Some((query, key, scale))
}

/// `scores * visible - penalty * (1 - visible)`, where `visible` is a square's lower triangle.
fn behind_causal_mask(net: &Net, masked: Val) -> Option<Val> {
    let pattern = Pattern::new("Sub(Mul(scores, visible), Mul(penalty, Sub(one, visible)))");
    pattern.matches(net, masked).into_iter().find_map(|found| {
        let ("MatrixBandPart", &[ones, below, above]) = net.producer(found["visible"]) else { return None };
        let is_square = matches!(net.dims(ones)?, [.., rows, columns] if rows == columns && !rows.is(1));
        let is_triangle =
            is_square && net.filler(ones) == Some(1.0) && net.number(below)? < 0.0 && net.number(above)? == 0.0;
        (is_triangle && net.number(found["one"])? == 1.0 && net.number(found["penalty"])? >= HIDING_PENALTY)
            .then(|| found["scores"])
    })
}
