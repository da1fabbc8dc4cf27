//! Arrays, records, state files, graphs and archives: every reader gets the same bytes.

#![no_main]

use std::{fs, io};

use tensorferry_formats::tfrecord::{Compression, RecordReader};
use tensorferry_formats::{Checkpoint, ModelFiles, npy, npz, safetensors};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint");
    fs::write(&path, data).unwrap();

    let _ = npy::read(&path);
    let _ = npz::read(&path);
    let _ = safetensors::for_each(&path, &mut |_, bytes| Ok(io::copy(bytes, &mut io::sink()).map(drop)?));
    for compression in [Compression::None, Compression::Gzip, Compression::Zlib] {
        RecordReader::open(&path, compression).unwrap().for_each(drop);
    }
    let _ = Checkpoint::open(folder.path());
    let _ = ModelFiles::open(&path, None).and_then(|files| files.assets());
});
