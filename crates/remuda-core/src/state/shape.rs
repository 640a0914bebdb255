//! What a node was made from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::market::{Fabric, Offer};
use crate::spec::{
    Boot, Container, Digest, File, Filesystem, Fleet, GpuDriver, GpuVersions, Join, MaybeSecret,
    Placement, Pool, PublicIp, Ready, Text, Volume,
};

/// The part of a pool's spec that goes into a node. A node whose shape its pool no longer has is
/// updated if it [can become](Self::can_become) one that it has, and has otherwise drifted.
///
/// It holds what the user wrote rather than a hash of a driver's request, so that a new release
/// never mistakes its own changes for the user's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shape {
    pub placement: Placement,
    /// The offer chosen for a placement that names no machine, without its price.
    pub offer: Option<Offer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fabric: Option<Fabric>,
    pub volumes: Vec<Volume>,
    pub public_ip: PublicIp,
    pub cloud_init: Option<Text>,
    pub setup: Option<String>,
    pub start: Option<String>,
    pub vars: BTreeMap<String, Value>,
    pub env: BTreeMap<String, MaybeSecret>,
    pub files: Vec<File>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workdir: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
    pub packages: Vec<String>,
    pub gpu_driver: GpuDriver,
    pub gpu_versions: Option<GpuVersions>,
    pub join: Option<Join>,
}

impl Shape {
    pub fn of(fleet: &Fleet, pool: &Pool, placement: &Placement) -> Self {
        Self {
            placement: placement.clone(),
            offer: None,
            fabric: None,
            volumes: pool.volumes.clone(),
            public_ip: pool.public_ip,
            cloud_init: pool.cloud_init.clone(),
            setup: pool.setup.clone(),
            start: pool.start.clone(),
            vars: fleet.vars_used_by(pool),
            env: pool.env.clone(),
            files: pool.files.clone(),
            workdir: pool.snapshot().filter(|_| pool.ready != Ready::Running),
            container: pool.container.clone(),
            packages: pool.packages.clone(),
            gpu_driver: pool.gpu_driver.unwrap_or_default(),
            gpu_versions: pool.gpu_versions.clone(),
            join: pool.join.clone(),
        }
    }

    pub fn machine_type(&self) -> Option<&str> {
        self.offer.as_ref().map(|offer| &*offer.name).or(self.placement.machine_type.as_deref())
    }

    /// `pool` with the keys that decide which resources a node of this shape has.
    pub fn applied_to(&self, pool: &Pool) -> Pool {
        let Self { volumes, public_ip, container, .. } = self.clone();
        Pool { volumes, public_ip, container, ..pool.clone() }
    }

    pub fn volume(&self, name: &str) -> Option<&Volume> {
        self.volumes.iter().find(|volume| volume.name == name)
    }

    /// Whether a node can go from this shape to `new` on the machine and the disks that it has.
    pub fn can_become(&self, new: &Self, can_log_in: bool) -> bool {
        // A replacement would get the same kept volume, so replacing the node would gain nothing.
        let serves = |old: &Volume| {
            new.volume(&old.name).is_some_and(|new| {
                let keeps_format =
                    filesystem(old).zip(filesystem(new)).is_none_or(|(old, new)| old == new);
                old.keep || new.keep || (new.size >= old.size && keeps_format)
            })
        };
        (&self.placement, &self.offer, self.fabric, self.public_ip)
            == (&new.placement, &new.offer, new.fabric, new.public_ip)
            && (self.gpu_driver, &self.gpu_versions) == (new.gpu_driver, &new.gpu_versions)
            && (&self.cloud_init, &self.join) == (&new.cloud_init, &new.join)
            && self.first_boot_vars() == new.first_boot_vars()
            && self.volumes.iter().all(serves)
            && (can_log_in || !self.differs_on_node(new))
    }

    /// Whether changing to `new` takes steps on the node, other than growing a filesystem.
    pub fn differs_on_node(&self, new: &Self) -> bool {
        (&self.setup, &self.start, &self.vars) != (&new.setup, &new.start, &new.vars)
            || (&self.env, &self.files, &self.packages) != (&new.env, &new.files, &new.packages)
            || self.workdir != new.workdir
            || self.container != new.container
            || self.mounts() != new.mounts()
    }

    /// Whether `new` has the same volumes at the same mount points.
    pub fn has_volumes_of(&self, new: &Self) -> bool {
        let stays = |old: &Volume| new.volume(&old.name).is_some_and(|it| it.mount == old.mount);
        self.volumes.len() == new.volumes.len() && self.volumes.iter().all(stays)
    }

    /// Whether `new` has the same `container.image`, and the same `vars` to fill it in with.
    pub fn has_image_of(&self, new: &Self) -> bool {
        let image = |Self { container, vars, .. }: &Self| {
            let read = Boot { container: container.clone(), ..Boot::default() }.vars_read(vars);
            (container.as_ref().map(|it| it.image.clone()), read)
        };
        image(self) == image(new)
    }

    pub fn grows_a_filesystem(&self, new: &Self) -> bool {
        let mut formatted = self.volumes.iter().filter(|old| filesystem(old).is_some());
        formatted.any(|old| new.volume(&old.name).is_some_and(|new| new.size > old.size))
    }

    fn mounts(&self) -> BTreeMap<&str, Option<&str>> {
        let formatted = self.volumes.iter().filter(|volume| filesystem(volume).is_some());
        formatted.map(|volume| (volume.name.as_str(), volume.mount.as_deref())).collect()
    }

    fn first_boot_vars(&self) -> BTreeMap<String, Value> {
        let cloud_init =
            (self.cloud_init.clone()).map(|(Text::File(text) | Text::Inline { text })| text);
        Boot { cloud_init, join: self.join.clone(), ..Boot::default() }.vars_read(&self.vars)
    }

    /// What differs in `new`, with a phrase for each key. Scripts are named, not quoted.
    pub fn differences(&self, new: &Self) -> Vec<String> {
        let (old_keys, new_keys) = (keys_of(&self.placement), keys_of(&new.placement));
        let added = new_keys.keys().filter(|key| !old_keys.contains_key(*key));
        let placement = old_keys.keys().chain(added).filter_map(|key| {
            let (old, new) = (old_keys.get(key), new_keys.get(key));
            (old != new).then(|| match (word(old), word(new)) {
                (Some(old), Some(new)) => format!("{key}: {old} -> {new}"),
                _ => format!("{key} changed"),
            })
        });
        let pool = [
            ("volumes", self.volumes != new.volumes),
            ("public_ip", self.public_ip != new.public_ip),
            ("cloud_init", self.cloud_init != new.cloud_init),
            ("setup", self.setup != new.setup),
            ("start", self.start != new.start),
            ("vars", self.vars != new.vars),
            ("env", self.env != new.env),
            ("files", self.files != new.files),
            ("workdir", self.workdir != new.workdir),
            ("container", self.container != new.container),
            ("packages", self.packages != new.packages),
            ("gpu_driver", self.gpu_driver != new.gpu_driver),
            ("gpu_versions", self.gpu_versions != new.gpu_versions),
            ("join", self.join != new.join),
        ];
        let pool = pool.into_iter().filter(|(_, differs)| *differs);
        placement.chain(pool.map(|(key, _)| format!("{key} changed"))).collect()
    }
}

fn filesystem(volume: &Volume) -> Option<Filesystem> {
    volume.format.or(volume.mount.as_ref().map(|_| Filesystem::default()))
}

fn keys_of(placement: &Placement) -> serde_json::Map<String, Value> {
    match serde_json::to_value(placement) {
        Ok(Value::Object(keys)) => keys,
        _ => serde_json::Map::new(),
    }
}

fn word(value: Option<&Value>) -> Option<String> {
    match value {
        None => Some("unset".to_owned()),
        Some(Value::String(text)) => Some(text.clone()),
        Some(Value::Array(_) | Value::Object(_)) => None,
        Some(scalar) => Some(scalar.to_string()),
    }
}
