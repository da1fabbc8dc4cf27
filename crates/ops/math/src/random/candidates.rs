//! The samplers of classes behind sampled softmax and noise-contrastive losses.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::{RandomStream, Sampler};

use super::draw::{below_u32, below_u64};

pub(super) fn register(r: &mut Registry) {
    let mut add = |names, classes: Setup| {
        r.add(names, move |node| {
            Ok(Candidates { stream: RandomStream::of(node)?, setup: classes, classes: Mutex::new(None) })
        });
    };
    add("UniformCandidateSampler", |cx| Ok(Box::new(Uniform(range_max(cx)?))));
    add("LogUniformCandidateSampler", |cx| Ok(Box::new(LogUniform(range_max(cx)?))));
    add("LearnedUnigramCandidateSampler ThreadUnsafeUnigramCandidateSampler", |cx| Ok(Box::new(Learned::new(cx)?)));
    add("FixedUnigramCandidateSampler", |cx| Ok(Box::new(Fixed::new(cx)?)));
    r.pure("AllCandidateSampler", shape, |cx| {
        let (classes, count) = (true_classes(cx)?.shape(), cx.attr("num_sampled")?);
        let counts = Tensor::full([count], 1f32)?;
        Ok(smallvec![Tensor::vector((0..count as i64).collect()), Tensor::full(classes, 1f32)?, counts])
    });
    r.pure(
        "ComputeAccidentalHits",
        |cx| {
            let hits = Dim::unknown();
            (0..3).try_for_each(|output| cx.set_shape(output, vec![hits.clone()]))
        },
        accidental_hits,
    );
}

fn shape(cx: &mut Infer) -> Result<()> {
    let sampled = vec![Dim::from(cx.attr::<usize>("num_sampled")?)];
    cx.set_shape(0, sampled.clone())?;
    cx.set_shape(1, cx.input(0).shape.clone())?;
    cx.set_shape(2, sampled)
}

fn true_classes<'a>(cx: &'a Cpu) -> Result<&'a Tensor> {
    let (classes, count) = (cx.input(0), cx.attr::<usize>("num_true")?);
    ensure!(
        classes.dims::<2>()?[1] == count,
        "true_classes must have {count} columns, but has shape {}",
        classes.shape()
    );
    Ok(classes)
}

fn range_max(cx: &Cpu) -> Result<usize> {
    let range = cx.attr("range_max")?;
    ensure!(range > 0, "range_max must be positive");
    Ok(range)
}

fn accidental_hits(cx: &mut Cpu) -> Result<Outputs> {
    let classes = true_classes(cx)?;
    cx.input(1).dims::<1>().context(|| "sampled_candidates must be a vector")?;
    let positions: HashMap<i64, i64> = cx.input(1).as_slice::<i64>()?.iter().copied().zip(0..).collect();
    let hit = |(index, class)| Some(((index / classes.shape()[1]) as i32, *positions.get(class)?));
    let (rows, ids): (Vec<i32>, Vec<i64>) = classes.as_slice::<i64>()?.iter().enumerate().filter_map(hit).unzip();
    let weights = Tensor::vector(vec![f32::MIN; rows.len()]);
    Ok(smallvec![Tensor::vector(rows), Tensor::vector(ids), weights])
}

/// A distribution over the classes from zero on.
trait Classes: Send {
    /// How many classes can be drawn.
    fn count(&self) -> usize;

    fn draw(&self, sampler: &mut Sampler) -> i64;

    fn probability(&self, class: i64) -> f32;

    fn observe(&mut self, _classes: &[i64]) -> Result<()> {
        Ok(())
    }
}

type Setup = fn(&Cpu) -> Result<Box<dyn Classes>>;

struct Candidates {
    stream: RandomStream,
    setup: Setup,
    /// Made on the first run, since it may need a file.
    classes: Mutex<Option<Box<dyn Classes>>>,
}

impl Op for Candidates {
    fn effects(&self) -> Effects {
        Effects::RANDOM
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shape(cx)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        const BLOCKS_PER_CANDIDATE: u64 = 512;
        let mut guard = self.classes.lock();
        let classes = match &mut *guard {
            Some(classes) => classes,
            empty => empty.insert((self.setup)(cx)?),
        };
        let (given, wanted, unique) = (true_classes(cx)?, cx.attr::<usize>("num_sampled")?, cx.attr::<bool>("unique")?);
        let available = classes.count();
        ensure!(!unique || wanted <= available, "{wanted} different classes cannot be drawn from {available}");

        let mut sampled = vec_with_capacity(wanted)?;
        let mut sampler = Sampler::from(self.stream.reserve(BLOCKS_PER_CANDIDATE * wanted as u64));
        let (mut seen, mut tries) = (HashSet::new(), 0);
        while sampled.len() < wanted {
            cx.host.interrupt().check()?;
            let class = classes.draw(&mut sampler);
            sampled.extend((!unique || seen.insert(class)).then_some(class));
            tries += 1;
        }
        // After repeats, the expected count is the chance of being drawn at least once in that many tries.
        let expected = |&class: &i64| match classes.probability(class) {
            chance if tries == wanted => chance * wanted as f32,
            chance => -(tries as f32 * (-chance).ln_1p()).exp_m1(),
        };
        let given_counts = Tensor::from_vec(given.shape(), given.as_slice()?.iter().map(expected).collect())?;
        let sampled_counts = Tensor::vector(sampled.iter().map(expected).collect());
        classes.observe(given.as_slice()?)?;
        Ok(smallvec![Tensor::vector(sampled), given_counts, sampled_counts])
    }
}

struct Uniform(usize);

impl Classes for Uniform {
    fn count(&self) -> usize {
        self.0
    }

    fn draw(&self, sampler: &mut Sampler) -> i64 {
        below_u64(sampler, self.0 as u64) as i64
    }

    fn probability(&self, _: i64) -> f32 {
        (1.0 / self.0 as f64) as f32
    }
}

/// Zipf's law, for classes sorted by falling frequency.
struct LogUniform(usize);

impl Classes for LogUniform {
    fn count(&self) -> usize {
        self.0
    }

    fn draw(&self, sampler: &mut Sampler) -> i64 {
        ((sampler.next_f64() * (self.0 as f64).ln_1p()).exp() as i64 - 1) % self.0 as i64
    }

    fn probability(&self, class: i64) -> f32 {
        (((class as f64 + 2.0) / (class as f64 + 1.0)).ln() / (self.0 as f64).ln_1p()) as f32
    }
}

/// Each class weighs one more than the times it has been a true class.
struct Learned {
    /// A Fenwick tree: entry `i` holds the weight of the classes below `i`, as many as its lowest set bit says.
    tree: Vec<u32>,
    total: u32,
}

impl Learned {
    const MAX_TOTAL: u32 = i32::MAX as u32;

    fn new(cx: &Cpu) -> Result<Self> {
        let count = range_max(cx)?;
        ensure!(count < Self::MAX_TOTAL as usize, "range_max {count} is too large");
        let mut tree = vec_with_capacity(count + 1)?;
        tree.extend((0..=count as u32).map(|i| i & i.wrapping_neg()));
        Ok(Self { tree, total: count as u32 })
    }

    fn weight_below(&self, class: usize) -> u32 {
        std::iter::successors(Some(class), |&i| (i > 0).then(|| i & (i - 1))).map(|i| self.tree[i]).sum()
    }

    fn index(&self, class: i64) -> Option<usize> {
        usize::try_from(class).ok().filter(|&class| class < self.count())
    }
}

impl Classes for Learned {
    fn count(&self) -> usize {
        self.tree.len() - 1
    }

    fn draw(&self, sampler: &mut Sampler) -> i64 {
        let (mut point, mut class) = (below_u32(sampler, self.total), 0);
        for bit in (0..31).rev() {
            if let Some(&weight) = self.tree.get(class + (1 << bit)).filter(|&&weight| weight <= point) {
                (point, class) = (point - weight, class + (1 << bit));
            }
        }
        class as i64
    }

    fn probability(&self, class: i64) -> f32 {
        let weight = self.index(class).map_or(0, |class| self.weight_below(class + 1) - self.weight_below(class));
        weight as f32 / self.total as f32
    }

    fn observe(&mut self, classes: &[i64]) -> Result<()> {
        for &class in classes.iter().take((Self::MAX_TOTAL - self.total) as usize) {
            let mut i = 1 + self.index(class).ok_or_else(|| error!("class {class} is not in [0, {})", self.count()))?;
            while i < self.tree.len() {
                self.tree[i] += 1;
                i += i & i.wrapping_neg();
            }
            self.total += 1;
        }
        Ok(())
    }
}

/// Given weights, drawn by Walker's alias method.
struct Fixed {
    weights: Vec<f32>,
    total: f32,
    drawable: usize,
    /// For each class, the chance of keeping it and the class to give otherwise.
    aliases: Vec<(f32, usize)>,
}

impl Fixed {
    fn new(cx: &Cpu) -> Result<Self> {
        let (shards, shard) = (cx.attr::<usize>("num_shards")?, cx.attr::<usize>("shard")?);
        ensure!(shard < shards, "there is no shard {shard} among {shards}");
        let (distortion, range) = (cx.attr::<f32>("distortion")?, range_max(cx)?);
        let mut all = filled_vec(cx.attr("num_reserved_ids")?, 0.0)?;
        all.extend(Self::frequencies(cx)?.into_iter().map(|frequency| frequency.powf(distortion)));
        let weights: Vec<f32> = all.into_iter().skip(shard).step_by(shards).collect();
        ensure!(weights.len() == range, "range_max is {range}, but there are {} weights", weights.len());
        let total: f32 = weights.iter().sum();
        let valid = total > 0.0 && total.is_finite() && weights.iter().all(|&weight| weight >= 0.0);
        ensure!(valid, "the weights must not be negative and must have a positive sum, which is {total}");
        let drawable = weights.iter().filter(|&&weight| weight > 0.0).count();
        Ok(Self { aliases: Self::aliases(&weights), weights, total, drawable })
    }

    /// From the attribute, or from the last column of a CSV file.
    fn frequencies(cx: &Cpu) -> Result<Vec<f32>> {
        let (file, unigrams) = (cx.attr::<ByteString>("vocab_file")?, cx.attr::<Vec<f32>>("unigrams")?);
        ensure!(file.is_empty() != unigrams.is_empty(), "exactly one of vocab_file and unigrams must be given");
        if file.is_empty() {
            return Ok(unigrams);
        }
        let path = cx.host.readable_path(&file)?;
        let bytes = std::fs::read(&path).context(|| format!("cannot read {}", path.display()))?;
        let frequency = |line: &str| {
            let last = line.rsplit(',').next().unwrap_or(line).trim();
            last.parse().map_err(|_| error!("line '{line}' of {} does not end in a number", path.display()))
        };
        String::from_utf8_lossy(&bytes).lines().filter(|line| !line.is_empty()).map(frequency).collect()
    }

    fn aliases(weights: &[f32]) -> Vec<(f32, usize)> {
        let (count, total) = (weights.len(), weights.iter().copied().map(f64::from).sum::<f64>());
        let mut shares: Vec<f64> = weights.iter().map(|weight| f64::from(weight * count as f32) / total).collect();
        let (mut light, mut heavy): (Vec<_>, Vec<_>) = (0..count).partition(|&class| shares[class] < 1.0);
        let mut aliases: Vec<_> = (0..count).map(|class| (1.0, class)).collect();
        while let (Some(small), Some(large)) = (light.pop(), heavy.pop()) {
            aliases[small] = (shares[small] as f32, large);
            shares[large] -= 1.0 - shares[small];
            if shares[large] < 1.0 { light.push(large) } else { heavy.push(large) }
        }
        aliases
    }
}

impl Classes for Fixed {
    fn count(&self) -> usize {
        self.drawable
    }

    fn draw(&self, sampler: &mut Sampler) -> i64 {
        let (point, class) = (sampler.next_f32(), below_u32(sampler, self.aliases.len() as u32) as usize);
        let (kept, alias) = self.aliases[class];
        (if point < kept { class } else { alias }) as i64
    }

    fn probability(&self, class: i64) -> f32 {
        usize::try_from(class).ok().and_then(|class| self.weights.get(class)).map_or(0.0, |weight| weight / self.total)
    }
}
