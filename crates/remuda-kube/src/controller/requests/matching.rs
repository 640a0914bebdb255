//! Which of a class's offers a claim allows.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Taint;
use remuda_core::market::Vendor;
use remuda_core::spec::{Join, K3s, Kubeadm, Placement, Pool, Prefer};
use serde_json::json;

use super::class::{Class, Offering};
use super::{LaunchCandidate, LaunchRequest, required_labels, snapshot};
use crate::controller::Labels;
use crate::controller::api::{NodeClaim, Reason, Requirement, names, node};

/// How many offers one launch tries. Each costs a blueprint, and a request if it is sold out.
const MOST_CANDIDATES: usize = 20;
/// Leaves a cloud room for its own part of a name.
const LONGEST_NAME: usize = 24;
const GPU_COUNT: &str = "remuda.dev/instance-gpu-count";

type Read = fn(&Offering) -> Option<String>;

/// The labels of an offering that requirements can select on: the key, its aliases, and a function
/// that reads the value.
const OFFERING_LABELS: [(&str, &[&str], Read); 13] = [
    (
        names::INSTANCE_TYPE,
        &["beta.kubernetes.io/instance-type", "karpenter.azure.com/sku-name"],
        |it| Some(it.offer.name.clone()),
    ),
    (names::ZONE, &["failure-domain.beta.kubernetes.io/zone"], Offering::zone),
    (names::REGION, &["failure-domain.beta.kubernetes.io/region"], |it| it.source.region.clone()),
    (names::CAPACITY_TYPE, &[], |it| Some(names::capacity_type(it.offer.spot).to_owned())),
    (names::OS, &["beta.kubernetes.io/os"], |_| Some("linux".to_owned())),
    (names::ARCHITECTURE, &["beta.kubernetes.io/arch"], |it| {
        let is_arm = it.source.driver.market().is_some_and(|market| market.is_arm(&it.offer));
        Some(if is_arm { "arm64" } else { "amd64" }.to_owned())
    }),
    (names::CLOUD, &[], |it| Some(it.source.placement.cloud.clone())),
    ("remuda.dev/instance-cpu", &[], |it| Some(it.offer.cpus?.to_string())),
    ("remuda.dev/instance-memory", &[], |it| Some(it.offer.memory_mib?.to_string())),
    (
        GPU_COUNT,
        &["karpenter.k8s.aws/instance-gpu-count", "karpenter.azure.com/sku-gpu-count"],
        |it| Some(it.offer.gpus.as_ref()?.count.to_string()),
    ),
    ("remuda.dev/instance-gpu-name", &[], |it| Some(it.offer.gpus.as_ref()?.model.to_lowercase())),
    ("remuda.dev/instance-gpu-manufacturer", &[], |it| {
        Some(it.offer.gpus.as_ref()?.vendor?.as_str().to_owned())
    }),
    ("remuda.dev/instance-gpu-memory", &[], |it| {
        Some((it.offer.gpus.as_ref()?.memory_gb? * 1024).to_string())
    }),
];

fn reader(key: &str) -> Option<(&'static str, Read)> {
    let found =
        OFFERING_LABELS.iter().find(|(label, others, _)| *label == key || others.contains(&key));
    found.map(|(label, _, read)| (*label, *read))
}

/// Turns a name from a cloud into a valid label value.
pub fn as_label(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '-' };
    let value: String = name.chars().map(plain).take(63).collect();
    value.trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_owned()
}

/// Builds the launch request for a claim. `is_launched_from` identifies the placement from which a
/// machine has already been requested. That one stays a candidate while it matches, however many
/// others have become cheaper.
pub fn request(
    claim: &NodeClaim,
    class: &Class,
    is_launched_from: impl Fn(&Placement) -> bool,
) -> Result<LaunchRequest, Reason> {
    let required = required_labels(claim, |key| reader(key).is_none())?;
    let placement = |offering: &Offering| {
        let mut placement = offering.placement();
        let name: String = kube::ResourceExt::name_any(claim).chars().take(LONGEST_NAME).collect();
        placement
            .name
            .get_or_insert_with(|| name.replace('.', "-").trim_end_matches('-').to_owned());
        if let Some(bytes) = claim.storage_bytes().filter(|_| offering.source.takes_root_disk) {
            placement.options.insert("root_disk".to_owned(), json!(bytes.div_ceil(1 << 30)));
        }
        placement
    };
    let offerings = matching_offerings(claim, class)?;
    let (first, rest) = offerings.split_at(offerings.len().min(MOST_CANDIDATES));
    let current = rest.iter().find(|offering| is_launched_from(&placement(offering)));
    let candidates = first.iter().chain(current).map(|offering| {
        let keys = OFFERING_LABELS.iter().map(|(label, ..)| *label);
        let keys = keys.chain(claim.spec.requirements.iter().map(|it| it.key.as_str()));
        let label = |key: &str| Some((key.to_owned(), as_label(&reader(key)?.1(offering)?)));
        let labels: Labels = keys.filter_map(label).chain(required.clone()).collect();
        LaunchCandidate {
            placement: placement(offering),
            labels,
            snapshot: snapshot::of(class, offering),
        }
    });
    Ok(LaunchRequest { pool: pool(claim, &class.pool), candidates: candidates.collect() })
}

fn matching_offerings<'c>(
    claim: &NodeClaim,
    class: &'c Class,
) -> Result<Vec<&'c Offering>, Reason> {
    let nothing = |what: String| {
        let class = &claim.spec.node_class_ref.name;
        let hint = format!("`kubectl get remudanodeclass {class} -o yaml` lists what it has");
        Reason::new("NoMatchingOffer", format!("no offer of the class is left by {what}; {hint}"))
    };
    let asked = || claim.spec.requirements.iter().filter_map(|it| Some((it, reader(&it.key)?)));
    let value = |read: Read, offering: &Offering| read(offering).map(|value| as_label(&value));
    let mut offerings: Vec<_> = class.offerings.iter().collect();
    for (requirement, (_, read)) in asked() {
        offerings.retain(|offering| requirement.allows(value(read, offering).as_deref()));
        if offerings.is_empty() {
            return Err(nothing(format!("the requirement `{requirement}`")));
        }
    }
    for (resource, amount) in claim.requests() {
        offerings.retain(|offering| has(offering, resource, amount));
        if offerings.is_empty() {
            return Err(nothing(format!("the request for {resource}")));
        }
    }
    // Failover must not reach a machine that costs far more, for GPUs that nobody asked for.
    let is_plain = |offering: &&Offering| offering.offer.gpus.is_none() || !offering.source.is_open;
    let names_types =
        asked().any(|(it, (label, _))| label == names::INSTANCE_TYPE && it.operator == "In");
    if class.pool.gpu.is_none() && !names_types && offerings.iter().any(is_plain) {
        offerings.retain(is_plain);
    }
    for (Requirement { key, min_values, .. }, (_, read)) in asked() {
        let values = || offerings.iter().filter_map(|it| value(read, it)).collect::<BTreeSet<_>>();
        if min_values.is_some_and(|least| values().len() < least) {
            return Err(nothing(format!("`minValues` of `{key}`")));
        }
    }
    Ok(offerings)
}

/// Whether an offering has `amount` of a resource. If the cloud does not report the amount, only a
/// type that the class names passes.
fn has(Offering { source, offer }: &Offering, resource: &str, amount: f64) -> bool {
    let gpus = |vendor| {
        let gpus = offer.gpus.as_ref().filter(|gpus| gpus.vendor.is_none_or(|own| own == vendor));
        offer.gpus.as_ref().map(|_| gpus.map_or(0.0, |gpus| gpus.count.into()))
    };
    let own = match resource {
        "cpu" => offer.cpus.map(f64::from),
        "memory" => offer.memory_mib.map(|mib| (mib << 20) as f64),
        "nvidia.com/gpu" => gpus(Vendor::Nvidia),
        "amd.com/gpu" => gpus(Vendor::Amd),
        _ => return true,
    };
    own.map_or(!source.is_open, |own| own >= amount)
}

/// The pool for a claim's fleet. The candidates are ranked already, so the engine only tries them
/// in order. The taint holds pods off the Node until it has the claim's labels, which a kubelet may
/// not set itself.
fn pool(claim: &NodeClaim, class: &Pool) -> Pool {
    let mut pool = Pool { spot: None, max_price: None, prefer: Prefer::default(), ..class.clone() };
    if let Some(
        Join::K3s(K3s { labels, taints, .. }) | Join::Kubeadm(Kubeadm { labels, taints, .. }),
    ) = &mut pool.join
    {
        labels.insert(names::CLAIM.to_owned(), claim.id().to_owned());
        let (key, effect) = (names::UNREGISTERED_TAINT.to_owned(), "NoExecute".to_owned());
        taints.push(node::format_taint(&Taint { key, effect, ..Taint::default() }));
    }
    pool
}
