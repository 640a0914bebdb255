//! Instances. `STOPPED` is also the state of a new one, and of one that found no room: only its
//! operations tell them apart.

use remuda_driver_kit::labels::plain as labels;
use remuda_driver_kit::listing::existing;
use remuda_driver_kit::prelude::*;

use super::api::{Api, Object, Path, address, entries};
use super::machine_type::MachineType;
use super::{Nebius, disk, errors, launch};

pub const PATH: Path = ["compute", "v1", "instances"];
/// The label that has an instance's fabric, which otherwise only its cluster shows.
pub const ZONE_LABEL: &str = "remuda-zone";
/// With a device's id, the name of the attribute that has the id of the disk attached as it.
pub const ATTACHED: &str = "disk:";

/// Whether an instance has been told to stop, and not to start since.
pub fn is_told_to_stop(instance: &Object) -> bool {
    instance.json["spec"]["stopped"] == true
}

fn volumes(instance: &Object) -> &[Value] {
    entries(&instance.json["spec"]["secondaryDisks"])
}

/// The entries of `secondaryDisks` that attributes ask for. Fails if a disk is another instance's.
pub async fn attachments(api: &Api, attributes: &Attributes, taker: &Mark) -> Result<Vec<Value>> {
    let mut attachments = Vec::new();
    for (name, id) in attributes {
        let Some(device) = name.strip_prefix(ATTACHED) else { continue };
        disk::check_free(api, id, taker).await?;
        let disk = json!({ "id": id });
        attachments
            .push(json!({ "attachMode": "READ_WRITE", "deviceId": device, "existingDisk": disk }));
    }
    Ok(attachments)
}

/// Starts to take a volume off an instance, unless that is busy or gone.
pub async fn detach(api: &Api, instance: &str, disk: &str) -> Result<()> {
    let Some(shown) = api.find(PATH, instance).await? else { return Ok(()) };
    let rest: Vec<_> =
        volumes(&shown).iter().filter(|it| it["existingDisk"]["id"] != disk).collect();
    if shown.is_reconciling() || shown.state() == "DELETING" || rest.len() == volumes(&shown).len()
    {
        return Ok(());
    }
    let cleared = rest.is_empty().then_some("spec.secondary_disks");
    let outcome = api.patch(PATH, &shown, (None, json!({ "secondaryDisks": rest })), cleared).await;
    // `NotFound` would say that the disk is gone.
    outcome.map_err(recast(ErrorKind::NotFound, ErrorKind::Busy)).map_err(errors::of_release)
}

fn resource(shown: &Object) -> Resource {
    let (spec, interface) = (&shown.json["spec"], &shown.json["status"]["networkInterfaces"][0]);
    let private_ip = address(&interface["ipAddress"]["address"]);
    let public_ip = address(&interface["publicIpAddress"]["address"]);
    let is_public = spec["networkInterfaces"][0]["publicIpAddress"].is_object();
    let status = match shown.state() {
        "RUNNING" if is_told_to_stop(shown) && shown.is_reconciling() => Status::Stopping,
        "RUNNING" if private_ip.is_some() && (public_ip.is_some() || !is_public) => Status::Active,
        "STOPPING" => Status::Stopping,
        "STOPPED" if !shown.is_reconciling() => Status::Stopped,
        "DELETING" => Status::Deleting,
        "ERROR" => {
            let message = "Nebius reports an error that the instance cannot recover from";
            Status::Failed(CloudError::new(ErrorKind::Unknown, message))
        }
        _ => Status::Pending,
    };
    let mut attributes = labels::attributes(shown.labels());
    attributes.extend(volumes(shown).iter().filter_map(|it| {
        let name = format!("{ATTACHED}{}", it["deviceId"].as_str()?);
        Some((name, it["existingDisk"]["id"].as_str()?.to_owned()))
    }));
    let machine_type = MachineType::deserialize(&spec["resources"]).ok();
    let clustered = machine_type.as_ref().filter(|_| shown.text("/spec/gpuCluster/id").is_some());
    Resource {
        fabric: clustered.map(MachineType::infiniband),
        machine_type: machine_type.map(|it| excerpt(&it.to_string())),
        zone: shown.labels().find(|(key, _)| *key == ZONE_LABEL).map(|(_, zone)| excerpt(zone)),
        public_ip,
        private_ip,
        attributes,
        ..shown.resource(status)
    }
}

/// An instance's newest operation. Only throttling fails it: a listing is whole without a reason.
async fn last_operation(api: &Api, id: &str) -> Result<Option<Value>> {
    let path = [&PATH[..], &["operations"]].concat();
    let all: Vec<Value> = match api.rest.pages(&path, &[("resourceId", id)], "operations").await {
        Err(error) if matches!(error.kind, ErrorKind::Throttled(_)) => return Err(error),
        all => all.unwrap_or_default(),
    };
    let began = |it: &Value| it["createdAt"].as_str()?.parse::<jiff::Timestamp>().ok();
    Ok(all.into_iter().max_by_key(began))
}

fn refusal(api: &Api, operation: &Value) -> Option<CloudError> {
    let error = errors::of_operation(&api.rest, operation, &[])?.error;
    Some(match error.kind {
        ErrorKind::Busy | ErrorKind::Throttled(_) => {
            CloudError { kind: ErrorKind::Unknown, ..error }
        }
        _ => error,
    })
}

/// An instance with the reason why it does not run.
async fn explained(api: &Api, shown: &Object) -> Result<Option<Resource>> {
    let mut machine = resource(shown);
    if !matches!(machine.status, Status::Stopped | Status::Failed(_)) {
        return Ok(Some(machine));
    }
    let last = last_operation(api, &shown.id).await?;
    let is_under_way = last.as_ref().is_some_and(|it| it["status"].is_null());
    let is_taken = shown.json["spec"]["preemptible"].is_object() && !is_told_to_stop(shown);
    match (&machine.status, last.and_then(|operation| refusal(api, &operation))) {
        (Status::Failed(_), Some(why)) => machine.status = Status::Failed(why),
        (Status::Stopped, Some(why)) => machine.ended_by = Some(why),
        (Status::Stopped, None) if is_under_way => machine.status = Status::Pending,
        (Status::Stopped, None) if is_taken => {
            let message = "it is a spot machine, which Nebius may have preempted";
            machine.ended_by = Some(CloudError::new(ErrorKind::Unknown, message));
        }
        _ => {}
    }
    Ok(Some(machine))
}

/// An instance that does not exist, if that is because its create failed after it was accepted.
async fn withdrawn(api: &Api, id: &str) -> Result<Option<Resource>> {
    let why = last_operation(api, id).await?.and_then(|operation| refusal(api, &operation));
    Ok(why.map(|why| Resource { ended_by: Some(why), ..Resource::new(id, None, Status::Gone) }))
}

pub struct Instances;

#[async_trait]
impl Handler<Nebius> for Instances {
    async fn list(&self, cloud: &Nebius, query: &ListQuery) -> Result<Vec<Resource>> {
        let api = &cloud.api;
        let shown = api.list(PATH, query).await?;
        let mut all = existing(shown.iter().map(|it| explained(api, it)).collect()).await?;
        let absent = query.expected.iter().filter(|id| !shown.iter().any(|it| it.id == **id));
        let look_ups = absent.map(|id| withdrawn(api, id)).collect();
        all.extend(existing(look_ups).await?);
        Ok(all)
    }

    async fn create(&self, cloud: &Nebius, request: &Create) -> Result<Vec<Resource>> {
        Ok(vec![launch::run(&cloud.api, request).await?])
    }

    /// Changes labels, and attaches volumes.
    async fn update(&self, cloud: &Nebius, seen: &Resource, to: &Changes) -> Result<Resource> {
        let (api, mark) = (&cloud.api, seen.own_mark()?);
        let shown = api.show(PATH, &seen.id).await?;
        let (now, mut lacking) = (resource(&shown), to.attributes.clone());
        lacking.retain(|name, value| now.attribute(name) != Some(value));
        if lacking.is_empty() {
            return Ok(now);
        }
        if shown.is_reconciling() {
            // A second operation might abort the first.
            return Err(busy("another operation on it is under way"));
        }
        let old = shown.labels().map(|(key, value)| (key.to_owned(), value.to_owned()));
        let labels = labels::changed(old.collect(), &lacking);
        let added = attachments(api, &lacking, mark).await?;
        let stays = |old: &&Value| added.iter().all(|new| new["deviceId"] != old["deviceId"]);
        let disks: Vec<_> = volumes(&shown).iter().filter(stays).chain(&added).collect();
        let spec = json!((!added.is_empty()).then(|| json!({ "secondaryDisks": disks })));
        api.patch(PATH, &shown, (Some(labels), spec), None).await?;
        Ok(Resource { status: Status::Pending, ..now })
    }

    async fn delete(&self, cloud: &Nebius, resource: &Resource) -> Result<()> {
        cloud.api.delete(PATH, &resource.id).await
    }
}
