//! From YAML or JSON to a tree that knows where each key is.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Number, Value};
use serde_saphyr::granit_parser::{
    ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag,
};

use super::cloud_config;
use crate::spec::Segment;
use crate::spec::error::{Fault, Position};
use crate::spec::text::MAX_BYTES;

const MAX_DEPTH: usize = 64;
/// What a value weighs besides its text, so that aliases of empty lists run into the limit too.
const OVERHEAD: usize = 8;

#[derive(Clone)]
pub struct Node {
    /// For a mapping's value, where its key is.
    pub at: Position,
    /// Shared among aliases.
    pub content: Rc<Content>,
    /// Its YAML tag, such as `yaml_import`, in a file that may have tags.
    pub tag: Option<Rc<str>>,
    /// Whether it is a scalar without quotes, which other readers may take for a number.
    pub is_bare: bool,
    /// Whether its list is a mapping that was read verbatim: keys and values in turn.
    pub(super) is_mapping: bool,
    /// Roughly the bytes that it takes when written out without aliases.
    weight: usize,
    /// Levels of lists and mappings.
    height: usize,
}

pub enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
}

impl Node {
    fn new(at: Position, content: Content) -> Self {
        let grow = |(weight, height): (usize, usize), (key, child): (&str, &Node)| {
            (weight + key.len() + child.weight, height.max(child.height + 1))
        };
        let (weight, height) = match &content {
            Content::Scalar(value) => (value.as_str().map_or(0, str::len), 0),
            Content::List(items) => items.iter().map(|item| ("", item)).fold((0, 1), grow),
            Content::Map(map) => map.iter().map(|(key, node)| (&**key, node)).fold((0, 1), grow),
        };
        let content = Rc::new(content);
        let weight = weight + OVERHEAD;
        Self { at, content, tag: None, is_bare: false, is_mapping: false, weight, height }
    }

    pub fn to_value(&self) -> Value {
        match &*self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(map) => {
                map.iter().map(|(key, node)| (key.clone(), node.to_value())).collect()
            }
        }
    }

    /// Where `path` leads, or the nearest ancestor that exists.
    pub fn position(&self, path: &[Segment]) -> Position {
        let Some((first, rest)) = path.split_first() else { return self.at };
        let child = match (&*self.content, first) {
            (Content::Map(map), Segment::Key(key)) => map.get(key),
            (Content::List(items), Segment::Index(index)) => items.get(*index),
            // A single item stands for a list of one.
            (_, Segment::Index(0)) => Some(self),
            _ => None,
        };
        child.map_or(self.at, |child| child.position(rest))
    }

    fn is_null(&self) -> bool {
        matches!(*self.content, Content::Scalar(Value::Null))
    }
}

pub(crate) fn parse(text: &str) -> Result<Node, Fault> {
    parse_with_tags(text, &[])
}

/// `None` unless `text` is YAML.
pub fn read(text: &str) -> Option<Value> {
    parse(text).ok().map(|node| node.to_value())
}

/// Parses YAML, refusing any tag but `tags` and YAML's own.
pub fn parse_with_tags(text: &str, tags: &[&str]) -> Result<Node, Fault> {
    let mut builder = Builder::new(text, Dialect::Fleet { tags });
    let mut root = Node::new(Position::after(""), Content::Scalar(Value::Null));
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(root),
            (event, at) => match builder.node(event, at, 0)? {
                empty if empty.is_null() => {}
                document if root.is_null() => root = document,
                _ => {
                    let hint = "a file holds one: remove the `---` before this line";
                    return Err(Fault::new(at, "a second YAML document", hint));
                }
            },
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Dialect<'a> {
    Fleet {
        tags: &'a [&'a str],
    },
    /// Left for cloud-init to interpret: scalars stay text, and mappings keep their order and `<<`.
    Verbatim,
}

pub(super) struct Builder<'a> {
    text: &'a str,
    dialect: Dialect<'a>,
    parser: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Node>,
    /// The weight of all aliases so far.
    aliased: usize,
}

impl<'a> Builder<'a> {
    pub fn new(text: &'a str, dialect: Dialect<'a>) -> Self {
        let parser = Parser::new_from_str(text);
        Self { text, dialect, parser, anchors: BTreeMap::new(), aliased: 0 }
    }

    /// The next event that bears on the tree.
    pub fn next(&mut self) -> Result<(Event<'a>, Position), Fault> {
        for result in self.parser.by_ref() {
            let (event, span) = result.map_err(|error| match self.dialect {
                Dialect::Fleet { .. } => syntax_fault(&error, self.text),
                Dialect::Verbatim => {
                    cloud_config::syntax_fault(error.kind(), position(error.marker()))
                }
            })?;
            if event.is_node() || matches!(event, Event::SequenceEnd | Event::MappingEnd) {
                return Ok((event, position(&span.start)));
            }
        }
        Ok((Event::StreamEnd, Position::after("")))
    }

    pub fn node(&mut self, event: Event<'a>, at: Position, depth: usize) -> Result<Node, Fault> {
        let (tag, is_text) = match (event.tag(), self.dialect) {
            (None, _) => (None, false),
            (Some(tag), Dialect::Verbatim) => (Some(cloud_config::tag_name(tag, at)?), false),
            (Some(tag), Dialect::Fleet { tags }) if tags.contains(&tag.suffix()) => {
                (Some(tag.suffix().into()), false)
            }
            (Some(tag), Dialect::Fleet { .. }) => (None, tagged_as_text(tag, at)?),
        };
        let is_verbatim = matches!(self.dialect, Dialect::Verbatim);
        let is_mapping = is_verbatim && matches!(event, Event::MappingStart(..));
        let is_bare = !is_text && matches!(event.scalar(), Some((_, ScalarStyle::Plain)));
        let anchor = event.anchor_id();
        let content = match event {
            Event::Alias(anchor) => return self.alias(anchor, at, depth),
            Event::Scalar(text, ..) if is_bare && !is_verbatim => Content::Scalar(plain(&text)),
            Event::Scalar(text, ..) => Content::Scalar(text.into()),
            _ if depth == MAX_DEPTH => return Err(self.over_limit(too_deep(at))),
            Event::SequenceStart(..) => self.list(depth + 1)?,
            Event::MappingStart(..) if is_verbatim => self.list(depth + 1)?,
            Event::MappingStart(..) => self.map(depth + 1)?,
            _ => return Err(Fault::new(at, "expected a value", "check the lines above")),
        };
        let node = Node { tag, is_bare, is_mapping, ..Node::new(at, content) };
        self.anchors.extend(anchor.map(|anchor| (anchor, node.clone())));
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, at: Position, depth: usize) -> Result<Node, Fault> {
        let Some(node) = self.anchors.get(&anchor) else {
            return Err(Fault::new(at, "an alias inside its own anchor", "move it outside"));
        };
        self.aliased += node.weight;
        let limit = match self.dialect {
            Dialect::Fleet { .. } => MAX_BYTES,
            Dialect::Verbatim => cloud_config::MAX_WEIGHT,
        };
        if self.aliased > limit {
            let message = "aliases expand to more than the limit of 4 MiB for a file";
            return Err(self.over_limit(Fault::new(at, message, "look for aliases of aliases")));
        }
        if depth + node.height > MAX_DEPTH {
            return Err(self.over_limit(too_deep(at)));
        }
        Ok(Node { at, ..node.clone() })
    }

    fn over_limit(&self, fault: Fault) -> Fault {
        match (self.dialect, fault.at) {
            (Dialect::Verbatim, Some(at)) => cloud_config::too_large(at),
            _ => fault,
        }
    }

    fn list(&mut self, depth: usize) -> Result<Content, Fault> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(Content::List(items)),
                (event, at) => items.push(self.node(event, at, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Content, Fault> {
        let mut own: BTreeMap<String, Node> = BTreeMap::new();
        let mut merged = BTreeMap::new();
        loop {
            let (event, at) = self.next()?;
            if matches!(event, Event::MappingEnd) {
                merged.append(&mut own);
                return Ok(Content::Map(merged));
            }
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = self.key(event, at, depth)?;
            let (event, value_at) = self.next()?;
            let value = Node { at, ..self.node(event, value_at, depth)? };
            if is_merge {
                merge(&mut merged, &value)?;
            } else if let Some(first) = own.insert(key.clone(), value) {
                let hint = format!("keep either this one or the one on line {}", first.at.line);
                return Err(Fault::new(at, format!("repeated key `{key}`"), hint));
            }
        }
    }

    /// Keys are text, however they look.
    fn key(&mut self, event: Event<'a>, at: Position, depth: usize) -> Result<String, Fault> {
        if let Some((text, ScalarStyle::Plain)) = event.scalar()
            && text.starts_with(char::is_whitespace)
        {
            let message = "indented with a special space, as in text copied from a web page";
            return Err(Fault::new(at, message, "indent with plain spaces"));
        }
        let written = event.scalar().map(|(text, _)| text.to_owned());
        let node = self.node(event, at, depth)?;
        match (written, &*node.content) {
            (Some(text), _) => Ok(text),
            (None, Content::Scalar(Value::String(text))) => Ok(text.clone()),
            (None, Content::Scalar(other)) => Ok(other.to_string()),
            (None, _) => {
                let hint = "if this is a template that starts with `{{`, put it in quotes";
                Err(Fault::new(at, "a key must be text, not a list or a mapping", hint))
            }
        }
    }
}

/// Of several merged mappings, the first that has a key wins.
fn merge(into: &mut BTreeMap<String, Node>, source: &Node) -> Result<(), Fault> {
    match &*source.content {
        Content::List(sources) => sources.iter().try_for_each(|source| merge(into, source)),
        Content::Map(map) => {
            for (key, node) in map {
                into.entry(key.clone()).or_insert_with(|| node.clone());
            }
            Ok(())
        }
        Content::Scalar(_) => {
            Err(Fault::new(source.at, "`<<` can merge only mappings", "write `<<: *anchor`"))
        }
    }
}

/// An unquoted scalar is a number or a boolean only if that prints back exactly as it was written.
fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" => true.into(),
        "false" => false.into(),
        _ => match text.parse::<Number>() {
            Ok(number) if number.to_string() == text => number.into(),
            _ => text.into(),
        },
    }
}

fn tagged_as_text(tag: &Tag, at: Position) -> Result<bool, Fault> {
    match tag.core_suffix() {
        Some(name) => Ok(name == "str"),
        None => {
            let hint = "if the value is text that starts with `!`, put it in quotes";
            Err(Fault::new(at, "YAML tags are not supported", hint))
        }
    }
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}

fn too_deep(at: Position) -> Fault {
    Fault::new(at, format!("nested deeper than the limit of {MAX_DEPTH} levels"), "flatten it")
}

fn syntax_fault(error: &ScanError, text: &str) -> Fault {
    let at = position(error.marker());
    let near =
        |found: fn(&str) -> bool| text.lines().skip(at.line.saturating_sub(2)).take(2).any(found);
    let hint = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(at),
        _ if near(|line| line.starts_with("```")) => {
            "remove the lines of backticks around the text"
        }
        _ if near(|line| line.trim_start().starts_with("//")) => "start a comment with `#`",
        _ if near(|line| line.contains('\u{a0}')) => "replace the no-break spaces with plain ones",
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation => "indent with spaces",
        ErrorKind::MappingValueNotAllowed => {
            "check the indentation, and put a value that contains `: ` in quotes"
        }
        ErrorKind::UnknownAnchor => {
            "define the `&anchor` above, or quote text that starts with `*`"
        }
        ErrorKind::UnknownQuotedScalarEscape => {
            "write `\\\\` for a backslash, or use single quotes"
        }
        _ => "check the indentation, quotes and brackets here and just above",
    };
    Fault::new(at, format!("not valid YAML: {}", error.info()), hint)
}
