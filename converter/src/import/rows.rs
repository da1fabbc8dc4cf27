//! TensorArrays and tensor lists, as the dense tensors whose rows they hold.
//!
//! A TensorArray's flow value stands for its content, so its handle is ignored.

use tensorferry_graph::{Dataflow, Node};
use tensorferry_ops::Fact;
use tensorferry_tensor::{DType, Result, bail, ensure};

use crate::net::{Kind, Net, Val};

pub fn import(net: &mut Net, node: &Node, inputs: &[Val]) -> Result<Vec<Val>> {
    let empty = |net: &mut Net, size, dtype: DType| net.value(Kind::NoRows, vec![size], Fact::unknown(dtype));
    let value = match (node.op(), inputs) {
        ("TensorArrayV3", &[size]) => return Ok(vec![empty(net, size, node.attr("dtype")?); 2]),
        ("TensorListReserve", &[_, size]) => empty(net, size, node.attr("element_dtype")?),
        ("TensorListFromTensor" | "TensorListStack", &[rows, _]) => rows,
        ("TensorArrayScatterV3", &[_, indices, rows, before]) => {
            let is_whole = matches!(net[before].kind, Kind::NoRows) && counts_up(net, indices);
            ensure!(is_whole, Unimplemented, "only a scatter that fills an empty TensorArray in order is supported");
            rows
        }
        ("TensorArrayGatherV3", &[_, indices, rows]) if selects_all(net, indices, rows) => rows,
        ("TensorArrayGatherV3" | "TensorArrayReadV3", &[_, indices, rows])
        | ("TensorListGetItem", &[rows, indices, _]) => {
            let axis = net.add_int(0);
            net.add_op("GatherV2", &[rows, indices, axis], &[])?
        }
        ("TensorArrayWriteV3", &[_, index, row, rows]) | ("TensorListSetItem", &[rows, index, row]) => {
            net.value(Kind::SetRow, vec![rows, index, row], Fact::unknown(net.dtype(row)))
        }
        ("TensorArraySizeV3", &[_, rows]) | ("TensorListLength", &[rows]) => match net[rows].kind {
            Kind::NoRows => net[rows].inputs[0],
            _ => {
                let (shape, first) = (net.add_op("Shape", &[rows], &[])?, net.add_int(0));
                net.add_op("GatherV2", &[shape, first, first], &[])?
            }
        },
        _ => bail!(Unimplemented, "only reading rows, and writing one in each round of a loop, are supported"),
    };
    Ok(vec![value])
}

/// Whether the indices are `0, 1, 2...`.
fn counts_up(net: &Net, indices: Val) -> bool {
    match net.producer(indices) {
        ("Range", &[start, _, step]) => net.number(start) == Some(0.0) && net.number(step) == Some(1.0),
        _ => net.ints(indices).is_some_and(|indices| indices.iter().copied().eq(0..indices.len() as i64)),
    }
}

fn selects_all(net: &Net, indices: Val, rows: Val) -> bool {
    let length = |value| net.dims(value).and_then(<[_]>::first);
    counts_up(net, indices) && length(rows).is_some() && length(indices) == length(rows)
}
