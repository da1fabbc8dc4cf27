//! Recognising optimizer state and moving averages, and the variable that each belongs to.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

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
/// The optimizers of `tf.keras`, whose state is named `Adam/iter` and `Adam/dense/kernel/m`.
const KERAS_OPTIMIZERS: [&str; 8] = ["Adadelta", "Adagrad", "Adam", "Adamax", "Ftrl", "Nadam", "RMSprop", "SGD"];
const KERAS_SLOTS: [&str; 10] =
    ["m", "v", "vhat", "momentum", "rms", "mg", "accumulator", "accum_grad", "accum_var", "linear"];
const KERAS_SETTINGS: [&str; 11] = [
    "iter",
    "learning_rate",
    "decay",
    "beta_1",
    "beta_2",
    "momentum",
    "momentum_cache",
    "rho",
    "learning_rate_power",
    "l1_regularization_strength",
    "l2_regularization_strength",
];
const MOVING_AVERAGE: &str = "ExponentialMovingAverage";
/// What a debiased moving average keeps beside it.
const DEBIASING: [&str; 2] = ["biased", "local_step"];
const PARAMETERS: [&str; 10] = ["kernel", "weights", "weight", "w", "bias", "biases", "b", "beta", "gamma", "variable"];

/// A tensor that exists for the sake of a variable. Its name is `prefix`, the variable's name, and `suffix`.
pub(super) struct Slot<'a> {
    pub owner: usize,
    /// Its ending is not a known one, but appears under several variables.
    pub is_guess: bool,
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
        || name
            .rsplit_once('/')
            .is_some_and(|(stem, last)| KERAS_SETTINGS.contains(&last) && KERAS_OPTIMIZERS.contains(&role(stem)))
        || matches!(role(name), "beta1_power" | "beta2_power")
        || (name.contains('/') && OPTIMIZERS.contains(&role(name)))
}

/// A hand-written batch norm keeps the last batch's moments under such names, and infers with their moving averages.
pub(super) fn is_batch_statistic(name: &str) -> bool {
    let role = role(name).to_lowercase();
    matches!(role.strip_prefix("batch_").unwrap_or(&role), "mean" | "var" | "variance")
}

/// Where the variable's name lies in `name`, if that is named as a slot of a `tf.keras` optimizer.
fn keras_owner(name: &str) -> Option<Range<usize>> {
    let (stem, _) = name.rsplit_once('/').filter(|(_, last)| KERAS_SLOTS.contains(last))?;
    let (at, _) = stem.rmatch_indices('/').find(|&(at, _)| KERAS_OPTIMIZERS.contains(&role(&stem[..at])))?;
    Some(at + 1..stem.len())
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
                is_guess: false,
                prefix: "",
                suffix: &name[at..],
            });
        }
        if let Some(Range { start, end }) = keras_owner(name)
            && let Some(owner) = index(&name[start..end]).filter(|&owner| entries[owner].shape() == entry.shape())
        {
            return Some(Slot { owner, is_guess: false, prefix: &name[..start], suffix: &name[end..] });
        }
        let (stem, last) = name.rsplit_once('/')?;
        if !is_slot_role(role) {
            let is_custom = owners_by_role.get(last) > Some(&1) && !PARAMETERS.contains(&role.to_lowercase().as_str());
            let owner = twin(entry).filter(|_| is_custom)?;
            return Some(Slot { owner, is_guess: true, prefix: "", suffix: &name[stem.len()..] });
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
                fits.then_some(Slot { owner, is_guess: false, prefix: &name[..start], suffix: &name[end..] })
            })
    });
    slots.collect()
}

/// Whether `name` has a slot's ending under one of `names`.
pub(super) fn is_named_as_slot(name: &str, names: &HashSet<&str>) -> bool {
    let has_owner = name.rsplit_once('/').is_some_and(|(stem, _)| names.contains(stem));
    name.contains(SLOT_MARK)
        || (name.contains('/') && OPTIMIZERS.contains(&role(name)))
        || keras_owner(name).is_some_and(|owner| names.contains(&name[owner]))
        || (has_owner && is_slot_role(role(name)))
}

fn is_slot_role(role: &str) -> bool {
    OPTIMIZERS.contains(&role) || role == MOVING_AVERAGE || DEBIASING.contains(&role)
}
