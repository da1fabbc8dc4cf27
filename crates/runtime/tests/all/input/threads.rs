//! Queues between threads: blocking, closing, timeouts and queue runners.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tensorferry_graph::{Graph, Node, NodeId, PartialShape};
use tensorferry_runtime::{Interrupt, Model, QueueRunners, RunOptions, Session, SessionOptions};
use tensorferry_tensor::{Code, DType, Result, Tensor};

use super::fixture;

/// A queue of integers with room for two.
struct SmallQueue(Session);

impl SmallQueue {
    fn new() -> Self {
        let (mut graph, types) = (Graph::default(), || vec![DType::I32]);
        let mut add = |node: Node| graph.add(node).unwrap().output(0);
        let shapes = vec![PartialShape::from_signed(&[])];
        let queue = add(Node::new("queue", "FIFOQueueV2", [])
            .with("component_types", types())
            .with("shapes", shapes)
            .with("capacity", 2i64));
        let fed = add(Node::placeholder("fed", DType::I32));
        add(Node::new("put", "QueueEnqueueManyV2", [queue, fed]).with("Tcomponents", types()));
        add(Node::new("take", "QueueDequeueManyV2", [queue, fed]).with("component_types", types()));
        add(Node::new("size", "QueueSizeV2", [queue]));
        add(Node::new("close", "QueueCloseV2", [queue]));
        add(Node::new("cancel", "QueueCloseV2", [queue]).with("cancel_pending_enqueues", true));
        Self(Session::new(Arc::new(graph), SessionOptions::default()))
    }

    fn node(&self, name: &str) -> NodeId {
        self.0.graph().find_node(name).unwrap()
    }

    fn run(&self, target: &str, values: Vec<i32>) -> Result<()> {
        self.0.run(&[(self.node("fed").into(), Tensor::vector(values))], &[], &[self.node(target)]).map(drop)
    }

    fn take(&self, count: i32, timeout: Option<Duration>) -> Result<Vec<i32>> {
        let (options, feed) =
            (RunOptions { timeout, ..RunOptions::default() }, (self.node("fed").into(), Tensor::scalar(count)));
        Ok(self.0.run_with(&options, &[feed], &[self.node("take").into()], &[])?[0].as_slice()?.to_vec())
    }

    fn await_size(&self, size: i32) {
        while self.0.run(&[], &[self.node("size").into()], &[]).unwrap()[0] != Tensor::scalar(size) {
            thread::yield_now();
        }
    }
}

#[test]
fn many_threads_neither_lose_nor_mix_batches() {
    let queue = &SmallQueue::new();
    let mut batches: Vec<Vec<i32>> = thread::scope(|scope| {
        for start in (0..200).step_by(25) {
            scope.spawn(move || queue.run("put", (start..start + 25).collect()).unwrap());
        }
        let takers: Vec<_> = (0..8).map(|_| scope.spawn(|| queue.take(25, None).unwrap())).collect();
        takers.into_iter().map(|taker| taker.join().unwrap()).collect()
    });
    batches.sort();
    assert_eq!(batches.concat(), (0..200).collect::<Vec<_>>());
}

#[test]
fn closing_lets_a_pending_enqueue_finish() {
    let queue = SmallQueue::new();
    thread::scope(|scope| {
        scope.spawn(|| queue.run("put", vec![1, 2, 3, 4]).unwrap());
        queue.await_size(2);
        scope.spawn(|| queue.run("close", vec![]).unwrap());
        assert_eq!(queue.take(4, None).unwrap(), [1, 2, 3, 4]);
        assert_eq!(queue.take(1, None).unwrap_err().code(), Code::OutOfRange);
    });
}

#[test]
fn cancelling_fails_a_pending_enqueue() {
    let queue = SmallQueue::new();
    thread::scope(|scope| {
        let putter = scope.spawn(|| queue.run("put", vec![1, 2, 3]));
        queue.await_size(2);
        queue.run("cancel", vec![]).unwrap();
        assert_eq!(putter.join().unwrap().unwrap_err().code(), Code::Cancelled);
    });
    assert_eq!(queue.take(2, None).unwrap(), [1, 2]);
}

#[test]
fn a_dequeue_that_fails_puts_its_elements_back() {
    let queue = SmallQueue::new();
    queue.run("put", vec![1, 2]).unwrap();
    assert_eq!(queue.take(3, Some(Duration::from_millis(30))).unwrap_err().code(), Code::DeadlineExceeded);
    thread::scope(|scope| {
        let taker = scope.spawn(|| queue.take(3, None));
        queue.await_size(0);
        queue.run("close", vec![]).unwrap();
        assert_eq!(taker.join().unwrap().unwrap_err().code(), Code::OutOfRange);
    });
    assert_eq!(queue.take(2, None).unwrap(), [1, 2]);
}

/// The results of fetching a tensor of the queue-fed model until that fails, and the failure.
fn drain(fetch: &str) -> (Vec<Vec<i64>>, tensorferry_tensor::Error) {
    let model = Model::open(&fixture("data/queue_fed.meta"), None).unwrap();
    let session = Arc::new(model.session(SessionOptions::default()).unwrap());
    session.run(&[], &[], &[model.graph.find_node("init").unwrap()]).unwrap();
    let mut runners = QueueRunners::new(&model, session.clone(), Vec::new(), &Interrupt::default());
    let (fetches, mut batches) = ([model.graph.find_output(fetch).unwrap()], Vec::new());
    let options = RunOptions { timeout: None, interrupt: runners.interrupt().clone() };
    let mut run = || -> Result<()> {
        runners.start_for(&fetches, &[])?;
        loop {
            batches.push(session.run_with(&options, &[], &fetches, &[])?[0].to_i64s()?);
        }
    };
    let error = run().unwrap_err();
    (batches, runners.explain(error))
}

#[test]
fn queue_runners_feed_a_job_to_the_end_of_its_epochs() {
    let (batches, end) = drain("good/ids");
    assert_eq!(batches, [vec![0, 1, 2, 0], vec![1, 2]]);
    assert_eq!(end.code(), Code::OutOfRange);
}

#[test]
fn a_failing_runner_fails_the_job() {
    let (batches, error) = drain("damaged/ids");
    assert_eq!((batches.len(), error.code()), (0, Code::DataLoss));
    assert!(error.to_string().contains("cut.tfrecord"), "{error}");
}

#[test]
fn a_queue_that_nothing_fills_is_refused() {
    let (_, error) = drain("starved");
    assert!(error.to_string().contains("nothing fills queue 'unfilled'"), "{error}");
}
