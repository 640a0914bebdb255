//! Instances: their states, their power and their end.

use remuda_driver_kit::listing::{confirm_absences, coverage};
use remuda_driver_kit::marks::pairs::{self, Tag};
use remuda_driver_kit::prelude::*;

use super::volume::{self, Volume};
use super::{Verda, launch};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Instance {
    id: String,
    status: String,
    ip: Option<String>,
    location: Option<String>,
    instance_type: Option<String>,
    image: Option<String>,
    os_volume_id: Option<String>,
    volume_ids: Vec<String>,
    tags: Vec<Tag>,
}

impl Item for Instance {
    const COLLECTION: Collection = Collection { many: "", ..Collection::new(&["instances"], "") };

    fn resource(&self) -> Resource {
        let ip = self.ip.as_deref().and_then(parse_address);
        let failed = |kind| CloudError::new(kind, format!("Verda reports it as `{}`", self.status));
        let status = match self.status.as_str() {
            "running" if ip.is_some() => Status::Active,
            "offline" => Status::Stopped,
            "no_capacity" => Status::Failed(failed(ErrorKind::Capacity)),
            "error" | "installation_failed" => Status::Failed(failed(ErrorKind::Unknown)),
            "deleting" => Status::Deleting,
            "discontinued" => Status::Gone,
            _ => Status::Pending,
        };
        Resource {
            is_billed_stopped: status == Status::Stopped,
            machine_type: self.instance_type.clone(),
            image: self.image.clone(),
            zone: self.location.clone(),
            // Nodes have no other address at which to reach each other.
            private_ip: ip.clone(),
            public_ip: ip,
            ..Resource::new(&self.id, Mark::from_plain_tags(pairs::read(&self.tags)), status)
        }
    }
}

/// An instance as a resource, with the id of each of its volumes under the name of that part.
async fn with_volumes(api: &Rest, instances: &[Instance]) -> Result<Vec<Resource>> {
    let mut ids = Vec::from_iter(instances.iter().flat_map(|it| it.volume_ids.clone()));
    ids.retain(|id| instances.iter().all(|it| it.os_volume_id.as_ref() != Some(id)));
    let volumes = if ids.is_empty() { Vec::new() } else { api.in_region::<Volume>(&ids).await? };
    let mut resources = Vec::from_iter(instances.iter().map(Instance::resource));
    for volume in volumes.iter().map(Volume::resource).filter(|it| it.status == Status::Active) {
        let holder = resources.iter_mut().find(|it| volume.attached_to.as_ref() == Some(&it.id));
        if let Some((holder, part)) = holder.zip(volume.mark.and_then(|mark| mark.part)) {
            holder.attributes.insert(part, volume.id);
        }
    }
    Ok(resources)
}

/// Sends an action for one instance. Its refusal may come inside a reply with a 2xx status.
async fn act(api: &Rest, body: Value) -> Result<()> {
    let results = api.write(Method::PUT, &["instances"], body).await?;
    let Some(message) = results[0]["error"].as_str().filter(|it| !it.is_empty()) else {
        return Ok(());
    };
    let status = results[0]["statusCode"].as_u64().and_then(|it| u16::try_from(it).ok());
    let refusal = http::Response::builder().status(status.unwrap_or(400));
    let refusal = refusal.body(json!({ "message": message }).to_string().into());
    Err(api.failure(&Method::PUT, &refusal.map_err(|_| api.unreadable(""))?, &[]).error)
}

#[async_trait]
impl ItemHandler<Verda> for Instance {
    async fn list(Verda { api, .. }: &Verda, query: &ListQuery) -> Result<Vec<Resource>> {
        // The state `notfound` means gone only for an instance that the listing lacks too.
        let find = |id: String| async move {
            Ok(api.find::<Self>(&id).await?.filter(|it| it.status != "notfound"))
        };
        let all = confirm_absences(api.all().await?, |it: &Self| &it.id, &query.expected, find);
        let (mut all, covers) = (all.await?, coverage(query));
        all.retain(|it| covers(&it.id, it.resource().mark.as_ref()));
        with_volumes(api, &all).await
    }

    async fn create(cloud: &Verda, request: &Create) -> Result<Vec<Resource>> {
        Ok(vec![launch::run(cloud, request).await?])
    }

    /// Its only attributes are its volumes.
    async fn update(Verda { api, .. }: &Verda, seen: &Resource, to: &Changes) -> Result<Resource> {
        let now = with_volumes(api, &[api.show(&seen.id).await?]).await?.remove(0);
        let absent = to.attributes.iter().find(|(part, id)| now.attribute(part) != Some(id));
        let Some((_, id)) = absent else { return Ok(now) };
        volume::attach(api, id, &now).await?;
        Ok(with_volumes(api, &[api.show(&seen.id).await?]).await?.remove(0))
    }

    /// Names the volumes to delete, since Verda would move any OS volume to its trash, even one
    /// that the user has swapped in.
    async fn delete(Verda { api, .. }: &Verda, seen: &Resource) -> Result<()> {
        let mut ours = Vec::new();
        if let Some(id) = api.show::<Self>(&seen.id).await?.os_volume_id {
            let mark = api.find::<Volume>(&id).await?.and_then(|it| it.resource().mark);
            let tokens = mark.zip(seen.mark.as_ref()).map(|(a, b)| (a.token, b.token));
            ours.extend(tokens.is_some_and(|(a, b)| a == b).then_some(id));
        }
        let mut body = json!({ "action": "delete", "id": [seen.id], "delete_permanently": true });
        body["volume_ids"] = ours.into();
        act(api, body).await
    }
}

#[async_trait]
impl PowerControl for Verda {
    async fn set_power(&self, machine: &Resource, power: Power) -> Result<()> {
        let action = if power == Power::On { "start" } else { "shutdown" };
        act(&self.api, json!({ "action": action, "id": [machine.id] })).await
    }
}
