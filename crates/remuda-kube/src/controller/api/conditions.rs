//! A status's conditions. Setting one to what it is changes nothing, and so writes nothing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use remuda_core::Timestamp;
use serde::{Deserialize, Serialize};

use super::time;

/// The length limit of an Event's note.
const LONGEST_MESSAGE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

/// The reason for a condition or an Event: a word for programs, and a message for people.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reason {
    pub reason: String,
    pub message: String,
}

impl Reason {
    pub fn new(reason: &str, message: impl ToString) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        Self { reason: reason.to_owned(), message }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: ConditionStatus,
    #[serde(flatten)]
    pub why: Reason,
    pub last_transition_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.name == name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|condition| condition.status == ConditionStatus::True)
    }

    pub fn set(&mut self, name: &str, status: ConditionStatus, why: Reason, now: Timestamp) {
        let (name, last_transition_time) = (name.to_owned(), Some(time(now)));
        let new = Condition { name, status, why, last_transition_time, observed_generation: None };
        match self.0.iter_mut().find(|old| old.name == new.name) {
            Some(old) if old.status == status => old.why = new.why,
            Some(old) => *old = new,
            None => self.0.push(new),
        }
    }

    /// Sets a condition to true, with its own name as the reason, as Karpenter does.
    pub fn set_true(&mut self, name: &str, now: Timestamp) {
        self.set(name, ConditionStatus::True, Reason::new(name, ""), now);
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|condition| condition.name != name);
    }

    /// Sets `name` to true if all of `parts` are, and otherwise copies the first that is not.
    pub fn summarise(&mut self, name: &str, parts: &[&str], now: Timestamp) {
        for part in parts {
            if self.get(part).is_none() {
                self.set(
                    part,
                    ConditionStatus::Unknown,
                    Reason::new("AwaitingReconciliation", ""),
                    now,
                );
            }
        }
        let mut parts = parts.iter().filter_map(|part| self.get(part));
        match parts.find(|part| part.status != ConditionStatus::True).cloned() {
            Some(part) => self.set(name, part.status, part.why, now),
            None => self.set_true(name, now),
        }
    }

    /// Records which generation of the spec the conditions describe, for `kubectl wait`.
    pub fn set_observed_generation(&mut self, generation: Option<i64>) {
        self.0.iter_mut().for_each(|condition| condition.observed_generation = generation);
    }
}
