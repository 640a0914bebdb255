//! Logins from one node of a fleet to another, for MPI and DeepSpeed.
//!
//! They use a key that is derived from the fleet's. So nothing more is stored, and a node that
//! has it learns nothing of the fleet's key.

use std::fs;
use std::net::Ipv4Addr;

use remuda_bootstrap::{node, shell};
use remuda_core::driver::{CloudError, Host, SshRoute};
use ring::hmac;
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use super::Ssh;
use super::client::Queue;
use super::pins::{Pins, keys_of};

/// The networks that are private (RFC 1918) or shared (RFC 6598).
const PRIVATE: &str = "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10";
/// The same, as the patterns of `ssh_config`.
const PRIVATE_PATTERNS: &str = "10.* 172.16.* 172.17.* 172.18.* 172.19.* 172.2?.* 172.30.* \
    172.31.* 192.168.* 100.64.* 100.65.* 100.66.* 100.67.* 100.68.* 100.69.* 100.7?.* 100.8?.* \
    100.9?.* 100.10?.* 100.11?.* 100.120.* 100.121.* 100.122.* 100.123.* 100.124.* 100.125.* \
    100.126.* 100.127.*";

/// Naming a key switches off the default ones, so they are named too. A new host key goes to the
/// first file and is forgotten, since a replacement may get its predecessor's address. One that
/// the user knows is still checked.
const CLIENT_OPTIONS: &str = "
    IdentityFile ~/.ssh/id_rsa
    IdentityFile ~/.ssh/id_ecdsa
    IdentityFile ~/.ssh/id_ed25519
    IdentityFile /etc/remuda/peer_key
    UserKnownHostsFile /dev/null ~/.ssh/known_hosts
    StrictHostKeyChecking accept-new
    LogLevel ERROR";

/// Gives a node the peer key. Only a broken connection is an error: a node whose login may not be
/// root does without.
pub async fn install(
    ssh: &Ssh,
    host: &Host,
    route: &SshRoute,
    queue: Queue,
) -> Result<(), CloudError> {
    // The keys of a lent host are its owner's business.
    if ssh.client.is_lent {
        return Ok(());
    }
    let fleet_key = fs::read(&keys_of(host)?.private_key).ok();
    let Some((private, public)) = fleet_key.and_then(|key| derive(&key)) else { return Ok(()) };
    let (mut sources, mut patterns) = (PRIVATE.to_owned(), PRIVATE_PATTERNS.to_owned());
    // Some clouds give nodes public addresses in their own network.
    let address = host.machine.private_ip.as_ref().or(host.machine.public_ip.as_ref());
    if let Some([a, b, ..]) = address.and_then(|it| Some(it.parse::<Ipv4Addr>().ok()?.octets())) {
        sources += &format!(",{a}.{b}.0.0/16");
        patterns += &format!(" {a}.{b}.*");
    }
    // A name such as 10.example.com is no address.
    patterns.extend(('a'..='z').map(|letter| format!(" !*{letter}*")));
    let port = host.ssh.port.map(|port| format!("\n    Port {port}")).unwrap_or_default();
    let arguments = [
        format!(r#"from="{sources}",command="/etc/remuda/peer-login" {public} remuda-peer"#),
        format!("Host {patterns}{CLIENT_OPTIONS}{port}"),
        shell::minified(include_str!("peer_login.sh")),
    ];
    let argv = node::as_root(&node::script(include_str!("peers.sh"), &arguments));
    let line = node::command_line(&argv);
    let answer = ssh.client.run(queue, host, route, &line, private.as_bytes()).await?;
    if let Err(error) = answer.into_stdout() {
        tracing::warn!("{} has no key for the fleet's other nodes: {error}", host.name);
    }
    Pins::of(host)?.note_peer_key()
}

/// The private and the public peer key, in OpenSSH's formats.
fn derive(fleet_key: &[u8]) -> Option<(String, String)> {
    let fleet_key = PrivateKey::from_openssh(fleet_key).ok()?;
    let secret = fleet_key.key_data().ed25519()?.private.to_bytes();
    let seed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), b"remuda peer key");
    let key = PrivateKey::from(Ed25519Keypair::from_seed(seed.as_ref().try_into().ok()?));
    Some((key.to_openssh(LineEnding::LF).ok()?.to_string(), key.public_key().to_openssh().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fleet_has_one_peer_key_and_it_is_not_the_fleets() {
        let keys = [1, 1, 2].map(|seed| {
            let fleet = PrivateKey::from(Ed25519Keypair::from_seed(&[seed; 32]));
            let (private, public) =
                derive(fleet.to_openssh(LineEnding::LF).unwrap().as_bytes()).unwrap();
            let peer = PrivateKey::from_openssh(private).unwrap();
            assert_eq!(peer.public_key().to_openssh().unwrap(), public);
            assert_ne!(peer.public_key(), fleet.public_key());
            public
        });
        assert!(keys[0] == keys[1] && keys[0] != keys[2]);
    }
}
