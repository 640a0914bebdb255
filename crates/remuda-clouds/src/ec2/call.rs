//! One request of the Query API: an action and its flat parameters.

use std::collections::BTreeMap;

use remuda_core::Mark;

/// Parameters are kept sorted, so that a repeat is the same byte for byte.
#[derive(Clone)]
pub struct Call {
    pub action: &'static str,
    params: BTreeMap<String, String>,
}

impl Call {
    pub fn new(action: &'static str) -> Self {
        Self { action, params: BTreeMap::new() }
    }

    pub fn set(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.params.insert(name.into(), value.to_string());
        self
    }

    pub fn set_some(self, name: impl Into<String>, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.set(name, value),
            None => self,
        }
    }

    /// Sets `name.1`, `name.2` and so on.
    pub fn list(self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        (1..).zip(values).fold(self, |call, (n, value)| call.set(format!("{name}.{n}"), value))
    }

    pub fn filter(self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let filter = self.next_entry("Filter", "Name");
        self.set(format!("{filter}.Name"), name).list(&format!("{filter}.Value"), values)
    }

    /// Sets `name.1.Key`, `name.1.Value` and so on.
    pub fn tags(self, name: &str, tags: &BTreeMap<String, String>) -> Self {
        (1..).zip(tags).fold(self, |call, (n, (key, value))| {
            call.set(format!("{name}.{n}.Key"), key).set(format!("{name}.{n}.Value"), value)
        })
    }

    /// Has the call tag the resources of one type that it creates with the mark and `others`.
    pub fn marking(self, of_type: &str, mark: &Mark, others: &BTreeMap<String, String>) -> Self {
        let entry = self.next_entry("TagSpecification", "ResourceType");
        let tags = others.clone().into_iter().chain(mark.to_tags()).collect();
        self.set(format!("{entry}.ResourceType"), of_type).tags(&format!("{entry}.Tag"), &tags)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.params.get(name).map(String::as_str)
    }

    pub fn encode(&self, version: &str) -> String {
        url::form_urlencoded::Serializer::new(String::new())
            .append_pair("Action", self.action)
            .append_pair("Version", version)
            .extend_pairs(&self.params)
            .finish()
    }

    fn next_entry(&self, list: &str, field: &str) -> String {
        let taken = (1..).take_while(|n| self.params.contains_key(&format!("{list}.{n}.{field}")));
        format!("{list}.{}", taken.count() + 1)
    }
}
