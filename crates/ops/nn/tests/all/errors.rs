use tensorferry_ops_api::testing::{f32s, i32s, i64s};

use super::*;

fn zeros<const N: usize>(shapes: [&[usize]; N]) -> [Tensor; N] {
    shapes.map(|shape| Tensor::zeros(DType::F32, shape).unwrap())
}

#[test]
fn mismatched_operands_are_shown() {
    let ops = ops();
    ops.op("MatMul").fails(zeros([&[2, 3], &[4, 5]]), "[2, 3] and [4, 5]");
    ops.op("BatchMatMul").fails(zeros([&[1, 2, 2], &[3, 2, 2]]), "same batch sizes");
    ops.op("BiasAdd").fails(zeros([&[2, 3], &[4]]), "must have shape [3], but has [4]");
    ops.op("Einsum").attr("equation", "ij,jk->ik").fails(zeros([&[2, 3], &[4, 5]]), "size 3 and size 4");
    let conv = sliding(&ops, "Conv2D", &[1; 4], "VALID");
    conv.fails(zeros([&[1, 4, 4, 3], &[1, 1, 2, 2]]), "3 channels");
    conv.fails(zeros([&[1, 4, 4, 1], &[7, 1, 1, 1]]), "size 7");
    let [filter, gradient] = zeros([&[1, 1, 1, 1], &[1, 3, 3, 1]]);
    let transposed = sliding(&ops, "Conv2DBackpropInput", &[1; 4], "SAME");
    transposed.fails([i32s([4], &[1, 4, 4, 1]), filter, gradient], "must have shape [1, 4, 4, 1]");
}

#[test]
fn bad_attributes_are_refused() {
    let (ops, operands) = (ops(), zeros([&[1, 4, 4, 1], &[1, 1, 1, 1]]));
    sliding(&ops, "Conv2D", &[1, 0, 1, 1], "SAME").fails(operands.clone(), "positive");
    sliding(&ops, "Conv2D", &[2, 1, 1, 1], "SAME").fails(operands.clone(), "1 for the batch");
    sliding(&ops, "Conv2D", &[1; 4], "EXPLICIT").fails(operands, "8 numbers");
    ops.op("CudnnRNN")
        .attr("input_mode", "skip_input")
        .fails(zeros([&[1, 1, 1], &[1, 1, 1], &[1, 1, 1], &[16]]), "unsupported");
}

#[test]
fn indices_are_checked() {
    let (ops, [logits, image]) = (ops(), zeros([&[2, 3], &[1, 2, 2, 1]]));
    ops.op("SparseSoftmaxCrossEntropyWithLogits").fails([logits.clone(), i64s([2], &[0, 3])], "label 3 of example 1");
    ops.op("TopKV2").fails([logits, Tensor::scalar(4)], "k is 4");
    let crop = [image.clone(), f32s([1, 4], &[0.0; 4]), i32s([1], &[1]), i32s([2], &[1, 1])];
    ops.op("CropAndResize").fails(crop, "box_ind has 1");
    let unpool = sliding(&ops, "MaxPoolGradWithArgmax", &[1; 4], "VALID").attr("ksize", list(&[1, 2, 2, 1]));
    unpool.fails([image, f32s([1, 1, 1, 1], &[1.0]), i64s([1, 1, 1, 1], &[4])], "argmax 4");
}

#[test]
fn empty_batches_give_empty_results() {
    let ops = ops();
    let conv = sliding(&ops, "Conv2D", &[1; 4], "SAME").output(zeros([&[0, 4, 4, 3], &[3, 3, 3, 2]]));
    assert_eq!(*conv.shape(), [0, 4, 4, 2]);
    assert_eq!(ops.op("MatMul").output(zeros([&[2, 0], &[0, 1]])), f32s([2, 1], &[0.0; 2]));
    assert_eq!(*ops.op("Softmax").output(zeros([&[0, 5]])).shape(), [0, 5]);
}
