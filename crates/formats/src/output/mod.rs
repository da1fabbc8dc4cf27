//! Outputs that appear whole or not at all.
//!
//! Content is written out of sight, flushed to the disk, and only then given its name. Dropping an output without
//! committing it leaves nothing behind.

mod file;
mod folder;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

pub use file::{OutputFile, StagedFile};
pub use folder::OutputFolder;
use tensorferry_tensor::{Context, Error, Result, error};

use crate::files::folder_of;

/// Writes a whole file at once. `force` allows replacing an existing one.
pub fn write_file(path: &Path, content: &[u8], force: bool) -> Result<()> {
    let mut file = OutputFile::create(path, force)?;
    file.write_all(content)?;
    file.commit()
}

/// Fails if `output` exists and `force` is not given. For checking before long work; the writers check again.
pub fn ensure_free(output: &Path, force: bool) -> Result<()> {
    if !force && output.symlink_metadata().is_ok() { Err(already_exists(output)) } else { Ok(()) }
}

/// Fails if writing `output` would replace one of `inputs`, or a folder that holds one. `--force` does not allow that.
pub fn ensure_apart(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Ok(real) = output.canonicalize() else { return Ok(()) };
    let is_hit = |input: &&PathBuf| {
        let holder = folder_of(input).canonicalize();
        input.canonicalize().into_iter().chain(holder).any(|path| path.starts_with(&real))
    };
    match inputs.iter().find(is_hit) {
        Some(input) => Err(error!("writing {} would replace the input {}", output.display(), input.display())
            .hint("choose another name for the output")),
        None => Ok(()),
    }
}

pub(crate) fn already_exists(path: &Path) -> Error {
    error!(AlreadyExists, "{} already exists", path.display()).hint("pass --force to replace it")
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Makes a rename durable. Some file systems, and Windows, cannot; the rename is atomic all the same.
fn sync_folder(folder: &Path) {
    let _ = fs::File::open(folder).and_then(|folder| folder.sync_all());
}

/// The folders that were made to hold an output, innermost first. Dropping it removes those that stayed empty.
struct NewFolders(Vec<PathBuf>);

impl NewFolders {
    fn above(output: &Path) -> Result<Self> {
        let folder = folder_of(output);
        let missing = folder.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists());
        let made = Self(missing.map(Path::to_owned).collect());
        fs::create_dir_all(folder).context(|| cannot_write(output))?;
        Ok(made)
    }
}

impl Drop for NewFolders {
    fn drop(&mut self) {
        let _ = self.0.iter().try_for_each(fs::remove_dir);
    }
}
