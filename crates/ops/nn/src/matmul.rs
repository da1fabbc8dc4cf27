//! Matrix products, single and batched.

use tensorferry_cpu::{Epilogue, Matrix, Packed, Pool};
use tensorferry_ops_api::prelude::*;

use crate::cache::Cache;
use crate::layout::for_each_offset;
use crate::lookahead::Lookahead;
use crate::numbers::{Real, cast, convert, dims_of, in_precision, overwrite};

pub(crate) fn register(registry: &mut Registry) {
    registry.add("MatMul SparseMatMul", |node| MatMul::new(node, ["transpose_a", "transpose_b"]));
    registry.add("BatchMatMul BatchMatMulV2 BatchMatMulV3", |node| MatMul::new(node, ["adj_x", "adj_y"]));
}

#[derive(Clone, Copy, PartialEq)]
enum Batches {
    None,
    Equal,
    Broadcast,
}

struct MatMul {
    batches: Batches,
    flag_names: [&'static str; 2],
    transposed: [bool; 2],
    dtype: DType,
    kept: Kept,
}

impl MatMul {
    fn new(node: &Node, flag_names: [&'static str; 2]) -> Result<Self> {
        let batches = match node.op() {
            "MatMul" | "SparseMatMul" => Batches::None,
            "BatchMatMul" => Batches::Equal,
            _ => Batches::Broadcast,
        };
        let transposed = [node.attr(flag_names[0])?, node.attr(flag_names[1])?];
        Ok(Self { batches, flag_names, transposed, dtype: node.output_ports()?[0].dtype, kept: Kept::default() })
    }

    /// The usual case, two `float32` matrices that fit, without the cost of a [`Plan`].
    fn of_plain_matrices(&self, cx: &Cpu) -> Option<Result<Tensor>> {
        let [a, b] = cx.args();
        let (&[a_rows, a_columns], &[b_rows, b_columns]) = (&a.shape()[..], &b.shape()[..]) else { return None };
        ([a.dtype(), b.dtype(), self.dtype] == [DType::F32; 3]).then_some(())?;
        let lhs = Matrix::new(a.as_slice().ok()?, a_rows, a_columns).transposed_if(self.transposed[0]);
        let [depth, columns] = if self.transposed[1] { [b_columns, b_rows] } else { [b_rows, b_columns] };
        let rhs = (b, [b_rows, b_columns], self.transposed[1]);
        let lhs_and_leading = (lhs, Some(a).filter(|_| !self.transposed[0]));
        let fill = |out: &mut [f32]| multiply(cx.pool(), lhs_and_leading, rhs, &self.kept, &Epilogue::default(), out);
        (lhs.columns() == depth).then(|| overwrite(DType::F32, [lhs.rows(), columns], fill))
    }
}

impl Op for MatMul {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        let dims = |index: usize| match self.batches {
            Batches::None => Some(cx.input(index).dims_of_rank::<2>().to_vec()),
            _ => cx.input(index).shape.clone().filter(|dims| dims.len() >= 2),
        };
        let (Some(a), Some(b)) = (dims(0), dims(1)) else { return Ok(()) };
        let ((a_batch, a), (b_batch, b)) = (a.split_at(a.len() - 2), b.split_at(b.len() - 2));
        let mut shape = match self.batches {
            Batches::Broadcast => shapes::broadcast_dims(a_batch, b_batch),
            _ => a_batch.iter().zip(b_batch).map(|(a, b)| a.merge(b)).collect(),
        };
        shape.extend([a[usize::from(self.transposed[0])].clone(), b[usize::from(!self.transposed[1])].clone()]);
        cx.set_shape(0, shape)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        let (dy, [mut x, mut y]) = (cx.dy(b, 0)?, [cx.inputs[0], cx.inputs[1]]);
        // The batched ops conjugate as they transpose, and `MatMul` does not.
        if self.dtype.is_complex() && self.batches == Batches::None {
            (x, y) = (b.op("Conj", [x])?, b.op("Conj", [y])?);
        }
        let [flip_x, flip_y] = self.transposed;
        let products = [
            if flip_x { ([y, dy], [flip_y, true]) } else { ([dy, y], [false, !flip_y]) },
            if flip_y { ([dy, x], [true, flip_x]) } else { ([x, dy], [!flip_x, false]) },
        ];
        let op = if cx.node.op() == "BatchMatMulV3" { "BatchMatMulV2" } else { cx.node.op() };
        let derive = |((operands, flags), &input): (([Value; 2], [bool; 2]), &Value)| {
            let attrs = [0, 1].map(|i| (self.flag_names[i], flags[i].into()));
            let product = b.op_with(op, &operands, &attrs)?;
            Ok(if self.batches == Batches::Broadcast { b.unbroadcast(product, input)? } else { product }.into())
        };
        products.into_iter().zip(cx.inputs).map(derive).collect()
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        if let Some(result) = self.of_plain_matrices(cx) {
            return one(result?);
        }
        let (mut a, mut b) = (convert(cx.take(0), self.dtype)?, convert(cx.take(1), self.dtype)?);
        match self.batches {
            Batches::None => _ = (dims_of::<2>(&a, "a")?, dims_of::<2>(&b, "b")?),
            Batches::Equal => {
                let equal =
                    a.rank() == b.rank() && a.shape().iter().zip(b.shape().iter()).rev().skip(2).all(|(a, b)| a == b);
                ensure!(equal, "shapes {} and {} must have the same batch sizes", a.shape(), b.shape());
            }
            Batches::Broadcast => {}
        }
        if self.dtype.is_complex() && self.batches != Batches::None {
            (a, b) = (conjugate_if(a, self.transposed[0])?, conjugate_if(b, self.transposed[1])?);
        }
        one(product(cx.pool(), [&a, &b], self.transposed, Some(&self.kept))?)
    }
}

fn conjugate_if(tensor: Tensor, conjugate: bool) -> Result<Tensor> {
    let (dtype, mut wide) = (tensor.dtype(), convert(tensor, DType::C128)?);
    if conjugate {
        wide.as_slice_mut::<Complex64>()?.iter_mut().for_each(|z| *z = z.conj());
    }
    convert(wide, dtype)
}

/// The sizes of a batch of products.
struct Plan {
    /// Of each operand's matrices as they are stored.
    stored: [[usize; 2]; 2],
    transposed: [bool; 2],
    /// Where each product's matrices start in the two operands.
    starts: Vec<[usize; 2]>,
    shape: Shape,
}

impl Plan {
    fn new(operands: [&Tensor; 2], transposed: [bool; 2]) -> Result<Self> {
        let [a, b] = operands.map(Tensor::shape);
        let (Some((a_batch, &a_matrix)), Some((b_batch, &b_matrix))) = (a.split_last_chunk(), b.split_last_chunk())
        else {
            bail!("the operands must have rank 2 or more, but have shapes {a} and {b}");
        };
        let oriented = |[rows, columns]: [usize; 2], flip| if flip { [columns, rows] } else { [rows, columns] };
        let ([rows, depth], [b_depth, columns]) =
            (oriented(a_matrix, transposed[0]), oriented(b_matrix, transposed[1]));
        ensure!(
            depth == b_depth,
            "cannot multiply shapes {a} and {b}, transposed {transposed:?}: {depth} is not {b_depth}"
        );
        let batch = Shape::from(a_batch).broadcast(&b_batch.into())?;
        let shape: Shape = batch.iter().copied().chain([rows, columns]).collect();
        let mut plan = Self { stored: [a_matrix, b_matrix], transposed, starts: Vec::new(), shape };
        if plan.shape.checked_elements()? == 0 {
            return Ok(plan);
        }
        if b_batch.iter().all(|&size| size == 1) && (!transposed[0] || batch.elements() == 1) {
            plan.stored[0][0] *= batch.elements();
            plan.starts.push([0, 0]);
            return Ok(plan);
        }
        plan.starts = filled_vec(batch.elements(), [0, 0])?;
        for (side, own) in [a, b].into_iter().enumerate() {
            let (strides, missing) = (own.strides(), plan.shape.rank() - own.rank());
            let stride =
                |axis: usize| axis.checked_sub(missing).filter(|&axis| own[axis] > 1).map_or(0, |axis| strides[axis]);
            let axes: Vec<_> = batch.iter().enumerate().map(|(axis, &size)| (size, stride(axis))).collect();
            let mut index = 0;
            for_each_offset(&axes, 0, &mut |start| (plan.starts[index][side], index) = (start, index + 1));
        }
        Ok(plan)
    }

    fn matrix<'a, T>(&self, values: &'a [T], side: usize, index: usize) -> Matrix<'a, T> {
        let [rows, columns] = self.stored[side];
        Matrix::new(&values[self.starts[index][side]..], rows, columns).transposed_if(self.transposed[side])
    }

    fn real<T: Real>(&self, pool: &Pool, operands: [&Tensor; 2], out: &mut [T]) -> Result<()> {
        let (a, b) = (cast::<T>(operands[0])?, cast::<T>(operands[1])?);
        let (a, b, len) = (a.as_slice::<T>()?, b.as_slice::<T>()?, out.len() / self.starts.len());
        let (outer, inner) =
            if self.starts.len() >= pool.threads() { (pool, Pool::serial()) } else { (Pool::serial(), pool) };
        let cost = len.saturating_mul(self.matrix(a, 0, 0).columns()) / 8 + 256;
        outer
            .for_each_chunk(out, len, cost, |i, out| T::matmul(inner, self.matrix(a, 0, i), self.matrix(b, 1, i), out));
        Ok(())
    }

    /// The product by its definition, for integers and complex numbers.
    fn plain<T: Copy + Default>(&self, a: &[T], b: &[T], add_product: fn(T, T, T) -> T) -> Result<Vec<T>> {
        let mut out = vec_with_capacity(self.shape.elements())?;
        for index in 0..self.starts.len() {
            let (a, b) = (self.matrix(a, 0, index), self.matrix(b, 1, index));
            for row in 0..a.rows() {
                let dot = |column| {
                    (0..a.columns()).fold(T::default(), |sum, k| add_product(sum, *a.get(row, k), *b.get(k, column)))
                };
                out.extend((0..b.columns()).map(dot));
            }
        }
        Ok(out)
    }
}

/// The products of the last two axes of operands of one dtype, whose other axes broadcast.
pub(crate) fn product(
    pool: &Pool,
    operands: [&Tensor; 2],
    transposed: [bool; 2],
    kept: Option<&Kept>,
) -> Result<Tensor> {
    let (plan, [a, b], dtype) = (Plan::new(operands, transposed)?, operands, operands[0].dtype());
    if dtype.is_complex() {
        let (a, b) = (convert(a.clone(), DType::C128)?, convert(b.clone(), DType::C128)?);
        let values = plan.plain::<Complex64>(a.as_slice()?, b.as_slice()?, |sum, a, b| sum + a * b)?;
        return convert(Tensor::from_vec(&plan.shape, values)?, dtype);
    }
    if dtype.is_integer() {
        let values = plan.plain(&a.to_i64s()?, &b.to_i64s()?, |sum, a, b| sum.wrapping_add(a.wrapping_mul(b)))?;
        let bytes: Vec<u8> =
            values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size().unwrap_or(8))).collect();
        return Tensor::from_bytes(dtype, &plan.shape, bytes.into());
    }
    if let Some(kept) = kept.filter(|_| dtype == DType::F32 && plan.starts.len() == 1) {
        let (lhs, rhs) = (plan.matrix(a.as_slice()?, 0, 0), (b, plan.stored[1], transposed[1]));
        return overwrite(dtype, &plan.shape, |out| multiply(pool, (lhs, None), rhs, kept, &Epilogue::default(), out));
    }
    in_precision!(dtype, T => overwrite(dtype, &plan.shape, |out| plan.real::<T>(pool, operands, out)))
}

/// What a product keeps from one call to the next.
#[derive(Default)]
pub(crate) struct Kept {
    packed: Cache<Packed>,
    lookahead: Lookahead,
}

/// One product in single precision. Its right side is `weights` as a matrix of these sizes, perhaps transposed.
/// `leading` is the tensor that holds the first columns of `lhs`, or all of them.
pub(crate) fn multiply(
    pool: &Pool,
    (lhs, leading): (Matrix, Option<&Tensor>),
    (weights, [rows, columns], transposed): (&Tensor, [usize; 2], bool),
    kept: &Kept,
    epilogue: &Epilogue,
    out: &mut [f32],
) -> Result<()> {
    let pack = |values: &[f32]| Packed::lasting(pool, Matrix::new(values, rows, columns).transposed_if(transposed));
    if let Some(packed) = (out.len() > lhs.rows()).then(|| kept.packed.get(weights, |_| true, pack)).flatten() {
        let leading = leading.filter(|_| !epilogue.adds_output);
        match leading.and_then(|leading| kept.lookahead.sums(pool, &packed, leading, out)) {
            Some(early_depth) => packed.finish(pool, lhs, early_depth, epilogue, out),
            None => tensorferry_cpu::matmul(pool, lhs, (&*packed).into(), epilogue, out),
        }
        return Ok(());
    }
    weights.in_passing(|weights| {
        let rhs = Matrix::new(weights.as_slice()?, rows, columns).transposed_if(transposed);
        tensorferry_cpu::matmul(pool, lhs, rhs.into(), epilogue, out);
        Ok(())
    })
}
