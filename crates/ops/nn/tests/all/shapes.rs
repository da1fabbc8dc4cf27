use tensorferry_ops_api::testing::{i32s, shaped};

use super::*;

fn fact(dims: &[Dim]) -> Fact {
    Fact::shaped(DType::F32, dims.to_vec())
}

fn symbols<const N: usize>() -> [Dim; N] {
    std::array::from_fn(|_| Dim::unknown())
}

fn size(size: usize) -> Dim {
    size.into()
}

#[test]
fn convolutions_and_pools_keep_symbols() {
    let (ops, [batch, height, width]) = (ops(), symbols());
    let image = fact(&[batch.clone(), size(3), height.clone(), &width * &size(2)]);
    let conv = sliding(&ops, "Conv2D", &[1, 1, 1, 2], "SAME").attr("data_format", "NCHW");
    let expected = [batch.clone(), size(8), height.clone(), width];
    assert_eq!(conv.infer(&[image, shaped(DType::F32, &[5, 5, 3, 8])])[0], fact(&expected));

    let image = fact(&[batch.clone(), height.clone(), size(9), size(3)]);
    let pool = sliding(&ops, "MaxPool", &[1, 1, 2, 1], "VALID").attr("ksize", list(&[1, 1, 3, 1]));
    assert_eq!(pool.infer(std::slice::from_ref(&image))[0], fact(&[batch.clone(), height.clone(), size(4), size(3)]));
    let resized = ops.op("ResizeBilinear").infer(&[image.clone(), Fact::constant(i32s([2], &[4, 5]))]);
    assert_eq!(resized[0], fact(&[batch, size(4), size(5), size(3)]));
    let valid = sliding(&ops, "Conv2D", &[1; 4], "VALID").infer(&[image, shaped(DType::F32, &[3, 3, 3, 8])]);
    assert_ne!(valid[0].dims().unwrap()[1], height);
}

#[test]
fn an_input_of_unknown_rank_still_gives_the_channels() {
    let inputs = [Fact::unknown(DType::F32), shaped(DType::F32, &[3, 3, 4, 2])];
    let output = sliding(&ops(), "DepthwiseConv2dNative", &[1; 4], "SAME").infer(&inputs).remove(0);
    assert_eq!(output.partial_shape(), PartialShape::from_signed(&[-1, -1, -1, 8]));
}

#[test]
fn products_keep_symbols() {
    let (ops, [batch, steps]) = (ops(), symbols());
    let operands = [fact(&[batch.clone(), steps.clone(), size(4)]), shaped(DType::F32, &[6, 4])];
    let expected = fact(&[batch, steps, size(6)]);
    assert_eq!(ops.op("BatchMatMulV2").attr("adj_y", true).infer(&operands)[0], expected);
    assert_eq!(ops.op("Einsum").attr("equation", "...i,ji->...j").infer(&operands)[0], expected);
}
