//! Lists that are settings of a layer, such as a vocabulary. A long one goes to a file beside `model.py`.

use tensorferry_tensor::{ByteString, DType, Result, Tensor, ensure, error};

use crate::python::{Expr, call, identifier, unique};

/// A list that is longer than this, as JSON, would not fit a line of Python.
const MAX_LITERAL_BYTES: usize = 70;

#[derive(Clone, Debug, PartialEq)]
pub struct Data {
    /// A vector of integers, float32 or UTF-8 text.
    pub values: Tensor,
    file_name: Option<String>,
}

/// The lists that have a file, so that equal ones share it and others do not.
#[derive(Default)]
pub struct Shelf(Vec<Data>);

impl Shelf {
    /// `owner` and `role` name the file, if one is needed.
    pub fn add(&mut self, owner: &str, role: &str, values: Tensor) -> Result<Data> {
        check(&values)?;
        let count = values.len();
        let values = values.reshape([count])?;
        if count <= MAX_LITERAL_BYTES && json_items(&values).join(", ").len() <= MAX_LITERAL_BYTES {
            return Ok(Data { values, file_name: None });
        }
        if let Some(known) = self.0.iter().find(|known| known.values == values) {
            return Ok(known.clone());
        }
        let with_suffix = |stem: &str| Some(format!("{stem}.json"));
        let wanted = format!("{}_{role}", identifier(owner, "table").trim_end_matches('_'));
        let stem = unique(&wanted, |stem| self.0.iter().any(|known| known.file_name == with_suffix(stem)));
        let data = Data { values, file_name: with_suffix(&stem) };
        self.0.push(data.clone());
        Ok(data)
    }
}

impl Data {
    pub fn spelled(&self) -> Expr {
        match &self.file_name {
            Some(name) => call("read_list", [name.as_str().into()]),
            None => Expr::list(items(&self.values)),
        }
    }

    /// Its file's name and text: a JSON list with one item on each line.
    pub fn file(&self) -> Option<(String, String)> {
        Some((self.file_name.clone()?, format!("[\n{}\n]\n", json_items(&self.values).join(",\n"))))
    }
}

fn json_items(values: &Tensor) -> Vec<String> {
    match values.dtype() {
        DType::String => words(values).map(|word| serde_json::Value::from(word).to_string()).collect(),
        DType::F32 => floats(values).map(|number| format!("{number:?}").replace("inf", "Infinity")).collect(),
        _ => integers(values).map(|number| number.to_string()).collect(),
    }
}

/// Fails unless the values can be written in Python and in a Keras config.
pub fn check(values: &Tensor) -> Result<()> {
    let dtype = values.dtype();
    ensure!(
        matches!(dtype, DType::String | DType::F32 | DType::I32 | DType::I64),
        Unimplemented,
        "{dtype} values are unsupported here"
    );
    values.as_slice::<ByteString>().unwrap_or_default().iter().try_for_each(|word| text(word).map(drop))
}

pub fn text(bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.to_vec())
        .map_err(|_| error!(Unimplemented, "\"{}\" is not UTF-8, which is unsupported", bytes.escape_ascii()))
}

/// A value that passed [`check`].
pub fn scalar(value: &Tensor) -> Expr {
    items(value).pop().into()
}

fn items(values: &Tensor) -> Vec<Expr> {
    match values.dtype() {
        DType::String => words(values).map(Expr::from).collect(),
        DType::F32 => floats(values).map(Expr::from).collect(),
        _ => integers(values).map(Expr::from).collect(),
    }
}

fn words(values: &Tensor) -> impl Iterator<Item = &str> {
    values.as_slice::<ByteString>().unwrap_or_default().iter().filter_map(|word| std::str::from_utf8(word).ok())
}

fn floats(values: &Tensor) -> impl Iterator<Item = f32> {
    values.as_slice::<f32>().unwrap_or_default().iter().copied()
}

fn integers(values: &Tensor) -> impl Iterator<Item = i64> {
    values.to_i64s().unwrap_or_default().into_iter()
}
