//! FarmHash's `Fingerprint64`. The `farmhash` crate gets it wrong for lengths such as 128, which would send
//! those strings to another bucket than the one that a model was trained with.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);

/// A little-endian number of up to eight bytes.
fn number(bytes: &[u8]) -> Word {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    Wrapping(u64::from_le_bytes(word))
}

fn word(bytes: &[u8], at: usize) -> Word {
    number(&bytes[at..at + 8])
}

fn rotate(value: Word, bits: u32) -> Word {
    Wrapping(value.0.rotate_right(bits))
}

fn shift_mix(value: Word) -> Word {
    value ^ (value >> 47)
}

fn mix(u: Word, v: Word, factor: Word) -> Word {
    shift_mix((v ^ shift_mix((u ^ v) * factor)) * factor) * factor
}

/// Mixes four words. Also gives the sum that the next four of a longer string start from.
fn mix_four([a, b, c, d]: [Word; 4], salt: Word, factor: Word) -> (Word, Word) {
    let sum = rotate(a + b, 43) + rotate(c, 30) + d;
    (sum, mix(sum, a + rotate(b + salt, 18) + c, factor))
}

pub(crate) fn fingerprint64(bytes: &[u8]) -> u64 {
    let (end, length) = (bytes.len(), Wrapping(bytes.len() as u64));
    let factor = K2 + (length << 1);
    let ends = |first: Word| {
        [word(bytes, 0) * first, word(bytes, 8), word(bytes, end - 8) * factor, word(bytes, end - 16) * K2]
    };
    let hash = match end {
        0 => K2,
        1..4 => {
            let (y, z) = (number(&[bytes[0], bytes[end / 2]]), length + (number(&bytes[end - 1..]) << 2));
            shift_mix((y * K2) ^ (z * K0)) * K2
        }
        4..8 => mix(length + (number(&bytes[..4]) << 3), number(&bytes[end - 4..]), factor),
        8..=16 => {
            let (a, b) = (word(bytes, 0) + K2, word(bytes, end - 8));
            mix(rotate(b, 37) * factor + a, (rotate(a, 25) + b) * factor, factor)
        }
        17..=32 => mix_four(ends(K1), K2, factor).1,
        33..=64 => {
            let outer = ends(K2);
            let (y, z) = mix_four(outer, K2, factor);
            let (g, h) = ((y + word(bytes, end - 32)) * factor, (z + word(bytes, end - 24)) * factor);
            mix_four([word(bytes, 16) * factor, word(bytes, 24), g, h], outer[0], factor).1
        }
        _ => long(bytes),
    };
    hash.0
}

struct State {
    x: Word,
    y: Word,
    z: Word,
    v: [Word; 2],
    w: [Word; 2],
}

impl State {
    /// Takes in 64 bytes.
    fn absorb(&mut self, block: &[u8], factor: Word, weight: Word) {
        let half = |at: usize, a: Word, b: Word| {
            let (first, last) = (a + word(block, at), word(block, at + 24));
            let sum = first + word(block, at + 8) + word(block, at + 16);
            [sum + last, rotate(b + first + last, 21) + rotate(sum, 44) + first]
        };
        let Self { x, y, z, v, w } = *self;
        let x = (rotate(x + y + v[0] + word(block, 8), 37) * factor) ^ (w[1] * weight);
        let y = rotate(y + v[1] + word(block, 48), 42) * factor + v[0] * weight + word(block, 40);
        let z = rotate(z + w[0], 33) * factor;
        *self = Self { x: z, y, z: x, v: half(0, v[1] * factor, x + w[0]), w: half(32, z + w[1], y + word(block, 16)) };
    }
}

fn long(bytes: &[u8]) -> Word {
    let (seed, offset, zeros) = (Wrapping(81), Wrapping(113), [Wrapping(0); 2]);
    let y = seed * K1 + offset;
    let mut state = State { x: seed * K2 + word(bytes, 0), y, z: shift_mix(y * K2 + offset) * K2, v: zeros, w: zeros };
    // The last 64 bytes get a round of their own, even when they make a whole block.
    let before_last = bytes.len() - 1;
    bytes[..before_last].chunks_exact(64).for_each(|block| state.absorb(block, K1, Wrapping(1)));
    let factor = K1 + ((state.z & Wrapping(0xff)) << 1);
    state.w[0] += before_last as u64 % 64;
    state.v[0] += state.w[0];
    state.w[0] += state.v[0];
    state.absorb(&bytes[bytes.len() - 64..], factor, Wrapping(9));
    let State { x, y, z, v, w } = state;
    mix(mix(v[0], w[0], factor) + shift_mix(y) * K0 + z, mix(v[1], w[1], factor) + x, factor)
}
