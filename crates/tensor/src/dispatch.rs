//! From a dtype known at run time to a Rust type.

/// Evaluates `body`, a `Result`, with `T` as the Rust type of `dtype`. Other dtypes give an `Unimplemented` error.
///
/// `dispatch!(x.dtype(), T in [float, i32, i64] => negate::<T>(x))`. The list takes element types and the groups
/// `float` (f32, f64), `half` (f16, bf16), `signed`, `unsigned`, `int` (both) and `complex`.
/// Every entry compiles `body` once more, so keep it small.
#[macro_export]
macro_rules! dispatch {
    ($dtype:expr, $T:ident in [$($list:ident),+] => $body:expr) => {
        $crate::dispatch!(@expand $dtype, $T, $body, [] $($list)+)
    };
    (@expand $dtype:expr, $T:ident, $body:expr, [$($type:ty,)*]) => {{
        let dtype: $crate::DType = $dtype;
        $(if dtype == <$type as $crate::Element>::DTYPE {
            type $T = $type;
            $body
        } else)* {
            Err($crate::error!(Unimplemented, "dtype {dtype} is unsupported here"))
        }
    }};
    (@expand $d:expr, $T:ident, $b:expr, [$($done:ty,)*] float $($rest:ident)*) => {
        $crate::dispatch!(@expand $d, $T, $b, [$($done,)* f32, f64,] $($rest)*)
    };
    (@expand $d:expr, $T:ident, $b:expr, [$($done:ty,)*] half $($rest:ident)*) => {
        $crate::dispatch!(@expand $d, $T, $b, [$($done,)* $crate::f16, $crate::bf16,] $($rest)*)
    };
    (@expand $d:expr, $T:ident, $b:expr, [$($done:ty,)*] complex $($rest:ident)*) => {
        $crate::dispatch!(@expand $d, $T, $b, [$($done,)* $crate::Complex32, $crate::Complex64,] $($rest)*)
    };
    (@expand $d:expr, $T:ident, $b:expr, [$($done:ty,)*] signed $($rest:ident)*) => {
        $crate::dispatch!(@expand $d, $T, $b, [$($done,)* i32, i64, i16, i8,] $($rest)*)
    };
    (@expand $d:expr, $T:ident, $b:expr, [$($done:ty,)*] unsigned $($rest:ident)*) => {
        $crate::dispatch!(@expand $d, $T, $b, [$($done,)* u8, u16, u32, u64,] $($rest)*)
    };
    (@expand $d:expr, $T:ident, $b:expr, [$($done:ty,)*] int $($rest:ident)*) => {
        $crate::dispatch!(@expand $d, $T, $b, [$($done,)*] signed unsigned $($rest)*)
    };
    (@expand $d:expr, $T:ident, $b:expr, [$($done:ty,)*] $type:ident $($rest:ident)*) => {
        $crate::dispatch!(@expand $d, $T, $b, [$($done,)* $type,] $($rest)*)
    };
}

/// Evaluates `body` with `T` as the [`Storage`](crate::Storage) type of `dtype`: seven copies serve every dtype.
///
/// For code that only moves elements, with [`Tensor::raw`](crate::Tensor::raw) and
/// [`Tensor::from_raw`](crate::Tensor::from_raw).
#[macro_export]
macro_rules! dispatch_storage {
    ($dtype:expr, $T:ident => $body:expr) => {{
        let dtype: $crate::DType = $dtype;
        $crate::dispatch_storage!(@arms dtype, $T, $body, Some(1) => u8, Some(2) => u16, Some(4) => u32,
            Some(8) => u64, Some(_) => [u64; 2], None if dtype.is_opaque() => $crate::Opaque,
            None => $crate::ByteString)
    }};
    (@arms $dtype:ident, $T:ident, $body:expr, $($size:pat $(if $guard:expr)? => $type:ty),*) => {
        match $dtype.size() {
            $($size $(if $guard)? => {
                type $T = $type;
                $body
            })*
        }
    };
}
