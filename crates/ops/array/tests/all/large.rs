//! The blocked and threaded copies against index-by-index references, at sizes that split unevenly.

use std::path::PathBuf;
use std::sync::Arc;

use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::testing::{Call, sampler};
use tensorferry_ops_api::{Callable, Detached, Host, Interrupt, Resources, Sampler};

use crate::{OPS, counting, int, op};

struct Threaded(Pool, Detached);

impl Host for Threaded {
    fn pool(&self) -> &Pool {
        &self.0
    }
    fn resources(&self) -> &Resources {
        self.1.resources()
    }
    fn step_resources(&self) -> &Resources {
        self.1.step_resources()
    }
    fn interrupt(&self) -> &Interrupt {
        self.1.interrupt()
    }
    fn function(&self, function: &FuncRef) -> Result<Arc<dyn Callable>> {
        self.1.function(function)
    }
    fn readable_path(&self, path: &[u8]) -> Result<PathBuf> {
        self.1.readable_path(path)
    }
    fn writable_path(&self, path: &[u8]) -> Result<PathBuf> {
        self.1.writable_path(path)
    }
}

/// The inputs count upwards, so each element of the result says where it came from. `source` says where it should.
#[track_caller]
fn check(call: Call, inputs: &[Tensor], shape: &[usize], source: impl Fn(&[usize]) -> usize) {
    let (mut expected, mut index) = (Vec::new(), vec![0; shape.len()]);
    for _ in 0..shape.iter().product() {
        expected.push(source(&index) as i32);
        for axis in (0..shape.len()).rev() {
            index[axis] = (index[axis] + 1) % shape[axis];
            if index[axis] > 0 {
                break;
            }
        }
    }
    let node = call.node(inputs.iter().map(Tensor::dtype)).unwrap();
    let kernel = OPS.registry().instantiate(&node).unwrap();
    for threads in [1, 3] {
        let host = Threaded(Pool::new(threads), Detached::default());
        let outputs = kernel.cpu(&mut Cpu::new(&node, &mut inputs.to_vec(), &host)).unwrap();
        assert!(outputs[0] == Tensor::from_vec(shape, expected.clone()).unwrap(), "{node} of {inputs:?}");
    }
}

fn flat(shape: &[usize], at: impl Fn(usize) -> usize) -> usize {
    (0..shape.len()).fold(0, |flat, axis| flat * shape[axis] + at(axis))
}

fn vector(values: &[usize]) -> Tensor {
    Tensor::vector(values.iter().map(|&value| value as i32).collect())
}

/// Runs a property on shapes of about 100,000 elements, which is enough to be shared among threads.
fn for_shapes(property: impl Fn(&[usize], &mut Sampler)) {
    for seed in 0..8 {
        let random = &mut sampler(seed);
        let mut shape: Vec<usize> = (0..1 + seed % 3).map(|_| [1, 2, 3, 7, 33, 65][random.below(6)]).collect();
        shape.insert(random.below(shape.len() + 1), 100_003 / shape.iter().product::<usize>() + 1);
        property(&shape, random);
    }
}

#[test]
fn transposes() {
    for_shapes(|from, random| {
        let mut order: Vec<usize> = (0..from.len()).collect();
        order.swap(random.below(from.len() - 1), from.len() - 1);
        order.swap(0, random.below(from.len() - 1));
        let shape: Vec<usize> = order.iter().map(|&axis| from[axis]).collect();
        let strides = Shape::from(from).strides();
        let source = |index: &[usize]| (0..from.len()).map(|at| index[at] * strides[order[at]]).sum();
        check(op("Transpose"), &[counting(from), vector(&order)], &shape, source);
    });
}

#[test]
fn strided_slices() {
    for_shapes(|from, random| {
        let steps: Vec<i32> = from.iter().map(|_| [1, 1, -1, -1, 2][random.below(5)]).collect();
        let shape: Vec<usize> =
            from.iter().zip(&steps).map(|(size, step)| size.div_ceil(step.unsigned_abs() as _)).collect();
        let open = vector(&vec![0; from.len()]);
        let inputs = [counting(from), open.clone(), open, Tensor::vector(steps.clone())];
        check(op("StridedSlice").attr("begin_mask", 15i64).attr("end_mask", 15i64), &inputs, &shape, |index| {
            flat(from, |at| if steps[at] < 0 { from[at] - 1 - index[at] } else { index[at] * steps[at] as usize })
        });
    });
}

#[test]
fn tiles() {
    for_shapes(|shape, random| {
        let from: Vec<usize> = shape.iter().map(|&size| [1, size, size.div_ceil(3)][random.below(3)]).collect();
        let times: Vec<usize> = shape.iter().zip(&from).map(|(size, from)| size / from).collect();
        let shape: Vec<usize> = from.iter().zip(&times).map(|(size, times)| size * times).collect();
        check(op("Tile"), &[counting(&from[..]), vector(&times)], &shape, |index| {
            flat(&from, |at| index[at] % from[at])
        });
    });
}

#[test]
fn concats() {
    for_shapes(|shape, random| {
        let axis = random.below(shape.len());
        let cut = random.below(shape[axis] + 1);
        let sizes = vector(&[cut, shape[axis] - cut]);
        let mut inputs = op("SplitV").attr("num_split", 2i64).run([counting(shape), sizes, int(axis as i32)]).unwrap();
        inputs.push(int(axis as i32));
        check(op("ConcatV2"), &inputs, shape, |index| flat(shape, |at| index[at]));
    });
}

#[test]
fn batched_gathers() {
    for_shapes(|shape, random| {
        let axis = random.below(shape.len());
        let batch = random.below(axis + 1);
        let mut from = shape.to_vec();
        from[axis] = 5;
        let lists = [&shape[..batch], &[shape[axis]]].concat();
        let picks: Vec<usize> = (0..lists.iter().product()).map(|_| random.below(5)).collect();
        let inputs = [counting(&from[..]), vector(&picks).reshape(&lists[..]).unwrap(), int(axis as i32)];
        check(op("GatherV2").attr("batch_dims", batch), &inputs, shape, |index| {
            let picked = picks[flat(&lists, |at| index[if at < batch { at } else { axis }])];
            flat(&from, |at| if at == axis { picked } else { index[at] })
        });
    });
}

#[test]
fn channels_first_blocks_are_the_transpose_of_channels_last_ones() {
    let permuted = |x: Tensor, order: [usize; 4]| op("Transpose").output([x, vector(&order)]);
    for name in ["SpaceToDepth", "DepthToSpace"] {
        let (call, x) = (op(name).attr("block_size", 3i64), counting([2, 6, 9, 18]));
        let first = call.clone().attr("data_format", "NCHW").output([permuted(x.clone(), [0, 3, 1, 2])]);
        assert_eq!(permuted(first, [0, 2, 3, 1]), call.output([x]));
    }
}
