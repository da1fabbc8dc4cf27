//! Sample values for probes and checks. They are the same in every run, and so is a conversion's output.

use tensorferry_tensor::{DType, Result, Shape, Tensor};

/// SplitMix64. Nothing here needs more than evenly spread numbers.
pub struct Random(pub u64);

impl Random {
    /// In `[0, 1)`.
    pub fn next(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform in `[low, high)`; integers are rounded down.
    pub fn tensor(&mut self, dtype: DType, shape: &Shape, low: f64, high: f64) -> Result<Tensor> {
        let mut values = tensorferry_tensor::vec_with_capacity(shape.checked_elements()?)?;
        let draws = (0..shape.elements()).map(|_| low + (high - low) * self.next());
        values.extend(draws.map(|draw| if dtype.is_float() { draw } else { draw.floor() }));
        Tensor::from_f64s(dtype, shape, &values)
    }
}
