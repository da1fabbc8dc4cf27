//! Activations: single ops, formulas that amount to one, and PReLU.

use std::collections::HashMap;
use std::rc::Rc;

use tensorferry_tensor::{Shape, Tensor};

use super::region::{Region, regions};
use super::{Lift, agree};
use crate::harvest::tidy;
use crate::keras::{Activation, Layer, LayerKind};
use crate::net::{Eval, Kind, Mode, Net, Trial, Uses, Val};
use crate::random::Random;

const OPS: [&str; 29] = [
    "Add",
    "Sub",
    "Mul",
    "RealDiv",
    "Neg",
    "Abs",
    "Maximum",
    "Minimum",
    "ClipByValue",
    "Relu",
    "Relu6",
    "Elu",
    "Tanh",
    "Sigmoid",
    "Softplus",
    "Erf",
    "Exp",
    "Log",
    "Log1p",
    "Pow",
    "Square",
    "Sqrt",
    "Select",
    "SelectV2",
    "Less",
    "LessEqual",
    "Greater",
    "GreaterEqual",
    "Cast",
];
/// The two forms of gelu differ by forty times as much.
const TOLERANCE: f64 = 1e-5;

fn layer(net: &mut Net, activation: Activation, x: Val) -> Val {
    let layer = Layer { activation: Some(activation), ..Layer::new(LayerKind::Activation, net.dtype(x)) };
    net.call(layer, Mode::Follow, vec![x], x)
}

/// The activation that produces a value, lifted or not, and its input.
pub fn activation_of(net: &Net, value: Val) -> Option<(Activation, Val)> {
    let activation = match &net[value].kind {
        Kind::Op(node) => Activation::of_op(node),
        Kind::Call(layer, _) if layer.kind == LayerKind::Activation => layer.activation,
        _ => None,
    };
    Some((activation?, net[value].inputs[0]))
}

pub fn single(_: &mut Lift, net: &mut Net, _: &Uses, root: Val) -> Option<Val> {
    let (activation, x) = activation_of(net, root).filter(|&(_, x)| net.layer(root).is_none() && net[x].varies)?;
    Some(layer(net, activation, x))
}

pub fn composite(cx: &mut Lift, net: &mut Net, _: &Uses, root: Val) -> Option<Val> {
    let is_plain = |(x, region): &(Val, Region)| {
        net.dtype(*x).is_float()
            && net.dtype(*x) == net.dtype(root)
            && region.draws(net).is_empty()
            && !region.reads_training(net)
            && region.has_op(net, "Abs|Maximum|Minimum|ClipByValue|Relu|Relu6|Elu|Tanh|Sigmoid|Erf|Select|SelectV2")
            && (region.ops.len() > 1 || activation_of(net, root).is_none())
    };
    let candidates: Vec<_> = regions(net, root, &OPS).into_iter().filter(is_plain).collect();
    candidates.into_iter().rev().find_map(|(x, region)| match region.weights(net)[..] {
        [] => formula(net, root, x, &region).map(|activation| layer(net, activation, x)),
        [alpha] => prelu(cx, net, root, x, alpha).map(|layer| net.call(layer, Mode::Follow, vec![x], x)),
        _ => None,
    })
}

fn formula(net: &Net, root: Val, x: Val, region: &Region) -> Option<Activation> {
    // A threshold may lie anywhere, but only near one of the formula's constants.
    let constants = region.leaves.iter().filter_map(|&leaf| net.number(leaf));
    let far = constants.flat_map(|number| [number * 1.5, -number * 1.5]).chain([-20.0, 20.0]);
    let points: Vec<f64> =
        [-1.0].into_iter().chain((-32..32).map(|step| f64::from(step) / 4.0 + 0.1)).chain(far).collect();
    let points = Tensor::from_f64s(net.dtype(x), [points.len()], &points).ok()?;
    let result = Eval::new(net, &mut Trial::default(), false).with([(x, points.clone())]).get(root).ok()?;
    let slope = tidy(-*result.to_f64s().ok()?.first()?, 6) as f32;
    let leaky = (slope > 0.0 && slope != 1.0).then_some(Activation::LeakyRelu(slope));
    let mut known = Activation::COMPOSITE.into_iter().chain(leaky);
    known.find(|activation| activation.forward(&points).is_ok_and(|wanted| agree(&result, &wanted, TOLERANCE)))
}

fn prelu(cx: &Lift, net: &Net, root: Val, x: Val, alpha: Val) -> Option<Layer> {
    let (recipe, dims) = (cx.weight(net, alpha)?, net.dims(x)?);
    let own = recipe.shape();
    let mut shape: Shape =
        std::iter::repeat_n(1, dims.len().checked_sub(own.rank())?).chain(own.iter().copied()).collect();
    if dims.len() < 2
        || shape[0] != 1
        || !(1..dims.len()).all(|axis| shape[axis] == 1 || dims[axis].size() == Some(shape[axis]))
    {
        return None;
    }
    let shared_axes = (1..dims.len()).filter(|&axis| shape[axis] == 1 && !dims[axis].is(1)).collect();
    let (mut random, mut trial) = (Random(2), Trial::default());
    // Slopes above 1 tell it from `max(x, alpha * x)`.
    trial.values.0.insert(recipe.sources()[0].name.clone(), random.tensor(recipe.dtype(), &own, 1.1, 2.0).ok()?);
    let layer = Layer::new(LayerKind::PRelu { shared_axes }, net.dtype(x)).with("alpha", recipe.reshape(&shape[1..]));
    shape[0] = 16;
    let sample = random.tensor(net.dtype(x), &shape, -8.0, 8.0).ok()?;
    let result = Eval::new(net, &mut trial, false).with([(x, sample.clone())]).get(root).ok()?;
    agree(&result, &layer.forward(&[sample], Mode::Inference, None, &mut trial).ok()?[0], TOLERANCE).then_some(layer)
}

/// Makes an activation the argument of the layer before it, if it follows every call of that layer.
pub fn fold(net: &mut Net) {
    let uses = net.uses();
    let mut following: HashMap<*const Layer, Option<Rc<Layer>>> = HashMap::new();
    for (id, _) in net.nodes() {
        let Some(layer) = net.layer(id.into()).filter(|layer| layer.channels().is_some()) else { continue };
        let next = uses.is_single(id.into()).then(|| activation_of(net, uses.readers(id)[0].into())).flatten();
        let activation = next.map(|(activation, _)| activation).filter(|activation| activation.argument().is_some());
        let folded = activation.map(|activation| Rc::new(Layer { activation: Some(activation), ..(**layer).clone() }));
        let agreed = following.entry(Rc::as_ptr(layer)).or_insert(folded.clone());
        if *agreed != folded {
            *agreed = None;
        }
    }
    net.replace(|net, _, root| {
        let (_, x) = activation_of(net, root)?;
        let folded = following.get(&Rc::as_ptr(net.layer(x)?))?.clone()?;
        net.place = net[x].place.clone();
        Some(net.value(Kind::Call(folded, Mode::Follow), net[x].inputs.clone(), net.fact(x).clone()))
    });
}
