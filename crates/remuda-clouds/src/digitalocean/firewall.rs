//! Cloud firewalls. Their tags choose their droplets, so the mark is in the name.

use std::collections::BTreeMap;

use http::Method;
use remuda_core::Mark;
use remuda_core::driver::{CloudError, Create, Resource, Status};
use remuda_core::spec::{Pool, Problem};
use remuda_core::units::Cidr;
use remuda_driver_kit::firewall::{RULES, join, split};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Item, field};
use super::listing::{Listed, or_default};
use super::{Attributes, FIREWALL, IN_FLEET, IN_POOL, invalid, tag};

/// The source that stands for the fleet's own droplets.
const PEERS: &str = "peers";
const PROTOCOLS: [&str; 3] = ["icmp", "tcp", "udp"];
const ALL_PORTS: &str = "0";
const WHOLE_RANGE: (&str, &str) = ("1", "65535");
/// Of 50 rules, peers and the way out each take one for every protocol.
const MOST_PORTS: usize = 50 - 2 * PROTOCOLS.len();

/// The rules that a pool's `ports` and `allow_from` ask for, and those that let its peers in.
pub fn rules_of(pool: &Pool) -> Result<String, Problem> {
    if pool.ports().len() > MOST_PORTS {
        let message = format!("on DigitalOcean a pool opens at most {MOST_PORTS} ports or ranges");
        return Err(Problem::at("ports", message).hint("join them into ranges, like 8000-8100"));
    }
    let peers = PROTOCOLS.map(|protocol| rule(protocol, ALL_PORTS, PEERS));
    let ports = remuda_driver_kit::firewall::rules_of(pool);
    Ok(join(split(&ports).into_iter().map(str::to_owned).chain(peers)))
}

/// One spelling for each meaning, whichever DigitalOcean gives back.
fn rule(protocol: &str, ports: &str, source: &str) -> String {
    let (first, last) = match ports {
        ALL_PORTS | "all" | "" => WHOLE_RANGE,
        _ => ports.split_once('-').unwrap_or((ports, ports)),
    };
    let source = source.parse::<Cidr>().map_or(source.to_owned(), |range| range.to_string());
    format!("{protocol} {first} {last} {source}")
}

#[derive(Deserialize)]
pub struct Firewall {
    id: String,
    #[serde(default, deserialize_with = "or_default")]
    name: String,
    status: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    droplet_ids: Vec<u64>,
    #[serde(default, deserialize_with = "or_default")]
    tags: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    inbound_rules: Vec<Inbound>,
    #[serde(default)]
    outbound_rules: Value,
}

#[derive(Deserialize)]
struct Inbound {
    protocol: Option<String>,
    ports: Option<String>,
    /// Lists of addresses, tags, droplets and so on.
    #[serde(default, deserialize_with = "or_default")]
    sources: BTreeMap<String, Value>,
}

impl Item for Firewall {
    const PATH: &[&str] = &["firewalls"];
    const ONE: &str = "firewall";
    const MANY: &str = "firewalls";
}

impl Listed for Firewall {
    fn id(&self) -> String {
        self.id.clone()
    }

    fn resource(&self) -> Resource {
        // It is `waiting` whenever a droplet joins, which is no reason to hold up the next.
        let status = match self.status.as_deref() {
            Some("succeeded" | "waiting") => Status::Active,
            Some("failed") => Status::Failed(invalid("DigitalOcean could not apply its rules")),
            _ => Status::Pending,
        };
        let mark = Mark::from_name(&self.name).map(|(pool, mark)| Mark {
            part: Some(FIREWALL.to_owned()),
            pool: self.pool().or(Some(pool)).map(str::to_owned),
            ..mark
        });
        Resource { attributes: self.attributes(), ..Resource::new(&self.id, mark, status) }
    }
}

impl Firewall {
    /// The name has it too, but with `-` for `_`.
    fn pool(&self) -> Option<&str> {
        tag::field(tag::of_part(&self.tags, IN_POOL)?, "pool")
    }

    fn attributes(&self) -> Attributes {
        let mut attributes = Attributes::new();
        let mut rules = Vec::new();
        for Inbound { protocol, ports, sources } in &self.inbound_rules {
            let [protocol, ports] =
                [protocol, ports].map(|text| text.as_deref().unwrap_or_default());
            for source in sources.values().filter_map(Value::as_array).flatten() {
                let mut source = source.as_str().map_or_else(|| source.to_string(), str::to_owned);
                if tag::field(&source, "part") == Some(IN_FLEET) {
                    let tag = std::mem::replace(&mut source, PEERS.to_owned());
                    attributes.insert(IN_FLEET.to_owned(), tag);
                }
                rules.push(rule(protocol, ports, &source));
            }
        }
        attributes.insert(RULES.to_owned(), join(rules.into_iter()));
        attributes
            .extend(tag::of_part(&self.tags, IN_POOL).map(|tag| (IN_POOL.into(), tag.into())));
        attributes
    }
}

fn inbound_rules(attributes: &Attributes) -> Vec<Value> {
    let mut sources: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for rule in attributes.get(RULES).into_iter().flat_map(|rules| split(rules)) {
        let [protocol, first, last, source] = rule.split(' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        let ports = match (first, last) {
            WHOLE_RANGE => ALL_PORTS.to_owned(),
            _ if first == last => first.to_owned(),
            _ => format!("{first}-{last}"),
        };
        let (list, source) = match source {
            PEERS => ("tags", attributes.get(IN_FLEET).map(String::as_str)),
            address => ("addresses", Some(address)),
        };
        sources.entry((protocol, ports, list)).or_default().extend(source);
    }
    let rule = |((protocol, ports, list), sources): ((_, _, &str), _)| {
        let sources = json!({ list: sources });
        json!({ "protocol": protocol, "ports": ports, "sources": sources })
    };
    sources.into_iter().map(rule).collect()
}

pub async fn create(api: &Api, request: &Create) -> Result<Resource, CloudError> {
    let Create { mark, attributes, .. } = request;
    let pool = mark.pool.as_deref().unwrap_or_default().replace('_', "-");
    // Without these, nothing could leave the droplets.
    let way_out = PROTOCOLS.map(|protocol| {
        let anywhere = json!({ "addresses": ["0.0.0.0/0", "::/0"] });
        json!({ "protocol": protocol, "ports": ALL_PORTS, "destinations": anywhere })
    });
    let body = json!({
        "name": mark.to_name(&pool, tag::LONGEST),
        "tags": Vec::from_iter(attributes.get(IN_POOL)),
        "inbound_rules": inbound_rules(attributes),
        "outbound_rules": way_out,
    });
    Ok(api.create::<Firewall>(body).await?.resource())
}

/// Replaces the inbound rules. A PUT resets what it leaves out, so the rest is sent as it is.
pub async fn update(
    api: &Api,
    firewall: &Resource,
    wanted: &Attributes,
) -> Result<Resource, CloudError> {
    let mut shown: Firewall = api.show(&firewall.id).await?;
    let mut attributes = firewall.attributes.clone();
    attributes.extend(wanted.clone());
    shown.tags.retain(|tag| tag::field(tag, "part") != Some(IN_POOL));
    shown.tags.extend(attributes.get(IN_POOL).cloned());
    let body = json!({
        "name": shown.name,
        "tags": shown.tags,
        "droplet_ids": shown.droplet_ids,
        "inbound_rules": inbound_rules(&attributes),
        "outbound_rules": shown.outbound_rules,
    });
    let reply = api.send(Method::PUT, &[Firewall::PATH, &[&firewall.id]].concat(), body).await?;
    Ok(field::<Firewall>(&reply, Firewall::ONE)?.resource())
}

/// Refuses while it guards what somebody else has put behind it.
pub async fn delete(api: &Api, firewall: &Resource) -> Result<(), CloudError> {
    let shown: Firewall = api.show(&firewall.id).await?;
    let droplets = shown.droplet_ids.iter().map(|id| format!("droplet {id}"));
    let tags = shown.tags.iter().filter(|tag| tag::mark(tag).is_none());
    let foreign: Vec<_> = droplets.chain(tags.map(|tag| format!("the tag `{tag}`"))).collect();
    if !foreign.is_empty() {
        let foreign = remuda_driver_kit::http::excerpt(&foreign.join(", "));
        return Err(invalid(format!("it also guards {foreign}: take that off the firewall")));
    }
    api.delete::<Firewall>(&firewall.id).await
}
