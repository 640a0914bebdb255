//! `forward`: ports of a node, on this computer's loopback.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use super::args::FleetFlag;
use super::context::Context;
use super::exit::{Exit, Failure};
use super::output;
use super::reach::{Connection, Nodes};

/// The pause after a connection could not be accepted, as when no descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct ForwardArgs {
    /// The node, such as workers-0
    node: String,
    /// A port of the node, or LOCAL:REMOTE. A LOCAL of 0 is any free port
    #[arg(required = true, value_name = "PORT", value_parser = parse_ports)]
    ports: Vec<Ports>,
    #[command(flatten)]
    fleet: FleetFlag,
}

#[derive(Clone, Copy)]
struct Ports {
    local: u16,
    remote: u16,
}

fn parse_ports(text: &str) -> Result<Ports, &'static str> {
    let (local, remote) = text.split_once(':').unwrap_or((text, text));
    match (local.parse(), remote.parse::<NonZeroU16>()) {
        (Ok(local), Ok(remote)) => Ok(Ports { local, remote: remote.get() }),
        _ => Err("write a port from 1 to 65535, such as 8000, or LOCAL:REMOTE, such as 9000:8000"),
    }
}

/// Runs until it is interrupted.
pub async fn forward(context: &Context, args: &ForwardArgs) -> Result<Exit, Failure> {
    let nodes = Nodes::load(context, args.fleet.name()).await?;
    let node = nodes.one(&args.node)?;
    let connection = nodes.log_in(context, node).await?;
    if !connection.access.can_forward() {
        let message = format!("the ports of cloud `{}` cannot be forwarded", node.cloud);
        return Err(Failure::bad_input(message).hint("open them with the pool's `ports`"));
    }
    let mut listeners = Vec::new();
    for Ports { local, remote } in &args.ports {
        let (listener, address) = listen(*local).await.map_err(|error| {
            Failure::failed(format!("cannot listen on 127.0.0.1:{local}: {error}"))
                .hint(format!("take any free port with 0:{remote}"))
        })?;
        listeners.push((listener, address, *remote));
    }
    if context.options.json {
        let ports = listeners
            .iter()
            .map(|(_, address, remote)| json!({ "local": address.port(), "remote": remote }));
        output::json(&json!({ "node": node.name, "ports": Vec::from_iter(ports) }));
    } else {
        for (_, address, remote) in &listeners {
            output::data(format!("{address} -> {}:{remote}", node.name));
        }
    }
    output::say("Forwarding; press Ctrl-C to end.");
    join_all(listeners.iter().map(|(listener, _, port)| serve(connection, listener, *port))).await;
    Ok(Exit::DONE)
}

async fn listen(port: u16) -> std::io::Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    listener.local_addr().map(|address| (listener, address))
}

async fn serve(connection: Connection<'_>, listener: &TcpListener, port: u16) {
    let mut open = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((client, _)) => open.push(relay(connection, port, client)),
                Err(error) => {
                    output::warn(format!("cannot accept a connection: {error}"));
                    let relaying = async { while open.next().await.is_some() {} };
                    let _ = tokio::time::timeout(ACCEPT_PAUSE, relaying).await;
                    tokio::time::sleep(ACCEPT_PAUSE / 10).await;
                }
            },
            Some(()) = open.next() => {}
        }
    }
}

/// A connection that fails ends no other, since its service may be about to start.
async fn relay(Connection { access, host, .. }: Connection<'_>, port: u16, client: TcpStream) {
    let _ = client.set_nodelay(true);
    let Ok(client) = client.into_std() else { return };
    if let Err(error) = access.forward(host, port, client).await {
        output::warn(error.message);
    }
}
