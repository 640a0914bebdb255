//! The one resource of a node, and the checks that need no call.

use std::collections::{BTreeMap, BTreeSet};

use remuda_core::Environment;
use remuda_core::driver::{Attribute, Blueprint, BlueprintRequest, Part, Scratch, Stopping};
use remuda_core::spec::{Options, Placement, Pool, Problem, PublicIp, decode};
use remuda_core::units::Protocol;
use remuda_driver_kit::errors::refuse;
use remuda_driver_kit::extra;
use remuda_driver_kit::http::is_plain_id;
use serde_json::Value;

use super::instance::{self, Launch, PORTS};
use super::options::PlacementOptions;
use super::{INSTANCE, digest, xml};

/// The platform is only known to take single ports, so a range is spelt out.
const MOST_PORTS: usize = 256;
/// Leaves room for the mark in a name of 255 characters.
const LONGEST_NAME: usize = 100;

/// Fields that `extra` may not set, and why.
const RESERVED: &[(&str, &str)] = &[
    ("id", "the platform picks it"),
    ("name", "use `name`"),
    ("deployment_id", "use `image`"),
    ("instance_type_id", "use `type`"),
    ("key_pair_id", "use `key_pair`"),
    ("opened_port", "use `ports`"),
    ("cloud_init", "use `cloud_init`"),
    ("cloud_init_b64", "use `cloud_init`"),
];

type Fields = BTreeMap<String, String>;

pub fn build(
    request: &BlueprintRequest<'_>,
    environment: &Environment,
) -> Result<Blueprint, Problem> {
    let in_pool = |problem| request.pool_problem(problem);
    let in_placement = |problem| request.placement_problem(problem);
    let mut fields = fields(request.placement).map_err(in_placement)?;
    let name = request.name_prefix();
    if name.chars().count() > LONGEST_NAME || name.trim() != name || !xml::is_text(&name) {
        let message = format!(
            "on CloudBroker a name has at most {LONGEST_NAME} characters, no control characters \
             and no space at either end"
        );
        return Err(in_placement(Problem::at("name", message)));
    }
    remuda_bootstrap::check(request, &instance::machine(), environment)?;
    let ports = ports(request.pool).map_err(in_pool)?;
    let attribute = Attribute::Is(digest(&ports, 3));
    fields.extend((!ports.is_empty()).then(|| ("opened_port".to_owned(), ports)));
    let mut machine =
        Part::new("machine", INSTANCE, &Launch { name, fields }).with(PORTS, attribute);
    machine.description = Some(instance::machine());
    machine.stopping = Stopping::Impossible("on CloudBroker, to stop an instance is to end it");
    machine.scratch = Some(Scratch { name: "instance disk", survives_stop: false });
    Ok([machine].into_iter().collect())
}

fn fields(placement: &Placement) -> Result<Fields, Problem> {
    let PlacementOptions { key_pair } = decode(&placement.options)?;
    extra::check(&placement.extra, RESERVED)?;
    let mut fields = extra(&placement.extra).map_err(|problem| problem.under("extra"))?;
    for (key, field, what, id) in [
        ("image", "deployment_id", "a deployment", &placement.image),
        ("type", "instance_type_id", "an instance type", &placement.machine_type),
        ("key_pair", "key_pair_id", "a key pair", &key_pair),
    ] {
        let problem = match id {
            Some(id) if is_plain_id(id) => {
                fields.insert(field.to_owned(), id.clone());
                continue;
            }
            Some(id) => Problem::at(key, format!("`{id}` is not an id")),
            None if key == "key_pair" => continue,
            None => Problem::new(format!("a placement on CloudBroker needs `{key}`")),
        };
        return Err(problem.hint(format!("write the id of {what}, as the platform shows it")));
    }
    // Otherwise the platform may stop an idle node, or put other people's work on it.
    for field in ["disable_autostop", "isolated"] {
        if !fields.keys().any(|key| extra::spelling(key) == field) {
            fields.insert(field.to_owned(), "true".to_owned());
        }
    }
    Ok(fields)
}

fn extra(extra: &Options) -> Result<Fields, Problem> {
    let field = |(key, value): (&String, &Value)| {
        if !xml::is_name(key) {
            return Err(Problem::at(key, "a field's name has only letters, digits, `-` and `_`"));
        }
        match value {
            Value::String(text) if xml::is_text(text) => Ok((key.clone(), text.clone())),
            Value::Bool(_) | Value::Number(_) => Ok((key.clone(), value.to_string())),
            _ => Err(Problem::at(key, "expected a number, a boolean or text that XML can carry")),
        }
    };
    extra.iter().map(field).collect()
}

fn ports(pool: &Pool) -> Result<String, Problem> {
    if pool.public_ip == PublicIp::None {
        let message = "on CloudBroker the deployment decides whether there is a public address";
        return refuse("public_ip", message, "remove the key");
    }
    if pool.allow_from.is_some() {
        let message = "CloudBroker opens ports to everybody";
        return refuse("allow_from", message, "remove the key, or use another cloud");
    }
    if pool.ports().iter().any(|port| port.protocol == Protocol::Udp) {
        return refuse(
            "ports",
            "CloudBroker is not known to open UDP ports",
            "list TCP ports only",
        );
    }
    let ports: BTreeSet<_> = pool.ports().iter().flat_map(|port| port.first..=port.last).collect();
    if ports.len() > MOST_PORTS {
        let message = format!("a node on CloudBroker has at most {MOST_PORTS} open ports");
        return refuse("ports", &message, "narrow the ranges");
    }
    Ok(ports.iter().map(u16::to_string).collect::<Vec<_>>().join(","))
}
