//! Takes out of a cloud's messages whatever tells whose account it is, or where.
//!
//! The drivers have hidden the secrets that they send. What is left is hidden by its value where
//! that is known, and else by its look.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;
use remuda_core::spec::Cloud;
use remuda_core::{Choices, Environment};

const HIDDEN: &str = "[hidden]";
/// Shorter values would match ordinary words.
const SHORTEST_VALUE: usize = 4;

static IDENTIFYING: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"[a-z][a-z0-9+]*://[^\s'`),]+",
        r"arn:[^\s'`),]+",
        r"(?i:/subscriptions/)[^\s'`),]+",
        r"[\w.+-]+@[\w.:-]*\w",
        // Addresses, and host names that have three labels or a port.
        r"\b\d{1,3}([.-]\d{1,3}){3}\b",
        r"(?i:\b([0-9a-f]{1,4}:){4,7}[0-9a-f]{1,4}\b|\b([0-9a-f]{1,4}:)+(:[0-9a-f]{1,4})+\b)",
        r"\b([a-z0-9-]+\.){2,}[a-z]{2,}\b|\b[a-z0-9-]+\.[a-z]{2,}:\d+",
        // The ids of accounts, projects, resources and keys, and tokens.
        r"(?i:\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{16,}\b)",
        r"\b\d{8,}\b|\bA[A-Z0-9]{15,}\b|[\w+/=-]{60,}",
    ];
    Regex::new(&patterns.join("|")).expect("the patterns are valid")
});

pub struct Redactor {
    values: Vec<String>,
}

impl Redactor {
    pub fn new(cloud: &Cloud, environment: &Environment) -> Self {
        let settings = cloud.options.iter().filter(|(key, _)| !is_public(key));
        let settings = settings
            .flat_map(|(_, value)| value.as_array().into_iter().flatten().chain([value]))
            .filter_map(|value| value.as_str());
        let own = ["HOME", "USER"].into_iter().filter_map(|name| environment.var(name));
        Self { values: settings.chain(own).map(str::to_owned).collect() }
    }

    pub fn hide_account(&mut self, account: &str, choices: &Choices) {
        let chosen = choices.variables().filter(|(name, _)| !is_public(name));
        let values = account.split([' ', ',', '(', ')']).chain(chosen.map(|(_, it)| it.as_str()));
        self.values.extend(values.map(str::to_owned));
    }

    pub fn redact(&self, text: &str) -> String {
        let mut values: Vec<_> =
            self.values.iter().filter(|it| it.len() >= SHORTEST_VALUE).collect();
        values.sort_by_key(|value| Reverse(value.len()));
        let text = IDENTIFYING.replace_all(text, HIDDEN).into_owned();
        values.into_iter().fold(text, |text, value| text.replace(value, HIDDEN))
    }
}

fn is_public(setting: &str) -> bool {
    ["region", "location"].iter().any(|public| setting.to_lowercase().ends_with(public))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_identifies_an_account_goes_and_what_explains_a_failure_stays() {
        let options = serde_json::json!({ "resource_group": "acme-lab", "hosts": ["dgx1"], "region": "westeurope" });
        let cloud = Cloud { options: options.as_object().unwrap().clone(), ..Cloud::default() };
        let mut redactor = Redactor::new(&cloud, &[("HOME", "/home/ada")].into_iter().collect());
        redactor.hide_account("physics", &Choices::default());
        for private in [
            "123456789012",
            "arn:aws:sts::123456789012:assumed-role/admin/ada",
            "AKIAIOSFODNN7EXAMPLE",
            "/subscriptions/0b1f6471-1bf0-4dda-aec3-cb9272f09590/resourceGroups/x",
            "0B1F6471-1BF0-4DDA-AEC3-CB9272F09590",
            "8f1c0a7e5d3b4c2a9e6f7d8c1b2a3e4f",
            "ada@example.org",
            "ubuntu@203.0.113.7",
            "203.0.113.7",
            "2001:db8::7",
            "2001:db8:0:1:2:3:4:5",
            "https://keystone.example.org:5000/v3",
            "keystone.example.org",
            "acme-lab",
            "dgx1",
            "physics",
            "/home/ada",
        ] {
            assert_eq!(
                redactor.redact(&format!("no {private}, sorry")),
                format!("no {HIDDEN}, sorry")
            );
        }
        let public = "RunInstances: InvalidGroup.NotFound: g5.xlarge in westeurope needs ec2:RunInstances \
            and Microsoft.Compute/virtualMachines/start/action at 12:30:01 (403)";
        assert_eq!(redactor.redact(public), public);
    }
}
