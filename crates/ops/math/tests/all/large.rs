//! Blocked and threaded paths against plain references, at large and awkward sizes.

use std::sync::Arc;

use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::testing::{Call, assert_close, i32s, random, sampler, tensor};
use tensorferry_ops_api::{Callable, Detached, Host, Interrupt, Resources};

use crate::{OPS, op, variable};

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

    fn readable_path(&self, path: &[u8]) -> Result<std::path::PathBuf> {
        self.1.readable_path(path)
    }

    fn writable_path(&self, path: &[u8]) -> Result<std::path::PathBuf> {
        self.1.writable_path(path)
    }
}

/// Runs on three threads. Inputs that the caller keeps no clone of may be overwritten.
fn threaded(call: &Call, inputs: impl Into<Vec<Tensor>>) -> Outputs {
    let mut inputs = inputs.into();
    let node = call.node(inputs.iter().map(Tensor::dtype)).unwrap();
    let host = Threaded(Pool::new(3), Detached::default());
    OPS.registry().instantiate(&node).unwrap().cpu(&mut Cpu::new(&node, &mut inputs, &host)).unwrap()
}

/// The position in a tensor of shape `part` that is broadcast to position `index` of `whole`.
fn source(mut index: usize, whole: &[usize], part: &[usize]) -> usize {
    let (mut position, mut stride) = (0, 1);
    for (&size, &own) in whole.iter().rev().zip(part.iter().rev()) {
        position += index % size % own * stride;
        (index, stride) = (index / size, stride * own);
    }
    position
}

const SHAPES: [&[usize]; 6] = [&[70_001], &[1031, 67], &[3, 2500, 9], &[41, 5, 1, 7, 53], &[2, 33_000], &[5, 3, 1025]];

#[test]
fn broadcasting_matches_index_arithmetic() {
    let mut choices = sampler(1);
    for (seed, shape) in (0..).zip(SHAPES.iter().cycle().take(30)) {
        let [a, b] = [0, 1].map(|_| {
            let sizes = shape.iter().map(|&size| if choices.below(3) == 0 { 1 } else { size });
            sizes.skip_while(|&size| size == 1).collect::<Shape>()
        });
        let (dtype, whole) =
            ([DType::F32, DType::I64, DType::I16, DType::F64][seed as usize % 4], a.broadcast(&b).unwrap());
        let (x, y) = (random(dtype, &a, seed), random(dtype, &b, seed + 100));
        let (xs, ys) = (x.to_f64s().unwrap(), y.to_f64s().unwrap());
        let plain: Vec<_> =
            (0..whole.elements()).map(|i| xs[source(i, &whole, &a)] - ys[source(i, &whole, &b)]).collect();
        let expected = tensor(dtype, &whole, &plain);
        assert_eq!(threaded(&op("Sub"), [x.clone(), y.clone()])[0], expected, "{a} - {b}");
        assert_eq!(x.to_f64s().unwrap(), xs, "a shared input was overwritten");
        assert_eq!(threaded(&op("Sub"), [x, y])[0], expected, "{a} - {b} in place");
    }
}

#[test]
fn select_broadcasts_three_inputs() {
    let (mask, yes, no) =
        (random(DType::Bool, [700, 1], 1), random(DType::F32, [129], 2), random(DType::F32, [700, 129], 3));
    let [picks, ours, theirs] = [&mask, &yes, &no].map(|x| x.to_f64s().unwrap());
    let plain: Vec<_> = (0..no.len()).map(|i| if picks[i / 129] > 0.0 { ours[i % 129] } else { theirs[i] }).collect();
    assert_eq!(threaded(&op("SelectV2"), [mask, yes, no])[0], tensor(DType::F32, [700, 129], &plain));
}

#[test]
fn vectorised_activations_match_double_precision() {
    let x = op("Mul").output([random(DType::F32, [20_011], 1), Tensor::scalar(12f32)]);
    let wide = tensor(DType::F64, x.shape(), &x.to_f64s().unwrap());
    for name in ["Exp", "Sigmoid", "Tanh", "Erf", "Elu", "Selu"] {
        let expected = tensor(DType::F32, x.shape(), &op(name).output([wide.clone()]).to_f64s().unwrap());
        assert_close(&threaded(&op(name), [x.clone()])[0], &expected, 5e-7);
    }
}

#[test]
fn reductions_match_plain_loops_on_any_count_of_threads() {
    let mut choices = sampler(2);
    for (seed, &shape) in (0..).zip(SHAPES.iter().cycle().take(18)) {
        let axes: Vec<_> = (0..shape.len() as i32).filter(|_| choices.below(2) == 0).collect();
        let kept: Shape = (0..).zip(shape).map(|(axis, &size)| if axes.contains(&axis) { 1 } else { size }).collect();
        let inputs = [random(DType::F32, shape, seed), i32s([axes.len()], &axes)];
        let (mut sums, mut peaks) = (vec![0.0; kept.elements()], vec![f64::MIN; kept.elements()]);
        for (index, value) in inputs[0].to_f64s().unwrap().into_iter().enumerate() {
            let target = source(index, shape, &kept);
            (sums[target], peaks[target]) = (sums[target] + value, peaks[target].max(value));
        }
        for (name, plain) in [("Sum", sums), ("Max", peaks)] {
            let call = op(name).attr("keep_dims", true);
            let actual = threaded(&call, inputs.clone()).remove(0);
            assert_close(&actual, &tensor(DType::F32, &kept, &plain), 5e-5);
            assert_eq!(actual, call.output(inputs.clone()));
        }
    }
}

#[test]
fn long_sums_do_not_drift() {
    for shape in [[1_000_000, 1], [500_000, 2]] {
        let mean = op("Mean").output([Tensor::full(shape, 0.1f32).unwrap(), Tensor::scalar(0)]);
        assert_close(&mean, &Tensor::full([shape[1]], 0.1f32).unwrap(), 3e-7);
    }
}

#[test]
fn random_values_do_not_depend_on_threads() {
    for name in ["RandomUniform", "RandomStandardNormal", "TruncatedNormal"] {
        for dtype in [DType::F32, DType::F64] {
            let call = op(name).attr("dtype", dtype).attr("seed", 5i64);
            assert_eq!(threaded(&call, [i32s([1], &[20_003])])[0], call.output([i32s([1], &[20_003])]));
        }
    }
    let unseeded = || op("RandomUniform").attr("dtype", DType::F64).output([i32s([1], &[4])]);
    assert_ne!(unseeded(), unseeded());
}

#[test]
fn a_threaded_update_matches_the_formula() {
    let [start, velocity, grad] = [1, 2, 3].map(|seed| random(DType::F64, [100_003], seed));
    let [(var, first), (accum, second)] = [&start, &velocity].map(|value| variable(value.clone(), false));
    threaded(&op("ResourceApplyMomentum"), [first, second, Tensor::scalar(0.5), grad.clone(), Tensor::scalar(0.9)]);
    let velocity = op("AddV2").output([op("Mul").output([velocity, Tensor::scalar(0.9)]), grad]);
    assert_eq!(accum.read().unwrap(), velocity);
    assert_eq!(var.read().unwrap(), op("Sub").output([start, op("Mul").output([velocity, Tensor::scalar(0.5)])]));
}

/// `a @ b^H`.
fn times_adjoint(a: &Tensor, b: &Tensor) -> Tensor {
    op("BatchMatMulV2").attr("adj_y", true).output([a.clone(), b.clone()])
}

fn assert_orthonormal_rows(x: &Tensor) {
    let identity: Vec<_> = (0..x.shape()[0].pow(2)).map(|i| f64::from(i % (x.shape()[0] + 1) == 0)).collect();
    let identity = op("Cast").attr("DstT", x.dtype()).output([tensor(DType::F64, [x.shape()[0]; 2], &identity)]);
    assert_close(&times_adjoint(x, x), &identity, 1e-10);
}

#[test]
fn decompositions_give_their_matrix_back() {
    let scaled = |vectors: &Tensor, values: &Tensor| op("Mul").output([vectors.clone(), values.clone()]);
    for dtype in [DType::F64, DType::C128] {
        for [rows, rank, columns] in [[13, 7, 7], [6, 6, 11], [9, 2, 8], [1, 1, 3], [4, 0, 4]] {
            let x = times_adjoint(&random(dtype, [rows, rank], 1), &random(dtype, [columns, rank], 2));
            let [s, u, v] = &op("Svd").run([x.clone()]).unwrap()[..] else { panic!() };
            assert_close(&times_adjoint(&scaled(u, s), v), &x, 1e-10);
            op("Svd").attr("full_matrices", true).run([x.clone()]).unwrap()[1..]
                .iter()
                .for_each(assert_orthonormal_rows);

            let [q, r] = &op("Qr").attr("full_matrices", true).run([x.clone()]).unwrap()[..] else { panic!() };
            assert_orthonormal_rows(q);
            assert_close(&op("MatMul").output([q.clone(), r.clone()]), &x, 1e-10);

            let gram = times_adjoint(&x, &x);
            let [e, w] = &op("SelfAdjointEigV2").run([gram.clone()]).unwrap()[..] else { panic!() };
            assert_orthonormal_rows(w);
            assert_close(&times_adjoint(&scaled(w, e), w), &gram, 1e-10);
        }
    }
}
