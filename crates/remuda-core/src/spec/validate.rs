//! The checks that hold on every cloud.

use std::collections::{BTreeMap, BTreeSet};

use url::Url;

use super::mentions::mentions;
use super::{Cloud, Fleet, OnFailure, Placement, Pool, Problem, Ready, validate_boot};
use crate::suggest::{choices, nearest};

/// The most nodes that one fleet may have.
pub const MAX_NODES: u32 = 100_000;
const MAX_NAME: usize = 32;

impl Fleet {
    /// Checks all that does not depend on a cloud's kind, templates included.
    pub fn validate(&self) -> Result<(), Problem> {
        check_name(&self.name).map_err(|problem| problem.under("fleet"))?;
        for (name, cloud) in &self.clouds {
            check_cloud(name, cloud).map_err(|problem| problem.within("clouds", name))?;
        }
        if self.pools.is_empty() {
            return Err(Problem::at("pools", "a fleet needs at least one pool"));
        }
        self.check_size()?;
        self.check_time_limits()?;
        for (name, pool) in &self.pools {
            let checked = check_name(name).and_then(|()| self.check_pool(pool));
            checked.map_err(|problem| problem.within("pools", name))?;
        }
        self.check_order()?;
        for (name, pool) in &self.pools {
            let checked =
                self.sample_boot(name, pool).and_then(|boot| validate_boot::check_filled(&boot));
            checked.map_err(|problem| problem.within("pools", name))?;
        }
        self.check_jobs()
    }

    fn check_size(&self) -> Result<(), Problem> {
        let total: u64 = self.pools.values().map(|pool| u64::from(pool.count)).sum();
        match self.pools.iter().max_by_key(|(_, pool)| pool.count) {
            Some((largest, _)) if total > MAX_NODES.into() => {
                let message = format!("{total} nodes in all are over the limit of 100,000 a fleet");
                Err(Problem::at("count", message)
                    .hint("lower the count, or split the fleet")
                    .within("pools", largest))
            }
            _ => Ok(()),
        }
    }

    fn check_pool(&self, pool: &Pool) -> Result<(), Problem> {
        if pool.from.is_empty() {
            return Err(Problem::at("from", "a pool needs at least one placement")
                .hint("write `from: [{ cloud: local }]` to run on this machine"));
        }
        each("from", &pool.from, |placement| self.check_placement(placement))?;
        let mut seen = BTreeSet::new();
        each("after", &pool.after, |name| {
            if !self.pools.contains_key(name) {
                let hint = choices(name, self.pools.keys());
                return Err(Problem::new(format!("there is no pool `{name}`")).hint(hint));
            }
            once(&mut seen, name)
        })?;
        let mut seen = BTreeSet::new();
        each("volumes", &pool.volumes, |volume| {
            let checked = check_name(&volume.name).and_then(|()| once(&mut seen, &volume.name));
            checked.map_err(|problem| problem.under("name"))
        })?;
        for (key, value) in &pool.labels {
            check_label(key, value).map_err(|problem| problem.within("labels", key))?;
        }
        validate_boot::check_written(pool)?;
        if pool.timeout().is_zero() {
            return Err(Problem::at("timeout", "no node can be ready in no time")
                .hint("write a duration such as `20m`"));
        }
        let has_scripts = pool.setup.is_some() || pool.start.is_some();
        if pool.workdir.is_some() && pool.ready == Ready::Running && has_scripts {
            let message =
                "with `ready: running` nobody logs in to send it before `setup` and `start`";
            return Err(Problem::at("workdir", message).hint("remove `ready: running`"));
        }
        pool.ssh.check().map_err(|problem| problem.under("ssh"))?;
        if pool.keep_for.is_some() && pool.on_failure != OnFailure::Keep {
            return Err(Problem::at("keep_for", "it has no effect, as failed nodes are deleted")
                .hint("add `on_failure: keep`"));
        }
        check_ready(&pool.ready).map_err(|problem| problem.under("ready"))
    }

    fn check_placement(&self, placement: &Placement) -> Result<(), Problem> {
        if !self.clouds.contains_key(&placement.cloud) {
            return Err(undefined_cloud(&placement.cloud, self.clouds.keys().map(String::as_str)));
        }
        let Placement { machine_type, image, name, .. } = placement;
        for (key, value) in [("type", machine_type), ("image", image), ("name", name)] {
            value.as_deref().map_or(Ok(()), check_words).map_err(|problem| problem.under(key))?;
        }
        Ok(())
    }

    /// Finds a cycle in `after`. It keeps its own stack, since a chain can be as long as the file.
    fn check_order(&self) -> Result<(), Problem> {
        let after = |name: &str| self.pools.get(name).into_iter().flat_map(|pool| &pool.after);
        let mut finished = BTreeMap::new();
        for start in self.pools.keys() {
            let mut trail = vec![(start, after(start))];
            finished.entry(start).or_insert(false);
            while let Some((name, waits_for)) = trail.last_mut() {
                let Some(next) = waits_for.next() else {
                    finished.insert(*name, true);
                    trail.pop();
                    continue;
                };
                match finished.get(next) {
                    Some(true) => {}
                    Some(false) => return Err(cycle(next, trail.iter().map(|(name, _)| *name))),
                    None => {
                        finished.insert(next, false);
                        trail.push((next, after(next)));
                    }
                }
            }
        }
        Ok(())
    }
}

fn cycle<'a>(first: &'a str, trail: impl Iterator<Item = &'a String>) -> Problem {
    let names = trail.map(String::as_str).skip_while(|name| *name != first).chain([first]);
    Problem::at("after", format!("a cycle: {}", names.collect::<Vec<_>>().join(" -> ")))
        .hint("none of these pools could start; take one out of `after`")
        .within("pools", first)
}

pub(crate) fn each<'a, T>(
    key: &str,
    items: &'a [T],
    mut check: impl FnMut(&'a T) -> Result<(), Problem>,
) -> Result<(), Problem> {
    items
        .iter()
        .enumerate()
        .try_for_each(|(index, item)| check(item).map_err(|problem| problem.within(key, index)))
}

pub(crate) fn once<'a>(seen: &mut BTreeSet<&'a str>, name: &'a str) -> Result<(), Problem> {
    if seen.insert(name) { Ok(()) } else { Err(Problem::new(format!("`{name}` is listed twice"))) }
}

/// The problem of a placement that names an unknown cloud. It is relative to the placement.
pub(crate) fn undefined_cloud<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Problem {
    let hint = match nearest(name, known) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("define it under `clouds`, as `{name}: {{ kind: ... }}`"),
    };
    Problem::at("cloud", format!("there is no cloud `{name}`")).hint(hint)
}

/// Checks the keys that every cloud has. A problem is relative to the cloud's entry.
pub(crate) fn check_cloud(name: &str, cloud: &Cloud) -> Result<(), Problem> {
    check_name(name)?;
    cloud.check_types()?;
    cloud.endpoint.as_deref().map_or(Ok(()), check_url).map_err(|problem| problem.under("endpoint"))
}

/// Checks a name, which has to be safe in paths, tags and the names of machines.
pub fn check_name(name: &str) -> Result<(), Problem> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if !name.starts_with(is_plain) || !name.chars().all(|c| is_plain(c) || c == '-' || c == '_') {
        return Err(Problem::new("not a valid name").hint(
            "use lower-case letters, digits, `-` and `_`, and start with a letter or a digit",
        ));
    }
    if name.len() > MAX_NAME {
        return Err(Problem::new(format!("a name can have at most {MAX_NAME} characters"))
            .hint(format!("shorten it by {}", name.len() - MAX_NAME)));
    }
    Ok(())
}

pub(crate) fn check_url(text: &str) -> Result<(), Problem> {
    const EXAMPLE: &str = "write it like `http://localhost:8000/path`";
    // The parser would fix these mistakes, but it is the text as written that is used.
    let is_clean = text.contains("://") && !text.contains(|c: char| c.is_whitespace() || c == '\\');
    match Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err(Problem::new("a URL here cannot hold a user name or a password")
                .hint("remove everything from after `://` to the `@`"))
        }
        Ok(url) if url.port() == Some(0) => Err(port_zero()),
        Ok(url) if is_clean && matches!(url.scheme(), "http" | "https") => Ok(()),
        Ok(_) => Err(Problem::new("not an http or https URL").hint(EXAMPLE)),
        Err(error) => Err(Problem::new(format!("not a URL: {error}")).hint(EXAMPLE)),
    }
}

pub(crate) fn port_zero() -> Problem {
    Problem::new("no such port").hint("ports go from 1 to 65535")
}

fn check_label(key: &str, value: &str) -> Result<(), Problem> {
    if key.to_lowercase().starts_with(crate::Mark::TAG_PREFIX) {
        return Err(Problem::new("labels that start with `remuda:` are Remuda's own")
            .hint("choose another name"));
    }
    check_words(key)?;
    check_not_template(value)
}

fn check_ready(ready: &Ready) -> Result<(), Problem> {
    let (key, checked) = match ready {
        Ready::Port(0) => ("port", Err(port_zero())),
        Ready::Http(url) => ("http", check_not_template(url).and_then(|()| check_url(url))),
        Ready::Command(script) => ("command", check_words(script)),
        Ready::Running | Ready::Booted | Ready::Port(_) => return Ok(()),
    };
    checked.map_err(|problem| problem.under(key))
}

pub(crate) fn check_words(text: &str) -> Result<(), Problem> {
    if text.trim().is_empty() || text.contains('\0') {
        return Err(Problem::new("cannot be empty or hold a NUL character"));
    }
    check_not_template(text)
}

pub(crate) fn check_not_template(text: &str) -> Result<(), Problem> {
    if mentions(text).is_empty() {
        return Ok(());
    }
    Err(Problem::new("templates work only in scripts, files, `env` and a join's `server`")
        .hint("write the value itself, or share it with a YAML anchor"))
}
