//! Field names and types of every message, as the build script tabulates them.

use super::TextMessage;

pub(super) struct Schema {
    pub name: &'static str,
    pub fields: &'static [Field],
}

pub(super) struct Field {
    pub name: &'static str,
    pub number: u32,
    pub kind: Kind,
    pub repeated: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Double,
    Float,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Fixed32,
    Bool,
    String,
    Bytes,
    /// An index into `ENUMS`.
    Enum(usize),
    /// An index into `MESSAGES`.
    Message(usize),
}

impl Kind {
    pub fn wire_type(self) -> prost::encoding::WireType {
        use prost::encoding::WireType;
        match self {
            Kind::Double => WireType::SixtyFourBit,
            Kind::Float | Kind::Fixed32 => WireType::ThirtyTwoBit,
            Kind::String | Kind::Bytes | Kind::Message(_) => WireType::LengthDelimited,
            _ => WireType::Varint,
        }
    }
}

include!(concat!(env!("OUT_DIR"), "/schema.rs"));
