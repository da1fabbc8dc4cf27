use super::*;
use crate::formula::{Function, Source, evaluate};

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
            evaluate(pool, &sources, &steps, &mut out);
            assert!(out.into_iter().eq(expected.clone()));
        });
    });
}
