//! The Rust types that a tensor can be read as.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::buffer::Buffer;
use crate::{Complex32, Complex64, DType, bf16, f16};

/// An element of a string tensor: any bytes, cheap to clone.
pub type ByteString = bytes::Bytes;

/// An element of a resource or variant tensor: a shared Rust value of any type, or nothing.
#[derive(Clone, Default)]
pub struct Opaque(Option<Arc<dyn Any + Send + Sync>>);

impl Opaque {
    pub fn new<T: Any + Send + Sync>(value: Arc<T>) -> Self {
        Self(Some(value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get<T: Any + Send + Sync>(&self) -> Option<&T> {
        self.0.as_deref()?.downcast_ref()
    }

    pub fn shared<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.0.clone()?.downcast().ok()
    }
}

/// Equal only when both are the same object.
impl PartialEq for Opaque {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Some(ours), Some(theirs)) => Arc::ptr_eq(ours, theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        }
    }
}

impl fmt::Debug for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<handle>")
    }
}

/// A type that elements can be moved as, whatever they mean: see [`dispatch_storage!`](crate::dispatch_storage).
/// Its default is the zero of every dtype that it can hold.
pub trait Storage: Clone + Default + PartialEq + fmt::Debug + Send + Sync + 'static {
    #[doc(hidden)]
    fn holds(dtype: DType) -> bool;
    #[doc(hidden)]
    fn into_buffer(values: Vec<Self>) -> Buffer;
    #[doc(hidden)]
    fn slice(buffer: &Buffer, elements: Range<usize>) -> Option<&[Self]>;
    #[doc(hidden)]
    fn slice_mut(buffer: &mut Buffer, elements: Range<usize>) -> Option<&mut [Self]>;
}

/// The Rust type of one dtype's values.
pub trait Element: Storage {
    const DTYPE: DType;
}

macro_rules! plain_storage {
    ($($type:ty),*) => {$(
        impl Storage for $type {
            #[inline]
            fn holds(dtype: DType) -> bool {
                dtype.size() == Some(size_of::<Self>())
            }
            fn into_buffer(values: Vec<Self>) -> Buffer {
                Buffer::plain(values)
            }
            #[inline]
            fn slice(buffer: &Buffer, at: Range<usize>) -> Option<&[Self]> {
                let bytes = &buffer.bytes()[at.start * size_of::<Self>()..at.end * size_of::<Self>()];
                bytemuck::try_cast_slice(bytes).ok()
            }
            #[inline]
            fn slice_mut(buffer: &mut Buffer, at: Range<usize>) -> Option<&mut [Self]> {
                let bytes = &mut buffer.bytes_mut()?[at.start * size_of::<Self>()..at.end * size_of::<Self>()];
                bytemuck::try_cast_slice_mut(bytes).ok()
            }
        }
    )*};
}

plain_storage!(u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64, Complex32, Complex64, [u64; 2]);

impl Storage for bool {
    fn holds(dtype: DType) -> bool {
        dtype == DType::Bool
    }
    fn into_buffer(values: Vec<Self>) -> Buffer {
        Buffer::plain(values.into_iter().map(u8::from).collect())
    }
    fn slice(buffer: &Buffer, at: Range<usize>) -> Option<&[Self]> {
        bytemuck::checked::try_cast_slice(&buffer.bytes()[at]).ok()
    }
    fn slice_mut(buffer: &mut Buffer, at: Range<usize>) -> Option<&mut [Self]> {
        bytemuck::checked::try_cast_slice_mut(&mut buffer.bytes_mut()?[at]).ok()
    }
}

macro_rules! boxed_storage {
    ($($type:ty: $variant:ident, $dtypes:pat),*) => {$(
        impl Storage for $type {
            fn holds(dtype: DType) -> bool {
                matches!(dtype, $dtypes)
            }
            fn into_buffer(values: Vec<Self>) -> Buffer {
                Buffer::$variant(values)
            }
            fn slice(buffer: &Buffer, at: Range<usize>) -> Option<&[Self]> {
                if let Buffer::$variant(values) = buffer { values.get(at) } else { None }
            }
            fn slice_mut(buffer: &mut Buffer, at: Range<usize>) -> Option<&mut [Self]> {
                if let Buffer::$variant(values) = buffer { values.get_mut(at) } else { None }
            }
        }
    )*};
}

boxed_storage! {
    ByteString: Strings, DType::String,
    Opaque: Handles, DType::Resource | DType::Variant
}

macro_rules! elements {
    ($($type:ty: $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(
    bool: Bool, u8: U8, u16: U16, u32: U32, u64: U64, i8: I8, i16: I16, i32: I32, i64: I64, f16: F16, bf16: BF16,
    f32: F32, f64: F64, Complex32: C64, Complex64: C128, ByteString: String, Opaque: Variant
);
