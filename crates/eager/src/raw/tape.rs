//! Tapes: what was computed from watched values, and the way back through it.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tensorferry_compat_v1::Result;
use tensorferry_tensor::{Context as _, ensure};

use super::builder::Evaluator;
use super::{Context, Gradient, Kernel, Value};

/// Gives the gradients of a step's inputs from those of its outputs. The flags say which are wanted.
pub type Backward = Arc<dyn Fn(&[Option<Gradient>], &[bool]) -> Result<Vec<Option<Gradient>>> + Send + Sync>;

pub(super) enum Step {
    Op(Kernel),
    Custom(Backward),
}

struct Entry {
    step: Step,
    inputs: Vec<Value>,
    outputs: Vec<Value>,
}

/// It records the ops of the thread that started it. Clones are the same tape.
#[derive(Clone)]
pub struct Tape(Arc<Mutex<Recording>>);

#[derive(Clone, Default)]
struct Recording {
    is_persistent: bool,
    watches_variables: bool,
    is_spent: bool,
    /// The values that are watched, or computed from such.
    tracked: HashSet<u64>,
    /// The watched handles, in the order of their first use.
    variables: Vec<u64>,
    entries: Vec<Arc<Entry>>,
}

thread_local! {
    static ACTIVE: RefCell<Vec<Tape>> = const { RefCell::new(Vec::new()) };
}

impl Recording {
    fn watch(&mut self, value: &Value) {
        if self.tracked.insert(value.id()) && value.storage().is_some() {
            self.variables.push(value.id());
        }
    }

    fn follows(&mut self, value: &Value) -> bool {
        if self.watches_variables && value.is_trainable() {
            self.watch(value);
        }
        self.tracked.contains(&value.id())
    }

    /// Looks at every input, since any may be a variable to watch.
    fn follows_any(&mut self, inputs: &[Value]) -> bool {
        inputs.iter().filter(|input| self.follows(input)).count() > 0
    }
}

/// Whether one of this thread's tapes would record a step that has this input.
pub(super) fn is_recording(input: &Value) -> bool {
    ACTIVE.with_borrow(|tapes| tapes.iter().any(|tape| tape.0.lock().follows(input)))
}

pub(super) fn record_step(inputs: &[Value], outputs: &[Value], step: impl Fn() -> Step) {
    let flowing = || outputs.iter().filter(|output| output.array().dtype().is_differentiable()).map(Value::id);
    ACTIVE.with_borrow(|tapes| {
        let mut entry = None;
        for tape in tapes {
            let mut recording = tape.0.lock();
            if recording.follows_any(inputs) && flowing().next().is_some() {
                let make = || Arc::new(Entry { step: step(), inputs: inputs.to_vec(), outputs: outputs.to_vec() });
                recording.entries.push(entry.get_or_insert_with(make).clone());
                recording.tracked.extend(flowing());
            }
        }
    });
}

/// Puts a step with a gradient of its own on this thread's tapes. No tape may know the outputs yet.
pub fn record(inputs: &[Value], outputs: &[Value], backward: Backward) {
    record_step(inputs, outputs, || Step::Custom(backward.clone()));
}

/// Does `work` out of sight of the tapes that are active now.
pub fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    struct Hidden(Vec<Tape>);
    impl Drop for Hidden {
        fn drop(&mut self) {
            ACTIVE.with_borrow_mut(|tapes| tapes.append(&mut self.0));
        }
    }
    let _hidden = Hidden(ACTIVE.take());
    work()
}

impl Tape {
    /// One that is not persistent gives gradients once, and then lets go of what it holds.
    pub fn new(is_persistent: bool, watches_variables: bool) -> Self {
        Self(Arc::new(Mutex::new(Recording { is_persistent, watches_variables, ..Recording::default() })))
    }

    pub fn start(&self) {
        self.stop();
        ACTIVE.with_borrow_mut(|tapes| tapes.push(self.clone()));
    }

    pub fn stop(&self) {
        ACTIVE.with_borrow_mut(|tapes| tapes.retain(|tape| !Arc::ptr_eq(&tape.0, &self.0)));
    }

    /// A persistent tape with what this one has recorded so far.
    #[must_use]
    pub fn snapshot(&self) -> Self {
        Self(Arc::new(Mutex::new(Recording { is_persistent: true, ..self.0.lock().clone() })))
    }

    pub fn watch(&self, value: &Value) {
        self.0.lock().watch(value);
    }

    /// The identities of the handles of the watched variables.
    pub fn watched_variables(&self) -> Vec<u64> {
        self.0.lock().variables.clone()
    }

    /// The gradient of the sum of `ys` for each of `xs`. A gradient that `initial` lacks is ones.
    pub fn gradient(
        &self,
        context: &Context,
        ys: &[Value],
        initial: &[Option<Gradient>],
        xs: &[Value],
    ) -> Result<Vec<Option<Gradient>>> {
        let mut pass = Pass { context, pending: HashMap::new() };
        let (entries, reached) = self.steps_from(xs)?;
        for (position, y) in ys.iter().enumerate().filter(|(_, y)| reached.contains(&y.id())) {
            let gradient = match initial.get(position).cloned().flatten() {
                Some(given) => given,
                None => Gradient::Dense(Evaluator::new(context).ones(y)?),
            };
            pass.contribute(y, gradient)?;
        }
        let sources: HashSet<_> = xs.iter().map(Value::id).collect();
        for entry in entries.into_iter().rev() {
            let gradients = entry.outputs.iter().map(|output| pass.total(output)).collect::<Result<Vec<_>>>()?;
            for output in entry.outputs.iter().filter(|output| !sources.contains(&output.id())) {
                pass.pending.remove(&output.id());
            }
            if gradients.iter().any(Option::is_some) {
                let wanted: Vec<_> = entry.inputs.iter().map(|input| reached.contains(&input.id())).collect();
                pass.through(&entry, &gradients, &wanted)?;
            }
        }
        xs.iter().map(|x| pass.total(x)).collect()
    }

    /// The steps that depend on `xs`, and the values that do.
    fn steps_from(&self, xs: &[Value]) -> Result<(Vec<Arc<Entry>>, HashSet<u64>)> {
        let mut recording = self.0.lock();
        let is_spent = recording.is_spent;
        ensure!(!is_spent, FailedPrecondition, "a tape that is not persistent gives gradients only once");
        let flows = |value: &&Value| value.array().dtype().is_differentiable();
        let mut reached: HashSet<_> = xs.iter().filter(flows).map(Value::id).collect();
        reached.retain(|id| recording.tracked.contains(id));
        recording.is_spent = !recording.is_persistent;
        let mut entries = match recording.is_spent {
            true => std::mem::take(&mut recording.entries),
            false => recording.entries.clone(),
        };
        if recording.is_spent {
            self.stop();
        }
        drop(recording);
        entries.retain(|entry| {
            let depends = entry.inputs.iter().any(|input| reached.contains(&input.id()));
            reached.extend(entry.outputs.iter().filter(flows).filter(|_| depends).map(Value::id));
            depends
        });
        Ok((entries, reached))
    }
}

/// One way back.
struct Pass<'a> {
    context: &'a Context,
    /// What has flowed back to each value so far.
    pending: HashMap<u64, Vec<Gradient>>,
}

/// So many dense gradients of one value are added up at once, so that a long loop does not keep one for each round.
const MAX_PENDING: usize = 8;

impl Pass<'_> {
    fn contribute(&mut self, value: &Value, gradient: Gradient) -> Result<()> {
        if let (Gradient::Dense(given), false) = (&gradient, value.array().dtype().is_opaque()) {
            let [own, given] = [value, given].map(|it| (it.array().dtype(), it.array().shape()));
            ensure!(own == given, "a tensor of {} {} has a gradient of {} {}", own.0, own.1, given.0, given.1);
        }
        let is_dense = matches!(gradient, Gradient::Dense(_));
        let parts = self.pending.entry(value.id()).or_default();
        parts.push(gradient);
        if is_dense && parts.len() >= MAX_PENDING { self.total(value).map(drop) } else { Ok(()) }
    }

    fn total(&mut self, value: &Value) -> Result<Option<Gradient>> {
        let Some(parts) = self.pending.get_mut(&value.id()) else { return Ok(None) };
        if parts.len() > 1 {
            *parts = Evaluator::new(self.context).sum(parts, value)?.into_iter().collect();
        }
        Ok(parts.first().cloned())
    }

    fn through(&mut self, entry: &Entry, gradients: &[Option<Gradient>], wanted: &[bool]) -> Result<()> {
        let results = match &entry.step {
            Step::Op(kernel) => Evaluator::new(self.context)
                .through(kernel, [&entry.inputs, &entry.outputs], gradients, wanted)
                .context(|| format!("cannot differentiate {}", kernel.node().op()))?,
            Step::Custom(backward) => backward(gradients, wanted)?,
        };
        let (count, inputs) = (results.len(), entry.inputs.len());
        ensure!(count == inputs, "a gradient function returns {count} gradients for {inputs} inputs");
        for ((input, result), &wanted) in entry.inputs.iter().zip(results).zip(wanted) {
            result.filter(|_| wanted).map_or(Ok(()), |gradient| self.contribute(input, gradient))?;
        }
        Ok(())
    }
}
