//! A pool's `ssh` key.

use std::num::NonZeroU16;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Problem;
use crate::units::Port;

/// How to log in to a pool's nodes. A change to it replaces no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SshSettings {
    /// The login name. Default: the image's usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// A private key of your own, tried before the one that Remuda generates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity_file: Option<PathBuf>,
    /// The port on which the nodes' SSH server listens. Default: 22.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// A host to go through, as `[user@]host[:port]`. It may be a `Host` of your SSH configuration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jump: Option<String>,
    /// Which of a node's addresses to use. Default: `private` with `jump`, else `public`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<SshAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SshAddress {
    Public,
    /// For a jump host, or a computer that is in the nodes' network.
    Private,
}

impl SshSettings {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn port(&self) -> u16 {
        self.port.unwrap_or(Port::SSH.first)
    }

    pub fn address(&self) -> SshAddress {
        let implied = if self.jump.is_some() { SshAddress::Private } else { SshAddress::Public };
        self.address.unwrap_or(implied)
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        if self.user.as_deref().is_some_and(|user| !is_ssh_name(user)) {
            return Err(Problem::at("user", "not a login name")
                .hint("use letters, digits, `.`, `_` and `-`, and do not start with `-`"));
        }
        if self.port == Some(0) {
            return Err(super::validate::port_zero().under("port"));
        }
        self.jump.as_deref().map(Jump::parse).transpose().map(drop).map_err(|p| p.under("jump"))
    }
}

/// Whether a login or host name is one that neither `ssh` nor a shell reads as anything else.
pub fn is_ssh_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(is_plain)
}

/// A jump host, whose every part is safe to pass on.
#[derive(Debug, PartialEq, Eq)]
pub struct Jump<'a> {
    pub user: Option<&'a str>,
    pub host: &'a str,
    pub port: Option<NonZeroU16>,
}

impl<'a> Jump<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Problem> {
        Self::read(text).ok_or_else(|| {
            Problem::new("not a jump host").hint(
                "write it like `me@bastion.example.com:22`; for several hops, name a `Host` of \
                 your SSH configuration",
            )
        })
    }

    fn read(text: &'a str) -> Option<Self> {
        let (user, rest) = text.rsplit_once('@').map_or((None, text), |(u, rest)| (Some(u), rest));
        let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (rest, None),
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) => address.parse::<std::net::Ipv6Addr>().ok().map(|_| address)?,
            None => is_ssh_name(host).then_some(host)?,
        };
        let is_login = |user: &str| user.split('@').all(is_ssh_name);
        user.is_none_or(is_login).then_some(Self { user, host, port })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_host_is_read_in_parts_or_refused() {
        let parts = |text| Jump::read(text).map(|j| (j.user, j.host, j.port.map(u16::from)));
        assert_eq!(parts("gate"), Some((None, "gate", None)));
        assert_eq!(parts("me@lab@gate.test:2222"), Some((Some("me@lab"), "gate.test", Some(2222))));
        assert_eq!(parts("[::1]"), Some((None, "::1", None)));
        assert_eq!(parts("me@[::1]:23"), Some((Some("me"), "::1", Some(23))));
        for bad in ["", "-v", "-l@h", "a,b", "h:0", "h:", "@h", "::1", "[h]", "a b", "$(id)", "%h"]
        {
            assert_eq!(parts(bad), None, "{bad}");
        }
    }
}
