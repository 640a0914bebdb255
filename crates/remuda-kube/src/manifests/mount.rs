//! A volume, and where the worker sees it.

use std::str::FromStr;

use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, HostPathVolumeSource, PersistentVolumeClaimVolumeSource, Volume,
    VolumeMount,
};
use remuda_core::spec::Problem;
use remuda_core::spec::checks::check_mount;

use super::Name;

/// The types of a hostPath volume. The first is the default.
const HOST_PATH_TYPES: [&str; 7] = [
    "DirectoryOrCreate",
    "Directory",
    "FileOrCreate",
    "File",
    "Socket",
    "CharDevice",
    "BlockDevice",
];

#[derive(Clone)]
pub struct Mount {
    source: Source,
    pub(super) target: String,
    is_read_only: bool,
}

#[derive(Clone)]
enum Source {
    HostPath { path: String, kind: String },
    Claim(Name),
    ConfigMap { name: Name, is_optional: bool },
}

impl Mount {
    /// A directory of the host, at its own path.
    pub(super) fn directory(path: &str) -> Self {
        Self::of_host(path, HOST_PATH_TYPES[0])
    }

    pub(super) fn file(path: &str) -> Self {
        Self::of_host(path, "FileOrCreate")
    }

    fn of_host(path: &str, kind: &str) -> Self {
        let source = Source::HostPath { path: path.into(), kind: kind.into() };
        Self { source, target: path.into(), is_read_only: false }
    }

    pub(super) fn at(self, target: &str) -> Self {
        Self { target: target.trim_end_matches('/').into(), ..self }
    }

    pub(super) fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    pub(super) fn named(self, name: String) -> (Volume, VolumeMount) {
        let read_only = self.is_read_only.then_some(true);
        let mut volume = Volume { name: name.clone(), ..Default::default() };
        match self.source {
            Source::HostPath { path, kind } => {
                volume.host_path = Some(HostPathVolumeSource { path, type_: Some(kind) });
            }
            Source::Claim(Name(claim_name)) => {
                volume.persistent_volume_claim =
                    Some(PersistentVolumeClaimVolumeSource { claim_name, read_only });
            }
            Source::ConfigMap { name: Name(name), is_optional } => {
                let optional = is_optional.then_some(true);
                volume.config_map =
                    Some(ConfigMapVolumeSource { name, optional, ..Default::default() });
            }
        }
        (volume, VolumeMount { name, mount_path: self.target, read_only, ..Default::default() })
    }

    fn with_option(mut self, option: &str) -> Result<Self, Problem> {
        match (&mut self.source, option) {
            (_, "ro") => self.is_read_only = true,
            (Source::ConfigMap { is_optional, .. }, "optional") => *is_optional = true,
            (Source::HostPath { kind, .. }, _) if HOST_PATH_TYPES.contains(&option) => {
                option.clone_into(kind);
            }
            _ => {
                let types = HOST_PATH_TYPES.join(", ");
                return Err(Problem::new(format!("this mount has no option `{option}`")).hint(
                    format!(
                        "there are `ro`, `optional` for a configMap, and for a hostPath: {types}"
                    ),
                ));
            }
        }
        Ok(self)
    }
}

/// `KIND:SOURCE:TARGET[:OPTION]...`
impl FromStr for Mount {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let malformed = || {
            Problem::new("not a mount").hint(
                "write hostPath:PATH:TARGET, pvc:NAME:TARGET or configMap:NAME:TARGET, and `:ro` \
                 after it if need be",
            )
        };
        let parts: Vec<_> = text.split(':').collect();
        let &[kind, from, target, ref options @ ..] = &parts[..] else { return Err(malformed()) };
        let source = match kind.to_ascii_lowercase().as_str() {
            "hostpath" => check_mount(from).map(|()| Self::directory(from).source)?,
            "pvc" => Source::Claim(from.parse()?),
            "configmap" => Source::ConfigMap { name: from.parse()?, is_optional: false },
            _ => return Err(malformed()),
        };
        check_mount(target)?;
        let mount = Self { source, ..Self::directory(target) }.at(target);
        options.iter().try_fold(mount, |mount, option| mount.with_option(option))
    }
}
