//! The keys that make a machine ready for work. As in `model`, they are stored and documented.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{MaybeSecret, Secret};
use crate::units::Size;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Filesystem {
    #[default]
    Ext4,
    Xfs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GpuDriver {
    /// Install what the machine's GPUs need and its image lacks.
    #[default]
    Auto,
    /// Install NVIDIA's driver and container toolkit, whatever the image has.
    Install,
    /// Leave the image as it is.
    None,
}

/// What to install, where anything is. Default: the newest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GpuVersions {
    /// A branch of NVIDIA's driver, such as `580`, or one release, such as `580.105.08`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    /// A release of NVIDIA's container toolkit, such as `1.17.8-1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toolkit: Option<String>,
}

/// A file on each node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// Where it goes. A relative path starts where `setup` runs.
    pub path: String,
    /// Its text, or a secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<MaybeSecret>,
    /// A text file on this computer, instead of `content`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// `false` leaves `{{` and `{%` as they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<bool>,
    /// Permissions in octal. Default: 0644, and 0600 for a secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    /// `user` or `user:group`. Default: root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

impl File {
    /// The file's permission bits. `None` if `mode` is not valid.
    pub fn permissions(&self) -> Option<u32> {
        match (&self.mode, &self.content) {
            (Some(mode), _) => u32::from_str_radix(mode.trim_start_matches("0o"), 8)
                .ok()
                .filter(|bits| *bits <= 0o7777),
            (None, Some(MaybeSecret::Secret(_))) => Some(0o600),
            (None, _) => Some(0o644),
        }
    }
}

/// The container in which `setup`, `start`, jobs and commands run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Container {
    /// The image, as `docker pull` takes it.
    pub image: String,
    /// The size of `/dev/shm`. Default: the host's own is shared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shm_size: Option<Size>,
    /// How to sign in to the image's registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registry: Option<Registry>,
}

impl Container {
    /// The registry that the image names, by Docker's rule. `None` for Docker Hub's short names.
    pub fn registry_host(&self) -> Option<&str> {
        let (first, _) = self.image.split_once('/')?;
        (first == "localhost" || first.contains(['.', ':'])).then_some(first)
    }
}

/// An account at the registry that a container's image names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Registry {
    pub username: String,
    /// The password or token, as a secret.
    pub password: Secret,
}

/// The cluster that each node joins once `setup` has passed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Join {
    /// As a GPUStack worker, in Docker.
    Gpustack(Gpustack),
    /// As a K3s agent.
    K3s(K3s),
    /// With the `kubeadm` of the image or of `setup`.
    Kubeadm(Kubeadm),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gpustack {
    /// The server's URL.
    pub server: String,
    /// The cluster's registration token.
    pub token: Secret,
    /// The container image, which should match the server's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The start of the workers' names. Default: the fleet's and the pool's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker_name: Option<String>,
    /// An administrator's key, with which Remuda waits until the server lists a worker as ready,
    /// and removes it there with its node. It is not sent to the nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_key: Option<Secret>,
    /// Further keys of the worker's configuration file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, MaybeSecret>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct K3s {
    /// The server's URL.
    pub server: String,
    /// The cluster's token.
    pub token: Secret,
    /// A release, such as `v1.34.1+k3s1`. Default: the stable one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Labels for the Kubernetes node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Taints, as `key=value:Effect` or `key:Effect`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kubeadm {
    /// The API server, as `HOST:PORT` or a URL.
    pub server: String,
    /// A bootstrap token.
    pub token: Secret,
    /// The hash of the cluster's CA, as `sha256:HEX`.
    pub ca_cert_hash: String,
    /// Labels for the Kubernetes node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Taints, as `key=value:Effect` or `key:Effect`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<String>,
}

impl Gpustack {
    pub fn name_prefix(&self, fleet: &str, pool: &str) -> String {
        self.worker_name.clone().unwrap_or_else(|| format!("{fleet}-{pool}"))
    }
}

impl Kubeadm {
    /// `HOST:PORT`.
    pub fn endpoint(&self) -> &str {
        self.server.trim_start_matches("https://").trim_end_matches('/')
    }
}

impl Join {
    /// Its key under `join`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Gpustack(_) => "gpustack",
            Self::K3s(_) => "k3s",
            Self::Kubeadm(_) => "kubeadm",
        }
    }

    pub(crate) fn server_mut(&mut self) -> &mut String {
        let (Self::Gpustack(Gpustack { server, .. })
        | Self::K3s(K3s { server, .. })
        | Self::Kubeadm(Kubeadm { server, .. })) = self;
        server
    }
}

/// A Kubernetes taint.
pub struct Taint<'a> {
    pub key: &'a str,
    pub value: Option<&'a str>,
    pub effect: &'a str,
}

impl<'a> Taint<'a> {
    /// Splits `key=value:Effect`. A part that is missing is empty.
    pub fn split(text: &'a str) -> Self {
        let (pair, effect) = text.rsplit_once(':').unwrap_or((text, ""));
        let (key, value) = pair.split_once('=').map_or((pair, None), |(k, v)| (k, Some(v)));
        Self { key, value, effect }
    }
}
