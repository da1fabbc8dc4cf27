//! TensorArrays: write-once arrays that live for one run. The `flow` scalars only order their ops.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tensorferry_ops_api::ShapeRule;
use tensorferry_ops_api::prelude::*;

use crate::arithmetic::{Sign, accumulate};
use crate::elements::{self, element_dims, merged, resize, scalar_size, set_stacked, sizes};

pub(crate) fn register(r: &mut Registry) {
    r.with_effects("TensorArray TensorArrayV2 TensorArrayV3", Effects::WRITES, create_shape, create);
    let mut add = |names, infer: ShapeRule, kernel: Kernel| {
        r.add(names, move |node| {
            let dtype = node.optional_attr("dtype")?;
            Ok(Access { dtype, infer, kernel })
        });
    };
    add("TensorArrayWrite TensorArrayWriteV2 TensorArrayWriteV3", shapes::scalar, |cx, array| {
        let (index, value) = (scalar_size(cx.input(1), "the index")?, cx.take(2));
        array.write(cx, [(index, value)])
    });
    add("TensorArrayScatter TensorArrayScatterV2 TensorArrayScatterV3", shapes::scalar, |cx, array| {
        array.write(cx, elements::scattered(cx.input(2), cx.input(1))?)
    });
    add("TensorArrayUnpack", shapes::scalar, |cx, array| array.write_all(cx, elements::unstack(cx.input(1))?));
    add("TensorArraySplit TensorArraySplitV2 TensorArraySplitV3", shapes::scalar, |cx, array| {
        array.write_all(cx, elements::split(cx.input(1), cx.input(2))?)
    });
    add(
        "TensorArrayRead TensorArrayReadV2 TensorArrayReadV3",
        |cx| cx.set_shape(0, element_dims(cx.input(0))),
        |cx, array| one(array.read(scalar_size(cx.input(1), "the index")?)?),
    );
    add("TensorArrayGather TensorArrayGatherV2 TensorArrayGatherV3", gather_shape, |cx, array| {
        array.gather(cx, sizes(cx.input(1), "the indices")?)
    });
    add("TensorArrayPack", shapes::unknown, |cx, array| array.gather(cx, (0..array.elements.len()).collect()));
    add("TensorArrayConcat TensorArrayConcatV2 TensorArrayConcatV3", concat_shape, concat);
    add("TensorArraySize TensorArraySizeV2 TensorArraySizeV3", shapes::scalar, |_, array| {
        one(Tensor::scalar(array.elements.len() as i32))
    });
    add("TensorArrayGrad TensorArrayGradV2 TensorArrayGradV3 TensorArrayGradWithShape", handle_shape, gradient);
    add("TensorArrayClose TensorArrayCloseV2 TensorArrayCloseV3", shapes::unknown, |_, array| {
        (array.elements, array.closed) = (Vec::new(), true);
        Ok(Outputs::new())
    });
}

struct TensorArray(Mutex<Array>);

struct Array {
    dtype: DType,
    element_shape: PartialShape,
    elements: Vec<Element>,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_shapes: bool,
    /// Writes to one index of a gradient array add up.
    is_gradient: bool,
    closed: bool,
    /// One for each call of `tf.gradients`, by its name scope.
    gradients: HashMap<String, Tensor>,
}

#[derive(Clone, Default)]
struct Element {
    value: Option<Tensor>,
    /// It outlasts the value, since a gradient that nothing wrote is zeros of this shape.
    shape: Option<Shape>,
    read: bool,
}

type Kernel = fn(&mut Cpu, &mut Array) -> Result<Outputs>;

/// An op on the array that its first input names.
struct Access {
    dtype: Option<DType>,
    infer: ShapeRule,
    kernel: Kernel,
}

impl Op for Access {
    /// Even a read writes: it clears the element.
    fn effects(&self) -> Effects {
        Effects::WRITES
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        (self.infer)(cx)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let handle = cx.handle::<TensorArray>(0)?;
        let mut array = handle.0.lock();
        ensure!(!array.closed, "the TensorArray is closed");
        self.dtype.map_or(Ok(()), |dtype| array.check_dtype(dtype))?;
        (self.kernel)(cx, &mut array)
    }
}

/// The last input of every op but the one that creates the array.
fn flow(cx: &Cpu) -> Tensor {
    cx.inputs()[cx.inputs().len() - 1].clone()
}

/// The handle, and for the third version of the ops a flow.
fn with_flow(cx: &Cpu, handle: Tensor) -> Result<Outputs> {
    let has_flow = cx.node.def()?.outputs.len() > 1;
    Ok([handle].into_iter().chain(has_flow.then(|| Tensor::scalar(0f32))).collect())
}

fn create(cx: &mut Cpu) -> Result<Outputs> {
    let array = Array {
        dtype: cx.attr("dtype")?,
        element_shape: cx.attr("element_shape")?,
        elements: filled_vec(scalar_size(cx.input(0), "the size")?, Element::default())?,
        dynamic_size: cx.attr("dynamic_size")?,
        clear_after_read: cx.attr("clear_after_read")?,
        identical_shapes: cx.node.optional_attr("identical_element_shapes")?.unwrap_or(false),
        is_gradient: false,
        closed: false,
        gradients: HashMap::new(),
    };
    with_flow(cx, Tensor::resource(Arc::new(TensorArray(Mutex::new(array)))))
}

fn gradient(cx: &mut Cpu, forward: &mut Array) -> Result<Outputs> {
    let source: String = cx.attr("source")?;
    if let Some(handle) = forward.gradients.get(&source) {
        return with_flow(cx, handle.clone());
    }
    let prefix = cx.inputs().get(2).map_or(Ok(Shape::scalar()), Tensor::to_shape)?;
    let element = |element: &Element| Element {
        shape: element.shape.as_ref().map(|shape| prefix.iter().chain(shape.iter()).copied().collect()),
        ..Element::default()
    };
    let prefixed = |dims: &[Option<usize>]| prefix.iter().copied().map(Some).chain(dims.iter().copied()).collect();
    let array = Array {
        element_shape: PartialShape(forward.element_shape.dims().map(prefixed)),
        elements: forward.elements.iter().map(element).collect(),
        dynamic_size: false,
        clear_after_read: true,
        is_gradient: true,
        gradients: HashMap::new(),
        ..*forward
    };
    forward.dynamic_size = false;
    let handle = Tensor::resource(Arc::new(TensorArray(Mutex::new(array))));
    forward.gradients.insert(source, handle.clone());
    with_flow(cx, handle)
}

fn concat(cx: &mut Cpu, array: &mut Array) -> Result<Outputs> {
    let parts = (0..array.elements.len()).map(|index| array.read(index)).collect::<Result<Vec<_>>>()?;
    let mut rest: PartialShape = cx.attr("element_shape_except0")?;
    if let Some(first) = parts.first() {
        rest = merged(&rest, &elements::tail(&first.shape().into())?)?;
    }
    elements::concat(array.dtype, &rest.known().ok_or_else(|| unknown_shape_of_nothing(&rest))?, &parts)
}

fn unknown_shape_of_nothing(shape: &PartialShape) -> Error {
    error!(Unimplemented, "joining no elements needs their shape, but all that is known of it is {shape}")
}

impl Array {
    fn check_dtype(&self, dtype: DType) -> Result<()> {
        ensure!(dtype == self.dtype, "the TensorArray holds {}, not {dtype}", self.dtype);
        Ok(())
    }

    fn write(&mut self, cx: &Cpu, values: impl IntoIterator<Item = (usize, Tensor)>) -> Result<Outputs> {
        for (index, value) in values {
            let (size, shape) = (self.elements.len(), &self.element_shape);
            ensure!(
                index < size || self.dynamic_size,
                "cannot write to index {index} of a TensorArray of fixed size {size}"
            );
            self.check_dtype(value.dtype())?;
            ensure!(
                shape.admits(value.shape()),
                "the value has shape {}, but the elements have shape {shape}",
                value.shape()
            );
            if self.identical_shapes && shape.known().is_none() {
                self.element_shape = value.shape().into();
            }
            resize(&mut self.elements, size.max(index + 1))?;
            let element = &mut self.elements[index];
            ensure!(!element.read, "cannot write to index {index} of the TensorArray: it has already been read");
            match &mut element.value {
                Some(total) if self.is_gradient => accumulate(cx.pool(), total, Sign::Plus, &value)?,
                Some(_) => bail!("cannot write to index {index} of the TensorArray: it has already been written"),
                None => (element.shape, element.value) = (Some(value.shape().clone()), Some(value)),
            }
        }
        one(flow(cx))
    }

    fn write_all(&mut self, cx: &Cpu, values: Vec<Tensor>) -> Result<Outputs> {
        let (size, count) = (self.elements.len(), values.len());
        ensure!(
            size == count || (self.dynamic_size && size < count),
            "there are {count} values for a TensorArray of size {size}"
        );
        self.write(cx, values.into_iter().enumerate())
    }

    fn read(&mut self, index: usize) -> Result<Tensor> {
        let size = self.elements.len();
        if self.is_gradient && index >= size {
            resize(&mut self.elements, index + 1)?;
        }
        let element = self
            .elements
            .get_mut(index)
            .ok_or_else(|| error!("cannot read index {index} of a TensorArray of size {size}"))?;
        let again = std::mem::replace(&mut element.read, true);
        ensure!(
            !(again && self.clear_after_read),
            "cannot read index {index} of the TensorArray twice: clear_after_read is set"
        );
        if let Some(value) = if self.clear_after_read { element.value.take() } else { element.value.clone() } {
            return Ok(value);
        }
        // TensorFlow gives a scalar for the gradient of an element that was never written.
        let fallback = (self.is_gradient && index < size).then(Shape::scalar);
        let Some(shape) = element.shape.clone().or_else(|| self.element_shape.known()).or(fallback) else {
            bail!(
                "index {index} of the TensorArray was never written, and its shape is only known as {}",
                self.element_shape
            );
        };
        Tensor::zeros(self.dtype, &*element.shape.insert(shape))
    }

    fn gather(&mut self, cx: &Cpu, indices: Vec<usize>) -> Result<Outputs> {
        self.element_shape = merged(&self.element_shape, &cx.attr("element_shape")?)?;
        let parts = indices.into_iter().map(|index| self.read(index)).collect::<Result<Vec<_>>>()?;
        let shape = parts
            .first()
            .map_or(Ok(self.element_shape.clone()), |first| merged(&self.element_shape, &first.shape().into()))?;
        one(Tensor::stack(self.dtype, &shape.known().ok_or_else(|| unknown_shape_of_nothing(&shape))?, &parts)?)
    }
}

fn handle_shape(cx: &mut Infer) -> Result<()> {
    (1..cx.outputs().len()).try_for_each(|flow| cx.set_shape(flow, Vec::new()))
}

fn create_shape(cx: &mut Infer) -> Result<()> {
    cx.outputs()[0].content = Some(Box::new(Fact::declared(cx.attr("dtype")?, &cx.attr("element_shape")?)));
    handle_shape(cx)
}

fn gather_shape(cx: &mut Infer) -> Result<()> {
    let [count] = cx.input(1).dims_of_rank();
    let declared = Fact::declared(cx.attr("dtype")?, &cx.attr("element_shape")?).shape;
    set_stacked(cx, count, declared.or_else(|| element_dims(cx.input(0))))
}

fn concat_shape(cx: &mut Infer) -> Result<()> {
    set_stacked(cx, Dim::unknown(), Fact::declared(cx.attr("dtype")?, &cx.attr("element_shape_except0")?).shape)?;
    cx.set_shape(1, vec![Dim::unknown()])
}
