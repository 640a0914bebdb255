//! Firewall rules. Each applies to the instances that have its own name as a network tag.

use std::collections::{BTreeMap, BTreeSet};

use remuda_driver_kit::firewall::{self, RULES};
use remuda_driver_kit::prelude::*;

use super::api::{Object, Reach, Sort, entries, name_of_part};
use super::fabric::NETWORKS;
use super::{FIREWALL, Gcp};

const FIREWALLS: Sort = Sort { reach: Reach::Global, name: "firewalls" };
/// Ahead of the default network's rules, at 65534, and behind any that somebody chose to add.
const SHUT_PRIORITY: u16 = 65_533;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Purpose {
    /// The fleet's nodes reach each other.
    Peers,
    /// Nothing else comes in: the default network opens SSH to all, whatever `allow_from` says.
    Shut,
    Ports,
}

/// The rules of a pool's nodes in a network. A problem is relative to the pool.
pub fn parts(pool: &Pool, network: &str) -> Result<[Part; 3], Problem> {
    if pool.allow_from.iter().flatten().any(|range| range.is_ipv6()) {
        return Err(Problem::at("allow_from", "a node on Google Cloud has only IPv4 addresses"));
    }
    let part =
        |name, purpose| Part::new(format!("{name}-{network}"), FIREWALL, &(purpose, network));
    let rules = Attribute::Is(firewall::rules_of(pool));
    Ok([
        part("peers", Purpose::Peers).shared_by(Scope::Fleet),
        part("shut", Purpose::Shut).shared_by(Scope::Fleet),
        part("ports", Purpose::Ports).shared_by(Scope::Pool).with(RULES, rules),
    ])
}

/// The fields of a rule that opens each of these ports to each of these sources.
fn opening(rules: &str) -> Value {
    let (mut sources, mut ports) = (BTreeSet::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (protocol, range, source) in firewall::parse(rules) {
        ports.entry(protocol).or_default().insert(range);
        sources.insert(source);
    }
    if sources.is_empty() {
        // A rule must name a protocol, and one without a source is for all.
        let allowed = json!([{ "IPProtocol": "icmp" }]);
        return json!({ "disabled": true, "allowed": allowed, "sourceRanges": ["127.0.0.1/32"] });
    }
    let allowed = ports.iter().map(|(name, ports)| json!({ "IPProtocol": name, "ports": ports }));
    json!({ "disabled": false, "allowed": Value::from_iter(allowed), "sourceRanges": sources })
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    entries(list).iter().filter_map(Value::as_str)
}

fn resource(shown: &Object) -> Resource {
    let mut rules = Vec::new();
    let is_on = shown.json["disabled"] != true;
    for allowed in entries(&shown.json["allowed"]).iter().filter(|_| is_on) {
        let protocol = allowed["IPProtocol"].as_str().unwrap_or_default();
        let all = entries(&allowed["ports"]).is_empty().then_some("0-65535");
        for ports in texts(&allowed["ports"]).chain(all) {
            let sources = texts(&shown.json["sourceRanges"]);
            rules.extend(sources.map(|source| firewall::rule(protocol, ports, source)));
        }
    }
    shown.resource(Status::Active).with_attribute(RULES, firewall::join(rules.into_iter()))
}

pub struct Firewalls;

#[async_trait]
impl Handler<Gcp> for Firewalls {
    async fn list(&self, cloud: &Gcp, query: &ListQuery) -> Result<Vec<Resource>> {
        cloud.api.list(FIREWALLS, query, resource).await
    }

    async fn create(&self, cloud: &Gcp, request: &Create) -> Result<Vec<Resource>> {
        let (purpose, network): (Purpose, String) = request.part.params()?;
        let (name, all) = (name_of_part(request), json!([{ "IPProtocol": "all" }]));
        let mut body = match purpose {
            Purpose::Peers => json!({ "allowed": all, "sourceTags": [name] }),
            Purpose::Shut => {
                json!({ "denied": all, "sourceRanges": ["0.0.0.0/0"], "priority": SHUT_PRIORITY })
            }
            Purpose::Ports => opening(request.attributes.get(RULES).map_or("", String::as_str)),
        };
        body["direction"] = json!("INGRESS");
        body["network"] = json!(cloud.api.link(NETWORKS, &network));
        body["targetTags"] = json!([name]);
        cloud.api.create(FIREWALLS, &name, &request.mark, body).await
    }

    async fn update(&self, cloud: &Gcp, seen: &Resource, to: &Changes) -> Result<Resource> {
        let Some(wanted) = to.attributes.get(RULES) else { return Ok(seen.clone()) };
        cloud.api.change((FIREWALLS, &seen.id), None, opening(wanted), &[]).await?;
        Ok(seen.clone().with_attribute(RULES, wanted))
    }

    async fn delete(&self, cloud: &Gcp, resource: &Resource) -> Result<()> {
        cloud.api.delete(FIREWALLS, &resource.id).await
    }
}
