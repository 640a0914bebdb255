//! Walks a template's tokens, and copies all but the names and calls that Remuda spells otherwise.

use std::collections::BTreeSet;

use serde_json::Value;

use super::lex::{self, Piece, Tag, Token};
use super::term::{Is, Term, literal};
use super::{Scope, Stage};
use crate::notes::placeholder;
use crate::occopus::Context;
use crate::source::Place;
use Token::{Mark, Number, Quoted, Space, Word};

const KEYWORDS: [&str; 14] = [
    "and",
    "or",
    "not",
    "in",
    "is",
    "if",
    "else",
    "recursive",
    "true",
    "false",
    "none",
    "True",
    "False",
    "None",
];
const BUILT_IN: [&str; 7] = ["loop", "range", "dict", "namespace", "caller", "varargs", "kwargs"];
/// Remuda's own names, which a template's loop must not hide.
const RESERVED: [&str; 5] = ["vars", "pools", "fleet", "pool", "node"];
/// Brackets within brackets. Deeper ones are copied as they are.
const MAX_DEPTH: usize = 32;

type Tokens<'t> = &'t [Token<'t>];

pub struct Translator<'a> {
    pub scope: &'a Scope<'a>,
    pub stage: Stage,
    /// Whether a key that is missing from a loop's item should count as empty.
    is_lax: bool,
    /// The names that the template binds, for each block that is open.
    locals: Vec<BTreeSet<String>>,
    /// Where the current tag is.
    pub place: Place,
    depth: usize,
}

impl<'a> Translator<'a> {
    pub fn new(scope: &'a Scope<'a>, stage: Stage, is_lax: bool) -> Self {
        let place = scope.implementation.resource.place.clone();
        Self { scope, stage, is_lax, locals: vec![BTreeSet::new()], place, depth: 0 }
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.scope.context.notes.warn(&self.place, message);
    }

    pub fn template(&mut self, source: &str, start: &Place) -> String {
        let source = &self.without_secrets(source, start);
        self.place = start.clone();
        let mut output = String::new();
        let mut trims_next = false;
        for (piece, text) in lex::pieces(source) {
            let trims = std::mem::take(&mut trims_next);
            match piece {
                Piece::Verbatim(text) => output += if trims { text.trim_start() } else { text },
                Piece::Comment(comment) => {
                    if comment.starts_with('-') {
                        output.truncate(output.trim_end().len());
                    }
                    trims_next = comment.ends_with('-');
                }
                Piece::Stray(opening) => {
                    self.warn(format!("this `{opening}` starts no template, and is kept as text"));
                    output += &format!("{{{{ '{opening}' }}}}");
                }
                Piece::Tag(tag) => output += &self.tag(&tag),
            }
            self.place = self.place.lines_down(text.matches('\n').count());
        }
        output
    }

    /// A cloud's credential is sometimes pasted into a script too.
    fn without_secrets(&self, source: &str, start: &Place) -> String {
        let Context { auth, notes, .. } = self.scope.context;
        let replacement = placeholder("credential");
        auth.secrets().fold(source.to_owned(), |text, secret| {
            if let Some((before, _)) = text.split_once(secret) {
                let message = format!("a secret of the auth_data file: fill in `{replacement}`");
                notes.warn(&start.lines_down(before.matches('\n').count()), message);
            }
            text.replace(secret, &replacement)
        })
    }

    fn tag(&mut self, tag: &Tag<'_>) -> String {
        let Tag { open, tokens, close } = tag;
        let mut rest = trim(tokens);
        if let Some(keyword) = tag.statement() {
            rest = &rest[1..];
            self.bind(keyword, rest);
            let code = self.sequence(&mut rest, &[], keyword == "filter").code;
            return format!(
                "{open} {keyword}{}{code} {close}",
                if code.is_empty() { "" } else { " " }
            );
        }
        let term = self.sequence(&mut rest, &[], false);
        if let Is::Constant(Value::String(text)) = &term.is {
            self.scope.context.notes.list_placeholders(&self.place, text);
        }
        let is_simple = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        let code = match (&term.is, open.len() + close.len()) {
            (Is::Constant(Value::String(text)), 4) if is_simple(text) => return text.clone(),
            (Is::Constant(Value::Number(number)), 4) => return number.to_string(),
            (Is::Lost, 4) => return term.code.replace('\'', ""),
            // Python prints `True` and `None`.
            (Is::Variable(Value::Bool(_) | Value::Null), _) => format!("{} | string", term.code),
            (Is::Local, _) if self.is_lax => format!("{} | string", term.code),
            _ => term.code,
        };
        format!("{open} {code} {close}")
    }

    /// Notes the names that a statement binds, or that go out of reach with it.
    fn bind(&mut self, keyword: &str, tokens: Tokens<'_>) {
        if matches!(keyword, "endfor" | "endwith" | "endmacro") && self.locals.len() > 1 {
            self.locals.pop();
        }
        let end = match keyword {
            "for" => Word("in"),
            "set" | "with" => Mark("="),
            "macro" => Mark(")"),
            _ => return,
        };
        let words = tokens.iter().take_while(|token| **token != end);
        let mut names = words.filter(|it| matches!(it, Word(_))).map(|it| it.text().to_owned());
        let outer_names = if keyword == "set" { usize::MAX } else { (keyword == "macro").into() };
        if let Some(outer) = self.locals.last_mut() {
            outer.extend(names.by_ref().take(outer_names));
        }
        if keyword != "set" {
            self.locals.push(names.collect());
        }
    }

    /// Translates up to one of the marks in `ends`. The result says what it is only if it is a
    /// single term.
    fn sequence(&mut self, rest: &mut Tokens<'_>, ends: &[&str], after_bar: bool) -> Term {
        let mut parts: Vec<Term> = Vec::new();
        let mut names_a_filter = after_bar;
        *rest = trim(rest);
        while let Some((&token, after)) = rest.split_first() {
            let is_argument_name = matches!(trim(after), [Mark("="), ..]) && !ends.is_empty();
            let is_copied = match token {
                Mark(mark) if ends.contains(&mark) => break,
                Word(word) => names_a_filter || is_argument_name || KEYWORDS.contains(&word),
                Mark(mark) => !"([{".contains(mark) || self.depth > MAX_DEPTH,
                Space(_) => true,
                Quoted(_) | Number(_) => false,
            };
            *rest = after;
            let part = if is_copied {
                Term::computed(token.text().to_owned())
            } else {
                self.term(token, rest)
            };
            if !matches!(token, Space(_)) {
                let goes_on = names_a_filter && token == Word("not");
                names_a_filter = goes_on || matches!(token, Mark("|") | Word("is"));
            }
            parts.push(part);
        }
        match &parts[..] {
            [only] => only.clone(),
            [only, space] if space.code.trim().is_empty() => only.clone(),
            _ => Term::computed(parts.iter().map(|part| &*part.code).collect()),
        }
    }

    /// A name, a literal or brackets, with the keys and calls that follow it.
    fn term(&mut self, first: Token<'_>, rest: &mut Tokens<'_>) -> Term {
        let mut term = match first {
            Word(name) => self.named(name, rest),
            Mark(open) => {
                let close = if open == "(" {
                    ")"
                } else if open == "[" {
                    "]"
                } else {
                    "}"
                };
                let inside = codes(&self.list(rest, close));
                Term::computed(format!("{open}{inside}{close}"))
            }
            Number(_) if matches!(rest, [Mark("."), ..]) => {
                return Term::computed(first.text().to_owned());
            }
            _ => constant(first.text()),
        };
        loop {
            if let Some(key) = self.key(rest) {
                let is_call = matches!(rest, [Mark("("), ..]) && self.depth <= MAX_DEPTH;
                let arguments = is_call.then(|| self.arguments(rest));
                term = match (arguments, key.value()) {
                    _ if term.is == Is::Lost => term,
                    (Some(arguments), Some(Value::String(name))) => {
                        self.method(term, name, &arguments)
                    }
                    (_, Some(key)) => term.child(key),
                    _ => Term { code: format!("{}[{}]", term.code, key.code), is: Is::Local },
                };
            } else if let [Mark("|"), after @ ..] = trim(rest)
                && let [Word("b64encode"), after @ ..] = trim(after)
            {
                *rest = after;
                term = self.base64(&term);
            } else {
                return self.settle(term, rest);
            }
        }
    }

    fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|names| names.contains(name))
    }

    fn named(&mut self, name: &str, rest: &mut Tokens<'_>) -> Term {
        if self.is_local(name) {
            let code = format!("{name}{}", if RESERVED.contains(&name) { "_" } else { "" });
            let is_whole = !matches!(rest, [Mark("." | "["), ..]);
            return Term { code, is: if is_whole { Is::Computed } else { Is::Local } };
        }
        if BUILT_IN.contains(&name) {
            return Term::computed(name.to_owned());
        }
        if let [Mark("("), ..] = trim(rest)
            && self.depth <= MAX_DEPTH
        {
            *rest = trim(rest);
            // `getip(master)` is how one tutorial spells `getip('master')`.
            if let [_, Word(node), Mark(")"), after @ ..] = *rest
                && !self.is_local(node)
                && let Some(address) = self.address_by_bare_name(name, node)
            {
                *rest = after;
                return address;
            }
            let arguments = self.arguments(rest);
            return self.function(name, &arguments);
        }
        if name != "variables" {
            return self.global(name);
        }
        let (key, after) = match *rest {
            [Mark("."), Word(_), Mark("("), ..] => return self.all_variables(),
            [Mark("."), Word(key), after @ ..] => (Term::constant(*key), after),
            [Mark("["), Quoted(key), Mark("]"), after @ ..] => (constant(key), after),
            _ => return self.all_variables(),
        };
        *rest = after;
        self.variable(key.value().and_then(Value::as_str).unwrap_or_default())
    }

    /// Takes a `.key` or a `[key]`, if one comes next.
    fn key(&mut self, rest: &mut Tokens<'_>) -> Option<Term> {
        let (key, after) = match *rest {
            [Mark("."), Word(name), after @ ..] => (Term::constant(*name), after),
            [Mark("."), Number(index), after @ ..] => (constant(index), after),
            [Mark("["), after @ ..] if self.depth <= MAX_DEPTH => {
                *rest = after;
                let inside = self.list(rest, "]");
                return Some(match &inside[..] {
                    [only] => only.clone(),
                    _ => Term::computed(codes(&inside)),
                });
            }
            _ => return None,
        };
        *rest = after;
        Some(key)
    }

    fn arguments(&mut self, rest: &mut Tokens<'_>) -> Vec<Term> {
        *rest = &rest[1..];
        self.list(rest, ")")
    }

    /// What is between commas, up to and with `close`.
    fn list(&mut self, rest: &mut Tokens<'_>, close: &str) -> Vec<Term> {
        let mut items = Vec::new();
        self.depth += 1;
        loop {
            items.push(self.sequence(rest, &[",", close], false));
            if rest.split_off_first() != Some(&Mark(",")) {
                break;
            }
        }
        self.depth -= 1;
        if matches!(&items[..], [only] if only.code.is_empty()) { Vec::new() } else { items }
    }

    /// Makes what may be undefined count as empty, unless the template allows for it.
    fn settle(&self, term: Term, rest: Tokens<'_>) -> Term {
        let is_guarded = match trim(rest) {
            [Word("is") | Mark("="), ..] => true,
            [Mark("|"), after @ ..] => matches!(trim(after), [Word("default" | "d"), ..]),
            _ => false,
        };
        match &term.is {
            _ if is_guarded => return term,
            Is::Undefined(name) => {
                self.warn(format!("`{name}` is not defined, and counts as empty, as in Occopus"));
                if !term.code.starts_with("vars") {
                    return Term::constant("");
                }
            }
            Is::Local if self.is_lax => {}
            _ => return term,
        }
        Term { code: format!("({} | default(''))", term.code), is: Is::Local }
    }
}

pub fn codes(terms: &[Term]) -> String {
    terms.iter().map(|term| &*term.code).collect::<Vec<_>>().join(", ")
}

fn constant(written: &str) -> Term {
    let environment = minijinja::Environment::empty();
    let value = environment.compile_expression(written).and_then(|code| code.eval(()));
    let value = value.ok().and_then(|value| {
        value.as_str().map(Value::from).or_else(|| value.as_i64().map(Value::from))
    });
    match value {
        Some(value) if value.is_string() || literal(&value) == written => Term::constant(value),
        _ => Term::computed(written.to_owned()),
    }
}

/// Without blanks at either end.
fn trim<'t>(mut tokens: Tokens<'t>) -> Tokens<'t> {
    if let [Space(_), rest @ ..] = tokens {
        tokens = rest;
    }
    if let [rest @ .., Space(_)] = tokens { rest } else { tokens }
}
