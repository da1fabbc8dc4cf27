//! `model.weights.h5`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use hdf5_pure::{FileBuilder, GroupBuilder};
use tensorferry_tensor::{DType, Result, error};

use crate::emit::Placed;
use crate::weights::Values;

/// Weights by the rest of their dataset's path.
type Entries<'a> = Vec<(&'a str, &'a Placed)>;

pub fn write(path: &Path, weights: &[Placed]) -> Result<()> {
    let mut file = FileBuilder::new();
    let mut layers = file.create_group("layers");
    fill(&mut layers, weights.iter().map(|weight| (weight.dataset.trim_start_matches("layers/"), weight)).collect())?;
    file.add_group(layers.finish());
    let mut out = BufWriter::new(File::create(path)?);
    file.finish_to(&mut out).map_err(|cause| error!(Unknown, "{cause}"))?;
    Ok(out.into_inner().map_err(|cause| cause.into_error())?.sync_all()?)
}

fn fill(group: &mut GroupBuilder, entries: Entries) -> Result<()> {
    let mut groups: BTreeMap<&str, Entries> = BTreeMap::new();
    for (path, weight) in entries {
        match path.split_once('/') {
            Some((first, rest)) => groups.entry(first).or_default().push((rest, weight)),
            None => add_dataset(group, path, weight)?,
        }
    }
    for (name, entries) in groups {
        let mut inner = group.create_group(name);
        fill(&mut inner, entries)?;
        group.add_group(inner.finish());
    }
    Ok(())
}

/// Keras casts what it reads to the weight's dtype, so three types that lose nothing are enough.
fn add_dataset(group: &mut GroupBuilder, name: &str, weight: &Placed) -> Result<()> {
    let value = weight.recipe.value(&Values::default())?;
    let dataset = group.create_dataset(name);
    dataset.with_shape(&value.shape().iter().map(|&size| size as u64).collect::<Vec<_>>());
    match value.dtype() {
        DType::F32 => dataset.with_f32_data(value.as_slice()?),
        dtype if dtype.is_integer() => dataset.with_i64_data(&value.to_i64s()?),
        _ => dataset.with_f64_data(&value.to_f64s()?),
    };
    Ok(())
}
