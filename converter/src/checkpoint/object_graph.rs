//! The object graph of a `tf.train.Checkpoint`: a tree of attributes whose leaves name keys of the checkpoint.

use std::collections::HashMap;

use tensorferry_formats::checkpoint::OBJECT_GRAPH_KEY;
use tensorferry_formats::{Checkpoint, CheckpointWriter};
use tensorferry_proto::trackable_object_graph::TrackableObject;
use tensorferry_proto::trackable_object_graph::trackable_object::{
    ObjectReference, SerializedTensor, SlotVariableReference,
};
use tensorferry_proto::{BoolValue, Message, TrackableObjectGraph};
use tensorferry_tensor::{ByteString, Result, Tensor, ensure, error};

use super::{Plan, Step};

pub(super) const VALUE_SUFFIX: &str = "/.ATTRIBUTES/VARIABLE_VALUE";
pub(super) const SLOT_MARK: &str = "/.OPTIMIZER_SLOT/";
const ATTRIBUTE_MARK: &str = "/.ATTRIBUTES/";
/// More tensors than TensorFlow stores for one attribute.
const MAX_PARTS: usize = 16;
const SAVE_COUNTER: &str = "save_counter/.ATTRIBUTES/VARIABLE_VALUE";

/// Turns an attribute path into the key of its value, unless it is a key already.
pub(super) fn make_key(name: &mut String) {
    if !name.is_empty() && name != OBJECT_GRAPH_KEY && !name.contains(ATTRIBUTE_MARK) {
        *name = name.replace('.', "..") + VALUE_SUFFIX;
    }
}

/// The object graph of `checkpoint` with the keys that `plan` gives, or `None` if none of them changes.
pub(super) fn with_new_keys(checkpoint: &Checkpoint, plan: &Plan) -> Result<Option<Tensor>> {
    if plan.steps.iter().all(|step| step.new.as_ref() == Some(&step.old)) {
        return Ok(None);
    }
    let mut graph =
        TrackableObjectGraph::decode(checkpoint.read(OBJECT_GRAPH_KEY)?.item::<ByteString>()?).map_err(|cause| {
            error!(DataLoss, "the object graph of {} is damaged: {cause}", checkpoint.prefix().display())
        })?;
    let mut emptied = vec![false; graph.nodes.len()];
    for (node, emptied) in graph.nodes.iter_mut().zip(&mut emptied) {
        let had_values = !node.attributes.is_empty();
        for attribute in std::mem::take(&mut node.attributes) {
            let key = new_key(&plan.steps, &attribute.checkpoint_key)?;
            node.attributes.extend(key.map(|key| SerializedTensor { checkpoint_key: key.into(), ..attribute.clone() }));
        }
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

/// What a key of the object graph becomes, or `None` if it is dropped. An iterator or a table is stored as the key
/// with endings of its own, such as `-keys` and `-values`, and those have to be renamed alike.
fn new_key<'a>(steps: &'a [Step], key: &'a str) -> Result<Option<&'a str>> {
    let from_key = &steps[steps.partition_point(|step| step.old.as_str() < key)..];
    let is_plain = from_key.first().is_some_and(|step| step.old == key);
    let mut stored =
        from_key.iter().take(if is_plain { 1 } else { MAX_PARTS }).take_while(|step| step.old.starts_with(key));
    let stem = |step: &'a Step| step.new.as_ref().map(|new| new.strip_suffix(&step.old[key.len()..]));
    let Some(first) = stored.next().map(stem) else { return Ok(Some(key)) };
    let alike = first != Some(None) && stored.all(|step| stem(step) == first);
    ensure!(
        alike,
        "the tensors whose names start with {key:?} are one object: rename them alike, and keep their endings"
    );
    Ok(first.flatten())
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
        // The graph names an iterator or a table once, without the endings of its tensors.
        if key.ends_with("-values") {
            return;
        }
        let key = key.strip_suffix("-keys").or(key.strip_suffix("_STATE")).unwrap_or(key);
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
