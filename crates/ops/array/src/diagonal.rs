//! Diagonals and bands of matrices.

use tensorferry_ops_api::prelude::*;

use crate::elements::unknown_dims;
use crate::inputs::{undo, vector};
use crate::view::{View, filled};

pub(crate) fn register(r: &mut Registry) {
    r.pure("Diag", |cx| cx.set_shape(0, cx.input(0).dims().map(|dims| [dims, dims].concat())), diag);
    r.pure("DiagPart", |cx| cx.set_shape(0, cx.input(0).dims().map(|dims| dims[..dims.len() / 2].to_vec())), diag_part);
    r.pure("MatrixDiag MatrixDiagV2 MatrixDiagV3 BatchMatrixDiag", infer_matrix_diag, matrix_diag);
    r.pure("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 BatchMatrixDiagPart", infer_part, matrix_diag_part);
    r.pure("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3 BatchMatrixSetDiag", shapes::like::<0>, matrix_set_diag);
    r.add("MatrixBandPart BatchMatrixBandPart", |_| Ok(BandPart));
}

fn main_diagonal(size: usize) -> View {
    View::of(&[size * size]).step(0, 0, size, size as isize + 1)
}

fn diag(cx: &mut Cpu) -> Result<Outputs> {
    let x = cx.input(0);
    ensure!(x.rank() > 0, "the diagonal must not be a scalar");
    let mut result = Tensor::zeros(x.dtype(), x.shape().repeat(2))?;
    main_diagonal(x.len()).write(&mut result, x)?;
    one(result)
}

fn diag_part(cx: &mut Cpu) -> Result<Outputs> {
    let x = cx.input(0);
    let (half, other) = x.shape().split_at(x.rank() / 2);
    ensure!(x.rank() > 0 && half == other, "shape {} must have two equal halves", x.shape());
    one(main_diagonal(half.iter().product()).read(x, half, cx.pool())?)
}

/// The diagonals from `lower` to `upper`. The main one is 0, and those above it are positive.
#[derive(Clone, Copy)]
struct Band {
    lower: i64,
    upper: i64,
}

impl Band {
    const MAIN: Self = Self { lower: 0, upper: 0 };

    /// The first versions of the ops have no such input.
    fn new(k: Option<&Tensor>) -> Result<Self> {
        let Some(k) = k else { return Ok(Self::MAIN) };
        match vector(k, "k")?[..] {
            [only] => Ok(Self { lower: only, upper: only }),
            [lower, upper] if lower <= upper => Ok(Self { lower, upper }),
            ref other => bail!("k must be one diagonal, or the lowest and the highest, but is {other:?}"),
        }
    }

    fn known(k: Option<&Fact>) -> Option<Self> {
        k.map_or(Some(Self::MAIN), |k| Self::new(Some(k.value.as_ref()?)).ok())
    }

    fn count(self) -> usize {
        (self.upper - self.lower + 1) as usize
    }

    fn longest(self, rows: usize, columns: usize) -> usize {
        (rows as i64 + self.upper.min(0)).min(columns as i64 - self.lower.max(0)).max(0) as usize
    }

    /// The rows and columns of matrices whose longest diagonal has `length`. A wanted size of -1 is open.
    fn matrix_size(self, length: usize, wanted: [i64; 2]) -> Result<[usize; 2]> {
        let least = [length as i64 - self.upper.min(0), length as i64 + self.lower.max(0)];
        let size = match wanted {
            [-1, -1] => [least[0].max(least[1]); 2],
            _ => [0, 1].map(|axis| if wanted[axis] == -1 { least[axis] } else { wanted[axis] }),
        };
        let fits = size[0] >= least[0] && size[1] >= least[1] && (size[0] == least[0] || size[1] == least[1]);
        ensure!(fits, "diagonals {} to {} of length {length} do not fit a matrix of {size:?}", self.lower, self.upper);
        Ok(size.map(|size| size as usize))
    }

    /// The shape that holds these diagonals of matrices, the highest first.
    fn packed_shape(self, matrices: &Shape) -> Result<Shape> {
        let (batch, rows, columns) = split_matrices(matrices)?;
        let exists = |k: i64| k == 0 || (-(rows as i64) < k && k < columns as i64);
        let Self { lower, upper } = self;
        ensure!(exists(lower) && exists(upper), "diagonals {lower} to {upper} are outside shape {matrices}");
        let count = Some(self.count()).filter(|&count| count > 1);
        Ok(batch.iter().copied().chain(count).chain([self.longest(rows, columns)]).collect())
    }

    /// Each diagonal as a view of the matrices and as one of their packed form.
    fn views(self, node: &Node, matrices: &Shape) -> Result<Vec<(View, View)>> {
        let align = node.optional_attr::<String>("align")?.unwrap_or_else(|| "LEFT_LEFT".into());
        let sides = align.split_once('_').filter(|&(a, b)| [a, b].iter().all(|side| ["LEFT", "RIGHT"].contains(side)));
        let (above, below) = sides.ok_or_else(|| error!("align cannot be '{align}'"))?;
        if matrices.elements() == 0 {
            return Ok(Vec::new());
        }
        let (batch, rows, columns) = split_matrices(matrices)?;
        let (batch, longest) = (batch.iter().product(), self.longest(rows, columns));
        let views = (self.lower..=self.upper).map(|k| {
            let length = Self { lower: k, upper: k }.longest(rows, columns);
            let start = if k < 0 { -k as usize * columns } else { k as usize };
            let indent = if (if k < 0 { below } else { above }) == "LEFT" { 0 } else { longest - length };
            let packed = (self.upper - k) as usize * longest + indent;
            (
                View::of(&[batch, rows * columns]).step(1, start, length, columns as isize + 1),
                View::of(&[batch, self.count() * longest]).narrow(1, packed, length),
            )
        });
        Ok(views.collect())
    }

    fn unpack(self, node: &Node, mut matrices: Tensor, packed: &Tensor) -> Result<Outputs> {
        for (diagonal, source) in self.views(node, matrices.shape())? {
            diagonal.copy_from(&mut matrices, &source, packed)?;
        }
        one(matrices)
    }
}

fn split_matrices(shape: &Shape) -> Result<(&[usize], usize, usize)> {
    match shape[..] {
        [ref batch @ .., rows, columns] => Ok((batch, rows, columns)),
        _ => bail!("expected matrices, but got shape {shape}"),
    }
}

/// A tensor of the padding value at `input`, which the first versions lack.
fn background(cx: &Cpu, input: usize, shape: Shape) -> Result<Tensor> {
    match cx.inputs().get(input) {
        Some(value) => filled(value, shape),
        None => Tensor::zeros(cx.input(0).dtype(), shape),
    }
}

fn infer_matrix_diag(cx: &mut Infer) -> Result<()> {
    let shape = || {
        let (band, (length, outer)) = (Band::known(cx.inputs().get(1))?, cx.input(0).dims()?.split_last()?);
        let batch = if band.count() > 1 { outer.split_last()?.1 } else { outer };
        let wanted = |input: usize| cx.inputs().get(input).map_or(Some(-1), Fact::int);
        let matrix = match (length.size(), wanted(2), wanted(3)) {
            (Some(length), Some(rows), Some(columns)) => {
                band.matrix_size(length, [rows, columns]).ok()?.map(Dim::from).to_vec()
            }
            (None, Some(-1), Some(-1)) if (band.lower..=band.upper).contains(&0) => vec![length.clone(); 2],
            _ => unknown_dims(2),
        };
        Some([batch, &matrix].concat())
    };
    cx.set_shape(0, shape())
}

fn matrix_diag(cx: &mut Cpu) -> Result<Outputs> {
    let (packed, band) = (cx.input(0), Band::new(cx.inputs().get(1))?);
    let (batch, length) = match packed.shape()[..] {
        [ref batch @ .., length] if band.count() == 1 => (batch, length),
        [ref batch @ .., count, length] if count == band.count() => (batch, length),
        _ => bail!("shape {} does not hold {} diagonals", packed.shape(), band.count()),
    };
    let wanted = |input: usize| cx.inputs().get(input).map_or(Ok(-1), Tensor::to_i64);
    let size = band.matrix_size(length, [wanted(2)?, wanted(3)?])?;
    let matrices = background(cx, 4, batch.iter().copied().chain(size).collect())?;
    band.unpack(cx.node, matrices, packed)
}

fn infer_part(cx: &mut Infer) -> Result<()> {
    let shape = || {
        let (band, [batch @ .., rows, columns]) = (Band::known(cx.inputs().get(1))?, cx.input(0).dims()?) else {
            return None;
        };
        let length = match rows.size().zip(columns.size()) {
            None if rows == columns && (band.lower..=band.upper).contains(&0) => rows.clone(),
            size => size.map(|(rows, columns)| band.longest(rows, columns)).into(),
        };
        let count = (band.count() > 1).then(|| band.count().into());
        Some(batch.iter().cloned().chain(count).chain([length]).collect())
    };
    cx.set_shape(0, shape())
}

fn matrix_diag_part(cx: &mut Cpu) -> Result<Outputs> {
    let (matrices, band) = (cx.input(0), Band::new(cx.inputs().get(1))?);
    let mut packed = background(cx, 2, band.packed_shape(matrices.shape())?)?;
    for (diagonal, target) in band.views(cx.node, matrices.shape())? {
        target.copy_from(&mut packed, &diagonal, matrices)?;
    }
    one(packed)
}

fn matrix_set_diag(cx: &mut Cpu) -> Result<Outputs> {
    let (matrices, packed, band) = (cx.take(0), cx.input(1), Band::new(cx.inputs().get(2))?);
    let shape = band.packed_shape(matrices.shape())?;
    ensure!(*packed.shape() == shape, "the diagonal must have shape {shape}, but has shape {}", packed.shape());
    band.unpack(cx.node, matrices, packed)
}

struct BandPart;

impl Op for BandPart {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::like::<0>(cx)
    }

    fn grad(&self, b: &mut dyn Builder, cx: &GradCx) -> Result<Vec<Grad>> {
        undo(b, cx, "MatrixBandPart", &[])
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let mut x = cx.take(0);
        let (_, rows, columns) = split_matrices(x.shape())?;
        let reach = |input: usize, name: &str, most: usize| -> Result<usize> {
            ensure!(cx.input(input).rank() == 0, "{name} must be a scalar, but has shape {}", cx.input(input).shape());
            let count = cx.input(input).to_i64()?;
            ensure!(count <= most as i64, "{name} must be negative or at most {most}, but is {count}");
            Ok(count.try_into().unwrap_or(most))
        };
        let (below, above) = (reach(1, "num_lower", rows)?, reach(2, "num_upper", columns)?);
        dispatch_storage!(x.dtype(), T => {
            for (line, values) in x.raw_mut::<T>()?.chunks_exact_mut(columns.max(1)).enumerate() {
                let row = line % rows;
                values[..row.saturating_sub(below).min(columns)].fill(T::default());
                values[(row + above + 1).min(columns)..].fill(T::default());
            }
        });
        one(x)
    }
}
