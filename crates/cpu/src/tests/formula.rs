use super::*;
use crate::formula::{Function, RowFunction, Source, evaluate};

#[test]
fn sources_broadcast_across_blocks_and_threads() {
    check(40, [1..9_usize, 1..70, 1..400], |[outer, middle, inner]| {
        let len = outer * middle * inner;
        let [whole, row, column, start] = [len, inner, middle, len].map(|len| noise(len, len as u64));
        let broadcast = [(&whole[..], 1), (&row, 1), (&column, inner), (&[0.5], len)];
        let mut sources = broadcast.map(|(values, repeat)| Source::Values { values, repeat }).to_vec();
        sources.push(Source::Output);
        let steps =
            [(Function::Mul, [0, 1]), (Function::Sub, [5, 2]), (Function::Maximum, [4, 3]), (Function::Div, [6, 7])];
        let expected = (0..len).map(|i| (whole[i] * row[i % inner] - column[i / inner % middle]) / start[i].max(0.5));
        on_each_backend(|pool| {
            let mut out = start.clone();
            evaluate(pool, &sources, &steps, 1, &mut out);
            assert!(out.into_iter().eq(expected.clone()));
        });
    });
}

#[test]
fn parts_of_an_array_are_read_in_place() {
    check(40, [1..60_usize, 1..1500], |[rows, len]| {
        let whole = noise(rows * 3 * len, 1);
        let sources = [0, 2].map(|part| Source::Runs { values: &whole[part * len..], len, stride: 3 * len });
        let expected = whole.chunks(3 * len).flat_map(|row| (0..len).map(|i| row[i] - row[2 * len + i]));
        on_each_backend(|pool| {
            let out = written(rows * len, |out| evaluate(pool, &sources, &[(Function::Sub, [0, 1])], 1, out));
            assert!(out.into_iter().eq(expected.clone()));
        });
    });
}

#[test]
fn row_functions_and_what_follows_from_them() {
    check(60, [1..40_usize, 1..700], |[rows, len]| {
        let (x, gain) = (noise(rows * len, 1), noise(len, 2));
        let sources = [Source::Output, Source::Values { values: &gain, repeat: 1 }];
        let [sum, mean, max, softmax] =
            [RowFunction::Sum, RowFunction::Mean, RowFunction::Max, RowFunction::Softmax].map(Function::Row);
        let steps = [
            (mean, [0, 0]),
            (max, [0, 0]),
            (Function::SquaredDifference, [2, 3]),
            (Function::Mul, [4, 1]),
            (Function::Add, [5, 0]),
            (softmax, [6, 6]),
            (sum, [0, 0]),
            (Function::Add, [7, 8]),
        ];
        let row = |x: &[f64]| {
            let (sum, max) = (x.iter().sum::<f64>(), x.iter().copied().fold(f64::MIN, f64::max));
            let weight = |(x, &gain): (&f64, &f32)| ((sum / len as f64 - max).powi(2) * f64::from(gain) + x).exp();
            let total: f64 = x.iter().zip(&gain).map(weight).sum();
            x.iter().zip(&gain).map(|pair| weight(pair) / total + sum).collect::<Vec<_>>()
        };
        let expected: Vec<_> = widen(&x).chunks(len).flat_map(row).collect();
        assert_same_at_each_width(x.len(), |pool, out| {
            out.copy_from_slice(&x);
            evaluate(pool, &sources, &steps, len, out);
        });
        on_each_backend(|pool| {
            let mut out = x.clone();
            evaluate(pool, &sources, &steps, len, &mut out);
            assert_close(&out, &expected, len);
        });
    });
}
