//! Ops on variables and handles, and those whose results are opaque.

use std::sync::Arc;

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::testing::{i32s, i64s};
use tensorferry_ops_api::{Detached, Reference, Variable, evaluate};

use crate::{OPS, counting, int, ints, op};

/// Applies both forms of an update to `[[10, 20], [30, 40]]`, and returns the result that they agree on.
fn update(name: &str, inputs: &[Tensor]) -> Result<Tensor> {
    let start = i32s([2, 2], &[10, 20, 30, 40]);
    let [old, new] = [false, true].map(|resource| {
        let variable = Arc::new(Variable::new("v", DType::I32, PartialShape::UNKNOWN));
        variable.assign(start.clone())?;
        let (name, handle, dtype) = match resource {
            true => (format!("Resource{name}"), Tensor::resource(variable.clone()), DType::Resource),
            false => (name.to_owned(), Tensor::resource(Arc::new(Reference(variable.clone()))), DType::I32),
        };
        let node = op(&name).node([dtype].into_iter().chain(inputs.iter().map(Tensor::dtype)))?;
        let kernel = OPS.registry().instantiate(&node)?;
        assert!(kernel.effects().writes);
        match evaluate(&*kernel, &node, [std::slice::from_ref(&handle), inputs].concat()) {
            Ok(outputs) => assert_eq!(outputs.first(), (!resource).then_some(&handle)),
            Err(error) => {
                assert_eq!(variable.read()?, start, "a failed update changed the variable");
                return Err(error);
            }
        }
        variable.read()
    });
    assert_eq!(start, i32s([2, 2], &[10, 20, 30, 40]), "an update reached an earlier snapshot");
    assert_eq!(old.as_ref().ok(), new.as_ref().ok());
    old
}

#[test]
fn repeated_rows_are_updated_in_turn() {
    let inputs = [ints(&[1, 1]), i32s([2, 2], &[2, 50, 3, -4])];
    let rows = [
        ("Update", [3, -4]),
        ("Add", [35, 86]),
        ("Sub", [25, -6]),
        ("Mul", [180, -8000]),
        ("Div", [5, 0]),
        ("Min", [2, -4]),
        ("Max", [30, 50]),
    ];
    for (name, [a, b]) in rows {
        assert_eq!(update(&format!("Scatter{name}"), &inputs).unwrap(), i32s([2, 2], &[10, 20, a, b]), "{name}");
    }
}

#[test]
fn scalars_elements_and_slices_are_updated() {
    let updated = |name: &str, inputs: &[Tensor]| update(name, inputs).unwrap().to_i64s().unwrap();
    assert_eq!(updated("ScatterAdd", &[int(0), int(1)]), [11, 21, 30, 40]);
    assert_eq!(updated("ScatterNdSub", &[i32s([2, 2], &[0, 1, 1, 0]), ints(&[1, 2])]), [10, 19, 28, 40]);
    let column = [ints(&[1, 1]), ints(&[-3, 2]), ints(&[-1, 1]), i32s([2, 1], &[1, 2])];
    assert_eq!(updated("StridedSliceAssign", &column), [10, 2, 30, 1]);
}

#[test]
fn a_failed_update_changes_nothing() {
    let cause = |name: &str, inputs: &[Tensor]| update(name, inputs).unwrap_err().to_string();
    assert_eq!(cause("ScatterAdd", &[ints(&[0, 2]), counting([2, 2])]), "indices[1] = 2 is not in [0, 2)");
    assert_eq!(cause("ScatterDiv", &[ints(&[0]), i32s([1, 2], &[5, 0])]), "integer division by zero");
    assert!(cause("ScatterUpdate", &[ints(&[0]), counting([1, 3])]).contains("shape [1, 2]"));
}

#[test]
fn gathers_read_a_resource_variable() {
    let variable = Arc::new(Variable::new("table", DType::I32, PartialShape::UNKNOWN));
    let inputs = || [Tensor::resource(variable.clone()), ints(&[1, 0])];
    let gather = |name: &str| op(name).attr("dtype", DType::I32);
    gather("ResourceGather").fails(inputs(), "variable 'table' has no value");
    variable.assign(counting([2, 3])).unwrap();
    assert_eq!(gather("ResourceGather").output(inputs()), i32s([2, 3], &[3, 4, 5, 0, 1, 2]));
    assert_eq!(gather("ResourceGather").attr("batch_dims", 1i64).output(inputs()), ints(&[1, 3]));
    assert_eq!(gather("ResourceGatherNd").output(inputs()), int(3));
    op("ResourceGather").attr("dtype", DType::F32).fails(inputs(), "is int32, not float32");
}

fn sparse() -> [Tensor; 3] {
    [i64s([3, 2], &[0, 1, 0, 3, 2, 0]), ints(&[7, 8, 9]), i64s([2], &[3, 4])]
}

#[test]
fn sparse_tensors_come_back_from_strings_and_variants() {
    for form in [DType::String, DType::Variant] {
        for name in ["SerializeSparse", "SerializeManySparse"] {
            let serialized = op(name).attr("out_type", form).output(sparse());
            assert_eq!(op("DeserializeSparse").attr("dtype", DType::I32).run([serialized.clone()]).unwrap(), sparse());
            op("DeserializeSparse").attr("dtype", DType::F32).fails([serialized], "is int32, not float32");
        }
    }
}

#[test]
fn a_stored_sparse_tensor_is_taken_once() {
    let session = Detached::default();
    let run = |name: &str, inputs: &mut [Tensor]| {
        let call = op(name).attr("shared_name", "map").attr("dtype", DType::I32);
        let node = call.node(inputs.iter().map(Tensor::dtype))?;
        OPS.registry().instantiate(&node)?.cpu(&mut Cpu::new(&node, inputs, &session))
    };
    let mut handles = run("AddManySparseToTensorsMap", &mut sparse()).unwrap();
    assert_eq!(run("TakeManySparseFromTensorsMap", &mut handles).unwrap()[..], sparse());
    assert!(run("TakeManySparseFromTensorsMap", &mut handles).unwrap_err().to_string().contains("handle 0"));
}

#[test]
fn ragged_tensors_come_back_from_variants() {
    let ragged = [i64s([4], &[0, 2, 2, 3]), i64s([4], &[0, 1, 3, 4]), counting([4, 2])];
    for (batched, shape) in [(false, Shape::scalar()), (true, [3].into())] {
        let encoded = op("RaggedTensorToVariant").attr("batched_input", batched).output(ragged.clone());
        assert_eq!(*encoded.shape(), shape);
        let decode = op("RaggedTensorFromVariant").attr("output_ragged_rank", 2i64).attr("Tvalues", DType::I32);
        assert_eq!(decode.attr("Tsplits", DType::I64).run([encoded]).unwrap(), ragged);
    }
}

#[test]
fn adding_booleans_is_or() {
    let flags = |flags: [bool; 3]| Tensor::vector(flags.to_vec());
    let inputs = [flags([true, false, false]), i32s([3, 1], &[0, 1, 1]), flags([false, true, true])];
    assert_eq!(op("ScatterNdNonAliasingAdd").output(inputs), flags([true, true, false]));
}
