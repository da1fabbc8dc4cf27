//! Control flow over library functions: calls, `If`, `Case`, `While` and `For`.

use std::sync::{Arc, OnceLock};

use tensorferry_ops_api::Callable;
use tensorferry_ops_api::prelude::*;

use crate::elements::scalar_int;
use crate::source::take_inputs;

pub(crate) fn register(r: &mut Registry) {
    r.add("PartitionedCall StatefulPartitionedCall", |node| Functional::new(node, vec![node.attr("f")?], call::<0>));
    // Devices are ignored, so the first input, which names one, is too.
    r.add("RemoteCall", |node| Functional::new(node, vec![node.attr("f")?], call::<1>));
    // The session builds the gradient function of `f` when it is asked for one of this name.
    r.add("SymbolicGradient", |node| {
        Functional::new(node, vec![FuncRef { name: node.op().into(), attrs: node.attrs.clone() }], call::<0>)
    });
    r.add("If StatelessIf _If", |node| {
        Functional::new(node, vec![node.attr("else_branch")?, node.attr("then_branch")?], |functions, cx| {
            call::<1>(&functions[usize::from(truth(cx.input(0))?)..], cx)
        })
    });
    r.add("Case StatelessCase", |node| {
        Functional::new(node, node.attr("branches")?, |branches, cx| {
            let index = usize::try_from(scalar_int(cx.input(0), "the branch index")?).unwrap_or(usize::MAX);
            let branch = branches.get(index).or(branches.last()).ok_or_else(|| error!("it has no branches"))?;
            call::<1>(std::slice::from_ref(branch), cx)
        })
    });
    r.add("While StatelessWhile _While", |node| {
        Functional::new(node, vec![node.attr("cond")?, node.attr("body")?], while_loop)
    });
    r.add("For", |node| Functional::new(node, vec![node.attr("body")?], for_loop));
    r.pure("ToBool", shapes::scalar, |cx| one(Tensor::scalar(truth(cx.input(0))?)));
}

/// The outputs have the shapes of the `output_shapes` attribute, if the node has one for each.
pub(crate) fn declared_outputs(cx: &mut Infer) -> Result<()> {
    let shapes: Vec<PartialShape> = cx.node.optional_attr("output_shapes")?.unwrap_or_default();
    if shapes.len() == cx.outputs().len() {
        cx.outputs().iter_mut().zip(&shapes).for_each(|(output, shape)| *output = Fact::declared(output.dtype, shape));
    }
    Ok(())
}

/// A scalar is true unless it is zero or an empty string; any other tensor, unless it has no elements.
fn truth(value: &Tensor) -> Result<bool> {
    match value.dtype() {
        _ if value.rank() > 0 => Ok(!value.is_empty()),
        DType::Bool => value.item(),
        DType::String => Ok(!value.item::<ByteString>()?.is_empty()),
        _ => Ok(value.to_f64()? != 0.0),
    }
}

/// A function that is planned when it is first called, so a branch that is never taken costs nothing.
struct Function {
    reference: FuncRef,
    planned: OnceLock<Result<Arc<dyn Callable>>>,
}

impl Function {
    fn run(&self, cx: &Cpu, args: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.planned
            .get_or_init(|| cx.host.function(&self.reference))
            .as_ref()
            .map_err(Error::clone)?
            .call(cx.host, args)
    }
}

type Kernel = fn(&[Function], &mut Cpu) -> Result<Vec<Tensor>>;

struct Functional {
    functions: Vec<Function>,
    dtypes: Vec<DType>,
    kernel: Kernel,
}

impl Functional {
    fn new(node: &Node, functions: Vec<FuncRef>, kernel: Kernel) -> Result<Self> {
        let functions =
            functions.into_iter().map(|reference| Function { reference, planned: OnceLock::new() }).collect();
        Ok(Self { functions, dtypes: node.output_ports()?.iter().map(|port| port.dtype).collect(), kernel })
    }
}

impl Op for Functional {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        declared_outputs(cx)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let results = (self.kernel)(&self.functions, cx)?;
        let dtypes = || results.iter().map(Tensor::dtype);
        // The gradient of a variable's handle has the variable's dtype, and an old handle is declared as a string.
        let fits = |(given, &wanted): (DType, &DType)| given == wanted || [given, wanted].contains(&DType::Resource);
        ensure!(
            results.len() == self.dtypes.len() && dtypes().zip(&self.dtypes).all(fits),
            "the function returned {:?}, but the node declares {:?}",
            dtypes().collect::<Vec<_>>(),
            self.dtypes
        );
        Ok(results.into())
    }
}

/// Calls the first function with the inputs from `FIRST` on.
fn call<const FIRST: usize>(functions: &[Function], cx: &mut Cpu) -> Result<Vec<Tensor>> {
    let args = take_inputs(cx, FIRST);
    functions[0].run(cx, args)
}

fn while_loop(functions: &[Function], cx: &mut Cpu) -> Result<Vec<Tensor>> {
    let (condition, body) = (&functions[0], &functions[1]);
    let mut state: Vec<_> = take_inputs(cx, 0);
    loop {
        let go_on = match &condition.run(cx, state.clone())?[..] {
            [verdict] => truth(verdict)?,
            results => bail!("the condition must return one value, but returned {}", results.len()),
        };
        if !go_on {
            return Ok(state);
        }
        state = body.run(cx, state)?;
    }
}

fn for_loop(functions: &[Function], cx: &mut Cpu) -> Result<Vec<Tensor>> {
    let [start, limit, delta] = cx.args();
    let (mut index, limit, delta) =
        (scalar_int(start, "start")?, scalar_int(limit, "limit")?, scalar_int(delta, "delta")?);
    ensure!(
        index == limit || (limit - index).signum() == delta.signum(),
        "steps of {delta} do not lead from {index} to {limit}"
    );
    let mut state: Vec<_> = take_inputs(cx, 3);
    while (limit - index) * delta.signum() > 0 {
        state.insert(0, Tensor::scalar(index as i32));
        state = functions[0].run(cx, state)?;
        index += delta;
    }
    Ok(state)
}
