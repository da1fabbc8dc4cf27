//! The kernels that exist in both precisions, for generic callers.

use num_traits::{Float, NumAssign};

use crate::{Conv, Epilogue, Matrix, Pool, Window, channels, conv, gemm, math, pooling};

/// Declares each kernel once, with the functions that implement it for `f32` and for `f64`.
macro_rules! kernels {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $ty:ty),*) $(-> $ret:ty)? = $single:expr, $double:expr;)*) => {
        /// `f32` or `f64`, with the kernels compiled for it. Every kernel overwrites all of its `out`.
        pub trait Real: Float + NumAssign + std::iter::Sum + Default + std::fmt::Display + Send + Sync + 'static {
            $($(#[$doc])* fn $name($($arg: $ty),*) $(-> $ret)?;)*
        }

        impl Real for f32 {
            $(#[inline(never)] fn $name($($arg: $ty),*) $(-> $ret)? { $single($($arg),*) })*
        }

        impl Real for f64 {
            $(#[inline(never)] fn $name($($arg: $ty),*) $(-> $ret)? { $double($($arg),*) })*
        }
    };
}

kernels! {
    /// The matrix product, row-major.
    fn matmul(pool: &Pool, lhs: Matrix<Self>, rhs: Matrix<Self>, out: &mut [Self]) = plain_matmul, gemm::matmul_f64;

    fn conv(pool: &Pool, conv: &Conv, input: &[Self], filter: &[Self], out: &mut [Self])
        = plain_conv, conv::plain::forward;

    /// The gradient of a convolution's input, which is also the transposed convolution.
    fn conv_input_gradient(pool: &Pool, conv: &Conv, gradient: &[Self], filter: &[Self], out: &mut [Self])
        = conv::input_gradient, conv::plain::input_gradient;

    fn conv_filter_gradient(pool: &Pool, conv: &Conv, input: &[Self], gradient: &[Self], out: &mut [Self])
        = conv::filter_gradient, conv::plain::filter_gradient;

    /// Each window's maximum. As in TensorFlow, NaN is skipped and no result is below the lowest finite value.
    fn max_pool(pool: &Pool, window: &Window, input: &[Self], out: &mut [Self]) = pooling::max_pool, pooling::max_pool;

    /// Sends each gradient to the first maximum of its window.
    fn max_pool_gradient(pool: &Pool, window: &Window, input: &[Self], gradient: &[Self], out: &mut [Self])
        = pooling::max_pool_gradient_f32, pooling::max_pool_gradient;

    /// The mean of the part of each window that is inside the input.
    fn average_pool(pool: &Pool, window: &Window, input: &[Self], out: &mut [Self])
        = pooling::average_pool, pooling::average_pool;

    fn average_pool_gradient(pool: &Pool, window: &Window, gradient: &[Self], out: &mut [Self])
        = pooling::average_pool_gradient, pooling::average_pool_gradient;

    /// Adds `bias` to each row.
    fn add_bias(pool: &Pool, values: &mut [Self], bias: &[Self]) = channels::add_bias, channels::add_bias;

    /// Turns each row into `(row - mean) * scale + offset`.
    fn normalise(pool: &Pool, values: &mut [Self], mean: &[Self], scale: &[Self], offset: &[Self])
        = channels::normalise, channels::normalise;

    /// Adds to each row the matching row of `other` times `scale`.
    fn add_scaled(pool: &Pool, values: &mut [Self], other: &[Self], scale: &[Self])
        = channels::add_scaled, channels::add_scaled;

    /// The sum of all rows.
    fn channel_sums(pool: &Pool, values: &[Self], channels: usize) -> Vec<f64>
        = channels::channel_sums, channels::channel_sums;

    /// The sum over all rows of `(a.0 - a.1) * (b.0 - b.1)`, where each pair is the rows and their centre.
    fn centred_products(pool: &Pool, a: (&[Self], &[Self]), b: (&[Self], &[Self])) -> Vec<f64>
        = channels::centred_products, channels::centred_products;

    fn softmax(row: &mut [Self]) = math::softmax, softmax_f64;

    fn log_softmax(row: &mut [Self]) = math::log_softmax, log_softmax_f64;

    fn sigmoid_each(values: &mut [Self]) = math::sigmoid, sigmoid_f64;

    fn tanh_each(values: &mut [Self]) = math::tanh, tanh_f64;
}

fn plain_matmul(pool: &Pool, lhs: Matrix, rhs: Matrix, out: &mut [f32]) {
    gemm::matmul(pool, lhs, rhs.into(), &Epilogue::default(), out);
}

fn plain_conv(pool: &Pool, conv: &Conv, input: &[f32], filter: &[f32], out: &mut [f32]) {
    conv.run(pool, input, filter, &Epilogue::default(), out);
}

fn softmax_f64(row: &mut [f64]) {
    log_softmax_f64(row);
    row.iter_mut().for_each(|x| *x = x.exp());
}

fn log_softmax_f64(row: &mut [f64]) {
    let shift = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let log_total = row.iter().map(|x| (x - shift).exp()).sum::<f64>().ln();
    row.iter_mut().for_each(|x| *x = (*x - shift) - log_total);
}

fn sigmoid_f64(values: &mut [f64]) {
    values.iter_mut().for_each(|x| *x = (1.0 + (-*x).exp()).recip());
}

fn tanh_f64(values: &mut [f64]) {
    values.iter_mut().for_each(|x| *x = x.tanh());
}
