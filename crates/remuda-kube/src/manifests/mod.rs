//! The manifests that register a cluster's nodes as GPUStack workers.

mod access;
mod daemon_set;
mod mount;
mod values;
mod vendor;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret, Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use remuda_core::spec::Problem;
use remuda_core::spec::checks::{check_mount, check_variable, require};
use serde_json::{Value, json};

pub use mount::Mount;
pub use values::{Label, Name, Toleration, Variable};
pub use vendor::Vendor;

/// The variable from which a worker takes its registration token.
pub const TOKEN: &str = "GPUSTACK_TOKEN";
/// Where a worker keeps its identity, in the container and by default on the host.
pub const DATA_DIR: &str = "/var/lib/gpustack";

const WORKER: &str = "gpustack-worker";
const SECRET: &str = "registration-token";
const DEFAULT_NAMESPACE: &str = "gpustack-system";

/// One set of workers. It holds secrets, so it has no `Debug`.
pub struct Install {
    pub namespace: String,
    pub server_url: String,
    pub image: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Variables that travel in the Secret, with [`TOKEN`] among them.
    pub secret_env: BTreeMap<String, String>,
    /// The GPU vendors. A node with GPUs of several gets the first one's worker.
    pub vendors: Vec<Vendor>,
    pub data_dir: String,
    pub mounts: Vec<Mount>,
    pub node_selector: Vec<Label>,
    pub tolerations: Vec<Toleration>,
    pub pull_secrets: Vec<Name>,
    pub port: u16,
    pub metrics_port: u16,
}

/// The chosen namespace, else the one that GPUStack gives a cluster with this suffix.
pub fn namespace(chosen: Option<&str>, cluster_suffix: Option<&str>) -> Result<String, Problem> {
    let name = match (chosen, cluster_suffix) {
        (Some(name), _) => name.to_owned(),
        (None, Some(suffix)) => format!("{DEFAULT_NAMESPACE}-{suffix}"),
        (None, None) => DEFAULT_NAMESPACE.to_owned(),
    };
    let hint = "use up to 63 lower-case letters, digits and inner `-`";
    require(values::is_dns_label(&name), &format!("`{name}` cannot name a namespace"), hint)?;
    Ok(name)
}

impl Install {
    /// The objects, in an order in which they can be applied.
    pub fn objects(&self) -> Result<Vec<Value>, Problem> {
        self.check()?;
        let mut objects = vec![json!(self.namespace()), json!(self.secret())];
        objects.extend(access::objects(self));
        objects.push(json!(self.service()));
        objects.extend(daemon_set::all(self)?.iter().map(|set| json!(set)));
        Ok(objects)
    }

    fn check(&self) -> Result<(), Problem> {
        let (own, mut seen) = (daemon_set::own_env(self), BTreeSet::new());
        for name in self.secret_env.keys().chain(self.env.keys()) {
            let is_free = seen.insert(name) && own.iter().all(|variable| variable.name != *name);
            check_variable(name)
                .and_then(|()| require(is_free, "this variable is set already", "leave it out"))
                .map_err(|problem| problem.under(name.as_str()))?;
        }
        let mut seen = BTreeSet::new();
        for Label { key, .. } in &self.node_selector {
            require(seen.insert(key), &format!("`{key}` is selected twice"), "give it one value")?;
        }
        check_mount(&self.data_dir).map_err(|problem| problem.under("--data-dir"))?;
        let are_apart = self.port != self.metrics_port;
        require(are_apart, "the API and the metrics have the same port", "give each its own")
    }

    fn metadata(&self, name: &str) -> ObjectMeta {
        ObjectMeta { namespace: Some(self.namespace.clone()), ..cluster_metadata(name) }
    }

    fn ports(&self) -> [(&'static str, i32); 2] {
        [("api", self.port.into()), ("metrics", self.metrics_port.into())]
    }

    fn namespace(&self) -> Namespace {
        let labels = Some(strings([("pod-security.kubernetes.io/enforce", "privileged")]));
        let metadata = ObjectMeta { labels, ..cluster_metadata(&self.namespace) };
        Namespace { metadata, ..Default::default() }
    }

    fn secret(&self) -> Secret {
        let entries = self.secret_env.iter();
        let data = entries.map(|(name, value)| (name.clone(), ByteString(value.clone().into())));
        Secret {
            metadata: self.metadata(SECRET),
            type_: Some("Opaque".into()),
            data: Some(data.collect()),
            ..Default::default()
        }
    }

    /// The workers' Service. It has another name than they do, or Kubernetes would give every pod
    /// in the namespace a `GPUSTACK_WORKER_PORT` that is a URL.
    fn service(&self) -> Service {
        let annotations = Some(strings([
            ("prometheus.io/scrape", "true"),
            ("prometheus.io/port", &self.metrics_port.to_string()),
            ("prometheus.io/path", "/metrics"),
        ]));
        let ports = self.ports().map(|(name, port)| ServicePort {
            name: Some(name.into()),
            port,
            target_port: Some(IntOrString::String(name.into())),
            ..Default::default()
        });
        Service {
            metadata: ObjectMeta { annotations, ..self.metadata("worker") },
            spec: Some(ServiceSpec {
                selector: Some(strings([("app", WORKER)])),
                ports: Some(ports.into()),
                ..Default::default()
            }),
            status: None,
        }
    }
}

fn cluster_metadata(name: &str) -> ObjectMeta {
    let labels = Some(strings([("app", WORKER)]));
    ObjectMeta { name: Some(name.into()), labels, ..Default::default() }
}

fn strings<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}
