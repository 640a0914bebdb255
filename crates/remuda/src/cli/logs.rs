//! `logs`, of one node or of a pool.

use std::ops::ControlFlow;

use async_trait::async_trait;
use remuda_core::driver::{LogRange, LogSink};
use remuda_engine::NodeStatus;
use serde_json::json;
use tokio::sync::{Mutex, Notify};

use super::args::FleetFlag;
use super::context::Context;
use super::exit::{Exit, Failure};
use super::output;
use super::reach::{Connection, Nodes};
use super::stream::{JsonString, Out};

/// A longer line of a pool's log is broken, so that one without newlines still flows.
const LONGEST_LINE: usize = 64 << 10;

#[derive(clap::Args)]
pub struct LogsArgs {
    /// A pool or a node
    target: String,
    /// Keep printing new lines, until interrupted
    #[arg(long, conflicts_with = "json")]
    follow: bool,
    /// Start with only this many of each node's last lines
    #[arg(long, value_name = "N")]
    tail: Option<u32>,
    #[command(flatten)]
    fleet: FleetFlag,
}

pub async fn logs(context: &Context, args: &LogsArgs) -> Result<Exit, Failure> {
    // clap does not see a conflict with a flag that comes before the command's name.
    if args.follow && context.options.json {
        return Err(Failure::bad_input("--follow cannot be used with --json"));
    }
    let nodes = Nodes::load(context, args.fleet.name()).await?;
    let range = LogRange { tail: args.tail, follow: args.follow };
    match (&nodes.pool_or_one(&args.target)?[..], context.options.json) {
        ([node], false) => read(&nodes, node, range, &mut Out::new()).await.map(|()| Exit::DONE),
        ([node], true) => json_of_one(&nodes, node, range).await,
        (chosen, false) => Ok(of_pool(context, &nodes, chosen, range).await),
        (chosen, true) => Ok(json_of_pool(&nodes, chosen, range).await),
    }
}

async fn read(
    nodes: &Nodes,
    node: &NodeStatus,
    range: LogRange,
    sink: &mut dyn LogSink,
) -> Result<(), Failure> {
    let Connection { access, host, .. } = nodes.connection(node)?;
    access.logs(host, range, sink).await.map_err(Failure::failed)
}

async fn json_of_one(nodes: &Nodes, node: &NodeStatus, range: LogRange) -> Result<Exit, Failure> {
    let mut out = Out::new();
    let mut log = JsonString::after("{\n  \"log\": ", &mut out);
    let result = read(nodes, node, range, &mut log).await;
    if result.is_err() && !log.has_begun() {
        return result.map(|()| Exit::DONE);
    }
    // After a failure halfway, stdout still gets one whole document.
    let _ = log.close(&format!(",\n  \"node\": {}\n}}\n", json!(node.name))).await;
    Ok(result.map_or_else(|failure| failure.report(false), |()| Exit::DONE))
}

/// Streams the logs one after another, since they may not fit in memory.
async fn json_of_pool(nodes: &Nodes, chosen: &[&NodeStatus], range: LogRange) -> Exit {
    let (mut out, mut exits) = (Out::new(), Vec::new());
    for (index, node) in chosen.iter().enumerate() {
        let before = if index == 0 { "{\n  \"nodes\": [" } else { "," };
        let mut log = JsonString::after(format!("{before}\n    {{\n      \"log\": "), &mut out);
        exits.push(report(node, read(nodes, node, range, &mut log).await));
        let _ = log.close(&format!(",\n      \"node\": {}\n    }}", json!(node.name))).await;
    }
    let _ = out.write(b"\n  ]\n}\n").await;
    first_failure(exits)
}

async fn of_pool(
    context: &Context,
    nodes: &Nodes,
    chosen: &[&NodeStatus],
    range: LogRange,
) -> Exit {
    let (out, closed) = (Mutex::new(Out::new()), Notify::new());
    // A node that refuses the login may still have a console to show.
    let all = nodes.on_each(context, chosen, async |node, _| {
        let prefix = format!("[{}] ", node.name);
        let mut lines = Prefixed { prefix, unfinished: Vec::new(), out: &out, closed: &closed };
        let result = read(nodes, node, range, &mut lines).await;
        if !lines.unfinished.is_empty() {
            let _ = lines.write(b"\n").await;
        }
        report(node, result)
    });
    tokio::select! {
        exits = all => first_failure(exits),
        () = closed.notified() => Exit::DONE,
    }
}

fn report(node: &NodeStatus, result: Result<(), Failure>) -> Exit {
    let Err(failure) = result else { return Exit::DONE };
    output::say(format!("error: cannot read the log of {}: {failure}", node.name));
    Exit::FAILED
}

fn first_failure(exits: Vec<Exit>) -> Exit {
    exits.into_iter().find(|exit| *exit != Exit::DONE).unwrap_or(Exit::DONE)
}

/// Prints one node's whole lines among those of the others.
struct Prefixed<'o> {
    prefix: String,
    unfinished: Vec<u8>,
    out: &'o Mutex<Out>,
    /// Told when stdout has no reader any more.
    closed: &'o Notify,
}

#[async_trait]
impl LogSink for Prefixed<'_> {
    async fn write(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let text = piece.strip_suffix(b"\n");
            self.unfinished.extend_from_slice(text.unwrap_or(piece));
            if text.is_some() || self.unfinished.len() >= LONGEST_LINE {
                lines.extend_from_slice(self.prefix.as_bytes());
                lines.append(&mut self.unfinished);
                lines.push(b'\n');
            }
        }
        let flow = self.out.lock().await.write(&lines).await;
        if flow.is_break() {
            self.closed.notify_one();
        }
        flow
    }
}
