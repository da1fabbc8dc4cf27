//! From tasks to steps: each loop becomes one step of its parent frame, and each value gets a slot.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use tensorferry_graph::Graph;
use tensorferry_ops::Host;
use tensorferry_tensor::{Result, Tensor, ensure};

use super::order::{self, Handles, Item};
use super::program::{Border, Program, ROOT, Source, Task};
use super::{Action, Fetch, Frame, Input, Job, Kind, Loop, Step};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Member {
    Task(usize),
    Loop(usize),
}

/// What is in a frame, and what crosses its borders.
#[derive(Default)]
struct Contents {
    members: Vec<Member>,
    entering: BTreeSet<Source>,
    leaving: BTreeSet<Source>,
    carried: BTreeSet<Source>,
}

/// The slots of one frame. Only what something reads has one.
#[derive(Default)]
struct Slots {
    by_source: HashMap<Source, usize>,
    uses: Vec<u32>,
    /// Handles that need no slot, by the task that would make them.
    fixed: HashMap<usize, Tensor>,
}

impl Slots {
    fn of(&mut self, source: Source) -> usize {
        *self.by_source.entry(source).or_insert_with(|| {
            self.uses.push(0);
            self.uses.len() - 1
        })
    }

    /// Counts one more use.
    fn read(&mut self, source: Source) -> usize {
        let slot = self.of(source);
        self.uses[slot] += 1;
        slot
    }

    /// Inputs are made from the last to the first, so the first use seen is the last one made.
    fn input(&mut self, program: &Program, source: Source) -> Input {
        match source {
            Source::Constant(index) => Input::Constant(program.constants[index].clone()),
            Source::Output { task, .. } if let Some(handle) = self.fixed.get(&task) => Input::Constant(handle.clone()),
            Source::Dead => Input::Dead,
            _ => {
                let slot = self.read(source);
                if self.uses[slot] == 1 { Input::Move(slot) } else { Input::Copy(slot) }
            }
        }
    }

    fn inputs(&mut self, program: &Program, sources: Vec<Source>) -> Vec<Input> {
        let mut inputs: Vec<_> = sources.into_iter().rev().map(|source| self.input(program, source)).collect();
        inputs.reverse();
        inputs
    }

    /// Gives up the slot of a source. From here on, the source is given a new one.
    fn detach(&mut self, source: Source) -> Option<usize> {
        self.by_source.remove(&source)
    }
}

struct Layout<'a> {
    program: &'a Program,
    handles: Handles,
    contents: Vec<Contents>,
    /// For each task, whether it is live in every run.
    always_live: Vec<bool>,
    /// Loops that are laid out and wait for their parent.
    loops: HashMap<usize, (Loop, Item)>,
}

pub(super) fn lay_out(
    program: &Program,
    graph: &Graph,
    job: &Job,
    host: Option<&dyn Host>,
) -> Result<(Frame, Vec<Fetch>)> {
    let handles = Handles::trace(program, job.feeds.len());
    let mut layout = Layout {
        program,
        handles,
        contents: survey(program),
        always_live: always_live(program),
        loops: HashMap::new(),
    };
    for frame in (1..program.frames.len()).rev() {
        let built = layout.build_loop(frame)?;
        layout.loops.insert(frame, built);
    }
    let mut slots =
        Slots { fixed: host.map(|host| fixed_handles(program, host)).unwrap_or_default(), ..Slots::default() };
    for feed in 0..job.feeds.len() {
        slots.of(Source::Feed(feed));
    }
    // The executor takes the fetches after the last step, so they are the last uses.
    let fetches = slots.inputs(program, program.fetches.clone()).into_iter().zip(&job.fetches);
    let fetches =
        fetches.map(|(input, &fetch)| Fetch { input, name: graph.tensor_name(fetch), node: fetch.node }).collect();
    let (steps, _) = layout.build_steps(ROOT, &mut slots, &HashMap::new())?;
    Ok((finish(steps, slots), fetches))
}

/// One that cannot be made is left for the run to report.
fn fixed_handles(program: &Program, host: &dyn Host) -> HashMap<usize, Tensor> {
    let is_fixed = |task: &Task| task.needed && task.control.is_empty() && task.kernel.op.gives_fixed_handle();
    let tasks = program.tasks.iter().enumerate().filter(|(_, task)| is_fixed(task));
    tasks.filter_map(|(index, task)| Some((index, task.kernel.run(host, &mut []).ok()?.pop()?))).collect()
}

fn finish(steps: Vec<Step>, slots: Slots) -> Frame {
    let may_deadlock = steps.iter().filter(|step| step.effects.blocks).count() > 1;
    Frame { may_deadlock, steps, uses: slots.uses, dependencies: OnceLock::new() }
}

fn always_live(program: &Program) -> Vec<bool> {
    let mut live = vec![false; program.tasks.len()];
    for (index, task) in program.tasks.iter().enumerate().filter(|(_, task)| task.needed) {
        let is_live = |source: Source| source.task().map_or(source != Source::Dead, |from| live[from]);
        live[index] = (task.frame, task.border) == (ROOT, Border::None)
            && task.kind != Kind::Switch
            && task.sources().all(is_live);
    }
    live
}

fn survey(program: &Program) -> Vec<Contents> {
    let mut contents: Vec<_> = program.frames.iter().map(|_| Contents::default()).collect();
    let needed = || program.tasks.iter().enumerate().filter(|(_, task)| task.needed);
    for (index, task) in needed() {
        // A frame joins its parent along with its own first member.
        let (mut frame, mut member) = (task.frame, Member::Task(index));
        loop {
            contents[frame].members.push(member);
            if frame == ROOT || contents[frame].members.len() > 1 {
                break;
            }
            (frame, member) = (program.frames[frame].parent, Member::Loop(frame));
        }
    }
    for source in needed().flat_map(|(_, task)| task.sources()).chain(program.fetches.iter().copied()) {
        let Some(from) = source.task().map(|task| &program.tasks[task]) else { continue };
        match from.border {
            Border::None => continue,
            Border::Enter { frame, .. } => &mut contents[frame].entering,
            Border::Exit => &mut contents[from.frame].leaving,
            Border::NextIteration => &mut contents[from.frame].carried,
        }
        .insert(source);
    }
    contents
}

impl Layout<'_> {
    fn build_loop(&mut self, frame: usize) -> Result<(Loop, Item)> {
        let (program, contents) = (self.program, &self.contents[frame]);
        let mut slots = Slots::default();
        let entry = |&source: &Source| {
            let border = source.task().map(|task| program.tasks[task].border);
            let constant = matches!(border, Some(Border::Enter { constant: true, .. }));
            (if constant { slots.read(source) } else { slots.of(source) }, constant)
        };
        let entries = contents.entering.iter().map(entry).collect();
        // These tasks write to a slot of their own, which no step of the same iteration reads.
        let mut outgoing = HashMap::new();
        for &source in contents.leaving.iter().chain(&contents.carried) {
            slots.read(source);
            outgoing.extend(slots.detach(source).map(|slot| (source, slot)));
        }
        let exits = contents.leaving.iter().map(|source| outgoing[source]).collect();
        let carried = contents.carried.iter().map(|&source| (outgoing[&source], slots.of(source))).collect();
        let (steps, summary) = self.build_steps(frame, &mut slots, &outgoing)?;
        Ok((Loop { body: finish(steps, slots), entries, exits, carried }, summary))
    }

    /// The steps of a frame, and what they do together.
    fn build_steps(
        &mut self,
        frame: usize,
        slots: &mut Slots,
        outgoing: &HashMap<Source, usize>,
    ) -> Result<(Vec<Step>, Item)> {
        let members = std::mem::take(&mut self.contents[frame].members);
        let positions: HashMap<_, _> =
            members.iter().enumerate().map(|(position, &member)| (member, position)).collect();
        let mut items: Vec<_> = members.iter().map(|&member| self.item(member, &positions)).collect();
        let order = order::sort(&mut items);
        ensure!(order.len() == members.len(), Unimplemented, "a loop that needs its own results is unsupported");

        // Where a step blocks, the one that frees it may touch the same state and come later.
        let blocks = items.iter().any(|item| item.effects.blocks);
        let mut conflicts =
            if blocks { Vec::new() } else { self.handles.conflicts(order.iter().map(|&at| &items[at])) };
        let mut steps = Vec::with_capacity(order.len());
        let mut summary = Item::default();
        let mut step_at = vec![0; order.len()];
        order.iter().enumerate().for_each(|(step, &position)| step_at[position] = step);
        for &position in order.iter().rev() {
            let item = &mut items[position];
            summary.effects = summary.effects | item.effects;
            summary.reads.append(&mut item.reads);
            summary.writes.append(&mut item.writes);
            let mut conflicts = conflicts.pop().unwrap_or_default();
            let slot = |source| outgoing.get(&source).or(slots.by_source.get(&source)).copied();
            let (action, sources, data_inputs, outputs, token): (_, _, _, Vec<_>, _) = match members[position] {
                Member::Task(index) => {
                    let task @ Task { kind, id, kernel, .. } = &self.program.tasks[index];
                    let outputs = (0..kernel.outputs.len()).map(|port| slot(Source::Output { task: index, port }));
                    let action = Action::Node { kind: *kind, id: *id, kernel: kernel.clone() };
                    let mut sources = task.inputs.clone();
                    for &edge in &task.control {
                        match edge {
                            // It only orders the steps, so a run need carry nothing along it.
                            Source::Token(from) if frame == ROOT && self.always_live[from] => {
                                conflicts.push(step_at[positions[&Member::Task(from)]]);
                            }
                            _ => sources.push(edge),
                        }
                    }
                    (action, sources, task.inputs.len(), outputs.collect(), slot(Source::Token(index)))
                }
                Member::Loop(inner) => {
                    let Some((body, _)) = self.loops.remove(&inner) else { continue };
                    let Contents { entering, leaving, .. } = &self.contents[inner];
                    let outputs = leaving.iter().map(|&source| slot(source)).collect();
                    (Action::Loop(Box::new(body)), entering.iter().copied().collect(), entering.len(), outputs, None)
                }
            };
            let inputs = slots.inputs(self.program, sources);
            let has_no_work = matches!(members[position], Member::Task(index)
                if self.program.tasks[index].kind == Kind::Forward || slots.fixed.contains_key(&index));
            let is_idle = has_no_work
                && inputs.iter().all(|input| input.slot().is_none())
                && outputs.iter().chain([&token]).all(Option::is_none);
            steps.push(Step { action, inputs, data_inputs, outputs, token, effects: item.effects, conflicts, is_idle });
        }
        steps.reverse();
        Ok((steps, summary))
    }

    fn item(&mut self, member: Member, positions: &HashMap<Member, usize>) -> Item {
        let tasks = &self.program.tasks;
        match member {
            Member::Task(index) => {
                let producer = |from: usize| match tasks[from].border {
                    Border::None => Some(positions[&Member::Task(from)]),
                    Border::Exit => Some(positions[&Member::Loop(tasks[from].frame)]),
                    Border::Enter { .. } | Border::NextIteration => None,
                };
                let after = tasks[index].sources().filter_map(Source::task).filter_map(producer).collect();
                Item { after, ..self.handles.item(&tasks[index]) }
            }
            Member::Loop(frame) => {
                let enters = self.contents[frame].entering.iter().filter_map(|source| source.task());
                let summary = self.loops.get_mut(&frame).map(|(_, summary)| std::mem::take(summary));
                Item {
                    after: enters.map(|enter| positions[&Member::Task(enter)]).collect(),
                    ..summary.unwrap_or_default()
                }
            }
        }
    }
}
