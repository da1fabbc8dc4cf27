//! The protobuf text format: `.pbtxt` graphs and the `checkpoint` state file.
//!
//! Text is translated to and from the wire format by tables of field names, so one parser serves every message.
//!
//! ```
//! use tensorferry_proto::{GraphDef, text};
//!
//! let graph: GraphDef = text::parse(r#"node { name: "x" op: "Placeholder" }"#)?;
//! assert_eq!(text::print(&graph), "node {\n  name: \"x\"\n  op: \"Placeholder\"\n}\n");
//! # Ok::<(), text::ParseError>(())
//! ```

mod parser;
mod printer;
mod schema;
#[cfg(test)]
mod tests;
mod token;

use std::fmt;

use crate::{Bytes, Message};

/// How deep messages may nest, in text as on the wire. Real graphs stay below ten.
pub const MAX_NESTING: usize = 100;

/// A message that has a text form: every top-level message of this crate.
pub trait TextMessage: Message + Default {
    #[doc(hidden)]
    const SCHEMA: usize;
}

/// A fault in a text, or a remark about it, with its place. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}, column {}: {}", self.line, self.column, self.message)
    }
}

impl std::error::Error for ParseError {}

/// Parses a message. Fields that this crate does not know are skipped, since newer TensorFlow keeps adding them.
pub fn parse<M: TextMessage>(text: impl AsRef<[u8]>) -> Result<M, ParseError> {
    parse_with_skipped(text.as_ref()).map(|(message, _)| message)
}

/// As [`parse`], and also says where the first few unknown fields are, because one of them may be a typing mistake.
pub fn parse_with_skipped<M: TextMessage>(text: &[u8]) -> Result<(M, Vec<ParseError>), ParseError> {
    let (wire, skipped) = parser::to_wire(text, M::SCHEMA)?;
    let message =
        M::decode(Bytes::from(wire)).map_err(|error| ParseError { line: 1, column: 1, message: error.to_string() })?;
    Ok((message, skipped))
}

/// Whether the text starts with a field of `M`. Tells the kinds of text file apart without parsing them.
pub fn starts_like<M: TextMessage>(text: &[u8]) -> bool {
    parser::first_field(text).is_some_and(|name| schema::MESSAGES[M::SCHEMA].fields.iter().any(|f| f.name == name))
}

/// Writes a message the way TensorFlow does: a field a line, and ASCII only.
pub fn print<M: TextMessage>(message: &M) -> String {
    printer::from_wire(&message.encode_to_vec(), M::SCHEMA)
}
