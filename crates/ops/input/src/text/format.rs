//! Writing numbers and tensors as text, digit for digit as C's `printf` and TensorFlow do.

use tensorferry_ops_api::prelude::*;

/// A wider field or a longer fraction is a mistake, and would cost that many bytes for each element.
const MAX_FIELD: usize = 4096;

pub(super) fn register(r: &mut Registry) {
    r.add("AsString", AsString::new);
    r.pure("StringFormat", shapes::scalar, string_format);
}

/// `%.{precision}e` of a finite, positive number: the digits, and the exponent.
fn exponential(value: f64, precision: usize) -> (String, i32) {
    let text = format!("{value:.precision$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.to_owned(), exponent.parse().unwrap_or(0))
}

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Fixed,
    Scientific,
    Shortest,
}

/// `%f`, `%e` or `%g` without the sign. `alternate` is the `#` flag, which keeps the point and trailing zeros.
fn magnitude(value: f64, notation: Notation, precision: usize, alternate: bool) -> String {
    let value = value.abs();
    if !value.is_finite() {
        return if value.is_nan() { "nan" } else { "inf" }.to_owned();
    }
    let fixed = |precision: usize| (format!("{value:.precision$}"), String::new());
    let scientific = |(digits, exponent): (String, i32)| (digits, format!("e{exponent:+03}"));
    let (mut digits, suffix) = match notation {
        Notation::Fixed => fixed(precision),
        Notation::Scientific => scientific(exponential(value, precision)),
        Notation::Shortest => match exponential(value, precision.max(1) - 1) {
            (_, exponent) if (-4..precision.max(1) as i32).contains(&exponent) => {
                fixed((precision.max(1) as i32 - 1 - exponent) as usize)
            }
            parts => scientific(parts),
        },
    };
    match (digits.contains('.'), alternate) {
        (false, true) => digits.push('.'),
        (true, false) if notation == Notation::Shortest => {
            digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
        }
        _ => {}
    }
    digits + &suffix
}

struct AsString {
    notation: Notation,
    precision: usize,
    width: usize,
    /// One of `printf`'s flags, or nothing.
    flag: String,
}

impl AsString {
    fn new(node: &Node) -> Result<Self> {
        let dtype: DType = node.attr("T")?;
        let size = |name| node.attr::<i64>(name).map(|value| usize::try_from(value).ok());
        let (precision, width, flag) = (size("precision")?, size("width")?, node.attr::<String>("fill")?);
        let notation = match (node.attr("scientific")?, node.attr("shortest")?) {
            (true, true) => bail!("scientific and shortest cannot both be set"),
            (true, false) => Notation::Scientific,
            (false, true) => Notation::Shortest,
            (false, false) => Notation::Fixed,
        };
        let plain = notation == Notation::Fixed && precision.is_none();
        ensure!(plain || dtype.is_float() || dtype.is_complex(), "{dtype} takes no precision, scientific or shortest");
        ensure!(["", " ", "+", "-", "0", "#"].contains(&&*flag), "the fill must be one of \" +-0#\", but is {flag:?}");
        let (precision, width) = (precision.unwrap_or(6), width.unwrap_or(0));
        ensure!(precision.max(width) <= MAX_FIELD, "width {width} or precision {precision} is above {MAX_FIELD}");
        Ok(Self { notation, precision, width, flag })
    }

    fn field(&self, negative: bool, digits: &str) -> String {
        let sign = match &*self.flag {
            _ if negative => "-",
            flag @ ("+" | " ") => flag,
            _ => "",
        };
        let padding = self.width.saturating_sub(sign.len() + digits.len());
        match &*self.flag {
            "-" => format!("{sign}{digits}{}", " ".repeat(padding)),
            "0" if !matches!(digits, "inf" | "nan") => format!("{sign}{}{digits}", "0".repeat(padding)),
            _ => format!("{}{sign}{digits}", " ".repeat(padding)),
        }
    }

    fn float(&self, value: f64) -> String {
        self.field(value.is_sign_negative(), &magnitude(value, self.notation, self.precision, self.flag == "#"))
    }

    fn complex(&self, re: f64, im: f64) -> String {
        format!("({},{})", self.float(re), self.float(im))
    }
}

impl Op for AsString {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::like::<0>(cx)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let x = cx.input(0);
        let texts: Vec<String> = match x.dtype() {
            DType::String if self.width == 0 => return one(x.clone()),
            DType::Bool => x.as_slice()?.iter().map(bool::to_string).collect(),
            DType::C64 => x.as_slice::<Complex32>()?.iter().map(|z| self.complex(z.re.into(), z.im.into())).collect(),
            DType::C128 => x.as_slice::<Complex64>()?.iter().map(|z| self.complex(z.re, z.im)).collect(),
            DType::U64 => x.as_slice::<u64>()?.iter().map(|value| self.field(false, &value.to_string())).collect(),
            dtype if dtype.is_integer() => {
                x.to_i64s()?.into_iter().map(|value| self.field(value < 0, &value.unsigned_abs().to_string())).collect()
            }
            _ => x.to_f64s()?.into_iter().map(|value| self.float(value)).collect(),
        };
        one(Tensor::from_vec(x.shape(), texts.into_iter().map(ByteString::from).collect())?)
    }
}

/// A float with few digits if they read back as the same value, else with enough.
fn round_trip(value: f64, double: bool) -> String {
    let text = |digits| magnitude(value, Notation::Shortest, digits, false);
    let short = text(if double { 15 } else { 6 });
    let exact = if double { short.parse() == Ok(value.abs()) } else { short.parse() == Ok(value.abs() as f32) };
    let sign = if value.is_sign_negative() { "-" } else { "" };
    format!("{sign}{}", if exact { short } else { text(if double { 17 } else { 9 }) })
}

fn escaped(string: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'\n' | b'\r' | b'\t' | b' '..=b'~' => byte.escape_ascii().to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", string.iter().map(escape).collect::<String>())
}

fn element(scalar: &Tensor) -> Result<String> {
    Ok(match scalar.dtype() {
        DType::String => escaped(&scalar.item::<ByteString>()?),
        DType::U64 => scalar.item::<u64>()?.to_string(),
        dtype if dtype.is_integer() => scalar.to_i64()?.to_string(),
        dtype if dtype.is_complex() || dtype.is_opaque() => bail!(Unimplemented, "formatting {dtype} is unsupported"),
        dtype => round_trip(scalar.to_f64()?, dtype != DType::F32 && dtype != DType::F16),
    })
}

/// A tensor in nested brackets, with `ends` entries at both ends of each axis.
fn summarize(tensor: &Tensor, ends: usize, depth: usize) -> Result<String> {
    let Some(&count) = tensor.shape().first() else { return element(tensor) };
    let spacing = match tensor.rank() {
        1 => " ".to_owned(),
        rank => "\n".repeat(rank - 1) + &" ".repeat(depth + 1),
    };
    let entry = |index| summarize(&tensor.row(index)?, ends, depth + 1);
    let mut text = (0..ends.min(count)).map(entry).collect::<Result<Vec<_>>>()?.join(&spacing);
    if count > 2 * ends {
        text = text + &spacing + "...";
    }
    for index in ends.max(count.saturating_sub(ends))..count {
        text = text + &spacing + &entry(index)?;
    }
    Ok(format!("[{text}]"))
}

fn string_format(cx: &mut Cpu) -> Result<Outputs> {
    let (template, placeholder) = (cx.attr::<String>("template")?, cx.attr::<String>("placeholder")?);
    let limit = usize::try_from(cx.attr::<i64>("summarize")?).unwrap_or(usize::MAX);
    let pieces: Vec<_> = template.split(&placeholder).collect();
    let (wanted, given) = (pieces.len() - 1, cx.inputs().len());
    ensure!(wanted == given, "the template {template:?} has {wanted} placeholders, but there are {given} inputs");
    let mut text = pieces[0].to_owned();
    for (input, piece) in cx.inputs().iter().zip(&pieces[1..]) {
        text = text + &summarize(input, limit.min(input.len()), 0)? + piece;
    }
    one(Tensor::string(text))
}
