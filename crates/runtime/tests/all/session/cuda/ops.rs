//! Ops without state, each beside its CPU kernel.

use super::*;

type Attrs<'a> = &'a [(&'a str, Attr)];

/// Feeds every input of what `build` makes. Returns the results on the CPU and on the GPU.
fn run_both(
    gpu: &'static Gpu,
    inputs: &[Tensor],
    build: impl FnOnce(&mut Net, &[Output]) -> Output,
) -> [Result<Vec<Tensor>>; 2] {
    let mut net = Net::default();
    let fed: Vec<_> = inputs.iter().map(|input| net.placeholder("input", input.dtype())).collect();
    let last = build(&mut net, &fed).node;
    let fetches: Vec<_> = (0..net.0[last].output_ports().unwrap().len()).map(|index| last.output(index)).collect();
    let feeds: Vec<_> = fed.into_iter().zip(inputs.iter().cloned()).collect();
    sessions(&net, gpu).map(|session| session.run(&feeds, &fetches, &[]))
}

/// Checks that the GPU computes the op, and as the CPU does. Returns the first output.
#[track_caller]
fn check(gpu: &'static Gpu, op: &str, inputs: &[Tensor], attrs: Attrs) -> Tensor {
    let what = format!("{op} {attrs:?} of {:?}", inputs.iter().map(Tensor::shape).collect::<Vec<_>>());
    let before = gpu.counts().commands;
    let [wanted, got] = run_both(gpu, inputs, |net, fed| net.with(op, fed, attrs)).map(|it| it.expect(&what));
    assert!(gpu.counts().commands > before, "{what} ran on the CPU");
    assert_close(&what, &got, &wanted);
    wanted[0].clone()
}

fn int(value: i32) -> Tensor {
    Tensor::scalar(value)
}

fn int_matrix(columns: usize, values: &[i32]) -> Tensor {
    ints(values).reshape([values.len() / columns, columns]).unwrap()
}

fn sizes(tensor: &Tensor) -> Tensor {
    Tensor::vector(tensor.shape().iter().map(|&size| size as i32).collect())
}

fn mask(shape: &[usize]) -> Tensor {
    Tensor::from_vec(shape, sample(shape).as_slice::<f32>().unwrap().iter().map(|&x| x > 0.0).collect()).unwrap()
}

fn list(values: &[i64]) -> Attr {
    values.to_vec().into()
}

fn text(value: &str) -> Attr {
    value.to_owned().into()
}

pub fn formulas(gpu: &'static Gpu) {
    let edges = [f32::NAN, f32::NEG_INFINITY, -7.5, -1.0, -0.3, 0.0, 0.4, 1.0, 2.0, 2.5, 3.0, 6.5, f32::INFINITY];
    let x = Tensor::vector(edges.iter().flat_map(|&x| edges.map(|_| x)).collect());
    let y = Tensor::vector(edges.repeat(edges.len()));
    let unary = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor IsFinite IsInf IsNan \
        LeakyRelu Log Log1p Neg Reciprocal Relu Relu6 Rint Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt \
        Square Tan Tanh ZerosLike OnesLike";
    let binary = "AddV2 Atan2 RealDiv DivNoNan Equal FloorDiv Greater GreaterEqual Less LessEqual Maximum Minimum Mul \
        MulNoNan NotEqual Pow SquaredDifference Sub Xdivy Xlogy EluGrad LeakyReluGrad ReciprocalGrad Relu6Grad \
        ReluGrad RsqrtGrad SeluGrad SigmoidGrad SoftplusGrad SoftsignGrad SqrtGrad TanhGrad";
    for (names, inputs) in [
        (unary, vec![y.clone()]),
        (binary, vec![x.clone(), y.clone()]),
        ("Sub", vec![sample(&[3, 1, 5, 1]), sample(&[4, 1, 2])]),
        ("Mul", vec![sample(&[20_001]), float(3.0)]),
        ("LogicalNot", vec![mask(&[9])]),
        ("LogicalAnd LogicalOr", vec![mask(&[9]), mask(&[4, 9])]),
        ("Select", vec![mask(&[4]), sample(&[4, 4]), sample(&[16]).reshape([4, 4]).unwrap()]),
        ("SelectV2", vec![mask(&[4]), sample(&[4, 4]), float(2.0)]),
        ("ClipByValue", vec![x.clone(), float(-0.5), y]),
        ("BiasAdd", vec![sample(&[2, 3, 4]), sample(&[4])]),
        ("AddN", vec![sample(&[5]); 10]),
    ] {
        names.split_whitespace().for_each(|op| _ = check(gpu, op, &inputs, &[]));
    }
    check(gpu, "BiasAdd", &[sample(&[2, 3, 3, 3]), sample(&[3])], &[("data_format", text("NCHW"))]);
    check(gpu, "Cast", &[x], &[("DstT", DType::Bool.into())]);
    for from in [mask(&[7]), ints(&[-3, 1 << 30]), Tensor::vector(vec![-1i64, 1 << 40]), Tensor::vector(vec![0u8, 255])]
    {
        check(gpu, "Cast", &[from], &[("DstT", DType::F32.into())]);
    }
}

pub fn fused_groups(gpu: &'static Gpu) {
    let check = |what, inputs: &[Tensor], commands, build: &dyn Fn(&mut Net, &[Output]) -> Output| {
        let before = gpu.counts().commands;
        let [wanted, got] = run_both(gpu, inputs, build).map(Result::unwrap);
        assert_close(what, &got, &wanted);
        assert_eq!(gpu.counts().commands - before, commands, "{what}");
    };
    check("a chain", &[sample(&[6, 5]), sample(&[6, 1])], 1, &|net, fed| {
        let scale = net.op("Exp", &[fed[1]]);
        let scaled = net.op("Mul", &[fed[0], scale]);
        let gate = net.op("Sigmoid", &[scaled]);
        net.op("Mul", &[gate, scaled])
    });
    check("a layer", &[sample(&[6, 5]), sample(&[5, 4]), sample(&[4]), sample(&[6, 4])], 2, &|net, fed| {
        let product = net.op("MatMul", &fed[..2]);
        let biased = net.op("BiasAdd", &[product, fed[2]]);
        let sum = net.op("AddV2", &[fed[3], biased]);
        net.op("Relu", &[sum])
    });
    check("scalars stay on the host", &[float(0.5)], 0, &|net, fed| net.op("Exp", fed));
}

pub fn movement(gpu: &'static Gpu) {
    let x = || sample(&[3, 4, 6, 8]);
    let (pads, block) = (int_matrix(2, &[0, 0, 1, 2, 3, 0, 0, 1]), [("block_size", 2i64.into())]);
    check(gpu, "Transpose", &[x(), ints(&[2, 0, 3, 1])], &[]);
    check(gpu, "Transpose", &[mask(&[3, 5]), ints(&[1, 0])], &[]);
    check(gpu, "Slice", &[x(), ints(&[1, 0, 2, 3]), ints(&[2, -1, 3, -1])], &[]);
    let (bounds, shrink) =
        ([ints(&[1, 3, -1]), ints(&[2, 0, 0]), ints(&[1, -1, -2])], [("shrink_axis_mask", 1i64.into())]);
    let part = check(gpu, "StridedSlice", &[&[x()], &bounds[..]].concat(), &shrink);
    check(gpu, "StridedSliceGrad", &[&[sizes(&x())], &bounds[..], &[part]].concat(), &shrink);
    check(gpu, "ReverseV2", &[x(), ints(&[-1, 1])], &[]);
    check(gpu, "Split", &[int(2), x()], &[("num_split", 3i64.into())]);
    check(gpu, "SplitV", &[x(), ints(&[3, -1, 0]), int(-1)], &[("num_split", 3i64.into())]);
    check(gpu, "Unpack", &[x()], &[("num", 4i64.into()), ("axis", 1i64.into())]);
    check(gpu, "ConcatV2", &[sample(&[2, 3, 2]), sample(&[2, 1, 2]), int(-2)], &[]);
    check(gpu, "Concat", &[int(0), sample(&[2, 3]), sample(&[1, 3])], &[]);
    check(gpu, "Pack", &[sample(&[2, 3]), sample(&[6]).reshape([2, 3]).unwrap()], &[("axis", (-1i64).into())]);
    check(gpu, "Pad", &[x(), pads.clone()], &[]);
    check(gpu, "PadV2", &[x(), pads.clone(), float(7.0)], &[]);
    for mode in ["REFLECT", "SYMMETRIC"] {
        check(gpu, "MirrorPad", &[x(), pads.clone()], &[("mode", text(mode))]);
    }
    check(gpu, "DepthToSpace", &[x()], &block);
    check(gpu, "SpaceToDepth", &[x()], &block);
    let batched = check(gpu, "SpaceToBatchND", &[x(), ints(&[3, 2]), int_matrix(2, &[2, 0, 1, 1])], &[]);
    check(gpu, "BatchToSpaceND", &[batched, ints(&[3, 2]), int_matrix(2, &[1, 0, 2, 1])], &[]);
    check(gpu, "Tile", &[sample(&[2, 1, 3]), ints(&[2, 3, 2])], &[]);
    check(gpu, "BroadcastTo", &[sample(&[3, 1]), ints(&[2, 3, 4])], &[]);
    check(gpu, "Fill", &[ints(&[2, 3]), float(0.5)], &[]);
    for axis in [-1i64, 0, 1] {
        check(
            gpu,
            "OneHot",
            &[int_matrix(2, &[0, 3, -1, 4]), int(4), float(2.0), float(-1.0)],
            &[("axis", axis.into())],
        );
    }
}

pub fn indexing(gpu: &'static Gpu) {
    let x = || sample(&[5, 4, 3]);
    (0..3).for_each(|axis| _ = check(gpu, "GatherV2", &[x(), int_matrix(2, &[2, 0, 0, 1]), int(axis)], &[]));
    check(gpu, "GatherNd", &[x(), int_matrix(2, &[4, 0, 1, 3, 4, 0])], &[]);
    check(gpu, "ReverseSequence", &[x(), ints(&[0, 1, 2, 3, 4])], &[("seq_dim", 1i64.into())]);
    check(gpu, "ReverseSequence", &[x(), ints(&[5, 0, 2, 3])], &[("seq_dim", 0i64.into()), ("batch_dim", 1i64.into())]);
    check(gpu, "UnsortedSegmentSum", &[x(), ints(&[3, -1, 0, 3, 3]), int(5)], &[]);
    for op in ["SegmentSum", "SegmentMean"] {
        check(gpu, op, &[x(), ints(&[0, 0, 2, 2, 2])], &[]);
    }
    for op in ["SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"] {
        check(gpu, op, &[x(), ints(&[4, 4, 0, 1]), ints(&[1, 1, 1, 3])], &[]);
    }
}

pub fn reductions(gpu: &'static Gpu) {
    for op in ["Sum", "Mean", "Prod", "Max", "Min"] {
        for axes in [&[0][..], &[-1], &[1, 2], &[0, 3, 3], &[0, 1, 2, 3]] {
            check(gpu, op, &[sample(&[3, 5, 1, 7]), ints(axes)], &[("keep_dims", (axes.len() == 2).into())]);
        }
    }
    // Lines that are done in parts, and more results than one grid has teams.
    for (shape, axis) in [([1, 40_001], 1), ([1100, 37], 0), ([9000, 3], 1), ([2000, 3], 0), ([70, 300], 1)] {
        ["Mean", "Max"].into_iter().for_each(|op| _ = check(gpu, op, &[sample(&shape), int(axis)], &[]));
    }
    let with_ties = Tensor::from_vec([2, 4], vec![f32::NAN, 1.0, 3.0, 3.0, 0.0, -2.0, -2.0, f32::NAN]).unwrap();
    check(gpu, "Max", &[with_ties.clone(), int(1)], &[]);
    check(gpu, "ArgMax", &[with_ties.clone(), int(1)], &[]);
    check(gpu, "ArgMin", &[with_ties, int(0)], &[("output_type", DType::I32.into())]);
    for format in ["NHWC", "NCHW"] {
        check(gpu, "BiasAddGrad", &[sample(&[2, 3, 4, 5])], &[("data_format", text(format))]);
    }
    check(gpu, "L2Loss", &[sample(&[30, 5])], &[]);
    for shape in [[3, 1], [300, 10], [35, 1500]] {
        ["Softmax", "LogSoftmax"].into_iter().for_each(|op| _ = check(gpu, op, &[sample(&shape)], &[]));
    }
    check(gpu, "SoftmaxCrossEntropyWithLogits", &[sample(&[3, 5]), sample(&[15]).reshape([3, 5]).unwrap()], &[]);
    check(gpu, "SparseSoftmaxCrossEntropyWithLogits", &[sample(&[3, 5]), ints(&[4, 0, 2])], &[]);
}

pub fn products(gpu: &'static Gpu) {
    for [a, b] in [[false, false], [false, true], [true, false], [true, true]] {
        let (left, right) = (if a { [5, 3] } else { [3, 5] }, if b { [7, 5] } else { [5, 7] });
        check(gpu, "MatMul", &[sample(&left), sample(&right)], &[("transpose_a", a.into()), ("transpose_b", b.into())]);
        for (ours, theirs) in [(&[2, 4][..], &[2, 4][..]), (&[4], &[]), (&[1], &[4]), (&[2, 1], &[4])] {
            let factors = [sample(&[ours, &left].concat()), sample(&[theirs, &right].concat())];
            check(gpu, "BatchMatMulV2", &factors, &[("adj_x", a.into()), ("adj_y", b.into())]);
        }
    }
}

pub fn convolutions(gpu: &'static Gpu) {
    let all_passes = |op: &str, input: &[usize], filter: &[usize], attrs: Attrs| {
        let (x, w, suffix) = (sample(input), sample(filter), if op == "Conv3D" { "V2" } else { "" });
        let dy = sample(check(gpu, op, &[x.clone(), w.clone()], attrs).shape());
        check(gpu, &format!("{op}BackpropInput{suffix}"), &[sizes(&x), w.clone(), dy.clone()], attrs);
        check(gpu, &format!("{op}BackpropFilter{suffix}"), &[x, sizes(&w), dy], attrs);
    };
    let strides = |down, across| ("strides", list(&[1, down, across, 1]));
    for padding in ["SAME", "VALID"].map(|padding| ("padding", text(padding))) {
        for (filter, stride) in
            [([3, 3], [1, 1]), ([3, 2], [2, 1]), ([4, 5], [3, 2]), ([1, 1], [1, 1]), ([1, 1], [2, 2])]
        {
            let attrs = [padding.clone(), strides(stride[0], stride[1])];
            all_passes("Conv2D", &[2, 8, 9, 3], &[filter[0], filter[1], 3, 5], &attrs);
        }
        let dilated = [padding.clone(), strides(1, 1), ("dilations", list(&[1, 2, 3, 1]))];
        all_passes("Conv2D", &[2, 8, 9, 3], &[3, 2, 3, 4], &dilated);
        all_passes("Conv2D", &[2, 6, 5, 4], &[3, 2, 2, 6], &[padding.clone(), strides(2, 1)]);
        all_passes("DepthwiseConv2dNative", &[3, 16, 15, 3], &[3, 3, 3, 2], &[padding.clone(), strides(2, 2)]);
        let first = [padding.clone(), ("strides", list(&[1, 1, 2, 1])), ("data_format", text("NCHW"))];
        all_passes("Conv2D", &[2, 3, 6, 5], &[3, 2, 3, 4], &first);
        all_passes("Conv3D", &[2, 4, 5, 6, 2], &[2, 3, 2, 2, 3], &[padding, ("strides", list(&[1, 2, 1, 2, 1]))]);
    }
    for pads in [[0, 0, 2, 0, 1, 0, 0, 0], [0, 0, 0, 3, 1, 4, 0, 0]] {
        let attrs = [("padding", text("EXPLICIT")), ("explicit_paddings", list(&pads)), strides(1, 2)];
        all_passes("Conv2D", &[1, 5, 6, 2], &[3, 3, 2, 4], &attrs);
        all_passes("Conv2D", &[1, 5, 6, 2], &[1, 1, 2, 4], &attrs);
    }
}

pub fn pools_and_batch_norms(gpu: &'static Gpu) {
    for (format, window, strides) in [("NHWC", [1, 3, 2, 1], [1, 2, 1, 1]), ("NCHW", [1, 1, 2, 3], [1, 1, 3, 2])] {
        // Rounded, so that windows have ties.
        let x = check(gpu, "Rint", &[sample(&[2, 6, 7, 6])], &[]);
        for padding in ["SAME", "VALID"] {
            let attrs = [
                ("ksize", list(&window)),
                ("strides", list(&strides)),
                ("padding", text(padding)),
                ("data_format", text(format)),
            ];
            let y = check(gpu, "MaxPool", std::slice::from_ref(&x), &attrs);
            check(gpu, "MaxPoolGrad", &[x.clone(), y.clone(), sample(y.shape())], &attrs);
            let with_nan = check(gpu, "Sqrt", std::slice::from_ref(&x), &[]);
            check(gpu, "MaxPoolGrad", &[with_nan, y.clone(), sample(y.shape())], &attrs);
            check(gpu, "AvgPool", std::slice::from_ref(&x), &attrs);
            check(gpu, "AvgPoolGrad", &[sizes(&x), sample(y.shape())], &attrs);
        }
        let (vector, variance) = (sample(&[6]), Tensor::vector(vec![0.1f32, 0.5, 1.0, 2.0, 0.0, 9.0]));
        for (is_training, weight) in [(false, 1f32), (true, 1.0), (true, 0.25)] {
            let attrs = [("is_training", is_training.into()), ("data_format", text(format)), ("U", DType::F32.into())];
            let inputs = [x.clone(), vector.clone(), variance.clone(), vector.clone(), variance.clone()];
            check(
                gpu,
                "FusedBatchNormV3",
                &inputs,
                &[&attrs[..], &[("exponential_avg_factor", weight.into())]].concat(),
            );
            let inputs = [sample(x.shape()), x.clone(), vector.clone(), vector.clone(), variance.clone()];
            check(gpu, "FusedBatchNormGradV2", &inputs, &attrs);
        }
    }
}

pub fn errors_are_those_of_the_cpu(gpu: &'static Gpu) {
    for (op, inputs) in [
        ("GatherV2", vec![sample(&[3, 2]), ints(&[0, 3]), int(0)]),
        ("SparseSoftmaxCrossEntropyWithLogits", vec![sample(&[2, 3]), ints(&[0, -1])]),
        ("MatMul", vec![sample(&[2, 3]), sample(&[2, 3])]),
        ("BiasAdd", vec![sample(&[2, 3]), sample(&[1])]),
        ("ReluGrad", vec![sample(&[2, 3]), sample(&[3])]),
        ("Slice", vec![sample(&[4]), ints(&[3]), ints(&[2])]),
        ("Transpose", vec![sample(&[2, 3]), ints(&[1, 1])]),
    ] {
        let [wanted, got] = run_both(gpu, &inputs, |net, fed| net.op(op, fed)).map(|it| it.unwrap_err().to_string());
        assert_eq!(got, wanted);
    }
}
