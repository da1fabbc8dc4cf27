//! The threads that fill a graph's queues: what `tf.train.start_queue_runners` starts.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use tensorferry_graph::{Graph, NodeId, Output};
use tensorferry_proto::{Message, QueueRunnerDef, collection_def};
use tensorferry_tensor::{Code, Context, Error, Result, Tensor, ensure, error};

use crate::{Interrupt, Model, RunOptions, Session};

/// Real pipelines have a few dozen threads, and the count comes from the model.
const MAX_THREADS: usize = 1024;

/// Runs the enqueue ops of a model's queue runners in the background, until their input ends or this is dropped.
pub struct QueueRunners {
    shared: Arc<Shared>,
    idle: Vec<Runner>,
    /// The queues that a runner or a job so far puts something into.
    filled: HashSet<NodeId>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    session: Arc<Session>,
    feeds: Vec<(Output, Tensor)>,
    options: RunOptions,
    failure: Mutex<Option<Error>>,
}

struct Runner {
    queue: NodeId,
    definition: QueueRunnerDef,
}

impl QueueRunners {
    /// Reads the model's `queue_runners` collection, and starts none yet. Their ops get `feeds`, and stop at
    /// `interrupt`.
    pub fn new(model: &Model, session: Arc<Session>, feeds: Vec<(Output, Tensor)>, interrupt: &Interrupt) -> Self {
        let collection = model.files.meta_graph.collection_def.get("queue_runners");
        let definitions = match collection.and_then(|collection| collection.kind.as_ref()) {
            Some(collection_def::Kind::BytesList(list)) => &list.value[..],
            _ => &[],
        };
        // Pruning a graph leaves the collection stale, and a job that misses such a runner is told so.
        let runner = |bytes: &tensorferry_proto::Bytes| {
            let definition = QueueRunnerDef::decode(bytes.clone()).ok()?;
            Some(Runner { queue: session.graph().find_node(&definition.queue_name).ok()?, definition })
        };
        let idle = definitions.iter().filter_map(runner).collect();
        let options = RunOptions { timeout: None, interrupt: interrupt.child(None) };
        let shared = Arc::new(Shared { session, feeds, options, failure: Mutex::default() });
        Self { shared, idle, filled: HashSet::new(), threads: Vec::new() }
    }

    /// The interrupt for the job's own runs. It also fires when a runner fails, since the job would wait for ever.
    pub fn interrupt(&self) -> &Interrupt {
        &self.shared.options.interrupt
    }

    /// The failure of a runner, if that is what interrupted a run; else `error` itself.
    pub fn explain(&self, error: Error) -> Error {
        self.shared.failure.lock().clone().filter(|_| error.code() == Code::Cancelled).unwrap_or(error)
    }

    /// Starts the runners that these fetches and targets draw from, directly or through other runners.
    /// Fails if they draw from a queue that nothing fills.
    pub fn start_for(&mut self, fetches: &[Output], targets: &[NodeId]) -> Result<()> {
        let shared = self.shared.clone();
        let graph = shared.session.graph();
        let is_fed = |output: Output| shared.feeds.iter().any(|feed| feed.0 == output);
        let fetched = fetches.iter().filter(|&&fetch| !is_fed(fetch)).map(|fetch| fetch.node);
        let mut roots: Vec<NodeId> = fetched.chain(targets.iter().copied()).collect();
        let (mut starting, mut drawn) = (Vec::new(), Vec::new());
        while !roots.is_empty() {
            for id in graph.needed(std::mem::take(&mut roots), is_fed) {
                match graph[id].op() {
                    op if op.starts_with("QueueEnqueue") || op.starts_with("QueueClose") => {
                        self.filled.extend(queues(graph, id, 0))
                    }
                    op if op.starts_with("QueueDequeue") => drawn.push((id, queues(graph, id, 0))),
                    op if op.starts_with("ReaderRead") => drawn.push((id, queues(graph, id, 1))),
                    _ => {}
                }
            }
            let is_drawn = |runner: &mut Runner| drawn.iter().any(|(_, queues)| queues.contains(&runner.queue));
            for runner in self.idle.extract_if(.., is_drawn) {
                let enqueues = runner.definition.enqueue_op_name.iter().map(|name| graph.find_node(name));
                let enqueues = enqueues.collect::<Result<Vec<_>>>().context(|| failed(graph, &runner))?;
                roots.extend(&enqueues);
                starting.push((runner, enqueues));
            }
        }
        // Queues that share a name are one queue, whichever node an op reaches it through.
        let shares = |&queue: &NodeId| graph[queue].attr::<String>("shared_name").is_ok_and(|name| !name.is_empty());
        let is_filled =
            |queue: &NodeId| self.filled.contains(queue) || (shares(queue) && self.filled.iter().any(shares));
        if let Some((id, queues)) = drawn.iter().find(|(_, queues)| !queues.is_empty() && !queues.iter().any(is_filled))
        {
            let (node, queue) = (&graph[*id], &graph[queues[0]].name);
            return Err(error!(FailedPrecondition, "{node} would wait for ever: nothing fills queue '{queue}'")
                .hint(format!("feed its outputs, such as '{}:0', or tensors after them", node.name))
                .hint("if the program used queue runners, load its .meta file: a GraphDef does not record them"));
        }
        starting.into_iter().try_for_each(|(runner, enqueues)| self.start(runner, enqueues))
    }

    fn start(&mut self, runner: Runner, enqueues: Vec<NodeId>) -> Result<()> {
        ensure!(
            self.threads.len() + enqueues.len() <= MAX_THREADS,
            "the queue runners want over {MAX_THREADS} threads"
        );
        let running = Arc::new((runner, AtomicUsize::new(enqueues.len())));
        for enqueue in enqueues {
            let (shared, running) = (self.shared.clone(), running.clone());
            self.threads.push(thread::Builder::new().spawn(move || {
                let (runner, left) = &*running;
                if let Err(error) = shared.fill(runner, enqueue, left)
                    && shared.options.interrupt.check().is_ok()
                {
                    shared.failure.lock().get_or_insert(error.context(failed(shared.session.graph(), runner)));
                    shared.options.interrupt.cancel();
                }
            })?);
        }
        Ok(())
    }
}

impl Drop for QueueRunners {
    fn drop(&mut self) {
        self.interrupt().cancel();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Shared {
    /// Enqueues until the input ends. The last thread of a runner to get there closes its queue.
    fn fill(&self, runner: &Runner, enqueue: NodeId, threads_left: &AtomicUsize) -> Result<()> {
        let run = |op| {
            self.options.interrupt.check().and_then(|()| self.session.run_with(&self.options, &self.feeds, &[], &[op]))
        };
        let end = loop {
            if let Err(error) = run(enqueue) {
                break error;
            }
        };
        // The input is used up, or the queue is closed.
        if !matches!(end.code(), Code::OutOfRange | Code::Cancelled) {
            return Err(end);
        }
        if threads_left.fetch_sub(1, Ordering::AcqRel) == 1 {
            run(self.session.graph().find_node(&runner.definition.close_op_name)?)?;
        }
        Ok(())
    }
}

fn failed(graph: &Graph, runner: &Runner) -> String {
    format!("the queue runner of '{}' failed", graph[runner.queue].name)
}

/// The queues whose handle may reach an input of a node, through switches, loops and selections.
fn queues(graph: &Graph, node: NodeId, input: usize) -> Vec<NodeId> {
    let carries_handle = |output: Output| {
        let port = graph[output.node].output_ports().ok().and_then(|ports| ports.get(output.index).copied());
        port.is_some_and(|port| port.is_ref || port.dtype.is_opaque())
    };
    let sources =
        graph.needed(graph[node].inputs.get(input).map(|handle| handle.node), |output| !carries_handle(output));
    sources
        .into_iter()
        .filter(|&id| graph[id].op().trim_end_matches("V2").ends_with("Queue") && graph[id].inputs.is_empty())
        .collect()
}
