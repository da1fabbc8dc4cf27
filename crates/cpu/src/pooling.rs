//! Maximum and average pooling and their gradients. Padding never takes part.

use num_traits::Float;

use crate::simd::{Elementwise, LINE, Vector, prefetch, widest};
use crate::window::Positions;
use crate::{Pool, Window, with_wide_vectors};

/// The most values that are fetched ahead for one window.
const MAX_FETCHED: usize = 1024;

pub(crate) trait Value: Float + Send + Sync {}
impl<T: Float + Send + Sync> Value for T {}

/// The channels of the data, after checking its lengths; `None` if there is nothing to do.
fn channels_of(window: &Window, input: usize, output: usize) -> Option<usize> {
    let channels = output.checked_div(window.output_pixels()).filter(|&channels| channels > 0)?;
    assert_eq!((input, output), (window.input_pixels() * channels, window.output_pixels() * channels), "{window:?}");
    Some(channels)
}

fn count<T: Value>(taps: usize) -> T {
    T::from(taps).unwrap_or_else(T::infinity)
}

/// Evaluates `$body` for runs of channels from `$first` on, whose constant length `N` keeps them in registers.
macro_rules! in_runs {
    ($channels:expr, |$first:ident| $body:expr) => {{
        let mut $first = 0;
        in_runs!(@each $channels, $first, $body, 32 8 1);
    }};
    (@each $channels:expr, $first:ident, $body:expr, $($len:literal)+) => {$(
        while $channels - $first >= $len {
            const N: usize = $len;
            $body;
            $first += N;
        }
    )+};
}
pub(crate) use in_runs;

#[inline(always)]
pub(crate) fn run_at<T: Copy, const N: usize>(values: &[T], start: usize) -> &[T; N] {
    values[start..start + N].first_chunk().expect("the slice has that length")
}

/// Calls `visit(at, shift, offsets)` for each of `count` output positions from `first` on. Its result is `at` values
/// after that of the first, and its input pixels are at `shift` plus each of `offsets`.
#[inline(always)]
fn for_each_window<T>(
    window: &Window,
    (input, channels): (&[T], usize),
    [first, count]: [usize; 2],
    mut visit: impl FnMut(usize, usize, &[usize]),
) {
    let (mut offsets, mut index) = (Vec::new(), 0);
    let (mut positions, whole) = (Positions::new(window.output, first), window.whole_columns());
    // The windows hop between lines, so the processor sees no stream to fetch ahead.
    let (per_window, line_len) = (input.len() / window.output_pixels(), window.input[2] * channels);
    let mut fetched = (first * per_window).wrapping_add(window.size[1].wrapping_mul(line_len)).wrapping_add(1024);
    while index < count
        && let Some(position @ [.., x]) = positions.next()
    {
        offsets.clear();
        window.for_each_tap(position, |_, pixel| offsets.push(pixel * channels));
        // Whole windows of a row differ by a shift alone.
        let alike = if whole.contains(&x) { (whole.end - x).min(count - index) } else { 1 };
        for i in 0..alike {
            for ahead in (0..per_window.min(MAX_FETCHED)).step_by(LINE) {
                prefetch(input.as_ptr().wrapping_add(fetched).wrapping_add(ahead).cast());
            }
            fetched = fetched.wrapping_add(per_window);
            visit((index + i) * channels, i * window.stride[2] * channels, &offsets);
        }
        positions.skip_in_row(alike - 1);
        index += alike;
    }
}

/// Folds each window into `start`, then lets `finish` adjust the result by the count of its taps.
fn reduce<T: Value>(
    (pool, window): (&Pool, &Window),
    (input, out): (&[T], &mut [T]),
    start: T,
    fold: impl Fn(T, T) -> T + Sync,
    finish: impl Fn(T, T) -> T + Sync,
) {
    let Some(channels) = channels_of(window, input.len(), out.len()) else { return };
    pool.for_each_rows(out, channels, (channels / 4 + 4).saturating_mul(window.taps()), |first, out| {
        with_wide_vectors(
            #[inline(always)]
            || {
                for_each_window(
                    window,
                    (input, channels),
                    [first, out.len() / channels],
                    #[inline(always)]
                    |at, shift, pixels| {
                        let taps = count(pixels.len());
                        in_runs!(channels, |channel| {
                            let mut totals = [start; N];
                            for pixel in pixels {
                                let values = run_at::<T, N>(input, shift + pixel + channel);
                                (0..N).for_each(|i| totals[i] = fold(totals[i], values[i]));
                            }
                            out[at + channel..][..N]
                                .iter_mut()
                                .zip(totals)
                                .for_each(|(y, total)| *y = finish(total, taps));
                        });
                    },
                );
            },
        );
    });
}

pub(crate) fn max_pool<T: Value>(pool: &Pool, window: &Window, input: &[T], out: &mut [T]) {
    reduce((pool, window), (input, out), T::min_value(), |best, x| if x > best { x } else { best }, |best, _| best);
}

pub(crate) fn average_pool<T: Value>(pool: &Pool, window: &Window, input: &[T], out: &mut [T]) {
    reduce((pool, window), (input, out), T::zero(), |sum, x| sum + x, |sum, taps| sum / taps);
}

/// Calls `scatter(pixels, input, gradient, out)` for each window, where `pixels` are offsets into `out`, zeroed at
/// first, and into `input`, which may be empty.
fn scatter_windows<T: Value>(
    pool: &Pool,
    window: &Window,
    [input, gradient]: [&[T]; 2],
    out: &mut [T],
    scatter: impl Fn(&[usize], &[T], &[T], &mut [T]) + Sync,
) {
    let Some(channels) = channels_of(window, out.len(), gradient.len()) else { return out.fill(T::zero()) };
    let one = window.one_image();
    let (image_len, gradient_len) = (one.input_pixels() * channels, one.output_pixels() * channels);
    pool.for_each_chunk(out, image_len, gradient_len.saturating_mul(one.taps()), |image, out| {
        out.fill(T::zero());
        let input = input.get(image * image_len..(image + 1) * image_len).unwrap_or_default();
        for_each_window(&one, (input, channels), [0, one.output_pixels()], |at, shift, pixels| {
            let gradient = &gradient[image * gradient_len + at..][..channels];
            scatter(pixels, input.get(shift..).unwrap_or_default(), gradient, &mut out[shift..]);
        });
    });
}

pub(crate) fn max_pool_gradient<T: Value>(pool: &Pool, window: &Window, input: &[T], gradient: &[T], out: &mut [T]) {
    assert_eq!(input.len(), out.len());
    scatter_windows(pool, window, [input, gradient], out, |pixels, input, gradient, out| {
        route(pixels, input, gradient, 0, out);
    });
}

pub(crate) fn max_pool_gradient_f32(pool: &Pool, window: &Window, input: &[f32], gradient: &[f32], out: &mut [f32]) {
    // The vectors number the taps in floats.
    if window.taps() > 1 << f32::MANTISSA_DIGITS {
        return max_pool_gradient(pool, window, input, gradient, out);
    }
    assert_eq!(input.len(), out.len());
    scatter_windows(pool, window, [input, gradient], out, route_vectors);
}

/// Adds the gradient of each channel from `first` on to the first of the `pixels` whose input is largest. As in
/// TensorFlow, a NaN wins at the first pixel and nowhere else.
fn route<T: Value>(pixels: &[usize], input: &[T], gradient: &[T], first: usize, out: &mut [T]) {
    let Some(&start) = pixels.first() else { return };
    for channel in first..gradient.len() {
        let better = |best: (T, usize), &pixel: &usize| match input[pixel + channel] {
            value if value > best.0 => (value, pixel),
            _ => best,
        };
        let winner = pixels.iter().fold((input[start + channel], start), better).1 + channel;
        out[winner] = out[winner] + gradient[channel];
    }
}

widest! {
    fn route_vectors(pixels: &[usize], input: &[f32], gradient: &[f32], out: &mut [f32])
    if (gradient.len().is_multiple_of(LINE)) {
        let Some(&start) = pixels.first() else { return };
        let (whole, one) = (gradient.len() - gradient.len() % V::WIDTH, V::splat(1.0));
        for channel in (0..whole).step_by(V::WIDTH) {
            let (mut best, mut winner, mut tap) = (V::load(&input[start + channel..]), V::zero(), V::zero());
            for pixel in pixels {
                let value = V::load(&input[pixel + channel..]);
                (winner, best, tap) = (best.if_below(value, tap, winner), best.at_least(value), tap + one);
            }
            let share = V::load(&gradient[channel..]);
            for pixel in pixels {
                let sums = &mut out[pixel + channel..];
                (V::load(sums) + winner.abs().if_below(one, share, V::zero())).store(sums);
                winner = winner - one;
            }
        }
        if whole < gradient.len() {
            route(pixels, input, gradient, whole, out);
        }
    }
}

pub(crate) fn average_pool_gradient<T: Value>(pool: &Pool, window: &Window, gradient: &[T], out: &mut [T]) {
    scatter_windows(pool, window, [&[], gradient], out, |pixels, _, gradient, out| {
        let share = count::<T>(pixels.len()).recip();
        for &pixel in pixels {
            out[pixel..].iter_mut().zip(gradient).for_each(|(sum, &g)| *sum = *sum + g * share);
        }
    });
}
