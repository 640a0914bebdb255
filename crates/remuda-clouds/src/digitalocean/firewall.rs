//! Cloud firewalls. Their tags choose their droplets, so the mark is in the name.

use std::collections::BTreeMap;

use remuda_driver_kit::firewall::{self, RULES};
use remuda_driver_kit::prelude::*;

use super::{DigitalOcean, FIREWALL, IN_FLEET, IN_POOL, tag};

/// The source that stands for the fleet's own droplets.
const PEERS: &str = "peers";
const PROTOCOLS: [&str; 3] = ["icmp", "tcp", "udp"];
/// How requests spell the [`WHOLE_RANGE`].
const ALL_PORTS: &str = "0";
const WHOLE_RANGE: &str = "1-65535";
/// Of 50 rules, peers and outbound traffic each take one for every protocol.
const MOST_PORTS: usize = 50 - 2 * PROTOCOLS.len();

/// The rules that a pool's `ports` and `allow_from` ask for, and those that let its peers in.
pub fn rules_of(pool: &Pool) -> Result<String, Problem> {
    if pool.ports().len() > MOST_PORTS {
        let message = format!("on DigitalOcean a pool opens at most {MOST_PORTS} ports or ranges");
        return Err(Problem::at("ports", message).hint("join them into ranges, like 8000-8100"));
    }
    let peers = PROTOCOLS.map(|protocol| firewall::rule(protocol, WHOLE_RANGE, PEERS));
    let ports = firewall::rules_of(pool);
    Ok(firewall::join(firewall::split(&ports).into_iter().map(str::to_owned).chain(peers)))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Firewall {
    id: String,
    name: String,
    status: String,
    droplet_ids: Vec<u64>,
    tags: Vec<String>,
    inbound_rules: Vec<Value>,
    outbound_rules: Value,
}

impl Item for Firewall {
    const COLLECTION: Collection = Collection::new(&["firewalls"], "firewall");

    fn resource(&self) -> Resource {
        // It is `waiting` whenever a droplet joins, which is no reason to hold up the next.
        let status = match self.status.as_str() {
            "succeeded" | "waiting" => Status::Active,
            "failed" => Status::Failed(invalid("DigitalOcean could not apply its rules")),
            _ => Status::Pending,
        };
        let selector = one_tag::of_part(&self.tags, IN_POOL);
        let mark = Mark::from_name(&self.name).map(|(prefix, mark)| {
            // The name has the pool too, but with `-` for `_`.
            let pool = selector.and_then(|tag| one_tag::field(tag, "pool")).unwrap_or(prefix);
            Mark { part: Some(FIREWALL.to_owned()), pool: Some(pool.to_owned()), ..mark }
        });
        let mut attributes = Attributes::from_iter(selector.map(|it| (IN_POOL.into(), it.into())));
        let mut rules = Vec::new();
        for rule in &self.inbound_rules {
            let [protocol, ports] = ["protocol", "ports"].map(|it| rule[it].as_str().unwrap_or(""));
            let ports = if matches!(ports, ALL_PORTS | "all" | "") { WHOLE_RANGE } else { ports };
            // Lists of addresses, tags, droplets and so on.
            let lists = rule["sources"].as_object().into_iter().flatten();
            for source in lists.filter_map(|(_, list)| list.as_array()).flatten() {
                let mut source = source.as_str().map_or_else(|| source.to_string(), str::to_owned);
                if one_tag::field(&source, "part") == Some(IN_FLEET) {
                    attributes
                        .insert(IN_FLEET.into(), std::mem::replace(&mut source, PEERS.into()));
                }
                rules.push(firewall::rule(protocol, ports, &source));
            }
        }
        attributes.insert(RULES.to_owned(), firewall::join(rules.into_iter()));
        Resource { attributes, ..Resource::new(&self.id, mark, status) }
    }
}

fn inbound_rules(attributes: &Attributes) -> Vec<Value> {
    let mut sources: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for (protocol, ports, source) in firewall::parse(attributes.get(RULES).map_or("", |it| it)) {
        let ports = if ports == WHOLE_RANGE { ALL_PORTS.to_owned() } else { ports };
        let (list, source) = match source {
            PEERS => ("tags", attributes.get(IN_FLEET).map(String::as_str)),
            address => ("addresses", Some(address)),
        };
        sources.entry((protocol, ports, list)).or_default().extend(source);
    }
    let rules = sources.into_iter().map(|((protocol, ports, list), sources)| {
        json!({ "protocol": protocol, "ports": ports, "sources": { list: sources } })
    });
    rules.collect()
}

#[async_trait]
impl ItemHandler<DigitalOcean> for Firewall {
    async fn create(cloud: &DigitalOcean, request: &Create) -> Result<Vec<Resource>> {
        let pool = request.mark.pool.as_deref().unwrap_or_default().replace('_', "-");
        // Without outbound rules, nothing could leave the droplets.
        let way_out = PROTOCOLS.map(|protocol| {
            let anywhere = json!({ "addresses": ["0.0.0.0/0", "::/0"] });
            json!({ "protocol": protocol, "ports": ALL_PORTS, "destinations": anywhere })
        });
        let body = json!({
            "name": request.mark.to_name(&pool, tag::LONGEST),
            "tags": Vec::from_iter(request.attributes.get(IN_POOL)),
            "inbound_rules": inbound_rules(&request.attributes),
            "outbound_rules": way_out,
        });
        Ok(vec![cloud.api.create::<Firewall>(body).await?.resource()])
    }

    /// Replaces the inbound rules. A PUT resets what it leaves out, so the rest is sent as it is.
    async fn update(cloud: &DigitalOcean, seen: &Resource, to: &Changes) -> Result<Resource> {
        let mut shown: Firewall = cloud.api.show(&seen.id).await?;
        let attributes = seen.attributes.clone().into_iter().chain(to.attributes.clone()).collect();
        let rules = inbound_rules(&attributes);
        shown.tags.retain(|tag| one_tag::field(tag, "part") != Some(IN_POOL));
        shown.tags.extend(attributes.get(IN_POOL).cloned());
        let body = json!({
            "name": shown.name,
            "tags": shown.tags,
            "droplet_ids": shown.droplet_ids,
            "inbound_rules": rules,
            "outbound_rules": shown.outbound_rules,
        });
        Ok(cloud.api.put::<Firewall>(&seen.id, body).await?.resource())
    }

    /// Refuses while it guards what somebody else has put behind it.
    async fn delete(cloud: &DigitalOcean, firewall: &Resource) -> Result<()> {
        let shown: Firewall = cloud.api.show(&firewall.id).await?;
        let droplets = shown.droplet_ids.iter().map(|id| format!("droplet {id}"));
        let tags = shown.tags.iter().filter(|tag| one_tag::read(tag).is_none());
        let foreign: Vec<_> = droplets.chain(tags.map(|tag| format!("the tag `{tag}`"))).collect();
        if !foreign.is_empty() {
            let foreign = excerpt(&foreign.join(", "));
            return Err(invalid(format!("it also guards {foreign}: take that off the firewall")));
        }
        cloud.api.delete::<Firewall>(&firewall.id).await
    }
}
