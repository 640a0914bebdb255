//! Carries one TCP connection to a port of a node.

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use remuda_bootstrap::node;
use remuda_core::driver::{CloudError, ErrorKind, Host, SshRoute};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::Ssh;
use super::client::Queue;
use crate::probe::KillGroupOnDrop;

const PRINT_ADDRESS: &str = r#". "${REMUDA_ROOT-}/etc/remuda/env" && echo "$REMUDA_PRIVATE_IP""#;
/// How soon after closing its stdout an `ssh` that has failed exits.
const FAILS_WITHIN: Duration = Duration::from_secs(2);

/// Tries the node's loopback and then its private address, as the `port` check does. `ssh` reads
/// nothing from `client` until the node has connected, so a try that fails loses no byte.
pub async fn relay(
    ssh: &Ssh,
    host: &Host,
    port: u16,
    client: std::net::TcpStream,
) -> Result<(), CloudError> {
    let route = ssh.open(Queue::Direct, host).await?;
    let reaches =
        |address: &str| reaches(ssh, host, &route, format!("[{address}]:{port}"), &client);
    let shown = host.machine.private_ip.as_deref();
    for address in [Some("localhost"), shown].into_iter().flatten() {
        if reaches(address).await? {
            return Ok(());
        }
    }
    // Behind a port forwarder, the address that the cloud shows is not the node's own.
    let line = node::command_line(&node::script(PRINT_ADDRESS, &[]));
    let answer = ssh.client.run(Queue::Direct, host, &route, &line, b"").await?;
    let own = String::from_utf8_lossy(&answer.stdout).lines().last().map(str::to_owned);
    if let Some(own) = own.filter(|own| own.parse::<IpAddr>().is_ok() && Some(&**own) != shown)
        && reaches(&own).await?
    {
        return Ok(());
    }
    let message = format!(
        "nothing listens on port {port} of {}, or its SSH server forbids forwarding",
        host.name
    );
    Err(CloudError::new(ErrorKind::Unreachable, message))
}

/// Relays the connection to `target`. Returns false if the node cannot connect to that.
async fn reaches(
    ssh: &Ssh,
    host: &Host,
    route: &SshRoute,
    target: String,
    client: &std::net::TcpStream,
) -> Result<bool, CloudError> {
    let said = copy(ssh.client.tunnel(host, route, &target)?, client).await.map_err(|error| {
        CloudError::new(ErrorKind::Unreachable, format!("cannot run `ssh`: {error}"))
    })?;
    match said {
        None => Ok(true),
        Some(said) if said.to_lowercase().contains("stdio forwarding") => Ok(false),
        Some(said) => Err(ssh.client.explain(host, route, &said)?),
    }
}

/// Returns what `ssh` said, if it failed before the node had sent anything.
async fn copy(
    command: std::process::Command,
    client: &std::net::TcpStream,
) -> io::Result<Option<String>> {
    client.set_nonblocking(true)?;
    let mut command = tokio::process::Command::from(command);
    // The reply goes through a pipe, since `ssh` would not pass its end on to a socket.
    command.stdin(OwnedFd::from(client.try_clone()?)).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut ssh = KillGroupOnDrop(command.process_group(0).spawn()?);
    let mut reply = ssh.0.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut client = TcpStream::from_std(client.try_clone()?)?;
    let Ok(length) = tokio::io::copy(&mut reply, &mut client).await else { return Ok(None) };
    if length > 0 {
        let _ = client.shutdown().await;
    }
    let said = super::client::drain(ssh.0.stderr.take());
    let ended = async { io::Result::Ok((said.await?, ssh.0.wait().await?)) };
    let mut ended = std::pin::pin!(ended);
    let (said, status) = match tokio::time::timeout(FAILS_WITHIN, &mut ended).await {
        Ok(ended) => ended?,
        // The node has closed its side without a word, and may still be reading.
        Err(_) => {
            let _ = client.shutdown().await;
            return ended.await.map(|_| None);
        }
    };
    Ok((length == 0 && !status.success()).then(|| String::from_utf8_lossy(&said).into_owned()))
}
