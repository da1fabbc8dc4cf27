//! Discrete Fourier transforms over the last axes.

use std::sync::{Mutex, PoisonError};

use rustfft::{FftDirection, FftPlannerScalar};
use tensorferry_ops_api::prelude::*;

use crate::precision::{read, write};

pub(crate) fn register(r: &mut Registry) {
    use FftDirection::{Forward, Inverse};
    for (names, direction, real) in [
        (["FFT BatchFFT", "FFT2D BatchFFT2D", "FFT3D BatchFFT3D"], Forward, false),
        (["IFFT BatchIFFT", "IFFT2D BatchIFFT2D", "IFFT3D BatchIFFT3D"], Inverse, false),
        (["RFFT", "RFFT2D", "RFFT3D"], Forward, true),
        (["IRFFT", "IRFFT2D", "IRFFT3D"], Inverse, true),
    ] {
        for (axes, names) in (1..).zip(names) {
            r.add(names, move |_| {
                Ok(Transform { axes, direction, real, planner: Mutex::new(FftPlannerScalar::new()) })
            });
        }
    }
}

struct Transform {
    axes: usize,
    direction: FftDirection,
    /// The signal is real, and the spectrum holds only the first half of the last axis, since the rest mirrors it.
    real: bool,
    /// Keeps the tables of the lengths it has seen.
    planner: Mutex<FftPlannerScalar<f64>>,
}

fn spectrum_length(length: usize) -> usize {
    if length == 0 { 0 } else { length / 2 + 1 }
}

/// Row-major values with their shape.
struct Array {
    shape: Shape,
    values: Vec<Complex64>,
}

impl Array {
    /// Makes each line along `axis` from the old one, or from zeros if that is empty.
    fn map_lines(self, axis: usize, length: usize, mut f: impl FnMut(&mut Vec<Complex64>)) -> Result<Self> {
        let (_, old_length, inner) = self.shape.around(axis);
        let mut shape = self.shape;
        shape[axis] = length;
        let (mut values, mut line) = (filled_vec(shape.checked_elements()?, Complex64::ZERO)?, Vec::new());
        if !values.is_empty() && old_length > 0 {
            for (source, target) in self.values.chunks(old_length * inner).zip(values.chunks_mut(length * inner)) {
                for offset in 0..inner {
                    line.clear();
                    line.extend(source[offset..].iter().step_by(inner));
                    f(&mut line);
                    target[offset..].iter_mut().step_by(inner).zip(&line).for_each(|(target, value)| *target = *value);
                }
            }
        }
        Ok(Self { shape, values })
    }
}

impl Transform {
    /// Transforms the first `length` points along `axis`. `halved` says that the spectrum is cut in half there.
    fn along(&self, x: Array, axis: usize, length: usize, halved: bool) -> Result<Array> {
        let forward = self.direction == FftDirection::Forward;
        let half = if halved { spectrum_length(length) } else { length };
        let (needed, produced) = if forward { (length, half) } else { (half, length) };
        let given = x.shape[axis];
        ensure!(given == 0 || given >= needed, "axis {axis} needs at least {needed} elements, but has {given}");
        if x.values.is_empty() || length == 0 {
            return x.map_lines(axis, produced, |_| {});
        }
        let plan = self.planner.lock().unwrap_or_else(PoisonError::into_inner).plan_fft(length, self.direction);
        let mut scratch = vec![Complex64::ZERO; plan.get_inplace_scratch_len()];
        x.map_lines(axis, produced, |line| {
            line.truncate(needed);
            (needed..length).for_each(|index| line.push(line[length - index].conj()));
            plan.process_with_scratch(line, &mut scratch);
            if !forward {
                line.iter_mut().for_each(|value| *value /= length as f64);
            }
        })
    }
}

impl Op for Transform {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        if !self.real {
            return shapes::like::<0>(cx);
        }
        let Some(batch) = cx.input(0).dims().and_then(|dims| dims.get(..dims.len().checked_sub(self.axes)?)) else {
            return Ok(());
        };
        let lengths = cx.input(1).as_shape().filter(|lengths| lengths.len() == self.axes);
        let mut lengths = lengths.unwrap_or_else(|| (0..self.axes).map(|_| Dim::unknown()).collect());
        if self.direction == FftDirection::Forward {
            lengths[self.axes - 1] = lengths[self.axes - 1].map(|length| Some(spectrum_length(length)));
        }
        cx.set_shape(0, [batch, &lengths].concat())
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let (shape, axes) = (cx.input(0).shape(), self.axes);
        let first = shape.rank().checked_sub(axes).ok_or_else(|| error!("shape {shape} has fewer than {axes} axes"))?;
        let lengths = if self.real { cx.input(1).to_shape()? } else { shape[first..].into() };
        ensure!(lengths.rank() == axes, "fft_length must have {axes} numbers, but is {lengths}");
        let mut x = Array { shape: shape.clone(), values: read(cx.input(0))? };
        // The last axis comes last, when each of its lines is the spectrum of a real signal again.
        for (axis, &length) in (first..).zip(lengths.iter()) {
            x = self.along(x, axis, length, self.real && axis + 1 == shape.rank())?;
        }
        one(write(cx.node.output_ports()?[0].dtype, x.shape, &x.values)?)
    }
}
