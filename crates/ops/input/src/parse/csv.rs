//! CSV records, by RFC 4180 and as strictly as TensorFlow reads them.

use tensorferry_ops_api::prelude::*;

use crate::column::Column;
use crate::strings::quoted;
use crate::text::number::push_parsed;

pub(super) fn register(r: &mut Registry) {
    r.pure("DecodeCSV", infer, decode);
}

/// How to cut a record into fields, and what the fields mean.
pub(crate) struct Dialect {
    pub(crate) delimiter: u8,
    pub(crate) quotes: bool,
    missing: ByteString,
    /// The columns to keep, rising; empty keeps all.
    selected: Vec<i64>,
    /// For each kept column, its dtype and, unless it is required, its default.
    defaults: Vec<Column>,
}

impl Dialect {
    pub(crate) fn new(
        delimiter: &[u8],
        quotes: bool,
        missing: ByteString,
        selected: Vec<i64>,
        defaults: &[Tensor],
    ) -> Result<Self> {
        let &[delimiter] = delimiter else { bail!("field_delim must be one byte, but is {}", quoted(delimiter)) };
        let rising = selected.first().is_none_or(|&first| first >= 0) && selected.is_sorted_by(|a, b| a < b);
        ensure!(rising, "select_cols must rise from 0 or more, but is {selected:?}");
        let count = defaults.len();
        ensure!(
            selected.is_empty() || selected.len() == count,
            "select_cols {selected:?} does not fit {count} defaults"
        );
        if let Some(odd) = defaults.iter().find(|default| default.rank() > 1 || default.len() > 1) {
            bail!("a default must have one value or none, but has shape {}", odd.shape());
        }
        Ok(Self {
            delimiter,
            quotes,
            missing,
            selected,
            defaults: defaults.iter().map(Column::of).collect::<Result<_>>()?,
        })
    }

    pub(crate) fn columns(&self) -> Result<Vec<Column>> {
        self.defaults.iter().map(|default| Column::new(default.dtype())).collect()
    }

    /// The first field of `text`, and what follows its delimiter if it has one.
    fn first_field(&self, text: &ByteString) -> Result<(ByteString, Option<ByteString>)> {
        let after = |end: usize| (end < text.len()).then(|| text.slice(end + 1..));
        if !(self.quotes && text.starts_with(b"\"")) {
            let end = text.iter().position(|&byte| byte == self.delimiter).unwrap_or(text.len());
            let plain =
                text[..end].iter().all(|&byte| !matches!(byte, b'\n' | b'\r') && (!self.quotes || byte != b'"'));
            ensure!(plain, "field {} has a quote or a line break, but is not in quotes", quoted(&text[..end]));
            return Ok((text.slice(..end), after(end)));
        }
        let (mut field, mut at) = (Vec::new(), 1);
        loop {
            match text[at..] {
                [] => bail!("a quote is never closed"),
                [b'"'] => return Ok((field.into(), None)),
                [b'"', next, ..] if next == self.delimiter => return Ok((field.into(), after(at + 1))),
                [b'"', b'"', ..] => at += 1,
                [b'"', ..] => bail!("a quote inside a quoted field must be doubled"),
                _ => {}
            }
            field.push(text[at]);
            at += 1;
        }
    }

    /// Appends one record to `columns`.
    pub(crate) fn parse(&self, record: &ByteString, columns: &mut [Column]) -> Result<()> {
        let (mut fields, mut rest) = (Vec::new(), Some(record.clone()));
        for index in 0..=self.selected.last().copied().unwrap_or(i64::MAX) {
            let Some(text) = rest else { break };
            let field;
            (field, rest) = self.first_field(&text)?;
            if self.selected.get(fields.len()).is_none_or(|&wanted| wanted == index) {
                fields.push((index, field));
            }
        }
        ensure!(fields.len() == columns.len(), "it has {} fields, but {} are expected", fields.len(), columns.len());
        for (((index, field), column), default) in fields.iter().zip(columns).zip(&self.defaults) {
            if field.is_empty() || *field == self.missing {
                ensure!(default.len() == 1, "field {index} is empty, and has no default");
                column.extend(default, 0..1);
            } else {
                push_parsed(column, field).context(|| format!("field {index} is invalid"))?;
            }
        }
        Ok(())
    }
}

fn infer(cx: &mut Infer) -> Result<()> {
    (0..cx.outputs().len()).try_for_each(|output| cx.set_shape(output, cx.input(0).shape.clone()))
}

fn decode(cx: &mut Cpu) -> Result<Outputs> {
    let (records, delimiter) = (cx.input(0), cx.attr::<ByteString>("field_delim")?);
    let (quotes, missing, selected) = (cx.attr("use_quote_delim")?, cx.attr("na_value")?, cx.attr("select_cols")?);
    let dialect = Dialect::new(&delimiter, quotes, missing, selected, &cx.inputs()[1..])?;
    let mut columns = dialect.columns()?;
    for (row, record) in records.as_slice::<ByteString>()?.iter().enumerate() {
        ensure!(!record.is_empty(), "record {row} is empty, but {} fields are expected", columns.len());
        dialect.parse(record, &mut columns).context(|| format!("cannot parse record {row}, {}", quoted(record)))?;
    }
    columns.into_iter().map(|column| column.into_tensor(records.shape())).collect()
}
