//! Several ops run as one, for the planner.
//!
//! A group is made without knowing any shapes. At each run it takes its fast path as far as the shapes allow, and
//! runs the other members by their own kernels, which therefore also report all errors.

mod attention;
mod chain;
mod layer;

use std::sync::Arc;

use tensorferry_cpu::Activation;
use tensorferry_cpu::formula::{Function, RowFunction};
use tensorferry_ops_api::cannot_run;
use tensorferry_ops_api::prelude::*;

use self::attention::Attention;
use self::chain::Chain;
use self::layer::Layer;
use crate::layout::Layout;

/// A node with its op.
pub trait Part: Send + Sync {
    fn node(&self) -> &Node;
    fn op(&self) -> &dyn Op;
}

/// Where a member gets one of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// An input of the group.
    Input(usize),
    /// The result of an earlier member.
    Member(usize),
}

/// One op of a group. The group's only output is the result of its last member.
#[derive(Clone)]
pub struct Member {
    pub part: Arc<dyn Part>,
    pub operands: Vec<Operand>,
    /// Which output of its op is its result. Only a [`Role::Split`] has another than the first.
    pub output: usize,
}

/// What a `float32` node can be in a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Zero padding, which can open a layer whose product is a convolution.
    Padding,
    /// A concatenation, which can open a layer whose product is a `MatMul`.
    Join,
    /// Equal parts, any of which can open a chain.
    Split,
    Convolution,
    MatMul,
    /// Can be in attention.
    BatchMatMul,
    /// Can be in attention.
    Transpose,
    /// Batch norm with given statistics, which can follow a layer's product.
    Normalisation,
    /// Can follow a layer's product, or be in a chain.
    Affine,
    /// Can close a layer, or be in a chain.
    Activation,
    /// Can be in a chain.
    Elementwise,
    /// Can be in a chain, or in attention.
    Softmax,
    /// Keeps its axes, and can be in a chain, though not last.
    Reduction,
}

impl Role {
    pub fn of(node: &Node) -> Option<Self> {
        if node.optional_attr("T").ok()? != Some(DType::F32) || Layout::of(node).ok()? != Layout::ChannelsLast {
            return None;
        }
        Some(match node.op() {
            "Pad" => Self::Padding,
            "ConcatV2" => Self::Join,
            "Split" => Self::Split,
            "Conv2D" | "Conv3D" | "DepthwiseConv2dNative" => Self::Convolution,
            "MatMul" => Self::MatMul,
            "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" if !node.attr::<bool>("is_training").ok()? => {
                Self::Normalisation
            }
            "BatchMatMul" | "BatchMatMulV2" => Self::BatchMatMul,
            "Transpose" => Self::Transpose,
            "AddN" if node.attr::<i64>("N").ok()? > 2 => Self::Elementwise,
            "Pow" | "Select" | "SelectV2" => Self::Elementwise,
            _ => match function(node)? {
                Function::Add | Function::Sub | Function::Mul => Self::Affine,
                Function::Activation(_) => Self::Activation,
                Function::Row(RowFunction::Softmax) => Self::Softmax,
                Function::Row(_) => Self::Reduction,
                _ => Self::Elementwise,
            },
        })
    }
}

/// An op for a convolution or matrix product, perhaps of a padded or joined input, followed by a line of members that
/// each read the one before once and otherwise only inputs.
pub fn layer(members: Vec<Member>) -> Result<Box<dyn Op>> {
    Ok(Box::new(Layer::new(members)?))
}

/// An op for element-wise and row-wise members, each of which the last depends on.
pub fn chain(members: Vec<Member>) -> Box<dyn Op> {
    Box::new(Chain::new(members))
}

/// An op for two batched products around a softmax, with transposes, a scale and a mask, or an error for other members.
pub fn attention(members: Vec<Member>) -> Result<Box<dyn Op>> {
    Ok(Box::new(Attention::new(members).ok_or_else(|| error!("the members are not attention"))?))
}

fn function(node: &Node) -> Option<Function> {
    Some(match node.op() {
        "Relu" => Function::Activation(Activation::Relu),
        "Relu6" => Function::Activation(Activation::Relu6),
        "LeakyRelu" => Function::Activation(Activation::LeakyRelu(node.attr("alpha").ok()?)),
        "Sigmoid" => Function::Activation(Activation::Sigmoid),
        "Tanh" => Function::Activation(Activation::Tanh),
        "Abs" => Function::Abs,
        "Erf" => Function::Erf,
        "Exp" => Function::Exp,
        "Neg" => Function::Neg,
        "Reciprocal" => Function::Reciprocal,
        "Rsqrt" => Function::Rsqrt,
        "Sqrt" => Function::Sqrt,
        "Square" => Function::Square,
        "Add" | "AddV2" | "BiasAdd" | "BiasAddV1" => Function::Add,
        "AddN" if node.attr::<i64>("N").ok()? == 2 => Function::Add,
        "Sub" => Function::Sub,
        "Mul" => Function::Mul,
        "RealDiv" => Function::Div,
        "Maximum" => Function::Maximum,
        "Minimum" => Function::Minimum,
        "SquaredDifference" => Function::SquaredDifference,
        "ReluGrad" => Function::ReluGrad,
        "Relu6Grad" => Function::Relu6Grad,
        "LeakyReluGrad" => Function::LeakyReluGrad(node.attr("alpha").ok()?),
        "Softmax" => Function::Row(RowFunction::Softmax),
        "Sum" if node.attr("keep_dims").ok()? => Function::Row(RowFunction::Sum),
        "Mean" if node.attr("keep_dims").ok()? => Function::Row(RowFunction::Mean),
        "Max" if node.attr("keep_dims").ok()? => Function::Row(RowFunction::Max),
        "SigmoidGrad" => Function::SigmoidGrad,
        "TanhGrad" => Function::TanhGrad,
        _ => return None,
    })
}

/// Whether a binary op's own kernel accepts operands of these shapes, given that they broadcast.
fn accepts(node: &Node, a: &Shape, b: &Shape) -> bool {
    match node.op() {
        "BiasAdd" | "BiasAddV1" => a.rank() >= 2 && b[..] == a[a.rank() - 1..],
        op => !(op.ends_with("Grad") || op == "AddN") || a == b,
    }
}

/// Runs `members[index]` by its own kernel. `results` holds those of the members before it.
fn run_member(cx: &mut Cpu, members: &[Member], index: usize, results: &mut [Option<Tensor>]) -> Result<Tensor> {
    let (Member { part, operands, output }, mut args) = (&members[index], Vec::new());
    for (position, &operand) in operands.iter().enumerate() {
        let mut later =
            operands[position + 1..].iter().chain(members[index + 1..].iter().flat_map(|member| &member.operands));
        let is_last_use = !later.any(|&other| other == operand);
        args.extend(match operand {
            Operand::Input(input) => Some(if is_last_use { cx.take(input) } else { cx.input(input).clone() }),
            Operand::Member(member) if is_last_use => results[member].take(),
            Operand::Member(member) => results[member].clone(),
        });
    }
    let shapes: Vec<_> = args.iter().map(|arg| (arg.dtype(), arg.shape().clone())).collect();
    let outputs = part.op().cpu(&mut Cpu::new(part.node(), &mut args, cx.host));
    Ok(outputs.context(|| cannot_run(part.node(), &shapes))?.swap_remove(*output))
}

/// Runs the members from `first` on by their own kernels.
fn finish(cx: &mut Cpu, members: &[Member], first: usize, mut results: Vec<Option<Tensor>>) -> Result<Outputs> {
    for index in first..members.len() {
        results[index] = Some(run_member(cx, members, index, &mut results)?);
    }
    Ok(results.pop().flatten().into_iter().collect())
}
