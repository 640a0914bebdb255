//! Occopus's variables as `vars`. A node's own stand under its name, since pools have none.

use std::collections::BTreeMap;

use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::{self, Map, Yaml};
use serde_json::Value;

use super::auth::AuthData;
use super::infra::Infra;
use crate::notes::{Notes, is_placeholder, names_a_credential, placeholder};
use crate::source::{Data, Node};

pub struct Variables {
    pub section: Map,
    /// `section`, as templates see it.
    pub values: Value,
    /// `values` with the credentials that the user will fill in again. It must never be written.
    pub true_values: Value,
    shared: Vec<String>,
    /// For each node, the key of `vars` that has its own.
    own: Vec<Option<String>>,
}

impl Variables {
    pub fn read(infra: &Infra<'_>, auth: &AuthData, notes: &Notes) -> Result<Self, LoadError> {
        let true_values =
            Self::carry(infra, &Carrier { auth: None, notes: &Notes::default() })?.values;
        Ok(Self { true_values, ..Self::carry(infra, &Carrier { auth: Some(auth), notes })? })
    }

    fn carry(infra: &Infra<'_>, carrier: &Carrier<'_>) -> Result<Self, LoadError> {
        let read = |node: Option<&Node>| {
            node.map_or(Ok(&[][..]), Node::entries).map(|entries| carrier.map(entries))
        };
        let shared = read(infra.variables)?;
        let mut section = shared.clone();
        let mut own = Vec::new();
        for node in &infra.nodes {
            let variables = read(node.variables)?;
            let mut key = node.pool.replace('-', "_");
            while section.get(&key).is_some() {
                key += "_own";
            }
            let merged = variables.entries().map(|(name, it)| (name, merge(shared.get(name), it)));
            section.offer(&key, Some(merged.collect::<Map>()));
            own.push(section.get(&key).map(|_| key));
        }
        let values = Yaml::Map(section.clone()).to_value();
        let shared = shared.entries().map(|(name, _)| name.to_owned()).collect();
        Ok(Self { section, values, true_values: Value::Null, shared, own })
    }

    /// Every variable of a node, with the keys that lead to it in `vars`.
    pub fn paths(&self, node: usize) -> BTreeMap<&str, Vec<&str>> {
        let shared = self.shared.iter().map(|name| (name.as_str(), vec![name.as_str()]));
        let own = self.own[node].iter().flat_map(|key| {
            let names = self.values[key].as_object().into_iter().flat_map(|map| map.keys());
            names.map(|name| (name.as_str(), vec![key.as_str(), name]))
        });
        shared.chain(own).collect()
    }
}

/// Mappings merge at every depth, and the node's own value wins.
fn merge(shared: Option<&Yaml>, own: &Yaml) -> Yaml {
    let (Some(Yaml::Map(shared)), Yaml::Map(own)) = (shared, own) else { return own.clone() };
    let inherited = shared.entries().filter(|(key, _)| own.get(key).is_none());
    let inherited = inherited.map(|(key, value)| (key, value.clone()));
    let merged = own.entries().map(|(key, value)| (key, merge(shared.get(key), value)));
    Yaml::Map(inherited.chain(merged).collect())
}

/// Copies values, but replaces credentials with placeholders.
pub struct Carrier<'a> {
    /// Without it, credentials are copied too.
    pub auth: Option<&'a AuthData>,
    pub notes: &'a Notes,
}

impl Carrier<'_> {
    fn map(&self, entries: &[(String, Node)]) -> Map {
        entries.iter().map(|(key, node)| (key, self.value(key, node))).collect()
    }

    pub fn value(&self, key: &str, node: &Node) -> Yaml {
        match &node.data {
            Data::Null => Yaml::bare("null"),
            Data::List(items) => Yaml::List(items.iter().map(|it| self.value(key, it)).collect()),
            Data::Map(entries) => self.map(entries).into(),
            Data::Scalar { text, .. } if self.is_credential(key, text) => {
                let replacement = placeholder(key);
                let message = format!(
                    "`{key}` looks like a credential, so `{replacement}` stands in its place; \
                     a fleet file's `vars` and scripts are stored and sent as they are"
                );
                self.notes.warn(&node.place, message);
                replacement.into()
            }
            Data::Scalar { text, is_bare } => {
                self.notes.list_placeholders(&node.start_of_text(), text);
                typed(text, *is_bare)
            }
        }
    }

    fn is_credential(&self, key: &str, text: &str) -> bool {
        let Some(auth) = self.auth else { return false };
        let is_named = names_a_credential(key) && crate::section::boolean(text).is_none();
        (is_named || text.contains("PRIVATE KEY-----") || auth.holds(text))
            && !text.is_empty()
            && !is_placeholder(text)
    }
}

/// A scalar that keeps the type that it had.
pub fn typed(text: &str, is_bare: bool) -> Yaml {
    match text {
        "True" | "TRUE" | "False" | "FALSE" if is_bare => Yaml::Bare(text.to_lowercase()),
        _ if is_bare && yaml::looks_typed(text) && yaml::can_be_bare(text) => Yaml::bare(text),
        _ => text.into(),
    }
}
