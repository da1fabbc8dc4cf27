//! Tensor lists: the TensorArrays and stacks of functional control flow. They are values, so an op changes a list
//! in place only when it holds the last reference.

use std::sync::Arc;

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::variant::TensorList;

use crate::elements::{self, element_dims, merged, resize, scalar_int, scalar_size, set_stacked, sizes, tail};

pub(crate) fn register(r: &mut Registry) {
    r.pure("EmptyTensorList", created_shape::<0>, |cx| {
        let max_len = scalar_int(cx.input(1), "the largest size")?.try_into().ok();
        wrap(TensorList { max_len, ..empty(cx, 0)? })
    });
    r.pure("TensorListReserve", created_shape::<0>, |cx| {
        wrap(TensorList { elements: filled_vec(scalar_size(cx.input(1), "the size")?, None)?, ..empty(cx, 0)? })
    });
    r.pure("TensorListFromTensor", created_shape::<1>, |cx| {
        let list = empty(cx, 1)?;
        merged(&list.element_shape, &tail(&cx.input(0).shape().into())?)?;
        wrap(TensorList { elements: elements::unstack(cx.input(0))?.into_iter().map(Some).collect(), ..list })
    });
    r.pure("TensorListSplit", created_shape::<1>, |cx| {
        let (list, parts) = (empty(cx, 1)?, elements::split(cx.input(0), cx.input(2))?);
        merged(&tail(&list.element_shape)?, &tail(&cx.input(0).shape().into())?)?;
        wrap(TensorList { elements: parts.into_iter().map(Some).collect(), ..list })
    });
    r.pure("TensorListScatter TensorListScatterV2", created_shape::<2>, scatter);
    r.pure("TensorListScatterIntoExistingList", changed_shape, |cx| {
        let mut list = take(cx)?;
        for (index, row) in elements::scattered(cx.input(1), cx.input(2))? {
            set(&mut list, index, row)?;
        }
        wrap(list)
    });
    r.pure("TensorListSetItem", changed_shape, |cx| {
        let (mut list, index) = (take(cx)?, scalar_size(cx.input(1), "the index")?);
        let len = list.elements.len();
        ensure!(
            index < len || cx.attr("resize_if_index_out_of_bounds")?,
            "cannot set index {index} of a list of {len}"
        );
        set(&mut list, index, cx.take(2))?;
        wrap(list)
    });
    r.pure("TensorListPushBack", changed_shape, |cx| {
        let mut list = take(cx)?;
        push(&mut list, cx.take(1))?;
        wrap(list)
    });
    r.pure("TensorListPushBackBatch", shapes::like::<0>, push_to_each);
    r.pure("TensorListPopBack", pop_shape, |cx| {
        let mut list = take(cx)?;
        let last = match list.elements.pop().ok_or_else(|| error!("cannot pop from an empty list"))? {
            Some(last) => last,
            None => Tensor::zeros(list.dtype, common_shape(&list, cx.input(1), &[])?)?,
        };
        Ok(smallvec![Tensor::variant(Arc::new(list)), last])
    });
    r.pure("TensorListResize", changed_shape, |cx| {
        let mut list = take(cx)?;
        resize(&mut list.elements, scalar_size(cx.input(1), "the size")?)?;
        wrap(list)
    });
    r.pure("TensorListConcatLists", shapes::like::<0>, join_lists);

    r.pure("TensorListLength", shapes::scalar, |cx| one(Tensor::scalar(list(cx)?.elements.len() as i32)));
    r.pure("TensorListElementShape", shapes::unknown, |cx| {
        let dtype = cx.attr("shape_type")?;
        one(match list(cx)?.element_shape.dims() {
            Some(dims) => Tensor::from_i64s(
                dtype,
                [dims.len()],
                &dims.iter().map(|dim| dim.map_or(-1, |size| size as i64)).collect::<Vec<_>>(),
            )?,
            None => Tensor::from_i64s(dtype, [], &[-1])?,
        })
    });
    r.pure(
        "TensorListGetItem",
        |cx| cx.set_shape(0, dims_of::<2>(cx)),
        |cx| {
            let list = list(cx)?;
            match get(list, scalar_size(cx.input(1), "the index")?)? {
                Some(element) => one(element),
                None => one(Tensor::zeros(list.dtype, common_shape(list, cx.input(2), &list.elements)?)?),
            }
        },
    );
    r.pure("TensorListStack", stack_shape, |cx| {
        let (list, declared) = (list(cx)?, cx.attr::<i64>("num_elements")?);
        let len = list.elements.len();
        ensure!(
            declared == -1 || declared == len as i64,
            "the list has {len} elements, but the node declares {declared}"
        );
        stack(list, cx.input(1), &list.elements)
    });
    r.pure(
        "TensorListGather",
        |cx| set_stacked(cx, cx.input(1).dims_of_rank::<1>()[0].clone(), dims_of::<2>(cx)),
        |cx| {
            let list = list(cx)?;
            let chosen = sizes(cx.input(1), "the indices")?.into_iter().map(|index| get(list, index));
            stack(list, cx.input(2), &chosen.collect::<Result<Vec<_>>>()?)
        },
    );
    r.pure("TensorListConcat TensorListConcatV2", concat_shape, concat);
}

/// `-1` is an unknown rank, and a negative size an unknown one.
fn partial_shape(tensor: &Tensor) -> Result<PartialShape> {
    match (tensor.rank(), &tensor.to_i64s()?[..]) {
        (0, [-1]) => Ok(PartialShape::UNKNOWN),
        (1, sizes) if sizes.iter().all(|&size| size >= -1) => Ok(PartialShape::from_signed(sizes)),
        _ => bail!("an element shape must be a vector of sizes or -1, but is {tensor:?}"),
    }
}

fn empty(cx: &Cpu, shape_input: usize) -> Result<TensorList> {
    let element_shape = partial_shape(cx.input(shape_input))?;
    Ok(TensorList { dtype: cx.attr("element_dtype")?, element_shape, max_len: None, elements: Vec::new() })
}

fn wrap(list: TensorList) -> Result<Outputs> {
    one(Tensor::variant(Arc::new(list)))
}

fn as_list<'a>(cx: &Cpu, object: Option<&'a TensorList>) -> Result<&'a TensorList> {
    let list = object.ok_or_else(|| error!("the input is not a tensor list"))?;
    let dtype = cx.node.optional_attr("element_dtype")?.unwrap_or(list.dtype);
    ensure!(list.dtype == dtype, "the list holds {}, not {dtype}", list.dtype);
    Ok(list)
}

fn list<'a>(cx: &'a Cpu) -> Result<&'a TensorList> {
    as_list(cx, cx.input(0).handle())
}

/// The first input for changing: a copy, unless nothing else holds it.
fn take(cx: &mut Cpu) -> Result<TensorList> {
    list(cx)?;
    let shared = cx.handle::<TensorList>(0)?;
    drop(cx.take(0));
    Ok(Arc::unwrap_or_clone(shared))
}

fn get(list: &TensorList, index: usize) -> Result<Option<Tensor>> {
    list.elements
        .get(index)
        .cloned()
        .ok_or_else(|| error!("cannot read index {index} of a list of {}", list.elements.len()))
}

fn set(list: &mut TensorList, index: usize, value: Tensor) -> Result<()> {
    let (shape, len) = (&list.element_shape, list.elements.len());
    ensure!(shape.admits(value.shape()), "the value has shape {}, but the elements have shape {shape}", value.shape());
    resize(&mut list.elements, len.max(index + 1))?;
    list.elements[index] = Some(value);
    Ok(())
}

fn push(list: &mut TensorList, value: Tensor) -> Result<()> {
    let len = list.elements.len();
    ensure!(list.max_len.is_none_or(|max_len| len < max_len), "the list is full with {len} elements");
    set(list, len, value)
}

fn scatter(cx: &mut Cpu) -> Result<Outputs> {
    let mut list = empty(cx, 2)?;
    let len = cx.inputs().get(3).map_or(Ok(-1), |len| scalar_int(len, "the size"))?;
    ensure!(len >= -1, "the size is {len}, but must be at least -1");
    resize(&mut list.elements, len.max(0) as usize)?;
    for (index, row) in elements::scattered(cx.input(0), cx.input(1))? {
        ensure!(len == -1 || index < len as usize, "cannot set index {index} of a list of {len}");
        set(&mut list, index, row)?;
    }
    wrap(list)
}

fn push_to_each(cx: &mut Cpu) -> Result<Outputs> {
    let ([count], rows) = (cx.input(0).dims()?, elements::unstack(cx.input(1))?);
    ensure!(rows.len() == count, "there are {count} lists for a value of shape {}", cx.input(1).shape());
    let pushed = cx.input(0).as_slice::<Opaque>()?.iter().zip(rows).map(|(object, row)| {
        let mut list = as_list(cx, object.get())?.clone();
        push(&mut list, row)?;
        Ok(Opaque::new(Arc::new(list)))
    });
    one(Tensor::vector(pushed.collect::<Result<_>>()?))
}

fn join_lists(cx: &mut Cpu) -> Result<Outputs> {
    let [a, b] = cx.args();
    ensure!(a.shape() == b.shape(), "the tensors of lists have shapes {} and {}", a.shape(), b.shape());
    let joined = a.as_slice::<Opaque>()?.iter().zip(b.as_slice::<Opaque>()?).map(|(a, b)| {
        let (mut a, b) = (as_list(cx, a.get())?.clone(), as_list(cx, b.get())?);
        ensure!(
            a.element_shape == b.element_shape,
            "the element shapes {} and {} differ",
            a.element_shape,
            b.element_shape
        );
        a.elements.extend_from_slice(&b.elements);
        Ok(Opaque::new(Arc::new(a)))
    });
    one(Tensor::from_vec(a.shape(), joined.collect::<Result<_>>()?)?)
}

/// The shape of an element, from the list's own, from the op's input, and failing those from `elements`.
fn common_shape(list: &TensorList, given: &Tensor, elements: &[Option<Tensor>]) -> Result<Shape> {
    let mut shape = merged(&list.element_shape, &partial_shape(given)?)?;
    if shape.known().is_none() {
        shape = elements.iter().flatten().try_fold(shape, |shape, element| merged(&shape, &element.shape().into()))?;
    }
    shape.known().ok_or_else(|| error!("no element is set, and their shape is only known as {shape}"))
}

fn stack(list: &TensorList, given_shape: &Tensor, elements: &[Option<Tensor>]) -> Result<Outputs> {
    let shape = common_shape(list, given_shape, elements)?;
    let zeros = elements.iter().any(Option::is_none).then(|| Tensor::zeros(list.dtype, &shape)).transpose()?;
    let parts: Vec<_> = elements.iter().filter_map(|element| element.as_ref().or(zeros.as_ref()).cloned()).collect();
    one(Tensor::stack(list.dtype, &shape, &parts)?)
}

fn concat(cx: &mut Cpu) -> Result<Outputs> {
    let list = list(cx)?;
    let given = cx.inputs().get(1).map_or_else(|| cx.attr("element_shape"), partial_shape)?;
    let leading = cx.inputs().get(2).map_or(Ok(Vec::new()), |lengths| sizes(lengths, "the leading sizes"))?;
    let set = || list.elements.iter().flatten();
    let rest = merged(&tail(&given)?, &tail(&list.element_shape)?)?;
    let rest = set().try_fold(rest, |rest, element| merged(&rest, &tail(&element.shape().into())?))?;
    let rest = rest
        .known()
        .ok_or_else(|| error!("no element is set, and their shape after the first axis is only known as {rest}"))?;

    // The length of an element that was never set: the declared one, the one given for it, or that of all others.
    let declared = [&given, &list.element_shape].into_iter().find_map(|shape| shape.dims()?[0]);
    let common =
        set().next().map(|first| first.shape()[0]).filter(|&length| set().all(|other| other.shape()[0] == length));
    let parts = list.elements.iter().enumerate().map(|(index, element)| match element {
        Some(element) => Ok(element.clone()),
        None => {
            let length = declared.or(leading.get(index).copied()).or(common);
            let mut shape = rest.clone();
            shape.insert(0, length.ok_or_else(|| error!("element {index} is not set, and its length is unknown"))?);
            Tensor::zeros(list.dtype, shape)
        }
    });
    elements::concat(list.dtype, &rest, &parts.collect::<Result<Vec<_>>>()?)
}

/// A new list whose element shape is input `N`.
fn created_shape<const N: usize>(cx: &mut Infer) -> Result<()> {
    let mut element = Fact::unknown(cx.attr("element_dtype")?);
    element.shape = cx.input(N).as_shape();
    cx.outputs()[0].content = Some(Box::new(element));
    cx.set_shape(0, Vec::new())
}

fn changed_shape(cx: &mut Infer) -> Result<()> {
    cx.outputs()[0].content = cx.input(0).content.clone();
    cx.set_shape(0, Vec::new())
}

/// The shape of an element of the first input, or else the one that input `N` spells.
fn dims_of<const N: usize>(cx: &Infer) -> Option<Vec<Dim>> {
    element_dims(cx.input(0)).or_else(|| cx.input(N).as_shape())
}

fn pop_shape(cx: &mut Infer) -> Result<()> {
    cx.set_shape(1, dims_of::<1>(cx))?;
    changed_shape(cx)
}

fn stack_shape(cx: &mut Infer) -> Result<()> {
    set_stacked(cx, usize::try_from(cx.attr::<i64>("num_elements")?).ok().into(), dims_of::<1>(cx))
}

fn concat_shape(cx: &mut Infer) -> Result<()> {
    set_stacked(cx, Dim::unknown(), element_dims(cx.input(0)).and_then(|dims| Some(dims.get(1..)?.to_vec())))?;
    cx.set_shape(1, vec![Dim::unknown()])
}
