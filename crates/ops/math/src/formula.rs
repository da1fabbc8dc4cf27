//! Operators on a builder's values, so that a gradient rule reads as its formula.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use tensorferry_ops_api::prelude::*;

/// Keeps the first error for [`Formula::finish`], since operators cannot return one.
pub(crate) struct Formula<'a> {
    builder: RefCell<&'a mut dyn Builder>,
    error: RefCell<Option<Error>>,
}

/// What an [`Expr`] needs of its formula, without the builder's lifetime.
trait Steps {
    fn step(&self, step: &mut dyn FnMut(&mut dyn Builder) -> Result<Value>) -> Option<Value>;
    fn fact(&self, value: Value) -> Fact;
}

impl Steps for Formula<'_> {
    fn step(&self, step: &mut dyn FnMut(&mut dyn Builder) -> Result<Value>) -> Option<Value> {
        let mut error = self.error.borrow_mut();
        if error.is_some() {
            return None;
        }
        step(&mut **self.builder.borrow_mut()).map_err(|cause| *error = Some(cause)).ok()
    }

    fn fact(&self, value: Value) -> Fact {
        self.builder.borrow().fact(value).clone()
    }
}

impl<'a> Formula<'a> {
    pub(crate) fn new(builder: &'a mut dyn Builder) -> Self {
        Self { builder: RefCell::new(builder), error: RefCell::new(None) }
    }

    pub(crate) fn of(&self, value: Value) -> Expr<'_> {
        Expr { steps: self, value }
    }

    /// The gradients of the first inputs; the rest of the `count` inputs have none.
    pub(crate) fn finish(&self, grads: &[Option<Expr>], count: usize) -> Result<Vec<Grad>> {
        let grad = |index| grads.get(index).copied().flatten().map_or(Grad::None, |grad: Expr| grad.value.into());
        self.error.take().map_or_else(|| Ok((0..count).map(grad).collect()), Err)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Expr<'a> {
    steps: &'a dyn Steps,
    value: Value,
}

impl Expr<'_> {
    fn then(self, mut step: impl FnMut(&mut dyn Builder) -> Result<Value>) -> Self {
        Self { value: self.steps.step(&mut step).unwrap_or(self.value), ..self }
    }

    pub(crate) fn fact(self) -> Fact {
        self.steps.fact(self.value)
    }

    pub(crate) fn dtype(self) -> DType {
        self.fact().dtype
    }

    /// The op applied to `self` followed by `rest`.
    pub(crate) fn call(self, op: &str, rest: &[Self], attrs: &[(&str, Attr)]) -> Self {
        let inputs: Vec<_> = [self].iter().chain(rest).map(|input| input.value).collect();
        self.then(|b| b.op_with(op, &inputs, attrs))
    }

    pub(crate) fn apply(self, op: &str) -> Self {
        self.call(op, &[], &[])
    }

    pub(crate) fn with(self, op: &str, other: Self) -> Self {
        self.call(op, &[other], &[])
    }

    /// A scalar of the same dtype.
    pub(crate) fn number(self, number: f64) -> Self {
        self.then(|b| b.scalar_like(number, self.value))
    }

    /// `yes` where this is true, else `no`.
    pub(crate) fn select(self, yes: Self, no: Self) -> Self {
        self.call("SelectV2", &[yes, no], &[])
    }

    /// Zero where `condition` is false.
    pub(crate) fn only_if(self, condition: Self) -> Self {
        condition.select(self, self.number(0.0))
    }

    /// Zero where `condition` is true.
    pub(crate) fn unless(self, condition: Self) -> Self {
        condition.select(self.number(0.0), self)
    }

    pub(crate) fn square(self) -> Self {
        self.apply("Square")
    }

    pub(crate) fn conj(self) -> Self {
        if self.dtype().is_complex() { self.apply("Conj") } else { self }
    }

    pub(crate) fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype { self } else { self.call("Cast", &[], &[("DstT", dtype.into())]) }
    }

    /// Sums a gradient back to the shape of an input that was broadcast.
    pub(crate) fn unbroadcast(self, input: Self) -> Self {
        self.then(|b| b.unbroadcast(self.value, input.value))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:literal),*) => {$(
        impl $trait for Expr<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.with($op, other)
            }
        }

        impl $trait<f64> for Expr<'_> {
            type Output = Self;
            fn $method(self, number: f64) -> Self {
                self.with($op, self.number(number))
            }
        }

        impl<'a> $trait<Expr<'a>> for f64 {
            type Output = Expr<'a>;
            fn $method(self, other: Expr<'a>) -> Expr<'a> {
                other.number(self).with($op, other)
            }
        }
    )*};
}

operators!(Add add "AddV2", Sub sub "Sub", Mul mul "Mul", Div div "RealDiv");

impl Neg for Expr<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.apply("Neg")
    }
}
