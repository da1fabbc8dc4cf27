//! Where an op's random bits come from.

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::{Philox, RandomStream};

use super::{BLOCKS_PER_VALUE, position};
use crate::validate;

const PHILOX: i64 = 1;
const ANY_ALGORITHM: i64 = 3;

pub(super) fn register(r: &mut Registry) {
    r.with_effects("RngSkip", Effects::WRITES, shapes::unknown, |cx| {
        let values = validate::scalar(cx, 2)?.to_i64()? as u64;
        Source::Variable { algorithm: Some(1) }.reserve(cx, values.wrapping_mul(BLOCKS_PER_VALUE))?;
        Ok(Outputs::new())
    });
    r.pure(
        "StatelessRandomGetKeyCounter",
        |cx| (0..2).try_for_each(|output| cx.set_shape(output, vec![Dim::from(output + 1)])),
        |cx| {
            let Philox { key, counter } = scrambled(cx.input(0))?;
            Ok(smallvec![Tensor::vector(vec![key]), Tensor::vector(vec![counter as u64, (counter >> 64) as u64])])
        },
    );
}

/// The numbers are positions of inputs.
pub(super) enum Source {
    /// The node's own stream.
    Stream(RandomStream),
    /// A pair of seeds.
    Seed(usize),
    /// A key, followed by a counter and the algorithm.
    Key(usize),
    /// The counter and key are in the variable of the first input; without an input for it, after the algorithm.
    Variable { algorithm: Option<usize> },
}

impl Source {
    pub(super) fn of(node: &Node) -> Result<Self> {
        let find = |arg| position(node, arg).ok();
        Ok(match (find("seed"), find("key"), find("resource")) {
            (Some(seed), ..) => Self::Seed(seed),
            (_, Some(key), _) => Self::Key(key),
            (.., Some(_)) => Self::Variable { algorithm: find("algorithm") },
            _ => Self::Stream(RandomStream::of(node)?),
        })
    }

    pub(super) fn effects(&self) -> Effects {
        match self {
            Self::Stream(_) => Effects::RANDOM,
            Self::Seed(_) | Self::Key(_) => Effects::PURE,
            Self::Variable { .. } => Effects::WRITES,
        }
    }

    pub(super) fn reserve(&self, cx: &Cpu, blocks: u64) -> Result<Philox> {
        match *self {
            Self::Stream(ref stream) => Ok(stream.reserve(blocks)),
            Self::Seed(index) => scrambled(cx.input(index)),
            Self::Key(index) => {
                check_algorithm(cx.input(index + 2).to_i64()?)?;
                let counter = cx.input(index + 1).to_i64s()?;
                let [low, high, ..] = counter[..] else { bail!("the counter needs two numbers, but is {counter:?}") };
                Ok(generator(low, high, cx.input(index).to_i64()?))
            }
            Self::Variable { algorithm } => cx.variable(0)?.update(|state| {
                let shape = state.shape().clone();
                let words = state.as_slice_mut::<i64>()?;
                let (Some([low, high, key, ..]), first) = split_state(words, algorithm.is_none()) else {
                    bail!("a variable of shape {shape} is too small for a generator's state");
                };
                check_algorithm(algorithm.map_or(Ok(first), |index| validate::scalar(cx, index)?.to_i64())?)?;
                let start = generator(*low, *high, *key);
                let counter = start.skipped(blocks).counter;
                (*low, *high) = (counter as i64, (counter >> 64) as i64);
                Ok(start)
            }),
        }
    }
}

/// The words of the generator, and the first word of all.
fn split_state(words: &mut [i64], has_algorithm: bool) -> (Option<&mut [i64]>, i64) {
    let first = words.first().copied().unwrap_or_default();
    (words.get_mut(usize::from(has_algorithm)..), first)
}

fn check_algorithm(algorithm: i64) -> Result<()> {
    ensure!(matches!(algorithm, PHILOX | ANY_ALGORITHM), Unimplemented, "random algorithm {algorithm} is unsupported");
    Ok(())
}

fn generator(low: i64, high: i64, key: i64) -> Philox {
    Philox { key: key as u64, counter: u128::from(low as u64) | u128::from(high as u64) << 64 }
}

/// A stateless op hashes its seeds first, so that neighbouring seeds do not share a stream.
fn scrambled(seed: &Tensor) -> Result<Philox> {
    const KEY: i64 = 0x0246_1e29_3ec8_f720;
    ensure!(*seed.shape() == [2], "the seed must have shape [2], but has {}", seed.shape());
    let seeds = seed.to_i64s()?;
    let [a, b, c, d] = generator(seeds[0], seeds[1], KEY).next_block().map(i64::from);
    Ok(generator(0, c | d << 32, a | b << 32))
}
