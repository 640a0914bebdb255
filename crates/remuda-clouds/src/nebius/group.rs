//! Security groups. Each rule is a resource of its own, which cannot be changed.
//!
//! A group's `rules` attribute has the `spec` of each rule, one a line. The group itself stands in
//! them as [`ITSELF`], since its id is not known beforehand.

use std::collections::{BTreeMap, BTreeSet};

use remuda_driver_kit::firewall::{self, RULES};
use remuda_driver_kit::listing::{existing, if_found};
use remuda_driver_kit::marks::unique_name::fingerprint;
use remuda_driver_kit::prelude::*;

use super::api::{Api, Object, Path, entries};
use super::{Nebius, instance, subnet};

const PATH: Path = ["vpc", "v1", "security-groups"];
const RULE_PATH: Path = ["vpc", "v1", "security-rules"];
const ITSELF: &str = "itself";
const SOURCE_GROUP: &str = "/ingress/sourceSecurityGroupId";
/// The most ports, and the most ranges of addresses, in one rule.
const IN_A_RULE: usize = 8;
/// Half of what a group takes, since a change has the old and the new rules side by side.
const MOST_RULES: usize = 30;

/// The rules of a fleet's group: its members reach each other, and anything outside.
pub fn peer_rules() -> String {
    let inward = allow("ANY", "ingress", json!({ "sourceSecurityGroupId": ITSELF }));
    let outward = allow("ANY", "egress", json!({ "destinationCidrs": ["0.0.0.0/0"] }));
    joined([inward, outward])
}

/// The rules that a pool's `ports` and `allow_from` ask for. A problem is relative to the pool.
pub fn port_rules(pool: &Pool) -> Result<String, Problem> {
    if pool.allow_from.iter().flatten().any(|range| range.is_ipv6()) {
        return Err(Problem::at("allow_from", "Nebius's rules take only IPv4 addresses"));
    }
    let asked = firewall::rules_of(pool);
    let (mut sources, mut by_protocol) = (BTreeSet::new(), BTreeMap::<_, BTreeSet<u16>>::new());
    for (protocol, ports, source) in firewall::parse(&asked) {
        let (first, last) = ports.split_once('-').unwrap_or((&ports, &ports));
        let range = first.parse::<u16>().ok().zip(last.parse::<u16>().ok());
        let ports = range.into_iter().flat_map(|(first, last)| first..=last);
        by_protocol.entry(protocol.to_uppercase()).or_default().extend(ports);
        sources.insert(source);
    }
    let (sources, mut rules) = (Vec::from_iter(sources), Vec::new());
    for (protocol, ports) in by_protocol {
        let ports = Vec::from_iter(ports);
        // A rule that names no port is for all of them.
        let is_all = ports.len() >= usize::from(u16::MAX);
        let lists = if is_all { vec![&[][..]] } else { ports.chunks(IN_A_RULE).collect() };
        if rules.len() + lists.len() * sources.len().div_ceil(IN_A_RULE) > MOST_RULES {
            let message = format!(
                "Nebius has no ranges of ports, and these would take over {MOST_RULES} rules \
                 of {IN_A_RULE} ports and {IN_A_RULE} addresses each"
            );
            return Err(Problem::at("ports", message).hint("open fewer, or all with 1-65535"));
        }
        for ports in lists {
            let ingress = |from| json!({ "sourceCidrs": from, "destinationPorts": ports });
            let chunks = sources.chunks(IN_A_RULE);
            rules.extend(chunks.map(|from| allow(&protocol, "ingress", ingress(from))));
        }
    }
    Ok(joined(rules))
}

fn allow(protocol: &str, direction: &str, matching: Value) -> String {
    line(&json!({ "access": "ALLOW", "protocol": protocol, direction: matching }), ITSELF)
}

/// A rule's `spec` in one spelling, without the defaults that Nebius fills in.
fn line(spec: &Value, group: &str) -> String {
    let direction = if spec["egress"].is_object() { "egress" } else { "ingress" };
    let mut matching = BTreeMap::new();
    for (key, mut value) in spec[direction].as_object().cloned().unwrap_or_default() {
        if let Some(list) = value.as_array_mut() {
            list.sort_by_key(ToString::to_string);
        }
        if !(value.is_null() || value == json!([]) || value == "") {
            matching.insert(key, if value == group { json!(ITSELF) } else { value });
        }
    }
    json!({ "access": spec["access"], "protocol": spec["protocol"], direction: matching })
        .to_string()
}

fn joined(lines: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(BTreeSet::from_iter(lines)).join("\n")
}

/// A group's rules that are not on their way out: the id and the line of each.
async fn rules(api: &Api, group: &str) -> Result<Vec<(String, String)>> {
    let all = api.under(RULE_PATH, group, &[]).await?;
    let staying = all.iter().filter(|rule| rule.state() != "DELETING");
    Ok(staying.map(|rule| (rule.id.clone(), line(&rule.json["spec"], group))).collect())
}

async fn resource(api: &Api, shown: &Object) -> Result<Option<Resource>> {
    let status = if shown.state() == "READY" { Status::Active } else { Status::Pending };
    // The group may have gone since it was listed. The next listing will tell.
    let rules = if_found(rules(api, &shown.id).await)?.unwrap_or_default();
    let lines = rules.into_iter().map(|(_, line)| line);
    Ok(Some(shown.resource(status).with_attribute(RULES, joined(lines))))
}

/// The rule's name comes from its content, so a repeat makes no second one.
async fn add_rule(api: &Api, group: &str, line: &str) -> Result<()> {
    let mut spec: Value = serde_json::from_str(line).unwrap_or_default();
    spec.pointer_mut(SOURCE_GROUP).into_iter().for_each(|source| *source = group.into());
    let metadata =
        json!({ "parentId": group, "name": format!("remuda-{}", fingerprint(line, 16)) });
    let body = json!({ "metadata": metadata, "spec": spec }).to_string();
    match api.change(Call { body, ..Call::new(Method::POST, &RULE_PATH) }).await {
        Err(error) if error.kind == ErrorKind::Exists => Ok(()),
        outcome => outcome,
    }
}

pub struct Groups;

#[async_trait]
impl Handler<Nebius> for Groups {
    async fn list(&self, cloud: &Nebius, query: &ListQuery) -> Result<Vec<Resource>> {
        let groups = cloud.api.list(PATH, query).await?;
        existing(groups.iter().map(|group| resource(&cloud.api, group)).collect()).await
    }

    async fn create(&self, cloud: &Nebius, request: &Create) -> Result<Vec<Resource>> {
        let named: Option<String> = request.part.params()?;
        let subnet = subnet::choose(&cloud.api, named.as_deref()).await?;
        let spec = json!({ "networkId": subnet.text("/spec/networkId") });
        Ok(vec![cloud.api.create(PATH, request, spec).await?])
    }

    /// Adds before it removes, so that a port which stays open is never shut.
    async fn update(&self, cloud: &Nebius, seen: &Resource, to: &Changes) -> Result<Resource> {
        let Some(wanted) = to.attributes.get(RULES) else { return Ok(seen.clone()) };
        let present = rules(&cloud.api, &seen.id).await?;
        for line in wanted.lines().filter(|line| !present.iter().any(|(_, has)| has == line)) {
            add_rule(&cloud.api, &seen.id, line).await?;
        }
        for (id, _) in present.iter().filter(|(_, has)| !wanted.lines().any(|line| line == has)) {
            if_found(cloud.api.delete(RULE_PATH, id).await)?;
        }
        Ok(seen.clone().with_attribute(RULES, wanted))
    }

    /// The rules have to go first, and that would cut off any instance that is still in the group.
    async fn delete(&self, cloud: &Nebius, group: &Resource) -> Result<()> {
        let api = &cloud.api;
        for machine in api.under(instance::PATH, &api.project, &[]).await? {
            let interfaces = entries(&machine.json["spec"]["networkInterfaces"]).iter();
            let mut groups = interfaces.flat_map(|it| entries(&it["securityGroups"]));
            if groups.any(|it| it["id"] == *group.id) {
                let message = format!("it still guards {}", excerpt(&machine.id));
                let is_going = machine.mark().is_some() || machine.state() == "DELETING";
                return Err(match is_going {
                    true => busy(message),
                    false => invalid(message).hint("take that instance out of the group"),
                });
            }
        }
        for (id, _) in rules(api, &group.id).await? {
            if_found(api.delete(RULE_PATH, &id).await)?;
        }
        api.delete(PATH, &group.id).await
    }
}
