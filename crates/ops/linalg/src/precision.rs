//! Tensors to and from double precision.

use nalgebra::ComplexField;
use tensorferry_ops_api::prelude::*;

/// `f64` or `Complex64`.
pub(crate) trait Scalar: ComplexField<RealField = f64> + Copy {
    fn from_complex(value: Complex64) -> Self;

    fn to_complex(self) -> Complex64 {
        Complex64::new(self.real(), self.imaginary())
    }
}

impl Scalar for f64 {
    fn from_complex(value: Complex64) -> Self {
        value.re
    }
}

impl Scalar for Complex64 {
    fn from_complex(value: Complex64) -> Self {
        value
    }
}

pub(crate) fn read<F: Scalar>(x: &Tensor) -> Result<Vec<F>> {
    let widen = |z: &Complex32| F::from_complex(Complex64::new(z.re.into(), z.im.into()));
    Ok(match x.dtype() {
        DType::C64 => x.as_slice()?.iter().map(widen).collect(),
        DType::C128 => x.as_slice()?.iter().copied().map(F::from_complex).collect(),
        dtype if dtype.is_float() => x.to_f64s()?.into_iter().map(F::from_real).collect(),
        dtype => bail!(Unimplemented, "dtype {dtype} is unsupported for this op"),
    })
}

/// A real `dtype` takes the real parts.
pub(crate) fn write<F: Scalar>(dtype: DType, shape: Shape, values: &[F]) -> Result<Tensor> {
    let values = values.iter().map(|value| value.to_complex());
    match dtype {
        DType::C64 => Tensor::from_vec(shape, values.map(|z| Complex32::new(z.re as f32, z.im as f32)).collect()),
        DType::C128 => Tensor::from_vec(shape, values.collect()),
        _ => Tensor::from_f64s(dtype, shape, &values.map(|z| z.re).collect::<Vec<_>>()),
    }
}
