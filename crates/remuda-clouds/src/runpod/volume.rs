//! Network volumes. One has only its name for a mark, and does not show which pods mount it.

use remuda_driver_kit::marks::whole_name;
use remuda_driver_kit::prelude::*;

use super::RunPod;
use super::market::{GpuType, MachineType};
use super::pod::Pod;

/// The attribute with a volume's size in GB.
pub const SIZE: &str = "size";
/// A data centre's default may be the dearer tier.
const TIER: &str = "STANDARD";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    id: String,
    name: String,
    size: u32,
    data_center: Option<String>,
}

impl Item for Volume {
    const COLLECTION: Collection =
        Collection { many: "networkVolumes", ..Collection::new(&["network-volumes"], "") };

    fn resource(&self) -> Resource {
        let mark = whole_name::read(&self.name).map(|(_, mark)| mark);
        let mut volume = Resource::new(&self.id, mark, Status::Active);
        (volume.size, volume.zone) = (Some(self.size), self.data_center.as_deref().map(excerpt));
        Resource { device: Some(Device::Mounted), ..volume.with_attribute(SIZE, self.size) }
    }
}

fn size_in(attributes: &Attributes) -> Option<u32> {
    attributes.get(SIZE)?.parse().ok()
}

/// A volume decides where its pod runs, so it goes where those GPUs are in stock.
async fn place_for(api: &Rest, MachineType { id, count, min_cuda }: MachineType) -> Result<String> {
    let types = GpuType::all(api, count, min_cuda.as_deref()).await?;
    let query = [("networkVolumeTypes", TIER)];
    let with_volumes: Vec<Value> =
        api.field(&api.get(&["catalog", "datacenters"], &query).await?, "dataCenters")?;
    let mut stocked = types.iter().filter(|it| it.id == id).flat_map(GpuType::stocked);
    let place = stocked.find(|place| with_volumes.iter().any(|it| it["id"] == *place));
    let message = format!("no data centre with network volumes has {count}x {id} in stock");
    place.map(str::to_owned).ok_or(CloudError::new(ErrorKind::Capacity, message))
}

#[async_trait]
impl ItemHandler<RunPod> for Volume {
    async fn list(cloud: &RunPod, query: &ListQuery) -> Result<Vec<Resource>> {
        let mut volumes = cloud.api.list::<Volume>(query).await?;
        let pods = if volumes.is_empty() { Vec::new() } else { cloud.api.all::<Pod>().await? };
        for volume in &mut volumes {
            // Several pods can share a volume. Somebody else's counts first, as it forbids a delete.
            let owner = volume.mark.as_ref().map(|mark| mark.owner);
            let users = pods.iter().filter(|pod| pod.mounts(&volume.id));
            let user = users.min_by_key(|pod| pod.resource().mark.map(|it| it.owner) == owner);
            volume.attached_to = user.map(|pod| pod.id.clone());
        }
        Ok(volumes)
    }

    async fn create(cloud: &RunPod, request: &Create) -> Result<Vec<Resource>> {
        let place = match &cloud.region {
            Some(region) => Ok(region.clone()),
            None => place_for(&cloud.api, request.part.params()?).await,
        };
        let place = place.map_err(CloudError::before_sending)?;
        let (name, size) = (whole_name::write("", &request.mark), size_in(&request.attributes));
        let body = json!({ "name": name, "size": size, "dataCenter": place, "type": TIER });
        let made = cloud.api.create::<Volume>(body).await?;
        Ok(vec![whole_name::verify(made.resource(), &name, Some(&made.name))])
    }

    async fn update(cloud: &RunPod, seen: &Resource, to: &Changes) -> Result<Resource> {
        let body = match to.keep {
            Some(_) => json!({ "name": whole_name::write("", seen.own_mark()?) }),
            None => json!({ "size": size_in(&to.attributes).max(seen.size) }),
        };
        let shown = cloud.api.write(Method::PATCH, &["network-volumes", &seen.id], body).await?;
        let volume = cloud.api.read::<Volume>(shown, "")?.resource();
        Ok(Resource { attached_to: seen.attached_to.clone(), ..volume })
    }

    /// RunPod is not known to refuse the delete of a volume that is in use.
    async fn delete(cloud: &RunPod, volume: &Resource) -> Result<()> {
        let pods = cloud.api.all::<Pod>().await.map_err(CloudError::before_sending)?;
        match pods.iter().find(|pod| pod.mounts(&volume.id)) {
            Some(pod) => Err(busy(format!("pod {} still mounts it", excerpt(&pod.id)))),
            None => cloud.api.delete::<Volume>(&volume.id).await,
        }
    }
}
