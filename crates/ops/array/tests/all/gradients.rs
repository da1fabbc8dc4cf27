//! Gradient rules against central differences.

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::testing::{i32s, i64s, random};

use crate::{OPS, int, ints, op};

fn x(shape: impl Into<Shape>) -> Tensor {
    let shape = shape.into();
    random(DType::F64, &shape, shape.elements() as i64)
}

#[test]
fn reshapes_and_fills() {
    op("Reshape").check_gradient([x([2, 3]), ints(&[3, -1])]);
    op("ExpandDims").check_gradient([x([2, 3]), int(-1)]);
    op("Squeeze").check_gradient([x([1, 3, 1])]);
    op("EnsureShape").attr("shape", PartialShape::UNKNOWN).check_gradient([x([2])]);
    op("Fill").check_gradient([ints(&[2, 3]), x([])]);
    op("ZerosLike").check_gradient([x([2])]);
    op("Tile").check_gradient([x([2, 3]), i64s([2], &[3, 2])]);
    op("BroadcastTo").check_gradient([x([2, 1]), ints(&[3, 2, 4])]);
}

#[test]
fn joins_and_cuts() {
    op("ConcatV2").check_gradient([x([2, 3]), x([2, 0]), x([2, 1]), Tensor::scalar(-1i64)]);
    op("Concat").check_gradient([int(0), x([2, 3]), x([1, 3])]);
    op("Pack").attr("axis", -2i64).check_gradient([x([2, 3]), x([2, 3])]);
    op("Unpack").attr("axis", 1i64).attr("num", 3i64).check_gradient([x([2, 3])]);
    op("Split").attr("num_split", 2i64).check_gradient([int(1), x([2, 4])]);
    op("Split").attr("num_split", 1i64).check_gradient([int(0), x([2])]);
    op("SplitV").attr("num_split", 2i64).check_gradient([x([4, 2]), ints(&[-1, 1]), int(0)]);
    op("Slice").check_gradient([x([3, 4]), i64s([2], &[1, 1]), i64s([2], &[-1, 2])]);
    op("DynamicPartition").attr("num_partitions", 2i64).check_gradient([x([2, 2, 3]), i32s([2, 2], &[0, 1, 0, 0])]);
    op("DynamicStitch").attr("N", 2i64).check_gradient([ints(&[2, 0]), int(1), x([2, 3]), x([3])]);
}

#[test]
fn strided_slices() {
    let masked = |name: &str| op(name).attr("shrink_axis_mask", 1i64).attr("end_mask", 2i64);
    let (begin, end, strides) = (ints(&[-1, 3]), ints(&[0, 0]), ints(&[1, -2]));
    let with = |first: Tensor, last: Option<Tensor>| -> Vec<Tensor> {
        [first, begin.clone(), end.clone(), strides.clone()].into_iter().chain(last).collect()
    };
    masked("StridedSlice").check_gradient(with(x([2, 5, 2]), None));
    masked("StridedSliceGrad").check_gradient(with(ints(&[2, 5, 2]), Some(x([2, 2]))));
    masked("TensorStridedSliceUpdate").check_gradient(with(x([2, 5, 2]), Some(x([2]))));
}

#[test]
fn permutations_and_margins() {
    op("Transpose").check_gradient([x([2, 3, 4]), ints(&[1, -1, 0])]);
    op("ReverseV2").check_gradient([x([2, 3]), ints(&[-1])]);
    op("ReverseSequence").attr("seq_dim", 1i64).check_gradient([x([2, 4]), ints(&[3, 2])]);
    op("Roll").check_gradient([x([3, 4]), ints(&[1, -1]), ints(&[0, 1])]);
    op("MatrixBandPart").check_gradient([x([3, 4]), int(1), int(0)]);
    let margins = || i32s([2, 2], &[1, 0, 1, 2]);
    op("Pad").check_gradient([x([2, 3]), margins()]);
    for mode in ["REFLECT", "SYMMETRIC"] {
        op("MirrorPad").attr("mode", mode).check_gradient([x([2, 3]), margins()]);
        op("MirrorPadGrad").attr("mode", mode).check_gradient([x([3, 6]), margins()]);
    }
    op("SpaceToBatchND").check_gradient([x([2, 3, 3]), ints(&[2, 3]), margins()]);
    op("BatchToSpaceND").check_gradient([x([6, 2, 2]), ints(&[2, 3]), margins()]);
    op("SpaceToBatch").attr("block_size", 2i64).check_gradient([x([1, 3, 1, 2]), margins()]);
    op("BatchToSpace").attr("block_size", 2i64).check_gradient([x([4, 2, 2, 1]), margins()]);
    for (name, format) in [("SpaceToDepth", "NHWC"), ("DepthToSpace", "NCHW")] {
        op(name).attr("block_size", 2i64).attr("data_format", format).check_gradient([x([1, 4, 2, 3])]);
    }
}

#[test]
fn gathers_and_scatters() {
    let at = || i32s([2, 2], &[1, 0, 1, 1]);
    op("Gather").check_gradient([x([3, 2]), at()]);
    op("Gather").check_gradient([x([3, 2]), Tensor::scalar(2i64)]);
    for (axis, batch_dims) in [(0, 0i64), (-3, 0), (1, 0), (-1, 0), (1, 1), (2, -1)] {
        op("GatherV2").attr("batch_dims", batch_dims).check_gradient([x([2, 3, 2]), at(), int(axis)]);
    }
    for at in [at(), ints(&[1, 2]), i64s([3, 1], &[1, 1, 0])] {
        op("GatherNd").check_gradient([x([2, 3, 2]), at]);
    }
    op("ScatterNd").check_gradient([at(), x([2, 3]), ints(&[2, 2, 3])]);
    for name in ["TensorScatterUpdate", "TensorScatterAdd", "TensorScatterSub", "ScatterNdNonAliasingAdd"] {
        op(name).check_gradient([x([2, 2, 3]), at(), x([2, 3])]);
    }
}

/// Computes each op at once, so that a test can see the form of a gradient.
#[derive(Default)]
struct Eager(Vec<Fact>);

impl Eager {
    fn value(&self, value: Value) -> Tensor {
        self.0[value.0].value.clone().unwrap()
    }

    /// The rows, indices and dense shape of each sparse gradient, given that of the output.
    fn sparse_grads(mut self, name: &str, inputs: &[Tensor], grad: impl FnOnce(&mut Self) -> Grad) -> Vec<[Tensor; 3]> {
        let node = op(name).node(inputs.iter().map(Tensor::dtype)).unwrap();
        let inputs: Vec<Value> = inputs.iter().map(|input| self.constant(input.clone())).collect();
        let (outputs, grads) = (self.apply(name, &inputs, &[]).unwrap(), [grad(&mut self)]);
        let cx = GradCx { node: &node, inputs: &inputs, outputs: &outputs, grads: &grads };
        let grads = OPS.registry().instantiate(&node).unwrap().grad(&mut self, &cx).unwrap();
        let parts = |grad| match grad {
            Grad::Slices { values, indices, dense_shape } => {
                Some([values, indices, dense_shape].map(|x| self.value(x)))
            }
            _ => None,
        };
        grads.into_iter().filter_map(parts).collect()
    }
}

impl Builder for Eager {
    fn apply(&mut self, name: &str, inputs: &[Value], attrs: &[(&str, Attr)]) -> Result<Vec<Value>> {
        let call = attrs.iter().fold(op(name), |call, (name, value)| call.attr(name, value.clone()));
        let outputs = call.run(inputs.iter().map(|&input| self.value(input)).collect::<Vec<_>>())?;
        Ok(outputs.into_iter().map(|output| self.constant(output)).collect())
    }

    fn constant(&mut self, value: Tensor) -> Value {
        self.0.push(Fact::constant(value));
        Value(self.0.len() - 1)
    }

    fn fact(&self, value: Value) -> &Fact {
        &self.0[value.0]
    }
}

#[test]
fn a_gathered_row_keeps_its_gradient_sparse() {
    let dy = i32s([2, 1, 2], &[1, 2, 3, 4]);
    let inputs = [Tensor::zeros(DType::I32, [5, 2]).unwrap(), i32s([2, 1], &[4, 4]), int(0)];
    let grads = Eager::default().sparse_grads("GatherV2", &inputs, |b| b.constant(dy).into());
    assert_eq!(grads, [[i32s([2, 2], &[1, 2, 3, 4]), ints(&[4, 4]), ints(&[5, 2])]]);
}

#[test]
fn a_sparse_gradient_passes_through_a_concat() {
    let through = |shapes: [[usize; 2]; 2], axis: i32| {
        let [a, b] = shapes.map(|shape| Tensor::zeros(DType::I32, shape).unwrap());
        Eager::default().sparse_grads("ConcatV2", &[a, b, int(axis)], |b| Grad::Slices {
            values: b.constant(i32s([3, 2], &[1, 2, 3, 4, 5, 6])),
            indices: b.constant(ints(&[3, 0, 1])),
            dense_shape: b.constant(ints(&[4, 2])),
        })
    };
    let by_rows = [
        [i32s([1, 2], &[3, 4]), ints(&[0]), ints(&[1, 2])],
        [i32s([2, 2], &[1, 2, 5, 6]), ints(&[2, 0]), ints(&[3, 2])],
    ];
    assert_eq!(through([[1, 2], [3, 2]], 0), by_rows);
    let by_columns = [[1, 3, 5], [2, 4, 6]].map(|values| [i32s([3, 1], &values), ints(&[3, 0, 1]), ints(&[4, 1])]);
    assert_eq!(through([[4, 1], [4, 1]], -1), by_columns);
}
