//! What a driver takes from the environment to find its account, as the ledger remembers it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Values by the names of their variables. An empty one stands for a variable that was not set. A
/// name in lower case is the driver's own, for what no variable can say.
pub type Variables = BTreeMap<String, String>;

/// The environment's values that select an account. They are never secrets. A secret's variable
/// appears only as unset, so that credentials which a later environment has for something else do
/// not displace the remembered profile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// Where the resources are: a region, a subscription or a folder. It holds on every computer.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub location: Variables,
    /// The API's URLs. Another URL may lead to the same cloud, as a proxy's does.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub endpoint: Variables,
    /// Whose credentials, and in which files. Another computer may have others for the account.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sign_in: Variables,
}

impl Choices {
    pub fn variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.location.iter().chain(&self.endpoint).chain(&self.sign_in)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let mut groups = [&self.location, &self.endpoint, &self.sign_in].into_iter();
        groups.find_map(|group| group.get(name)).map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.variables().next().is_none()
    }
}
