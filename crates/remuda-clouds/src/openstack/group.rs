//! Security groups, and their inbound rules as one attribute.

use remuda_core::driver::{CloudError, Create, ErrorKind, Resource, Status};
use remuda_driver_kit::errors::recast;
use remuda_driver_kit::firewall::{self, RULES};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Collection};
use super::catalog::Service;
use super::listing::Item;
use super::{Attributes, invalid, wire};

pub const GROUPS: Collection = Collection {
    service: Service::Neutron,
    path: "security-groups",
    one: "security_group",
    many: "security_groups",
};
const GROUP_RULES: Collection = Collection {
    service: Service::Neutron,
    path: "security-group-rules",
    one: "security_group_rule",
    many: "security_group_rules",
};

/// The rules that allow all traffic from the group's own members, over both versions of IP.
pub const PEERS: &str = "-1 -1 -1 self,-1 -1 -1 self6";

#[derive(Deserialize)]
pub struct Group {
    id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    description: String,
    #[serde(default)]
    security_group_rules: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    id: String,
    direction: String,
    ethertype: Option<String>,
    protocol: Option<String>,
    port_range_min: Option<i32>,
    port_range_max: Option<i32>,
    remote_ip_prefix: Option<String>,
    remote_group_id: Option<String>,
}

impl Group {
    /// The id and the text of each inbound rule.
    fn rules(&self) -> impl Iterator<Item = (&str, String)> {
        let inbound = self.security_group_rules.iter().filter(|rule| rule.direction == "ingress");
        inbound.map(|rule| {
            let is_v6 = rule.ethertype.as_deref() == Some("IPv6");
            let source = match (&rule.remote_group_id, &rule.remote_ip_prefix, is_v6) {
                (Some(group), _, false) if *group == self.id => "self",
                (Some(group), _, true) if *group == self.id => "self6",
                (Some(source), ..) | (None, Some(source), _) => source,
                (None, None, false) => "0.0.0.0/0",
                (None, None, true) => "::/0",
            };
            let protocol = rule.protocol.as_deref().unwrap_or("-1");
            // Neutron may store the whole range of ports as no range.
            let (first, last) =
                if matches!(protocol, "tcp" | "udp") { (1, 65535) } else { (-1, -1) };
            let (first, last) =
                (rule.port_range_min.unwrap_or(first), rule.port_range_max.unwrap_or(last));
            (rule.id.as_str(), format!("{protocol} {first} {last} {source}"))
        })
    }
}

impl Item for Group {
    const COLLECTION: &'static Collection = &GROUPS;

    fn id(&self) -> &str {
        &self.id
    }

    fn resource(&self) -> Resource {
        let mark = wire::mark_of_description(&self.description);
        let mut group = Resource::new(&self.id, mark, Status::Active);
        group
            .attributes
            .insert(RULES.to_owned(), firewall::join(self.rules().map(|(_, rule)| rule)));
        group
    }
}

pub async fn create(api: &Api, request: &Create) -> Result<Resource, CloudError> {
    let mark = &request.mark;
    let purpose = mark.pool.as_deref().unwrap_or(&request.part.name);
    let name = format!("remuda-{}-{purpose}-{}", mark.fleet, mark.token);
    let group = json!({ "name": name, "description": wire::description(mark) });
    Ok(api.one::<Group>(&GROUPS.post(&[], json!({ GROUPS.one: group }))).await?.resource())
}

/// Opens before it closes, so that a changed range cuts off nobody who is in both.
pub async fn update(api: &Api, id: &str, wanted: &Attributes) -> Result<Resource, CloudError> {
    let mut group: Group = api.one(&GROUPS.get(&[id])).await?;
    let Some(wanted) = wanted.get(RULES).map(|rules| firewall::split(rules)) else {
        return Ok(group.resource());
    };
    let missing = wanted.iter().filter(|rule| group.rules().all(|(_, there)| there != **rule));
    let missing = missing.map(|rule| request_for(rule, id)).collect::<Result<Vec<_>, _>>()?;
    if !missing.is_empty() {
        let reply = api.send(&GROUP_RULES.post(&[], json!({ GROUP_RULES.many: missing }))).await;
        let reply = reply.map_err(recast(ErrorKind::Exists, ErrorKind::Busy))?;
        group.security_group_rules.extend(wire::under::<Vec<Rule>>(reply, GROUP_RULES.many)?);
    }
    let unwanted = group.rules().filter(|(_, rule)| !wanted.contains(rule.as_str()));
    for rule in unwanted.map(|(id, _)| id.to_owned()).collect::<Vec<_>>() {
        api.execute(&GROUP_RULES.delete(&[&rule])).await?;
        group.security_group_rules.retain(|kept| kept.id != rule);
    }
    Ok(group.resource())
}

fn request_for(rule: &str, group: &str) -> Result<Value, CloudError> {
    let [protocol, first, last, source] = rule.split(' ').collect::<Vec<_>>()[..] else {
        return Err(invalid(format!("cannot read the rule `{rule}` of {group}")));
    };
    let is_peers = source.starts_with("self");
    Ok(json!({
        "security_group_id": group,
        "direction": "ingress",
        "ethertype": if source == "self6" || source.contains(':') { "IPv6" } else { "IPv4" },
        "protocol": (protocol != "-1").then_some(protocol),
        "port_range_min": first.parse::<u16>().ok(),
        "port_range_max": last.parse::<u16>().ok(),
        "remote_group_id": is_peers.then_some(group),
        "remote_ip_prefix": (!is_peers).then_some(source),
    }))
}
