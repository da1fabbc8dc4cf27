//! V1 and V2 checkpoints. The input is a V1 file, or an index, `--data--` and the content of each data file.

#![no_main]

use std::{fs, io};

use tensorferry_formats::{Checkpoint, Slice};

const SEPARATOR: &[u8] = b"--data--";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, content: &[u8]| fs::write(folder.path().join(name), content).unwrap();
    let (mut files, mut rest) = (Vec::new(), data);
    while let Some(at) =
        rest.windows(SEPARATOR.len()).position(|window| window == SEPARATOR).filter(|_| files.len() < 4)
    {
        files.push(&rest[..at]);
        rest = &rest[at + SEPARATOR.len()..];
    }
    files.push(rest);
    write(if files.len() == 1 { "model" } else { "model.index" }, files[0]);
    for (shard, content) in files[1..].iter().enumerate() {
        write(&format!("model.data-{shard:05}-of-{:05}", files.len() - 1), content);
    }

    let Ok(checkpoint) = Checkpoint::open(folder.path()) else { return };
    for entry in checkpoint.entries() {
        let middle = Slice::new(entry.shape().iter().map(|&size| Some(size / 3..size - size / 3)).collect());
        let _ = checkpoint.read_slice(entry.name(), &middle);
        if let (Ok(tensor), Ok(mut stream)) = (checkpoint.read(entry.name()), checkpoint.stream(entry.name())) {
            assert_eq!(io::copy(&mut stream, &mut io::sink()).unwrap(), tensor.as_bytes().unwrap().len() as u64);
        }
    }
});
