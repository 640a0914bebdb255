//! Where `ssh` connects, with which keys, and whom it trusts.

use std::net::IpAddr;
use std::path::Path;

use remuda_bootstrap::shell;
use remuda_core::driver::{CloudError, ErrorKind, Host, SshRoute};
use remuda_core::spec::{Jump, SshAddress, is_ssh_name};
use remuda_core::units::Protocol;

use super::invalid;
use super::pins::{Login, Pins, keys_of};

/// A node that is still booting may drop packets, and a fresh try gets through sooner.
pub const CONNECT_TIMEOUT: &str = "ConnectTimeout=15";

/// Options that apply whatever the user's configuration says.
const FIXED: &[(&str, &str)] = &[
    // Each machine has a file of its own, so one name serves all, at any address.
    ("HostKeyAlias", "remuda-node"),
    ("GlobalKnownHostsFile", "/dev/null"),
    ("CheckHostIP", "no"),
    ("UpdateHostKeys", "no"),
    // The user's own sharing goes by address, and would bypass the pinned host key.
    ("ControlPath", "none"),
    ("ForwardAgent", "no"),
    ("ServerAliveInterval", "30"),
];

pub fn to(host: &Host, Login { user, has_own_keys }: &Login) -> Result<SshRoute, CloudError> {
    if !is_ssh_name(user) {
        return Err(invalid(format!("{user:?} is not a login name")));
    }
    let (address, port) = endpoint(host)?;
    let pins = Pins::of(host)?;
    let trust = if pins.login().is_some() { "yes" } else { "accept-new" };
    let mut options = vec![
        ("UserKnownHostsFile", path_value(&pins.host_key())?),
        ("StrictHostKeyChecking", trust.to_owned()),
    ];
    options.extend(FIXED.iter().map(|(keyword, value)| (*keyword, (*value).to_owned())));

    let generated = Some(&keys_of(host)?.private_key).filter(|key| key.exists() && !has_own_keys);
    let identities: Vec<_> = host.ssh.identity_file.iter().chain(generated).collect();
    for identity in &identities {
        options.push(("IdentityFile", path_value(identity)?));
    }
    if !identities.is_empty() {
        // Otherwise an agent's keys come first, and can use up the attempts that the server allows.
        options.push(("IdentitiesOnly", "yes".to_owned()));
    }
    if let Some(jump) = &host.ssh.jump {
        let jump = Jump::parse(jump).map_err(|problem| invalid(problem.message))?;
        options.push(("ProxyCommand", proxy_command(&jump, &pins)?));
    }
    Ok(SshRoute { address: address.to_owned(), port, user: user.clone(), options })
}

fn endpoint(host: &Host) -> Result<(&str, u16), CloudError> {
    let (machine, port) = (&host.machine, host.ssh.port());
    let (which, address, outer_port) = match host.ssh.address() {
        SshAddress::Public => {
            ("public", &machine.public_ip, machine.public_port(Protocol::Tcp, port))
        }
        SshAddress::Private => ("private", &machine.private_ip, None),
    };
    let address = address.as_deref().ok_or_else(|| {
        let message = format!("the cloud shows no {which} address of {}", host.name);
        CloudError::new(ErrorKind::Unreachable, message)
    })?;
    if address.parse::<IpAddr>().is_err() && !is_ssh_name(address) {
        return Err(invalid(format!("the cloud gives {address:?} as {}'s address", host.name)));
    }
    // The same port of a shared address is the host's own server, which must get no secrets.
    if which == "public" && outer_port.is_none() && !machine.forwarded_ports.is_empty() {
        let message = format!("the cloud does not forward port {port} of {}", host.name);
        return Err(CloudError::new(ErrorKind::Unreachable, message));
    }
    Ok((address, outer_port.unwrap_or(port)))
}

/// The `ProxyCommand` for a jump host. `ProxyJump` passes no option on: it would prompt, and write
/// the user's known hosts.
fn proxy_command(jump: &Jump, pins: &Pins) -> Result<String, CloudError> {
    // `ssh` trusts both files, and adds to the first.
    let ours = path_value(&pins.jump_host_keys())?;
    let known_hosts = format!("UserKnownHostsFile={ours} ~/.ssh/known_hosts");
    let options = [
        "BatchMode=yes",
        CONNECT_TIMEOUT,
        "LogLevel=ERROR",
        "StrictHostKeyChecking=accept-new",
        "UpdateHostKeys=no",
        &known_hosts,
    ];
    let port = jump.port.map(|port| port.to_string());
    let mut words = vec!["ssh"];
    words.extend(options.into_iter().flat_map(|option| ["-o", option]));
    words.extend(jump.user.into_iter().flat_map(|user| ["-l", user]));
    words.extend(port.iter().flat_map(|port| ["-p", port]));
    Ok(format!("{} -W '[%h]:%p' -- {}", shell::line(words).replace('%', "%%"), jump.host))
}

/// A path as `ssh_config` takes it, whose quotes, spaces and `%` stand for themselves.
pub fn path_value(path: &Path) -> Result<String, CloudError> {
    let has_no_escape = |text: &str| text.contains("${") || text.contains(char::is_control);
    let text = path.to_str().filter(|text| !has_no_escape(text)).ok_or_else(|| {
        invalid(format!("`ssh` cannot be given the path {path:?}; use one of plain characters"))
    })?;
    Ok(format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%")))
}
