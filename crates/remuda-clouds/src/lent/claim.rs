//! Claims a free host for a node, and releases it.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::ssh::lent::Folder;

use super::hosts::{CLAIM, RELEASE};
use super::report::{Claim, Report, host_name_in};
use super::{Lent, machine};

const CLAIM_TIMEOUT: Duration = Duration::from_secs(45);
/// The removal of a large folder goes on after this, and the engine asks again.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(90);
/// How many hosts' reasons a refusal gives.
const MOST_REASONS: usize = 8;

pub async fn claim(cloud: &Lent, request: &Create) -> Result<Resource> {
    let wanted: Option<String> = request.part.params()?;
    let script = user_data_text(request, &machine(), &cloud.environment)?;
    // Creates that run at once start at different hosts, and each asks the rest only if it must.
    let all = &cloud.keys.hosts;
    let first = all.iter().find(|host| cloud.hosts.notes().taken.insert((*host).clone()));
    let rest = Vec::from_iter(all.iter().filter(|host| Some(*host) != first));
    let mut reasons = Vec::new();
    for group in [Vec::from_iter(first), rest] {
        let surveys = FuturesUnordered::new();
        for host in group {
            surveys.push(async move { (host, cloud.hosts.survey_with_hardware(host).await) });
        }
        // All end before a claim begins, since one that is not polled would keep its login's permit.
        let mut reports: Vec<_> = surveys.collect().await;
        reports.sort_by_key(|(host, _)| all.iter().position(|it| it == *host));
        for (host, report) in reports {
            let refusal = match report {
                Err(error) => error.message,
                Ok(report) => {
                    match try_host(cloud, host, &report, request, wanted.as_deref(), &script)
                        .await?
                    {
                        Ok(node) => return Ok(node),
                        Err(why) => format!("{host}: {why}"),
                    }
                }
            };
            reasons.push(refusal);
        }
    }
    reasons.sort();
    if reasons.len() > MOST_REASONS {
        let more = reasons.split_off(MOST_REASONS).len();
        reasons.push(format!("and {more} more"));
    }
    Err(CloudError::new(ErrorKind::Capacity, format!("no host is free ({})", reasons.join("; "))))
}

/// The inner error says why the host has no new claim. After the outer one, it may have.
async fn try_host(
    cloud: &Lent,
    host: &str,
    report: &Report,
    request: &Create,
    wanted: Option<&str>,
    script: &str,
) -> Result<Result<Resource, String>> {
    let (mark, name) = (&request.mark, report.offer().name);
    if report.nodes().any(|(claim, _)| claim.mark.token == mark.token) {
        return Err(CloudError::new(ErrorKind::Exists, format!("{host} has the node already")));
    }
    let is_other = wanted.is_some_and(|wanted| !wanted.eq_ignore_ascii_case(&name));
    if let Some(why) =
        report.holder().or(report.defect()).or(is_other.then(|| format!("it is a {name}")))
    {
        return Ok(Err(why));
    }
    cloud.hosts.notes().taken.insert(host.to_owned());
    let (token, start) = (mark.token.to_string(), Claim::start(host, mark, &name));
    let answer = match cloud.hosts.run(host, CLAIM, &[&token, &start, script], CLAIM_TIMEOUT).await
    {
        Ok(answer) => answer,
        Err(error) if error.kind == ErrorKind::Denied => return Ok(Err(error.message)),
        Err(error) => return Err(CloudError { kind: ErrorKind::Unknown, ..error }),
    };
    if let Some(why) = answer.refusal() {
        return Ok(Err(why));
    }
    let unclear = || CloudError::new(ErrorKind::Unknown, format!("{host} has not shown its claim"));
    let (claim, status) = answer.nodes().next().ok_or_else(unclear)?;
    Ok(Ok(report.resource(claim, status)))
}

pub async fn release(cloud: &Lent, node: &Resource) -> Result<()> {
    let Folder { host, path } = Folder::of(&node.id)?;
    if host_name_in(&path, &node.own_mark()?.token.to_string()).is_none() {
        return Err(invalid(format!("{path} is not the folder of this node")));
    }
    let answer = cloud.hosts.run(&host, RELEASE, &[&path], RELEASE_TIMEOUT).await;
    let answer = answer.map_err(|error| match error.kind {
        ErrorKind::Busy => error,
        _ => error.hint("if the host is no more, move it to `retired`"),
    })?;
    if let Some(why) = answer.refusal() {
        return Err(invalid(format!("{host}: {why}")));
    }
    let mut notes = cloud.hosts.notes();
    notes.taken.remove(&host);
    notes.released.insert(node.id.clone());
    Ok(())
}
