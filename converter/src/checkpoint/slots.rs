//! Recognising optimizer state and moving averages, and the variable that each belongs to.

use std::collections::{HashMap, HashSet};

use tensorferry_formats::checkpoint::Entry;

use super::object_graph::{SLOT_MARK, VALUE_SUFFIX};

/// The default names of optimizers, and the slot names of well-known hand-written ones.
const OPTIMIZERS: [&str; 21] = [
    "Adadelta",
    "AdaMax",
    "Adagrad",
    "AdagradDA",
    "Adam",
    "AdamW",
    "AMSGrad",
    "Ftrl",
    "LAMB",
    "LARSOptimizer",
    "LazyAdam",
    "Momentum",
    "MomentumW",
    "Nadam",
    "ProximalAdagrad",
    "RMSProp",
    "adam_m",
    "adam_v",
    "lamb_m",
    "lamb_v",
    "Adafactor",
];
const MOVING_AVERAGE: &str = "ExponentialMovingAverage";
/// What a debiased moving average keeps beside it.
const DEBIASING: [&str; 2] = ["biased", "local_step"];
const PARAMETERS: [&str; 10] = ["kernel", "weights", "weight", "w", "bias", "biases", "b", "beta", "gamma", "variable"];

/// A tensor that exists for the sake of a variable. Its name is `prefix`, the variable's name, and `suffix`.
pub(super) struct Slot<'a> {
    pub owner: usize,
    /// The variable scope in which the optimizer was made.
    prefix: &'a str,
    suffix: &'a str,
}

impl Slot<'_> {
    pub fn name_under(&self, owner: &str) -> String {
        let is_object_slot = self.suffix.starts_with(SLOT_MARK);
        let owner = owner.strip_suffix(VALUE_SUFFIX).filter(|_| is_object_slot).unwrap_or(owner);
        [self.prefix, owner, self.suffix].concat()
    }

    pub fn is_moving_average(&self) -> bool {
        self.suffix.strip_prefix('/') == Some(MOVING_AVERAGE)
    }
}

/// The last part of a name, without the `_1` that makes it unique.
fn role(name: &str) -> &str {
    let last = name.rsplit('/').next().unwrap_or(name);
    last.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(last, |(stem, _)| stem)
}

/// Optimizer state by its name alone. Moving averages are not: those of a batch norm are needed for inference.
pub(crate) fn is_optimizer_state(name: &str) -> bool {
    name.contains(SLOT_MARK)
        || matches!(role(name), "beta1_power" | "beta2_power")
        || (name.contains('/') && OPTIMIZERS.contains(&role(name)))
}

/// For each entry, whether it is a slot. `entries` are sorted by name.
pub(super) fn find(entries: &[Entry]) -> Vec<Option<Slot<'_>>> {
    let index = |name: &str| entries.binary_search_by(|entry| entry.name().cmp(name)).ok();
    let twin = |entry: &Entry| {
        let owner = index(entry.name().rsplit_once('/')?.0)?;
        ((entries[owner].dtype(), entries[owner].shape()) == (entry.dtype(), entry.shape())).then_some(owner)
    };
    // An optimizer may have any name. It shows as one ending under several variables, always in their shape.
    let mut owners_by_role = HashMap::<&str, usize>::new();
    for entry in entries.iter().filter(|entry| twin(entry).is_some()) {
        *owners_by_role.entry(entry.name().rsplit('/').next().unwrap_or_default()).or_default() += 1;
    }

    let slots = entries.iter().map(|entry| {
        let (name, role) = (entry.name(), role(entry.name()));
        if let Some(at) = name.find(SLOT_MARK) {
            return Some(Slot {
                owner: index(&[&name[..at], VALUE_SUFFIX].concat())?,
                prefix: "",
                suffix: &name[at..],
            });
        }
        let (stem, last) = name.rsplit_once('/')?;
        if !is_slot_role(role) {
            let is_custom = owners_by_role.get(last) > Some(&1) && !PARAMETERS.contains(&role.to_lowercase().as_str());
            return Some(Slot { owner: twin(entry).filter(|_| is_custom)?, prefix: "", suffix: &name[stem.len()..] });
        }
        // The slot of a partitioned variable may have the part's name in between.
        let ends = [Some(stem.len()), stem.rfind('/')];
        let starts = || [0].into_iter().chain(stem.match_indices('/').map(|(at, _)| at + 1));
        ends.into_iter()
            .flatten()
            .flat_map(|end| starts().filter(move |&start| start < end).map(move |start| (start, end)))
            .find_map(|(start, end)| {
                let owner = index(&name[start..end])?;
                let fits = match end == stem.len() {
                    true => entries[owner].shape() == entry.shape() || role == "local_step",
                    false => entries[owner].shape().rank() == entry.shape().rank() && stem[end..].contains("t_"),
                };
                fits.then_some(Slot { owner, prefix: &name[..start], suffix: &name[end..] })
            })
    });
    slots.collect()
}

/// Whether `name` has a slot's ending under one of `names`.
pub(super) fn is_named_as_slot(name: &str, names: &HashSet<&str>) -> bool {
    let has_owner = name.rsplit_once('/').is_some_and(|(stem, _)| names.contains(stem));
    name.contains(SLOT_MARK)
        || (name.contains('/') && OPTIMIZERS.contains(&role(name)))
        || (has_owner && is_slot_role(role(name)))
}

fn is_slot_role(role: &str) -> bool {
    OPTIMIZERS.contains(&role) || role == MOVING_AVERAGE || DEBIASING.contains(&role)
}
