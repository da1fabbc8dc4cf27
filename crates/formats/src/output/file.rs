//! One file, whole or absent.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use tempfile::TempPath;
use tensorferry_tensor::{Context, Error, Result, ensure};

use super::{NewFolders, already_exists, cannot_write, ensure_free, sync_folder};
use crate::files::{CHUNK, folder_of};

const FLUSH_EVERY: usize = 16 << 20;

/// A buffered file that gets its name on [`commit`](Self::commit).
pub struct OutputFile {
    writer: BufWriter<File>,
    unflushed: usize,
    flusher: Option<Flusher>,
    target: Target,
}

struct Target {
    path: PathBuf,
    force: bool,
    /// `None` for a file that has no name at all, and so vanishes even if the process is killed.
    temporary: Option<TempPath>,
    _folders: NewFolders,
}

impl OutputFile {
    /// Missing folders above `path` are made. `force` allows replacing an existing file.
    pub fn create(path: &Path, force: bool) -> Result<Self> {
        let existing = path.metadata().ok();
        ensure!(
            existing.as_ref().is_none_or(|old| old.is_file()),
            "{} exists and is not a regular file",
            path.display()
        );
        ensure_free(path, force)?;
        let folders = NewFolders::above(path)?;
        let (file, temporary) = match nameless::create(folder_of(path)) {
            Some(file) => (file, None),
            None => {
                let named = temporary_name().make_in(folder_of(path), |path| File::create_new(path));
                let (file, temporary) = named.context(|| cannot_write(path))?.into_parts();
                (file, Some(temporary))
            }
        };
        if let Some(old) = existing {
            // A private file stays private. Some file systems have no permissions to set.
            let _ = file.set_permissions(old.permissions());
        }
        let target = Target { path: path.into(), force, temporary, _folders: folders };
        Ok(Self { writer: BufWriter::with_capacity(CHUNK / 2, file), unflushed: 0, flusher: None, target })
    }

    /// Flushes the content to the disk and gives it its name.
    pub fn commit(self) -> Result<()> {
        self.stage()?.publish()
    }

    /// Does everything that needs room on the disk, so that the files of one output can be named together.
    pub fn stage(self) -> Result<StagedFile> {
        let Self { writer, flusher, target, .. } = self;
        let synced = || -> io::Result<File> {
            let file = writer.into_inner().map_err(io::IntoInnerError::into_error)?;
            flusher.map_or(Ok(()), Flusher::finish)?;
            file.sync_all()?;
            Ok(file)
        };
        Ok(StagedFile { file: synced().context(|| cannot_write(&target.path))?, target })
    }

    fn explain(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), Error::from(error).context(cannot_write(&self.target.path)))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.writer.write(bytes).map_err(|error| self.explain(error))?;
        self.unflushed += count;
        if self.unflushed >= FLUSH_EVERY {
            self.unflushed = 0;
            match &self.flusher {
                Some(flusher) => drop(flusher.wake.try_send(())),
                None => self.flusher = Flusher::start(self.writer.get_ref()).ok(),
            }
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.explain(error))
    }
}

impl Seek for OutputFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.writer.seek(position).map_err(|error| self.explain(error))
    }
}

/// Keeps the disk busy while more is being written, so that the final flush has little left to do.
struct Flusher {
    wake: SyncSender<()>,
    thread: JoinHandle<io::Result<()>>,
}

impl Flusher {
    fn start(file: &File) -> io::Result<Self> {
        let file = file.try_clone()?;
        let (wake, woken) = sync_channel(1);
        let thread =
            thread::Builder::new().spawn(move || [()].into_iter().chain(woken).try_for_each(|()| file.sync_data()))?;
        Ok(Self { wake, thread })
    }

    /// The system reports a failed flush only once, so the thread's error must not be lost.
    fn finish(self) -> io::Result<()> {
        drop(self.wake);
        self.thread.join().unwrap_or_else(|_| Err(io::Error::other("flushing failed")))
    }
}

/// A complete file on the disk that only lacks its name.
pub struct StagedFile {
    file: File,
    target: Target,
}

impl StagedFile {
    /// Gives the file its name, in one step.
    pub fn publish(mut self) -> Result<()> {
        let path = self.target.path.clone();
        let temporary = self.take_temporary()?;
        let named = if self.target.force { temporary.persist(&path) } else { temporary.persist_noclobber(&path) };
        match named.map_err(|failed| failed.error) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Err(already_exists(&path)),
            other => other.context(|| cannot_write(&path))?,
        }
        sync_folder(folder_of(&path));
        Ok(())
    }

    /// Makes the content appear under another name as well: a hard link, or a copy where there are none.
    pub(crate) fn duplicate(&mut self, other: &Path) -> Result<()> {
        let temporary = self.take_temporary()?;
        let _ = fs::remove_file(other);
        let copy = |_| fs::copy(&temporary, other).and_then(|_| File::options().write(true).open(other)?.sync_all());
        let done = fs::hard_link(&temporary, other).or_else(copy);
        self.target.temporary = Some(temporary);
        if done.is_err() {
            let _ = fs::remove_file(other);
        }
        sync_folder(folder_of(other));
        done.context(|| cannot_write(other))
    }

    fn take_temporary(&mut self) -> Result<TempPath> {
        if let Some(temporary) = self.target.temporary.take() {
            return Ok(temporary);
        }
        let linked = temporary_name().make_in(folder_of(&self.target.path), |path| nameless::link(&self.file, path));
        Ok(linked.context(|| cannot_write(&self.target.path))?.into_temp_path())
    }
}

pub(super) fn temporary_name() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".tensorferry-").suffix(".tmp");
    builder
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::{fs::File, io, os::fd::AsRawFd, path::Path};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        Path::new(&handle(&file)).exists().then_some(file)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use std::{fs::File, io, path::Path};

    pub fn create(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
