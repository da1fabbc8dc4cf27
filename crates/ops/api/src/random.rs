//! TensorFlow's random streams, so that a seeded op draws the same numbers here.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};

use parking_lot::Mutex;
use tensorferry_graph::Node;
use tensorferry_tensor::Result;

/// The seed for streams that have none, and how many of them each node has started since it was set.
static DEFAULT_SEED: Mutex<Option<(u64, HashMap<String, u64>)>> = Mutex::new(None);

/// Makes the streams without a seed that this process starts from now on follow from `seed`, or again from chance.
#[doc(hidden)]
pub fn set_default_seed(seed: Option<u64>) {
    *DEFAULT_SEED.lock() = seed.map(|seed| (seed, HashMap::new()));
}

/// Two words that no other call gives. Calls are counted by the node's name, so nodes of other names do not shift them.
fn fresh_seeds(node: &str) -> [u64; 2] {
    let mut default = DEFAULT_SEED.lock();
    let Some((seed, started)) = &mut *default else { return [0u8, 1].map(|word| RandomState::new().hash_one(word)) };
    let count = started.entry(node.to_owned()).or_default();
    *count += 1;
    [0u8, 1].map(|word| BuildHasherDefault::<DefaultHasher>::new().hash_one((*seed, node, *count, word)))
}

/// The Philox 4x32-10 generator of Salmon et al. (2011): a keyed hash of a counter, four words at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Philox {
    pub key: u64,
    pub counter: u128,
}

impl Philox {
    /// From an op's two seeds. If both are zero the user gave none, and every call starts somewhere else.
    pub fn seeded(seed: i64, seed2: i64) -> Self {
        Self::for_node("", seed, seed2)
    }

    /// As [`Philox::seeded`], for the node of that name.
    #[doc(hidden)]
    pub fn for_node(node: &str, seed: i64, seed2: i64) -> Self {
        let [key, high] = if (seed, seed2) == (0, 0) { fresh_seeds(node) } else { [seed as u64, seed2 as u64] };
        Self { key, counter: u128::from(high) << 64 }
    }

    /// The generator as it will be after `blocks` blocks.
    #[must_use]
    pub fn skipped(self, blocks: u64) -> Self {
        Self { counter: self.counter.wrapping_add(blocks.into()), ..self }
    }

    #[inline]
    pub fn next_block(&mut self) -> [u32; 4] {
        let multiply = |a: u32, b: u32| {
            let product = u64::from(a) * u64::from(b);
            ((product >> 32) as u32, product as u32)
        };
        let counter = self.counter;
        let mut words = [counter as u32, (counter >> 32) as u32, (counter >> 64) as u32, (counter >> 96) as u32];
        let mut key = [self.key as u32, (self.key >> 32) as u32];
        for _ in 0..10 {
            let (first, second) = (multiply(0xD251_1F53, words[0]), multiply(0xCD9E_8D57, words[2]));
            words = [second.0 ^ words[1] ^ key[0], second.1, first.0 ^ words[3] ^ key[1], first.1];
            key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
        }
        self.counter = counter.wrapping_add(1);
        words
    }
}

/// The stream of one node. It lives in the op, so it continues from run to run.
#[derive(Debug)]
pub struct RandomStream(Mutex<Philox>);

impl RandomStream {
    /// From the node's `seed` and `seed2` attributes.
    pub fn of(node: &Node) -> Result<Self> {
        Ok(Self(Mutex::new(Philox::for_node(&node.name, node.attr("seed")?, node.attr("seed2")?))))
    }

    /// Hands out the next `blocks` blocks. Each op reserves what TensorFlow's does, which is often far more than
    /// it uses, or its second run would differ.
    pub fn reserve(&self, blocks: u64) -> Philox {
        let mut stream = self.0.lock();
        let start = *stream;
        *stream = start.skipped(blocks);
        start
    }
}

/// Draws from a generator one word at a time.
#[derive(Clone, Debug)]
pub struct Sampler {
    generator: Philox,
    block: [u32; 4],
    used: usize,
}

impl From<Philox> for Sampler {
    fn from(generator: Philox) -> Self {
        Self { generator, block: [0; 4], used: 4 }
    }
}

impl Sampler {
    #[inline]
    pub fn next_u32(&mut self) -> u32 {
        if self.used == 4 {
            (self.block, self.used) = (self.generator.next_block(), 0);
        }
        self.used += 1;
        self.block[self.used - 1]
    }

    /// The low word is drawn first.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        u64::from(self.next_u32()) | u64::from(self.next_u32()) << 32
    }

    /// Uniform in `[0, 1)`: the low bits of a word as the mantissa.
    #[inline]
    pub fn next_f32(&mut self) -> f32 {
        f32::from_bits(1f32.to_bits() | self.next_u32() & 0x7F_FFFF) - 1.0
    }

    /// Uniform in `[0, 1)`. The high word is drawn first.
    #[inline]
    pub fn next_f64(&mut self) -> f64 {
        f64::from_bits(1f64.to_bits() | self.next_u64().rotate_left(32) & ((1 << 52) - 1)) - 1.0
    }

    /// One word modulo `bound`, as shuffles use it; zero if `bound` is.
    #[inline]
    pub fn below(&mut self, bound: usize) -> usize {
        (self.next_u32() as usize).checked_rem(bound).unwrap_or(0)
    }
}
