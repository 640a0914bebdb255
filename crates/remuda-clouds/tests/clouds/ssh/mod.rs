//! The way into remote machines: against a substitute for `ssh`, and against a real server.

mod lab;
mod reach;
mod sharing;
mod substitute;

use std::path::Path;

use remuda_core::Environment;
use remuda_core::driver::{Access, ForwardedPort, Host, Keys, Resource, Status};
use remuda_core::units::Protocol;
use remuda_driver_kit::ssh::Ssh;

/// Words that a shell, `ssh` or `printf` would take for something else.
const AWKWARD: [&str; 12] =
    ["", "a b", "it's", "\"", "$(id)", "`id`", "*", "~", "-v", "a\nb", "\\n %h", "ü;#"];

/// It shares no connection, since a script cannot be a master.
fn ssh_on(path: &str) -> Ssh {
    Ssh::new(&Environment::from_iter([("PATH", path), ("REMUDA_SSH_SHARING", "off")]))
}

/// An Ubuntu machine whose port 22 is forwarded to `port` of loopback.
fn host_at(port: u16, keys: &Path) -> Host {
    let mut machine = Resource::new("m-1", None, Status::Active);
    (machine.public_ip, machine.private_ip) = (Some("127.0.0.1".into()), Some("127.0.0.2".into()));
    machine.forwarded_ports =
        vec![ForwardedPort { protocol: Protocol::Tcp, port: 22, public_port: port }];
    Host {
        name: "work-0".into(),
        image: Some("ubuntu-24.04".into()),
        keys: Some(Keys { private_key: keys.join("fleet"), pins: keys.join("fleet.hosts/first") }),
        ..Host::of(&machine)
    }
}

fn words(argv: &[&str]) -> Vec<String> {
    argv.iter().map(|word| word.to_string()).collect()
}

/// A command that prints [`AWKWARD`], and what it should print.
fn echo_awkward() -> (Vec<String>, String) {
    let argv = [&["printf", "<%s>"][..], &AWKWARD].concat();
    (words(&argv), AWKWARD.map(|word| format!("<{word}>")).concat())
}

#[test]
fn a_port_that_is_not_forwarded_is_not_tried_at_the_shared_address() {
    let keys = tempfile::tempdir().unwrap();
    let (ssh, mut host) = (ssh_on("/nonexistent"), host_at(40022, keys.path()));
    assert_eq!(ssh.ssh_route(&host).unwrap().unwrap().port, 40022);
    host.machine.forwarded_ports[0].port = 8000;
    let error = ssh.ssh_route(&host).unwrap_err();
    assert_eq!(error.message, "the cloud does not forward port 22 of work-0");
}
