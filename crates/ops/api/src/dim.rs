//! Symbolic sizes.

use std::fmt;
use std::ops::Mul;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

/// An integer that may not be known yet: a factor times a product of symbols, such as `784 * batch`.
///
/// Products are enough to see through the reshapes of real models. Two equal `Dim`s are equal at run time;
/// two unequal ones may be equal too. Whatever cannot be expressed becomes a new symbol.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Dim {
    factor: i64,
    /// Sorted.
    symbols: SmallVec<[u64; 2]>,
}

impl Dim {
    /// A new symbol, equal only to its clones.
    pub fn unknown() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { factor: 1, symbols: smallvec::smallvec![NEXT.fetch_add(1, Ordering::Relaxed)] }
    }

    /// The value, which is negative only in a tensor's elements (the `-1` of a reshape).
    pub fn value(&self) -> Option<i64> {
        self.symbols.is_empty().then_some(self.factor)
    }

    pub fn size(&self) -> Option<usize> {
        self.value()?.try_into().ok()
    }

    pub fn is(&self, value: i64) -> bool {
        self.value() == Some(value)
    }

    /// The value if each symbol, known by its number, had the value that `symbol` gives.
    pub fn evaluate(&self, symbol: impl Fn(u64) -> i64) -> i64 {
        self.symbols.iter().fold(self.factor, |product, &number| product.saturating_mul(symbol(number)))
    }

    pub fn product<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> Self {
        dims.into_iter().fold(Self::from(1i64), |product, dim| &product * dim)
    }

    /// The quotient, if the division is exact whatever the symbols are.
    pub fn divide(&self, divisor: &Dim) -> Option<Self> {
        let mut symbols = self.symbols.clone();
        for symbol in &divisor.symbols {
            symbols.remove(symbols.iter().position(|ours| ours == symbol)?);
        }
        (self.factor.checked_rem(divisor.factor)? == 0).then(|| Self { factor: self.factor / divisor.factor, symbols })
    }

    pub fn plus(&self, other: &Dim) -> Self {
        match (self.is(0), other.is(0), self.factor.checked_add(other.factor)) {
            (true, ..) => other.clone(),
            (_, true, _) => self.clone(),
            (.., Some(factor)) if self.symbols == other.symbols => Self::new(factor, self.symbols.clone()),
            _ => Self::unknown(),
        }
    }

    pub fn minus(&self, other: &Dim) -> Self {
        self.plus(&(other * &Self::from(-1i64)))
    }

    /// Applies `f` to a known size; otherwise, or if `f` gives up, the result is unknown.
    pub fn map(&self, f: impl FnOnce(usize) -> Option<usize>) -> Self {
        self.size().and_then(f).into()
    }

    /// The better known of two sizes that must be equal.
    pub fn merge(&self, other: &Dim) -> Self {
        if self.value().is_none() && other.value().is_some() { other.clone() } else { self.clone() }
    }

    /// The size of two axes broadcast against each other.
    pub fn broadcast(&self, other: &Dim) -> Self {
        match (self.value(), other.value()) {
            (Some(1), _) => other.clone(),
            (_, Some(1)) | (Some(_), _) => self.clone(),
            (_, Some(_)) => other.clone(),
            _ if self == other => self.clone(),
            _ => Self::unknown(),
        }
    }

    fn new(factor: i64, symbols: SmallVec<[u64; 2]>) -> Self {
        Self { factor, symbols: if factor == 0 { SmallVec::new() } else { symbols } }
    }
}

impl Mul for &Dim {
    type Output = Dim;
    fn mul(self, other: &Dim) -> Dim {
        /// Repeated squaring would otherwise double the list each time.
        const MAX_SYMBOLS: usize = 16;
        let mut symbols: SmallVec<_> = self.symbols.iter().chain(&other.symbols).copied().collect();
        symbols.sort_unstable();
        let factor = self.factor.checked_mul(other.factor).filter(|_| symbols.len() <= MAX_SYMBOLS);
        factor.map_or_else(Dim::unknown, |factor| Dim::new(factor, symbols))
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        Self::new(value, SmallVec::new())
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        i64::try_from(size).map_or_else(|_| Self::unknown(), Self::from)
    }
}

impl From<Option<usize>> for Dim {
    fn from(size: Option<usize>) -> Self {
        size.map_or_else(Self::unknown, Self::from)
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let factor = (self.factor != 1 || self.symbols.is_empty()).then(|| self.factor.to_string());
        let terms: Vec<_> = factor.into_iter().chain(self.symbols.iter().map(|symbol| format!("s{symbol}"))).collect();
        f.write_str(&terms.join("*"))
    }
}
