//! Finds groups of tasks that one kernel can run: attention, layers around a product, then element-wise chains.
//!
//! The last task of a group becomes the fused one, and the others lose their only readers.

pub(super) mod gates;
pub(super) mod leaky;
#[cfg(test)]
mod tests;
pub(super) mod transposes;

use std::collections::BTreeSet;
use std::sync::Arc;

use tensorferry_graph::{ArgDef, ArgType, Node, OpDef, Port};
use tensorferry_ops::Op;
use tensorferry_ops::fused::{self, Member, Operand, Part, Role};
use tensorferry_tensor::Result;

use super::Kind;
use super::program::{Program, ROOT, Source};
use crate::kernels::Kernel;

/// A longer group would keep too many values alive, and too many blocks in the cache.
const MAX_MEMBERS: usize = 24;
/// The gates of a recurrent cell. A chain that runs its members one by one splits once for each part that it reads.
const MAX_PARTS: usize = 4;

impl Part for Kernel {
    fn node(&self) -> &Node {
        &self.node
    }

    fn op(&self) -> &dyn Op {
        &*self.op
    }
}

/// What decides whether a task can join a group.
#[derive(Clone, Default)]
struct Usage {
    /// `None` if it cannot, or has joined one.
    role: Option<Role>,
    /// The tasks that read its outputs, once for each read.
    readers: Vec<usize>,
    /// Whether it is fetched, a target, or a control input. Only the last member of a group may be.
    exposed: bool,
    /// Whether an input may be a reference, whose value depends on when it is read.
    reads_reference: bool,
    /// Whether it waits for a write through a reference.
    follows_write: bool,
}

/// What saves the CPU's memory traffic alone is left out of a plan that is `for_gpu`.
pub(super) fn fuse(program: &mut Program, for_gpu: bool) {
    let mut usage = survey(program);
    for usage in usage.iter_mut().filter(|_| for_gpu) {
        usage.role.take_if(|role| matches!(role, Role::Join | Role::Split));
    }
    for index in 0..usage.len() {
        if let Some(group) = attention_around(program, &usage, index) {
            replace(program, &mut usage, &[], &group, fused::attention);
        }
    }
    for index in 0..usage.len() {
        if matches!(usage[index].role, Some(Role::Convolution | Role::MatMul)) {
            let group = layer_around(program, &usage, index);
            replace(program, &mut usage, &[], &group, fused::layer);
        }
    }
    let dissolved: Vec<_> = (0..usage.len()).map(|index| dissolves(program, &usage, index)).collect();
    for index in (0..usage.len()).rev() {
        if is_elementwise(&usage[index]) {
            let group = chain_to(program, &usage, index);
            let inputs = group.iter().flat_map(|&task| &program.tasks[task].inputs);
            let parts = inputs.filter_map(|input| match *input {
                Source::Output { task, port } if dissolved[task] => Some((task, port)),
                _ => None,
            });
            let parts = Vec::from_iter(parts.collect::<BTreeSet<_>>());
            replace(program, &mut usage, &parts, &group, |members| Ok(fused::chain(members)));
        }
    }
}

fn survey(program: &Program) -> Vec<Usage> {
    let mut usage = vec![Usage::default(); program.tasks.len()];
    let (mut followers, mut writers) = (vec![Vec::new(); usage.len()], Vec::new());
    for (index, task) in program.tasks.iter().enumerate().filter(|(_, task)| task.needed) {
        let is_plain = task.kind == Kind::Compute && task.kernel.effects.is_pure();
        usage[index].role = Role::of(&task.kernel.node).filter(|_| is_plain);
        for source in task.sources() {
            let Some(from) = source.task() else { continue };
            followers[from].push(index);
            let Source::Output { port, .. } = source else {
                usage[from].exposed = true;
                continue;
            };
            usage[index].reads_reference |= program.may_be_reference(source);
            usage[from].readers.push(index);
            usage[from].role = usage[from].role.filter(|&role| port == 0 || role == Role::Split);
        }
        if task.kernel.effects.writes && task.kernel.inputs.iter().any(|port| port.is_ref) {
            writers.push(index);
        }
    }
    program.targets.iter().for_each(|&target| usage[target].exposed = true);
    for fetch in &program.fetches {
        if let &Source::Output { task, port } = fetch {
            (usage[task].exposed, usage[task].role) = (true, usage[task].role.filter(|_| port == 0));
        }
    }
    while let Some(index) = writers.pop() {
        if !std::mem::replace(&mut usage[index].follows_write, true) {
            writers.extend(&followers[index]);
        }
    }
    usage
}

/// Whether a task can wait until `last` runs. A variable that is read and written in one step is read first.
fn can_wait(usage: &[Usage], task: usize, last: usize) -> bool {
    !(usage[task].exposed || (usage[task].reads_reference && usage[last].follows_write))
}

fn is_elementwise(usage: &Usage) -> bool {
    matches!(usage.role, Some(Role::Affine | Role::Activation | Role::Elementwise | Role::Softmax))
}

/// Whether a task reduces one axis that may be the last. The first seldom is.
fn reduces_rows(program: &Program, usage: &[Usage], task: usize) -> bool {
    usage[task].role == Some(Role::Reduction) && is_later_axis(program, program.tasks[task].inputs[1])
}

/// Whether a task is a split whose parts chains can read in place. Those of the first axis are never copied anyway.
/// A variable must be split at once, since a write to it may wait for one part alone.
fn dissolves(program: &Program, usage: &[Usage], task: usize) -> bool {
    usage[task].role == Some(Role::Split)
        && !(usage[task].exposed || usage[task].reads_reference)
        && (2..=MAX_PARTS).contains(&program.tasks[task].kernel.outputs.len())
        && is_later_axis(program, program.tasks[task].inputs[0])
        && usage[task].readers.iter().all(|&reader| is_elementwise(&usage[reader]))
}

fn is_later_axis(program: &Program, axis: Source) -> bool {
    matches!(axis, Source::Constant(axis) if program.constants[axis].to_i64().is_ok_and(|axis| axis != 0))
}

fn attention_around(program: &Program, usage: &[Usage], softmax: usize) -> Option<Vec<usize>> {
    let has = |task: usize, role: Role| usage[task].role == Some(role);
    let only_reader = |task: usize| if let [reader] = usage[task].readers[..] { Some(reader) } else { None };
    let own_sources = |task: usize| {
        let sources = program.tasks[task].inputs.iter().filter_map(|input| input.task());
        sources.filter(move |&source| only_reader(source) == Some(task) && usage[source].role.is_some())
    };
    let mixing =
        only_reader(softmax).filter(|&reader| has(softmax, Role::Softmax) && has(reader, Role::BatchMatMul))?;
    // The scores pass through at most a scale and a mask.
    let mut paths = vec![vec![mixing, softmax]];
    let mut group = (0..3).find_map(|_| {
        let longer = |path: &Vec<usize>| {
            own_sources(path[path.len() - 1]).map(|source| [&path[..], &[source]].concat()).collect::<Vec<_>>()
        };
        paths = paths.iter().flat_map(longer).collect();
        paths.iter().find(|path| has(path[path.len() - 1], Role::BatchMatMul)).cloned()
    })?;
    let around = own_sources(group[group.len() - 1]).chain(own_sources(mixing)).chain(only_reader(mixing));
    group.extend(around.filter(|&task| has(task, Role::Transpose)));
    group.sort_unstable();
    let (&last, others) = group.split_last()?;
    others.iter().all(|&member| can_wait(usage, member, last)).then_some(group)
}

fn layer_around(program: &Program, usage: &[Usage], product: usize) -> Vec<usize> {
    let mut group = vec![product];
    // In a loop, a product that sees the first part of a concatenation can multiply the next steps' too.
    let opener = match usage[product].role {
        Some(Role::Convolution) => Some(Role::Padding),
        _ => (program.tasks[product].frame != ROOT).then_some(Role::Join),
    };
    if let (Some(opener), Some(before)) = (opener, program.tasks[product].inputs[0].task())
        && usage[before].role == Some(opener)
        && usage[before].readers == [product]
        && can_wait(usage, before, product)
    {
        group.insert(0, before);
    }
    while let [next] = usage[group[group.len() - 1]].readers[..]
        && let Some(role @ (Role::Affine | Role::Normalisation | Role::Activation)) = usage[next].role
        && group.len() < MAX_MEMBERS
        && group.iter().all(|&member| can_wait(usage, member, next))
    {
        group.push(next);
        if role == Role::Activation {
            break;
        }
    }
    group
}

/// Grows backwards from `last`, latest first, so that a task's readers are decided before it is.
fn chain_to(program: &Program, usage: &[Usage], last: usize) -> Vec<usize> {
    let producers = |task: usize| program.tasks[task].inputs.iter().filter_map(|input| input.task());
    let (mut group, mut candidates) = (vec![last], producers(last).collect::<BTreeSet<_>>());
    while let Some(task) = candidates.pop_last().filter(|_| group.len() < MAX_MEMBERS) {
        let is_private = usage[task].readers.iter().all(|reader| group.contains(reader));
        if is_private
            && (is_elementwise(&usage[task]) || reduces_rows(program, usage, task))
            && can_wait(usage, task, last)
        {
            group.push(task);
            candidates.extend(producers(task));
        }
    }
    group.reverse();
    group
}

/// Makes the last task of `group` run all of it, after the `parts` that it reads: outputs of splits that other groups
/// may read too.
fn replace(
    program: &mut Program,
    usage: &mut [Usage],
    parts: &[(usize, usize)],
    group: &[usize],
    make: fn(Vec<Member>) -> Result<Box<dyn Op>>,
) {
    let results: Vec<_> = parts.iter().copied().chain(group.iter().map(|&task| (task, 0))).collect();
    let (&[first, ..], &[_, .., (last, _)]) = (group, &results[..]) else { return };
    let (mut inputs, mut ports, mut members) = (Vec::new(), Vec::new(), Vec::new());
    for &(task, output) in &results {
        let (kernel, sources) = (&program.tasks[task].kernel, &program.tasks[task].inputs);
        let operand = |(&source, &port): (&Source, &Port)| {
            if let Some(member) = results.iter().position(|&(task, port)| source == Source::Output { task, port }) {
                return Operand::Member(member);
            }
            Operand::Input(inputs.iter().position(|&known| known == source).unwrap_or_else(|| {
                inputs.push(source);
                ports.push(port);
                inputs.len() - 1
            }))
        };
        let operands = sources.iter().zip(&kernel.inputs).map(operand).collect();
        members.push(Member { part: kernel.clone(), operands, output });
    }
    let name = members.iter().map(|member| member.part.node().op()).collect::<Vec<_>>().join("+");
    let arg =
        |port: &Port| ArgDef { name: String::new(), dtype: ArgType::Fixed(port.dtype), count: None, is_ref: false };
    let outputs = vec![arg(&program.tasks[last].kernel.outputs[0])];
    let mut node = Node::new(&program.tasks[first].kernel.node.name, &name, []);
    node.set_def(Arc::new(OpDef { name, inputs: ports.iter().map(arg).collect(), outputs, ..Default::default() }));
    let Ok(kernel) = make(members.clone()).and_then(|op| Kernel::new(node, op)) else { return };

    let control: BTreeSet<_> = results.iter().flat_map(|&(task, _)| &program.tasks[task].control).copied().collect();
    let task = &mut program.tasks[last];
    (task.kernel, task.inputs, task.control) =
        (Arc::new(Kernel { is_fused: true, members, ..kernel }), inputs, control.into_iter().collect());
    group.iter().for_each(|&task| usage[task].role = None);
}
