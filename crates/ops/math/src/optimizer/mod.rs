//! The `Apply*` ops: dense and sparse, on reference and on resource variables.
//!
//! The four forms of a method differ only in their signatures, so the inputs' roles are read from those.

mod rule;

use std::ptr;

use num_traits::{Float, NumAssign};
use smallvec::SmallVec;
use tensorferry_cpu::Pool;
use tensorferry_ops_api::prelude::*;

use self::rule::{Method, Rule};
use crate::cast::cast;
use crate::validate;

pub(crate) fn register(r: &mut Registry) {
    macro_rules! dense {
        ($($name:literal),+) => { concat!($(" Apply", $name, " ResourceApply", $name),+) };
    }
    macro_rules! all {
        ($($name:literal),+) => { concat!($(dense!($name), " SparseApply", $name, " ResourceSparseApply", $name),+) };
    }
    for (names, method) in [
        (dense!("GradientDescent"), Method::GradientDescent),
        (all!("ProximalGradientDescent"), Method::ProximalGradientDescent),
        (all!("Momentum"), Method::Momentum),
        ("ResourceApplyKerasMomentum ResourceSparseApplyKerasMomentum", Method::KerasMomentum),
        (all!("Adagrad"), Method::Adagrad),
        (all!("AdagradV2"), Method::AdagradV2),
        (all!("AdagradDA"), Method::AdagradDualAveraging),
        (all!("ProximalAdagrad"), Method::ProximalAdagrad),
        (all!("Adadelta"), Method::Adadelta),
        (all!("RMSProp"), Method::RmsProp),
        (all!("CenteredRMSProp"), Method::CenteredRmsProp),
        (dense!("Adam"), Method::Adam),
        ("ResourceApplyAdamWithAmsgrad", Method::Amsgrad),
        (dense!("AdaMax"), Method::AdaMax),
        (all!("Ftrl", "FtrlV2"), Method::Ftrl),
        (dense!("AddSign"), Method::AddSign),
        (dense!("PowerSign"), Method::PowerSign),
    ] {
        r.add(names, move |node| Apply::new(node, method));
    }
}

/// A variable and its slots.
const MAX_VARIABLES: usize = 4;
type PerVariable<T> = SmallVec<[T; MAX_VARIABLES]>;

struct Apply {
    rule: Rule,
    /// The count of leading inputs that are variables.
    variables: usize,
    scalars: Vec<usize>,
    grad: usize,
    indices: Option<usize>,
    returns_reference: bool,
}

impl Apply {
    fn new(node: &Node, method: Method) -> Result<Self> {
        let (args, ports) = (&node.def()?.inputs, node.input_ports()?);
        let position = |name: &str| args.iter().position(|arg| arg.name == name);
        let variables = ports.iter().take_while(|port| port.is_ref || port.dtype == DType::Resource).count();
        // No signature has more, but with `T=resource` every input looks like a variable.
        ensure!(variables <= MAX_VARIABLES, Unimplemented, "dtype resource is unsupported for this op");
        let grad = position("grad").or(position("delta")).ok_or_else(|| error!("{} has no gradient", node.op()))?;
        let indices = position("indices");
        let scaled = node.optional_attr("multiply_linear_by_lr")? == Some(true);
        ensure!(!scaled, Unimplemented, "multiply_linear_by_lr is unsupported");
        Ok(Self {
            rule: Rule {
                method,
                sparse: indices.is_some(),
                nesterov: node.optional_attr("use_nesterov")?.unwrap_or(false),
                update_slots: node.optional_attr("update_slots")?.unwrap_or(true),
            },
            variables,
            scalars: (variables..args.len()).filter(|&index| index != grad && Some(index) != indices).collect(),
            grad,
            indices,
            returns_reference: ports[0].is_ref,
        })
    }

    fn scalar(&self, cx: &Cpu, index: usize) -> Result<f64> {
        let value = validate::scalar(cx, index)?.to_f64()?;
        if matches!(self.rule.method, Method::Ftrl | Method::ProximalAdagrad) {
            let name = validate::input_name(cx, index);
            let (allowed, bound) = match name {
                "lr" => (value > 0.0, "above"),
                "lr_power" => (value <= 0.0, "at most"),
                _ => (value >= 0.0, "at least"),
            };
            ensure!(allowed, "{name} must be {bound} 0, but is {value}");
        }
        Ok(value)
    }

    /// The rows that a sparse gradient is for, after checking that the gradient fits the variable.
    fn rows(&self, cx: &Cpu, shape: &Shape) -> Result<Option<Vec<usize>>> {
        let grad = cx.input(self.grad).shape();
        let Some(indices) = self.indices.map(|index| cx.input(index)) else {
            ensure!(grad == shape, "the gradient has shape {grad}, but the variable has {shape}");
            return Ok(None);
        };
        let [count] = indices.dims().context(|| "indices must be a vector")?;
        let fits = shape.rank() > 0 && grad.first() == Some(&count) && grad[1..] == shape[1..];
        ensure!(fits, "a gradient of shape {grad} is not {count} rows of a variable of shape {shape}");
        let row = |(at, index): (usize, i64)| {
            let row = usize::try_from(index).ok().filter(|&row| row < shape[0]);
            row.ok_or_else(|| error!("indices[{at}] = {index} is not in [0, {})", shape[0]))
        };
        indices.to_i64s()?.into_iter().enumerate().map(row).collect::<Result<_>>().map(Some)
    }

    fn update<T: Element + Float + NumAssign>(
        &self,
        pool: &Pool,
        scalars: &[f64],
        tensors: &mut [&mut Tensor],
        grad: &Tensor,
        rows: Option<&[usize]>,
    ) -> Result<()> {
        let scalars: SmallVec<[T; 6]> = scalars.iter().map(|&scalar| T::from(scalar).unwrap_or(T::nan())).collect();
        let (mut values, grad) = (PerVariable::new(), grad.as_slice::<T>()?);
        for tensor in tensors {
            values.push(tensor.as_slice_mut()?);
        }
        match (rows, pool.tasks_for(grad.len() * 2 * values.len())) {
            _ if grad.is_empty() => {}
            // In order, since a row may be listed twice.
            (Some(rows), _) => {
                for (&row, grad) in rows.iter().zip(grad.chunks(grad.len() / rows.len())) {
                    let mut parts: PerVariable<_> = values.iter_mut().map(|all| &mut all[row * grad.len()..]).collect();
                    self.rule.apply(&scalars, &mut parts, grad);
                }
            }
            (None, 1) => self.rule.apply(&scalars, &mut values, grad),
            (None, tasks) => {
                let length = grad.len().div_ceil(tasks);
                let mut chunks: PerVariable<_> = values.iter_mut().map(|all| all.chunks_mut(length)).collect();
                let part = |grad| (chunks.iter_mut().filter_map(Iterator::next).collect::<PerVariable<_>>(), grad);
                let mut parts: Vec<_> = grad.chunks(length).map(part).collect();
                pool.for_each_chunk(&mut parts, 1, length * 2 * self.variables, |_, part| {
                    self.rule.apply(&scalars, &mut part[0].0, part[0].1);
                });
            }
        }
        Ok(())
    }
}

impl Op for Apply {
    fn effects(&self) -> Effects {
        Effects::WRITES
    }

    fn infer(&self, cx: &mut Infer) -> Result<()> {
        if self.returns_reference { shapes::like::<0>(cx) } else { Ok(()) }
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        // Plain loops, since collecting results costs a small variable more than its update.
        let (mut scalars, mut variables) = (SmallVec::<[_; 6]>::new(), PerVariable::new());
        for &index in &self.scalars {
            scalars.push(self.scalar(cx, index)?);
        }
        for index in 0..self.variables {
            variables.push(cx.borrow_variable(index)?);
        }
        let mut order: [_; MAX_VARIABLES] = std::array::from_fn(|index| index);
        let order = &mut order[..variables.len()];
        order.sort_unstable_by_key(|&index| ptr::from_ref(variables[index]));
        if let Some(&[twice, _]) = order.array_windows().find(|&&[a, b]| ptr::eq(variables[a], variables[b])) {
            bail!("variable '{}' is given for two slots", variables[twice].name);
        }
        let (mut guards, mut values) = ([const { None }; MAX_VARIABLES], PerVariable::new());
        order.iter().for_each(|&index| guards[index] = Some(variables[index].lock_for_writing()));
        for (guard, variable) in guards.iter_mut().flatten().zip(&variables) {
            values.push(guard.as_mut().ok_or_else(|| variable.uninitialized())?);
        }

        let (grad, shape) = (cx.input(self.grad), values[0].shape());
        let dtype = grad.dtype();
        for (value, variable) in values.iter().zip(&variables) {
            let (name, own) = (&variable.name, value.shape());
            ensure!(value.dtype() == dtype, "variable '{name}' is {}, but the gradient is {dtype}", value.dtype());
            ensure!(own == shape, "slot '{name}' has shape {own}, but its variable has {shape}");
        }
        let rows = self.rows(cx, shape)?;
        if matches!(dtype, DType::F16 | DType::BF16) {
            let wide = values.iter().map(|value| cast((**value).clone(), DType::F32));
            let mut wide = wide.collect::<Result<PerVariable<_>>>()?;
            let (mut parts, grad) = (wide.iter_mut().collect::<PerVariable<_>>(), cast(grad.clone(), DType::F32)?);
            self.update::<f32>(cx.pool(), &scalars, &mut parts, &grad, rows.as_deref())?;
            for (value, updated) in values.iter_mut().zip(parts) {
                **value = cast(updated.clone(), dtype)?;
            }
        } else {
            dispatch!(dtype, T in [float] => self.update::<T>(cx.pool(), &scalars, &mut values, grad, rows.as_deref()))?;
        }
        Ok(self.returns_reference.then(|| cx.input(0).clone()).into_iter().collect())
    }
}
