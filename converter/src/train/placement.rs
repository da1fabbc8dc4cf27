//! Which Keras weights hold a 1.x variable, and whether training them comes to training it.

use std::collections::{BTreeSet, HashMap};

use tensorferry_tensor::{Result, Tensor, ensure};

use crate::emit::Placed;
use crate::harvest::tidy;
use crate::python::{Expr, call};
use crate::weights::{Recipe, Values};

pub struct Placement<'a> {
    pub weights: &'a [Placed],
    holders: HashMap<String, Vec<usize>>,
}

impl<'a> Placement<'a> {
    pub fn new(weights: &'a [Placed]) -> Self {
        let mut holders: HashMap<String, Vec<usize>> = HashMap::new();
        for (at, weight) in weights.iter().enumerate() {
            weight.recipe.sources().iter().for_each(|source| holders.entry(source.name.clone()).or_default().push(at));
        }
        Self { weights, holders }
    }

    /// The positions of the weights that a variable went into. None if it is not a part of the model.
    pub fn holders(&self, variable: &str) -> &[usize] {
        self.holders.get(variable).map_or(&[], Vec::as_slice)
    }

    pub fn is_trainable(&self, variable: &str) -> bool {
        let holders = self.holders(variable);
        !holders.is_empty() && holders.iter().all(|&at| self.weights[at].is_trainable())
    }

    /// Whether `train.py` can compute with the variable's value.
    pub fn is_readable(&self, variable: &str) -> bool {
        self.holders(variable).is_empty() || self.read(variable).is_some()
    }

    /// The value of a variable of the model, in its 1.x layout.
    pub fn read(&self, variable: &str) -> Option<Expr> {
        let &[at] = self.holders(variable) else { return None };
        let weight = &self.weights[at];
        undo(&weight.recipe, Expr::name("self.weights").subscript([weight.path().as_str().into()]))
    }

    /// The weights that hold each value of these variables once, and nothing else. Variables outside the model
    /// are passed over.
    pub fn exactly(&self, variables: &[String]) -> Result<Vec<usize>> {
        let weights: BTreeSet<usize> = variables.iter().flat_map(|name| self.holders(name)).copied().collect();
        for &at in &weights {
            let sources = self.weights[at].recipe.sources();
            let path = self.weights[at].path();
            let is_whole = sources.iter().all(|source| variables.contains(&source.name));
            ensure!(is_whole, Unimplemented, "the Keras weight '{path}' joins variables that are treated differently");
        }
        let mut sizes = HashMap::new();
        for source in weights.iter().flat_map(|&at| self.weights[at].recipe.sources()) {
            sizes.insert(&source.name, source.value.len());
        }
        let (ours, theirs): (usize, usize) =
            (weights.iter().map(|&at| self.weights[at].recipe.shape().elements()).sum(), sizes.values().sum());
        ensure!(ours == theirs, Unimplemented, "Keras holds {ours} values for its {theirs}, and would train them all");
        Ok(weights.into_iter().collect())
    }

    /// Fails if a constant was added into one of the weights, such as an LSTM's forget bias.
    pub fn ensure_unshifted(&self, weights: &[usize]) -> Result<()> {
        for weight in weights.iter().map(|&at| &self.weights[at]) {
            let path = weight.path();
            let is_plain = without_fills(&weight.recipe) == weight.recipe;
            ensure!(
                is_plain,
                Unimplemented,
                "its optimizer depends on the value of '{path}', into which a constant was folded"
            );
        }
        Ok(())
    }
}

fn undo(recipe: &Recipe, weight: Expr) -> Option<Expr> {
    match recipe {
        Recipe::Source(_) => Some(weight),
        Recipe::Reshape(of, _) => undo(of, call("ops.reshape", [weight, Expr::tuple(of.shape().iter().copied())])),
        Recipe::Transpose(of, order) => {
            let back = (0..order.len()).filter_map(|axis| order.iter().position(|&own| own == axis));
            undo(of, call("ops.transpose", [weight, Expr::tuple(back)]))
        }
        _ => None,
    }
}

/// Whether each row of the weight is a row of a variable.
pub fn keeps_rows(recipe: &Recipe) -> bool {
    match recipe {
        Recipe::Source(_) => true,
        Recipe::Concat(parts, 0) | Recipe::Interleave(parts) => parts.iter().all(keeps_rows),
        _ => false,
    }
}

/// The same rearrangement with nothing added, as a weight's slots need it.
pub fn without_fills(recipe: &Recipe) -> Recipe {
    let one = |of: &Recipe| Box::new(without_fills(of));
    let all = |parts: &[Recipe]| parts.iter().map(without_fills).collect();
    match recipe {
        Recipe::Source(_) => recipe.clone(),
        Recipe::Fill(dtype, shape, _) => Recipe::Fill(*dtype, shape.clone(), 0.0),
        Recipe::Reshape(of, shape) => Recipe::Reshape(one(of), shape.clone()),
        Recipe::Transpose(of, order) => Recipe::Transpose(one(of), order.clone()),
        Recipe::Slice { of, axis, start, end } => Recipe::Slice { of: one(of), axis: *axis, start: *start, end: *end },
        Recipe::Concat(parts, axis) => Recipe::Concat(all(parts), *axis),
        Recipe::Interleave(parts) => Recipe::Interleave(all(parts)),
        Recipe::Sum(terms) => Recipe::Sum(all(terms)),
    }
}

/// The constants that were added into a weight, as a NumPy array. `None` if there are none.
pub fn shift(recipe: &Recipe) -> Result<Option<Expr>> {
    if without_fills(recipe) == *recipe {
        return Ok(None);
    }
    let mut zeros = Values::default();
    for source in recipe.sources() {
        zeros.0.insert(source.name.clone(), Tensor::zeros(source.value.dtype(), source.value.shape())?);
    }
    let numbers = recipe.value(&zeros)?.to_f64s()?;
    let runs = || numbers.chunk_by(|a, b| a == b);
    let values = call("np.array", [Expr::list(runs().map(|run| tidy(run[0], 7))), recipe.dtype().name().into()]);
    let flat = call("np.repeat", [values, Expr::list(runs().map(<[f64]>::len))]);
    let shape = recipe.shape();
    Ok(Some(if shape.rank() == 1 { flat } else { call("np.reshape", [flat, Expr::tuple(shape.iter().copied())]) }))
}

/// Few glob patterns that match the `wanted` paths and none of the others in `all`.
pub fn patterns(wanted: &[String], all: &[String]) -> Vec<String> {
    let matches = |pattern: &str, path: &str| match pattern.split_once('*') {
        Some((start, end)) => path.len() >= start.len() + end.len() && path.starts_with(start) && path.ends_with(end),
        None => pattern == path,
    };
    let others: Vec<&String> = all.iter().filter(|path| !wanted.contains(path)).collect();
    let (mut left, mut found) = (wanted.to_vec(), Vec::new());
    while let Some(path) = left.first() {
        let mut candidates = vec!["*".to_owned(), path.clone()];
        for (at, _) in path.match_indices(['/', '_']) {
            candidates.extend([format!("{}*", &path[..=at]), format!("*{}", &path[at..])]);
        }
        candidates.retain(|pattern| !others.iter().any(|other| matches(pattern, other)));
        // The first of the best, so that a pattern is used only where it saves something.
        let best = candidates
            .into_iter()
            .rev()
            .max_by_key(|pattern| left.iter().filter(|path| matches(pattern, path)).count());
        let best = best.unwrap_or_else(|| path.clone());
        left.retain(|path| !matches(&best, path));
        found.push(best);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_the_wanted_paths_only() {
        let all = ["g/a/kernel", "g/a/bias", "d/kernel", "d/bias"].map(String::from);
        let of = |wanted: &[usize]| patterns(&wanted.iter().map(|&at| all[at].clone()).collect::<Vec<_>>(), &all);
        assert_eq!(of(&[0, 1, 2, 3]), ["*"]);
        assert_eq!(of(&[0, 1]), ["g/*"]);
        assert_eq!(of(&[0, 2]), ["*/kernel"]);
        assert_eq!(of(&[0, 3]), ["g/a/kernel", "d/bias"]);
    }
}
