//! Feature columns, lookup tables and text: the input side of Estimator exports.
//!
//! 1.x spreads a sparse tensor over three dense ones and dozens of ops. Here it is one value between layers that call
//! TensorFlow, or a dense matrix in which absent ids are -1, which every backend can work on.

mod bag;
mod data;
mod entries;
mod forward;
mod import;
mod sample;
mod table;

use std::collections::BTreeMap;
use std::rc::Rc;

use tensorferry_tensor::{DType, Shape, Tensor};

pub use import::Columns;
pub use sample::{batch_size, draw};
pub use table::fill_tables;

use crate::keras::LayerKind;
use crate::net::{Net, Val};
use crate::python::{Expr, call};
use data::{Data, scalar};

/// A preprocessing layer. Those that map each value to another take dense and sparse tensors alike.
#[derive(Clone, Debug, PartialEq)]
pub enum Feature {
    /// One field of serialized `Example`s. The original may require the others too, so samples need them all.
    Parse {
        fields: Rc<[Field]>,
        index: usize,
    },
    SplitAtAny {
        characters: String,
        skip_empty: bool,
    },
    SplitAt {
        separator: String,
        limit: i64,
    },
    Replace {
        pattern: String,
        rewrite: String,
        everywhere: bool,
    },
    /// An op without settings, and its name in `tf.strings`.
    Strings {
        op: &'static str,
        function: &'static str,
    },
    Hashing(usize),
    Lookup {
        table: Rc<Table>,
        default: Tensor,
        oov_buckets: usize,
    },
    /// Sparse inputs come before dense ones.
    Cross {
        buckets: usize,
        key: i64,
    },
    Discretization {
        boundaries: Data,
        one_hot: bool,
    },
    /// Leaves out one value, or the places where a second input is false.
    ToSparse(Option<Tensor>),
    ToDense(Tensor),
    /// Where a sparse tensor has values.
    Present,
    /// Appends a column to padded ids, with this id for the examples that have none.
    DefaultId(i64),
    /// Inputs: embedded rows, their padded ids, and optionally their weights.
    Combine(Combiner),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combiner {
    Sum,
    Mean,
    SqrtN,
}

/// A feature of an `Example`.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    key: String,
    dtype: DType,
    /// `None` if it has any number of values.
    shape: Option<Shape>,
    default: Option<Data>,
}

#[derive(Debug, PartialEq)]
pub struct Table {
    keys: Data,
    /// `None` if each key stands for its position.
    values: Option<Data>,
}

impl Feature {
    pub fn class(&self) -> &'static str {
        match self {
            Self::Parse { .. } => "ParseFeature",
            Self::SplitAtAny { .. } => "SplitAtAny",
            Self::SplitAt { .. } => "SplitAt",
            Self::Replace { .. } => "RegexReplace",
            Self::Strings { .. } => "Strings",
            Self::Hashing(_) => "Hashing",
            Self::Lookup { .. } => "Lookup",
            Self::Cross { .. } => "HashedCross",
            Self::Discretization { .. } => "Discretization",
            Self::ToSparse(_) => "ToSparse",
            Self::ToDense(_) => "ToDense",
            Self::Present => "Present",
            Self::DefaultId(_) => "DefaultId",
            Self::Combine(_) => "Combine",
        }
    }

    pub fn constructor(&self) -> Expr {
        /// What `tf.sparse.cross_hashed` uses unless it is told otherwise.
        const DEFAULT_HASH_KEY: i64 = 0xDE_CAFC_AFFE;
        let is_stock = matches!(self, Self::Hashing(_) | Self::Discretization { .. });
        let new = call(&format!("{}{}", if is_stock { "layers." } else { "" }, self.class()), []);
        match self {
            Self::Parse { fields, index } => {
                let Field { key, dtype, shape, default } = &fields[*index];
                new.positional("key", key.as_str())
                    .positional("kind", dtype.name())
                    .option("shape", shape.as_ref().map(|shape| Expr::tuple(shape.iter().copied())), Expr::none())
                    .option("default", default.as_ref().map(Data::spelled), Expr::none())
            }
            Self::SplitAtAny { characters, skip_empty } => {
                new.positional("characters", characters.as_str()).option("skip_empty", *skip_empty, true)
            }
            Self::SplitAt { separator, limit } => {
                new.option("separator", separator.as_str(), "").option("limit", *limit, -1i64)
            }
            Self::Replace { pattern, rewrite, everywhere } => new
                .positional("pattern", pattern.as_str())
                .positional("rewrite", rewrite.as_str())
                .option("everywhere", *everywhere, true),
            Self::Strings { function, .. } => new.positional("function", *function),
            Self::Hashing(buckets) => new.positional("num_bins", *buckets),
            Self::Lookup { table, default, oov_buckets } => new
                .positional("keys", table.keys.spelled())
                .option("values", table.values.as_ref().map(Data::spelled), Expr::none())
                .option("default", scalar(default), -1i64)
                .option("oov_buckets", *oov_buckets, 0usize),
            Self::Cross { buckets, key } => new.positional("num_bins", *buckets).option("key", *key, DEFAULT_HASH_KEY),
            Self::Discretization { boundaries, one_hot } => new.positional("boundaries", boundaries.spelled()).option(
                "output_mode",
                if *one_hot { "one_hot" } else { "int" },
                "int",
            ),
            Self::ToSparse(ignored) => new.option("ignored", ignored.as_ref().map(scalar), Expr::none()),
            Self::ToDense(padding) => new.option("padding", scalar(padding), -1i64),
            Self::Present => new,
            Self::DefaultId(id) => new.positional("value", *id),
            Self::Combine(combiner) => new.positional(
                "combiner",
                match combiner {
                    Combiner::Sum => "sum",
                    Combiner::Mean => "mean",
                    Combiner::SqrtN => "sqrtn",
                },
            ),
        }
    }

    /// Why it is a class in `model.py`, where a reader might expect a stock layer.
    pub fn reason(&self) -> Option<&'static str> {
        match self {
            Self::Lookup { .. } => Some("`StringLookup` and `IntegerLookup` give other ids, so it is a `Lookup`"),
            Self::Cross { .. } => Some("`HashedCrossing` takes one value of each feature, so it is a `HashedCross`"),
            Self::Combine(_) => Some("no stock layer reduces a varying count of embedded ids, so it is a `Combine`"),
            _ => None,
        }
    }

    fn needs_tensorflow(&self) -> bool {
        !matches!(self, Self::Discretization { .. } | Self::DefaultId(_) | Self::Combine(_))
    }

    fn data(&self) -> Vec<&Data> {
        match self {
            Self::Parse { fields, index } => fields[*index].default.iter().collect(),
            Self::Lookup { table, .. } => [&table.keys].into_iter().chain(&table.values).collect(),
            Self::Discretization { boundaries, .. } => vec![boundaries],
            _ => Vec::new(),
        }
    }
}

fn feature_of(net: &Net, value: Val) -> Option<&Feature> {
    if let LayerKind::Feature(feature) = &net.layer(value)?.kind { Some(feature) } else { None }
}

/// What to call a value, if it is a feature that has a name.
pub fn result_name(net: &Net, value: Val) -> Option<&str> {
    if let Feature::Parse { fields, index } = feature_of(net, value)? { Some(&fields[*index].key) } else { None }
}

/// The preprocessing layers of a net and of the classes written for it, each with the inputs of its call.
fn calls(net: &Net) -> Vec<(&Feature, &[Val])> {
    let mut found = Vec::new();
    for (id, node) in net.nodes() {
        found.extend(feature_of(net, id.into()).map(|feature| (feature, &node.inputs[..])));
        if let Some(custom) = net.layer(id.into()).and_then(|layer| layer.custom()) {
            found.extend(calls(&custom.net));
        }
    }
    found
}

fn has_weighted_ids(net: &Net) -> bool {
    calls(net).iter().any(|(feature, inputs)| matches!(feature, Feature::Combine(_)) && inputs.len() > 2)
}

/// The files beside `model.py` that its layers read, by name.
pub fn files(net: &Net) -> BTreeMap<String, String> {
    calls(net).into_iter().flat_map(|(feature, _)| feature.data()).filter_map(Data::file).collect()
}

/// What the report says about these layers.
pub fn notes(net: &Net) -> Vec<String> {
    let calls = calls(net);
    let any = |test: fn(&Feature) -> bool| calls.iter().any(|(feature, _)| test(feature));
    let notes = [
        (
            any(Feature::needs_tensorflow),
            "The model works on strings, tables or hashes, so it needs Keras's tensorflow backend.",
        ),
        (
            any(|feature| matches!(feature, Feature::Parse { .. })),
            "Only the features that the outputs need are parsed, so an Example that lacks another is no error.",
        ),
        (
            any(|feature| matches!(feature, Feature::Combine(_))),
            "`Combine` skips negative ids, and gives zeros for an example without ids, as feature columns did. \
             A plain `embedding_lookup_sparse` failed on the former, and left out the latter at the end of a batch.",
        ),
        (
            has_weighted_ids(net),
            "Ids and their weights are paired by position within each example. 1.x paired them across the whole \
             batch, which is the same only if every id has its weight. Weights that add up to 0 give zeros.",
        ),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect()
}
