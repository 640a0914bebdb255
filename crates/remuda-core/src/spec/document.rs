//! A parsed file, which can say where a problem is.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::error::{Fault, Position};
use super::yaml::{self, Node};
use super::{LoadError, Problem, Segment, text};

/// Reads another tool's YAML or JSON file, with errors that quote none of it. `None` if there is
/// no such file.
pub fn read_yaml(path: &Path) -> Result<Option<Value>, LoadError> {
    Ok(Document::read(path)?.map(|document| document.root.to_value()))
}

pub(crate) struct Document {
    pub name: String,
    /// What the names of files in it are relative to.
    pub dir: PathBuf,
    root: Node,
}

impl Document {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>, LoadError> {
        let name = path.display().to_string();
        let text = text::read(path).map_err(|fault| fault.in_file(&name))?;
        text.map(|text| Self::parse(&text, &name, path.parent().unwrap_or(path))).transpose()
    }

    pub fn parse(text: &str, name: &str, dir: &Path) -> Result<Self, LoadError> {
        let root = text::tidy(text).and_then(|text| yaml::parse(&text));
        let root = root.map_err(|fault| fault.in_file(name))?;
        Ok(Self { name: name.to_owned(), dir: dir.to_owned(), root })
    }

    /// Without the top-level keys that are there only to hold anchors or to guide an editor.
    pub fn value(&self) -> Value {
        let mut value = self.root.to_value();
        if let Value::Object(keys) = &mut value {
            keys.retain(|key, _| !key.starts_with("x-") && key != "$schema");
        }
        value
    }

    pub fn position(&self, path: &[Segment]) -> Position {
        self.root.position(path)
    }

    pub fn error(&self, problem: Problem) -> LoadError {
        Fault { at: Some(self.position(&problem.path)), problem }.in_file(&self.name)
    }
}
