//! A loop over the steps of a sequence becomes recurrent layers: stock ones, or `RNN` with a cell class.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use tensorferry_graph::{Dataflow, NodeId, Pattern};
use tensorferry_ops::Fact;

use super::sequence::{add_rnn, length_mask};
use crate::keras::{Custom, Layer, LayerKind};
use crate::net::{Kind, Loop, Net, Patch, Val};

/// Drops the states and stacks that nothing needs, such as what a loop saves for its gradient.
pub fn prune_states(net: &mut Net) {
    let loops: HashMap<usize, NodeId> = net
        .nodes()
        .filter_map(|(id, node)| if let Kind::Loop(own) = &node.kind { Some((own.scope, id)) } else { None })
        .collect();
    let mut needed: HashSet<Val> = HashSet::new();
    let mut pending = net.outputs.clone();
    while let Some(value) = pending.pop() {
        match &net[value].kind {
            _ if !needed.insert(value) => {}
            Kind::Loop(own) => {
                let inputs = own.split(&net[value].inputs);
                pending.push(inputs.trip);
                pending.extend(inputs.initial.get(value.index));
                pending.extend(inputs.next.iter().chain(inputs.stacked).nth(value.index));
            }
            Kind::State { scope, slot } => pending.extend(loops.get(scope).and_then(|&id| {
                let Kind::Loop(own) = &net[id].kind else { return None };
                Some(id.output(own.slots.iter().position(|own| own == slot)?))
            })),
            _ => pending.extend(&net[value].inputs),
        }
    }
    net.rewrite(|net, _, id| {
        let node = net[id].clone();
        let Kind::Loop(own) = &node.kind else { return None };
        let kept: Vec<usize> = (0..node.facts.len()).filter(|&index| needed.contains(&id.output(index))).collect();
        let old = own.split(&node.inputs);
        let ends = [old.next, old.stacked].concat();
        let initial = kept.iter().filter_map(|&index| old.initial.get(index));
        let inputs =
            [&old.trip].into_iter().chain(initial).chain(kept.iter().map(|&index| &ends[index])).copied().collect();
        let pruned =
            Loop { slots: kept.iter().filter_map(|&index| own.slots.get(index).copied()).collect(), ..own.clone() };
        let new = net.add(Kind::Loop(pruned), inputs, kept.iter().map(|&index| node.facts[index].clone()).collect());
        Some(kept.iter().enumerate().map(|(position, &index)| (id.output(index), new.output(position))).collect())
    });
}

/// A counted loop, with the masking of `sequence_length` taken off its states and outputs.
struct Scan {
    scope: usize,
    count: Val,
    /// Each state's initial value, its value in the current step if that is read, and its next value.
    states: Vec<(Val, Option<Val>, Val)>,
    outputs: Vec<Val>,
    lengths: Option<Val>,
}

impl Scan {
    fn of(net: &Net, id: NodeId) -> Option<Self> {
        let Kind::Loop(own) = &net[id].kind else { return None };
        let inputs = own.split(&net[id].inputs);
        let current = |slot: usize| {
            let is_it =
                |kind: &Kind| matches!(*kind, Kind::State { scope, slot: at } if (scope, at) == (own.scope, slot));
            net.nodes().find(|(_, node)| is_it(&node.kind)).map(|(id, _)| id.into())
        };
        let states = own
            .slots
            .iter()
            .zip(inputs.initial)
            .zip(inputs.next)
            .map(|((&slot, &initial), &next)| (initial, current(slot), next));
        let mut scan = Self {
            scope: own.scope,
            count: inputs.trip,
            states: states.collect(),
            outputs: inputs.stacked.to_vec(),
            lengths: None,
        };
        scan.unmask(net);
        (own.counted && net[id].scopes.is_empty() && !scan.states.is_empty()).then_some(scan)
    }

    fn is_step(&self, net: &Net, value: Val) -> bool {
        matches!(net[value].kind, Kind::Step { scope } if scope == self.scope)
    }

    fn unmask(&mut self, net: &Net) -> Option<()> {
        let select = Pattern::new("Select(GreaterEqual(step, lengths), old, new)");
        let masked = |value| select.matches(net, value).pop().filter(|found| self.is_step(net, found["step"]));
        let states =
            self.states.iter().map(|&(_, current, next)| masked(next).filter(|found| Some(found["old"]) == current));
        let outputs =
            self.outputs.iter().map(|&output| masked(output).filter(|found| net.filler(found["old"]) == Some(0.0)));
        let all: Vec<_> = states.chain(outputs).collect::<Option<_>>()?;
        let lengths = all.first()?["lengths"];
        if net[lengths].scopes.is_empty()
            && net.rank(lengths) == Some(1)
            && all.iter().all(|found| found["lengths"] == lengths)
        {
            let targets = self.states.iter_mut().map(|state| &mut state.2).chain(&mut self.outputs);
            targets.zip(&all).for_each(|(target, found)| *target = found["new"]);
            self.lengths = Some(lengths);
        }
        Some(())
    }

    /// If the value is the current entry of a sequence that the loop reads from end to end: that sequence.
    fn sequence(&self, net: &Net, value: Val) -> Option<Val> {
        let ("GatherV2", &[sequence, index, axis]) = net.producer(value) else { return None };
        let is_whole = net.dims(sequence)?.first() == net.fact(self.count).elements()?.first();
        let is_plain = self.is_step(net, index) && net.number(axis) == Some(0.0) && net[sequence].scopes.is_empty();
        (is_whole && is_plain && net.rank(sequence) == Some(3)).then_some(sequence)
    }

    fn mask(&self, net: &mut Net) -> Option<Option<Val>> {
        self.lengths.map(|lengths| length_mask(net, lengths, self.count)).transpose().ok()
    }
}

/// Turns the values of one step into the batch-major sequences of all steps.
struct Unroller<'a> {
    scan: &'a Scan,
    mask: Option<Val>,
    /// Each sequence, and whether it is zero past its length.
    sequences: HashMap<Val, (Val, bool)>,
    finals: Vec<Option<Val>>,
}

impl Unroller<'_> {
    fn sequence(&mut self, net: &mut Net, value: Val) -> Option<(Val, bool)> {
        if let Some(&known) = self.sequences.get(&value) {
            return Some(known);
        }
        let node = net[value].clone();
        let found = match &node.kind {
            _ if let Some(sequence) = self.scan.sequence(net, value) => (net.add_swap(sequence)?, false),
            Kind::Call(layer, _) if matches!(layer.kind, LayerKind::Cell(_)) && value.index == 0 => {
                (self.cell(net, value, layer)?, true)
            }
            Kind::Call(layer, mode) if is_stepwise(layer) => {
                let (x, is_zero) = self.sequence(net, node.inputs[0])?;
                let dims = net.dims(x)?[..2].iter().chain(net.dims(value)?.last()).cloned().collect();
                net.place = node.place.clone();
                let y = net.value(Kind::Call(layer.clone(), *mode), vec![x], Fact::shaped(net.dtype(value), dims));
                (y, is_zero && matches!(layer.kind, LayerKind::Dropout(_)))
            }
            Kind::Op(op) if op.op() == "Add" => {
                let [(a, a_is_zero), (b, b_is_zero)] =
                    [self.sequence(net, node.inputs[0])?, self.sequence(net, node.inputs[1])?];
                (net.add_op("Add", &[a, b], &[]).ok()?, a_is_zero && b_is_zero)
            }
            _ => return None,
        };
        self.sequences.insert(value, found);
        Some(found)
    }

    fn cell(&mut self, net: &mut Net, value: Val, cell: &Rc<Layer>) -> Option<Val> {
        let node = net[value].clone();
        let slot = |(index, &state): (usize, &Val)| {
            self.scan
                .states
                .iter()
                .position(|&(_, current, next)| current == Some(state) && next == value.node.output(index))
        };
        let slots: Vec<usize> = node.inputs[1..].iter().enumerate().map(slot).collect::<Option<_>>()?;
        let (x, _) = self.sequence(net, node.inputs[0])?;
        let initial: Vec<Val> = slots.iter().map(|&slot| self.scan.states[slot].0).collect();
        net.place = node.place;
        let id = add_rnn(net, cell.clone(), x, &initial, self.mask, net.width(value)?)?;
        slots.iter().enumerate().for_each(|(index, &slot)| self.finals[slot] = Some(id.output(1 + index)));
        Some(id.into())
    }
}

/// Whether a layer does to a whole sequence what it does to each step.
fn is_stepwise(layer: &Layer) -> bool {
    match &layer.kind {
        LayerKind::Dropout(dropout) => dropout.shared_axes.is_none(),
        kind => matches!(kind, LayerKind::Dense | LayerKind::Activation | LayerKind::LayerNorm { .. }),
    }
}

/// A loop of stock cells, stacked or alone, is one layer for each.
pub fn stock_cells(net: &mut Net, id: NodeId) -> Option<Patch> {
    let scan = Scan::of(net, id)?;
    let mut unroller = Unroller {
        scan: &scan,
        mask: scan.mask(net)?,
        sequences: HashMap::new(),
        finals: vec![None; scan.states.len()],
    };
    for &(_, _, next) in &scan.states {
        unroller.sequence(net, next.node.into())?;
    }
    let mut results: Vec<Val> = unroller.finals.iter().copied().collect::<Option<_>>()?;
    for &output in &scan.outputs {
        let (mut sequence, is_zero) = unroller.sequence(net, output)?;
        net.place = net[id].place.clone();
        if let Some(mask) = unroller.mask.filter(|_| !is_zero) {
            let (axis, zero) = (net.add_int(-1), net.add_number(0.0, net.dtype(sequence)).ok()?);
            let column = net.add_op("ExpandDims", &[mask, axis], &[]).ok()?;
            sequence = net.add_op("SelectV2", &[column, sequence, zero], &[]).ok()?;
        }
        results.push(net.add_swap(sequence)?);
    }
    Some(results.into_iter().enumerate().map(|(index, result)| (id.output(index), result)).collect())
}

/// Any other step that reads one sequence and nothing else from outside becomes a cell class.
pub fn custom_cell(net: &mut Net, id: NodeId) -> Option<Patch> {
    let scan = Scan::of(net, id).filter(|scan| scan.outputs.len() <= 1)?;
    let output = scan.outputs.first().copied().unwrap_or(scan.states[0].2);
    let results: Vec<Val> = [output].into_iter().chain(scan.states.iter().map(|state| state.2)).collect();
    let body = net.ancestors(&results, |value| {
        scan.sequence(net, value).is_some() || (net[value].scopes.is_empty() && net[value].varies)
    });
    let mut read: Vec<Val> = body
        .iter()
        .flat_map(|&id| &net[id].inputs)
        .chain(&results)
        .copied()
        .filter(|value| !body.contains(&value.node))
        .collect();
    read.sort_unstable();
    read.dedup();
    let [entry] = read[..] else { return None };
    let sequence = scan.sequence(net, entry)?;
    let batch = net.dims(entry)?.first();
    let is_rows =
        |&value: &Val| net.rank(value) == Some(2) && net.width(value).is_some() && net.dtype(value) == net.dtype(entry);
    let currents: Vec<Val> = scan.states.iter().map(|state| state.1).collect::<Option<_>>()?;
    let is_batch =
        |&state: &Val| net.dims(state).is_some_and(|dims| dims[0].size() == batch.and_then(|batch| batch.size()));
    if !results.iter().chain(&currents).all(is_rows)
        || !currents.iter().all(is_batch)
        || body.iter().any(|&id| scan.is_step(net, id.into()))
    {
        return None;
    }
    let reason = "no stock cell has these equations".into();
    let custom = Custom {
        name: "Cell".into(),
        net: net.extract(&[&[entry], &currents[..]].concat(), &results),
        is_cell: true,
        reason,
    };
    let cell = Layer::new(LayerKind::Custom(custom.into()), net.dtype(entry));
    let (x, mask, initial) =
        (net.add_swap(sequence)?, scan.mask(net)?, scan.states.iter().map(|state| state.0).collect::<Vec<_>>());
    let rnn = add_rnn(net, cell.into(), x, &initial, mask, net.width(output)?)?;
    let mut patch: Patch = (0..initial.len()).map(|index| (id.output(index), rnn.output(1 + index))).collect();
    if !scan.outputs.is_empty() {
        patch.push((id.output(initial.len()), net.add_swap(rnn.into())?));
    }
    Some(patch)
}
