//! The tokens of the text format. They are read from bytes, because a string literal may hold any.

use nom::{
    IResult, Parser,
    branch::alt,
    bytes::complete::{tag, take_till, take_till1, take_while_m_n, take_while1},
    character::complete::one_of,
    combinator::{map_opt, recognize},
    multi::many0_count,
    sequence::preceded,
};

type Parsed<'a, T> = IResult<&'a [u8], T, ()>;

/// The input after white space and comments.
pub(super) fn skip_blank(input: &[u8]) -> &[u8] {
    let space = take_while1(|c: u8| c.is_ascii_whitespace() || c == 0x0b);
    let comment = recognize((tag("#"), take_till(|c| c == b'\n' || c == b'\r')));
    let parsed: Parsed<usize> = many0_count(alt((space, comment))).parse(input);
    parsed.map_or(input, |(rest, _)| rest)
}

/// A field name, a number or an enum's value.
pub(super) fn word(input: &[u8]) -> Parsed<'_, &str> {
    let letters = take_while1(|c: u8| c.is_ascii_alphanumeric() || matches!(c, b'_' | b'.' | b'+' | b'-'));
    map_opt(letters, |word| str::from_utf8(word).ok()).parse(input)
}

/// The name of an extension or of an `Any`'s type, in square brackets.
pub(super) fn bracketed_name(input: &[u8]) -> Parsed<'_, &[u8]> {
    recognize((tag("["), take_till1(|c| c == b']' || c == b'\n'), tag("]"))).parse(input)
}

/// Appends the bytes of the quoted string that starts `input`, and returns what follows it.
/// The error holds the input at the fault.
pub(super) fn string<'a>(input: &'a [u8], out: &mut Vec<u8>) -> Result<&'a [u8], (&'a [u8], &'static str)> {
    let (quote, mut rest) = (input[0], &input[1..]);
    loop {
        match rest {
            [] | [b'\n', ..] => return Err((input, "this string has no closing quote on its line")),
            [c, after @ ..] if *c == quote => return Ok(after),
            [b'\\', after @ ..] => {
                rest = escape(after, out).ok_or((rest, "unknown escape; a backslash itself is written \\\\"))?;
            }
            [c, after @ ..] => {
                out.push(*c);
                rest = after;
            }
        }
    }
}

fn escape<'a>(input: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    if let Ok((rest, code)) = alt((digits(1, 3, 8), preceded(one_of("xX"), digits(1, 2, 16)))).parse(input) {
        out.push(u8::try_from(code).ok()?);
        return Some(rest);
    }
    if let Ok((rest, code)) =
        alt((preceded(tag("u"), digits(4, 4, 16)), preceded(tag("U"), digits(8, 8, 16)))).parse(input)
    {
        out.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).bytes());
        return Some(rest);
    }
    let (letter, rest) = input.split_first()?;
    out.push(match letter {
        b'a' => 7,
        b'b' => 8,
        b'f' => 12,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 11,
        b'\\' | b'\'' | b'"' | b'?' => *letter,
        _ => return None,
    });
    Some(rest)
}

fn digits<'a>(least: usize, most: usize, radix: u32) -> impl Parser<&'a [u8], Output = u32, Error = ()> {
    let digit = move |c: u8| char::from(c).to_digit(radix);
    take_while_m_n(least, most, move |c| digit(c).is_some())
        .map(move |digits: &[u8]| digits.iter().filter_map(|&c| digit(c)).fold(0, |sum, next| sum * radix + next))
}

/// A decimal, hexadecimal (`0x1f`) or octal (`017`) integer.
pub(super) fn integer(word: &str) -> Option<i128> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
    let magnitude = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
        [b'0', _, ..] => u64::from_str_radix(digits, 8),
        _ => digits.parse(),
    };
    Some(sign * i128::from(magnitude.ok()?))
}

/// A real number, which may end in `f`. Parsing at the field's own width avoids rounding twice.
pub(super) fn real<T: std::str::FromStr>(word: &str) -> Option<T> {
    word.parse().ok().or_else(|| word.strip_suffix(['f', 'F'])?.parse().ok())
}
