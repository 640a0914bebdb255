//! A task's variables. Secrets become references, and their values are kept out of all other text.

use std::sync::LazyLock;

use regex::Regex;
use remuda_core::spec::checks::check_variable;
use remuda_core::spec::yaml::{Map, Yaml};

use super::script::literal;
use crate::notes::{Notes, names_a_credential, placeholder};
use crate::source::Place;

/// A shorter secret is not looked for in other text, where it would match by chance.
const SHORTEST_SECRET: usize = 8;

#[derive(Clone)]
pub enum Value {
    Text(String),
    /// Read from this variable of the user's at launch.
    Reference(String),
}

#[derive(Default)]
pub struct Env {
    variables: Vec<(String, Value, Place)>,
    /// The secrets that the task has in plain text: a variable's name, and the value.
    secrets: Vec<(String, String)>,
}

impl Env {
    /// Adds a variable. One with no value, and one that looks like a credential, is a reference.
    pub fn add(&mut self, name: &str, value: Option<&str>, place: &Place, notes: &Notes) {
        match value.filter(|text| text.is_empty() || !is_credential(name, text)) {
            Some(text) => self.set(name, Value::Text(text.to_owned()), place, notes),
            None => self.add_secret(name, value, place, notes),
        }
    }

    pub fn add_secret(&mut self, name: &str, value: Option<&str>, place: &Place, notes: &Notes) {
        if let Some(value) = value.filter(|it| !it.is_empty() && check_variable(name).is_ok()) {
            notes.warn(place, not_copied(name));
            self.remember_secret(name, value);
        }
        self.set(name, Value::Reference(name.to_owned()), place, notes);
    }

    /// Keeps `value` out of the other variables and the scripts.
    pub fn remember_secret(&mut self, name: &str, value: &str) {
        self.secrets.push((name.to_owned(), value.to_owned()));
    }

    pub fn set(&mut self, name: &str, value: Value, place: &Place, notes: &Notes) {
        // A name that is not valid is not quoted, since a missing blank puts the value in it.
        if let Err(problem) = check_variable(name) {
            return notes.warn(place, format!("this variable is left out: {}", problem.message));
        }
        self.take(name);
        self.variables.push((name.to_owned(), value, place.clone()));
    }

    /// Makes a reference of each variable whose text holds a secret. Call it after the last `add`.
    pub fn hide_copies(&mut self, notes: &Notes) {
        self.secrets
            .retain(|(name, value)| value.len() >= SHORTEST_SECRET && !name.contains(value));
        // One secret may be a part of another.
        self.secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        for (name, value, place) in &mut self.variables {
            if matches!(value, Value::Text(text) if self.secrets.iter().any(|it| text.contains(&it.1)))
            {
                notes.warn(place, not_copied(name));
                *value = Value::Reference(name.clone());
            }
        }
    }

    /// A script that reads each secret from its variable, where it had the value.
    pub fn hide_in(&self, script: &str, place: &Place, notes: &Notes) -> String {
        self.secrets.iter().fold(script.to_owned(), |script, (name, value)| {
            let Some(at) = script.find(value) else { return script };
            let message =
                format!("the value of `{name}` is replaced by `${{{name}}}`; check its quotes");
            notes.warn(&place.lines_down(script[..at].matches('\n').count()), message);
            script.replace(value, &format!("${{{name}}}"))
        })
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.variables.iter().find(|it| it.0 == name).map(|it| &it.1)
    }

    pub fn take(&mut self, name: &str) -> Option<(Value, Place)> {
        let (_, value, place) =
            self.variables.remove(self.variables.iter().position(|it| it.0 == name)?);
        Some((value, place))
    }

    pub(super) fn to_map(&self) -> Map {
        let written = |value: &Value| match value {
            Value::Text(text) => literal(text).into(),
            Value::Reference(name) => reference(name),
        };
        self.variables.iter().map(|(name, value, _)| (name, written(value))).collect()
    }
}

/// A container's `registry`. `password` is the variable that has it.
pub fn registry(username: Option<&str>, password: &str, place: &Place, notes: &Notes) -> Map {
    let username = username.map_or_else(|| placeholder("username"), str::to_owned);
    notes.list_placeholders(place, &username);
    Map::default().with("username", username).with("password", reference(password))
}

pub fn not_copied(name: &str) -> String {
    format!("the value is taken for a secret, and is not copied; set `{name}` in your environment")
}

fn reference(variable: &str) -> Yaml {
    Map::default().with("env", variable).into()
}

fn is_credential(name: &str, value: &str) -> bool {
    /// Well-known tokens, private keys, and URLs with a password.
    static TELLTALE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"\b(hf_|gh[pos]_|github_pat_|sk-|nvapi-|AKIA)[\w-]{16}|PRIVATE KEY-|://[^/\s]*:[^/\s]+@";
        Regex::new(pattern).expect("a valid pattern")
    });
    names_a_credential(name) || name.to_uppercase().ends_with("_KEY") || TELLTALE.is_match(value)
}
