//! `ssh-config` and `inventory`: the fleet, for other programs.

use std::fmt::Write;

use remuda_bootstrap::shell;
use remuda_core::driver::SshRoute;
use remuda_engine::{NodeState, NodeStatus};
use serde_json::{Map, Value, json};

use super::context::Context;
use super::exit::{Exit, Failure};
use super::output;
use super::reach::{Connection, Nodes};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum InventoryFormat {
    Ansible,
    Hostfile,
}

pub async fn ssh_config(context: &Context, fleet: Option<&str>) -> Result<Exit, Failure> {
    let nodes = Nodes::load(context, fleet).await?;
    let (routes, exit) = routes(context, &nodes, &Vec::from_iter(&nodes.all)).await?;
    let mut config =
        format!("# Fleet `{}`. Print this again when its nodes change.\n", nodes.fleet);
    let mut hosts = Vec::new();
    for (node, route) in &routes {
        let Some(SshRoute { address, port, user, options }) = route else {
            output::warn(format!("{} has no SSH; use: remuda ssh {0}", node.name));
            continue;
        };
        let alias = format!("{}-{}", nodes.fleet, node.name);
        let _ =
            write!(config, "\nHost {alias}\n  HostName {address}\n  Port {port}\n  User {user}\n");
        for (keyword, value) in options {
            let _ = writeln!(config, "  {keyword} {value}");
        }
        hosts.push(json!({
            "node": node.name,
            "host": alias,
            "address": address,
            "port": port,
            "user": user,
            "options": option_words(options),
        }));
    }
    match context.options.json {
        true => output::json(&json!({ "fleet": nodes.fleet, "hosts": hosts })),
        false => output::raw(config.as_bytes()),
    }
    Ok(exit)
}

pub async fn inventory(
    context: &Context,
    fleet: Option<&str>,
    pool: Option<&str>,
    format: InventoryFormat,
    slots: Option<u32>,
) -> Result<Exit, Failure> {
    if format == InventoryFormat::Ansible && slots.is_some() {
        return Err(Failure::bad_input("--slots needs --format hostfile"));
    }
    if format == InventoryFormat::Hostfile && context.options.json {
        return Err(Failure::bad_input("a hostfile is not JSON").hint("use: remuda status --json"));
    }
    let nodes = Nodes::load(context, fleet).await?;
    let chosen = pool.map_or_else(|| Ok(nodes.working()), |p| nodes.pool_or_one(p))?;
    match format {
        InventoryFormat::Ansible => ansible(context, &nodes, &chosen).await,
        InventoryFormat::Hostfile => Ok(hostfile(&chosen, slots)),
    }
}

/// Prints an inventory as JSON, which Ansible reads as it does YAML.
async fn ansible(
    context: &Context,
    nodes: &Nodes,
    chosen: &[&NodeStatus],
) -> Result<Exit, Failure> {
    let (routes, exit) = routes(context, nodes, chosen).await?;
    let mut groups = Value::Object(Map::new());
    for (node, route) in routes {
        let mut variables = match route {
            Some(SshRoute { address, port, user, options }) => json!({
                "ansible_host": address,
                "ansible_port": port,
                "ansible_user": user,
                // These replace Ansible's own, which share connections.
                "ansible_ssh_args": shell::line(option_words(&options).iter().map(String::as_str)),
            }),
            None => json!({ "ansible_connection": "local" }),
        };
        variables["remuda_index"] = json!(node.index);
        variables["remuda_public_ip"] = json!(node.public_ip);
        variables["remuda_private_ip"] = json!(node.private_ip);
        // Ansible warns of a group whose name is not a variable's.
        groups[node.pool.replace('-', "_")]["hosts"][&node.name] = variables;
    }
    output::json(&groups);
    Ok(exit)
}

fn hostfile(chosen: &[&NodeStatus], slots: Option<u32>) -> Exit {
    let slots = slots.map(|slots| format!(" slots={slots}")).unwrap_or_default();
    let mut exit = Exit::DONE;
    for node in chosen {
        let address = node.private_ip.as_ref().or(node.public_ip.as_ref());
        match (address, matches!(node.state, NodeState::Ready | NodeState::Degraded)) {
            (Some(address), true) => output::data(format!("{address}{slots}")),
            (None, true) => exit = leave_out(node, "its cloud shows no address of it"),
            (_, false) => exit = leave_out(node, format!("it is {}", node.state.as_str())),
        }
    }
    exit
}

type Routes<'n> = Vec<(&'n NodeStatus, Option<SshRoute>)>;

/// Each node's SSH route. It logs in to each first, so that what is printed trusts only the pinned
/// host key.
async fn routes<'n>(
    context: &Context,
    nodes: &'n Nodes,
    chosen: &[&'n NodeStatus],
) -> Result<(Routes<'n>, Exit), Failure> {
    let route = async |_, connection: Result<Connection, Failure>| {
        connection.and_then(|connection| {
            connection.access.ssh_route(connection.host).map_err(Failure::failed)
        })
    };
    let found =
        context.unless_interrupted(async { Ok(nodes.on_each(context, chosen, route).await) });
    let (mut routes, mut exit) = (Vec::new(), Exit::DONE);
    for (node, route) in chosen.iter().zip(found.await?) {
        match route {
            Ok(route) => routes.push((*node, route)),
            Err(failure) => exit = leave_out(node, failure),
        }
    }
    Ok((routes, exit))
}

fn leave_out(node: &NodeStatus, why: impl std::fmt::Display) -> Exit {
    output::say(format!("error: {} is left out: {why}", node.name));
    Exit::FAILED
}

fn option_words(options: &[(&str, String)]) -> Vec<String> {
    options
        .iter()
        .flat_map(|(keyword, value)| ["-o".into(), format!("{keyword}={value}")])
        .collect()
}
