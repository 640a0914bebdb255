//! A user's cloud-config as a tree. No error quotes it, since it may hold a pasted secret.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_saphyr::granit_parser::{ErrorKind, Event, Tag};

use super::parse::{Builder, Dialect};
use super::{Content, Node, Yaml};
use crate::spec::Problem;
use crate::spec::error::{Fault, Position};

/// The limit on a cloud-config's weight: far more than any cloud takes, and little enough to hold
/// in memory.
pub(super) const MAX_WEIGHT: usize = 8 << 20;
const NODE_WEIGHT: usize = 32;
const LOOK_THERE: &str = "check that line and those above it";

/// Parses a cloud-config. `None` if there are only comments. A bare word stays bare, for cloud-init
/// to decide its type.
pub fn read_cloud_config(text: &str) -> Result<Option<Yaml>, Problem> {
    let mut builder = Builder::new(text, Dialect::Verbatim);
    let mut read = || {
        let root = match builder.next()? {
            (Event::StreamEnd, _) => return Ok(None),
            (event, at) => expand(&builder.node(event, at, 0)?, &mut 0)?,
        };
        match builder.next()? {
            (Event::StreamEnd, _) => Ok(Some(root)),
            (_, at) => Err(Fault::new(at, "a second YAML document", LOOK_THERE)),
        }
    };
    read().map_err(|Fault { at, problem }| {
        let line = at.map_or(1, |at| at.line);
        Problem {
            message: format!("line {line} of the cloud-config: {}", problem.message),
            ..problem
        }
    })
}

/// Writes aliases out. `weight` is roughly the memory that is taken so far.
fn expand(node: &Node, weight: &mut usize) -> Result<Yaml, Fault> {
    let (text, items) = match &*node.content {
        Content::Scalar(value) => (value.as_str(), &[][..]),
        Content::List(items) => (None, &items[..]),
        Content::Map(_) => (None, &[][..]),
    };
    *weight += NODE_WEIGHT + text.map_or(0, str::len);
    if *weight > MAX_WEIGHT {
        return Err(too_large(node.at));
    }
    let value = match text {
        Some(text) if node.is_bare && text.bytes().all(|it| matches!(it, b' '..=b'~')) => {
            Yaml::bare(text)
        }
        Some(text) => Yaml::text(text),
        None if node.is_mapping => mapping(items, weight)?,
        None => Yaml::List(items.iter().map(|it| expand(it, weight)).collect::<Result<_, _>>()?),
    };
    Ok(match &node.tag {
        Some(tag) => Yaml::Tagged(tag.to_string(), Box::new(value)),
        None => value,
    })
}

fn mapping(items: &[Node], weight: &mut usize) -> Result<Yaml, Fault> {
    let mut seen = BTreeSet::new();
    let entries = items.as_chunks().0.iter().map(|[written, value]| {
        let (key, refuse) =
            (expand(written, weight)?, |why| Fault::new(written.at, why, LOOK_THERE));
        let name = key.as_str().ok_or_else(|| refuse("a key that is not text"))?;
        if name != "<<" && !seen.insert(name.to_owned()) {
            return Err(refuse("a key is given twice, and cloud-init would drop one"));
        }
        Ok((key, expand(value, weight)?))
    });
    entries.collect::<Result<_, _>>().map(Yaml::Map)
}

pub(super) fn tag_name(tag: &Tag, at: Position) -> Result<Rc<str>, Fault> {
    match (tag.handle(), tag.suffix()) {
        ("tag:yaml.org,2002:", name) if name.chars().all(|c| c.is_ascii_alphabetic()) => {
            Ok(name.into())
        }
        _ => Err(Fault::new(at, "a YAML tag that cloud-init does not know", LOOK_THERE)),
    }
}

pub(super) fn syntax_fault(kind: &ErrorKind, at: Position) -> Fault {
    match kind {
        // cloud-init's reader takes it, as in `[su, -, ubuntu]`.
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => {
            Fault::new(at, "a lone `-` in a list", "put it in quotes")
        }
        _ => Fault::new(at, "not valid YAML", LOOK_THERE),
    }
}

pub(super) fn too_large(at: Position) -> Fault {
    Fault::new(at, "too large or too deep, with its aliases written out", LOOK_THERE)
}
