//! The table behind a handle. TensorFlow's kinds of table differ in their rules, and share this one structure.

use parking_lot::RwLock;
use tensorferry_ops_api::prelude::*;

use super::entries::{Entries, Rows};
use crate::column::Column;
use crate::hash::{GOLDEN_RATIO, murmur64};

pub(super) struct Table {
    name: String,
    kind: Kind,
    key_dtype: DType,
    value_dtype: DType,
    key_shape: Shape,
    value_shape: Shape,
    state: RwLock<State>,
}

enum Kind {
    /// Initialised once, then only read.
    Fixed,
    Mutable,
    /// Mutable, and saved as the buckets of an open-addressing table.
    Dense {
        /// The key of an empty bucket, then that of a deleted one if there is such a key.
        markers: Rows,
        max_load: f32,
    },
}

struct State {
    entries: Entries,
    initialized: bool,
    /// How many buckets TensorFlow's dense table would have by now.
    buckets: usize,
}

fn rows(tensor: &Tensor, shape: &Shape) -> Result<Rows> {
    Ok(Rows { elements: Column::of(tensor)?, width: shape.elements() })
}

fn joined(leading: &[usize], rest: &[usize]) -> Shape {
    leading.iter().chain(rest).copied().collect()
}

fn check_buckets(count: usize) -> Result<usize> {
    ensure!(count >= 4 && count.is_power_of_two(), "the count of buckets must be a power of 2 from 4 up, not {count}");
    Ok(count)
}

impl Kind {
    fn dense(cx: &Cpu) -> Result<Self> {
        let empty = cx.input(0);
        ensure!(empty.rank() <= 1 && !empty.is_empty(), "empty_key cannot have shape {}", empty.shape());
        let markers = rows(&Tensor::stack(empty.dtype(), empty.shape(), cx.inputs())?, empty.shape())?;
        let distinct = cx.inputs().get(1) != Some(empty);
        ensure!(distinct, "empty_key and deleted_key are both {empty}");
        let max_load: f32 = cx.attr("max_load_factor")?;
        ensure!(max_load > 0.0 && max_load < 1.0, "max_load_factor must be between 0 and 1, but is {max_load}");
        Ok(Self::Dense { markers, max_load })
    }

    fn is_marker(&self, keys: &Rows, row: usize) -> bool {
        let Self::Dense { markers, .. } = self else { return false };
        (0..markers.elements.len() / markers.width).any(|marker| markers.identity(marker) == keys.identity(row))
    }
}

impl Table {
    pub(super) fn new(cx: &Cpu) -> Result<Self> {
        let (kind, key_shape, buckets) = match cx.node.op() {
            op if op.contains("Dense") => {
                (Kind::dense(cx)?, cx.input(0).shape().clone(), check_buckets(cx.attr("initial_num_buckets")?)?)
            }
            op if op.contains("Mutable") => (Kind::Mutable, Shape::scalar(), 0),
            _ => (Kind::Fixed, Shape::scalar(), 0),
        };
        let (key_dtype, value_dtype) = (cx.attr::<DType>("key_dtype")?, cx.attr("value_dtype")?);
        ensure!(
            key_dtype.is_integer() || key_dtype == DType::String,
            Unimplemented,
            "{key_dtype} keys are unsupported"
        );
        let value_shape: Shape = cx.node.optional_attr("value_shape")?.unwrap_or_default();
        ensure!(value_shape.rank() <= 1, "the values must be scalars or vectors, but have shape {value_shape}");
        let entries = Self::empty([(key_dtype, &key_shape), (value_dtype, &value_shape)])?;
        let state = RwLock::new(State { entries, initialized: !matches!(kind, Kind::Fixed), buckets });
        Ok(Self { name: cx.node.name.clone(), kind, key_dtype, value_dtype, key_shape, value_shape, state })
    }

    fn empty(columns: [(DType, &Shape); 2]) -> Result<Entries> {
        let [keys, values] = columns.map(|(dtype, shape)| rows(&Tensor::zeros(dtype, [0])?, shape));
        Ok(Entries::new(keys?, values?))
    }

    fn no_entries(&self) -> Result<Entries> {
        Self::empty([(self.key_dtype, &self.key_shape), (self.value_dtype, &self.value_shape)])
    }

    pub(super) fn dtypes(&self) -> (DType, DType) {
        (self.key_dtype, self.value_dtype)
    }

    pub(super) fn check_dtypes(&self, keys: DType, values: DType) -> Result<()> {
        let Self { name, key_dtype, value_dtype, .. } = self;
        ensure!(
            (keys, values) == self.dtypes(),
            "table '{name}' maps {key_dtype} to {value_dtype}, not {keys} to {values}"
        );
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.state.read().entries.len()
    }

    pub(super) fn is_initialized(&self) -> bool {
        self.state.read().initialized
    }

    /// The keys as rows, and the shape in which those rows are arranged.
    fn read_keys(&self, keys: &Tensor) -> Result<(Rows, Shape)> {
        let leading = keys.shape().strip_suffix(&self.key_shape[..]);
        let leading =
            leading.ok_or_else(|| error!("keys of shape {} do not end in {}", keys.shape(), self.key_shape))?;
        let (rows, leading) = (rows(keys, &self.key_shape)?, Shape::from(leading));
        if let Some(row) = (0..leading.elements()).find(|&row| self.kind.is_marker(&rows, row)) {
            bail!("{} is the table's empty_key or deleted_key, and cannot be used as a key", rows.show(row)?);
        }
        Ok((rows, leading))
    }

    fn read_pairs(&self, keys: &Tensor, values: &Tensor) -> Result<(Rows, Rows, usize)> {
        self.check_dtypes(keys.dtype(), values.dtype())?;
        let (key_rows, leading) = self.read_keys(keys)?;
        let wanted = joined(&leading, &self.value_shape);
        ensure!(*values.shape() == wanted, "the values must have shape {wanted}, but have {}", values.shape());
        Ok((key_rows, rows(values, &self.value_shape)?, leading.elements()))
    }

    pub(super) fn find(&self, keys: &Tensor, default: &Tensor) -> Result<Tensor> {
        self.check_dtypes(keys.dtype(), default.dtype())?;
        let (keys, leading) = self.read_keys(keys)?;
        let shape = joined(&leading, &self.value_shape);
        let shared_default = *default.shape() == self.value_shape;
        let fits = shared_default || (*default.shape() == shape && matches!(self.kind, Kind::Mutable));
        ensure!(fits, "the default must have shape {}, but has {}", self.value_shape, default.shape());
        let default = rows(default, &self.value_shape)?;
        let state = self.state.read();
        if !state.initialized {
            let error = error!(FailedPrecondition, "table '{}' is not initialized", self.name);
            return Err(error.hint("run the graph's table initializer first, usually named init_all_tables"));
        }
        let mut found = self.no_entries()?.values;
        for row in 0..leading.elements() {
            match state.entries.position(&keys, row) {
                Some(position) => found.push(&state.entries.values, position),
                None => found.push(&default, if shared_default { 0 } else { row }),
            }
        }
        found.elements.into_tensor(shape)
    }

    fn check_mutable(&self) -> Result<()> {
        ensure!(!matches!(self.kind, Kind::Fixed), Unimplemented, "changing hash table '{}' is unsupported", self.name);
        Ok(())
    }

    pub(super) fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.check_mutable()?;
        let (keys, values, count) = self.read_pairs(keys, values)?;
        let mut state = self.state.write();
        while let Kind::Dense { max_load, .. } = self.kind
            && (state.entries.len() + count) as f32 > state.buckets as f32 * max_load
        {
            state.buckets = state.buckets.checked_mul(2).ok_or_else(|| error!("max_load_factor is too small"))?;
        }
        (0..count).for_each(|row| state.entries.insert(&keys, &values, row));
        Ok(())
    }

    pub(super) fn remove(&self, keys: &Tensor) -> Result<()> {
        self.check_mutable()?;
        self.check_dtypes(keys.dtype(), self.value_dtype)?;
        let (keys, leading) = self.read_keys(keys)?;
        let mut state = self.state.write();
        (0..leading.elements()).for_each(|row| state.entries.remove(&keys, row));
        Ok(())
    }

    /// Fills a fixed table. Doing it again with the same entries is harmless.
    pub(super) fn initialize(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        ensure!(matches!(self.kind, Kind::Fixed), "table '{}' is mutable, and takes no initializer", self.name);
        let (keys, values, count) = self.read_pairs(keys, values)?;
        let mut entries = self.no_entries()?;
        for row in 0..count {
            match entries.position(&keys, row) {
                None => entries.insert(&keys, &values, row),
                Some(at) if entries.values.identity(at) == values.identity(row) => {}
                Some(at) => {
                    let (key, first, second) = (keys.show(row)?, entries.values.show(at)?, values.show(row)?);
                    bail!(FailedPrecondition, "key {key} has two values, {first} and {second}");
                }
            }
        }
        let mut state = self.state.write();
        let agrees = !state.initialized || state.entries.same_as(&entries);
        ensure!(agrees, FailedPrecondition, "table '{}' is already initialized, with other entries", self.name);
        (state.entries, state.initialized) = (entries, true);
        Ok(())
    }

    /// Replaces all entries with what [`Table::export`] gave.
    pub(super) fn import(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let (keys, values, count) = match self.kind {
            Kind::Fixed => return self.initialize(keys, values),
            Kind::Mutable => self.read_pairs(keys, values)?,
            Kind::Dense { .. } => self.read_buckets(keys, values)?,
        };
        let mut entries = self.no_entries()?;
        (0..count).filter(|&row| !self.kind.is_marker(&keys, row)).for_each(|row| entries.insert(&keys, &values, row));
        *self.state.write() = State { entries, initialized: true, buckets: count };
        Ok(())
    }

    fn read_buckets(&self, keys: &Tensor, values: &Tensor) -> Result<(Rows, Rows, usize)> {
        self.check_dtypes(keys.dtype(), values.dtype())?;
        let count = check_buckets(keys.shape().first().copied().unwrap_or(0))?;
        let fits = |tensor: &Tensor, row: &Shape| count.checked_mul(row.elements()) == Some(tensor.len());
        let fit = fits(keys, &self.key_shape) && fits(values, &self.value_shape);
        ensure!(
            fit,
            "keys {} and values {} are not the buckets of table '{}'",
            keys.shape(),
            values.shape(),
            self.name
        );
        Ok((rows(keys, &self.key_shape)?, rows(values, &self.value_shape)?, count))
    }

    pub(super) fn export(&self) -> Result<[Tensor; 2]> {
        let state = self.state.read();
        ensure!(state.initialized, Aborted, "table '{}' is not initialized", self.name);
        if let Kind::Dense { markers, .. } = &self.kind {
            return self.export_buckets(&state, markers);
        }
        let Entries { keys, values, .. } = &state.entries;
        let value_shape = joined(&[state.entries.len()], &self.value_shape);
        Ok([keys.elements.clone().into_vector()?, values.elements.clone().into_tensor(value_shape)?])
    }

    /// TensorFlow restores these arrays as they are, so each key must lie where its probing will look.
    fn export_buckets(&self, State { entries, buckets, .. }: &State, markers: &Rows) -> Result<[Tensor; 2]> {
        let Entries { mut keys, mut values, .. } = self.no_entries()?;
        let (key_shape, value_shape) = (Shape::from([*buckets, keys.width]), Shape::from([*buckets, values.width]));
        keys.elements.pad(&markers.elements, key_shape.checked_elements()?)?;
        values.elements.pad(&Column::new(self.value_dtype)?, value_shape.checked_elements()?)?;
        (0..*buckets).for_each(|bucket| keys.set(bucket, markers, 0));
        for row in 0..entries.len() {
            let (mut bucket, mut probes) = (bucket_hash(&entries.keys, row) as usize % buckets, 0);
            while keys.identity(bucket) != markers.identity(0) {
                probes += 1;
                bucket = (bucket + probes) % buckets;
            }
            keys.set(bucket, &entries.keys, row);
            values.set(bucket, &entries.values, row);
        }
        Ok([keys.elements.into_tensor(key_shape)?, values.elements.into_tensor(value_shape)?])
    }
}

fn bucket_hash(keys: &Rows, row: usize) -> u64 {
    let hash = |index| match (keys.elements.dtype(), keys.elements.get(index)) {
        (DType::String, string) => murmur64(string),
        (DType::I32, &[a, b, c, d]) => i32::from_le_bytes([a, b, c, d]) as u64,
        (_, number) => number.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let combine = |state: u64, hash: u64| {
        state ^ hash.wrapping_add(GOLDEN_RATIO).wrapping_add(state << 10).wrapping_add(state >> 4)
    };
    if keys.width == 1 { hash(row) } else { keys.span(row).map(hash).fold(0, combine) }
}
