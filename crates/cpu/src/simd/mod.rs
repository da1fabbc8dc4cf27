//! Vectors of `f32`: eight lanes on AVX2, on NEON or as a plain array, and sixteen on AVX-512.

mod abreast;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(not(target_arch = "aarch64"))]
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::{Add, Div, Mul, Sub};

pub(crate) use abreast::Abreast;
#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon as Portable;
#[cfg(not(target_arch = "aarch64"))]
pub(crate) use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86::{Avx2, Avx512};

pub(crate) const LANES: usize = 8;
/// Floats in a cache line.
pub(crate) const LINE: usize = 16;

/// Defines functions whose bodies are compiled once for each instruction set, with `V` naming the vector type,
/// and chosen between at run time. Helpers that take a `V` must be `#[inline(always)]` to share its features.
macro_rules! vectorised {
    ($(
        $(#[$meta:meta])*
        $vis:vis fn $name:ident $(<$(const $generic:ident: usize),+>)? ($($arg:ident: $ty:ty),* $(,)?)
        $(-> $ret:ty)? $body:block
    )*) => {$(
        $(#[$meta])*
        $vis fn $name $(<$(const $generic: usize),+>)? ($($arg: $ty),*) $(-> $ret)? {
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma")]
            fn avx2 $(<$(const $generic: usize),+>)? ($($arg: $ty),*) $(-> $ret)? {
                #[allow(dead_code)]
                type V = $crate::simd::Avx2;
                $body
            }
            #[inline(never)]
            fn portable $(<$(const $generic: usize),+>)? ($($arg: $ty),*) $(-> $ret)? {
                #[allow(dead_code)]
                type V = $crate::simd::Portable;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            if $crate::simd::has_avx2() {
                // SAFETY: the processor has the features.
                return unsafe { avx2 $(::<$($generic),+>)? ($($arg),*) };
            }
            portable $(::<$($generic),+>)? ($($arg),*)
        }
    )*};
}
pub(crate) use vectorised;

/// Like [`vectorised`], but `V` has sixteen lanes on AVX-512, if a condition written before the body holds. No result
/// may depend on the width, so what goes across lanes uses the type `Eight`.
macro_rules! widest {
    ($(
        $(#[$meta:meta])*
        $vis:vis fn $name:ident $(<$(const $generic:ident: usize),+>)? ($($arg:ident: $ty:ty),* $(,)?)
        $(if ($condition:expr))? $body:block
    )*) => {$(
        $(#[$meta])*
        $vis fn $name $(<$(const $generic: usize),+>)? ($($arg: $ty),*) {
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx512f")]
            fn avx512 $(<$(const $generic: usize),+>)? ($($arg: $ty),*) {
                #[allow(dead_code)]
                type V = $crate::simd::Avx512;
                #[allow(dead_code)]
                type Eight = $crate::simd::Avx2;
                $body
            }
            $crate::simd::vectorised! {
                fn narrower $(<$(const $generic: usize),+>)? ($($arg: $ty),*) {
                    #[allow(dead_code)]
                    type Eight = V;
                    $body
                }
            }
            #[cfg(target_arch = "x86_64")]
            if $($condition &&)? $crate::simd::has_avx512() {
                // SAFETY: the processor has the features.
                return unsafe { avx512 $(::<$($generic),+>)? ($($arg),*) };
            }
            narrower $(::<$($generic),+>)? ($($arg),*)
        }
    )*};
}
pub(crate) use widest;

#[cfg(test)]
thread_local! {
    /// Lets a test run the portable kernels on a processor that has better ones.
    pub(crate) static FORCE_PORTABLE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    /// Lets a test do without AVX-512.
    pub(crate) static FORCE_EIGHT_LANES: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn has_avx2() -> bool {
    #[cfg(test)]
    if FORCE_PORTABLE.get() {
        return false;
    }
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

/// `TENSORFERRY_AVX512=0` turns it off, for a processor that slows its clock by more than the wider vectors gain.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn has_avx512() -> bool {
    static IS_ON: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        is_x86_feature_detected!("avx512f") && std::env::var_os("TENSORFERRY_AVX512").is_none_or(|value| value != "0")
    });
    #[cfg(test)]
    if FORCE_EIGHT_LANES.get() {
        return false;
    }
    *IS_ON && has_avx2()
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn has_avx512() -> bool {
    false
}

/// Calls `work`, compiled for the processor's wider vectors as well. That only reaches what is inlined into it, so
/// mark the closure `#[inline(always)]`. Results do not change, since the compiler never fuses or reorders floats.
#[inline(always)]
pub fn with_wide_vectors<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,fma")]
        fn avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has the features.
        return unsafe { avx2(work) };
    }
    work()
}

/// Hints that the cache line at `address`, which need not be valid, will be read before long.
#[inline(always)]
pub(crate) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of the architecture.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// What a product needs of a vector.
pub(crate) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const WIDTH: usize = size_of::<Self>() / size_of::<f32>();
    /// How many fit in the processor's registers.
    const REGISTERS: usize;

    fn splat(value: f32) -> Self;
    /// `self * factor + addend`, fused where the processor can.
    fn fma(self, factor: Self, addend: Self) -> Self;
    /// The larger of the two, or `self` if either is NaN.
    fn at_least(self, bound: Self) -> Self;
    /// The smaller of the two, or `self` if either is NaN.
    fn at_most(self, bound: Self) -> Self;

    /// # Safety
    /// `WIDTH` values must be readable at `from`.
    #[inline(always)]
    unsafe fn read(from: *const f32) -> Self {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// # Safety
    /// `WIDTH` values must be writable at `to`.
    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Reads `count` values, which are fewer than `WIDTH`, and zeros.
    ///
    /// # Safety
    /// They must be readable at `from`.
    #[inline(always)]
    unsafe fn read_part(from: *const f32, count: usize) -> Self {
        let mut vector = Self::zero();
        // SAFETY: the caller's promise.
        unsafe { from.copy_to_nonoverlapping((&raw mut vector).cast(), count) };
        vector
    }

    /// # Safety
    /// `count` values, which are fewer than `WIDTH`, must be writable at `to`.
    #[inline(always)]
    unsafe fn write_part(self, to: *mut f32, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping((&raw const self).cast(), count) };
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    fn load(from: &[f32]) -> Self {
        // SAFETY: the slicing checks the length.
        unsafe { Self::read(from[..Self::WIDTH].as_ptr()) }
    }

    #[inline(always)]
    fn store(self, to: &mut [f32]) {
        // SAFETY: the slicing checks the length.
        unsafe { self.write(to[..Self::WIDTH].as_mut_ptr()) }
    }

    /// Stores as many lanes as fit.
    #[inline(always)]
    fn store_some(self, to: &mut [f32]) {
        if to.len() >= Self::WIDTH {
            return self.store(to);
        }
        // SAFETY: the slice is shorter than a vector.
        unsafe { self.write_part(to.as_mut_ptr(), to.len()) }
    }

    /// Where the vectors start that cover `len` values, at least a vector's worth. The last may overlap the one before.
    #[inline(always)]
    fn starts(len: usize) -> impl Iterator<Item = usize> {
        assert!(len >= Self::WIDTH);
        (0..len.div_ceil(Self::WIDTH)).map(move |index| (index * Self::WIDTH).min(len - Self::WIDTH))
    }

    /// A bit for each lane that is not zero, NaN included.
    #[inline(always)]
    fn nonzero_lanes(self) -> u64 {
        // SAFETY: a vector is its lanes and nothing else.
        let lanes = unsafe { std::slice::from_raw_parts((&raw const self).cast::<f32>(), Self::WIDTH) };
        lanes.iter().enumerate().fold(0, |bits, (i, &lane)| bits | u64::from(lane != 0.0) << i)
    }
}

/// What the other element-wise functions need as well.
pub(crate) trait Elementwise: Vector {
    /// `then` where `self < bound`, else (NaN included) `otherwise`.
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    /// Negates the lanes where `sign` has its sign bit set.
    fn times_sign(self, sign: Self) -> Self;
    /// Moves the low nine bits of each lane into its sign and exponent.
    fn bits_to_exponent(self) -> Self;
}

/// A vector of [`LANES`] values.
pub(crate) trait Simd: Elementwise {
    fn from_array(lanes: [f32; LANES]) -> Self;
    fn to_array(self) -> [f32; LANES];
    fn transpose(rows: [Self; LANES]) -> [Self; LANES];

    /// Loads up to eight values and fills the other lanes.
    #[inline(always)]
    fn load_or(from: &[f32], fill: f32) -> Self {
        if from.len() >= LANES {
            return Self::load(from);
        }
        // SAFETY: the slice is shorter than a vector.
        let part = unsafe { Self::read_part(from.as_ptr(), from.len()) };
        let lanes = Self::from_array([0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
        lanes.if_below(Self::splat(from.len() as i32 as f32), part, Self::splat(fill))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        let v = self.to_array();
        ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]))
    }
}
