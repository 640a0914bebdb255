//! Finds where a template reads the names that it is given, whichever branches it takes.
//!
//! The answer decides which nodes are replaced, so it cannot come from minijinja's
//! `undeclared_variables`, which overlooks `vars.model[:3]`.

/// `vars.name`, `vars["name"]` or the whole of `vars`, and the same for the other names.
pub(crate) struct Mention<'a> {
    pub root: &'a str,
    /// `None` if any entry may be read.
    pub name: Option<&'a str>,
    /// Whether a test or `| default` follows, which allows for its absence.
    pub guarded: bool,
    /// Whether it is tested for truth, as in `if vars.name`.
    pub is_condition: bool,
    /// Whether `==`, `!=` or `in` follows.
    pub is_compared: bool,
    /// Where its tag starts, in bytes.
    pub offset: usize,
}

enum Token<'a> {
    Word(&'a str),
    Quoted(&'a str),
    Mark(char),
}

use Token::{Mark, Quoted, Word};

pub(crate) fn mentions(source: &str) -> Vec<Mention<'_>> {
    let mut found = Vec::new();
    let mut rest = source;
    while let Some((_, after_brace)) = rest.split_once('{') {
        rest = after_brace;
        let Some(inside) = rest.strip_prefix(['{', '%']) else { continue };
        let offset = source.len() - rest.len() - 1;
        let is_block = rest.starts_with('%');
        let tokens;
        (tokens, rest) = tag(inside, if is_block { "%}" } else { "}}" });
        if is_block && matches!(tokens[..], [Word("raw"), ..] | [Mark(_), Word("raw"), ..]) {
            rest = rest.split_once("endraw").map_or("", |(_, after)| after);
        }
        found.extend((0..tokens.len()).filter_map(|start| mention(&tokens, start, offset)));
    }
    found
}

fn mention<'a>(tokens: &[Token<'a>], start: usize, offset: usize) -> Option<Mention<'a>> {
    let ([Word(root @ ("vars" | "pools" | "fleet" | "pool" | "node")), after @ ..], false) =
        (&tokens[start..], matches!(tokens[..start], [.., Mark('.')]))
    else {
        return None;
    };
    let (name, after) = match after {
        [Mark('.'), Word(name), after @ ..] => (Some(*name), after),
        [Mark('['), Quoted(name), Mark(']'), after @ ..] if !name.contains('\\') => {
            (Some(*name), after)
        }
        _ => (None, after),
    };
    let guarded = matches!(after, [Word("is"), ..] | [Mark('|'), Word("default" | "d"), ..]);
    let is_condition = matches!(tokens[..start], [.., Word("if" | "elif" | "not" | "and" | "or")])
        && matches!(after, [] | [Mark('-')] | [Mark(')') | Word("and" | "or" | "else"), ..]);
    let is_compared = matches!(after, [Mark('=' | '!'), Mark('='), ..] | [Word("in" | "not"), ..]);
    Some(Mention { root, name, guarded, is_condition, is_compared, offset })
}

/// The tokens up to `end`, and the text after it.
fn tag<'a>(mut rest: &'a str, end: &str) -> (Vec<Token<'a>>, &'a str) {
    let mut tokens = Vec::new();
    let mut open_braces = 0_usize;
    loop {
        rest = rest.trim_start();
        if let (Some(after), 0) = (rest.strip_prefix(end), open_braces) {
            return (tokens, after);
        }
        let Some(first) = rest.chars().next() else { return (tokens, rest) };
        let after_first = &rest[first.len_utf8()..];
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let token;
        (token, rest) = match first {
            '"' | '\'' => quoted(after_first, first),
            _ if is_word(first) => {
                let (word, after) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
                (Word(word), after)
            }
            _ => (Mark(first), after_first),
        };
        match token {
            Mark('{') => open_braces += 1,
            Mark('}') => open_braces = open_braces.saturating_sub(1),
            _ => {}
        }
        tokens.push(token);
    }
}

fn quoted(text: &str, quote: char) -> (Token<'_>, &str) {
    let mut escaped = false;
    let split = text.split_once(|c| {
        let closes = c == quote && !escaped;
        escaped = c == '\\' && !escaped;
        closes
    });
    let (inside, after) = split.unwrap_or((text, ""));
    (Quoted(inside), after)
}
