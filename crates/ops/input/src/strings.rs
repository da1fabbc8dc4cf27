//! Reading string tensors, and showing strings in messages.

use tensorferry_ops_api::prelude::*;

/// The value of an input that must be a scalar.
pub(crate) fn scalar<T: Element>(tensor: &Tensor, name: &str) -> Result<T> {
    ensure!(tensor.rank() == 0, "{name} must be a scalar, but has shape {}", tensor.shape());
    tensor.item()
}

/// The values of an input that must be a vector.
pub(crate) fn vector<'a, T: Element>(tensor: &'a Tensor, name: &str) -> Result<&'a [T]> {
    ensure!(tensor.rank() == 1, "{name} must be a vector, but has shape {}", tensor.shape());
    tensor.as_slice()
}

/// The result of an op that turns each string into one value.
pub(crate) fn map_strings<T: Element>(input: &Tensor, f: &mut dyn FnMut(&ByteString) -> Result<T>) -> Result<Outputs> {
    one(Tensor::from_vec(input.shape(), input.as_slice()?.iter().map(f).collect::<Result<_>>()?)?)
}

/// The start of a string, in quotes and with escapes.
pub(crate) fn quoted(bytes: &[u8]) -> String {
    const SHOWN: usize = 120;
    let more = if bytes.len() > SHOWN { "..." } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]))
}

/// C's `isspace`, which unlike Rust's test includes the vertical tab.
pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

pub(crate) fn trim(bytes: &[u8]) -> &[u8] {
    let start = bytes.iter().position(|&byte| !is_space(byte)).unwrap_or(bytes.len());
    let end = bytes.iter().rposition(|&byte| !is_space(byte)).map_or(start, |last| last + 1);
    &bytes[start..end]
}
