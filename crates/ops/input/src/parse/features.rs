//! Collecting one feature of many examples into a dense, sparse or ragged tensor.

use tensorferry_ops_api::prelude::*;
use tensorferry_proto::feature::Kind;
use tensorferry_proto::{Feature, Features, Message};

use crate::column::{Column, SparseRows, infer_sparse};
use crate::strings::quoted;

/// Serialized examples, with the names that messages should call them by.
pub(crate) struct Batch<'a> {
    records: &'a [ByteString],
    names: &'a [ByteString],
    /// `false` for a single example, whose outputs have no batch axis.
    batched: bool,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(serialized: &'a Tensor, names: Option<&'a Tensor>) -> Result<Self> {
        ensure!(
            serialized.rank() <= 1,
            "the examples must be a scalar or a vector, not of shape {}",
            serialized.shape()
        );
        let (records, names) = (serialized.as_slice()?, names.map_or(Ok(&[][..]), Tensor::as_slice)?);
        let named = names.is_empty() || names.len() == records.len();
        ensure!(named, "there are {} names for {} examples", names.len(), records.len());
        Ok(Self { records, names, batched: serialized.rank() == 1 })
    }

    pub(super) fn decode<M: Message + Default>(&self) -> Result<Vec<M>> {
        let decode = |(row, record): (usize, &ByteString)| {
            M::decode(record.clone()).map_err(|cause| error!("{} cannot be parsed: {cause}", self.name(row)))
        };
        self.records.iter().enumerate().map(decode).collect()
    }

    fn name(&self, row: usize) -> String {
        match self.names.get(row).filter(|name| !name.is_empty()) {
            Some(name) => format!("example {}", quoted(name)),
            None => format!("example {row}"),
        }
    }

    /// Calls `visit` for each example, and says in its errors which example and which feature they are about.
    pub(super) fn each(&self, key: &str, visit: &mut dyn FnMut(usize) -> Result<()>) -> Result<()> {
        (0..self.records.len())
            .try_for_each(|row| visit(row).context(|| format!("feature {key:?} of {} is invalid", self.name(row))))
    }

    /// `sizes` without the first, which is that of the batch, unless there is a batch axis.
    pub(super) fn axes<'s>(&self, sizes: &'s [usize]) -> &'s [usize] {
        &sizes[usize::from(!self.batched)..]
    }

    pub(super) fn len(&self) -> usize {
        self.records.len()
    }
}

/// Appends the values of a feature and counts them. A feature that has no kind of list counts as missing.
pub(super) fn append(column: &mut Column, feature: Option<&Feature>) -> Result<Option<usize>> {
    let Some(kind) = feature.and_then(|feature| feature.kind.as_ref()) else { return Ok(None) };
    let before = column.len();
    match (kind, column.dtype()) {
        (Kind::BytesList(list), DType::String) => list.value.iter().for_each(|value| column.push_string(value.clone())),
        (Kind::FloatList(list), DType::F32) => {
            list.value.iter().for_each(|value| column.push_number(&value.to_le_bytes()))
        }
        (Kind::Int64List(list), DType::I64) => {
            list.value.iter().for_each(|value| column.push_number(&value.to_le_bytes()))
        }
        (Kind::BytesList(_), dtype) => bail!("it holds a bytes_list, but the graph expects {dtype}"),
        (Kind::FloatList(_), dtype) => bail!("it holds a float_list, but the graph expects {dtype}"),
        (Kind::Int64List(_), dtype) => bail!("it holds an int64_list, but the graph expects {dtype}"),
    }
    Ok(Some(column.len() - before))
}

/// The strings of a list attribute or, in the ops that take them as inputs, of those.
pub(super) fn keys(cx: &Cpu, name: &str) -> Result<Vec<String>> {
    if let Some(keys) = cx.node.optional_attr(name)? {
        return Ok(keys);
    }
    let mut keys = Vec::new();
    for input in cx.list(name)? {
        keys.extend(input.as_slice::<ByteString>()?.iter().map(|key| String::from_utf8_lossy(key).into_owned()));
    }
    Ok(keys)
}

/// Pairs the keys of the argument `name` with what the node says about each of them.
pub(super) fn keyed<T>(cx: &Cpu, name: &str, items: Vec<T>) -> Result<Vec<(String, T)>> {
    let keys = keys(cx, name)?;
    ensure!(keys.len() == items.len(), "there are {} {name}, but {} types or shapes", keys.len(), items.len());
    Ok(keys.into_iter().zip(items).collect())
}

/// A feature that becomes a dense tensor.
pub(crate) struct Dense {
    key: String,
    /// The shape of the feature, or of one entry if their count varies.
    shape: Shape,
    varies: bool,
    /// The value if the feature is missing, or the padding if its length varies.
    default: Column,
}

impl Dense {
    fn new(key: String, declared: &PartialShape, default: &Tensor) -> Result<Self> {
        let dims = declared.dims().ok_or_else(|| error!("feature {key:?} has no shape"))?;
        let varies = dims.first() == Some(&None);
        let shape: Option<Shape> = dims[usize::from(varies)..].iter().copied().collect();
        let shape = shape.ok_or_else(|| error!("only the first size of feature {key:?} may be unknown: {declared}"))?;
        shape.checked_elements()?;
        let fits = if varies { default.len() == 1 } else { default.is_empty() || *default.shape() == shape };
        ensure!(fits, "a default of shape {} does not fit feature {key:?} of shape {declared}", default.shape());
        Ok(Self { key, shape, varies, default: Column::of(default)? })
    }

    /// From the arguments `{prefix}dense_keys`, `{prefix}dense_shapes` and `{prefix}dense_defaults`.
    pub(crate) fn all(cx: &Cpu, prefix: &str) -> Result<Vec<Self>> {
        let shapes: Vec<PartialShape> = cx.attr(&format!("{prefix}dense_shapes"))?;
        let (shapes, defaults) =
            (keyed(cx, &format!("{prefix}dense_keys"), shapes)?, cx.list(&format!("{prefix}dense_defaults"))?);
        ensure!(
            shapes.len() == defaults.len(),
            "there are {} dense keys, but {} defaults",
            shapes.len(),
            defaults.len()
        );
        shapes.into_iter().zip(defaults).map(|((key, shape), default)| Self::new(key, &shape, default)).collect()
    }

    pub(crate) fn key(&self) -> &str {
        &self.key
    }

    pub(crate) fn collect(&self, batch: &Batch, examples: &[Features]) -> Result<Tensor> {
        let (mut values, width) = (Column::new(self.default.dtype())?, self.shape.elements());
        let mut counts = Vec::new();
        batch.each(&self.key, &mut |row| {
            match append(&mut values, examples[row].feature.get(&self.key))? {
                count if self.varies => {
                    let count = count.unwrap_or(0);
                    ensure!(
                        count.is_multiple_of(width),
                        "its {count} values do not make entries of shape {}",
                        self.shape
                    );
                    counts.push(count.checked_div(width).unwrap_or(0));
                }
                Some(count) => {
                    ensure!(count == width, "it has {count} values, but its shape is {}", self.shape);
                }
                None if self.default.len() == 0 => bail!("it is missing, and has no default"),
                None => values.extend(&self.default, 0..width),
            }
            Ok(())
        })?;
        if self.varies {
            return pad_rows(batch, &values, &counts, &self.shape, &self.default);
        }
        values.into_tensor([batch.axes(&[batch.len()]), &self.shape].concat())
    }
}

/// A dense tensor from examples that have `counts` entries of one shape each.
pub(super) fn pad_rows(
    batch: &Batch,
    values: &Column,
    counts: &[usize],
    entry: &Shape,
    filler: &Column,
) -> Result<Tensor> {
    let (longest, width) = (counts.iter().copied().max().unwrap_or(0), entry.elements());
    let (mut padded, mut start) = (Column::new(values.dtype())?, 0);
    for count in counts {
        padded.extend(values, start..start + count * width);
        padded.pad(filler, (longest - count) * width)?;
        start += count * width;
    }
    padded.into_tensor([batch.axes(&[batch.len(), longest]), entry].concat())
}

/// The values of a feature of any length, and their count in each example.
pub(super) fn collect_lists(
    batch: &Batch,
    examples: &[Features],
    key: &str,
    dtype: DType,
) -> Result<(Tensor, Vec<usize>)> {
    let (mut values, mut counts) = (Column::new(dtype)?, Vec::new());
    batch.each(key, &mut |row| {
        counts.push(append(&mut values, examples[row].feature.get(key))?.unwrap_or(0));
        Ok(())
    })?;
    Ok((values.into_vector()?, counts))
}

/// A feature that becomes a sparse tensor.
pub(crate) struct Sparse {
    pub(crate) key: String,
    pub(super) dtype: DType,
}

impl Sparse {
    /// From the arguments `{prefix}sparse_keys` and `{prefix}sparse_types`.
    pub(crate) fn all(cx: &Cpu, prefix: &str) -> Result<Vec<Self>> {
        let types = keyed(cx, &format!("{prefix}sparse_keys"), cx.attr(&format!("{prefix}sparse_types"))?)?;
        Ok(types.into_iter().map(|(key, dtype)| Self { key, dtype }).collect())
    }

    pub(crate) fn collect(&self, batch: &Batch, examples: &[Features]) -> Result<[Tensor; 3]> {
        let (values, counts) = collect_lists(batch, examples, &self.key, self.dtype)?;
        let mut layout = SparseRows::new(batch.axes(&[batch.len()]));
        counts.into_iter().enumerate().for_each(|(row, count)| layout.push(batch.axes(&[row]), count));
        layout.finish(values)
    }
}

/// Sparse tensors in the order of the parsing ops' outputs: all indices, all values, all shapes.
pub(super) fn sparse_outputs(tensors: &[[Tensor; 3]]) -> impl Iterator<Item = Tensor> {
    (0..3).flat_map(|part| tensors.iter().map(move |tensor| tensor[part].clone()))
}

/// The sparse and then the dense outputs for the features whose arguments start with `prefix`.
pub(super) fn collect_all(cx: &Cpu, prefix: &str, batch: &Batch, examples: &[Features]) -> Result<Outputs> {
    let sparse: Result<Vec<_>> = Sparse::all(cx, prefix)?.iter().map(|spec| spec.collect(batch, examples)).collect();
    let dense = Dense::all(cx, prefix)?;
    sparse_outputs(&sparse?).map(Ok).chain(dense.iter().map(|spec| spec.collect(batch, examples))).collect()
}

/// Describes the outputs whose names start with `prefix`. `leading` gives the axes before a feature's own.
pub(super) fn infer_all(cx: &mut Infer, prefix: &str, leading: &dyn Fn() -> Vec<Dim>) -> Result<()> {
    let node = cx.node;
    let range = |name: &str| node.output_range(&format!("{prefix}{name}"));
    for ((indices, values), shape) in range("sparse_indices")?.zip(range("sparse_values")?).zip(range("sparse_shapes")?)
    {
        infer_sparse(cx, [indices, values, shape], &leading())?;
    }
    for (output, shape) in range("dense_values")?.zip(cx.attr::<Vec<PartialShape>>(&format!("{prefix}dense_shapes"))?) {
        let dims = shape.dims().map(|dims| leading().into_iter().chain(dims.iter().map(|&dim| dim.into())).collect());
        cx.set_shape(output, dims)?;
    }
    Ok(())
}

/// The batch axis of the serialized input, or no axis for a single example. `None` if that is not known.
pub(super) fn batch_dims(cx: &Infer) -> Option<Vec<Dim>> {
    match cx.node.op() {
        "ParseSingleExample" | "ParseSingleSequenceExample" => Some(Vec::new()),
        "ParseExample" | "ParseSequenceExample" => Some(cx.input(0).dims_of_rank::<1>().to_vec()),
        _ => cx.input(0).shape.clone(),
    }
}

/// The examples of a parsing op, checked for the rank that it takes.
pub(super) fn batch_of<'a>(cx: &'a Cpu, names: &str) -> Result<Batch<'a>> {
    let (op, serialized) = (cx.node.op(), cx.input(0));
    let rank = usize::from(!op.contains("Single"));
    let fits = serialized.rank() == rank || op.ends_with("V2");
    ensure!(fits, "the serialized input must have rank {rank}, but has shape {}", serialized.shape());
    Batch::new(serialized, cx.list(names).ok().and_then(<[Tensor]>::first))
}
