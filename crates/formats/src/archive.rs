//! Models as they are downloaded: tar, gzip and zip files, unpacked to a temporary folder.

use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use tensorferry_tensor::{Context, Error, Result, ensure, error};

use crate::files::{head, join_plain, name_of, names_in};

const MAX_MEMBERS: usize = 100_000;
/// An archive may unpack to this many bytes, plus `MAX_RATIO` times its own size. Trained weights barely compress.
const ALLOWANCE: u64 = 1 << 30;
const MAX_RATIO: u64 = 100;

/// A path to read, and the temporary folder that holds it if it came out of an archive.
#[derive(Clone)]
pub(crate) struct Unpacked {
    pub path: PathBuf,
    pub temporary: Option<Arc<TempDir>>,
}

/// Unpacks `path` if it is an archive, or a path into one such as `model.tar.gz/frozen.pb`.
pub(crate) fn unpack_if_needed(path: &Path) -> Result<Unpacked> {
    let archive = path.ancestors().find(|path| path.exists()).and_then(|file| Some((file, Kind::of(&head(file))?)));
    let Some((archive, kind)) = archive else { return Ok(Unpacked { path: path.into(), temporary: None }) };
    let temporary =
        tempfile::Builder::new().prefix("tensorferry-").tempdir().context(|| "cannot make a temporary folder")?;
    // The archive's own name in the path keeps later messages recognisable.
    let root = temporary.path().join(name_of(archive));
    let room = ALLOWANCE.saturating_add(archive.metadata()?.len().saturating_mul(MAX_RATIO));
    let mut unpacker = Unpacker { root: &root, room, members: 0 };
    unpacker.unpack(archive, kind).context(|| format!("cannot unpack {}", archive.display()))?;

    let inner = path.strip_prefix(archive).unwrap_or(Path::new(""));
    let mut folder = root;
    while let [only] = &names_in(&folder)[..]
        && folder.join(only).is_dir()
        && !inner.starts_with(only)
    {
        folder.push(only);
    }
    folder.extend(inner);
    Ok(Unpacked { path: folder, temporary: Some(Arc::new(temporary)) })
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Tar,
    Gzip,
    Zip,
}

impl Kind {
    fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [b'P', b'K', 3, 4, ..] => Some(Self::Zip),
            _ => matches!(start.get(257..263), Some(b"ustar\0" | b"ustar ")).then_some(Self::Tar),
        }
    }
}

struct Unpacker<'a> {
    root: &'a Path,
    /// How many more bytes may be written.
    room: u64,
    members: usize,
}

impl Unpacker<'_> {
    fn unpack(&mut self, archive: &Path, kind: Kind) -> Result<()> {
        let mut file = BufReader::new(File::open(archive)?);
        match kind {
            Kind::Zip => self.zip(file),
            Kind::Tar => self.tar(&mut file),
            Kind::Gzip => {
                let mut stream = flate2::bufread::MultiGzDecoder::new(file);
                let mut start = Vec::new();
                stream.by_ref().take(512).read_to_end(&mut start)?;
                let is_tar = Kind::of(&start) == Some(Kind::Tar);
                let mut stream = Cursor::new(start).chain(stream);
                if is_tar { self.tar(&mut stream) } else { self.write(self.root, 0, &mut stream) }
            }
        }
    }

    fn tar(&mut self, stream: &mut dyn Read) -> Result<()> {
        let mut archive = tar::Archive::new(stream.take(self.room));
        for member in archive.entries()? {
            let mut member = member?;
            // Links are never made, so no later member can be written through one.
            if member.header().entry_type().is_file() || member.header().entry_type().is_gnu_sparse() {
                let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
                self.member(&name, member.size(), &mut member)?;
            }
        }
        // gzip's checksum comes after the last member.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        Ok(())
    }

    fn zip(&mut self, file: BufReader<File>) -> Result<()> {
        let mut archive = zip::ZipArchive::new(file).map_err(zip_error)?;
        for index in 0..archive.len() {
            let mut member = archive.by_index(index).map_err(zip_error)?;
            if member.is_file() {
                let name = member.name().map_err(zip_error)?.into_owned();
                self.member(&name, member.size(), &mut member)?;
            }
        }
        Ok(())
    }

    fn member(&mut self, name: &str, declared: u64, content: &mut dyn Read) -> Result<()> {
        self.members += 1;
        ensure!(self.members <= MAX_MEMBERS, ResourceExhausted, "it holds more than {MAX_MEMBERS} files");
        let path = join_plain(self.root, name).filter(|path| path != self.root);
        let path = path.ok_or_else(|| error!(PermissionDenied, "the path {name:?} leads outside the archive"))?;
        self.write(&path, declared, content).context(|| format!("cannot unpack the file {name:?}"))
    }

    fn write(&mut self, path: &Path, declared: u64, content: &mut dyn Read) -> Result<()> {
        let too_large = || {
            error!(ResourceExhausted, "the archive unpacks to more than 1 GiB plus {MAX_RATIO} times its size")
                .hint("if you trust it, unpack it yourself and name the folder")
        };
        self.room.checked_sub(declared).ok_or_else(too_large)?;
        fs::create_dir_all(path.parent().unwrap_or(self.root))?;
        let written = io::copy(&mut content.take(self.room.saturating_add(1)), &mut File::create(path)?)?;
        ensure!(written >= declared, DataLoss, "it is cut short, at {written} of {declared} bytes");
        self.room = self.room.checked_sub(written).ok_or_else(too_large)?;
        Ok(())
    }
}

pub(crate) fn zip_error(error: zip::result::ZipError) -> Error {
    match error {
        zip::result::ZipError::Io(error) => error.into(),
        other => error!(DataLoss, "{other}"),
    }
}
