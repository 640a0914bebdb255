//! Droplets. Their tags hold their mark, their labels, and what their firewall selects them by.

use remuda_driver_kit::labels::words;
use remuda_driver_kit::prelude::*;

use super::power::Actions;
use super::{DROPLET, DigitalOcean, IN_FLEET, IN_POOL, MACHINE, launch, tag};

/// The attribute of a droplet on which an action is under way.
const LOCKED: &str = "locked";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Droplet {
    id: u64,
    name: String,
    status: String,
    locked: bool,
    size_slug: Option<String>,
    image: Value,
    networks: Value,
    pub tags: Vec<String>,
}

impl Item for Droplet {
    /// The plain list leaves out every GPU droplet.
    const COLLECTION: Collection = Collection {
        views: &[&[], &[("type", "gpus")]],
        ..Collection::new(&["droplets"], "droplet")
    };

    fn resource(&self) -> Resource {
        self.bearing(&self.tags)
    }
}

impl Droplet {
    /// The resource that it is with these tags, which the reply to a create may not show yet.
    pub fn bearing(&self, tags: &[String]) -> Resource {
        let mark = one_tag::of_part(tags, MACHINE).and_then(one_tag::read);
        // The members of a batch share their tags, and only their names tell them apart.
        let index = self.name.rsplit('-').next().and_then(|index| index.parse::<u32>().ok());
        let first = mark.as_ref().and_then(|mark| mark.index);
        let (public_ip, private_ip) = (self.address("public"), self.address("private"));
        let status = match self.status.as_str() {
            "active" if public_ip.is_some() || private_ip.is_some() => Status::Active,
            "off" => Status::Stopped,
            "archive" => Status::Deleting,
            _ => Status::Pending,
        };
        let selector = |part: &str| Some((part.into(), one_tag::of_part(tags, part)?.into()));
        let mut attributes = words::attributes(tags);
        attributes.extend([IN_FLEET, IN_POOL].into_iter().filter_map(selector));
        attributes.extend(self.locked.then(|| (LOCKED.to_owned(), String::new())));
        Resource {
            is_billed_stopped: status == Status::Stopped,
            member: index.zip(first).map_or(0, |(own, first)| own.saturating_sub(first)),
            machine_type: self.size_slug.clone(),
            image: self.image["id"].as_u64().map(|id| id.to_string()),
            public_ip,
            private_ip,
            attributes,
            ..Resource::new(self.id.to_string(), mark, status)
        }
    }

    fn address(&self, side: &str) -> Option<String> {
        let on_side = self.networks["v4"].as_array()?.iter().filter(|it| it["type"] == side);
        let mut addresses = on_side.filter_map(|network| network["ip_address"].as_str());
        addresses.find(|it| it.parse::<std::net::Ipv4Addr>().is_ok()).map(str::to_owned)
    }
}

#[async_trait]
impl ItemHandler<DigitalOcean> for Droplet {
    async fn list(cloud: &DigitalOcean, query: &ListQuery) -> Result<Vec<Resource>> {
        let mut droplets = cloud.api.list::<Droplet>(query).await?;
        let may_be_changing = |it: &Resource| {
            matches!(it.status, Status::Pending | Status::Stopped) || it.attribute(LOCKED).is_some()
        };
        if droplets.iter().any(may_be_changing) {
            let actions = Actions::recent(&cloud.api).await;
            droplets.iter_mut().for_each(|droplet| actions.apply_to(droplet));
        }
        Ok(droplets)
    }

    async fn create(cloud: &DigitalOcean, request: &Create) -> Result<Vec<Resource>> {
        launch::run(cloud, request).await
    }

    async fn update(cloud: &DigitalOcean, seen: &Resource, to: &Changes) -> Result<Resource> {
        let mut droplet: Droplet = cloud.api.show(&seen.id).await?;
        let (added, dropped) = words::changes(&droplet.tags, seen.own_mark()?, &to.attributes);
        for name in added {
            droplet.tags.push(tag::put_on(&cloud.api, &name, (DROPLET, &seen.id)).await?);
        }
        for name in dropped {
            tag::change(&cloud.api, Method::DELETE, &name, (DROPLET, &seen.id)).await?;
            droplet.tags.retain(|tag| *tag != name);
        }
        Ok(droplet.resource())
    }
}
