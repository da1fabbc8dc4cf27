//! Maximum and average pooling and their gradients. Padding never takes part.

use num_traits::Float;

use crate::{Pool, Window};

pub(crate) trait Value: Float + Send + Sync {}
impl<T: Float + Send + Sync> Value for T {}

/// The channels of the data, after checking its lengths; `None` if there is nothing to do.
fn channels_of(window: &Window, input: usize, output: usize) -> Option<usize> {
    let channels = output.checked_div(window.output_pixels()).filter(|&channels| channels > 0)?;
    assert_eq!((input, output), (window.input_pixels() * channels, window.output_pixels() * channels), "{window:?}");
    Some(channels)
}

fn taps_inside<T: Value>(window: &Window, position: [usize; 4]) -> T {
    let count: usize = (0..3).map(|axis| window.taps_inside(axis, position[axis + 1]).len()).product();
    T::from(count).unwrap_or_else(T::infinity)
}

/// Folds each window into `start`, then lets `finish` adjust the pixel.
fn reduce<T: Value>(
    (pool, window): (&Pool, &Window),
    (input, out): (&[T], &mut [T]),
    start: T,
    fold: impl Fn(T, T) -> T + Sync,
    finish: impl Fn(&mut [T], [usize; 4]) + Sync,
) {
    let Some(channels) = channels_of(window, input.len(), out.len()) else { return };
    pool.for_each_rows(out, channels, (channels / 2 + 4).saturating_mul(window.taps()), |first, out| {
        out.fill(start);
        for (out, position) in out.chunks_mut(channels).zip(window.positions(first)) {
            window.for_each_tap(position, |_, pixel| {
                out.iter_mut().zip(&input[pixel * channels..]).for_each(|(y, &x)| *y = fold(*y, x));
            });
            finish(out, position);
        }
    });
}

pub(crate) fn max_pool<T: Value>(pool: &Pool, window: &Window, input: &[T], out: &mut [T]) {
    reduce((pool, window), (input, out), T::min_value(), |best, x| if x > best { x } else { best }, |_, _| {});
}

pub(crate) fn average_pool<T: Value>(pool: &Pool, window: &Window, input: &[T], out: &mut [T]) {
    let divide = |sums: &mut [T], position| {
        let count: T = taps_inside(window, position);
        sums.iter_mut().for_each(|sum| *sum = *sum / count);
    };
    reduce((pool, window), (input, out), T::zero(), |sum, x| sum + x, divide);
}

/// Calls `scatter(window, image, gradient, out)` for each image, with `out` zeroed.
fn scatter_images<T: Value>(
    pool: &Pool,
    window: &Window,
    gradient: &[T],
    out: &mut [T],
    scatter: impl Fn(&Window, usize, std::slice::Chunks<T>, &mut [T]) + Sync,
) {
    let Some(channels) = channels_of(window, out.len(), gradient.len()) else { return out.fill(T::zero()) };
    let one = window.one_image();
    let (image_len, gradient_len) = (one.input_pixels() * channels, one.output_pixels() * channels);
    pool.for_each_chunk(out, image_len, gradient_len.saturating_mul(one.taps()), |image, out| {
        out.fill(T::zero());
        scatter(&one, image * image_len, gradient[image * gradient_len..][..gradient_len].chunks(channels), out);
    });
}

pub(crate) fn max_pool_gradient<T: Value>(pool: &Pool, window: &Window, input: &[T], gradient: &[T], out: &mut [T]) {
    assert_eq!(input.len(), out.len());
    scatter_images(pool, window, gradient, out, |window, start, gradient, out| {
        let (mut best, mut winners, mut pixels) = (Vec::new(), Vec::new(), Vec::new());
        for (gradient, position) in gradient.zip(window.positions(0)) {
            let channels = gradient.len();
            best.clear();
            best.resize(channels, T::neg_infinity());
            winners.clear();
            winners.resize(channels, 0_u32);
            pixels.clear();
            window.for_each_tap(position, |_, pixel| {
                let (values, index) = (&input[start + pixel * channels..], pixels.len() as u32);
                for ((best, winner), &x) in best.iter_mut().zip(&mut winners).zip(values) {
                    *winner += (index - *winner) * u32::from(x > *best);
                    *best = if x > *best { x } else { *best };
                }
                pixels.push(pixel * channels);
            });
            for (index, &pixel) in pixels.iter().enumerate() {
                for ((sum, &winner), &share) in out[pixel..].iter_mut().zip(&winners).zip(gradient) {
                    *sum = *sum + if winner == index as u32 { share } else { T::zero() };
                }
            }
        }
    });
}

pub(crate) fn average_pool_gradient<T: Value>(pool: &Pool, window: &Window, gradient: &[T], out: &mut [T]) {
    scatter_images(pool, window, gradient, out, |window, _, gradient, out| {
        for (gradient, position) in gradient.zip(window.positions(0)) {
            let share = taps_inside::<T>(window, position).recip();
            window.for_each_tap(position, |_, pixel| {
                out[pixel * gradient.len()..].iter_mut().zip(gradient).for_each(|(sum, &g)| *sum = *sum + g * share);
            });
        }
    });
}
