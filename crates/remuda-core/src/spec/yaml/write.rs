//! From a tree to text that reads the same in YAML 1.1 and 1.2.

use super::tree::{Line, Map, Yaml};

/// What fits in this many columns may go on one line, in brackets.
const WIDTH: usize = 100;
const FLOW_MARKS: [char; 8] = [',', '[', ']', '{', '}', ':', '?', '#'];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// As a person would write it, with no more quotes or lines than it takes.
    Readable,
    /// In ASCII, with all text in quotes or in a block. More keys can be appended to it.
    Strict,
}

impl Yaml {
    /// The document of a mapping that is not empty.
    pub fn to_document(&self, style: Style) -> String {
        let mut text = String::new();
        self.write(style, 0, WIDTH, &mut text);
        text.split_off(1)
    }

    /// Continues a line that has a key or a dash and ends at `column`. Further lines have `indent`.
    fn write(&self, style: Style, indent: usize, column: usize, text: &mut String) {
        let margin = " ".repeat(indent);
        let fits = |flow: &String| {
            flow.len() == 2 || style == Style::Readable && column + flow.len() < WIDTH
        };
        match self {
            Self::Text(value) if suits_block(value, style) => {
                *text += if value.ends_with('\n') { " |\n" } else { " |-\n" };
                for line in value.lines() {
                    text.extend([if line.is_empty() { "" } else { &margin }, line, "\n"]);
                }
            }
            Self::Text(value) => text.extend([" ", &scalar(value, style, false), "\n"]),
            Self::Bare(value) => text.extend([" ", value, "\n"]),
            Self::Tagged(tag, value) => {
                text.extend([" !!", tag]);
                value.write(style, indent, column, text);
            }
            _ if let Some(flow) = self.flow().filter(fits) => text.extend([" ", &flow, "\n"]),
            Self::Map(map) => {
                text.push('\n');
                map.write(style, &margin, text);
            }
            Self::List(items) => {
                text.push('\n');
                items.iter().for_each(|item| item.write_item(style, &margin, text));
            }
        }
    }

    fn write_item(&self, style: Style, margin: &str, text: &mut String) {
        let mut rest = String::new();
        self.write(style, margin.len() + 2, margin.len() + 1, &mut rest);
        let joins_dash = style == Style::Readable || matches!(self, Self::Map(_));
        match rest.strip_prefix('\n').filter(|_| joins_dash) {
            Some(nested) => text.extend([margin, "- ", nested.trim_start()]),
            None => text.extend([margin, "-", &rest]),
        }
    }

    /// The value on one line. `None` if it has comments, several lines, or mappings within
    /// mappings.
    fn flow(&self) -> Option<String> {
        let inner = |value: &Self| match value {
            Self::Map(map) if map.0.len() > 1 => None,
            _ => value.flow(),
        };
        match self {
            Self::Text(text) => (!text.contains('\n')).then(|| scalar(text, Style::Readable, true)),
            Self::Bare(text) => (!text.contains(FLOW_MARKS)).then(|| text.clone()),
            Self::List(items) => {
                let items = items.iter().map(inner).collect::<Option<Vec<_>>>()?;
                Some(format!("[{}]", items.join(", ")))
            }
            Self::Tagged(..) => None,
            Self::Map(map) if map.0.is_empty() => Some("{}".to_owned()),
            Self::Map(map) => {
                let entries = map.0.iter().map(|line| match line {
                    Line::Entry(key, value) => {
                        Some(format!("{}: {}", key.as_key(Style::Readable, true), inner(value)?))
                    }
                    Line::Comment(_) | Line::Blank => None,
                });
                Some(format!("{{ {} }}", entries.collect::<Option<Vec<_>>>()?.join(", ")))
            }
        }
    }

    fn as_key(&self, style: Style, in_flow: bool) -> String {
        match self {
            Self::Bare(word) => word.clone(),
            _ => scalar(self.as_str().unwrap_or_default(), style, in_flow),
        }
    }
}

impl Map {
    pub fn to_document(&self, style: Style) -> String {
        let mut text = String::new();
        self.write(style, "", &mut text);
        text
    }

    fn write(&self, style: Style, margin: &str, text: &mut String) {
        for line in &self.0 {
            match line {
                Line::Blank => text.push('\n'),
                Line::Comment(comment) => text.extend([margin, "# ", comment, "\n"]),
                Line::Entry(key, value) => {
                    let start = format!("{margin}{}:", key.as_key(style, false));
                    *text += &start;
                    // Sections of the document are never put on one line.
                    let column = if margin.is_empty() { WIDTH } else { start.len() };
                    value.write(style, margin.len() + 2, column, text);
                }
            }
        }
    }
}

/// Whether it can stand without quotes, if only as a number or a boolean.
pub fn can_be_bare(text: &str) -> bool {
    let mut characters = text.chars();
    let starts_well = match characters.next() {
        Some('-' | '+' | '.') => characters.next().is_some_and(char::is_alphanumeric),
        first => first.is_some_and(|first| first.is_alphanumeric() || "/_$(".contains(first)),
    };
    starts_well
        && !text.ends_with([':', ' '])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(|c: char| is_special(c) || (c.is_whitespace() && c != ' '))
}

/// Whether some version of YAML might take it for a number, a time, a boolean or nothing.
pub fn looks_typed(text: &str) -> bool {
    const WORDS: [&str; 9] = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"];
    let lower = text.to_lowercase();
    let is_numeric = |c: char| c.is_ascii_digit() || "+-._: etz".contains(c);
    WORDS.contains(&&*lower)
        || lower.starts_with(['+', '-', '.'])
        || ["0x", "0o", "0b"].iter().any(|prefix| lower.starts_with(prefix))
        || (lower.starts_with(|c: char| c.is_ascii_digit()) && lower.chars().all(is_numeric))
}

/// What YAML wants escaped, or takes for the end of a line.
pub(crate) fn is_special(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || ['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}'].contains(&c)
}

fn scalar(text: &str, style: Style, in_flow: bool) -> String {
    let is_readable = style == Style::Readable;
    if is_readable
        && can_be_bare(text)
        && !looks_typed(text)
        && !(in_flow && text.contains(FLOW_MARKS))
    {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted += "\\n",
            '\t' if is_readable => quoted += "\\t",
            ' '..='~' => quoted.push(c),
            _ if is_readable && !is_special(c) => quoted.push(c),
            '\0'..='\u{ffff}' => quoted += &format!("\\u{:04x}", u32::from(c)),
            _ => quoted += &format!("\\U{:08x}", u32::from(c)),
        }
    }
    quoted + "\""
}

/// Whether `|` can hold it with no hint on indentation or on trailing lines.
fn suits_block(text: &str, style: Style) -> bool {
    let last_line = text.strip_suffix('\n').unwrap_or(text).rsplit('\n').next();
    let is_allowed = match style {
        Style::Readable => text.contains('\n'),
        Style::Strict => text.ends_with('\n') && text.is_ascii() && !text.contains('\t'),
    };
    is_allowed
        && !text.contains(is_special)
        && !text.starts_with(char::is_whitespace)
        && last_line.is_some_and(|line| !line.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::spec::yaml::read;

    fn tree() -> impl Strategy<Value = Yaml> {
        let text = || {
            prop_oneof![
                "[-a1 \n\t:#'\"\\\\{}\\[\\],&*!|>%@`?~<=.é\r\u{85}\u{a0}\u{2028}]{0,8}",
                "(no|True|null|0644|3\\.10|1e3|22:22|2026-01-01|<<|---)",
                ".{0,120}",
            ]
        };
        text().prop_map(Yaml::Text).prop_recursive(4, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Yaml::List),
                prop::collection::btree_map(text(), inner, 0..4)
                    .prop_map(|entries| Yaml::Map(entries.into_iter().collect())),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_is_written_reads_back_the_same(value in tree()) {
            let document = Yaml::Map(Map::default().with("first", value).with("last", "end"));
            for written in [Style::Readable, Style::Strict].map(|it| document.to_document(it)) {
                prop_assert_eq!(read(&written), Some(document.to_value()), "{}", written);
            }
        }
    }
}
