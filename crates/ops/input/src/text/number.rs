//! Reading numbers from text, with exactly the spellings that TensorFlow accepts.

use tensorferry_ops_api::prelude::*;

use crate::column::Column;
use crate::strings::{quoted, trim};

/// TensorFlow reads a float through a buffer of this size, and refuses longer text.
const MAX_FLOAT_LENGTH: usize = 31;

pub(super) fn register(r: &mut Registry) {
    r.pure("StringToNumber", shapes::like::<0>, |cx| {
        let mut numbers = Column::new(cx.attr("out_type")?)?;
        cx.input(0).as_slice()?.iter().try_for_each(|text| push_parsed(&mut numbers, text))?;
        one(numbers.into_tensor(cx.input(0).shape())?)
    });
}

fn integer<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(trim(text)).ok().filter(|digits| !digits.starts_with('+'))?.parse().ok()
}

fn float<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    if text.is_empty() || text.len() > MAX_FLOAT_LENGTH {
        return None;
    }
    let text = str::from_utf8(trim(text)).ok()?.to_ascii_lowercase();
    let (sign, magnitude) = text.split_at(usize::from(text.starts_with(['-', '+'])));
    match magnitude.strip_prefix("0x") {
        _ if text.is_empty() => "0".parse().ok(),
        _ if magnitude == "infinity" => None,
        Some(digits) if digits.starts_with('+') => None,
        Some(digits) => format!("{sign}{}", u128::from_str_radix(digits, 16).ok()?).parse().ok(),
        None => text.parse().ok(),
    }
}

/// Appends what `text` spells in the column's dtype.
pub(crate) fn push_parsed(column: &mut Column, text: &ByteString) -> Result<()> {
    let dtype = column.dtype();
    let parsed = match dtype {
        DType::I32 => integer::<i32>(text).map(|value| column.push_number(&value.to_le_bytes())),
        DType::I64 => integer::<i64>(text).map(|value| column.push_number(&value.to_le_bytes())),
        DType::F32 => float::<f32>(text).map(|value| column.push_number(&value.to_le_bytes())),
        DType::F64 => float::<f64>(text).map(|value| column.push_number(&value.to_le_bytes())),
        DType::String => {
            column.push_string(text.clone());
            return Ok(());
        }
        _ => bail!(Unimplemented, "reading text as {dtype} is unsupported"),
    };
    parsed.ok_or_else(|| error!("{} is not a valid {dtype}", quoted(text)))
}
