//! Shape rules on sizes that are not known yet.

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::testing::{i32s, shaped};

use crate::op;

fn vector(elements: &[Dim]) -> Fact {
    Fact::of_elements(DType::I32, [elements.len()].into(), elements.to_vec())
}

fn scalar(element: &Dim) -> Fact {
    Fact::of_elements(DType::I32, Shape::scalar(), vec![element.clone()])
}

fn dim(value: i64) -> Dim {
    value.into()
}

#[test]
fn arithmetic_on_shapes_keeps_their_symbols() {
    let batch = Dim::unknown();
    let shape = vector(&[&batch * &dim(6), dim(-7)]);
    let with = |name, other: Fact| op(name).infer(&[shape.clone(), other])[0].elements().unwrap();
    assert_eq!(with("Mul", scalar(&dim(2))), [&batch * &dim(12), dim(-14)]);
    assert_eq!(with("FloorDiv", scalar(&dim(2))), [&batch * &dim(3), dim(-4)]);
    assert_eq!(with("FloorMod", scalar(&dim(2))), [dim(0), dim(1)]);
    assert_eq!(with("Sub", vector(&[batch.clone(), dim(1)])), [&batch * &dim(5), dim(-8)]);
    assert_eq!(with("Maximum", shape.clone()), shape.elements().unwrap());
    assert_eq!(with("Prod", scalar(&dim(0))), [&batch * &dim(-42)]);
    assert_eq!(op("Cast").attr("DstT", DType::I64).infer(std::slice::from_ref(&shape))[0].elements(), shape.elements());

    let inexact = with("FloorDiv", scalar(&dim(4)));
    assert!(inexact[0].value().is_none() && inexact[0].divide(&batch).is_none());
}

#[test]
fn outputs_keep_the_batch_size() {
    let x = shaped(DType::F32, &[-1, 5, 3]);
    let batch = x.dims().unwrap()[0].clone();
    let shape = |name, inputs: &[Fact]| op(name).infer(inputs)[0].shape.clone().unwrap();
    let axes = Fact::constant(i32s([1], &[-2]));
    assert_eq!(shape("AddV2", &[shaped(DType::F32, &[3]), x.clone()]), x.dims().unwrap());
    assert_eq!(shape("Mean", &[x.clone(), axes]), [batch.clone(), dim(3)]);
    assert_eq!(shape("ArgMax", &[x.clone(), scalar(&dim(2))]), [batch.clone(), dim(5)]);
    assert_eq!(shape("Qr", std::slice::from_ref(&x)), x.dims().unwrap());
    assert_eq!(shape("RFFT", &[x, vector(&[dim(2)])]), [batch.clone(), dim(5), dim(2)]);
    assert_eq!(shape("Range", &[scalar(&dim(0)), scalar(&batch), scalar(&dim(1))]), std::slice::from_ref(&batch));
    let uniform = op("RandomUniform").attr("dtype", DType::F32).infer(&[vector(&[batch.clone(), dim(4)])]);
    assert_eq!(uniform[0].dims().unwrap(), [batch, dim(4)]);
}
