//! Running totals along an axis.

use tensorferry_ops_api::prelude::*;

use super::fold::{Fold, dispatch_number};
use crate::cast::{cast, largest_float, widened};
use crate::formula::{Expr, Formula};
use crate::validate;

pub(super) fn register(r: &mut Registry) {
    for (name, fold) in [("Cumsum", Some(Fold::Sum)), ("Cumprod", Some(Fold::Prod)), ("CumulativeLogsumexp", None)] {
        r.add(name, move |node| Ok(Scan { fold, exclusive: node.attr("exclusive")?, reverse: node.attr("reverse")? }));
    }
}

struct Scan {
    /// `None` adds numbers that are given as logarithms.
    fold: Option<Fold>,
    exclusive: bool,
    reverse: bool,
}

impl Scan {
    fn scan<T: Element + Copy>(&self, x: &mut Tensor, axis: usize, identity: T, combine: fn(T, T) -> T) -> Result<()> {
        let (_, length, inner) = x.shape().around(axis);
        let mut totals = vec![identity; inner];
        for slab in x.as_slice_mut::<T>()?.chunks_mut(length * inner) {
            totals.fill(identity);
            for step in 0..length {
                let row = if self.reverse { length - 1 - step } else { step };
                for (value, total) in slab[row * inner..].iter_mut().zip(&mut totals) {
                    let before = std::mem::replace(total, combine(*total, *value));
                    *value = if self.exclusive { before } else { *total };
                }
            }
        }
        Ok(())
    }
}

fn log_add_exp(a: f64, b: f64) -> f64 {
    let (low, high) = if a < b { (a, b) } else { (b, a) };
    if low == high { high + std::f64::consts::LN_2 } else { high + (low - high).exp().ln_1p() }
}

impl Op for Scan {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::like::<0>(cx)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let dy = cx.dy(b, 0)?;
        let formula = Formula::new(b);
        let [x, axis, y, dy] = [cx.inputs[0], cx.inputs[1], cx.outputs[0], dy].map(|value| formula.of(value));
        let attrs = [("exclusive", self.exclusive.into()), ("reverse", (!self.reverse).into())];
        let backwards = |op, values| Expr::call(values, op, &[axis], &attrs);
        let dx = match self.fold {
            Some(Fold::Sum) => backwards("Cumsum", dy),
            Some(_) => backwards("Cumsum", y.conj() * dy) / x.conj(),
            None => {
                // Logarithms hold no sign, so the positive and negative gradients are summed apart.
                let [gain, loss] = [dy, -dy].map(|dy| {
                    let terms =
                        dy.with("Greater", dy.number(0.0)).select(dy.apply("Log") - y, dy.number(f64::NEG_INFINITY));
                    (backwards("CumulativeLogsumexp", terms) + x).apply("Exp")
                });
                gain - loss
            }
        };
        formula.finish(&[Some(dx)], 2)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let axis = normalize_axis(validate::scalar(cx, 1)?.to_i64()?, cx.input(0).rank())?;
        let x = cx.input(0);
        let dtype = x.dtype();
        if x.is_empty() {
            return one(x.clone());
        }
        let mut x = if self.fold.is_some() { widened(x)? } else { cast(x.clone(), DType::F64)? };
        match self.fold {
            Some(fold) => dispatch_number!(x.dtype(), T => {
                fold.loops::<T>(dtype).and_then(|loops| self.scan(&mut x, axis, loops.identity, loops.combine))
            })?,
            None => self.scan(&mut x, axis, -largest_float(dtype), log_add_exp)?,
        }
        one(cast(x, dtype)?)
    }
}
