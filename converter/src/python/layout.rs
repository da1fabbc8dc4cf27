//! Expressions as text. One that is too long breaks at its brackets.

use std::fmt::Write;

use super::{Expr, Head};

pub const WIDTH: usize = 88;

/// A string literal in ASCII, whatever the text holds.
pub fn quote(text: &str) -> String {
    format!("\"{}\"", escape(text))
}

fn escape(text: &str) -> String {
    text.chars().fold(String::new(), |mut escaped, letter| {
        // Writing to a string cannot fail.
        let _ = match letter {
            '\\' => write!(escaped, "\\\\"),
            '"' => write!(escaped, "\\x22"),
            ' '..='~' => write!(escaped, "{letter}"),
            ..='\u{ffff}' => write!(escaped, "\\u{:04x}", letter as u32),
            _ => write!(escaped, "\\U{:08x}", letter as u32),
        };
        escaped
    })
}

pub fn docstring(text: &str) -> String {
    format!("\"\"\"{}\"\"\"", escape(text))
}

fn precedence(expr: &Expr) -> u8 {
    match &expr.head {
        Head::IfElse => 0,
        Head::Binary("<" | "<=" | ">" | ">=") => 1,
        Head::Binary("+" | "-") => 2,
        Head::Binary(_) => 3,
        Head::Negative | Head::Int(..0) => 4,
        Head::Literal(text) if text.starts_with('-') => 4,
        _ => 5,
    }
}

pub struct Layout<'a> {
    pub name_of: &'a dyn Fn(usize) -> String,
}

impl Layout<'_> {
    fn operand(&self, expr: &Expr, least: u8) -> String {
        if precedence(expr) < least { format!("({})", self.flat(expr)) } else { self.flat(expr) }
    }

    fn joined(&self, items: &[&Expr]) -> String {
        items.iter().map(|item| self.flat(item)).collect::<Vec<_>>().join(", ")
    }

    /// On one line.
    pub fn flat(&self, expr: &Expr) -> String {
        let parts = &expr.parts;
        match &expr.head {
            Head::Name(text) | Head::Literal(text) => text.clone(),
            Head::Var(var) => (self.name_of)(*var),
            Head::Int(number) => number.to_string(),
            Head::Str(text) => quote(text),
            Head::Tuple => format!("({}{})", self.joined(&shown(parts)), if parts.len() == 1 { "," } else { "" }),
            Head::List => format!("[{}]", self.joined(&shown(parts))),
            Head::Call => format!("{}({})", self.operand(&parts[0], 5), self.joined(&shown(&parts[1..]))),
            Head::Argument { name, positional: false, .. } => format!("{name}={}", self.flat(&parts[0])),
            Head::Argument { .. } | Head::Layer(_) => self.flat(&parts[0]),
            Head::Binary(operator) => {
                let own = precedence(expr);
                format!("{} {operator} {}", self.operand(&parts[0], own.max(2)), self.operand(&parts[1], own + 1))
            }
            Head::Negative => format!("-{}", self.operand(&parts[0], 5)),
            Head::Subscript => format!("{}[{}]", self.operand(&parts[0], 5), self.joined(&shown(&parts[1..]))),
            Head::Item(index) => format!("{}[{index}]", self.flat(&parts[0])),
            Head::Attribute(name) => format!("{}.{name}", self.flat(&parts[0])),
            Head::Slice => self.slice(parts),
            Head::IfElse => format!(
                "{} if {} else {}",
                self.operand(&parts[0], 1),
                self.operand(&parts[1], 1),
                self.flat(&parts[2])
            ),
            Head::Format => {
                let part = |part: &Expr| part.as_str().map_or_else(|| format!("{{{}}}", self.flat(part)), escape);
                format!("f\"{}\"", parts.iter().map(part).collect::<String>())
            }
        }
    }

    fn slice(&self, parts: &[Expr]) -> String {
        let is_complex = parts.iter().any(|part| !part.parts.is_empty());
        let bound = |part: &Expr, before: &str, after: &str| match (*part == Expr::none(), is_complex) {
            (true, _) => String::new(),
            (false, true) => format!("{before}{}{after}", self.flat(part)),
            (false, false) => self.flat(part),
        };
        match parts[2] == Expr::none() {
            true => format!("{}:{}", bound(&parts[0], "", " "), bound(&parts[1], " ", "")),
            false => {
                format!("{}:{}:{}", bound(&parts[0], "", " "), bound(&parts[1], " ", " "), bound(&parts[2], " ", ""))
            }
        }
    }

    /// The lines of `before expr after`. `before` includes the first line's indentation.
    pub fn lines(&self, indent: usize, before: &str, expr: &Expr, after: &str) -> Vec<String> {
        let line = format!("{before}{}{after}", self.flat(expr));
        let parts = &expr.parts;
        match &expr.head {
            _ if line.len() <= WIDTH => vec![line],
            Head::Layer(_) | Head::Argument { positional: true, .. } => self.lines(indent, before, &parts[0], after),
            Head::Argument { name, .. } => self.lines(indent, &format!("{before}{name}="), &parts[0], after),
            Head::Tuple => self.exploded(indent, &format!("{before}("), &shown(parts), &format!("){after}")),
            Head::List => self.exploded(indent, &format!("{before}["), &shown(parts), &format!("]{after}")),
            Head::Call => self.call(indent, before, &parts[0], &shown(&parts[1..]), after),
            Head::Subscript => self.bracketed(
                indent,
                &format!("{before}{}[", self.operand(&parts[0], 5)),
                &shown(&parts[1..]),
                &format!("]{after}"),
            ),
            _ => vec![line],
        }
    }

    fn call(&self, indent: usize, before: &str, callee: &Expr, arguments: &[&Expr], after: &str) -> Vec<String> {
        let (opening, closing) = (format!("{before}{}(", self.flat(callee)), format!("){after}"));
        let constructor = if let Head::Layer(_) = callee.head { &callee.parts[0] } else { callee };
        let settings = if constructor.head == Head::Call { shown(&constructor.parts[1..]) } else { Vec::new() };
        let is_short = self.joined(arguments).len() <= 16;
        if settings.is_empty() || (opening.len() <= WIDTH && !is_short) {
            return self.bracketed(indent, &opening, arguments, &closing);
        }
        let start = format!("{before}{}(", self.flat(&constructor.parts[0]));
        // A formatter would put a lone `x` on a line of its own, unless a trailing comma keeps the settings apart.
        let mut lines = match opening.len() <= WIDTH {
            true => self.exploded(indent, &start, &settings, ")("),
            false => self.bracketed(indent, &start, &settings, ")("),
        };
        let last = lines.pop().unwrap_or_default();
        let whole = format!("{last}{}{closing}", self.joined(arguments));
        lines.extend(if whole.len() <= WIDTH {
            vec![whole]
        } else {
            self.bracketed(indent, &last, arguments, &closing)
        });
        lines
    }

    /// The items on one line between the brackets if they fit, and else on one line each.
    pub fn bracketed(&self, indent: usize, opening: &str, items: &[&Expr], closing: &str) -> Vec<String> {
        let (outer, inner) = (" ".repeat(indent), " ".repeat(indent + 4));
        let body = match items {
            [only] => self.lines(indent + 4, &inner, only, ""),
            _ if inner.len() + self.joined(items).len() <= WIDTH => vec![format!("{inner}{}", self.joined(items))],
            _ => return self.exploded(indent, opening, items, closing),
        };
        [vec![opening.to_owned()], body, vec![format!("{outer}{closing}")]].concat()
    }

    fn exploded(&self, indent: usize, opening: &str, items: &[&Expr], closing: &str) -> Vec<String> {
        let body = items.iter().flat_map(|item| self.lines(indent + 4, &" ".repeat(indent + 4), item, ","));
        [opening.to_owned()].into_iter().chain(body).chain([format!("{}{closing}", " ".repeat(indent))]).collect()
    }
}

/// Leaves out arguments that have their default value.
fn shown(items: &[Expr]) -> Vec<&Expr> {
    let is_default =
        |item: &Expr| matches!(&item.head, Head::Argument { default: Some(default), .. } if **default == item.parts[0]);
    items.iter().filter(|item| !is_default(item)).collect()
}
