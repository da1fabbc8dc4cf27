use super::*;
use crate::{Matrix, Packed, Real, matmul};

/// Row-major, column-major, or with gaps along both axes.
fn strides(layout: u8, [rows, columns]: [usize; 2]) -> [usize; 2] {
    match layout {
        0 => [columns, 1],
        1 => [1, rows],
        _ => [2 * columns + 3, 2],
    }
}

fn check_product([m, k, n]: [usize; 3], layouts: [u8; 2], extras: Extras) {
    let (a, b) = (noise(m * (2 * k + 3), 1), noise(k * (2 * n + 3), 2));
    let (a_strides, b_strides) = (strides(layouts[0], [m, k]), strides(layouts[1], [k, n]));
    let (wide_a, wide_b) = (widen(&a), widen(&b));
    let expected = written(m * n, |out| {
        f64::matmul(
            Pool::serial(),
            Matrix::strided(&wide_a, [m, k], a_strides),
            Matrix::strided(&wide_b, [k, n], b_strides),
            out,
        );
    });
    let (a, b) = (Matrix::strided(&a, [m, k], a_strides), Matrix::strided(&b, [k, n], b_strides));
    on_each_backend(|pool| {
        let packed = Packed::new(pool, b);
        check_epilogue(&expected, [n, k], extras, |epilogue, out| {
            matmul(pool, a, b.into(), epilogue, out);
            let in_place = epilogue.residual.filter(|_| Epilogue::can_add_output([m, k, n]));
            let mut again = in_place.map_or(vec![f32::NAN; out.len()], <[f32]>::to_vec);
            let residual = epilogue.residual.filter(|_| in_place.is_none());
            let epilogue = Epilogue { residual, adds_output: in_place.is_some(), ..*epilogue };
            matmul(Pool::serial(), a, (&packed).into(), &epilogue, &mut again);
            // A single column is summed in an order of its own.
            if n == 1 { assert_close(&again, &widen(out), k) } else { assert!(again == out) }
        });
    });
}

#[test]
fn small_products_of_every_layout() {
    check(900, ([0..20_usize, 0..40, 0..120], [0..3_u8, 0..3], extras()), |(shape, layouts, extras)| {
        check_product(shape, layouts, extras);
    });
}

#[test]
fn shallow_products() {
    check(100, ([1..70_usize, 1..6, 14..150], [0..3_u8, 0..3], extras()), |(shape, layouts, extras)| {
        check_product(shape, layouts, extras);
    });
}

#[test]
fn large_and_skinny_products() {
    let side = || prop_oneof![1..3_usize, 3..14_usize, (1..60_usize).prop_map(|n| 8 * n), 200..800_usize];
    check(80, ([side(), side(), side()], [0..2_u8, 0..2], extras()), |(shape, layouts, extras)| {
        check_product(shape, layouts, extras);
    });
}

#[test]
fn few_rows_by_a_wide_matrix() {
    check(20, ([1..14_usize, 1..560, 1000..1100], 0..3_u8, extras()), |(shape, layout, extras)| {
        check_product(shape, [layout, 0], extras);
    });
}

#[test]
fn a_product_in_two_parts_has_the_same_bits() {
    let depth = prop_oneof![1..40_usize, 500..1600_usize];
    check(120, ([1..20_usize, 1..70], depth, 1..=8_usize, extras()), |([m, n], k, eighths, extras)| {
        let (a, b) = (noise(m * k, 1), noise(k * n, 2));
        let expected = written(m * n, |out| {
            f64::matmul(Pool::serial(), Matrix::new(&widen(&a), m, k), Matrix::new(&widen(&b), k, n), out);
        });
        let (a, known) = (Matrix::new(&a, m, k), (k * eighths).div_ceil(8));
        on_each_backend(|pool| {
            let packed = Packed::new(pool, Matrix::new(&b, k, n));
            let early = packed.early_depth(known);
            assert!(early <= known && 2 * early >= known);
            check_epilogue(&expected, [n, k], extras, |epilogue, out| {
                packed.begin(pool, a.block(0..m, 0..early), out);
                packed.finish(pool, a, early, epilogue, out);
                assert!(*out == written(m * n, |whole| matmul(pool, a, (&packed).into(), epilogue, whole)));
            });
        });
    });
}

#[test]
fn the_double_precision_product_is_the_definition() {
    let (a, b) = ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [1.0, 0.0, -1.0, 2.0, 1.0, 0.5]);
    let product =
        written(4, |out| f64::matmul(Pool::serial(), Matrix::new(&a, 2, 3), Matrix::new(&b, 2, 3).transposed(), out));
    assert_eq!(product, [-2.0, 5.5, -2.0, 16.0]);
}

#[test]
fn relu_keeps_nan() {
    let epilogue = Epilogue { activation: Activation::Relu, ..Epilogue::default() };
    let mut out = [0.0; 19];
    matmul(Pool::serial(), Matrix::new(&[f32::NAN], 1, 1), Matrix::new(&[1.0; 19], 1, 19).into(), &epilogue, &mut out);
    assert!(out.iter().all(|y| y.is_nan()));
}
