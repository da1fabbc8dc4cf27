//! Sparse tensors as strings, variants or handles, which can pass through queues and be batched.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tensorferry_cpu::Pool;
use tensorferry_graph::{tensor_from_proto, tensor_to_proto};
use tensorferry_ops_api::prelude::*;
use tensorferry_proto::{Message, TensorProto};

use super::{Indices, Sparse, infer_any, pick};
use crate::concat::concat;
use crate::inputs::coordinates;

pub(super) fn register(r: &mut Registry) {
    r.pure("SerializeSparse", |cx| cx.set_shape(0, vec![3i64.into()]), serialize);
    r.pure("SerializeManySparse", |cx| cx.set_shape(0, vec![Dim::unknown(), 3i64.into()]), serialize_many);
    r.pure("DeserializeSparse DeserializeManySparse", infer_any, deserialize);
    r.with_effects("AddSparseToTensorsMap", Effects::WRITES, shapes::scalar, |cx| {
        one(Store::add(cx, vec![Sparse::at(cx, 0)?])?.reshape([])?)
    });
    let infer_handles = |cx: &mut Infer| cx.set_shape(0, vec![Dim::unknown()]);
    r.with_effects("AddManySparseToTensorsMap", Effects::WRITES, infer_handles, |cx| {
        one(Store::add(cx, unbatch(Sparse::at(cx, 0)?)?)?)
    });
    r.with_effects("TakeManySparseFromTensorsMap", Effects::WRITES, infer_any, Store::take);
}

/// One sparse tensor for each row.
fn unbatch(x: Sparse) -> Result<Vec<Sparse>> {
    ensure!(x.rank() > 1, "a batch of sparse tensors must have rank 2 or more, but has shape {:?}", x.shape);
    x.check_bounds()?;
    x.check_order()?;
    let mut rows = filled_vec(x.shape[0] as usize, (Indices::empty(x.rank() - 1), Vec::new()))?;
    for (entry, index) in x.indices.iter().enumerate() {
        let (indices, entries) = &mut rows[index[0] as usize];
        indices.push(index[1..].iter().copied());
        entries.push(entry);
    }
    let row = |(indices, entries): (Indices, Vec<usize>)| {
        Ok(Sparse { indices, values: pick(&x.values, &entries)?, shape: x.shape[1..].to_vec() })
    };
    rows.into_iter().map(row).collect()
}

/// Joins sparse tensors under the new leading axes `outer`. Each other axis gets the largest of its sizes.
fn batch(parts: Vec<Sparse>, outer: &[usize], dtype: DType) -> Result<Outputs> {
    let Some(first) = parts.first() else { bail!("there must be at least one sparse tensor") };
    let mut inner = first.shape.clone();
    let mut indices = Indices::empty(outer.len() + inner.len());
    for (at, part) in parts.iter().enumerate() {
        ensure!(part.values.dtype() == dtype, "sparse tensor {at} is {}, not {dtype}", part.values.dtype());
        ensure!(part.rank() == inner.len(), "cannot batch sparse shapes {:?} and {:?}", first.shape, part.shape);
        inner.iter_mut().zip(&part.shape).for_each(|(size, &theirs)| *size = theirs.max(*size));
        let prefix = coordinates(at, outer).to_signed();
        part.indices.iter().for_each(|index| indices.push(prefix.iter().chain(index).copied()));
    }
    let values: Vec<Tensor> = parts.into_iter().map(|part| part.values).collect();
    let shape = [Shape::from(outer).to_signed(), inner].concat();
    Sparse { indices, values: concat(&values, 0, Pool::serial())?, shape }.outputs()
}

/// Three elements for each sparse tensor: a `TensorProto` in a string, or a tensor in a variant.
fn encode(cx: &Cpu, tensors: Vec<Sparse>) -> Result<Tensor> {
    let shape = [tensors.len(), 3];
    let parts = tensors.into_iter().map(Sparse::parts).collect::<Result<Vec<_>>>()?.into_iter().flatten();
    if cx.attr::<DType>("out_type")? == DType::Variant {
        return Tensor::from_vec(shape, parts.map(|part| Opaque::new(Arc::new(part))).collect());
    }
    let string = |part: Tensor| Ok(ByteString::from(tensor_to_proto(&part)?.encode_to_vec()));
    Tensor::from_vec(shape, parts.map(string).collect::<Result<_>>()?)
}

fn decode(serialized: &Tensor, at: usize) -> Result<Tensor> {
    if serialized.dtype() == DType::Variant {
        let part = serialized.as_slice::<Opaque>()?[at].get::<Tensor>();
        return part.cloned().ok_or_else(|| error!("variant {at} is no part of a sparse tensor"));
    }
    let proto = TensorProto::decode(serialized.as_slice::<ByteString>()?[at].clone());
    tensor_from_proto(&proto.map_err(|cause| error!("string {at} is not a serialized tensor: {cause}"))?)
}

fn serialize(cx: &mut Cpu) -> Result<Outputs> {
    one(encode(cx, vec![Sparse::at(cx, 0)?])?.reshape([3])?)
}

fn serialize_many(cx: &mut Cpu) -> Result<Outputs> {
    one(encode(cx, unbatch(Sparse::at(cx, 0)?)?)?)
}

fn deserialize(cx: &mut Cpu) -> Result<Outputs> {
    let serialized = cx.input(0);
    let Some((3, outer)) = serialized.shape().split_last() else {
        bail!("the last axis of serialized sparse tensors must have size 3, but the shape is {}", serialized.shape());
    };
    let part = |at: usize| {
        let [indices, values, shape] = [0, 1, 2].map(|part| decode(serialized, 3 * at + part));
        Sparse::new(&indices?, &values?, &shape?)
    };
    batch((0..serialized.len() / 3).map(part).collect::<Result<_>>()?, outer, cx.attr("dtype")?)
}

/// Sparse tensors that wait under their handles to be taken.
#[derive(Default)]
struct Store {
    next: i64,
    tensors: HashMap<i64, Sparse>,
}

impl Store {
    fn of(cx: &Cpu) -> Result<Arc<Mutex<Self>>> {
        cx.shared_resource(|| Ok(Mutex::default()))
    }

    fn add(cx: &Cpu, tensors: Vec<Sparse>) -> Result<Tensor> {
        let store = Self::of(cx)?;
        let mut store = store.lock();
        let handles = store.next..store.next + tensors.len() as i64;
        store.next = handles.end;
        store.tensors.extend(handles.clone().zip(tensors));
        Ok(Tensor::vector(handles.collect()))
    }

    fn take(cx: &mut Cpu) -> Result<Outputs> {
        let (store, outer) = (Self::of(cx)?, cx.input(0).dims::<1>()?);
        let take =
            |handle| store.lock().tensors.remove(handle).ok_or_else(|| error!("no sparse tensor has handle {handle}"));
        batch(cx.input(0).as_slice::<i64>()?.iter().map(take).collect::<Result<_>>()?, &outer, cx.attr("dtype")?)
    }
}
