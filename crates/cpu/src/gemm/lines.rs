//! The memory of a packed matrix.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use super::Line;

const HUGE_PAGE: usize = 2 << 20;

/// How long a packed matrix is needed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tenure {
    OneCall,
    ManyRuns,
}

/// An allocator rounds a large block up, and with huge pages that slack takes memory too: a sixth of a transformer's
/// weights. So large weights that stay get a map of their own, whose first use costs too much for a single call.
pub(super) enum Lines {
    Allocated(Vec<Line>),
    Mapped { map: MmapMut, start: usize, count: usize },
}

impl Lines {
    pub(super) fn zeros(count: usize, tenure: Tenure) -> Self {
        let bytes = count.saturating_mul(size_of::<Line>());
        let mapped = (tenure == Tenure::ManyRuns && bytes >= HUGE_PAGE).then(|| map_aligned(bytes)).flatten();
        mapped
            .map_or_else(|| Self::Allocated(vec![Line::ZERO; count]), |(map, start)| Self::Mapped { map, start, count })
    }
}

/// A map with room for `bytes` from the start of a huge page on. Only the huge pages that they fill are asked for.
fn map_aligned(bytes: usize) -> Option<(MmapMut, usize)> {
    let map = MmapMut::map_anon(bytes.checked_add(HUGE_PAGE)?).ok()?;
    let start = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    // A kernel without huge pages refuses both, which does no harm.
    #[cfg(target_os = "linux")]
    {
        _ = map.advise(memmap2::Advice::NoHugePage);
        _ = map.advise_range(memmap2::Advice::HugePage, start, bytes - bytes % HUGE_PAGE);
    }
    Some((map, start))
}

impl Deref for Lines {
    type Target = [Line];

    fn deref(&self) -> &[Line] {
        match self {
            Self::Allocated(lines) => lines,
            // SAFETY: the map has room for `count` lines from the aligned `start` on, and any bits are floats.
            Self::Mapped { map, start, count } => unsafe {
                std::slice::from_raw_parts(map.as_ptr().add(*start).cast(), *count)
            },
        }
    }
}

impl DerefMut for Lines {
    fn deref_mut(&mut self) -> &mut [Line] {
        match self {
            Self::Allocated(lines) => lines,
            // SAFETY: as in `deref`.
            Self::Mapped { map, start, count } => unsafe {
                std::slice::from_raw_parts_mut(map.as_mut_ptr().add(*start).cast(), *count)
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_large_lasting_lines_are_mapped_and_all_start_as_zeros() {
        let large = HUGE_PAGE / size_of::<Line>();
        for count in [0, large - 1, large, 2 * large + 1] {
            for tenure in [Tenure::OneCall, Tenure::ManyRuns] {
                let mut lines = Lines::zeros(count, tenure);
                assert_eq!(matches!(lines, Lines::Mapped { .. }), tenure == Tenure::ManyRuns && count >= large);
                assert!(lines.len() == count && lines.as_ptr().is_aligned());
                assert!(lines.iter().all(|line| line.0 == Line::ZERO.0));
                lines.iter_mut().enumerate().for_each(|(index, line)| line.0.fill(index as f32));
                assert!(lines.iter().enumerate().all(|(index, line)| line.0 == [index as f32; _]));
            }
        }
    }
}
