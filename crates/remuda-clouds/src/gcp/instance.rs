//! Instances. `TERMINATED` means stopped, and `STOPPING` is also the state of one that is being
//! deleted, or that found no room: only its operations tell them apart.

use remuda_driver_kit::labels::plain as labels;
use remuda_driver_kit::listing::existing;
use remuda_driver_kit::prelude::*;

use super::api::{Api, Object, Reach, Sort, entries};
use super::machine_type::MachineType;
use super::{Gcp, fabric, launch, operation, timer};

pub const INSTANCES: Sort = Sort { reach: Reach::Zone, name: "instances" };

pub fn resource(shown: &Object) -> Resource {
    let address = |pointer: &str| shown.text(pointer).and_then(parse_address);
    let private_ip = address("/networkInterfaces/0/networkIP");
    let public_ip = address("/networkInterfaces/0/accessConfigs/0/natIP");
    let is_public = shown.json["networkInterfaces"][0]["accessConfigs"][0].is_object();
    let status = match shown.state() {
        "RUNNING" if private_ip.is_some() && (public_ip.is_some() || !is_public) => Status::Active,
        "PENDING_STOP" | "STOPPING" | "DEPROVISIONING" | "SUSPENDING" => Status::Stopping,
        "TERMINATED" | "STOPPED" | "SUSPENDED" => Status::Stopped,
        _ => Status::Pending,
    };
    let interfaces = entries(&shown.json["networkInterfaces"]);
    let has_fabric = interfaces.iter().any(|it| it["nicType"] == fabric::CARD);
    let end = timer::shown(shown);
    Resource {
        machine_type: MachineType::of_instance(&shown.json).map(|it| it.to_string()),
        fabric: has_fabric.then_some(fabric::ROCE),
        timer: end.map(|_| Timer::Movable),
        ends_at: end.filter(|end| *end < Resource::NEVER),
        attributes: labels::attributes(shown.labels()),
        public_ip,
        private_ip,
        ..shown.resource(status)
    }
}

/// An instance with the reason why it does not run.
async fn explained(api: &Api, mut machine: Resource) -> Result<Option<Resource>> {
    if !matches!(machine.status, Status::Stopping | Status::Stopped) {
        return Ok(Some(machine));
    }
    let Some(last) = operation::last(api, INSTANCES, &machine.id).await? else {
        return Ok(Some(machine));
    };
    match (last.verb(), last.is_done()) {
        ("delete", false) => machine.status = Status::Deleting,
        ("insert" | "start" | "resume", false) => machine.status = Status::Pending,
        ("insert" | "start" | "resume", true) => machine.ended_by = last.refusal(api),
        (operation::PREEMPTION, _) => {
            machine.ended_by = Some(CloudError::new(ErrorKind::Unknown, "Google preempted it"));
            machine.is_preempted = machine.status == Status::Stopped;
        }
        _ => {}
    }
    Ok(Some(machine))
}

pub struct Instances;

#[async_trait]
impl Handler<Gcp> for Instances {
    async fn list(&self, cloud: &Gcp, query: &ListQuery) -> Result<Vec<Resource>> {
        let listed = cloud.api.list(INSTANCES, query, resource).await?;
        existing(listed.into_iter().map(|it| explained(&cloud.api, it)).collect()).await
    }

    async fn create(&self, cloud: &Gcp, request: &Create) -> Result<Vec<Resource>> {
        Ok(vec![launch::run(cloud, request).await?])
    }

    /// Moves the timer, and changes labels.
    async fn update(&self, cloud: &Gcp, seen: &Resource, to: &Changes) -> Result<Resource> {
        let api = &cloud.api;
        let shown = api.show(INSTANCES, &seen.id).await?;
        if let Some(end) = to.end {
            timer::move_to(api, &shown, end.time()).await?;
        }
        let old = shown.labels().map(|(key, value)| (key.to_owned(), value.to_owned()));
        let old: Attributes = old.collect();
        let new = labels::changed(old.clone(), &to.attributes);
        if new != old {
            api.set_labels(INSTANCES, &shown, &new).await?;
        }
        Ok(resource(&api.show(INSTANCES, &seen.id).await?))
    }

    async fn delete(&self, cloud: &Gcp, resource: &Resource) -> Result<()> {
        cloud.api.delete(INSTANCES, &resource.id).await
    }
}
