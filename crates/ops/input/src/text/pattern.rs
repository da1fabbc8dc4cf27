//! Regular expressions. Graphs spell them for RE2, which the `regex` crate reads with a few differences.

use parking_lot::Mutex;
use regex::bytes::{Regex, RegexBuilder};
use tensorferry_ops_api::prelude::*;

use crate::strings::{map_strings, quoted, scalar};

pub(super) fn register(r: &mut Registry) {
    r.add("RegexFullMatch StaticRegexFullMatch", |_| Ok(RegexOp { replaces: false, last: Mutex::default() }));
    r.add("RegexReplace StaticRegexReplace", |_| Ok(RegexOp { replaces: true, last: Mutex::default() }));
}

/// Perl's classes, which RE2 keeps to ASCII.
fn perl_class(letter: char) -> Option<String> {
    let members = match letter.to_ascii_lowercase() {
        'd' => "0-9",
        'w' => "0-9A-Za-z_",
        's' => r"\t\n\f\r ",
        _ => return None,
    };
    Some(format!("[{}{members}]", if letter.is_ascii_uppercase() { "^" } else { "" }))
}

fn literal(character: char) -> String {
    format!("\\x{{{:x}}}", u32::from(character))
}

/// The length of the `n}`, `n,}` or `n,m}` that `text` starts with. After anything else, `{` is a plain character.
fn repetition(text: &str) -> Option<usize> {
    let (inside, _) = text.split_once('}')?;
    let (low, high) = inside.split_once(',').unwrap_or((inside, ""));
    (!low.is_empty() && low.bytes().chain(high.bytes()).all(|byte| byte.is_ascii_digit())).then_some(inside.len() + 1)
}

/// Rewrites a pattern from RE2's syntax.
struct Translator<'a> {
    rest: &'a str,
    output: String,
}

impl Translator<'_> {
    fn translate(pattern: &str) -> Result<String> {
        let mut this = Translator { rest: pattern, output: String::new() };
        while let Some(character) = this.next() {
            match character {
                '\\' => this.escape()?,
                '[' => this.class()?,
                '{' if let Some(length) = repetition(this.rest) => {
                    this.output.push('{');
                    this.copy(length);
                }
                '{' | '}' => this.output += &literal(character),
                _ => this.output.push(character),
            }
        }
        Ok(this.output)
    }

    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn copy(&mut self, length: usize) {
        self.output += &self.rest[..length];
        self.rest = &self.rest[length..];
    }

    fn escape(&mut self) -> Result<()> {
        let letter = self.next().ok_or_else(|| error!("it ends in a backslash"))?;
        match letter {
            _ if let Some(class) = perl_class(letter) => self.output += &class,
            'b' | 'B' => self.output += &format!("(?-u:\\{letter})"),
            'C' => self.output += "(?s-u:.)",
            'Q' => {
                let (text, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                self.output.extend(text.chars().map(literal));
                self.rest = rest;
            }
            'p' | 'P' | 'x' if let Some((name, rest)) = self.rest.strip_prefix('{').and_then(|s| s.split_once('}')) => {
                let negated = name.strip_prefix('^').map(|name| (if letter == 'p' { 'P' } else { 'p' }, name));
                let (letter, name) = negated.unwrap_or((letter, name));
                self.output += &format!("\\{letter}{{{name}}}");
                self.rest = rest;
            }
            '1'..='9' if !self.rest.starts_with(|next| matches!(next, '0'..='7')) => {
                bail!("backreferences such as \\{letter} do not exist in RE2")
            }
            _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => self.output += &literal(letter),
            _ => self.output.extend(['\\', letter]),
        }
        Ok(())
    }

    /// RE2 has no nested classes and no set operations, so `[`, `&&`, `~~` and `--` are plain characters.
    fn class(&mut self) -> Result<()> {
        self.output.push('[');
        self.copy(usize::from(self.rest.starts_with('^')));
        loop {
            let named = self.rest.strip_prefix("[:").and_then(|name| name.find(":]"));
            if let Some(length) = named {
                self.copy(length + 4);
            } else if self.member()? && self.rest.starts_with('-') && !self.rest.starts_with("-]") {
                self.copy(1);
                self.member()?;
            }
            if self.rest.starts_with(']') {
                self.copy(1);
                return Ok(());
            }
        }
    }

    /// Translates one member of a class, and says whether it is a single character that can start a range.
    fn member(&mut self) -> Result<bool> {
        match self.next().ok_or_else(|| error!("a [ is never closed"))? {
            '\\' => {
                let is_class = self.rest.starts_with(['d', 'D', 's', 'S', 'w', 'W', 'p', 'P']);
                self.escape()?;
                Ok(!is_class)
            }
            // Digits stay as they are, since they may continue an escape.
            character if character.is_ascii_alphanumeric() => {
                self.output.push(character);
                Ok(true)
            }
            character => {
                self.output += &literal(character);
                Ok(true)
            }
        }
    }
}

fn compile(pattern: &[u8], whole: bool) -> Result<Regex> {
    let build = |source: &str| RegexBuilder::new(source).octal(true).build().map_err(|cause| error!("{cause}"));
    let source = Translator::translate(str::from_utf8(pattern).map_err(|_| error!("it is not UTF-8"))?)?;
    // Unbalanced parentheses must fail before the anchors' own could pair with them.
    let regex = build(&source)?;
    if whole { build(&format!(r"\A(?:{source})\z")) } else { Ok(regex) }
}

/// Appends `rewrite` with `\0` to `\9` filled in. At any other escape but `\\`, RE2 stops and reports failure.
fn expand<'a>(rewrite: &[u8], group: impl Fn(usize) -> &'a [u8], output: &mut Vec<u8>) -> bool {
    let mut bytes = rewrite.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte == b'\\').then(|| bytes.next()) {
            None | Some(Some(b'\\')) => output.push(byte),
            Some(Some(digit @ b'0'..=b'9')) => output.extend_from_slice(group(usize::from(digit - b'0'))),
            Some(_) => return false,
        }
    }
    true
}

fn replace(regex: &Regex, text: &ByteString, rewrite: &[u8], global: bool) -> ByteString {
    let (mut output, mut groups) = (Vec::new(), regex.capture_locations());
    let (mut at, mut last_end) = (0, None);
    while let Some(found) = regex.captures_read_at(&mut groups, text, at) {
        output.extend_from_slice(&text[at..found.start()]);
        at = found.end();
        if found.is_empty() && last_end == Some(at) {
            // No empty match right after another match: move on by a whole character.
            let Some(chunk) = text[at..text.len().min(at + 4)].utf8_chunks().next() else { break };
            let length = chunk.valid().chars().next().map_or(1, char::len_utf8);
            output.extend_from_slice(&text[at..at + length]);
            at += length;
            continue;
        }
        let valid = expand(rewrite, |group| groups.get(group).map_or(&[][..], |(a, b)| &text[a..b]), &mut output);
        last_end = Some(at);
        match (global, valid) {
            (true, _) => {}
            (false, true) => break,
            (false, false) => return text.clone(),
        }
    }
    output.extend_from_slice(&text[at..]);
    output.into()
}

struct RegexOp {
    replaces: bool,
    /// The pattern rarely changes, even where it is an input.
    last: Mutex<Option<(ByteString, std::sync::Arc<Regex>)>>,
}

impl Op for RegexOp {
    fn infer(&self, cx: &mut Infer) -> Result<()> {
        shapes::like::<0>(cx)
    }

    fn cpu(&self, cx: &mut Cpu) -> Result<Outputs> {
        let argument = |index: usize, name| match cx.inputs().get(index) {
            Some(input) => scalar::<ByteString>(input, name),
            None => cx.attr(name),
        };
        let pattern = argument(1, "pattern")?;
        let cached = self.last.lock().clone().filter(|(last, _)| *last == pattern);
        let regex = match cached {
            Some((_, regex)) => regex,
            None => {
                let regex =
                    compile(&pattern, !self.replaces).context(|| format!("invalid pattern {}", quoted(&pattern)))?;
                self.last.lock().insert((pattern, regex.into())).1.clone()
            }
        };
        if !self.replaces {
            return map_strings(cx.input(0), &mut |text| Ok(regex.is_match(text)));
        }
        let (rewrite, global) = (argument(2, "rewrite")?, cx.attr("replace_global")?);
        map_strings(cx.input(0), &mut |text| Ok(replace(&regex, text, &rewrite, global)))
    }
}
