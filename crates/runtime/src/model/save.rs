//! Writing a session's state as a checkpoint.

use std::collections::HashSet;
use std::path::Path;

use tensorferry_formats::CheckpointWriter;
use tensorferry_formats::checkpoint::OBJECT_GRAPH_KEY;
use tensorferry_graph::{Graph, Output};
use tensorferry_tensor::{Result, Tensor, ensure, error};

use super::saver::{Place, places};
use crate::{Model, Session};

pub(super) fn save(model: &Model, session: &Session, prefix: &Path, force: bool) -> Result<()> {
    let saver = model.saver();
    if let Some(state) = saver.computed.iter().find(|state| state.store.is_none()) {
        return Err(error!(
            Unimplemented,
            "saving {} from a function library is unsupported", model.graph[state.object]
        ));
    }
    let mut values = Vec::new();
    let mut seen = HashSet::new();
    for saved in &saver.variables {
        let variable = session.variable(saved.node)?;
        let place = Place { key: saved.key.clone(), slice: saved.slice.clone() };
        if (saved.in_saver || variable.is_initialized()) && seen.insert(place.clone()) {
            values.push((place, variable.read()?));
        }
    }
    let wanted: HashSet<_> = saver.reads.values().filter(|place| !seen.contains(place)).collect();
    let (others, tensors): (Vec<_>, Vec<_>) =
        saved_tensors(&model.graph).filter(|(place, _)| wanted.contains(place) && seen.insert(place.clone())).unzip();
    values.extend(others.into_iter().zip(session.run(&[], &tensors, &[])?));
    ensure!(!values.is_empty(), FailedPrecondition, "the model has no variable with a value");

    let mut writer = CheckpointWriter::create(prefix, force)?;
    for (Place { key, slice }, value) in &values {
        match slice {
            Some((whole, slice)) => writer.add_slice(key, whole, slice, value)?,
            None => writer.add(key, value)?,
        }
    }
    // `tf.train.Checkpoint` finds its keys through this description of the objects.
    if let Some(source) = model.files.checkpoint.as_ref().filter(|source| source.entry(OBJECT_GRAPH_KEY).is_some())
        && values.iter().all(|(place, _)| place.key != OBJECT_GRAPH_KEY)
    {
        writer.copy(source, OBJECT_GRAPH_KEY, OBJECT_GRAPH_KEY)?;
    }
    writer.finish()
}

/// What the graph's save ops would write, and the tensors that they would take it from.
fn saved_tensors(graph: &Graph) -> impl Iterator<Item = (Place, Output)> {
    let saves = graph.nodes().filter_map(|(_, node)| {
        let constant = |index: usize| graph[node.inputs.get(index)?.node].attr::<Tensor>("value").ok();
        let (places, first) = match node.op() {
            "Save" => (places(&constant(1)?, None)?, 2),
            "SaveSlices" | "SaveV2" => (places(&constant(1)?, Some(&constant(2)?))?, 3),
            _ => return None,
        };
        Some(places.into_iter().zip(node.inputs[first..].iter().copied()))
    });
    saves.flatten()
}
