//! Queues, and the other containers through which one run hands tensors to another.

mod accumulator;
mod staging;
mod store;

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tensorferry_ops_api::Host;
use tensorferry_ops_api::prelude::*;

pub(crate) use store::Queue;

use crate::strings::scalar;

pub(crate) fn register(r: &mut Registry) {
    r.with_effects(
        "FIFOQueue FIFOQueueV2 PaddingFIFOQueue PaddingFIFOQueueV2 RandomShuffleQueue RandomShuffleQueueV2 \
         PriorityQueue PriorityQueueV2",
        Effects::WRITES,
        infer_queue,
        |cx| {
            let queue = cx.shared_resource(|| Queue::new(cx.node))?;
            queue.check_shared_with(cx.node)?;
            one(Tensor::resource(queue))
        },
    );
    r.with_effects("FakeQueue", Effects::READS, shapes::unknown, |cx| one(cx.take(0)));
    r.with_effects("QueueEnqueue QueueEnqueueV2", Effects::BLOCKS, shapes::unknown, |cx| {
        queue_of(cx)?.enqueue(cx.host, &cx.inputs()[1..], false).map(|()| smallvec![])
    });
    r.with_effects("QueueEnqueueMany QueueEnqueueManyV2", Effects::BLOCKS, shapes::unknown, |cx| {
        queue_of(cx)?.enqueue(cx.host, &cx.inputs()[1..], true).map(|()| smallvec![])
    });
    r.with_effects(
        "QueueDequeue QueueDequeueV2",
        Effects::BLOCKS,
        |cx| infer_dequeue(cx, None),
        |cx| Ok(queue_of(cx)?.dequeue(cx.host)?.into()),
    );
    r.with_effects(
        "QueueDequeueMany QueueDequeueManyV2",
        Effects::BLOCKS,
        |cx| infer_dequeue(cx, Some(cx.input(1).int().map_or_else(Dim::unknown, Dim::from))),
        |cx| dequeue_batch(cx, false),
    );
    r.with_effects(
        "QueueDequeueUpTo QueueDequeueUpToV2",
        Effects::BLOCKS,
        |cx| infer_dequeue(cx, Some(Dim::unknown())),
        |cx| dequeue_batch(cx, true),
    );
    r.with_effects("QueueClose QueueCloseV2", Effects::BLOCKS, shapes::unknown, |cx| {
        queue_of(cx)?.close(cx.host, cx.attr("cancel_pending_enqueues")?).map(|()| smallvec![])
    });
    r.with_effects("QueueSize QueueSizeV2", Effects::READS, shapes::scalar, |cx| {
        one(Tensor::scalar(queue_of(cx)?.len() as i32))
    });
    r.with_effects("QueueIsClosed QueueIsClosedV2", Effects::READS, shapes::scalar, |cx| {
        one(Tensor::scalar(queue_of(cx)?.is_closed()))
    });
    accumulator::register(r);
    staging::register(r);
}

/// Takes a lock that another run may hold for as long as it is blocked.
pub(crate) fn lock_interruptibly<'a, T>(mutex: &'a Mutex<T>, host: &dyn Host) -> Result<MutexGuard<'a, T>> {
    loop {
        if let Some(guard) = mutex.try_lock_for(Duration::from_millis(20)) {
            return Ok(guard);
        }
        host.interrupt().check()?;
    }
}

/// The queue of an op, which must agree with it on the dtypes that come out.
fn queue_of(cx: &Cpu) -> Result<std::sync::Arc<Queue>> {
    let queue = cx.handle::<Queue>(0)?;
    if let Some(dtypes) = cx.node.optional_attr::<Vec<DType>>("component_types")? {
        queue.check_dtypes(&dtypes)?;
    }
    Ok(queue)
}

fn dequeue_batch(cx: &Cpu, allow_fewer: bool) -> Result<Outputs> {
    let count: i32 = scalar(cx.input(1), "n")?;
    let count = usize::try_from(count).map_err(|_| error!("cannot dequeue {count} elements"))?;
    Ok(queue_of(cx)?.dequeue_batch(cx.host, count, allow_fewer)?.into())
}

/// A handle has room for one fact about its content, so the components form a chain: each holds the next.
fn infer_queue(cx: &mut Infer) -> Result<()> {
    let (dtypes, shapes) = store::components(cx.node)?;
    for (dtype, shape) in dtypes.into_iter().zip(shapes).rev().take(256) {
        let mut component = Fact::declared(dtype, &shape);
        component.content = cx.outputs()[0].content.take();
        cx.outputs()[0].content = Some(Box::new(component));
    }
    Ok(())
}

fn infer_dequeue(cx: &mut Infer, batch: Option<Dim>) -> Result<()> {
    let components: Vec<_> =
        std::iter::successors(cx.input(0).content.as_deref(), |fact| fact.content.as_deref()).collect();
    if components.len() == cx.outputs().len() {
        for (output, component) in components.into_iter().enumerate() {
            // Each dequeue has unknown sizes of its own.
            let dims = component.dims().map(|dims| dims.iter().map(|dim| dim.size().into()));
            cx.set_shape(output, dims.map(|dims| batch.clone().into_iter().chain(dims).collect()))?;
        }
    }
    Ok(())
}
