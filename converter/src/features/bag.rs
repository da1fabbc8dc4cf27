//! `embedding_lookup_sparse` and its safe variant, which embedding columns and linear models are made of.
//!
//! Both become a look-up of padded ids, which later turns into an `Embedding`, followed by `Combine`.

use std::collections::HashMap;

use tensorferry_graph::{Dataflow, Node, NodeId, Pattern};
use tensorferry_ops::{Dim, Fact};
use tensorferry_tensor::{Result, Tensor, error};

use super::{Columns, Combiner, Feature};
use crate::net::{Kind, Net, Val};

/// The rows that each example's ids choose, and how they are reduced.
#[derive(Clone)]
pub(super) struct Bag {
    /// The rows of the distinct ids, and those ids.
    rows: Val,
    distinct: Val,
    /// A matrix in which absent ids are -1.
    ids: Val,
    weights: Option<Val>,
    combiner: Combiner,
    /// The op that gave an id to the examples that had none, and that id.
    filled: Option<(NodeId, i64)>,
}

/// A sparse tensor of ids and weights on its way back through the steps that cleaned it.
struct Flat {
    indices: Val,
    ids: Val,
    weights: Option<Val>,
}

impl Flat {
    /// Steps back over the filling of empty rows. Returns the op, the id that it filled in, and the dense shape.
    fn unfill(&mut self, net: &Net) -> Option<(NodeId, i64, Val)> {
        let fill = self.ids.node;
        let (_, &[indices, ids, shape, default]) = net.op(self.ids, "SparseFillEmptyRows")? else { return None };
        let weights = match self.weights.map(|weights| (weights.index, net.producer(weights))) {
            Some((1, ("SparseFillEmptyRows", &[same, weights, _, _]))) if same == indices => Some(weights),
            Some(_) => return None,
            None => None,
        };
        let default = net.constant(default)?.to_i64().ok()?;
        ([self.indices, self.ids] == [fill.output(0), fill.output(1)]).then(|| {
            *self = Self { indices, ids, weights };
            (fill, default, shape)
        })
    }

    /// Steps back over the removal of negative ids, or of weights that are not positive. Returns whether the latter.
    fn unprune(&mut self, net: &Net) -> Option<bool> {
        let selected = |value: Val| match net.producer(value) {
            ("GatherV2", &[all, chosen, axis]) if net.number(axis) == Some(0.0) => Some((all, chosen)),
            _ => None,
        };
        let (ids, chosen) = selected(self.ids)?;
        let before = |value: Val| selected(value).filter(|found| found.1 == chosen).map(|found| found.0);
        let indices = before(self.indices)?;
        let weights = match self.weights {
            Some(weights) => Some(before(weights)?),
            None => None,
        };
        let mut kept = Pattern::new("Reshape(Where(kept), shape)").matches(net, chosen).pop()?["kept"];
        if let ("LogicalAnd", &[test, always]) = net.producer(kept)
            && net.filler(always) == Some(1.0)
        {
            kept = test;
        }
        let is_by_weight = match net.producer(kept) {
            ("GreaterEqual", &[x, zero]) if x == ids && net.number(zero) == Some(0.0) => false,
            ("Greater", &[x, zero]) if Some(x) == weights && net.number(zero) == Some(0.0) => true,
            _ => return None,
        };
        *self = Self { indices, ids, weights };
        Some(is_by_weight)
    }
}

/// The indices of which the segment ids are `indices[:, 0]`.
fn indices_of(net: &Net, mut segments: Val) -> Option<Val> {
    if let ("Cast", &[inner]) = net.producer(segments) {
        segments = inner;
    }
    let (node, &[indices, begin, _, strides]) = net.op(segments, "StridedSlice")? else { return None };
    let masks = ["begin_mask", "end_mask", "shrink_axis_mask", "ellipsis_mask", "new_axis_mask"];
    let is_first_column = masks.map(|mask| node.attr::<i64>(mask).ok()) == [1, 1, 2, 0, 0].map(Some)
        && net.ints(begin)? == [0, 0]
        && net.ints(strides)? == [1, 1];
    is_first_column.then_some(indices)
}

/// Of `rows[positions] * column`: the rows, the positions, the column and the weights that it is a reshape of.
fn weighted_rows(net: &Net, product: Val) -> Option<[Val; 4]> {
    let pattern = Pattern::new("Mul(GatherV2(rows, positions, axis), column@Reshape|ExpandDims(weights, shape))");
    let found = pattern.matches(net, product).pop()?;
    (net.number(found["axis"])? == 0.0 && net.rank(found["column"])? == 2 && net.width(found["column"])? == 1)
        .then(|| ["rows", "positions", "column", "weights"].map(|name| found[name]))
}

impl Columns {
    pub(super) fn segment_reduction(&mut self, net: &mut Net, node: &Node, inputs: &[Val]) -> Option<Val> {
        let (rows, positions, weights) = match *inputs {
            [rows, positions, _] => (rows, positions, None),
            _ => weighted_rows(net, inputs[0]).map(|[rows, positions, _, weights]| (rows, positions, Some(weights)))?,
        };
        let (_, &[ids]) = net.op(positions, "Unique").filter(|_| positions.index == 1)? else { return None };
        let mut flat = Flat { indices: indices_of(net, *inputs.last()?)?, ids, weights };
        let filled = flat.unfill(net);
        let mut only_positive = false;
        while let Some(is_by_weight) = flat.unprune(net) {
            only_positive |= is_by_weight;
        }

        let entries = self.column(net, flat.indices, flat.ids, filled.map(|(_, _, shape)| shape))?;
        let absent = Tensor::from_i64s(net.dtype(flat.ids), [], &[-1]).ok()?;
        let ids = self.padded(net, &entries, absent).ok()?;
        let weights = match flat.weights {
            Some(weights) => Some(self.padded_weights(net, weights, only_positive)?),
            None => None,
        };
        let combiner = match node.op() {
            "SparseSegmentMean" => Combiner::Mean,
            "SparseSegmentSqrtN" => Combiner::SqrtN,
            _ => Combiner::Sum,
        };
        let filled = filled.map(|(fill, id, _)| (fill, id));
        let bag = Bag { rows, distinct: positions.node.output(0), ids, weights, combiner, filled };
        let result = self.reduce(net, bag, node, inputs)?;
        if weights.is_some() {
            self.weighted_sums.insert(result, [weighted_rows(net, inputs[0])?[2], inputs[1]]);
        }
        Some(result)
    }

    fn padded_weights(&mut self, net: &mut Net, weights: Val, only_positive: bool) -> Option<Val> {
        let zero = Tensor::zeros(net.dtype(weights), []).ok()?;
        let entries = self.trace(net, weights)?;
        let weights = self.padded(net, &entries, zero.clone()).ok()?;
        let zero = net.add_constant(zero);
        if only_positive { net.add_op("Maximum", &[weights, zero], &[]).ok() } else { Some(weights) }
    }

    /// A weighted sum, divided by the sum or the norm of its weights.
    pub(super) fn weighted_mean(&mut self, net: &mut Net, node: &Node, inputs: &[Val]) -> Option<Val> {
        let (&[column, segments], divisor) = (self.weighted_sums.get(&inputs[0])?, inputs[1]);
        let spellings = [
            (Combiner::Mean, "SegmentSum(column, segments)"),
            (Combiner::SqrtN, "Sqrt(SegmentSum(Square(column), segments))"),
            (Combiner::SqrtN, "Sqrt(SegmentSum(Pow(column, power), segments))"),
        ];
        let (combiner, _) = spellings.into_iter().find(|(_, formula)| {
            Pattern::new(formula).matches(&*net, divisor).iter().any(|found| {
                [found["column"], found["segments"]] == [column, segments]
                    && found.get("power").is_none_or(|power| net.number(power) == Some(2.0))
            })
        })?;
        let bag = Bag { combiner, ..self.bags.get(&inputs[0])?.clone() };
        self.reduce(net, bag, node, inputs)
    }

    /// The last step of the safe look-up, which undoes the filling of empty rows.
    pub(super) fn zero_empty_rows(
        &mut self,
        net: &mut Net,
        node: &Node,
        mut is_empty: Val,
        zeros: Val,
        result: Val,
    ) -> Option<Val> {
        let bag = self.bags.get(&result)?.clone();
        let is_by_row = node.op() == "Select" || net.rank(is_empty) == Some(2);
        while let Some((_, &[inner, _])) = net.op(is_empty, "Tile|Reshape|ExpandDims") {
            is_empty = inner;
        }
        (is_by_row && is_empty == bag.filled?.0.output(2) && net.filler(zeros)? == 0.0).then_some(())?;
        self.combine(net, &bag).ok()
    }

    /// The result of `node`, which is the bag's. It stays an op if filled rows have weights: no layer does that.
    fn reduce(&mut self, net: &mut Net, bag: Bag, node: &Node, inputs: &[Val]) -> Option<Val> {
        let result = match bag.filled {
            None => self.combine(net, &bag).ok()?,
            Some(_) if bag.weights.is_some() => net.add_node(node.clone(), inputs.to_vec()).ok()?[0],
            Some((_, id)) => {
                let dims = vec![net.dims(bag.ids)?.first()?.clone(), Dim::unknown()];
                let fact = Fact::shaped(net.dtype(bag.ids), dims);
                let ids = self.call(net, Feature::DefaultId(id), vec![bag.ids], fact);
                self.combine(net, &Bag { ids, ..bag.clone() }).ok()?
            }
        };
        self.bags.insert(result, bag);
        Some(result)
    }

    fn combine(&mut self, net: &mut Net, bag: &Bag) -> Result<Val> {
        let unknown = || error!("the shape of the rows is unknown");
        let width = net.width(bag.rows).filter(|_| net.rank(bag.rows) == Some(2)).ok_or_else(unknown)?;
        let batch = net.dims(bag.ids).and_then(<[Dim]>::first).ok_or_else(unknown)?.clone();
        let zero = net.add_number(0.0, net.dtype(bag.ids))?;
        // Each look-up has its own copy of this op, which keeps it next to its layer in `model.py`.
        let clamp = Node::new("", "Maximum", []).with("T", net.dtype(bag.ids));
        let ids = net.value(Kind::Op(clamp), vec![bag.ids, zero], net.fact(bag.ids).without_value());
        let rows = look_up(net, bag, ids, width)?;
        let fact = Fact::shaped(net.dtype(rows), vec![batch, width.into()]);
        let inputs = [rows, bag.ids].into_iter().chain(bag.weights).collect();
        Ok(self.call(net, Feature::Combine(bag.combiner), inputs, fact))
    }
}

/// Does to a matrix of ids what the original did to the distinct ones, be it a gather, a look-up in a partitioned
/// table, or one with a limit on the norm.
fn look_up(net: &mut Net, bag: &Bag, ids: Val, width: usize) -> Result<Val> {
    let first_axis = net.add_int(0);
    if let ("GatherV2", &[table, distinct, axis]) = net.producer(bag.rows)
        && distinct == bag.distinct
        && net.number(axis) == Some(0.0)
    {
        return net.add_op("GatherV2", &[table, ids, first_axis], &[]);
    }
    let (place, all) = (net.place.clone(), net.add_ints([-1]));
    let flat = net.add_op("Reshape", &[ids, all], &[])?;
    let first_new = net.len();
    let rows = net.substitute(bag.rows, &mut HashMap::from([(bag.distinct, flat)]))?;
    // These are the rows of other ids than the original's, so the check must not compare the two.
    (first_new..net.len()).for_each(|index| net.node_mut(NodeId::new(index)).origins.fill(None));
    net.place = place;
    let (leading, last) = (net.add_op("Shape", &[ids], &[])?, net.add_ints([width as i64]));
    let shape = net.add_op("ConcatV2", &[leading, last, first_axis], &[])?;
    net.add_op("Reshape", &[rows, shape], &[])
}
