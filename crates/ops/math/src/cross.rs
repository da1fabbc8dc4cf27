//! The cross product of three-dimensional vectors.

use tensorferry_ops_api::prelude::*;

use crate::cast::{cast, widened};
use crate::formula::Formula;
use crate::reduce::Number;
use crate::validate;

pub(crate) fn register(r: &mut Registry) {
    r.add("Cross", |_| Ok(Cross));
}

struct Cross;

impl Op for Cross {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::like::<0>(cx)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let dz = cx.dy(b, 0)?;
        let formula = Formula::new(b);
        let [u, v, dz] = [cx.inputs[0], cx.inputs[1], dz].map(|value| formula.of(value));
        formula.finish(&[Some(v.with("Cross", dz)), Some(dz.with("Cross", u))], 2)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        validate::same_shapes(cx.inputs())?;
        let (mut u, v) = (widened(cx.input(0))?, widened(cx.input(1))?);
        ensure!(u.shape().last() == Some(&3), "the last axis must have size 3, but the shape is {}", u.shape());
        dispatch!(u.dtype(), T in [float, i32, i64] => {
            let pairs = u.as_slice_mut::<T>()?.as_chunks_mut::<3>().0.iter_mut().zip(v.as_slice::<T>()?.as_chunks::<3>().0);
            for (u, v) in pairs {
                *u = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| u[i].times(v[j]).plus(u[j].times(v[i]).times(-1 as T)));
            }
            Ok(())
        })?;
        one(cast(u, cx.input(0).dtype())?)
    }
}
