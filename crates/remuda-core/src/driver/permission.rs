//! What the operator of a server must allow before a fleet may do it.

use std::str::FromStr;

/// Something that a fleet sent to a server may do only if the operator says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    /// Define clouds, and so endpoints.
    Clouds,
    Env,
    /// `extra` can attach the account's roles and disks to a machine.
    Extra,
    Files,
    /// Have this computer connect to a host that is not one of the fleet's nodes.
    Hosts,
    Local,
    /// Log in to lent hosts with this computer's SSH configuration and keys.
    Ssh,
}

impl Permission {
    pub const ALL: [Self; 7] =
        [Self::Clouds, Self::Env, Self::Extra, Self::Files, Self::Hosts, Self::Local, Self::Ssh];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Clouds => "clouds",
            Self::Env => "env",
            Self::Extra => "extra",
            Self::Files => "files",
            Self::Hosts => "hosts",
            Self::Local => "local",
            Self::Ssh => "ssh",
        }
    }
}

impl FromStr for Permission {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        (Self::ALL.into_iter().find(|permission| permission.as_str() == text))
            .ok_or_else(|| format!("choose among {}", Self::ALL.map(Self::as_str).join(", ")))
    }
}

/// A permission that a placement needs because of its cloud's kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequiredPermission {
    pub permission: Permission,
    /// The key of the placement that a refusal points at.
    pub key: &'static str,
}

impl Permission {
    pub const fn because_of(self, key: &'static str) -> RequiredPermission {
        RequiredPermission { permission: self, key }
    }
}
