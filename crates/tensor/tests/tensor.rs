use bytes::Bytes;
use tensorferry_tensor::{Code, DType, Shape, Tensor, error, ndarray};

#[test]
fn writing_to_a_shared_tensor_leaves_the_other_alone() {
    let original = Tensor::from_vec([3, 2], vec![1i32, 2, 3, 4, 5, 6]).unwrap();
    let mut row = original.row(1).unwrap();
    row.as_slice_mut::<i32>().unwrap()[0] = 9;
    assert_eq!(row, Tensor::vector(vec![9i32, 4]));
    assert_eq!(original.as_slice::<i32>().unwrap(), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn bytes_of_any_alignment_make_a_tensor() {
    for skip in 0..8 {
        let padded = [vec![0; skip], 1.5f64.to_le_bytes().to_vec()].concat();
        let tensor = Tensor::from_bytes(DType::F64, [1], Bytes::from(padded).slice(skip..)).unwrap();
        assert_eq!(tensor.item::<f64>().unwrap(), 1.5);
    }
}

#[test]
fn impossible_sizes_are_errors() {
    assert!(Shape::from_signed(&[1 << 40, 0, 1 << 40]).is_err());
    assert!(Shape::from_signed(&[-1]).is_err());
    assert_eq!(Tensor::zeros(DType::F32, [1 << 30, 1 << 30]).unwrap_err().code(), Code::ResourceExhausted);
}

#[test]
fn arrays_of_any_layout_round_trip() {
    let transposed = ndarray::array![[1.0f32, 2.0], [3.0, 4.0]].reversed_axes();
    let tensor = Tensor::from_array(&transposed).unwrap();
    assert_eq!(tensor.as_slice::<f32>().unwrap(), [1.0, 3.0, 2.0, 4.0]);
    assert_eq!(tensor.view::<f32>().unwrap(), transposed.into_dyn());
    assert!(tensor.view::<i32>().is_err());
}

#[test]
fn an_error_prints_its_headline_first() {
    let error = error!("no such key").context("cannot read a.ckpt").needed_by("output 'y:0'").hint("look again");
    assert_eq!(
        error.to_string(),
        "cannot read a.ckpt\n  cause: no such key\n  needed by: output 'y:0'\n  try: look again"
    );
}
