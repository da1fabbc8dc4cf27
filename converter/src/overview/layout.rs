//! Placing boxes in rows, so that edges point down.

use std::collections::BTreeSet;

pub(super) const BOX_HEIGHT: f32 = 44.0;
const ROW_HEIGHT: f32 = 76.0;
const GAP: f32 = 20.0;
/// Room at the sides for the edges that pass by several rows.
pub(super) const MARGIN: f32 = 70.0;

pub(super) struct Layout {
    /// The middle of each box's top side.
    pub places: Vec<(f32, f32)>,
    pub rows: Vec<usize>,
    pub width: f32,
    pub height: f32,
}

/// Boxes come in an order in which most edges lead forward; the others, which close cycles, place nothing.
pub(super) fn place(widths: &[f32], edges: &BTreeSet<(usize, usize)>) -> Layout {
    let mut sources = vec![Vec::new(); widths.len()];
    let mut rows = vec![0; widths.len()];
    let forward = || edges.iter().filter(|(from, to)| from < to);
    for &(from, to) in forward() {
        rows[to] = rows[to].max(rows[from] + 1);
        sources[to].push(from);
    }
    // A box without sources sits just above its first user, not at the very top.
    let mut first_use = vec![None; widths.len()];
    forward().for_each(|&(from, to)| first_use[from] = Some(first_use[from].unwrap_or(usize::MAX).min(rows[to])));
    for (at, row) in first_use.into_iter().enumerate().filter(|(at, _)| sources[*at].is_empty()) {
        rows[at] = row.map_or(0, |row| row - 1);
    }

    let mut members = vec![Vec::new(); rows.iter().max().map_or(0, |last| last + 1)];
    rows.iter().enumerate().for_each(|(at, &row)| members[row].push(at));
    let span = |row: &[usize]| row.iter().map(|&at| widths[at] + GAP).sum::<f32>() - GAP;
    let width = members.iter().map(|row| span(row)).fold(0.0, f32::max) + 2.0 * MARGIN;
    let mut places = vec![(0.0, 0.0); widths.len()];
    for (number, row) in members.iter_mut().enumerate() {
        let pull = |at: usize| match sources[at].len() {
            0 => width,
            count => sources[at].iter().map(|&source| places[source].0).sum::<f32>() / count as f32,
        };
        row.sort_by(|&a, &b| pull(a).total_cmp(&pull(b)));
        let mut left = (width - span(row)) / 2.0;
        for &at in row.iter() {
            places[at] = (left + widths[at] / 2.0, GAP + number as f32 * ROW_HEIGHT);
            left += widths[at] + GAP;
        }
    }
    Layout { places, rows, width, height: members.len() as f32 * ROW_HEIGHT + GAP }
}
