//! A fleet file on its way to a server, which has the clouds and the secrets but not the files.

use std::path::Path;

use serde_json::Value;

use super::Loader;
use super::loader::read_keys;
use crate::spec::document::Document;
use crate::spec::error::{Position, RECEIVED};
use crate::spec::{Fleet, LoadError, Problem, Segment, yaml};

pub struct FleetBundle {
    /// The fleet, with only its keys checked. The server validates the rest.
    pub fleet: Fleet,
    source: Document,
}

impl FleetBundle {
    /// Reads a fleet file, but none of the files that it names.
    pub fn read(path: &Path) -> Result<Self, LoadError> {
        let not_found = || LoadError::not_found(&path.display().to_string());
        let source = Document::read(path)?.ok_or_else(not_found)?;
        let fleet = read_keys(&source).map_err(|problem| source.error(problem))?;
        Ok(Self { fleet, source })
    }

    /// Gives some of the fleet's `vars` other values.
    pub fn with_vars(mut self, vars: &[(String, String)]) -> Result<Self, LoadError> {
        self.fleet.set_vars(vars).map_err(|problem| self.source.error(problem))?;
        Ok(self)
    }

    /// Brings in the text of the files that the fleet names.
    pub fn pack(mut self, loader: &Loader<'_>) -> Result<Self, LoadError> {
        let Self { fleet, source } = &mut self;
        crate::spec::checks::check_name(&fleet.name)
            .map_err(|it| source.error(it.under("fleet")))?;
        for (name, pool) in &mut fleet.pools {
            let inlined = loader.inline_files(pool, &source.dir);
            inlined.map_err(|problem| source.error(problem.within("pools", name)))?;
        }
        Ok(self)
    }

    /// JSON, with each key on a line of its own.
    pub fn text(&self) -> String {
        let json = format!("{:#}", self.value());
        // The server reads this as YAML, which takes some characters for line ends, or forbids
        // them.
        let mut text = String::with_capacity(json.len());
        for character in json.chars() {
            match yaml::is_special(character) {
                true => text.push_str(&format!("\\u{:04x}", u32::from(character))),
                false => text.push(character),
            }
        }
        text
    }

    /// Maps a mistake that the server found at a line and column of [`text`](Self::text) to its
    /// place in the user's file.
    pub fn mistake(&self, line: usize, column: usize, problem: Problem) -> LoadError {
        let mut path = Vec::new();
        let is_found = Document::parse(&self.text(), RECEIVED, Path::new(""))
            .is_ok_and(|sent| find(&sent, &self.value(), Position { line, column }, &mut path));
        let mut error = self.source.error(problem);
        let at = is_found.then(|| self.source.position(&path));
        (error.line, error.column) = at.map(|at| (at.line, at.column)).unzip();
        error
    }

    fn value(&self) -> Value {
        serde_json::json!(self.fleet)
    }
}

/// Extends `path`, which leads to `value`, to the innermost value that begins `at`.
fn find(sent: &Document, value: &Value, at: Position, path: &mut Vec<Segment>) -> bool {
    let children: Vec<(Segment, &Value)> = match value {
        Value::Object(keys) => keys.iter().map(|(key, it)| (key.as_str().into(), it)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(n, it)| (n.into(), it)).collect(),
        _ => Vec::new(),
    };
    for (segment, child) in children {
        path.push(segment);
        if find(sent, child, at, path) {
            return true;
        }
        path.pop();
    }
    sent.position(path) == at
}
