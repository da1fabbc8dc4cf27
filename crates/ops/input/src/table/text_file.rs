//! Filling a table from a vocabulary file.

use tensorferry_formats::tfrecord::Compression;
use tensorferry_ops_api::prelude::*;

use super::Table;
use crate::column::Column;
use crate::files::records::{open, read_line};
use crate::strings::{quoted, scalar};
use crate::text::number::push_parsed;

pub(super) fn register(r: &mut Registry) {
    r.with_effects(
        "InitializeTableFromTextFile InitializeTableFromTextFileV2",
        Effects::WRITES,
        shapes::unknown,
        |cx| {
            let (table, name) = (cx.handle::<Table>(0)?, scalar::<ByteString>(cx.input(1), "filename")?);
            // Tables that share a name also share a file, so all but the first initializer have nothing to do.
            if !table.is_initialized() {
                load(cx, &table, &name).context(|| format!("cannot fill a table from {}", quoted(&name)))?;
            }
            Ok(smallvec![])
        },
    );
}

/// Which part of a line makes the key, or the value.
enum Source {
    LineNumber { offset: i64 },
    WholeLine,
    Field { index: usize, delimiter: u8 },
}

impl Source {
    fn of(cx: &Cpu, attr: &str, dtype: DType) -> Result<Self> {
        let delimiter: ByteString = cx.attr("delimiter")?;
        let [delimiter] = delimiter[..] else { bail!("the delimiter must be one byte, but is {}", quoted(&delimiter)) };
        Ok(match cx.attr::<i64>(attr)? {
            -2 => Self::WholeLine,
            -1 if dtype == DType::I64 => Self::LineNumber { offset: cx.attr("offset")? },
            -1 => bail!("{attr} asks for line numbers, which are int64, but the table holds {dtype}"),
            _ => Self::Field { index: cx.attr(attr)?, delimiter },
        })
    }

    fn push(&self, column: &mut Column, line: &ByteString, number: usize) -> Result<()> {
        match *self {
            Self::LineNumber { offset } => column.push_number(&offset.wrapping_add(number as i64).to_le_bytes()),
            Self::WholeLine => push_parsed(column, line)?,
            Self::Field { index, delimiter } => {
                let field = line.split(|&byte| byte == delimiter).nth(index).ok_or_else(|| {
                    error!(
                        "{} has fewer than {} columns separated by {}",
                        quoted(line),
                        index + 1,
                        quoted(&[delimiter])
                    )
                })?;
                push_parsed(column, &line.slice_ref(field))?;
            }
        }
        Ok(())
    }
}

fn load(cx: &Cpu, table: &Table, name: &[u8]) -> Result<()> {
    let (key_dtype, value_dtype) = table.dtypes();
    let (key, value) = (Source::of(cx, "key_index", key_dtype)?, Source::of(cx, "value_index", value_dtype)?);
    let size = usize::try_from(cx.attr::<i64>("vocab_size")?).ok();
    let (mut keys, mut values) = (Column::new(key_dtype)?, Column::new(value_dtype)?);
    let mut stream = open(cx.host, name, Compression::None)?;
    for number in 0..size.unwrap_or(usize::MAX) {
        cx.host.interrupt().check()?;
        let Some(line) = read_line(&mut stream)? else { break };
        ensure!(!line.is_empty(), "line {} is empty", number + 1);
        let pushed = key.push(&mut keys, &line, number).and_then(|()| value.push(&mut values, &line, number));
        pushed.context(|| format!("line {} is invalid", number + 1))?;
    }
    if let Some(size) = size {
        ensure!(keys.len() == size, "vocab_size is {size}, but the file has only {} lines", keys.len());
    }
    ensure!(keys.len() > 0, "the file is empty");
    table.initialize(&keys.into_vector()?, &values.into_vector()?)
}
