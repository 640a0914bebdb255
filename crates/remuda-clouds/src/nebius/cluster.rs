//! GPU clusters, which join a pool's machines on one InfiniBand fabric. The fabric is their zone.

use std::cmp::Reverse;

use remuda_core::market::Fabric;
use remuda_driver_kit::prelude::*;

use super::api::{Api, Object, Path, number};
use super::machine_type::MachineType;
use super::options::is_id;
use super::{Nebius, market};

const PATH: Path = ["compute", "v1", "gpu-clusters"];

/// The fabrics that Nebius documents, by region and platform, for an account that may not read the
/// capacity advice.
const DOCUMENTED: &[(&str, &str, &[&str])] = &[
    ("eu-north1", "gpu-h100-sxm", &["fabric-2", "fabric-3", "fabric-4", "fabric-6"]),
    ("eu-north1", "gpu-h200-sxm", &["fabric-7"]),
    ("eu-north2", "gpu-h200-sxm", &["eu-north2-a"]),
    ("eu-west1", "gpu-h200-sxm", &["fabric-5"]),
    ("eu-west2", "gpu-b300-sxm", &["eu-west2-a"]),
    ("me-west1", "gpu-b200-sxm-a", &["me-west1-a"]),
    ("uk-south1", "gpu-b300-sxm", &["uk-south1-a"]),
    ("us-central1", "gpu-h200-sxm", &["us-central1-a"]),
    ("us-central1", "gpu-b200-sxm", &["us-central1-b"]),
    ("us-north1", "gpu-b300-sxm", &["us-north1-a"]),
];

/// The fabrics of a project's region.
pub struct Region {
    pub name: String,
    advice: Vec<Value>,
}

impl Region {
    pub async fn of_project(api: &Api) -> Result<Self> {
        let project = api.project().await?;
        let tenant = [("parentId", project.text("/metadata/parentId").unwrap_or_default())];
        let path = ["capacity", "v1", "resource-advice"];
        let advice = match api.rest.pages(&path, &tenant, "items").await {
            Err(error) if matches!(error.kind, ErrorKind::Throttled(_)) => return Err(error),
            // It needs a role on the tenant, which nothing else does.
            advice => advice.unwrap_or_default(),
        };
        Ok(Self { name: excerpt(project.text("/spec/region").unwrap_or_default()), advice })
    }

    /// The fabrics that have a type, the one with the most room first.
    pub fn fabrics(&self, of: &MachineType, spot: bool) -> Vec<&str> {
        let advised = self.advice.iter().filter_map(|advice| {
            let (spec, status) = (&advice["spec"], &advice["status"]);
            let machine = &spec["computeInstance"];
            let is_it = spec["region"] == *self.name
                && machine["platform"] == *of.platform
                && machine["preset"]["name"] == *of.preset;
            let room = |sort: &str| number(&status[sort]["available"]).unwrap_or(0);
            let room =
                if spot { room("preemptible") } else { room("onDemand").max(room("reserved")) };
            Some((Reverse(room), spec["fabric"].as_str().filter(|it| is_it && is_id(it, ""))?))
        });
        let mut advised: Vec<_> = advised.collect();
        if advised.is_empty() {
            let rows = DOCUMENTED.iter().filter(|row| (row.0, row.1) == (&self.name, &of.platform));
            return rows.flat_map(|row| row.2).copied().collect();
        }
        advised.sort_unstable();
        advised.into_iter().map(|(_, fabric)| fabric).collect()
    }
}

/// The parameters of a cluster's part.
#[derive(Serialize, Deserialize)]
pub struct Cluster {
    pub machine_type: MachineType,
    pub spot: bool,
    pub zone: Option<String>,
}

impl Cluster {
    pub fn part_name(&self) -> String {
        format!("cluster-{}", self.zone.as_ref().unwrap_or(&self.machine_type.platform))
    }

    async fn fabric(&self, api: &Api) -> Result<String> {
        if let Some(zone) = &self.zone {
            return Ok(zone.clone());
        }
        let (region, of) = (Region::of_project(api).await?, &self.machine_type);
        region.fabrics(of, self.spot).first().map(ToString::to_string).ok_or_else(|| {
            invalid(format!("no InfiniBand fabric of {} is known in {}", of.platform, region.name))
                .hint("name one as `zone`")
                .about(Concern::Fabric)
        })
    }
}

pub struct Clusters;

fn resource(shown: &Object) -> Resource {
    let status = if shown.is_reconciling() { Status::Pending } else { Status::Active };
    Resource { zone: shown.text("/spec/infinibandFabric").map(excerpt), ..shown.resource(status) }
}

#[async_trait]
impl Handler<Nebius> for Clusters {
    async fn list(&self, cloud: &Nebius, query: &ListQuery) -> Result<Vec<Resource>> {
        Ok(cloud.api.list(PATH, query).await?.iter().map(resource).collect())
    }

    async fn create(&self, cloud: &Nebius, request: &Create) -> Result<Vec<Resource>> {
        let cluster: Cluster = request.part.params()?;
        let fabric = cluster.fabric(&cloud.api).await.map_err(CloudError::before_sending)?;
        let made = cloud.api.create(PATH, request, json!({ "infinibandFabric": fabric })).await;
        made.map(|cluster| vec![cluster]).map_err(|error| match error.kind {
            ErrorKind::Denied | ErrorKind::Quota | ErrorKind::Invalid => {
                error.about(Concern::Fabric)
            }
            _ => error,
        })
    }

    async fn delete(&self, cloud: &Nebius, resource: &Resource) -> Result<()> {
        cloud.api.delete(PATH, &resource.id).await
    }
}

#[async_trait]
impl Fabrics for Nebius {
    async fn fabric(&self, request: &FabricRequest) -> Result<Option<Fabric>> {
        let placement = &request.placement;
        let Some(name) = &placement.machine_type else { return Ok(None) };
        let presets = market::presets(&self.api).await?;
        let own = presets.into_iter().find(|it| it.offer.name.eq_ignore_ascii_case(name));
        let Some(preset) = own.filter(|preset| preset.can_cluster) else { return Ok(None) };
        let zone = placement.options.get("zone").and_then(Value::as_str).map(str::to_owned);
        let cluster =
            Cluster { machine_type: preset.machine_type, spot: placement.is_spot(), zone };
        cluster.fabric(&self.api).await.map(|_| Some(cluster.machine_type.infiniband()))
    }
}
