//! Where a Keras weight comes from: 1.x variables or constants, and how they are rearranged.

use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use serde_json::{Value, json};
use tensorferry_graph::NodeId;
use tensorferry_tensor::{DType, Result, Shape, Tensor};

use crate::net::apply;

/// A variable of the original, or a constant that stands for one. Its name identifies it.
#[derive(Clone)]
pub struct Source {
    pub name: String,
    pub value: Tensor,
    pub trainable: bool,
    /// Whether it is, or before freezing was, known to be a variable.
    pub is_variable: bool,
    /// The node that holds the value, if the check can give it another.
    pub node: Option<NodeId>,
}

impl Source {
    pub fn constant(name: &str, value: Tensor, node: Option<NodeId>, trainable: bool) -> Self {
        Self { name: name.to_owned(), value, trainable, is_variable: false, node }
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Other values for some sources, by name. The rest keep their own.
#[derive(Clone, Default)]
pub struct Values(pub HashMap<String, Tensor>);

impl Values {
    pub fn of(&self, source: &Source) -> Tensor {
        self.of_constant(&source.name, &source.value)
    }

    pub fn of_constant(&self, name: &str, own: &Tensor) -> Tensor {
        self.0.get(name).filter(|other| other.shape() == own.shape()).unwrap_or(own).clone()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Recipe {
    Source(Rc<Source>),
    Fill(DType, Shape, f64),
    Reshape(Box<Recipe>, Shape),
    Transpose(Box<Recipe>, Vec<usize>),
    Slice {
        of: Box<Recipe>,
        axis: usize,
        start: usize,
        end: usize,
    },
    Concat(Vec<Recipe>, usize),
    /// Row `i` is row `i / n` of part `i % n`: a table partitioned with the `mod` strategy.
    Interleave(Vec<Recipe>),
    Sum(Vec<Recipe>),
}

impl Recipe {
    pub fn shape(&self) -> Shape {
        let resized = |parts: &[Recipe], axis: usize| {
            let mut shape = parts[0].shape();
            shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
            shape
        };
        match self {
            Self::Source(source) => source.value.shape().clone(),
            Self::Fill(_, shape, _) | Self::Reshape(_, shape) => shape.clone(),
            Self::Transpose(of, order) => order.iter().map(|&axis| of.shape()[axis]).collect(),
            Self::Slice { of, axis, start, end } => {
                let mut shape = of.shape();
                shape[*axis] = end - start;
                shape
            }
            Self::Concat(parts, axis) => resized(parts, *axis),
            Self::Interleave(parts) => resized(parts, 0),
            Self::Sum(terms) => terms[0].shape(),
        }
    }

    pub fn reshape(self, shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        match self {
            Self::Reshape(of, _) => of.reshape(shape),
            same if same.shape() == shape => same,
            other => Self::Reshape(Box::new(other), shape),
        }
    }

    pub fn transpose(self, order: Vec<usize>) -> Self {
        match self {
            Self::Transpose(of, first) => of.transpose(order.iter().map(|&axis| first[axis]).collect()),
            same if order.iter().copied().eq(0..order.len()) => same,
            other => Self::Transpose(Box::new(other), order),
        }
    }

    pub fn slice(self, axis: usize, start: usize, end: usize) -> Self {
        match self {
            whole if start == 0 && end == whole.shape()[axis] => whole,
            Self::Slice { of, axis: same, start: skipped, .. } if same == axis => {
                of.slice(axis, skipped + start, skipped + end)
            }
            Self::Fill(dtype, mut shape, number) => {
                shape[axis] = end - start;
                Self::Fill(dtype, shape, number)
            }
            other => Self::Slice { of: Box::new(other), axis, start, end },
        }
    }

    /// Neighbouring slices of one weight are joined again.
    pub fn concat(parts: Vec<Recipe>, axis: usize) -> Self {
        let mut joined: Vec<Recipe> = Vec::new();
        for part in parts {
            match (joined.last(), &part) {
                (
                    Some(Self::Slice { of, axis: a, start, end }),
                    Self::Slice { of: same, axis: b, start: from, end: to },
                ) if of == same && [*a, *b] == [axis; 2] && end == from => {
                    let longer = of.as_ref().clone().slice(axis, *start, *to);
                    joined.pop();
                    joined.push(longer);
                }
                _ => joined.push(part),
            }
        }
        if joined.len() == 1 { joined.swap_remove(0) } else { Self::Concat(joined, axis) }
    }

    fn parts(&self) -> &[Recipe] {
        match self {
            Self::Source(_) | Self::Fill(..) => &[],
            Self::Reshape(of, _) | Self::Transpose(of, _) | Self::Slice { of, .. } => std::slice::from_ref(of),
            Self::Concat(parts, _) | Self::Interleave(parts) | Self::Sum(parts) => parts,
        }
    }

    /// Each source once, in order of appearance.
    pub fn sources(&self) -> Vec<&Rc<Source>> {
        let mut sources: Vec<_> = if let Self::Source(source) = self { vec![source] } else { Vec::new() };
        for source in self.parts().iter().flat_map(Self::sources) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }

    pub fn dtype(&self) -> DType {
        match self {
            Self::Source(source) => source.value.dtype(),
            Self::Fill(dtype, ..) => *dtype,
            other => other.parts()[0].dtype(),
        }
    }

    pub fn is_trainable(&self) -> bool {
        self.sources().iter().any(|source| source.trainable)
    }

    pub fn value(&self, values: &Values) -> Result<Tensor> {
        let ints = |numbers: &[usize]| Tensor::vector(numbers.iter().map(|&number| number as i64).collect());
        let parts = self.parts().iter().map(|part| part.value(values)).collect::<Result<Vec<_>>>()?;
        let concat = |axis: usize| {
            apply("ConcatV2", &parts.iter().chain([&Tensor::scalar(axis as i32)]).collect::<Vec<_>>(), &[])
        };
        match self {
            Self::Source(source) => Ok(values.of(source)),
            Self::Fill(dtype, shape, number) => Tensor::from_f64s(*dtype, shape, &vec![*number; shape.elements()]),
            Self::Reshape(_, shape) => parts[0].clone().reshape(shape),
            Self::Transpose(_, order) => apply("Transpose", &[&parts[0], &ints(order)], &[]),
            Self::Slice { axis, start, .. } => {
                let mut begin = vec![0; parts[0].rank()];
                begin[*axis] = *start;
                apply("Slice", &[&parts[0], &ints(&begin), &ints(&self.shape())], &[])
            }
            Self::Concat(_, axis) => concat(*axis),
            Self::Interleave(_) => {
                let first_row = |part: usize| parts[..part].iter().map(|part| part.shape()[0]).sum::<usize>();
                let firsts: Vec<_> = (0..parts.len()).map(first_row).collect();
                let rows: Vec<_> =
                    (0..self.shape()[0]).map(|row| firsts[row % parts.len()] + row / parts.len()).collect();
                apply("GatherV2", &[&concat(0)?, &ints(&rows), &Tensor::scalar(0i32)], &[])
            }
            Self::Sum(_) => parts[1..].iter().try_fold(parts[0].clone(), |sum, term| apply("Add", &[&sum, term], &[])),
        }
    }

    /// As `variables.json` spells it: a source is its name, and anything else an object with an `op`.
    pub fn to_json(&self) -> Value {
        let parts: Vec<Value> = self.parts().iter().map(Self::to_json).collect();
        match self {
            Self::Source(source) => json!(source.name),
            Self::Fill(_, shape, number) => json!({"op": "fill", "shape": shape[..], "value": number}),
            Self::Reshape(_, shape) => json!({"op": "reshape", "shape": shape[..], "of": parts}),
            Self::Transpose(_, order) => json!({"op": "transpose", "axes": order, "of": parts}),
            Self::Slice { axis, start, end, .. } => {
                json!({"op": "slice", "axis": axis, "start": start, "end": end, "of": parts})
            }
            Self::Concat(_, axis) => json!({"op": "concatenate", "axis": axis, "of": parts}),
            Self::Interleave(_) => json!({"op": "interleave", "of": parts}),
            Self::Sum(_) => json!({"op": "add", "of": parts}),
        }
    }
}
