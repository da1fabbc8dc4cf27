//! A graph that eager code calls as one step.
//!
//! Under a tape the call also fetches the values that its gradient needs. The gradient is a further part of the same
//! graph, called in the same way, so it can be differentiated in turn.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tensorferry_compat_v1::{self as v1, DType, GradientOptions, Operation, Result, Tensor, gradients_apart};
use tensorferry_tensor::{bail, ensure};

use super::tape::is_recording;
use super::{Context, Gradient, Value, record};

/// Like [`v1::GradientRule`], for keeping.
pub type Rule =
    Arc<dyn Fn(&Operation, &[Option<v1::Gradient>]) -> Result<Option<Vec<Option<v1::Gradient>>>> + Send + Sync>;

pub struct Traced {
    context: Context,
    session: Arc<v1::Session>,
    rule: Option<Rule>,
    /// What is fed: the parameters, and after them what earlier runs computed.
    feeds: Vec<Tensor>,
    params: usize,
    results: Vec<Tensor>,
    targets: Vec<Operation>,
    /// The operations before this position belong to earlier runs.
    first_own: usize,
    /// By which parameters are recorded.
    derivatives: Mutex<HashMap<Vec<bool>, Result<Arc<Derivative>>>>,
}

struct Derivative {
    /// What to fetch beside the results.
    saved: Vec<Tensor>,
    /// Its parameters are those of the function, and then the gradients of the results that have one.
    backward: Traced,
    /// For each parameter of the function, how many results of `backward` make up its gradient.
    counts: Vec<usize>,
}

fn has_gradient(result: &Tensor) -> bool {
    result.dtype().is_differentiable() && result.dtype() != DType::Resource
}

impl Traced {
    /// A parameter is a placeholder or any other tensor to feed. For a variable it is a `VarHandleOp`.
    pub fn new(
        context: &Context,
        graph: &v1::Graph,
        params: Vec<Tensor>,
        results: Vec<Tensor>,
        targets: Vec<Operation>,
    ) -> Self {
        Self::on(context, Arc::new(context.session().beside(graph)), params, results, targets)
    }

    fn on(
        context: &Context,
        session: Arc<v1::Session>,
        feeds: Vec<Tensor>,
        results: Vec<Tensor>,
        targets: Vec<Operation>,
    ) -> Self {
        let (context, params, derivatives) = (context.clone(), feeds.len(), Mutex::default());
        Self { context, session, rule: None, feeds, params, results, targets, first_own: 0, derivatives }
    }

    /// Another part of the same graph. The two share the state that its nodes make, such as a table.
    #[must_use]
    pub fn part(&self, params: Vec<Tensor>, results: Vec<Tensor>, targets: Vec<Operation>) -> Self {
        Self { rule: self.rule.clone(), ..Self::on(&self.context, self.session.clone(), params, results, targets) }
    }

    #[must_use]
    pub fn with_rule(self, rule: Rule) -> Self {
        Self { rule: Some(rule), ..self }
    }

    /// Builds the gradient that a call would need now. A rule may add inputs to the graph, which a new part must feed.
    pub fn prepare(&self, inputs: &[Value]) {
        self.derivative_for(inputs);
    }

    /// None if no tape would record the call.
    fn derivative_for(&self, inputs: &[Value]) -> Option<Result<Arc<Derivative>>> {
        let recorded: Vec<_> = inputs.iter().take(self.params).map(is_recording).collect();
        (recorded.contains(&true) && self.results.iter().any(has_gradient)).then(|| self.derivative(recorded))
    }

    pub fn call(&self, inputs: &[Value]) -> Result<Vec<Value>> {
        let (given, wanted) = (inputs.len(), self.feeds.len());
        ensure!(given == wanted, "the function takes {wanted} tensors, but got {given}");
        let Some(derivative) = self.derivative_for(inputs) else { return self.run(inputs, &[]) };
        let mut outputs = self.run(inputs, derivative.as_ref().map_or(&[], |derivative| &derivative.saved))?;
        let saved = outputs.split_off(self.results.len());
        let (given, params, results, context) = (inputs.to_vec(), self.params, outputs.clone(), self.context.clone());
        let flowing: Vec<_> = self.results.iter().map(has_gradient).collect();
        let backward = move |gradients: &[Option<Gradient>], _: &[bool]| {
            // A function without a gradient may be called under a tape, as long as none is asked for.
            let derivative = derivative.as_ref().map_err(Clone::clone)?;
            let mut inputs = given[..params].to_vec();
            for ((gradient, result), _) in gradients.iter().zip(&results).zip(&flowing).filter(|(_, flows)| **flows) {
                inputs.push(context.dense(gradient.clone(), result)?);
            }
            inputs.extend(given[params..].iter().chain(&saved).cloned());
            let mut parts = derivative.backward.call(&inputs)?.into_iter();
            Ok(derivative
                .counts
                .iter()
                .map(|&count| Gradient::from_parts(parts.by_ref().take(count).collect()))
                .collect())
        };
        record(&inputs[..params], &outputs, Arc::new(backward));
        Ok(outputs)
    }

    fn run(&self, inputs: &[Value], saved: &[Tensor]) -> Result<Vec<Value>> {
        let feeds: Vec<_> = self.feeds.iter().zip(inputs).map(|(feed, value)| (feed, value.array().clone())).collect();
        let fetches: Vec<_> = self.results.iter().chain(saved).collect();
        Ok(self.session.run(&feeds, &fetches, &Vec::from_iter(&self.targets))?.into_iter().map(Value::new).collect())
    }

    /// No lock is held while it is built, since a rule may call Python.
    fn derivative(&self, recorded: Vec<bool>) -> Result<Arc<Derivative>> {
        if let Some(known) = self.derivatives.lock().get(&recorded) {
            return known.clone();
        }
        let built = self.differentiate(&recorded).map(Arc::new);
        self.derivatives.lock().entry(recorded).or_insert(built).clone()
    }

    fn differentiate(&self, recorded: &[bool]) -> Result<Derivative> {
        let (graph, params) = (self.session.graph(), &self.feeds[..self.params]);
        let _outside = graph.init_scope();
        let ys: Vec<_> = self.results.iter().filter(|result| has_gradient(result)).collect();
        let xs: Vec<_> =
            params.iter().zip(recorded).filter(|(_, recorded)| **recorded).map(|(param, _)| param).collect();
        let dys = ys.iter().map(|y| graph.placeholder("gradient", y.dtype(), y.shape())).collect::<Result<Vec<_>>>()?;
        let first_own = graph.len();

        let mut options = GradientOptions::default();
        options.initial = dys.iter().map(|dy| Some(v1::Gradient::Dense(dy.clone()))).collect();
        options.stop_at = params.to_vec();
        options.rule = self.rule.as_deref().map(|rule| rule as &v1::GradientRule);
        let (gradients, needed) = gradients_apart(&ys, &xs, &options)?;
        let saved = self.to_save(needed)?;

        let mut gradients = gradients.iter();
        let of_params = recorded.iter().map(|&recorded| gradients.by_ref().take(recorded.into()).flatten().next());
        let parts: Vec<_> = of_params.map(|gradient| gradient.map_or_else(Vec::new, v1::Gradient::parts)).collect();
        let results = parts.iter().flatten().map(|&part| part.clone()).collect();
        let mut backward = self.part([params, &dys].concat(), results, Vec::new());
        backward.feeds.extend(self.feeds[self.params..].iter().chain(&saved).cloned());
        backward.first_own = first_own;
        Ok(Derivative { saved, backward, counts: parts.iter().map(Vec::len).collect() })
    }

    /// What the gradient needs, and what cannot be computed again should a higher order need more.
    fn to_save(&self, mut needed: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let fetches = [&self.results[..], &needed].concat();
        for (op, effects) in self.session.graph().stateful_operations(&self.feeds, &fetches) {
            if op.position() < self.first_own && (effects.writes || effects.random) {
                bail!(
                    Unimplemented,
                    "a higher-order gradient would run '{}' ({}) again, which has effects and is in a branch or a loop; \
                     take both gradients inside the function, or both outside any",
                    op.name(),
                    op.op_type()
                );
            }
            if !op.is_in_control_flow() {
                needed.extend(op.outputs().into_iter().filter(|output| !output.is_ref()));
            }
        }
        let key = |tensor: &Tensor| (tensor.op().position(), tensor.index());
        let mut seen: HashSet<_> = self.feeds.iter().map(key).collect();
        needed.retain(|tensor| seen.insert(key(tensor)));
        Ok(needed)
    }
}
