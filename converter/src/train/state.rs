//! `train_state.npz`: the slots, counters and other variables that training needs besides the model's weights.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value, json};
use tensorferry_formats::npz::NpzWriter;
use tensorferry_graph::NodeId;
use tensorferry_tensor::{Result, Tensor};

use crate::original::Original;
use crate::weights::{Recipe, Values};

pub const FILE: &str = "train_state.npz";
/// `helpers.py.in` has it too.
const VERSION: i32 = 1;

/// One array: a recipe, applied to other variables than its own.
pub struct Entry {
    pub key: String,
    pub recipe: Recipe,
    /// For each of the recipe's sources by name, the variable that takes its place.
    pub from: HashMap<String, NodeId>,
}

impl Entry {
    /// The recipe as `variables.json` spells it, with the names of the variables that it is applied to.
    pub fn to_json(&self, original: &Original) -> Value {
        let mut recipe = self.recipe.to_json();
        self.rename(&mut recipe, original);
        recipe
    }

    fn rename(&self, recipe: &mut Value, original: &Original) {
        if let Some(&variable) = recipe.as_str().and_then(|name| self.from.get(name)) {
            *recipe = json!(original.graph[variable].name);
        } else if let Some(parts) = recipe.get_mut("of").and_then(Value::as_array_mut) {
            parts.iter_mut().for_each(|part| self.rename(part, original));
        }
    }
}

/// Slots are larger than the model, so each is read only when its turn comes. `fresh` has the values of the
/// variables that the checkpoint lacks.
pub fn write(path: &Path, original: &Original, entries: &[Entry], fresh: &HashMap<NodeId, Tensor>) -> Result<()> {
    let mut file = NpzWriter::create(path, false)?;
    file.add("version", &Tensor::scalar(VERSION))?;
    for entry in entries {
        let mut values = Values::default();
        for source in entry.recipe.sources() {
            let variable = entry.from[&source.name];
            let value = fresh.get(&variable).cloned().map_or_else(|| original.model.read_variable(variable), Ok)?;
            values.0.insert(source.name.clone(), value.reshape(source.value.shape())?);
        }
        file.add(&entry.key, &entry.recipe.value(&values)?)?;
    }
    file.finish()
}
