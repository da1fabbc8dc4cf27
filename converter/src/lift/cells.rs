//! One step of a stock recurrent cell, in a loop or unrolled.
//!
//! Each gate is found by the part that it plays in the cell's equations, so any gate order is recognised, and a
//! cell with peepholes, clipping or a projection is not mistaken for a stock one.

use std::collections::HashSet;

use tensorferry_graph::Pattern;

use super::Lift;
use super::activation::activation_of;
use super::affine::Affine;
use crate::keras::{Activation, Cell, Layer, LayerKind};
use crate::net::{Kind, Mode, Net, Patch, Val};
use crate::weights::Recipe;

pub fn lift(cx: &Lift, net: &mut Net) {
    net.rewrite(|net, _, id| lstm(cx, net, id.into()).or_else(|| gru(cx, net, id.into())));
    let recurrent = recurrent_kernels(cx, net);
    net.rewrite(|net, _, id| simple(cx, net, id.into(), &recurrent));
}

fn is_gate(activation: Activation) -> bool {
    matches!(activation, Activation::Sigmoid | Activation::HardSigmoid | Activation::LegacyHardSigmoid)
}

/// Which input of a gate is the previous output. A wrong guess is still right for the step, but is not rolled up.
fn previous(net: &Net, gate: &Affine, units: usize) -> Option<Val> {
    let fitting: Vec<Val> = gate.inputs().into_iter().filter(|&input| net.width(input) == Some(units)).collect();
    fitting.iter().rfind(|&&input| matches!(net[input].kind, Kind::State { .. })).or(fitting.last()).copied()
}

fn lstm(cx: &Lift, net: &mut Net, root: Val) -> Option<Patch> {
    for outer in Pattern::new("Mul(squashed, output)").matches(net, root) {
        let Some((activation, new_c)) = activation_of(net, outer["squashed"]) else { continue };
        for found in Pattern::new("Add(Mul(c, forget), Mul(input, candidate))").matches(net, new_c) {
            let values = [found["input"], found["forget"], found["candidate"], outer["output"]];
            let gates: Option<(Vec<_>, Vec<_>)> =
                values.iter().map(|&value| Affine::activated(cx, net, value)).collect();
            let Some((activations, mut gates)) = gates else { continue };
            let gate = activations[0];
            if !is_gate(gate)
                || activations != [gate, gate, activation, gate]
                || net.width(found["c"]) != net.width(root)
            {
                continue;
            }
            let h = previous(net, &gates[0], net.width(root)?)?;
            let recurrent = gates.iter_mut().map(|gate| gate.take(h)).collect::<Option<_>>()?;
            let bias = joined_biases(&gates.iter().collect::<Vec<_>>(), net, root);
            return step(
                net,
                Cell::Lstm { activation, gate },
                &gates,
                recurrent,
                bias,
                &[(h, root), (found["c"], new_c)],
            );
        }
    }
    None
}

fn gru(cx: &Lift, net: &mut Net, root: Val) -> Option<Patch> {
    let found = Pattern::new("Add(Mul(update, h), Mul(Sub(one, update), candidate))").matches(net, root).pop()?;
    let h = found["h"];
    let (gate, mut update) =
        Affine::activated(cx, net, found["update"]).filter(|_| net.number(found["one"]) == Some(1.0))?;
    let (activation, sum) =
        activation_of(net, found["candidate"]).filter(|(activation, _)| activation.argument().is_some())?;
    let reset_gate = |value| {
        Affine::activated(cx, net, value).filter(|(own, _)| *own == gate && is_gate(gate)).map(|(_, reset)| reset)
    };
    let before = Affine::of(cx, net, sum).and_then(|mut candidate| {
        let products =
            candidate.inputs().into_iter().flat_map(|input| Pattern::new("product@Mul(reset, h)").matches(net, input));
        let found = products.into_iter().find(|found| found["h"] == h)?;
        Some((reset_gate(found["reset"])?, candidate.take(found["product"])?, candidate, None))
    });
    let after = || {
        Pattern::new("Add(from_x, Mul(reset, from_h))").matches(net, sum).into_iter().find_map(|found| {
            let mut from_h = Affine::of(cx, net, found["from_h"]).filter(|from_h| from_h.inputs() == [h])?;
            Some((reset_gate(found["reset"])?, from_h.take(h)?, Affine::of(cx, net, found["from_x"])?, Some(from_h)))
        })
    };
    let (mut reset, remembered, candidate, from_h) = before.or_else(after)?;
    let recurrent = vec![update.take(h)?, reset.take(h)?, remembered];
    let mut bias = joined_biases(&[&update, &reset, &candidate], net, root);
    if let Some(from_h) = &from_h {
        let none = Affine::default();
        let rows = [bias, joined_biases(&[&none, &none, from_h], net, root)];
        let (dtype, width) = (net.dtype(root), 3 * net.width(root)?);
        let row =
            |row: &Option<Recipe>| row.clone().unwrap_or(Recipe::Fill(dtype, [width].into(), 0.0)).reshape([1, width]);
        bias = rows.iter().any(Option::is_some).then(|| Recipe::concat(rows.iter().map(row).collect(), 0));
    }
    let cell = Cell::Gru { activation, gate, reset_after: from_h.is_some() };
    step(net, cell, &[update, reset, candidate], recurrent, bias, &[(h, root)])
}

/// `activation(x @ kernel + h @ recurrent)` is only a dense layer, unless it is applied to its own result.
fn recurrent_kernels(cx: &Lift, net: &Net) -> HashSet<String> {
    let split = |value: Val| {
        let (_, mut sum) = Affine::activated(cx, net, value)?;
        let h = previous(net, &sum, net.width(value)?)?;
        Some((h, sum.take(h)?.sources().first()?.name.clone()))
    };
    let is_next_of = |value: Val, state: Val| {
        let Kind::State { scope, slot } = net[state].kind else { return false };
        net.nodes().any(|(_, node)| {
            let Kind::Loop(own) = &node.kind else { return false };
            let position = own.slots.iter().position(|&own| own == slot).filter(|_| own.scope == scope);
            position.map(|position| own.split(&node.inputs).next[position]).is_some_and(|next| {
                next == value || net.op(next, "Select").is_some_and(|(_, inputs)| inputs[2] == value)
            })
        })
    };
    let recurs = |value: Val| {
        let (h, kernel) = split(value)?;
        (is_next_of(value, h) || split(h).is_some_and(|(_, earlier)| earlier == kernel)).then_some(kernel)
    };
    net.nodes().filter_map(|(id, _)| recurs(id.into())).collect()
}

fn simple(cx: &Lift, net: &mut Net, root: Val, recurrent: &HashSet<String>) -> Option<Patch> {
    let (activation, mut sum) = Affine::activated(cx, net, root).filter(|_| !recurrent.is_empty())?;
    let h = previous(net, &sum, net.width(root)?)?;
    let kernel = sum.take(h).filter(|kernel| kernel.sources().iter().all(|source| recurrent.contains(&source.name)))?;
    let bias = sum.bias();
    step(net, Cell::Simple { activation }, &[sum], vec![kernel], bias, &[(h, root)])
}

/// The gates' biases side by side, with zeros for a gate that has none.
fn joined_biases(gates: &[&Affine], net: &Net, like: Val) -> Option<Recipe> {
    let zeros = Recipe::Fill(net.dtype(like), [net.width(like)?].into(), 0.0);
    let parts = gates.iter().map(|gate| gate.bias().unwrap_or_else(|| zeros.clone()));
    gates.iter().any(|gate| gate.bias().is_some()).then(|| Recipe::concat(parts.collect(), 0))
}

/// Adds the call of a cell. `gates` are in Keras's order; `states` pairs each old state with its new value.
fn step(
    net: &mut Net,
    cell: Cell,
    gates: &[Affine],
    recurrent: Vec<Recipe>,
    bias: Option<Recipe>,
    states: &[(Val, Val)],
) -> Option<Patch> {
    let inputs = gates[0].inputs();
    if gates.iter().any(|gate| gate.inputs() != inputs) {
        return None;
    }
    let kernel = Recipe::concat(gates.iter().map(Affine::kernel).collect::<Option<_>>()?, 1);
    let layer = Layer::new(LayerKind::Cell(cell), kernel.dtype())
        .with("kernel", kernel)
        .with("recurrent_kernel", Recipe::concat(recurrent, 1))
        .with("bias", bias);
    // Keras trains all of a cell or none of it.
    if layer.weights.iter().any(|weight| weight.recipe.is_trainable() != layer.is_trainable()) {
        return None;
    }
    let axis = net.add_int(1);
    let x = if let [only] = inputs[..] {
        only
    } else {
        net.add_op("ConcatV2", &[&inputs[..], &[axis]].concat(), &[]).ok()?
    };
    let facts = states.iter().map(|&(_, new)| net.fact(new).clone()).collect();
    let arguments = [x].into_iter().chain(states.iter().map(|&(old, _)| old)).collect();
    let id = net.add(Kind::Call(layer.into(), Mode::Follow), arguments, facts);
    Some(states.iter().enumerate().map(|(index, &(_, new))| (new, id.output(index))).collect())
}
