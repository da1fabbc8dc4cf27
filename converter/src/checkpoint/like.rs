//! Pairing a checkpoint's tensors with the variables of another model, by names and shapes.
//!
//! Each round groups both sides by dtype, shape and some view of the name, from the whole name down to none of it.
//! A group is paired only if it leaves no choice, so rounds take linear time and what is ambiguous stays unpaired.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use tensorferry_formats::Checkpoint;
use tensorferry_formats::checkpoint::Entry;
use tensorferry_runtime::Model;
use tensorferry_tensor::{DType, Result, Shape, ensure};

use super::object_graph::VALUE_SUFFIX;
use super::{Reason, slots};

/// Names are compared by up to this many of their first or last parts.
const MAX_PARTS: usize = 6;

/// The words for the same kind of variable, after the one that stands for them all.
const SYNONYMS: [&[&str]; 6] = [
    &["kernel", "weights", "weight", "w", "matrix", "filter", "filters", "dw"],
    &["bias", "biases", "b"],
    &["gamma", "scale"],
    &["beta", "offset", "shift"],
    &["movingmean", "runningmean", "mean"],
    &["movingvariance", "runningvar", "movingvar", "variance"],
];

/// A tensor that a model expects in its checkpoint.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub name: String,
    pub dtype: DType,
    pub shape: Shape,
}

impl Wanted {
    /// The tensors of a checkpoint, or else those that a model's saver restores.
    pub fn read(model_or_checkpoint: &Path) -> Result<Vec<Self>> {
        // Where there are both, the graph says what the model needs, and the checkpoint beside it may be the old one.
        let is_graph = model_or_checkpoint.extension().is_some_and(|ending| ending == "meta");
        let wanted = match Checkpoint::open(model_or_checkpoint).ok().filter(|_| !is_graph) {
            Some(checkpoint) => checkpoint.entries().iter().map(Self::from_entry).collect(),
            None => Self::from_model(&Model::open(model_or_checkpoint, None)?),
        };
        ensure!(!wanted.is_empty(), "{} has no variables", model_or_checkpoint.display());
        Ok(wanted)
    }

    fn from_entry(entry: &Entry) -> Self {
        Self { name: entry.name().into(), dtype: entry.dtype(), shape: entry.shape().clone() }
    }

    fn from_model(model: &Model) -> Vec<Self> {
        let variables = model.saved_variables();
        let has_saver = variables.iter().any(|variable| variable.in_saver);
        let wanted = variables.iter().filter(|variable| variable.in_saver || !has_saver).filter_map(|variable| {
            let shape = variable.slice.as_ref().map(|(whole, _)| whole.clone()).or_else(|| variable.shape.known())?;
            Some((&variable.key, Self { name: variable.key.clone(), dtype: variable.dtype, shape }))
        });
        wanted.collect::<BTreeMap<_, _>>().into_values().collect()
    }
}

/// A name split into what people change freely and what tells layers of one kind apart.
struct Name<'a> {
    text: &'a str,
    /// Its parts in lower case, without numbers and punctuation, and with one word for each kind of variable.
    words: Vec<String>,
    /// The numbers of each part.
    numbers: Vec<Vec<u64>>,
    dtype: DType,
    shape: &'a Shape,
}

impl<'a> Name<'a> {
    fn new(text: &'a str, dtype: DType, shape: &'a Shape) -> Self {
        let parts = || text.strip_suffix(VALUE_SUFFIX).unwrap_or(text).split('/');
        let mut words: Vec<String> =
            parts().map(|part| part.to_lowercase().replace(|c: char| !c.is_alphabetic(), "")).collect();
        if let Some(last) = words.last_mut()
            && let Some(group) = SYNONYMS.iter().find(|group| group.contains(&last.as_str()))
        {
            *last = group[0].into();
        }
        let numbers = |part: &str| {
            // The 2 of `conv2d` numbers nothing.
            let part = part.to_lowercase().replace("1d", "").replace("2d", "").replace("3d", "");
            part.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
        };
        Self { text, words, numbers: parts().map(numbers).collect(), dtype, shape }
    }

    fn role(&self) -> &str {
        self.words.last().map_or("", String::as_str)
    }

    fn all_numbers(&self) -> Vec<u64> {
        self.numbers.concat()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum View {
    Words,
    Text,
    WordsAndNumbers,
    Last(usize),
    FirstAndRole(usize),
    Role,
    Nothing,
}

impl View {
    fn of(self, name: &Name) -> String {
        let words = &name.words;
        match self {
            Self::Words => words.join("/"),
            Self::Text => name.text.into(),
            Self::WordsAndNumbers => format!("{} {:?}", words.join("/"), name.numbers),
            Self::Last(count) => words[words.len().saturating_sub(count)..].join("/"),
            Self::FirstAndRole(count) => format!("{} {}", words[..count.min(words.len() - 1)].join("/"), name.role()),
            Self::Role => name.role().into(),
            Self::Nothing => String::new(),
        }
    }
}

/// Pairs `sources` (an index, the name so far, and the tensor) with `wanted` names that are not `taken`.
pub(super) fn pair<'a>(
    sources: &[(usize, &str, &Entry)],
    wanted: &'a [Wanted],
    taken: &HashSet<&str>,
) -> BTreeMap<usize, (&'a str, Reason)> {
    // Slots are left to follow their variables.
    let names: HashSet<&str> = wanted.iter().map(|variable| variable.name.as_str()).collect();
    let is_open = |variable: &&Wanted| {
        !taken.contains(variable.name.as_str()) && !slots::is_named_as_slot(&variable.name, &names)
    };
    let targets: Vec<Name> = wanted
        .iter()
        .filter(is_open)
        .map(|variable| Name::new(&variable.name, variable.dtype, &variable.shape))
        .collect();
    let ours: Vec<Name> =
        sources.iter().map(|(_, name, entry)| Name::new(name, entry.dtype(), entry.shape())).collect();

    // Words come before the exact text: `dense_1, dense_2` against `dense, dense_1` is a shift, not one match.
    let views = [View::Words, View::Text, View::WordsAndNumbers].into_iter();
    let views = views.chain((2..=MAX_PARTS).rev().map(View::Last)).chain((1..=MAX_PARTS).rev().map(View::FirstAndRole));
    let (mut pairs, mut used) = (BTreeMap::new(), vec![false; targets.len()]);
    for view in views.chain([View::Role, View::Nothing]) {
        let mut groups = HashMap::<_, [Vec<usize>; 2]>::new();
        let open_sources =
            ours.iter().enumerate().filter(|(at, _)| !pairs.contains_key(&sources[*at].0)).map(|name| (0, name));
        let open_targets = targets.iter().enumerate().filter(|(at, _)| !used[*at]).map(|name| (1, name));
        for (side, (at, name)) in open_sources.chain(open_targets) {
            groups.entry((name.dtype, name.shape, view.of(name))).or_default()[side].push(at);
        }
        for [mut left, mut right] in groups.into_values() {
            if left.len() != right.len() || !sort_series(&mut left, &ours) || !sort_series(&mut right, &targets) {
                continue;
            }
            let is_known = |name: &Name| SYNONYMS.iter().any(|group| group[0] == name.role());
            let (first, other) = (&ours[left[0]], &targets[right[0]]);
            if view == View::Nothing && is_known(first) && is_known(other) && first.role() != other.role() {
                continue;
            }
            let numbered_alike =
                left.iter().zip(&right).all(|(&a, &b)| ours[a].all_numbers() == targets[b].all_numbers());
            // A leading scope may be added or removed. One that is replaced may well be another network's.
            let worded_alike = first.words.ends_with(&other.words) || other.words.ends_with(&first.words);
            let reason = match view {
                View::Role | View::Nothing if left.len() == 1 => Reason::SameShape,
                View::Nothing => Reason::SameOrder,
                _ if numbered_alike && worded_alike => Reason::SimilarName,
                _ if numbered_alike || left.len() == 1 => Reason::PartOfName,
                _ => Reason::SameOrder,
            };
            for (source, target) in left.into_iter().zip(right) {
                pairs.insert(sources[source].0, (targets[target].text, reason));
                used[target] = true;
            }
        }
    }
    pairs
}

/// Sorts names by their numbers, if numbers are all that tells them apart.
fn sort_series(group: &mut [usize], names: &[Name]) -> bool {
    group.sort_by(|&a, &b| names[a].numbers.cmp(&names[b].numbers));
    group.array_windows().all(|&[a, b]| names[a].words == names[b].words && names[a].numbers != names[b].numbers)
}
