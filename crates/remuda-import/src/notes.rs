//! The warnings of one import, and the placeholders and credentials that they are about.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::Warning;
use crate::source::Place;

/// How the tutorials' placeholders start. The first is also how ours do.
const PLACEHOLDERS: [&str; 3] = ["replace_with_", "your_", "add_yes_if_"];

/// The warnings so far. A definition that several nodes share is warned about once.
#[derive(Default)]
pub struct Notes(RefCell<BTreeSet<Warning>>);

impl Notes {
    pub fn warn(&self, place: &Place, message: impl Into<String>) {
        let file = place.file.path.display().to_string();
        let message = message.into().replace(char::is_control, " ");
        self.0.borrow_mut().insert(Warning { file, line: place.at.line, message });
    }

    /// Warns, unless another line has the same warning.
    pub fn warn_once(&self, place: &Place, message: String) {
        if !self.0.borrow().iter().any(|warning| warning.message == message) {
            self.warn(place, message);
        }
    }

    /// Lists the placeholders in a text that starts at `place`.
    pub fn list_placeholders(&self, place: &Place, text: &str) {
        for (down, line) in text.lines().enumerate() {
            // In a script, the other beginnings are as likely to be prose.
            let is_listed = |word: &&str| {
                is_placeholder(word)
                    && (word.len() == text.len() || word.starts_with(PLACEHOLDERS[0]))
            };
            for word in line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(is_listed) {
                self.warn(&place.lines_down(down), format!("fill in the placeholder `{word}`"));
            }
        }
    }

    /// Runs `work` and drops its warnings, which were given already.
    pub fn muted<T>(&self, work: impl FnOnce() -> T) -> T {
        let given = self.0.take();
        let result = work();
        self.0.replace(given);
        result
    }

    pub fn finish(self) -> Vec<Warning> {
        self.0.into_inner().into_iter().collect()
    }
}

pub fn is_placeholder(text: &str) -> bool {
    PLACEHOLDERS.iter().any(|start| text.starts_with(start))
}

pub fn placeholder(what: &str) -> String {
    let what = what.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{}{what}", PLACEHOLDERS[0])
}

/// Whether a key such as `db_password` or `apiToken` is named like one that holds a credential.
pub fn names_a_credential(key: &str) -> bool {
    const ENDS: [&str; 9] = [
        "password",
        "passwd",
        "passphrase",
        "secret",
        "token",
        "apikey",
        "accesskey",
        "secretkey",
        "privatekey",
    ];
    let lower = key.to_lowercase();
    let words: Vec<_> = lower.split(['_', '-', '.']).collect();
    let joined = words.concat();
    ENDS.iter().any(|end| joined.ends_with(end))
        || matches!(words[..], [.., "pass" | "pwd"] | ["password", _])
}
