//! Scopes that become models of their own: a reused one, and the few top-level parts of a network.

use std::collections::HashSet;

use tensorferry_graph::PartialShape;
use tensorferry_ops::Fact;

use super::module::{Entry, Module};
use super::naming::without_number;
use super::order::Trace;
use super::scopes::{Body, Run};
use crate::python::{Expr, Head, Stmt, call, identifier, layer_name, unique};

/// With more top-level scopes than this, they are stages of one network, not networks.
const MAX_PARTS: usize = 3;

pub struct Model {
    pub function: String,
    pub name: String,
    pub body: Body,
    /// The name and fact of each input.
    pub inputs: Vec<(String, Fact)>,
}

/// The runs of one scope: its first use, and each reuse.
type Uses = Vec<(Run, Body)>;

/// Moves scopes of `main` to models of their own.
pub fn extract(module: &mut Module, main: &mut Body) -> Vec<Model> {
    let mut calls = Vec::new();
    let mut models: Vec<Model> = Vec::new();
    for uses in choose(module, main) {
        let (run, part) = &uses[0];
        let is_taken = |name: &str| module.entries.iter().any(|entry| entry.name == name);
        let name = unique(
            &Some(layer_name(&run.innermost)).filter(|name| !name.is_empty()).unwrap_or("part".into()),
            is_taken,
        );
        let function = format!("build_{}", identifier(&name, "part").trim_end_matches('_'));
        let function = unique(&function, |function| models.iter().any(|model| model.function == function));
        let mut model = Model { function, name, body: part.clone(), inputs: Vec::new() };
        shorten_names(module, &mut model);
        take_inputs(module, &mut model, &uses);
        let marked = Expr::new(Head::Layer(module.entries.len()), [call(&model.function, [])]);
        let layers = keras_order(&model.body);
        module.entries.push(Entry {
            class: "Functional".into(),
            name: model.name.clone(),
            weights: Vec::new(),
            layers,
        });
        calls.extend(uses.into_iter().map(|(run, part)| (run, part, marked.clone())));
        models.push(model);
    }
    calls.sort_by_key(|(run, ..)| std::cmp::Reverse(run.lines.start));
    for (run, part, marked) in calls {
        main.replace(&run, &part, marked.call([Expr::one_or(Head::List, part.inputs.clone())]));
    }
    models
}

fn choose(module: &Module, main: &Body) -> Vec<Uses> {
    let all_layers = main.layers();
    let is_tensor = |var: &Expr| module.vars.0[var.vars()[0]].fact.as_ref().is_some_and(|fact| fact.rank() > Some(0));
    let mut groups: Vec<(Expr, Uses)> = Vec::new();
    for run in main.runs() {
        let part = main.part(&run.lines);
        let layers: HashSet<usize> = part.layers().into_iter().collect();
        let learning = layers.iter().filter(|&&layer| {
            module.entries[layer].weights.iter().all(|held| !["gamma", "beta"].contains(&held.name.as_str()))
        });
        if learning.count() < 2
            || part.layers().len() == all_layers.len()
            || part.inputs.is_empty()
            || !part.inputs.iter().chain(&part.outputs).all(is_tensor)
        {
            continue;
        }
        let code = part.canonical();
        match groups.iter_mut().find(|(own, _)| *own == code) {
            Some((_, uses)) => uses.push((run, part)),
            None => groups.push((code, vec![(run, part)])),
        }
    }
    // A model must have its layers to itself, and lie outside the others.
    let mut chosen: Vec<Uses> = Vec::new();
    for (_, uses) in groups {
        let own = uses[0].1.layers();
        let is_exclusive = all_layers.iter().filter(|layer| own.contains(layer)).count() == own.len() * uses.len();
        let is_inside =
            |(run, _): &(Run, Body)| chosen.iter().flatten().any(|(outer, _)| outer.lines.contains(&run.lines.start));
        if is_exclusive && !uses.iter().any(is_inside) {
            chosen.push(uses);
        }
    }
    let stems: HashSet<&str> = chosen.iter().map(|uses| without_number(&uses[0].0.innermost)).collect();
    let covered: usize = chosen.iter().flatten().map(|(_, part)| part.layers().len()).sum();
    let are_networks = (2..=MAX_PARTS).contains(&chosen.len()) && stems.len() == chosen.len();
    if !(are_networks && (covered == all_layers.len() || chosen.iter().any(|uses| uses.len() > 1))) {
        chosen.retain(|uses| uses.len() > 1);
    }
    chosen
}

/// Inside the model `generator`, the layer `generator_fc1` is `fc1`.
fn shorten_names(module: &mut Module, model: &mut Model) {
    let (layers, prefix) = (model.body.layers(), format!("{}_", model.name));
    let shortened = |name: &str| {
        name.split_once(&prefix).map(|(_, rest)| rest.to_owned()).filter(|rest| !super::naming::is_automatic(rest))
    };
    let Some(names) = layers.iter().map(|&layer| shortened(&module.entries[layer].name)).collect::<Option<Vec<_>>>()
    else {
        return;
    };
    if names.iter().collect::<HashSet<_>>().len() < layers.iter().collect::<HashSet<_>>().len() {
        return;
    }
    layers.into_iter().zip(names).for_each(|(layer, name)| module.entries[layer].name = name);
    for line in &mut model.body.lines {
        line.value.edit(&mut |part| {
            if let Head::Layer(layer) = part.head
                && let Some(name) = part.parts[0].parts.last_mut()
            {
                name.parts[0] = module.entries[layer].name.as_str().into();
            }
        });
    }
}

/// Gives the model inputs of its own, with the sizes that all its uses agree on.
fn take_inputs(module: &mut Module, model: &mut Model, uses: &Uses) {
    let layers = model.body.layers();
    for position in 0..model.body.inputs.len() {
        let given: Vec<_> =
            uses.iter().map(|(_, part)| module.vars.0[part.inputs[position].vars()[0]].clone()).collect();
        let Some(fact) = given.iter().filter_map(|var| var.fact.clone()).reduce(|a, b| a.either(&b)) else { continue };
        let wanted =
            if given.iter().all(|var| var.is_named && var.hint == given[0].hint) { &given[0].hint } else { "inputs" };
        let is_taken = |name: &str| {
            model.inputs.iter().any(|(own, _)| own == name)
                || layers.iter().any(|&layer| module.entries[layer].name == name)
        };
        let name = unique(wanted, is_taken);
        let (old, new) = (model.body.inputs[position].clone(), module.vars.named(&name, None));
        let values = model.body.lines.iter_mut().map(|line| &mut line.value).chain(&mut model.body.inputs);
        values.for_each(|value| {
            value.edit(&mut |part| {
                if *part == old {
                    part.clone_from(&new)
                }
            })
        });
        model.inputs.push((name, fact));
    }
}

pub fn keras_order(body: &Body) -> Vec<usize> {
    let mut trace = Trace::default();
    body.inputs.iter().for_each(|input| trace.input(input));
    body.lines.iter().for_each(|line| trace.assign(&line.target, &line.value));
    trace.layers(&body.outputs)
}

impl Model {
    /// Takes models, and layers that are called more than once, out of the lines. Returns the statements that make them.
    pub fn hoist_shared(&mut self, module: &mut Module) -> Vec<Stmt> {
        let layers = self.body.layers();
        let mut made: Vec<(usize, Expr, Expr)> = Vec::new();
        for line in &mut self.body.lines {
            line.value.edit(&mut |part| {
                let Head::Layer(layer) = part.head else { return };
                let entry = &module.entries[layer];
                if entry.layers.is_empty() && layers.iter().filter(|&&own| own == layer).count() == 1 {
                    return;
                }
                if !made.iter().any(|(own, ..)| *own == layer) {
                    made.push((layer, module.vars.named(&entry.name, None), part.clone()));
                }
                *part = made.iter().find(|(own, ..)| *own == layer).map_or_else(Expr::none, |(_, var, _)| var.clone());
            });
        }
        made.into_iter().map(|(_, target, value)| Stmt::Assign { target, value }).collect()
    }

    pub fn input_statements(&self) -> Vec<Stmt> {
        let statement = |(var, (name, fact)): (&Expr, &(String, Fact))| {
            let PartialShape(dims) = fact.partial_shape();
            let new = match dims.as_deref().unwrap_or_default().split_first() {
                Some((&batch, rest)) => {
                    call("keras.Input", [Expr::tuple(rest.iter().copied())]).option("batch_size", batch, Expr::none())
                }
                None => call("keras.Input", []).keyword("batch_shape", Expr::new(Head::Tuple, [])),
            };
            Stmt::Assign {
                target: var.clone(),
                value: new.option("dtype", fact.dtype.name(), "float32").keyword("name", name.as_str()),
            }
        };
        self.body.inputs.iter().zip(&self.inputs).map(statement).collect()
    }

    pub fn return_statement(&self) -> Stmt {
        let ends = [&self.body.inputs, &self.body.outputs].map(|ends| Expr::one_or(Head::List, ends.clone()));
        Stmt::Return(call("keras.Model", ends).keyword("name", self.name.as_str()))
    }
}
