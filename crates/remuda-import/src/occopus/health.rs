//! `health_check` as `ready` and `timeout`.

use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::{Map, Yaml};
use url::Url;

use super::template::{Scope, Stage};
use crate::section::Section;
use crate::shell::shell_word;
use crate::source::Node;

const MYSQL: u16 = 3306;

#[derive(Default)]
pub struct Health {
    pub keys: Map,
    /// The ports that Occopus had to reach.
    pub ports: Vec<u16>,
    pub needs_ssh: bool,
}

enum Check {
    Port(u16),
    Url(Url),
}

pub fn translate(scope: &Scope<'_>) -> Result<Health, LoadError> {
    let notes = scope.context.notes;
    let mut health = Health::default();
    let (mut checks, mut pings, mut timeout) = (Vec::new(), true, None);
    if let Some(node) = scope.implementation.health_check {
        let section = Section::new(node, "`health_check`")?;
        section.get("type");
        pings = section.flag("ping")?.unwrap_or(true);
        timeout = section.whole_number("timeout")?.filter(|seconds| *seconds > 0);
        checks = read_checks(&section, scope)?;
        section.finish(notes);
    }
    health.ports = checks.iter().filter_map(|(check, _)| check.port()).collect();

    let has_ssh = scope.implementation.handler != "azure_aci";
    health.needs_ssh = has_ssh && (pings || !checks.is_empty());
    if !has_ssh && !checks.is_empty() {
        for (_, node) in checks.drain(1..) {
            notes.warn(&node.place, "this check is left out: a container takes only one");
        }
    }
    let one = |key, value: Yaml| Some(Map::default().with(key, value).into());
    let ready: Option<Yaml> = match &checks[..] {
        [] if pings => None,
        [] => Some("running".into()),
        [(Check::Port(port), _)] => one("port", Yaml::bare(port)),
        [(Check::Url(url), _)] => one("http", url.as_str().into()),
        _ => {
            let lines: Vec<_> = checks.iter().map(|(check, _)| check.command()).collect();
            one("command", format!("{}\n", lines.join(" &&\n")).into())
        }
    };
    health.keys.offer("ready", ready);
    health.keys.offer("timeout", timeout.map(duration));
    Ok(health)
}

fn read_checks<'a>(
    section: &Section<'a>,
    scope: &Scope<'_>,
) -> Result<Vec<(Check, &'a Node)>, LoadError> {
    let notes = scope.context.notes;
    let scope = scope.with([("ip".to_owned(), "localhost".into())]);
    let mut checks = Vec::new();
    for node in section.items("ports") {
        let port = node.text()?.trim().parse().ok().filter(|port| *port > 0);
        let error = || node.place.error("not a port", "write a number from 1 to 65535");
        checks.push((Check::Port(port.ok_or_else(error)?), node));
    }
    for node in section.items("urls") {
        let url = Url::parse(&scope.fill(node.text()?, &node.place, Stage::Value)).ok();
        match url.filter(|url| matches!(url.scheme(), "http" | "https")) {
            Some(url) if url.username().is_empty() && url.password().is_none() => {
                checks.push((Check::Url(url), node));
            }
            Some(url) => {
                notes.warn(&node.place, "this URL has credentials, so only its port is checked");
                checks.extend(url.port_or_known_default().map(|port| (Check::Port(port), node)));
            }
            None => notes.warn(&node.place, "this check is left out: not an http or https URL"),
        }
    }
    if let Some(databases) = section.get("mysqldbs").filter(|node| !node.items().is_empty()) {
        let message = format!("a MySQL sign-in has no equivalent, so only port {MYSQL} is checked");
        notes.warn(&databases.place, message);
        if !checks.iter().any(|(check, _)| matches!(check, Check::Port(MYSQL))) {
            checks.push((Check::Port(MYSQL), databases));
        }
    }
    Ok(checks)
}

impl Check {
    /// The node's port that it needs.
    fn port(&self) -> Option<u16> {
        match self {
            Self::Port(port) => Some(*port),
            Self::Url(url) if url.host_str() == Some("localhost") => url.port_or_known_default(),
            Self::Url(_) => None,
        }
    }

    fn command(&self) -> String {
        match self {
            Self::Port(port) => format!("bash -c ': </dev/tcp/localhost/{port}'"),
            Self::Url(url) => format!("curl -fsSIg -o /dev/null {}", shell_word(url.as_str())),
        }
    }
}

fn duration(seconds: u32) -> String {
    match (seconds % 3600, seconds % 60) {
        (0, _) => format!("{}h", seconds / 3600),
        (_, 0) => format!("{}m", seconds / 60),
        _ => format!("{seconds}s"),
    }
}
