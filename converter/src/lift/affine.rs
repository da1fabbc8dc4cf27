//! Reads a gate of a recurrent cell as `sum(input @ kernel) + bias`, however its matrices are stacked and split.

use tensorferry_graph::Dataflow;

use super::Lift;
use super::activation::activation_of;
use super::sharing::Restriction;
use crate::keras::Activation;
use crate::net::{Net, Val};
use crate::weights::Recipe;

/// Deeper sums are no cell's gates.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Default)]
pub struct Affine {
    pub terms: Vec<(Val, Recipe)>,
    pub biases: Vec<Recipe>,
}

/// A weight, or a slice of one.
fn weight(cx: &Lift, net: &Net, value: Val) -> Option<Recipe> {
    let recipe = net.recipe(value).or_else(|| {
        let (whole, axis, start, end) = net.sliced(value).filter(|_| !net[value].varies)?;
        Some(weight(cx, net, whole)?.slice(axis, start, end))
    });
    recipe.filter(|recipe| cx.is_free(recipe, Restriction::EmbeddingOnly))
}

impl Affine {
    pub fn of(cx: &Lift, net: &Net, value: Val) -> Option<Self> {
        Self::read(cx, net, value, MAX_DEPTH)
    }

    /// `activation(affine)`, where the activation may have been applied before the gates were split.
    pub fn activated(cx: &Lift, net: &Net, value: Val) -> Option<(Activation, Self)> {
        if let Some((whole, 1, start, end)) = net.sliced(value) {
            let (activation, all) = Self::activated(cx, net, whole)?;
            return Some((activation, all.columns(start, end)));
        }
        let (activation, sum) = activation_of(net, value)?;
        let is_elementwise = !matches!(activation, Activation::Softmax | Activation::LogSoftmax);
        activation.argument().filter(|_| is_elementwise).and(Some((activation, Self::of(cx, net, sum)?)))
    }

    fn read(cx: &Lift, net: &Net, value: Val, depth: usize) -> Option<Self> {
        let (depth, width) = (depth.checked_sub(1)?, net.width(value).filter(|_| net.rank(value) == Some(2))?);
        if let Some((whole, 1, start, end)) = net.sliced(value) {
            return Some(Self::read(cx, net, whole, depth)?.columns(start, end));
        }
        match net.producer(value) {
            ("Add", parts) => parts.iter().try_fold(Self::default(), |mut sum, &part| {
                match (net.number(part).filter(|_| net.rank(part) == Some(0)), weight(cx, net, part)) {
                    (Some(0.0), _) => {}
                    (Some(number), _) => sum.biases.push(Recipe::Fill(net.dtype(part), [width].into(), number)),
                    (_, Some(bias)) if bias.shape().last() == Some(&width) && bias.shape().elements() == width => {
                        sum.biases.push(bias.reshape([width]));
                    }
                    _ => {
                        let part = Self::read(cx, net, part, depth).filter(|_| net.width(part) == Some(width))?;
                        sum.terms.extend(part.terms);
                        sum.biases.extend(part.biases);
                    }
                }
                Some(sum)
            }),
            ("MatMul", &[x, kernel]) => {
                let (node, _) = net.op(value, "MatMul")?;
                let mut kernel = weight(cx, net, kernel).filter(|_| !node.attr("transpose_a").unwrap_or(true))?;
                if node.attr("transpose_b").ok()? {
                    kernel = kernel.transpose(vec![1, 0]);
                }
                let parts = match net.producer(x) {
                    ("ConcatV2", [parts @ .., axis]) if net.axis(*axis, 2) == Some(1) => parts,
                    _ => &[x],
                };
                let mut row = 0;
                let term = |&part: &Val| {
                    let start = row;
                    row += net.width(part)?;
                    Some((part, kernel.clone().slice(0, start, row)))
                };
                Some(Self { terms: parts.iter().map(term).collect::<Option<_>>()?, biases: Vec::new() })
            }
            _ => None,
        }
    }

    fn columns(self, start: usize, end: usize) -> Self {
        Self {
            terms: self.terms.into_iter().map(|(input, kernel)| (input, kernel.slice(1, start, end))).collect(),
            biases: self.biases.into_iter().map(|bias| bias.slice(0, start, end)).collect(),
        }
    }

    /// Removes the term of one input, and returns its kernel.
    pub fn take(&mut self, input: Val) -> Option<Recipe> {
        let position = self.terms.iter().rposition(|(own, _)| *own == input)?;
        Some(self.terms.remove(position).1)
    }

    pub fn inputs(&self) -> Vec<Val> {
        self.terms.iter().map(|(input, _)| *input).collect()
    }

    /// The kernel for all the inputs side by side.
    pub fn kernel(&self) -> Option<Recipe> {
        (!self.terms.is_empty())
            .then(|| Recipe::concat(self.terms.iter().map(|(_, kernel)| kernel.clone()).collect(), 0))
    }

    pub fn bias(&self) -> Option<Recipe> {
        match &self.biases[..] {
            [] => None,
            [only] => Some(only.clone()),
            several => Some(Recipe::Sum(several.to_vec())),
        }
    }
}
