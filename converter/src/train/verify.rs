//! Checks a step against the original on the bundled runtime.

use std::collections::BTreeMap;

use tensorferry_graph::{NodeId, Output, PartialShape};
use tensorferry_ops::Fact;
use tensorferry_runtime::{Session, SessionOptions};
use tensorferry_tensor::{Context, DType, Result, Shape, Tensor, bail, ensure, error};

use super::fragment::{Fragment, is_fed};
use super::loss::Loss;
use super::placement::{Placement, without_fills};
use super::survey::Survey;
use crate::check::TOLERANCE;
use crate::features::fill_tables;
use crate::import::input_fact;
use crate::net::{Eval, Trial, Val};
use crate::random::Random;
use crate::weights::Values;

/// How many choices of the labels' shapes are tried.
const MAX_ATTEMPTS: usize = 24;
/// By what share the loss is made to change. Kinks spoil a long difference and rounding a short one.
const CHANGES: [f64; 4] = [1e-3, 1e-4, 1e-2, 1e-5];
const SLOPE_TOLERANCE: f64 = 0.02;
const STEPS: [i64; 4] = [0, 7, 1_234, 300_000];

/// A variable's raw gradient, with its indices if it is sparse.
pub type Gradient = (NodeId, Output, Option<Output>);

/// One run of the original's loss and gradients.
pub struct Run<'a> {
    survey: &'a Survey<'a>,
    session: Session,
    loss: Output,
    feeds: Vec<(Output, Tensor)>,
    /// What a step takes as arguments.
    pub facts: BTreeMap<Output, Fact>,
}

fn total(tensor: &Tensor) -> Result<f64> {
    Ok(tensor.to_f64s()?.iter().sum())
}

impl<'a> Run<'a> {
    /// Finds labels on which the loss runs. A graph often leaves their shapes open, so likely ones are tried.
    pub fn new(survey: &'a Survey<'a>, loss: Output, gradients: &[Gradient]) -> Result<Self> {
        let (graph, job, sample) = (survey.graph, survey.model.job, survey.model.sample);
        let session = survey.original.model.session(SessionOptions::default())?;
        fill_tables(survey.original, job, &session)?;
        let mut feeds: Vec<_> = job.inputs.iter().map(|input| input.tensor).zip(sample.iter().cloned()).collect();
        feeds.extend(job.switch.map(|switch| (switch, job.switch_value(false))));
        feeds.extend(job.pins.iter().filter_map(|pin| Some((pin.tensor, pin.feed(true)?))));
        let is_given = |tensor: Output| feeds.iter().any(|(own, _)| *own == tensor);
        let roots = gradients.iter().map(|(_, gradient, _)| gradient.node).chain([loss.node]);
        let needed = graph.needed(roots, |tensor| is_given(tensor) || is_fed(graph, tensor));
        let mut labels: Vec<Output> = needed.iter().flat_map(|&id| graph[id].inputs.iter().copied()).collect();
        labels.retain(|&tensor| is_fed(graph, tensor) && !is_given(tensor));
        labels.sort_unstable();
        labels.dedup();
        let declared = |&label: &Output| {
            input_fact(survey.original, label, None).map_or(PartialShape::UNKNOWN, |(fact, _)| fact.partial_shape())
        };
        let declared: Vec<PartialShape> = labels.iter().map(declared).collect();

        let (mut models, mut tried, mut first_error): (Vec<Shape>, _, _) = (Vec::new(), Vec::new(), None);
        // The model runs for the shapes of its outputs only if the inputs' will not do.
        let is_plain =
            declared.iter().all(|shape| shape.dims().is_some_and(|dims| dims.iter().skip(1).all(Option::is_some)));
        for with_outputs in [false, true].into_iter().skip(usize::from(!is_plain)) {
            if with_outputs {
                models = session.run(&feeds, &job.outputs, &[])?.iter().map(|output| output.shape().clone()).collect();
            }
            models.extend(sample.iter().map(|input| input.shape().clone()));
            let options: Vec<Vec<Shape>> = declared.iter().map(|shape| likely_shapes(shape, &models)).collect();
            for attempt in 0..MAX_ATTEMPTS {
                let mut rest = attempt;
                let mut choose = |own: &Vec<Shape>| {
                    let shape = own[rest % own.len()].clone();
                    rest /= own.len();
                    shape
                };
                let shapes: Vec<Shape> = options.iter().map(&mut choose).collect();
                if tried.contains(&shapes) {
                    continue;
                }
                let (mut all, mut facts, mut random) = (feeds.clone(), BTreeMap::new(), Random(5));
                for ((&label, shape), declared) in labels.iter().zip(&shapes).zip(&declared) {
                    let dtype = graph.dtype(label)?;
                    all.push((label, draw(&mut random, dtype, shape)?));
                    let ranked = PartialShape(Some(vec![None; shape.rank()]));
                    facts.insert(label, Fact::declared(dtype, &declared.merge(&ranked).unwrap_or(ranked)));
                }
                match session.run(&all, &[loss], &[]).and_then(|results| total(&results[0])) {
                    Ok(value) if value.is_finite() => {
                        facts.extend(job.inputs.iter().map(|input| (input.tensor, input.fact.clone())));
                        return Ok(Self { survey, session, loss, feeds: all, facts });
                    }
                    Ok(value) => first_error = first_error.or(Some(error!("it is {value}"))),
                    Err(error) => first_error = first_error.or(Some(error)),
                }
                tried.push(shapes);
            }
        }
        Err(first_error
            .unwrap_or_else(|| error!("nothing was tried"))
            .context("its loss cannot be checked on sample inputs"))
    }

    /// Compares the loss with the original's, and the original's gradients with the slope of that loss.
    /// Returns whether the second could be done.
    pub fn check(&self, loss: &Loss, placement: &Placement, gradients: &[Gradient]) -> Result<bool> {
        let (graph, flow, net) = (self.survey.graph, &self.survey.original.flow, &loss.fragment.net);
        let given = |tensor: Output| self.feeds.iter().find(|(own, _)| *own == tensor).map(|(_, value)| value.clone());
        // These keep their values while the weights move.
        let is_held = |tensor: &Output| {
            let op = graph[tensor.node].op();
            let is_held = op.starts_with("Random") || ["TruncatedNormal", "StopGradient"].contains(&op);
            is_held && flow.is_unconditional(*tensor) && given(*tensor).is_none()
        };
        let held: Vec<Output> =
            self.survey.upstream(&[self.loss], |tensor| given(tensor).is_some()).into_iter().filter(is_held).collect();
        let mut fetches: Vec<Output> = [&[self.loss][..], &held, &loss.fragment.leaves].concat();
        fetches.extend(gradients.iter().flat_map(|&(_, values, indices)| [values].into_iter().chain(indices)));
        fetches.retain(|&tensor| given(tensor).is_none());
        fetches.sort_unstable();
        fetches.dedup();
        let results = self.session.run(&self.feeds, &fetches, &[]).context(|| "its gradients cannot be checked")?;
        let known: BTreeMap<Output, Tensor> =
            self.feeds.iter().cloned().chain(fetches.into_iter().zip(results)).collect();

        let leaves = net.inputs.iter().zip(&loss.fragment.leaves).map(|(&input, leaf)| (input, known[leaf].clone()));
        let draws = net.nodes().filter_map(|(id, node)| Some((Val::from(id), known.get(&node.noise?)?.clone())));
        let mut ours =
            total(&Eval::new(net, &mut Trial::default(), false).with(leaves.chain(draws)).get(net.outputs[0])?)?;
        for (penalty, weights) in &loss.penalties {
            for &at in weights {
                let numbers = without_fills(&placement.weights[at].recipe).value(&Values::default())?.to_f64s()?;
                ours +=
                    numbers.iter().map(|number| penalty.l1 * number.abs() + penalty.l2 * number * number).sum::<f64>();
            }
        }
        let theirs = total(&known[&self.loss])?;
        let is_same = (ours - theirs).abs() <= TOLERANCE * (theirs.abs() + 0.1);
        ensure!(
            is_same,
            Internal,
            "its converted loss is {ours:.6e} on sample inputs, and the original's {theirs:.6e}"
        );

        let mut feeds = self.feeds.clone();
        feeds.extend(held.iter().map(|tensor| (*tensor, known[tensor].clone())));
        self.check_slope(&feeds, theirs, gradients, &known)
    }

    /// Keras will differentiate the loss as it stands. A wrong loss, a gradient override or a custom gradient shows
    /// as a slope along the original's gradient that is not the one which that gradient predicts.
    fn check_slope(
        &self,
        feeds: &[(Output, Tensor)],
        loss: f64,
        gradients: &[Gradient],
        known: &BTreeMap<Output, Tensor>,
    ) -> Result<bool> {
        let dense = |&(variable, values, indices): &Gradient| -> Result<(Tensor, Vec<f64>)> {
            let weight = self.survey.original.source(variable)?.value.clone();
            let gradient = summed(&known[&values], indices.map(|indices| &known[&indices]), &weight)?;
            Ok((weight, gradient))
        };
        let mut squares = 0.0;
        for gradient in gradients {
            squares += dense(gradient)?.1.iter().map(|number| number * number).sum::<f64>();
        }
        if !f64::is_normal(squares) {
            return Ok(false);
        }
        // The loss after a step along the gradient, and the change that the gradient predicts for the rounded step.
        let moved = |length: f64| -> Result<(f64, f64)> {
            let mut predicted = 0.0;
            for own in gradients {
                let (weight, gradient) = dense(own)?;
                let before = weight.to_f64s()?;
                let after: Vec<f64> =
                    before.iter().zip(&gradient).map(|(weight, slope)| weight + length * slope).collect();
                let after = Tensor::from_f64s(weight.dtype(), weight.shape(), &after)?;
                predicted += after
                    .to_f64s()?
                    .iter()
                    .zip(&before)
                    .zip(&gradient)
                    .map(|((a, b), slope)| (a - b) * slope)
                    .sum::<f64>();
                self.session.variable(own.0)?.assign(after)?;
            }
            Ok((total(&self.session.run(feeds, &[self.loss], &[])?[0])?, predicted))
        };
        let mut closest = f64::INFINITY;
        for change in CHANGES {
            let length = change * (loss.abs() + 1e-3) / squares;
            let (up, down) = (moved(length)?, moved(-length)?);
            let ratio = (up.0 - down.0) / (up.1 - down.1);
            if (ratio - 1.0).abs() <= SLOPE_TOLERANCE {
                return Ok(true);
            }
            closest = if (ratio - 1.0).abs() < (closest - 1.0).abs() { ratio } else { closest };
        }
        // Dropout in a loop cannot be held, and then no two runs agree.
        if (moved(0.0)?.0 - moved(0.0)?.0).abs() > 1e-6 * loss.abs() {
            return Ok(false);
        }
        bail!(
            Unimplemented,
            "its gradients are not those of '{}', whose slope is {closest:.3} times what they say; a custom gradient cannot be carried over",
            self.survey.graph.tensor_name(self.loss)
        )
    }

    /// Compares a schedule with the original's, at several values of the counters that it reads.
    pub fn check_schedule(&self, tensor: Output, schedule: &Fragment) -> Result<()> {
        for step in STEPS {
            let mut trial = Trial::default();
            for source in schedule.sources() {
                let dtype = source.value.dtype();
                let value =
                    if dtype.is_integer() { Tensor::from_i64s(dtype, [], &[step])? } else { source.value.clone() };
                if let Some(node) = source.node {
                    self.session.variable(node)?.assign(value.clone())?;
                }
                trial.values.0.insert(source.name.clone(), value);
            }
            let given = |&input: &Val| Tensor::from_f64s(schedule.net.dtype(input), [], &[1.0]);
            let inputs = schedule.net.inputs.iter().map(given).collect::<Result<Vec<_>>>()?;
            let mut feeds: Vec<_> =
                self.feeds.iter().filter(|(own, _)| !schedule.leaves.contains(own)).cloned().collect();
            feeds.extend(schedule.leaves.iter().copied().zip(inputs.iter().cloned()));
            let theirs = self.session.run(&feeds, &[tensor], &[])?[0].to_f64()?;
            let ours = Eval::new(&schedule.net, &mut trial, false).with_inputs(&inputs).outputs()?[0].to_f64()?;
            let is_same = ours.to_bits() == theirs.to_bits() || (ours - theirs).abs() <= TOLERANCE * theirs.abs();
            ensure!(
                is_same,
                Internal,
                "its converted learning rate is {ours:e} at step {step}, and the original's {theirs:e}"
            );
        }
        Ok(())
    }
}

/// Shapes for a label, modelled on those of the model's outputs and inputs. Never empty.
fn likely_shapes(declared: &PartialShape, models: &[Shape]) -> Vec<Shape> {
    let mut shapes: Vec<Shape> = Vec::new();
    let shortened = models.iter().flat_map(|model| [&model[..], &model[..model.rank().saturating_sub(1)]]);
    for model in shortened.chain([&[][..]]) {
        let size = |(axis, size): (usize, &Option<usize>)| size.or(model.get(axis).copied()).unwrap_or(1);
        let shape =
            declared.dims().map_or_else(|| Shape::from(model), |dims| dims.iter().enumerate().map(size).collect());
        if !shapes.contains(&shape) {
            shapes.push(shape);
        }
    }
    shapes
}

/// Floats sum to one along the last axis, without which the gradient of TensorFlow's cross-entropy is not its slope.
fn draw(random: &mut Random, dtype: DType, shape: &Shape) -> Result<Tensor> {
    if !dtype.is_float() {
        return random.tensor(dtype, shape, 0.0, 2.0);
    }
    let mut numbers = random.tensor(DType::F64, shape, 0.05, 1.0)?.to_f64s()?;
    if let [_, .., width @ (2..)] = shape[..] {
        for row in numbers.chunks_mut(width) {
            let sum: f64 = row.iter().sum();
            row.iter_mut().for_each(|number| *number /= sum);
        }
    }
    Tensor::from_f64s(dtype, shape, &numbers)
}

/// A gradient with one value for each of the weight's.
fn summed(values: &Tensor, indices: Option<&Tensor>, weight: &Tensor) -> Result<Vec<f64>> {
    let misfit =
        || error!("a gradient of shape {} does not fit its variable of shape {}", values.shape(), weight.shape());
    let numbers = values.to_f64s()?;
    let Some(indices) = indices else { return if numbers.len() == weight.len() { Ok(numbers) } else { Err(misfit()) } };
    let (mut dense, width) = (vec![0.0; weight.len()], weight.shape().iter().skip(1).product::<usize>().max(1));
    for (row, index) in numbers.chunks(width).zip(indices.to_i64s()?) {
        let sums =
            usize::try_from(index).ok().and_then(|index| dense.chunks_mut(width).nth(index)).ok_or_else(misfit)?;
        sums.iter_mut().zip(row).for_each(|(sum, number)| *sum += number);
    }
    Ok(dense)
}
