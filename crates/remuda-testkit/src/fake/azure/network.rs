//! Microsoft.Network: networks, subnets, interfaces, addresses and security groups.

use std::collections::BTreeSet;
use std::time::Instant;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::manager::{self, referenced};
use super::store::{Entry, Kind, Store};
use super::{Reply, demand, items, refusal, text};

pub fn accept(store: &mut Store, entry: &mut Entry, was: &Value) -> Result<(), Reply> {
    match entry.kind {
        Kind::Network => accept_network(store, entry),
        Kind::Subnet => accept_subnet(store, entry),
        Kind::Interface => accept_interface(store, entry, was),
        Kind::Address => {
            let is_static = entry.properties()["publicIPAllocationMethod"] == "Static";
            let is_sold = entry.body["sku"]["name"] == "Standard" && is_static;
            demand(
                is_sold,
                "IPv4BasicSkuPublicIpCountLimitReached",
                "Basic addresses are retired.",
            )?;
            let new = || json!(format!("203.0.113.{}", store.next_host()));
            let address = was.pointer("/properties/ipAddress").cloned().unwrap_or_else(new);
            entry.body["properties"]["ipAddress"] = address;
            Ok(())
        }
        _ => check_rules(items(&entry.properties()["securityRules"])),
    }
}

/// The subnets of the request replace those that there were.
fn accept_network(store: &mut Store, network: &mut Entry) -> Result<(), Reply> {
    check_unused(store, network)?;
    let old: Vec<_> = store.within(&network.id).map(Entry::key).collect();
    old.iter().for_each(|subnet| store.remove(subnet));
    for subnet in items(&network.body["properties"]["subnets"].take()) {
        let id = format!("{}/subnets/{}", network.id, text(&subnet["name"]));
        store.insert(Entry::new(&id, subnet.clone()));
    }
    Ok(())
}

fn accept_subnet(store: &Store, subnet: &Entry) -> Result<(), Reply> {
    demand(subnet.name().len() <= 80, "InvalidResourceName", subnet.name())?;
    let range_of =
        |entry: &Entry| text(&entry.properties()["addressPrefix"]).parse::<Ipv4Net>().ok();
    let range = range_of(subnet).ok_or_else(|| refusal(400, "InvalidAddressPrefixFormat", ""))?;
    let network = manager::existing(store, subnet.parent())?;
    let mut spaces = items(&network.properties()["addressSpace"]["addressPrefixes"]).iter();
    let is_inside =
        spaces.any(|space| text(space).parse().is_ok_and(|s: Ipv4Net| s.contains(&range)));
    demand(is_inside, "NetcfgSubnetRangeOutsideVnet", "The range is outside the network's.")?;
    for other in store.within(&network.id).filter(|other| other.key() != subnet.key()) {
        if other.is_changing() {
            return Err(refusal(
                409,
                "AnotherOperationInProgress",
                "Another operation is in progress.",
            ));
        }
        let overlaps = range_of(other).is_some_and(|it| it.contains(&range) || range.contains(&it));
        demand(!overlaps, "NetcfgSubnetRangesOverlap", "The range overlaps another subnet's.")?;
    }
    Ok(())
}

fn accept_interface(store: &mut Store, interface: &mut Entry, was: &Value) -> Result<(), Reply> {
    const CONFIGURATION: &str = "/properties/ipConfigurations/0/properties";
    let configuration = interface.body.pointer(CONFIGURATION).cloned().unwrap_or_default();
    let subnet = referenced(store, &configuration["subnet"], Kind::Subnet)?;
    demand(
        !is_delegated(store, &subnet),
        "SubnetWithExternalResourcesCannotBeUsedByOtherResources",
        &subnet,
    )?;
    interface.uses = vec![subnet.clone()];
    if let Some(address) = configuration.get("publicIPAddress") {
        let address = referenced(store, address, Kind::Address)?;
        let is_free = store.users(&address).all(|user| user.key() == interface.key());
        demand(is_free, "PublicIPAddressInUse", &address)?;
        interface.uses.push(address);
    }
    if let Some(group) = interface.body["properties"].get("networkSecurityGroup") {
        interface.uses.push(referenced(store, group, Kind::SecurityGroup)?);
    }
    let old = was.pointer(&format!("{CONFIGURATION}/privateIPAddress")).cloned();
    let address = old.unwrap_or_else(|| private_address(store, &subnet));
    interface.body["properties"]["ipConfigurations"][0]["properties"]["privateIPAddress"] = address;
    Ok(())
}

pub fn is_delegated(store: &Store, subnet: &str) -> bool {
    store.get(subnet).is_some_and(|subnet| !items(&subnet.properties()["delegations"]).is_empty())
}

pub fn private_address(store: &mut Store, subnet: &str) -> Value {
    let host = store.next_host();
    let range = store.get(subnet).map_or("", |subnet| text(&subnet.properties()["addressPrefix"]));
    json!(format!("{}.{host}", range.rsplit_once('.').unwrap_or_default().0))
}

fn check_rules(rules: &[Value]) -> Result<(), Reply> {
    let (mut names, mut priorities) = (BTreeSet::new(), BTreeSet::new());
    rules.iter().try_for_each(|rule| {
        let priority = rule["properties"]["priority"].as_u64().unwrap_or_default();
        demand((100..=4096).contains(&priority), "SecurityRuleInvalidPriority", "")?;
        let is_new = names.insert(text(&rule["name"])) && priorities.insert(priority);
        demand(is_new, "SecurityRuleConflict", "Two rules have one name or priority.")
    })
}

pub fn check_unused(store: &Store, entry: &Entry) -> Result<(), Reply> {
    let code = match entry.kind {
        Kind::Network => return store.within(&entry.id).try_for_each(|it| check_unused(store, it)),
        Kind::Subnet => "InUseSubnetCannotBeDeleted",
        Kind::Interface => "NicInUse",
        Kind::Address => "PublicIPAddressCannotBeDeleted",
        Kind::SecurityGroup => "InUseNetworkSecurityGroupCannotBeDeleted",
        _ => return Ok(()),
    };
    let is_reserved = entry.reserved_until.is_some_and(|until| Instant::now() < until);
    demand(!is_reserved, "NicReservedForAnotherVm", "It is reserved for another machine.")?;
    let is_unused = store.users(&entry.id).next().is_none() && !entry.is_linked;
    demand(is_unused, code, &format!("{} is in use.", entry.id))
}

pub fn show(store: &Store, entry: &Entry, json: &mut Value) {
    json["etag"] = json!(entry.etag());
    let properties = &mut json["properties"];
    let users = |kind, end: &str| -> Vec<Value> {
        let users = store.users(&entry.id).filter(|user| user.kind == kind);
        users.map(|user| json!({ "id": format!("{}{end}", user.id) })).collect()
    };
    let configurations = || users(Kind::Interface, "/ipConfigurations/primary");
    match entry.kind {
        Kind::Network => {
            let subnets = store.within(&entry.id).map(|subnet| manager::view(store, subnet, false));
            properties["subnets"] = subnets.collect();
        }
        Kind::Subnet => {
            properties["ipConfigurations"] = json!(configurations());
            let link = json!({ "id": format!("{}/serviceAssociationLinks/acisal", entry.id) });
            properties["serviceAssociationLinks"] = json!(entry.is_linked.then_some([link]));
        }
        Kind::Interface => properties["virtualMachine"] = json!(users(Kind::Machine, "").first()),
        Kind::Address if entry.is_changing() => properties["ipAddress"] = Value::Null,
        Kind::Address => properties["ipConfiguration"] = json!(configurations().first()),
        _ => properties["networkInterfaces"] = json!(users(Kind::Interface, "")),
    }
}
