//! Rows of keys with rows of values, in the order of insertion.

use std::borrow::Cow;
use std::ops::Range;

use indexmap::IndexSet;
use tensorferry_ops_api::prelude::*;

use crate::column::Column;

/// Elements in rows of one width: the keys or the values of a table or of a request.
#[derive(Clone)]
pub(super) struct Rows {
    pub(super) elements: Column,
    pub(super) width: usize,
}

impl Rows {
    pub(super) fn span(&self, row: usize) -> Range<usize> {
        row * self.width..(row + 1) * self.width
    }

    /// Bytes that are equal exactly when the rows are.
    pub(super) fn identity(&self, row: usize) -> Cow<'_, [u8]> {
        if self.width == 1 {
            return self.elements.get(row).into();
        }
        let mut bytes = Vec::new();
        for element in self.span(row).map(|index| self.elements.get(index)) {
            bytes.extend(element.len().to_le_bytes());
            bytes.extend_from_slice(element);
        }
        bytes.into()
    }

    pub(super) fn push(&mut self, source: &Rows, row: usize) {
        self.elements.extend(&source.elements, source.span(row));
    }

    pub(super) fn set(&mut self, target: usize, source: &Rows, row: usize) {
        self.elements.overwrite(target * self.width, &source.elements, source.span(row));
    }

    /// One row as a tensor, for messages.
    pub(super) fn show(&self, row: usize) -> Result<Tensor> {
        let mut elements = Column::new(self.elements.dtype())?;
        elements.extend(&self.elements, self.span(row));
        if self.width == 1 { elements.into_tensor([]) } else { elements.into_vector() }
    }
}

#[derive(Clone)]
pub(super) struct Entries {
    index: IndexSet<Box<[u8]>>,
    pub(super) keys: Rows,
    pub(super) values: Rows,
}

impl Entries {
    /// Takes rows that are still empty.
    pub(super) fn new(keys: Rows, values: Rows) -> Self {
        Self { index: IndexSet::new(), keys, values }
    }

    pub(super) fn len(&self) -> usize {
        self.index.len()
    }

    pub(super) fn position(&self, keys: &Rows, row: usize) -> Option<usize> {
        self.index.get_index_of(&*keys.identity(row))
    }

    pub(super) fn insert(&mut self, keys: &Rows, values: &Rows, row: usize) {
        match self.index.insert_full(keys.identity(row).into()) {
            (position, false) => self.values.set(position, values, row),
            (_, true) => {
                self.keys.push(keys, row);
                self.values.push(values, row);
            }
        }
    }

    pub(super) fn remove(&mut self, keys: &Rows, row: usize) {
        if let Some((position, _)) = self.index.swap_remove_full(&*keys.identity(row)) {
            self.keys.elements.swap_remove(position, self.keys.width);
            self.values.elements.swap_remove(position, self.values.width);
        }
    }

    /// Whether both map the same keys to the same values, in any order.
    pub(super) fn same_as(&self, other: &Entries) -> bool {
        let agrees = |row| {
            other.position(&self.keys, row).is_some_and(|at| other.values.identity(at) == self.values.identity(row))
        };
        self.len() == other.len() && (0..self.len()).all(agrees)
    }
}
