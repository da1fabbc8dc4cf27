use std::sync::atomic::{AtomicUsize, Ordering};

use tensorferry_ops::prelude::{Cpu, Op, Outputs, one};
use tensorferry_ops::{Sampler, testing};

use super::*;

/// Grows a random graph of scalars with duplicates, constants, branches, loops, random draws and counters.
struct Grower {
    net: Net,
    sampler: Sampler,
    flag: Output,
    counters: Vec<Output>,
}

impl Grower {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.sampler.below(choices.len())]
    }

    /// Adds tensors to `pool`, and returns the last. All are live together.
    fn grow(&mut self, mut pool: Vec<Output>, count: usize, depth: usize) -> Output {
        for _ in 0..count {
            let (a, b) = (self.pick(&pool), self.pick(&pool));
            let new = match self.sampler.below(if depth < 2 { 12 } else { 9 }) {
                0 => {
                    let value = self.pick(&[-1.0, 0.5, 2.0]);
                    let constant = self.net.float(value);
                    if depth > 0 { self.net.after(a, constant) } else { constant }
                }
                1 => self.net.op("Identity", &[a]),
                2 => {
                    let both = self.net.op("IdentityN", &[a, b]);
                    self.net.after(b, both).node.output(1)
                }
                3 => {
                    // Copies that are equal, or that differ only in an attribute.
                    let slopes = [0.5f32, self.pick(&[0.5, 0.25])];
                    let copies = slopes.map(|alpha| self.net.with("LeakyRelu", &[a], &[("alpha", alpha.into())]));
                    self.net.op("Add", &copies)
                }
                4 => self.count(a),
                5 => self.draw(a),
                6..=8 => {
                    let op = self.pick(&["Add", "Sub", "Minimum"]);
                    self.net.op(op, &[a, b])
                }
                9 | 10 => self.branch(a, b, depth),
                _ => self.repeat(a, b),
            };
            pool.push(new);
        }
        let (last, other) = (pool[pool.len() - 1], self.pick(&pool));
        self.net.op("Maximum", &[last, other])
    }

    /// `x`, after it has been added to a new variable.
    fn count(&mut self, x: Output) -> Output {
        let counter = self.net.variable("VariableV2");
        self.counters.push(counter);
        let (add, passed) = (self.net.op("AssignAdd", &[counter, x]), self.net.op("Identity", &[x]));
        self.net.after(add, passed)
    }

    /// `x` plus two draws that look like duplicates.
    fn draw(&mut self, x: Output) -> Output {
        let shape = self.net.op("Shape", &[x]);
        let mut draw =
            || self.net.with("RandomUniform", &[shape], &[("dtype", DType::F32.into()), ("seed", 3i64.into())]);
        let parts = [x, draw(), draw()];
        self.net.op("AddN", &parts)
    }

    fn branch(&mut self, a: Output, b: Output, depth: usize) -> Output {
        let (fixed, value) = (self.pick(&[true, false]), self.net.op("Less", &[a, b]));
        let choices = [self.net.constant(Tensor::scalar(fixed)), self.flag, value];
        let predicate = self.pick(&choices);
        let (a, b) = (self.net.switch(a, predicate), self.net.switch(b, predicate));
        let sides = [0, 1].map(|side| self.grow(vec![a[side], b[side]], 3, depth + 1));
        let merged = self.net.op("Merge", &sides);
        let index = self.net.with("Cast", &[merged.node.output(1)], &[("DstT", DType::F32.into())]);
        let marked = self.net.op("Add", &[merged, index]);
        self.pick(&[merged, marked])
    }

    /// Counts up from `tanh(a)` in steps of 1 to 2.
    fn repeat(&mut self, a: Output, b: Output) -> Output {
        let (start, limit, step) = (self.net.op("Tanh", &[a]), self.net.float(3.0), self.net.op("Sigmoid", &[b]));
        self.net.while_below([start, limit, step], |net, state, step| {
            let one = net.float(1.0);
            net.after(state, one);
            let step = net.op("Add", &[step, one]);
            net.op("Add", &[state, step])
        })
    }
}

#[test]
fn optimised_and_parallel_plans_agree_with_the_graph_as_written() {
    for seed in 0..100 {
        let mut net = Net::default();
        let (x, flag, start) = (net.placeholder("x", DType::F32), net.placeholder("flag", DType::Bool), net.float(1.5));
        let mut grower = Grower { net, sampler: testing::sampler(seed), flag, counters: Vec::new() };
        let fetches = [(); 3].map(|()| grower.grow(vec![x, start], 10, 0));
        let [written, others @ ..] = every_way().map(|options| {
            let session = grower.net.session_with(options);
            grower.counters.iter().for_each(|&counter| set(&session, counter, 0.0));
            let run = |(value, on): (f32, bool)| {
                floats(&session, &[(x, float(value)), (flag, Tensor::scalar(on))], &fetches, &[])
            };
            let mut values = [(0.75, true), (-2.0, false), (3.0, true)].map(run).concat();
            values.extend(grower.counters.iter().map(|&counter| get(&session, counter)));
            values
        });
        for other in others {
            let difference = testing::difference(&Tensor::vector(other), &Tensor::vector(written.clone()), 1e-5);
            assert_eq!(difference, None, "seed {seed}");
        }
    }
}

/// An identity that counts its runs.
struct Counted(Arc<AtomicUsize>);

impl Op for Counted {
    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        self.0.fetch_add(1, Ordering::Relaxed);
        one(cx.take(0))
    }
}

/// How often the graph's `Snapshot` nodes run in one run after planning.
fn snapshots_in_a_run(net: &Net, feeds: &[(Output, Tensor)], fetches: &[Output]) -> usize {
    let (mut registry, runs) = (tensorferry_ops::builtin(), Arc::new(AtomicUsize::new(0)));
    let counter = runs.clone();
    Arc::make_mut(&mut registry).add("Snapshot", move |_| Ok(Counted(counter.clone())));
    let session = net.session_with(SessionOptions { registry, ..Default::default() });
    session.run(feeds, fetches, &[]).unwrap();
    runs.store(0, Ordering::Relaxed);
    session.run(feeds, fetches, &[]).unwrap();
    runs.load(Ordering::Relaxed)
}

#[test]
fn constants_are_folded_and_duplicates_merged() {
    let mut net = Net::default();
    let (x, one, three, yes) =
        (net.placeholder("x", DType::F32), net.float(1.0), net.float(3.0), net.constant(Tensor::scalar(true)));
    let sides = net.switch(one, yes);
    let chosen = net.op("Merge", &sides);
    let folded = net.op("Snapshot", &[chosen]);
    let looped = net.while_below([x, three, one], |net, state, one| {
        let step = net.op("Snapshot", &[one]);
        net.op("Add", &[state, step])
    });
    let same = net.op("Identity", &[x]);
    let twice = [net.op("Snapshot", &[x]), net.op("Snapshot", &[same])];
    assert_eq!(snapshots_in_a_run(&net, &[(x, float(0.0))], &[folded, looped]), 0);
    assert_eq!(snapshots_in_a_run(&net, &[(x, float(0.0))], &twice), 1);
}

#[test]
fn a_fold_that_fails_or_would_be_huge_is_left_to_the_run() {
    let mut net = Net::default();
    let (flag, one) = (net.placeholder("flag", DType::Bool), net.float(1.0));
    let [off, on] = net.switch(one, flag);
    let guarded = [vec![1i32 << 12, 1 << 12], vec![-1]].map(|shape| {
        let shape = net.constant(Tensor::vector(shape));
        net.after(on, shape);
        net.op("Fill", &[shape, one])
    });
    let (merged, session) = (net.op("Merge", &[off, guarded[0], guarded[1]]), net.session());
    let run = || assert_eq!(floats(&session, &[(flag, Tensor::scalar(false))], &[merged], &[]), [1.0]);
    assert!(allocation_counter::measure(run).bytes_max < 1 << 20);
    assert_fails(session.run(&[(flag, Tensor::scalar(true))], &[guarded[1]], &[]), &["node 'Fill_1'"]);
}
