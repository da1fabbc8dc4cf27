//! Small helpers for paths and for reading files.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use tensorferry_tensor::{Context, Result, ensure, error};

/// Large enough to hide the cost of a system call, small enough to stay in the cache between reading and writing.
pub(crate) const CHUNK: usize = 256 << 10;

/// A file that many readers share, each at its own offset.
pub(crate) struct SharedFile {
    file: File,
    pub len: u64,
}

impl SharedFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = open_regular(path)?;
        Ok(Self { len: file.metadata()?.len(), file })
    }

    pub fn check_range(&self, offset: u64, size: u64) -> Result<()> {
        let end = offset.saturating_add(size);
        if end > self.len {
            return Err(error!(DataLoss, "the file is cut short: it has {} bytes, and needs at least {end}", self.len)
                .hint("copy or download it again"));
        }
        Ok(())
    }

    pub fn read_range(&self, offset: u64, size: u64) -> Result<Vec<u8>> {
        self.check_range(offset, size)?;
        let mut bytes = tensorferry_tensor::filled_vec(size as usize, 0)?;
        self.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    #[cfg(unix)]
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.file, buffer, offset)
    }

    #[cfg(windows)]
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < buffer.len() {
            match std::os::windows::fs::FileExt::seek_read(&self.file, &mut buffer[done..], offset + done as u64)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => done += count,
            }
        }
        Ok(())
    }
}

/// Refuses pipes and devices, on which opening or reading may never end.
pub(crate) fn open_regular(path: &Path) -> Result<File> {
    ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
    Ok(File::open(path)?)
}

/// The first bytes of a file, or none if it cannot be read.
pub(crate) fn head(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    match open_regular(path).and_then(|file| Ok(file.take(8192).read_to_end(&mut bytes)?)) {
        Ok(_) => bytes,
        Err(_) => Vec::new(),
    }
}

/// Reads a text file in UTF-8, or in the encoding that its byte order mark names.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).context(|| format!("cannot read {}", path.display()))?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        return Err(error!("{} is not UTF-8 text", path.display()).hint("save it as UTF-8"));
    }
    Ok(text.into_owned())
}

/// `prefix` with more characters at the end of its last part. `with_extension` would cut `model.ckpt-1` at its dot.
pub(crate) fn with_suffix(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = OsString::from(prefix);
    path.push(suffix);
    path.into()
}

/// The folder that holds `path`; `.` for a bare name.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The sorted names in a folder, without hidden files and the litter that macOS leaves in archives.
pub(crate) fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| !name.starts_with('.') && name != "__MACOSX");
    names.sort();
    names
}

/// Joins a relative path that a model file gave to `folder`, and refuses one that leads out of it, by `..` or by a
/// symbolic link. Either kind of slash separates parts.
pub fn resolve_inside(folder: &Path, relative: &str) -> Result<PathBuf> {
    let outside = || error!(PermissionDenied, "the path {relative:?} leads outside {}", folder.display());
    let path = join_plain(folder, relative).ok_or_else(outside)?;
    let existing =
        path.ancestors().take_while(|path| path.starts_with(folder)).find_map(|path| path.canonicalize().ok());
    match (existing, folder.canonicalize()) {
        (Some(real), Ok(folder)) if !real.starts_with(&folder) => Err(outside()),
        _ => Ok(path),
    }
}

/// `folder/relative`, unless `relative` is absolute or holds `..`.
pub(crate) fn join_plain(folder: &Path, relative: &str) -> Option<PathBuf> {
    let mut path = folder.to_owned();
    for part in Path::new(&relative.replace('\\', "/")).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            _ => return None,
        }
    }
    Some(path)
}

/// Passes exactly `size` bytes from `source` to `sink`, and then asks for more, which is when a zip member's checksum
/// is verified.
pub(crate) fn pump(source: &mut dyn Read, size: u64, sink: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> Result<()> {
    let mut buffer = vec![0; size.min(CHUNK as u64) as usize];
    let mut left = size;
    while left > 0 {
        let chunk = &mut buffer[..left.min(CHUNK as u64) as usize];
        source.read_exact(chunk)?;
        sink(chunk)?;
        left -= chunk.len() as u64;
    }
    expect_end(source)
}

pub(crate) fn expect_end(source: &mut dyn Read) -> Result<()> {
    ensure!(source.read(&mut [0])? == 0, DataLoss, "there are more bytes than the shape needs");
    Ok(())
}
