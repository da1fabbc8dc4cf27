//! Running single ops in the tests of the family crates. Whatever is wrong here panics.

use tensorferry_graph::{Attr, Node};
use tensorferry_tensor::{Complex32, Complex64, DType, Result, Shape, Tensor, dispatch};

use crate::{Builder, Dim, Fact, Grad, GradCx, Philox, Registry, Sampler, Value, evaluate, infer_node};

/// A registry to run ops from: `Ops::new(&[register]).op("Sum").attr("keep_dims", true).output([x, axes])`.
pub struct Ops(Registry);

impl Ops {
    pub fn new(families: &[fn(&mut Registry)]) -> Self {
        let mut registry = Registry::default();
        families.iter().for_each(|register| register(&mut registry));
        Self(registry)
    }

    pub fn registry(&self) -> &Registry {
        &self.0
    }

    pub fn op(&self, op: &str) -> Call<'_> {
        Call { ops: self, node: Node::new("test", op, []) }
    }
}

/// An op and its attributes. Those that the inputs determine need not be set.
#[derive(Clone)]
pub struct Call<'a> {
    ops: &'a Ops,
    node: Node,
}

impl Call<'_> {
    #[must_use]
    pub fn attr(self, name: &str, value: impl Into<Attr>) -> Self {
        Self { node: self.node.with(name, value), ..self }
    }

    /// The node for inputs of these dtypes.
    pub fn node(&self, dtypes: impl IntoIterator<Item = DType>) -> Result<Node> {
        self.node.clone().with_input_types(&dtypes.into_iter().collect::<Vec<_>>())
    }

    /// Runs the kernel, and checks the outputs against the signature and against the shape rule: once given only
    /// the inputs' shapes, and once given the integer inputs' values too.
    #[track_caller]
    pub fn run(&self, inputs: impl Into<Vec<Tensor>>) -> Result<Vec<Tensor>> {
        let inputs = inputs.into();
        let node = self.node(inputs.iter().map(Tensor::dtype))?;
        let instance = || self.ops.0.instantiate(&node);
        let outputs = evaluate(&*instance()?, &node, inputs.clone())?.into_vec();
        for with_integers in [false, true] {
            let fact = |input: &Tensor| match Fact::constant(input.clone()) {
                fact if with_integers && input.dtype().is_integer() => fact,
                fact => fact.without_value(),
            };
            let facts = infer_node(&*instance()?, &node, &inputs.iter().map(fact).collect::<Vec<_>>());
            let facts = facts.unwrap_or_else(|error| panic!("the shape rule of {node} failed: {error}"));
            assert_eq!(facts.len(), outputs.len(), "the count of outputs of {node}");
            for (fact, output) in facts.iter().zip(&outputs) {
                let agrees = fact.dtype == output.dtype() && fact.partial_shape().admits(output.shape());
                assert!(agrees, "{node} gives {output:?}, but its rule says {fact:?}");
            }
        }
        Ok(outputs)
    }

    /// The first output of a run that must succeed.
    #[track_caller]
    pub fn output(&self, inputs: impl Into<Vec<Tensor>>) -> Tensor {
        self.run(inputs).unwrap_or_else(|error| panic!("{} failed: {error}", self.node)).swap_remove(0)
    }

    /// Asserts that the run fails with a message that holds `text`.
    #[track_caller]
    pub fn fails(&self, inputs: impl Into<Vec<Tensor>>, text: &str) {
        match self.run(inputs) {
            Ok(outputs) => panic!("{} should fail with '{text}', but gave {outputs:?}", self.node),
            Err(error) => assert!(error.to_string().contains(text), "'{error}' lacks '{text}'"),
        }
    }

    /// What the shape rule says.
    #[track_caller]
    pub fn infer(&self, inputs: &[Fact]) -> Vec<Fact> {
        let node = self.node(inputs.iter().map(|fact| fact.dtype)).unwrap();
        infer_node(&*self.ops.0.instantiate(&node).unwrap(), &node, inputs).unwrap()
    }

    /// Compares the gradient of the first output with central differences, for each `float64` or
    /// `complex128` input. The registry must hold the ops that the rule uses.
    #[track_caller]
    pub fn check_gradient(&self, inputs: impl Into<Vec<Tensor>>) {
        const STEP: f64 = 1e-6;
        let inputs = inputs.into();
        let node = self.node(inputs.iter().map(Tensor::dtype)).unwrap();
        let outputs = self.run(inputs.clone()).unwrap();
        let cotangent = random(outputs[0].dtype(), outputs[0].shape(), 7);
        let weights = floats(&cotangent).unwrap();

        let mut eager = Eager { ops: self.ops, facts: Vec::new() };
        let mut grads = vec![Grad::None; outputs.len()];
        grads[0] = eager.constant(cotangent).into();
        let [xs, ys] = [&inputs, &outputs].map(|all| all.iter().map(|x| eager.constant(x.clone())).collect::<Vec<_>>());
        let cx = GradCx { node: &node, inputs: &xs, outputs: &ys, grads: &grads };
        let grads = self.ops.0.instantiate(&node).unwrap().grad(&mut eager, &cx).unwrap();
        assert_eq!(grads.len(), inputs.len(), "the count of gradients of {node}");

        for (index, input) in
            inputs.iter().enumerate().filter(|(_, input)| matches!(input.dtype(), DType::F64 | DType::C128))
        {
            let loss = |element: usize, shift: f64| -> f64 {
                let mut moved = inputs.clone();
                let mut parts = floats(input).unwrap();
                parts[element] += shift;
                moved[index] = tensor(input.dtype(), input.shape(), &parts);
                floats(&self.output(moved)).unwrap().iter().zip(&weights).map(|(y, weight)| y * weight).sum()
            };
            let slope = |element| (loss(element, STEP) - loss(element, -STEP)) / (2.0 * STEP);
            let slopes: Vec<_> = (0..floats(input).unwrap().len()).map(slope).collect();
            let numeric = tensor(input.dtype(), input.shape(), &slopes);
            let dense = (&mut eager as &mut dyn Builder).dense(grads[index], xs[index]).unwrap();
            if let Some(difference) = difference(&eager.value(dense), &numeric, 1e-5) {
                panic!("the gradient of input {index} of {node}: {difference}");
            }
        }
    }
}

/// A builder that computes each op at once.
struct Eager<'a> {
    ops: &'a Ops,
    facts: Vec<Fact>,
}

impl Eager<'_> {
    fn value(&self, value: Value) -> Tensor {
        self.fact(value).value.clone().unwrap()
    }
}

impl Builder for Eager<'_> {
    fn apply(&mut self, op: &str, inputs: &[Value], attrs: &[(&str, Attr)]) -> Result<Vec<Value>> {
        let call = attrs.iter().fold(self.ops.op(op), |call, (name, value)| call.attr(name, value.clone()));
        let outputs = call.run(inputs.iter().map(|&input| self.value(input)).collect::<Vec<_>>())?;
        Ok(outputs.into_iter().map(|output| self.constant(output)).collect())
    }

    fn constant(&mut self, value: Tensor) -> Value {
        self.facts.push(Fact::constant(value));
        Value(self.facts.len() - 1)
    }

    fn fact(&self, value: Value) -> &Fact {
        &self.facts[value.0]
    }
}

/// A tensor of any numeric dtype. A complex element takes two values.
#[track_caller]
pub fn tensor(dtype: DType, shape: impl Into<Shape>, values: &[f64]) -> Tensor {
    let complex = dispatch!(dtype, T in [complex] => {
        Ok(Tensor::vector(values.chunks(2).map(|parts| T::new(parts[0] as _, parts[1] as _)).collect()))
    });
    if let Ok(complex) = complex {
        return complex.reshape(shape).unwrap();
    }
    Tensor::from_f64s(dtype.representation(), shape, values).unwrap().reinterpret(dtype).unwrap()
}

#[track_caller]
pub fn f32s(shape: impl Into<Shape>, values: &[f32]) -> Tensor {
    Tensor::from_vec(shape, values.to_vec()).unwrap()
}

#[track_caller]
pub fn i32s(shape: impl Into<Shape>, values: &[i32]) -> Tensor {
    Tensor::from_vec(shape, values.to_vec()).unwrap()
}

#[track_caller]
pub fn i64s(shape: impl Into<Shape>, values: &[i64]) -> Tensor {
    Tensor::from_vec(shape, values.to_vec()).unwrap()
}

/// A seeded source of sizes and choices for property tests.
pub fn sampler(seed: i64) -> Sampler {
    Philox::seeded(seed, 1).into()
}

/// Seeded values: floats in `[-1, 1)`, integers in `[0, 100)`, or even odds for booleans.
#[track_caller]
pub fn random(dtype: DType, shape: impl Into<Shape>, seed: i64) -> Tensor {
    let (shape, mut sampler) = (shape.into(), sampler(seed));
    let draw = |_| match dtype {
        DType::Bool => sampler.below(2) as f64,
        _ if dtype.is_float() || dtype.is_complex() => sampler.next_f64() * 2.0 - 1.0,
        _ => sampler.below(100) as f64,
    };
    tensor(dtype, &shape, &(0..shape.elements() << u8::from(dtype.is_complex())).map(draw).collect::<Vec<_>>())
}

/// A fact whose negative sizes are new symbols.
pub fn shaped(dtype: DType, sizes: &[i64]) -> Fact {
    Fact::shaped(dtype, sizes.iter().map(|&size| Dim::from(usize::try_from(size).ok())).collect())
}

/// Asserts one dtype and shape, and `|actual - expected| <= tolerance * (1 + |expected|)` for floats and complex
/// numbers, with NaN and infinities in the same places. Other dtypes must be equal.
#[track_caller]
pub fn assert_close(actual: &Tensor, expected: &Tensor, tolerance: f64) {
    if let Some(difference) = difference(actual, expected, tolerance) {
        panic!("{difference}");
    }
}

/// Why [`assert_close`] would fail.
pub fn difference(actual: &Tensor, expected: &Tensor, tolerance: f64) -> Option<String> {
    let both = || format!("got {actual:?}, expected {expected:?}");
    let alike = (actual.dtype(), actual.shape()) == (expected.dtype(), expected.shape());
    let (true, Some(ours), Some(theirs)) = (alike, floats(actual), floats(expected)) else {
        return (actual != expected).then(both);
    };
    let close = |a: f64, b: f64| {
        a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= tolerance * (1.0 + b.abs()))
    };
    let at = ours.iter().zip(&theirs).position(|(&a, &b)| !close(a, b))?;
    Some(format!("number {at} is {}, not {}: {}", ours[at], theirs[at], both()))
}

fn floats(tensor: &Tensor) -> Option<Vec<f64>> {
    if tensor.dtype().is_float() {
        return tensor.to_f64s().ok();
    }
    match tensor.as_slice::<Complex32>() {
        Ok(values) => Some(values.iter().flat_map(|z| [z.re, z.im]).map(f64::from).collect()),
        Err(_) => Some(tensor.as_slice::<Complex64>().ok()?.iter().flat_map(|z| [z.re, z.im]).collect()),
    }
}
