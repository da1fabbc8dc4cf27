//! `tensorferry inspect`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use clap::Args;
use indicatif::HumanCount;
use serde::Serialize;
use tensorferry_converter::overview::{self, Ends, Overview, TensorSpec, VariableSpec};
use tensorferry_formats::output::{ensure_apart, ensure_free, write_file};
use tensorferry_graph::PartialShape;
use tensorferry_runtime::Model;
use tensorferry_tensor::Result;

use crate::common::{print, print_json};
use crate::model::ModelArgs;
use crate::terminal::{counted, printable, table};

/// A list for people stops here; `--json` has all of it.
const MAX_ROWS: usize = 40;
/// TensorBoard reads any file with `tfevents` in its name.
const EVENT_FILE: &str = "events.out.tfevents.0.tensorferry";

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    model: ModelArgs,
    /// Draw the model by scope; the page shows every scope, the picture only the top ones
    #[arg(long, value_name = "OUT.html|OUT.svg", value_parser = drawing_path)]
    draw: Option<PathBuf>,
    /// Write an event file for TensorBoard's graph view into this folder
    #[arg(long, value_name = "DIR")]
    events: Option<PathBuf>,
    /// Replace existing outputs
    #[arg(long)]
    force: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(ending))
}

fn drawing_path(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text))
        .filter(|path| has_ending(path, "svg") || has_ending(path, "html"))
        .ok_or("the name must end in .html or .svg")
}

#[derive(Serialize)]
struct Document {
    #[serde(flatten)]
    overview: Overview,
    /// The command to run next.
    convert: String,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let model = self.model.open()?;
        let ends = Ends::likely(&model);
        self.write_files(&model, &ends)?;
        let overview = Overview::of(&model, &ends);
        let document = Document { convert: self.convert_command(&overview), overview };
        if self.json { print_json(&document) } else { print(&describe(&document)) }
    }

    fn write_files(&self, model: &Model, ends: &Ends) -> Result<()> {
        let events = self.events.as_ref().map(|folder| folder.join(EVENT_FILE));
        for path in self.draw.iter().chain(&events) {
            ensure_apart(path, &self.model.inputs(&model.files))?;
            ensure_free(path, self.force)?;
        }
        if let Some(path) = &self.draw {
            let drawing = match has_ending(path, "svg") {
                true => overview::svg(&model.graph, ends),
                false => overview::html(&model.graph, ends, &self.model.model.to_string_lossy()),
            };
            write_file(path, drawing.as_bytes(), self.force)?;
        }
        if let Some(path) = &events {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            write_file(path, &overview::event_file(model, now.as_secs_f64())?, self.force)?;
        }
        Ok(())
    }

    fn convert_command(&self, overview: &Overview) -> String {
        let quoted = |word: &str| shlex::try_quote(&printable(word)).unwrap_or_default().into_owned();
        let mut command = format!("tensorferry convert {}", quoted(&self.model.model.to_string_lossy()));
        let mut add = |flag: &str, value: &str| {
            command += &format!(" {flag}{}{}", if value.starts_with('-') { '=' } else { ' ' }, quoted(value));
        };
        match &self.model.checkpoint {
            Some(checkpoint) => add("--checkpoint", &checkpoint.to_string_lossy()),
            None if overview.checkpoint.is_none() && !overview.variables.is_empty() => add("--checkpoint", "CKPT"),
            None => {}
        }
        self.model.tags.iter().for_each(|tags| add("--tags", &tags.join(",")));
        overview.inputs.iter().for_each(|input| add("--input", &input.name));
        overview.outputs.iter().for_each(|output| add("--output", &output.name));
        overview.training.iter().for_each(|switch| add("--training", switch));
        command + " -o converted"
    }
}

fn tensor_row(tensor: &TensorSpec) -> [String; 3] {
    [tensor.name.clone(), tensor.dtype.unwrap_or("?").into(), PartialShape(tensor.shape.clone()).to_string()]
}

fn section<const N: usize>(heading: &str, rows: Vec<[String; N]>) -> String {
    let (shown, more) = rows.split_at(rows.len().min(MAX_ROWS));
    let more = if more.is_empty() { String::new() } else { format!("  and {} more; --json lists them\n", more.len()) };
    if shown.is_empty() { String::new() } else { format!("\n{}\n{}{more}", printable(heading), table("  ", shown)) }
}

fn describe(Document { overview, convert }: &Document) -> String {
    let mut facts = vec![["kind".into(), overview.kind.clone()], ["graph".into(), overview.graph_file.clone()]];
    let mut fact = |name: &str, value: Option<String>| facts.extend(value.map(|value| [name.into(), value]));
    fact("checkpoint", overview.checkpoint.clone().or((!overview.variables.is_empty()).then(|| "none found".into())));
    fact("saved by", overview.tensorflow_version.as_ref().map(|version| format!("TensorFlow {version}")));
    fact("tags", (!overview.tags.is_empty()).then(|| overview.tags.join(",")));
    fact("all tags", (overview.tag_sets.len() > 1).then(|| format!("{:?}", overview.tag_sets)));
    fact(
        "size",
        Some(format!("{}, {}", counted(overview.nodes as u64, "node"), counted(overview.functions as u64, "function"))),
    );
    fact(
        "frozen",
        overview.variables.is_empty().then(|| format!("{} in constants", counted(overview.constant_values, "weight"))),
    );

    let mut text = table("", &facts);
    text += &section("likely inputs", overview.inputs.iter().map(tensor_row).collect());
    text += &section("likely outputs", overview.outputs.iter().map(tensor_row).collect());
    text += &section("training switch", overview.training.iter().map(|switch| [switch.clone()]).collect());
    text += &section("dropout settings", overview.dropout_settings.iter().map(|setting| [setting.clone()]).collect());
    for (name, signature) in &overview.signatures {
        let row = |side: &str, (key, tensor): (&String, &TensorSpec)| {
            let [name, dtype, shape] = tensor_row(tensor);
            [side.into(), key.clone(), name, dtype, shape]
        };
        let rows = signature
            .inputs
            .iter()
            .map(|input| row("in", input))
            .chain(signature.outputs.iter().map(|output| row("out", output)));
        text += &section(&format!("signature {name}"), rows.collect());
    }
    text += &variables(&overview.variables);
    let problems = overview.variables.iter().filter_map(|variable| {
        let [_, dtype, shape] = tensor_row(&variable.tensor);
        Some([variable.key.clone(), dtype, shape, variable.problem.clone()?])
    });
    text += &section("variables that cannot be restored", problems.collect());
    let unsupported = overview.unsupported_ops.iter().map(|op| {
        let need = if op.needed { "the likely outputs need it" } else { "the likely outputs do not need it" };
        [op.op.clone(), counted(op.nodes.len() as u64, "node"), need.into()]
    });
    match section("unsupported ops", unsupported.collect()) {
        none if none.is_empty() => text += "\nevery op is supported\n",
        list => text += &list,
    }
    format!("{text}\nnext\n  {convert}\n")
}

/// A row for each scope, cut at the greatest depth at which they all fit.
fn variables(variables: &[VariableSpec]) -> String {
    let (state, weights): (Vec<&VariableSpec>, Vec<_>) =
        variables.iter().partition(|variable| variable.optimizer_state);
    let total = |variables: &[&VariableSpec]| {
        variables.iter().fold(0u64, |sum, variable| sum.saturating_add(variable.parameters))
    };
    let at_depth = |depth: usize| {
        let mut scopes = BTreeMap::<&str, Vec<&VariableSpec>>::new();
        for variable in &weights {
            let name = variable.tensor.name.as_str();
            let end = name.match_indices('/').take(depth).last().map_or(name.len(), |(at, _)| at + 1);
            scopes.entry(&name[..end]).or_default().push(variable);
        }
        scopes
    };
    let scopes = (2..=6).rev().map(at_depth).find(|scopes| scopes.len() < MAX_ROWS).unwrap_or_else(|| at_depth(1));
    let row = |name: &str, members: &[&VariableSpec]| {
        [name.into(), counted(members.len() as u64, "variable"), counted(total(members), "parameter")]
    };
    let mut rows: Vec<_> = scopes.iter().map(|(scope, members)| row(scope, members)).collect();
    rows.extend((!state.is_empty()).then(|| row("(optimizer state)", &state)));
    let mut heading = format!("variables by scope: {}", counted(total(&weights), "parameter"));
    if weights.iter().any(|variable| variable.trainable.is_some()) {
        let trainable: Vec<_> = weights.iter().copied().filter(|variable| variable.trainable == Some(true)).collect();
        heading += &format!(", {} trainable", HumanCount(total(&trainable)));
    }
    section(&heading, rows)
}
