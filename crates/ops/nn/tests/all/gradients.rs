use tensorferry_ops_api::testing::{assert_close, i32s, i64s, random};

use super::*;

fn doubles<const N: usize>(shapes: [&[usize]; N]) -> [Tensor; N] {
    std::array::from_fn(|i| random(DType::F64, shapes[i], i as i64 + 1))
}

fn sizes(shape: &[usize]) -> Tensor {
    Tensor::vector(shape.iter().map(|&size| size as i32).collect())
}

#[test]
fn matrix_products() {
    let ops = ops();
    for (flip_a, flip_b) in [(false, false), (false, true), (true, false), (true, true)] {
        let (a, b) = (if flip_a { [3, 2] } else { [2, 3] }, if flip_b { [4, 3] } else { [3, 4] });
        ops.op("MatMul").attr("transpose_a", flip_a).attr("transpose_b", flip_b).check_gradient(doubles([&a, &b]));
        let batched = ops.op("BatchMatMulV2").attr("adj_x", flip_a).attr("adj_y", flip_b);
        batched.check_gradient(doubles([&[2, 1, a[0], a[1]], &[3, b[0], b[1]]]));
    }
}

#[test]
fn convolutions_to_second_order() {
    let ops = ops();
    type Shapes = [&'static [usize]; 3];
    let cases: [(&str, &str, &[i64], Shapes); 3] = [
        ("Conv2D", "", &[1, 2, 1, 1], [&[2, 4, 3, 4], &[2, 2, 2, 2], &[2, 2, 3, 2]]),
        ("DepthwiseConv2dNative", "", &[1, 2, 2, 1], [&[1, 4, 3, 2], &[3, 2, 2, 2], &[1, 2, 2, 4]]),
        ("Conv3D", "V2", &[1, 2, 1, 1, 1], [&[1, 3, 2, 2, 2], &[2, 2, 1, 2, 1], &[1, 2, 2, 2, 1]]),
    ];
    for (op, version, strides, shapes) in cases {
        let (call, [x, filter, dy]) = (|op: &str| sliding(&ops, op, strides, "SAME"), doubles(shapes));
        call(op).check_gradient([x.clone(), filter.clone()]);
        call(&format!("{op}BackpropInput{version}")).check_gradient([sizes(shapes[0]), filter, dy.clone()]);
        call(&format!("{op}BackpropFilter{version}")).check_gradient([x, sizes(shapes[1]), dy]);
    }
}

#[test]
fn pools_to_second_order() {
    let (ops, [x, dy]) = (ops(), doubles([&[1, 2, 4, 5], &[1, 2, 2, 3]]));
    let call =
        |op| sliding(&ops, op, &[1, 1, 2, 2], "SAME").attr("ksize", list(&[1, 1, 3, 2])).attr("data_format", "NCHW");
    call("MaxPool").check_gradient([x.clone()]);
    call("AvgPool").check_gradient([x.clone()]);
    call("AvgPoolGrad").check_gradient([sizes(x.shape()), dy.clone()]);
    call("MaxPoolGrad").check_gradient([x.clone(), call("MaxPool").output([x.clone()]), dy]);
    let window = i32s([4], &[1, 2, 2, 1]);
    ops.op("MaxPoolV2").attr("padding", "VALID").check_gradient([x.clone(), window.clone(), window]);
    sliding(&ops, "MaxPoolWithArgmax", &[1; 4], "SAME").attr("ksize", list(&[1, 2, 2, 1])).check_gradient([x.clone()]);
    for op in ["FractionalMaxPool", "FractionalAvgPool"] {
        let call = ops.op(op).attr("pooling_ratio", vec![1.0_f32, 1.0, 1.3, 1.0]).attr("deterministic", true);
        call.attr("seed", 1_i64).attr("overlapping", true).check_gradient([x.clone()]);
    }
    let dilation = sliding(&ops, "Dilation2D", &[1; 4], "SAME").attr("rates", list(&[1; 4]));
    dilation.check_gradient(doubles([&[1, 3, 3, 2], &[2, 2, 2]]));
}

#[test]
fn biases_and_batch_norm() {
    let (ops, [x, scale, offset, mean]) = (ops(), doubles([&[2, 3, 2, 3], &[3], &[3], &[3]]));
    let variance = Tensor::vector(vec![0.5, 1.0, 2.0]);
    for format in ["NHWC", "NCHW"] {
        ops.op("BiasAdd").attr("data_format", format).check_gradient([x.clone(), offset.clone()]);
        ops.op("BiasAddGrad").attr("data_format", format).check_gradient([x.clone()]);
        let inputs = [&x, &scale, &offset, &mean, &variance].map(Tensor::clone);
        ops.op("FusedBatchNorm").attr("data_format", format).check_gradient(inputs);
    }
    let global = ops.op("BatchNormWithGlobalNormalization").attr("variance_epsilon", 0.1_f32);
    global.attr("scale_after_normalization", true).check_gradient([x, mean, variance, offset, scale]);
}

#[test]
fn softmaxes_and_losses() {
    let (ops, [logits, steps]) = (ops(), doubles([&[3, 4], &[5, 2, 3]]));
    ["Softmax", "LogSoftmax", "L2Loss"].into_iter().for_each(|op| ops.op(op).check_gradient([logits.clone()]));
    let labels = Tensor::from_vec([1, 4], vec![0.1, 0.2, 0.3, 0.4]).unwrap();
    ops.op("SoftmaxCrossEntropyWithLogits").check_gradient([logits.clone(), labels]);
    ops.op("SparseSoftmaxCrossEntropyWithLogits").check_gradient([logits, i64s([3], &[3, 0, 1])]);
    let indices = i64s([3, 2], &[0, 0, 0, 1, 1, 0]);
    ops.op("CTCLoss").check_gradient([steps, indices, i32s([3], &[1, 1, 0]), i32s([2], &[5, 3])]);
}

#[test]
fn cudnn_networks() {
    let ops = ops();
    for mode in ["lstm", "gru", "rnn_tanh", "rnn_relu"] {
        let call = |op| ops.op(op).attr("rnn_mode", mode).attr("direction", "bidirectional");
        let shape = [2, 2, 1].map(Tensor::scalar::<i32>);
        let len = call("CudnnRNNParamsSize").attr("T", DType::F64).attr("S", DType::I32).output(shape.clone());
        let inputs = doubles([&[2, 3, 1], &[2, 4, 2], &[2, 4, 2], &[len.to_i64().unwrap() as usize]]);
        let network = call("CudnnRNNV3").attr("time_major", false).attr("dropout", 0.3_f32).attr("seed", 5_i64);
        network.check_gradient([&inputs[..], &[i32s([2], &[3, 2])]].concat());

        let count: usize = 8 * [4, 3, 1][usize::from(mode != "lstm") + usize::from(mode.starts_with("rnn"))];
        let parts =
            call("CudnnRNNParamsToCanonical").attr("num_params", count).run([&shape, &inputs[3..]].concat()).unwrap();
        assert_eq!([0, count / 2, count].map(|i| parts[i].shape().to_vec()), [vec![2, 1], vec![2, 4], vec![2]]);
        let joined = call("CudnnRNNCanonicalToParams").attr("num_params", count).output([&shape, &parts[..]].concat());
        assert_close(&joined, &inputs[3], 0.0);
    }
}
