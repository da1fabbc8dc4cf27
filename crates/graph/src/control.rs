//! Finds the conditionals and loops behind `Switch`, `Merge` and frames: by structure, never by name.

use crate::{Graph, NodeId, Output};

/// What a `Merge` at the end of a `tf.cond` chooses between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    pub predicate: Output,
    pub if_true: Output,
    pub if_false: Output,
}

/// One value that a loop carries from round to round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Carried {
    /// Its value in the current round.
    pub merge: NodeId,
    /// Feeds the body, and the `Exit` if there is one.
    pub switch: NodeId,
    pub initial: Output,
    pub next: Output,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WhileLoop {
    pub condition: Output,
    pub carried: Vec<Carried>,
}

/// When a node runs: each predicate with the value that it must have, and how many loops enclose the node.
#[derive(Clone, Debug, Default)]
struct Guard {
    conditions: Vec<(Output, bool)>,
    depth: usize,
}

pub struct ControlFlow<'a> {
    graph: &'a Graph,
    guards: Vec<Guard>,
    consumers: Vec<Vec<NodeId>>,
}

impl<'a> ControlFlow<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let mut flow = Self { graph, guards: vec![Guard::default(); graph.len()], consumers: graph.consumers() };
        for id in graph.needed(graph.nodes().map(|(id, _)| id), |_| false) {
            flow.guards[id.index()] = flow.guard_of(id);
        }
        flow
    }

    /// The op type, with `RefSwitch` and the like taken for their plain forms.
    fn op(&self, id: NodeId) -> &'a str {
        let op = self.graph[id].op();
        op.strip_prefix("Ref").unwrap_or(op)
    }

    fn input(&self, id: NodeId, position: usize) -> Option<Output> {
        self.graph[id].inputs.get(position).copied()
    }

    fn guard_of(&self, id: NodeId) -> Guard {
        let node = &self.graph[id];
        let data = node.inputs.iter().filter(|input| self.op(input.node) != "NextIteration");
        let data = data.map(|&input| self.guard_at(input));
        if self.op(id) == "Merge" {
            let common = |mut a: Guard, b: Guard| {
                a.conditions.retain(|condition| b.conditions.contains(condition));
                a
            };
            return data.reduce(common).unwrap_or_default();
        }
        let mut guard = Guard::default();
        for before in data.chain(node.control.iter().map(|before| self.guards[before.index()].clone())) {
            guard.conditions.extend(before.conditions);
            guard.depth = guard.depth.max(before.depth);
        }
        guard.conditions.sort_unstable();
        guard.conditions.dedup();
        match self.op(id) {
            "Enter" => guard.depth += 1,
            "Exit" => guard.depth = guard.depth.saturating_sub(1),
            _ => {}
        }
        guard
    }

    fn guard_at(&self, value: Output) -> Guard {
        let mut guard = self.guards[value.node.index()].clone();
        if self.op(value.node) == "Switch"
            && let Some(predicate) = self.input(value.node, 1).map(|predicate| self.source(predicate))
            && self.op(predicate.node) != "LoopCond"
        {
            guard.conditions.push((predicate, value.index == 1));
        }
        guard
    }

    /// The value behind any number of nodes that only pass it on.
    pub fn source(&self, mut value: Output) -> Output {
        // Bounded, because a malformed graph may hold a ring of identities.
        for _ in 0..self.graph.len() {
            match self.input(value.node, 0) {
                Some(input) if matches!(self.op(value.node), "Identity" | "Switch" | "Enter") => value = input,
                _ => break,
            }
        }
        value
    }

    pub fn consumers(&self, id: NodeId) -> &[NodeId] {
        &self.consumers[id.index()]
    }

    /// Whether the value exists exactly once in every run, so that it can be fetched.
    pub fn is_unconditional(&self, value: Output) -> bool {
        let guard = self.guard_at(value);
        guard.depth == 0 && guard.conditions.is_empty()
    }

    pub fn is_in_loop(&self, id: NodeId) -> bool {
        self.guards[id.index()].depth > 0
    }

    /// `None` if the node does not end a two-way conditional.
    pub fn choice(&self, merge: NodeId) -> Option<Choice> {
        let [a, b] = self.graph[merge].inputs[..] else { return None };
        let others = self.guard_at(b).conditions;
        let opposed = |&(predicate, value): &(Output, bool)| others.contains(&(predicate, !value));
        let (predicate, a_is_true) = self.guard_at(a).conditions.into_iter().find(opposed)?;
        let (if_true, if_false) = if a_is_true { (a, b) } else { (b, a) };
        Some(Choice { predicate, if_true, if_false })
    }

    /// The loop that an `Exit` leaves, and the position of its value among those carried.
    pub fn loop_of(&self, exit: NodeId) -> Option<(WhileLoop, usize)> {
        let switch = self.input(exit, 0)?.node;
        let loop_cond = self.input(switch, 1).filter(|gate| self.op(gate.node) == "LoopCond")?.node;
        let carried: Vec<_> = self.consumers(loop_cond).iter().filter_map(|&switch| self.carried(switch)).collect();
        let position = carried.iter().position(|value| value.switch == switch)?;
        Some((WhileLoop { condition: self.input(loop_cond, 0)?, carried }, position))
    }

    fn carried(&self, switch: NodeId) -> Option<Carried> {
        let merge = self.input(switch, 0).filter(|_| self.op(switch) == "Switch")?.node;
        let through = |op| self.input(self.graph[merge].inputs.iter().find(|input| self.op(input.node) == op)?.node, 0);
        Some(Carried { merge, switch, initial: through("Enter")?, next: through("NextIteration")? })
    }
}
