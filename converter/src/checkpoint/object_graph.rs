//! The object graph of a `tf.train.Checkpoint`: a tree of attributes whose leaves name keys of the checkpoint.

use std::collections::HashMap;

use tensorferry_formats::checkpoint::OBJECT_GRAPH_KEY;
use tensorferry_formats::{Checkpoint, CheckpointWriter};
use tensorferry_proto::trackable_object_graph::TrackableObject;
use tensorferry_proto::trackable_object_graph::trackable_object::{
    ObjectReference, SerializedTensor, SlotVariableReference,
};
use tensorferry_proto::{BoolValue, Message, TrackableObjectGraph};
use tensorferry_tensor::{ByteString, Result, Tensor, error};

use super::Plan;

pub(super) const VALUE_SUFFIX: &str = "/.ATTRIBUTES/VARIABLE_VALUE";
pub(super) const SLOT_MARK: &str = "/.OPTIMIZER_SLOT/";
const ATTRIBUTE_MARK: &str = "/.ATTRIBUTES/";
const SAVE_COUNTER: &str = "save_counter/.ATTRIBUTES/VARIABLE_VALUE";

/// Turns an attribute path into the key of its value, unless it is a key already.
pub(super) fn make_key(name: &mut String) {
    if !name.is_empty() && name != OBJECT_GRAPH_KEY && !name.contains(ATTRIBUTE_MARK) {
        *name = name.replace('.', "..") + VALUE_SUFFIX;
    }
}

/// The object graph of `checkpoint` with the keys that `plan` gives, or `None` if none of them changes.
pub(super) fn with_new_keys(checkpoint: &Checkpoint, plan: &Plan) -> Result<Option<Tensor>> {
    let changed = plan.steps.iter().filter(|step| step.new.as_ref() != Some(&step.old));
    let new_keys: HashMap<&str, Option<&String>> = changed.map(|step| (step.old.as_str(), step.new.as_ref())).collect();
    if new_keys.is_empty() {
        return Ok(None);
    }
    let mut graph =
        TrackableObjectGraph::decode(checkpoint.read(OBJECT_GRAPH_KEY)?.item::<ByteString>()?).map_err(|cause| {
            error!(DataLoss, "the object graph of {} is damaged: {cause}", checkpoint.prefix().display())
        })?;
    let mut emptied = vec![false; graph.nodes.len()];
    for (node, emptied) in graph.nodes.iter_mut().zip(&mut emptied) {
        let had_values = !node.attributes.is_empty();
        node.attributes.retain_mut(|attribute| match new_keys.get(attribute.checkpoint_key.as_str()) {
            Some(Some(key)) => {
                attribute.checkpoint_key.clone_from(key);
                true
            }
            dropped => dropped.is_none(),
        });
        *emptied = had_values && node.attributes.is_empty() && node.children.is_empty();
    }
    // A reference to a variable without a value would pass for restored.
    let is_kept = |id: i32| emptied.get(id as usize) != Some(&true);
    for node in &mut graph.nodes {
        node.children.retain(|child| is_kept(child.node_id));
        node.slot_variables
            .retain(|slot| is_kept(slot.slot_variable_node_id) && is_kept(slot.original_variable_node_id));
    }
    Ok(Some(Tensor::string(graph.encode_to_vec())))
}

/// Adds the object graph that `keys` spell, each with the variable's former name, and the counter that
/// `tf.train.Checkpoint` expects to find.
pub(super) fn write_new(writer: &mut CheckpointWriter, keys: &[(&str, &str)]) -> Result<()> {
    let mut builder = Builder { nodes: vec![new_node()], children: HashMap::new() };
    keys.iter().for_each(|(key, full_name)| builder.add(key, full_name));
    if !keys.iter().any(|(key, _)| *key == SAVE_COUNTER) {
        builder.add(SAVE_COUNTER, "save_counter");
        writer.add(SAVE_COUNTER, &Tensor::scalar(1i64))?;
    }
    writer.add(OBJECT_GRAPH_KEY, &Tensor::string(TrackableObjectGraph { nodes: builder.nodes }.encode_to_vec()))
}

fn new_node() -> TrackableObject {
    TrackableObject { has_checkpoint_values: Some(BoolValue { value: true }), ..Default::default() }
}

struct Builder<'a> {
    nodes: Vec<TrackableObject>,
    children: HashMap<(usize, &'a str), usize>,
}

impl<'a> Builder<'a> {
    fn add(&mut self, key: &'a str, full_name: &str) {
        let (path, attribute) = key.rsplit_once(ATTRIBUTE_MARK).unwrap_or((key, "VARIABLE_VALUE"));
        let slot = path.split_once(SLOT_MARK).and_then(|(variable, rest)| Some((variable, rest.rsplit_once('/')?)));
        let id = match slot {
            None => self.node_at(path),
            Some((variable, (optimizer, slot_name))) => {
                let (variable, optimizer, id) = (self.node_at(variable), self.node_at(optimizer), self.nodes.len());
                self.nodes.push(new_node());
                self.nodes[optimizer].slot_variables.push(SlotVariableReference {
                    original_variable_node_id: variable as i32,
                    slot_name: unescape(slot_name),
                    slot_variable_node_id: id as i32,
                });
                id
            }
        };
        self.nodes[id].attributes.push(SerializedTensor {
            name: unescape(attribute),
            full_name: full_name.into(),
            checkpoint_key: key.into(),
            optional_restore: attribute == "OBJECT_CONFIG_JSON",
        });
    }

    fn node_at(&mut self, path: &'a str) -> usize {
        path.split('/').filter(|part| !part.is_empty()).fold(0, |parent, part| {
            *self.children.entry((parent, part)).or_insert_with(|| {
                let id = self.nodes.len();
                self.nodes.push(new_node());
                self.nodes[parent].children.push(ObjectReference { node_id: id as i32, local_name: unescape(part) });
                id
            })
        })
    }
}

/// In a key, `..` is a dot and `.S` a slash.
fn unescape(part: &str) -> String {
    part.split("..").map(|piece| piece.replace(".S", "/")).collect::<Vec<_>>().join(".")
}
