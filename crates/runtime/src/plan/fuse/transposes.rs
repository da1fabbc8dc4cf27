//! Has matrix products read the input of a `Transpose` themselves, with the flag for that side flipped.
//!
//! A check of the rank takes the place of the `Transpose`. It copies nothing, and reads a variable at the same time.

use std::collections::BTreeSet;
use std::sync::Arc;

use tensorferry_graph::{Node, PartialShape};
use tensorferry_ops::fused::Role;
use tensorferry_tensor::DType;

use super::{Usage, survey};
use crate::functions::Functions;
use crate::kernels::Kernel;
use crate::plan::program::{Program, Source};

pub(crate) fn fold(program: &mut Program, functions: &Functions) {
    let usage = survey(program);
    for transpose in 0..usage.len() {
        if usage[transpose].role == Some(Role::Transpose) && !usage[transpose].exposed {
            fold_one(program, &usage, transpose, functions);
        }
    }
}

/// Changes nothing unless all the readers are products.
fn fold_one(program: &mut Program, usage: &[Usage], transpose: usize, functions: &Functions) -> Option<()> {
    let (input, order) = (program.tasks[transpose].inputs[0], order_of(program, transpose)?);
    let (rank, result) = (order.len() as i64, Source::Output { task: transpose, port: 0 });
    (rank >= 2 && order.into_iter().eq((0..rank - 2).chain([rank - 1, rank - 2]))).then_some(())?;
    let kernel_for = |node: Node| functions.instantiate(&node).and_then(|op| Kernel::new(node, op)).ok().map(Arc::new);
    let flipped = |&product: &usize| {
        let flags = match usage[product].role? {
            Role::MatMul => ["transpose_a", "transpose_b"],
            Role::BatchMatMul => ["adj_x", "adj_y"],
            _ => return None,
        };
        let (task, mut node) = (&program.tasks[product], program.tasks[product].kernel.node.clone());
        for (flag, _) in flags.into_iter().zip(&task.inputs).filter(|&(_, &operand)| operand == result) {
            node = node.with(flag, !task.kernel.node.attr::<bool>(flag).ok()?);
        }
        Some((product, kernel_for(node)?))
    };
    let products: Vec<_> =
        BTreeSet::from_iter(&usage[transpose].readers).into_iter().map(flipped).collect::<Option<_>>()?;
    let check = Node::new(&program.tasks[transpose].kernel.node.name, "EnsureShape", [])
        .with("T", DType::F32)
        .with("shape", PartialShape(Some(vec![None; rank as usize])));
    let check = kernel_for(check)?;

    // After another `Transpose` there is nothing to check, and attention can then take that one in.
    let is_checked = input.task().is_some_and(|before| {
        usage[before].role == Some(Role::Transpose)
            && order_of(program, before).is_some_and(|own| own.len() as i64 == rank)
    });
    let task = &mut program.tasks[transpose];
    (task.kernel, task.inputs) = (check, vec![input]);
    let control = task.control.clone();
    for (product, kernel) in products {
        let task = &mut program.tasks[product];
        task.kernel = kernel;
        if is_checked {
            task.inputs.iter_mut().filter(|operand| **operand == result).for_each(|operand| *operand = input);
            task.control.extend(&control);
            task.control.sort_unstable();
            task.control.dedup();
        }
    }
    Some(())
}

fn order_of(program: &Program, transpose: usize) -> Option<Vec<i64>> {
    let [_, Source::Constant(order)] = program.tasks[transpose].inputs[..] else { return None };
    Some(&program.constants[order]).filter(|order| order.rank() == 1)?.to_i64s().ok()
}
