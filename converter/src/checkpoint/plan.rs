//! Deciding the new name of every tensor.

use std::collections::{BTreeMap, HashSet};
use std::fmt::{self, Write};

use serde::Serialize;
use tensorferry_formats::Checkpoint;
use tensorferry_formats::checkpoint::{Entry, OBJECT_GRAPH_KEY};
use tensorferry_tensor::{Result, error};

use super::slots::{self, Slot};
use super::{Rules, Substitution, like, object_graph};

/// How many names of one kind a message spells out.
const MAX_LISTED: usize = 20;

/// What a renaming will do.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// One for each tensor, in the checkpoint's order.
    #[serde(rename = "tensors")]
    pub steps: Vec<Step>,
    /// Tensors that [`Rules::like`] found no place for; they keep their names.
    pub unpaired: Vec<String>,
    /// Variables of [`Rules::like`] that no tensor was found for.
    pub unfilled: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub(super) object_based: bool,
}

/// What happens to one tensor.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    pub old: String,
    /// `None` if it is dropped.
    pub new: Option<String>,
    /// The last rule that touched it.
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    Unchanged,
    Rule,
    FollowsVariable,
    TrainingState,
    MovingAverage,
    SimilarName,
    /// A guess: names and shapes leave several candidates, which are taken in the order of their numbers.
    SameOrder,
    /// A guess: nothing else has this shape.
    SameShape,
    /// A guess: the names differ in a scope or a number, but nothing else of this shape comes as close.
    PartOfName,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Unchanged => "unchanged",
            Self::Rule => "by a rule",
            Self::FollowsVariable => "follows its variable",
            Self::TrainingState => "training state",
            Self::MovingAverage => "the moving average takes the variable's place",
            Self::SimilarName => "paired by name and shape",
            Self::SameOrder => "guessed from order and shape",
            Self::SameShape => "guessed from shape",
            Self::PartOfName => "guessed from part of the name and shape",
        })
    }
}

impl Step {
    pub fn is_renamed(&self) -> bool {
        self.new.as_ref().is_some_and(|new| *new != self.old)
    }
}

impl Plan {
    /// Fails if two tensors would get one name, or one would get none.
    pub fn check(&self) -> Result<()> {
        let mut sources = BTreeMap::<&str, Vec<&str>>::new();
        for step in &self.steps {
            if let Some(new) = &step.new {
                sources.entry(new).or_default().push(&step.old);
            }
        }
        if sources.is_empty() && !self.steps.is_empty() {
            return Err(
                error!("the rules drop all {} tensors", self.steps.len()).hint("see them at work with --dry-run")
            );
        }
        if let Some((new, old)) = sources.iter().find(|(new, _)| new.is_empty() || new.starts_with('\0')) {
            return Err(error!("{:?} would be named {new:?}, which a checkpoint cannot hold", old[0]));
        }
        sources.retain(|_, old| old.len() > 1);
        if sources.is_empty() {
            return Ok(());
        }
        let mut message = String::from("several tensors would get the same name");
        for (new, old) in sources.iter().take(MAX_LISTED) {
            let _ = write!(message, "\n    {new:?} from {}", listed(old));
        }
        if sources.len() > MAX_LISTED {
            let _ = write!(message, "\n    and {} more", sources.len() - MAX_LISTED);
        }
        Err(error!("{message}").hint("make the rules more specific, or leave one out with --drop"))
    }
}

pub(super) fn listed(names: &[&str]) -> String {
    let shown: Vec<String> = names.iter().take(MAX_LISTED).map(|name| format!("{name:?}")).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

impl Rules {
    /// Works out the new names without reading any tensor. [`Plan::check`] says whether they can be used.
    pub fn plan(&self, checkpoint: &Checkpoint) -> Result<Plan> {
        let mut planner = Planner::new(checkpoint, &self.map);
        for pattern in &self.drop {
            let matched = planner.stage(Reason::Rule, &mut |_, name| pattern.is_match(name).then_some(None));
            if !matched && !planner.entries.iter().any(|entry| pattern.is_match(entry.name())) {
                planner.warn(format!("--drop '{pattern}' matches no name"));
            }
        }
        if self.strip_slots {
            planner.strip_slots(self.use_moving_averages);
        }
        planner.apply_map(checkpoint, &self.map);
        for preset in &self.presets {
            let matched = preset.substitutions()?.iter().fold(false, |any, rule| planner.substitute(rule) | any);
            if !matched {
                planner.warn(format!("--preset {} matches no name", preset.name()));
            }
        }
        for rule in &self.substitutions {
            if !planner.substitute(rule) {
                planner.warn(format!("--regex '{}' matches no name", rule.pattern()));
            }
        }
        if let Some(wanted) = &self.like {
            planner.pair_with(wanted);
        }
        planner.warn_of_stray_slots();
        planner.warn_of_dropped_guesses();
        if self.use_moving_averages {
            planner.use_moving_averages();
        }
        planner.finish_object_graph(self.object_based);
        Ok(planner.plan)
    }
}

struct Planner<'a> {
    entries: &'a [Entry],
    slots: Vec<Option<Slot<'a>>>,
    /// The slots, each after its owner: an owner's name is the shorter.
    slot_order: Vec<usize>,
    /// Names that later rules leave alone.
    settled: Vec<bool>,
    /// Tensors with an entry of their own in the map, which therefore never follow a variable.
    is_mapped: Vec<bool>,
    plan: Plan,
}

impl<'a> Planner<'a> {
    fn new(checkpoint: &'a Checkpoint, map: &BTreeMap<String, Option<String>>) -> Self {
        let entries = checkpoint.entries();
        let slots = slots::find(entries);
        let mut slot_order: Vec<usize> = (0..entries.len()).filter(|&index| slots[index].is_some()).collect();
        slot_order.sort_by_key(|&index| entries[index].name().len());
        let step = |entry: &Entry| Step {
            old: entry.name().into(),
            new: Some(entry.name().into()),
            reason: Reason::Unchanged,
        };
        let steps = entries.iter().map(step).collect();
        let plan =
            Plan { steps, unpaired: Vec::new(), unfilled: Vec::new(), warnings: Vec::new(), object_based: false };
        let has_entry = |entry: &Entry| {
            let as_tensor = format!("{}:0", entry.name());
            map.contains_key(entry.name()) || (map.contains_key(&as_tensor) && checkpoint.entry(&as_tensor).is_none())
        };
        let is_mapped = entries.iter().map(has_entry).collect();
        Self { entries, slots, slot_order, settled: vec![false; entries.len()], is_mapped, plan }
    }

    fn warn(&mut self, warning: String) {
        self.plan.warnings.push(warning);
    }

    /// Applies one rule, which answers `None` for a name that it does not match. A slot that the rule leaves as it
    /// is then follows its variable. Returns whether anything matched.
    fn stage(&mut self, reason: Reason, rule: &mut dyn FnMut(usize, &str) -> Option<Option<String>>) -> bool {
        let steps = &mut self.plan.steps;
        let mut before: Vec<Option<String>> = vec![None; steps.len()];
        let mut matched = false;
        for (index, step) in steps.iter_mut().enumerate().filter(|(index, _)| !self.settled[*index]) {
            if let Some(new) = step.new.as_deref().and_then(|name| rule(index, name)) {
                matched = true;
                if new != step.new {
                    before[index] = std::mem::replace(&mut step.new, new);
                    step.reason = reason;
                }
            }
        }
        for &index in &self.slot_order {
            if let Some(slot) = &self.slots[index]
                && let Some(former) = &before[slot.owner]
                && !self.settled[index]
                && !self.is_mapped[index]
                && let Some(name) = &steps[index].new
            {
                let is_untouched = before[index].is_none() && *name == slot.name_under(former);
                let new = steps[slot.owner].new.as_ref().map(|owner| slot.name_under(owner));
                if is_untouched || new.is_none() {
                    before[index] = std::mem::replace(&mut steps[index].new, new);
                    steps[index].reason = Reason::FollowsVariable;
                }
            }
        }
        matched
    }

    fn substitute(&mut self, rule: &Substitution) -> bool {
        // TensorFlow looks for the object graph under its one key.
        let matches = |name: &str| name != OBJECT_GRAPH_KEY && rule.pattern().is_match(name);
        self.stage(Reason::Rule, &mut |_, name| matches(name).then(|| Some(rule.apply(name).into_owned())))
    }

    fn strip_slots(&mut self, keep_moving_averages: bool) {
        let is_state = |(slot, entry): (&Option<Slot>, &Entry)| match slot {
            Some(slot) if slot.is_moving_average() => {
                !keep_moving_averages && !slots::is_batch_statistic(self.entries[slot.owner].name())
            }
            Some(_) => true,
            None => slots::is_optimizer_state(entry.name()),
        };
        let stripped: Vec<bool> = self.slots.iter().zip(self.entries).map(is_state).collect();
        if !self.stage(Reason::TrainingState, &mut |index, _| stripped[index].then_some(None)) {
            self.warn("--strip-slots finds no optimizer state or moving average".into());
        }
    }

    fn apply_map(&mut self, checkpoint: &Checkpoint, map: &BTreeMap<String, Option<String>>) {
        let (mut by_key, mut unknown) = (BTreeMap::new(), Vec::new());
        for (old, new) in map {
            // People write `variable.name`, which ends in `:0`.
            match (checkpoint.entry(old), old.strip_suffix(":0").and_then(|old| checkpoint.entry(old))) {
                (Some(entry), _) => drop(by_key.insert(entry.name(), new.as_deref())),
                (None, Some(entry)) => {
                    by_key
                        .entry(entry.name())
                        .or_insert(new.as_deref().map(|new| new.strip_suffix(":0").unwrap_or(new)));
                }
                (None, None) => unknown.push(old.as_str()),
            }
        }
        self.stage(Reason::Rule, &mut |_, name| by_key.get(name).map(|new| new.map(String::from)));
        for (index, step) in self.plan.steps.iter().enumerate() {
            self.settled[index] = self.is_mapped[index] || step.reason == Reason::FollowsVariable;
        }
        if let Some(first) = unknown.first() {
            let nearest = checkpoint.nearest(first, None, 1);
            let nearest =
                nearest.first().map_or(String::new(), |entry| format!(" (nearest to the first: {:?})", entry.name()));
            self.warn(format!("the map names tensors that the checkpoint lacks: {}{nearest}", listed(&unknown)));
        }
    }

    fn pair_with(&mut self, wanted: &[like::Wanted]) {
        let steps = &self.plan.steps;
        let is_open =
            |index: usize| !self.settled[index] && self.slots[index].is_none() && steps[index].old != OBJECT_GRAPH_KEY;
        let taken: HashSet<&str> = (0..steps.len())
            .filter(|&index| self.settled[index])
            .filter_map(|index| steps[index].new.as_deref())
            .collect();
        let source = |index: usize| Some((index, steps[index].new.as_deref()?, &self.entries[index]));
        let sources: Vec<_> = (0..steps.len()).filter(|&index| is_open(index)).filter_map(source).collect();
        let pairs = like::pair(&sources, wanted, &taken);

        let unpaired = sources.iter().filter(|(index, ..)| !pairs.contains_key(index));
        self.plan.unpaired = unpaired.map(|(.., entry)| entry.name().to_owned()).collect();
        self.stage(Reason::SimilarName, &mut |index, _| pairs.get(&index).map(|(name, _)| Some(name.to_string())));
        for (&index, &(_, reason)) in &pairs {
            let step = &mut self.plan.steps[index];
            if step.reason == Reason::SimilarName {
                step.reason = reason;
            }
        }
        let filled: HashSet<&str> = self.plan.steps.iter().filter_map(|step| step.new.as_deref()).collect();
        let paired: HashSet<&str> = pairs.values().map(|(name, _)| *name).collect();
        let leftovers: HashSet<&str> = self.plan.unpaired.iter().map(String::as_str).collect();
        let is_unfilled = |name: &&str| !paired.contains(name) && (!filled.contains(name) || leftovers.contains(name));
        let names = wanted.iter().map(|variable| variable.name.as_str()).filter(|name| *name != OBJECT_GRAPH_KEY);
        self.plan.unfilled = names.filter(is_unfilled).map(String::from).collect();
    }

    fn warn_of_stray_slots(&mut self) {
        let steps = &self.plan.steps;
        let is_stray = |&&index: &&usize| {
            let names = self.slots[index]
                .as_ref()
                .and_then(|slot| Some((slot, steps[slot.owner].new.as_ref()?, steps[index].new.as_ref()?)));
            names.is_some_and(|(slot, owner, name)| {
                !self.settled[index] && !name.contains(owner) && *name != slot.name_under(owner)
            })
        };
        let stray: Vec<usize> = self.slot_order.iter().filter(is_stray).copied().collect();
        if let Some(&first) = stray.first() {
            let (count, Step { old, new, .. }) = (stray.len(), &steps[first]);
            let new = new.as_deref().unwrap_or_default();
            self.warn(format!("the rules move {count} slots away from their variables, such as {old:?} to {new:?}"));
        }
    }

    /// A pruning mask looks just like the slot of an optimizer with a name of its own.
    fn warn_of_dropped_guesses(&mut self) {
        let is_lost = |(slot, step): &(&Option<Slot>, &Step)| {
            slot.as_ref().is_some_and(|slot| slot.is_guess) && step.new.is_none() && step.reason != Reason::Rule
        };
        let lost = self.slots.iter().zip(&self.plan.steps).filter(is_lost);
        let names: Vec<&str> = lost.map(|(_, step)| step.old.as_str()).collect();
        if !names.is_empty() {
            let names = listed(&names);
            self.warn(format!("dropping {names}, which are only guessed to be slots; check that the model needs none"));
        }
    }

    fn use_moving_averages(&mut self) {
        let mut found = false;
        for &index in &self.slot_order {
            if let Some(slot) = self.slots[index].as_ref().filter(|slot| slot.is_moving_average())
                && self.plan.steps[index].new.is_some()
                && let Some(name) = self.plan.steps[slot.owner].new.take()
            {
                self.plan.steps[index].new = Some(name);
                self.plan.steps[index].reason = Reason::MovingAverage;
                self.plan.steps[slot.owner].reason = Reason::MovingAverage;
                found = true;
            }
        }
        if !found {
            self.warn("--use-moving-averages finds no moving average of a variable".into());
        }
    }

    fn finish_object_graph(&mut self, object_based: bool) {
        self.plan.object_based = object_based;
        let steps = &mut self.plan.steps;
        if object_based {
            steps.iter_mut().filter_map(|step| step.new.as_mut()).for_each(object_graph::make_key);
        } else if steps.iter().any(|step| step.new.as_deref() == Some(OBJECT_GRAPH_KEY))
            && steps.iter().any(Step::is_renamed)
        {
            self.warn(
                "tf.train.Checkpoint finds values by attribute, not by key, and will still use the old attributes; \
                 add --object-based to make the new names the attributes"
                    .into(),
            );
        }
    }
}
