//! Reference and resource variables: making, reading and assigning them.

use std::sync::{Arc, OnceLock};

use tensorferry_ops_api::prelude::*;
use tensorferry_ops_api::{Reference, Variable};

use crate::arithmetic::{Sign, accumulate};
use crate::source::declared;

/// The `shared_name` with which 2.x asks for a new variable each time.
const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

pub(crate) fn register(r: &mut Registry) {
    r.add("Variable VariableV2 VarHandleOp", |node| {
        Ok(Handle { anonymous: node.attr::<String>("shared_name")? == ANONYMOUS, handle: OnceLock::new() })
    });
    r.add("ReadVariableOp _ReadVariablesOp", |node| {
        Ok(Read(node.output_ports()?.iter().map(|port| port.dtype).collect()))
    });
    r.add("Assign AssignVariableOp", |node| Ok(Assign { validate_shape: node.attr("validate_shape")? }));
    r.add("AssignAdd AssignAddVariableOp", |_| Ok(Accumulate(Sign::Plus)));
    r.add("AssignSub AssignSubVariableOp", |_| Ok(Accumulate(Sign::Minus)));
    r.with_effects("IsVariableInitialized VarIsInitializedOp", Effects::READS, shapes::scalar, |cx| {
        // A frozen or fed variable is a plain value.
        one(Tensor::scalar(
            cx.variable(0).map_or(!cx.input(0).dtype().is_opaque(), |variable| variable.is_initialized()),
        ))
    });
    r.with_effects("VariableShape", Effects::READS, variable_shape_rule, |cx| {
        let sizes = cx.variable(0)?.read()?.shape().to_signed();
        one(Tensor::from_i64s(cx.attr("out_type")?, [sizes.len()], &sizes)?)
    });
    r.with_effects("CountUpTo ResourceCountUpTo", Effects::WRITES, shapes::scalar, count_up_to);
    r.with_effects("TemporaryVariable", Effects::WRITES, declared, |cx| {
        let variable = new_variable(cx.node)?;
        variable.assign(Tensor::zeros(variable.dtype, cx.attr::<Shape>("shape")?)?)?;
        one(Tensor::resource(Arc::new(Reference(Arc::new(variable)))))
    });
    r.with_effects("DestroyTemporaryVariable", Effects::WRITES, shapes::like::<0>, |cx| {
        let variable = cx.variable(0)?;
        let value = variable.lock_for_writing().take();
        one(value.ok_or_else(|| variable.uninitialized())?)
    });
    r.with_effects("DestroyResourceOp", Effects::WRITES, shapes::unknown, |cx| {
        // Other resources go when their session does.
        if let Ok(variable) = cx.variable(0) {
            let existed = variable.lock_for_writing().take().is_some();
            ensure!(
                existed || cx.attr("ignore_lookup_error")?,
                NotFound,
                "variable '{}' does not exist",
                variable.name
            );
        }
        Ok(Outputs::new())
    });
}

fn new_variable(node: &Node) -> Result<Variable> {
    Ok(Variable::new(&node.name, node.attr("dtype")?, declared_shape(node)?))
}

/// The first version of the op wrote an unknown shape as that of a scalar.
fn declared_shape(node: &Node) -> Result<PartialShape> {
    let shape: PartialShape = node.attr("shape")?;
    Ok(if node.op() == "Variable" && shape.admits(&[]) { PartialShape::UNKNOWN } else { shape })
}

struct Handle {
    anonymous: bool,
    handle: OnceLock<Tensor>,
}

impl Op for Handle {
    fn effects(&self) -> Effects {
        Effects::READS
    }

    fn gives_fixed_handle(&self) -> bool {
        !self.anonymous
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let value = Fact::declared(cx.attr("dtype")?, &declared_shape(cx.node)?);
        if cx.node.op() == "VarHandleOp" {
            cx.outputs()[0].content = Some(Box::new(value));
            return cx.set_shape(0, Vec::new());
        }
        cx.outputs()[0] = value;
        Ok(())
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        if let Some(handle) = self.handle.get() {
            return one(handle.clone());
        }
        if self.anonymous {
            return one(Tensor::resource(Arc::new(new_variable(cx.node)?)));
        }
        let (variable, dtype) = (cx.shared_resource(|| new_variable(cx.node))?, cx.attr::<DType>("dtype")?);
        ensure!(
            variable.dtype == dtype,
            "it is {dtype}, but shares the {} variable '{}'",
            variable.dtype,
            variable.name
        );
        let handle = match cx.node.op() {
            "VarHandleOp" => Tensor::resource(variable),
            _ => Tensor::resource(Arc::new(Reference(variable))),
        };
        one(self.handle.get_or_init(|| handle).clone())
    }
}

struct Read(Vec<DType>);

impl Op for Read {
    fn effects(&self) -> Effects {
        Effects::READS
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        for (handle, output) in cx.inputs().iter().zip(cx.outputs()) {
            if let Some(content) = handle.content.as_ref().filter(|content| content.dtype == output.dtype) {
                *output = content.without_value();
            }
        }
        Ok(())
    }

    fn grad(&self, _: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        Ok(cx.grads.to_vec())
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        ensure!(self.0.len() == cx.inputs().len(), "it needs one dtype for each variable");
        let read = |(index, &dtype): (usize, &DType)| {
            let variable = cx.variable(index)?;
            ensure!(
                variable.dtype == dtype,
                "cannot read the {} variable '{}' as {dtype}",
                variable.dtype,
                variable.name
            );
            variable.read()
        };
        self.0.iter().enumerate().map(read).collect()
    }
}

/// The reference form of an assignment returns the reference; the resource form returns nothing.
fn assigned(cx: &mut Cpu) -> Result<Outputs> {
    if cx.input(0).handle::<Reference>().is_some() { one(cx.take(0)) } else { Ok(Outputs::new()) }
}

/// Freezing a graph turns a variable into a constant but keeps the ops that update it, such as the moving averages
/// of a batch norm. They compute the new value, and store it nowhere.
fn is_frozen(cx: &Cpu) -> bool {
    cx.input(0).dtype() != DType::Resource
}

fn assigned_shape(cx: &mut Infer) -> Result<()> {
    let shape = cx.input(1).shape.clone();
    cx.outputs().iter_mut().for_each(|output| output.shape.clone_from(&shape));
    Ok(())
}

struct Assign {
    validate_shape: bool,
}

impl Op for Assign {
    fn effects(&self) -> Effects {
        Effects::WRITES
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        assigned_shape(cx)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let value = cx.take(1);
        if is_frozen(cx) {
            return one(value);
        }
        let variable = cx.variable(0)?;
        if self.validate_shape {
            let shape = variable.read().map_or_else(|_| variable.shape.clone(), |old| old.shape().into());
            let (name, given) = (&variable.name, value.shape());
            ensure!(shape.admits(given), "variable '{name}' has shape {shape}, but the value has shape {given}");
        }
        variable.assign(value)?;
        assigned(cx)
    }
}

struct Accumulate(Sign);

impl Op for Accumulate {
    fn effects(&self) -> Effects {
        Effects::WRITES
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        assigned_shape(cx)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        if is_frozen(cx) {
            let mut value = cx.take(0);
            accumulate(cx.pool(), &mut value, self.0, cx.input(1))?;
            return one(value);
        }
        cx.variable(0)?.update(|value| accumulate(cx.pool(), value, self.0, cx.input(1)))?;
        assigned(cx)
    }
}

fn variable_shape_rule(cx: &mut Infer) -> Result<()> {
    match cx.input(0).content.as_ref().and_then(|content| content.dims()) {
        Some(dims) => cx.set_elements(0, [dims.len()], dims.to_vec()),
        None => cx.set_shape(0, vec![Dim::unknown()]),
    }
}

fn count_up_to(cx: &mut Cpu) -> Result<Outputs> {
    let limit: i64 = cx.attr("limit")?;
    one(cx.variable(0)?.update(|value| {
        ensure!(value.rank() == 0, "the counter must be a scalar, but has shape {}", value.shape());
        let count = value.to_i64()?;
        ensure!(count < limit, OutOfRange, "the counter has reached its limit of {limit}");
        Ok(std::mem::replace(value, Tensor::from_i64s(value.dtype(), [], &[count + 1])?))
    })?)
}
