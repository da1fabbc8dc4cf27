//! `tensorferry ckpt rename`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{ArgGroup, Args};
use regex::Regex;
use tensorferry_converter::checkpoint::{
    Converted, Destination, Plan, Preset, Reason, Rules, Step, Substitution, Wanted, read_map, rename,
};
use tensorferry_formats::Checkpoint;
use tensorferry_formats::checkpoint::{existing_files, meta_graph_path};
use tensorferry_formats::output::{ensure_apart, ensure_free, write_file};
use tensorferry_tensor::{Result, error};

use super::open;
use crate::common::{print, print_json};
use crate::inputs;
use crate::terminal::{counted, remark, table, with_progress};

/// Rules apply in the order in which they are listed here. An optimizer slot or a moving average that no rule
/// changes follows its variable.
#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true).multiple(true).args(["new_prefix", "in_place", "dry_run"])))]
pub struct Rename {
    /// A prefix, any one of its files, a folder or an archive
    #[arg(value_name = "CKPT")]
    checkpoint: PathBuf,
    /// Where to write, such as renamed/model.ckpt
    new_prefix: Option<PathBuf>,

    /// Leave out the tensors whose old name holds a match
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true, help_heading = RULES)]
    drop: Vec<Regex>,
    /// Leave out optimizer state, and moving averages of variables
    #[arg(long, help_heading = RULES)]
    strip_slots: bool,
    /// A JSON object from old names to final new names; null drops a tensor
    #[arg(long, value_name = "MAP.json", help_heading = RULES)]
    map: Option<PathBuf>,
    /// Renames that TensorFlow made: rnn (cells from before 1.2) or slim (to tf.layers)
    #[arg(long, value_parser = preset(), help_heading = RULES)]
    preset: Vec<Preset>,
    /// Replace every match; TO takes groups as \1 or $1
    #[arg(long, num_args = 2, value_names = ["FROM", "TO"], allow_hyphen_values = true, help_heading = RULES)]
    regex: Vec<String>,
    /// Pair the tensors with those of another model, by names and shapes
    #[arg(long, value_name = "MODEL_OR_CKPT", help_heading = RULES)]
    like: Option<PathBuf>,
    /// Give each variable the value of its exponential moving average
    #[arg(long, conflicts_with = "meta", help_heading = RULES)]
    use_moving_averages: bool,
    /// Write a checkpoint for tf.train.Checkpoint, with the new names as attribute paths
    #[arg(long, conflicts_with = "meta", help_heading = RULES)]
    object_based: bool,

    /// Instead of rules: write a conversion's Keras weights, for tf.train.Checkpoint
    #[arg(long, value_name = "variables.json", conflicts_with_all = NOT_WITH_VARIABLES)]
    variables: Option<PathBuf>,
    /// Show the old and new names, and write no checkpoint
    #[arg(long)]
    dry_run: bool,
    /// Save the old and new names, to edit and pass to --map
    #[arg(long, value_name = "MAP.json")]
    write_map: Option<PathBuf>,
    /// Also write the .meta file, with its saver and variables renamed
    #[arg(long)]
    meta: bool,
    /// Also make the result the latest in its folder's `checkpoint` file
    #[arg(long)]
    state: bool,
    /// Replace the checkpoint itself
    #[arg(long, conflicts_with = "new_prefix")]
    in_place: bool,
    /// Replace an existing output
    #[arg(long)]
    force: bool,
    /// Print the plan as one JSON document
    #[arg(long)]
    json: bool,
}

const NOT_WITH_VARIABLES: [&str; 11] = [
    "drop",
    "strip_slots",
    "map",
    "preset",
    "regex",
    "like",
    "use_moving_averages",
    "write_map",
    "meta",
    "state",
    "in_place",
];
const RULES: &str = "Rules, in the order in which they apply";

fn preset() -> impl TypedValueParser<Value = Preset> {
    PossibleValuesParser::new(Preset::ALL.iter().map(|preset| preset.name()))
        .try_map(|name| Preset::ALL.iter().copied().find(|preset| preset.name() == name).ok_or("unknown preset"))
}

impl Rename {
    pub fn run(self) -> Result<()> {
        if let Some(path) = &self.variables {
            return self.follow_conversion(path);
        }
        let rules = self.rules()?;
        let checkpoint = open(&self.checkpoint)?;
        self.check_outputs(&checkpoint)?;
        let plan = rules.plan(&checkpoint)?;
        remark("warning", &plan.warnings);
        if !self.json {
            print(&self.describe(&plan, &checkpoint, &rules))?;
        }
        let graph = meta_graph_path(self.new_prefix.as_deref().unwrap_or(checkpoint.prefix()));
        if self.dry_run && self.in_place && !self.meta && graph.exists() && plan.steps.iter().any(Step::is_renamed) {
            remark("warning", &[format!("{} would keep the old names; --meta rewrites it too", graph.display())]);
        }
        if let Some(path) = &self.write_map {
            write_file(path, map_of(&plan)?.as_bytes(), self.force)?;
        }
        if !self.dry_run {
            let mut to = Destination::default();
            (to.prefix, to.force, to.meta_graph, to.state_file) =
                (self.new_prefix.clone(), self.force, self.meta, self.state);
            remark("warning", &with_progress("renaming", |progress| rename(&checkpoint, &plan, &to, progress))?);
        }
        plan.check()?;
        if self.json { print_json(&plan) } else { print(&self.summary(&plan, &checkpoint)) }
    }

    /// Whether the new checkpoint would replace the old one is left to `rename`.
    fn check_outputs(&self, checkpoint: &Checkpoint) -> Result<()> {
        let mut others = self.like.as_deref().map(inputs::of_like).unwrap_or_default();
        others.extend(self.map.clone());
        if let Some(path) = &self.write_map {
            ensure_apart(path, &inputs::of_checkpoint(checkpoint, Some(&self.checkpoint)))?;
            ensure_apart(path, &others)?;
            ensure_free(path, self.force)?;
        }
        let prefix = self.new_prefix.as_deref().unwrap_or(checkpoint.prefix());
        let mut outputs = existing_files(prefix);
        outputs.extend(self.meta.then(|| meta_graph_path(prefix)));
        outputs.iter().filter(|_| !self.dry_run).try_for_each(|output| ensure_apart(output, &others))
    }

    fn follow_conversion(&self, variables: &Path) -> Result<()> {
        let (converted, checkpoint) = (Converted::read(variables)?, open(&self.checkpoint)?);
        let plan = converted.plan(&checkpoint)?;
        let text = match self.new_prefix.as_deref().filter(|_| !self.dry_run) {
            Some(prefix) => {
                with_progress("renaming", |progress| converted.write(&checkpoint, prefix, self.force, progress))?;
                format!("wrote {} with {}\n", prefix.display(), counted(plan.len() as u64, "weight"))
            }
            None => {
                let rows = plan
                    .iter()
                    .map(|(path, keys)| [Vec::from_iter(keys.iter().copied()).join(", "), format!("-> {path}")]);
                table("", &rows.collect::<Vec<_>>())
            }
        };
        if self.json { print_json(&plan) } else { print(&text) }
    }

    fn rules(&self) -> Result<Rules> {
        let mut rules = Rules::default();
        for [from, to] in self.regex.as_chunks().0 {
            // clap checks one value at a time, and these two are only right or wrong together.
            let wrong_call = |cause| clap::Error::raw(ErrorKind::ValueValidation, format!("--regex: {cause}\n")).exit();
            rules.substitutions.push(Substitution::new(from, to).unwrap_or_else(wrong_call));
        }
        rules.drop = self.drop.clone();
        rules.strip_slots = self.strip_slots;
        rules.map = self.map.as_deref().map(read_map).transpose()?.unwrap_or_default();
        rules.presets = self.preset.clone();
        rules.like = self.like.as_deref().map(Wanted::read).transpose()?;
        rules.use_moving_averages = self.use_moving_averages;
        rules.object_based = self.object_based;
        Ok(rules)
    }

    /// Every change in a dry run, and otherwise only what the user should check.
    fn describe(&self, plan: &Plan, checkpoint: &Checkpoint, rules: &Rules) -> String {
        let is_guess = |step: &Step| matches!(step.reason, Reason::SameOrder | Reason::SameShape | Reason::PartOfName);
        let row = |step: &Step| {
            let new = match &step.new {
                Some(new) if *new == step.old => "   (unchanged)".into(),
                Some(new) => format!("-> {new}"),
                None => "   (dropped)".into(),
            };
            let is_plain = matches!(step.reason, Reason::Rule | Reason::Unchanged);
            [step.old.clone(), new, if is_plain { String::new() } else { format!("({})", step.reason) }]
        };
        let mut text =
            table("", &plan.steps.iter().filter(|step| self.dry_run || is_guess(step)).map(row).collect::<Vec<_>>());

        let ours = plan.unpaired.iter().filter_map(|name| checkpoint.entry(name));
        let ours: Vec<_> =
            ours.map(|entry| [entry.name().into(), format!("{} {}", entry.dtype(), entry.shape())]).collect();
        let wanted: BTreeMap<&String, &Wanted> =
            rules.like.iter().flatten().map(|wanted| (&wanted.name, wanted)).collect();
        let theirs = plan.unfilled.iter().filter_map(|name| wanted.get(name));
        let theirs: Vec<_> =
            theirs.map(|wanted| [wanted.name.clone(), format!("{} {}", wanted.dtype, wanted.shape)]).collect();
        for (heading, rows) in [("not paired, in the checkpoint:", ours), ("not paired, in the model:", theirs)] {
            if !rows.is_empty() {
                text += &format!("{heading}\n{}", table("  ", &rows));
            }
        }
        text
    }

    fn summary(&self, plan: &Plan, checkpoint: &Checkpoint) -> String {
        let renamed = plan.steps.iter().filter(|step| step.is_renamed()).count();
        let dropped = plan.steps.iter().filter(|step| step.new.is_none()).count();
        let outcome = match self.dry_run {
            true => "dry run".into(),
            false => format!("wrote {}", self.new_prefix.as_deref().unwrap_or(checkpoint.prefix()).display()),
        };
        let unchanged = plan.steps.len() - renamed - dropped;
        format!("{outcome}: {} renamed, {dropped} dropped, {unchanged} unchanged\n", counted(renamed as u64, "tensor"))
    }
}

/// What is unpaired is in the map too, so that the user has only its new name to type.
fn map_of(plan: &Plan) -> Result<String> {
    let changed = plan.steps.iter().filter(|step| step.new.as_ref() != Some(&step.old));
    let unpaired = plan.unpaired.iter().map(|name| (name, Some(name)));
    let map: BTreeMap<_, _> = unpaired.chain(changed.map(|step| (&step.old, step.new.as_ref()))).collect();
    Ok(serde_json::to_string_pretty(&map).map_err(|cause| error!(Internal, "{cause}"))? + "\n")
}
