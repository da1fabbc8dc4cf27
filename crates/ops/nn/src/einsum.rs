//! `Einsum` on one or two operands, as a batched matrix product.

use std::collections::BTreeMap;

use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;

use crate::layout::{for_each_offset, read_strided};
use crate::matmul::product;
use crate::numbers::convert;

pub(crate) fn register(registry: &mut Registry) {
    registry.pure("Einsum", infer, einsum);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Letter(char),
    /// An axis of the ellipsis, counted from its end. These broadcast.
    Elided(usize),
}

/// The label of each axis of each operand, and of the output.
fn parse(equation: &str, ranks: &[usize]) -> Result<(Vec<Vec<Label>>, Vec<Label>)> {
    let (inputs, output) = equation.split_once("->").ok_or_else(|| error!("equation '{equation}' has no '->'"))?;
    let terms: Vec<_> = inputs.split(',').collect();
    let fits = terms.len() == ranks.len() && matches!(ranks.len(), 1 | 2);
    ensure!(fits, "equation '{equation}' must have one or two operands, and as many as the {} given", ranks.len());
    let letters = |text: &str| text.chars().filter(|&letter| letter != ' ').map(Label::Letter).collect::<Vec<_>>();
    let expand = |term: &str, elided: usize| match term.split_once("...") {
        Some((before, after)) => {
            [letters(before), (0..elided).rev().map(Label::Elided).collect(), letters(after)].concat()
        }
        None => letters(term),
    };
    let (mut operands, mut most_elided) = (Vec::new(), 0);
    for (term, &rank) in terms.into_iter().zip(ranks) {
        let elided = rank.saturating_sub(expand(term, 0).len());
        let labels = expand(term, elided);
        let valid = labels.len() == rank && !labels.contains(&Label::Letter('.'));
        ensure!(valid, "'{term}' in equation '{equation}' does not fit an operand of rank {rank}");
        most_elided = most_elided.max(elided);
        operands.push(labels);
    }
    ensure!(most_elided == 0 || output.contains("..."), "the output of '{equation}' lacks the ellipsis");
    let output = expand(output, most_elided);
    let known = output.iter().all(|label| operands.iter().flatten().any(|own| own == label));
    ensure!(known, "the output of '{equation}' has a label that no operand has");
    Ok((operands, output))
}

fn infer(cx: &mut Infer) -> Result<()> {
    let Some(shapes) = cx.inputs().iter().map(Fact::dims).collect::<Option<Vec<_>>>() else { return Ok(()) };
    let ranks: Vec<_> = shapes.iter().map(|dims| dims.len()).collect();
    let (operands, output) = parse(&cx.attr::<String>("equation")?, &ranks)?;
    let size = |label: &Label| {
        let axes = operands.iter().flatten().zip(shapes.iter().copied().flatten());
        let sizes = axes.filter(|(own, _)| *own == label).map(|(_, dim)| dim.clone());
        let combine = |a: Dim, b: Dim| if matches!(label, Label::Letter(_)) { a.merge(&b) } else { a.broadcast(&b) };
        sizes.reduce(combine).unwrap_or_else(Dim::unknown)
    };
    cx.set_shape(0, output.iter().map(size).collect::<Vec<_>>())
}

type Sizes = BTreeMap<Label, usize>;

struct Operand {
    tensor: Tensor,
    labels: Vec<Label>,
}

impl Operand {
    /// The (size, stride) of each label: a repeated one walks the diagonal, and an absent one stands still.
    fn axes(&self, labels: &[Label], sizes: &Sizes) -> Vec<(usize, usize)> {
        let (shape, strides) = (self.tensor.shape(), self.tensor.shape().strides());
        let stride =
            |label| (0..shape.rank()).filter(|&i| self.labels[i] == label && shape[i] > 1).map(|i| strides[i]).sum();
        labels.iter().map(|&label| (sizes[&label], stride(label))).collect()
    }

    /// The operand as a batch of matrices, with the labels of each of the three axes given.
    fn matrices(&self, groups: [&[Label]; 3], sizes: &Sizes) -> Result<Tensor> {
        let shape = groups.map(|group| group.iter().fold(1_usize, |len, label| len.saturating_mul(sizes[label])));
        read_strided(&self.tensor, &self.axes(&groups.concat(), sizes))?.reshape(shape)
    }

    fn one(dtype: DType) -> Result<Self> {
        let one = if dtype.is_complex() { Tensor::scalar(Complex64::new(1.0, 0.0)) } else { Tensor::scalar(1.0) };
        Ok(Self { tensor: convert(one, dtype)?, labels: Vec::new() })
    }

    /// Sums over the labels that are not among `kept`.
    fn reduce(self, pool: &Pool, kept: &[Label], sizes: &Sizes) -> Result<Self> {
        if self.labels.iter().all(|label| kept.contains(label)) {
            return Ok(self);
        }
        self.contract(pool, &Self::one(self.tensor.dtype())?, kept, sizes)
    }

    /// Multiplies, and sums over the labels that are not among `kept`.
    fn contract(&self, pool: &Pool, other: &Self, kept: &[Label], sizes: &Sizes) -> Result<Self> {
        let mut groups: [Vec<Label>; 4] = Default::default();
        for label in self.labels.iter().chain(&other.labels) {
            let group = match (kept.contains(label), self.labels.contains(label), other.labels.contains(label)) {
                (true, true, true) => 0,
                (true, true, false) => 1,
                (true, false, _) => 2,
                (false, ..) => 3,
            };
            if !groups[group].contains(label) {
                groups[group].push(*label);
            }
        }
        let [batch, rows, columns, summed] = &groups;
        let (a, b) = (self.matrices([batch, rows, summed], sizes)?, other.matrices([batch, summed, columns], sizes)?);
        let labels = groups[..3].concat();
        let shape: Shape = labels.iter().map(|label| sizes[label]).collect();
        Ok(Self { tensor: product(pool, [&a, &b], [false; 2], None)?.reshape(shape)?, labels })
    }
}

fn einsum(cx: &mut Cpu) -> Result<Outputs> {
    let (equation, pool): (String, _) = (cx.attr("equation")?, cx.pool());
    let (labels, output) = parse(&equation, &cx.inputs().iter().map(Tensor::rank).collect::<Vec<_>>())?;
    let mut sizes = Sizes::new();
    for (&label, &size) in labels.iter().flatten().zip(cx.inputs().iter().flat_map(|input| input.shape().iter())) {
        let known = sizes.entry(label).or_insert(size);
        let broadcasts = matches!(label, Label::Elided(_)) && (*known == 1 || size == 1);
        ensure!(*known == size || broadcasts, "in '{equation}', one label has both size {known} and size {size}");
        *known = if *known == 1 { size } else { *known };
    }
    let operand = |i: usize| {
        let kept = [&output[..], labels.get(1 - i).map_or(&[], |other| other)].concat();
        Operand { tensor: cx.input(i).clone(), labels: labels[i].clone() }.reduce(pool, &kept, &sizes)
    };
    let result =
        if labels.len() == 1 { operand(0)? } else { operand(0)?.contract(pool, &operand(1)?, &output, &sizes)? };

    let distinct: Vec<_> =
        (0..output.len()).filter(|&i| !output[..i].contains(&output[i])).map(|i| output[i]).collect();
    let values = read_strided(&result.tensor, &result.axes(&distinct, &sizes))?;
    if distinct.len() == output.len() {
        return one(values);
    }
    let shape: Shape = output.iter().map(|label| sizes[label]).collect();
    let mut inflated = Operand { tensor: Tensor::zeros(values.dtype(), shape)?, labels: output };
    let (diagonal, width) = (inflated.axes(&distinct, &sizes), values.dtype().size().unwrap_or(1));
    let (from, to, mut index) = (values.as_bytes()?, inflated.tensor.as_bytes_mut()?, 0);
    for_each_offset(&diagonal, 0, &mut |at| {
        to[at * width..][..width].copy_from_slice(&from[index * width..][..width]);
        index += 1;
    });
    one(inflated.tensor)
}
