//! Matching by structure. A pattern is a formula of op types: `Mul(x, Sigmoid(x))`.

use crate::{Graph, Output};

/// A graph that patterns can match.
pub trait Dataflow {
    /// The op type that produces the value, and its inputs.
    fn producer(&self, value: Output) -> (&str, &[Output]);
}

impl Dataflow for Graph {
    fn producer(&self, value: Output) -> (&str, &[Output]) {
        (self[value.node].op(), &self[value.node].inputs)
    }
}

const COMMUTATIVE: [&str; 7] = ["Add", "AddV2", "Mul", "Maximum", "Minimum", "LogicalAnd", "SquaredDifference"];

/// A lower-case word matches any value and names it; a word used twice must be the same value. `name@Op(...)`
/// names an op's result, `A|B(...)` allows either op, and commutative ops match in both orders.
#[derive(Clone, Debug)]
pub struct Pattern {
    name: Option<&'static str>,
    op: Option<(&'static str, Vec<Pattern>)>,
}

/// The values that a match gave to the names.
#[derive(Clone, Debug, Default)]
pub struct Match(Vec<(&'static str, Output)>);

impl Match {
    pub fn get(&self, name: &str) -> Option<Output> {
        self.0.iter().find(|(known, _)| *known == name).map(|&(_, value)| value)
    }
}

impl std::ops::Index<&str> for Match {
    type Output = Output;

    /// # Panics
    /// If the pattern has no such name.
    fn index(&self, name: &str) -> &Output {
        &self.0.iter().find(|(known, _)| *known == name).expect("the pattern has that name").1
    }
}

impl Pattern {
    /// # Panics
    /// If the formula is malformed. It is a literal of the program, never a user's text.
    pub fn new(formula: &'static str) -> Self {
        let (pattern, rest) = Self::parse(formula);
        assert!(rest.is_empty(), "malformed pattern {formula}");
        pattern
    }

    fn parse(text: &'static str) -> (Self, &'static str) {
        let text = text.trim_start();
        let (word, rest) = text.split_at(text.find(['(', ')', ',']).unwrap_or(text.len()));
        let Some(mut rest) = rest.strip_prefix('(') else { return (Self { name: Some(word), op: None }, rest) };
        let mut inputs = Vec::new();
        while !rest.starts_with(')') {
            assert!(!rest.is_empty(), "unclosed pattern {text}");
            let (input, after) = Self::parse(rest);
            inputs.push(input);
            rest = after.strip_prefix(',').unwrap_or(after);
        }
        let (name, ops) = word.split_once('@').map_or((None, word), |(name, ops)| (Some(name), ops));
        (Self { name, op: Some((ops, inputs)) }, &rest[1..])
    }

    /// Every way in which the pattern matches with `root` as its result.
    pub fn matches(&self, graph: &impl Dataflow, root: Output) -> Vec<Match> {
        self.extend(graph, root, Match::default())
    }

    fn extend(&self, graph: &dyn Dataflow, value: Output, mut found: Match) -> Vec<Match> {
        if let Some(name) = self.name {
            match found.get(name) {
                Some(earlier) if earlier != value => return Vec::new(),
                Some(_) => {}
                None => found.0.push((name, value)),
            }
        }
        let Some((ops, patterns)) = &self.op else { return vec![found] };
        let (op, inputs) = graph.producer(value);
        if inputs.len() != patterns.len() || !ops.split('|').any(|wanted| wanted == op) {
            return Vec::new();
        }
        let in_order = |inputs: &[Output]| {
            patterns.iter().zip(inputs).fold(vec![found.clone()], |partial, (pattern, &input)| {
                partial.into_iter().flat_map(|found| pattern.extend(graph, input, found)).collect()
            })
        };
        let mut matches: Vec<Match> = in_order(inputs);
        if let [a, b] = *inputs
            && a != b
            && COMMUTATIVE.contains(&op)
        {
            matches.extend(in_order(&[b, a]));
        }
        matches
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Node;

    #[test]
    fn a_repeated_name_is_one_value_in_either_order() {
        let mut graph = Graph::default();
        let mut add = |op, inputs: &[Output]| graph.add_renamed(Node::new("n", op, inputs.to_vec())).output(0);
        let (x, y) = (add("Placeholder", &[]), add("Placeholder", &[]));
        let gate = add("Sigmoid", &[x]);
        let (swish, gated) = (add("Mul", &[gate, x]), add("Mul", &[gate, y]));
        let pattern = Pattern::new("Mul(x, gate@Tanh|Sigmoid(x))");
        let found = pattern.matches(&graph, swish);
        assert_eq!((found.len(), found[0]["x"], found[0]["gate"]), (1, x, gate));
        assert!(pattern.matches(&graph, gated).is_empty());
    }
}
