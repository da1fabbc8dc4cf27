//! Inputs for the check that reach every case of the preprocessing: known and unknown words, numbers at the
//! boundaries of buckets, absent ids, and examples with no, one and several values.

use std::collections::{BTreeMap, HashSet};

use prost::encoding::encode_varint;
use tensorferry_graph::Dataflow;
use tensorferry_tensor::{ByteString, DType, Result, Shape, Tensor};

use super::{Feature, Field, calls, feature_of, has_weighted_ids};
use crate::keras::LayerKind;
use crate::net::{Net, Val};
use crate::random::Random;

const UNKNOWN_WORDS: [&str; 7] = ["unseen", "Other!", "x.y", "A-1,b", "naïve", " padded ", ""];
/// Integers that are only hashed are drawn below this.
const HASHED_RANGE: usize = 1000;

/// Four examples would miss most cases, so models with preprocessing get more than `usual`.
pub fn batch_size(net: &Net, usual: usize) -> usize {
    if calls(net).is_empty() { usual } else { 32 }
}

/// A value of an input, or `None` if no preprocessing cares what it holds. Cautious values are all known and present.
pub fn draw(net: &Net, input: Val, shape: &Shape, is_cautious: bool, random: &mut Random) -> Option<Result<Tensor>> {
    let (dtype, domain) = (net.dtype(input), Domain::of(net, input));
    let mut sampler = Sampler { random, is_cautious, is_careful: is_cautious };
    // A plain sparse look-up has no row for a last example without known ids.
    let last_row = shape.elements() - shape.elements() / shape.first().map_or(1, |&rows| rows.max(1));
    if dtype == DType::String {
        let fields: Vec<_> =
            domain.fields.values().map(|(field, value)| (*field, Domain::of_field(net, *value))).collect();
        let strings = (0..shape.elements()).map(|at| {
            sampler.is_careful = is_cautious || at >= last_row;
            let count = sampler.count(shape.elements() - at);
            if fields.is_empty() { sampler.text(&domain, count) } else { sampler.example(&fields, count) }
        });
        return Some(Tensor::from_vec(shape, strings.map(ByteString::from).collect()));
    }
    let is_concerned = !domain.numbers.is_empty() || domain.is_hashed || domain.limit.is_some();
    if !is_concerned || calls(net).is_empty() {
        return None;
    }
    // Ids must be absent where their weights are.
    let may_be_absent = domain.is_padded && dtype.is_integer() && !has_weighted_ids(net);
    let numbers = (0..shape.elements()).map(|at| {
        sampler.is_careful = is_cautious || at >= last_row;
        if may_be_absent && sampler.dares() { -1.0 } else { sampler.number(&domain, dtype) }
    });
    Some(Tensor::from_f64s(dtype, shape, &numbers.collect::<Vec<_>>()))
}

/// What the readers of a value tell about it.
#[derive(Default)]
struct Domain<'a> {
    words: Vec<&'a ByteString>,
    /// Keys of tables, and boundaries of buckets.
    numbers: Vec<f64>,
    separator: Option<&'a [u8]>,
    /// Ids are below this.
    limit: Option<usize>,
    is_hashed: bool,
    /// Whether -1 stands for an absent id.
    is_padded: bool,
    /// Whether ids are compared with their limit, and so may exceed it.
    is_guarded: bool,
    /// If the value is serialized `Example`s: each field, with its parsed value if that is used.
    fields: BTreeMap<&'a str, (&'a Field, Option<Val>)>,
}

impl<'a> Domain<'a> {
    fn of_field(net: &'a Net, value: Option<Val>) -> Self {
        value.map(|value| Self::of(net, value)).unwrap_or_default()
    }

    fn of(net: &'a Net, start: Val) -> Self {
        let (mut domain, mut reached) = (Self::default(), HashSet::from([start.node]));
        for (id, node) in net.nodes() {
            if node.inputs.iter().any(|input| reached.contains(&input.node)) && domain.learn(net, id.into()) {
                reached.insert(id);
            }
        }
        domain
    }

    /// Takes in what one reader tells. Returns whether the readers of its result tell more.
    fn learn(&mut self, net: &'a Net, reader: Val) -> bool {
        let Some(feature) = feature_of(net, reader) else { return self.learn_from_network(net, reader) };
        match feature {
            Feature::Parse { fields, index } => {
                for (at, field) in fields.iter().enumerate() {
                    let known = self.fields.entry(&field.key).or_insert((field, None));
                    known.1 = known.1.or((at == *index).then_some(reader));
                }
            }
            Feature::Lookup { table, .. } => {
                self.words.extend(table.keys.values.as_slice::<ByteString>().unwrap_or_default());
                self.numbers.extend(table.keys.values.to_f64s().unwrap_or_default());
            }
            Feature::Discretization { boundaries, .. } => {
                let all = boundaries.values.to_f64s().unwrap_or_default();
                self.numbers.extend(all.into_iter().filter(|boundary| boundary.is_finite()));
            }
            Feature::Hashing(_) | Feature::Cross { .. } => self.is_hashed = true,
            Feature::Combine(_) => self.is_padded = true,
            Feature::SplitAtAny { characters, .. } => {
                self.separator = Some(&characters.as_bytes()[..characters.chars().next().map_or(0, char::len_utf8)]);
                return true;
            }
            Feature::SplitAt { separator, .. } => {
                self.separator = Some(if separator.is_empty() { " " } else { separator }.as_bytes());
                return true;
            }
            Feature::ToSparse(ignored) => {
                self.is_padded |= ignored.is_some();
                return true;
            }
            Feature::Present => {}
            Feature::Replace { .. } | Feature::Strings { .. } | Feature::ToDense(_) | Feature::DefaultId(_) => {
                return true;
            }
        }
        false
    }

    fn learn_from_network(&mut self, net: &Net, reader: Val) -> bool {
        let limit = match (net.layer(reader), net.producer(reader)) {
            (Some(layer), _) if matches!(layer.kind, LayerKind::Reshape(_)) => return true,
            (Some(layer), _) => layer.weight("embeddings").map(|table| table.shape()[0]),
            (_, ("OneHot", &[_, depth, ..])) => {
                self.is_padded = true;
                net.number(depth).map(|depth| depth as usize)
            }
            (_, ("GreaterEqual", _)) => {
                self.is_guarded = true;
                None
            }
            (_, ("Cast" | "Reshape" | "ExpandDims" | "Squeeze" | "Maximum" | "SelectV2", _)) => return true,
            _ => None,
        };
        self.limit = self.limit.into_iter().chain(limit).min();
        false
    }
}

struct Sampler<'a> {
    random: &'a mut Random,
    is_cautious: bool,
    /// Whether the present example has only known values.
    is_careful: bool,
}

impl Sampler<'_> {
    fn below(&mut self, limit: usize) -> usize {
        (self.random.next() * limit as f64) as usize
    }

    /// Whether the next value is to be an unusual one.
    fn dares(&mut self) -> bool {
        !self.is_careful && self.random.next() < 0.3
    }

    /// How many values the example has that is `remaining` from the end. All its fields have as many.
    fn count(&self, remaining: usize) -> usize {
        if self.is_cautious { 1 + remaining % 2 } else { remaining % 4 }
    }

    fn word(&mut self, domain: &Domain) -> Vec<u8> {
        if self.dares() {
            UNKNOWN_WORDS[self.below(UNKNOWN_WORDS.len())].into()
        } else if domain.words.is_empty() {
            format!("word{}", self.below(HASHED_RANGE)).into()
        } else {
            domain.words[self.below(domain.words.len())].to_vec()
        }
    }

    /// One word, or `count` of them if the text is going to be split.
    fn text(&mut self, domain: &Domain, count: usize) -> Vec<u8> {
        match domain.separator {
            Some(separator) => (0..count).map(|_| self.word(domain)).collect::<Vec<_>>().join(separator),
            None => self.word(domain),
        }
    }

    fn number(&mut self, domain: &Domain, dtype: DType) -> f64 {
        let known = (!domain.numbers.is_empty()).then(|| domain.numbers[self.below(domain.numbers.len())]);
        match (known, domain.limit.filter(|_| dtype.is_integer())) {
            (_, Some(limit)) if domain.is_guarded && self.dares() => limit as f64,
            (_, Some(limit)) => self.below(limit) as f64,
            (Some(known), _) if dtype.is_float() && self.random.next() < 0.7 => known + self.random.next() - 0.6,
            (Some(known), _) if self.dares() => known + [-1.0, 1.0, 17.0][self.below(3)],
            (Some(known), _) => known,
            _ if dtype.is_float() && self.is_careful => 0.05 + self.random.next(),
            _ if dtype.is_float() => 1.5 * self.random.next() - 0.5,
            _ => self.below(if domain.is_hashed { HASHED_RANGE } else { 2 }) as f64,
        }
    }

    fn example(&mut self, fields: &[(&Field, Domain)], count: usize) -> Vec<u8> {
        let mut entries = Vec::new();
        for (field, domain) in fields {
            if field.default.is_none() || !self.dares() {
                let list = self.list(field, domain, field.shape.as_ref().map_or(count, Shape::elements));
                entries.extend(entry(&field.key, &list));
            }
        }
        // NumPy drops a string's final zero bytes, so the record ends with the text of a field that nothing reads.
        entries.extend(entry("tensorferry/end", &delimited(1, &delimited(1, b"end"))));
        delimited(1, &entries)
    }

    /// A `Feature` message, whose fields 1, 2 and 3 are lists of bytes, floats and integers.
    fn list(&mut self, field: &Field, domain: &Domain, count: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        for position in 0..count {
            match field.dtype {
                DType::String => bytes.extend(delimited(1, &self.text(domain, 1 + position % 3))),
                DType::F32 => bytes.extend((self.number(domain, DType::F32) as f32).to_le_bytes()),
                _ => encode_varint(self.number(domain, DType::I64) as i64 as u64, &mut bytes),
            }
        }
        let packed = if count == 0 { Vec::new() } else { delimited(1, &bytes) };
        match field.dtype {
            DType::String => delimited(1, &bytes),
            DType::F32 => delimited(2, &packed),
            _ => delimited(3, &packed),
        }
    }
}

/// An entry of an `Example`'s map of features.
fn entry(key: &str, feature: &[u8]) -> Vec<u8> {
    delimited(1, &[delimited(1, key.as_bytes()), delimited(2, feature)].concat())
}

/// A length-delimited field of a protocol buffer.
fn delimited(number: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = vec![(number << 3) | 2];
    encode_varint(content.len() as u64, &mut bytes);
    bytes.extend(content);
    bytes
}
