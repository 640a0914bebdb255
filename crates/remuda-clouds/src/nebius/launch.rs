//! The request that creates an instance.

use remuda_core::market::Fabric;
use remuda_driver_kit::labels::plain as labels;
use remuda_driver_kit::marks::unique_name::unique_name;
use remuda_driver_kit::prelude::*;

use super::api::Api;
use super::machine_type::MachineType;
use super::{disk, instance, subnet};

pub const LOGIN: &str = "ubuntu";
const LONGEST_USER_DATA: usize = 32 * 1024;

/// The parameters of an instance's part.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    pub machine_type: MachineType,
    pub spot: bool,
    /// The boot disk's `spec`.
    pub boot_disk: Value,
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
    pub groups: Vec<String>,
    pub address: Option<String>,
    pub cluster: Option<String>,
}

impl Launch {
    pub fn machine(&self) -> Machine {
        Machine {
            devices: self.volumes.iter().map(|name| (name.clone(), disk::device(name))).collect(),
            key: Key::ForUser(LOGIN.to_owned()),
            gpus: self.machine_type.gpus(),
            fabric: self.fabric,
            ..Machine::new("Nebius", LONGEST_USER_DATA)
        }
    }

    /// The empty objects ask for addresses, and so cannot be left out.
    fn interface(&self, request: &Create, subnet: &str) -> Result<Value> {
        let group = |part: &String| Ok(json!({ "id": request.input(part)?.id }));
        let groups = self.parts.groups.iter().map(group).collect::<Result<Vec<_>>>()?;
        let mut interface = json!({ "name": "eth0", "subnetId": subnet, "ipAddress": {}, "securityGroups": groups });
        if let Some(part) = &self.parts.address {
            interface["publicIpAddress"] = json!({ "allocationId": request.input(part)?.id });
        } else if self.is_public {
            interface["publicIpAddress"] = json!({});
        }
        Ok(interface)
    }
}

/// The fields of an instance's `spec` that its price depends on.
pub fn priced(machine_type: &MachineType, spot: bool) -> Value {
    // By default Nebius restarts, and goes on billing, a machine that its guest has shut down.
    let mut spec = json!({ "resources": machine_type, "recoveryPolicy": "FAIL" });
    if spot {
        spec["preemptible"] = json!({ "onPreemption": "STOP" });
        spec["followsSpotPrice"] = json!({});
    }
    spec
}

pub async fn run(api: &Api, request: &Create) -> Result<Resource> {
    let (launch, mark) = (request.part.params::<Launch>()?, &request.mark);
    let subnet = subnet::choose(api, launch.subnet.as_deref()).await?;
    let volumes = instance::attachments(api, &request.attributes, mark).await;
    let name = unique_name(&launch.name, mark);
    let tags = Attributes::from_iter(mark.to_plain_tags());
    // A managed disk goes with its instance, also when that is refused.
    let boot_name = unique_name(&format!("boot-{}", launch.name), mark);
    let boot_disk = json!({ "name": boot_name, "labels": tags, "spec": launch.boot_disk });
    let mut labels = labels::changed(tags, &request.attributes);

    let mut spec = priced(&launch.machine_type, launch.spot);
    spec["hostname"] = json!(name);
    spec["bootDisk"] = json!({ "attachMode": "READ_WRITE", "managedDisk": boot_disk });
    spec["secondaryDisks"] = volumes.map_err(CloudError::before_sending)?.into();
    spec["networkInterfaces"] = json!([launch.interface(request, &subnet.id)?]);
    spec["cloudInitUserData"] =
        user_data_text(request, &launch.machine(), api.rest.environment())?.into();
    let cluster = launch.parts.cluster.as_ref().map(|part| request.input(part)).transpose()?;
    if let Some(cluster) = cluster {
        spec["gpuCluster"] = json!({ "id": cluster.id });
        labels.extend(cluster.zone.clone().map(|zone| (instance::ZONE_LABEL.to_owned(), zone)));
    }
    if let Some(fields) = spec.as_object_mut() {
        // Nebius refuses a field that comes in both of its spellings.
        fields.retain(|own, _| {
            launch.extra.keys().all(|key| extra::letters(key) != extra::letters(own))
        });
    }
    launch.extra.iter().for_each(|(key, value)| spec[key] = value.clone());

    let body = json!({ "metadata": api.metadata(&name, &labels), "spec": spec });
    // An operation that has failed may have left the instance. A listing shows it, with the reason.
    let begun = api.begun(&api.post(instance::PATH, mark, body).await?, mark)?;
    Ok(Resource { zone: cluster.and_then(|cluster| cluster.zone.clone()), ..begun })
}
