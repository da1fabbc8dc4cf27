//! Filling a session from a checkpoint. Variables are read when a job first needs them, so inference never pays for
//! an optimizer's slots, and a key that is missing does no harm until then.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tensorferry_formats::{Checkpoint, Slice};
use tensorferry_graph::{NodeId, Output};
use tensorferry_ops::Variable;
use tensorferry_tensor::{Code, Context, Error, Result, Shape, Tensor, ensure, error};

use super::saver::{Computed, SavedVariable, Saver};
use crate::session::is_variable;
use crate::{RunOptions, Session};

const INIT_HINT: &str = "if it is not meant to be in a checkpoint, run its initializer with --init";

pub(crate) struct Restorer {
    checkpoint: Option<Arc<Checkpoint>>,
    entries: Vec<Entry>,
    /// Several nodes may share one variable.
    by_node: HashMap<NodeId, usize>,
    /// Tables that the saver failed to fill. Using one would give wrong values without any error.
    unfilled: HashMap<NodeId, Error>,
}

struct Entry {
    variable: Arc<Variable>,
    state: Mutex<State>,
}

enum State {
    Unread(SavedVariable),
    Done,
    Missing(SavedVariable),
    Failed(Error),
}

/// Fails unless the checkpoint has the key with the variable's dtype and shape.
fn check(checkpoint: &Checkpoint, saved: &SavedVariable) -> Result<()> {
    let key = &saved.key;
    let entry = checkpoint.entry(key).ok_or_else(|| missing_keys(checkpoint, &[saved]))?;
    let (dtype, shape) = (entry.dtype(), entry.shape());
    ensure!(dtype == saved.dtype, "{key:?} is {dtype} in the checkpoint, but {} in the graph", saved.dtype);
    let (fits, wanted) = match &saved.slice {
        Some((whole, _)) => (whole == shape, whole.into()),
        None if saved.reshapes => {
            (saved.shape.known().is_some_and(|ours| ours.elements() == shape.elements()), saved.shape.clone())
        }
        None => (saved.shape.admits(shape), saved.shape.clone()),
    };
    ensure!(fits, "{key:?} has shape {shape} in the checkpoint, but {wanted} in the graph");
    Ok(())
}

fn missing_keys(checkpoint: &Checkpoint, missing: &[&SavedVariable]) -> Error {
    let whole =
        |saved: &SavedVariable| saved.slice.as_ref().map(|(whole, _)| whole.clone()).or_else(|| saved.shape.known());
    let mut seen = HashSet::new();
    let keys: Vec<_> =
        missing.iter().filter(|saved| seen.insert(&saved.key)).map(|saved| (&saved.key[..], whole(saved))).collect();
    checkpoint.missing_keys(&keys.iter().map(|(key, shape)| (*key, shape.as_ref())).collect::<Vec<_>>())
}

fn no_checkpoint() -> Error {
    error!(FailedPrecondition, "the model has no checkpoint").hint("name one with --checkpoint")
}

fn read_place(checkpoint: &Checkpoint, key: &str, slice: Option<&(Shape, Slice)>) -> Result<Tensor> {
    slice.map_or_else(|| checkpoint.read(key), |(_, slice)| checkpoint.read_slice(key, slice))
}

pub(super) fn read(checkpoint: Option<&Checkpoint>, saved: &SavedVariable) -> Result<Tensor> {
    let checkpoint = checkpoint.ok_or_else(no_checkpoint)?;
    check(checkpoint, saved)?;
    let value = read_place(checkpoint, &saved.key, saved.slice.as_ref())?;
    let value = match saved.shape.known() {
        Some(shape) if saved.reshapes => value.reshape(shape)?,
        _ => value,
    };
    ensure!(
        saved.shape.admits(value.shape()),
        "it has shape {}, but its slice has shape {}",
        saved.shape,
        value.shape()
    );
    Ok(value)
}

pub(super) fn attach(
    session: &mut Session,
    saver: &Saver,
    checkpoint: Option<Arc<Checkpoint>>,
    run: &RunOptions,
) -> Result<()> {
    let graph = session.graph().clone();
    let mut states = Vec::new();
    let mut unfilled = HashMap::new();
    let mut whole_restore = None;
    for state in &saver.computed {
        let result = match (checkpoint.as_deref(), state.store) {
            (None, _) => continue,
            (Some(checkpoint), Some(store)) => compute(session, saver, checkpoint, store, run),
            (Some(checkpoint), None) => {
                whole_restore.get_or_insert_with(|| run_saver(session, saver, checkpoint, run)).clone()
            }
        };
        run.interrupt.check()?;
        let &Computed { object, .. } = state;
        match result.context(|| format!("cannot restore {}", graph[object])) {
            Err(error) if is_variable(graph[object].op()) => states.push((object, State::Failed(error))),
            // An iterator that is not restored says so itself, and its initializer may yet be run.
            Err(error) if !graph[object].op().contains("Iterator") => drop(unfilled.insert(object, error)),
            _ => {}
        }
    }
    states.extend(saver.variables.iter().map(|saved| {
        let state = match checkpoint.as_deref().filter(|checkpoint| checkpoint.entry(&saved.key).is_some()) {
            Some(checkpoint) => check(checkpoint, saved).map_or_else(State::Failed, |()| State::Unread(saved.clone())),
            None => State::Missing(saved.clone()),
        };
        (saved.node, state)
    }));

    // A variable node with bad attributes fails the jobs that need it.
    let entry = |(node, state)| Some(Entry { variable: session.variable(node).ok()?, state: Mutex::new(state) });
    let entries: Vec<_> = states.into_iter().filter_map(entry).collect();
    let positions: HashMap<_, _> =
        entries.iter().enumerate().map(|(at, entry)| (Arc::as_ptr(&entry.variable), at)).collect();
    let position = |(id, _)| Some((id, *positions.get(&Arc::as_ptr(&session.variable(id).ok()?))?));
    let by_node: HashMap<_, _> =
        graph.nodes().filter(|(_, node)| is_variable(node.op())).filter_map(position).collect();
    let restorer = Restorer { checkpoint, entries, by_node, unfilled };
    // A function that finds a variable by its shared name has no edge to say so.
    if graph.library.proto().function.iter().flat_map(|function| &function.node_def).any(|node| is_variable(&node.op)) {
        restorer.restore(&restorer.by_node.keys().copied().collect::<Vec<_>>())?;
    }
    session.restorer = Some(restorer);
    Ok(())
}

/// Runs one node of the saver, feeding it only the tensors that it needs.
fn compute(session: &Session, saver: &Saver, checkpoint: &Checkpoint, store: NodeId, run: &RunOptions) -> Result<()> {
    let graph = session.graph();
    let needed = graph.needed([store], |input| saver.reads.contains_key(&input));
    let inputs: HashSet<Output> = needed.iter().flat_map(|&id| &graph[id].inputs).copied().collect();
    let feeds = inputs.into_iter().filter_map(|input| {
        let place = saver.reads.get(&input)?;
        Some(read_place(checkpoint, &place.key, place.slice.as_ref()).map(|value| (input, value)))
    });
    session.run_with(run, &feeds.collect::<Result<Vec<_>>>()?, &[], &[store]).map(drop)
}

fn run_saver(session: &Session, saver: &Saver, checkpoint: &Checkpoint, run: &RunOptions) -> Result<()> {
    let (prefix, restore) = saver.entry.ok_or_else(|| error!(NotFound, "the model does not name its saver"))?;
    let path = Tensor::string(std::path::absolute(checkpoint.prefix())?.as_os_str().as_encoded_bytes());
    session.run_with(run, &[(prefix, path)], &[], &[restore]).map(drop)
}

impl Restorer {
    fn entries_of<'a>(&'a self, nodes: &'a [NodeId]) -> impl Iterator<Item = &'a Entry> {
        nodes.iter().filter_map(|node| self.by_node.get(node)).map(|&at| &self.entries[at])
    }

    /// Reads the variables among `nodes` that are not yet read.
    pub fn restore(&self, nodes: &[NodeId]) -> Result<()> {
        if let Some(error) = nodes.iter().find_map(|node| self.unfilled.get(node)) {
            return Err(error.clone());
        }
        for Entry { variable, state } in self.entries_of(nodes) {
            let mut state = state.lock();
            if let State::Unread(saved) = &*state {
                let value = read(self.checkpoint.as_deref(), saved);
                variable.assign(value.context(|| format!("cannot restore variable '{}'", variable.name))?)?;
                *state = State::Done;
            }
        }
        Ok(())
    }

    /// If `error` is about a variable that could not be restored, an error that says why, for all such among `needed`.
    pub fn explain(&self, needed: &[NodeId], error: &Error) -> Option<Error> {
        let empty: Vec<_> = self.entries_of(needed).filter(|entry| !entry.variable.is_initialized()).collect();
        let is_cause = |entry: &&&Entry| entry.variable.uninitialized().root_cause() == error.root_cause();
        let culprit = empty.iter().find(is_cause).filter(|_| error.code() == Code::FailedPrecondition)?;
        let missing =
            |entry: &&Entry| if let State::Missing(saved) = &*entry.state.lock() { Some(saved.clone()) } else { None };
        let missing: Vec<_> = empty.iter().filter_map(missing).collect();
        let cause = match (&*culprit.state.lock(), &self.checkpoint) {
            (State::Failed(cause), _) => cause.clone(),
            (State::Missing(_), None) => no_checkpoint().hint(INIT_HINT),
            (State::Missing(saved), Some(checkpoint)) => {
                let cause = missing_keys(checkpoint, &missing.iter().collect::<Vec<_>>());
                if saved.in_saver { cause } else { cause.hint(INIT_HINT) }
            }
            (State::Unread(_) | State::Done, _) => return None,
        };
        Some(cause.context(error.root_cause()))
    }
}
