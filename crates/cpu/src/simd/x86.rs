//! The vectors of x86-64. Each is named only in functions that run where the processor has its instructions.

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Sub};

use super::{Elementwise, LANES, Simd, Vector};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx2(__m256);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx512(__m512);

macro_rules! wrap {
    ($value:expr) => {
        // SAFETY: a vector exists only on processors with its instructions, and callers vouch for their pointers.
        Self(unsafe { $value })
    };
}

impl Vector for Avx2 {
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        wrap!(_mm256_set1_ps(value))
    }

    #[inline(always)]
    fn fma(self, factor: Self, addend: Self) -> Self {
        wrap!(_mm256_fmadd_ps(self.0, factor.0, addend.0))
    }

    #[inline(always)]
    fn at_least(self, bound: Self) -> Self {
        wrap!(_mm256_max_ps(bound.0, self.0))
    }

    #[inline(always)]
    fn at_most(self, bound: Self) -> Self {
        wrap!(_mm256_min_ps(bound.0, self.0))
    }

    #[inline(always)]
    fn nonzero_lanes(self) -> u64 {
        // SAFETY: a vector exists only on processors with its instructions.
        unsafe { _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NEQ_UQ>(self.0, _mm256_setzero_ps())) as u64 }
    }

    #[inline(always)]
    unsafe fn read_part(from: *const f32, count: usize) -> Self {
        wrap!(_mm256_maskload_ps(
            from,
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
        ))
    }

    /// A masked store is very slow on AMD's processors.
    #[inline(always)]
    unsafe fn write_part(self, mut to: *mut f32, count: usize) {
        // SAFETY: the pieces add up to the `count` values that the caller vouches for.
        unsafe {
            let mut rest = _mm256_castps256_ps128(self.0);
            if count & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (rest, to) = (_mm256_extractf128_ps::<1>(self.0), to.add(4));
            }
            if count & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(rest));
                (rest, to) = (_mm_movehl_ps(rest, rest), to.add(2));
            }
            if count & 1 != 0 {
                _mm_store_ss(to, rest);
            }
        }
    }
}

impl Elementwise for Avx2 {
    #[inline(always)]
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        wrap!(_mm256_blendv_ps(otherwise.0, then.0, _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, bound.0)))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        wrap!(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0))
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        wrap!(_mm256_sqrt_ps(self.0))
    }

    #[inline(always)]
    fn times_sign(self, sign: Self) -> Self {
        wrap!(_mm256_xor_ps(self.0, _mm256_and_ps(sign.0, _mm256_set1_ps(-0.0))))
    }

    #[inline(always)]
    fn bits_to_exponent(self) -> Self {
        wrap!(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0))))
    }
}

impl Simd for Avx2 {
    #[inline(always)]
    fn from_array(lanes: [f32; LANES]) -> Self {
        wrap!(_mm256_loadu_ps(lanes.as_ptr()))
    }

    #[inline(always)]
    fn to_array(self) -> [f32; LANES] {
        // SAFETY: both types are eight floats.
        unsafe { std::mem::transmute(self) }
    }

    #[inline(always)]
    fn transpose(rows: [Self; LANES]) -> [Self; LANES] {
        let (mut pairs, mut quads, mut columns) = (rows, rows, rows);
        for i in [0, 2, 4, 6] {
            pairs[i] = wrap!(_mm256_unpacklo_ps(rows[i].0, rows[i + 1].0));
            pairs[i + 1] = wrap!(_mm256_unpackhi_ps(rows[i].0, rows[i + 1].0));
        }
        for (to, from) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
            quads[to] = wrap!(_mm256_shuffle_ps::<0x44>(pairs[from].0, pairs[from + 2].0));
            quads[to + 1] = wrap!(_mm256_shuffle_ps::<0xee>(pairs[from].0, pairs[from + 2].0));
        }
        for i in 0..4 {
            columns[i] = wrap!(_mm256_permute2f128_ps::<0x20>(quads[i].0, quads[i + 4].0));
            columns[i + 4] = wrap!(_mm256_permute2f128_ps::<0x31>(quads[i].0, quads[i + 4].0));
        }
        columns
    }
}

impl Vector for Avx512 {
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn splat(value: f32) -> Self {
        wrap!(_mm512_set1_ps(value))
    }

    #[inline(always)]
    fn fma(self, factor: Self, addend: Self) -> Self {
        wrap!(_mm512_fmadd_ps(self.0, factor.0, addend.0))
    }

    #[inline(always)]
    fn at_least(self, bound: Self) -> Self {
        wrap!(_mm512_max_ps(bound.0, self.0))
    }

    #[inline(always)]
    fn at_most(self, bound: Self) -> Self {
        wrap!(_mm512_min_ps(bound.0, self.0))
    }

    #[inline(always)]
    fn nonzero_lanes(self) -> u64 {
        // SAFETY: a vector exists only on processors with its instructions.
        unsafe { _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(self.0, _mm512_setzero_ps()).into() }
    }

    #[inline(always)]
    unsafe fn read_part(from: *const f32, count: usize) -> Self {
        wrap!(_mm512_maskz_loadu_ps((1 << count) - 1, from))
    }

    #[inline(always)]
    unsafe fn write_part(self, to: *mut f32, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { _mm512_mask_storeu_ps(to, (1 << count) - 1, self.0) }
    }
}

impl Elementwise for Avx512 {
    #[inline(always)]
    fn if_below(self, bound: Self, then: Self, otherwise: Self) -> Self {
        wrap!(_mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, bound.0), otherwise.0, then.0))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        wrap!(_mm512_abs_ps(self.0))
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        wrap!(_mm512_sqrt_ps(self.0))
    }

    #[inline(always)]
    fn times_sign(self, sign: Self) -> Self {
        wrap!({
            let sign = _mm512_and_si512(_mm512_castps_si512(sign.0), _mm512_set1_epi32(i32::MIN));
            _mm512_castsi512_ps(_mm512_xor_si512(_mm512_castps_si512(self.0), sign))
        })
    }

    #[inline(always)]
    fn bits_to_exponent(self) -> Self {
        wrap!(_mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0))))
    }
}

macro_rules! operators {
    ($vector:ident: $($trait:ident $method:ident $intrinsic:ident),*) => {$(
        impl $trait for $vector {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                wrap!($intrinsic(self.0, other.0))
            }
        }
    )*};
}
operators!(Avx2: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);
operators!(Avx512: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);
