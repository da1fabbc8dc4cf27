//! The geometry that convolutions and pools share.

use std::ops::Range;

/// A window sliding over a batch of volumes. Each array is (depth, height, width); images have a depth of 1.
///
/// Tap `t` of the window at output position `o` reads input position `o * stride + t * dilation - padding`.
/// Whatever falls outside the input is padding, so the padding at the far end follows from `output`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub batch: usize,
    pub input: [usize; 3],
    pub output: [usize; 3],
    pub size: [usize; 3],
    pub stride: [usize; 3],
    pub dilation: [usize; 3],
    /// The padding before the first element.
    pub padding: [usize; 3],
}

impl Window {
    /// Positions in the whole input batch.
    pub fn input_pixels(&self) -> usize {
        self.batch * self.input.iter().product::<usize>()
    }

    /// Positions in the whole output batch.
    pub fn output_pixels(&self) -> usize {
        self.batch * self.output.iter().product::<usize>()
    }

    pub fn taps(&self) -> usize {
        self.size.iter().product()
    }

    /// The taps along `axis` that fall inside the input at this output position.
    #[inline(always)]
    pub(crate) fn taps_inside(&self, axis: usize, position: usize) -> Range<usize> {
        let (start, padding) = (position * self.stride[axis], self.padding[axis]);
        let (before, until) = (padding.saturating_sub(start), (padding + self.input[axis]).saturating_sub(start));
        match self.dilation[axis] {
            1 => before..until.min(self.size[axis]),
            dilation => before.div_ceil(dilation)..until.div_ceil(dilation).min(self.size[axis]),
        }
    }

    /// The output positions along the width at which no tap of that axis is padding.
    pub(crate) fn whole_columns(&self) -> Range<usize> {
        let (width, is_whole) = (self.output[2], |x: &usize| self.taps_inside(2, *x).len() == self.size[2]);
        (0..width).find(is_whole).unwrap_or(width)..(0..width).rfind(is_whole).map_or(width, |x| x + 1)
    }

    /// The input position along `axis` of a tap that is inside.
    #[inline(always)]
    pub(crate) fn source(&self, axis: usize, position: usize, tap: usize) -> usize {
        position * self.stride[axis] + tap * self.dilation[axis] - self.padding[axis]
    }

    /// Calls `visit(tap, input_pixel)` in order for the taps that fall inside the input at output `position`,
    /// which is (image, depth, height, width). Both numbers are row-major, and the pixel counts the batch.
    #[inline(always)]
    pub fn for_each_tap(&self, [image, z, y, x]: [usize; 4], mut visit: impl FnMut(usize, usize)) {
        let (rows, columns) = (self.taps_inside(1, y), self.taps_inside(2, x));
        for tap_z in self.taps_inside(0, z) {
            let plane = image * self.input[0] + self.source(0, z, tap_z);
            for tap_y in rows.clone() {
                let row = plane * self.input[1] + self.source(1, y, tap_y);
                for tap_x in columns.clone() {
                    let tap = (tap_z * self.size[1] + tap_y) * self.size[2] + tap_x;
                    visit(tap, row * self.input[2] + self.source(2, x, tap_x));
                }
            }
        }
    }

    /// The output positions in order, from the one numbered `first` on.
    pub fn positions(&self, first: usize) -> impl Iterator<Item = [usize; 4]> + use<> {
        Positions::new(self.output, first).take(self.output_pixels() - first)
    }

    /// The same window on a single image.
    pub(crate) fn one_image(&self) -> Self {
        Self { batch: 1, ..*self }
    }

    /// The window over whole lines: its taps and pixels count lines of the filter and of the input.
    pub(crate) fn one_column(&self) -> Self {
        let mut window = *self;
        (window.input[2], window.output[2], window.size[2], window.padding[2]) = (1, 1, 1, 0);
        window
    }

    /// The extent of input, padding included, that the windows cover.
    pub(crate) fn reach(&self) -> [usize; 3] {
        std::array::from_fn(|i| (self.output[i] - 1) * self.stride[i] + (self.size[i] - 1) * self.dilation[i] + 1)
    }

    pub(crate) fn is_padded(&self) -> bool {
        self.padding != [0; 3] || self.reach().iter().zip(self.input).any(|(&reach, input)| reach > input)
    }
}

/// Counts through (image, depth, height, width) without end, and without dividing at each step.
pub(crate) struct Positions {
    extent: [usize; 3],
    next: [usize; 4],
}

impl Positions {
    #[inline(always)]
    pub(crate) fn new(extent: [usize; 3], first: usize) -> Self {
        let [depth, height, width] = extent.map(|n| n.max(1));
        let (row, plane) = (first / width, first / width / height);
        Self { extent, next: [plane / depth, plane % depth, row % height, first % width] }
    }

    /// Passes over `count` positions, which are all in one row.
    #[inline(always)]
    pub(crate) fn skip_in_row(&mut self, count: usize) {
        if count > 0 {
            self.next[3] += count - 1;
            self.next();
        }
    }
}

impl Iterator for Positions {
    type Item = [usize; 4];

    #[inline(always)]
    fn next(&mut self) -> Option<[usize; 4]> {
        let position = self.next;
        for axis in (0..4).rev() {
            self.next[axis] += 1;
            if axis == 0 || self.next[axis] < self.extent[axis - 1] {
                break;
            }
            self.next[axis] = 0;
        }
        Some(position)
    }
}
