//! Seeded property tests of the fast kernels against plain references in double precision.

mod attention;
mod conv;
mod formula;
mod gemm;
mod math;
mod pooling;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::simd::{FORCE_EIGHT_LANES, FORCE_PORTABLE};
use crate::{Activation, Epilogue, Pool, Window};

/// Runs `test` on the same `cases` draws every time.
fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    };
    let run = |value| {
        test(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, run).unwrap();
}

/// Runs `test` with the best kernels on three threads, and with each lesser kind on this thread.
fn on_each_backend(test: impl Fn(&Pool)) {
    test(&Pool::new(3));
    if crate::simd::has_avx512() {
        with_eight_lanes(|| test(Pool::serial()));
    }
    FORCE_PORTABLE.set(true);
    test(Pool::serial());
    FORCE_PORTABLE.set(false);
}

fn with_eight_lanes<R>(work: impl FnOnce() -> R) -> R {
    FORCE_EIGHT_LANES.set(true);
    let result = work();
    FORCE_EIGHT_LANES.set(false);
    result
}

/// Checks that `kernel` writes the same bits with the widest vectors on three threads as with eight lanes on one.
#[track_caller]
fn assert_same_at_each_width(len: usize, kernel: impl Fn(&Pool, &mut [f32])) {
    let wide = written(len, |out| kernel(&Pool::new(3), out));
    let narrow = with_eight_lanes(|| written(len, |out| kernel(Pool::serial(), out)));
    assert!(wide.iter().map(|x| x.to_bits()).eq(narrow.iter().map(|x| x.to_bits())));
}

/// Values spread over (-1, 1).
fn noise(len: usize, seed: u64) -> Vec<f32> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..len).map(next).collect()
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&x| x.into()).collect()
}

/// What `kernel` writes over a buffer of NaN.
fn written<T: num_traits::Float>(len: usize, kernel: impl FnOnce(&mut [T])) -> Vec<T> {
    let mut out = vec![T::nan(); len];
    kernel(&mut out);
    out
}

/// Compares sums of `terms` products of noise.
#[track_caller]
fn assert_close(actual: &[f32], expected: &[f64], terms: usize) {
    assert_eq!(actual.len(), expected.len());
    let tolerance = 2e-6 * (terms as f64 + 1.0).sqrt();
    for (i, (&a, &e)) in actual.iter().zip(expected).enumerate() {
        let same = f64::from(a) == e || (a.is_nan() && e.is_nan());
        assert!(same || (f64::from(a) - e).abs() <= tolerance, "element {i} is {a}, not {e}");
    }
}

/// Which parts of an epilogue a case uses.
type Extras = (bool, bool, Activation);

fn extras() -> impl Strategy<Value = Extras> {
    let activations = vec![Activation::Identity, Activation::Relu, Activation::Relu6, Activation::LeakyRelu(0.2)];
    (any::<bool>(), any::<bool>(), prop::sample::select(activations))
}

/// Checks `kernel`, given an epilogue, against the bare `product` finished by a plain loop.
fn check_epilogue(
    product: &[f64],
    [columns, terms]: [usize; 2],
    extras: Extras,
    kernel: impl Fn(&Epilogue, &mut [f32]),
) {
    let (bias, residual) = (extras.0.then(|| noise(columns, 7)), extras.1.then(|| noise(product.len(), 8)));
    let scale = (extras.0 != extras.1).then(|| noise(columns, 9));
    let epilogue = Epilogue {
        scale: scale.as_deref(),
        bias: bias.as_deref(),
        residual: residual.as_deref(),
        adds_output: false,
        activation: extras.2,
    };
    let finish = |(i, y): (usize, &f64)| {
        let y = y * f64::from(epilogue.scale.map_or(1.0, |scale| scale[i % columns]));
        let y = y + f64::from(epilogue.bias.map_or(0.0, |b| b[i % columns]) + epilogue.residual.map_or(0.0, |r| r[i]));
        match extras.2 {
            Activation::Relu => y.max(0.0),
            Activation::Relu6 => y.clamp(0.0, 6.0),
            Activation::LeakyRelu(slope) => y.max(y * f64::from(slope)),
            _ => y,
        }
    };
    let expected: Vec<_> = product.iter().enumerate().map(finish).collect();
    assert_close(&written(product.len(), |out| kernel(&epilogue, out)), &expected, terms);
}

/// Windows over images and volumes, with uneven padding.
fn windows() -> impl Strategy<Value = Window> {
    let axis = |max_input: usize| (1..=max_input, 1..=4_usize, 1..=3_usize, 1..=2_usize, 0..=3_usize, 0..=3_usize);
    let depth = prop_oneof![3 => Just((1, 1, 1, 1, 0, 0)), 1 => axis(4)];
    (1..=3_usize, depth, axis(12), axis(23)).prop_map(|(batch, z, y, x)| {
        let axes = [z, y, x];
        let output = axes.map(|(input, size, stride, dilation, before, after)| {
            (input + before + after).saturating_sub((size - 1) * dilation + 1) / stride + 1
        });
        let (size, stride, dilation) = (axes.map(|a| a.1), axes.map(|a| a.2), axes.map(|a| a.3));
        Window { batch, input: axes.map(|a| a.0), output, size, stride, dilation, padding: axes.map(|a| a.4) }
    })
}
