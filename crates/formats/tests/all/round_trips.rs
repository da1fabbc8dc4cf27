//! Random tensors through every format, from a fixed seed.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tensorferry_formats::checkpoint::{V1Tensor, write_v1};
use tensorferry_formats::output::OutputFile;
use tensorferry_formats::safetensors::{self, Item};
use tensorferry_formats::tfrecord::{Compression, RecordReader, RecordWriter};
use tensorferry_formats::{Checkpoint, CheckpointWriter, Slice, npy, npz};
use tensorferry_tensor::{ByteString, DType, Shape, Tensor};

fn tensor(holds: fn(DType) -> bool) -> impl Strategy<Value = Tensor> {
    let dtypes: Vec<DType> = DType::ALL.iter().copied().filter(|&dtype| !dtype.is_opaque() && holds(dtype)).collect();
    (prop::sample::select(dtypes), vec(0..4usize, 0..4), vec(any::<u8>(), 27 * 16)).prop_map(|(dtype, shape, noise)| {
        let shape = Shape::from(shape);
        // NumPy cannot keep a zero byte at the end of a string.
        let string = |noise: &[u8]| ByteString::from([&noise[..noise[0] as usize % 16], b"."].concat());
        match dtype.size() {
            Some(size) => Tensor::from_bytes(dtype, &shape, noise[..shape.elements() * size].to_vec().into()),
            None => Tensor::from_vec(&shape, noise.chunks(16).take(shape.elements()).map(string).collect()),
        }
        .unwrap()
    })
}

fn tensors(holds: fn(DType) -> bool) -> impl Strategy<Value = BTreeMap<String, Tensor>> {
    btree_map("[a-c/ :\\\\é重]{1,6}", tensor(holds), 0..6)
}

fn read_all(checkpoint: &Checkpoint) -> BTreeMap<String, Tensor> {
    checkpoint.entries().iter().map(|entry| (entry.name().into(), checkpoint.read(entry.name()).unwrap())).collect()
}

/// The elements in `ranges` of a rank-3 tensor that counts up, by three plain loops.
fn block(shape: &[usize], ranges: &[Range<usize>]) -> Tensor {
    let mut values = Vec::new();
    for i in ranges[0].clone() {
        for j in ranges[1].clone() {
            values.extend(ranges[2].clone().map(|k| ((i * shape[1] + j) * shape[2] + k) as i32));
        }
    }
    Tensor::from_vec(ranges.iter().map(Range::len).collect::<Shape>(), values).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn v2(tensors in tensors(|_| true)) {
        let folder = tempfile::tempdir()?;
        let mut writer = CheckpointWriter::create(&folder.path().join("model"), false)?;
        tensors.iter().rev().try_for_each(|(name, tensor)| writer.add(name, tensor))?;
        writer.finish()?;
        prop_assert_eq!(read_all(&Checkpoint::open(folder.path())?), tensors);
    }

    #[test]
    fn v1(tensors in tensors(|dtype| !matches!(dtype, DType::BF16 | DType::U32 | DType::U64))) {
        let folder = tempfile::tempdir()?;
        let saved: Vec<_> = tensors.iter().map(|(name, tensor)| V1Tensor { name, slice: None, tensor }).collect();
        write_v1(&folder.path().join("model"), &saved, false)?;
        prop_assert_eq!(read_all(&Checkpoint::open(folder.path())?), tensors);
    }

    #[test]
    fn any_slice_of_any_grid(axes in vec([0..6usize, 0..6, 0..6, 0..6], 3)) {
        // Per axis: the sizes of two stored pieces, and the two ends of the range to read.
        let shape: Shape = axes.iter().map(|axis| axis[0] + axis[1] + 2).collect();
        let wanted: Vec<_> = axes.iter().zip(shape.iter()).map(|(axis, size)| {
            let (a, b) = (axis[2] * size / 5, axis[3] * size / 5);
            a.min(b)..a.max(b)
        }).collect();
        let slice = |ranges: &[Range<usize>]| Slice::new(ranges.iter().cloned().map(Some).collect());
        let folder = tempfile::tempdir()?;
        let mut writer = CheckpointWriter::create(&folder.path().join("model"), false)?;
        for corner in 0..8 {
            let piece = |at: usize| if corner >> at & 1 == 0 { 0..axes[at][0] + 1 } else { axes[at][0] + 1..shape[at] };
            let ranges = [0, 1, 2].map(piece);
            writer.add_slice("v", &shape, &slice(&ranges), &block(&shape, &ranges))?;
        }
        writer.finish()?;
        prop_assert_eq!(Checkpoint::open(folder.path())?.read_slice("v", &slice(&wanted))?, block(&shape, &wanted));
    }

    #[test]
    fn numpy(tensors in tensors(|dtype| dtype != DType::BF16 && !dtype.is_quantized())) {
        let folder = tempfile::tempdir()?;
        let (path, arrays) = (folder.path().join("out"), Vec::from_iter(tensors));
        npz::write(&path, &arrays, false)?;
        prop_assert_eq!(&npz::read(&path)?, &arrays);
        for (_, tensor) in arrays {
            npy::write(&path, &tensor, true)?;
            prop_assert_eq!(npy::read(&path)?, tensor);
        }
    }

    #[test]
    fn safetensors_file(tensors in tensors(|dtype| safetensors::can_hold(dtype) && !dtype.is_quantized())) {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("out");
        let item = |(name, tensor): (&String, &Tensor)| Item { name: name.clone(), dtype: tensor.dtype(), shape: tensor.shape().clone() };
        safetensors::write(&path, tensors.iter().map(item).collect(), false, &mut |item| {
            Ok(Box::new(tensors[&item.name].as_bytes()?) as Box<dyn Read>)
        })?;
        let mut found = BTreeMap::new();
        safetensors::for_each(&path, &mut |item, source| {
            let mut bytes = Vec::new();
            source.read_to_end(&mut bytes)?;
            found.insert(item.name.clone(), Tensor::from_bytes(item.dtype, &item.shape, bytes.into())?);
            Ok(())
        })?;
        prop_assert_eq!(found, tensors);
    }

    #[test]
    fn records(records in vec(vec(any::<u8>(), 0..50), 0..5), name in "|GZIP|ZLIB") {
        let folder = tempfile::tempdir()?;
        let (path, compression) = (folder.path().join("out"), Compression::from_name(name.as_bytes())?);
        let mut writer = RecordWriter::new(OutputFile::create(&path, false)?, compression);
        records.iter().try_for_each(|record| writer.write(record))?;
        writer.finish()?.commit()?;
        prop_assert_eq!(RecordReader::open(&path, compression)?.collect::<Result<Vec<_>, _>>()?, records);
    }
}
