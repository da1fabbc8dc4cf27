//! Text to the wire format.

use prost::encoding::{encode_key, encode_varint};

use super::{
    MAX_NESTING, ParseError,
    schema::{ENUMS, Field, Kind, MESSAGES, Schema},
    token,
};

/// Fields of TensorFlow 2 that our messages leave out on purpose; skipping them is not worth a remark.
const LEFT_OUT: [&str; 4] = ["experimental_type", "experimental_full_type", "debug_info", "type_spec"];
const MAX_REMARKS: usize = 5;
/// A length is not known until its content is parsed, so it gets a varint padded to this many bytes.
const LENGTH_BYTES: usize = 5;

pub(super) fn to_wire(text: &[u8], message: usize) -> Result<(Vec<u8>, Vec<ParseError>), ParseError> {
    let text = without_bom(text);
    let mut parser = Parser { text, rest: token::skip_blank(text), wire: Vec::new(), skipped: Vec::new() };
    parser.fields(Some(&MESSAGES[message]), None, 0)?;
    Ok((parser.wire, parser.skipped))
}

pub(super) fn first_field(text: &[u8]) -> Option<&str> {
    let (rest, name) = token::word(token::skip_blank(without_bom(text))).ok()?;
    matches!(token::skip_blank(rest).first(), Some(b':' | b'{' | b'<')).then_some(name)
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

struct Parser<'a> {
    text: &'a [u8],
    /// The unread input, which always starts at a token or is empty.
    rest: &'a [u8],
    wire: Vec<u8>,
    skipped: Vec<ParseError>,
}

impl<'a> Parser<'a> {
    /// Fields up to `close`, or to the end of the text. With no schema they are checked and dropped.
    fn fields(&mut self, schema: Option<&Schema>, close: Option<u8>, depth: usize) -> Result<(), ParseError> {
        loop {
            match close {
                None if self.rest.is_empty() => return Ok(()),
                Some(close) if self.eat(close) => return Ok(()),
                Some(close) if self.rest.is_empty() => return Err(self.expected(&format!("'{}'", char::from(close)))),
                _ => {}
            }
            let field = self.field_name(schema)?;
            self.eat(b':');
            let start = self.rest;
            if self.eat(b'[') {
                if let Some(field) = field.filter(|field| !field.repeated) {
                    return Err(self.at(start, format!("'{}' takes one value, not a list", field.name)));
                }
                while !self.eat(b']') {
                    self.value(field, depth)?;
                    if !self.eat(b',') && self.rest.first() != Some(&b']') {
                        return Err(self.expected("',' or ']'"));
                    }
                }
            } else {
                self.value(field, depth)?;
            }
            let _ = self.eat(b',') || self.eat(b';');
        }
    }

    fn field_name(&mut self, schema: Option<&Schema>) -> Result<Option<&'static Field>, ParseError> {
        if let Ok((rest, _)) = token::bracketed_name(self.rest) {
            self.advance(rest);
            return Ok(None);
        }
        let start = self.rest;
        let name = self.word("a field name")?;
        let Some(schema) = schema.filter(|schema| !schema.fields.is_empty()) else { return Ok(None) };
        let field = schema.fields.iter().find(|field| field.name == name);
        if field.is_none() && self.skipped.len() < MAX_REMARKS && !LEFT_OUT.contains(&name) {
            self.skipped.push(self.at(start, format!("{} has no field '{name}'", schema.name)));
        }
        Ok(field)
    }

    fn value(&mut self, field: Option<&Field>, depth: usize) -> Result<(), ParseError> {
        let Some(field) = field else { return self.skip_value(depth) };
        encode_key(field.number, field.kind.wire_type(), &mut self.wire);
        if !matches!(field.kind, Kind::Message(_) | Kind::String | Kind::Bytes) {
            return self.scalar(field);
        }
        let (start, content) = (self.rest, self.wire.len() + LENGTH_BYTES);
        self.wire.resize(content, 0);
        match field.kind {
            Kind::Message(index) => self.message(Some(&MESSAGES[index]), depth)?,
            _ => self.strings()?,
        }
        if field.kind == Kind::String && str::from_utf8(&self.wire[content..]).is_err() {
            return Err(self.at(start, format!("the value of '{}' is not UTF-8; save the file as UTF-8", field.name)));
        }
        let length = (self.wire.len() - content) as u64;
        for (i, byte) in self.wire[content - LENGTH_BYTES..content].iter_mut().enumerate() {
            *byte = (length >> (7 * i)) as u8 & 0x7f | if i + 1 < LENGTH_BYTES { 0x80 } else { 0 };
        }
        Ok(())
    }

    fn skip_value(&mut self, depth: usize) -> Result<(), ParseError> {
        let written = self.wire.len();
        match self.rest.first() {
            Some(b'{' | b'<') => self.message(None, depth)?,
            Some(b'"' | b'\'') => self.strings()?,
            _ => drop(self.word("a value")?),
        }
        self.wire.truncate(written);
        Ok(())
    }

    fn message(&mut self, schema: Option<&Schema>, depth: usize) -> Result<(), ParseError> {
        if depth >= MAX_NESTING {
            return Err(self.at(self.rest, format!("messages nest more than {MAX_NESTING} deep")));
        }
        let close = match self.rest.first() {
            Some(b'{') => b'}',
            Some(b'<') => b'>',
            _ => return Err(self.expected("'{'")),
        };
        self.advance(&self.rest[1..]);
        self.fields(schema, Some(close), depth + 1)
    }

    /// One or more adjacent string literals.
    fn strings(&mut self) -> Result<(), ParseError> {
        let at_string = |rest: &[u8]| matches!(rest.first(), Some(b'"' | b'\''));
        if !at_string(self.rest) {
            return Err(self.expected("a quoted string"));
        }
        while at_string(self.rest) {
            let rest = token::string(self.rest, &mut self.wire).map_err(|(at, fault)| self.at(at, fault.into()))?;
            self.advance(rest);
        }
        Ok(())
    }

    fn scalar(&mut self, field: &Field) -> Result<(), ParseError> {
        let start = self.rest;
        let word = self.word("a value")?;
        encode_scalar(field.kind, word, &mut self.wire)
            .ok_or_else(|| self.at(start, format!("'{word}' is not a valid value for '{}'", field.name)))
    }

    fn word(&mut self, what: &str) -> Result<&'a str, ParseError> {
        let (rest, word) = token::word(self.rest).map_err(|_| self.expected(what))?;
        self.advance(rest);
        Ok(word)
    }

    fn eat(&mut self, mark: u8) -> bool {
        let found = self.rest.first() == Some(&mark);
        if found {
            self.advance(&self.rest[1..]);
        }
        found
    }

    fn advance(&mut self, rest: &'a [u8]) {
        self.rest = token::skip_blank(rest);
    }

    fn expected(&self, what: &str) -> ParseError {
        let found = match String::from_utf8_lossy(&self.rest[..self.rest.len().min(24)]).lines().next() {
            Some(start) => format!("{start:?}"),
            None => "the end of the text".into(),
        };
        self.at(self.rest, format!("expected {what}, found {found}"))
    }

    fn at(&self, rest: &[u8], message: String) -> ParseError {
        let before = &self.text[..self.text.len() - rest.len()];
        let line_start = before.iter().rposition(|&c| c == b'\n').map_or(0, |at| at + 1);
        ParseError {
            line: before.iter().filter(|&&c| c == b'\n').count() + 1,
            column: String::from_utf8_lossy(&before[line_start..]).chars().count() + 1,
            message,
        }
    }
}

fn encode_scalar(kind: Kind, word: &str, wire: &mut Vec<u8>) -> Option<()> {
    let int32 = || i32::try_from(token::integer(word)?).ok();
    let uint32 = || u32::try_from(token::integer(word)?).ok();
    match kind {
        Kind::Double => wire.extend(token::real::<f64>(word)?.to_le_bytes()),
        Kind::Float => wire.extend(token::real::<f32>(word)?.to_le_bytes()),
        Kind::Fixed32 => wire.extend(uint32()?.to_le_bytes()),
        Kind::Int32 => encode_varint(int32()? as u64, wire),
        Kind::Uint32 => encode_varint(uint32()?.into(), wire),
        Kind::Int64 => encode_varint(i64::try_from(token::integer(word)?).ok()? as u64, wire),
        Kind::Uint64 => encode_varint(u64::try_from(token::integer(word)?).ok()?, wire),
        Kind::Bool => wire.push(match word {
            "true" | "True" | "t" | "1" => 1,
            "false" | "False" | "f" | "0" => 0,
            _ => return None,
        }),
        Kind::Enum(index) => {
            let named = ENUMS[index].iter().find(|(name, _)| *name == word).map(|&(_, number)| number);
            encode_varint(named.or_else(int32)? as u64, wire);
        }
        Kind::String | Kind::Bytes | Kind::Message(_) => return None,
    }
    Some(())
}
