//! `tensorferry ckpt diff`.

use std::path::PathBuf;

use clap::Args;
use tensorferry_converter::checkpoint::{Change, Difference, diff};
use tensorferry_tensor::{Result, ensure};

use super::open;
use crate::common::{print, print_json};
use crate::terminal::{counted, table, with_progress};

#[derive(Args)]
pub struct Diff {
    #[arg(value_name = "CKPT")]
    first: PathBuf,
    #[arg(value_name = "CKPT")]
    second: PathBuf,
    /// Exit with 1 if they differ
    #[arg(long)]
    exit_code: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let (first, second) = (open(&self.first)?, open(&self.second)?);
        let diff = with_progress("comparing", |progress| diff(&first, &second, progress))?;
        let count = diff.differences.iter().filter(|difference| difference.change != Change::NotCompared).count();
        if self.json {
            print_json(&diff)?;
        } else {
            let rows: Vec<_> = diff.differences.iter().map(row).collect();
            let (different, identical) =
                (counted(count as u64, "difference"), counted(diff.identical as u64, "identical tensor"));
            let unknown = match rows.len() - count {
                0 => String::new(),
                unknown => format!(", {unknown} not compared"),
            };
            print(&format!("{}{different}, {identical}{unknown}\n", table("", &rows)))?;
        }
        ensure!(!self.exit_code || count == 0, "the checkpoints differ");
        Ok(())
    }
}

fn row(difference: &Difference) -> [String; 2] {
    let (sign, change) = match &difference.change {
        Change::OnlyInFirst => ('-', "only in the first".into()),
        Change::OnlyInSecond => ('+', "only in the second".into()),
        Change::Dtype { first, second } => ('~', format!("dtype {first} against {second}")),
        Change::Shape { first, second } => ('~', format!("shape {first:?} against {second:?}")),
        Change::Values { differing, of, largest } => {
            let largest = largest.map_or(String::new(), |largest| format!(", by up to {largest:.3e}"));
            ('~', format!("differs in {differing} of {}{largest}", counted(*of, "value")))
        }
        Change::NotCompared => ('?', "a variant, whose values cannot be compared".into()),
    };
    [format!("{sign} {}", difference.name), change]
}
