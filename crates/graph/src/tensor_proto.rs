//! To and from `TensorProto`.

use bytes::Bytes;
use prost::encoding::decode_varint;
use tensorferry_proto::TensorProto;
use tensorferry_tensor::{
    ByteString, Complex32, Complex64, DType, Opaque, Result, Shape, Storage, Tensor, bail, ensure, error,
    vec_with_capacity,
};

use crate::PartialShape;

/// A short constant repeats its last value, so a few bytes can declare any size. A whole message is at most 2 GiB.
const MAX_EXPANDED_BYTES: usize = 4 << 30;

pub fn tensor_from_proto(proto: &TensorProto) -> Result<Tensor> {
    let dtype =
        DType::from_number(proto.dtype).ok_or_else(|| error!(Unimplemented, "unknown dtype {}", proto.dtype))?;
    let sizes: Vec<i64> = proto.tensor_shape.iter().flat_map(|shape| &shape.dim).map(|dim| dim.size).collect();
    let shape = Shape::from_signed(&sizes)?;
    if !proto.tensor_content.is_empty() {
        return match dtype {
            DType::String => packed_strings(shape, proto.tensor_content.clone()),
            _ => Tensor::from_bytes(dtype, shape, proto.tensor_content.clone()),
        };
    }
    let ints = || proto.int_val.iter().copied();
    match dtype.representation() {
        DType::F32 => expand(dtype, shape, proto.float_val.iter().copied()),
        DType::F64 => expand(dtype, shape, proto.double_val.iter().copied()),
        DType::I32 => expand(dtype, shape, ints()),
        DType::I16 | DType::U16 => expand(dtype, shape, ints().map(|value| value as u16)),
        DType::I8 | DType::U8 => expand(dtype, shape, ints().map(|value| value as u8)),
        DType::I64 => expand(dtype, shape, proto.int64_val.iter().copied()),
        DType::U32 => expand(dtype, shape, proto.uint32_val.iter().copied()),
        DType::U64 => expand(dtype, shape, proto.uint64_val.iter().copied()),
        DType::Bool => expand(dtype, shape, proto.bool_val.iter().copied()),
        DType::F16 | DType::BF16 => expand(dtype, shape, proto.half_val.iter().map(|&bits| bits as u16)),
        DType::C64 => expand(dtype, shape, proto.scomplex_val.chunks_exact(2).map(|z| Complex32::new(z[0], z[1]))),
        DType::C128 => expand(dtype, shape, proto.dcomplex_val.chunks_exact(2).map(|z| Complex64::new(z[0], z[1]))),
        DType::String => expand(dtype, shape, proto.string_val.iter().cloned()),
        _ if shape.elements() == 0 => Tensor::from_raw::<Opaque>(dtype, shape, Vec::new()),
        _ => bail!(Unimplemented, "a constant of dtype {dtype} is unsupported"),
    }
}

/// Repeats the last value to fill the shape; no value at all means zeros.
fn expand<T: Storage>(dtype: DType, shape: Shape, given: impl ExactSizeIterator<Item = T>) -> Result<Tensor> {
    let count = shape.elements();
    let fits = count <= given.len() || count.saturating_mul(size_of::<T>()) <= MAX_EXPANDED_BYTES;
    ensure!(fits, ResourceExhausted, "a {dtype} constant of shape {shape} is above the limit of 4 GiB");
    if given.len() == 0 {
        return Tensor::zeros(dtype, shape);
    }
    let mut values = vec_with_capacity(count)?;
    values.extend(given.take(count));
    values.resize(count, values.last().cloned().unwrap_or_default());
    Tensor::from_raw(dtype, shape, values)
}

/// All the lengths as varints, then all the bytes.
fn packed_strings(shape: Shape, mut content: Bytes) -> Result<Tensor> {
    let truncated = || error!(DataLoss, "the content of a string tensor of shape {shape} is cut short");
    let lengths = (0..shape.elements()).map(|_| decode_varint(&mut content).map_err(|_| truncated()));
    let mut strings = Vec::new();
    for length in lengths.collect::<Result<Vec<_>>>()? {
        let length = usize::try_from(length).ok().filter(|&length| length <= content.len());
        strings.push(content.split_to(length.ok_or_else(truncated)?));
    }
    Tensor::from_vec(shape, strings)
}

/// Lets a message share a tensor's bytes.
struct Content(Tensor);

impl AsRef<[u8]> for Content {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes().unwrap_or_default()
    }
}

pub fn tensor_to_proto(tensor: &Tensor) -> Result<TensorProto> {
    let mut proto = TensorProto {
        dtype: tensor.dtype().number(),
        tensor_shape: Some((&PartialShape::from(tensor.shape())).into()),
        ..TensorProto::default()
    };
    match tensor.dtype() {
        DType::String => proto.string_val = tensor.as_slice::<ByteString>()?.to_vec(),
        dtype if dtype.is_opaque() => bail!(Unimplemented, "a {dtype} tensor cannot be serialized"),
        _ => proto.tensor_content = Bytes::from_owner(Content(tensor.clone())),
    }
    Ok(proto)
}
