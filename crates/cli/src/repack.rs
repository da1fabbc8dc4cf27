//! `tensorferry freeze` and `tensorferry export`.

use std::convert::Infallible;
use std::path::{Path, PathBuf};

use clap::Args;
use tensorferry_converter::overview::Ends;
use tensorferry_converter::repack::{Endpoint, Selection, Summary, export, freeze};
use tensorferry_formats::output::ensure_apart;
use tensorferry_runtime::Model;
use tensorferry_tensor::Result;

use crate::common::{print, print_json};
use crate::model::ModelArgs;
use crate::terminal::{counted, remark, table};

#[derive(Args)]
struct Shared {
    #[command(flatten)]
    model: ModelArgs,
    /// A tensor to feed, in place of what computes it; KEY is its name in a signature
    #[arg(long, value_name = "[KEY=]NAME", value_parser = endpoint)]
    input: Vec<Endpoint>,
    /// A tensor to keep [default: those of the model's signatures, or else the likely ones]
    #[arg(long, value_name = "[KEY=]NAME", value_parser = endpoint)]
    output: Vec<Endpoint>,
    /// Make a scalar placeholder a constant, as in keep_prob=1.0
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// An op to run after restoring, for variables that the checkpoint lacks
    #[arg(long, value_name = "OP")]
    init: Vec<String>,
    /// Leave out assignments to variables, so that every run starts from the saved values
    #[arg(long)]
    drop_updates: bool,
    /// Replace an existing output
    #[arg(long)]
    force: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

fn endpoint(text: &str) -> Result<Endpoint, Infallible> {
    let (key, tensor) = text.split_once('=').map_or((None, text), |(key, tensor)| (Some(key.into()), tensor));
    Ok(Endpoint { key, tensor: tensor.into() })
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

impl Shared {
    /// `keep_signatures` lets a model's own signatures stand in for outputs that are not named.
    fn selection(&self, model: &Model, keep_signatures: bool) -> Selection {
        let mut selection = Selection::default();
        (selection.inputs, selection.outputs) = (self.input.clone(), self.output.clone());
        (selection.pinned, selection.init, selection.drop_updates) =
            (self.set.clone(), self.init.clone(), self.drop_updates);
        let has_signatures = model.files.meta_graph.signature_def.keys().any(|key| !key.starts_with("__"));
        if self.output.is_empty() && !(keep_signatures && has_signatures && self.input.is_empty()) {
            let ends = Ends::likely(model);
            let named = |tensor| Endpoint { key: None, tensor: model.graph.tensor_name(tensor) };
            selection.outputs = ends.outputs.into_iter().map(named).collect();
            if self.input.is_empty() {
                let is_pinned = |input: &_| {
                    self.set.iter().any(|(name, _)| model.graph.find_output(name).is_ok_and(|found| found == *input))
                };
                selection.inputs = ends.inputs.into_iter().filter(|input| !is_pinned(input)).map(named).collect();
            }
        }
        selection
    }

    fn report(&self, summary: &Summary, path: &Path) -> Result<()> {
        remark("warning", &summary.warnings);
        if self.json {
            return print_json(summary);
        }
        let ends = [["inputs".into(), summary.inputs.join(", ")], ["outputs".into(), summary.outputs.join(", ")]];
        let (nodes, variables) = (counted(summary.nodes as u64, "node"), counted(summary.variables as u64, "variable"));
        print(&format!("wrote {} with {nodes} and the values of {variables}\n{}", path.display(), table("  ", &ends)))
    }
}

#[derive(Args)]
pub struct Freeze {
    #[command(flatten)]
    shared: Shared,
    /// The file to write; as text if it ends in .pbtxt
    #[arg(short, long, value_name = "OUT.pb")]
    out: PathBuf,
}

impl Freeze {
    pub fn run(self) -> Result<()> {
        let model = self.shared.model.open()?;
        ensure_apart(&self.out, &self.shared.model.inputs(&model.files))?;
        let selection = self.shared.selection(&model, true);
        self.shared.report(&freeze(model, &selection, &self.out, self.shared.force)?, &self.out)
    }
}

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    shared: Shared,
    /// The name of the new signature [default: serving_default]
    #[arg(long, value_name = "NAME")]
    signature: Option<String>,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let model = self.shared.model.open()?;
        ensure_apart(&self.out, &self.shared.model.inputs(&model.files))?;
        let selection = self.shared.selection(&model, self.signature.is_none());
        self.shared
            .report(&export(model, &selection, self.signature.as_deref(), &self.out, self.shared.force)?, &self.out)
    }
}
