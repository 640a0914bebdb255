//! `sync`: sends the nodes their `workdir` as it is now.

use std::sync::Arc;

use remuda_control::workdir::{Delivery, size};
use remuda_engine::NodeStatus;
use serde_json::json;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::output;
use super::reach::{Connection, Nodes};

pub async fn sync(
    context: &Context,
    name: Option<&str>,
    target: Option<&str>,
) -> Result<Exit, Failure> {
    let control = context.control(false).await?;
    let nodes = Nodes::load_for(context, name, target.as_slice()).await?;
    let mut fleet = nodes.goal().fleet.clone();
    let mut chosen = target.map_or_else(|| Ok(nodes.working()), |it| nodes.pool_or_one(it))?;
    fleet.pools.retain(|name, pool| {
        pool.workdir.is_some() && chosen.iter().any(|node| node.pool == *name)
    });
    chosen.retain(|node| fleet.pools.contains_key(&node.pool));
    if chosen.is_empty() {
        return Err(Failure::bad_input("no node that is up has a `workdir`")
            .hint("write `workdir: .` in its pool, and run `remuda up`"));
    }
    fleet
        .pools
        .values_mut()
        .flat_map(|pool| &mut pool.workdir)
        .for_each(|workdir| workdir.snapshot = None);
    control.take_snapshots(&mut fleet, context.taking(false)).await?;
    let snapshots = control.snapshots(&fleet.name)?;
    let send = async |node: &NodeStatus, connection: Result<Connection<'_>, Failure>| {
        let (Connection { access, host, .. }, name) = (connection?, node.name.clone());
        let progress = Arc::new(move |line| output::say(format!("{name}: {line}")));
        let delivery =
            Delivery::of(&fleet, fleet.pools[&node.pool].snapshot().unwrap_or_default(), progress);
        let sent = snapshots.send(access, host, delivery).await;
        let sent = sent
            .map_err(|error| Failure::failed(format!("{} was not synced: {error}", node.name)))?;
        output::say(match (sent.files, sent.removed) {
            (0, 0) => format!("{}: up to date", node.name),
            (_, removed) => format!(
                "{}: sent {} ({}), removed {removed}",
                node.name,
                sent.count(),
                size(sent.bytes)
            ),
        });
        Ok::<_, Failure>(
            json!({ "node": node.name, "files": sent.files, "bytes": sent.bytes, "removed": sent.removed }),
        )
    };
    let (sent, failures): (Vec<_>, Vec<_>) =
        nodes.on_each(context, &chosen, send).await.into_iter().partition(Result::is_ok);
    if !failures.is_empty() {
        let failures = failures.into_iter().filter_map(|it| Some(it.err()?.to_string()));
        return Err(Failure::failed(Vec::from_iter(failures).join("\n")));
    }
    if context.options.json {
        output::json(&json!({ "nodes": Vec::from_iter(sent.into_iter().flatten()) }));
    }
    Ok(Exit::DONE)
}
