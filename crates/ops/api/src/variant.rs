//! What a variant tensor may hold that has a sum and a zero, as gradients need: a list, or an optional value.

use std::sync::Arc;

use tensorferry_graph::PartialShape;
use tensorferry_tensor::{DType, Opaque, Result, Tensor, bail, ensure, error};

/// What the `Optional*` ops work on.
pub type Optional = Option<Vec<Tensor>>;

/// What the `TensorList*` ops work on.
#[derive(Clone, Debug)]
pub struct TensorList {
    pub dtype: DType,
    pub element_shape: PartialShape,
    pub max_len: Option<usize>,
    /// An element that was never set reads as zeros.
    pub elements: Vec<Option<Tensor>>,
}

/// Adds two tensors of numbers with one dtype and shape.
pub type Plus<'a> = &'a dyn Fn(&Tensor, &Tensor) -> Result<Tensor>;

/// `ZerosLike` of a tensor of any dtype. A variant keeps its structure.
pub fn zeros_like(tensor: &Tensor) -> Result<Tensor> {
    if tensor.dtype() != DType::Variant {
        return Tensor::zeros(tensor.dtype(), tensor.shape());
    }
    let zeros = |value: &Opaque| {
        if let Some(list) = value.get::<TensorList>() {
            let elements = list.elements.iter().map(|element| element.as_ref().map(zeros_like).transpose());
            Ok(Opaque::new(Arc::new(TensorList { elements: elements.collect::<Result<_>>()?, ..list.clone() })))
        } else if let Some(optional) = value.get::<Optional>() {
            let parts: Optional = optional.as_ref().map(|parts| parts.iter().map(zeros_like).collect()).transpose()?;
            Ok(Opaque::new(Arc::new(parts)))
        } else {
            ensure!(value.is_empty(), Unimplemented, "zeros like this kind of variant are unsupported");
            Ok(Opaque::default())
        }
    };
    Tensor::from_vec(tensor.shape(), tensor.as_slice()?.iter().map(zeros).collect::<Result<_>>()?)
}

/// The sum of two tensors of any dtype, for `AddN`. Variants are added part by part, with `plus`.
pub fn add(a: &Tensor, b: &Tensor, plus: Plus) -> Result<Tensor> {
    ensure!(
        a.dtype() == b.dtype() && a.shape() == b.shape(),
        "cannot add {} {} and {} {}",
        a.dtype(),
        a.shape(),
        b.dtype(),
        b.shape()
    );
    if a.dtype() != DType::Variant {
        return plus(a, b);
    }
    let sums = a.as_slice()?.iter().zip(b.as_slice()?).map(|(a, b)| add_objects(a, b, plus));
    Tensor::from_vec(a.shape(), sums.collect::<Result<_>>()?)
}

fn add_objects(a: &Opaque, b: &Opaque, plus: Plus) -> Result<Opaque> {
    if let (Some(a), Some(b)) = (a.get::<TensorList>(), b.get::<TensorList>()) {
        return Ok(Opaque::new(Arc::new(add_lists(a, b, plus)?)));
    }
    match (a.get::<Optional>(), b.get::<Optional>()) {
        (Some(Some(a)), Some(Some(b))) if a.len() == b.len() => {
            let sums = a.iter().zip(b).map(|(a, b)| add(a, b, plus)).collect::<Result<_>>()?;
            Ok(Opaque::new(Arc::<Optional>::new(Some(sums))))
        }
        (Some(None), Some(None)) => Ok(a.clone()),
        (Some(_), Some(_)) => bail!("cannot add optionals with different counts of values"),
        _ if a.is_empty() => Ok(b.clone()),
        _ if b.is_empty() => Ok(a.clone()),
        _ => bail!(Unimplemented, "adding this kind of variant is unsupported"),
    }
}

fn add_lists(a: &TensorList, b: &TensorList, plus: Plus) -> Result<TensorList> {
    let describe =
        |list: &TensorList| format!("a list of {} {} {}", list.elements.len(), list.dtype, list.element_shape);
    let alike = a.dtype == b.dtype && a.elements.len() == b.elements.len();
    let element_shape = a.element_shape.merge(&b.element_shape).filter(|_| alike);
    let element_shape = element_shape.ok_or_else(|| error!("cannot add {} and {}", describe(a), describe(b)))?;
    let sums = a.elements.iter().zip(&b.elements).map(|pair| match pair {
        (Some(a), Some(b)) => add(a, b, plus).map(Some),
        (only, None) | (None, only) => Ok(only.clone()),
    });
    Ok(TensorList { dtype: a.dtype, element_shape, max_len: None, elements: sums.collect::<Result<_>>()? })
}
