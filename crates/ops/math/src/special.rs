//! Special functions in double precision. Outside their domains they give what TensorFlow 1.15 gives.

use std::f64::consts::{PI, TAU};

use libm::lgamma;
use tensorferry_tensor::Complex64;

/// Bounds the series and continued fractions, which need about the root of their parameter in terms.
const MAX_TERMS: u32 = 100_000;

/// The Bernoulli numbers from the second on, at even indices.
const BERNOULLI: [f64; 8] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];

/// By reflection and recurrence up to where the asymptotic series holds.
pub(crate) fn digamma(mut x: f64) -> f64 {
    if x <= 0.0 {
        return if x == x.floor() { f64::INFINITY } else { digamma(1.0 - x) - PI / (PI * (x - x.round())).tan() };
    }
    let mut sum = 0.0;
    while x < 10.0 {
        sum -= 1.0 / x;
        x += 1.0;
    }
    let series: f64 = (1..).zip(BERNOULLI).map(|(k, number)| number / f64::from(2 * k) * x.powi(-2 * k)).sum();
    sum + x.ln() - 0.5 / x - series
}

/// The Hurwitz zeta function, by Euler-Maclaurin summation.
pub(crate) fn zeta(x: f64, mut q: f64) -> f64 {
    if x == 1.0 || (x > 1.0 && q <= 0.0 && q == q.floor()) {
        return f64::INFINITY;
    }
    if x < 1.0 || (q <= 0.0 && x != x.floor()) || q < -f64::from(MAX_TERMS) {
        return f64::NAN;
    }
    let (mut sum, mut terms) = (0.0, 0);
    while terms < 10 || q < 10.0 {
        sum += q.powf(-x);
        (q, terms) = (q + 1.0, terms + 1);
    }
    let last = q.powf(-x);
    if last == 0.0 {
        return sum;
    }
    sum += last * (q / (x - 1.0) + 0.5);
    let mut factor = last * x / (2.0 * q);
    for (k, number) in (1..).map(f64::from).zip(BERNOULLI) {
        sum += number * factor;
        factor *= (x + 2.0 * k - 1.0) * (x + 2.0 * k) / ((2.0 * k + 1.0) * (2.0 * k + 2.0) * q * q);
    }
    sum
}

pub(crate) fn polygamma(order: f64, x: f64) -> f64 {
    match order {
        0.0 => digamma(x),
        _ if order != order.floor() => f64::NAN,
        _ => (-1f64).powf(order + 1.0) * lgamma(order + 1.0).exp() * zeta(order + 1.0, x),
    }
}

/// The regularised incomplete gamma function at one point, from the tail that converges fast there.
pub(crate) struct IncompleteGamma {
    a: f64,
    x: f64,
    is_upper: bool,
    /// The tail without the factor `x^a exp(-x) / gamma(a)`, and its derivative by `a`.
    sum: f64,
    slope: f64,
}

impl IncompleteGamma {
    pub(crate) fn new(a: f64, x: f64) -> Self {
        /// Evaluating at `a + STEP i` leaves `STEP` times the derivative in the imaginary part.
        const STEP: f64 = 1e-100;
        let is_upper = x > a + 1.0;
        if !(a > 0.0 && x >= 0.0) {
            return Self { a, x, is_upper, sum: f64::NAN, slope: f64::NAN };
        }
        let shifted = Complex64::new(a, STEP);
        let negligible = |change: Complex64, total: Complex64| {
            change.re.abs() <= 1e-15 * total.re.abs() && change.im.abs() <= 1e-15 * total.im.abs()
        };
        let sum = if x.is_infinite() {
            Complex64::ZERO
        } else if is_upper {
            // Legendre's continued fraction, summed by Steed's method.
            let mut ratio = (x + 1.0 - shifted).finv();
            let (mut change, mut sum) = (ratio, ratio);
            for n in (1..MAX_TERMS).map(f64::from) {
                let numerator = n * (shifted - n) * ratio;
                ratio = (x + 2.0 * n + 1.0 - shifted + numerator).finv();
                change *= -numerator * ratio;
                sum += change;
                if negligible(change, sum) {
                    break;
                }
            }
            sum
        } else {
            let (mut term, mut sum) = (shifted.finv(), shifted.finv());
            for n in (1..MAX_TERMS).map(f64::from) {
                term *= x / (shifted + n);
                sum += term;
                if negligible(term, sum) {
                    break;
                }
            }
            sum
        };
        Self { a, x, is_upper, sum: sum.re, slope: sum.im / STEP }
    }

    fn factor(&self) -> f64 {
        if self.x.is_infinite() { 0.0 } else { (self.a * self.x.ln() - self.x - lgamma(self.a)).exp() }
    }

    pub(crate) fn lower(&self) -> f64 {
        match self.factor() * self.sum {
            _ if self.x == 0.0 => 0.0,
            tail if self.is_upper => 1.0 - tail,
            tail => tail,
        }
    }

    pub(crate) fn upper(&self) -> f64 {
        let tail = self.factor() * self.sum;
        if self.is_upper { tail } else { 1.0 - tail }
    }

    /// The derivative of the lower function by `a`, without the factor.
    fn scaled_slope(&self) -> f64 {
        match self.slope + self.sum * (self.x.ln() - digamma(self.a)) {
            _ if self.x == 0.0 || self.x == f64::INFINITY => 0.0,
            slope if self.is_upper => -slope,
            slope => slope,
        }
    }

    pub(crate) fn lower_slope(&self) -> f64 {
        if self.x == 0.0 { 0.0 } else { self.factor() * self.scaled_slope() }
    }

    /// How the sample `x` of a gamma distribution moves with `a`, at a fixed quantile.
    pub(crate) fn sample_slope(&self) -> f64 {
        -self.x * self.scaled_slope()
    }
}

/// The regularised incomplete beta function, by its continued fraction and Lentz's method.
pub(crate) fn incomplete_beta(a: f64, b: f64, x: f64) -> f64 {
    if !(a > 0.0 && b > 0.0 && (0.0..=1.0).contains(&x)) {
        return f64::NAN;
    }
    let factor = (a * x.ln() + b * (-x).ln_1p() + lgamma(a + b) - lgamma(a) - lgamma(b)).exp();
    let tail = |a: f64, b: f64, x: f64| {
        let nonzero = |value: f64| if value == 0.0 { 1e-300 } else { value };
        let (mut fraction, mut c, mut d) = (1.0, 1.0, 0.0);
        for n in 1..MAX_TERMS {
            let m = f64::from(n / 2);
            let top = if n % 2 == 1 { -(a + m) * (a + b + m) } else { m * (b - m) };
            let term = top * x / ((a + f64::from(n - 1)) * (a + f64::from(n)));
            (c, d) = (nonzero(1.0 + term / c), 1.0 / nonzero(1.0 + term * d));
            fraction *= c * d;
            if n > 2 && (c * d - 1.0).abs() < 1e-15 || fraction.is_nan() {
                break;
            }
        }
        factor / (a * fraction)
    };
    if x < (a + 1.0) / (a + b + 2.0) { tail(a, b, x) } else { 1.0 - tail(b, a, 1.0 - x) }
}

/// `exp(-|x|)` times the modified Bessel function of the first kind, of order 0 or 1.
pub(crate) fn scaled_bessel_i(order: i32, x: f64) -> f64 {
    let (nu, size) = (f64::from(order), x.abs());
    let series =
        |terms: u32, ratio: &dyn Fn(f64) -> f64| (1..terms).rev().fold(1.0, |sum, k| 1.0 + ratio(k.into()) * sum);
    if size < 20.0 {
        (x / 2.0).powi(order) * (-size).exp() * series(45, &|k| x * x / (4.0 * k * (k + nu)))
    } else {
        let sum = series(25, &|k| ((2.0 * k - 1.0).powi(2) - 4.0 * nu * nu) / (8.0 * k * size));
        x.signum().powi(order) * sum / (TAU * size).sqrt()
    }
}
