//! A translated part of an expression.

use serde_json::Value;

use super::lex::is_word;

#[derive(Clone)]
pub struct Term {
    /// The code in Remuda's Jinja, which can take a `.key` or a `[0]`.
    pub code: String,
    pub is: Is,
}

#[derive(Clone, PartialEq)]
pub enum Is {
    /// Its code is this value, written out.
    Constant(Value),
    /// In `vars`, where it has this value.
    Variable(Value),
    /// Occopus prints nothing for it. The text is its name there.
    Undefined(String),
    /// A placeholder for what has no equivalent, whatever is done with it.
    Lost,
    /// Within a name that the template itself binds, so it may be undefined.
    Local,
    Computed,
}

impl Term {
    pub fn computed(code: String) -> Self {
        Self { code, is: Is::Computed }
    }

    pub fn constant(value: impl Into<Value>) -> Self {
        let value = value.into();
        Self { code: literal(&value), is: Is::Constant(value) }
    }

    pub fn value(&self) -> Option<&Value> {
        match &self.is {
            Is::Constant(value) | Is::Variable(value) => Some(value),
            _ => None,
        }
    }

    /// `.key`, `['key']` or `[0]`.
    pub fn child(self, key: &Value) -> Self {
        let code = self.code + &step(key);
        let name = key.as_str().map_or_else(|| key.to_string(), str::to_owned);
        let within = |parent: &Value| match key.as_u64() {
            Some(index) => parent.get(index as usize).cloned(),
            None => parent.get(&name).cloned(),
        };
        let is = match self.is {
            Is::Constant(Value::String(_)) | Is::Variable(Value::String(_)) => Is::Computed,
            Is::Constant(parent) => match within(&parent) {
                Some(value) => return Self::constant(value),
                None => {
                    return Self { code: format!("{{}}{}", step(key)), is: Is::Undefined(name) };
                }
            },
            Is::Variable(parent) => within(&parent).map_or(Is::Undefined(name), Is::Variable),
            other => other,
        };
        Self { code, is }
    }
}

pub fn step(key: &Value) -> String {
    match key.as_str() {
        Some(name) if name.starts_with(char::is_alphabetic) && name.chars().all(is_word) => {
            format!(".{name}")
        }
        _ => format!("[{}]", literal(key)),
    }
}

/// A value as a Jinja literal, with single quotes, which need no escape in most of YAML's scalars.
pub fn literal(value: &Value) -> String {
    let list = |items: Vec<String>| items.join(", ");
    match value {
        Value::Null => "none".to_owned(),
        Value::String(text) if !text.contains(|c: char| c.is_control() || "'\\".contains(c)) => {
            format!("'{text}'")
        }
        Value::Array(items) => format!("[{}]", list(items.iter().map(literal).collect())),
        Value::Object(map) => {
            let entry =
                |(key, value)| format!("{}: {}", literal(&Value::from(key)), literal(value));
            let entries = map.iter().map(|(key, value)| entry((key.as_str(), value)));
            format!("{{ {} }}", list(entries.collect()))
        }
        _ => value.to_string(),
    }
}
