use std::fs;

use tensorferry_formats::checkpoint::{Format, merge};
use tensorferry_formats::{Checkpoint, CheckpointWriter, Slice};
use tensorferry_tensor::{ByteString, DType, Shape, Tensor};

use crate::{assert_fails, copy_of, fixture, names_in, save_step};

fn counting(shape: impl Into<Shape>) -> Tensor {
    let shape = shape.into();
    Tensor::from_vec(&shape, (0..shape.elements()).map(|value| value as f32).collect()).unwrap()
}

#[test]
fn reads_what_tensorflow_wrote() {
    for (name, format) in [("v1", Format::V1), ("v2", Format::V2)] {
        let checkpoint = Checkpoint::open(&fixture(name)).unwrap();
        assert_eq!((checkpoint.format(), checkpoint.entries().len()), (format, 13));
        for dtype in ["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8"] {
            let tensor = checkpoint.read(dtype).unwrap();
            assert_eq!((tensor.dtype().name(), &tensor.shape()[..]), (dtype, &[2, 3][..]));
            assert_eq!(tensor.to_f64s().unwrap(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
        }
        assert_eq!(checkpoint.read("bool").unwrap().as_slice::<bool>().unwrap(), [false, true, true, true, true, true]);
        assert_eq!(
            checkpoint.read("complex64").unwrap().as_slice::<tensorferry_tensor::Complex32>().unwrap()[5].re,
            5.0
        );
        assert_eq!(checkpoint.read("string").unwrap().as_slice::<ByteString>().unwrap(), ["", "重み", "a\0b"]);
        assert_eq!(checkpoint.read("rows").unwrap(), counting([200, 2]));
        assert_eq!(checkpoint.read("columns").unwrap(), counting([4, 5, 2]));

        let (_, across_parts) = Slice::parse_spec("4 5 2 2,2:1,2:1,1").unwrap().unwrap();
        let part = checkpoint.read_slice("columns", &across_parts).unwrap();
        assert_eq!(part, Tensor::from_vec([2, 2, 1], vec![23.0f32, 25.0, 33.0, 35.0]).unwrap());
    }
}

#[test]
fn copying_keeps_slices_and_variants() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["v1", "v2", "objects"] {
        let (source, prefix) = (Checkpoint::open(&fixture(name)).unwrap(), folder.path().join(name));
        let mut writer = CheckpointWriter::create(&prefix, false).unwrap();
        source.entries().iter().for_each(|entry| writer.copy(&source, entry.name(), entry.name()).unwrap());
        writer.finish().unwrap();
        let copy = Checkpoint::open(&prefix).unwrap();
        for entry in source.entries() {
            assert!(copy.entry(entry.name()).unwrap().slices().eq(entry.slices()));
            assert!(
                entry.dtype() == DType::Variant
                    || copy.read(entry.name()).unwrap() == source.read(entry.name()).unwrap()
            );
        }
    }
}

#[test]
fn no_damaged_byte_changes_a_value_unnoticed() {
    let read_all = |prefix: &std::path::Path| -> tensorferry_tensor::Result<Vec<Tensor>> {
        let checkpoint = Checkpoint::open(prefix)?;
        checkpoint.entries().iter().map(|entry| checkpoint.read(entry.name())).collect()
    };
    for name in ["v1", "v2"] {
        let folder = copy_of(name);
        let prefix = folder.path().join("model.ckpt");
        let intact = read_all(&prefix).unwrap();
        for file in Checkpoint::open(&prefix).unwrap().files() {
            let bytes = fs::read(&file).unwrap();
            for at in (0..bytes.len()).step_by(7) {
                let mut damaged = bytes.clone();
                damaged[at] ^= 0x10;
                fs::write(&file, damaged).unwrap();
                assert!(read_all(&prefix).map_or(true, |values| values == intact), "byte {at} of {}", file.display());
            }
            fs::write(&file, &bytes[..bytes.len() - 1]).unwrap();
            assert_fails(read_all(&prefix), "cut short");
            fs::write(&file, bytes).unwrap();
        }
    }
}

#[test]
fn missing_keys_are_all_listed_with_the_nearest_of_their_shape() {
    let checkpoint = Checkpoint::open(&fixture("trained")).unwrap();
    let (kernel, bias) = (Shape::from([3, 2]), Shape::from([2]));
    let message = checkpoint.missing_keys(&[("head/kernel", Some(&kernel)), ("head/bias", Some(&bias))]).to_string();
    assert!(message.contains("\"head/kernel\" [3, 2], nearest: \"head/weights\" [3, 2]\n"), "{message}");
    assert!(message.contains("\"head/bias\" [2], nearest: \"head/biases\" [2]\n"), "{message}");
}

#[test]
fn slices_that_leave_a_gap_or_overlap_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (starts, expected) in [(&[0][..], "hold 2 of the 4 elements"), (&[0, 1], "overlap or leave a gap")] {
        let prefix = folder.path().join("model");
        let mut writer = CheckpointWriter::create(&prefix, true).unwrap();
        for &start in starts {
            writer.add_slice("v", &[4].into(), &Slice::new(vec![Some(start..start + 2)]), &counting([2])).unwrap();
        }
        writer.finish().unwrap();
        assert_fails(Checkpoint::open(&prefix).unwrap().read("v"), expected);
    }
}

#[test]
fn a_size_that_the_data_file_cannot_hold_is_refused_before_allocating() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = folder.path().join("model");
    let mut writer = CheckpointWriter::create(&prefix, false).unwrap();
    writer.add_slice("huge", &[1 << 50].into(), &Slice::new(vec![Some(0..2)]), &counting([2])).unwrap();
    writer.finish().unwrap();
    assert_fails(Checkpoint::open(&prefix).unwrap().read("huge"), "hold 2 of the 1125899906842624 elements");
}

#[test]
fn an_index_of_many_blocks_is_read_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (prefix, name) = (folder.path().join("model"), |number: i64| format!("{number}/{}", "scope/".repeat(40)));
    let mut writer = CheckpointWriter::create(&prefix, false).unwrap();
    (0..3000).for_each(|number| writer.add(&name(number), &Tensor::scalar(number)).unwrap());
    writer.finish().unwrap();
    let checkpoint = Checkpoint::open(&prefix).unwrap();
    assert!((0..3000).all(|number| checkpoint.read(&name(number)).unwrap() == Tensor::scalar(number)));
}

#[test]
fn merging_joins_the_slices_of_shards_and_removes_them() {
    let folder = tempfile::tempdir().unwrap();
    let shards = [0, 1].map(|number| folder.path().join(format!("temp/part-0000{number}-of-00002")));
    for (row, shard) in shards.iter().enumerate() {
        let mut writer = CheckpointWriter::create(shard, false).unwrap();
        let slice = Slice::new(vec![Some(row..row + 1), None]);
        writer.add_slice("v", &[2, 3].into(), &slice, &counting([2, 3]).rows(row..row + 1).unwrap()).unwrap();
        writer.finish().unwrap();
    }
    merge(&shards, &folder.path().join("model"), true).unwrap();
    assert_eq!(names_in(folder.path()), ["model.data-00000-of-00001", "model.index"]);
    assert_eq!(Checkpoint::open(folder.path()).unwrap().read("v").unwrap(), counting([2, 3]));
}

#[test]
fn replacing_a_checkpoint_leaves_none_of_its_files() {
    for name in ["v1", "v2"] {
        let folder = copy_of(name);
        let prefix = folder.path().join("model.ckpt");
        fs::write(folder.path().join("model.ckpt-00000-of-00009"), "records of someone else").unwrap();
        assert_fails(CheckpointWriter::create(&prefix, false), "already exists");
        for step in [1, 2] {
            save_step(&prefix, step);
            assert_eq!(Checkpoint::open(&prefix).unwrap().read("step").unwrap(), Tensor::scalar(step));
            let expected =
                ["checkpoint", "model.ckpt-00000-of-00009", "model.ckpt.data-00000-of-00001", "model.ckpt.index"];
            assert_eq!(names_in(folder.path()), expected);
        }
    }
}
