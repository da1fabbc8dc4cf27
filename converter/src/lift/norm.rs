//! Batch and layer normalisation: fused, unfused or by hand, and behind a training switch.

use tensorferry_graph::Pattern;
use tensorferry_tensor::{Shape, Tensor};

use super::region::{Region, regions};
use super::{Lift, agree};
use crate::keras::{Layer, LayerKind};
use crate::net::{Eval, Mode, Net, Trial, Uses, Val};
use crate::random::Random;
use crate::weights::Recipe;

const FUSED: &str = "FusedBatchNorm|FusedBatchNormV2|FusedBatchNormV3|BatchNormWithGlobalNormalization";
const OPS: [&str; 22] = [
    "Add",
    "Sub",
    "Mul",
    "RealDiv",
    "Neg",
    "Rsqrt",
    "Sqrt",
    "Pow",
    "Reciprocal",
    "Square",
    "SquaredDifference",
    "Mean",
    "StopGradient",
    "Squeeze",
    "Reshape",
    "ExpandDims",
    "Cond",
    "LogicalNot",
    "FusedBatchNorm",
    "FusedBatchNormV2",
    "FusedBatchNormV3",
    "BatchNormWithGlobalNormalization",
];
const ROLES: [&str; 4] = ["gamma", "beta", "moving_mean", "moving_variance"];
const TOLERANCE: f64 = 1e-4;

pub fn normalization(cx: &mut Lift, net: &mut Net, _: &Uses, root: Val) -> Option<Val> {
    if net.op(root, "Reshape|Squeeze|ExpandDims").is_some() {
        return None;
    }
    for (x, region) in regions(net, root, &OPS) {
        if net.dims(x).is_some()
            && net.rank(x) == net.rank(root)
            && let Some((layer, mode)) = recognise(cx, net, root, x, &region)
        {
            return Some(net.call(layer, mode, vec![x], x));
        }
    }
    net.op(root, FUSED)?;
    cx.decline(net, root, "its statistics or scales are not weights of its own, or Keras would train it differently")
}

fn epsilon(net: &Net, region: &Region) -> Option<f32> {
    let under_root = ["Rsqrt|Sqrt(Add(variance, epsilon))", "Pow(Add(variance, epsilon), half)"].map(Pattern::new);
    region.ops.iter().find_map(|&value| match net.op(value, FUSED) {
        Some((node, _)) => node.attr("epsilon").or_else(|_| node.attr("variance_epsilon")).ok(),
        None => {
            let found = under_root.iter().flat_map(|pattern| pattern.matches(net, value));
            found.into_iter().find_map(|found| Some(net.number(found["epsilon"])? as f32))
        }
    })
}

fn recognise(cx: &Lift, net: &Net, root: Val, x: Val, region: &Region) -> Option<(Layer, Mode)> {
    let (epsilon, dims) = (epsilon(net, region)?, net.dims(x)?);
    let weights: Vec<Recipe> = region.weights(net).iter().map(|&leaf| cx.weight(net, leaf)).collect::<Option<_>>()?;
    if weights.len() > ROLES.len() || dims.len() < 2 || !region.draws(net).is_empty() {
        return None;
    }
    let is_fused_training =
        |&value: &Val| net.op(value, FUSED).is_some_and(|(node, _)| node.attr("is_training").unwrap_or(false));
    let has_moments = region.has_op(net, "Mean") || region.ops.iter().any(is_fused_training);
    let mode = match (region.reads_training(net), has_moments) {
        (true, _) => Mode::Follow,
        (false, true) => Mode::Training,
        (false, false) => Mode::Inference,
    };
    let last = dims.len() - 1;
    for axis in [last, 1].into_iter().take(last.min(2)) {
        let Some(channels) = dims[axis].size().filter(|&count| weights.iter().all(|w| w.shape().elements() == count))
        else {
            continue;
        };
        let shape = dims
            .iter()
            .enumerate()
            .map(|(i, dim)| if i == axis { channels } else { dim.size().map_or(3, |size| size.min(3)) });
        let Some(mut probe) = Probe::run(net, root, x, &shape.collect(), &weights, mode) else { continue };
        let weights: Vec<_> = weights.iter().map(|weight| weight.clone().reshape([channels])).collect();
        let dtype = net.dtype(x);
        let layer_norm = Layer::new(LayerKind::LayerNorm { epsilon }, dtype);
        if mode == Mode::Training
            && axis == last
            && let Some(layer) = probe.assign(&layer_norm, &weights, &ROLES[..2])
        {
            return Some((tidy_up(layer)?, Mode::Follow));
        }
        let batch_norm = Layer::new(LayerKind::BatchNorm { axis, rank: dims.len(), epsilon }, dtype);
        let roles = if mode == Mode::Training { &ROLES[..2] } else { &ROLES };
        if let Some(layer) = probe.assign(&batch_norm, &weights, roles) {
            let layer = tidy_up(if mode == Mode::Training { with_statistics(cx, layer, channels) } else { layer })?;
            return Some((layer, if mode == Mode::Inference && cx.is_export { Mode::Follow } else { mode }));
        }
    }
    None
}

/// A region's results on random inputs and weights, in each mode that it has.
struct Probe {
    x: Tensor,
    trial: Trial,
    results: Vec<(Mode, Tensor)>,
}

impl Probe {
    fn run(net: &Net, root: Val, x: Val, shape: &Shape, weights: &[Recipe], mode: Mode) -> Option<Self> {
        let (mut random, mut trial) = (Random(1), Trial::default());
        for source in weights.iter().flat_map(Recipe::sources) {
            let value = random.tensor(source.value.dtype(), source.value.shape(), 0.1, 1.5).ok()?;
            trial.values.0.insert(source.name.clone(), value);
        }
        let sample = random.tensor(net.dtype(x), shape, -1.0, 1.0).ok()?;
        let modes = if mode == Mode::Follow { vec![Mode::Inference, Mode::Training] } else { vec![mode] };
        let result = |mode| {
            let result = Eval::new(net, &mut trial, mode == Mode::Training).with([(x, sample.clone())]).get(root);
            Some((mode, result.ok()?))
        };
        let results = modes.into_iter().map(result).collect::<Option<_>>()?;
        Some(Self { x: sample, trial, results })
    }

    /// Gives each of `weights` one of `roles`, so that the layer computes what the region does.
    fn assign(&mut self, layer: &Layer, weights: &[Recipe], roles: &[&'static str]) -> Option<Layer> {
        let Some((weight, rest)) = weights.split_first() else {
            let mut fits = |(mode, wanted): &(Mode, Tensor)| {
                let got = layer.forward(std::slice::from_ref(&self.x), *mode, None, &mut self.trial);
                got.is_ok_and(|got| agree(&got[0], wanted, TOLERANCE))
            };
            return self.results.iter().all(&mut fits).then(|| layer.clone());
        };
        let mut free = roles.iter().filter(|role| layer.weight(role).is_none());
        free.find_map(|role| self.assign(&layer.clone().with(role, weight.clone()), rest, roles))
    }
}

/// Drops a constant scale of one or shift of zero, and puts the weights in Keras's order.
fn tidy_up(mut layer: Layer) -> Option<Layer> {
    layer.weights.retain(|weight| {
        let neutral = match weight.role {
            "gamma" => 1.0,
            "beta" => 0.0,
            _ => return true,
        };
        let is_neutral =
            |value: &Tensor| value.to_f64s().is_ok_and(|numbers| numbers.iter().all(|&number| number == neutral));
        weight.recipe.sources().iter().any(|source| source.is_variable || !is_neutral(&source.value))
    });
    layer.weights.sort_by_key(|weight| ROLES.iter().position(|role| *role == weight.role));
    let trainable = ["gamma", "beta"].map(|role| layer.weight(role).map(Recipe::is_trainable));
    (!matches!(trainable, [Some(a), Some(b)] if a != b)).then_some(layer)
}

/// A batch norm that always trains does not read its moving statistics, but it may have them beside its scales.
fn with_statistics(cx: &Lift, layer: Layer, channels: usize) -> Layer {
    let scope =
        layer.weights.first().and_then(|weight| Some(weight.recipe.sources()[0].name.rsplit_once('/')?.0.to_owned()));
    [("moving_mean", 0.0), ("moving_variance", 1.0)].into_iter().fold(layer, |layer, (role, start)| {
        let id = scope.as_ref().and_then(|scope| cx.original.graph.get(&format!("{scope}/{role}")));
        let source = id.filter(|&id| cx.original.is_weight(id)).and_then(|id| cx.original.source(id).ok());
        let saved = source.map(Recipe::Source).filter(|recipe| recipe.shape() == [channels]);
        let fresh = Recipe::Fill(layer.dtype, [channels].into(), start);
        layer.with(role, saved.unwrap_or(fresh))
    })
}
