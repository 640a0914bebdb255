//! Allocations, security groups and their rules.

use serde_json::{Value, json};

use super::compute::user_of;
use super::project::{ALLOCATION, GROUP, Kind, NETWORK, Project, RULE, Record, SUBNETS};
use super::wire::require;
use crate::fake::json::{items, text};
use crate::fake::{Item, Reply};

pub fn public_address(item: &Item<Record>) -> String {
    format!("203.0.113.{}/32", item.number % 250 + 1)
}

pub fn status(project: &Project, item: &Item<Record>) -> Value {
    match item.kind {
        ALLOCATION if item.phase != "CREATING" => {
            let user = user_of(project, &item.id);
            json!({
                "state": user.map_or(item.phase, |_| "ASSIGNED"),
                "details": { "allocatedCidr": public_address(item) },
                "assignment": user.map(|id| json!({ "networkInterface": { "instanceId": id } })),
            })
        }
        // A group has no other state.
        GROUP => json!({ "state": "READY" }),
        _ => json!({ "state": item.phase }),
    }
}

/// Checks the `spec` of a new resource, and fills in its defaults.
pub fn complete(
    project: &Project,
    kind: Kind,
    metadata: &Value,
    spec: &mut Value,
) -> Result<(), Reply> {
    match kind {
        ALLOCATION => project.get(SUBNETS, text(&spec["ipv4Public"]["subnetId"])).map(drop),
        GROUP => require(spec["networkId"] == NETWORK, 3, "unknown network"),
        RULE => {
            let rule = spec.get("ingress").unwrap_or(&spec["egress"]);
            let lists = ["sourceCidrs", "destinationCidrs", "destinationPorts"];
            let fits = lists.iter().all(|list| items(&rule[list]).len() <= 8);
            require(rule.is_object() && fits, 3, "a rule has at most 8 CIDRs and 8 ports")?;
            if let Some(source) = rule["sourceSecurityGroupId"].as_str() {
                project.get(GROUP, source)?;
            }
            let others =
                project.all(RULE).filter(|it| it.metadata["parentId"] == metadata["parentId"]);
            require(others.count() < 60, 9, "a group has at most 60 rules")?;
            (spec["priority"], spec["type"]) = (json!(500), json!("STATEFUL"));
            Ok(())
        }
        _ => require(false, 7, "the fake makes no subnets"),
    }
}
