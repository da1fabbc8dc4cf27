//! Printing tensors for people. Long axes are elided in the middle.

use std::fmt;

use crate::{ByteString, DType, Result, Tensor, dispatch};

fn render(tensor: &Tensor) -> Result<String> {
    match tensor.dtype().representation() {
        DType::Variant => Ok(format!("<{}>", tensor.dtype())),
        DType::String => {
            let text = tensor.view::<ByteString>()?.map(|bytes| format!("{:?}", String::from_utf8_lossy(bytes)));
            Ok(text.to_string())
        }
        dtype => dispatch!(dtype, T in [float, half, int, complex, bool] => {
            // Through one erased type, so that ndarray's printer is compiled once.
            let values = tensor.as_slice::<T>()?.iter().map(|value| value as &dyn fmt::Display).collect();
            Ok(render_erased(tensor, values))
        }),
    }
}

fn render_erased(tensor: &Tensor, values: Vec<&dyn fmt::Display>) -> String {
    ndarray::ArrayD::from_shape_vec(&tensor.shape()[..], values).map(|array| array.to_string()).unwrap_or_default()
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&render(self).unwrap_or_else(|error| format!("<{error}>")))
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype(), self.shape())?;
        if self.len() <= 64 { write!(f, " {self}") } else { Ok(()) }
    }
}
