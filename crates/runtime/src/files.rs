//! Which files a graph's ops may touch. A model is untrusted, so by default none.

use std::io;
use std::path::{Component, Path, PathBuf};

use tensorferry_tensor::{Error, Result, error};

/// The folders (or single files) that ops may read and write. Symbolic links and `..` are resolved before a path
/// is compared with them.
#[derive(Clone, Debug, Default)]
pub struct FileAccess {
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    base: Option<PathBuf>,
    unrestricted: bool,
}

impl FileAccess {
    /// For graphs that the program built itself.
    pub fn unrestricted() -> Self {
        Self { unrestricted: true, ..Self::default() }
    }

    #[must_use]
    pub fn allow_read(mut self, folder: impl Into<PathBuf>) -> Self {
        self.readable.push(folder.into());
        self
    }

    /// What may be written may also be read.
    #[must_use]
    pub fn allow_write(mut self, folder: impl Into<PathBuf>) -> Self {
        self.writable.push(folder.into());
        self
    }

    /// Lets ops read a model's folder, and look there first for a relative path.
    #[must_use]
    pub fn in_model_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        self.base = Some(folder.clone());
        self.allow_read(folder)
    }

    pub(crate) fn readable(&self, path: &[u8]) -> Result<PathBuf> {
        let path = path_of(path)?;
        let allowed = |path: &Path| self.admit(path, self.readable.iter().chain(&self.writable));
        let in_model = self.base.as_ref().and_then(|base| allowed(&base.join(&path)));
        // A checkpoint prefix or a pattern names no file, so it exists in neither place.
        match (in_model, allowed(&path)) {
            (Some(in_model), Some(_)) if in_model.exists() => Ok(in_model),
            (_, Some(found)) | (Some(found), None) => Ok(found),
            (None, None) => Err(refusal("read", &path)),
        }
    }

    pub(crate) fn writable(&self, path: &[u8]) -> Result<PathBuf> {
        let path = path_of(path)?;
        self.admit(&path, self.writable.iter()).ok_or_else(|| refusal("write", &path))
    }

    fn admit<'a>(&self, path: &Path, folders: impl Iterator<Item = &'a PathBuf>) -> Option<PathBuf> {
        if self.unrestricted {
            return Some(path.to_owned());
        }
        let path = resolve(path).ok()?;
        folders.filter_map(|folder| resolve(folder).ok()).any(|folder| path.starts_with(folder)).then_some(path)
    }
}

fn refusal(verb: &str, path: &Path) -> Error {
    error!(PermissionDenied, "the model may not {verb} '{}'", path.display())
        .hint(format!("if you trust it, allow that folder with --allow-{verb} DIR"))
}

fn path_of(bytes: &[u8]) -> Result<PathBuf> {
    #[cfg(unix)]
    return Ok(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into());
    #[cfg(not(unix))]
    Ok(std::str::from_utf8(bytes).map_err(|_| error!("path {bytes:?} is not UTF-8"))?.into())
}

/// The absolute path without links, of which the last parts need not exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(if path.as_os_str().is_empty() { Path::new(".") } else { path })?;
    let mut resolved = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(part);
        if resolved.is_symlink() {
            // This fails for a dangling link, through which a write would land anywhere.
            resolved = resolved.canonicalize()?;
        }
    }
    Ok(resolved)
}
