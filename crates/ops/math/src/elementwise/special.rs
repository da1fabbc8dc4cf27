//! The gamma, beta, zeta and Bessel functions.

use tensorferry_ops_api::prelude::*;

use super::{Kernel, Spec, kernels};
use crate::formula::Expr;
use crate::special::{IncompleteGamma, digamma, incomplete_beta, polygamma, scaled_bessel_i, zeta};
use crate::validate;

pub(super) fn register(r: &mut Registry) {
    let special = |kernels: fn(DType) -> Result<Kernel>| Spec { cost: 200, ..Spec::new(kernels) };
    special(kernels!([f64] | x | libm::lgamma(x))).grad(|x, _, dy| dy * x.apply("Digamma")).add(r, "Lgamma");
    special(kernels!([f64] | x | digamma(x)))
        .grad(|x, _, dy| dy * x.number(1.0).with("Polygamma", x))
        .add(r, "Digamma");
    special(kernels!([f64] | order, x | polygamma(order, x)))
        .general_grad(|_, x, _, dz| vec![None, Some(dz * (x[0] + 1.0).with("Polygamma", x[1]))])
        .add(r, "Polygamma");
    special(kernels!([f64] | x, q | zeta(x, q)))
        .general_grad(|_, x, _, dz| vec![None, Some(-dz * x[0] * (x[0] + 1.0).with("Zeta", x[1]))])
        .add(r, "Zeta");

    special(kernels!([f64] | a, x | IncompleteGamma::new(a, x).lower()))
        .grads(|a, x, _, dz| incomplete_gamma_grads(a, x, dz))
        .add(r, "Igamma");
    special(kernels!([f64] | a, x | IncompleteGamma::new(a, x).upper()))
        .grads(|a, x, _, dz| incomplete_gamma_grads(a, x, -dz))
        .add(r, "Igammac");
    special(kernels!([f64] | a, x | IncompleteGamma::new(a, x).lower_slope())).add(r, "IgammaGradA");
    special(kernels!([f64] | a, x | IncompleteGamma::new(a, x).sample_slope())).add(r, "RandomGammaGrad");
    special(kernels!([f64] | a, b, x | incomplete_beta(a, b, x)))
        .check(|inputs| validate::same_shapes(&inputs.iter().filter(|x| x.rank() > 0).cloned().collect::<Vec<_>>()))
        .general_grad(|_, inputs, _, dz| {
            let [a, b, x] = [inputs[0], inputs[1], inputs[2]];
            let log_beta = a.apply("Lgamma") + b.apply("Lgamma") - (a + b).apply("Lgamma");
            let log_density = (a - 1.0).with("Xlogy", x) + (b - 1.0).with("Xlogy", 1.0 - x) - log_beta;
            vec![None, None, Some(dz * log_density.apply("Exp"))]
        })
        .add(r, "Betainc");

    special(kernels!([f64] | x | scaled_bessel_i(0, x)))
        .grad(|x, y, dy| dy * (x.apply("BesselI1e") - x.apply("Sign") * y))
        .add(r, "BesselI0e");
    special(kernels!([f64] | x | scaled_bessel_i(1, x)))
        .grad(|x, y, dy| {
            let slope = x.apply("BesselI0e") - y * x.apply("Sign") - y.with("DivNoNan", x);
            dy * x.with("Equal", x.number(0.0)).select(x.number(0.5), slope)
        })
        .add(r, "BesselI1e");
}

fn incomplete_gamma_grads<'a>(a: Expr<'a>, x: Expr<'a>, dz: Expr<'a>) -> [Expr<'a>; 2] {
    [dz * a.with("IgammaGradA", x), dz * ((a - 1.0) * x.apply("Log") - x - a.apply("Lgamma")).apply("Exp")]
}
