//! The error for keys that a checkpoint lacks.

use std::fmt::Write;

use tensorferry_tensor::{Code, Error, Shape};

use super::{Checkpoint, Entry};

/// Bounds the edit distances computed for one error, which would otherwise grow with the square of the model.
const MAX_COMPARISONS: usize = 200_000;
/// Edit distance is quadratic in the length as well.
const MAX_COMPARED_LENGTH: usize = 256;

impl Checkpoint {
    /// Up to `count` entries whose names are most like `name`: of the given shape if there are any.
    pub fn nearest(&self, name: &str, shape: Option<&Shape>, count: usize) -> Vec<&Entry> {
        nearest_of(&self.entries, name, shape, count)
    }

    /// A `NotFound` error that lists every key in `missing`, each with its nearest matches.
    pub fn missing_keys(&self, missing: &[(&str, Option<&Shape>)]) -> Error {
        let prefix = self.prefix.display();
        let mut message = match missing.len() {
            1 => format!("a key is not found in the checkpoint {prefix}"),
            count => format!("{count} keys are not found in the checkpoint {prefix}"),
        };
        let reach = (MAX_COMPARISONS / missing.len().max(1) / 2).max(2);
        for &(name, shape) in missing {
            let _ = write!(message, "\n    {name:?}");
            if let Some(shape) = shape {
                let _ = write!(message, " {shape}");
            }
            let at = self.entries.partition_point(|entry| entry.name.as_str() < name);
            let neighbours = &self.entries[at.saturating_sub(reach)..self.entries.len().min(at + reach)];
            for (rank, entry) in nearest_of(neighbours, name, shape, 2).iter().enumerate() {
                let _ =
                    write!(message, "{} {:?} {}", if rank == 0 { ", nearest:" } else { "," }, entry.name, entry.shape);
            }
        }
        Error::new(Code::NotFound, message)
            .hint("if only the names differ, `tensorferry ckpt rename CKPT NEW_PREFIX --like MODEL` pairs them")
    }
}

fn nearest_of<'a>(entries: &'a [Entry], name: &str, shape: Option<&Shape>, count: usize) -> Vec<&'a Entry> {
    fn tail(name: &str) -> &str {
        &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_COMPARED_LENGTH))..]
    }
    let mut candidates: Vec<&Entry> = entries.iter().filter(|entry| Some(&entry.shape) == shape).collect();
    if candidates.is_empty() {
        candidates.extend(entries);
    }
    candidates.sort_by_cached_key(|entry| strsim::levenshtein(tail(name), tail(&entry.name)));
    candidates.truncate(count);
    candidates
}
