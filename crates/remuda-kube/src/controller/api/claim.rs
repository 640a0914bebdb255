//! Karpenter's NodeClaim. Writes are patches, so fields that are not here are left as they are.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use remuda_core::Timestamp;
use remuda_core::units::HumanDuration;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Conditions, names, quantity, timestamp};

#[derive(Clone, Debug, Deserialize)]
pub struct NodeClaim {
    pub metadata: ObjectMeta,
    pub spec: ClaimSpec,
    #[serde(default)]
    pub status: ClaimStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub node_class_ref: ClassReference,
    pub requirements: Vec<Requirement>,
    pub taints: Vec<Taint>,
    pub startup_taints: Vec<Taint>,
    resources: Resources,
    expire_after: Option<String>,
    termination_grace_period: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClassReference {
    pub group: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Requirement {
    pub key: String,
    pub operator: String,
    pub values: Vec<String>,
    pub min_values: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    pub conditions: Conditions,
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    #[serde(rename = "imageID")]
    pub image_id: Option<String>,
    pub node_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<BTreeMap<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocatable: Option<BTreeMap<String, Value>>,
}

impl NodeClaim {
    pub fn id(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn fleet(&self) -> String {
        fleet_of(self.id())
    }

    pub fn created(&self) -> Timestamp {
        self.metadata.creation_timestamp.as_ref().map(timestamp).unwrap_or_default()
    }

    pub fn deleted(&self) -> Option<Timestamp> {
        self.metadata.deletion_timestamp.as_ref().map(timestamp)
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers().iter().any(|name| name == names::FINALIZER)
    }

    pub fn expire_after(&self) -> Option<Duration> {
        duration(self.spec.expire_after.as_deref()?)
    }

    /// When the claim's node is terminated, whatever still runs on it.
    pub fn termination_time(&self) -> Option<Timestamp> {
        let stated = self.annotations().get(names::TERMINATION_TIME);
        let stated = stated.and_then(|text| Some(text.parse::<jiff::Timestamp>().ok()?.into()));
        let grace = self.spec.termination_grace_period.as_deref().and_then(duration);
        stated.or(self.deleted().zip(grace).map(|(deleted, grace)| deleted + grace))
    }

    /// The resource requests above zero, in cores, bytes or units.
    pub fn requests(&self) -> impl Iterator<Item = (&str, f64)> {
        let amount = |value: &Value| value.as_f64().or_else(|| quantity::parse(value.as_str()?));
        let requests = self.spec.resources.requests.iter();
        let amounts = requests.filter_map(move |(name, it)| Some((name.as_str(), amount(it)?)));
        amounts.filter(|(_, amount)| *amount > 0.0)
    }

    pub fn storage_bytes(&self) -> Option<u64> {
        let (_, bytes) = self.requests().find(|(name, _)| *name == "storage")?;
        Some(bytes as u64)
    }

    /// The first resource that the claim requests and that a Node does not have.
    pub fn missing_from(&self, allocatable: &BTreeMap<String, Quantity>) -> Option<&str> {
        let has = |name| allocatable.get(name).and_then(|it| quantity::parse(&it.0)) > Some(0.0);
        self.requests().map(|(name, _)| name).find(|name| *name != "storage" && !has(*name))
    }
}

/// The name of the fleet that serves a claim. It comes from the UID, as claim names can be reused.
pub fn fleet_of(uid: &str) -> String {
    uid.replace('-', "")
}

/// Parses a Go duration. `Never` gives `None`.
fn duration(text: &str) -> Option<Duration> {
    text.parse().ok().map(HumanDuration::duration)
}

impl Requirement {
    /// Whether a label's value meets the requirement. `value` is `None` if the label is absent.
    pub fn allows(&self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.iter().any(|it| it == value));
        let number = |text: &str| text.parse::<i64>().ok();
        let bound = self.values.first().and_then(|bound| number(bound));
        let order = value.and_then(number).zip(bound).map(|(value, bound)| value.cmp(&bound));
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => order.is_some_and(|order| order.is_gt()),
            "Gte" => order.is_some_and(|order| order.is_ge()),
            "Lt" => order.is_some_and(|order| order.is_lt()),
            "Lte" => order.is_some_and(|order| order.is_le()),
            _ => false,
        }
    }
}

impl std::fmt::Display for Requirement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(format!("{} {} {}", self.key, self.operator, self.values.join(",")).trim_end())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn each_operator_allows_what_karpenters_does() {
        let shown = [None, Some("1"), Some("2"), Some("10"), Some("x")];
        for (operator, allowed) in [
            ("In", "--+--"),
            ("NotIn", "++-++"),
            ("Exists", "-++++"),
            ("DoesNotExist", "+----"),
            ("Gt", "---+-"),
            ("Gte", "--++-"),
            ("Lt", "-+---"),
            ("Lte", "-++--"),
            ("Like", "-----"),
        ] {
            let it: Requirement =
                from_value(json!({ "operator": operator, "values": ["2"] })).unwrap();
            let signs = shown.map(|value| if it.allows(value) { "+" } else { "-" });
            assert_eq!(signs.concat(), allowed, "{operator}");
        }
    }

    #[test]
    fn durations_are_read_as_go_writes_them() {
        let seconds = |text| duration(text).map(|it| it.as_secs());
        assert_eq!(["720h0m0s", "1m30s", "0s"].map(seconds), [2_592_000, 90, 0].map(Some));
        assert_eq!(seconds("Never"), None);
    }
}
