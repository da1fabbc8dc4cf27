//! Shuffling through a buffer, in TensorFlow's seeded order.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::{Philox, Sampler};

use super::dataset::{Cursor, Dataset, Scope, add, argument, count, positive};
use super::select::passes;

pub(super) fn register(r: &mut Registry) {
    add(r, "ShuffleDataset ShuffleDatasetV3", shuffle);
    add(r, "ShuffleAndRepeatDataset", |cx| {
        let (shuffle, count) = (Shuffle::new(cx)?, count(cx)?);
        Ok(Dataset::new(move |scope| shuffle.repeated(scope, count)))
    });
    // Later versions of the ops take these in place of state that our datasets keep themselves.
    r.with_effects("DummySeedGenerator DummyMemoryCache", Effects::READS, shapes::scalar, |_| {
        one(Tensor::resource(Arc::new(())))
    });
}

#[derive(Clone)]
pub(super) struct Shuffle {
    input: Arc<Dataset>,
    buffer_size: usize,
    generator: Philox,
}

impl Shuffle {
    fn new(cx: &Cpu) -> Result<Self> {
        let generator = Philox::for_node(&cx.node.name, argument(cx, "seed")?, argument(cx, "seed2")?);
        Ok(Self { input: Arc::new(Dataset::input(cx)?), buffer_size: positive(cx, "buffer_size")?, generator })
    }

    fn pass(&self, scope: &Scope, sampler: Arc<Mutex<Sampler>>) -> Cursor {
        let (mut input, size, mut buffer) = (self.input.start(scope), self.buffer_size, VecDeque::new());
        Cursor::new(move |host| {
            while buffer.len() < size
                && let Some(item) = input.next(host)?
            {
                buffer.push_back(item);
            }
            if buffer.is_empty() {
                return Ok(None);
            }
            let index = sampler.lock().below(buffer.len());
            Ok(buffer.swap_remove_front(index))
        })
    }

    /// The fused shuffle and repeat, whose passes draw from one stream.
    pub(super) fn repeated(&self, scope: &Scope, count: u64) -> Cursor {
        let (shuffle, scope, sampler) = (self.clone(), scope.clone(), Arc::new(Mutex::new(self.generator.into())));
        passes(count, move || shuffle.pass(&scope, Arc::clone(&sampler)))
    }
}

fn shuffle(cx: &Cpu) -> Result<Dataset> {
    let (shuffle, name) = (Shuffle::new(cx)?, cx.node.name.clone());
    let reshuffles: bool = cx.attr("reshuffle_each_iteration")?;
    // 2.x draws each pass's seeds from the dataset's own stream, so that every new iterator has another order.
    let own_stream = (cx.node.op() == "ShuffleDatasetV3").then(|| Mutex::new(Sampler::from(shuffle.generator)));
    let fusable = (reshuffles && own_stream.is_none()).then(|| shuffle.clone());
    let mut dataset = Dataset::new(move |scope| {
        let mut generator = shuffle.generator;
        if reshuffles {
            let [seed, seed2] = match own_stream.as_ref().map(Mutex::lock) {
                Some(mut stream) => [stream.next_u32().into(), stream.next_u32().into()],
                None => scope.draw_seeds(&name, generator.into()),
            };
            generator = Philox::seeded(seed, seed2);
        }
        shuffle.pass(scope, Arc::new(Mutex::new(generator.into())))
    });
    dataset.fusable = fusable;
    Ok(dataset)
}
