//! Checks CRDs and permissions at startup, so that no launch or drain fails halfway for them.

use futures_util::future::try_join_all;
use k8s_openapi::Resource;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use kube::api::PostParams;
use remuda_core::Owner;
use remuda_core::spec::Problem;
use ring::digest::{SHA256, digest};

use super::api::{NodeClaim, NodeClass};
use super::claim::EVENTS_NAMESPACE;
use super::cluster::{Cluster, ReconcileError};
use super::election::LEASE;

/// The namespace whose UID identifies the cluster.
const FIRST_NAMESPACE: &str = "kube-system";

/// The cluster-wide permissions that the controller needs: group, resource and verbs.
const EVERYWHERE: [(&str, &str, &[&str]); 9] = [
    (NodeClaim::GROUP, "nodeclaims", &["get", "list", "watch", "patch", "delete"]),
    (NodeClaim::GROUP, "nodeclaims/status", &["patch"]),
    // To block a claim's deletion in its Node's owner reference.
    (NodeClaim::GROUP, "nodeclaims/finalizers", &["update"]),
    (NodeClass::GROUP, "remudanodeclasses", &["list", "watch"]),
    (NodeClass::GROUP, "remudanodeclasses/status", &["patch"]),
    ("", "nodes", &["list", "watch", "patch", "delete"]),
    ("", "pods", &["list", "delete"]),
    ("", "pods/eviction", &["create"]),
    ("storage.k8s.io", "volumeattachments", &["list"]),
];

/// Runs the checks, and returns the owner id with which this cluster's resources are marked.
pub async fn check(cluster: &Cluster, needs_lease: bool) -> Result<Owner, Problem> {
    let failed = |error: ReconcileError| Problem::new(error.to_string());
    let crds = [
        (
            has_crd::<NodeClaim>(cluster).await.map_err(failed)?,
            "nodeclaims.karpenter.sh",
            "KAITO's chart or Karpenter's",
        ),
        (
            has_crd::<NodeClass>(cluster).await.map_err(failed)?,
            "remudanodeclasses.remuda.dev",
            "Remuda's chart",
        ),
    ];
    if let Some((_, name, source)) = crds.iter().find(|(is_there, ..)| !is_there) {
        let problem = Problem::new(format!("the cluster lacks the CRD {name}"));
        return Err(problem.hint(format!("apply it from {source}")));
    }
    let needs = needs(needs_lease.then(|| cluster.client.default_namespace()));
    let answers = try_join_all(needs.iter().map(|need| is_allowed(cluster, need))).await;
    let lacking = needs.iter().zip(answers.map_err(failed)?).filter(|(_, is_allowed)| !is_allowed);
    let lacking: Vec<_> = lacking.map(|(need, _)| describe(need)).collect();
    if !lacking.is_empty() {
        let problem = Problem::new(format!("the controller may not {}", lacking.join(", ")));
        return Err(problem.hint("give its ServiceAccount the roles of Remuda's chart"));
    }
    let namespace = cluster.call(cluster.api::<Namespace>().get(FIRST_NAMESPACE)).await;
    Ok(owner_of(&namespace.map_err(failed)?.uid().unwrap_or_default()))
}

/// Derives a cluster's owner id. It is in the marks on users' machines, so this must never change.
fn owner_of(cluster_uid: &str) -> Owner {
    let hash = digest(&SHA256, cluster_uid.as_bytes());
    Owner::from_bits(hash.as_ref()[..8].iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
}

async fn has_crd<K: Resource>(cluster: &Cluster) -> Result<bool, ReconcileError> {
    match cluster.call(cluster.client.list_api_group_resources(K::API_VERSION)).await {
        Err(ReconcileError::Gone) => Ok(false),
        served => Ok(served?.resources.iter().any(|it| it.name == K::URL_PATH_SEGMENT)),
    }
}

fn needs(lease_namespace: Option<&str>) -> Vec<ResourceAttributes> {
    let need =
        |group: &str, path: &str, verb: &str, namespace: Option<&str>, name: Option<&str>| {
            let mut path = path.split('/').map(str::to_owned);
            ResourceAttributes {
                group: Some(group.to_owned()),
                resource: path.next(),
                subresource: path.next(),
                verb: Some(verb.to_owned()),
                namespace: namespace.map(str::to_owned),
                name: name.map(str::to_owned),
                ..ResourceAttributes::default()
            }
        };
    let mut needs = vec![
        need("", "namespaces", "get", None, Some(FIRST_NAMESPACE)),
        need("", "events", "create", Some(EVENTS_NAMESPACE), None),
    ];
    for (group, path, verbs) in EVERYWHERE {
        needs.extend(verbs.iter().map(|verb| need(group, path, verb, None, None)));
    }
    if lease_namespace.is_some() {
        let verbs = [("create", None), ("get", Some(LEASE)), ("update", Some(LEASE))];
        needs.extend(verbs.map(|(verb, name)| {
            need("coordination.k8s.io", "leases", verb, lease_namespace, name)
        }));
    }
    needs
}

async fn is_allowed(cluster: &Cluster, need: &ResourceAttributes) -> Result<bool, ReconcileError> {
    let spec = SelfSubjectAccessReviewSpec {
        resource_attributes: Some(need.clone()),
        ..Default::default()
    };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    let api = cluster.api::<SelfSubjectAccessReview>();
    let answer = cluster.call(api.create(&PostParams::default(), &review)).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

fn describe(need: &ResourceAttributes) -> String {
    let words = [
        ("", &need.verb),
        (" ", &need.resource),
        ("/", &need.subresource),
        (" ", &need.name),
        (" in ", &need.namespace),
    ];
    words.iter().filter_map(|(joint, word)| Some(format!("{joint}{}", word.as_ref()?))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cluster_has_the_owner_that_it_was_released_with() {
        let owner = super::owner_of("2f1e0d9c-0000-4000-8000-000000000001");
        assert_eq!(owner.to_string(), "06qpgch0q0fd");
    }
}
