//! Ops on files. Every path comes from the host, which knows what the user allows.

mod reader;
pub(crate) mod records;

use glob::Pattern;
use tensorferry_formats::output::write_file;
use tensorferry_ops_api::Host;
use tensorferry_ops_api::prelude::*;

use crate::strings::{quoted, scalar};

pub(crate) fn register(r: &mut Registry) {
    r.with_effects("ReadFile", Effects::READS, shapes::scalar, |cx| {
        one(Tensor::scalar(records::read_whole(cx.host, &scalar::<ByteString>(cx.input(0), "filename")?)?))
    });
    r.with_effects("WriteFile", Effects::WRITES, shapes::unknown, |cx| {
        let path = cx.host.writable_path(&scalar::<ByteString>(cx.input(0), "filename")?)?;
        write_file(&path, &scalar::<ByteString>(cx.input(1), "contents")?, true).map(|()| smallvec![])
    });
    r.with_effects(
        "MatchingFiles",
        Effects::READS,
        |cx| cx.set_shape(0, vec![Dim::unknown()]),
        |cx| {
            let mut names = Vec::new();
            for pattern in file_names(cx.input(0))? {
                names.extend(matching_files(cx.host, &pattern)?);
            }
            names.sort();
            one(Tensor::vector(names))
        },
    );
    reader::register(r);
}

/// An input that is one name or a vector of them.
pub(crate) fn file_names(names: &Tensor) -> Result<Vec<ByteString>> {
    ensure!(names.rank() <= 1, "file names must be a scalar or a vector, but have shape {}", names.shape());
    Ok(names.as_slice()?.to_vec())
}

/// One part of a path, in the syntax of `fnmatch`.
fn compile(part: &str) -> Result<Pattern> {
    let mut source = part.replace("[^", "[!");
    while source.contains("**") {
        source = source.replace("**", "*");
    }
    Pattern::new(&source).map_err(|cause| error!("{part:?} is not a valid file pattern: {}", cause.msg))
}

/// The sorted names that match, spelled as the pattern spells their folder.
pub(crate) fn matching_files(host: &dyn Host, pattern: &[u8]) -> Result<Vec<ByteString>> {
    let pattern = str::from_utf8(pattern).map_err(|_| error!("pattern {} is not UTF-8", quoted(pattern)))?;
    let Some(wildcard) = pattern.find(['*', '?', '[']) else {
        let exists = !pattern.is_empty() && host.readable_path(pattern.as_bytes())?.exists();
        let folder = if pattern.contains('/') { "" } else { "./" };
        return Ok(exists.then(|| format!("{folder}{pattern}").into()).into_iter().collect());
    };
    let (root, rest) = pattern[..wildcard].rfind('/').map_or((".", pattern), |at| (&pattern[..at], &pattern[at + 1..]));
    let mut found = vec![root.to_owned()];
    for part in rest.split('/').filter(|part| !part.is_empty()) {
        let part = compile(part)?;
        for folder in std::mem::take(&mut found) {
            host.interrupt().check()?;
            let path = host.readable_path(if folder.is_empty() { b"/" } else { folder.as_bytes() })?;
            if path.is_dir() {
                for entry in path.read_dir().context(|| format!("cannot list {}", path.display()))? {
                    let name = entry?.file_name();
                    found
                        .extend(name.to_str().filter(|name| part.matches(name)).map(|name| format!("{folder}/{name}")));
                }
            }
        }
    }
    found.sort();
    Ok(found.into_iter().map(ByteString::from).collect())
}
