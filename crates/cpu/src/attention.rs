//! Attention, one head and a few queries at a time, so that the scores never leave the cache.

use crate::pool::Disjoint;
use crate::simd::widest;
use crate::{Epilogue, Matrix, Packed, Pool, math, matmul};

/// Queries at a time.
const QUERIES: usize = 48;

/// `softmax(queries * keys * scale + mask) * values`.
pub struct Head<'a> {
    pub queries: Matrix<'a>,
    /// A column for each key.
    pub keys: Matrix<'a>,
    pub values: Matrix<'a>,
    pub mask: Option<Matrix<'a>>,
}

/// Computes heads of one size. `out` is indexed by group, query, head within the group, and column.
pub fn attention(pool: &Pool, heads: &[Head], scale: f32, group_len: usize, out: &mut [f32]) {
    let Some(first) = heads.first() else { return };
    let (rows, keys, columns) = (first.queries.rows(), first.keys.columns(), first.values.columns());
    assert!(
        heads.len().is_multiple_of(group_len) && out.len() == heads.len() * rows * columns && keys > 0 && columns > 0
    );
    let (out, cost) =
        (Disjoint::new(out), rows.saturating_mul(keys).saturating_mul(first.keys.rows() + columns + 32) / 8);
    let (outer, inner) = if heads.len() >= pool.threads() { (pool, Pool::serial()) } else { (Pool::serial(), pool) };
    outer.for_each_range(heads.len(), cost, |own| {
        let [mut scores, mut mixed] = [keys, columns].map(|len| vec![0.0; QUERIES.min(rows) * len]);
        for (index, head) in own.clone().zip(&heads[own]) {
            let packed = [head.keys, head.values].map(|matrix| (rows > QUERIES).then(|| Packed::new(inner, matrix)));
            for first in (0..rows).step_by(QUERIES) {
                let own = first..rows.min(first + QUERIES);
                let (scores, mixed) = (&mut scores[..own.len() * keys], &mut mixed[..own.len() * columns]);
                let queries = head.queries.block(own.clone(), 0..head.queries.columns());
                matmul(
                    inner,
                    queries,
                    packed[0].as_ref().map_or(head.keys.into(), Into::into),
                    &Epilogue::default(),
                    scores,
                );
                weigh(scores, keys, scale, head.mask.map(|mask| mask.block(own.clone(), 0..keys)));
                let values = packed[1].as_ref().map_or(head.values.into(), Into::into);
                matmul(inner, Matrix::new(scores, own.len(), keys), values, &Epilogue::default(), mixed);
                for (row, mixed) in own.zip(mixed.chunks(columns)) {
                    let start = ((index / group_len * rows + row) * group_len + index % group_len) * columns;
                    // SAFETY: each row of each head has a place of its own.
                    unsafe { out.slice(start..start + columns) }.copy_from_slice(mixed);
                }
            }
        }
    });
}

widest! {
    fn weigh(scores: &mut [f32], keys: usize, scale: f32, mask: Option<Matrix>) {
        for (row, scores) in scores.chunks_mut(keys).enumerate() {
            scores.iter_mut().for_each(|score| *score *= scale);
            if let Some(mask) = mask {
                match mask.row(row) {
                    Some(terms) => scores.iter_mut().zip(terms).for_each(|(score, term)| *score += term),
                    None => scores.iter_mut().enumerate().for_each(|(key, score)| *score += mask.get(row, key)),
                }
            }
            math::softmax(scores);
        }
    }
}
