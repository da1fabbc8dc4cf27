//! Inputs for the check. A graph rarely says which sizes and values it accepts, so likely ones are tried in turn.

use tensorferry_graph::Dataflow;
use tensorferry_tensor::{DType, Result, Shape, Tensor, ensure, error};

use super::Checker;
use crate::keras::LayerKind;
use crate::net::{Net, Val};
use crate::random::Random;
use crate::weights::Values;

const SIZES: [usize; 9] = [16, 8, 32, 64, 4, 128, 224, 256, 1];
/// Some models take a second image that is a multiple of the first one's size.
const FACTORS: [usize; 4] = [2, 3, 4, 8];
const MAX_ELEMENTS: usize = 1 << 22;
/// From this many values in an example on, the batch is smaller.
const LARGE_EXAMPLE: usize = 50_000;

/// Values for the unknown sizes.
#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    other: usize,
    /// Added for each further unknown axis, since equal sizes would hide exchanged axes.
    spread: usize,
    /// An input, and by how much it is larger.
    enlarged: (usize, usize),
}

impl Checker<'_> {
    pub(super) fn sample_inputs(&self, feeds: &[(String, Tensor)]) -> Result<Vec<Tensor>> {
        if !feeds.is_empty() {
            return self.given_inputs(feeds);
        }
        let (mut tried, mut first_error, mut infinite) = (Vec::new(), None, None);
        for shapes in self.sizes().into_iter().filter_map(|sizes| self.shapes(sizes)) {
            if tried.contains(&shapes) {
                continue;
            }
            for is_cautious in [false, true] {
                let inputs = self.draw(&shapes, is_cautious)?;
                match self.reference(&inputs, false, &Values::default(), &[], &self.job.outputs) {
                    Ok(outputs) if outputs.iter().any(Tensor::is_empty) => break,
                    Ok(outputs) if outputs.iter().all(is_finite) => return Ok(inputs),
                    Ok(_) => infinite = Some(inputs),
                    Err(error) => {
                        first_error = first_error.or(Some(error));
                        if inputs.iter().all(|input| input.dtype().is_float()) {
                            break;
                        }
                    }
                }
            }
            if let Some(inputs) = infinite {
                return Ok(inputs);
            }
            tried.push(shapes);
        }
        let cause = first_error.unwrap_or_else(|| error!("its outputs are empty, or its inputs too large"));
        Err(cause
            .context("cannot check the conversion: the original runs on none of the sample inputs")
            .hint("give real inputs with --feeds FILE.npz, or sizes with --input-shape"))
    }

    fn given_inputs(&self, feeds: &[(String, Tensor)]) -> Result<Vec<Tensor>> {
        let graph = self.original.graph;
        let given = |input: &crate::job::Input| {
            let name = graph.tensor_name(input.tensor);
            let found = feeds.iter().find(|(own, _)| graph.find_output(own).is_ok_and(|own| own == input.tensor));
            let (_, value) = found.ok_or_else(|| error!("the feeds have no value for input '{name}'"))?;
            let (shape, dtype) = (input.fact.partial_shape(), input.fact.dtype);
            ensure!(
                shape.admits(value.shape()),
                "the feed for '{name}' has shape {}, but the input has {shape}",
                value.shape()
            );
            if value.dtype() == dtype {
                Ok(value.clone())
            } else {
                Tensor::from_f64s(dtype, value.shape(), &value.to_f64s()?)
            }
        };
        self.job.inputs.iter().map(given).collect()
    }

    fn sizes(&self) -> Vec<Sizes> {
        let net = self.net;
        // A reshape to fixed sizes accepts only inputs that fill them.
        let reshaped = net.nodes().filter_map(|(id, _)| {
            match (net.producer(id.into()), net.layer(id.into()).map(|layer| &layer.kind)) {
                (("Reshape", _), _) | (_, Some(LayerKind::Reshape(_))) => net.dims(id.into())?.get(1)?.size(),
                _ => None,
            }
        });
        let others: Vec<usize> =
            SIZES[..3].iter().copied().chain(reshaped.take(4)).chain(SIZES[3..].iter().copied()).collect();
        let enlargements = (0..net.inputs.len())
            .rev()
            .filter(|_| net.inputs.len() > 1)
            .flat_map(|input| FACTORS.map(|factor| (input, factor)));
        let usual = crate::features::batch_size(net, 4);
        // Cheap attempts come first.
        let plain = |others: &[usize]| others.iter().map(|&other| (other, (0, 1))).collect::<Vec<_>>();
        let enlarged = enlargements.flat_map(|enlarged| [(others[1], enlarged), (others[2], enlarged)]);
        let variants = |(other, enlarged): (usize, _)| {
            [(usual, other / 2), (usual, 0), (1, 0), (other, 0)].map(|(batch, spread)| Sizes {
                batch,
                other,
                spread,
                enlarged,
            })
        };
        let mut all: Vec<Sizes> = plain(&others[..2]).into_iter().flat_map(variants).collect();
        all.extend(enlarged.map(|attempt| variants(attempt)[0]));
        all.extend(plain(&others[2..]).into_iter().flat_map(variants));
        all
    }

    fn shapes(&self, sizes: Sizes) -> Option<Vec<Shape>> {
        let shape = |batch: usize, (position, &input): (usize, &Val)| {
            let factor = if sizes.enlarged.0 == position { sizes.enlarged.1 } else { 1 };
            let size = |(axis, dim): (usize, &tensorferry_ops::Dim)| match axis {
                0 => dim.size().unwrap_or(batch),
                _ => dim.size().unwrap_or((sizes.other + (axis - 1) * sizes.spread) * factor),
            };
            self.net.dims(input).unwrap_or_default().iter().enumerate().map(size).collect::<Shape>()
        };
        let with = |batch| self.net.inputs.iter().enumerate().map(|input| shape(batch, input)).collect::<Vec<_>>();
        let is_within = |shapes: &[Shape], limit| shapes.iter().all(|shape| shape.elements() <= limit);
        let is_fixed = self.net.inputs.iter().all(|&input| self.net.fact(input).known_shape().is_some());
        let shapes = with(if is_within(&with(1), LARGE_EXAMPLE) { sizes.batch } else { sizes.batch.min(2) });
        (is_fixed || is_within(&shapes, MAX_ELEMENTS)).then_some(shapes)
    }

    /// Cautious values are small and positive, for models that take logarithms or index with their inputs.
    fn draw(&self, shapes: &[Shape], is_cautious: bool) -> Result<Vec<Tensor>> {
        let steps = shapes.iter().filter_map(|shape| shape.get(1).copied()).min().unwrap_or(1);
        let mut random = Random(4);
        let draw = |(&input, shape): (&Val, &Shape)| {
            if let Some(drawn) = crate::features::draw(self.net, input, shape, is_cautious, &mut random) {
                return drawn;
            }
            let (low, high) = match self.net.dtype(input) {
                dtype if dtype.is_float() => (if is_cautious { 0.05 } else { -1.0 }, 1.0),
                DType::Bool => (0.0, 2.0),
                _ if is_cautious => (1.0, 2.0),
                DType::U8 => (0.0, 256.0),
                _ => match table_rows(self.net, input) {
                    Some(rows) => (0.0, rows as f64),
                    None if shape.rank() == 1 => (1.0, steps as f64 + 1.0),
                    None => (0.0, 2.0),
                },
            };
            random.tensor(self.net.dtype(input), shape, low, high)
        };
        self.net.inputs.iter().zip(shapes).map(draw).collect()
    }
}

fn is_finite(tensor: &Tensor) -> bool {
    tensor.to_f64s().map_or(true, |numbers| numbers.iter().all(|number| number.is_finite()))
}

/// The rows of the smallest embedding that takes the input as its ids.
fn table_rows(net: &Net, input: Val) -> Option<usize> {
    let rows = |id: tensorferry_graph::NodeId| {
        let table = net.layer(id.into())?.weight("embeddings")?.shape()[0];
        let mut origins = std::iter::successors(Some(net[id].inputs[0]), |&ids| {
            net[ids].inputs.first().copied().filter(|_| net.dtype(ids).is_integer())
        });
        origins.any(|ids| ids == input).then_some(table)
    };
    net.nodes().filter_map(|(id, _)| rows(id)).min()
}
