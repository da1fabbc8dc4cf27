//! Quantized ops that run their ordinary counterpart on the codes.

use std::sync::Arc;

use tensorferry_ops_api::infer_node;
use tensorferry_ops_api::prelude::*;

use super::arithmetic::{centred, operand_ranges};
use super::range::{Range, map};
use super::with_range;
use crate::cast::cast;

pub(super) fn register(r: &mut Registry) {
    let ordinary = Arc::new(r.clone());
    let mut add = |name, op, dtypes: fn(&[DType]) -> Vec<DType>, kernel| {
        let ordinary = ordinary.clone();
        r.add(name, move |node| {
            let dtypes = dtypes(&node.input_ports()?.iter().map(|port| port.dtype).collect::<Vec<_>>());
            let mut inner = Node::new(&node.name, op, []);
            inner.attrs = node.attrs.clone();
            inner.attrs.remove("T");
            let inner = inner.with_input_types(&dtypes)?;
            Ok(Layer { op: ordinary.instantiate(&inner)?, node: inner, dtypes, kernel })
        });
    };
    // Doubles hold these sums of products exactly; singles do not.
    add("QuantizedConv2D", "Conv2D", |_| vec![DType::F64; 2], Layer::product as Kernel);
    add("QuantizedMatMul", "MatMul", |_| vec![DType::F64; 2], Layer::product);
    add("QuantizedMaxPool", "MaxPool", |_| vec![DType::F64], Layer::pool);
    add("QuantizedAvgPool", "AvgPool", |_| vec![DType::F64], Layer::pool);
    add(
        "QuantizedReshape",
        "Reshape",
        |all| all[..2].to_vec(),
        |layer, cx| Range::of(cx, 0, 2)?.outputs(layer.run(cx, cx.inputs()[..2].to_vec())?),
    );
    let without_ranges = |all: &[DType]| all[..=all.len() / 3].to_vec();
    add("QuantizedConcat", "Concat", without_ranges, Layer::concat);
    add("QuantizedConcatV2", "ConcatV2", without_ranges, Layer::concat);
}

type Kernel = fn(&Layer, &Cpu) -> Result<Outputs>;

struct Layer {
    /// The ordinary op, which takes the leading inputs as `dtypes`.
    op: Box<dyn Op>,
    node: Node,
    dtypes: Vec<DType>,
    kernel: Kernel,
}

impl Layer {
    fn run(&self, cx: &Cpu, inputs: Vec<Tensor>) -> Result<Tensor> {
        let inputs = inputs.into_iter().zip(&self.dtypes).map(|(input, &dtype)| cast(input, dtype));
        Ok(self.op.cpu(&mut Cpu::new(&self.node, &mut inputs.collect::<Result<Vec<_>>>()?, cx.host))?.swap_remove(0))
    }

    fn product(&self, cx: &Cpu) -> Result<Outputs> {
        let [a, b] = operand_ranges(cx)?;
        let sums = self.run(cx, vec![centred(cx.input(0), a)?, centred(cx.input(1), b)?])?;
        Range::of_product(a, b)?.outputs(cast(sums, DType::I64)?)
    }

    /// A mean is rounded towards zero. The margin keeps a whole one from falling just short.
    fn pool(&self, cx: &Cpu) -> Result<Outputs> {
        let pooled = self.run(cx, vec![cx.input(0).clone()])?;
        Range::of(cx, 0, 1)?.outputs(map(&pooled, |mean: f64| (mean * (1.0 + 1e-12)) as i32)?)
    }

    /// Brings the parts to one range first, which holds zero and is symmetric for signed codes.
    fn concat(&self, cx: &Cpu) -> Result<Outputs> {
        let parts = cx.node.input_range("values")?;
        ensure!(!parts.is_empty(), "there is nothing to join");
        let dtype = cx.input(parts.start).dtype();
        let ends = cx.list("input_mins")?.iter().zip(cx.list("input_maxes")?);
        let ranges = ends.map(|(min, max)| Range::new(dtype, min.item()?, max.item()?)).collect::<Result<Vec<_>>>()?;
        let cover = |all: Range, part: &Range| Range { min: all.min.min(part.min), max: all.max.max(part.max), ..all };
        let mut common = ranges.iter().fold(Range { min: 0.0, ..ranges[0] }, cover);
        if common.lowest < 0 {
            common = Range { min: -common.reach(), max: common.reach(), ..common };
        }
        let mut inputs = cx.inputs()[..self.dtypes.len()].to_vec();
        for (part, range) in inputs[parts].iter_mut().zip(ranges).filter(|(_, range)| *range != common) {
            let (decode, encode) = (range.decoder(), common.encoder());
            *part = map(part, |code| encode(decode(code)))?;
        }
        common.outputs(self.run(cx, inputs)?)
    }
}

impl Op for Layer {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let retyped = |(fact, &dtype): (&Fact, &DType)| {
            let mut fact = if dtype.is_integer() { fact.clone() } else { fact.without_value() };
            fact.dtype = dtype;
            fact
        };
        let inputs: Vec<_> = cx.inputs().iter().zip(&self.dtypes).map(retyped).collect();
        with_range(cx, infer_node(&*self.op, &self.node, &inputs)?.swap_remove(0).shape)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        (self.kernel)(self, cx)
    }
}
