use tensorferry_graph::{FuncRef, Function};

use super::*;

#[test]
fn a_control_edge_carries_deadness_except_into_a_merge_or_trigger() {
    let mut net = Net::default();
    let (flag, one) = (net.placeholder("flag", DType::Bool), net.float(1.0));
    let [_, taken] = net.switch(one, flag);
    let (guarded, merged, trigger, triggered) =
        (net.float(2.0), net.op("Merge", &[one]), net.op("ControlTrigger", &[]), net.float(3.0));
    for (before, tensor) in [(taken, guarded), (taken, merged), (taken, trigger), (trigger, triggered)] {
        net.after(before, tensor);
    }
    for options in every_way() {
        let (session, off) = (net.session_with(options), [(flag, Tensor::scalar(false))]);
        assert_eq!(floats(&session, &[(flag, Tensor::scalar(true))], &[guarded], &[]), [2.0]);
        assert_fails(session.run(&off, &[guarded], &[]), &["a branch that was not taken"]);
        assert_eq!(floats(&session, &off, &[merged, triggered], &[guarded.node]), [1.0, 3.0]);
    }
}

#[test]
fn what_is_inside_a_loop_cannot_be_fed_or_fetched() {
    let mut net = Net::default();
    let (one, ten) = (net.float(1.0), net.float(10.0));
    let result = net.while_below([one, ten, one], |net, state, one| net.op("Add", &[state, one]));
    let (inner, session) = (net.0.find_output("Identity_1").unwrap(), net.session());
    assert_eq!(floats(&session, &[], &[result], &[]), [10.0]);
    assert_fails(session.run(&[], &[inner], &[]), &["cannot fetch 'Identity_1:0'", "inside the loop"]);
    assert_fails(session.run(&[(inner, float(1.0))], &[result], &[]), &["a tensor inside a loop cannot be"]);
}

#[test]
fn a_graph_100_000_nodes_deep_needs_no_stack() {
    let mut net = Net::default();
    let x = net.placeholder("x", DType::F32);
    let y = (0..100_000).fold(x, |x, index| {
        let op = if index % 2 == 0 { "Neg" } else { "Identity" };
        net.0.add_renamed(Node::new(index.to_string(), op, [x]).with("T", DType::F32)).into()
    });
    let run = move || floats(&Session::new(Arc::new(net.0), SessionOptions::default()), &[(x, float(3.0))], &[y], &[]);
    assert_eq!(std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap(), [3.0]);
}

fn call(net: &mut Net, function: FuncRef, argument: Output) -> Output {
    net.with("PartitionedCall", &[argument], &[("f", function.into()), ("Tout", vec![DType::F32].into())])
}

/// A session whose fetch is `f(x)`, where `body` builds `f`.
fn calling(body: impl FnOnce(&mut Net, Output) -> Output) -> impl Fn(f32) -> Result<Vec<Tensor>> {
    let mut inner = Net::default();
    let param = inner.placeholder("n", DType::F32);
    let results = vec![body(&mut inner, param)];
    let function =
        Function { name: "f".into(), graph: inner.0, params: vec![param.node], results, ..Function::default() };
    let mut net = Net::default();
    let (function, x) = (Arc::make_mut(&mut net.0.library).add(function), net.placeholder("x", DType::F32));
    let (y, session) = (call(&mut net, function, x), net.session());
    move |value| session.run(&[(x, float(value))], &[y], &[])
}

#[test]
fn recursion_works_up_to_a_limit() {
    let triangle = calling(|net, n| {
        let (zero, one) = (net.float(0.0), net.float(1.0));
        let positive = net.op("Greater", &[n, zero]);
        let [base, more] = net.switch(n, positive);
        let less = net.op("Sub", &[more, one]);
        let rest = call(net, FuncRef::named("f"), less);
        let sum = net.op("Add", &[more, rest]);
        net.op("Merge", &[base, sum])
    });
    assert_fails(triangle(1e6), &["nested deeper than the limit of 100"]);
    assert!(triangle(1e6).unwrap_err().to_string().lines().count() < 15);
    assert_eq!(triangle(90.0).unwrap(), [float(4095.0)]);
}

#[test]
fn a_function_runs_its_side_effects_and_reports_its_unsupported_ops() {
    let checked = calling(|net, n| {
        let zero = net.float(0.0);
        let positive = net.op("Greater", &[n, zero]);
        net.op("Assert", &[positive, n]);
        net.op("Unneeded", &[n]);
        n
    });
    assert_eq!(checked(2.0).unwrap(), [float(2.0)]);
    assert_fails(checked(-2.5), &["node 'PartitionedCall'", "node 'Assert'", "assertion failed: [-2.5]"]);
    assert_fails(calling(|net, n| net.op("Mystery", &[n]))(1.0), &["Mystery (node 'f/Mystery')"]);
}

#[test]
fn malformed_control_flow_is_an_error() {
    let mut net = Net::default();
    let one = net.float(1.0);
    let (cycle, exit) = (net.op("Neg", &[one]), net.op("Exit", &[one]));
    net.0[cycle.node].inputs[0] = net.op("Neg", &[cycle]);
    let entered = net.with("Enter", &[one], &[("frame_name", "loop".into())]);
    let mixed = net.op("Add", &[entered, one]);
    let deep = (0..200).fold(one, |x, _| net.with("Enter", &[x], &[("frame_name", "loop".into())]));
    let cases = [
        (cycle, "depends on itself"),
        (exit, "not inside a loop"),
        (mixed, "different loops"),
        (deep, "nested deeper"),
    ];
    cases.into_iter().for_each(|(target, text)| assert_fails(net.session().run(&[], &[], &[target.node]), &[text]));
}

#[test]
fn the_first_two_versions_of_tensor_arrays_work_like_the_third() {
    for version in ["", "V2"] {
        let mut net = Net::default();
        let (size, zero, flow) =
            (net.constant(Tensor::scalar(2i32)), net.constant(Tensor::scalar(0i32)), net.float(0.0));
        let (indices, values) =
            (net.constant(Tensor::vector(vec![1i32, 0])), net.constant(Tensor::vector(vec![3f32, 4.0])));
        let dtype = [("dtype", DType::F32.into())];
        let array = net.with(&format!("TensorArray{version}"), &[size], &dtype);
        let flow = net.op(&format!("TensorArrayScatter{version}"), &[array, indices, values, flow]);
        let first = net.with(&format!("TensorArrayRead{version}"), &[array, zero, flow], &dtype);
        assert_eq!(floats(&net.session(), &[], &[first], &[]), [4.0]);
    }
}
