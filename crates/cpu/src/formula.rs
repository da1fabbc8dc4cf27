//! A chain of element-wise and row-wise functions in one pass over memory, a block at a time.

use std::cell::RefCell;

use crate::math::{self, erf_lanes, exp_lanes, map_abreast, sigmoid_lanes, tanh_lanes};
use crate::simd::{Elementwise, LINE, Simd, Vector, prefetch, widest};
use crate::{Activation, Pool};

/// Elements in a block, unless one row is longer. A dozen intermediate blocks fit the first-level cache.
const BLOCK: usize = 512;
/// From this length on, a value that is the same all along a row is computed once for the row.
const LONG_ROW: usize = 128;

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
    /// `a` times whether `b` is between 0 and 6.
    Relu6Grad,
    /// `a` where `b` is positive, else `a` times this slope.
    LeakyReluGrad(f32),
    /// `b * a * (1 - a)`.
    SigmoidGrad,
    /// `b * (1 - a * a)`.
    TanhGrad,
    /// `a` where `b` is positive, else `-0.0`, the one number whose addition changes nothing.
    OnlyIf,
    /// `-0.0` where `b` is positive, else `a`.
    Unless,
    Row(RowFunction),
}

/// A function of each whole row of `a`. A single result stands for the whole row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowFunction {
    Sum,
    Mean,
    /// Passes over NaN.
    Max,
    Softmax,
}

impl Function {
    /// Of an element, in the pool's units and times four.
    fn cost(self) -> usize {
        match self {
            Self::Activation(Activation::Sigmoid | Activation::Tanh) | Self::Erf | Self::Exp => 12,
            Self::Row(RowFunction::Softmax) => 16,
            _ => 1,
        }
    }
}

/// A value that a formula starts from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// Element `i` is `values[i / repeat % values.len()]`, which covers whole arrays, scalars, rows and columns.
    Values { values: &'a [f32], repeat: usize },
    /// Element `i` is `values[i / len * stride + i % len]`: a part of a larger array.
    Runs { values: &'a [f32], len: usize, stride: usize },
    /// Like `Values`, with one for true and zero for false.
    Flags { flags: &'a [bool], repeat: usize },
    /// What the output holds beforehand.
    Output,
}

/// A function and its two operands. The sources are numbered first, then the results of earlier steps.
pub type Step = (Function, [usize; 2]);

/// A source or a step, during one task.
#[derive(Clone, Copy)]
struct Value {
    /// The current block.
    at: *const f32,
    register: usize,
    last_reader: usize,
    /// Whether it is the same all along each row.
    is_uniform: bool,
}

#[derive(Default)]
struct Scratch {
    values: Vec<Value>,
    free: Vec<usize>,
    registers: Vec<f32>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Writes the result of the last step to `out`. Row functions see it as rows of `row_len`; without any, pass 1.
pub fn evaluate(pool: &Pool, sources: &[Source], steps: &[Step], row_len: usize, out: &mut [f32]) {
    assert!(out.len().is_multiple_of(row_len));
    assert!(
        steps.iter().enumerate().all(|(index, (_, operands))| operands.iter().all(|&at| at < sources.len() + index))
    );
    // A block that is one run of a source is read in place.
    let run_len = sources.iter().find_map(|source| match *source {
        Source::Runs { len, .. } if (LONG_ROW..=2 * BLOCK).contains(&len) && len.is_multiple_of(row_len) => Some(len),
        _ => None,
    });
    let block = run_len.unwrap_or((BLOCK / row_len).max(1) * row_len);
    let cost = steps.iter().map(|step| step.0.cost()).sum::<usize>() + 2 * sources.len();
    let formula = Formula { sources, steps, row_len, block, total: out.len() };
    pool.for_each_rows(out, block, block * cost / 4, |first, out| {
        SCRATCH.with_borrow_mut(|scratch| run(&formula, first * block, scratch, out));
    });
}

struct Formula<'a> {
    sources: &'a [Source<'a>],
    steps: &'a [Step],
    row_len: usize,
    block: usize,
    total: usize,
}

impl Formula<'_> {
    /// Gives each value a register, where a step takes over one whose last reader has run. Returns their count.
    fn allocate(&self, Scratch { values, free, .. }: &mut Scratch) -> usize {
        let value = |register, is_uniform| Value { at: std::ptr::null(), register, last_reader: 0, is_uniform };
        values.clear();
        free.clear();
        values.extend(self.sources.iter().enumerate().map(|(index, source)| match *source {
            Source::Values { values, repeat } => value(index, values.len() == 1 || repeat.is_multiple_of(self.row_len)),
            Source::Runs { .. } | Source::Flags { .. } | Source::Output => value(index, false),
        }));
        for (index, &(function, [a, b])) in self.steps.iter().enumerate() {
            (values[a].last_reader, values[b].last_reader) = (index, index);
            let reduces = matches!(function, Function::Row(function) if function != RowFunction::Softmax);
            values.push(value(0, reduces || (values[a].is_uniform && values[b].is_uniform)));
        }
        let mut count = self.sources.len();
        for (index, &(_, [a, b])) in self.steps.iter().enumerate() {
            for operand in [Some(a), (a != b).then_some(b)].into_iter().flatten() {
                if operand >= self.sources.len() && values[operand].last_reader == index {
                    free.push(values[operand].register);
                }
            }
            values[self.sources.len() + index].register = free.pop().unwrap_or_else(|| (count, count += 1).0);
        }
        count
    }
}

widest! {
    /// Computes the elements from `first` on.
    fn run(formula: &Formula, first: usize, scratch: &mut Scratch, out: &mut [f32]) {
        let Formula { sources, steps, row_len, block, total } = *formula;
        let (count, stride) = (formula.allocate(scratch), block.min(out.len()).next_multiple_of(LINE));
        let Scratch { values, registers, .. } = scratch;
        registers.resize(registers.len().max(count * stride + LINE), 0.0);
        let skip = registers.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE);
        let registers = registers[skip..].as_mut_ptr();
        for (index, out) in out.chunks_mut(block).enumerate() {
            let (start, len, out) = (first + index * block, out.len(), out.as_mut_ptr());
            for (source, value) in sources.iter().zip(values.iter_mut()) {
                let register = registers.wrapping_add(value.register * stride);
                value.at = match *source {
                    Source::Output => out,
                    Source::Values { values, .. } if values.len() == total => values[start..start + len].as_ptr(),
                    Source::Runs { values, len: run, stride } if start % run + len <= run => {
                        value.at = values[start / run * stride + start % run..][..len].as_ptr();
                        (stride..stride + len).step_by(LINE).for_each(|ahead| prefetch(value.at.wrapping_add(ahead)));
                        continue;
                    }
                    Source::Runs { values, len: run, stride } => {
                        // SAFETY: a source has a register of its own, which holds a block.
                        join_runs(values, [run, stride], start, unsafe { std::slice::from_raw_parts_mut(register, len) });
                        value.at = register;
                        continue;
                    }
                    Source::Flags { flags, repeat } => {
                        // SAFETY: a source has a register of its own, which holds a block.
                        expand(flags, repeat, start, unsafe { std::slice::from_raw_parts_mut(register, len) });
                        value.at = register;
                        continue;
                    }
                    Source::Values { values, repeat } => {
                        if index == 0 || (values.len() > 1 && !block.is_multiple_of(values.len() * repeat)) {
                            // SAFETY: a source has a register of its own, which holds a block.
                            expand(values, repeat, start, unsafe { std::slice::from_raw_parts_mut(register, len) });
                        }
                        value.at = register;
                        continue;
                    }
                };
                if total > 16 * BLOCK {
                    (len..2 * len).step_by(LINE).for_each(|ahead| prefetch(value.at.wrapping_add(ahead)));
                }
            }
            for (step, &(function, [a, b])) in steps.iter().enumerate() {
                let ([a, b], value) = ([values[a].at, values[b].at], &mut values[sources.len() + step]);
                let to = if step + 1 == steps.len() { out } else { registers.wrapping_add(value.register * stride) };
                value.at = to;
                // SAFETY: each of the three points to a block of `len` values, and any two blocks are apart or the same.
                unsafe {
                    let by_rows = matches!(function, Function::Row(_));
                    let is_once = !by_rows && value.is_uniform && row_len >= LONG_ROW;
                    let piece = if by_rows || is_once { row_len } else { len };
                    for row in (0..len).step_by(piece) {
                        apply::<V, Eight>(function, a.add(row), b.add(row), to.add(row), if is_once { 1 } else { piece });
                        if is_once {
                            let once = *to.add(row);
                            std::slice::from_raw_parts_mut(to.add(row), piece).fill(once);
                        }
                    }
                }
            }
        }
    }
}

/// Fills `out` with the elements from `start` on of a source in runs.
#[inline(always)]
fn join_runs(values: &[f32], [len, stride]: [usize; 2], start: usize, mut out: &mut [f32]) {
    let (mut first, mut skip) = (start / len * stride, start % len);
    while !out.is_empty() {
        let (run, rest) = out.split_at_mut(out.len().min(len - skip));
        run.copy_from_slice(&values[first + skip..][..run.len()]);
        (first, skip, out) = (first + stride, 0, rest);
    }
}

/// Fills `out` with the elements from `start` on of a broadcast source.
#[inline(always)]
fn expand<T: Copy + Into<f32>>(values: &[T], repeat: usize, start: usize, mut out: &mut [f32]) {
    if let [value] = values {
        return out.fill((*value).into());
    }
    let (mut index, mut skip) = (start / repeat % values.len(), start % repeat);
    while !out.is_empty() {
        let len = if repeat == 1 { values.len() - index } else { repeat - skip }.min(out.len());
        let (run, rest) = out.split_at_mut(len);
        if repeat == 1 {
            run.iter_mut().zip(&values[index..]).for_each(|(to, &value)| *to = value.into());
        } else {
            run.fill(values[index].into());
        }
        (index, skip, out) = (if repeat == 1 || index + 1 == values.len() { 0 } else { index + 1 }, 0, rest);
    }
}

/// # Safety
/// `len` values must be readable at `a` and `b` and writable at `to`, which is apart from each or the same.
#[inline(always)]
unsafe fn apply<V: Elementwise, Eight: Simd>(
    function: Function,
    a: *const f32,
    b: *const f32,
    to: *mut f32,
    len: usize,
) {
    macro_rules! each {
        (|$x:pat_param, $y:pat_param| $value:expr) => {
            // SAFETY: the caller's promise.
            unsafe {
                let whole = len - len % V::WIDTH;
                for at in (0..whole).step_by(V::WIDTH) {
                    let ($x, $y) = (V::read(a.add(at)), V::read(b.add(at)));
                    $value.write(to.add(at));
                }
                if whole < len {
                    let ($x, $y) = (V::read_part(a.add(whole), len - whole), V::read_part(b.add(whole), len - whole));
                    $value.write_part(to.add(whole), len - whole);
                }
            }
        };
    }
    let (zero, one, six) = (V::zero(), V::splat(1.0), V::splat(6.0));
    match function {
        Function::Activation(Activation::Identity) => each!(|x, _| x),
        Function::Activation(Activation::Relu) => each!(|x, _| x.at_least(zero)),
        Function::Activation(Activation::Relu6) => each!(|x, _| x.at_least(zero).at_most(six)),
        Function::Activation(Activation::LeakyRelu(slope)) => each!(|x, _| zero.if_below(x, x, x * V::splat(slope))),
        // SAFETY: the caller's promise.
        Function::Activation(Activation::Sigmoid) => unsafe { map_abreast!(sigmoid_lanes, a, to, len) },
        // SAFETY: the caller's promise.
        Function::Activation(Activation::Tanh) => unsafe { map_abreast!(tanh_lanes, a, to, len) },
        // SAFETY: the caller's promise.
        Function::Erf => unsafe { map_abreast!(erf_lanes, a, to, len) },
        // SAFETY: the caller's promise.
        Function::Exp => unsafe { map_abreast!(exp_lanes, a, to, len) },
        Function::Abs => each!(|x, _| x.abs()),
        Function::Cube => each!(|x, _| x * x * x),
        Function::Neg => each!(|x, _| x.times_sign(V::splat(-1.0))),
        Function::Reciprocal => each!(|x, _| one / x),
        Function::Rsqrt => each!(|x, _| one / x.sqrt()),
        Function::Sqrt => each!(|x, _| x.sqrt()),
        Function::Square => each!(|x, _| x * x),
        Function::Add => each!(|x, y| x + y),
        Function::Sub => each!(|x, y| x - y),
        Function::Mul => each!(|x, y| x * y),
        Function::Div => each!(|x, y| x / y),
        Function::Maximum => each!(|x, y| x.at_least(y)),
        Function::Minimum => each!(|x, y| x.at_most(y)),
        Function::SquaredDifference => each!(|x, y| (x - y) * (x - y)),
        Function::ReluGrad => each!(|gradient, x| gradient * zero.if_below(x, one, zero)),
        Function::Relu6Grad => each!(|gradient, x| gradient * zero.if_below(x, x.if_below(six, one, zero), zero)),
        Function::LeakyReluGrad(slope) => each!(|gradient, x| zero.if_below(x, gradient, gradient * V::splat(slope))),
        Function::OnlyIf => each!(|x, flag| zero.if_below(flag, x, V::splat(-0.0))),
        Function::Unless => each!(|x, flag| zero.if_below(flag, V::splat(-0.0), x)),
        Function::SigmoidGrad => each!(|y, gradient| gradient * y * (one - y)),
        Function::TanhGrad => each!(|y, gradient| gradient * (one - y * y)),
        // SAFETY: the caller's promise, and the two slices never live at once.
        Function::Row(function) => unsafe {
            let row = std::slice::from_raw_parts(a, len);
            let result = match function {
                RowFunction::Sum => math::total::<Eight>(row),
                RowFunction::Mean => math::total::<Eight>(row) / len as f32,
                RowFunction::Max => math::largest::<Eight>(row),
                RowFunction::Softmax => {
                    to.copy_from(a, len);
                    return math::softmax(std::slice::from_raw_parts_mut(to, len));
                }
            };
            std::slice::from_raw_parts_mut(to, len).fill(result);
        },
    }
}
