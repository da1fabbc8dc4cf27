//! The wire format to text.

use std::fmt::Write;

use bytes::Buf;
use prost::encoding::{WireType, decode_key, decode_varint};

use super::schema::{ENUMS, Field, Kind, MESSAGES};

/// `wire` is always prost's own encoding of the message, so it is well formed and has no unknown field.
pub(super) fn from_wire(wire: &[u8], message: usize) -> String {
    let mut out = String::new();
    fields(wire, message, 0, &mut out).expect("prost encodes the messages that the schema describes");
    out
}

fn fields(mut wire: &[u8], message: usize, indent: usize, out: &mut String) -> Option<()> {
    while !wire.is_empty() {
        let (number, wire_type) = decode_key(&mut wire).ok()?;
        let field = MESSAGES[message].fields.iter().find(|field| field.number == number)?;
        if wire_type != WireType::LengthDelimited {
            scalar(field, &mut wire, indent, out)?;
            continue;
        }
        let length = decode_varint(&mut wire).ok()?;
        let mut content = wire.split_off(..length as usize)?;
        match field.kind {
            Kind::Message(inner) => {
                writeln!(out, "{:indent$}{} {{", "", field.name).ok()?;
                fields(content, inner, indent + 2, out)?;
                writeln!(out, "{:indent$}}}", "").ok()?;
            }
            Kind::String | Kind::Bytes => {
                write!(out, "{:indent$}{}: ", "", field.name).ok()?;
                quoted(content, out);
            }
            _ => {
                while !content.is_empty() {
                    scalar(field, &mut content, indent, out)?;
                }
            }
        }
    }
    Some(())
}

fn scalar(field: &Field, wire: &mut &[u8], indent: usize, out: &mut String) -> Option<()> {
    let value = match field.kind {
        Kind::Double => format!("{:?}", wire.try_get_f64_le().ok()?).to_lowercase(),
        Kind::Float => format!("{:?}", wire.try_get_f32_le().ok()?).to_lowercase(),
        Kind::Fixed32 => wire.try_get_u32_le().ok()?.to_string(),
        Kind::Bool => (decode_varint(wire).ok()? != 0).to_string(),
        Kind::Uint32 | Kind::Uint64 => decode_varint(wire).ok()?.to_string(),
        Kind::Enum(index) => {
            let number = decode_varint(wire).ok()? as i32;
            let named = ENUMS[index].iter().find(|value| value.1 == number);
            named.map_or_else(|| number.to_string(), |value| value.0.into())
        }
        _ => (decode_varint(wire).ok()? as i64).to_string(),
    };
    writeln!(out, "{:indent$}{}: {value}", "", field.name).ok()
}

fn quoted(bytes: &[u8], out: &mut String) {
    out.push('"');
    for &byte in bytes {
        match byte {
            b'\n' => out.push_str("\\n"),
            b'\r' => out.push_str("\\r"),
            b'\t' => out.push_str("\\t"),
            b'"' | b'\'' | b'\\' => out.extend(['\\', byte.into()]),
            b' '..=b'~' => out.push(byte.into()),
            _ => {
                out.push('\\');
                out.extend([byte >> 6, byte >> 3 & 7, byte & 7].map(|digit| char::from(b'0' + digit)));
            }
        }
    }
    out.push_str("\"\n");
}
