//! A pool's network security group. Azure's own default rules let a network's nodes reach each other.

use std::collections::BTreeMap;

use remuda_core::driver::{CloudError, Create, ErrorKind, Resource};
use remuda_driver_kit::firewall::{self, RULES};
use serde_json::{Value, json};

use crate::azure::arm::{Arm, Call};
use crate::azure::client::RegionClient;
use crate::azure::item::{Item, list_at, text_at};
use crate::azure::types::SECURITY_GROUPS;
use crate::azure::{Attributes, group};

pub const PART: &str = "ports";
const SECURITY_RULES: &str = "/properties/securityRules";
/// Leaves room before ours for rules that deny.
const FIRST_PRIORITY: u64 = 1000;

pub fn resource(group: &Item) -> Resource {
    let opening = group.list(SECURITY_RULES).iter().filter(|rule| opens(rule));
    let attribute = firewall::join(opening.flat_map(|rule| read(&rule["properties"])));
    Resource { attributes: Attributes::from([(RULES.to_owned(), attribute)]), ..group.resource() }
}

/// Whether a rule allows inbound traffic. Rules that deny, or are about outbound traffic, are
/// somebody else's and stay as they are.
fn opens(rule: &Value) -> bool {
    let is = |field, word| text_at(rule, field).is_some_and(|text| text.eq_ignore_ascii_case(word));
    is("/properties/direction", "Inbound") && is("/properties/access", "Allow")
}

fn read(rule: &Value) -> Vec<String> {
    let one_or_many = |one, many| {
        let many = list_at(rule, many).iter().filter_map(Value::as_str);
        many.chain(text_at(rule, one)).collect::<Vec<_>>()
    };
    let protocol = text_at(rule, "/protocol").unwrap_or_default().to_lowercase();
    let mut lines = Vec::new();
    for source in one_or_many("/sourceAddressPrefix", "/sourceAddressPrefixes") {
        for ports in one_or_many("/destinationPortRange", "/destinationPortRanges") {
            let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
            lines.push(format!("{protocol} {first} {last} {source}"));
        }
    }
    lines
}

/// The `properties` of Azure's rules for an attribute: one for each protocol and source.
pub fn rules(attribute: &str) -> Vec<Value> {
    let mut ports: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for line in firewall::split(attribute) {
        if let [protocol, first, last, source] = line.split(' ').collect::<Vec<_>>()[..] {
            let range = if first == last { first.to_owned() } else { format!("{first}-{last}") };
            ports.entry((protocol, source)).or_default().push(range);
        }
    }
    let rule = |((protocol, source), ranges): ((&str, &str), Vec<String>)| {
        json!({
            "direction": "Inbound",
            "access": "Allow",
            "protocol": if protocol == "udp" { "Udp" } else { "Tcp" },
            "sourceAddressPrefix": source,
            "sourcePortRange": "*",
            "destinationAddressPrefix": "*",
            "destinationPortRanges": ranges,
        })
    };
    ports.into_iter().map(rule).collect()
}

/// `others`, followed by the rules of `attributes` at priorities that are free.
fn all_rules(others: Vec<Value>, attributes: &Attributes) -> Value {
    let is_free = |priority: &u64| others.iter().all(|r| r["properties"]["priority"] != *priority);
    let rules = rules(attributes.get(RULES).map_or("", String::as_str));
    let ours =
        rules.into_iter().zip((FIRST_PRIORITY..).filter(is_free)).map(|(mut rule, priority)| {
            rule["priority"] = json!(priority);
            json!({ "name": format!("remuda-{priority}"), "properties": rule })
        });
    others.iter().cloned().chain(ours).collect()
}

pub async fn create(client: &RegionClient, request: &Create) -> Result<Resource, CloudError> {
    let name: String = request.part.params()?;
    let fields =
        json!({ "properties": { "securityRules": all_rules(Vec::new(), &request.attributes) } });
    Ok(resource(&client.make(SECURITY_GROUPS, request, &name, fields).await?))
}

pub async fn update(
    arm: &Arm,
    group: &Resource,
    wanted: &Attributes,
) -> Result<Resource, CloudError> {
    let now = arm.reread(&group.id, SECURITY_GROUPS.version).await?;
    let others = now.list(SECURITY_RULES).iter().filter(|rule| !opens(rule)).cloned().collect();
    let body = json!({
        "location": now.json["location"],
        "tags": now.json["tags"],
        "properties": { "securityRules": all_rules(others, wanted) },
    });
    let call = Call::put(&group.id, SECURITY_GROUPS.version, body).only_if_still(&now);
    Ok(resource(&arm.write(call).await?))
}

/// Deletes the group, unless something still uses it. Our own interfaces have left it by now.
pub async fn delete(arm: &Arm, group: &Resource) -> Result<(), CloudError> {
    let Some(now) = arm.look_up(&group.id, SECURITY_GROUPS.version).await? else { return Ok(()) };
    let users = [now.ids("/properties/networkInterfaces"), now.ids("/properties/subnets")];
    group::refuse_to_orphan(ErrorKind::Invalid, users.concat())?;
    arm.delete(&group.id, SECURITY_GROUPS.version).await
}
