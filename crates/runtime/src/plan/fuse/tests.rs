//! Fused plans against the same graphs run as written.

use std::sync::Arc;

use tensorferry_graph::{Attr, Graph, Node, Output};
use tensorferry_ops::Sampler;
use tensorferry_ops::testing::{assert_close, i32s, random, sampler};
use tensorferry_tensor::{DType, Result, Tensor};

use crate::functions::Functions;
use crate::kernels::Kernels;
use crate::plan::program::Program;
use crate::plan::{Job, Kind, passes};
use crate::{Session, SessionOptions};

#[derive(Default)]
struct Case {
    graph: Graph,
    feeds: Vec<(Output, Tensor)>,
}

impl Case {
    fn feed(&mut self, shape: &[usize]) -> Output {
        let output = self.graph.add_renamed(Node::placeholder("x", DType::F32)).into();
        self.feeds.push((output, random(DType::F32, shape, self.feeds.len() as i64 + 1)));
        output
    }

    fn constant(&mut self, value: Tensor) -> Output {
        self.graph.add_renamed(Node::constant("c", value)).into()
    }

    fn with(&mut self, op: &str, inputs: &[Output], attrs: &[(&str, Attr)]) -> Output {
        let dtypes: Vec<_> = inputs.iter().map(|&input| self.graph.dtype(input).unwrap()).collect();
        let node =
            attrs.iter().fold(Node::new(op, op, inputs.to_vec()), |node, (name, value)| node.with(name, value.clone()));
        self.graph.add_renamed(node.with_input_types(&dtypes).unwrap()).into()
    }

    fn op(&mut self, op: &str, inputs: &[Output]) -> Output {
        self.with(op, inputs, &[])
    }

    fn conv(&mut self, op: &str, x: Output, filter: &[usize], stride: i64) -> Output {
        let inputs = [x, self.feed(filter)];
        self.with(op, &inputs, &[("strides", vec![1, stride, stride, 1].into()), ("padding", "SAME".into())])
    }

    fn batch_norm(&mut self, x: Output, channels: usize) -> Output {
        let [scale, offset, mean] = [(); 3].map(|()| self.feed(&[channels]));
        let variance = self.constant(Tensor::full([channels], 0.7_f32).unwrap());
        self.with("FusedBatchNormV3", &[x, scale, offset, mean, variance], &[("is_training", false.into())])
    }

    fn reduce(&mut self, op: &str, x: Output, axis: i32) -> Output {
        let axis = self.constant(i32s([1], &[axis]));
        self.with(op, &[x, axis], &[("keep_dims", true.into())])
    }

    fn transpose(&mut self, x: Output, order: &[i32]) -> Output {
        let order = self.constant(i32s([order.len()], order));
        self.op("Transpose", &[x, order])
    }

    fn split<const N: usize>(&mut self, x: Output, axis: i32) -> [Output; N] {
        let axis = self.constant(Tensor::scalar(axis));
        let split = self.with("Split", &[axis, x], &[("num_split", N.into())]);
        std::array::from_fn(|port| split.node.output(port))
    }

    /// The values, each waiting for all, as `tf.tuple` gives them.
    fn gate<const N: usize>(&mut self, values: [Output; N]) -> [Output; N] {
        let mut all = Node::new("all", "NoOp", []);
        all.control = values.map(|value| value.node).into();
        let all = self.graph.add_renamed(all);
        values.map(|value| {
            let mut gated = Node::new("gated", "Identity", [value]).with("T", DType::F32);
            gated.control = vec![all];
            self.graph.add_renamed(gated).into()
        })
    }

    /// The ops that compute something in the optimised plan.
    fn steps(&self, fetches: &[Output]) -> Vec<String> {
        let job =
            Job { feeds: self.feeds.iter().map(|feed| feed.0).collect(), fetches: fetches.into(), targets: vec![] };
        let (kernels, functions) =
            (Kernels::for_graph(&self.graph), Functions::new(Arc::default(), SessionOptions::default()));
        let kernel = |id| kernels.get(&self.graph, id, &functions);
        let mut program = Program::lower(&self.graph, &job, &job.needed(&self.graph), kernel).unwrap();
        passes::optimize(&mut program, &functions);
        let computing = program.tasks.iter().filter(|task| task.needed && task.kind == Kind::Compute);
        computing.map(|task| task.kernel.node.op().to_owned()).collect()
    }

    fn session(&self, optimize: bool) -> Session {
        Session::new(Arc::new(self.graph.clone()), SessionOptions { optimize, threads: 2, ..SessionOptions::default() })
    }

    /// Compares the plans, and checks that packing the weights on a later run changes no bit.
    fn compare(&self, fetches: &[Output]) -> Result<()> {
        let (expected, session) = (self.session(false).run(&self.feeds, fetches, &[]), self.session(true));
        let actual = session.run(&self.feeds, fetches, &[]);
        assert_eq!(
            actual.as_ref().err().map(|error| error.root_cause()),
            expected.as_ref().err().map(|error| error.root_cause())
        );
        let actual = actual?;
        actual.iter().zip(&expected?).for_each(|(actual, expected)| assert_close(actual, expected, 1e-4));
        (0..2).for_each(|_| assert!(session.run(&self.feeds, fetches, &[]).unwrap() == actual));
        Ok(())
    }
}

fn choose<'a, T>(sampler: &mut Sampler, options: &'a [T]) -> &'a T {
    &options[sampler.below(options.len())]
}

/// Some of the trailing axes of `shape`, with some of them 1.
fn broadcastable(sampler: &mut Sampler, shape: &[usize]) -> Vec<usize> {
    let kept = *choose(sampler, &[0, 1, 1, shape.len(), shape.len(), shape.len()]);
    shape[shape.len() - kept..].iter().map(|&size| if sampler.below(5) == 0 { 1 } else { size }).collect()
}

#[test]
fn a_residual_block_is_two_steps() {
    let mut case = Case::default();
    let (x, paddings) = (case.feed(&[2, 9, 8, 24]), case.constant(i32s([4, 2], &[0, 0, 1, 2, 2, 0, 0, 0])));
    let y = case.op("Pad", &[x, paddings]);
    let y = case.conv("DepthwiseConv2dNative", y, &[3, 3, 24, 1], 2);
    let y = case.batch_norm(y, 24);
    let y = case.op("Relu6", &[y]);
    let y = case.conv("Conv2D", y, &[3, 3, 24, 19], 1);
    let (y, shortcut) = (case.batch_norm(y, 19), case.feed(&[2, 6, 5, 19]));
    let y = case.op("Add", &[shortcut, y]);
    let y = case.op("Relu", &[y]);
    assert_eq!(
        case.steps(&[y]),
        ["Pad+DepthwiseConv2dNative+FusedBatchNormV3+Relu6", "Conv2D+FusedBatchNormV3+Add+Relu"]
    );
    case.compare(&[y]).unwrap();
}

#[test]
fn random_layers_match() {
    for seed in 1..120 {
        let (mut case, sampler) = (Case::default(), &mut sampler(seed));
        let (rows, inputs, channels) = (1 + sampler.below(9), 1 + sampler.below(50), 1 + sampler.below(40));
        let (mut y, shape) = if seed % 2 == 0 {
            let operands = [case.feed(&[rows, inputs]), case.feed(&[channels, inputs])];
            (case.with("MatMul", &operands, &[("transpose_b", true.into())]), vec![rows, channels])
        } else {
            let x = case.feed(&[2, rows, 5, inputs]);
            (case.conv("Conv2D", x, &[2, 2, inputs, channels], 1), vec![2, rows, 5, channels])
        };
        for _ in 0..sampler.below(5) {
            let other = case.feed(&broadcastable(sampler, &shape));
            y = match *choose(sampler, &["Add", "AddV2", "Sub", "Mul", "BiasAdd", "FusedBatchNorm"]) {
                "FusedBatchNorm" => case.batch_norm(y, channels),
                op => case.op(op, choose::<[Output; 2]>(sampler, &[[y, other], [y, other], [other, y]])),
            };
        }
        let y = case.op(choose::<&str>(sampler, &["Relu", "Relu6", "LeakyRelu", "Sigmoid", "Tanh"]), &[y]);
        assert_eq!(case.steps(&[y]).len(), 1);
        // Some draws are invalid, and must then fail alike.
        case.compare(&[y]).ok();
    }
}

#[test]
fn random_chains_match() {
    let unary = [
        "Relu",
        "Relu6",
        "LeakyRelu",
        "Sigmoid",
        "Tanh",
        "Abs",
        "Erf",
        "Exp",
        "Neg",
        "Square",
        "Sqrt",
        "Rsqrt",
        "Reciprocal",
    ];
    let binary = [
        "Add",
        "Sub",
        "Mul",
        "RealDiv",
        "Maximum",
        "Minimum",
        "SquaredDifference",
        "ReluGrad",
        "SigmoidGrad",
        "TanhGrad",
        "Relu6Grad",
        "LeakyReluGrad",
    ];
    let mut fused = 0;
    for seed in 1..400 {
        let (mut case, sampler) = (Case::default(), &mut sampler(seed));
        let shape = [sampler.below(6), 1 + sampler.below(30), 1 + sampler.below(70)];
        let mut values: Vec<_> = (0..3).map(|_| case.feed(&broadcastable(sampler, &shape))).collect();
        for _ in 0..2 + sampler.below(6) {
            let [last, other] = [values[values.len() - 1], *choose(sampler, &values)];
            values.push(match sampler.below(9) {
                7 => case.op("Softmax", &[last]),
                8 => case.reduce(
                    choose::<&str>(sampler, &["Sum", "Mean", "Max"]),
                    last,
                    *choose(sampler, &[-1, -1, 1, 2]),
                ),
                0 => {
                    let exponent = case.constant(Tensor::scalar(*choose(sampler, &[2.0_f32, 3.0, 4.0])));
                    case.op("Pow", &[last, exponent])
                }
                1..3 => case.op(choose::<&str>(sampler, &unary), &[*choose(sampler, &[last, last, other])]),
                _ => case.op(
                    choose::<&str>(sampler, &binary),
                    choose::<[Output; 2]>(sampler, &[[last, other], [other, last]]),
                ),
            });
        }
        let fetches = [values[values.len() - 1], *choose(sampler, &values)];
        fused += usize::from(case.compare(&fetches).is_ok() && case.steps(&fetches).iter().any(|op| op.contains('+')));
    }
    assert!(fused > 100, "only {fused} cases were fused and valid");
}

#[test]
fn random_selections_and_sums_are_one_step_with_the_same_bits() {
    let mut valid = 0;
    for seed in 1..200 {
        let (mut case, sampler) = (Case::default(), &mut sampler(seed));
        let shape = *choose(sampler, &[[1, 1, 1], [5, 5, 5], [3, 1, 9], [7, 4, 90]]);
        let odd = [f32::NAN, f32::INFINITY, -0.0, 0.0, 1.5, -2.25, 0.1];
        let values = (0..shape.iter().product()).map(|_| *choose(sampler, &odd)).collect();
        let x = case.feed(&shape);
        case.feeds[0].1 = Tensor::from_vec(shape, values).unwrap();
        let shapes = [shape.to_vec(), shape.to_vec(), shape[..1].to_vec(), vec![], broadcastable(sampler, &shape)];
        let conditions = [(); 2].map(|()| {
            let (own, condition) = (choose(sampler, &shapes), Node::placeholder("p", DType::Bool));
            let flags = (0..own.iter().product()).map(|_| sampler.below(2) == 0).collect();
            case.feeds.push((case.graph.add_renamed(condition).into(), Tensor::from_vec(&own[..], flags).unwrap()));
            case.feeds[case.feeds.len() - 1].0
        });
        let start = case.feed(choose::<Vec<usize>>(sampler, &shapes));
        let mut y = case.op("Neg", &[*choose(sampler, &[x, x, start])]);
        for _ in 0..1 + sampler.below(3) {
            let (condition, other) = (*choose(sampler, &conditions), *choose(sampler, &[x, x, x, start]));
            y = match *choose(sampler, &["Select", "SelectV2", "AddN"]) {
                "AddN" => case.op("AddN", &[other, y, x, y]),
                op => case.op(op, choose::<[Output; 3]>(sampler, &[[condition, y, other], [condition, other, y]])),
            };
        }
        assert_eq!(case.steps(&[y]).len(), 1);
        let bits = |y: Vec<Tensor>| {
            let values = y[0].as_slice::<f32>().unwrap().iter();
            (y[0].shape().clone(), values.map(|x| (!x.is_nan()).then(|| x.to_bits())).collect::<Vec<_>>())
        };
        let [fused, plain] = [true, false].map(|fuse| case.session(fuse).run(&case.feeds, &[y], &[]).ok().map(bits));
        assert_eq!(fused, plain, "seed {seed}");
        valid += usize::from(fused.is_some());
    }
    assert!(valid > 100, "only {valid} cases were valid");
}

#[test]
fn what_others_need_stays_a_step_and_errors_name_their_node() {
    let mut case = Case::default();
    let (x, bias) = (case.feed(&[1, 4, 4, 3]), case.feed(&[5]));
    let product = case.conv("Conv2D", x, &[1, 1, 3, 2], 1);
    let normalised = case.batch_norm(product, 2);
    let y = case.op("BiasAdd", &[normalised, bias]);
    assert_eq!(case.steps(&[y, product]), ["Conv2D", "FusedBatchNormV3", "BiasAdd"]);
    assert_eq!(case.steps(&[y, normalised.node.output(1)]), ["Conv2D", "FusedBatchNormV3", "BiasAdd"]);
    let message = case.compare(&[y]).unwrap_err().to_string();
    assert!(message.contains("node 'BiasAdd' (BiasAdd)") && message.contains("[5]"), "{message}");
}

#[test]
fn a_variable_is_read_before_a_write_that_a_later_member_waits_for() {
    let mut case = Case::default();
    let variable = case.with(
        "VariableV2",
        &[],
        &[("dtype", DType::F32.into()), ("shape", tensorferry_tensor::Shape::from([1, 1]).into())],
    );
    let [old, new] = [2.0_f32, 5.0].map(|value| case.constant(Tensor::full([1, 1], value).unwrap()));
    let [start, assign] = [old, new].map(|value| case.op("Assign", &[variable, value]));
    let products = ["MatMul", "Mul"].map(|op| case.op(op, &[variable, old]));
    let transposed = case.transpose(variable, &[1, 0]);
    let [late_factor, _] = case.gate([old, assign]);
    let late_product = case.op("MatMul", &[transposed, late_factor]);
    for sum in [products[0], products[1], late_product].map(|product| case.op("Add", &[product, assign])) {
        let session = case.session(true);
        session.run(&[], &[start], &[]).unwrap();
        assert_eq!(session.run(&[], &[sum], &[]).unwrap()[0].to_f64().unwrap(), 2.0 * 2.0 + 5.0);
    }
}

#[test]
fn chains_read_the_parts_of_a_split_in_place() {
    for (shape, axis) in [([3, 5, 1200], 2), ([7, 8, 3], 1), ([2, 1, 4], -1), ([4, 2, 2], -3), ([2, 0, 8], 2)] {
        let mut case = Case::default();
        let gates = case.feed(&shape);
        let [a, b, c, d] = case.split(gates, axis);
        let (a, alone) = (case.op("Sigmoid", &[a]), case.op("Tanh", &[d]));
        let y = case.op("Mul", &[a, b]);
        let y = case.op("Sub", &[c, y]);
        assert_eq!(case.steps(&[y, alone]), ["Split+Split+Split+Sigmoid+Mul+Sub", "Split+Tanh"]);
        assert_eq!(case.steps(&[y, alone, b]), ["Split", "Sigmoid+Mul+Sub", "Tanh"]);
        case.compare(&[y, alone]).unwrap();
    }
}

#[test]
fn parts_that_broadcast_or_do_not_divide_behave_as_they_do_unfused() {
    let shapes = [[3, 2], [1, 8], [3, 8], [3, 7]];
    for (whole, other) in shapes.iter().flat_map(|whole| [[3, 4], [3, 1], [3, 0], [1, 1]].map(|other| (whole, other))) {
        let mut case = Case::default();
        let (x, other) = (case.feed(whole), case.feed(&other));
        let [a, b] = case.split(x, 1);
        let y = case.op("Add", &[b, other]);
        let total = case.reduce("Sum", y, 1);
        let y = case.op("Mul", &[a, total]);
        assert_eq!(case.steps(&[y]), ["Split+Split+Add+Sum+Mul"]);
        let fits = whole[1] != 7 && (whole[1] == 2 || case.feeds[1].1.shape()[1] != 0);
        assert_eq!(case.compare(&[y]).is_ok(), fits);
    }
}

#[test]
fn a_cell_that_multiplies_later_inputs_early_gives_the_bits_of_one_that_does_not() {
    for [rows, inputs, units] in [[1, 40, 24], [3, 700, 600], [12, 9, 30], [20, 40, 24]] {
        let mut case = Case::default();
        let (steps, axis) = (random(DType::F32, [12, rows, inputs], 9), case.constant(Tensor::scalar(1)));
        let shapes = [&[rows, inputs][..], &[rows, units], &[inputs + units, 50], &[50]];
        let [x, state, weights, bias] = shapes.map(|shape| case.feed(shape));
        let [x, state, weights, bias, axis] = [x, state, weights, bias, axis]
            .map(|value| case.with("Enter", &[value], &[("frame_name", "loop".into()), ("is_constant", false.into())]));
        let y = case.op("ConcatV2", &[x, state, axis]);
        let y = case.op("MatMul", &[y, weights]);
        let y = case.op("BiasAdd", &[y, bias]);
        let y = case.op("Exit", &[y]);
        assert_eq!(case.steps(&[y]), ["ConcatV2+MatMul+BiasAdd"]);
        let sessions = [true, false].map(|optimize| case.session(optimize));
        for step in (0..12).chain([3, 4, 5, 9]) {
            case.feeds[0].1 = steps.row(step).unwrap();
            let alone = case.session(false).run(&case.feeds, &[y], &[]).unwrap();
            assert!(sessions.iter().all(|session| session.run(&case.feeds, &[y], &[]).unwrap() == alone));
        }
    }
}

#[test]
fn a_product_reads_transposed_operands_in_place() {
    let products = [("MatMul", "transpose_b", &[1, 0][..]), ("BatchMatMulV2", "adj_y", &[0, 2, 1])];
    for ((op, flag, order), is_set) in products.into_iter().flat_map(|product| [(product, false), (product, true)]) {
        let mut case = Case::default();
        let [a, b] = [[2, 5, 9], if is_set { [2, 5, 30] } else { [2, 30, 5] }].map(|shape| {
            let x = case.feed(&shape[3 - order.len()..]);
            case.transpose(x, order)
        });
        let y = case.with(op, &[a, b], &[(flag, is_set.into())]);
        assert_eq!(case.steps(&[y]), ["EnsureShape", "EnsureShape", op]);
        assert_eq!(case.steps(&[y, a]), ["Transpose", "EnsureShape", op]);
        case.compare(&[y]).unwrap();
    }
    let mut case = Case::default();
    let x = case.feed(&[4, 4, 4]);
    let other = case.transpose(x, &[1, 0, 2]);
    let y = case.op("BatchMatMulV2", &[x, other]);
    assert_eq!(case.steps(&[y]), ["Transpose", "BatchMatMulV2"]);
    let twice = case.transpose(other, &[0, 2, 1]);
    let y = case.op("BatchMatMulV2", &[twice, twice]);
    assert_eq!(case.steps(&[y]), ["Transpose", "BatchMatMulV2"]);
    case.compare(&[y]).unwrap();
    let misfit = case.transpose(x, &[1, 0]);
    let y = case.op("BatchMatMulV2", &[x, misfit]);
    let message = case.session(true).run(&case.feeds, &[y], &[]).unwrap_err().to_string();
    assert!(message.contains("Transpose") && message.contains("[4, 4, 4]"), "{message}");
}

#[test]
fn two_updates_from_one_transpose_or_split_of_a_variable_both_see_its_old_value() {
    let mut case = Case::default();
    let shape = tensorferry_tensor::Shape::from([2, 2]);
    let variable = case.with("VariableV2", &[], &[("dtype", DType::F32.into()), ("shape", shape.into())]);
    let [old, one, two] = [[1.0_f32, 2.0, 3.0, 4.0], [1.0, 0.0, 0.0, 1.0], [2.0, 0.0, 0.0, 2.0]]
        .map(|values| case.constant(Tensor::from_vec([2, 2], values.to_vec()).unwrap()));
    let (start, transposed) = (case.op("Assign", &[variable, old]), case.transpose(variable, &[1, 0]));
    let products = [one, two].map(|factor| case.op("MatMul", &[factor, transposed]));
    let multiples = case.split::<2>(variable, 1).map(|column| case.op("Mul", &[column, old]));
    for (terms, expected) in [(products, [4.0, 11.0, 9.0, 16.0]), (multiples, [4.0, 8.0, 24.0, 32.0])] {
        let (updates, session) = (terms.map(|term| case.op("AssignAdd", &[variable, term]).node), case.session(true));
        session.run(&[], &[], &[start.node]).unwrap();
        session.run(&[], &[], &updates).unwrap();
        assert_eq!(session.run(&[], &[variable], &[]).unwrap()[0].as_slice::<f32>().unwrap(), expected);
    }
}

#[test]
fn a_layer_norm_is_one_step() {
    for shape in [[3, 5, 7], [2, 9, 300], [4, 2, 1]] {
        let mut case = Case::default();
        let (x, gain, epsilon) = (case.feed(&shape), case.feed(&shape[2..]), case.constant(Tensor::scalar(1e-3_f32)));
        let mean = case.reduce("Mean", x, 2);
        let squares = case.op("SquaredDifference", &[x, mean]);
        let variance = case.reduce("Mean", squares, -1);
        let variance = case.op("AddV2", &[variance, epsilon]);
        let factor = case.op("Rsqrt", &[variance]);
        let (factor, centred) = (case.op("Mul", &[factor, gain]), case.op("Sub", &[x, mean]));
        let y = case.op("Mul", &[centred, factor]);
        assert_eq!(case.steps(&[y]).len(), 1);
        case.compare(&[y]).unwrap();
    }
}

#[test]
fn random_attention_is_one_step_and_matches() {
    let mut valid = 0;
    for seed in 1..80 {
        let (mut case, sampler) = (Case::default(), &mut sampler(seed));
        let [batch, heads, rows, keys, depth, width] = [2, 3, 60, 40, 20, 20].map(|limit| 1 + sampler.below(limit));
        let adjoint = sampler.below(2) == 0;
        let sizes = [[rows, depth], if adjoint { [keys, depth] } else { [depth, keys] }, [keys, width]];
        let [q, k, v] = sizes.map(|[length, size]| match sampler.below(8) {
            0 => case.feed(&[1, heads, length, size]),
            1..3 => case.feed(&[batch, heads, length, size]),
            _ => {
                let x = case.feed(&[batch, length, heads, size]);
                case.transpose(x, &[0, 2, 1, 3])
            }
        });
        let mut y = case.with("BatchMatMulV2", &[q, k], &[("adj_y", adjoint.into())]);
        if let Some(op) = choose(sampler, &[None, Some("Mul"), Some("RealDiv")]) {
            let scale = case.constant(Tensor::scalar(1.7_f32));
            y = case.op(op, &[y, scale]);
        }
        if sampler.below(3) > 0 {
            let mask = case.feed(&broadcastable(sampler, &[batch, heads, rows, keys]));
            y = case.op("AddV2", choose::<[Output; 2]>(sampler, &[[y, mask], [mask, y]]));
        }
        let y = case.op("Softmax", &[y]);
        let mut y = case.op("BatchMatMulV2", &[y, v]);
        if let Some(order) = choose(sampler, &[None, Some([0, 2, 1, 3]), Some([0, 2, 1, 3]), Some([1, 0, 3, 2])]) {
            y = case.transpose(y, order);
        }
        assert_eq!(case.steps(&[y]).len(), 1);
        valid += usize::from(case.compare(&[y]).is_ok());
    }
    assert_eq!(valid, 79);
}

#[test]
fn a_residual_that_nothing_else_needs_is_overwritten_with_the_same_result() {
    let mut case = Case::default();
    let [x, weights, start] = [[30, 20], [20, 45], [30, 45]].map(|shape| case.feed(&shape));
    let (product, residual) = (case.op("MatMul", &[x, weights]), case.op("Neg", &[start]));
    let y = case.op("AddN", &[residual, product]);
    assert_eq!(case.steps(&[y]), ["Neg", "MatMul+AddN"]);
    case.compare(&[y]).unwrap();
    let [alone, shared] =
        [&[y][..], &[y, residual]].map(|fetches| case.session(true).run(&case.feeds, fetches, &[]).unwrap());
    assert!(alone[0] == shared[0]);
}

#[test]
fn gated_gradients_fuse_and_unused_ones_do_not_run_but_checks_do() {
    let mut case = Case::default();
    let [x, dy, total] = [(); 3].map(|()| case.feed(&[4, 4]));
    let [wanted, unused] = [[x, dy], [dy, x]].map(|operands| case.op("MatMul", &operands));
    let check = case.with("CheckNumerics", &[dy], &[("message", "".into())]);
    let [wanted, ..] = case.gate([wanted, unused, check]);
    let y = case.op("Add", &[total, wanted]);
    assert_eq!(case.steps(&[y]), ["CheckNumerics", "MatMul+Add"]);
    case.compare(&[y]).unwrap();
}

#[test]
fn a_leaky_relu_closes_its_layer_despite_its_gradient_unless_the_slope_is_negative() {
    for (slope, steps) in [(0.2_f32, 2), (0.0, 2), (3.0, 2), (-0.5, 3)] {
        let mut case = Case::default();
        let [x, weights] = [[9, 5], [5, 20]].map(|shape| case.feed(&shape));
        let product = case.op("MatMul", &[x, weights]);
        let y = case.with("LeakyRelu", &[product], &[("alpha", slope.into())]);
        let gradient = case.with("LeakyReluGrad", &[y, product], &[("alpha", 0.3_f32.into())]);
        assert_eq!(case.steps(&[y, gradient]).len(), steps);
        case.compare(&[y, gradient]).unwrap();
    }
}

#[test]
fn a_gate_on_a_branch_that_is_not_taken_stays_dead() {
    let mut case = Case::default();
    let (x, switch) = (case.feed(&[2]), case.graph.add_renamed(Node::placeholder("p", DType::Bool)).into());
    case.feeds.push((switch, Tensor::scalar(true)));
    let untaken = case.op("Switch", &[x, switch]);
    let dead = case.op("Neg", &[untaken]);
    let dead = case.op("Abs", &[dead]);
    let [gated, _] = case.gate([x, dead]);
    let y = case.op("Exp", &[gated]);
    assert!(case.compare(&[y]).unwrap_err().to_string().contains("not taken"));
}
