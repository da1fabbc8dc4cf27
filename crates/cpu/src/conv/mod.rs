//! Convolution and its two gradients.

mod backward;
mod depthwise;
mod patches;
pub(crate) mod plain;
mod sparse;
mod winograd;

use std::borrow::Cow;

pub(crate) use backward::{filter_gradient, input_gradient};
use num_traits::Float;
use patches::Patches;
use winograd::Winograd;

use crate::gemm::{Dense, Target, Tenure, multiply};
use crate::pool::Disjoint;
use crate::window::Positions;
use crate::{Epilogue, Matrix, Packed, Pool, Rhs, Window, with_wide_vectors};

/// A grouped convolution over channels-last data.
///
/// The filter is indexed by tap, input channel within the group, and output channel. With a group for each
/// input channel that is also the layout of TensorFlow's depthwise filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv {
    pub window: Window,
    pub in_channels: usize,
    pub out_channels: usize,
    pub groups: usize,
}

/// A filter rearranged once for many convolutions.
pub struct PackedFilter(Form);

enum Form {
    /// Depthwise kernels read the filter as it is, and so does the search for what an infinity or a NaN spoils.
    Unchanged,
    Direct(Packed),
    Winograd(Winograd),
}

impl PackedFilter {
    /// Prepares `filter` in the form that suits `conv`. Another size of input may need another form, and then
    /// does without: a result never depends on whether the filter was packed.
    pub fn new(pool: &Pool, conv: &Conv, filter: &[f32]) -> Self {
        assert_eq!(filter.len(), conv.filter_len());
        if conv.is_depthwise() || !is_finite(filter) {
            return Self(Form::Unchanged);
        }
        if let Some(side) = winograd::best_side(conv) {
            return Self(Form::Winograd(Winograd::new(pool, conv, filter, side, Tenure::ManyRuns)));
        }
        let shape = [conv.window.taps() * conv.group_inputs(), conv.group_outputs()];
        let mut packed = Packed::zeros(conv.groups, shape, Tenure::ManyRuns);
        (0..conv.groups).for_each(|group| packed.fill(pool, group, 0, conv.group_filter(filter, group)));
        Self(Form::Direct(packed))
    }

    /// False if [`PackedFilter::new`] would make a better form for `conv`.
    pub fn suits(&self, conv: &Conv) -> bool {
        match &self.0 {
            Form::Unchanged => true,
            Form::Direct(_) => winograd::best_side(conv).is_none(),
            Form::Winograd(ready) => winograd::best_side(conv) == Some(ready.side),
        }
    }
}

fn is_finite<T: Float>(values: &[T]) -> bool {
    with_wide_vectors(
        #[inline(always)]
        || values.iter().fold(true, |all, value| all & value.is_finite()),
    )
}

#[cfg(test)]
pub(crate) fn uses_winograd(conv: &Conv) -> bool {
    winograd::fastest_side(conv).is_some()
}

#[cfg(test)]
pub(crate) fn skips_zeros(conv: &Conv, gradient: &[f32]) -> bool {
    let [mut input, mut filter] = [conv.input_len(), conv.filter_len()].map(|len| vec![0.0; len]);
    sparse::input_gradient(Pool::serial(), conv, gradient, &filter, &mut input)
        && sparse::filter_gradient(Pool::serial(), conv, &input, gradient, &mut filter)
}

impl Conv {
    /// Writes `epilogue(input * filter)` to `out`.
    pub fn run(&self, pool: &Pool, input: &[f32], filter: &[f32], epilogue: &Epilogue, out: &mut [f32]) {
        self.check(epilogue, out);
        if self.is_empty(input.len(), filter.len(), out.len()) {
            out.fill(0.0);
            return epilogue.apply(out);
        }
        let by_winograd =
            |side| Winograd::new(pool, self, filter, side, Tenure::OneCall).run(pool, self, input, epilogue, out);
        if self.is_depthwise() {
            depthwise::forward(pool, self, input, filter, epilogue, out);
        } else if !winograd::best_side(self).is_some_and(by_winograd) {
            self.direct(pool, input, &|group| self.group_filter(filter, group).into(), epilogue, out);
        }
        plain::multiply_padding(self, filter, out);
    }

    /// Does what [`Conv::run`] does without the filter itself, or returns false if that is needed after all.
    #[must_use]
    pub fn run_packed(
        &self,
        pool: &Pool,
        input: &[f32],
        packed: &PackedFilter,
        epilogue: &Epilogue,
        out: &mut [f32],
    ) -> bool {
        self.check(epilogue, out);
        if self.is_empty(input.len(), self.filter_len(), out.len()) || !packed.suits(self) {
            return false;
        }
        match &packed.0 {
            Form::Unchanged => false,
            Form::Winograd(ready) => ready.run(pool, self, input, epilogue, out),
            Form::Direct(panels) => {
                self.direct(pool, input, &|group| panels.matrix(group), epilogue, out);
                true
            }
        }
    }

    fn check(&self, epilogue: &Epilogue, out: &[f32]) {
        epilogue.check(self.out_channels, out.len());
        assert!(!epilogue.adds_output || (self.window.taps(), self.groups) == (1, 1));
    }

    fn direct<'a>(
        &self,
        pool: &Pool,
        input: &[f32],
        filter_of: &dyn Fn(usize) -> Rhs<'a>,
        epilogue: &Epilogue,
        out: &mut [f32],
    ) {
        // Taps of few channels are only efficient when a row of them is one run, as it is away from any border.
        let padded = if self.in_channels < 16 { self.without_padding(input) } else { None };
        let (conv, input) = padded.unwrap_or((*self, Cow::Borrowed(input)));
        let out = Disjoint::new(out);
        for group in 0..conv.groups {
            let rhs = filter_of(group);
            let target = Target { out: &out, first_column: group * conv.group_outputs(), epilogue };
            if conv.is_pointwise() {
                let matrix = Matrix::new(&input, conv.window.input_pixels(), conv.in_channels);
                let matrix = matrix.block(0..matrix.rows(), conv.input_channels_of(group));
                multiply(pool, &Dense { matrix, out_stride: conv.out_channels }, rhs, &target);
            } else {
                multiply(pool, &Patches::forward(&conv, &input, group), rhs, &target);
            }
        }
    }

    pub fn input_len(&self) -> usize {
        self.window.input_pixels() * self.in_channels
    }

    pub fn filter_len(&self) -> usize {
        self.window.taps() * self.group_inputs() * self.out_channels
    }

    pub fn output_len(&self) -> usize {
        self.window.output_pixels() * self.out_channels
    }

    /// Checks the lengths of the operands, and says whether any is empty.
    fn is_empty(&self, input: usize, filter: usize, output: usize) -> bool {
        assert!(self.in_channels.is_multiple_of(self.groups) && self.out_channels.is_multiple_of(self.groups));
        assert_eq!((input, filter, output), (self.input_len(), self.filter_len(), self.output_len()), "{self:?}");
        input == 0 || filter == 0 || output == 0
    }

    fn group_inputs(&self) -> usize {
        self.in_channels / self.groups
    }

    fn group_outputs(&self) -> usize {
        self.out_channels / self.groups
    }

    fn input_channels_of(&self, group: usize) -> std::ops::Range<usize> {
        group * self.group_inputs()..(group + 1) * self.group_inputs()
    }

    fn output_channels_of(&self, group: usize) -> std::ops::Range<usize> {
        group * self.group_outputs()..(group + 1) * self.group_outputs()
    }

    fn group_filter<'a>(&self, filter: &'a [f32], group: usize) -> Matrix<'a> {
        let rows = self.window.taps() * self.group_inputs();
        Matrix::new(filter, rows, self.out_channels).block(0..rows, self.output_channels_of(group))
    }

    fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.in_channels
    }

    /// Whether it is a 3x3 or a 5x5 over images, of one group and without strides or dilation.
    fn is_plain_square(&self) -> bool {
        let window = self.window;
        matches!(window.size, [1, 3, 3] | [1, 5, 5])
            && (window.stride, window.dilation) == ([1; 3], [1; 3])
            && (window.input[0], window.output[0], window.padding[0], self.groups) == (1, 1, 0, 1)
    }

    fn is_pointwise(&self) -> bool {
        let Window { input, output, size, stride, padding, .. } = self.window;
        size == [1; 3] && stride == [1; 3] && padding == [0; 3] && input == output
    }

    /// The same convolution on an input that holds its padding, unless a huge dilation would make that huge.
    fn without_padding<'a>(&self, input: &'a [f32]) -> Option<(Self, Cow<'a, [f32]>)> {
        let window = self.window;
        if !window.is_padded() {
            return Some((*self, Cow::Borrowed(input)));
        }
        let reach = window.reach();
        let len = reach.iter().fold(window.batch * self.in_channels, |len, &n| len.saturating_mul(n));
        if len > 16 * input.len() + (1 << 16) {
            return None;
        }
        let mut padded = vec![0.0; len];
        let [before_z, before_y, before_x] = window.padding;
        let kept = window.input[2].min(reach[2].saturating_sub(before_x)) * self.in_channels;
        let rows = Positions::new([window.input[0], window.input[1], 1], 0);
        for (row, [image, z, y, _]) in input.chunks(window.input[2] * self.in_channels).zip(rows) {
            if kept > 0 && z + before_z < reach[0] && y + before_y < reach[1] {
                let pixel = ((image * reach[0] + z + before_z) * reach[1] + y + before_y) * reach[2] + before_x;
                padded[pixel * self.in_channels..][..kept].copy_from_slice(&row[..kept]);
            }
        }
        Some((Self { window: Window { input: reach, padding: [0; 3], ..window }, ..*self }, Cow::Owned(padded)))
    }
}
