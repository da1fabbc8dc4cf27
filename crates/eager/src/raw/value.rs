//! A computed tensor, and a computed gradient.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tensorferry_compat_v1::{Array, PartialShape, Result};
use tensorferry_ops::Variable;

/// An array with an identity, by which tapes know it. A clone has the same.
#[derive(Clone, Debug)]
pub struct Value {
    array: Array,
    id: u64,
    is_trainable: bool,
}

impl Value {
    pub fn new(array: Array) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { array, id: NEXT.fetch_add(1, Ordering::Relaxed), is_trainable: false }
    }

    /// The handle of a new variable. Tapes watch a trainable one without being asked.
    pub fn variable(name: &str, initial: Array, shape: PartialShape, is_trainable: bool) -> Result<Self> {
        let variable = Variable::new(name, initial.dtype(), shape);
        variable.assign(initial)?;
        Ok(Self { is_trainable, ..Self::new(Array::resource(Arc::new(variable))) })
    }

    pub fn array(&self) -> &Array {
        &self.array
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn is_trainable(&self) -> bool {
        self.is_trainable
    }

    /// The variable that it is a handle to.
    pub fn storage(&self) -> Option<&Variable> {
        self.array.handle()
    }
}

#[derive(Clone, Debug)]
pub enum Gradient {
    Dense(Value),
    /// Some rows of a larger tensor, whose other rows are zero. Rows with the same index add up.
    Slices {
        values: Value,
        indices: Value,
        dense_shape: Value,
    },
}

impl Gradient {
    /// From one value, or from the three of slices. Any other count is no gradient.
    pub fn from_parts(parts: Vec<Value>) -> Option<Self> {
        match <[Value; 3]>::try_from(parts) {
            Ok([values, indices, dense_shape]) => Some(Self::Slices { values, indices, dense_shape }),
            Err(parts) => <[Value; 1]>::try_from(parts).ok().map(|[value]| Self::Dense(value)),
        }
    }

    pub fn into_parts(self) -> Vec<Value> {
        match self {
            Self::Dense(value) => vec![value],
            Self::Slices { values, indices, dense_shape } => vec![values, indices, dense_shape],
        }
    }
}
