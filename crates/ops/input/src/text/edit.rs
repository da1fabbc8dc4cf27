//! Ops that look at one string at a time: lengths, substrings, case and base64.

use base64::Engine;
use base64::alphabet::URL_SAFE as WEB_ALPHABET;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD, URL_SAFE, URL_SAFE_NO_PAD};
use tensorferry_ops_api::prelude::*;

use crate::strings::{map_strings, quoted, trim};

pub(super) fn register(r: &mut Registry) {
    r.pure("StringLength", shapes::like::<0>, |cx| {
        let unit = Unit::of(cx)?;
        map_strings(cx.input(0), &mut |string| Ok(unit.starts(string).count() as i32))
    });
    r.pure("Substr", shapes::broadcast, substr);
    r.pure("StringStrip", shapes::like::<0>, |cx| {
        map_strings(cx.input(0), &mut |string| Ok(string.slice_ref(trim(string))))
    });
    r.pure("StringLower", shapes::like::<0>, |cx| change_case(cx, <[u8]>::to_ascii_lowercase, str::to_lowercase));
    r.pure("StringUpper", shapes::like::<0>, |cx| change_case(cx, <[u8]>::to_ascii_uppercase, str::to_uppercase));
    r.pure("EncodeBase64", shapes::like::<0>, |cx| {
        let engine = if cx.attr("pad")? { URL_SAFE } else { URL_SAFE_NO_PAD };
        map_strings(cx.input(0), &mut |string| Ok(ByteString::from(engine.encode(string))))
    });
    r.pure("DecodeBase64", shapes::like::<0>, |cx| map_strings(cx.input(0), &mut |text| decode_base64(text)));
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Byte,
    Character,
}

impl Unit {
    fn of(cx: &Cpu) -> Result<Self> {
        match cx.attr::<String>("unit")?.as_str() {
            "BYTE" => Ok(Self::Byte),
            "UTF8_CHAR" => Ok(Self::Character),
            other => bail!("the unit must be BYTE or UTF8_CHAR, but is {other:?}"),
        }
    }

    /// Where each unit starts. Like TensorFlow, it trusts the string to be valid UTF-8.
    fn starts(self, string: &[u8]) -> impl Iterator<Item = usize> {
        (0..string.len()).filter(move |&at| self == Self::Byte || string[at] & 0xc0 != 0x80)
    }
}

/// For each element of `to`, the element of `from` that broadcasting puts there.
fn broadcast_sources(from: &Shape, to: &Shape) -> impl Iterator<Item = usize> {
    let (strides, to_strides) = (from.strides(), to.strides());
    let (from, skipped) = (from.clone(), to.rank() - from.rank());
    (0..to.elements()).map(move |index| {
        (0..from.rank()).map(|axis| index / to_strides[skipped + axis] % from[axis] * strides[axis]).sum()
    })
}

fn substr(cx: &mut Cpu) -> Result<Outputs> {
    let [input, pos, len] = cx.args();
    ensure!(pos.shape() == len.shape(), "pos has shape {}, but len has shape {}", pos.shape(), len.shape());
    let (unit, shape) = (Unit::of(cx)?, input.shape().broadcast(pos.shape())?);
    let (strings, positions, lengths) = (input.as_slice::<ByteString>()?, pos.to_i64s()?, len.to_i64s()?);
    let mut parts = vec_with_capacity(shape.checked_elements()?)?;
    for (string, at) in broadcast_sources(input.shape(), &shape).zip(broadcast_sources(pos.shape(), &shape)) {
        let (string, position) = (&strings[string], positions[at]);
        let count = if unit == Unit::Byte { string.len() } else { unit.starts(string).count() } as i64;
        ensure!((-count..=count).contains(&position), "pos {position} is out of range for {}", quoted(string));
        let first = if position < 0 { position + count } else { position };
        let end = if lengths[at] < 0 { count } else { first.saturating_add(lengths[at]).min(count) };
        let offset = |index: i64| match unit {
            Unit::Byte => index as usize,
            Unit::Character => unit.starts(string).nth(index as usize).unwrap_or(string.len()),
        };
        parts.push(string.slice(offset(first)..offset(end)));
    }
    one(Tensor::from_vec(shape, parts)?)
}

fn change_case(cx: &Cpu, ascii: fn(&[u8]) -> Vec<u8>, unicode: fn(&str) -> String) -> Result<Outputs> {
    let encoding: String = cx.attr("encoding")?;
    ensure!(matches!(&*encoding, "" | "utf-8"), "the encoding must be \"\" or \"utf-8\", but is {encoding:?}");
    map_strings::<ByteString>(cx.input(0), &mut |string| {
        Ok(if encoding.is_empty() { ascii(string).into() } else { unicode(&String::from_utf8_lossy(string)).into() })
    })
}

/// The web-safe alphabet, with full padding or none.
pub(crate) fn decode_base64(text: &[u8]) -> Result<ByteString> {
    const ENGINE: GeneralPurpose = GeneralPurpose::new(&WEB_ALPHABET, NO_PAD.with_decode_allow_trailing_bits(true));
    let unpadded = text.strip_suffix(b"==").or(text.strip_suffix(b"=")).filter(|_| text.len().is_multiple_of(4));
    let bytes = ENGINE.decode(unpadded.unwrap_or(text));
    Ok(bytes.map_err(|cause| error!("{} is not web-safe base64: {cause}", quoted(text)))?.into())
}
