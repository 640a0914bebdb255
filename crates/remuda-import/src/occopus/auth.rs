//! `auth_data.yaml`. Nothing that is written in it is ever shown: only the names of what it has.

use std::path::Path;

use remuda_core::spec::LoadError;

use crate::notes::{Notes, is_placeholder, names_a_credential};
use crate::source::Node;

/// The shortest credential that is searched for. A shorter one could match another value by chance.
const SHORTEST: usize = 6;
const SHORTEST_WORD: usize = 12;

#[derive(Default)]
pub struct AuthData {
    /// `None` without the file.
    entries: Option<Vec<Node>>,
}

impl AuthData {
    pub fn read(path: &Path, notes: &Notes) -> Result<Self, LoadError> {
        let root = Node::read_with_imports(path).map_err(without_quotations)?;
        if root.get("resource").is_none() && root.get("config_management").is_none() {
            let hint = "name the file that has a list under `resource`";
            return Err(root.place.error("not an auth_data file of Occopus", hint));
        }
        for entry in root.get("config_management").map_or(&[][..], Node::items) {
            let message = "these credentials are left out: Chef and Puppet have no equivalent";
            notes.warn(&entry.place, message);
        }
        let entries = root.get("resource").map_or(&[][..], Node::items);
        for entry in entries {
            if entry.get_str("type").is_none() {
                return Err(entry.place.error("an entry needs `type`", "add the resource's type"));
            }
        }
        Ok(Self { entries: Some(entries.to_vec()) })
    }

    pub fn is_given(&self) -> bool {
        self.entries.is_some()
    }

    /// The `auth_data` of the first of the entries that match `resource` in the most keys.
    pub fn for_resource(&self, resource: &Node) -> Option<&Node> {
        let closeness = |entry: &Node| {
            let selectors = entry.entries().ok()?.iter().filter(|(key, _)| key != "auth_data");
            let mut matches = selectors.map(|(key, value)| value.as_str() == resource.get_str(key));
            matches.try_fold(0, |count, is_match| is_match.then_some(count + 1))
        };
        let entries = self.entries.iter().flatten().rev();
        let matching =
            entries.filter_map(|entry| Some((closeness(entry)?, entry.get("auth_data")?)));
        matching.max_by_key(|(closeness, _)| *closeness).map(|(_, data)| data)
    }

    /// Whether `text` has one of the file's secrets in it.
    pub fn holds(&self, text: &str) -> bool {
        self.secrets().any(|secret| text.contains(secret))
    }

    /// The file's secrets that can be told from other text: `ubuntu` may be a password, but is also
    /// a word.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let data = self.entries.iter().flatten().filter_map(|entry| entry.get("auth_data"));
        let fields = data.filter_map(|data| data.entries().ok()).flatten();
        let secrets = fields.filter(|(key, _)| names_a_credential(key));
        secrets.filter_map(|(_, value)| value.as_str().map(str::trim)).filter(|secret| {
            let is_word = secret.chars().all(|c| c.is_ascii_lowercase());
            !is_placeholder(secret)
                && secret.len() >= if is_word { SHORTEST_WORD } else { SHORTEST }
        })
    }
}

/// An error without the key or character that it quotes, since here either may be part of a secret.
fn without_quotations(mut error: LoadError) -> LoadError {
    if error.message.starts_with("repeated key") {
        error.message = "a repeated key".to_owned();
    } else if error.message.starts_with("not valid YAML") {
        error.message = "not valid YAML".to_owned();
    }
    error
}
