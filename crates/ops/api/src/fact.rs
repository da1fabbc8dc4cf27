//! What is known of a tensor before the graph runs.

use tensorferry_graph::PartialShape;
use tensorferry_tensor::{DType, MAX_RANK, Shape, Tensor};

use crate::Dim;

#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    pub dtype: DType,
    /// `None` if even the rank is unknown.
    pub shape: Option<Vec<Dim>>,
    /// The whole value.
    pub value: Option<Tensor>,
    /// Of a resource or variant: the variable's value, or an element of the list or TensorArray.
    pub content: Option<Box<Fact>>,
    /// Of a short integer tensor, such as the result of `Shape`: its elements, in row-major order.
    elements: Option<Vec<Dim>>,
}

impl Fact {
    pub fn unknown(dtype: DType) -> Self {
        Self { dtype, shape: None, value: None, content: None, elements: None }
    }

    pub fn shaped(dtype: DType, shape: Vec<Dim>) -> Self {
        Self { shape: Some(shape), ..Self::unknown(dtype) }
    }

    /// Each unknown size becomes a new symbol.
    pub fn declared(dtype: DType, shape: &PartialShape) -> Self {
        Self { shape: shape.dims().map(|dims| dims.iter().map(|&dim| dim.into()).collect()), ..Self::unknown(dtype) }
    }

    pub fn constant(value: Tensor) -> Self {
        let declared = Self::declared(value.dtype(), &value.shape().into());
        Self { value: Some(value), ..declared }
    }

    /// An integer tensor whose elements are partly known. If all of them are, it is a constant.
    pub fn of_elements(dtype: DType, shape: Shape, elements: Vec<Dim>) -> Self {
        let known: Option<Vec<i64>> = elements.iter().map(Dim::value).collect();
        match known.and_then(|values| Tensor::from_i64s(dtype, &shape, &values).ok()) {
            Some(value) => Self::constant(value),
            None => Self { elements: Some(elements), ..Self::declared(dtype, &(&shape).into()) },
        }
    }

    /// The same fact without what it knows of the elements.
    #[must_use]
    pub fn without_value(&self) -> Self {
        Self { value: None, elements: None, ..self.clone() }
    }

    pub fn dims(&self) -> Option<&[Dim]> {
        self.shape.as_deref()
    }

    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[Dim]>::len)
    }

    /// The sizes of a tensor that must have rank `N`; new symbols if its rank is not known to be that.
    pub fn dims_of_rank<const N: usize>(&self) -> [Dim; N] {
        let dims = self.dims().filter(|dims| dims.len() == N);
        std::array::from_fn(|axis| dims.map_or_else(Dim::unknown, |dims| dims[axis].clone()))
    }

    pub fn partial_shape(&self) -> PartialShape {
        PartialShape(self.dims().map(|dims| dims.iter().map(Dim::size).collect()))
    }

    pub fn known_shape(&self) -> Option<Shape> {
        self.dims()?.iter().map(Dim::size).collect()
    }

    /// The elements of a short integer tensor of known shape. Those that nothing is known of are new symbols.
    pub fn elements(&self) -> Option<Vec<Dim>> {
        let count = self.known_shape()?.elements();
        if !self.dtype.is_integer() || count > 2 * MAX_RANK {
            return None;
        }
        match (&self.value, &self.elements) {
            (Some(value), _) => Some(value.to_i64s().ok()?.into_iter().map(Dim::from).collect()),
            (None, Some(elements)) => Some(elements.clone()),
            (None, None) => Some((0..count).map(|_| Dim::unknown()).collect()),
        }
    }

    /// The shape that this integer vector spells. Negative sizes are unknown.
    pub fn as_shape(&self) -> Option<Vec<Dim>> {
        let size = |dim: Dim| if dim.value().is_some_and(|value| value < 0) { Dim::unknown() } else { dim };
        Some(self.elements().filter(|_| self.rank() == Some(1))?.into_iter().map(size).collect())
    }

    /// The elements of an integer constant.
    pub fn ints(&self) -> Option<Vec<i64>> {
        self.value.as_ref()?.to_i64s().ok()
    }

    /// The only element of an integer constant.
    pub fn int(&self) -> Option<i64> {
        self.value.as_ref()?.to_i64().ok()
    }

    /// What holds for a tensor that may be either, as after a `Merge`.
    #[must_use]
    pub fn either(&self, other: &Fact) -> Self {
        if self == other {
            return self.clone();
        }
        let common = |(a, b): (&Dim, &Dim)| if a == b { a.clone() } else { Dim::unknown() };
        let both = self.dims().zip(other.dims()).filter(|(ours, theirs)| ours.len() == theirs.len());
        Self {
            shape: both.map(|(ours, theirs)| ours.iter().zip(theirs).map(common).collect()),
            content: self.content.as_ref().zip(other.content.as_ref()).map(|(a, b)| Box::new(a.either(b))),
            ..Self::unknown(self.dtype)
        }
    }
}
