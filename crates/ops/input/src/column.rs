//! Tensors that grow an element at a time, for outputs whose size is known only at the end.

use std::ops::Range;

use tensorferry_ops_api::prelude::*;

/// Elements of any dtype but the handles.
#[derive(Clone, PartialEq)]
pub(crate) struct Column {
    dtype: DType,
    /// Bytes per element of `plain`; zero for strings.
    size: usize,
    plain: Vec<u8>,
    strings: Vec<ByteString>,
}

fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    values.try_reserve(more).map_err(|_| error!(ResourceExhausted, "out of memory for {more} more elements"))
}

impl Column {
    pub(crate) fn new(dtype: DType) -> Result<Self> {
        ensure!(!dtype.is_opaque(), Unimplemented, "dtype {dtype} is unsupported here");
        Ok(Self { dtype, size: dtype.size().unwrap_or(0), plain: Vec::new(), strings: Vec::new() })
    }

    pub(crate) fn of(tensor: &Tensor) -> Result<Self> {
        let mut column = Self::new(tensor.dtype())?;
        match column.size {
            0 => column.strings = tensor.as_slice()?.to_vec(),
            _ => column.plain = tensor.as_bytes()?.to_vec(),
        }
        Ok(column)
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn len(&self) -> usize {
        self.plain.len().checked_div(self.size).unwrap_or(self.strings.len())
    }

    fn bytes_of(&self, elements: &Range<usize>) -> Range<usize> {
        elements.start * self.size..elements.end * self.size
    }

    /// One element: the string, or the little-endian bytes of the number.
    pub(crate) fn get(&self, index: usize) -> &[u8] {
        if self.size == 0 { &self.strings[index] } else { &self.plain[self.bytes_of(&(index..index + 1))] }
    }

    /// Appends the little-endian bytes of a number of this column's dtype.
    pub(crate) fn push_number(&mut self, bytes: &[u8]) {
        debug_assert_eq!(bytes.len(), self.size);
        self.plain.extend_from_slice(bytes);
    }

    pub(crate) fn push_string(&mut self, string: ByteString) {
        debug_assert_eq!(self.size, 0);
        self.strings.push(string);
    }

    /// Appends elements of a column of the same dtype.
    pub(crate) fn extend(&mut self, source: &Column, elements: Range<usize>) {
        match self.size {
            0 => self.strings.extend_from_slice(&source.strings[elements]),
            _ => self.plain.extend_from_slice(&source.plain[source.bytes_of(&elements)]),
        }
    }

    /// Appends `count` copies of the first element of `filler`, or zeros if it has none.
    pub(crate) fn pad(&mut self, filler: &Column, count: usize) -> Result<()> {
        if self.size == 0 {
            reserve(&mut self.strings, count)?;
            self.strings.extend(std::iter::repeat_n(filler.strings.first().cloned().unwrap_or_default(), count));
        } else {
            reserve(&mut self.plain, count.saturating_mul(self.size))?;
            let element = filler.plain.get(..self.size).unwrap_or(&[0; 16][..self.size]);
            (0..count).for_each(|_| self.plain.extend_from_slice(element));
        }
        Ok(())
    }

    /// Replaces the elements from `start` on with those of a column of the same dtype.
    pub(crate) fn overwrite(&mut self, start: usize, source: &Column, elements: Range<usize>) {
        let target = start..start + elements.len();
        match self.size {
            0 => self.strings[target].clone_from_slice(&source.strings[elements]),
            _ => self.plain[source.bytes_of(&target)].copy_from_slice(&source.plain[source.bytes_of(&elements)]),
        }
    }

    /// Moves the last row of `width` elements into the place of another.
    pub(crate) fn swap_remove(&mut self, row: usize, width: usize) {
        fn remove<T>(values: &mut Vec<T>, row: usize, width: usize) {
            (row * width..(row + 1) * width).rev().for_each(|index| drop(values.swap_remove(index)));
        }
        match self.size {
            0 => remove(&mut self.strings, row, width),
            size => remove(&mut self.plain, row, width * size),
        }
    }

    pub(crate) fn into_tensor(self, shape: impl Into<Shape>) -> Result<Tensor> {
        match self.size {
            0 => Tensor::from_vec(shape, self.strings),
            _ => Tensor::from_bytes(self.dtype, shape, self.plain.into()),
        }
    }

    pub(crate) fn into_vector(self) -> Result<Tensor> {
        let length = self.len();
        self.into_tensor([length])
    }
}

/// The indices and the dense shape of a sparse tensor whose rows are filled from the left.
pub(crate) struct SparseRows {
    indices: Vec<i64>,
    shape: Vec<i64>,
}

impl SparseRows {
    /// `leading` are the least sizes of the axes before the last.
    pub(crate) fn new(leading: &[usize]) -> Self {
        Self { indices: Vec::new(), shape: leading.iter().chain([&0]).map(|&size| size as i64).collect() }
    }

    /// Adds a row of `length` values at `position` on the leading axes.
    pub(crate) fn push(&mut self, position: &[usize], length: usize) {
        for column in 0..length {
            self.indices.extend(position.iter().chain([&column]).map(|&index| index as i64));
        }
        for (size, needed) in self.shape.iter_mut().zip(position.iter().map(|index| index + 1).chain([length])) {
            *size = (*size).max(needed as i64);
        }
    }

    /// The indices, the values and the dense shape.
    pub(crate) fn finish(self, values: Tensor) -> Result<[Tensor; 3]> {
        Ok([Tensor::from_vec([values.len(), self.shape.len()], self.indices)?, values, Tensor::vector(self.shape)])
    }
}

/// Describes the outputs that hold the indices, values and dense shape of a sparse tensor with these leading sizes.
pub(crate) fn infer_sparse(cx: &mut Infer, [indices, values, shape]: [usize; 3], leading: &[Dim]) -> Result<()> {
    let (count, rank) = (Dim::unknown(), leading.len() + 1);
    cx.set_shape(indices, vec![count.clone(), rank.into()])?;
    cx.set_shape(values, vec![count])?;
    cx.set_elements(shape, [rank], leading.iter().cloned().chain([Dim::unknown()]).collect())
}
