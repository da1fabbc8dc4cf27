//! What lies between the raw gradients and the optimizer, recognised by what it computes.

use std::collections::BTreeSet;

use tensorferry_graph::Output;
use tensorferry_ops::Fact;
use tensorferry_tensor::{DType, Result, Shape, Tensor, error};

use super::fragment::Fragment;
use super::survey::{Backward, Survey};
use super::updates::Update;
use super::verify::Gradient;
use crate::harvest::tidy;
use crate::net::{Eval, Trial};

/// Far above any limit, and small enough for its square to be a float32.
const HUGE: f64 = 1e9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clipping {
    None,
    GlobalNorm(f64),
    Norm(f64),
    Value(f64, f64),
}

type Gradients = Vec<Vec<f64>>;

fn norm<'a>(numbers: impl IntoIterator<Item = &'a f64>) -> f64 {
    numbers.into_iter().map(|number| number * number).sum::<f64>().sqrt()
}

impl Clipping {
    /// The clipping, and each update's gradient before it.
    pub fn read(survey: &Survey, pass: &Backward, updates: &[Update]) -> Result<(Self, Vec<Gradient>)> {
        let graph = survey.graph;
        let unknown = || {
            error!(
                Unimplemented,
                "its gradients are changed in a way that is no clipping by value, norm or global norm"
            )
        };
        let is_raw = |tensor: Output| match (graph[tensor.node].op(), &graph[tensor.node].inputs[..]) {
            ("UnsortedSegmentSum", &[rows, ..]) if pass.holds(graph, rows) => true,
            _ => pass.holds(graph, tensor),
        };
        let raw_of = |update: &Update| {
            let before =
                |tensor: &Output| graph[tensor.node].inputs.iter().copied().find(|&input| survey.has_gradient(input));
            std::iter::successors(Some(update.gradient), before).take(graph.len()).find(|&tensor| is_raw(tensor))
        };
        let raw: Vec<Output> = updates.iter().map(raw_of).collect::<Option<_>>().ok_or_else(unknown)?;
        let found = raw.iter().zip(updates).map(|(&raw, update)| (update.variable, raw, update.indices)).collect();
        let clipped: Vec<Output> = updates.iter().map(|update| update.gradient).collect();
        if raw == clipped {
            return Ok((Self::None, found));
        }

        let leaves: BTreeSet<Output> = raw.iter().copied().collect();
        if survey.upstream(&clipped, is_raw).iter().any(|&tensor| is_raw(tensor) && !leaves.contains(&tensor)) {
            return Err(unknown());
        }
        let cut = |tensor: Output| Some(Fact::unknown(graph.dtype(tensor).ok().filter(|_| leaves.contains(&tensor))?));
        let fragment = Fragment::import(survey, &clipped, &cut).map_err(|_| unknown())?;
        if !fragment.sources().is_empty() || fragment.is_random() {
            return Err(unknown());
        }
        let mut kinds: Vec<(DType, Shape)> = Vec::new();
        for update in updates {
            let value = survey.original.source(update.variable)?.value.clone();
            kinds.push((value.dtype(), (0..value.rank()).map(|axis| if axis == 0 { 2 } else { 1 }).collect()));
        }
        let probe = |scale: f64| -> Gradients {
            let of = |at: usize| {
                // Variables that share a raw gradient get the same probe.
                let size = 1.0 + (raw.iter().position(|own| *own == raw[at]).unwrap_or(at) % 5) as f64;
                [size * scale, -0.6 * size * scale][..kinds[at].1.elements()].to_vec()
            };
            (0..raw.len()).map(of).collect()
        };
        let run = |given: &Gradients| -> Option<Gradients> {
            let input = |leaf: &Output| {
                let at = raw.iter().position(|own| own == leaf)?;
                Tensor::from_f64s(kinds[at].0, &kinds[at].1, &given[at]).ok()
            };
            let inputs: Vec<Tensor> = fragment.leaves.iter().map(input).collect::<Option<_>>()?;
            let results = Eval::new(&fragment.net, &mut Trial::default(), true).with_inputs(&inputs).outputs().ok()?;
            results.iter().map(|result| result.to_f64s().ok()).collect()
        };
        Ok((Self::fit(&probe, &run).ok_or_else(unknown)?, found))
    }

    /// Huge gradients show the limit, and smaller ones must then agree with it.
    fn fit(probe: &dyn Fn(f64) -> Gradients, run: &dyn Fn(&Gradients) -> Option<Gradients>) -> Option<Self> {
        let (high, low) = (run(&probe(HUGE))?, run(&probe(-HUGE))?);
        let limit = norm(&high[0]);
        let candidates = [
            Self::None,
            Self::GlobalNorm(tidy(norm(high.iter().flatten()), 5)),
            Self::Norm(tidy(limit, 5)),
            Self::Value(tidy(*low[0].first()?, 6), tidy(*high[0].first()?, 6)),
        ];
        let probes = [HUGE, -3.0 * limit, 0.3 * limit, -0.03 * limit, 1e-4 * limit].map(probe);
        let results: Vec<Gradients> = probes.iter().map(run).collect::<Option<_>>()?;
        candidates.into_iter().find(|candidate| {
            probes.iter().zip(&results).all(|(given, result)| {
                let (ours, theirs) = (candidate.apply(given).concat(), result.concat());
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= 1e-4 * b.abs())
            })
        })
    }

    fn apply(self, gradients: &Gradients) -> Gradients {
        let whole = norm(gradients.iter().flatten());
        let clip = |gradient: &Vec<f64>| {
            let one = |&number: &f64| match self {
                Self::None => number,
                Self::GlobalNorm(limit) => number * limit / whole.max(limit),
                Self::Norm(limit) => number * limit / norm(gradient).max(limit),
                Self::Value(low, high) => number.min(high).max(low),
            };
            gradient.iter().map(one).collect()
        };
        gradients.iter().map(clip).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn probe(scale: f64) -> Gradients {
        vec![vec![scale, -0.6 * scale], vec![2.0 * scale]]
    }

    #[test]
    fn each_clipping_is_told_from_the_others() {
        for kind in [Clipping::None, Clipping::GlobalNorm(5.0), Clipping::Norm(0.3), Clipping::Value(-0.1, 0.25)] {
            assert_eq!(Clipping::fit(&probe, &|given| Some(kind.apply(given))), Some(kind));
        }
    }

    #[test]
    fn scaling_and_normalising_are_not_taken_for_clipping() {
        let scaled = |given: &Gradients, factor: f64| {
            Some(given.iter().map(|own| own.iter().map(|x| x * factor).collect()).collect())
        };
        assert_eq!(Clipping::fit(&probe, &|given| scaled(given, 0.5)), None);
        assert_eq!(Clipping::fit(&probe, &|given| scaled(given, 1.0 / norm(given.iter().flatten()))), None);
    }
}
