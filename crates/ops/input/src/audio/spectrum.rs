//! Spectrograms and mel-frequency cepstral coefficients. Like TensorFlow, both compute in double precision.

use std::f64::consts::PI;

use rustfft::algorithm::Radix4;
use rustfft::{Fft, FftDirection};
use tensorferry_ops_api::prelude::*;

use crate::strings::scalar;

/// Far above any real window or filter bank, and small enough to allocate tables for.
const MAX_WINDOW: usize = 1 << 24;
const MAX_BANDS: usize = 1 << 12;

pub(super) fn register(r: &mut Registry) {
    r.add("AudioSpectrogram", Spectrogram::new);
    r.add("Mfcc", Mfcc::new);
}

struct Spectrogram {
    /// A periodic Hann window.
    window: Vec<f64>,
    stride: usize,
    squared: bool,
    fft: Radix4<f64>,
}

impl Spectrogram {
    fn new(node: &Node) -> Result<Self> {
        let (size, stride) = (node.attr::<usize>("window_size")?, node.attr::<usize>("stride")?);
        ensure!((2..=MAX_WINDOW).contains(&size), "window_size must be in [2, {MAX_WINDOW}], but is {size}");
        ensure!(stride > 0, "the stride must be positive");
        Ok(Self {
            window: (0..size).map(|at| 0.5 - 0.5 * (2.0 * PI * at as f64 / size as f64).cos()).collect(),
            stride,
            squared: node.attr("magnitude_squared")?,
            fft: Radix4::new(size.next_power_of_two(), FftDirection::Forward),
        })
    }

    fn frames(&self, samples: usize) -> usize {
        samples.checked_sub(self.window.len()).map_or(0, |spare| 1 + spare / self.stride)
    }

    fn bins(&self) -> usize {
        self.window.len().next_power_of_two() / 2 + 1
    }
}

impl Op for Spectrogram {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let [samples, channels] = cx.input(0).dims_of_rank();
        cx.set_shape(0, vec![channels, samples.map(|samples| Some(self.frames(samples))), self.bins().into()])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let ([samples, channels], audio) = (cx.input(0).dims()?, cx.input(0).as_slice::<f32>()?);
        let frames = self.frames(samples);
        let mut output = Tensor::zeros(DType::F32, [channels, frames, self.bins()])?;
        let mut spectrum = vec![Complex64::ZERO; self.window.len().next_power_of_two()];
        let mut scratch = vec![Complex64::ZERO; self.fft.get_inplace_scratch_len()];
        for (index, row) in output.as_slice_mut::<f32>()?.chunks_mut(self.bins()).enumerate() {
            let signal = audio[index % frames * self.stride * channels + index / frames..].iter().step_by(channels);
            spectrum.fill(Complex64::ZERO);
            for ((value, &sample), weight) in spectrum.iter_mut().zip(signal).zip(&self.window) {
                value.re = f64::from(sample) * weight;
            }
            self.fft.process_with_scratch(&mut spectrum, &mut scratch);
            for (value, bin) in row.iter_mut().zip(&spectrum) {
                let power = bin.norm_sqr() as f32;
                *value = if self.squared { power } else { power.sqrt() };
            }
        }
        one(output)
    }
}

struct Mfcc {
    lowest: f64,
    highest: f64,
    bands: usize,
    coefficients: usize,
    /// The DCT-II matrix, a row for each coefficient.
    cosines: Vec<f64>,
}

/// A bin of the spectrum gives `weight` of itself to the band before `band`, and the rest to `band`.
struct Share {
    bin: usize,
    band: usize,
    weight: f64,
}

fn mel(hertz: f64) -> f64 {
    1127.0 * (hertz / 700.0).ln_1p()
}

impl Mfcc {
    fn new(node: &Node) -> Result<Self> {
        let (lowest, highest) =
            (node.attr::<f32>("lower_frequency_limit")?, node.attr::<f32>("upper_frequency_limit")?);
        ensure!(0.0 <= lowest && lowest < highest, "the frequency limits cannot be {lowest} and {highest}");
        let (bands, coefficients) =
            (node.attr::<usize>("filterbank_channel_count")?, node.attr("dct_coefficient_count")?);
        let fits = bands <= MAX_BANDS && (1..=bands).contains(&coefficients);
        ensure!(
            fits,
            "{coefficients} coefficients cannot come from {bands} channels, of which {MAX_BANDS} is the most"
        );
        let cosine = |index: usize| {
            let angle = (index / bands) as f64 * PI / bands as f64 * ((index % bands) as f64 + 0.5);
            (2.0 / bands as f64).sqrt() * angle.cos()
        };
        let cosines = (0..coefficients * bands).map(cosine).collect();
        Ok(Self { lowest: lowest.into(), highest: highest.into(), bands, coefficients, cosines })
    }

    /// Triangular filters, evenly spaced on the mel scale.
    fn filter_bank(&self, bins: usize, rate: i32) -> Result<Vec<Share>> {
        ensure!(bins >= 2 && rate > 0, "a spectrum cannot have {bins} bins at a sample rate of {rate}");
        let hertz_per_bin = 0.5 * f64::from(rate) / (bins - 1) as f64;
        let (first, last) = ((1.5 + self.lowest / hertz_per_bin) as usize, (self.highest / hertz_per_bin) as usize);
        ensure!(last < bins, "upper_frequency_limit {} is above half the sample rate of {rate}", self.highest);
        let spacing = (mel(self.highest) - mel(self.lowest)) / (self.bands + 1) as f64;
        let edges: Vec<f64> = (0..self.bands + 2).map(|index| mel(self.lowest) + spacing * index as f64).collect();
        let share = |bin: usize| {
            let pitch = mel(bin as f64 * hertz_per_bin);
            let band = edges[1..=self.bands].partition_point(|&center| center < pitch);
            Share { bin, band, weight: (edges[band + 1] - pitch) / (edges[band + 1] - edges[band]) }
        };
        Ok((first..=last).map(share).collect())
    }
}

impl Op for Mfcc {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let [channels, frames, _] = cx.input(0).dims_of_rank();
        cx.set_shape(0, vec![channels, frames, self.coefficients.into()])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        const FLOOR: f64 = 1e-12;
        let [channels, frames, bins] = cx.input(0).dims()?;
        let mut output = Tensor::zeros(DType::F32, [channels, frames, self.coefficients])?;
        if output.is_empty() {
            return one(output);
        }
        let bank = self.filter_bank(bins, scalar(cx.input(1), "sample_rate")?)?;
        // With a spare band at each end, for the shares that belong to none.
        let mut energies = vec![0.0; self.bands + 2];
        let spectra = cx.input(0).as_slice::<f32>()?.chunks(bins);
        for (row, spectrum) in output.as_slice_mut::<f32>()?.chunks_mut(self.coefficients).zip(spectra) {
            energies.fill(0.0);
            for &Share { bin, band, weight } in &bank {
                let magnitude = f64::from(spectrum[bin]).sqrt();
                energies[band] += magnitude * weight;
                energies[band + 1] += magnitude - magnitude * weight;
            }
            energies.iter_mut().for_each(|energy| *energy = if *energy < FLOOR { FLOOR } else { *energy }.ln());
            for (value, cosines) in row.iter_mut().zip(self.cosines.chunks(self.bands)) {
                *value = cosines.iter().zip(&energies[1..]).map(|(cosine, energy)| cosine * energy).sum::<f64>() as f32;
            }
        }
        one(output)
    }
}
