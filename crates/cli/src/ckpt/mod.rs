//! `tensorferry ckpt`.

mod diff;
mod rename;

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use indicatif::HumanBytes;
use regex::Regex;
use serde::Serialize;
use tensorferry_converter::checkpoint as tool;
use tensorferry_formats::Checkpoint;
use tensorferry_formats::checkpoint::Entry;
use tensorferry_formats::output::ensure_apart;
use tensorferry_tensor::Result;

use crate::common::{print, print_json};
use crate::inputs;
use crate::terminal::{counted, remark, table, with_progress};

#[derive(Subcommand)]
pub enum Ckpt {
    /// Lists the tensors of a checkpoint
    Ls(Ls),
    /// Writes a checkpoint as an .npz or a .safetensors file
    Export(Export),
    /// Makes a checkpoint from an .npz or a .safetensors file
    Import(Import),
    /// Compares two checkpoints, bit for bit
    Diff(diff::Diff),
    /// Writes a checkpoint with other names
    Rename(Box<rename::Rename>),
}

impl Ckpt {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Ls(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Import(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Rename(command) => command.run(),
        }
    }
}

fn open(path: &Path) -> Result<Checkpoint> {
    Checkpoint::open(path).inspect(|checkpoint| remark("note", checkpoint.notes()))
}

#[derive(Args)]
pub struct Ls {
    /// A prefix, any one of its files, a folder or an archive
    #[arg(value_name = "CKPT")]
    checkpoint: PathBuf,
    /// Print a list of {"name", "dtype", "shape"}
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    dtype: &'static str,
    shape: &'a [usize],
}

impl Ls {
    fn run(self) -> Result<()> {
        let checkpoint = open(&self.checkpoint)?;
        let entries = checkpoint.entries();
        if self.json {
            let listed = entries.iter().map(|entry| Listed {
                name: entry.name(),
                dtype: entry.dtype().name(),
                shape: entry.shape(),
            });
            return print_json(&listed.collect::<Vec<_>>());
        }
        let row = |entry: &Entry| {
            let slices = Some(entry.slices().len()).filter(|&count| count > 1);
            let slices = slices.map_or(String::new(), |count| format!("in {count} slices"));
            [entry.name().into(), entry.dtype().to_string(), entry.shape().to_string(), slices]
        };
        let total = |measure: fn(&Entry) -> u64| entries.iter().map(measure).fold(0, u64::saturating_add);
        print(&format!(
            "{}{}, {}, {}, format {:?}\n",
            table("", &entries.iter().map(row).collect::<Vec<_>>()),
            counted(entries.len() as u64, "tensor"),
            counted(total(|entry| entry.shape().elements() as u64), "value"),
            HumanBytes(total(Entry::size_in_bytes)),
            checkpoint.format(),
        ))
    }
}

#[derive(Args)]
pub struct Export {
    /// A prefix, any one of its files, a folder or an archive
    #[arg(value_name = "CKPT")]
    checkpoint: PathBuf,
    /// The ending decides the format
    #[arg(value_name = "OUT.npz|OUT.safetensors")]
    output: PathBuf,
    /// Leave out the tensors whose name holds a match
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    drop: Vec<Regex>,
    /// Replace an existing output
    #[arg(long)]
    force: bool,
}

impl Export {
    fn run(self) -> Result<()> {
        let checkpoint = open(&self.checkpoint)?;
        ensure_apart(&self.output, &inputs::of_checkpoint(&checkpoint, Some(&self.checkpoint)))?;
        let mut entries: Vec<&Entry> = checkpoint.entries().iter().collect();
        for pattern in &self.drop {
            if !checkpoint.entries().iter().any(|entry| pattern.is_match(entry.name())) {
                remark("warning", &[format!("--drop '{pattern}' matches no name")]);
            }
            entries.retain(|entry| !pattern.is_match(entry.name()));
        }
        let warnings = with_progress("exporting", |progress| {
            tool::export(&checkpoint, &entries, &self.output, self.force, progress)
        })?;
        remark("warning", &warnings);
        print(&format!("wrote {}\n", self.output.display()))
    }
}

#[derive(Args)]
pub struct Import {
    #[arg(value_name = "IN.npz|IN.safetensors")]
    input: PathBuf,
    /// Where to write, such as imported/model.ckpt
    new_prefix: PathBuf,
    /// Replace an existing checkpoint
    #[arg(long)]
    force: bool,
}

impl Import {
    fn run(self) -> Result<()> {
        let count =
            with_progress("importing", |progress| tool::import(&self.input, &self.new_prefix, self.force, progress))?;
        print(&format!("wrote {} with {}\n", self.new_prefix.display(), counted(count as u64, "tensor")))
    }
}
