//! The arguments that name a model.

use std::path::PathBuf;

use clap::Args;
use tensorferry_formats::ModelFiles;
use tensorferry_runtime::Model;
use tensorferry_tensor::Result;

use crate::inputs;
use crate::terminal::remark;

#[derive(Args)]
pub struct ModelArgs {
    /// A GraphDef, a MetaGraphDef, a SavedModel, a training folder, or an archive of one
    pub model: PathBuf,
    /// A checkpoint's prefix, any one of its files, or its folder
    #[arg(long, value_name = "CKPT")]
    pub checkpoint: Option<PathBuf>,
    /// Which graph of a SavedModel to use
    #[arg(long, value_name = "TAG,...", value_delimiter = ',')]
    pub tags: Option<Vec<String>>,
}

impl ModelArgs {
    /// Opens the model, and tells the user how its files were found.
    pub fn open(&self) -> Result<Model> {
        let files = ModelFiles::open_tagged(&self.model, self.checkpoint.as_deref(), self.tags.as_deref())?;
        remark("note", &files.notes);
        Model::from_files(files)
    }

    /// The files that no output may replace.
    pub fn inputs(&self, files: &ModelFiles) -> Vec<PathBuf> {
        let of_checkpoint = |checkpoint| inputs::of_checkpoint(checkpoint, self.checkpoint.as_deref());
        [files.input_files(), files.checkpoint.as_deref().map(of_checkpoint).unwrap_or_default()].concat()
    }
}
