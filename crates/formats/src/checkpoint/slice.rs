//! A box-shaped part of a tensor, as partitioned variables are stored.

use std::fmt;
use std::ops::Range;

use tensorferry_proto::TensorSliceProto;
use tensorferry_proto::tensor_slice_proto::{Extent, extent::HasLengthHack};
use tensorferry_tensor::{Result, Shape, ensure, error};

/// A range of each axis; `None` is the whole axis. TensorFlow spells it `0,2:-`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slice(Vec<Option<Range<usize>>>);

impl Slice {
    pub fn new(axes: Vec<Option<Range<usize>>>) -> Self {
        Self(axes)
    }

    pub fn whole(rank: usize) -> Self {
        Self(vec![None; rank])
    }

    /// Parses a `shape_and_slices` element of the save and restore ops, such as `4 5 0,2:-`, to the shape of the whole
    /// tensor and the slice. The empty string means a tensor that is not sliced.
    pub fn parse_spec(spec: &str) -> Result<Option<(Shape, Self)>> {
        let words: Vec<&str> = spec.split_whitespace().collect();
        let Some((extents, sizes)) = words.split_last() else { return Ok(None) };
        let axis = |extent: &str| match extent.split_once(',') {
            None => (extent == "-").then_some(None),
            Some((start, length)) => {
                let start: usize = start.parse().ok()?;
                Some(Some(start..start.checked_add(length.parse().ok()?)?))
            }
        };
        let sizes: Option<Vec<i64>> = sizes.iter().map(|size| size.parse().ok()).collect();
        let axes: Option<Vec<_>> = extents.split(':').map(axis).collect();
        let (sizes, axes) =
            sizes.zip(axes).ok_or_else(|| error!("{spec:?} is not a shape and a slice, like \"4 5 0,2:-\""))?;
        let (shape, slice) = (Shape::from_signed(&sizes)?, Self(axes));
        slice.shape_in(&shape)?;
        Ok(Some((shape, slice)))
    }

    /// The shape of this slice of a tensor of shape `whole`. Fails if it does not lie inside.
    pub fn shape_in(&self, whole: &Shape) -> Result<Shape> {
        let inside = self.0.len() == whole.rank()
            && self.ranges(whole).zip(whole.iter()).all(|(range, &size)| range.start <= range.end && range.end <= size);
        ensure!(inside, "the slice {self} does not lie in a tensor of shape {whole}");
        Ok(self.ranges(whole).map(|range| range.len()).collect())
    }

    /// The range of each axis in a tensor of shape `whole`.
    pub fn ranges<'a>(&'a self, whole: &'a Shape) -> impl Iterator<Item = Range<usize>> + 'a {
        self.0.iter().zip(whole.iter()).map(|(axis, &size)| axis.clone().unwrap_or(0..size))
    }

    pub(super) fn from_proto(proto: &TensorSliceProto) -> Result<Self> {
        let axis = |extent: &Extent| match extent.has_length_hack {
            None | Some(HasLengthHack::Length(-1)) if extent.start == 0 => Ok(None),
            Some(HasLengthHack::Length(length)) if extent.start >= 0 && length >= 0 => {
                Ok(Some(extent.start as usize..(extent.start as usize).saturating_add(length as usize)))
            }
            _ => Err(error!(DataLoss, "a slice has the extent {extent:?}")),
        };
        proto.extent.iter().map(axis).collect::<Result<_>>().map(Self)
    }

    pub(super) fn to_proto(&self) -> TensorSliceProto {
        let extent = |range: &Range<usize>| Extent {
            start: range.start as i64,
            has_length_hack: Some(HasLengthHack::Length(range.len() as i64)),
        };
        TensorSliceProto { extent: self.0.iter().map(|axis| axis.as_ref().map(extent).unwrap_or_default()).collect() }
    }

    /// The table key of this slice of the tensor `name`, in an encoding that sorts as its fields do.
    pub(super) fn key(&self, name: &str) -> Vec<u8> {
        let mut key = vec![0];
        for byte in name.bytes() {
            key.push(byte);
            if byte == 0 {
                key.push(0xff);
            }
        }
        key.extend([0, 1]);
        match self.0.len() as u8 {
            0 => key.push(0),
            rank => key.extend([1, rank]),
        }
        for axis in &self.0 {
            let (start, length) = axis.as_ref().map_or((0, -1), |range| (range.start as i64, range.len() as i64));
            push_ordered(start, &mut key);
            push_ordered(length, &mut key);
        }
        key
    }
}

/// Big-endian in the fewest bytes, with as many leading bits flipped as there are bytes.
fn push_ordered(value: i64, key: &mut Vec<u8>) {
    let bits = 65 - if value < 0 { value.leading_ones() } else { value.leading_zeros() };
    let length = bits.div_ceil(7) as usize;
    let marker = ((1i128 << length) - 1) << (7 * length);
    key.extend(&(i128::from(value) ^ marker).to_be_bytes()[16 - length..]);
}

impl fmt::Display for Slice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let axis =
            |axis: &Option<Range<usize>>| axis.as_ref().map_or("-".into(), |r| format!("{},{}", r.start, r.len()));
        f.pad(&self.0.iter().map(axis).collect::<Vec<_>>().join(":"))
    }
}
