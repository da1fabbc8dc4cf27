//! Op signatures. The table is written by `scripts/dump_op_defs.py`, which describes its lines.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use serde_json::Value;
use tensorferry_tensor::{DType, Tensor};

use crate::{Attr, FuncRef, PartialShape};

/// The signature of an op or of a library function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OpDef {
    pub name: String,
    pub inputs: Vec<ArgDef>,
    pub outputs: Vec<ArgDef>,
    pub attrs: Vec<AttrDef>,
    pub stateful: bool,
}

/// One named input or output, which may stand for a list of tensors.
#[derive(Clone, Debug, PartialEq)]
pub struct ArgDef {
    pub name: String,
    pub dtype: ArgType,
    /// The integer attribute that says how many tensors there are.
    pub count: Option<String>,
    pub is_ref: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ArgType {
    Fixed(DType),
    /// An attribute holds the dtype, or a list of dtypes.
    Attr(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct AttrDef {
    pub name: String,
    /// As TensorFlow spells it: `int`, `list(type)`...
    pub kind: String,
    pub default: Option<Attr>,
}

impl OpDef {
    pub fn default(&self, attr: &str) -> Option<&Attr> {
        self.attrs.iter().find(|def| def.name == attr)?.default.as_ref()
    }
}

/// A line of the table, parsed when first asked for: a model uses a few dozen of the 1,780.
struct Entry {
    json: &'static str,
    parsed: OnceLock<Option<Arc<OpDef>>>,
}

static TABLE: LazyLock<HashMap<&'static str, Entry>> =
    LazyLock::new(|| lines().map(|(name, json)| (name, Entry { json, parsed: OnceLock::new() })).collect());

fn lines() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("op_defs.tsv").lines().filter_map(|line| line.split_once('\t'))
}

/// The signature of one of TensorFlow's ops, whether or not we can run it.
pub fn op_def(name: &str) -> Option<Arc<OpDef>> {
    let entry = TABLE.get(name)?;
    entry.parsed.get_or_init(|| parse(name, entry.json).map(Arc::new)).clone()
}

/// The names of TensorFlow's ops, sorted.
pub fn op_names() -> impl Iterator<Item = &'static str> {
    lines().map(|(name, _)| name)
}

fn parse(name: &str, json: &str) -> Option<OpDef> {
    let line: Value = serde_json::from_str(json).ok()?;
    Some(OpDef {
        name: name.to_owned(),
        inputs: each(&line[0], parse_arg)?,
        outputs: each(&line[1], parse_arg)?,
        attrs: each(&line[2], parse_attr)?,
        stateful: line[3].as_bool()?,
    })
}

fn each<T>(list: &Value, parse: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    list.as_array()?.iter().map(parse).collect()
}

fn parse_dtype(number: &Value) -> Option<DType> {
    DType::from_number(number.as_i64()?.try_into().ok()?)
}

fn parse_arg(arg: &Value) -> Option<ArgDef> {
    Some(ArgDef {
        name: arg[0].as_str()?.to_owned(),
        dtype: match arg[1].as_str() {
            Some(attr) => ArgType::Attr(attr.to_owned()),
            None => ArgType::Fixed(parse_dtype(&arg[1])?),
        },
        count: arg[2].as_str().filter(|attr| !attr.is_empty()).map(str::to_owned),
        is_ref: arg[3].as_bool()?,
    })
}

fn parse_attr(attr: &Value) -> Option<AttrDef> {
    let kind = attr[1].as_str()?;
    let default = attr.get(2).and_then(|value| parse_default(kind, value));
    Some(AttrDef { name: attr[0].as_str()?.to_owned(), kind: kind.to_owned(), default })
}

fn parse_default(kind: &str, value: &Value) -> Option<Attr> {
    Some(match kind {
        "string" => value.as_str()?.into(),
        "int" => value.as_i64()?.into(),
        "float" => Attr::Float(value.as_str()?.parse().ok()?),
        "bool" => value.as_bool()?.into(),
        "type" => parse_dtype(value)?.into(),
        "shape" if value.is_null() => PartialShape::UNKNOWN.into(),
        "shape" => PartialShape::from_signed(&each(value, Value::as_i64)?).into(),
        "func" => FuncRef::named(value.as_str()?).into(),
        "tensor" => {
            let shape = each(&value[1], |size| size.as_u64()?.try_into().ok())?;
            Tensor::from_f64s(parse_dtype(&value[0])?, shape, &each(&value[2], Value::as_f64)?).ok()?.into()
        }
        list => {
            let item = list.strip_prefix("list(")?.strip_suffix(')')?;
            Attr::List(each(value, |value| parse_default(item, value))?)
        }
    })
}
