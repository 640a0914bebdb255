//! The nodes on all hosts. A host that does not answer fails no listing: its nodes are unknown.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::ssh::lent::Folder;

use super::Lent;
use super::report::{Claim, Report};

pub async fn list(cloud: &Lent, query: &ListQuery) -> Result<Vec<Resource>> {
    let expected = query.expected.iter().map(|id| Folder::of(id));
    let mut expected: Vec<_> = expected.collect::<Result<_>>()?;
    expected.retain(|folder| !cloud.keys.retired.contains(&folder.host));
    // A node's id names its host, which may have left `hosts` since.
    let mut folders: BTreeMap<&str, Vec<&str>> =
        cloud.keys.hosts.iter().map(|host| (host.as_str(), Vec::new())).collect();
    for Folder { host, path } in &expected {
        folders.entry(host).or_default().push(path);
    }
    let surveys =
        Vec::from_iter(folders.iter().map(|(host, paths)| cloud.hosts.survey(host, paths)));
    let reports: BTreeMap<_, _> = folders.keys().copied().zip(join_all(surveys).await).collect();

    let is_shown_under_its_name = |claim: &Claim| {
        let report = reports.get(claim.folder.host.as_str()).and_then(|it| it.as_ref().ok());
        report.is_some_and(|it| it.nodes().any(|(shown, _)| shown == *claim))
    };

    // By path, since a host may have several names. No two hosts make the same one.
    let mut nodes = BTreeMap::new();
    let mut silent = Vec::new();
    for (host, report) in &reports {
        let report = match report {
            Ok(report) => report,
            Err(error) => {
                let error = error.context("a host is left out");
                let error = error.hint("if it is no more, move it to `retired`");
                let is_news = folders[host].is_empty();
                silent.extend(is_news.then(|| Resource::new(*host, None, Status::Unknown(error))));
                continue;
            }
        };
        for (mut claim, status) in report.nodes() {
            match expected.iter().find(|it| it.path == claim.folder.path) {
                Some(known) => claim.folder = known.clone(),
                None if !query.asks_for(&claim.mark) => continue,
                // The name in a claim is from its maker's configuration, and may lead elsewhere in ours.
                None if !is_shown_under_its_name(&claim) => claim.folder.host = (*host).into(),
                None => {}
            }
            nodes.insert(claim.folder.path.clone(), report.resource(claim, status));
        }
    }
    for folder in &expected {
        let id = folder.to_string();
        let doubt = match &reports[folder.host.as_str()] {
            _ if nodes.contains_key(&folder.path) => None,
            Ok(_) if cloud.hosts.notes().released.contains(&id) => None,
            Ok(report) => doubt_about(folder, report),
            Err(error) => Some(error.clone()),
        };
        silent.extend(doubt.map(|error| Resource::new(id, None, Status::Unknown(error))));
    }
    Ok(nodes.into_values().chain(silent).collect())
}

/// Why a report that lacks a node does not show it to be gone.
fn doubt_about(Folder { host, path }: &Folder, report: &Report) -> Option<CloudError> {
    let name = report.first("name").unwrap_or_default();
    let without_token = path.rsplit_once('-').unwrap_or_default().0;
    if !without_token.ends_with(&format!("/remuda-{name}")) {
        let message =
            format!("{host} now calls itself {}, so it may be another machine", excerpt(name));
        return Some(invalid(message).hint("if the old one is no more, move it to `retired`"));
    }
    let message =
        format!("{host} shows no claim of this login's for {path}, which may still be there");
    report.all("doubtful").any(|it| it == path).then(|| invalid(message))
}
