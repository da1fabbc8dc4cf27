//! The loss, as a function of what the Keras model computes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tensorferry_graph::{Dataflow, NodeId, Output};
use tensorferry_ops::Fact;
use tensorferry_tensor::{Context, Result, ensure};

use super::fragment::{Fragment, is_total};
use super::placement::Placement;
use super::survey::Survey;
use crate::harvest::{Regularizer, regularizer, tidy};
use crate::keras::LayerKind;
use crate::net::{Net, Val};
use crate::weights::Recipe;

/// A tensor that the Keras model can be asked for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tap {
    Output(usize),
    /// Of the layer with that name.
    LayerOutput(String),
    LayerInput(String),
}

pub struct Loss {
    pub tensor: Output,
    /// Without the penalties.
    pub fragment: Fragment,
    /// The leaves that come from the model. The others are fed.
    pub taps: BTreeMap<Output, Tap>,
    /// The nodes of the model that the taps need.
    pub called: Vec<NodeId>,
    /// Each with the positions of its weights.
    pub penalties: Vec<(Regularizer, Vec<usize>)>,
}

impl Loss {
    /// `fed` has the fact of each tensor that a step takes as an argument.
    pub fn import(
        survey: &Survey,
        placement: &Placement,
        tensor: Output,
        fed: &BTreeMap<Output, Fact>,
    ) -> Result<Self> {
        let (net, offered) = (survey.model.net, offered(survey));
        let cut = |tensor: Output| {
            let tapped = || offered.get(&tensor).map(|(_, value)| net.fact(*value).without_value());
            fed.get(&tensor).cloned().or_else(tapped)
        };
        let mut fragment = Fragment::import(survey, &[tensor], &cut).context(|| "cannot convert its loss")?;
        while fragment.net.replace(|net, _, value| simpler(net, value)) {}
        let by_variable = take_penalties(&mut fragment.net, placement)?;
        fragment.drop_unused();
        fragment.check_printable().context(|| "cannot convert its loss")?;
        for source in fragment.sources() {
            let name = &source.name;
            ensure!(
                placement.is_readable(name),
                Unimplemented,
                "its loss reads '{name}', which Keras holds rearranged"
            );
        }

        let tapped = fragment.leaves.iter().filter(|leaf| !fed.contains_key(leaf));
        let tapped: Vec<(Output, &(Tap, Val))> = tapped.filter_map(|leaf| Some((*leaf, offered.get(leaf)?))).collect();
        let called = net.ancestors(&tapped.iter().map(|(_, (_, value))| *value).collect::<Vec<_>>(), |_| false);
        let drawn: Vec<Output> = called.iter().filter_map(|&id| net[id].noise).collect();
        let redraws = fragment.net.nodes().any(|(_, node)| node.noise.is_some_and(|noise| drawn.contains(&noise)));
        ensure!(!redraws, Unimplemented, "its loss needs the random numbers that the model drew");

        let mut penalties: Vec<(Regularizer, Vec<usize>)> = Vec::new();
        for (penalty, names) in grouped(by_variable) {
            let weights = placement.exactly(&names).context(|| "cannot convert its penalties")?;

            penalties.push((penalty, weights));
        }
        let taps = tapped.into_iter().map(|(leaf, (tap, _))| (leaf, tap.clone())).collect();
        Ok(Self { tensor, fragment, taps, called, penalties })
    }
}

/// The tensors that have a handle in the Keras model: its outputs, and both ends of its own named layers.
fn offered(survey: &Survey) -> HashMap<Output, (Tap, Val)> {
    let (net, model) = (survey.model.net, survey.model);
    let mut offered = HashMap::new();
    for (at, (&tensor, &value)) in model.job.outputs.iter().zip(&net.outputs).enumerate() {
        for alias in [tensor, survey.original.flow.source(tensor)].into_iter().chain(net[value].origins[value.index]) {
            offered.entry(alias).or_insert((Tap::Output(at), value));
        }
    }
    let mut calls: BTreeMap<&String, Vec<NodeId>> = BTreeMap::new();
    for (id, _) in net.nodes() {
        let first =
            net.layer(id.into()).and_then(|layer| layer.weights.first()).filter(|own| !own.recipe.sources().is_empty());
        let placed = first.and_then(|first| model.program.weights.iter().find(|placed| placed.recipe == first.recipe));
        if let Some([name]) = placed.map(|placed| &placed.layers[..]) {
            calls.entry(name).or_default().push(id);
        }
    }
    let forward = survey.upstream(&model.job.outputs, |_| false);
    let (mut ends, mut multiplied) = (Vec::<(Tap, Val)>::new(), Vec::new());
    for (name, ids) in calls {
        if let [id] = ids[..]
            && let ([input], [_]) = (&net[id].inputs[..], &net[id].facts[..])
            && net.layer(id.into()).is_some_and(|layer| !matches!(layer.kind, LayerKind::Variable | LayerKind::Cell(_)))
        {
            let operand = dense_operand(survey, &forward, id).filter(|operand| !offered.contains_key(operand));
            multiplied.extend(operand.map(|operand| (operand, (Tap::LayerInput(name.clone()), *input))));
            ends.extend([(Tap::LayerOutput(name.clone()), id.into()), (Tap::LayerInput(name.clone()), *input)]);
        }
    }
    ends.sort();
    for (tap, value) in ends.into_iter().filter(|(_, value)| net[*value].varies && net[*value].scopes.is_empty()) {
        if let Some(origin) = net[value].origins[value.index] {
            offered.entry(origin).or_insert((tap, value));
        }
    }
    offered.extend(multiplied);
    offered
}

/// The matrix that the original multiplied with a `Dense` layer's kernel. The net may know that value by another
/// name, or by none, as it does a recurrent layer's last state.
fn dense_operand(survey: &Survey, forward: &BTreeSet<Output>, call: NodeId) -> Option<Output> {
    let (net, original) = (survey.model.net, survey.original);
    let layer = net.layer(call.into()).filter(|layer| layer.kind == LayerKind::Dense)?;
    let (Recipe::Source(kernel), Some(2)) = (layer.weight("kernel")?, net.rank(net[call].inputs[0])) else {
        return None;
    };
    let variable = kernel.node?;
    let is_product = |tensor: &Output| {
        let node = &survey.graph[tensor.node];
        node.op() == "MatMul" && node.inputs.get(1).and_then(|&right| original.variable_behind(right)) == Some(variable)
    };
    let products: Vec<Output> = forward.iter().copied().filter(is_product).collect();
    let [product] = products[..] else { return None };
    let node = &survey.graph[product.node];
    let is_plain = ["transpose_a", "transpose_b"].iter().all(|flag| node.attr::<bool>(flag).is_ok_and(|set| !set));
    (is_plain && original.flow.is_unconditional(product)).then_some(node.inputs[0])
}

/// Undoes the weighting that `tf.losses` applies even if there are no weights.
fn simpler(net: &mut Net, value: Val) -> Option<Val> {
    let (op, inputs) = net.producer(value);
    match (op, inputs) {
        ("Mul", &[x, one]) | ("Mul", &[one, x]) if net.rank(one) == Some(0) && net.number(one) == Some(1.0) => Some(x),
        ("Sum" | "Mean", &[x, _]) if net.rank(x) == Some(0) => Some(x),
        // Before there was a `DivNoNan`, two selections guarded the division.
        ("Select", &[is_positive, quotient, zero]) if net.filler(zero) == Some(0.0) => {
            let (("Greater", &[count, least]), ("RealDiv", &[total, divisor])) =
                (net.producer(is_positive), net.producer(quotient))
            else {
                return None;
            };
            let (("Select", &[is_zero, _, same]), ("Sum", &[ones, _])) = (net.producer(divisor), net.producer(count))
            else {
                return None;
            };
            let is_guard = matches!(net.producer(is_zero), ("Equal", &[own, zero]) if own == count && net.number(zero) == Some(0.0));
            (is_guard && same == count && net.number(least) == Some(0.0) && net.filler(ones) == Some(1.0))
                .then_some(())?;
            net.add_op("DivNoNan", &[total, count], &[]).ok()
        }
        ("DivNoNan", &[total, count]) if is_total(net, total) && is_total(net, count) => {
            let (("Sum", &[losses, axes]), ("Sum", &[ones, _])) = (net.producer(total), net.producer(count)) else {
                return None;
            };
            (net.filler(ones) == Some(1.0) && net.dims(ones)? == net.dims(losses)?).then_some(())?;
            net.add_op("Mean", &[losses, axes], &[]).ok()
        }
        _ => None,
    }
}

/// Removes the terms that are L1 or L2 penalties on the model's trainable weights, and returns them by variable.
fn take_penalties(net: &mut Net, placement: &Placement) -> Result<BTreeMap<String, Regularizer>> {
    let (mut kept, mut pending, mut all) = (Vec::new(), net.outputs.clone(), BTreeMap::<String, Regularizer>::new());
    while let Some(term) = pending.pop() {
        let found =
            penalties(net, term, 1.0).filter(|found| found.iter().all(|(name, _)| placement.is_trainable(name)));
        match (found, net.producer(term)) {
            (Some(found), _) => {
                for (name, own) in found {
                    let sum = all.entry(name).or_default();
                    *sum = Regularizer { l1: tidy(sum.l1 + own.l1, 6), l2: tidy(sum.l2 + own.l2, 6) };
                }
            }
            (None, ("Add", &[a, b])) if net.rank(term) == Some(0) => pending.extend([b, a]),
            _ => kept.push(term),
        }
    }
    let Some((&first, rest)) = kept.split_first().filter(|_| !all.is_empty()) else { return Ok(BTreeMap::new()) };
    net.place = net[net.outputs[0]].place.clone();
    net.outputs = vec![rest.iter().try_fold(first, |sum, &term| net.add_op("Add", &[sum, term], &[]))?];
    Ok(all)
}

fn penalties(net: &Net, term: Val, factor: f64) -> Option<Vec<(String, Regularizer)>> {
    (!net[term].varies && net.rank(term) == Some(0)).then_some(())?;
    match net.producer(term) {
        ("Add", &[a, b]) => Some([penalties(net, a, factor)?, penalties(net, b, factor)?].concat()),
        ("Mul", &[x, scale]) | ("Mul", &[scale, x]) if net.number(scale).is_some_and(|scale| scale > 0.0) => {
            penalties(net, x, factor * net.number(scale)?)
        }
        _ => regularizer(net, term)
            .map(|(name, own)| vec![(name, Regularizer { l1: factor * own.l1, l2: factor * own.l2 })]),
    }
}

fn grouped(by_variable: BTreeMap<String, Regularizer>) -> Vec<(Regularizer, Vec<String>)> {
    let mut groups: Vec<(Regularizer, Vec<String>)> = Vec::new();
    for (name, penalty) in by_variable {
        match groups.iter_mut().find(|(own, _)| *own == penalty) {
            Some((_, names)) => names.push(name),
            None => groups.push((penalty, vec![name])),
        }
    }
    groups
}
