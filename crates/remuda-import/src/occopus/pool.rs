//! A node of Occopus's as a pool, with a placement for each of its implementations.

use std::collections::BTreeMap;

use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::{Map, Yaml};

use super::definitions::Implementation;
use super::health::{self, Health};
use super::resource::{self, Clouds, Firewall, Mapped};
use super::template::Scope;
use super::{Context, cloud_init, container};
use crate::section::Section;
use crate::source::Node;

/// The keys that say what a node does once it runs.
#[derive(Default)]
pub struct Boot {
    pub pool: Map,
    /// The keys to add to each placement.
    pub placement: Map,
}

pub fn translate(
    context: &Context<'_>,
    position: usize,
    implementations: &[Implementation<'_>],
    clouds: &mut Clouds,
) -> Result<Map, LoadError> {
    let node = &context.infra.nodes[position];
    let scope =
        |implementation| Scope { context, node: position, implementation, bound: BTreeMap::new() };
    let kept = choose(implementations, context);
    let mapped = kept.iter().map(|one| resource::translate(&scope(one), clouds));
    let mapped = mapped.collect::<Result<Vec<_>, _>>()?;
    let Some(first) = kept.first().map(|one| scope(one)) else { return Ok(Map::default()) };
    let is_public = context.is_public[position].contains(&true);
    let health = health::translate(&first)?;
    let boot = boot(&first)?;

    let mut pool = Map::default();
    if node.max > node.min {
        pool.comment(format!("Occopus scaled this between {} and {}.", node.min, node.max));
    }
    pool.offer("count", (node.min > 1).then(|| Yaml::bare(node.min)));
    let after = context.infra.after(position).into_iter();
    pool.offer("after", Some(after.map(|it| &*context.infra.nodes[it].pool).collect::<Vec<_>>()));
    let placements = mapped.iter().map(|one| one.placement.clone().joined(boot.placement.clone()));
    pool.push("from", placements.collect::<Vec<_>>());
    let is_private = !is_public && resource::is_known(first.implementation.handler);
    pool.offer("public_ip", is_private.then_some("none"));
    if is_private && health.needs_ssh {
        pool.comment("As Occopus did, Remuda must run where it reaches the private addresses.");
        pool.push("ssh", Map::default().with("address", "private"));
    }
    pool.append(ports(&mapped, &health, &first));
    pool.offer("labels", Some(labels(&mapped)));
    pool.append(health.keys);
    pool.append(boot.pool);
    Ok(pool)
}

/// The implementations that can share a pool: the first that has an equivalent, and those of its
/// sort.
fn choose<'a>(all: &'a [Implementation<'a>], context: &Context<'_>) -> Vec<&'a Implementation<'a>> {
    let leader = all.iter().find(|one| resource::is_known(one.handler)).or(all.first());
    let Some(leader) = leader else { return Vec::new() };
    let mut kept = vec![leader];
    for other in all.iter().filter(|one| !std::ptr::eq(*one, leader)) {
        let warn = |node: &Node, message: &str| context.notes.warn(&node.place, message);
        let handler = other.handler;
        if !resource::is_known(handler) {
            warn(
                other.resource,
                &format!("the `{handler}` handler has no equivalent, and is left out"),
            );
        } else if (handler == "azure_aci") != (leader.handler == "azure_aci") {
            warn(other.resource, "left out: one pool cannot be both containers and machines");
        } else {
            for key in ["contextualisation", "config_management", "health_check"] {
                let [own, used] = [other, leader].map(|one| one.whole.get(key));
                if own.map(Node::to_value) != used.map(Node::to_value) {
                    let message = format!(
                        "this implementation's `{key}` differs and is left out: \
                         a pool has one for all of its placements, here the first's"
                    );
                    warn(own.unwrap_or(other.whole), &message);
                }
            }
            kept.push(other);
        }
    }
    kept
}

/// The labels of all placements. The first to have a key wins.
fn labels(mapped: &[Mapped]) -> Map {
    let mut all = Map::default();
    for (key, value) in mapped.iter().flat_map(|one| one.labels.entries()) {
        if all.get(key).is_none() {
            all.push(key, value.clone());
        }
    }
    all
}

fn ports(mapped: &[Mapped], health: &Health, scope: &Scope<'_>) -> Map {
    let mut keys = Map::default();
    let mut ports: Vec<_> = mapped.iter().flat_map(|one| one.ports.clone()).collect();
    if mapped.iter().any(|one| one.firewall == Firewall::Remudas) {
        let message = "Occopus named no firewall here, and Remuda makes one: \
                       list in `ports` all that is reached at a public address";
        scope.context.notes.warn(&scope.implementation.resource.place, message);
        keys.comment("Only these are open at a public address, also to the other nodes.");
        ports.extend([22].iter().chain(&health.ports).map(Yaml::bare));
    } else if health.needs_ssh && !ports.is_empty() {
        ports.insert(0, Yaml::bare(22));
    }
    let mut once = Vec::new();
    for port in ports {
        if !once.contains(&port) {
            once.push(port);
        }
    }
    keys.offer("ports", Some(once));
    keys
}

fn boot(scope: &Scope<'_>) -> Result<Boot, LoadError> {
    let notes = scope.context.notes;
    let mut boot = Boot::default();
    if let Some(manager) = scope.implementation.config_management {
        let name = match manager.get_str("type") {
            Some("chef") => "Chef",
            Some("puppet_solo") => "Puppet",
            _ => "configuration management",
        };
        notes.warn(&manager.place, format!("{name} has no equivalent: do its work in `setup`"));
        boot.pool.comment(format!("Left out: {name}. Do its work in `setup`."));
    }
    let Some(node) = scope.implementation.contextualisation else { return Ok(boot) };
    let section = Section::new(node, "`contextualisation`")?;
    if let Some(attributes) = section.get("attributes") {
        notes.warn(&attributes.place, "`attributes` are for Chef, and are left out");
    }
    let style = section.require("type")?;
    match (style.text()?, scope.implementation.handler) {
        ("basic", _) => {}
        ("docker", "azure_aci" | "docker") => {
            let container = container::translate(&section, scope)?;
            boot.pool.append(container.pool);
            boot.placement = container.placement;
        }
        ("cloudinit", handler) if !matches!(handler, "azure_aci" | "docker") => {
            boot.pool.push(
                "cloud_init",
                cloud_init::translate(section.require("context_template")?, scope)?,
            );
        }
        (other, handler) => {
            let message = format!("`{other}` contextualisation has no equivalent on `{handler}`");
            notes.warn(&style.place, message);
            boot.pool.comment(format!("Left out: the `{other}` contextualisation."));
            return Ok(boot);
        }
    }
    section.finish(notes);
    Ok(boot)
}
