//! Python source as a tree, printed the way `ruff format` would.

mod body;
mod layout;
mod names;

pub use body::{Function, Stmt, Vars};
pub use layout::docstring;
pub use names::{identifier, layer_name, snake_case, unique};

/// One shape for every expression, so that comparing and rewriting them needs no case for each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    pub head: Head,
    pub parts: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Head {
    /// A global, possibly dotted.
    Name(String),
    /// A local, which gets its name when the function is printed.
    Var(usize),
    Int(i64),
    /// A float, `True`, `False`, `None` or `...`.
    Literal(String),
    Str(String),
    Tuple,
    List,
    /// The callee, then the arguments.
    Call,
    /// A named argument of a call. It is left out while its value is the default.
    Argument {
        name: &'static str,
        positional: bool,
        default: Option<Box<Expr>>,
    },
    Binary(&'static str),
    Negative,
    /// A tensor, then its subscripts.
    Subscript,
    /// An element of a Python list.
    Item(usize),
    Attribute(&'static str),
    /// Start, stop and step, each of which may be `None`.
    Slice,
    /// Value, condition, alternative.
    IfElse,
    /// An f-string. Parts that are not strings are substituted.
    Format,
    /// Marks the construction of the layer with that number. It does not show in the text.
    Layer(usize),
}

pub fn call(function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::name(function).call(arguments)
}

impl Expr {
    pub fn new(head: Head, parts: impl IntoIterator<Item = Expr>) -> Self {
        Self { head, parts: parts.into_iter().collect() }
    }

    pub fn name(name: &str) -> Self {
        Self::new(Head::Name(name.to_owned()), [])
    }

    pub fn var(var: usize) -> Self {
        Self::new(Head::Var(var), [])
    }

    pub fn literal(text: &str) -> Self {
        Self::new(Head::Literal(text.to_owned()), [])
    }

    pub fn none() -> Self {
        Self::literal("None")
    }

    pub fn tuple<T: Into<Expr>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::new(Head::Tuple, items.into_iter().map(Into::into))
    }

    pub fn list<T: Into<Expr>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::new(Head::List, items.into_iter().map(Into::into))
    }

    /// The only item, or else a collection of them.
    pub fn one_or(head: Head, mut items: Vec<Expr>) -> Self {
        if items.len() == 1 { items.swap_remove(0) } else { Self::new(head, items) }
    }

    pub fn binary(operator: &'static str, a: impl Into<Expr>, b: impl Into<Expr>) -> Self {
        Self::new(Head::Binary(operator), [a.into(), b.into()])
    }

    pub fn subscript(self, subscripts: impl IntoIterator<Item = Expr>) -> Self {
        Self::new(Head::Subscript, [self].into_iter().chain(subscripts))
    }

    pub fn call(self, arguments: impl IntoIterator<Item = Expr>) -> Self {
        Self::new(Head::Call, [self].into_iter().chain(arguments))
    }

    fn argument(mut self, name: &'static str, positional: bool, value: Expr, default: Option<Expr>) -> Self {
        self.parts.push(Self::new(Head::Argument { name, positional, default: default.map(Box::new) }, [value]));
        self
    }

    /// Adds a positional argument to a call. Its name is used if it becomes a function's parameter.
    pub fn positional(self, name: &'static str, value: impl Into<Expr>) -> Self {
        self.argument(name, true, value.into(), None)
    }

    pub fn keyword(self, name: &'static str, value: impl Into<Expr>) -> Self {
        self.argument(name, false, value.into(), None)
    }

    pub fn option(self, name: &'static str, value: impl Into<Expr>, default: impl Into<Expr>) -> Self {
        self.argument(name, false, value.into(), Some(default.into()))
    }

    /// Calls `visit` on the expression and everything in it, outermost first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        visit(self);
        self.parts.iter().for_each(|part| part.walk(visit));
    }

    /// Calls `edit` on everything in the expression, innermost first.
    pub fn edit(&mut self, edit: &mut impl FnMut(&mut Expr)) {
        self.parts.iter_mut().for_each(|part| part.edit(edit));
        edit(self);
    }

    /// The locals that it mentions, in order, with repeats.
    pub fn vars(&self) -> Vec<usize> {
        self.collect(|head| if let Head::Var(var) = head { Some(*var) } else { None })
    }

    /// The layers that it constructs.
    pub fn layers(&self) -> Vec<usize> {
        self.collect(|head| if let Head::Layer(layer) = head { Some(*layer) } else { None })
    }

    pub fn collect<'a, T>(&'a self, pick: impl Fn(&'a Head) -> Option<T>) -> Vec<T> {
        let mut found = Vec::new();
        self.walk(&mut |expr| found.extend(pick(&expr.head)));
        found
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Head::Str(text) = &self.head { Some(text) } else { None }
    }

    fn float(shortest: String) -> Self {
        match shortest.as_str() {
            "inf" => Self::name("np.inf"),
            "-inf" => Self::new(Head::Negative, [Self::name("np.inf")]),
            "NaN" => Self::name("np.nan"),
            text => Self::literal(text),
        }
    }
}

impl From<f32> for Expr {
    fn from(number: f32) -> Self {
        Self::float(format!("{number:?}"))
    }
}

impl From<f64> for Expr {
    fn from(number: f64) -> Self {
        Self::float(format!("{number:?}"))
    }
}

impl From<i64> for Expr {
    fn from(number: i64) -> Self {
        Self::new(Head::Int(number), [])
    }
}

impl From<usize> for Expr {
    fn from(number: usize) -> Self {
        (number as i64).into()
    }
}

impl From<bool> for Expr {
    fn from(flag: bool) -> Self {
        Self::literal(if flag { "True" } else { "False" })
    }
}

impl From<&str> for Expr {
    fn from(text: &str) -> Self {
        Self::new(Head::Str(text.to_owned()), [])
    }
}

impl<T: Into<Expr>> From<Option<T>> for Expr {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(Self::none, Into::into)
    }
}
