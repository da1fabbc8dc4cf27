//! What the preprocessing layers compute, step by step as their Python does, for the self-check.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use tensorferry_graph::Node;
use tensorferry_ops::{builtin, evaluate};
use tensorferry_tensor::{ByteString, DType, Result, Shape, Tensor, ensure, error};

use super::{Combiner, Feature, Field, Table};
use crate::net::apply;

/// Indices, values and dense shape. It travels between layers as a variant tensor.
struct Sparse([Tensor; 3]);

fn sparse(parts: Vec<Tensor>) -> Result<Tensor> {
    let parts = parts.try_into().map_err(|_| error!(Internal, "a sparse tensor has three parts"))?;
    Ok(Tensor::variant(Arc::new(Sparse(parts))))
}

fn parts(x: &Tensor) -> Option<&[Tensor; 3]> {
    x.handle::<Sparse>().map(|sparse| &sparse.0)
}

/// All outputs of a node that has its type attributes.
pub(super) fn run(node: &Node, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    Ok(evaluate(&*builtin().instantiate(node)?, node, inputs)?.into_vec())
}

pub(super) fn gather(values: &Tensor, positions: &[usize]) -> Result<Tensor> {
    let positions = Tensor::vector(positions.iter().map(|&at| at as i64).collect());
    apply("GatherV2", &[values, &positions, &Tensor::scalar(0i32)], &[])
}

fn cast(x: &Tensor, dtype: DType) -> Result<Tensor> {
    if x.dtype() == dtype { Ok(x.clone()) } else { apply("Cast", &[x], &[("DstT", dtype.into())]) }
}

fn on_values(x: &Tensor, function: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    match parts(x) {
        Some([indices, values, shape]) => sparse(vec![indices.clone(), function(values)?, shape.clone()]),
        None => function(x),
    }
}

impl Feature {
    pub fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let x = &inputs[0];
        let split = |node: Node, at: &str| sparse(run(&node, vec![x.clone(), Tensor::string(at)])?);
        let stored = || parts(x).ok_or_else(|| error!(Internal, "{} needs a sparse tensor", self.class()));
        match self {
            Self::Parse { fields, index } => fields[*index].parse(x),
            Self::SplitAtAny { characters, skip_empty } => {
                split(Node::new("", "StringSplit", []).with("skip_empty", *skip_empty), characters)
            }
            Self::SplitAt { separator, limit } => {
                split(Node::new("", "StringSplitV2", []).with("maxsplit", *limit), separator)
            }
            Self::Replace { pattern, rewrite, everywhere } => on_values(x, |x| {
                let inputs = [x, &Tensor::string(pattern), &Tensor::string(rewrite)];
                apply("RegexReplace", &inputs, &[("replace_global", (*everywhere).into())])
            }),
            Self::Strings { op, .. } => on_values(x, |x| apply(op, &[x], &[])),
            Self::Hashing(buckets) => on_values(x, |x| hash(x, *buckets)),
            Self::Lookup { table, default, oov_buckets } => on_values(x, |x| table.find(x, default, *oov_buckets)),
            Self::Cross { buckets, key } => cross(inputs, *buckets, *key),
            Self::Discretization { boundaries, one_hot } => discretize(x, boundaries.values.as_slice()?, *one_hot),
            Self::ToSparse(ignored) => {
                let present = match (inputs.get(1), ignored) {
                    (Some(present), _) => present.clone(),
                    (None, Some(ignored)) => apply("NotEqual", &[x, ignored], &[])?,
                    (None, None) => Tensor::full(x.shape(), true)?,
                };
                let indices = apply("Where", &[&present], &[])?;
                let values = apply("GatherNd", &[x, &indices], &[])?;
                sparse(vec![indices, values, Tensor::vector(x.shape().to_signed())])
            }
            Self::ToDense(padding) => {
                let [indices, values, shape] = stored()?;
                apply("SparseToDense", &[indices, shape, values, padding], &[])
            }
            Self::Present => {
                let [indices, _, shape] = stored()?;
                apply("SparseToDense", &[indices, shape, &Tensor::scalar(true), &Tensor::scalar(false)], &[])
            }
            Self::DefaultId(id) => {
                let ([batch, width], ids) = (x.dims()?, x.to_i64s()?);
                let extended = (0..batch)
                    .map(|row| &ids[row * width..][..width])
                    .flat_map(|own| own.iter().copied().chain([if own.iter().all(|&id| id < 0) { *id } else { -1 }]));
                Tensor::from_i64s(x.dtype(), [batch, width + 1], &extended.collect::<Vec<_>>())
            }
            Self::Combine(combiner) => combiner.combine(x, &inputs[1], inputs.get(2)),
        }
    }
}

impl Field {
    fn parse(&self, examples: &Tensor) -> Result<Tensor> {
        let is_dense = self.shape.is_some();
        let types = |is_own: bool| if is_own { vec![self.dtype] } else { Vec::new() };
        let node = Node::new("", "ParseExample", [])
            .with("Nsparse", usize::from(!is_dense))
            .with("Ndense", usize::from(is_dense))
            .with("sparse_types", types(!is_dense))
            .with("Tdense", types(is_dense))
            .with("dense_shapes", self.shape.iter().cloned().collect::<Vec<Shape>>());
        let mut inputs = vec![examples.clone(), Tensor::zeros(DType::String, [0])?, Tensor::string(&self.key)];
        let Some(shape) = &self.shape else { return sparse(run(&node, inputs)?) };
        inputs.push(match &self.default {
            Some(default) => default.values.clone().reshape(shape)?,
            None => Tensor::zeros(self.dtype, [0])?,
        });
        Ok(run(&node, inputs)?.swap_remove(0))
    }
}

fn hash(x: &Tensor, buckets: usize) -> Result<Tensor> {
    let text = if x.dtype() == DType::String { x.clone() } else { apply("AsString", &[x], &[])? };
    apply("StringToHashBucketFast", &[&text], &[("num_buckets", buckets.into())])
}

/// The position of each wanted key, or the count of keys if it is not among them.
fn positions<T: Eq + Hash>(keys: &[T], wanted: &[T]) -> Vec<usize> {
    let index: HashMap<&T, usize> = keys.iter().zip(0..).collect();
    wanted.iter().map(|key| index.get(key).copied().unwrap_or(keys.len())).collect()
}

impl Table {
    fn find(&self, x: &Tensor, default: &Tensor, oov_buckets: usize) -> Result<Tensor> {
        let keys = &self.keys.values;
        let positions = match keys.as_slice::<ByteString>() {
            Ok(words) => positions(words, x.as_slice()?),
            Err(_) => positions(&keys.to_i64s()?, &x.to_i64s()?),
        };
        let values = match &self.values {
            Some(values) => values.values.clone(),
            None => Tensor::vector((0..keys.len() as i64).collect()),
        };
        let choices = apply("ConcatV2", &[&values, &default.clone().reshape([1])?, &Tensor::scalar(0i32)], &[])?;
        let found = gather(&choices, &positions)?.reshape(x.shape())?;
        if oov_buckets == 0 {
            return Ok(found);
        }
        let (ids, buckets) = (found.to_i64s()?, hash(x, oov_buckets)?.to_i64s()?);
        let ids =
            ids.into_iter().zip(buckets).map(|(id, bucket)| if id == -1 { keys.len() as i64 + bucket } else { id });
        Tensor::from_vec(x.shape(), ids.collect())
    }
}

fn cross(inputs: &[Tensor], buckets: usize, key: i64) -> Result<Tensor> {
    let widened = |x: &Tensor| if x.dtype() == DType::String { Ok(x.clone()) } else { cast(x, DType::I64) };
    let part = |index: usize| inputs.iter().filter_map(parts).map(move |parts| &parts[index]);
    let values: Vec<Tensor> = part(1).map(widened).collect::<Result<_>>()?;
    let dense: Vec<Tensor> = inputs.iter().filter(|x| parts(x).is_none()).map(widened).collect::<Result<_>>()?;
    let types = |tensors: &[Tensor]| tensors.iter().map(Tensor::dtype).collect::<Vec<_>>();
    let node = Node::new("", "SparseCross", [])
        .with("N", values.len())
        .with("hashed_output", true)
        .with("num_buckets", buckets)
        .with("hash_key", key)
        .with("sparse_types", types(&values))
        .with("dense_types", types(&dense))
        .with("out_type", DType::I64)
        .with("internal_type", DType::I64);
    sparse(run(&node, part(0).cloned().chain(values).chain(part(2).cloned()).chain(dense).collect())?)
}

/// One-hot vectors take the place of a last axis of size 1.
fn discretize(x: &Tensor, boundaries: &[f32], one_hot: bool) -> Result<Tensor> {
    let bins = apply("Bucketize", &[x], &[("boundaries", boundaries.to_vec().into())])?;
    if !one_hot {
        return Ok(bins);
    }
    let depth = Tensor::scalar(boundaries.len() as i32 + 1);
    apply("OneHot", &[&bins.reshape([x.len()])?, &depth, &Tensor::scalar(1f32), &Tensor::scalar(0f32)], &[])
}

impl Combiner {
    fn combine(self, rows: &Tensor, ids: &Tensor, weights: Option<&Tensor>) -> Result<Tensor> {
        let [batch, count, width] = rows.dims()?;
        let (values, ids) = (rows.to_f64s()?, ids.to_i64s()?);
        let weights = weights.map_or_else(|| Ok(vec![1.0; ids.len()]), Tensor::to_f64s)?;
        ensure!(weights.len() == ids.len(), "there are {} weights for {} ids", weights.len(), ids.len());
        let mut result = Vec::new();
        for example in 0..batch {
            let chosen = || (example * count..(example + 1) * count).filter(|&at| ids[at] >= 0);
            let size = match self {
                Self::Sum => 1.0,
                Self::Mean => chosen().map(|at| weights[at]).sum(),
                Self::SqrtN => chosen().map(|at| weights[at].powi(2)).sum::<f64>().sqrt(),
            };
            let total = |column: usize| chosen().map(|at| weights[at] * values[at * width + column]).sum::<f64>();
            result.extend((0..width).map(|column| if size == 0.0 { 0.0 } else { total(column) / size }));
        }
        Tensor::from_f64s(rows.dtype(), [batch, width], &result)
    }
}
