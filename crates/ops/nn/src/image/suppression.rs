//! Non-maximum suppression.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use tensorferry_ops_api::prelude::*;

use crate::numbers::{cast, convert, count, dims_of, expect_shape, scalar};

pub(super) fn register(registry: &mut Registry) {
    registry.pure(
        "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5 \
         NonMaxSuppressionWithOverlaps",
        infer,
        suppress,
    );
    registry.pure("CombinedNonMaxSuppression", infer_combined, combined);
}

/// Intersection over union of two boxes, each given by any two opposite corners.
fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let [a, b] = [a, b].map(|[y0, x0, y1, x1]| [y0.min(y1), x0.min(x1), y0.max(y1), x0.max(x1)]);
    let area = |[top, left, bottom, right]: [f32; 4]| (bottom - top).max(0.0) * (right - left).max(0.0);
    if area(a) <= 0.0 || area(b) <= 0.0 {
        return 0.0;
    }
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    shared / (area(a) + area(b) - shared)
}

/// Ordered by score alone: TensorFlow 1.15 leaves ties to a binary heap, and this one breaks them the same way.
#[derive(Clone, Copy)]
struct Candidate {
    index: usize,
    score: f32,
    /// How many of the chosen boxes its score has been lowered by.
    compared: usize,
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.score.total_cmp(&other.score)
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

/// Keeps a repeating box from exhausting memory when the limit only means "no limit".
const MAX_REPEATS: usize = 1 << 20;

struct Rule {
    limit: usize,
    /// An overlap of this much or more with a chosen box drops a candidate.
    max_overlap: f32,
    min_score: f32,
    /// A smaller overlap multiplies its score by `exp(decay * overlap^2)`.
    decay: f32,
}

impl Rule {
    fn select(&self, scores: &[f32], overlap: &dyn Fn(usize, usize) -> f32) -> Result<Vec<Candidate>> {
        let (mut queue, mut chosen) = (BinaryHeap::new(), Vec::<Candidate>::new());
        for (index, &score) in scores.iter().enumerate().filter(|&(_, &score)| score > self.min_score) {
            queue.push(Candidate { index, score, compared: 0 });
        }
        'queue: while let Some(mut next) = queue.pop().filter(|_| chosen.len() < self.limit) {
            let before = next.score;
            for other in chosen[next.compared..].iter().rev() {
                let overlap = overlap(next.index, other.index);
                if self.decay != 0.0 {
                    next.score *= (self.decay * overlap * overlap).exp();
                }
                if overlap >= self.max_overlap || next.score <= self.min_score {
                    continue 'queue;
                }
            }
            next.compared = chosen.len();
            if next.score == before {
                let endless = chosen.len() > scores.len() + MAX_REPEATS;
                ensure!(!endless, "box {} has no area, and would be chosen up to {} times", next.index, self.limit);
                chosen.push(next);
            }
            // As in TensorFlow 1.15, a chosen box goes back too and is then dropped for overlapping itself. That
            // decides the order of ties, and makes a box without area fill the rest of the output.
            queue.push(next);
        }
        Ok(chosen)
    }
}

fn pads(node: &Node) -> Result<bool> {
    Ok(node.optional_attr("pad_to_max_output_size")?.unwrap_or(false))
}

fn infer(cx: &mut Infer) -> Result<()> {
    let limit = cx.input(2).int().and_then(|limit| usize::try_from(limit).ok());
    let (len, outputs) = (Dim::from(if pads(cx.node)? { limit } else { None }), cx.outputs().len());
    (0..outputs).try_for_each(|i| cx.set_shape(i, if i > 0 && i == outputs - 1 { vec![] } else { vec![len.clone()] }))
}

fn check_threshold(threshold: f32) -> Result<()> {
    ensure!((0.0..=1.0).contains(&threshold), "iou_threshold must be in [0, 1], but is {threshold}");
    Ok(())
}

fn suppress(cx: &mut Cpu) -> Result<Outputs> {
    let (op, geometry, scores) = (cx.node.op(), cast::<f32>(cx.input(0))?, cast::<f32>(cx.input(1))?);
    let setting = |index: usize| -> Result<Option<f32>> {
        let Some(input) = cx.inputs().get(index) else { return Ok(None) };
        Ok(Some(scalar(input, &cx.node.def()?.inputs[index].name)? as f32))
    };
    let ([boxes], sigma) = (dims_of(&scores, "scores")?, setting(5)?.unwrap_or(0.0));
    ensure!(sigma >= 0.0, "soft_nms_sigma must not be negative, but is {sigma}");
    let rule = Rule {
        limit: count(cx.input(2), "max_output_size")?,
        max_overlap: setting(3)?.map_or_else(|| cx.attr("iou_threshold"), Ok)?,
        min_score: setting(4)?.unwrap_or(f32::MIN),
        decay: if sigma > 0.0 { -0.5 / sigma } else { 0.0 },
    };
    let values = geometry.as_slice::<f32>()?;
    let chosen = if op.ends_with("Overlaps") {
        expect_shape(&geometry, "overlaps", &[boxes, boxes])?;
        rule.select(scores.as_slice()?, &|i, j| values[i * boxes + j])?
    } else {
        expect_shape(&geometry, "boxes", &[boxes, 4])?;
        check_threshold(rule.max_overlap)?;
        rule.select(scores.as_slice()?, &|i, j| overlap(values.as_chunks().0[i], values.as_chunks().0[j]))?
    };
    let len = if pads(cx.node)? { rule.limit } else { chosen.len() };
    let (mut indices, mut scores) = (filled_vec(len, 0)?, filled_vec(len, 0.0)?);
    chosen.iter().enumerate().for_each(|(i, own)| (indices[i], scores[i]) = (own.index as i32, own.score));
    let mut outputs: Outputs = smallvec![Tensor::vector(indices)];
    if op.ends_with("V5") {
        outputs.push(convert(Tensor::vector(scores), cx.input(1).dtype())?);
    }
    if op.ends_with("V4") || op.ends_with("V5") {
        outputs.push(Tensor::scalar(chosen.len() as i32));
    }
    Ok(outputs)
}

fn infer_combined(cx: &mut Infer) -> Result<()> {
    let [batch, _, classes] = cx.input(1).dims_of_rank();
    let [per_class, total] = [2, 3].map(|input| cx.input(input).int().and_then(|limit| usize::try_from(limit).ok()));
    let len = Dim::from(match cx.attr("pad_per_class")? {
        true => total
            .zip(per_class)
            .zip(classes.size())
            .map(|((total, each), classes)| total.min(each.saturating_mul(classes))),
        false => total,
    });
    let dims = [batch, len, 4_usize.into()];
    [3, 2, 2, 1].into_iter().enumerate().try_for_each(|(output, rank)| cx.set_shape(output, dims[..rank].to_vec()))
}

/// Unlike the other ops, this one keeps a box whose overlap equals the threshold, and takes ties in order.
fn combined(cx: &mut Cpu) -> Result<Outputs> {
    let ([batch, boxes, classes], [.., variants, _]) =
        (dims_of(cx.input(1), "scores")?, dims_of::<4>(cx.input(0), "boxes")?);
    expect_shape(cx.input(0), "boxes", &[batch, boxes, if variants == 1 { 1 } else { classes }, 4])?;
    let (per_class, total) = (count(cx.input(2), "max_output_size_per_class")?, count(cx.input(3), "max_total_size")?);
    ensure!(per_class > 0 && total > 0, "the size limits must be positive, but are {per_class} and {total}");
    let (max_overlap, min_score) =
        (scalar(cx.input(4), "iou_threshold")? as f32, scalar(cx.input(5), "score_threshold")? as f32);
    check_threshold(max_overlap)?;
    let len = if cx.attr("pad_per_class")? { total.min(per_class.saturating_mul(classes)) } else { total };
    let (corners, scores) = (cx.input(0).as_slice::<f32>()?.as_chunks::<4>().0, cx.input(1).as_slice::<f32>()?);
    let slots = Shape::from([batch, len]).checked_elements()?;
    let (mut kept_boxes, mut kept_scores) = (filled_vec(slots, [0.0; 4])?, filled_vec(slots, 0.0)?);
    let (mut kept_classes, mut counts, clips) =
        (filled_vec(slots, 0.0)?, vec![0; batch], cx.attr::<bool>("clip_boxes")?);
    for (image, count) in counts.iter_mut().enumerate() {
        let mut found: Vec<(f32, [f32; 4], usize)> = Vec::new();
        for class in 0..classes {
            let entry = |i: usize| (scores[i * classes + class], corners[i * variants + class % variants], class);
            let mut ranked: Vec<_> =
                (image * boxes..(image + 1) * boxes).map(entry).filter(|own| own.0 > min_score).collect();
            ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
            let first = found.len();
            for next in ranked {
                if found.len() - first < per_class
                    && !found[first..].iter().any(|own| overlap(own.1, next.1) > max_overlap)
                {
                    found.push(next);
                }
            }
        }
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        *count = found.len().min(len) as i32;
        for (slot, (score, corners, class)) in (image * len..(image + 1) * len).zip(found) {
            kept_boxes[slot] = if clips { corners.map(|at| at.clamp(0.0, 1.0)) } else { corners };
            (kept_scores[slot], kept_classes[slot]) = (score, class as f32);
        }
    }
    Ok(smallvec![
        Tensor::from_vec([batch, len, 4], kept_boxes.into_flattened())?,
        Tensor::from_vec([batch, len], kept_scores)?,
        Tensor::from_vec([batch, len], kept_classes)?,
        Tensor::vector(counts),
    ])
}
