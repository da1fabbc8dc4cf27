//! Bad inputs give an error that shows the values at fault, and never a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tensorferry_graph::{ArgType, op_def};
use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::testing::{i32s, i64s, sampler};
use tensorferry_ops_api::{Sampler, evaluate, infer_node};

use crate::{counting, int, ints, op};

#[test]
fn messages_show_the_values() {
    let x = || counting([2, 3]);
    op("Reshape").fails([x(), ints(&[4, -1])], "shape [2, 3] to [4, -1]");
    op("Reshape").fails([x(), ints(&[-1, -1])], "only one size of [-1, -1]");
    op("Gather").fails([x(), i32s([2, 2], &[0, 1, -1, 0])], "indices[1, 0] = -1 is not in [0, 2)");
    op("GatherNd").fails([x(), i32s([1, 2], &[1, 3])], "indices[0] = [1, 3] does not index into shape [2, 3]");
    op("ConcatV2").fails([x(), counting([3, 3]), int(1)], "shapes [2, 3] and [3, 3] along axis 1");
    op("Slice").fails([x(), ints(&[0, 2]), ints(&[1, 2])], "size [1, 2] from [0, 2] leaves axis 1");
    op("Transpose").fails([x(), ints(&[1, 1])], "[1, 1] is not a permutation");
    op("EnsureShape").attr("shape", PartialShape::from_signed(&[-1, 2])).fails([x()], "not the expected [?, 2]");
    let index = op("StridedSlice").attr("shrink_axis_mask", 1i64);
    index.fails([x(), ints(&[-3]), ints(&[0]), ints(&[1])], "index -3 is outside axis 0 of shape [2, 3]");
    op("SparseToDense").fails([ints(&[2, 1]), ints(&[3]), int(1), int(0)], "indices[1] = [1] is out of order");
}

#[test]
fn sizes_beyond_memory_are_errors() {
    let huge = i64s([2], &[1 << 40, 1 << 20]);
    op("Fill").fails([huge.clone(), int(0)], "out of memory");
    op("Tile").fails([counting([16, 16]), huge.clone()], "too many elements");
    op("BroadcastTo").fails([int(1), huge], "out of memory");
    op("Pad").fails([counting([2]), i64s([1, 2], &[i64::MAX, i64::MAX])], "too many elements");
}

#[test]
fn what_is_not_built_says_so() {
    let packed = op("DepthToSpace").attr("block_size", 2i64).attr("data_format", "NCHW_VECT_C");
    packed.fails([counting([1, 1, 1, 1, 4])], "unsupported");
    op("GatherNd").attr("bad_indices_policy", "IGNORE").fails([counting([2]), ints(&[0])], "unsupported");
}

fn pick<T: Clone>(random: &mut Sampler, options: &[T]) -> T {
    options[random.below(options.len())].clone()
}

fn arbitrary_attr(random: &mut Sampler, name: &str, kind: &str) -> Option<Attr> {
    let words: &[&str] = match name {
        "mode" => &["REFLECT", "SYMMETRIC"],
        "padding" => &["SAME", "VALID"],
        "data_format" => &["NHWC", "NCHW"],
        "set_operation" => &["union", "a-b"],
        "row_partition_types" => &["ROW_SPLITS", "FIRST_DIM_SIZE", "VALUE_ROWIDS"],
        _ => &[],
    };
    Some(match kind {
        "int" => pick(random, &[-1i64, 0, 0, 1, 1, 2, 2, 3]).into(),
        "bool" => pick(random, &[false, true]).into(),
        "type" => pick(random, &[DType::I32, DType::I64, DType::I64]).into(),
        "shape" => PartialShape::UNKNOWN.into(),
        "list(int)" => vec![1, pick(random, &[1i64, 2, 3]), pick(random, &[1, 2]), 1].into(),
        "list(string)" => (0..pick(random, &[1, 2])).map(|_| pick(random, words)).collect::<Vec<_>>().into(),
        "string" if !words.is_empty() => pick(random, words).into(),
        _ => return None,
    })
}

/// Mostly of the rank that an argument of that name has, so that many calls get past the first checks.
fn arbitrary_tensor(random: &mut Sampler, arg: &str, dtype: DType) -> Tensor {
    let usual = match arg {
        _ if arg.ends_with("_indices") || ["paddings", "crops"].contains(&arg) => Some(2),
        _ if arg.ends_with("_dim") || arg.ends_with("_value") || arg.starts_with("num_") => Some(0),
        "begin" | "end" | "strides" | "size" | "start" | "k" => Some(1),
        _ => ["_values", "shape", "splits"].iter().any(|end| arg.ends_with(end)).then_some(1),
    };
    let any = pick(random, &[0, 1, 1, 1, 2, 2, 2, 3, 4]);
    let rank = usual.filter(|_| random.below(12) > 0).unwrap_or(any);
    let shape: Shape = (0..rank).map(|_| pick(random, &[0, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3])).collect();
    let extremes = match dtype {
        DType::I64 if random.below(4) == 0 => [i64::MIN, i64::MAX],
        _ => [-2, 4],
    };
    let mut value = |_| match random.below(6) {
        0 => pick(random, &[-1, extremes[0], extremes[1]]),
        _ => pick(random, &[0, 0, 1, 1, 2, 3]),
    };
    let values: Vec<i64> = (0..shape.elements()).map(&mut value).collect();
    Tensor::from_i64s(dtype, &shape, &values).or_else(|_| Tensor::zeros(dtype, shape)).unwrap()
}

#[test]
fn no_kernel_or_shape_rule_panics_on_arbitrary_inputs() {
    let mut registry = Registry::default();
    tensorferry_ops_array::register(&mut registry);
    let mut panics = Vec::new();
    for name in registry.names() {
        let (def, random) = (op_def(name).unwrap_or_else(|| panic!("{name} has no signature")), &mut sampler(3));
        for _ in 0..300 {
            let mut node = Node::new("test", name, []);
            for attr in &def.attrs {
                node.attrs
                    .extend(arbitrary_attr(random, &attr.name, &attr.kind).map(|value| (attr.name.clone(), value)));
            }
            let (Ok(op), Ok(_)) = (registry.instantiate(&node), node.input_ports()) else { continue };
            let mut inputs = Vec::new();
            for arg in &def.inputs {
                let dtype = match &arg.dtype {
                    ArgType::Fixed(dtype) => *dtype,
                    ArgType::Attr(attr) => node.attr(attr).unwrap(),
                };
                inputs.extend(node.input_range(&arg.name).unwrap().map(|_| arbitrary_tensor(random, &arg.name, dtype)));
            }
            let fact = |input: &Tensor| match random.below(5) {
                0 => Fact::unknown(input.dtype()),
                1 => Fact::constant(input.clone()).without_value(),
                _ => Fact::constant(input.clone()),
            };
            let facts: Vec<Fact> = inputs.iter().map(fact).collect();
            let both = || (infer_node(&*op, &node, &facts).is_ok(), evaluate(&*op, &node, inputs.clone()).is_ok());
            if catch_unwind(AssertUnwindSafe(both)).is_err() {
                panics.push(format!("{name} {:?} {inputs:?}", node.attrs).replace('\n', ""));
                break;
            }
        }
    }
    assert!(panics.is_empty(), "{}", panics.join("\n"));
}
