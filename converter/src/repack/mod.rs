//! A model written back for TensorFlow: frozen into one GraphDef, or as a SavedModel with signatures.
//!
//! Both keep only what the outputs need, and both hold the contents of lookup tables, so that they need no other file.

mod cut;
mod functions;
mod saved_model;
mod values;

use std::path::Path;

use cut::Cut;
pub use saved_model::export;
use serde::Serialize;
use tensorferry_formats::output::{ensure_apart, ensure_free, write_file};
use tensorferry_graph::Node;
use tensorferry_proto::{Message, text};
use tensorferry_runtime::Model;
use tensorferry_tensor::{Result, error};

/// The part of a model to keep. Every name is a tensor's, as the user typed it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Tensors to feed, besides the placeholders that the outputs need. What computes them is left out.
    pub inputs: Vec<Endpoint>,
    /// With none, the outputs are those of the model's signatures.
    pub outputs: Vec<Endpoint>,
    /// Placeholders that become scalar constants, with the text of each value.
    pub pinned: Vec<(String, String)>,
    /// Ops to run before the variables are read, for those that no checkpoint holds.
    pub init: Vec<String>,
    /// Allows leaving out assignments to variables. Updates of moving averages are left out anyway.
    pub drop_updates: bool,
}

/// A tensor, and its key in a signature.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// By default, the last part of the node's name.
    pub key: Option<String>,
    pub tensor: String,
}

/// What was written.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub nodes: usize,
    pub variables: usize,
    pub warnings: Vec<String>,
}

/// Writes one GraphDef in which the variables are constants: as text if `path` ends in `.pbtxt`.
pub fn freeze(model: Model, selection: &Selection, path: &Path, force: bool) -> Result<Summary> {
    ensure_apart(path, &model.files.input_files())?;
    ensure_free(path, force)?;
    let mut cut = Cut::new(model, selection)?;
    for (id, value) in &cut.variables {
        cut.graph[*id] = Node::constant(&cut.graph[*id].name, value.clone());
    }
    let constants: Vec<_> = cut.variables.iter().map(|(id, value)| (id.output(0), value.dtype())).collect();
    cut.use_values(constants, selection.drop_updates)?;
    if let Some(init) = cut.table_init {
        cut.warnings.push(format!("run '{}' once after loading, to fill the lookup tables", cut.graph[init].name));
    }
    for asset in &cut.assets {
        cut.warnings
            .push(format!("feed '{}' the path of the asset {:?}: a GraphDef holds no files", asset.tensor, asset.name));
    }

    let graph = cut.to_proto(&[])?;
    if graph.encoded_len() > i32::MAX as usize {
        return Err(error!(
            ResourceExhausted,
            "the frozen graph would have {} bytes, and TensorFlow reads 2 GiB at most",
            graph.encoded_len()
        )
        .hint("use `tensorferry export`, which keeps the variables apart"));
    }
    let is_text = path.extension().is_some_and(|ending| ending == "pbtxt");
    write_file(path, &if is_text { text::print(&graph).into_bytes() } else { graph.encode_to_vec() }, force)?;
    Ok(cut.summary(&graph))
}
