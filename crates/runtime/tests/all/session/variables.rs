use super::*;

#[test]
fn an_unordered_read_comes_before_the_write() {
    for (kind, assign) in [("VariableV2", "Assign"), ("VarHandleOp", "AssignVariableOp")] {
        let mut net = Net::default();
        let (variable, five) = (net.variable(kind), net.float(5.0));
        let write = net.op(assign, &[variable, five]);
        let late = (0..5).fold(five, |x, _| net.op("Neg", &[x]));
        let read = match kind {
            "VariableV2" => net.op("Identity", &[variable]),
            _ => net.with("ReadVariableOp", &[variable], &[("dtype", DType::F32.into())]),
        };
        let sum = net.op("Add", &[late, read]);
        // Depth first, the write would be reached before the read.
        let first = net.op("Identity", &[five]);
        net.after(write, first);
        for options in every_way() {
            let session = net.session_with(options);
            set(&session, variable, 1.0);
            assert_eq!(floats(&session, &[], &[first, sum], &[]), [5.0, -4.0]);
            assert_eq!(get(&session, variable), 5.0);
        }
    }
}

#[test]
fn a_write_waits_for_reads_that_another_write_holds_up() {
    let mut net = Net::default();
    let (weight, average, five) = (net.variable("VariableV2"), net.variable("VariableV2"), net.float(5.0));
    let step = net.op("Assign", &[weight, five]);
    let update = net.op("Assign", &[average, five]);
    let loss = net.op("Add", &[weight, update]);
    for options in every_way() {
        let session = net.session_with(options);
        set(&session, weight, 1.0);
        assert_eq!(floats(&session, &[], &[step, loss], &[]), [5.0, 6.0]);
    }
}

#[test]
fn a_fetched_reference_is_read_last_and_then_keeps_its_value() {
    let mut net = Net::default();
    let (variable, one) = (net.variable("VariableV2"), net.float(1.0));
    let (read, add) = (net.op("Identity", &[variable]), net.op("AssignAdd", &[variable, one]));
    let session = net.session();
    set(&session, variable, 1.0);
    let fetched = session.run(&[], &[read], &[add.node]).unwrap();
    session.run(&[], &[], &[add.node]).unwrap();
    assert_eq!((&fetched[0], get(&session, variable)), (&float(2.0), 3.0));
}

#[test]
fn plans_that_hold_a_handle_share_its_variable_and_report_a_misfit_when_it_runs() {
    let mut net = Net::default();
    let mut shared = |op, dtype: DType, name: &str| {
        let attrs = [("dtype", dtype.into()), ("shape", PartialShape::UNKNOWN.into()), ("shared_name", name.into())];
        net.with(op, &[], &attrs)
    };
    let [first, second, misfit] = [DType::F32, DType::F32, DType::I32].map(|dtype| shared("VariableV2", dtype, "w"));
    let anonymous = shared("VarHandleOp", DType::F32, "cd2c89b7-88b7-44c8-ad83-06c2a9158347");
    let one = net.float(1.0);
    let (add, negated) = (net.op("AssignAdd", &[first, one]), net.op("Neg", &[second]));
    for options in every_way() {
        let session = net.session_with(options);
        assert_fails(session.run(&[], &[negated], &[]), &["has no value"]);
        set(&session, first, 1.0);
        for expected in [2.0, 3.0] {
            assert_eq!(floats(&session, &[], &[second], &[add.node]), [expected]);
            assert_eq!(floats(&session, &[], &[negated], &[]), [-expected]);
        }
        assert_fails(session.run(&[], &[misfit], &[]), &["is int32, but shares the float32 variable", "VariableV2_2"]);
        let [a, b] = [(); 2].map(|()| session.run(&[], &[anonymous], &[]).unwrap());
        assert_ne!(a, b);
    }
}

#[test]
fn a_variable_can_be_fed_but_not_changed_then() {
    let mut net = Net::default();
    let (reference, resource) = (net.variable("VariableV2"), net.variable("VarHandleOp"));
    let read = net.with("ReadVariableOp", &[resource], &[("dtype", DType::F32.into())]);
    let (sum, write) = (net.op("Add", &[reference, read]), net.op("Assign", &[reference, read]));
    let (session, feeds) = (net.session(), [(reference, float(1.0)), (resource, float(2.0))]);
    assert_eq!(floats(&session, &feeds, &[sum], &[]), [3.0]);
    assert!(!session.variable(resource.node).unwrap().is_initialized());
    assert_fails(session.run(&feeds, &[write], &[]), &["changes a variable that is fed"]);
}

#[test]
fn a_frozen_moving_average_runs_in_both_branches() {
    let mut net = Net::default();
    let (mean, one, training) = (net.float(5.0), net.float(1.0), net.placeholder("training", DType::Bool));
    let switch = net.op("RefSwitch", &[mean, training]).node;
    let updated = net.op("AssignSub", &[switch.output(1), one]);
    let merged = net.op("Merge", &[switch.output(0), updated]);
    let session = net.session();
    for (flag, expected) in [(true, 4.0), (false, 5.0), (true, 4.0)] {
        assert_eq!(floats(&session, &[(training, Tensor::scalar(flag))], &[merged], &[]), [expected]);
    }
}

#[test]
fn a_seeded_stream_continues_across_plans() {
    let mut net = Net::default();
    let shape = net.constant(Tensor::vector(Vec::<i32>::new()));
    let random = net.with("RandomUniform", &[shape], &[("dtype", DType::F32.into()), ("seed", 7i64.into())]);
    let same = net.op("Identity", &[random]);
    let draws = |fetches: [Output; 2]| {
        let session = net.session();
        fetches.map(|fetch| floats(&session, &[], &[fetch], &[])[0])
    };
    let [first, second] = draws([random, random]);
    assert_ne!(first, second);
    assert_eq!(draws([random, same]), [first, second]);
}

#[test]
fn ten_thousand_training_steps_leave_memory_flat() {
    let mut net = Net::default();
    let (weight, x) = (net.variable("VariableV2"), net.placeholder("x", DType::F32));
    let (rate, zero, limit) = (net.float(0.01), net.float(0.0), net.float(2.0));
    let size = net.constant(Tensor::scalar(-1i32));
    let stack = net.with("StackV2", &[size], &[("elem_type", DType::F32.into())]);
    let count = net.while_below([zero, limit, stack], |net, state, stack| {
        let pushed = net.op("StackPushV2", &[stack, state]);
        let one = net.op("OnesLike", &[pushed]);
        net.op("Add", &[pushed, one])
    });
    let target = net.op("Mul", &[x, count]);
    let gradient = net.op("Sub", &[weight, target]);
    let train = net.op("ApplyGradientDescent", &[weight, rate, gradient]);
    let session = net.session_with(SessionOptions { threads: 1, ..Default::default() });
    set(&session, weight, 0.0);
    let step = || drop(session.run(&[(x, float(3.0))], &[], &[train.node]).unwrap());
    step();
    let allocations = allocation_counter::measure(|| (0..10_000).for_each(|_| step()));
    assert_eq!((allocations.count_current, allocations.bytes_current), (0, 0));
    assert!((get(&session, weight) - 6.0).abs() < 1e-3);
}

#[test]
fn a_chain_holds_only_the_values_still_needed() {
    const ELEMENTS: usize = 10_000;
    let mut net = Net::default();
    let x = net.placeholder("x", DType::I32);
    let y = (0..50).fold(x, |x, _| net.op("Neg", &[x]));
    let session = net.session_with(SessionOptions { threads: 1, ..Default::default() });
    let feeds = [(x, Tensor::vector(vec![1i32; ELEMENTS]))];
    session.prepare(&[x], &[y], &[]).unwrap();
    let allocations =
        allocation_counter::measure(|| assert_eq!(session.run(&feeds, &[y], &[]).unwrap()[0], feeds[0].1));
    assert!(allocations.bytes_total < 8 * ELEMENTS as u64, "{allocations:?}");
}
