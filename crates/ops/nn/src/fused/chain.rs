//! Element-wise ops, and reductions and softmaxes along the last axis, as one formula.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use smallvec::SmallVec;
use tensorferry_cpu::formula::{self, Function, RowFunction, Source, Step};
use tensorferry_ops_api::prelude::*;

use super::{Member, Operand, accepts, finish, function};

/// Longer rows would not stay in the cache between steps.
const MAX_ROW: usize = 1 << 14;

pub(super) struct Chain {
    members: Vec<Member>,
    /// For the inputs of the latest run.
    schedule: Mutex<Option<Arc<Schedule>>>,
}

/// How the formula stands in for the members' kernels, on inputs of certain shapes.
struct Schedule {
    shapes: Vec<Shape>,
    /// The inputs whose values it relies on: exponents and axes.
    settings: Vec<(usize, Tensor)>,
    full: Shape,
    row_len: usize,
    further: Vec<Further>,
    /// The inputs that the formula reads, the further ones counted after the others.
    sources: Vec<(usize, Spread)>,
    steps: Vec<Step>,
}

/// A member that counts as a further input.
enum Further {
    /// It is smaller than the result, so it is computed first, once for each of its own elements.
    Small { member: usize, operands: Vec<usize> },
    /// It is a part of this input, and is read in place.
    Part(usize),
}

/// Which of an input's elements the formula reads.
#[derive(Clone, Copy)]
enum Spread {
    Repeated(usize),
    Runs { start: usize, len: usize, stride: usize },
}

/// How often each element repeats when `shape` is broadcast to `full`, if its own axes are adjacent there.
fn repeat_of(shape: &Shape, full: &Shape) -> Option<usize> {
    let axes = || shape.iter().rev().zip(full.iter().rev()).filter(|&(_, &size)| size > 1);
    let repeat = axes().take_while(|&(&own, _)| own == 1).map(|(_, size)| size).product();
    let mut outer = axes().skip_while(|&(&own, _)| own == 1).skip_while(|&(&own, _)| own > 1);
    outer.all(|(&own, _)| own == 1).then_some(repeat)
}

/// A member on inputs of certain shapes.
struct Resolved {
    shape: Shape,
    form: Form,
    /// The shape whose rows it works on, if it does.
    rows_of: Option<Shape>,
}

/// Which steps a member takes.
enum Form {
    /// One, on these operands, which leave out a setting.
    Function(Function, [Operand; 2]),
    /// An addition for each operand after the first.
    Sum,
    /// The sum of the two branches, each masked by the condition, which broadcasts as if it had this shape.
    Select(Shape),
    /// None: it is these elements of an input.
    Part(usize, Spread),
}

/// The shapes of the result and of the condition. That of a `Select` may be a vector that picks rows.
fn select_shapes(node: &Node, [condition, yes, no]: [&Shape; 3]) -> Option<(Shape, Shape)> {
    if node.op() == "SelectV2" {
        return Some((condition.broadcast(yes).ok()?.broadcast(no).ok()?, condition.clone()));
    }
    let fits = yes == no && (condition == yes || (condition.rank() <= 1 && yes.starts_with(condition)));
    fits.then(|| (yes.clone(), condition.iter().copied().chain(std::iter::repeat(1)).take(yes.rank()).collect()))
}

fn resolve(
    cx: &Cpu,
    Member { part, operands, output }: &Member,
    earlier: &[Resolved],
    settings: &mut Vec<(usize, Tensor)>,
) -> Option<Resolved> {
    let shape_of = |operand: Operand| match operand {
        Operand::Input(input) => cx.input(input).shape(),
        Operand::Member(member) => &earlier[member].shape,
    };
    let (first, last) = (operands[0], *operands.last()?);
    match (part.node().op(), &operands[..]) {
        ("Select" | "SelectV2", &[condition, yes, no]) => {
            let (shape, condition) = select_shapes(part.node(), [condition, yes, no].map(shape_of))?;
            return Some(Resolved { shape, form: Form::Select(condition), rows_of: None });
        }
        ("AddN", terms) => {
            let fits = terms.iter().all(|&term| shape_of(term) == shape_of(first));
            return fits.then(|| Resolved { shape: shape_of(first).clone(), form: Form::Sum, rows_of: None });
        }
        ("Split", &[Operand::Input(axis), Operand::Input(whole)]) => {
            settings.push((axis, cx.input(axis).clone()));
            let (mut shape, count) = (cx.input(whole).shape().clone(), part.node().attr::<usize>("num_split").ok()?);
            let axis = normalize_axis(cx.input(axis).to_i64().ok()?, shape.rank()).ok()?;
            shape[axis] = shape[axis].is_multiple_of(count).then(|| shape[axis] / count)?;
            let len = shape[axis..].iter().product();
            let runs = Spread::Runs { start: output * len, len, stride: count * len };
            return Some(Resolved { shape, form: Form::Part(whole, runs), rows_of: None });
        }
        _ => {}
    }
    let mut setting = || {
        let Operand::Input(input) = last else { return None };
        settings.push((input, cx.input(input).clone()));
        Some(cx.input(input))
    };
    let (mut shape, mut rows_of, mut second) = (shape_of(first).clone(), None, first);
    let function = match function(part.node()) {
        Some(Function::Row(function)) => {
            let axis = shape.rank().checked_sub(1)?;
            rows_of = Some(shape.clone());
            if function != RowFunction::Softmax {
                let given = setting().filter(|given| given.rank() <= 1)?.to_i64().ok()?;
                (normalize_axis(given, axis + 1).ok()? == axis).then(|| shape[axis] = 1)?;
            }
            Function::Row(function)
        }
        Some(function) => {
            (operands.len() == 1 || accepts(part.node(), &shape, shape_of(last))).then_some(())?;
            (shape, second) = (shape.broadcast(shape_of(last)).ok()?, last);
            function
        }
        None => {
            shape = shape.broadcast(shape_of(last)).ok()?;
            match setting()?.as_slice::<f32>().ok()? {
                [2.0] => Function::Square,
                [3.0] => Function::Cube,
                _ => return None,
            }
        }
    };
    Some(Resolved { shape, form: Form::Function(function, [first, second]), rows_of })
}

impl Schedule {
    fn new(cx: &Cpu, members: &[Member]) -> Option<Self> {
        let (mut resolved, mut settings) = (Vec::new(), Vec::new());
        for member in members {
            resolved.push(resolve(cx, member, &resolved, &mut settings)?);
        }
        let full = Some(resolved.last()?.shape.clone()).filter(|full| full.elements() > 0)?;
        let shapes: Vec<_> = cx.inputs().iter().map(|input| input.shape().clone()).collect();
        let mut plan =
            Self { shapes, settings, full, row_len: 1, further: Vec::new(), sources: Vec::new(), steps: Vec::new() };

        // Where each member's result is: among the inputs, or among the steps.
        let (mut places, mut all_shapes, mut steps) = (Vec::<Operand>::new(), plan.shapes.clone(), Vec::new());
        let (mut conditions, mut parts) = (HashMap::new(), HashMap::new());
        for (index, Resolved { shape, form, rows_of }) in resolved.into_iter().enumerate() {
            let place = |operand| if let Operand::Member(member) = operand { places[member] } else { operand };
            let input = |&operand: &Operand| match place(operand) {
                Operand::Input(input) if !parts.contains_key(&input) => Some(input),
                _ => None,
            };
            let elements = rows_of.as_ref().unwrap_or(&shape).elements();
            let further = match (members[index].operands.iter().map(input).collect(), &form) {
                (Some(operands), _) if elements < plan.full.elements() => {
                    Some(Further::Small { member: index, operands })
                }
                (_, &Form::Part(whole, runs)) if elements == plan.full.elements() => {
                    parts.insert(all_shapes.len(), runs);
                    Some(Further::Part(whole))
                }
                _ => None,
            };
            if let Some(further) = further {
                plan.further.push(further);
                places.push(Operand::Input(all_shapes.len()));
                all_shapes.push(shape);
                continue;
            }
            let operands: Vec<_> = members[index].operands.iter().copied().map(place).collect();
            let mut step = |function, operands| {
                steps.push((function, operands));
                Operand::Member(steps.len() - 1)
            };
            let result = match form {
                Form::Function(function, operands) => step(function, operands.map(place)),
                Form::Sum => operands.into_iter().reduce(|sum, term| step(Function::Add, [sum, term]))?,
                Form::Select(aligned) => {
                    let [flags @ Operand::Input(condition), yes, no] = operands[..] else { return None };
                    // A source is laid out in one way for all its readers.
                    (*conditions.entry(condition).or_insert(aligned.clone()) == aligned).then_some(())?;
                    all_shapes[condition] = aligned;
                    let branches = [step(Function::OnlyIf, [yes, flags]), step(Function::Unless, [no, flags])];
                    step(Function::Add, branches)
                }
                Form::Part(..) => return None,
            };
            if let Some(rows_of) = rows_of {
                plan.row_len = *rows_of.last()?;
                (elements == plan.full.elements() && rows_of.last() == plan.full.last() && plan.row_len <= MAX_ROW)
                    .then_some(())?;
            }
            places.push(result);
        }

        let is_read = |input: &usize| steps.iter().any(|(_, operands)| operands.contains(&Operand::Input(*input)));
        let read: Vec<_> = (0..all_shapes.len()).filter(is_read).collect();
        let number = |operand| match operand {
            Operand::Input(input) => read.partition_point(|&other| other < input),
            Operand::Member(step) => read.len() + step,
        };
        plan.steps = steps.iter().map(|&(function, operands)| (function, operands.map(number))).collect();
        let repeated = |input: usize| repeat_of(&all_shapes[input], &plan.full).map(Spread::Repeated);
        let source = |&input: &usize| Some((input, parts.get(&input).copied().or_else(|| repeated(input))?));
        plan.sources = read.iter().map(source).collect::<Option<_>>()?;
        Some(plan)
    }

    fn fits(&self, cx: &Cpu) -> bool {
        cx.inputs().iter().zip(&self.shapes).all(|(input, shape)| input.shape() == shape)
            && self.settings.iter().all(|(input, value)| cx.input(*input) == value)
    }
}

impl Chain {
    pub(super) fn new(members: Vec<Member>) -> Self {
        Self { members, schedule: Mutex::new(None) }
    }

    fn schedule(&self, cx: &Cpu) -> Option<Arc<Schedule>> {
        let mut schedule = self.schedule.lock().unwrap_or_else(PoisonError::into_inner);
        if !schedule.as_ref().is_some_and(|schedule| schedule.fits(cx)) {
            *schedule = Schedule::new(cx, &self.members).map(Arc::new);
        }
        schedule.clone()
    }
}

/// An input of the group, or one of the further ones that were `made`.
fn input<'a>(cx: &'a Cpu, made: &'a [Tensor], index: usize) -> &'a Tensor {
    cx.inputs().get(index).unwrap_or_else(|| &made[index - cx.inputs().len()])
}

impl Op for Chain {
    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let Some(schedule) = self.schedule(cx) else {
            return finish(cx, &self.members, 0, vec![None; self.members.len()]);
        };
        let Schedule { full, row_len, further, sources, steps, .. } = &*schedule;
        let mut made = Outputs::new();
        for further in further {
            let value = match further {
                Further::Small { member, operands } => {
                    let Member { part, output, .. } = &self.members[*member];
                    let mut args: Outputs = operands.iter().map(|&at| input(cx, &made, at).clone()).collect();
                    part.op().cpu(&mut Cpu::new(part.node(), &mut args, cx.host))?.swap_remove(*output)
                }
                Further::Part(whole) => cx.input(*whole).clone(),
            };
            made.push(value);
        }
        let is_reusable =
            |tensor: &Tensor| (tensor.dtype(), tensor.len()) == (DType::F32, full.elements()) && tensor.is_unique();
        let reused = sources.iter().map(|source| source.0).find(|&at| cx.inputs().get(at).is_some_and(is_reusable));
        let mut out = match reused {
            Some(reused) => cx.take(reused).reshape(full)?,
            None => Tensor::for_overwriting(DType::F32, full)?,
        };
        let mut views = SmallVec::<[_; 8]>::new();
        for &(at, spread) in sources {
            let tensor = input(cx, &made, at);
            views.push(match spread {
                _ if reused == Some(at) => Source::Output,
                Spread::Runs { start, len, stride } => {
                    Source::Runs { values: &tensor.as_slice()?[start..], len, stride }
                }
                Spread::Repeated(repeat) => match tensor.dtype() {
                    DType::Bool => Source::Flags { flags: tensor.as_slice()?, repeat },
                    _ => Source::Values { values: tensor.as_slice()?, repeat },
                },
            });
        }
        formula::evaluate(cx.pool(), &views, steps, *row_len, out.as_slice_mut()?);
        one(out)
    }
}
