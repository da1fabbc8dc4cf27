//! Prints the best rate of each kernel on one core, at shapes from common networks.
//!
//! `cargo run --release -p tensorferry-cpu --example kernels`

use std::time::{Duration, Instant};

use tensorferry_cpu::{Conv, Epilogue, Matrix, Packed, PackedFilter, Pool, Real, Window, matmul};

fn values(len: usize) -> Vec<f32> {
    (0..len).map(|i| (i % 17) as f32 / 16.0 - 0.5).collect()
}

/// Billions of the direct method's operations a second.
fn rate(multiplications: usize, mut kernel: impl FnMut()) -> f64 {
    let (start, mut best) = (Instant::now(), Duration::MAX);
    while start.elapsed() < Duration::from_millis(40) {
        let call = Instant::now();
        kernel();
        best = best.min(call.elapsed());
    }
    2e-9 * multiplications as f64 / best.as_secs_f64()
}

fn product([rows, depth, columns]: [usize; 3]) {
    let (a, b, mut out) = (values(rows * depth), values(depth * columns), values(rows * columns));
    let (lhs, rhs) = (Matrix::new(&a, rows, depth), Matrix::new(&b, depth, columns));
    let packed = Packed::new(Pool::serial(), rhs);
    let flipped = [Matrix::new(&a, depth, rows).transposed(), Matrix::new(&b, columns, depth).transposed()];
    let forms = [(lhs, (&packed).into()), (lhs, rhs.into()), (flipped[0], rhs.into()), (lhs, flipped[1].into())];
    let rates = forms.map(|(lhs, rhs)| {
        rate(rows * depth * columns, || matmul(Pool::serial(), lhs, rhs, &Epilogue::default(), &mut out))
    });
    println!("{:28}{rates:6.1?}", format!("{rows} x {depth} x {columns}"));
}

fn convolution([batch, side, size, stride, in_channels, out_channels, groups]: [usize; 7]) {
    let window = Window {
        batch,
        input: [1, side, side],
        output: [1, side / stride, side / stride],
        size: [1, size, size],
        stride: [1, stride, stride],
        dilation: [1; 3],
        padding: [0, size / 2, size / 2],
    };
    let (conv, pool) = (Conv { window, in_channels, out_channels, groups }, Pool::serial());
    let [input, filter, output] = [conv.input_len(), conv.filter_len(), conv.output_len()].map(values);
    let [mut of_input, mut of_filter, mut out] = [&input, &filter, &output].map(Vec::clone);
    let (packed, work) = (PackedFilter::new(pool, &conv, &filter), window.output_pixels() * filter.len());
    let pooled: Vec<_> = (0_u64..).zip(&output).map(|(i, &x)| if i * i % 1009 % 5 == 0 { x } else { 0.0 }).collect();
    let rates = [
        rate(work, || {
            if !conv.run_packed(pool, &input, &packed, &Epilogue::default(), &mut out) {
                f32::conv(pool, &conv, &input, &filter, &mut out);
            }
        }),
        rate(work, || f32::conv(pool, &conv, &input, &filter, &mut out)),
        rate(work, || f32::conv_input_gradient(pool, &conv, &output, &filter, &mut of_input)),
        rate(work, || f32::conv_filter_gradient(pool, &conv, &input, &output, &mut of_filter)),
        rate(work, || f32::conv_input_gradient(pool, &conv, &pooled, &filter, &mut of_input)),
        rate(work, || f32::conv_filter_gradient(pool, &conv, &input, &pooled, &mut of_filter)),
    ];
    let kind = if groups > 1 { " dw" } else { "" };
    println!("{:28}{rates:6.1?}", format!("{batch}x{side}² {size}/{stride} {in_channels}>{out_channels}{kind}"));
}

fn main() {
    println!("products, GFLOP/s: packed, plain, left transposed, right transposed");
    let products = [
        [128, 768, 3072],
        [128, 3072, 768],
        [128, 64, 128],
        [16, 512, 1024],
        [512, 16, 1024],
        [64, 3136, 1024],
        [64, 64, 64],
        [64, 64, 1],
        [1, 2048, 1000],
        [3136, 64, 256],
        [49, 2048, 512],
        [12544, 16, 96],
        [3136, 144, 24],
    ];
    products.into_iter().for_each(product);
    println!("convolutions, GFLOP/s: packed, plain, input gradient, filter gradient, both again behind a pool");
    let convolutions = [
        [1, 224, 7, 2, 3, 64, 1],
        [1, 224, 3, 2, 3, 32, 1],
        [1, 56, 3, 1, 64, 64, 1],
        [1, 28, 3, 1, 128, 128, 1],
        [1, 14, 3, 1, 256, 256, 1],
        [1, 7, 3, 1, 512, 512, 1],
        [1, 56, 3, 2, 64, 64, 1],
        [1, 35, 5, 1, 48, 64, 1],
        [16, 28, 5, 1, 1, 32, 1],
        [16, 14, 5, 1, 32, 64, 1],
        [16, 32, 3, 1, 16, 16, 1],
        [16, 32, 3, 1, 64, 64, 1],
        [16, 8, 3, 1, 256, 256, 1],
        [1, 56, 3, 1, 144, 144, 144],
        [1, 112, 3, 2, 96, 96, 96],
        [1, 14, 3, 1, 576, 576, 576],
        [1, 7, 3, 1, 960, 960, 960],
    ];
    convolutions.into_iter().for_each(convolution);
}
