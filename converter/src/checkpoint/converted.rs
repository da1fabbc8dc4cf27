//! A checkpoint in the layout of a conversion: `variables.json` says what each Keras weight is made from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use serde::Deserialize;
use tensorferry_formats::{Checkpoint, CheckpointWriter, Slice, read_text};
use tensorferry_tensor::{Context, DType, Result, Shape, Tensor, ensure, error, filled_vec};

use super::rename::check_new_prefix;
use super::{Progress, object_graph};
use crate::weights::{Recipe, Source, Values};

const FORMAT: &str = "tensorferry-variables";
const VERSION: u32 = 1;
/// The attribute of the `tf.train.Checkpoint` under which the weights are.
const ROOT: &str = "model";

/// The `variables.json` of a conversion.
#[derive(Deserialize)]
pub struct Converted {
    variables: BTreeMap<String, Variable>,
    weights: BTreeMap<String, Weight>,
}

#[derive(Deserialize)]
struct Header {
    format: String,
    version: u32,
}

#[derive(Deserialize)]
struct Variable {
    checkpoint_key: Option<String>,
}

#[derive(Deserialize)]
struct Weight {
    dtype: String,
    shape: Vec<usize>,
    from: Formula,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Formula {
    Variable(String),
    Step {
        #[serde(flatten)]
        op: Op,
        #[serde(default)]
        of: Vec<Formula>,
    },
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Op {
    Fill { shape: Vec<usize>, value: f64 },
    Reshape { shape: Vec<usize> },
    Transpose { axes: Vec<usize> },
    Slice { axis: usize, start: usize, end: usize },
    Concatenate { axis: usize },
    Interleave,
    Add,
}

impl Formula {
    fn variables(&self) -> Vec<&str> {
        match self {
            Self::Variable(name) => vec![name],
            Self::Step { of, .. } => of.iter().flat_map(Self::variables).collect(),
        }
    }
}

impl Converted {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        let parse = || {
            let header = serde_json::from_str::<Header>(&text).ok().filter(|header| header.format == FORMAT);
            let version = header.ok_or_else(|| error!("it is not the variables.json of a conversion"))?.version;
            ensure!(version == VERSION, Unimplemented, "it has version {version}, and {VERSION} is the last known");
            serde_json::from_str(&text).map_err(|cause| error!("{cause}"))
        };
        parse().context(|| format!("cannot read {}", path.display()))
    }

    /// Each weight's path of attributes, with the keys that it is made from. Fails if the checkpoint lacks any.
    pub fn plan(&self, checkpoint: &Checkpoint) -> Result<BTreeMap<String, BTreeSet<&str>>> {
        let plan: BTreeMap<_, BTreeSet<_>> = (self.weights.iter())
            .map(|(path, weight)| {
                (format!("{ROOT}/{path}"), weight.from.variables().into_iter().map(|name| self.key(name)).collect())
            })
            .collect();
        let missing: BTreeSet<&str> =
            plan.values().flatten().copied().filter(|key| checkpoint.entry(key).is_none()).collect();
        if !missing.is_empty() {
            return Err(checkpoint.missing_keys(&missing.into_iter().map(|key| (key, None)).collect::<Vec<_>>()));
        }
        Ok(plan)
    }

    /// Writes the weights as an object-based checkpoint, rearranged as the conversion rearranged them.
    pub fn write(&self, checkpoint: &Checkpoint, prefix: &Path, force: bool, progress: Progress) -> Result<()> {
        self.plan(checkpoint)?;
        let mut writer = CheckpointWriter::create(check_new_prefix(prefix, checkpoint)?, force)?;
        let size = |weight: &Weight| {
            let width = DType::from_name(&weight.dtype).and_then(DType::size).unwrap_or(1);
            Shape::from(&weight.shape[..]).elements().saturating_mul(width) as u64
        };
        let (mut done, total) = (0u64, self.weights.values().map(size).fold(0, u64::saturating_add));
        let mut keys = Vec::new();
        for (path, weight) in &self.weights {
            let mut key = format!("{ROOT}/{path}");
            object_graph::make_key(&mut key);
            writer
                .add(&key, &self.value(checkpoint, weight).context(|| format!("cannot make the weight {path:?}"))?)?;
            keys.push((key, path));
            done = done.saturating_add(size(weight));
            progress(done, total);
        }
        object_graph::write_new(
            &mut writer,
            &keys.iter().map(|(key, path)| (&**key, path.as_str())).collect::<Vec<_>>(),
        )?;
        writer.finish()
    }

    fn key<'a>(&'a self, variable: &'a str) -> &'a str {
        self.variables.get(variable).and_then(|variable| variable.checkpoint_key.as_deref()).unwrap_or(variable)
    }

    fn value(&self, checkpoint: &Checkpoint, weight: &Weight) -> Result<Tensor> {
        let dtype = DType::from_name(&weight.dtype).ok_or_else(|| error!("{:?} is not a dtype", weight.dtype))?;
        let value = self.evaluate(checkpoint, &weight.from, dtype)?;
        let (got, shape) = (value.shape(), &weight.shape);
        ensure!(
            value.dtype() == dtype && got[..] == shape[..],
            "this checkpoint gives {} {got}, not {dtype} {shape:?}",
            value.dtype()
        );
        Ok(value)
    }

    fn evaluate(&self, checkpoint: &Checkpoint, formula: &Formula, dtype: DType) -> Result<Tensor> {
        let (op, of) = match formula {
            Formula::Variable(name) => return self.read_variable(checkpoint, name),
            Formula::Step { op: Op::Fill { shape, value }, .. } => {
                let shape = Shape::from(&shape[..]);
                return Tensor::from_f64s(dtype, &shape, &filled_vec(shape.checked_elements()?, *value)?);
            }
            Formula::Step { op, of } => (op, of),
        };
        let parts = of.iter().map(|part| self.evaluate(checkpoint, part, dtype)).collect::<Result<Vec<_>>>()?;
        let rank = parts.iter().map(Tensor::rank).min().ok_or_else(|| error!("a step has nothing to work on"))?;
        let mut parts: Vec<_> =
            parts.into_iter().map(|part| Recipe::Source(Rc::new(Source::constant("", part, None, false)))).collect();
        let recipe = match *op {
            Op::Reshape { ref shape } => Recipe::Reshape(parts.remove(0).into(), shape[..].into()),
            Op::Transpose { ref axes } => Recipe::Transpose(parts.remove(0).into(), axes.clone()),
            Op::Slice { axis, start, end } if axis < rank && start <= end => {
                Recipe::Slice { of: parts.remove(0).into(), axis, start, end }
            }
            Op::Concatenate { axis } if axis < rank => Recipe::Concat(parts, axis),
            Op::Interleave if rank > 0 => Recipe::Interleave(parts),
            Op::Add => Recipe::Sum(parts),
            _ => return Err(error!("a step does not fit a tensor of rank {rank}")),
        };
        recipe.value(&Values::default())
    }

    /// `v/part_2` of a partitioned variable is the third slice of its key.
    fn read_variable(&self, checkpoint: &Checkpoint, name: &str) -> Result<Tensor> {
        let key = self.key(name);
        let part =
            name.rsplit_once("/part_").and_then(|(_, number)| number.parse::<usize>().ok()).filter(|_| key != name);
        let (Some(part), Some(entry)) = (part, checkpoint.entry(key)) else { return checkpoint.read(key) };
        let parts = self.variables.values().filter(|variable| variable.checkpoint_key.as_deref() == Some(key)).count();
        let mut slices: Vec<&Slice> = entry.slices().collect();
        ensure!(
            slices.len() == parts && part < parts,
            "{key:?} is stored in {} slices, and was converted from {parts}",
            slices.len()
        );
        slices.sort_by_cached_key(|slice| slice.ranges(entry.shape()).map(|range| range.start).collect::<Vec<_>>());
        checkpoint.read_slice(key, slices[part])
    }
}
