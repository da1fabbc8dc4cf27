//! Rewrites that keep a program's results. They know an op by its effects, never by its name.

use std::collections::HashMap;

use tensorferry_cpu::FlushDenormals;
use tensorferry_ops::{Detached, Fact, infer_node};
use tensorferry_tensor::{DType, Shape, Tensor};

use super::Kind;
use super::fuse::{fuse, gates, leaky, transposes};
use super::program::{Border, Program, Source, Task};
use crate::functions::Functions;
use crate::kernels::{Kernel, guarded};

/// A folded result may be as large as its inputs together, or this many elements.
const FOLD_FREELY_ELEMENTS: usize = 1 << 16;
/// All folded results of one plan together.
const FOLD_BUDGET_ELEMENTS: usize = 1 << 28;
/// Equal constants up to this size become one, so that the ops on them are seen to be duplicates.
const SHARED_CONSTANT_BYTES: usize = 1024;

/// Fusion counts each value's readers, so it needs the dead tasks gone, and leaves more of them behind.
pub(super) fn optimize(program: &mut Program, functions: &Functions) {
    let _flush = FlushDenormals::begin();
    simplify(program);
    prune(program);
    for pass in [gates::bypass_forwards, leaky::read_results, gates::bypass_arithmetic] {
        pass(program);
        prune(program);
    }
    transposes::fold(program, functions);
    prune(program);
    fuse(program, functions.options().device.gpu().is_some());
    prune(program);
}

/// One walk that forwards identities, resolves constant branches, folds constants and merges duplicates, since
/// each opens chances for the others.
fn simplify(program: &mut Program) {
    let mut pass = Simplifier { budget: FOLD_BUDGET_ELEMENTS, ..Simplifier::default() };
    for index in 0..program.tasks.len() {
        pass.rewire(program, index);
        let task = &program.tasks[index];
        // Its consumers came first, and still name it.
        if task.border == Border::NextIteration {
            continue;
        }
        match task.kind {
            Kind::Merge => pass.resolve_merge(program, index),
            Kind::Trigger => {}
            _ if task.sources().any(|source| source == Source::Dead) => pass.kill(program, index),
            Kind::Switch => pass.resolve_switch(program, index),
            Kind::Forward => pass.forward(task, index),
            Kind::Compute if !task.kernel.effects.is_pure() => {}
            Kind::Compute => match pass.fold(program, index) {
                true => pass.forward(&program.tasks[index], index),
                false => pass.merge_duplicate(program, index),
            },
        }
    }
    program.fetches.iter_mut().for_each(|fetch| *fetch = pass.current(*fetch));
}

/// What duplicates share, besides their attributes: the op, the frame, the inputs and the control inputs.
type Likeness = (String, usize, Vec<Source>, Vec<Source>);

#[derive(Default)]
struct Simplifier {
    replaced: HashMap<Source, Source>,
    small_constants: HashMap<(DType, Shape, Vec<u8>), usize>,
    /// The pure tasks so far.
    seen: HashMap<Likeness, Vec<usize>>,
    budget: usize,
}

impl Simplifier {
    fn current(&self, source: Source) -> Source {
        self.replaced.get(&source).copied().unwrap_or(source)
    }

    fn replace_outputs(&mut self, task: usize, sources: impl IntoIterator<Item = Source>) {
        self.replaced
            .extend(sources.into_iter().enumerate().map(|(port, source)| (Source::Output { task, port }, source)));
    }

    /// Applies the replacements so far to a task's edges.
    fn rewire(&self, program: &mut Program, index: usize) {
        let task = &program.tasks[index];
        let mut inputs: Vec<_> = task.inputs.iter().map(|&input| self.current(input)).collect();
        let mut control = task.control.clone();
        if !matches!(task.kind, Kind::Merge | Kind::Trigger) {
            control.iter_mut().for_each(|before| *before = self.current(*before));
            // A constant in a branch or loop has a control input. Its consumer takes over both.
            for input in &mut inputs {
                if let Source::Output { task: from, port } = *input
                    && let guarded = &program.tasks[from]
                    && (guarded.kind, guarded.border) == (Kind::Forward, Border::None)
                    && guarded.inputs.iter().all(|source| matches!(source, Source::Constant(_)))
                {
                    *input = guarded.inputs[port];
                    control.push(if let [only] = guarded.control[..] { only } else { Source::Token(from) });
                }
            }
        }
        control.sort_unstable();
        control.dedup();
        (program.tasks[index].inputs, program.tasks[index].control) = (inputs, control);
    }

    fn kill(&mut self, program: &Program, index: usize) {
        self.replace_outputs(index, program.tasks[index].kernel.outputs.iter().map(|_| Source::Dead));
        self.replaced.insert(Source::Token(index), Source::Dead);
    }

    fn forward(&mut self, task: &Task, index: usize) {
        let constant = task.inputs.iter().all(|input| matches!(input, Source::Constant(_)));
        let transparent = match task.border {
            Border::None => constant || task.inputs.len() == 1,
            Border::Enter { constant: every_iteration, .. } => constant && every_iteration,
            Border::Exit | Border::NextIteration => false,
        };
        if transparent && task.control.is_empty() {
            self.replace_outputs(index, task.inputs.iter().copied());
        }
    }

    fn resolve_switch(&mut self, program: &Program, index: usize) {
        let task = &program.tasks[index];
        let count = task.kernel.outputs.len();
        if let Source::Constant(selector) = task.inputs[1]
            && let Ok(taken) = crate::exec::taken_branch(&program.constants[selector], count)
        {
            let live =
                if task.control.is_empty() { task.inputs[0] } else { Source::Output { task: index, port: taken } };
            self.replace_outputs(index, (0..count).map(|port| if port == taken { live } else { Source::Dead }));
        }
    }

    fn resolve_merge(&mut self, program: &Program, index: usize) {
        let task = &program.tasks[index];
        let live: Vec<_> = task.inputs.iter().copied().filter(|&input| input != Source::Dead).collect();
        match live[..] {
            [] => self.kill(program, index),
            [only] if task.control.is_empty() && only.task().is_none_or(|from| from < index) => {
                self.replace_outputs(index, [only]);
            }
            _ => {}
        }
    }

    /// Turns a task on constants into one that forwards its results. A failure is left for the run to report.
    fn fold(&mut self, program: &mut Program, index: usize) -> bool {
        let task = &program.tasks[index];
        let constant =
            |input: &Source| if let Source::Constant(at) = *input { Some(program.constants[at].clone()) } else { None };
        let Some(inputs) = task.inputs.iter().map(constant).collect::<Option<Vec<_>>>() else { return false };
        let Some(values) = self.evaluate(&task.kernel, inputs) else { return false };
        let constants = values.into_iter().map(|value| self.intern(program, value)).collect();
        (program.tasks[index].kind, program.tasks[index].inputs) = (Kind::Forward, constants);
        true
    }

    fn evaluate(&mut self, kernel: &Kernel, mut inputs: Vec<Tensor>) -> Option<Vec<Tensor>> {
        if kernel.calls || kernel.outputs.iter().any(|port| port.is_ref || port.dtype.is_opaque()) {
            return None;
        }
        if inputs.is_empty() {
            return kernel.run(&Detached::default(), &mut []).ok().map(|values| values.into_vec());
        }
        let limit = inputs.iter().map(Tensor::len).sum::<usize>().max(FOLD_FREELY_ELEMENTS).min(self.budget);
        let facts: Vec<_> = inputs.iter().cloned().map(Fact::constant).collect();
        let foreseen = guarded(|| infer_node(&*kernel.op, &kernel.node, &facts)).ok()?;
        if foreseen.iter().filter_map(Fact::known_shape).any(|shape| shape.elements() > limit) {
            return None;
        }
        let values = kernel.run(&Detached::default(), &mut inputs).ok()?;
        let size: usize = values.iter().map(Tensor::len).sum();
        (size <= limit).then(|| {
            self.budget -= size;
            values.into_vec()
        })
    }

    fn intern(&mut self, program: &mut Program, value: Tensor) -> Source {
        let next = program.constants.len();
        let index = match value.as_unaligned_bytes() {
            Ok(bytes) if bytes.len() <= SHARED_CONSTANT_BYTES => {
                *self.small_constants.entry((value.dtype(), value.shape().clone(), bytes.to_vec())).or_insert(next)
            }
            _ => next,
        };
        if index == next {
            program.constants.push(value);
        }
        Source::Constant(index)
    }

    fn merge_duplicate(&mut self, program: &Program, index: usize) {
        let task = &program.tasks[index];
        if task.inputs.is_empty() {
            return;
        }
        let attrs =
            |task: usize| program.tasks[task].kernel.node.attrs.iter().filter(|(name, _)| !name.starts_with('_'));
        let key = (task.kernel.node.op().to_owned(), task.frame, task.inputs.clone(), task.control.clone());
        let alike = self.seen.entry(key).or_default();
        match alike.iter().copied().find(|&first| attrs(first).eq(attrs(index))) {
            None => alike.push(index),
            Some(first) => {
                self.replace_outputs(
                    index,
                    (0..task.kernel.outputs.len()).map(|port| Source::Output { task: first, port }),
                );
                self.replaced.insert(Source::Token(index), Source::Token(first));
            }
        }
    }
}

/// Drops the tasks that nothing needs any more. One that changes state stays even if only a dead branch used it.
fn prune(program: &mut Program) {
    let is_dead = |task: &Task| task.kind == Kind::Compute && task.sources().any(|source| source == Source::Dead);
    let changes_state = |task: &Task| task.kernel.effects.writes || task.kernel.effects.random;
    let stateful = program.tasks.iter().enumerate().filter(|(_, task)| changes_state(task) && !is_dead(task));
    let mut pending: Vec<_> = stateful.map(|(index, _)| index).collect();
    pending.extend(program.fetches.iter().filter_map(|fetch| fetch.task()));
    pending.extend(&program.targets);
    program.tasks.iter_mut().for_each(|task| task.needed = false);
    while let Some(index) = pending.pop() {
        let task = &mut program.tasks[index];
        if !std::mem::replace(&mut task.needed, true) {
            pending.extend(task.sources().filter_map(Source::task));
        }
    }
}
