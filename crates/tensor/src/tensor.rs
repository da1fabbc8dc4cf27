//! The tensor: a dtype, a shape and a shared, copy-on-write buffer in row-major order.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ndarray::{ArrayBase, ArrayViewD, ArrayViewMutD, Data, Dimension};

use crate::buffer::{Buffer, is_aligned};
use crate::mapped::{self, Mapped};
use crate::recycle::{self, Recycled};
use crate::{
    ByteString, DType, Element, Error, Opaque, Remote, Result, Shape, Storage, dispatch_storage, ensure, error,
};

/// An n-dimensional array. Cloning shares the elements; writing copies them first if they are shared.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Shape,
    buffer: Arc<Buffer>,
    /// The elements of the buffer that belong to this tensor.
    range: Range<usize>,
}

/// An empty `Vec` with room for `count` values, or an error where `Vec::with_capacity` would abort.
pub fn vec_with_capacity<T>(count: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(count).map_err(|_| out_of_memory(count, size_of::<T>()))?;
    Ok(values)
}

/// `vec![value; count]`, or an error where that would abort. Use it for sizes that come from a model.
pub fn filled_vec<T: Clone>(count: usize, value: T) -> Result<Vec<T>> {
    let mut values = vec_with_capacity(count)?;
    values.resize(count, value);
    Ok(values)
}

fn out_of_memory(count: usize, size: usize) -> Error {
    error!(ResourceExhausted, "out of memory for {count} elements of {size} bytes")
}

impl Tensor {
    fn new(dtype: DType, shape: Shape, buffer: Buffer, count: usize) -> Result<Self> {
        ensure!(shape.checked_elements()? == count, "shape {shape} does not hold {count} elements");
        Ok(Self { dtype, shape, buffer: Arc::new(buffer), range: 0..count })
    }

    pub fn from_vec<T: Element>(shape: impl Into<Shape>, values: Vec<T>) -> Result<Self> {
        Self::from_raw(T::DTYPE, shape, values)
    }

    /// From elements of any type that can hold `dtype`: also the way to make a quantized tensor.
    pub fn from_raw<T: Storage>(dtype: DType, shape: impl Into<Shape>, values: Vec<T>) -> Result<Self> {
        ensure!(T::holds(dtype), Internal, "{} cannot hold {dtype}", std::any::type_name::<T>());
        let count = values.len();
        Self::new(dtype, shape.into(), T::into_buffer(values), count)
    }

    pub fn scalar<T: Element>(value: T) -> Self {
        Self { dtype: T::DTYPE, shape: Shape::scalar(), buffer: Arc::new(T::into_buffer(vec![value])), range: 0..1 }
    }

    pub fn vector<T: Element>(values: Vec<T>) -> Self {
        let count = values.len();
        Self { dtype: T::DTYPE, shape: [count].into(), buffer: Arc::new(T::into_buffer(values)), range: 0..count }
    }

    /// A scalar string.
    pub fn string(value: impl AsRef<[u8]>) -> Self {
        Self::scalar(ByteString::copy_from_slice(value.as_ref()))
    }

    /// A scalar resource handle.
    pub fn resource<T: Any + Send + Sync>(value: Arc<T>) -> Self {
        Self { dtype: DType::Resource, ..Self::variant(value) }
    }

    /// A scalar variant.
    pub fn variant<T: Any + Send + Sync>(value: Arc<T>) -> Self {
        Self::scalar(Opaque::new(value))
    }

    /// Zeros, empty strings or empty handles.
    pub fn zeros(dtype: DType, shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        let count = shape.checked_elements()?;
        let Some(size) = dtype.size() else {
            return dispatch_storage!(dtype, T => Self::from_raw(dtype, shape, filled_vec(count, T::default())?));
        };
        let buffer = count.checked_mul(size).and_then(Buffer::zeros).ok_or_else(|| out_of_memory(count, size))?;
        Ok(Self { dtype, shape, buffer: Arc::new(buffer), range: 0..count })
    }

    /// Like [`Tensor::zeros`], for a kernel that writes every element: a large `float32` tensor may hold what an
    /// earlier one left behind.
    #[doc(hidden)]
    pub fn for_overwriting(dtype: DType, shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        let count = shape.checked_elements()?;
        let Some(bytes) = count.checked_mul(4).filter(|&bytes| dtype == DType::F32 && bytes >= recycle::MIN_BYTES)
        else {
            return Self::zeros(dtype, shape);
        };
        let buffer = Recycled::new(bytes).ok_or_else(|| out_of_memory(count, 4))?;
        Self::new(dtype, shape, Buffer::Plain(Box::new(buffer)), count)
    }

    pub fn full<T: Element>(shape: impl Into<Shape>, value: T) -> Result<Self> {
        let shape = shape.into();
        let values = filled_vec(shape.checked_elements()?, value)?;
        Self::from_vec(shape, values)
    }

    /// From little-endian bytes, which are shared rather than copied when their alignment allows it.
    pub fn from_bytes(dtype: DType, shape: impl Into<Shape>, bytes: Bytes) -> Result<Self> {
        let shape = shape.into();
        let count = shape.checked_elements()?;
        let size = dtype.size().ok_or_else(|| error!("a {dtype} tensor is not plain bytes"))?;
        let fits = count.checked_mul(size) == Some(bytes.len());
        ensure!(fits, "{} bytes do not make a {dtype} tensor of shape {shape}", bytes.len());
        let buffer = match dtype {
            DType::Bool => bool::into_buffer(bytes.iter().map(|&byte| byte != 0).collect()),
            _ if let Some(mapped) = Mapped::new(&bytes, size) => Buffer::Mapped(mapped),
            _ if is_aligned(&bytes, size) => Buffer::Shared(bytes),
            _ => Buffer::copy_of(&bytes),
        };
        Self::new(dtype, shape, buffer, count)
    }

    /// A copy of an ndarray of any layout.
    pub fn from_array<T: Element, S: Data<Elem = T>, D: Dimension>(array: &ArrayBase<S, D>) -> Result<Self> {
        Self::from_vec(array.shape(), array.iter().cloned().collect())
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn rank(&self) -> usize {
        self.shape.rank()
    }

    /// The count of elements.
    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// The sizes of a tensor that must have rank `N`: `let [rows, columns] = matrix.dims()?`.
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        self.shape[..].try_into().map_err(|_| error!("expected a tensor of rank {N}, but got shape {}", self.shape))
    }

    #[inline]
    fn check_element(&self, wanted: DType) -> Result<()> {
        ensure!(self.dtype.representation() == wanted, "expected a {wanted} tensor, but got {}", self.dtype);
        Ok(())
    }

    /// The elements. Not free for `bool`, so call it outside loops.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.check_element(T::DTYPE)?;
        self.raw()
    }

    /// The elements for writing, after copying them if another tensor shares them.
    #[inline]
    pub fn as_slice_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        self.check_element(T::DTYPE)?;
        self.raw_mut()
    }

    /// The elements as any type that can hold them.
    #[inline]
    pub fn raw<T: Storage>(&self) -> Result<&[T]> {
        self.buffer.bring_to_host()?;
        let values = match T::holds(self.dtype) {
            true if self.is_empty() => Some(&[][..]),
            true => T::slice(&self.buffer, self.range.clone()),
            false => None,
        };
        values.ok_or_else(|| unreadable::<T>(self.dtype))
    }

    #[inline]
    pub fn raw_mut<T: Storage>(&mut self) -> Result<&mut [T]> {
        self.buffer.bring_to_host()?;
        let dtype = self.dtype;
        let values = match T::holds(dtype) {
            true if self.is_empty() => Some(&mut [][..]),
            true => self.unshare().and_then(|(buffer, range)| T::slice_mut(buffer, range)),
            false => None,
        };
        values.ok_or_else(|| unreadable::<T>(dtype))
    }

    /// The `float32` elements, and those after them in the tensor that this one is a part of.
    #[doc(hidden)]
    pub fn with_following(&self) -> Result<&[f32]> {
        let own = self.as_slice::<f32>()?;
        let end = self.buffer.bytes().len() / size_of::<f32>();
        Ok(if own.is_empty() { own } else { f32::slice(&self.buffer, self.range.start..end).unwrap_or(own) })
    }

    /// The elements as little-endian bytes. Fails for strings and handles.
    #[inline]
    pub fn as_bytes(&self) -> Result<&[u8]> {
        self.buffer.bring_to_host()?;
        let size = self.dtype.size().ok_or_else(|| unreadable::<u8>(self.dtype))?;
        Ok(&self.buffer.bytes()[self.range.start * size..self.range.end * size])
    }

    /// Like [`Tensor::as_bytes`], but at any address, so a constant in a mapped file is never copied.
    #[doc(hidden)]
    pub fn as_unaligned_bytes(&self) -> Result<&[u8]> {
        self.buffer.bring_to_host()?;
        let size = self.dtype.size().ok_or_else(|| unreadable::<u8>(self.dtype))?;
        Ok(&self.buffer.unaligned_bytes()[self.range.start * size..self.range.end * size])
    }

    /// Lends an equal tensor to a reader that will not come back. A constant in a mapped file then takes memory
    /// only during the call, unless it keeps being read.
    #[doc(hidden)]
    pub fn in_passing<R>(&self, read: impl FnOnce(&Tensor) -> R) -> R {
        let Buffer::Mapped(file) = &*self.buffer else { return read(self) };
        let Ok(bytes) = self.as_unaligned_bytes() else { return read(self) };
        if !file.is_passing_read() {
            return read(self);
        }
        if !file.is_aligned
            && let Ok(mut copy) = Self::for_overwriting(self.dtype, &self.shape)
            && copy.as_bytes_mut().map(|to| mapped::move_out(bytes, to)).is_ok()
        {
            return read(&copy);
        }
        let result = read(self);
        mapped::release_pages(bytes);
        result
    }

    /// The bytes for writing. Those of a boolean tensor must stay 0 or 1, or reading it fails.
    #[inline]
    pub fn as_bytes_mut(&mut self) -> Result<&mut [u8]> {
        self.buffer.bring_to_host()?;
        let dtype = self.dtype;
        let bytes = dtype.size().zip(self.unshare()).and_then(|(size, (buffer, range))| {
            buffer.bytes_mut().map(|bytes| &mut bytes[range.start * size..range.end * size])
        });
        bytes.ok_or_else(|| unreadable::<u8>(dtype))
    }

    /// Whether writing would happen in place.
    #[inline]
    pub fn is_unique(&self) -> bool {
        Arc::strong_count(&self.buffer) == 1
            && !matches!(*self.buffer, Buffer::Shared(_) | Buffer::Mapped(_) | Buffer::Remote(_))
    }

    /// A tensor whose elements are on a device.
    #[doc(hidden)]
    pub fn from_remote(dtype: DType, shape: Shape, remote: Box<dyn Remote>) -> Result<Self> {
        let count = shape.elements();
        Self::new(dtype, shape, Buffer::Remote(remote), count)
    }

    /// The buffer of a tensor on a device, and the position in it of the first element.
    #[doc(hidden)]
    #[inline]
    pub fn remote(&self) -> Option<(&dyn Remote, usize)> {
        if let Buffer::Remote(remote) = &*self.buffer { Some((&**remote, self.range.start)) } else { None }
    }

    /// The buffer of a tensor on a device, unless another tensor shares it.
    #[doc(hidden)]
    pub fn remote_mut(&mut self) -> Option<&mut dyn Remote> {
        if let Buffer::Remote(remote) = Arc::get_mut(&mut self.buffer)? { Some(&mut **remote) } else { None }
    }

    /// Whether both are the very same elements in memory. While a clone is held, they cannot change.
    #[inline]
    pub fn is_same(&self, other: &Tensor) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer)
            && (&self.range, self.dtype, &self.shape) == (&other.range, other.dtype, &other.shape)
    }

    #[inline]
    fn unshare(&mut self) -> Option<(&mut Buffer, Range<usize>)> {
        if !self.is_unique() {
            self.buffer = Arc::new(self.buffer.copy_range(self.range.clone(), self.dtype.size().unwrap_or(0)));
            self.range = 0..self.len();
        }
        Some((Arc::get_mut(&mut self.buffer)?, self.range.clone()))
    }

    /// The only element of a tensor of any rank.
    pub fn item<T: Element>(&self) -> Result<T> {
        ensure!(self.len() == 1, "expected a single value, but got shape {}", self.shape);
        Ok(self.as_slice::<T>()?[0].clone())
    }

    /// The object in a resource or variant tensor of one element, if it is a `T`.
    pub fn handle<T: Any + Send + Sync>(&self) -> Option<&T> {
        match &*self.buffer {
            Buffer::Handles(handles) if self.len() == 1 => handles[self.range.start].get(),
            _ => None,
        }
    }

    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        ArrayViewD::from_shape(&self.shape[..], self.as_slice()?).map_err(|cause| error!(Internal, "{cause}"))
    }

    pub fn view_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        let shape = self.shape.clone();
        ArrayViewMutD::from_shape(&shape[..], self.as_slice_mut()?).map_err(|cause| error!(Internal, "{cause}"))
    }

    /// The same elements in another shape, without a copy.
    pub fn reshape(self, shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        ensure!(shape.checked_elements()? == self.len(), "cannot reshape a tensor of shape {} to {shape}", self.shape);
        Ok(Self { shape, ..self })
    }

    /// The same bits as another dtype of the same size, without a copy.
    pub fn reinterpret(self, dtype: DType) -> Result<Self> {
        let alike = self.dtype.representation() == dtype.representation()
            || (dtype.size().is_some() && dtype.size() == self.dtype.size() && dtype != DType::Bool);
        ensure!(alike, "cannot reinterpret {} as {dtype}", self.dtype);
        Ok(Self { dtype, ..self })
    }

    /// A range of the first axis, without a copy.
    pub fn rows(&self, rows: Range<usize>) -> Result<Self> {
        let inside = self.shape.first().is_some_and(|&count| rows.start <= rows.end && rows.end <= count);
        ensure!(inside, "rows {rows:?} are outside a tensor of shape {}", self.shape);
        let width: usize = self.shape[1..].iter().product();
        let mut part = self.clone();
        part.shape[0] = rows.len();
        part.range = self.range.start + rows.start * width..self.range.start + rows.end * width;
        Ok(part)
    }

    /// One entry of the first axis, without that axis and without a copy.
    pub fn row(&self, index: usize) -> Result<Self> {
        let mut row = self.rows(index..index.saturating_add(1))?;
        row.shape.remove(0);
        Ok(row)
    }

    /// Joins tensors of one dtype and shape along a new first axis. The two arguments describe each part.
    pub fn stack(dtype: DType, shape: &Shape, parts: &[Tensor]) -> Result<Self> {
        if let Some(odd) = parts.iter().find(|part| part.dtype != dtype || part.shape != *shape) {
            return Err(error!("cannot stack a {} {} tensor with {dtype} {shape} ones", odd.dtype, odd.shape));
        }
        let mut stacked = shape.clone();
        stacked.insert(0, parts.len());
        if let Some((remote, _)) = parts.iter().find_map(Self::remote)
            && let Some(result) = remote.stack(parts, &stacked)?
        {
            return Ok(result);
        }
        dispatch_storage!(dtype, T => {
            let mut values = vec_with_capacity::<T>(stacked.checked_elements()?)?;
            for part in parts {
                values.extend_from_slice(part.raw()?);
            }
            Self::from_raw(dtype, stacked, values)
        })
    }
}

#[cold]
fn unreadable<T>(dtype: DType) -> Error {
    error!("a {dtype} tensor cannot be read as {}", std::any::type_name::<T>())
}

/// Bit for bit: NaN equals itself, and 0.0 differs from -0.0.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, &self.shape) == (other.dtype, &other.shape)
            && (self.is_same(other) || dispatch_storage!(self.dtype, T => self.raw::<T>().ok() == other.raw().ok()))
    }
}
