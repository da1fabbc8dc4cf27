//! Strings as plain bytes: raw numbers, compressed data and serialized tensors.

use std::io::Read;

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use tensorferry_formats::tfrecord::Compression;
use tensorferry_graph::{tensor_from_proto, tensor_to_proto};
use tensorferry_ops_api::prelude::*;
use tensorferry_proto::{Message, TensorProto};

use crate::strings::{map_strings, scalar};

/// TensorFlow's messages, and so the strings that a graph passes around, end at 2 GiB.
const MAX_INFLATED: u64 = 2 << 30;

pub(super) fn register(r: &mut Registry) {
    r.pure("DecodeRaw DecodePaddedRaw", infer_raw, decode_raw);
    r.pure("DecodeCompressed", shapes::like::<0>, |cx| {
        let compression = Compression::from_name(&cx.attr::<ByteString>("compression_type")?)?;
        map_strings(cx.input(0), &mut |string| inflate(compression, string))
    });
    r.pure("SerializeTensor", shapes::scalar, |cx| one(Tensor::string(tensor_to_proto(cx.input(0))?.encode_to_vec())));
    r.pure("ParseTensor", shapes::unknown, |cx| {
        let proto = TensorProto::decode(scalar::<ByteString>(cx.input(0), "serialized")?);
        let tensor = tensor_from_proto(&proto.map_err(|cause| error!("it is not a serialized tensor: {cause}"))?)?;
        let wanted: DType = cx.attr("out_type")?;
        ensure!(tensor.dtype() == wanted, "the serialized tensor is {}, but out_type is {wanted}", tensor.dtype());
        one(tensor)
    });
}

fn inflate(compression: Compression, string: &ByteString) -> Result<ByteString> {
    let mut inflated = Vec::new();
    let stream: Box<dyn Read> = match compression {
        Compression::Gzip => Box::new(MultiGzDecoder::new(&string[..])),
        Compression::Zlib => Box::new(ZlibDecoder::new(&string[..])),
        _ => return Ok(string.clone()),
    };
    let read = stream.take(MAX_INFLATED).read_to_end(&mut inflated);
    let length = read.map_err(|cause| error!(DataLoss, "the data is not valid {compression:?}: {cause}"))?;
    ensure!((length as u64) < MAX_INFLATED, ResourceExhausted, "the data inflates to 2 GiB or more");
    Ok(inflated.into())
}

fn infer_raw(cx: &mut Infer) -> Result<()> {
    let length = cx.inputs().get(1).and_then(Fact::int).and_then(|length| usize::try_from(length).ok());
    let count = length.zip(cx.attr::<DType>("out_type")?.size()).map(|(length, size)| length / size);
    cx.set_shape(0, cx.input(0).dims().map(|dims| [dims, &[count.into()]].concat()))
}

fn decode_raw(cx: &mut Cpu) -> Result<Outputs> {
    let (strings, dtype) = (cx.input(0).as_slice::<ByteString>()?, cx.attr::<DType>("out_type")?);
    let size = dtype.size().ok_or_else(|| error!("out_type cannot be {dtype}"))?;
    let length = if let Some(fixed) = cx.inputs().get(1) {
        let fixed: i32 = scalar(fixed, "fixed_length")?;
        ensure!(fixed > 0, "fixed_length must be positive, but is {fixed}");
        fixed as usize
    } else {
        let length = strings.first().map_or(0, ByteString::len);
        if let Some(odd) = strings.iter().position(|string| string.len() != length) {
            bail!(
                "the strings must have one length, but the first has {length} bytes and string {odd} has {}",
                strings[odd].len()
            );
        }
        length
    };
    ensure!(length.is_multiple_of(size), "{length} bytes are not a whole count of {dtype} values");
    let mut bytes = filled_vec(length.saturating_mul(strings.len()), 0)?;
    for (row, string) in bytes.chunks_mut(length.max(1)).zip(strings) {
        let kept = length.min(string.len());
        row[..kept].copy_from_slice(&string[..kept]);
    }
    if !cx.attr::<bool>("little_endian")? {
        bytes.chunks_mut(if dtype.is_complex() { size / 2 } else { size }).for_each(<[u8]>::reverse);
    }
    one(Tensor::from_bytes(dtype, [&cx.input(0).shape()[..], &[length / size]].concat(), bytes.into())?)
}
