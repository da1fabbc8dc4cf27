use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use tensorferry_ops::prelude::{Cpu, Op, Outputs, one};
use tensorferry_runtime::RunOptions;
use tensorferry_tensor::Code;

use super::*;

/// Long enough never to expire unless a run hangs.
fn patient() -> RunOptions {
    RunOptions { timeout: Some(Duration::from_secs(60)), ..RunOptions::default() }
}

fn impatient() -> RunOptions {
    RunOptions { timeout: Some(Duration::from_millis(20)), ..RunOptions::default() }
}

#[test]
fn many_threads_run_one_session() {
    let mut net = Net::default();
    let (counter, limit) = (net.variable("VariableV2"), net.placeholder("limit", DType::F32));
    let (zero, one) = (net.float(0.0), net.float(1.0));
    let count = net.while_below([zero, limit, one], |net, state, one| net.op("Add", &[state, one]));
    let increment = net.op("AssignAdd", &[counter, one]);
    let session = net.session();
    set(&session, counter, 0.0);
    thread::scope(|scope| {
        for own in (0..8u8).map(f32::from) {
            let session = &session;
            scope.spawn(move || {
                (0..100).for_each(|_| {
                    assert_eq!(floats(session, &[(limit, float(own))], &[count], &[increment.node]), [own])
                })
            });
        }
    });
    assert_eq!(get(&session, counter), 800.0);
}

#[test]
fn an_endless_loop_times_out_and_can_be_interrupted() {
    let mut net = Net::default();
    let (zero, one) = (net.float(0.0), net.float(1.0));
    let never = net.while_below([zero, one, one], |_, state, _| state);
    let session = net.session();
    assert_eq!(session.run_with(&impatient(), &[], &[never], &[]).unwrap_err().code(), Code::DeadlineExceeded);
    let options = RunOptions::default();
    thread::scope(|scope| {
        let run = scope.spawn(|| session.run_with(&options, &[], &[never], &[]));
        thread::sleep(Duration::from_millis(20));
        options.interrupt.cancel();
        assert_eq!(run.join().unwrap().unwrap_err().code(), Code::Cancelled);
    });
    assert_eq!(floats(&session, &[], &[one], &[]), [1.0]);
}

fn queue(net: &mut Net) -> Output {
    net.with("FIFOQueueV2", &[], &[("component_types", vec![DType::F32].into()), ("capacity", 1i64.into())])
}

fn dequeue(net: &mut Net, queue: Output) -> Output {
    net.with("QueueDequeueV2", &[queue], &[("component_types", vec![DType::F32].into())])
}

#[test]
fn blocking_steps_of_one_run_free_each_other() {
    let mut net = Net::default();
    let (first, second, seven) = (queue(&mut net), queue(&mut net), net.float(7.0));
    let (taken, passed) = (dequeue(&mut net, second), dequeue(&mut net, first));
    let targets = [net.op("QueueEnqueueV2", &[second, passed]).node, net.op("QueueEnqueueV2", &[first, seven]).node];
    for options in every_way() {
        assert_eq!(net.session_with(options).run_with(&patient(), &[], &[taken], &targets).unwrap(), [float(7.0)]);
    }
    assert_eq!(net.session().run_with(&impatient(), &[], &[taken], &[]).unwrap_err().code(), Code::DeadlineExceeded);
}

#[test]
fn a_failure_stops_the_steps_that_are_blocked() {
    let mut net = Net::default();
    let (empty, no) = (queue(&mut net), net.constant(Tensor::scalar(false)));
    let (fetches, failing) = ([dequeue(&mut net, empty), dequeue(&mut net, empty)], net.op("Assert", &[no, no]));
    assert_fails(net.session().run_with(&patient(), &[], &fetches, &[failing.node]), &["assertion failed"]);
}

#[test]
fn a_mutex_makes_a_read_and_a_write_one_step() {
    let mut net = Net::default();
    let (counter, mutex, one) = (net.variable("VariableV2"), net.op("MutexV2", &[]), net.float(1.0));
    let targets = [(); 2].map(|()| {
        let (lock, sum) = (net.op("MutexLock", &[mutex]), net.op("Add", &[counter, one]));
        net.after(lock, sum);
        let (write, unlock) = (net.op("Assign", &[counter, sum]), net.op("ConsumeMutexLock", &[lock]));
        net.after(write, unlock).node
    });
    let session = net.session();
    set(&session, counter, 0.0);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..5).for_each(|_| drop(session.run_with(&patient(), &[], &[], &targets).unwrap())));
        }
    });
    assert_eq!(get(&session, counter), 30.0);
}

/// Returns its input once a second node of its kind is running too.
struct Meet(Arc<Barrier>);

impl Op for Meet {
    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        self.0.wait();
        one(cx.take(0))
    }
}

#[test]
fn independent_branches_can_run_at_the_same_time() {
    let mut net = Net::default();
    let feeds = [1.0, 2.0].map(|value| (net.placeholder("x", DType::F32), float(value)));
    let fetches = [0, 1].map(|index| net.op("Snapshot", &[feeds[index].0]));
    let (mut registry, barrier) = (tensorferry_ops::builtin(), Arc::new(Barrier::new(2)));
    Arc::make_mut(&mut registry).add("Snapshot", move |_| Ok(Meet(barrier.clone())));
    let session =
        net.session_with(SessionOptions { registry, threads: 2, parallel_branches: Some(true), ..Default::default() });
    assert_eq!(floats(&session, &feeds, &fetches, &[]), [1.0, 2.0]);
}

#[test]
fn results_stay_the_same_while_a_plan_measures_its_branches() {
    let mut net = Net::default();
    let (zero, limit, total) = (net.float(0.0), net.placeholder("limit", DType::F32), net.variable("VariableV2"));
    let fetches = [1.0, 0.75].map(|step| {
        let step = net.float(step);
        let count = net.while_below([zero, limit, step], |net, state, step| net.op("Add", &[state, step]));
        net.op("AssignAdd", &[total, count])
    });
    let session = net.session_with(SessionOptions { threads: 2, ..Default::default() });
    set(&session, total, 0.0);
    for run in (1..=12u8).map(f32::from) {
        assert_eq!(floats(&session, &[(limit, float(100.0))], &fetches, &[]), [run * 200.5; 2]);
    }
}
