//! The greedy and the beam-search decoder.

use std::collections::HashMap;

use tensorferry_ops_api::prelude::*;

use super::{Logits, NEVER, log_add};

pub(super) fn register(registry: &mut Registry) {
    registry.pure("CTCGreedyDecoder", infer, greedy);
    registry.pure("CTCBeamSearchDecoder", infer, beam_search);
}

fn infer(cx: &mut Infer) -> Result<()> {
    let (paths, [_, batch, _]) = (cx.outputs().len() / 3, cx.input(0).dims_of_rank());
    for path in 0..paths {
        let labels = Dim::unknown();
        cx.set_shape(path, vec![labels.clone(), 2_usize.into()])?;
        cx.set_shape(paths + path, vec![labels])?;
        cx.set_shape(2 * paths + path, vec![2_usize.into()])?;
    }
    cx.set_shape(3 * paths, vec![batch, paths.into()])
}

/// A decoding and its score.
type Path = (Vec<usize>, f64);

/// A sparse tensor for each rank of path, then the scores. `decoded` holds the paths of each example.
fn outputs(decoded: &[Vec<Path>], paths: usize, dtype: DType) -> Result<Outputs> {
    let mut parts: [Vec<Tensor>; 3] = Default::default();
    for path in 0..paths {
        let (mut indices, mut values, mut longest) = (Vec::new(), Vec::new(), 0);
        for (example, (labels, _)) in decoded.iter().map(|paths| &paths[path]).enumerate() {
            indices.extend((0..labels.len()).flat_map(|position| [example as i64, position as i64]));
            values.extend(labels.iter().map(|&label| label as i64));
            longest = longest.max(labels.len());
        }
        parts[0].push(Tensor::from_vec([values.len(), 2], indices)?);
        parts[1].push(Tensor::vector(values));
        parts[2].push(Tensor::vector(vec![decoded.len() as i64, longest as i64]));
    }
    let scores: Vec<_> = decoded.iter().flatten().map(|(_, score)| *score).collect();
    Ok(parts.into_iter().flatten().chain([Tensor::from_f64s(dtype, [decoded.len(), paths], &scores)?]).collect())
}

fn greedy(cx: &mut Cpu) -> Result<Outputs> {
    let (logits, merge) = (Logits::new(cx.input(0), cx.input(1))?, cx.attr::<bool>("merge_repeated")?);
    let blank = normalize_axis(cx.attr("blank_index")?, logits.classes).context(|| "blank_index is not a class")?;
    let decode = |example| {
        let (mut labels, mut score) = (Vec::new(), 0.0);
        for step in logits.steps(example) {
            let best = (1..step.len()).fold(0, |best, class| if step[class] > step[best] { class } else { best });
            labels.push(best);
            score -= step[best];
        }
        if merge {
            labels.dedup();
        }
        labels.retain(|&label| label != blank);
        vec![(labels, score)]
    };
    outputs(&(0..logits.lengths.len()).map(decode).collect::<Vec<_>>(), 1, cx.input(0).dtype())
}

/// The log-probabilities of a prefix: of its alignments that end in a blank, in its last label, and of all.
#[derive(Clone, Copy)]
struct Odds {
    blank: f64,
    label: f64,
    total: f64,
}

impl Odds {
    const NONE: Self = Self { blank: NEVER, label: NEVER, total: NEVER };
}

struct Prefix {
    /// The prefix without its last label, and that label. The empty prefix has none.
    origin: Option<(usize, usize)>,
    before: Odds,
    now: Odds,
}

/// Prefix search. It prunes in the same order as TensorFlow's, since the order decides what a narrow beam finds.
struct Search {
    width: usize,
    prefixes: Vec<Prefix>,
    by_origin: HashMap<(usize, usize), usize>,
    /// The live prefixes, most likely first.
    beam: Vec<usize>,
}

impl Search {
    fn new(width: usize) -> Self {
        let empty = Prefix { origin: None, before: Odds::NONE, now: Odds { blank: 0.0, label: NEVER, total: 0.0 } };
        Self { width, prefixes: vec![empty], by_origin: HashMap::new(), beam: vec![0] }
    }

    /// The odds, a step ago, of the alignments of `parent` that `label` would lengthen rather than repeat.
    fn extensible(&self, parent: usize, label: usize) -> f64 {
        let Prefix { origin, before, .. } = self.prefixes[parent];
        if origin.is_some_and(|(_, last)| last == label) { before.blank } else { before.total }
    }

    fn admits(&self, total: f64) -> bool {
        total > NEVER && self.beam.get(self.width - 1).is_none_or(|&worst| total > self.prefixes[worst].now.total)
    }

    fn enter(&mut self, id: usize, now: Odds) {
        self.prefixes[id].now = now;
        self.beam.insert(self.beam.partition_point(|&other| self.prefixes[other].now.total >= now.total), id);
        if self.beam.len() > self.width {
            self.prefixes[self.beam.remove(self.width)].now = Odds::NONE;
        }
    }

    fn advance(&mut self, step: &[f64]) {
        let (previous, blank) = (std::mem::take(&mut self.beam), step.len() - 1);
        previous.iter().for_each(|&id| self.prefixes[id].before = self.prefixes[id].now);
        for &id in &previous {
            let Prefix { origin, before, .. } = self.prefixes[id];
            let label = origin.map_or(NEVER, |(parent, label)| {
                let fresh =
                    if self.prefixes[parent].now.total > NEVER { self.extensible(parent, label) } else { NEVER };
                log_add(before.label, fresh) + step[label]
            });
            let blank = before.total + step[blank];
            self.enter(id, Odds { blank, label, total: log_add(blank, label) });
        }
        for parent in previous {
            if self.admits(self.prefixes[parent].before.total) {
                (0..blank).for_each(|label| self.extend(parent, label, step[label]));
            }
        }
    }

    fn extend(&mut self, parent: usize, label: usize, emitted: f64) {
        let (known, total) = (self.by_origin.get(&(parent, label)).copied(), self.extensible(parent, label) + emitted);
        match known {
            Some(id) if self.prefixes[id].now.total > NEVER => {}
            Some(id) if !self.admits(total) => self.prefixes[id].before = Odds::NONE,
            None if !self.admits(total) => {}
            _ => {
                let id = known.unwrap_or_else(|| {
                    self.prefixes.push(Prefix { origin: Some((parent, label)), before: Odds::NONE, now: Odds::NONE });
                    self.by_origin.insert((parent, label), self.prefixes.len() - 1);
                    self.prefixes.len() - 1
                });
                self.enter(id, Odds { blank: NEVER, label: total, total });
            }
        }
    }

    fn path(&self, id: usize, merge: bool) -> Path {
        let origins = std::iter::successors(self.prefixes[id].origin, |&(parent, _)| self.prefixes[parent].origin);
        let mut labels: Vec<_> = origins.map(|(_, label)| label).collect();
        labels.reverse();
        if merge {
            labels.dedup();
        }
        (labels, self.prefixes[id].now.total)
    }
}

fn beam_search(cx: &mut Cpu) -> Result<Outputs> {
    let (logits, merge) = (Logits::new(cx.input(0), cx.input(1))?.normalised(), cx.attr("merge_repeated")?);
    let (width, paths): (usize, usize) = (cx.attr("beam_width")?, cx.attr("top_paths")?);
    ensure!((1..=width).contains(&paths), "top_paths is {paths}, which a beam of width {width} cannot give");
    let mut decoded = vec![Vec::new(); logits.lengths.len()];
    cx.pool().for_each_chunk(&mut decoded, 1, logits.values.len().saturating_mul(width), |example, found| {
        let mut search = Search::new(width);
        logits.steps(example).for_each(|step| search.advance(step));
        found[0] = search.beam.iter().take(paths).map(|&id| search.path(id, merge)).collect();
    });
    if let Some(example) = decoded.iter().position(|found| found.len() < paths) {
        bail!("top_paths is {paths}, but example {example} has only {} decodings", decoded[example].len());
    }
    outputs(&decoded, paths, cx.input(0).dtype())
}
