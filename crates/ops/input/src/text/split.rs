//! Splitting strings into sparse rows of tokens.

use tensorferry_ops_api::prelude::*;

use crate::column::{SparseRows, infer_sparse};
use crate::strings::{is_space, scalar, vector};

pub(super) fn register(r: &mut Registry) {
    r.pure("StringSplit", infer, |cx| {
        let (delimiters, skip_empty) =
            (scalar::<ByteString>(cx.input(1), "delimiter")?, cx.attr::<bool>("skip_empty")?);
        split_each(cx.input(0), &|string| match (string, &delimiters[..]) {
            ([], _) | (_, []) => string.chunks(1).collect(),
            _ => string
                .split(|byte| delimiters.contains(byte))
                .filter(|token| !skip_empty || !token.is_empty())
                .collect(),
        })
    });
    r.pure("StringSplitV2", infer, |cx| {
        let separator: ByteString = scalar(cx.input(1), "sep")?;
        let limit = usize::try_from(cx.attr::<i64>("maxsplit")?).ok().filter(|&limit| limit > 0).unwrap_or(usize::MAX);
        split_each(cx.input(0), &|string| match &separator[..] {
            [] => split_at_spaces(string, limit),
            separator => split_at(string, separator, limit),
        })
    });
}

fn infer(cx: &mut Infer) -> Result<()> {
    infer_sparse(cx, [0, 1, 2], &cx.input(0).dims_of_rank::<1>())
}

fn split_each(input: &Tensor, split: &dyn Fn(&[u8]) -> Vec<&[u8]>) -> Result<Outputs> {
    let strings = vector::<ByteString>(input, "input")?;
    let (mut layout, mut values) = (SparseRows::new(&[strings.len()]), Vec::new());
    for (row, string) in strings.iter().enumerate() {
        let tokens = split(string);
        layout.push(&[row], tokens.len());
        values.extend(tokens.into_iter().map(|token| string.slice_ref(token)));
    }
    Ok(layout.finish(Tensor::vector(values))?.into_iter().collect())
}

fn split_at<'a>(mut rest: &'a [u8], separator: &[u8], limit: usize) -> Vec<&'a [u8]> {
    let mut tokens = Vec::new();
    while tokens.len() < limit
        && let Some(at) = rest.windows(separator.len()).position(|window| window == separator)
    {
        tokens.push(&rest[..at]);
        rest = &rest[at + separator.len()..];
    }
    tokens.push(rest);
    tokens
}

fn split_at_spaces(string: &[u8], limit: usize) -> Vec<&[u8]> {
    let span = |bytes: &[u8], space: bool| bytes.iter().take_while(|&&byte| is_space(byte) == space).count();
    let (mut tokens, mut rest) = (Vec::new(), &string[span(string, true)..]);
    while !rest.is_empty() {
        let (token, after) = rest.split_at(span(rest, false));
        tokens.push(token);
        rest = &after[span(after, true)..];
        if tokens.len() == limit {
            // Unlike Python, TensorFlow keeps an empty remainder.
            tokens.push(rest);
            break;
        }
    }
    tokens
}
