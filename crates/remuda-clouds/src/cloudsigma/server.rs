//! What a server shows, and its edits. Its mark and its labels are in its `meta`.

use std::collections::BTreeMap;

use http::Method;
use remuda_core::Mark;
use remuda_core::driver::{CloudError, ErrorKind, ListQuery, Part, Resource, Status};
use remuda_driver_kit::http::excerpt;
use remuda_driver_kit::labels;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::api::{self, Api, Object, Reference};
use super::attachment::{self, Attachment};
use super::drive::Drive;
use super::launch::RESERVED_META;
use super::{Attributes, STATE, busy, invalid};

/// Holds the boot drive's id. A user's clone of a server has its `meta` but other drives.
pub const BOOT_DRIVE: &str = "remuda:drive";

#[derive(Deserialize)]
pub struct Server {
    uuid: String,
    status: Option<String>,
    meta: Option<Map<String, Value>>,
    drives: Option<Vec<Attachment>>,
    nics: Option<Vec<Nic>>,
    runtime: Option<Runtime>,
}

#[derive(Deserialize)]
struct Nic {
    ip_v4_conf: Option<AddressSource>,
}

#[derive(Deserialize)]
struct AddressSource {
    conf: Option<String>,
}

#[derive(Deserialize)]
struct Runtime {
    nics: Option<Vec<LiveNic>>,
}

#[derive(Deserialize)]
struct LiveNic {
    /// The UUID of an address is the address.
    ip_v4: Option<Reference>,
}

impl Server {
    fn meta(&self) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.meta.iter().flatten();
        entries.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }

    pub fn attachments(&self) -> &[Attachment] {
        self.drives.as_deref().unwrap_or_default()
    }

    fn drives(&self) -> impl Iterator<Item = &str> {
        self.attachments().iter().filter_map(Attachment::drive)
    }

    fn has(&self, drive: &str) -> bool {
        self.drives().any(|own| own == drive)
    }

    fn boot_drive(&self) -> Option<&str> {
        self.meta().find(|(key, _)| *key == BOOT_DRIVE).map(|(_, id)| id)
    }

    fn is_copy(&self) -> bool {
        self.boot_drive().is_some_and(|boot| !self.has(boot))
    }

    /// The server as a resource, with those volumes among `attributes` that are attached to it.
    pub fn with_volumes(&self, attributes: &Attributes) -> Resource {
        let mut resource = self.resource(true);
        let attached = volumes(attributes).filter(|(_, drive)| self.has(drive));
        resource.attributes.extend(attached.map(|(part, drive)| (part.clone(), drive.clone())));
        resource
    }

    fn address(&self) -> Option<String> {
        let nics = self.runtime.as_ref()?.nics.iter().flatten();
        let mut addresses = nics.filter_map(|nic| nic.ip_v4.as_ref());
        addresses.find_map(|ip| Some(ip.uuid.parse::<std::net::Ipv4Addr>().ok()?.to_string()))
    }

    fn is_given_an_address(&self) -> bool {
        let sources = self.nics.iter().flatten().filter_map(|nic| nic.ip_v4_conf.as_ref());
        sources.filter_map(|source| source.conf.as_deref()).any(|c| matches!(c, "dhcp" | "static"))
    }
}

impl Object for Server {
    const COLLECTION: &str = "servers";
    const IN_NAME: Option<&str> = None;

    fn id(&self) -> &str {
        &self.uuid
    }

    fn resource(&self, is_known: bool) -> Resource {
        let state = excerpt(self.status.as_deref().unwrap_or_default());
        let address = self.address();
        let status = match state.as_str() {
            "running" | "started" if address.is_some() || !self.is_given_an_address() => {
                Status::Active
            }
            "stopping" => Status::Stopping,
            "stopped" => Status::Stopped,
            "paused" => Status::Failed(CloudError::new(
                ErrorKind::Unknown,
                "it is `paused`, which CloudSigma says of a guest that has died",
            )),
            "deleting" => Status::Deleting,
            _ => Status::Pending,
        };
        let mut attributes =
            labels::attributes(self.meta().filter(|(k, _)| !RESERVED_META.contains(k)));
        attributes.insert(STATE.to_owned(), state);
        let mark = Mark::from_tags(self.meta()).filter(|_| is_known || !self.is_copy());
        Resource {
            // The API knows no address on a VLAN, so nodes reach each other by the public one.
            private_ip: address.clone(),
            public_ip: address,
            attributes,
            ..Resource::new(&self.uuid, mark, status)
        }
    }
}

/// The attributes that hold a drive's id under the name of its part.
fn volumes(attributes: &Attributes) -> impl Iterator<Item = (&String, &String)> {
    attributes.iter().filter(|(name, _)| Part::volume_in(name).is_some())
}

/// Only a drive's own name says which volume it is.
pub async fn list(api: &Api, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
    let mut servers = api.list::<Server>(query).await?;
    let marked = servers.iter().filter(|(_, shown)| shown.mark.is_some());
    let ids = marked.flat_map(|(it, _)| it.drives().filter(|id| Some(*id) != it.boot_drive()));
    let drives = api.find::<Drive>(ids.collect()).await?;
    let drives: BTreeMap<_, _> = drives.iter().map(|it| (it.id(), it.resource(true))).collect();
    for (server, shown) in &mut servers {
        let volumes = server.drives().filter_map(|id| {
            let part = attachment::part_of_volume(drives.get(id)?)?;
            Some((part.to_owned(), id.to_owned()))
        });
        shown.attributes.extend(volumes);
    }
    Ok(servers.into_iter().map(|(_, shown)| shown).collect())
}

/// Attaches volumes and changes labels. An edit replaces the whole definition, so it starts from
/// the present one.
pub async fn edit(
    api: &Api,
    server: &Resource,
    wanted: &Attributes,
) -> Result<Resource, CloudError> {
    let path = api::path::<Server>(&server.id)?;
    let before: Map<String, Value> = api.get(&path, &[]).await?;
    let mut present: Server = api::parse(Value::from(before.clone()).to_string().as_bytes())?;
    let mut definition = before.clone();
    if let Some(Value::Object(meta)) = definition.get_mut("meta") {
        labels::dropped(server, wanted).iter().for_each(|key| drop(meta.remove(key)));
        meta.extend(labels::tags(wanted).into_iter().map(|(key, value)| (key, value.into())));
    }
    let absent = volumes(wanted).filter(|(_, drive)| !present.has(drive));
    for (channel, (part, drive)) in (attachment::next_channel(present.attachments())..).zip(absent)
    {
        check_attachable(&present, part)?;
        if let Some(Value::Array(drives)) = definition.get_mut("drives") {
            drives.push(attachment::entry(channel, drive));
        }
    }
    if definition != before {
        present = api::parse(&api.send(Method::PUT, &path, &[], Some(&definition.into())).await?)?;
    }
    let mut known = server.attributes.clone();
    known.extend(wanted.clone());
    Ok(present.with_volumes(&known))
}

/// CloudSigma accepts a new drive for a server that runs, and ignores it.
fn check_attachable(server: &Server, part: &str) -> Result<(), CloudError> {
    match server.resource(true).status {
        Status::Stopped => Ok(()),
        Status::Active => Err(invalid(format!(
            "CloudSigma attaches {part} only to a stopped server: run `remuda stop`, then `remuda up`"
        ))),
        _ => Err(busy("it is not stopped yet")),
    }
}
