//! A mapping that keeps track of the keys that were read, so that none is dropped silently.

use std::cell::RefCell;

use remuda_core::spec::LoadError;
use remuda_core::suggest::nearest;

use crate::notes::Notes;
use crate::source::Node;

pub struct Section<'a> {
    pub node: &'a Node,
    /// For messages, such as "a node".
    what: &'a str,
    asked_for: RefCell<Vec<&'static str>>,
}

impl<'a> Section<'a> {
    pub fn new(node: &'a Node, what: &'a str) -> Result<Self, LoadError> {
        node.entries()?;
        Ok(Self { node, what, asked_for: RefCell::default() })
    }

    pub fn get(&self, key: &'static str) -> Option<&'a Node> {
        self.asked_for.borrow_mut().push(key);
        self.node.get(key)
    }

    pub fn items(&self, key: &'static str) -> &'a [Node] {
        self.get(key).map_or(&[], Node::items)
    }

    pub fn require(&self, key: &'static str) -> Result<&'a Node, LoadError> {
        self.get(key).ok_or_else(|| {
            self.node.place.error(format!("{} needs `{key}`", self.what), format!("add `{key}`"))
        })
    }

    pub fn whole_number(&self, key: &'static str) -> Result<Option<u32>, LoadError> {
        let number = |node: &Node| {
            let error = || node.place.error(format!("`{key}` is not a whole number"), "write one");
            node.text()?.trim().parse().map_err(|_| error())
        };
        self.get(key).map(number).transpose()
    }

    pub fn flag(&self, key: &'static str) -> Result<Option<bool>, LoadError> {
        let flag = |node: &Node| {
            let hint = "write `true` or `false`";
            boolean(node.text()?)
                .ok_or_else(|| node.place.error(format!("`{key}` is not a boolean"), hint))
        };
        self.get(key).map(flag).transpose()
    }

    /// Warns of each of `keys` that is there and not `false`. Each comes with its advice, if any.
    pub fn leave_out(&self, keys: &[(&'static str, &str)], notes: &Notes) {
        for (key, advice) in keys {
            let is_on = |node: &&Node| node.as_str().and_then(boolean) != Some(false);
            let Some(node) = self.get(key).filter(is_on) else { continue };
            let joint = if advice.is_empty() { "" } else { "; " };
            let message = format!("`{key}` has no equivalent, and is left out{joint}{advice}");
            notes.warn(&node.place, message);
        }
    }

    /// The entries that nobody asked for.
    pub fn rest(&self) -> Vec<(&'a str, &'a Node)> {
        let entries = self.node.entries().unwrap_or_default().iter();
        let entries = entries.map(|(key, value)| (key.as_str(), value));
        entries.filter(|(key, _)| !self.asked_for.borrow().contains(key)).collect()
    }

    /// Warns of every key that nobody asked for.
    pub fn finish(&self, notes: &Notes) {
        let known = self.asked_for.borrow();
        for (key, value) in self.rest() {
            // A missing blank makes one key of `password:value`.
            let key = key.split([':', '=', ' ']).next().unwrap_or_default();
            let guess = nearest(key, known.iter().copied());
            let guess = guess.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
            let message = format!("`{key}` is no key of {}, and is left out{guess}", self.what);
            notes.warn(&value.place, message);
        }
    }
}

pub fn boolean(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}
