//! A variable's storage, the same for reference and resource variables.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use tensorferry_graph::PartialShape;
use tensorferry_tensor::{DType, Error, Result, Tensor, ensure, error};

/// A resource handle holds one directly; a reference holds it in a [`Reference`].
#[derive(Debug)]
pub struct Variable {
    pub name: String,
    pub dtype: DType,
    /// The shape that the graph declares.
    pub shape: PartialShape,
    value: Mutex<Option<Tensor>>,
    version: AtomicU64,
}

/// What flows along a reference edge. The executor reads it when a consumer that wants a value runs.
#[derive(Clone, Debug)]
pub struct Reference(pub Arc<Variable>);

impl Variable {
    pub fn new(name: impl Into<String>, dtype: DType, shape: PartialShape) -> Self {
        Self { name: name.into(), dtype, shape, value: Mutex::new(None), version: AtomicU64::new(0) }
    }

    pub fn is_initialized(&self) -> bool {
        self.value.lock().is_some()
    }

    /// Changes on every write, so it keys whatever is derived from the value.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// A snapshot: later writes copy the elements if it is still alive.
    #[inline]
    pub fn read(&self) -> Result<Tensor> {
        self.value.lock().clone().ok_or_else(|| self.uninitialized())
    }

    pub fn assign(&self, value: Tensor) -> Result<()> {
        let (name, dtype) = (&self.name, self.dtype);
        ensure!(value.dtype() == dtype, "cannot assign {} to the {dtype} variable '{name}'", value.dtype());
        *self.lock_for_writing() = Some(value);
        Ok(())
    }

    /// Locks the value for changing it in place. An op that locks several variables does so in address order.
    pub fn lock_for_writing(&self) -> MutexGuard<'_, Option<Tensor>> {
        let guard = self.value.lock();
        self.version.fetch_add(1, Ordering::AcqRel);
        guard
    }

    /// Changes an initialised value in place.
    pub fn update<R>(&self, change: impl FnOnce(&mut Tensor) -> Result<R>) -> Result<R> {
        change(self.lock_for_writing().as_mut().ok_or_else(|| self.uninitialized())?)
    }

    pub fn uninitialized(&self) -> Error {
        error!(FailedPrecondition, "variable '{}' has no value", self.name)
    }
}
