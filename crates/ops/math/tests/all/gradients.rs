//! Gradient rules against central differences.

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::testing::{i32s, random, tensor};

use crate::op;

/// Values in `[-1, 1)`.
fn signed(shape: &[usize], seed: i64) -> Tensor {
    random(DType::F64, shape, seed)
}

/// Values in `[centre - 0.4, centre + 0.4)`.
fn around(centre: f64, shape: &[usize], seed: i64) -> Tensor {
    let values: Vec<_> = signed(shape, seed).to_f64s().unwrap().iter().map(|x| centre + 0.4 * x).collect();
    tensor(DType::F64, shape, &values)
}

const ANALYTIC: &str =
    "Neg Square Reciprocal Exp Expm1 Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Atanh Sigmoid Tanh";

#[test]
fn unary_ops() {
    let real = "Abs Sign Floor Round Erf Erfc Softplus Softsign Relu Elu Selu BesselI0e BesselI1e";
    for name in ANALYTIC.split(' ').chain(real.split(' ')) {
        op(name).check_gradient([signed(&[2, 3], 1)]);
    }
    for name in ["Sqrt", "Rsqrt", "Log", "Acosh", "Lgamma", "Digamma"] {
        op(name).check_gradient([around(2.0, &[4], 2)]);
    }
    op("Relu6").check_gradient([tensor(DType::F64, [3], &[-1.0, 2.0, 7.0])]);
    op("LeakyRelu").attr("alpha", 0.3f32).check_gradient([signed(&[6], 3)]);
    op("CheckNumerics").attr("message", "x").check_gradient([signed(&[2], 3)]);
}

#[test]
fn binary_ops_sum_over_what_was_broadcast() {
    let names = "AddV2 Sub Mul RealDiv FloorDiv Mod FloorMod Pow SquaredDifference Maximum Minimum Atan2 DivNoNan \
                 MulNoNan Xlogy Xlog1py Xdivy Igamma Igammac";
    for name in names.split(' ') {
        op(name).check_gradient([around(1.5, &[2, 1, 3], 1), around(1.3, &[2, 1], 2)]);
        op(name).check_gradient([around(2.5, &[], 3), around(0.9, &[3], 4)]);
    }
    op("Pow").check_gradient([around(2.0, &[3], 5), around(-1.0, &[3], 6)]);
}

#[test]
fn gradient_ops_have_gradients_themselves() {
    let names = "ReciprocalGrad SqrtGrad RsqrtGrad SigmoidGrad TanhGrad SoftplusGrad SoftsignGrad ReluGrad Relu6Grad \
                 LeakyReluGrad EluGrad SeluGrad";
    for name in names.split(' ') {
        op(name).check_gradient([around(1.0, &[6], 1), signed(&[6], 2)]);
    }
}

#[test]
fn complex_ops() {
    let z = |shape: &[usize], seed| random(DType::C128, shape, seed);
    for name in ANALYTIC.split(' ').chain(["Sqrt", "Rsqrt", "Log", "Conj"]) {
        op(name).check_gradient([z(&[3], 1)]);
    }
    for name in ["Real", "Imag", "Angle", "ComplexAbs"] {
        op(name).attr("Tout", DType::F64).check_gradient([z(&[3], 2)]);
    }
    for name in ["Sub", "Mul", "RealDiv", "Pow", "Xlogy"] {
        op(name).check_gradient([z(&[2, 1], 3), z(&[2], 4)]);
    }
    op("Complex").attr("Tout", DType::C128).check_gradient([signed(&[2, 1], 5), signed(&[2], 6)]);
    op("Cast").attr("DstT", DType::C128).check_gradient([signed(&[2], 7)]);
    for name in ["Sum", "Mean", "Prod", "Cumprod"] {
        op(name).check_gradient([z(&[2, 3], 8), Tensor::scalar(1)]);
    }
}

#[test]
fn choices_and_sums() {
    let mask = |shape: &[usize]| random(DType::Bool, shape, 3);
    op("Select").check_gradient([mask(&[4]), signed(&[4, 2], 1), signed(&[4, 2], 2)]);
    op("SelectV2").check_gradient([mask(&[4]), signed(&[2, 1], 1), signed(&[], 2)]);
    op("ClipByValue").check_gradient([signed(&[12], 1), around(-0.5, &[], 2), around(0.5, &[12], 3)]);
    op("AddN").check_gradient([signed(&[2], 1), signed(&[2], 2), signed(&[2], 3)]);
    op("Cross").check_gradient([signed(&[2, 3], 1), signed(&[2, 3], 2)]);
}

#[test]
fn reductions() {
    for name in ["Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm"] {
        for axes in [i32s([2], &[-1, 0]), Tensor::scalar(1i64), i32s([0], &[])] {
            for keep_dims in [false, true] {
                op(name).attr("keep_dims", keep_dims).check_gradient([signed(&[2, 3, 2], 1), axes.clone()]);
            }
        }
        op(name).check_gradient([signed(&[], 2), i32s([0], &[])]);
    }
    let with_zeros = tensor(DType::F64, [3, 3], &[0.0, 2.0, 3.0, 0.0, 0.0, 4.0, 1.5, 2.0, -1.0]);
    op("Prod").check_gradient([with_zeros, Tensor::scalar(1)]);
    for name in ["Cumsum", "Cumprod", "CumulativeLogsumexp"] {
        op(name).attr("reverse", true).check_gradient([signed(&[2, 3], 3), Tensor::scalar(1)]);
    }
    op("Cumsum").attr("exclusive", true).check_gradient([signed(&[3, 2], 4), Tensor::scalar(0)]);
}

#[test]
fn segments() {
    let (data, sorted) = (signed(&[4, 2], 1), i32s([4], &[0, 0, 2, 2]));
    for name in ["SegmentSum", "SegmentMean", "SegmentMax", "SegmentMin"] {
        op(name).check_gradient([data.clone(), sorted.clone()]);
    }
    for name in ["UnsortedSegmentSum", "UnsortedSegmentMax"] {
        op(name).check_gradient([data.clone(), i32s([4], &[1, -1, 0, 1]), Tensor::scalar(2)]);
    }
    for name in ["SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"] {
        op(name).check_gradient([data.clone(), i32s([4], &[3, 1, 1, 0]), sorted.clone()]);
    }
}
