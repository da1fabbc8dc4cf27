//! Optimizers that are spelled out in plain ops and assignments, as BERT's is.

use std::collections::{BTreeSet, HashSet};

use tensorferry_graph::{NodeId, Output};
use tensorferry_ops::Fact;
use tensorferry_tensor::{Result, ensure, error};

use super::fragment::{Fragment, Names, Scalar, is_fed};
use super::survey::{Backward, Survey};
use super::updates::{Class, Rule, Update};
use crate::emit::naming::without_number;
use crate::net::Kind;
use crate::python::{Expr, Function, Head, Stmt, identifier, unique};

/// A rule made of these gives the same on a weight that Keras has split, joined or transposed.
const ELEMENTWISE: &str =
    "Add|Sub|Mul|RealDiv|Neg|Square|Sqrt|Rsqrt|Pow|Abs|Sign|Maximum|Minimum|ClipByValue|Exp|Log|Cast";

pub fn read(survey: &Survey, pass: &Backward, write: NodeId, explained: &mut HashSet<NodeId>) -> Result<Update> {
    let (graph, original) = (survey.graph, survey.original);
    let unknown = || error!(Unimplemented, "the update '{}' is none that is recognised", survey.name(write));
    let variable = survey.target(write).ok_or_else(unknown)?;
    let value_of = |write: NodeId| match (graph[write].op().starts_with("Assign"), &graph[write].inputs[..]) {
        (true, &[_, value]) => Ok(value),
        _ => Err(unknown()),
    };
    // Clipping ends in an identity, and a sparse gradient is summed into a dense one.
    let is_gradient = |tensor: Output| {
        let ends = matches!(graph[tensor.node].op(), "Identity" | "UnsortedSegmentSum") || pass.holds(graph, tensor);
        ends && survey.has_gradient(tensor)
    };

    let mut writes = vec![(variable, write)];
    let mut region = survey.upstream(&[value_of(write)?], is_gradient);
    for &other in &pass.writes {
        let slot = survey.target(other).filter(|&slot| slot != variable && region.contains(&slot.into()));
        if let Some(slot) = slot.filter(|_| value_of(other).is_ok_and(|value| survey.has_gradient(value))) {
            writes.push((slot, other));
        }
    }
    let values = writes.iter().map(|&(_, write)| value_of(write)).collect::<Result<Vec<_>>>()?;
    region = survey.upstream(&values, is_gradient);
    let entries: Vec<Output> = region.iter().copied().filter(|&tensor| is_gradient(tensor)).collect();
    let (gradient, indices) = Update::rows(survey, pass, *entries.first().ok_or_else(unknown)?, None);
    // A read that waits for a write sees the new value, and the rule is given the old.
    let waits = |tensor: &Output| graph[tensor.node].control.iter().any(|before| pass.writes.contains(before));
    if region.iter().any(waits) || entries.iter().any(|&entry| Update::rows(survey, pass, entry, None).0 != gradient) {
        return Err(unknown());
    }

    let own: Vec<Output> = writes.iter().map(|&(variable, _)| variable.into()).collect();
    let rate = shared_number(survey, &region, &[&own[..], &entries[..]].concat()).ok_or_else(unknown)?;
    let dtype = original.source(variable)?.value.dtype();
    let cut = |tensor: Output| {
        (own.contains(&tensor) || entries.contains(&tensor) || rate == Some(tensor)).then(|| Fact::unknown(dtype))
    };
    let mut fragment = Fragment::import(survey, &values, &cut)?;
    for id in (0..fragment.net.len()).map(NodeId::new) {
        let net = &mut fragment.net;
        let is_plain = matches!(net[id].kind, Kind::Input)
            || net.number(id.into()).is_some()
            || net.op(id.into(), ELEMENTWISE).is_some();
        ensure!(is_plain, Unimplemented, "the update '{}' is not element-wise", survey.name(write));
        // Rules are compared as text, which must not depend on the names of nodes.
        net.node_mut(id).place.name = "term".into();
    }

    let mut params: Vec<String> = ["self", "weight", "gradient", "rate"].map(String::from).into();
    for &(slot, _) in &writes[1..] {
        let wanted = identifier(without_number(survey.name(slot).rsplit('/').next().unwrap_or_default()), "slot");
        params.push(unique(&wanted, |name| params.iter().any(|own| own == name)));
    }
    let slot_names = params[4..].to_vec();
    let leaf = |tensor: Output| match own.iter().position(|&own| own == tensor) {
        Some(0) => Expr::name("weight"),
        Some(slot) => Expr::name(&slot_names[slot - 1]),
        None => Expr::name(if rate == Some(tensor) { "rate" } else { "gradient" }),
    };
    let end = |results: Vec<Expr>| {
        let new = results.into_iter().zip(&writes).map(|(value, &(variable, write))| match graph[write].op() {
            op if op.starts_with("AssignSub") => Expr::binary("-", leaf(variable.into()), value),
            op if op.starts_with("AssignAdd") => Expr::binary("+", leaf(variable.into()), value),
            _ => value,
        });
        vec![Stmt::Return(Expr::new(Head::List, new))]
    };
    let start = Function {
        name: "rule".into(),
        params: params.iter().map(|name| Expr::name(name)).collect(),
        body: Vec::new(),
    };
    let lines = fragment.method(start, &Names { leaf: &leaf, weight: &|_| Expr::none(), taken: &params }, &end)?;

    explained.extend(writes.iter().map(|&(_, write)| write));
    let rate = rate.map(|rate| Scalar::of(survey, rate)).transpose()?;
    let rule = Rule { class: Class::Written(lines), rate, settings: Vec::new(), slot_names, powers: Vec::new() };
    Ok(Update { variable, rule, slots: writes[1..].iter().map(|&(slot, _)| slot).collect(), gradient, indices })
}

/// The learning rate: the tensor that changes from step to step without depending on `own`.
/// The outer `None` means that there are several.
fn shared_number(survey: &Survey, region: &BTreeSet<Output>, own: &[Output]) -> Option<Option<Output>> {
    let graph = survey.graph;
    let sources = |tensor: Output| survey.upstream(&[tensor], |tensor| own.contains(&tensor));
    let is_own = |tensor: Output| sources(tensor).iter().any(|source| own.contains(source));
    let changes = |tensor: Output| {
        sources(tensor).iter().any(|&source| survey.original.is_variable(source.node) || is_fed(graph, source))
    };
    let inner = region.iter().filter(|&&tensor| !own.contains(&tensor) && is_own(tensor));
    let operands = inner.flat_map(|tensor| graph[tensor.node].inputs.iter().copied());
    let shared: BTreeSet<Output> = operands.filter(|&tensor| !is_own(tensor) && changes(tensor)).collect();
    (shared.len() <= 1).then(|| shared.first().copied())
}
