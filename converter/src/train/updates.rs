//! Reads the optimizer off the ops that change a variable.

use std::collections::HashSet;

use tensorferry_graph::{NodeId, Output};
use tensorferry_tensor::{Result, ensure, error};

use super::fragment::Scalar;
use super::handwritten;
use super::survey::{Backward, Survey};
use crate::python::Expr;

/// How one of TensorFlow's `Apply` ops is spelled in `train.py`.
struct Stock {
    /// The op's name after `Apply`.
    op: &'static str,
    class: &'static str,
    /// Inputs of the op. The class uses the same names.
    slots: &'static [&'static str],
    settings: &'static [&'static str],
}

const STOCK: [Stock; 12] = [
    Stock { op: "GradientDescent", class: SGD, slots: &[], settings: &[] },
    Stock { op: "Momentum", class: "Momentum", slots: &["accum"], settings: &["momentum"] },
    Stock { op: "Adam", class: "Adam", slots: &["m", "v"], settings: &["beta1", "beta2", "epsilon"] },
    Stock { op: "Adagrad", class: "Adagrad", slots: &["accum"], settings: &[] },
    Stock { op: "AdagradV2", class: "Adagrad", slots: &["accum"], settings: &["epsilon"] },
    Stock { op: "Adadelta", class: "Adadelta", slots: &["accum", "accum_update"], settings: &["rho", "epsilon"] },
    Stock { op: "RMSProp", class: "RMSProp", slots: &["ms", "mom"], settings: &["rho", "momentum", "epsilon"] },
    Stock {
        op: "CenteredRMSProp",
        class: "CenteredRMSProp",
        slots: &["mg", "ms", "mom"],
        settings: &["rho", "momentum", "epsilon"],
    },
    Stock { op: "Ftrl", class: "Ftrl", slots: &["accum", "linear"], settings: &["l1", "l2", "lr_power"] },
    Stock {
        op: "FtrlV2",
        class: "Ftrl",
        slots: &["accum", "linear"],
        settings: &["l1", "l2", "lr_power", "l2_shrinkage"],
    },
    Stock { op: "ProximalGradientDescent", class: "ProximalSGD", slots: &[], settings: &["l1", "l2"] },
    Stock { op: "ProximalAdagrad", class: "ProximalAdagrad", slots: &["accum"], settings: &["l1", "l2"] },
];

const SGD: &str = "keras.optimizers.SGD";

/// The defaults of the classes in `helpers.py.in`, which are those of 1.x.
const DEFAULTS: [(&str, &str, f64); 12] = [
    ("Adam", "beta1", 0.9),
    ("Adam", "beta2", 0.999),
    ("Adam", "epsilon", 1e-8),
    ("Adadelta", "rho", 0.95),
    ("Adadelta", "epsilon", 1e-8),
    ("RMSProp", "rho", 0.9),
    ("RMSProp", "momentum", 0.0),
    ("RMSProp", "epsilon", 1e-10),
    ("Ftrl", "l1", 0.0),
    ("Ftrl", "l2", 0.0),
    ("Ftrl", "lr_power", -0.5),
    ("Ftrl", "l2_shrinkage", 0.0),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Class {
    Stock(&'static str),
    /// The lines of its `rule` method.
    Written(Vec<String>),
}

/// Variables with equal rules share an optimizer.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub class: Class,
    /// `None` if a written rule has its numbers in it.
    pub rate: Option<Scalar>,
    pub settings: Vec<(&'static str, Expr)>,
    pub slot_names: Vec<String>,
    /// Adam's two powers.
    pub powers: Vec<NodeId>,
}

pub struct Update {
    pub variable: NodeId,
    pub rule: Rule,
    pub slots: Vec<NodeId>,
    /// After clipping, and before the rows of equal indices are summed.
    pub gradient: Output,
    /// If the gradient is sparse: the variable's row for each of its own.
    pub indices: Option<Output>,
}

impl Rule {
    /// Whether it would move a row whose gradient is zero, which its sparse op leaves alone.
    pub fn skips_rows(&self) -> bool {
        matches!(self.class, Class::Stock(class) if ![SGD, "Adam", "Adagrad"].contains(&class))
    }

    /// Whether the size of a step depends on the weight's value.
    pub fn reads_weight(&self) -> bool {
        match self.class {
            Class::Stock(class) => class == "Ftrl" || class.starts_with("Proximal"),
            Class::Written(_) => true,
        }
    }
}

impl Update {
    /// The update that `write` makes. The writes that belong to it are added to `explained`.
    pub fn read(survey: &Survey, pass: &Backward, write: NodeId, explained: &mut HashSet<NodeId>) -> Result<Self> {
        let node = &survey.graph[write];
        let variable = survey.target(write).ok_or_else(|| error!(Internal, "'{}' writes no variable", node.name))?;
        ensure!(
            survey.original.flow.is_unconditional(write.into()),
            Unimplemented,
            "'{}' runs in a conditional or a loop",
            node.name
        );
        let reader = Reader { survey, pass, variable };
        let update = if node.op().contains("Apply") {
            reader.applied(write)?
        } else if let Some(update) = reader.scattered(write).or_else(|| reader.sparse_adam(write, explained)) {
            update?
        } else {
            handwritten::read(survey, pass, write, explained)?
        };
        explained.insert(write);
        for (power, beta) in update.rule.powers.iter().zip(["beta1", "beta2"]) {
            let decay = pass.writes.iter().find(|&&write| reader.scales(write, *power).is_some());
            explained.insert(
                *decay.ok_or_else(|| error!(Unimplemented, "its power of {beta} is not updated as Adam's is"))?,
            );
        }
        Ok(update)
    }

    /// Looks through the sum with which an optimizer merges equal indices, or makes a gradient dense.
    pub fn rows(
        survey: &Survey,
        pass: &Backward,
        gradient: Output,
        indices: Option<Output>,
    ) -> (Output, Option<Output>) {
        let gradient = survey.original.flow.source(gradient);
        match survey.producer(gradient) {
            ("UnsortedSegmentSum", &[rows, ids, _]) if !pass.holds(survey.graph, gradient) => {
                let ids = if let ("Unique", &[all]) = survey.producer(ids) { all } else { ids };
                (survey.original.flow.source(rows), Some(ids))
            }
            _ => (gradient, indices),
        }
    }
}

struct Reader<'a> {
    survey: &'a Survey<'a>,
    pass: &'a Backward,
    variable: NodeId,
}

impl Reader<'_> {
    /// `input` finds a tensor by the name that the `Apply` op has for it.
    fn stock(&self, op: &str, input: &dyn Fn(&str) -> Option<Output>) -> Result<Update> {
        let survey = self.survey;
        let stock = STOCK.iter().find(|stock| stock.op == op);
        let stock = stock.ok_or_else(|| error!(Unimplemented, "the {op} optimizer is unsupported"))?;
        let needed = |name: &str| input(name).ok_or_else(|| error!("its {op} op lacks the input '{name}'"));
        let variable =
            |name: &&str| survey.variable(needed(name)?).ok_or_else(|| error!("its '{name}' is not a variable"));
        let mut settings = Vec::new();
        for &name in stock.settings {
            let number = Scalar::fixed(survey, needed(name)?, name)?;
            if !DEFAULTS.contains(&(stock.class.trim_start_matches("Centered"), name, number)) {
                settings.push((name, Expr::from(number)));
            }
        }
        let powers: &[&str] = if op == "Adam" { &["beta1_power", "beta2_power"] } else { &[] };
        let rule = Rule {
            class: Class::Stock(stock.class),
            rate: Some(Scalar::of(survey, needed("lr").or_else(|_| needed("alpha"))?)?),
            settings,
            slot_names: stock.slots.iter().map(|name| name.to_string()).collect(),
            powers: powers.iter().map(variable).collect::<Result<_>>()?,
        };
        let (gradient, indices) =
            Update::rows(survey, self.pass, needed("grad").or_else(|_| needed("delta"))?, input("indices"));
        let slots = stock.slots.iter().map(variable).collect::<Result<_>>()?;
        Ok(Update { variable: self.variable, rule, slots, gradient, indices })
    }

    fn applied(&self, write: NodeId) -> Result<Update> {
        let node = &self.survey.graph[write];
        let op = node.op().split_once("Apply").map_or("", |(_, name)| name);
        let flag = |name: &str| node.attr::<bool>(name).ok();
        let is_usual = flag("update_slots") != Some(false) && flag("multiply_linear_by_lr") != Some(true);
        ensure!(is_usual, Unimplemented, "this variant of the {op} optimizer is unsupported");
        let mut update = self.stock(op, &|name| node.inputs.get(node.input_range(name).ok()?.start).copied())?;
        // A dense op moves every row, even if its gradient was summed from a few.
        let is_densified = update.indices.is_some() && !node.op().contains("Sparse");
        ensure!(
            !(is_densified && update.rule.skips_rows()),
            Unimplemented,
            "'{}' takes a sparse gradient as a dense one",
            node.name
        );
        update.rule.settings.extend((flag("use_nesterov") == Some(true)).then(|| ("nesterov", Expr::from(true))));
        Ok(update)
    }

    /// The operands of a tensor's op, if that is `op`.
    fn operands<const N: usize>(&self, op: &str, tensor: Output) -> Option<[Output; N]> {
        let (own, inputs) = self.survey.producer(tensor);
        inputs.try_into().ok().filter(|_| own.trim_end_matches("V2") == op)
    }

    /// `x`, if the tensor is `1 - x`.
    fn complement(&self, tensor: Output) -> Option<Output> {
        let [one, x] = self.operands("Sub", tensor)?;
        (Scalar::of(self.survey, one).ok()? == Scalar::Fixed(1.0)).then_some(x)
    }

    /// The factor, if `write` multiplies the variable by one.
    fn scales(&self, write: NodeId, variable: NodeId) -> Option<Output> {
        let node = &self.survey.graph[write];
        (matches!(node.op(), "Assign" | "AssignVariableOp") && self.survey.target(write) == Some(variable))
            .then_some(())?;
        let [old, factor] = self.operands("Mul", *node.inputs.get(1)?)?;
        (self.survey.variable(old) == Some(variable)).then_some(factor)
    }

    /// Gradient descent has no sparse op: it scatters the scaled rows.
    fn scattered(&self, write: NodeId) -> Option<Result<Update>> {
        let node = &self.survey.graph[write];
        let &[_, indices, change] = &node.inputs[..] else { return None };
        let [rows, rate] = self.operands("Mul", change)?;
        let rows = match node.op().trim_start_matches("Resource") {
            "ScatterSub" => rows,
            "ScatterAdd" => self.operands::<1>("Neg", rows)?[0],
            _ => return None,
        };
        Some(self.stock("GradientDescent", &|name| named(&[("grad", rows), ("lr", rate), ("indices", indices)], name)))
    }

    /// Nor has Adam. It decays both averages whole and scatters the rows in, which comes to a dense update.
    fn sparse_adam(&self, write: NodeId, explained: &mut HashSet<NodeId>) -> Option<Result<Update>> {
        let (survey, node) = (self.survey, &self.survey.graph[write]);
        node.op().starts_with("AssignSub").then_some(())?;
        let [step, spread] = self.operands("RealDiv", *node.inputs.get(1)?)?;
        let ([corrected, m], [root, epsilon]) = (self.operands("Mul", step)?, self.operands("Add", spread)?);
        let ([v], [raised, first]) = (self.operands("Sqrt", root)?, self.operands("RealDiv", corrected)?);
        let [rate, second] = self.operands("Mul", raised)?;
        let [second] = self.operands("Sqrt", second)?;

        let mut writes = Vec::new();
        let mut average = |slot: Output| {
            let slot = survey.variable(slot)?;
            let is_scatter =
                |&&id: &&NodeId| survey.graph[id].op().ends_with("ScatterAdd") && survey.target(id) == Some(slot);
            let scatter = *self.pass.writes.iter().find(is_scatter)?;
            let &[reference, indices, rows] = &survey.graph[scatter].inputs[..] else { return None };
            let mut before = [reference.node].into_iter().chain(survey.graph[scatter].control.iter().copied());
            let (decay, beta) = before.find_map(|id| Some((id, self.scales(id, slot)?)))?;
            let [rows, share] = self.operands("Mul", rows)?;
            (self.complement(share)? == beta).then_some(())?;
            writes.extend([decay, scatter]);
            Some((rows, indices, beta))
        };
        let ((rows, indices, beta1), (squares, _, beta2)) = (average(m)?, average(v)?);
        (self.operands::<2>("Mul", squares)? == [rows, rows]).then_some(())?;
        let inputs = [
            ("m", m),
            ("v", v),
            ("beta1_power", self.complement(first)?),
            ("beta2_power", self.complement(second)?),
            ("lr", rate),
            ("beta1", beta1),
            ("beta2", beta2),
            ("epsilon", epsilon),
            ("grad", rows),
            ("indices", indices),
        ];
        explained.extend(writes);
        Some(self.stock("Adam", &|name| named(&inputs, name)))
    }
}

fn named(inputs: &[(&str, Output)], name: &str) -> Option<Output> {
    inputs.iter().find(|(own, _)| *own == name).map(|&(_, tensor)| tensor)
}

/// A change that a train op makes besides its optimizers'.
pub enum Side {
    /// It adds this to an integer.
    Count(i64),
    /// It moves an average towards a variable, by this share of the distance.
    Average { of: NodeId, share: Output },
}

impl Side {
    pub fn read(survey: &Survey, write: NodeId, variable: NodeId) -> Result<Self> {
        let node = &survey.graph[write];
        let other = || error!(Unimplemented, "it also changes '{}'", survey.name(variable));
        let value =
            *node.inputs.get(1).filter(|_| survey.original.flow.is_unconditional(write.into())).ok_or_else(other)?;
        let is_own = |tensor: Output| survey.original.variable_behind(tensor) == Some(variable);
        let amount = match (node.op().trim_end_matches("VariableOp"), survey.producer(value)) {
            ("AssignAdd", _) => value,
            ("Assign", ("Add" | "AddV2", &[old, amount])) if is_own(old) => amount,
            ("AssignSub", ("Mul", &[distance, share])) => match survey.producer(distance) {
                ("Sub", &[old, new]) if is_own(old) => {
                    return Ok(Self::Average { of: survey.original.variable_behind(new).ok_or_else(other)?, share });
                }
                _ => return Err(other()),
            },
            _ => return Err(other()),
        };
        match Scalar::of(survey, amount) {
            Ok(Scalar::Fixed(amount)) if amount.fract() == 0.0 => Ok(Self::Count(amount as i64)),
            _ => Err(other()),
        }
    }
}
