//! Jinja's tags and the tokens in them, cut so that joining them gives the source again.

/// The statements that both Occopus and Remuda know.
const STATEMENTS: [&str; 16] = [
    "if",
    "elif",
    "else",
    "endif",
    "for",
    "endfor",
    "set",
    "endset",
    "with",
    "endwith",
    "macro",
    "endmacro",
    "call",
    "endcall",
    "filter",
    "endfilter",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    Word(&'a str),
    /// With its quotes.
    Quoted(&'a str),
    Number(&'a str),
    Space(&'a str),
    Mark(&'a str),
}

impl<'a> Token<'a> {
    pub fn text(self) -> &'a str {
        let (Self::Word(text)
        | Self::Quoted(text)
        | Self::Number(text)
        | Self::Space(text)
        | Self::Mark(text)) = self;
        text
    }
}

pub enum Piece<'a> {
    /// Text, or a `raw` block with its tags.
    Verbatim(&'a str),
    /// `{# ... #}`
    Comment(&'a str),
    /// A `{{` or `{%` that starts no tag.
    Stray(&'a str),
    Tag(Tag<'a>),
}

pub struct Tag<'a> {
    /// Such as `{{` or `{%-`.
    pub open: &'a str,
    pub tokens: Vec<Token<'a>>,
    pub close: &'a str,
}

impl Tag<'_> {
    /// The keyword, unless it is an expression.
    pub fn statement(&self) -> Option<&str> {
        let first = self.tokens.iter().find(|token| !matches!(token, Token::Space(_)));
        self.open.starts_with("{%").then(|| first.map_or("", |token| token.text()))
    }
}

/// The pieces of `source`, each with its text.
pub fn pieces(source: &str) -> impl Iterator<Item = (Piece<'_>, &str)> {
    let mut rest = source;
    // Without this, a script full of `${#` would be searched to its end for each of them.
    let after_comments = source.rfind("#}").map_or(usize::MAX, |end| source.len() - end);
    std::iter::from_fn(move || {
        let is_opening = |at: usize| match rest.as_bytes().get(at + 1) {
            Some(b'{' | b'%') => true,
            Some(b'#') => rest.len() - at - 2 >= after_comments,
            _ => false,
        };
        let opening = rest.match_indices('{').map(|(at, _)| at).find(|at| is_opening(*at));
        let (piece, length) = match opening.unwrap_or(rest.len()) {
            0 if rest.is_empty() => return None,
            0 => opened(rest).unwrap_or((Piece::Stray(&rest[..2]), 2)),
            length => (Piece::Verbatim(&rest[..length]), length),
        };
        let text;
        (text, rest) = rest.split_at(length);
        Some((piece, text))
    })
}

/// What starts with `{{`, `{%` or `{#`, and its length.
fn opened(text: &str) -> Option<(Piece<'_>, usize)> {
    if let Some(inside) = text.strip_prefix("{#") {
        let end = inside.find("#}")?;
        return Some((Piece::Comment(&inside[..end]), end + 4));
    }
    let (tag, length) = tag(text)?;
    let is_valid = match tag.statement() {
        Some("raw") => {
            let mut openings = text.match_indices("{%").map(|(at, _)| at).skip(1);
            let end = openings.find_map(|at| {
                let (tag, length) = self::tag(&text[at..])?;
                (tag.statement() == Some("endraw")).then_some(at + length)
            })?;
            return Some((Piece::Verbatim(&text[..end]), end));
        }
        Some(keyword) => STATEMENTS.contains(&keyword),
        None => {
            let inside = &text[tag.open.len()..length - tag.close.len()];
            minijinja::Environment::empty().compile_expression(inside).is_ok()
        }
    };
    is_valid.then_some((Piece::Tag(tag), length))
}

/// The longest tag. A longer one is taken for text, which bounds the search for its end.
const LONGEST_TAG: usize = 4096;

fn tag(text: &str) -> Option<(Tag<'_>, usize)> {
    let text = &text[..text.floor_char_boundary(LONGEST_TAG)];
    let end = if text.starts_with("{%") { "%}" } else { "}}" };
    let (open, mut rest) = text.split_at(if text[2..].starts_with(['-', '+']) { 3 } else { 2 });
    let mut tokens = Vec::new();
    let mut braces = 0_u8;
    loop {
        let sign = usize::from(rest.starts_with(['-', '+']));
        if braces == 0 && rest[sign..].starts_with(end) {
            let (close, after) = rest.split_at(sign + 2);
            return Some((Tag { open, tokens, close }, text.len() - after.len()));
        }
        let token = token(rest)?;
        match token {
            Token::Mark("{") => braces = braces.checked_add(1).filter(|open| *open < 16)?,
            Token::Mark("}") => braces = braces.checked_sub(1)?,
            _ => {}
        }
        rest = &rest[token.text().len()..];
        tokens.push(token);
    }
}

fn token(text: &str) -> Option<Token<'_>> {
    let first = text.chars().next()?;
    let run = |is_part: fn(char) -> bool| &text[..text.find(|c| !is_part(c)).unwrap_or(text.len())];
    Some(match first {
        '"' | '\'' => {
            let mut characters = text.char_indices().skip(1);
            loop {
                match characters.next()? {
                    (_, '\\') => _ = characters.next(),
                    (at, c) if c == first => break Token::Quoted(&text[..=at]),
                    _ => {}
                }
            }
        }
        '0'..='9' => Token::Number(run(|c| c.is_ascii_alphanumeric())),
        _ if first.is_whitespace() => Token::Space(run(char::is_whitespace)),
        _ if is_word(first) => Token::Word(run(is_word)),
        '=' | '!' | '<' | '>' if text[1..].starts_with('=') => Token::Mark(&text[..2]),
        _ => Token::Mark(&text[..first.len_utf8()]),
    })
}

pub fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
