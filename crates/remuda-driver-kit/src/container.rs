//! What the clouds share whose node is a container, behind forwarded ports of its host's address.

use std::collections::BTreeSet;

use remuda_core::Mark;
use remuda_core::driver::{CloudError, Create, Delivery, Key, Machine};
use remuda_core::spec::{Pool, Problem, PublicIp, SshAddress};
use remuda_core::units::Protocol;

use crate::errors::{invalid, refuse};
use crate::marks::one_tag;

/// The attribute with a container's open ports.
pub const PORTS: &str = "ports";

/// A container with `gpus`, into whose root account the script puts the fleet's key.
pub fn machine(
    cloud: &'static str,
    longest_script: usize,
    delivery: Delivery,
    gpus: u32,
) -> Machine {
    let machine = Machine::new(cloud, longest_script);
    Machine { delivery, key: Key::ForDefaultUser, gpus: Some(gpus), ..machine }
}

/// Each of the pool's ports, since these clouds forward no ranges. It refuses the keys that need an
/// address of the node's own. A problem is relative to the pool.
pub fn ports(pool: &Pool, cloud: &str, most: usize) -> Result<BTreeSet<(Protocol, u16)>, Problem> {
    let each = pool.ports().iter().flat_map(|it| (it.first..=it.last).map(|n| (it.protocol, n)));
    let (ports, ssh_port) = (each.collect::<BTreeSet<_>>(), pool.ssh.port());
    if pool.allow_from.is_some() {
        refuse("allow_from", format!("{cloud} opens ports to everybody"), "remove the key")
    } else if pool.public_ip == PublicIp::None {
        let message = format!("a node on {cloud} always shares its host's public address");
        refuse("public_ip", message, "remove the key")
    } else if pool.ssh.address() == SshAddress::Private {
        refuse("ssh", format!("a node on {cloud} has no private address"), "add `address: public`")
    } else if !ports.contains(&(Protocol::Tcp, ssh_port)) {
        let message = format!("a node on {cloud} always opens port {ssh_port}, for SSH");
        refuse("ports", message, format!("add {ssh_port} to `ports`"))
    } else if ports.len() > most {
        let message = format!("a node on {cloud} has at most {most} open ports");
        refuse("ports", message, "narrow the ranges, and use `remuda forward` for the others")
    } else {
        Ok(ports)
    }
}

/// The answer to a change of [`PORTS`].
pub fn fixed_ports(cloud: &str) -> CloudError {
    invalid(format!("{cloud} cannot change the ports of a node that exists"))
        .hint("put `ports` back, or get new nodes with `remuda up --replace`")
}

/// The pool's `container.image`. It is a template, which only a create has filled in.
pub fn image(request: &Create) -> Option<&str> {
    request.boot.container.as_ref().map(|container| &*container.image)
}

/// The container's name, which ends in the short form of its mark.
pub fn name(request: &Create, prefix: &str, longest: usize) -> String {
    request.mark.to_name(&format!("{prefix}-{}", request.mark.index.unwrap_or_default()), longest)
}

/// The whole mark from one of the container's variables. If that was edited, the name still gives
/// owner, fleet and token.
pub fn mark(variable: Option<&str>, name: &str) -> Option<Mark> {
    variable.and_then(one_tag::read).or_else(|| Some(Mark::from_name(name)?.1))
}
