//! The memory behind a tensor.

use std::ops::Range;

use bytemuck::Pod;
use bytes::Bytes;

use crate::{ByteString, Opaque};

/// A `Vec` of any plain type seen as bytes, so that a kernel's result becomes a tensor without a copy.
pub trait PlainVec: Send + Sync {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
}

impl<T: Pod + Send + Sync> PlainVec for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self)
    }
}

/// Plain bytes are aligned to their element size, up to eight, so any type of that size can view them.
pub enum Buffer {
    Plain(Box<dyn PlainVec>),
    /// Read-only bytes that something else owns, such as a mapped file.
    Shared(Bytes),
    Strings(Vec<ByteString>),
    Handles(Vec<Opaque>),
}

pub(crate) fn is_aligned(bytes: &[u8], element_size: usize) -> bool {
    bytes.as_ptr().addr().is_multiple_of(element_size.min(8))
}

impl Buffer {
    pub(crate) fn plain<T: Pod + Send + Sync>(values: Vec<T>) -> Self {
        if is_aligned(values.bytes(), size_of::<T>()) {
            Self::Plain(Box::new(values))
        } else {
            Self::copy_of(values.bytes())
        }
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Self {
        Self::Plain(Box::new(bytemuck::pod_collect_to_vec::<u8, u64>(bytes)))
    }

    /// Empty for strings and handles.
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Plain(values) => values.bytes(),
            Self::Shared(bytes) => bytes,
            Self::Strings(_) | Self::Handles(_) => &[],
        }
    }

    pub(crate) fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match self {
            Self::Plain(values) => Some(values.bytes_mut()),
            _ => None,
        }
    }

    /// An owned copy of some of the elements.
    pub(crate) fn copy_range(&self, elements: Range<usize>, element_size: usize) -> Self {
        match self {
            Self::Strings(values) => Self::Strings(values[elements].to_vec()),
            Self::Handles(values) => Self::Handles(values[elements].to_vec()),
            _ => Self::copy_of(&self.bytes()[elements.start * element_size..elements.end * element_size]),
        }
    }
}
