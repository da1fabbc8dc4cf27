//! The lock behind `tf.CriticalSection`.

use std::sync::Arc;

use parking_lot::Condvar;
use tensorferry_ops_api::prelude::*;

#[derive(Default)]
struct Mutex {
    locked: parking_lot::Mutex<bool>,
    released: Condvar,
}

/// The lock is held for as long as this value lives, so a run that fails releases it too.
struct Held(Arc<Mutex>);

impl Drop for Held {
    fn drop(&mut self) {
        *self.0.locked.lock() = false;
        self.0.released.notify_one();
    }
}

pub(crate) fn register(r: &mut Registry) {
    r.with_effects("MutexV2", Effects::READS, shapes::scalar, |cx| {
        one(Tensor::resource(cx.shared_resource(|| Ok(Mutex::default()))?))
    });
    r.with_effects("MutexLock", Effects::BLOCKS, shapes::scalar, |cx| {
        let mutex = cx.handle::<Mutex>(0)?;
        let mut locked = mutex.locked.lock();
        while *locked {
            cx.host.interrupt().wait(&mutex.released, &mut locked)?;
        }
        *locked = true;
        one(Tensor::variant(Arc::new(Held(mutex.clone()))))
    });
    r.with_effects("ConsumeMutexLock", Effects::WRITES, shapes::unknown, |cx| {
        cx.handle::<Held>(0).map(|_| Outputs::new())
    });
}
