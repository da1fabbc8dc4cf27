//! The cuDNN RNN ops, which hold all layers' weights in one flat variable.

use tensorferry_graph::Node;
use tensorferry_ops::{Fact, builtin, evaluate};
use tensorferry_tensor::{DType, Result, Tensor, bail, ensure, error};

use crate::keras::{Activation, Cell, Layer, LayerKind};
use crate::lift::{add_rnn, length_mask};
use crate::net::{Kind, Net, Val};
use crate::weights::Recipe;

pub fn import(net: &mut Net, node: &Node, inputs: &[Val]) -> Result<Vec<Val>> {
    let unsupported = |what: &str| error!(Unimplemented, "{what} is unsupported");
    let drops = node.attr::<f32>("dropout")? > 0.0 && node.attr("is_training")?;
    ensure!(
        !drops,
        Unimplemented,
        "dropout between its layers is unsupported: convert the graph that was built for inference"
    );
    ensure!(node.attr::<String>("input_mode")? == "linear_input", Unimplemented, "only linear_input is supported");
    ensure!(node.optional_attr::<i64>("num_proj")?.unwrap_or(0) == 0, Unimplemented, "a projection is unsupported");
    let is_time_major = node.optional_attr("time_major")?.unwrap_or(true);
    let in_layout = |net: &mut Net, x: Val| if is_time_major { net.add_swap(x) } else { Some(x) };
    let mut x = in_layout(net, inputs[0]).ok_or_else(|| unsupported("an input of unknown rank"))?;
    let cells = cells(net, node, x, inputs)?
        .ok_or_else(|| unsupported("a parameter buffer that is not one variable of known sizes"))?;

    let lengths = inputs.get(4).copied();
    let (zero, one) = (net.add_int(0), net.add_int(1));
    let shape = net.add_op("Shape", &[x], &[])?;
    let steps = net.add_op("GatherV2", &[shape, one, zero], &[])?;
    let mask = lengths.map(|lengths| length_mask(net, lengths, steps)).transpose()?;
    let reverse = |net: &mut Net, x: Val| match lengths {
        Some(lengths) => net.add_op("ReverseSequence", &[x, lengths], &[("seq_dim", 1i64.into())]),
        None => {
            let axes = net.add_ints([1]);
            net.add_op("ReverseV2", &[x, axes], &[])
        }
    };
    let (state_axis, directions) = (if is_time_major { zero } else { one }, directions(node)?);
    let mut finals = [Vec::new(), Vec::new()];
    let mut sides = Vec::new();
    for (position, cell) in cells.into_iter().enumerate() {
        let (is_backward, index) = (position % directions == 1, net.add_int(position as i64));
        let count = if matches!(cell.kind, LayerKind::Cell(Cell::Lstm { .. })) { 2 } else { 1 };
        let state = |&all: &Val| net.add_op("GatherV2", &[all, index, state_axis], &[]);
        let initial = inputs[1..=count].iter().map(state).collect::<Result<Vec<_>>>()?;
        let (sequence, units) = (if is_backward { reverse(net, x)? } else { x }, cell.weights[1].recipe.shape()[0]);
        let rnn = add_rnn(net, cell.into(), sequence, &initial, mask, units)
            .ok_or_else(|| unsupported("a constant initial state"))?;
        (0..count).for_each(|state| finals[state].push(rnn.output(1 + state)));
        sides.push(if is_backward { reverse(net, rnn.into())? } else { rnn.into() });
        if sides.len() == directions {
            let axis = net.add_int(2);
            x = net.add_op("ConcatV2", &[&std::mem::take(&mut sides)[..], &[axis]].concat(), &[])?;
        }
    }
    let mut outputs = vec![in_layout(net, x).ok_or_else(|| unsupported("an output of unknown rank"))?];
    for states in finals {
        outputs.push(match states.is_empty() {
            true => net.value(
                Kind::Unsupported(unsupported("the cell state of a cell that has none")),
                Vec::new(),
                Fact::unknown(net.dtype(x)),
            ),
            false => net.add_op("Pack", &states, &[("axis", i64::from(!is_time_major).into())])?,
        });
    }
    Ok(outputs)
}

fn directions(node: &Node) -> Result<usize> {
    Ok(if node.attr::<String>("direction")? == "bidirectional" { 2 } else { 1 })
}

/// A cell for each layer and direction. `None` if the sizes are unknown.
fn cells(net: &Net, node: &Node, x: Val, inputs: &[Val]) -> Result<Option<Vec<Layer>>> {
    let (activation, gate) = (Activation::Tanh, Activation::Sigmoid);
    let mode: String = node.attr("rnn_mode")?;
    // For each of Keras's gates, its position among cuDNN's.
    let (cell, order): (Cell, &[usize]) = match mode.as_str() {
        "lstm" => (Cell::Lstm { activation, gate }, &[0, 1, 2, 3]),
        "gru" => (Cell::Gru { activation, gate, reset_after: true }, &[1, 0, 2]),
        "rnn_tanh" => (Cell::Simple { activation }, &[0]),
        "rnn_relu" => (Cell::Simple { activation: Activation::Relu }, &[0]),
        other => bail!("unknown rnn_mode {other}"),
    };
    let states = net.fact(inputs[1]).dims_of_rank::<3>();
    let count = states[usize::from(!node.optional_attr("time_major")?.unwrap_or(true))].size();
    let (Some(params), Some(count), Some(units), Some(width)) =
        (net.recipe(inputs[3]), count, states[2].size(), net.width(x))
    else {
        return Ok(None);
    };
    // Taking a buffer of positions apart shows where each matrix and bias starts.
    let (total, per_cell) = (params.shape().elements(), 2 * order.len());
    let split = Node::new("", "CudnnRNNParamsToCanonical", [])
        .with("T", DType::F64)
        .with("num_params", count * per_cell)
        .with("rnn_mode", mode.as_str())
        .with("direction", node.attr::<String>("direction")?);
    let sizes = [count / directions(node)?, units, width].map(|size| Tensor::scalar(size as i32));
    let positions = Tensor::vector((0..total).map(|position| position as f64).collect());
    let parts = evaluate(&*builtin().instantiate(&split)?, &split, sizes.into_iter().chain([positions]).collect())?;
    let part = |positions: &Tensor| -> Result<Recipe> {
        let start = positions.as_slice::<f64>()?.first().copied().unwrap_or_default() as usize;
        let flat = params.clone().reshape([total]).slice(0, start, start + positions.len());
        Ok(if positions.rank() == 2 { flat.reshape(positions.shape()).transpose(vec![1, 0]) } else { flat })
    };
    let parts = parts.iter().map(part).collect::<Result<Vec<_>>>()?;
    let (matrices, biases) = parts.split_at(count * per_cell);
    let joined = |parts: &[Recipe], axis| Recipe::concat(order.iter().map(|&gate| parts[gate].clone()).collect(), axis);
    let layer = |(matrices, biases): (&[Recipe], &[Recipe])| {
        let both = [joined(biases, 0), joined(&biases[order.len()..], 0)];
        let bias = match cell {
            Cell::Gru { .. } => Recipe::concat(both.map(|row| row.reshape([1, 3 * units])).into(), 0),
            _ => Recipe::Sum(both.into()),
        };
        let layer = Layer::new(LayerKind::Cell(cell), params.dtype()).with("kernel", joined(matrices, 1));
        layer.with("recurrent_kernel", joined(&matrices[order.len()..], 1)).with("bias", bias)
    };
    Ok(Some(matrices.chunks(per_cell).zip(biases.chunks(per_cell)).map(layer).collect()))
}
