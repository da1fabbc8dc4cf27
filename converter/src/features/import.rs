//! Builds preprocessing layers while the graph is imported, so that all that follows sees their exact shapes.
//!
//! The sparse ops that they stand for are imported too. They are pruned if every use of them was understood, and are
//! refused by name if not.

use std::collections::HashMap;
use std::rc::Rc;

use tensorferry_graph::{Dataflow, Node, NodeId, PartialShape, Pattern};
use tensorferry_ops::{Dim, Fact};
use tensorferry_runtime::{Session, SessionOptions};
use tensorferry_tensor::{ByteString, DType, Result, Tensor, bail, ensure, error};

use super::bag::Bag;
use super::data::{Shelf, check, text};
use super::entries::{Entries, Presence};
use super::{Feature, Field, Table, feature_of, table};
use crate::keras::{Layer, LayerKind};
use crate::net::{Kind, Mode, Net, Val};
use crate::original::Original;

/// String ops without settings, each with its name in `tf.strings`.
const STRING_OPS: [(&str, &str); 4] =
    [("StringLower", "lower"), ("StringUpper", "upper"), ("StringStrip", "strip"), ("AsString", "as_string")];

/// What is known about the values of one net.
#[derive(Default)]
pub struct Columns {
    session: Option<Session>,
    shelf: Shelf,
    tables: HashMap<Val, Rc<Table>>,
    /// By the flat vector of a sparse tensor's values.
    pub(super) entries: HashMap<Val, Entries>,
    /// By the result of a sparse look-up.
    pub(super) bags: HashMap<Val, Bag>,
    /// Of a weighted sum: its column of weights, and its segment ids.
    pub(super) weighted_sums: HashMap<Val, [Val; 2]>,
    /// The calls made so far, by their inputs: the wide and the deep part of a model repeat each other's.
    calls: HashMap<Vec<Val>, Vec<Val>>,
}

impl Columns {
    /// The outputs of a node, or `None` if it is an ordinary op. `id` is its place in the main graph, if it has one.
    pub fn import(
        &mut self,
        original: &Original,
        net: &mut Net,
        id: Option<NodeId>,
        node: &Node,
        inputs: &[Val],
    ) -> Result<Option<Vec<Val>>> {
        let place = net.place.clone();
        let outputs = self.lift(original, net, id, node, inputs);
        net.place = place;
        outputs
    }

    fn lift(
        &mut self,
        original: &Original,
        net: &mut Net,
        id: Option<NodeId>,
        node: &Node,
        inputs: &[Val],
    ) -> Result<Option<Vec<Val>>> {
        let value = match (node.op(), inputs) {
            _ if table::is_table(node) => id.map(|id| self.table(original, net, id)).transpose()?,
            ("LookupTableSize" | "LookupTableSizeV2", [handle]) => {
                self.tables.get(handle).map(|table| net.add_constant(Tensor::scalar(table.keys.values.len() as i64)))
            }
            ("LookupTableFind" | "LookupTableFindV2", &[handle, keys, default]) => {
                self.find(net, handle, keys, default)?
            }
            _ if !inputs.iter().any(|&input| net[input].varies) => None,
            ("ParseExample" | "ParseExampleV2", _) => return self.parse(net, node, inputs).map(Some),
            ("StringSplit" | "StringSplitV2", &[x, at]) => return self.split(net, node, x, at).map(Some),
            ("SparseCross", _) => return self.cross(net, node, inputs),
            ("SparseReshape", &[indices, shape, new]) => {
                let (Some(old), Some(new)) = (net.sizes(shape), net.sizes(new)) else { return Ok(None) };
                let is_same = old.len() == 2 && new.len() == 2 && (old[0] == new[0] || old[1] == new[1]);
                return Ok(is_same.then(|| vec![indices, shape]));
            }
            ("SparseToDense", &[indices, shape, values, padding]) => self.densify(net, indices, values, shape, padding),
            ("Select" | "SelectV2", &[condition, a, b]) => {
                self.with_buckets(net, condition, a, b).or_else(|| self.zero_empty_rows(net, node, condition, a, b))
            }
            ("SparseSegmentSum" | "SparseSegmentMean" | "SparseSegmentSqrtN" | "SegmentSum", _) => {
                self.segment_reduction(net, node, inputs)
            }
            ("Div" | "RealDiv" | "DivNoNan", _) => self.weighted_mean(net, node, inputs),
            ("Reshape", &[x, shape]) => self.one_hot_bins(net, x, shape),
            (_, &[x, ..]) => {
                self.value_map(net, node, inputs)?.map(|(feature, dtype)| self.map(net, feature, x, dtype))
            }
            _ => None,
        };
        Ok(value.map(|value| vec![value]))
    }

    pub(super) fn call(&mut self, net: &mut Net, feature: Feature, inputs: Vec<Val>, fact: Fact) -> Val {
        let earlier = self.calls.entry(inputs.clone()).or_default();
        if let Some(&known) = earlier.iter().find(|&&known| feature_of(net, known) == Some(&feature)) {
            return known;
        }
        let value = add_call(net, feature, inputs, fact);
        earlier.push(value);
        value
    }

    /// A call whose result is a sparse tensor. Having no rank keeps that from becoming the input of an inner model,
    /// which would make it dense.
    pub(super) fn call_sparse(&mut self, net: &mut Net, feature: Feature, inputs: Vec<Val>) -> Val {
        self.call(net, feature, inputs, Fact::unknown(DType::Variant))
    }

    /// A layer that maps each value to another.
    fn map(&mut self, net: &mut Net, feature: Feature, mut x: Val, dtype: DType) -> Val {
        if matches!(feature, Feature::Hashing(_))
            && let Some(Feature::Strings { op: "AsString", .. }) = feature_of(net, x)
        {
            x = net[x].inputs[0];
        }
        let fact = net.dims(x).map_or(Fact::unknown(dtype), |dims| Fact::shaped(dtype, dims.to_vec()));
        self.call(net, feature, vec![x], fact)
    }

    /// The layer for an op that maps each value to another, and the dtype of its result.
    fn value_map(&mut self, net: &Net, node: &Node, inputs: &[Val]) -> Result<Option<(Feature, DType)>> {
        let x = inputs[0];
        let setting = |name: &str| text(&node.attr::<ByteString>(name)?);
        let replace = |pattern, rewrite| -> Result<Feature> {
            Ok(Feature::Replace { pattern, rewrite, everywhere: node.attr("replace_global")? })
        };
        Ok(Some(match node.op() {
            "StringToHashBucketFast" => (Feature::Hashing(node.attr("num_buckets")?), DType::I64),
            "StaticRegexReplace" => (replace(setting("pattern")?, setting("rewrite")?)?, DType::String),
            "RegexReplace" => (replace(fixed_text(net, inputs[1])?, fixed_text(net, inputs[2])?)?, DType::String),
            "Bucketize" if net.dtype(x) == DType::F32 && net.rank(x) > Some(0) => {
                let boundaries: Vec<f32> = node.attr("boundaries")?;
                if boundaries.is_empty() {
                    return Ok(None);
                }
                let owner = crate::emit::hint(&node.name);
                let boundaries = self.shelf.add(owner, "boundaries", Tensor::vector(boundaries))?;
                (Feature::Discretization { boundaries, one_hot: false }, DType::I32)
            }
            "AsString" if !net.dtype(x).is_integer() || node.attr::<i64>("width")? != -1 => return Ok(None),
            "StringLower" | "StringUpper" if !setting("encoding")?.is_empty() => return Ok(None),
            other => match STRING_OPS.into_iter().find(|(op, _)| *op == other) {
                Some((op, function)) => (Feature::Strings { op, function }, DType::String),
                None => return Ok(None),
            },
        }))
    }

    /// A bucketized column of one number, as the input of a network.
    fn one_hot_bins(&mut self, net: &mut Net, hot: Val, shape: Val) -> Option<Val> {
        let (node, &[mut bins, depth, on, off]) = net.op(hot, "OneHot")? else { return None };
        if let ("Cast", &[inner]) = net.producer(bins) {
            bins = inner;
        }
        let Feature::Discretization { boundaries, one_hot: false } = feature_of(net, bins)? else { return None };
        let (x, count) = (net[bins].inputs[0], boundaries.values.len() + 1);
        let [batch, width] = net.dims(x)? else { return None };
        let is_plain = [depth, on, off].map(|setting| net.number(setting)) == [count as f64, 1.0, 0.0].map(Some)
            && node.attr::<i64>("axis").ok()? == -1
            && net.dtype(hot) == DType::F32;
        let dims = vec![batch.clone(), count.into()];
        let feature = Feature::Discretization { boundaries: boundaries.clone(), one_hot: true };
        (is_plain && width.is(1) && super::entries::spelled_dims(net, shape)? == dims)
            .then(|| self.call(net, feature, vec![x], Fact::shaped(DType::F32, dims)))
    }

    fn table(&mut self, original: &Original, net: &mut Net, id: NodeId) -> Result<Val> {
        let session = match &mut self.session {
            Some(session) => session,
            none => none.insert(original.model.session(SessionOptions::default())?),
        };
        let table = table::read(original, session, id, &mut self.shelf)?;
        let name = &original.graph[id].name;
        let misused = error!(Unimplemented, "table '{name}' is used for more than look-ups, which is unsupported");
        let handle = net.value(Kind::Unsupported(misused), Vec::new(), Fact::unknown(original.graph.dtype(id.into())?));
        self.tables.insert(handle, table.into());
        Ok(handle)
    }

    fn find(&mut self, net: &mut Net, handle: Val, keys: Val, default: Val) -> Result<Option<Val>> {
        let Some(table) = self.tables.get(&handle).cloned() else { return Ok(None) };
        let Some(default) = net.constant(default).filter(|default| default.rank() == 0).cloned() else {
            bail!(Unimplemented, "a default value that is not one constant is unsupported")
        };
        check(&default)?;
        let dtype = default.dtype();
        let feature = Feature::Lookup { table, default, oov_buckets: 0 };
        Ok(Some(match net.constant(keys).cloned() {
            Some(keys) => net.add_constant(feature.forward(&[keys])?),
            None => self.map(net, feature, keys, dtype),
        }))
    }

    /// Keys that a table lacks are hashed to ids that follow the table's own.
    fn with_buckets(&mut self, net: &mut Net, is_known: Val, found: Val, bucket: Val) -> Option<Val> {
        let Feature::Lookup { table, default, oov_buckets: 0 } = feature_of(net, found)? else { return None };
        let keys = net[found].inputs[0];
        let ("NotEqual", &[tested, missing]) = net.producer(is_known) else { return None };
        let oov_buckets = Pattern::new("Add(hashed, size)").matches(&*net, bucket).into_iter().find_map(|sum| {
            let &Feature::Hashing(buckets) = feature_of(net, sum["hashed"])? else { return None };
            let follows = net.number(sum["size"])? == table.keys.values.len() as f64;
            (follows && net[sum["hashed"]].inputs[0] == keys).then_some(buckets)
        })?;
        let is_stock = tested == found && net.number(missing)? == -1.0 && *default == Tensor::scalar(-1i64);
        let feature = Feature::Lookup { table: table.clone(), default: default.clone(), oov_buckets };
        is_stock.then(|| self.map(net, feature, keys, DType::I64))
    }

    /// Records that three outputs of an op are the sparse result of a layer. The dense shape is replaced by one that
    /// is computed from sizes, so that reshapes to it are seen to do nothing.
    fn record(&mut self, net: &mut Net, sparse: Val, batch: Dim, indices: Val, values: Val) -> Result<Val> {
        let dims = [batch, Dim::unknown()];
        let entries = Entries { indices: Some(indices), dims, values: sparse, presence: Presence::Stored };
        let dtype = net.dtype(values);
        let dense = add_call(net, Feature::ToDense(Tensor::zeros(dtype, [])?), vec![sparse], entries.fact(dtype));
        self.entries.insert(values, entries);
        net.add_op("Shape", &[dense], &[("out_type", DType::I64.into())])
    }

    fn parse(&mut self, net: &mut Net, node: &Node, inputs: &[Val]) -> Result<Vec<Val>> {
        let examples = inputs[0];
        let batch = batch_of(net, examples)?;
        let fields: Rc<[Field]> = self.fields(net, node, inputs)?.into();
        let sparse_count = fields.iter().filter(|field| field.shape.is_none()).count();
        let mut outputs = net.add_node(node.clone(), inputs.to_vec())?;
        for (index, field) in fields.iter().enumerate() {
            let feature = Feature::Parse { fields: fields.clone(), index };
            // Indices, values and shapes of the sparse fields come first, so a field's last output is here.
            let last = 2 * sparse_count + index;
            outputs[last] = match &field.shape {
                Some(shape) => {
                    let dims = [batch.clone()].into_iter().chain(shape.iter().map(|&size| size.into())).collect();
                    self.call(net, feature, vec![examples], Fact::shaped(field.dtype, dims))
                }
                None => {
                    let sparse = self.call_sparse(net, feature, vec![examples]);
                    self.record(net, sparse, batch.clone(), outputs[index], outputs[sparse_count + index])?
                }
            };
        }
        Ok(outputs)
    }

    /// The sparse fields, then the dense ones.
    fn fields(&mut self, net: &Net, node: &Node, inputs: &[Val]) -> Result<Vec<Field>> {
        let constants = |argument: &str| -> Result<Vec<&Tensor>> {
            let found: Option<_> =
                inputs[node.input_range(argument)?].iter().map(|&input| net.constant(input)).collect();
            found.ok_or_else(|| error!(Unimplemented, "{argument} that are not constants are unsupported"))
        };
        let keys = |argument: &str| -> Result<Vec<String>> {
            let lists = constants(argument)?.into_iter().map(Tensor::as_slice::<ByteString>);
            lists.collect::<Result<Vec<_>>>()?.concat().iter().map(|key| text(key)).collect()
        };
        let (sparse_keys, sparse_types) = (keys("sparse_keys")?, node.attr::<Vec<DType>>("sparse_types")?);
        let (dense_keys, defaults) = (keys("dense_keys")?, constants("dense_defaults")?);
        let shapes: Vec<PartialShape> = node.attr("dense_shapes")?;
        ensure!(
            sparse_keys.len() == sparse_types.len() && [defaults.len(), shapes.len()] == [dense_keys.len(); 2],
            "its keys, types and shapes differ in number"
        );
        let sparse = sparse_keys.into_iter().zip(sparse_types);
        let mut fields: Vec<Field> =
            sparse.map(|(key, dtype)| Field { key, dtype, shape: None, default: None }).collect();
        for ((key, default), shape) in dense_keys.into_iter().zip(defaults).zip(shapes) {
            let shape = shape.known();
            ensure!(shape.is_some(), Unimplemented, "feature '{key}' is a padded sequence, which is unsupported");
            let dtype = default.dtype();
            let default =
                (!default.is_empty()).then(|| self.shelf.add(&key, "default", default.clone())).transpose()?;
            fields.push(Field { key, dtype, shape, default });
        }
        Ok(fields)
    }

    fn split(&mut self, net: &mut Net, node: &Node, x: Val, at: Val) -> Result<Vec<Val>> {
        let feature = match node.op() {
            "StringSplit" => {
                Feature::SplitAtAny { characters: fixed_text(net, at)?, skip_empty: node.attr("skip_empty")? }
            }
            _ => Feature::SplitAt { separator: fixed_text(net, at)?, limit: node.attr("maxsplit")? },
        };
        let batch = batch_of(net, x)?;
        let mut outputs = net.add_node(node.clone(), vec![x, at])?;
        let sparse = self.call_sparse(net, feature, vec![x]);
        outputs[2] = self.record(net, sparse, batch, outputs[0], outputs[1])?;
        Ok(outputs)
    }

    fn cross(&mut self, net: &mut Net, node: &Node, inputs: &[Val]) -> Result<Option<Vec<Val>>> {
        let (count, key): (usize, i64) = (node.attr("N")?, node.attr("hash_key")?);
        // TensorFlow's Python reads a key of 0 as its default.
        if !node.attr::<bool>("hashed_output")? || key == 0 || node.input_range("values")?.len() != count {
            return Ok(None);
        }
        let (place, dense) = (net.place.clone(), &inputs[3 * count..]);
        let (mut crossed, mut batch) = (Vec::new(), dense.first().and_then(|&x| net.dims(x)?.first().cloned()));
        for at in 0..count {
            let Some(entries) = self.column(net, inputs[at], inputs[count + at], Some(inputs[2 * count + at])) else {
                return Ok(None);
            };
            crossed.push(self.sparse(net, &entries));
            batch = Some(entries.dims[0].clone());
        }
        let Some(batch) = batch else { return Ok(None) };
        net.place = place;
        let mut outputs = net.add_node(node.clone(), inputs.to_vec())?;
        let feature = Feature::Cross { buckets: node.attr("num_buckets")?, key };
        let sparse = self.call_sparse(net, feature, [&crossed[..], dense].concat());
        outputs[2] = self.record(net, sparse, batch, outputs[0], outputs[1])?;
        Ok(Some(outputs))
    }

    fn densify(&mut self, net: &mut Net, indices: Val, values: Val, shape: Val, padding: Val) -> Option<Val> {
        let padding = net.constant(padding).filter(|padding| padding.rank() == 0 && check(padding).is_ok())?.clone();
        let entries = self.column(net, indices, values, Some(shape))?;
        self.padded(net, &entries, padding).ok()
    }
}

fn add_call(net: &mut Net, feature: Feature, inputs: Vec<Val>, fact: Fact) -> Val {
    let role = match feature {
        Feature::Discretization { .. } => "bucket",
        Feature::Combine(_) => "vector",
        Feature::Present => "present",
        Feature::Hashing(_) | Feature::Lookup { .. } | Feature::Cross { .. } | Feature::DefaultId(_) => "ids",
        Feature::ToDense(_) if fact.dtype.is_integer() => "ids",
        _ => "values",
    };
    let dtype = if matches!(feature, Feature::Combine(_)) { fact.dtype } else { DType::F32 };
    let layer = Layer::new(LayerKind::Feature(feature), dtype);
    let value = net.value(Kind::Call(layer.into(), Mode::Follow), inputs, fact);
    // The original's name would be that of an op deep inside a column, and it names the variable in `model.py`.
    let scope = net.place.name.rsplit_once('/').map_or(String::new(), |(scope, _)| format!("{scope}/"));
    net.node_mut(value.node).place.name = format!("{scope}{}_{role}", column_name(net, value)).into();
    value
}

/// The name of the feature that a value is computed from.
fn column_name(net: &Net, value: Val) -> &str {
    match (feature_of(net, value), net[value].inputs.iter().find(|&&input| net[input].varies)) {
        (Some(Feature::Parse { fields, index }), _) => &fields[*index].key,
        (Some(Feature::Cross { .. }), _) => "crossed",
        (_, Some(&input)) => column_name(net, input),
        (_, None) => crate::emit::hint(&net[value].place.name),
    }
}

fn fixed_text(net: &Net, value: Val) -> Result<String> {
    let constant = net.constant(value).ok_or_else(|| error!(Unimplemented, "a pattern that varies is unsupported"))?;
    text(&constant.item::<ByteString>()?)
}

fn batch_of(net: &Net, strings: Val) -> Result<Dim> {
    match net.dims(strings) {
        Some([batch]) => Ok(batch.clone()),
        _ => bail!("its input must be a vector, but has shape {}", net.fact(strings).partial_shape()),
    }
}
