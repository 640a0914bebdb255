//! The request that creates an instance.

use remuda_core::market::Fabric;
use remuda_driver_kit::labels::plain as labels;
use remuda_driver_kit::prelude::*;

use super::api::{self, Api};
use super::disk::{self, DiskType};
use super::fabric::{Interface, NETWORKS, POLICIES, SUBNETS};
use super::instance::INSTANCES;
use super::machine_type::{ACCELERATORS, MachineType, TYPES};
use super::{Gcp, NAME, timer, zone};

pub const LOGIN: &str = "ubuntu";
const LONGEST_USER_DATA: usize = 256 * 1024;

/// The parameters of an instance's part.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    pub machine_type: MachineType,
    pub zone: Option<String>,
    pub spot: bool,
    pub reservation: Option<String>,
    pub max_run_seconds: Option<u64>,
    /// A link to an image or to a family.
    pub image: String,
    pub root_gib: u32,
    pub disk_type: DiskType,
    pub network: String,
    pub subnet: Option<String>,
    pub is_public: bool,
    pub volumes: Vec<String>,
    pub fabric: Option<Fabric>,
    pub parts: PartNames,
    pub extra: Options,
}

/// The names of the parts that an instance is made with.
#[derive(Default, Serialize, Deserialize)]
pub struct PartNames {
    pub firewalls: Vec<String>,
    pub address: Option<String>,
    pub policy: Option<String>,
    pub interfaces: Vec<Interface>,
}

impl Launch {
    pub fn machine(&self) -> Machine {
        Machine {
            devices: self.volumes.iter().map(|name| (name.clone(), disk::device(name))).collect(),
            key: Key::ForUser(LOGIN.to_owned()),
            gpus: self.machine_type.gpus(),
            fabric: self.fabric,
            notice: self.spot.then_some(remuda_bootstrap::GCP_NOTICE),
            moved_end: Some(remuda_bootstrap::GCP_END),
            scratch_model: self.machine_type.has_local_ssd().then_some("nvme_card"),
            ..Machine::new(NAME, LONGEST_USER_DATA)
        }
    }

    fn interfaces(&self, api: &Api, request: &Create) -> Result<Vec<Value>> {
        let mut first = json!({ "network": api.link(NETWORKS, &self.network) });
        if let Some(subnet) = &self.subnet {
            first["subnetwork"] = json!(api.link(SUBNETS, subnet));
        }
        if self.fabric.is_some() {
            first["nicType"] = json!("GVNIC");
        }
        if self.is_public {
            first["accessConfigs"] = json!([{ "type": "ONE_TO_ONE_NAT" }]);
        }
        if let Some(part) = &self.parts.address {
            first["accessConfigs"][0]["natIP"] = json!(request.input(part)?.public_ip);
        }
        let further = self.parts.interfaces.iter().map(|(card, part)| {
            Ok(json!({ "nicType": card, "subnetwork": api.link(SUBNETS, &request.input(part)?.id) }))
        });
        [Ok(first)].into_iter().chain(further).collect()
    }

    fn scheduling(&self) -> Value {
        let mut scheduling = json!({});
        // None of these can be moved to another host while it runs.
        if self.spot || self.machine_type.gpus() != Some(0) || self.parts.policy.is_some() {
            scheduling["onHostMaintenance"] = json!("TERMINATE");
        }
        if let Some(seconds) = self.max_run_seconds {
            scheduling["maxRunDuration"] = json!({ "seconds": seconds.to_string() });
            scheduling["instanceTerminationAction"] = json!("STOP");
        }
        if self.reservation.is_some() && self.machine_type.is_scarce() {
            scheduling["provisioningModel"] = json!("RESERVATION_BOUND");
            scheduling["instanceTerminationAction"] = json!("STOP");
        }
        if self.spot {
            scheduling["provisioningModel"] = json!("SPOT");
            scheduling["automaticRestart"] = json!(false);
            scheduling["instanceTerminationAction"] = json!("DELETE");
        }
        if scheduling["instanceTerminationAction"] == "STOP" && self.machine_type.has_local_ssd() {
            scheduling["onInstanceStopAction"] = json!({ "discardLocalSsd": true });
        }
        scheduling
    }
}

pub async fn run(cloud: &Gcp, request: &Create) -> Result<Resource> {
    let (api, launch, mark) = (&cloud.api, request.part.params::<Launch>()?, &request.mark);
    let name = api::name(&launch.name, mark);
    let zone = zone::choose(cloud, &launch, request, &name).await;
    let zone = zone.map_err(CloudError::before_sending)?;
    let in_zone = |sort, name: &str| api.link(sort, &format!("{zone}/{name}"));
    let (end, environment) = (timer::first_end(request), api.rest.environment());
    let user_data =
        remuda_bootstrap::user_data_with_timer(request, &launch.machine(), Some(end), environment)?;
    let user_data = String::from_utf8_lossy(&user_data);
    let tags = Attributes::from_iter(mark.to_plain_tags());
    let firewalls = launch.parts.firewalls.iter().map(|part| Ok(&request.input(part)?.id));

    let mut body = json!({
        "machineType": in_zone(TYPES, &launch.machine_type.name),
        "disks": [{
            "boot": true,
            "autoDelete": true,
            "initializeParams": {
                "diskName": name,
                "sourceImage": launch.image,
                "diskSizeGb": launch.root_gib.to_string(),
                "diskType": launch.disk_type.link(api, &zone),
                "labels": tags,
            },
        }],
        "networkInterfaces": launch.interfaces(api, request)?,
        "tags": { "items": firewalls.collect::<Result<Vec<_>>>()? },
        "labels": labels::changed(tags.clone(), &request.attributes),
        "scheduling": launch.scheduling(),
        "metadata": { "items": [
            { "key": "user-data", "value": user_data },
            // A project's OS Login would take the place of the key in the user data.
            { "key": "enable-oslogin", "value": "FALSE" },
            timer::item(end),
        ] },
    });
    if let Some((model, count)) = launch.machine_type.accelerator() {
        let link = in_zone(ACCELERATORS, &model);
        body["guestAccelerators"] = json!([{ "acceleratorType": link, "acceleratorCount": count }]);
    }
    if let Some(part) = &launch.parts.policy {
        body["resourcePolicies"] = json!([api.link(POLICIES, &request.input(part)?.id)]);
    }
    if let Some(reservation) = &launch.reservation {
        body["reservationAffinity"] = json!({
            "consumeReservationType": "SPECIFIC_RESERVATION",
            "key": "compute.googleapis.com/reservation-name",
            "values": [reservation],
        });
    }
    launch.extra.iter().for_each(|(key, value)| body[key] = value.clone());

    let id = format!("{zone}/{name}");
    api.insert(INSTANCES, &id, mark, body, &[&user_data]).await?;
    Ok(api::begun(&id, Some(mark.clone())))
}
