//! Checks a template's size and depth before it is parsed.
//!
//! minijinja recurses once for each `elif` and each operator, without a limit. This pass reads its
//! tokens in a loop.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Error, ErrorKind};

const MOST_TOKENS: usize = 1_000_000;
/// The deepest nesting of blocks, and of brackets.
const MOST_LEVELS: usize = 64;
/// The most `elif`s of an `if`, counting those of the `if`s around it.
const MOST_ELIFS: usize = 1000;
/// The most operators on any path from the outside of an expression to one of its parts.
const MOST_OPERATORS: usize = 1000;

/// A tag, or a pair of brackets in one.
#[derive(Default)]
struct Group {
    /// The operators of the item since the last comma.
    operators: usize,
    /// The most operators in any group within that item.
    inner: usize,
    /// The most in any earlier item.
    earlier: usize,
}

#[derive(Default)]
struct Scan<'s> {
    /// The `elif`s so far of each block that is open.
    blocks: Vec<usize>,
    tag: Tag<'s>,
}

#[derive(Default)]
struct Tag<'s> {
    is_statement: bool,
    keyword: Option<&'s str>,
    /// Tells `set x = 1` from the `set x` that opens a block.
    has_value: bool,
    innermost: Group,
    outer: Vec<Group>,
}

pub(crate) fn check(source: &str, syntax: &SyntaxConfig) -> Result<(), Error> {
    let mut scan = Scan::default();
    // The parser stops at the same mistake, and reports it.
    let tokens = tokenize(source, false, syntax.clone()).map_while(Result::ok);
    for (count, (token, span)) in tokens.enumerate() {
        let read = match count < MOST_TOKENS {
            true => scan.read(&token),
            false => Err("it has more than the limit of 1,000,000 words and signs in its tags"),
        };
        read.map_err(|excess| {
            let before = source.bytes().take(span.start_offset as usize);
            let line = 1 + before.filter(|byte| *byte == b'\n').count();
            Error::new(ErrorKind::InvalidOperation, format!("line {line} of the script: {excess}"))
        })?;
    }
    Ok(())
}

impl<'s> Scan<'s> {
    fn read(&mut self, token: &Token<'s>) -> Result<(), &'static str> {
        use Token::*;
        let tag = &mut self.tag;
        match token {
            VariableStart | BlockStart => {
                *tag = Tag { is_statement: matches!(token, BlockStart), ..Tag::default() };
            }
            BlockEnd => return self.end_statement(),
            Ident(word) if tag.is_statement && tag.keyword.is_none() => tag.keyword = Some(word),
            BracketOpen | ParenOpen | BraceOpen => {
                tag.count_operator()?;
                tag.outer.push(std::mem::take(&mut tag.innermost));
                if tag.outer.len() > MOST_LEVELS {
                    return Err("brackets nest deeper than the limit of 64");
                }
            }
            BracketClose | ParenClose | BraceClose => {
                if let Some(outer) = tag.outer.pop() {
                    let inner = outer.inner.max(tag.innermost.depth());
                    tag.innermost = Group { inner, ..outer };
                }
            }
            Comma => tag.innermost = Group { earlier: tag.innermost.depth(), ..Group::default() },
            Assign => tag.has_value |= tag.outer.is_empty(),
            Ident("and" | "or" | "not" | "in" | "is" | "if") => tag.count_operator()?,
            Dot | Pipe | Plus | Minus | Mul | Div | FloorDiv | Pow | Mod | Tilde => {
                tag.count_operator()?;
            }
            _ => {}
        }
        Ok(())
    }

    fn end_statement(&mut self) -> Result<(), &'static str> {
        match self.tag.keyword.unwrap_or_default() {
            "set" if self.tag.has_value => {}
            "if" | "for" | "set" | "with" | "macro" | "call" | "filter" | "block"
            | "autoescape" => {
                self.blocks.push(0);
            }
            "elif" => self.blocks.last_mut().into_iter().for_each(|elifs| *elifs += 1),
            word if word.starts_with("end") => drop(self.blocks.pop()),
            _ => {}
        }
        if self.blocks.len() > MOST_LEVELS {
            return Err("blocks nest deeper than the limit of 64");
        }
        match self.blocks.iter().sum::<usize>() <= MOST_ELIFS {
            true => Ok(()),
            false => Err("an `if` has more than the limit of 1,000 `elif`s; look the value up in \
                          a map under `vars`"),
        }
    }
}

impl Tag<'_> {
    fn count_operator(&mut self) -> Result<(), &'static str> {
        self.innermost.operators += 1;
        let around: usize = self.outer.iter().map(|group| group.operators).sum();
        match around + self.innermost.operators + self.innermost.inner <= MOST_OPERATORS {
            true => Ok(()),
            false => Err("an expression has more than the limit of 1,000 operators, filters and \
                          brackets; build it in steps with `set`"),
        }
    }
}

impl Group {
    fn depth(&self) -> usize {
        self.earlier.max(self.operators + self.inner)
    }
}
