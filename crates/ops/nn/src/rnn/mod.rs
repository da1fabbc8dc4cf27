//! Fused recurrent cells and layers.

mod cudnn;
mod cudnn_layer;
mod cudnn_params;
mod gru;
mod lstm;

use tensorferry_cpu::{Matrix, Pool};
use tensorferry_ops_api::prelude::*;

use crate::numbers::{Real, cast, convert, expect_shape};

pub(crate) fn register(registry: &mut Registry) {
    cudnn::register(registry);
    cudnn_params::register(registry);
    gru::register(registry);
    lstm::register(registry);
}

/// An op's inputs in the precision of its kernel.
struct Inputs<'a, T> {
    cx: &'a Cpu<'a>,
    tensors: Vec<Tensor>,
    element: std::marker::PhantomData<T>,
}

impl<'a, T: Real> Inputs<'a, T> {
    fn new(cx: &'a Cpu) -> Result<Self> {
        let convert = |input: &Tensor| if input.dtype().is_float() { cast::<T>(input) } else { Ok(input.clone()) };
        Ok(Self { cx, tensors: cx.inputs().iter().map(convert).collect::<Result<_>>()?, element: Default::default() })
    }

    fn tensor(&self, name: &str) -> Result<&Tensor> {
        let position = self.cx.node.def()?.inputs.iter().position(|input| input.name == name);
        position.map(|index| &self.tensors[index]).ok_or_else(|| error!(Internal, "there is no input '{name}'"))
    }

    /// The values of the input of this name, which must have this shape.
    fn get(&self, name: &str, shape: &[usize]) -> Result<&[T]> {
        expect_shape(self.tensor(name)?, name, shape)?;
        self.tensor(name)?.as_slice()
    }

    fn output(&self, shape: &[usize], values: Vec<T>) -> Result<Tensor> {
        convert(Tensor::from_vec(shape, values)?, self.cx.attr("T")?)
    }
}

/// Gives each output the shape of the input of the matching name.
fn shapes_like(cx: &mut Infer, inputs: &[&str]) -> Result<()> {
    let mut outputs = inputs.iter().enumerate();
    outputs
        .try_for_each(|(output, name)| cx.set_shape(output, cx.input(cx.node.input_range(name)?.start).shape.clone()))
}

fn zeros<T: Real>(shape: &[usize]) -> Result<Vec<T>> {
    filled_vec(Shape::from(shape).checked_elements()?, T::zero())
}

fn product<T: Real>(pool: &Pool, lhs: Matrix<T>, rhs: Matrix<T>) -> Result<Vec<T>> {
    let mut out = zeros(&[lhs.rows(), rhs.columns()])?;
    T::matmul(pool, lhs, rhs, &mut out);
    Ok(out)
}

fn add<T: Real>(sums: &mut [T], terms: &[T]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term);
}

fn column_sums<T: Real>(pool: &Pool, values: &[T], columns: usize) -> Vec<T> {
    T::channel_sums(pool, values, columns).into_iter().map(T::of).collect()
}

/// The slope of the sigmoid, given its value.
fn sigmoid_slope<T: Real>(y: T) -> T {
    y * (T::one() - y)
}

/// The slope of `tanh`, given its value.
fn tanh_slope<T: Real>(y: T) -> T {
    T::one() - y * y
}
