//! Shape rules see through the shape arithmetic that models are written with.

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::testing::{Call, i32s, shaped};

use crate::{int, ints, op};

fn infer<const N: usize>(call: Call, inputs: [&Fact; N]) -> Fact {
    call.infer(&inputs.map(Fact::clone)).swap_remove(0)
}

fn scalar(value: i32) -> Fact {
    Fact::constant(int(value))
}

fn vector(values: &[i32]) -> Fact {
    Fact::constant(ints(values))
}

fn size(value: i64) -> Dim {
    value.into()
}

/// A tensor of shape `[batch, time, 8]`, that shape as a tensor, and the two symbols.
fn sequences() -> (Fact, Fact, Dim, Dim) {
    let x = shaped(DType::F32, &[-1, -1, 8]);
    let (shape, [batch, time, _]) = (infer(op("Shape"), [&x]), x.dims_of_rank());
    (x, shape, batch, time)
}

fn entry(of: &Fact, at: i32) -> Fact {
    infer(op("StridedSlice").attr("shrink_axis_mask", 1i64), [of, &vector(&[at]), &vector(&[at + 1]), &vector(&[1])])
}

#[test]
fn flatten_keeps_the_batch() {
    let x = shaped(DType::F32, &[-1, 7, 7, 4]);
    let expected = [x.dims().unwrap()[0].clone(), size(196)];
    let packed = infer(op("Pack"), [&entry(&infer(op("Shape"), [&x]), 0), &scalar(-1)]);
    assert_eq!(infer(op("Reshape"), [&x, &packed]).shape.unwrap(), expected);
    assert_eq!(infer(op("Reshape"), [&x, &vector(&[-1, 196])]).shape.unwrap(), expected);
}

#[test]
fn tensordot_restores_the_leading_axes() {
    let (x, shape, batch, time) = sequences();
    let [free, summed] = [&[0, 1][..], &[2]].map(|axes| infer(op("GatherV2"), [&shape, &vector(axes), &scalar(0)]));
    let [rows, columns] = [&free, &summed].map(|sizes| infer(op("Prod"), [sizes, &vector(&[0])]));
    let matrix = infer(op("Reshape"), [&x, &infer(op("Pack"), [&rows, &columns])]);
    assert_eq!(matrix.dims().unwrap(), [&batch * &time, size(8)]);
    let product = Fact::shaped(DType::F32, vec![&batch * &time, size(5)]);
    let restored = infer(op("Reshape"), [&product, &infer(op("ConcatV2"), [&free, &vector(&[5]), &scalar(0)])]);
    assert_eq!(restored.shape.unwrap(), [batch, time, size(5)]);
}

#[test]
fn elements_follow_every_move() {
    let (x, shape, batch, time) = sequences();
    let elements = |fact: Fact| fact.elements().unwrap();
    assert_eq!(entry(&shape, -1).int(), Some(8));
    assert_eq!(elements(infer(op("Size"), [&x])), [&(&batch * &time) * &size(8)]);
    assert_eq!(elements(infer(op("Slice"), [&shape, &vector(&[1]), &vector(&[-1])])), [time.clone(), size(8)]);
    assert_eq!(elements(infer(op("ReverseV2"), [&shape, &vector(&[0])])), [size(8), time.clone(), batch.clone()]);
    let unpacked = op("Unpack").attr("num", 3i64).infer(std::slice::from_ref(&shape));
    let single = infer(op("ExpandDims"), [&unpacked[1], &scalar(0)]);
    assert_eq!(elements(infer(op("Tile"), [&single, &vector(&[2])])), [time.clone(), time.clone()]);
    let filled = infer(op("Fill"), [&vector(&[2]), &infer(op("Squeeze"), [&single])]);
    assert_eq!(elements(filled), [time.clone(), time.clone()]);
    assert_eq!(elements(infer(op("Pad"), [&single, &Fact::constant(i32s([1, 2], &[1, 0]))])), [size(0), time]);
    assert_eq!(infer(op("Fill"), [&shape, &scalar(0)]).shape, x.shape);
}

#[test]
fn slices_keep_only_the_axes_that_they_leave_whole() {
    let (x, _, batch, time) = sequences();
    // x[:, 1:, None, ::2]
    let call = op("StridedSlice").attr("begin_mask", 9i64).attr("end_mask", 11i64).attr("new_axis_mask", 4i64);
    let dims = infer(call, [&x, &vector(&[0, 1, 0, 0]), &vector(&[0; 4]), &vector(&[1, 1, 1, 2])]).shape.unwrap();
    assert_eq!([&dims[0], &dims[2], &dims[3]], [&batch, &size(1), &size(4)]);
    assert!(dims[1] != time && dims[1].value().is_none());
    let part = infer(op("Slice"), [&x, &vector(&[0, 0, 3]), &vector(&[-1, -1, -1])]);
    assert_eq!(part.shape.unwrap(), [batch, time, size(5)]);
}

#[test]
fn joins_and_blocks_scale_symbols() {
    let (x, _, batch, time) = sequences();
    let twice = infer(op("ConcatV2"), [&x, &x, &scalar(0)]);
    assert_eq!(twice.dims().unwrap()[0], &batch * &size(2));
    assert_eq!(infer(op("Split").attr("num_split", 2i64), [&scalar(0), &twice]).shape, x.shape);
    let image = infer(op("ExpandDims"), [&x, &scalar(2)]);
    let larger = infer(op("DepthToSpace").attr("block_size", 2i64), [&image]);
    assert_eq!(larger.dims().unwrap(), [batch, &time * &size(2), size(2), size(2)]);
    assert_eq!(infer(op("SpaceToDepth").attr("block_size", 2i64), [&larger]).shape, image.shape);
}

#[test]
fn nothing_is_claimed_that_may_be_false() {
    let (x, ..) = sequences();
    assert_eq!(infer(op("Squeeze"), [&x]).rank(), None);
    assert_eq!(infer(op("Reshape"), [&x, &vector(&[-1, 3])]).partial_shape(), PartialShape::from_signed(&[-1, 3]));
    let unknown_axis = infer(op("ConcatV2"), [&x, &x, &shaped(DType::I32, &[])]);
    assert_eq!(unknown_axis.partial_shape(), PartialShape::from_signed(&[-1; 3]));
}
