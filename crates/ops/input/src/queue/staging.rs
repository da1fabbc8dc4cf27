//! Staging areas: queues without an end, which ops find by name.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use tensorferry_ops_api::prelude::*;

#[derive(Default)]
struct Area {
    tuples: Mutex<VecDeque<Vec<Tensor>>>,
    changed: Condvar,
}

pub(super) fn register(r: &mut Registry) {
    r.with_effects("Stage", Effects::BLOCKS, shapes::unknown, stage);
    r.with_effects("Unstage", Effects::BLOCKS, shapes::unknown, |cx| wait_for(cx, &mut VecDeque::pop_front));
    r.with_effects("StagePeek", Effects::BLOCKS, shapes::unknown, |cx| {
        let index = cx.input(0).to_i64()?;
        let index = usize::try_from(index).map_err(|_| error!("the index cannot be {index}"))?;
        wait_for(cx, &mut |tuples| tuples.get(index).cloned())
    });
    r.with_effects("StageSize", Effects::READS, shapes::scalar, |cx| {
        one(Tensor::scalar(area(cx)?.tuples.lock().len() as i32))
    });
    r.with_effects("StageClear", Effects::WRITES, shapes::unknown, |cx| {
        let area = area(cx)?;
        area.tuples.lock().clear();
        area.changed.notify_all();
        Ok(smallvec![])
    });
}

fn area(cx: &Cpu) -> Result<Arc<Area>> {
    cx.shared_resource(|| Ok(Area::default()))
}

fn bytes(tuple: &[Tensor]) -> usize {
    let text = |tensor: &Tensor| tensor.as_slice().map_or(0, |strings| strings.iter().map(ByteString::len).sum());
    tuple.iter().map(|tensor| tensor.as_bytes().map_or_else(|_| text(tensor), <[u8]>::len)).sum()
}

fn stage(cx: &mut Cpu) -> Result<Outputs> {
    let (area, capacity, limit) = (area(cx)?, cx.attr::<usize>("capacity")?, cx.attr::<usize>("memory_limit")?);
    let size = bytes(cx.inputs());
    ensure!(limit == 0 || size <= limit, ResourceExhausted, "{size} bytes are above the memory limit of {limit}");
    let mut tuples = area.tuples.lock();
    while (capacity > 0 && tuples.len() >= capacity)
        || (limit > 0 && tuples.iter().map(|tuple| bytes(tuple)).sum::<usize>() + size > limit)
    {
        cx.host.interrupt().wait(&area.changed, &mut tuples)?;
    }
    tuples.push_back(cx.inputs().to_vec());
    area.changed.notify_all();
    Ok(smallvec![])
}

type Take<'a> = &'a mut dyn FnMut(&mut VecDeque<Vec<Tensor>>) -> Option<Vec<Tensor>>;

fn wait_for(cx: &Cpu, take: Take) -> Result<Outputs> {
    let area = area(cx)?;
    let mut tuples = area.tuples.lock();
    loop {
        if let Some(tuple) = take(&mut tuples) {
            area.changed.notify_all();
            let (held, wanted) =
                (tuple.iter().map(Tensor::dtype).collect::<Vec<_>>(), cx.attr::<Vec<DType>>("dtypes")?);
            ensure!(held == wanted, "the staging area holds {held:?}, not {wanted:?}");
            return Ok(tuple.into());
        }
        cx.host.interrupt().wait(&area.changed, &mut tuples)?;
    }
}
