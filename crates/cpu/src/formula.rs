//! A chain of element-wise functions in one pass over memory, a block at a time.

use std::cell::Cell;

use crate::simd::vectorised;
use crate::{Activation, Pool, math};

/// Elements in a block. A few dozen intermediate blocks fit the first-level cache.
const BLOCK: usize = 256;

/// A function of `a`, or of `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Activation(Activation),
    Abs,
    Cube,
    Erf,
    Exp,
    Neg,
    Reciprocal,
    Rsqrt,
    Sqrt,
    Square,
    Add,
    Sub,
    Mul,
    Div,
    /// `a` if either is NaN.
    Maximum,
    /// `a` if either is NaN.
    Minimum,
    SquaredDifference,
    /// `a` times whether `b` is positive.
    ReluGrad,
    /// `b * a * (1 - a)`.
    SigmoidGrad,
    /// `b * (1 - a * a)`.
    TanhGrad,
}

/// A value that a formula starts from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// Element `i` is `values[i / repeat % values.len()]`, which covers whole arrays, scalars, rows and columns.
    Values { values: &'a [f32], repeat: usize },
    /// What the output holds beforehand.
    Output,
}

/// A function and its two operands. The sources are numbered first, then the results of earlier steps.
pub type Step = (Function, [usize; 2]);

thread_local! {
    static REGISTERS: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
}

/// Writes the result of the last step to `out`.
pub fn evaluate(pool: &Pool, sources: &[Source], steps: &[Step], out: &mut [f32]) {
    let total = out.len();
    let in_memory = |index: usize| match sources.get(index) {
        Some(&Source::Values { values, .. }) if values.len() == total => Some(values),
        _ => None,
    };
    pool.for_each_rows(out, BLOCK, BLOCK * (steps.len() + sources.len()) / 2, |first, out| {
        let mut registers = REGISTERS.take();
        registers.resize(registers.len().max((sources.len() + steps.len()) * BLOCK), 0.0);
        for (block, out) in out.chunks_mut(BLOCK).enumerate() {
            let (start, len) = ((first + block) * BLOCK, out.len());
            for (source, register) in sources.iter().zip(registers.chunks_mut(BLOCK)) {
                match *source {
                    Source::Output => register[..len].copy_from_slice(out),
                    Source::Values { values, .. } if values.len() == total || (values.len() == 1 && block > 0) => {}
                    Source::Values { values, repeat } => expand(values, repeat, start, &mut register[..len]),
                }
            }
            for (index, &(function, operands)) in steps.iter().enumerate() {
                let (earlier, own) = registers.split_at_mut((sources.len() + index) * BLOCK);
                let [a, b] =
                    operands.map(|at| &in_memory(at).map_or(&earlier[at * BLOCK..], |all| &all[start..])[..len]);
                apply(function, a, b, if index + 1 == steps.len() { out } else { &mut own[..len] });
            }
        }
        REGISTERS.set(registers);
    });
}

/// Fills `out` with the elements from `start` on of a broadcast source.
fn expand(values: &[f32], repeat: usize, start: usize, mut out: &mut [f32]) {
    if let [value] = values {
        return out.fill(*value);
    }
    let (mut index, mut skip) = (start / repeat % values.len(), start % repeat);
    while !out.is_empty() {
        let len = if repeat == 1 { values.len() - index } else { repeat - skip }.min(out.len());
        let (run, rest) = out.split_at_mut(len);
        if repeat == 1 {
            run.copy_from_slice(&values[index..index + len])
        } else {
            run.fill(values[index])
        }
        (index, skip, out) = (if repeat == 1 || index + 1 == values.len() { 0 } else { index + 1 }, 0, rest);
    }
}

vectorised! {
    fn apply(function: Function, a: &[f32], b: &[f32], out: &mut [f32]) {
        macro_rules! each {
            (|$x:pat_param, $y:pat_param| $value:expr) => {
                for ((out, &$x), &$y) in out.iter_mut().zip(a).zip(b) {
                    *out = $value;
                }
            };
        }
        let mut in_place = |kernel: &dyn Fn(&mut [f32])| {
            out.copy_from_slice(a);
            kernel(out);
        };
        match function {
            Function::Activation(activation) => in_place(&|values| activation.apply(values)),
            Function::Erf => in_place(&math::erf),
            Function::Exp => in_place(&math::exp),
            Function::Abs => each!(|x, _| x.abs()),
            Function::Cube => each!(|x, _| x * x * x),
            Function::Neg => each!(|x, _| -x),
            Function::Reciprocal => each!(|x, _| x.recip()),
            Function::Rsqrt => each!(|x, _| x.sqrt().recip()),
            Function::Sqrt => each!(|x, _| x.sqrt()),
            Function::Square => each!(|x, _| x * x),
            Function::Add => each!(|x, y| x + y),
            Function::Sub => each!(|x, y| x - y),
            Function::Mul => each!(|x, y| x * y),
            Function::Div => each!(|x, y| x / y),
            Function::Maximum => each!(|x, y| if x < y { y } else { x }),
            Function::Minimum => each!(|x, y| if y < x { y } else { x }),
            Function::SquaredDifference => each!(|x, y| (x - y) * (x - y)),
            Function::ReluGrad => each!(|gradient, x| gradient * f32::from(x > 0.0)),
            Function::SigmoidGrad => each!(|y, gradient| gradient * y * (1.0 - y)),
            Function::TanhGrad => each!(|y, gradient| gradient * (1.0 - y * y)),
        }
    }
}
