//! Droplets, as DigitalOcean shows them, and their power.

use remuda_core::driver::{CloudError, ErrorKind, ListQuery, Power, Resource, Status};
use serde::Deserialize;
use serde_json::json;

use super::action::{CREATE, ERRORED, IN_PROGRESS, POWER_OFF, POWER_ON, Recent, SHUTDOWN};
use super::api::{Api, Item};
use super::listing::{self, Listed, Region, or_default};
use super::{MACHINE, labels, tag};

/// The attribute of a droplet on which an action is under way.
const LOCKED: &str = "locked";

#[derive(Deserialize)]
pub struct Droplet {
    id: u64,
    name: Option<String>,
    status: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    locked: bool,
    size_slug: Option<String>,
    #[serde(default)]
    image: serde_json::Value,
    region: Option<Region>,
    #[serde(default, deserialize_with = "or_default")]
    networks: Networks,
    #[serde(default, deserialize_with = "or_default")]
    pub tags: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Networks {
    #[serde(default, deserialize_with = "or_default")]
    v4: Vec<Network>,
}

#[derive(Deserialize)]
struct Network {
    ip_address: Option<String>,
    #[serde(rename = "type")]
    side: Option<String>,
}

impl Item for Droplet {
    const PATH: &[&str] = &["droplets"];
    const ONE: &str = "droplet";
    const MANY: &str = "droplets";
}

impl Listed for Droplet {
    /// The plain list leaves out every GPU droplet.
    const VIEWS: &[&[(&str, &str)]] = &[&[], &[("type", "gpus")]];

    fn id(&self) -> String {
        self.id.to_string()
    }

    fn region(&self) -> Option<&Region> {
        self.region.as_ref()
    }

    fn resource(&self) -> Resource {
        self.bearing(&self.tags)
    }
}

impl Droplet {
    /// The resource that it is with these tags, which the reply to a create may not show yet.
    pub fn bearing(&self, tags: &[String]) -> Resource {
        let mark = tag::of_part(tags, MACHINE).and_then(tag::mark);
        let first = mark.as_ref().and_then(|mark| mark.index);
        let (public_ip, private_ip) = (self.address("public"), self.address("private"));
        let status = match self.status.as_deref() {
            Some("active") if public_ip.is_some() || private_ip.is_some() => Status::Active,
            Some("off") => Status::Stopped,
            Some("archive") => Status::Deleting,
            _ => Status::Pending,
        };
        let mut attributes = labels::attributes(tags);
        attributes.extend(self.locked.then(|| (LOCKED.to_owned(), String::new())));
        Resource {
            is_billed_stopped: status == Status::Stopped,
            member: self.index().zip(first).map_or(0, |(own, first)| own.saturating_sub(first)),
            machine_type: self.size_slug.clone(),
            image: self.image["id"].as_u64().map(|id| id.to_string()),
            public_ip,
            private_ip,
            attributes,
            ..Resource::new(self.id(), mark, status)
        }
    }

    /// The members of a batch share their tags, and only their names tell them apart.
    fn index(&self) -> Option<u32> {
        self.name.as_ref()?.rsplit('-').next()?.parse().ok()
    }

    fn address(&self, side: &str) -> Option<String> {
        let networks = self.networks.v4.iter();
        let on_side = networks.filter(|network| network.side.as_deref() == Some(side));
        let mut addresses = on_side.filter_map(|network| network.ip_address.clone());
        addresses.find(|address| address.parse::<std::net::Ipv4Addr>().is_ok())
    }
}

pub async fn list(api: &Api, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
    let mut droplets = listing::covered::<Droplet>(api, query).await?;
    let may_be_changing = |droplet: &Resource| {
        matches!(droplet.status, Status::Pending | Status::Stopped)
            || droplet.attribute(LOCKED).is_some()
    };
    if droplets.iter().any(may_be_changing) {
        let actions = Recent::read(api).await;
        droplets.iter_mut().for_each(|droplet| apply_latest_action(droplet, &actions));
    }
    Ok(droplets)
}

/// A droplet has no failed, starting or stopping state: only its action tells.
fn apply_latest_action(droplet: &mut Resource, actions: &Recent) {
    match (&droplet.status, actions.latest(&droplet.id)) {
        (Status::Pending, Some((CREATE, ERRORED))) => {
            let message = "DigitalOcean accepted the droplet and then could not build it";
            droplet.status = Status::Failed(CloudError::new(ErrorKind::Capacity, message));
        }
        (Status::Active, Some((SHUTDOWN | POWER_OFF, IN_PROGRESS))) => {
            droplet.status = Status::Stopping;
        }
        (Status::Stopped, Some((POWER_ON, IN_PROGRESS))) => droplet.status = Status::Pending,
        (Status::Stopped, Some((POWER_ON, ERRORED))) => {
            let message = "DigitalOcean could not power it on, and gives no reason";
            droplet.ended_by = Some(CloudError::new(ErrorKind::Unknown, message));
        }
        _ => {}
    }
}

/// Never cuts the power: that can corrupt a disk, and a droplet that is off costs as much.
pub async fn set_power(api: &Api, id: &str, power: Power) -> Result<(), CloudError> {
    let (verb, is_so_already) = match power {
        Power::On => (POWER_ON, "already powered on"),
        Power::Off => (SHUTDOWN, "already powered off"),
    };
    let Err(refusal) = api.act::<Droplet>(id, json!({ "type": verb })).await else { return Ok(()) };
    if refusal.message.to_lowercase().contains(is_so_already) {
        return Ok(());
    }
    if refusal.kind != ErrorKind::Busy {
        return Err(refusal);
    }
    match (power, Recent::read(api).await.latest(id)) {
        (Power::On, Some((POWER_ON, IN_PROGRESS)))
        | (Power::Off, Some((SHUTDOWN | POWER_OFF, IN_PROGRESS))) => Ok(()),
        _ => Err(refusal),
    }
}
