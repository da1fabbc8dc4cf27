//! Embeddings: plain, partitioned, and tied to an output projection.

use tensorferry_graph::Dataflow;
use tensorferry_tensor::Tensor;

use super::Lift;
use super::region::regions;
use super::sharing::Restriction;
use crate::keras::{Layer, LayerKind};
use crate::net::{Eval, Mode, Net, Trial, Uses, Val};
use crate::weights::Recipe;

fn layer(table: Recipe) -> Layer {
    Layer::new(LayerKind::Embedding { reversible: false }, table.dtype()).with("embeddings", table)
}

/// The table and the ids of a gather of rows.
fn gathered(cx: &Lift, net: &Net, value: Val) -> Option<(Recipe, Val)> {
    let (node, &[table, ids, axis]) = net.op(value, "GatherV2")? else { return None };
    let table =
        net.recipe(table).filter(|table| table.dtype().is_float() && cx.is_free(table, Restriction::NoLayer))?;
    let is_rows = table.shape().rank() == 2 && net.axis(axis, 2)? == 0 && node.attr::<i64>("batch_dims").ok()? == 0;
    (is_rows && net[ids].varies && net.rank(ids) != Some(0)).then_some((table, ids))
}

pub fn lookup(cx: &mut Lift, net: &mut Net, _: &Uses, root: Val) -> Option<Val> {
    let (table, ids) = gathered(cx, net, root)?;
    Some(net.call(layer(table), Mode::Follow, vec![ids], root))
}

/// `x @ table.T`, where an embedding of the net owns the table.
pub fn reverse(net: &mut Net, root: Val, x: Val, kernel: &Recipe) -> Option<Val> {
    let tied = layer(kernel.clone().transpose(vec![1, 0]));
    let is_owned = net.nodes().any(|(id, _)| net.layer(id.into()).is_some_and(|own| **own == tied));
    is_owned.then(|| net.call(tied, Mode::Reverse, vec![x], root))
}

/// A look-up in a partitioned table sends each id to its part, and stitches the rows together again.
pub fn partitioned(cx: &mut Lift, net: &mut Net, _: &Uses, root: Val) -> Option<Val> {
    const ARITHMETIC: [&str; 8] = ["FloorMod", "FloorDiv", "Sub", "Add", "Maximum", "Less", "Select", "Cast"];
    let (_, inputs) = net.op(root, "DynamicStitch|ParallelDynamicStitch")?;
    let (positions, rows) = inputs.split_at(inputs.len() / 2);
    let (parts, local_ids): (Vec<Recipe>, Vec<Val>) =
        rows.iter().map(|&rows| gathered(cx, net, rows)).collect::<Option<_>>()?;
    let split = |values: &[Val]| {
        let ("DynamicPartition", &[data, part]) = net.producer(values[0]) else { return None };
        values.iter().copied().eq((0..values.len()).map(|index| values[0].node.output(index))).then_some((data, part))
    };
    let ((row, part), (_, same_part)) = (split(&local_ids)?, split(positions)?);
    let sizes: Vec<i64> = parts.iter().map(|part| part.shape()[0] as i64).collect();
    let (total, count) = (sizes.iter().sum::<i64>(), sizes.len() as i64);
    let (ids, _) = regions(net, row, &ARITHMETIC).pop().filter(|_| part == same_part)?;

    let all = Tensor::from_i64s(net.dtype(ids), [total as usize], &(0..total).collect::<Vec<_>>()).ok()?;
    let of_all =
        |value| Eval::new(net, &mut Trial::default(), false).with([(ids, all.clone())]).get(value).ok()?.to_i64s().ok();
    let places: Vec<(i64, i64)> = of_all(part)?.into_iter().zip(of_all(row)?).collect();
    let table =
        if places.iter().copied().eq((0..).zip(&sizes).flat_map(|(part, &size)| (0..size).map(move |row| (part, row))))
        {
            Recipe::concat(parts, 0)
        } else if places.iter().copied().eq((0..total).map(|id| (id % count, id / count))) {
            Recipe::Interleave(parts)
        } else {
            return cx.decline(net, root, "its table is partitioned in an unknown way");
        };
    let rows = net.call(layer(table), Mode::Follow, vec![ids], root);
    let length = net.dims(ids)?.first()?.clone();
    *net.node_mut(rows.node).facts[0].shape.as_mut()?.first_mut()? = length;
    Some(rows)
}

/// Ids need not be flattened for a look-up.
pub fn unflatten(_: &mut Lift, net: &mut Net, uses: &Uses, root: Val) -> Option<Val> {
    let ("Reshape", &[rows, _]) = net.producer(root) else { return None };
    let layer =
        net.layer(rows).filter(|layer| matches!(layer.kind, LayerKind::Embedding { .. }) && uses.is_single(rows))?;
    let ("Reshape", &[ids, _]) = net.producer(net[rows].inputs[0]) else { return None };
    let is_whole = net.dtype(ids).is_integer() && net.dims(root)?.split_last()?.1 == net.dims(ids)?;
    let layer = (**layer).clone();
    net.place = net[rows].place.clone();
    is_whole.then(|| net.call(layer, Mode::Follow, vec![ids], root))
}
