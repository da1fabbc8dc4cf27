//! The only arithmetic of this family: merging rows of updates into a tensor.

use tensorferry_ops_api::prelude::*;

/// What happens to an element that an update meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Combine {
    Assign,
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
}

impl Combine {
    /// The operation that ends an op's name, such as `ResourceScatterAdd`.
    pub(crate) fn named_by(op: &str) -> Self {
        let named = [Self::Add, Self::Sub, Self::Mul, Self::Div, Self::Min, Self::Max];
        named.into_iter().find(|combine| op.ends_with(&format!("{combine:?}"))).unwrap_or(Self::Assign)
    }

    /// Merges the rows of `updates`, in order, into those of `target` that `rows` names, which are in range.
    /// On an error, `target` is unchanged.
    pub(crate) fn scatter(self, target: &mut Tensor, rows: &[usize], updates: &Tensor) -> Result<()> {
        let dtype = target.dtype();
        ensure!(updates.dtype() == dtype, "cannot update a {dtype} tensor with {} values", updates.dtype());
        if updates.is_empty() {
            return Ok(());
        }
        if self == Self::Assign {
            dispatch_storage!(dtype, T => merge::<T>(target.raw_mut()?, rows, updates.raw()?, Clone::clone_from));
            return Ok(());
        }
        if self == Self::Add && dtype == DType::String {
            let append = |old: &mut ByteString, new: &ByteString| *old = [&old[..], &new[..]].concat().into();
            merge(target.as_slice_mut()?, rows, updates.as_slice()?, append);
            return Ok(());
        }
        if self == Self::Add && dtype == DType::Bool {
            merge::<bool>(target.as_slice_mut()?, rows, updates.as_slice()?, |old, new| *old |= new);
            return Ok(());
        }
        let ordering = matches!(self, Self::Min | Self::Max);
        ensure!(!(ordering && dtype.is_complex()), Unimplemented, "ordering {dtype} values is unsupported");
        if self == Self::Div && dtype.is_integer() {
            ensure!(!updates.to_i64s()?.contains(&0), "integer division by zero");
        }
        dispatch!(dtype, T in [float, half, int, complex] => {
            self.compute::<T>(target.as_slice_mut()?, rows, updates.as_slice()?);
            Ok(())
        })
    }

    fn compute<T: Number>(self, target: &mut [T], rows: &[usize], updates: &[T]) {
        match self {
            Self::Add => merge(target, rows, updates, |old, &new| *old = old.plus(new)),
            Self::Sub => merge(target, rows, updates, |old, &new| *old = old.minus(new)),
            // The rare ones share a loop, to be compiled once.
            _ => merge(target, rows, updates, |old, &new| {
                *old = match self {
                    Self::Mul => old.times(new),
                    Self::Div => old.over(new),
                    Self::Min if !new.is_below(*old) => *old,
                    Self::Max if !old.is_below(new) => *old,
                    _ => new,
                }
            }),
        }
    }
}

fn merge<T>(target: &mut [T], rows: &[usize], updates: &[T], apply: impl Fn(&mut T, &T)) {
    let width = updates.len() / rows.len();
    for (index, &row) in rows.iter().enumerate() {
        let (old, new) = (&mut target[row * width..][..width], &updates[index * width..][..width]);
        for column in 0..width {
            apply(&mut old[column], &new[column]);
        }
    }
}

/// Arithmetic that wraps on integers, as TensorFlow's does.
pub(crate) trait Number: Element + Copy {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, other: Self) -> Self;
    /// Never true of complex numbers.
    fn is_below(self, other: Self) -> bool;
}

macro_rules! numbers {
    ($($type:ty),*: |$a:ident, $b:ident| $plus:expr, $minus:expr, $times:expr, $over:expr, $below:expr) => {$(
        impl Number for $type {
            fn plus(self, $b: Self) -> Self { let $a = self; $plus }
            fn minus(self, $b: Self) -> Self { let $a = self; $minus }
            fn times(self, $b: Self) -> Self { let $a = self; $times }
            fn over(self, $b: Self) -> Self { let $a = self; $over }
            #[allow(unused_variables, reason = "complex numbers have no order")]
            fn is_below(self, $b: Self) -> bool { let $a = self; $below }
        }
    )*};
}

numbers!(f16, bf16, f32, f64: |a, b| a + b, a - b, a * b, a / b, a < b);
numbers!(Complex32, Complex64: |a, b| a + b, a - b, a * b, a / b, false);
numbers!(u8, u16, u32, u64, i8, i16, i32, i64:
    |a, b| a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), a.wrapping_div(b), a < b);
