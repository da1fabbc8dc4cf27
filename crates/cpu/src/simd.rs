//! Eight `f32` lanes, on AVX2 or on whatever the compiler makes of an array (NEON on 64-bit Arm).

use std::ops::{Add, Div, Mul, Sub};

pub(crate) const LANES: usize = 8;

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

#[cfg(test)]
thread_local! {
    /// Lets a test run the portable kernels on a processor that has better ones.
    pub(crate) static FORCE_PORTABLE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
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

pub(crate) trait Simd:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    fn from_array(lanes: [f32; LANES]) -> Self;
    fn to_array(self) -> [f32; LANES];
    fn splat(value: f32) -> Self;
    /// `self * factor + addend`, fused where the processor can.
    fn fma(self, factor: Self, addend: Self) -> Self;
    /// The larger of the two, or `self` if either is NaN.
    fn at_least(self, bound: Self) -> Self;
    /// The smaller of the two, or `self` if either is NaN.
    fn at_most(self, bound: Self) -> Self;
    /// `then` where `self < bound`, else (NaN included) `otherwise`.
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self;
    fn abs(self) -> Self;
    /// Negates the lanes where `sign` has its sign bit set.
    fn times_sign(self, sign: Self) -> Self;
    /// Moves the low nine bits of each lane into its sign and exponent.
    fn bits_to_exponent(self) -> Self;
    fn transpose(rows: [Self; LANES]) -> [Self; LANES];

    /// # Safety
    /// Eight values must be readable at `from`.
    #[inline(always)]
    unsafe fn read(from: *const f32) -> Self {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// # Safety
    /// Eight values must be writable at `to`.
    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    #[inline(always)]
    fn load(from: &[f32]) -> Self {
        // SAFETY: the slicing checks the length.
        unsafe { Self::read(from[..LANES].as_ptr()) }
    }

    #[inline(always)]
    fn store(self, to: &mut [f32]) {
        // SAFETY: the slicing checks the length.
        unsafe { self.write(to[..LANES].as_mut_ptr()) }
    }

    /// Loads up to eight values and fills the other lanes.
    #[inline(always)]
    fn load_or(from: &[f32], fill: f32) -> Self {
        if from.len() >= LANES {
            return Self::load(from);
        }
        Self::from_array(std::array::from_fn(|i| from.get(i).copied().unwrap_or(fill)))
    }

    /// Stores as many lanes as fit.
    #[inline(always)]
    fn store_some(self, to: &mut [f32]) {
        if to.len() >= LANES {
            return self.store(to);
        }
        to.copy_from_slice(&self.to_array()[..to.len()]);
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        let v = self.to_array();
        ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]))
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Portable([f32; LANES]);

macro_rules! lanes {
    (|$i:ident| $lane:expr) => {{
        let mut lanes = [0.0; LANES];
        for ($i, lane) in lanes.iter_mut().enumerate() {
            *lane = $lane;
        }
        Portable(lanes)
    }};
}

impl Simd for Portable {
    #[inline(always)]
    fn from_array(lanes: [f32; LANES]) -> Self {
        Self(lanes)
    }

    #[inline(always)]
    fn to_array(self) -> [f32; LANES] {
        self.0
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    fn fma(self, factor: Self, addend: Self) -> Self {
        // Without the instruction, `mul_add` is a slow library call.
        if cfg!(any(target_arch = "aarch64", target_feature = "fma")) {
            lanes!(|i| self.0[i].mul_add(factor.0[i], addend.0[i]))
        } else {
            self * factor + addend
        }
    }

    #[inline(always)]
    fn at_least(self, bound: Self) -> Self {
        self.if_below(bound, bound, self)
    }

    #[inline(always)]
    fn at_most(self, bound: Self) -> Self {
        bound.if_below(self, bound, self)
    }

    #[inline(always)]
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        lanes!(|i| if self.0[i] < bound.0[i] { then.0[i] } else { otherwise.0[i] })
    }

    #[inline(always)]
    fn abs(self) -> Self {
        lanes!(|i| self.0[i].abs())
    }

    #[inline(always)]
    fn times_sign(self, sign: Self) -> Self {
        lanes!(|i| f32::from_bits(self.0[i].to_bits() ^ (sign.0[i].to_bits() & 1 << 31)))
    }

    #[inline(always)]
    fn bits_to_exponent(self) -> Self {
        lanes!(|i| f32::from_bits(self.0[i].to_bits() << 23))
    }

    #[inline(always)]
    fn transpose(rows: [Self; LANES]) -> [Self; LANES] {
        std::array::from_fn(|column| lanes!(|i| rows[i].0[column]))
    }
}

/// Named only inside [`vectorised`] bodies, which run only where the processor has AVX2 and FMA.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx2(std::arch::x86_64::__m256);

#[cfg(target_arch = "x86_64")]
macro_rules! avx2 {
    ($value:expr) => {
        // SAFETY: an `Avx2` exists only on processors with these instructions.
        Avx2(unsafe {
            use std::arch::x86_64::*;
            $value
        })
    };
}

#[cfg(target_arch = "x86_64")]
impl Simd for Avx2 {
    #[inline(always)]
    fn from_array(lanes: [f32; LANES]) -> Self {
        avx2!(_mm256_loadu_ps(lanes.as_ptr()))
    }

    #[inline(always)]
    fn to_array(self) -> [f32; LANES] {
        // SAFETY: both types are eight floats.
        unsafe { std::mem::transmute(self) }
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        avx2!(_mm256_set1_ps(value))
    }

    #[inline(always)]
    fn fma(self, factor: Self, addend: Self) -> Self {
        avx2!(_mm256_fmadd_ps(self.0, factor.0, addend.0))
    }

    #[inline(always)]
    fn at_least(self, bound: Self) -> Self {
        avx2!(_mm256_max_ps(bound.0, self.0))
    }

    #[inline(always)]
    fn at_most(self, bound: Self) -> Self {
        avx2!(_mm256_min_ps(bound.0, self.0))
    }

    #[inline(always)]
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        avx2!(_mm256_blendv_ps(otherwise.0, then.0, _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, bound.0)))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        avx2!(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0))
    }

    #[inline(always)]
    fn times_sign(self, sign: Self) -> Self {
        avx2!(_mm256_xor_ps(self.0, _mm256_and_ps(sign.0, _mm256_set1_ps(-0.0))))
    }

    #[inline(always)]
    fn bits_to_exponent(self) -> Self {
        avx2!(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0))))
    }

    #[inline(always)]
    fn transpose(rows: [Self; LANES]) -> [Self; LANES] {
        let (mut pairs, mut quads, mut columns) = (rows, rows, rows);
        for i in [0, 2, 4, 6] {
            pairs[i] = avx2!(_mm256_unpacklo_ps(rows[i].0, rows[i + 1].0));
            pairs[i + 1] = avx2!(_mm256_unpackhi_ps(rows[i].0, rows[i + 1].0));
        }
        for (to, from) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
            quads[to] = avx2!(_mm256_shuffle_ps::<0x44>(pairs[from].0, pairs[from + 2].0));
            quads[to + 1] = avx2!(_mm256_shuffle_ps::<0xee>(pairs[from].0, pairs[from + 2].0));
        }
        for i in 0..4 {
            columns[i] = avx2!(_mm256_permute2f128_ps::<0x20>(quads[i].0, quads[i + 4].0));
            columns[i + 4] = avx2!(_mm256_permute2f128_ps::<0x31>(quads[i].0, quads[i + 4].0));
        }
        columns
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $intrinsic:ident),*) => {$(
        impl $trait for Portable {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                lanes!(|i| self.0[i].$method(other.0[i]))
            }
        }

        #[cfg(target_arch = "x86_64")]
        impl $trait for Avx2 {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                avx2!($intrinsic(self.0, other.0))
            }
        }
    )*};
}
operators!(Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);
