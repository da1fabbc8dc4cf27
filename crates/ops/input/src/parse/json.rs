//! `tf.Example` from protobuf's JSON form. The bytes equal TensorFlow's: fields in the order of the text, and
//! lists not packed, which is why the message types are not used.

use prost::encoding::{bytes, float, int64};
use serde_json::{Map, Value as Json};
use tensorferry_ops_api::prelude::*;

use crate::strings::{map_strings, quoted};
use crate::text::edit::decode_base64;

pub(super) fn register(r: &mut Registry) {
    r.pure("DecodeJSONExample", shapes::like::<0>, |cx| {
        map_strings(cx.input(0), &mut |text| {
            let json = serde_json::from_slice(text).map_err(|cause| error!("{cause}"));
            let encoded = json.and_then(|json| example(&json));
            encoded.map(ByteString::from).context(|| format!("{} is not an Example in JSON", quoted(text)))
        })
    });
}

fn object(json: &Json) -> Result<&Map<String, Json>> {
    json.as_object().ok_or_else(|| error!("expected an object, but found {json}"))
}

/// Appends one member of an object, and says whether it knows the name.
type Field<'a> = &'a dyn Fn(&str, &Json, &mut Vec<u8>) -> Result<bool>;

fn message(json: &Json, field: Field) -> Result<Vec<u8>> {
    let mut encoded = Vec::new();
    for (name, value) in object(json)?.iter().filter(|(_, value)| !value.is_null()) {
        ensure!(field(name, value, &mut encoded)?, "there is no field {name:?}");
    }
    Ok(encoded)
}

fn example(json: &Json) -> Result<Vec<u8>> {
    message(json, &|name, value, out| {
        if name == "features" {
            bytes::encode(1, &features(value)?, out);
        }
        Ok(name == "features")
    })
}

fn features(json: &Json) -> Result<Vec<u8>> {
    message(json, &|name, map, out| {
        if name != "feature" {
            return Ok(false);
        }
        for (key, value) in object(map)? {
            let mut entry = Vec::new();
            bytes::encode(1, &key.clone().into_bytes(), &mut entry);
            bytes::encode(2, &feature(value).context(|| format!("feature {key:?} is invalid"))?, &mut entry);
            bytes::encode(1, &entry, out);
        }
        Ok(true)
    })
}

type Item = fn(&str, &mut Vec<u8>) -> Option<()>;

fn feature(json: &Json) -> Result<Vec<u8>> {
    message(json, &|name, value, out| {
        let (tag, item): (u32, Item) = match name {
            "bytesList" | "bytes_list" => (1, |text, out| {
                let web_safe = text.replace('+', "-").replace('/', "_");
                decode_base64(web_safe.as_bytes()).ok().map(|value| bytes::encode(1, &value, out))
            }),
            "floatList" | "float_list" => {
                (2, |text, out| text.parse::<f64>().ok().map(|value| float::encode(1, &(value as f32), out)))
            }
            "int64List" | "int64_list" => (3, |text, out| {
                let digits = text.strip_suffix(".0").unwrap_or(text);
                digits.parse().ok().map(|value| int64::encode(1, &value, out))
            }),
            _ => return Ok(false),
        };
        bytes::encode(tag, &list(value, name, item)?, out);
        Ok(true)
    })
}

fn list(json: &Json, kind: &str, item: Item) -> Result<Vec<u8>> {
    message(json, &|name, values, out| {
        if name != "value" {
            return Ok(false);
        }
        for value in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            item(&text, out).ok_or_else(|| error!("{value} cannot be in a {kind}"))?;
        }
        Ok(true)
    })
}
