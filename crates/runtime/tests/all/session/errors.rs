use tensorferry_ops::shapes;
use tensorferry_runtime::unsupported_ops;
use tensorferry_tensor::Code;

use super::*;

#[test]
fn an_error_names_the_node_its_inputs_and_the_fetch() {
    let mut net = Net::default();
    let (x, row) = (net.placeholder("x", DType::F32), net.constant(Tensor::vector(vec![1f32; 3])));
    let sum = net.op("Add", &[x, row]);
    let (fine, result) = (net.op("Neg", &[x]), net.op("Relu", &[sum]));
    for options in every_way() {
        let outcome = net.session_with(options).run(&[(x, Tensor::vector(vec![1f32; 2]))], &[fine, result], &[]);
        assert_fails(
            outcome,
            &["cannot run node 'Add' (Add) on float32 [2], float32 [3]", "needed by: fetch 'Relu:0'"],
        );
    }
}

#[test]
fn all_needed_unsupported_ops_are_listed_before_any_work() {
    let mut net = Net::default();
    let (variable, one) = (net.variable("VariableV2"), net.float(1.0));
    let write = net.op("Assign", &[variable, one]);
    let last = ["Mystery", "PyFunc", "Mystery"].iter().fold(write, |x, op| net.op(op, &[x]));
    let result = net.op("Neg", &[last]);
    net.op("Unneeded", &[one]);
    let session = net.session();
    let parts =
        ["2 unsupported ops: Mystery (node 'Mystery' and 1 more), PyFunc (node 'PyFunc')", "needed by: fetch 'Neg:0'"];
    assert_fails(session.run(&[], &[result], &[]), &parts);
    assert!(!session.variable(variable.node).unwrap().is_initialized());
    assert_eq!(floats(&session, &[(last, float(2.0))], &[result], &[]), [-2.0]);
    assert_eq!(unsupported_ops(&net.0, &tensorferry_ops::builtin(), &[write.node, result.node]), []);
}

#[test]
fn feeds_are_checked() {
    let mut net = Net::default();
    let x = net.with(
        "Placeholder",
        &[],
        &[("dtype", DType::F32.into()), ("shape", PartialShape::from_signed(&[-1]).into())],
    );
    let y = net.placeholder("y", DType::F32);
    let (sum, session) = (net.op("Add", &[x, y]), net.session());
    assert_fails(session.run(&[], &[sum], &[]), &["'Placeholder' (float32 [?]), 'y' (float32 <unknown rank>)"]);
    assert_fails(session.run(&[(x, float(1.0))], &[x], &[]), &["has shape [?], but the value has shape []"]);
    assert_fails(session.run(&[(y, Tensor::scalar(1i32))], &[y], &[]), &["cannot feed 'y:0'", "the value is int32"]);
    assert_fails(session.run(&[(y, float(1.0)), (y, float(1.0))], &[y], &[]), &["fed twice"]);
    assert_eq!(floats(&session, &[(y, float(1.0))], &[y], &[y.node]), [1.0]);
}

#[test]
fn a_panic_in_a_kernel_fails_only_its_run() {
    let mut net = Net::default();
    let one = net.float(1.0);
    let broken = net.op("Snapshot", &[one]);
    let mut registry = tensorferry_ops::builtin();
    Arc::make_mut(&mut registry).pure("Snapshot", shapes::unknown, |_| panic!("out of order"));
    let session = net.session_with(SessionOptions { registry, ..Default::default() });
    let error = session.run(&[], &[broken], &[]).unwrap_err();
    assert_eq!((error.code(), error.root_cause()), (Code::Internal, "a bug in its kernel: out of order"));
    assert_eq!(floats(&session, &[], &[one], &[]), [1.0]);
}
