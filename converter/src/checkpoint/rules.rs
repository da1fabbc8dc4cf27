//! What the user asks of a renaming.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use tensorferry_tensor::{Context, Result, ensure, error};

use super::Wanted;

/// The rules of a renaming, in the order in which they apply.
#[derive(Default)]
#[non_exhaustive]
pub struct Rules {
    /// Leaves out tensors whose old name holds a match.
    pub drop: Vec<Regex>,
    /// Leaves out optimizer state, and moving averages of variables.
    pub strip_slots: bool,
    /// Gives each variable the value of its moving average.
    pub use_moving_averages: bool,
    /// Old names with their final new names; `None` drops the tensor.
    pub map: BTreeMap<String, Option<String>>,
    pub presets: Vec<Preset>,
    /// Each sees the result of the one before.
    pub substitutions: Vec<Substitution>,
    /// The variables of a model to pair the tensors with.
    pub like: Option<Vec<Wanted>>,
    /// Takes the new names as attribute paths of a `tf.train.Checkpoint`.
    pub object_based: bool,
}

/// A regular expression and what replaces each of its matches.
pub struct Substitution {
    pattern: Regex,
    /// In the syntax of the regex crate.
    template: String,
}

impl Substitution {
    /// `to` refers to groups as `\1`, `\g<name>`, `$1` or `${name}`. `\\` and `$$` are the characters themselves.
    pub fn new(from: &str, to: &str) -> Result<Self> {
        let pattern =
            Regex::new(from).map_err(|cause| error!("{from:?} is not a valid regular expression: {cause}"))?;
        let (mut template, mut rest) = (String::new(), to);
        while let Some(first) = rest.chars().next() {
            if let Some((group, after)) = group_reference(rest) {
                let exists = match group.parse::<usize>() {
                    Ok(number) => number < pattern.captures_len(),
                    Err(_) => pattern.capture_names().flatten().any(|name| name == group),
                };
                ensure!(exists, "the replacement '{to}' uses group {group}, which '{from}' does not have");
                template += &format!("${{{group}}}");
                rest = after;
                continue;
            }
            template.extend((first == '$').then_some('$').into_iter().chain([first]));
            rest = &rest[if rest.starts_with("$$") || rest.starts_with(r"\\") { 2 } else { first.len_utf8() }..];
        }
        Ok(Self { pattern, template })
    }

    pub(super) fn apply<'a>(&self, name: &'a str) -> Cow<'a, str> {
        self.pattern.replace_all(name, &self.template)
    }

    pub(super) fn pattern(&self) -> &Regex {
        &self.pattern
    }
}

/// The group that `text` starts by referring to, and the text after the reference.
fn group_reference(text: &str) -> Option<(&str, &str)> {
    if let Some(rest) = text.strip_prefix(r"\g<") {
        return rest.split_once('>');
    }
    if let Some(rest) = text.strip_prefix("${") {
        return rest.split_once('}');
    }
    let rest = text.strip_prefix(['\\', '$'])?;
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    (digits > 0).then(|| rest.split_at(digits))
}

/// A set of renames that TensorFlow itself made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preset {
    /// Recurrent cells from before 1.2, and from before 1.0, to their names since.
    Rnn,
    /// slim and `contrib.layers` to `tf.layers`.
    Slim,
}

/// Within a cell, or one of the scopes that cells open.
const IN_CELL: &str = r"((?:_cell|_wrapper)(?:_\d+)?/(?:(?:gates|candidate|projection|in_projection|attention|attn_output_projection)/)?(?:recurrent_)?)";

impl Preset {
    pub const ALL: &[Self] = &[Self::Rnn, Self::Slim];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rnn => "rnn",
            Self::Slim => "slim",
        }
    }

    /// Scopes by their old name, as a pattern, and then endings by the pattern of what comes before them.
    pub(super) fn substitutions(self) -> Result<Vec<Substitution>> {
        let (scopes, endings): (&[_], &[_]) = match self {
            Self::Rnn => (
                &[
                    ("BiRNN[/_]FW", "bidirectional_rnn/fw"),
                    ("BiRNN[/_]BW", "bidirectional_rnn/bw"),
                    ("RNN", "rnn"),
                    (r"MultiRNNCell/Cell(?<n>\d+)", "multi_rnn_cell/cell_${n}"),
                    ("BasicRNNCell/Linear", "basic_rnn_cell"),
                    ("BasicLSTMCell/Linear", "basic_lstm_cell"),
                    ("GRUCell/Gates/Linear", "gru_cell/gates"),
                    ("GRUCell/Candidate/Linear", "gru_cell/candidate"),
                    ("LSTMCell", "lstm_cell"),
                    ("OutputProjectionWrapper/Linear", "output_projection_wrapper"),
                    ("InputProjectionWrapper/Linear", "input_projection_wrapper"),
                    ("EmbeddingWrapper", "embedding_wrapper"),
                ],
                &[
                    (IN_CELL, "weights|Matrix|W_0", "kernel"),
                    (IN_CELL, "biases|Bias|B", "bias"),
                    (IN_CELL, "W_P_0", "projection/kernel"),
                    (IN_CELL, "W_F_diag", "w_f_diag"),
                    (IN_CELL, "W_I_diag", "w_i_diag"),
                    (IN_CELL, "W_O_diag", "w_o_diag"),
                ],
            ),
            Self::Slim => (
                &[
                    (r"Conv(?<n>_\d+)?", "conv2d${n}"),
                    (r"Conv2d_transpose(?<n>_\d+)?", "conv2d_transpose${n}"),
                    (r"SeparableConv2d(?<n>_\d+)?", "separable_conv2d${n}"),
                    (r"fully_connected(?<n>_\d+)?", "dense${n}"),
                    (r"BatchNorm(?<n>_\d+)?", "batch_normalization${n}"),
                ],
                &[("(/(?:depthwise_|pointwise_)?)", "weights", "kernel"), ("(/)", "biases", "bias")],
            ),
        };
        let scopes = scopes.iter().map(|(old, new)| Substitution::new(&format!("(^|/){old}/"), &format!("$1{new}/")));
        let endings =
            endings.iter().map(|(lead, old, new)| Substitution::new(&format!("{lead}(?:{old})$"), &format!("$1{new}")));
        scopes.chain(endings).collect()
    }
}

/// Reads a JSON object from old names to new names, where `null` drops a tensor. Comments and a last comma are allowed.
pub fn read_map(path: &Path) -> Result<BTreeMap<String, Option<String>>> {
    let mut text = tensorferry_formats::read_text(path)?;
    let mut parse = || {
        json_strip_comments::strip(&mut text)?;
        let mut json = serde_json::Deserializer::from_str(&text);
        json.deserialize_map(NameMap).and_then(|map| json.end().map(|()| map)).map_err(|cause| error!("{cause}"))
    };
    parse().context(|| format!("cannot read the map {}", path.display())).map_err(|error| {
        error.hint(r#"write it as {"old/name": "new/name", ...}; a conversion's variables.json goes to --variables"#)
    })
}

/// Unlike a plain map, it refuses a name that is given two different new names.
struct NameMap;

impl<'de> Visitor<'de> for NameMap {
    type Value = BTreeMap<String, Option<String>>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object from old names to new names")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut map = Self::Value::new();
        while let Some((old, new)) = entries.next_entry::<String, Option<String>>()? {
            if map.insert(old.clone(), new.clone()).is_some_and(|earlier| earlier != new) {
                return Err(de::Error::custom(format!("{old:?} is given two new names")));
            }
        }
        Ok(map)
    }
}
