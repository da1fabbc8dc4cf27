use super::*;
use crate::{Real, math};

type Kernel<T> = fn(&mut [T]);

/// Checks `kernel` at a spread of all finite floats, and at the special values.
fn assert_within_ulps(kernel: fn(&mut [f32]), reference: fn(f64) -> f64) {
    let special = [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, 88.72, 88.73, -87.3, f32::MAX];
    let inputs: Vec<f32> = (0..=u32::MAX).step_by(4099).map(f32::from_bits).chain(special).collect();
    on_each_backend(|_| {
        let mut outputs = inputs.clone();
        kernel(&mut outputs);
        for (&x, &y) in inputs.iter().zip(&outputs) {
            let expected = reference(x.into()) as f32;
            let flushed = y == 0.0 && expected.is_subnormal();
            let close = y.to_bits().abs_diff(expected.to_bits()) <= 3 && y.is_finite() == expected.is_finite();
            assert!(if expected.is_nan() { y.is_nan() } else { close || flushed }, "f({x}) is {y}, not {expected}");
        }
    });
}

#[test]
fn functions_are_within_three_units_in_the_last_place() {
    assert_within_ulps(math::exp, f64::exp);
    assert_within_ulps(math::tanh, f64::tanh);
    assert_within_ulps(math::erf, libm::erf);
    assert_within_ulps(math::sigmoid, |x| 1.0 / (1.0 + (-x).exp()));
}

#[test]
fn softmaxes_match_double_precision() {
    let special = prop::sample::select(vec![0.0, f32::NEG_INFINITY, f32::INFINITY, f32::NAN]);
    check(100, (prop_oneof![1..20_usize, 1..5000_usize], special), |(len, special)| {
        let mut row: Vec<f32> = noise(len, 1).iter().map(|x| x * 5.0).collect();
        row[len / 2] = special;
        let pairs: [(Kernel<f32>, Kernel<f64>); 2] =
            [(f32::softmax, f64::softmax), (f32::log_softmax, f64::log_softmax)];
        for (kernel, reference) in pairs {
            let mut expected = widen(&row);
            reference(&mut expected);
            on_each_backend(|_| {
                let mut actual = row.clone();
                kernel(&mut actual);
                assert_close(&actual, &expected, 1);
            });
        }
    });
}

#[test]
fn the_width_of_the_vectors_changes_no_bit() {
    check(60, 1..300_usize, |len| {
        let row: Vec<f32> = noise(len, 1).iter().map(|x| x * 9.0).collect();
        for kernel in [math::exp, math::sigmoid, math::tanh, math::erf, math::softmax] {
            assert_same_at_each_width(len, |_, out| {
                out.copy_from_slice(&row);
                kernel(out);
            });
        }
    });
}
