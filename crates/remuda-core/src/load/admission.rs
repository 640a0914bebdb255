//! What a fleet may ask of the computer that runs it, when it comes from somebody else.

use std::collections::BTreeSet;

use serde_json::Value;
use url::Url;

use super::config::{Config, references};
use crate::driver::{CloudKind, Permission, RequiredPermission};
use crate::spec::{Fleet, Join, Pool, Problem, Ready, Secret, SshAddress, Text};

/// The permissions that a server grants to the fleets sent to it. With none, a fleet has the
/// configured clouds and named secrets, and nothing else.
#[derive(Clone, Debug, Default)]
pub struct AdmissionPolicy(pub BTreeSet<Permission>);

impl AdmissionPolicy {
    /// Checks a fleet as it was written, before anything that it names is opened.
    pub(super) fn check(&self, fleet: &Fleet, config: &Config<'_>) -> Result<(), Problem> {
        let credentials = config.credentials();
        let guard = Guard { allowed: &self.0, config, credentials: &credentials };
        for (name, cloud) in &fleet.clouds {
            let checked = guard.require(Permission::Clouds);
            (checked.and_then(|()| guard.check_options(&cloud.options)))
                .map_err(|problem| problem.within("clouds", name))?;
        }
        fleet.pools.iter().try_for_each(|(name, pool)| {
            guard.check_pool(pool).map_err(|problem| problem.within("pools", name))
        })
    }

    /// Checks what each placement's kind of cloud requires. The fleet's clouds must have been
    /// gathered, and their kinds normalised.
    pub(super) fn check_kinds(&self, fleet: &Fleet, kinds: &[CloudKind]) -> Result<(), Problem> {
        for (name, pool) in &fleet.pools {
            for (position, placement) in pool.from.iter().enumerate() {
                let Some(cloud) = fleet.clouds.get(&placement.cloud) else { continue };
                let kind = kinds.iter().find(|kind| kind.name == cloud.kind);
                let required = kind.and_then(|kind| (kind.permission)(pool, placement));
                if let Some(RequiredPermission { permission, key }) = required
                    && !self.0.contains(&permission)
                {
                    let problem = refusal(permission).under(key);
                    return Err(problem.within("from", position).within("pools", name));
                }
            }
        }
        Ok(())
    }
}

fn refusal(permission: Permission) -> Problem {
    let (deed, instead) = match permission {
        Permission::Clouds => ("define a cloud", "remove `clouds`, and name one of the server's"),
        Permission::Env => ("read the server's environment", "write `{ secret: NAME }`"),
        Permission::Extra => ("pass fields to a cloud unchecked", "remove the key"),
        Permission::Files => {
            ("read the server's files", "send the text, or write `{ secret: NAME }`")
        }
        Permission::Hosts => (
            "have the server connect to anything but its nodes",
            "remove it, or check the node itself, as `localhost`, at a public address",
        ),
        Permission::Local => ("run nodes on the server itself", "use another cloud"),
        Permission::Ssh => {
            ("run nodes on hosts with the server's own SSH keys", "use another cloud")
        }
    };
    Problem::new(format!("a fleet sent to this server cannot {deed}"))
        .hint(format!("{instead}; or have the operator add `--allow {}`", permission.as_str()))
}

struct Guard<'a> {
    allowed: &'a BTreeSet<Permission>,
    config: &'a Config<'a>,
    credentials: &'a [Secret],
}

impl Guard<'_> {
    fn require(&self, permission: Permission) -> Result<(), Problem> {
        if self.allowed.contains(&permission) { Ok(()) } else { Err(refusal(permission)) }
    }

    fn check_pool(&self, pool: &Pool) -> Result<(), Problem> {
        for (position, placement) in pool.from.iter().enumerate() {
            let checked = match placement.extra.is_empty() {
                true => Ok(()),
                false => self.require(Permission::Extra).map_err(|problem| problem.under("extra")),
            };
            (checked.and_then(|()| self.check_options(&placement.options)))
                .map_err(|problem| problem.within("from", position))?;
        }
        for place in pool.clone().secrets() {
            self.check_secret(place.value).map_err(|problem| place.locate(problem))?;
        }
        if let Some(index) = pool.files.iter().position(|file| file.source.is_some()) {
            let checked = self.require(Permission::Files);
            checked.map_err(|problem| problem.under("source").within("files", index))?;
        }
        let names_a_file = pool.cloud_init.as_ref().and_then(Text::file_name).is_some();
        let checks_elsewhere = matches!(&pool.ready, Ready::Http(url) if !is_on_the_node(url));
        let calls_gpustack = matches!(&pool.join, Some(Join::Gpustack(it)) if it.api_key.is_some());
        let uses: [(bool, Permission, &[&str]); 7] = [
            (pool.workdir.is_some() && pool.snapshot().is_none(), Permission::Files, &["workdir"]),
            (names_a_file, Permission::Files, &["cloud_init"]),
            (pool.ssh.identity_file.is_some(), Permission::Files, &["ssh", "identity_file"]),
            (pool.ssh.jump.is_some(), Permission::Hosts, &["ssh", "jump"]),
            (pool.ssh.address == Some(SshAddress::Private), Permission::Hosts, &["ssh", "address"]),
            (checks_elsewhere, Permission::Hosts, &["ready", "http"]),
            (calls_gpustack, Permission::Hosts, &["join", "gpustack", "api_key"]),
        ];
        uses.into_iter().filter(|(is_used, ..)| *is_used).try_for_each(|(_, permission, keys)| {
            let path = keys.iter().map(|key| (*key).into()).collect();
            self.require(permission).map_err(|problem| Problem { path, ..problem })
        })
    }

    /// Checks every secret in a driver's keys, however deeply it is nested.
    fn check_options(&self, options: &serde_json::Map<String, Value>) -> Result<(), Problem> {
        options.iter().try_for_each(|(key, value)| {
            let checked = references(value).iter().try_for_each(|it| self.check_secret(it));
            checked.map_err(|problem| problem.under(key))
        })
    }

    fn check_secret(&self, secret: &Secret) -> Result<(), Problem> {
        match secret {
            Secret::Env(_) => self.require(Permission::Env),
            Secret::File(_) => self.require(Permission::Files),
            Secret::Secret(_) if self.allowed.contains(&Permission::Clouds) => Ok(()),
            Secret::Secret(name) => match self.credentials.contains(&self.config.secret(name)?) {
                true => {
                    Err(Problem::new("this secret is a cloud's credential, which no node may have")
                        .hint("have the operator add another secret for it"))
                }
                false => Ok(()),
            },
        }
    }
}

fn is_on_the_node(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| url.host_str() == Some("localhost"))
}
