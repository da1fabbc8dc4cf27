//! TensorFlow's hash functions, and the ops that hash strings. Trained models depend on every bit of them.

use siphasher::sip::SipHasher24;
use tensorferry_ops_api::prelude::*;

use crate::column::Column;
use crate::farm_hash::fingerprint64;
use crate::strings::{map_strings, quoted, scalar};

const MURMUR_FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
pub(crate) const DEFAULT_SEED: u64 = 0x00de_cafc_affe;

pub(crate) fn register(r: &mut Registry) {
    r.pure("StringToHashBucket", shapes::like::<0>, |cx| to_buckets(cx, &murmur64));
    r.pure("StringToHashBucketFast", shapes::like::<0>, |cx| to_buckets(cx, &fingerprint64));
    r.pure("StringToHashBucketStrong", shapes::like::<0>, |cx| {
        let key: Vec<i64> = cx.attr("key")?;
        let [low, high] = key[..] else { bail!("the key must have 2 elements, but is {key:?}") };
        to_buckets(cx, &|bytes| SipHasher24::new_with_keys(low as u64, high as u64).hash(bytes))
    });
    r.pure("Fingerprint", infer_fingerprint, fingerprint_rows);
}

fn shift_mix(value: u64) -> u64 {
    value ^ (value >> 47)
}

/// One round of MurmurHash64A.
fn absorb(state: u64, word: u64) -> u64 {
    (state ^ shift_mix(word.wrapping_mul(MURMUR_FACTOR)).wrapping_mul(MURMUR_FACTOR)).wrapping_mul(MURMUR_FACTOR)
}

fn avalanche(state: u64) -> u64 {
    shift_mix(shift_mix(state).wrapping_mul(MURMUR_FACTOR))
}

/// The fingerprint of a pair of fingerprints.
pub(crate) fn concatenate_fingerprints(first: u64, second: u64) -> u64 {
    avalanche(absorb(first ^ MURMUR_FACTOR, second))
}

/// MurmurHash64A with TensorFlow's seed.
pub(crate) fn murmur64(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks::<8>();
    let start = DEFAULT_SEED ^ (bytes.len() as u64).wrapping_mul(MURMUR_FACTOR);
    let state = words.iter().fold(start, |state, word| absorb(state, u64::from_le_bytes(*word)));
    let rest = tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    avalanche(if tail.is_empty() { state } else { (state ^ rest).wrapping_mul(MURMUR_FACTOR) })
}

/// The added constant of TensorFlow's older, weaker ways to combine two hashes.
pub(crate) const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7800;

fn to_buckets(cx: &Cpu, hash: &dyn Fn(&[u8]) -> u64) -> Result<Outputs> {
    let buckets: i64 = cx.attr("num_buckets")?;
    ensure!(buckets > 0, "num_buckets must be positive, but is {buckets}");
    map_strings(cx.input(0), &mut |string| Ok((hash(string) % buckets as u64) as i64))
}

fn infer_fingerprint(cx: &mut Infer) -> Result<()> {
    let rows = cx.input(0).dims().and_then(<[Dim]>::first).cloned().unwrap_or_else(Dim::unknown);
    cx.set_shape(0, vec![rows, 8usize.into()])
}

fn fingerprint_rows(cx: &mut Cpu) -> Result<Outputs> {
    let [data, method] = cx.args();
    let method: ByteString = scalar(method, "method")?;
    ensure!(method == "farmhash64", "the method must be \"farmhash64\", but is {}", quoted(&method));
    ensure!(data.rank() > 0, "the data must have at least one axis");
    let rows = data.shape()[0];
    let mut output = vec_with_capacity(rows.saturating_mul(8))?;
    for index in 0..rows {
        let row = data.row(index)?;
        let hash = match row.dtype() {
            DType::String if row.len() == 1 => fingerprint64(&row.item::<ByteString>()?),
            DType::String => {
                let strings = Column::of(&row)?;
                let each = (0..strings.len()).flat_map(|index| fingerprint64(strings.get(index)).to_le_bytes());
                fingerprint64(&each.collect::<Vec<_>>())
            }
            _ => fingerprint64(row.as_bytes()?),
        };
        output.extend(hash.to_le_bytes());
    }
    one(Tensor::from_vec([rows, 8], output)?)
}
