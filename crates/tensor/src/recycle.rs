//! Large buffers that pass from one tensor to the next without being cleared.
//!
//! A kernel that overwrites its whole output would otherwise pay for zeroing it, and often for fresh pages.

use std::sync::{Mutex, PoisonError};

use crate::buffer::PlainVec;

/// Smaller buffers are cleared faster than they are looked up.
pub(crate) const MIN_BYTES: usize = 8 << 10;
/// The most that waits for reuse. The buffers freed longest ago make room.
const MAX_IDLE_BYTES: usize = 64 << 20;
const MAX_IDLE_BUFFERS: usize = 32;
/// Contents start on a cache line, so that no vector access straddles two.
const ALIGNMENT: usize = 64;

static IDLE: Mutex<Idle> = Mutex::new(Idle { buffers: Vec::new(), bytes: 0 });

struct Idle {
    /// In the order they were freed.
    buffers: Vec<Vec<u64>>,
    bytes: usize,
}

impl Idle {
    fn remove(&mut self, index: usize) -> Vec<u64> {
        let words = self.buffers.remove(index);
        self.bytes -= words.bytes().len();
        words
    }
}

pub(crate) struct Recycled {
    words: Vec<u64>,
    start: usize,
    len: usize,
}

impl Recycled {
    /// `len` bytes with any contents, or `None` if memory is short. Of the idle buffers that are at most twice too
    /// large it takes the last one freed, which is the most likely to be in the cache.
    pub(crate) fn new(len: usize) -> Option<Self> {
        let needed = len.checked_add(ALIGNMENT)?.div_ceil(8);
        let idle = {
            let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
            let fitting = idle.buffers.iter().rposition(|words| (needed..=2 * needed).contains(&words.len()));
            fitting.map(|index| idle.remove(index))
        };
        let words = idle.or_else(|| bytemuck::try_zeroed_vec(needed).ok())?;
        Some(Self { start: words.as_ptr().addr().wrapping_neg() % ALIGNMENT, words, len })
    }
}

impl PlainVec for Recycled {
    fn bytes(&self) -> &[u8] {
        &self.words.bytes()[self.start..][..self.len]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.words.bytes_mut()[self.start..][..self.len]
    }
}

impl Drop for Recycled {
    fn drop(&mut self) {
        if self.words.bytes().len() > MAX_IDLE_BYTES {
            return;
        }
        let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        idle.bytes += self.words.bytes().len();
        idle.buffers.push(std::mem::take(&mut self.words));
        while idle.buffers.len() > MAX_IDLE_BUFFERS || idle.bytes > MAX_IDLE_BYTES {
            idle.remove(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DType, Tensor};

    #[test]
    fn a_freed_buffer_serves_one_tensor_at_a_time_and_few_are_kept() {
        let make = |len| Tensor::for_overwriting(DType::F32, [len]).unwrap();
        let mut first = make(50_000);
        first.as_slice_mut::<f32>().unwrap().fill(1.0);
        assert_eq!(first.as_bytes().unwrap().as_ptr().addr() % ALIGNMENT, 0);
        drop(first);
        let (reused, fresh) = (make(40_001), make(40_001));
        assert_eq!(reused.as_slice::<f32>().unwrap(), [1.0; 40_001]);
        assert_eq!(fresh.as_slice::<f32>().unwrap(), [0.0; 40_001]);
        drop((0..40).map(|_| make(10_000)).collect::<Vec<_>>());
        let idle = IDLE.lock().unwrap();
        assert_eq!(idle.buffers.len(), MAX_IDLE_BUFFERS);
        assert_eq!(idle.bytes, idle.buffers.iter().map(|words| 8 * words.len()).sum());
    }
}
