//! What a conversion says about the original's training.

use serde_json::Value;
use tensorferry_formats::output::OutputFolder;
use tensorferry_tensor::{Result, Tensor};

use crate::emit::Program;
use crate::job::Job;
use crate::net::Net;
use crate::original::Original;

/// The converted model that the steps train.
pub struct Converted<'a> {
    pub original: &'a Original<'a>,
    pub job: &'a Job,
    pub net: &'a Net,
    pub program: &'a Program,
    /// Inputs on which the original runs.
    pub sample: &'a [Tensor],
}

pub struct Training {
    pub notes: Vec<String>,
    /// A section of `report.md`.
    pub report: Option<String>,
}

impl Training {
    pub fn new(model: &Converted) -> Self {
        let note = model.original.optimizer_ops().next().map(|_| "The optimizers were not carried over.".to_owned());
        Self { notes: note.into_iter().collect(), report: None }
    }

    pub fn annotated(&self, variables: Value) -> Value {
        variables
    }

    pub fn write(&self, _: &Original, _: &OutputFolder) -> Result<()> {
        Ok(())
    }
}
