//! contrib's fused recurrent ops, spelled out so that they are lifted like any other cell.

use tensorferry_graph::Node;
use tensorferry_ops::Fact;
use tensorferry_tensor::{DType, Result, bail, error};

use super::Builder;
use super::loops::close_loop;
use crate::net::{Kind, Net, Val};

impl Builder<'_> {
    pub(super) fn block_op(&mut self, node: &Node, inputs: &[Val]) -> Result<Vec<Val>> {
        match node.op() {
            "GRUBlockCell" => gru_step(&mut self.net, inputs),
            "LSTMBlockCell" => lstm_step(&mut self.net, node, inputs),
            _ => self.block_lstm(node, inputs),
        }
    }

    /// Runs every step, where the op stops at the longest length and leaves zeros: its callers mask those steps.
    fn block_lstm(&mut self, node: &Node, inputs: &[Val]) -> Result<Vec<Val>> {
        let &[_, sequence, c, h, ref weights @ ..] = inputs else { bail!("it has too few inputs") };
        let zero = self.net.add_int(0);
        let shape = self.net.add_op("Shape", &[sequence], &[])?;
        let steps = self.net.add_op("GatherV2", &[shape, zero, zero], &[])?;
        let fact = Fact::unknown(self.net.dtype(c));
        let no_rows = self.net.value(Kind::NoRows, vec![steps], fact.clone());
        let initial = [zero, c, h, no_rows, no_rows];
        let (scope, current) = self.open_loop(&initial);
        let net = &mut self.net;
        let x = net.add_op("GatherV2", &[sequence, current[0], zero], &[])?;
        let step = lstm_step(net, node, &[&[x, current[1], current[2]], weights].concat())?;
        let (one, condition) = (net.add_int(1), net.add_op("Less", &[current[0], steps], &[])?);
        let mut write = |rows, row| net.value(Kind::SetRow, vec![rows, current[0], row], fact.clone());
        let (all_c, all_h) = (write(current[3], step[1]), write(current[4], step[6]));
        let next = [net.add_op("Add", &[current[0], one], &[])?, step[1], step[6], all_c, all_h];
        let results = close_loop(net, scope, condition, [&initial, &current, &next])?;
        let gates = error!(Unimplemented, "cannot convert a use of the gates of '{}'", net.place.name);
        let mut outputs = vec![net.value(Kind::Unsupported(gates), Vec::new(), fact); 7];
        (outputs[1], outputs[6]) = (results[3], results[4]);
        Ok(outputs)
    }
}

/// `concat(x, h) @ kernel + bias`, split into equal parts.
fn gates(net: &mut Net, [x, h, kernel, bias]: [Val; 4], count: usize) -> Result<Vec<Val>> {
    let axis = net.add_int(1);
    let joined = net.add_op("ConcatV2", &[x, h, axis], &[])?;
    let product = net.add_op("MatMul", &[joined, kernel], &[])?;
    let sum = net.add_op("Add", &[product, bias], &[])?;
    if count == 1 { Ok(vec![sum]) } else { net.add_ops("Split", &[axis, sum], &[("num_split", count.into())]) }
}

fn lstm_step(net: &mut Net, node: &Node, inputs: &[Val]) -> Result<Vec<Val>> {
    let &[x, c, h, kernel, peep_i, peep_f, peep_o, bias] = inputs else { bail!("it needs eight inputs") };
    let (dtype, peeps): (DType, bool) = (node.attr("T")?, node.attr("use_peephole")?);
    let gate = |net: &mut Net, mut sum: Val, cell: Val, peephole: Val| {
        if peeps {
            let seen = net.add_op("Mul", &[cell, peephole], &[])?;
            sum = net.add_op("Add", &[sum, seen], &[])?;
        }
        net.add_op("Sigmoid", &[sum], &[])
    };
    let parts = gates(net, [x, h, kernel, bias], 4)?;
    let forget_bias = net.add_number(node.attr::<f32>("forget_bias")?.into(), dtype)?;
    let forget = net.add_op("Add", &[parts[2], forget_bias], &[])?;
    let (input, forget) = (gate(net, parts[0], c, peep_i)?, gate(net, forget, c, peep_f)?);
    let candidate = net.add_op("Tanh", &[parts[1]], &[])?;
    let (kept, added) = (net.add_op("Mul", &[c, forget], &[])?, net.add_op("Mul", &[input, candidate], &[])?);
    let mut c = net.add_op("Add", &[kept, added], &[])?;
    let clip = f64::from(node.attr::<f32>("cell_clip")?);
    if clip > 0.0 {
        let (low, high) = (net.add_number(-clip, dtype)?, net.add_number(clip, dtype)?);
        c = net.add_op("ClipByValue", &[c, low, high], &[])?;
    }
    let (output, squashed) = (gate(net, parts[3], c, peep_o)?, net.add_op("Tanh", &[c], &[])?);
    Ok(vec![input, c, forget, output, candidate, squashed, net.add_op("Mul", &[squashed, output], &[])?])
}

fn gru_step(net: &mut Net, inputs: &[Val]) -> Result<Vec<Val>> {
    let &[x, h, gate_kernel, kernel, gate_bias, bias] = inputs else { bail!("it needs six inputs") };
    let parts = gates(net, [x, h, gate_kernel, gate_bias], 2)?;
    let (reset, update) = (net.add_op("Sigmoid", &[parts[0]], &[])?, net.add_op("Sigmoid", &[parts[1]], &[])?);
    let remembered = net.add_op("Mul", &[reset, h], &[])?;
    let sum = gates(net, [x, remembered, kernel, bias], 1)?;
    let candidate = net.add_op("Tanh", &sum, &[])?;
    let one = net.add_number(1.0, net.dtype(h))?;
    let rest = net.add_op("Sub", &[one, update], &[])?;
    let (kept, added) = (net.add_op("Mul", &[update, h], &[])?, net.add_op("Mul", &[rest, candidate], &[])?);
    Ok(vec![reset, update, candidate, net.add_op("Add", &[kept, added], &[])?])
}
