//! Dropout, however it is spelled and switched.

use tensorferry_graph::Dataflow;
use tensorferry_tensor::Tensor;

use super::region::{Region, regions};
use crate::harvest::tidy;
use crate::keras::{Dropout, Layer, LayerKind};
use crate::net::{Eval, Kind, Mode, Net, Trial, Val};

const OPS: [&str; 13] = [
    "Mul",
    "RealDiv",
    "Add",
    "Sub",
    "Floor",
    "Cast",
    "GreaterEqual",
    "Greater",
    "Less",
    "Cond",
    "Select",
    "SelectV2",
    "LogicalNot",
];
const DRAWS: usize = 1000;
/// What a pinned placeholder holds during the probe. It tells a share that is kept from one that is dropped.
const PIN: f64 = 0.75;

/// This runs before placeholders are pinned, since `keep_prob = 1` would fold the pattern away.
/// `pins` has each placeholder's value, if the user gave one.
pub fn lift_dropout(net: &mut Net, pins: &[Option<f64>]) {
    net.replace(|net, _, root| {
        let lifted = regions(net, root, &OPS)
            .into_iter()
            .find_map(|(x, region)| Some((x, recognise(net, root, x, &region, pins)?)));
        let (x, (dropout, mode, draw)) = lifted?;
        let call = net.call(Layer::new(LayerKind::Dropout(dropout), net.dtype(x)), mode, vec![x], x);
        net.node_mut(call.node).noise = net[draw].noise;
        Some(call)
    });
}

fn recognise(net: &Net, root: Val, x: Val, region: &Region, pins: &[Option<f64>]) -> Option<(Dropout, Mode, Val)> {
    let [draw] = region.draws(net)[..] else { return None };
    let pinned = region.leaves_where(net, |kind| matches!(kind, Kind::Pin(_)));
    let dtype = net.dtype(x);
    if net.producer(draw).0 != "RandomUniform"
        || !dtype.is_float()
        || pinned.len() > 1
        || !region.weights(net).is_empty()
    {
        return None;
    }
    let draws: Vec<f64> = (0..DRAWS).map(|index| (index as f64 + 0.5) / DRAWS as f64).collect();
    let values: Vec<f64> = (0..DRAWS).map(|index| [1.0, -2.0][index % 2]).collect();
    let factors = |training: bool| {
        let tensor = |numbers: &[f64]| Tensor::from_f64s(dtype, [DRAWS], numbers).ok();
        let mut bound = vec![(x, tensor(&values)?), (draw, tensor(&draws)?)];
        bound.extend(pinned.first().and_then(|&pin| Some((pin, Tensor::from_f64s(net.dtype(pin), [], &[PIN]).ok()?))));
        let result = Eval::new(net, &mut Trial::default(), training).with(bound).get(root).ok()?.to_f64s().ok()?;
        (result.len() == DRAWS).then(|| result.iter().zip(&values).map(|(y, x)| y / x).collect::<Vec<_>>())
    };
    let in_training = factors(true)?;
    let scale = in_training[DRAWS - 1];
    let mut rate = tidy(1.0 - 1.0 / scale, 5);
    let expected = |draw: f64| if draw >= rate { scale } else { 0.0 };
    let misses =
        in_training.iter().zip(&draws).filter(|&(factor, &draw)| (factor - expected(draw)).abs() > 1e-6 * scale);
    let is_switched = region.reads_training(net);
    if !(rate > 0.0 && rate < 1.0)
        || misses.count() > 1
        || (is_switched && factors(false)?.iter().any(|&factor| factor != 1.0))
    {
        return None;
    }
    let mut pin = None;
    if let Some(&Kind::Pin(index)) = pinned.first().map(|&pin| &net[pin].kind) {
        let keeps = [PIN, 1.0 - PIN].iter().position(|&share| share == rate)? == 1;
        rate = pins[index].map_or(0.0, |value| tidy(if keeps { 1.0 - value } else { value }, 6));
        pin = Some((index, keeps));
    }
    let mode = if is_switched || pin.is_some() { Mode::Follow } else { Mode::Training };
    (0.0..1.0).contains(&rate).then_some(())?;
    Some((Dropout { rate, shared_axes: shared_axes(net, x, draw)?, pin }, mode, draw))
}

/// The outer `None` means that the draw's shape is not one that Keras can express.
fn shared_axes(net: &Net, x: Val, draw: Val) -> Option<Option<Vec<bool>>> {
    let (full, drawn) = (net.dims(x)?, net.dims(draw)?);
    let missing = full.len().checked_sub(drawn.len())?;
    let is_shared = |axis: usize| match axis.checked_sub(missing).map(|axis| &drawn[axis]) {
        Some(size) if *size == full[axis] => Some(false),
        size => size.is_none_or(|size| size.is(1)).then_some(true),
    };
    let shared: Vec<bool> = (0..full.len()).map(is_shared).collect::<Option<_>>()?;
    Some(shared.contains(&true).then_some(shared))
}
