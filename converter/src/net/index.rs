//! A `StridedSlice` or `Slice`, read as the Python subscript that it stands for.

use tensorferry_graph::Dataflow;

use super::{Net, Size, Val};

/// An integer of a subscript: known from sizes, or an element of a tensor.
#[derive(Clone, Debug, PartialEq)]
pub enum Bound {
    Size(Size<Val>),
    Scalar(Val),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    At(Bound),
    Range { start: Option<Bound>, stop: Option<Bound>, step: i64 },
    NewAxis,
    Ellipsis,
}

impl Bound {
    pub fn known(&self) -> Option<i64> {
        if let Self::Size(Size::Known(number)) = self { Some(*number) } else { None }
    }
}

impl Subscript {
    pub const ALL: Self = Self::Range { start: None, stop: None, step: 1 };
}

impl Net {
    fn bounds(&self, value: Val) -> Option<Vec<Bound>> {
        let scalar =
            |&part: &Val| self.sizes(part).and_then(|mut sizes| sizes.pop()).map_or(Bound::Scalar(part), Bound::Size);
        match (self.sizes(value), self.producer(value)) {
            (Some(sizes), _) => Some(sizes.into_iter().map(Bound::Size).collect()),
            (None, ("Pack", parts)) => Some(parts.iter().map(scalar).collect()),
            _ => None,
        }
    }

    /// The tensor that a value is sliced from, and the subscripts.
    pub fn subscripts(&self, value: Val) -> Option<(Val, Vec<Subscript>)> {
        let (node, inputs) = self.op(value, "StridedSlice|Slice")?;
        let (starts, ends) = (self.bounds(inputs[1])?, self.bounds(inputs[2])?);
        let from = |start: Bound, step: i64| Some(start).filter(|start| step < 0 || start.known() != Some(0));
        let pairs = starts.into_iter().zip(ends);
        if node.op() == "Slice" {
            let range = |(start, count): (Bound, Bound)| {
                let stop = match (&start, count) {
                    (_, count) if count.known() == Some(-1) => None,
                    (Bound::Size(start), Bound::Size(count)) => {
                        Some(Bound::Size(Size::binary("+", start.clone(), count)?))
                    }
                    _ => return None,
                };
                Some(Subscript::Range { start: from(start, 1), stop, step: 1 })
            };
            return Some((inputs[0], pairs.map(range).collect::<Option<_>>()?));
        }
        let has = |mask: &str, position: usize| {
            position < 63 && node.attr::<i64>(mask).is_ok_and(|bits| bits >> position & 1 == 1)
        };
        let subscript = |(position, ((start, stop), step))| match () {
            () if has("ellipsis_mask", position) => Subscript::Ellipsis,
            () if has("new_axis_mask", position) => Subscript::NewAxis,
            () if has("shrink_axis_mask", position) => Subscript::At(start),
            () => Subscript::Range {
                start: from(start, step).filter(|_| !has("begin_mask", position)),
                stop: Some(stop).filter(|_| !has("end_mask", position)),
                step,
            },
        };
        Some((inputs[0], pairs.zip(self.ints(inputs[3])?).enumerate().map(subscript).collect()))
    }

    /// If the value is a fixed range of one axis of another: that one, the axis, and the range.
    pub fn sliced(&self, value: Val) -> Option<(Val, usize, usize, usize)> {
        if let ("Split", &[axis, whole]) = self.producer(value) {
            let axis = self.axis(axis, self.rank(whole)?)?;
            let size = self.dims(value)?[axis].size()?;
            return Some((whole, axis, value.index * size, (value.index + 1) * size));
        }
        let (whole, subscripts) = self.subscripts(value)?;
        let mut partial = subscripts.iter().enumerate().filter(|(_, subscript)| **subscript != Subscript::ALL);
        let (Some((axis, Subscript::Range { start, step: 1, .. })), None) = (partial.next(), partial.next()) else {
            return None;
        };
        let start = usize::try_from(start.as_ref().map_or(Some(0), Bound::known)?).ok()?;
        Some((whole, axis, start, start + self.dims(value)?.get(axis)?.size()?))
    }
}
