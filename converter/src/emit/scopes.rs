//! A functional model as a list of lines, and the stretches of it that one scope made.

use std::collections::HashSet;
use std::ops::Range;

use crate::python::{Expr, Head};

#[derive(Clone)]
pub struct Line {
    pub target: Expr,
    pub value: Expr,
    /// The name scopes of the original in which it was made, outermost first.
    pub scope: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Body {
    pub inputs: Vec<Expr>,
    pub lines: Vec<Line>,
    pub outputs: Vec<Expr>,
}

/// Neighbouring lines of one scope. Since lines are in order, they can always be replaced by one call.
#[derive(Clone)]
pub struct Run {
    pub lines: Range<usize>,
    /// The outermost scope that has just these lines, and the innermost one's last part.
    pub scope: Vec<String>,
    pub innermost: String,
}

impl Body {
    /// Outer runs come before those inside them.
    pub fn runs(&self) -> Vec<Run> {
        let mut runs: Vec<Run> = Vec::new();
        for (start, line) in self.lines.iter().enumerate() {
            for depth in 1..=line.scope.len() {
                let scope = &line.scope[..depth];
                if start > 0 && self.lines[start - 1].scope.starts_with(scope) {
                    continue;
                }
                let lines =
                    start..start + self.lines[start..].iter().take_while(|line| line.scope.starts_with(scope)).count();
                match runs.last_mut().filter(|outer| outer.lines == lines) {
                    Some(outer) => outer.innermost.clone_from(&scope[depth - 1]),
                    None => runs.push(Run { lines, scope: scope.to_vec(), innermost: scope[depth - 1].clone() }),
                }
            }
        }
        runs
    }

    /// Some lines, with what they take from the others and give to them.
    pub fn part(&self, range: &Range<usize>) -> Body {
        let lines = self.lines[range.clone()].to_vec();
        let defined: Vec<usize> = lines.iter().flat_map(|line| line.target.vars()).collect();
        let mut seen: HashSet<usize> = defined.iter().copied().collect();
        let inputs =
            lines.iter().flat_map(|line| line.value.vars()).filter(|&var| seen.insert(var)).map(Expr::var).collect();
        let later = self.lines[range.end..].iter().map(|line| &line.value).chain(&self.outputs);
        let read: HashSet<usize> = later.flat_map(Expr::vars).collect();
        Body { inputs, lines, outputs: defined.into_iter().filter(|var| read.contains(var)).map(Expr::var).collect() }
    }

    /// The marked layers that it calls, with repeats.
    pub fn layers(&self) -> Vec<usize> {
        self.lines.iter().flat_map(|line| line.value.layers()).collect()
    }

    /// All of it as one expression, with locals numbered by their first appearance: equal for equal code.
    pub fn canonical(&self) -> Expr {
        let lines = self.lines.iter().flat_map(|line| [line.value.clone(), line.target.clone()]);
        let mut whole = Expr::list(lines.chain([Expr::list(self.outputs.iter().cloned())]));
        let mut seen = Vec::new();
        whole.edit(&mut |part| {
            if let Head::Var(var) = &mut part.head {
                seen.extend((!seen.contains(var)).then_some(*var));
                *var = seen.iter().position(|known| known == var).unwrap_or_default();
            }
        });
        whole
    }

    /// Replaces a run, whose [`Body::part`] is `part`, by a call.
    pub fn replace(&mut self, run: &Run, part: &Body, value: Expr) {
        let target = Expr::one_or(Head::Tuple, part.outputs.clone());
        self.lines.splice(run.lines.clone(), [Line { target, value, scope: run.scope.clone() }]);
    }
}
