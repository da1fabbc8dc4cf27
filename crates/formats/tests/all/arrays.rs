use std::fs;

use tensorferry_formats::tfrecord::{Compression, RecordReader, RecordWriter};
use tensorferry_formats::{npy, npz, safetensors};
use tensorferry_tensor::{ByteString, Result, Tensor, bf16};

use crate::{assert_fails, fixture};

fn read_npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Result<Tensor> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), data].concat()).unwrap();
    npy::read(file.path())
}

#[test]
fn reads_what_numpy_wrote() {
    let arrays = npz::read(&fixture("trained/expected.npz")).unwrap();
    assert_eq!(arrays[0], ("x".into(), Tensor::from_vec([3, 2], vec![0.0f32, 1.0, 2.0, 3.0, 4.0, 5.0]).unwrap()));
}

#[test]
fn reads_either_byte_order_either_layout_and_unicode() {
    let tensor = read_npy("'>i2'", "True", "(2L, 3L)", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0]).unwrap();
    assert_eq!(tensor, Tensor::from_vec([2, 3], vec![1i16, 2, 3, 4, 5, 256]).unwrap());
    let text: Vec<u8> = "é\0重み".chars().flat_map(|c| (c as u32).to_le_bytes()).collect();
    assert_eq!(read_npy("'<U2'", "False", "(2,)", &text).unwrap().as_slice::<ByteString>().unwrap(), ["é", "重み"]);
}

#[test]
fn refuses_arrays_that_it_cannot_read_rightly() {
    assert_fails(read_npy("'|O'", "False", "()", b""), "pickled Python objects");
    assert_fails(read_npy("[('a', '<f4')]", "False", "()", b""), "structured array");
    assert_fails(read_npy("'<f4'", "False", "(1000000000000,)", b""), "needs 4000000000000 bytes");
    assert_fails(read_npy("'<f4'", "False", "(2,)", &[0; 7]), "cut short");
    assert_fails(read_npy("'<f4'", "False", "(2,)", &[0; 9]), "more bytes than the shape needs");
}

#[test]
fn npz_widens_bfloat16_checks_its_checksum_and_keeps_names_inside() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.npz");
    assert_fails(npz::write(&path, &[("../up".into(), Tensor::scalar(1))], false), "not safe as a path");
    npz::write(&path, &[("half".into(), Tensor::scalar(bf16::from_f32(1.5)))], false).unwrap();
    assert_eq!(npz::read(&path).unwrap()[0].1, Tensor::scalar(1.5f32));

    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.windows(4).position(|window| window == 1.5f32.to_le_bytes()).unwrap();
    bytes[at] ^= 1;
    fs::write(&path, bytes).unwrap();
    assert_fails(npz::read(&path), "checksum");
}

#[test]
fn safetensors_must_account_for_every_byte() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |header: &str| {
        fs::write(&file, [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 4]].concat()).unwrap();
        safetensors::for_each(file.path(), &mut |_, _| Ok(()))
    };
    let record = r#"{"dtype":"F32","shape":[1],"data_offsets":[0,4]}"#;
    read(&format!(r#"{{"__metadata__":{{"format":"pt"}},"a":{record}}}"#)).unwrap();
    assert_fails(read(&format!(r#"{{"a":{record},"b":{record}}}"#)), "overlaps");
    assert_fails(read(r#"{"a":{"dtype":"F32","shape":[9],"data_offsets":[0,4]}}"#), "do not fit the shape [9]");
}

#[test]
fn records_have_tensorflows_framing_and_are_verified() {
    let mut writer = RecordWriter::new(Vec::new(), Compression::None);
    writer.write(b"abc").unwrap();
    let bytes = writer.finish().unwrap();
    assert_eq!(bytes, b"\x03\x00\x00\x00\x00\x00\x00\x00\xb0\x99\x49\x0eabc\x6e\x57\xf1\x21");

    let first =
        |bytes: Vec<u8>| RecordReader::new(Box::new(std::io::Cursor::new(bytes)), "data".into()).next().unwrap();
    assert_fails(first(bytes[..bytes.len() - 1].into()), "the file ends inside it");
    assert_fails(first([&bytes[..12], b"abd", &bytes[15..]].concat()), "checksum");
}
