//! Between encoded strings and code points.

use tensorferry_ops_api::prelude::*;
use unicode_script::UnicodeScript;

use super::join::ragged_rows;
use crate::strings::{map_strings, quoted};

/// The ISO 15924 names of scripts, in the order of their numbers in ICU.
const SCRIPTS: &str = "\
    Zyyy Zinh Arab Armn Beng Bopo Cher Copt Cyrl Dsrt Deva Ethi Geor Goth Grek Gujr Guru Hani Hang Hebr Hira Knda \
    Kana Khmr Laoo Latn Mlym Mong Mymr Ogam Ital Orya Runr Sinh Syrc Taml Telu Thaa Thai Tibt Cans Yiii Tglg Hano \
    Buhd Tagb Brai Cprt Limb Linb Osma Shaw Tale Ugar Hrkt Bugi Glag Khar Sylo Talu Tfng Xpeo Bali Batk Blis Brah \
    Cham Cirt Cyrs Egyd Egyh Egyp Geok Hans Hant Hmng Hung Inds Java Kali Latf Latg Lepc Lina Mand Maya Mero Nkoo \
    Orkh Perm Phag Phnx Plrd Roro Sara Syre Syrj Syrn Teng Vaii Visp Xsux Zxxx Zzzz Cari Jpan Lana Lyci Lydi Olck \
    Rjng Saur Sgnw Sund Moon Mtei Armi Avst Cakm Kore Kthi Mani Phli Phlp Phlv Prti Samr Tavt Zmth Zsym Bamu Lisu \
    Nkgb Sarb Bass Dupl Elba Gran Kpel Loma Mend Merc Narb Nbat Palm Sind Wara Afak Jurc Mroo Nshu Shrd Sora Takr \
    Tang Wole Hluw Khoj Tirh Aghb Mahj Ahom Hatr Modi Mult Pauc Sidd Adlm Bhks Marc Newa Osge Hanb Jamo Zsye Gonm \
    Soyo Zanb Dogr Gong Maka Medf Rohg Sogd Sogo";
const UNKNOWN_SCRIPT: i32 = 103;

/// The encodings whose tables in `encoding_rs` were compared with ICU's.
const LEGACY_ENCODINGS: &str =
    "Shift_JIS EUC-JP EUC-KR GBK gb18030 Big5 windows-1250 windows-1251 windows-1252 KOI8-R ISO-8859-2 ISO-8859-15";

pub(super) fn register(r: &mut Registry) {
    r.pure("UnicodeDecode UnicodeDecodeWithOffsets", infer_decode, decode);
    r.pure("UnicodeEncode", infer_encode, encode);
    r.pure("UnicodeTranscode", shapes::like::<0>, transcode);
    r.pure("UnicodeScript", shapes::like::<0>, |cx| {
        one(Tensor::from_vec(cx.input(0).shape(), cx.input(0).as_slice()?.iter().copied().map(script).collect())?)
    });
}

fn script(code: i32) -> i32 {
    if !(0..=char::MAX as i32).contains(&code) {
        return -1;
    }
    let position = char::from_u32(code as u32).and_then(|character| SCRIPTS.find(character.script().short_name()));
    position.map_or(UNKNOWN_SCRIPT, |position| (position / "Zyyy ".len()) as i32)
}

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    /// One byte is one code point, up to this one.
    Bytes {
        highest: u8,
    },
    Legacy(&'static encoding_rs::Encoding),
    /// UTF-16 or UTF-32. With no order given, a byte order mark tells it, and big-endian is the default.
    Wide {
        size: usize,
        big_endian: Option<bool>,
    },
}

/// The length in bytes of each piece of a string, with its character unless it is malformed.
type Pieces = Vec<(usize, Option<char>)>;

impl Encoding {
    fn of(cx: &Cpu, attr: &str) -> Result<Self> {
        let name: String = cx.attr(attr)?;
        let wide = |size, big_endian| Self::Wide { size, big_endian };
        Ok(match name.to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
            "utf8" => Self::Utf8,
            "ascii" | "usascii" => Self::Bytes { highest: 0x7f },
            "latin1" | "iso88591" => Self::Bytes { highest: 0xff },
            "utf16" => wide(2, None),
            "utf16be" => wide(2, Some(true)),
            "utf16le" => wide(2, Some(false)),
            "utf32" => wide(4, None),
            "utf32be" => wide(4, Some(true)),
            "utf32le" => wide(4, Some(false)),
            _ => {
                // ICU ignores punctuation in names, and labels spell it either way.
                let spellings = [name.replace('_', "-"), name.replace('-', "_"), name.replace(['-', '_'], "")];
                let legacy = spellings.iter().find_map(|label| encoding_rs::Encoding::for_label(label.as_bytes()));
                let legacy = legacy.filter(|legacy| LEGACY_ENCODINGS.split(' ').any(|known| known == legacy.name()));
                Self::Legacy(legacy.ok_or_else(|| error!(Unimplemented, "encoding {name:?} is unsupported"))?)
            }
        })
    }

    fn decode(self, string: &[u8]) -> Pieces {
        let mut pieces = Vec::new();
        match self {
            Self::Utf8 => {
                for chunk in string.utf8_chunks() {
                    pieces.extend(chunk.valid().chars().map(|character| (character.len_utf8(), Some(character))));
                    pieces.extend(Some((chunk.invalid().len(), None)).filter(|&(length, _)| length > 0));
                }
            }
            Self::Bytes { highest } => {
                pieces.extend(string.iter().map(|&byte| (1, (byte <= highest).then_some(byte.into()))))
            }
            Self::Legacy(encoding) => pieces = decode_legacy(string, encoding),
            Self::Wide { size, big_endian } => pieces = decode_wide(string, size, big_endian),
        }
        pieces
    }

    fn encode(self, characters: impl Iterator<Item = char>) -> Result<ByteString> {
        let text: String = characters.collect();
        Ok(match self {
            Self::Utf8 => text.into(),
            Self::Wide { size: 2, big_endian: Some(true) } => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Wide { size: 4, big_endian: Some(true) } => {
                text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect()
            }
            _ => bail!("the output encoding must be UTF-8, UTF-16-BE or UTF-32-BE"),
        })
    }
}

fn decode_legacy(mut rest: &[u8], encoding: &'static encoding_rs::Encoding) -> Pieces {
    let mut pieces = Vec::new();
    while let Some(&first) = rest.first() {
        let character = |length: usize| {
            let text = encoding.decode_without_bom_handling_and_without_replacement(rest.get(..length)?)?;
            Some((length, text.chars().next()))
        };
        let piece = match (first, encoding == encoding_rs::SHIFT_JIS) {
            // ICU follows IBM, which rotates three control characters.
            (0x1a, true) => (1, Some('\x1c')),
            (0x1c, true) => (1, Some('\x7f')),
            (0x7f, true) => (1, Some('\x1a')),
            _ => (1..=4).find_map(character).unwrap_or((1, None)),
        };
        pieces.push(piece);
        rest = &rest[piece.0..];
    }
    pieces
}

fn decode_wide(string: &[u8], size: usize, order: Option<bool>) -> Pieces {
    const BYTE_ORDER_MARK: u32 = 0xfeff;
    let unit = |bytes: &[u8], big_endian: bool| {
        let byte = |index: usize| u32::from(bytes[if big_endian { index } else { size - 1 - index }]);
        (0..size).fold(0, |unit, index| unit << 8 | byte(index))
    };
    let has_mark =
        |&big_endian: &bool| order.is_none() && string.len() >= size && unit(string, big_endian) == BYTE_ORDER_MARK;
    let marked = [true, false].into_iter().find(has_mark);
    let skipped = marked.map_or(0, |_| size);
    let units = string[skipped..].chunks_exact(size).map(|bytes| unit(bytes, order.or(marked).unwrap_or(true)));
    let mut pieces: Pieces = match size {
        2 => char::decode_utf16(units.map(|unit| unit as u16))
            .map(|character| character.map_or((2, None), |character| (2 * character.len_utf16(), Some(character))))
            .collect(),
        _ => units.map(|unit| (size, char::from_u32(unit))).collect(),
    };
    pieces.extend(Some((string.len() % size, None)).filter(|&(length, _)| length > 0));
    if let Some((length, _)) = pieces.first_mut() {
        *length += skipped;
    }
    pieces
}

/// What becomes of malformed input.
struct Repair {
    strict: bool,
    /// `None` leaves it out.
    replacement: Option<i32>,
    control_characters: bool,
}

impl Repair {
    fn of(cx: &Cpu) -> Result<Self> {
        let (errors, replacement) = (cx.attr::<String>("errors")?, cx.attr::<i64>("replacement_char")?);
        ensure!(["strict", "replace", "ignore"].contains(&&*errors), "errors cannot be {errors:?}");
        ensure!((0..=char::MAX as i64).contains(&replacement), "replacement_char {replacement} is not a code point");
        Ok(Self {
            strict: errors == "strict",
            replacement: (errors != "ignore").then_some(replacement as i32),
            control_characters: cx.node.optional_attr("replace_control_characters")?.unwrap_or(false),
        })
    }

    fn keeps(&self, character: Option<char>) -> Option<i32> {
        character.filter(|&character| !self.control_characters || character >= ' ').map(|character| character as i32)
    }
}

/// Surrogates are code points, but no encoding can hold them.
fn to_char(code: i32) -> char {
    char::from_u32(code as u32).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn infer_decode(cx: &mut Infer) -> Result<()> {
    let strings = cx.input(0).dims().map_or_else(Dim::unknown, Dim::product);
    cx.set_shape(0, vec![strings.plus(&1usize.into())])?;
    let count = Dim::unknown();
    (1..cx.outputs().len()).try_for_each(|output| cx.set_shape(output, vec![count.clone()]))
}

fn decode(cx: &mut Cpu) -> Result<Outputs> {
    let (encoding, repair) = (Encoding::of(cx, "input_encoding")?, Repair::of(cx)?);
    let (mut splits, mut codes, mut starts) = (vec![0], Vec::new(), Vec::new());
    for string in cx.input(0).as_slice::<ByteString>()? {
        let mut start = 0;
        for (length, character) in encoding.decode(string) {
            ensure!(character.is_some() || !repair.strict, "{} is malformed at byte {start}", quoted(string));
            if let Some(code) = repair.keeps(character).or(repair.replacement) {
                codes.push(code);
                starts.push(start);
            }
            start += length as i64;
        }
        splits.push(codes.len() as i64);
    }
    let mut outputs =
        smallvec![Tensor::from_i64s(cx.attr("Tsplits")?, [splits.len()], &splits)?, Tensor::vector(codes)];
    Outputs::extend(&mut outputs, (cx.node.op() == "UnicodeDecodeWithOffsets").then(|| Tensor::vector(starts)));
    Ok(outputs)
}

fn transcode(cx: &mut Cpu) -> Result<Outputs> {
    let (from, to, repair) =
        (Encoding::of(cx, "input_encoding")?, Encoding::of(cx, "output_encoding")?, Repair::of(cx)?);
    map_strings(cx.input(0), &mut |string| {
        let codes: Vec<_> = from.decode(string).into_iter().map(|(_, character)| repair.keeps(character)).collect();
        ensure!(!repair.strict || !codes.contains(&None), "{} is malformed", quoted(string));
        to.encode(codes.into_iter().filter_map(|code| code.or(repair.replacement)).map(to_char))
    })
}

fn infer_encode(cx: &mut Infer) -> Result<()> {
    let [splits] = cx.input(1).dims_of_rank();
    cx.set_shape(0, vec![splits.map(|count| count.checked_sub(1))])
}

fn encode(cx: &mut Cpu) -> Result<Outputs> {
    let (encoding, repair) = (Encoding::of(cx, "output_encoding")?, Repair::of(cx)?);
    let valid = |code: &i32| (0..=char::MAX as i32).contains(code);
    let codes = cx.input(0).as_slice::<i32>()?;
    if let Some(code) = codes.iter().find(|code| repair.strict && !valid(code)) {
        bail!("{code} is not a code point");
    }
    let encode_row = |row: &[i32]| {
        encoding.encode(row.iter().filter_map(|&code| Some(code).filter(valid).or(repair.replacement)).map(to_char))
    };
    one(Tensor::vector(ragged_rows(codes, cx.input(1))?.into_iter().map(encode_row).collect::<Result<_>>()?))
}
