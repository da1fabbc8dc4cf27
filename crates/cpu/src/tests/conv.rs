use super::*;
use crate::{Conv, PackedFilter, Real};

fn convs() -> impl Strategy<Value = Conv> {
    let channels = prop_oneof![
        3 => (Just(1), 1..50_usize, 1..70_usize),
        1 => (2..4_usize, 2..20_usize, 1..20_usize),
        2 => (2..45_usize, Just(1), 1..3_usize),
    ];
    (windows(), channels).prop_map(|(window, (groups, inputs, outputs))| Conv {
        window,
        in_channels: groups * inputs,
        out_channels: groups * outputs,
        groups,
    })
}

fn square(size: usize, [batch, height, width]: [usize; 3], padding: usize, channels: [usize; 2]) -> Conv {
    let window = Window {
        batch,
        input: [1, height, width],
        output: [1, height + 2 * padding + 1 - size, width + 2 * padding + 1 - size],
        size: [1, size, size],
        stride: [1; 3],
        dilation: [1; 3],
        padding: [0, padding, padding],
    };
    Conv { window, in_channels: channels[0], out_channels: channels[1], groups: 1 }
}

/// Winograd's method rounds five times worse, as a sum of 25 times as many terms would.
fn slack(conv: &Conv) -> usize {
    if crate::conv::uses_winograd(conv) { 25 } else { 1 }
}

fn check_forward(conv: &Conv, input: &[f32], extras: Extras) {
    let filter = noise(conv.filter_len(), 2);
    let expected =
        written(conv.output_len(), |out| f64::conv(Pool::serial(), conv, &widen(input), &widen(&filter), out));
    let sizes = [conv.out_channels, conv.filter_len() / conv.out_channels * slack(conv)];
    assert_same_at_each_width(expected.len(), |pool, out| f32::conv(pool, conv, input, &filter, out));
    on_each_backend(|pool| {
        let packed = PackedFilter::new(pool, conv, &filter);
        check_epilogue(&expected, sizes, extras, |epilogue, out| {
            conv.run(pool, input, &filter, epilogue, out);
            let mut again = vec![0.0; out.len()];
            assert!(!conv.run_packed(pool, input, &packed, epilogue, &mut again) || again == out);
        });
    });
}

fn check_gradients(conv: &Conv) {
    let [input, filter, gradient] =
        [conv.input_len(), conv.filter_len(), conv.output_len()].map(|len| noise(len, len as u64));
    check_gradients_from(conv, &input, &filter, &gradient);
}

fn check_gradients_from(conv: &Conv, input: &[f32], filter: &[f32], gradient: &[f32]) {
    let [wide_input, wide_filter, wide_gradient] = [input, filter, gradient].map(widen);
    let serial = Pool::serial();
    let output = written(gradient.len(), |out| f64::conv(serial, conv, &wide_input, &wide_filter, out));
    let of_input =
        written(input.len(), |out| f64::conv_input_gradient(serial, conv, &wide_gradient, &wide_filter, out));
    let of_filter =
        written(filter.len(), |out| f64::conv_filter_gradient(serial, conv, &wide_input, &wide_gradient, out));
    // The convolution is linear in each operand, so the references must be its adjoints.
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    assert!((dot(&output, &wide_gradient) - dot(&of_input, &wide_input)).abs() < 1e-8);
    assert!((dot(&output, &wide_gradient) - dot(&of_filter, &wide_filter)).abs() < 1e-8);
    assert_same_at_each_width(input.len(), |pool, out| f32::conv_input_gradient(pool, conv, gradient, filter, out));
    assert_same_at_each_width(filter.len(), |pool, out| f32::conv_filter_gradient(pool, conv, input, gradient, out));
    on_each_backend(|pool| {
        let actual = written(input.len(), |out| f32::conv_input_gradient(pool, conv, gradient, filter, out));
        assert_close(&actual, &of_input, conv.window.taps() * conv.out_channels * slack(conv));
        let actual = written(filter.len(), |out| f32::conv_filter_gradient(pool, conv, input, gradient, out));
        assert_close(&actual, &of_filter, conv.window.output_pixels());
    });
}

#[test]
fn convolutions_of_every_geometry() {
    check(300, (convs(), extras()), |(conv, extras)| check_forward(&conv, &noise(conv.input_len(), 1), extras));
}

#[test]
fn gradients_of_every_geometry() {
    check(200, convs(), |conv| check_gradients(&conv));
}

#[test]
fn depthwise_convolutions_of_common_windows() {
    let size = prop_oneof![Just(3), Just(5)];
    let strategy = (size, [1..3_usize, 5..12, 5..40], 0..3_usize, 1..3_usize, 8..40_usize, extras());
    check(100, strategy, |(size, input, padding, stride, channels, extras)| {
        let mut conv = Conv { groups: channels, ..square(size, input, padding, [channels; 2]) };
        (conv.window.stride, conv.window.output) =
            ([1, stride, stride], conv.window.output.map(|n| n.div_ceil(stride)));
        check_forward(&conv, &noise(conv.input_len(), 1), extras);
    });
}

#[test]
fn wide_convolutions() {
    let channels = || (4..14_usize).prop_map(|n| 8 * n);
    let size = prop_oneof![1 => Just(1), 3 => Just(3)];
    let strategy = (size, [1..3_usize, 3..34, 3..34], 0..2_usize, [channels(), channels()], extras());
    check(20, strategy, |(size, input, padding, channels, extras)| {
        let conv = square(size, input, padding, channels);
        check_forward(&conv, &noise(conv.input_len(), 1), extras);
        check_gradients(&conv);
    });
}

#[test]
fn winograd_convolutions() {
    let shapes = [
        ([1, 61, 67], 1, [32, 40]),
        ([3, 19, 22], 0, [56, 72]),
        ([1, 10, 10], 1, [200, 216]),
        ([1, 14, 14], 1, [256, 136]),
    ];
    for (input, padding, channels) in shapes {
        let conv = square(3, input, padding, channels);
        assert!(slack(&conv) > 1);
        check_gradients(&conv);
        check(3, extras(), |extras| check_forward(&conv, &noise(conv.input_len(), 1), extras));
    }
}

#[test]
fn winograd_input_gradient_of_a_larger_window() {
    for conv in [square(5, [3, 21, 18], 2, [32, 40]), square(5, [3, 27, 26], 0, [40, 32])] {
        assert!(crate::conv::uses_winograd(&conv));
        check_gradients(&conv);
    }
}

#[test]
fn an_infinity_stays_within_its_windows() {
    let conv = square(3, [1, 64, 64], 1, [32, 32]);
    let mut input = noise(conv.input_len(), 1);
    input[(5 * 64 + 5) * 32] = f32::INFINITY;
    check_forward(&conv, &input, Extras::default());
}

#[test]
fn a_huge_dilation_allocates_no_padding() {
    let mut conv = square(3, [1, 4, 4], 1, [2, 2]);
    (conv.window.dilation, conv.window.padding) = ([1, 1 << 24, 1 << 24], [0, 1 << 24, 1 << 24]);
    check_forward(&conv, &noise(conv.input_len(), 1), Extras::default());
    check_gradients(&conv);
}

/// Noise of which about one value in ten is left.
fn sparse_noise(len: usize) -> Vec<f32> {
    noise(len, 5).into_iter().zip(noise(len, 6)).map(|(value, lot)| if lot > 0.8 { value } else { 0.0 }).collect()
}

#[test]
fn gradients_that_are_mostly_zeros() {
    let strategy = (prop_oneof![Just(3), Just(5)], [10..40_usize, 10..40], 0..4_usize, 1..5_usize, 20..90_usize);
    check(16, strategy, |(size, [height, width], padding, slices, outputs)| {
        let channels = [16 * slices, outputs];
        let pixels = square(size, [1, height, width], padding, channels).window.output_pixels();
        let conv = square(size, [1024_usize.div_ceil(pixels), height, width], padding, channels);
        let gradient = sparse_noise(conv.output_len());
        assert!(crate::conv::skips_zeros(&conv, &gradient));
        check_gradients_from(&conv, &noise(conv.input_len(), 1), &noise(conv.filter_len(), 2), &gradient);
    });
}

#[test]
fn zeros_in_a_gradient_hide_no_nan() {
    let conv = square(3, [1, 34, 34], 0, [16, 16]);
    let (mut input, mut filter) = (noise(conv.input_len(), 1), noise(conv.filter_len(), 2));
    (input[(5 * 34 + 5) * 16], filter[0]) = (f32::INFINITY, f32::NAN);
    let gradient = vec![0.0; conv.output_len()];
    let of_filter =
        written(filter.len(), |out| f32::conv_filter_gradient(Pool::serial(), &conv, &input, &gradient, out));
    assert!(of_filter.iter().enumerate().all(|(i, x)| x.is_nan() == (i / 16 % 16 == 0)));
    let of_input = written(input.len(), |out| f32::conv_input_gradient(Pool::serial(), &conv, &gradient, &filter, out));
    assert!(of_input[0].is_nan() && of_input[1] == 0.0);
}

#[test]
fn a_small_filter_over_a_large_batch() {
    check_gradients(&square(5, [11, 28, 28], 2, [1, 20]));
}

#[test]
fn an_infinite_weight_meets_the_padding_of_the_input_and_nothing_else() {
    for (channels, groups) in [(4, 1), (16, 1), (32, 2), (16, 16)] {
        let conv = Conv { groups, ..square(3, [1, 35, 39], 1, [channels; 2]) };
        let (ones, mut filter) = (vec![1.0; conv.input_len()], vec![1.0; conv.filter_len()]);
        filter[0] = f32::INFINITY;
        let place = |i: usize| (i / channels / 39, i / channels % 39, i % channels);
        on_each_backend(|pool| {
            let mut out = written(ones.len(), |out| f32::conv(pool, &conv, &ones, &filter, out));
            let wide = written(ones.len(), |out| f64::conv(pool, &conv, &widen(&ones), &widen(&filter), out));
            let is_spoilt = |i| matches!(place(i), (0, _, 0) | (_, 0, 0));
            assert!((0..out.len()).all(|i| out[i].is_nan() == is_spoilt(i) && wide[i].is_nan() == is_spoilt(i)));
            let packed = PackedFilter::new(pool, &conv, &filter);
            assert!(!conv.run_packed(pool, &ones, &packed, &Epilogue::default(), &mut out));
            f32::conv_input_gradient(pool, &conv, &ones, &filter, &mut out);
            let is_reached = |i| matches!(place(i), (..34, ..38, 0));
            assert!((0..out.len()).all(|i| !out[i].is_nan() && out[i].is_infinite() == is_reached(i)));
        });
    }
}
