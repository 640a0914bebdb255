//! Why a file could not be loaded.

use std::fmt;

use super::Problem;

/// What a file that has come over the network is called.
pub(crate) const RECEIVED: &str = "the fleet";

/// A place in a file. Both count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    /// The place just after `text`.
    pub fn after(text: &str) -> Self {
        let last_line = text.rsplit('\n').next().unwrap_or_default();
        Self { line: text.matches('\n').count() + 1, column: last_line.chars().count() + 1 }
    }
}

/// A problem that knows its place, if it has one, but not its file.
#[derive(Debug)]
pub struct Fault {
    pub at: Option<Position>,
    pub problem: Problem,
}

impl Fault {
    pub fn new(at: Position, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { at: Some(at), problem: Problem::new(message).hint(hint) }
    }

    pub fn in_file(self, file: &str) -> LoadError {
        let Problem { path, message, hint } = self.problem;
        LoadError {
            file: file.to_owned(),
            line: self.at.map(|at| at.line),
            column: self.at.map(|at| at.column),
            message: printable(&Problem { path, message, hint: None }.to_string()),
            hint: hint.as_deref().map(printable),
            not_found: false,
        }
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self { at: None, problem }
    }
}

/// Escapes control characters: keys come from the file, and must not control the terminal.
fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A mistake in the fleet file or the configuration file.
///
/// It never quotes the file's lines, since any of them may hold a pasted secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadError {
    pub file: String,
    /// From 1. `None` if the fault is with the whole file.
    pub line: Option<usize>,
    /// From 1, in characters.
    pub column: Option<usize>,
    /// The key's path and the cause.
    pub message: String,
    /// The fix.
    pub hint: Option<String>,
    not_found: bool,
}

impl LoadError {
    /// Whether the fleet file itself is missing, as opposed to one that it names.
    pub fn is_not_found(&self) -> bool {
        self.not_found
    }

    /// Whether it is the sender's mistake, and not one in this computer's configuration file.
    pub fn is_in_what_was_received(&self) -> bool {
        self.file == RECEIVED
    }

    /// The error without its hint.
    pub(crate) fn headline(&self) -> String {
        let Self { file, message, .. } = self;
        match self.line.zip(self.column) {
            Some((line, column)) => format!("{file}:{line}:{column}: {message}"),
            None => format!("{file}: {message}"),
        }
    }

    pub(crate) fn not_found(file: &str) -> Self {
        Self { not_found: true, ..Fault::from(Problem::new("no such file")).in_file(file) }
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        self.hint.iter().try_for_each(|hint| write!(f, "\nhint: {hint}"))
    }
}

impl std::error::Error for LoadError {}
