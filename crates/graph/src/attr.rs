//! Attribute values, and reading them as Rust types.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use tensorferry_proto::{AttrValue, TensorProto};
use tensorferry_tensor::{ByteString, DType, Result, Shape, Tensor};

use crate::{tensor_from_proto, tensor_to_proto};

pub type Attrs = BTreeMap<String, Attr>;

#[derive(Clone, Debug, PartialEq)]
pub enum Attr {
    Bytes(ByteString),
    Int(i64),
    Float(f32),
    Bool(bool),
    Type(DType),
    Shape(PartialShape),
    Tensor(Constant),
    Func(FuncRef),
    List(Vec<Attr>),
    /// What has no meaning to us, such as an unknown dtype. It is kept for writing back, and fails only when read.
    Other(Box<AttrValue>),
}

/// A function of the library, with values for its own attributes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FuncRef {
    pub name: String,
    pub attrs: Attrs,
}

impl FuncRef {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), attrs: Attrs::new() }
    }
}

/// A declared shape, whose rank or sizes may be unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PartialShape(pub Option<Vec<Option<usize>>>);

impl PartialShape {
    pub const UNKNOWN: Self = Self(None);

    /// Negative sizes are unknown.
    pub fn from_signed(sizes: &[i64]) -> Self {
        Self(Some(sizes.iter().map(|&size| usize::try_from(size).ok()).collect()))
    }

    pub fn dims(&self) -> Option<&[Option<usize>]> {
        self.0.as_deref()
    }

    /// The shape, if all of it is known.
    pub fn known(&self) -> Option<Shape> {
        self.dims()?.iter().copied().collect()
    }

    pub fn admits(&self, shape: &[usize]) -> bool {
        self.dims().is_none_or(|dims| {
            dims.len() == shape.len() && dims.iter().zip(shape).all(|(dim, size)| dim.is_none_or(|dim| dim == *size))
        })
    }

    /// What both know together, or `None` if they contradict each other.
    pub fn merge(&self, other: &Self) -> Option<Self> {
        let (Some(ours), Some(theirs)) = (self.dims(), other.dims()) else {
            return Some(Self(self.0.clone().or_else(|| other.0.clone())));
        };
        let pairs = || ours.iter().zip(theirs);
        let agree = ours.len() == theirs.len() && pairs().all(|(a, b)| a.is_none() || b.is_none() || a == b);
        agree.then(|| Self(Some(pairs().map(|(a, b)| a.or(*b)).collect())))
    }
}

impl From<&Shape> for PartialShape {
    fn from(shape: &Shape) -> Self {
        Self(Some(shape.iter().copied().map(Some).collect()))
    }
}

impl fmt::Display for PartialShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(dims) = self.dims() else { return f.write_str("<unknown rank>") };
        let sizes: Vec<_> = dims.iter().map(|dim| dim.map_or("?".into(), |size| size.to_string())).collect();
        write!(f, "[{}]", sizes.join(", "))
    }
}

/// A tensor attribute. It is decoded on first use, so a constant that no job needs costs nothing and cannot fail.
#[derive(Clone)]
pub struct Constant(Arc<Lazy>);

struct Lazy {
    proto: Option<TensorProto>,
    value: OnceLock<Result<Tensor>>,
}

impl Constant {
    pub(crate) fn from_proto(proto: TensorProto) -> Self {
        Self(Arc::new(Lazy { proto: Some(proto), value: OnceLock::new() }))
    }

    pub fn value(&self) -> Result<Tensor> {
        let decode = || tensor_from_proto(self.0.proto.as_ref().unwrap_or(&TensorProto::default()));
        self.0.value.get_or_init(decode).clone()
    }

    /// The shape that it declares, without decoding it.
    pub fn shape(&self) -> PartialShape {
        match &self.0.proto {
            Some(proto) => proto.tensor_shape.as_ref().map_or(PartialShape::from_signed(&[]), PartialShape::from),
            None => self.value().map_or(PartialShape::UNKNOWN, |value| value.shape().into()),
        }
    }

    pub(crate) fn to_proto(&self) -> Result<TensorProto> {
        self.0.proto.clone().map_or_else(|| tensor_to_proto(&self.value()?), Ok)
    }
}

impl From<Tensor> for Constant {
    fn from(value: Tensor) -> Self {
        Self(Arc::new(Lazy { proto: None, value: OnceLock::from(Ok(value)) }))
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || matches!((self.value(), other.value()), (Ok(a), Ok(b)) if a == b)
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value() {
            Ok(value) => value.fmt(f),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

/// A Rust type that an attribute can be read as. `Ok(None)` means that the attribute is of another kind.
pub trait FromAttr: Sized {
    fn from_attr(attr: &Attr) -> Result<Option<Self>>;
}

macro_rules! attr_types {
    ($($type:ty: $variant:ident($inner:ident) => $read:expr, $value:ident => $write:expr;)*) => {$(
        impl FromAttr for $type {
            fn from_attr(attr: &Attr) -> Result<Option<Self>> {
                Ok(if let Attr::$variant($inner) = attr { $read } else { None })
            }
        }

        impl From<$type> for Attr {
            fn from($value: $type) -> Self {
                Attr::$variant($write)
            }
        }
    )*};
}

attr_types! {
    ByteString: Bytes(bytes) => Some(bytes.clone()), bytes => bytes;
    String: Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()), text => text.into();
    i64: Int(number) => Some(*number), number => number;
    usize: Int(number) => usize::try_from(*number).ok(), number => number as i64;
    f32: Float(number) => Some(*number), number => number;
    bool: Bool(flag) => Some(*flag), flag => flag;
    DType: Type(dtype) => Some(*dtype), dtype => dtype;
    PartialShape: Shape(shape) => Some(shape.clone()), shape => shape;
    Shape: Shape(shape) => shape.known(), shape => (&shape).into();
    Tensor: Tensor(constant) => Some(constant.value()?), tensor => tensor.into();
    FuncRef: Func(function) => Some(function.clone()), function => function;
}

impl<T: FromAttr> FromAttr for Vec<T> {
    fn from_attr(attr: &Attr) -> Result<Option<Self>> {
        let Attr::List(items) = attr else { return Ok(None) };
        items.iter().map(T::from_attr).collect()
    }
}

impl<T: Into<Attr>> From<Vec<T>> for Attr {
    fn from(items: Vec<T>) -> Self {
        Attr::List(items.into_iter().map(Into::into).collect())
    }
}

impl From<&str> for Attr {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}
