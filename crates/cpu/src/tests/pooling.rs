use super::*;
use crate::Real;

/// The indices of the input in each output's window, found by testing every input position.
fn members(window: &Window, channels: usize) -> Vec<Vec<usize>> {
    let inputs: Vec<_> = Window { output: window.input, ..*window }.positions(0).collect();
    let covers = |o: [usize; 4], i: [usize; 4]| {
        let hits =
            |a: usize, tap| o[a + 1] * window.stride[a] + tap * window.dilation[a] == i[a + 1] + window.padding[a];
        o[0] == i[0] && (0..3).all(|a| (0..window.size[a]).any(|tap| hits(a, tap)))
    };
    let of_position = |o| {
        let pixels: Vec<_> = (0..inputs.len()).filter(|&i| covers(o, inputs[i])).collect();
        (0..channels).map(move |channel| pixels.iter().map(|pixel| pixel * channels + channel).collect())
    };
    window.positions(0).flat_map(of_position).collect()
}

#[test]
fn pools_and_their_gradients() {
    check(100, (windows(), prop_oneof![3 => 1..40_usize, 1 => Just(32)]), |(window, channels)| {
        let (pool, members) = (Pool::new(3), members(&window, channels));
        // Rounding makes ties, which go to the first.
        let input: Vec<_> = noise(window.input_pixels() * channels, 1).iter().map(|x| (x * 4.0).round()).collect();
        let gradient = noise(members.len(), 2);
        let (mut maxima, mut means) = (Vec::new(), Vec::new());
        let (mut of_max, mut of_mean) = (vec![0.0; input.len()], vec![0.0; input.len()]);
        for (members, &share) in members.iter().zip(&widen(&gradient)) {
            let best = members.iter().map(|&i| input[i]).fold(f32::MIN, f32::max);
            maxima.push(best);
            means.push(members.iter().map(|&i| f64::from(input[i])).sum::<f64>() / members.len() as f64);
            members.iter().find(|&&i| input[i] == best).into_iter().for_each(|&i| of_max[i] += share);
            members.iter().for_each(|&i| of_mean[i] += share / members.len() as f64);
        }
        assert_eq!(written(members.len(), |out| f32::max_pool(&pool, &window, &input, out)), maxima);
        assert_close(&written(members.len(), |out| f32::average_pool(&pool, &window, &input, out)), &means, 1);
        let actual = written(input.len(), |out| f32::max_pool_gradient(&pool, &window, &input, &gradient, out));
        assert_close(&actual, &of_max, window.taps());
        let actual = written(input.len(), |out| f32::average_pool_gradient(&pool, &window, &gradient, out));
        assert_close(&actual, &of_mean, window.taps());
    });
}

#[test]
fn sums_over_channels() {
    check(30, (0..9000_usize, 1..50_usize), |(rows, channels)| {
        let (pool, values, centre) = (Pool::new(3), noise(rows * channels, 1), noise(channels, 2));
        let (sums, squares) = (
            f32::channel_sums(&pool, &values, channels),
            f32::centred_products(&pool, (&values, &centre), (&values, &centre)),
        );
        for channel in 0..channels {
            let column = || values.iter().skip(channel).step_by(channels).map(|&x| f64::from(x));
            let square: f64 = column().map(|x| (x - f64::from(centre[channel])).powi(2)).sum();
            assert!((sums[channel] - column().sum::<f64>()).abs() < 1e-4);
            assert!((squares[channel] - square).abs() <= 1e-6 * square);
        }
    });
}

#[test]
fn a_nan_takes_the_gradient_at_the_first_tap_only() {
    let (size, ones) = ([1, 2, 2], [1; 3]);
    let window = Window { batch: 1, input: size, output: ones, size, stride: ones, dilation: ones, padding: [0; 3] };
    for (pixels, winner) in [([f32::NAN, 1.0, 3.0, 2.0], 0), ([1.0, f32::NAN, 3.0, 2.0], 2)] {
        for channels in [1, 11, 16] {
            let input: Vec<_> = pixels.iter().flat_map(|&x| vec![x; channels]).collect();
            let gradient = vec![1.0; channels];
            let out =
                written(input.len(), |out| f32::max_pool_gradient(Pool::serial(), &window, &input, &gradient, out));
            assert!(out.iter().enumerate().all(|(i, &x)| x == f32::from(i / channels == winner)));
        }
    }
}
