//! What joins a pool's machines: a compact placement policy, and the networks of RoCE.
//!
//! Google's layout for a machine with RoCE has two ordinary cards, each in a network of its own, and
//! a card for each GPU. Those are in one subnet each of a network that serves one zone.

use remuda_core::market::{Fabric, FabricKind};
use remuda_driver_kit::prelude::*;

use super::api::{Object, Reach, Sort, name_in, name_of_part};
use super::machine_type::MachineType;
use super::{Gcp, NETWORK, POLICY, SUBNET, zone};

pub const NETWORKS: Sort = Sort { reach: Reach::Global, name: "networks" };
pub const SUBNETS: Sort = Sort { reach: Reach::Region, name: "subnetworks" };
pub const POLICIES: Sort = Sort { reach: Reach::Region, name: "resourcePolicies" };
const PROFILES: Sort = Sort { reach: Reach::Global, name: "networkProfiles" };

pub const ROCE: Fabric = Fabric { kind: FabricKind::Roce, cards: 8, gbps: Some(3200) };
/// The `nicType` of a card that carries RoCE.
pub const CARD: &str = "MRDMA";
/// With a zone's name before it, the profile of that zone's networks for RoCE.
const PROFILE: &str = "-vpc-roce";
const MTU: u32 = 8896;

/// The machines that a part is for. Others need another, as it is bound to their zone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cluster {
    pub machine_type: MachineType,
    pub zone: Option<String>,
}

/// A further interface of an instance: its `nicType`, and the part of its subnet.
pub type Interface = (String, String);

impl Cluster {
    fn place(&self) -> &str {
        self.zone.as_ref().unwrap_or(&self.machine_type.name)
    }

    pub fn policy(&self) -> Part {
        let name = format!("compact-{}-{}", self.machine_type.series(), self.place());
        Part::new(name, POLICY, &()).shared_by(Scope::Pool)
    }

    /// The networks and subnets of RoCE, and the interfaces in them.
    pub fn networks(&self) -> (Vec<Part>, Vec<Interface>) {
        let (rdma, second) = (format!("rdma-{}", self.place()), "second".to_owned());
        // One network goes first, so that a refusal of the fabric makes nothing else.
        let mut parts = vec![
            Part::new(&rdma, NETWORK, &Some(self)),
            Part::new(&second, NETWORK, &None::<Self>).depends_on(&rdma),
        ];
        let cards = (0..ROCE.cards).map(|card| (CARD, &rdma, 128 + 8 * card));
        let mut interfaces = Vec::new();
        for (card, network, start) in [("GVNIC", &second, 120)].into_iter().chain(cards) {
            let (name, range) = (format!("{network}-{start}"), format!("192.168.{start}.0/21"));
            parts.push(Part::new(&name, SUBNET, &(network, range)).depends_on(network));
            interfaces.push((card.to_owned(), name));
        }
        (parts.into_iter().map(|part| part.shared_by(Scope::Pool)).collect(), interfaces)
    }
}

/// The same machines could be had without what is refused here.
fn of_fabric(error: CloudError) -> CloudError {
    match error.kind {
        ErrorKind::Denied | ErrorKind::Quota | ErrorKind::Invalid => error.about(Concern::Fabric),
        _ => error,
    }
}

#[async_trait]
impl Fabrics for Gcp {
    async fn fabric(&self, request: &FabricRequest) -> Result<Option<Fabric>> {
        let named = request.placement.machine_type.as_deref().and_then(MachineType::named);
        Ok(named.filter(MachineType::has_roce).map(|_| ROCE))
    }
}

pub struct Networks;

fn network(shown: &Object) -> Resource {
    let zone = shown.text("/networkProfile").and_then(|link| name_in(link).strip_suffix(PROFILE));
    Resource { zone: zone.map(excerpt), ..shown.resource(Status::Active) }
}

#[async_trait]
impl Handler<Gcp> for Networks {
    async fn list(&self, cloud: &Gcp, query: &ListQuery) -> Result<Vec<Resource>> {
        cloud.api.list(NETWORKS, query, network).await
    }

    async fn create(&self, cloud: &Gcp, request: &Create) -> Result<Vec<Resource>> {
        let api = &cloud.api;
        let mut body = json!({ "autoCreateSubnetworks": false, "mtu": MTU });
        if let Some(Cluster { machine_type, zone }) = request.part.params()? {
            let zone = match zone {
                Some(zone) => zone::check(api, &zone).await.map(|()| zone),
                None => cloud.zones.of(api, &machine_type).await.map(|mut it| it.swap_remove(0)),
            };
            let profile = zone.map_err(CloudError::before_sending)? + PROFILE;
            body["networkProfile"] = json!(api.link(PROFILES, &profile));
        }
        api.create(NETWORKS, &name_of_part(request), &request.mark, body).await.map_err(of_fabric)
    }

    async fn delete(&self, cloud: &Gcp, resource: &Resource) -> Result<()> {
        cloud.api.delete(NETWORKS, &resource.id).await
    }
}

pub struct Subnets;

#[async_trait]
impl Handler<Gcp> for Subnets {
    async fn list(&self, cloud: &Gcp, query: &ListQuery) -> Result<Vec<Resource>> {
        cloud.api.list(SUBNETS, query, |shown| shown.resource(Status::Active)).await
    }

    async fn create(&self, cloud: &Gcp, request: &Create) -> Result<Vec<Resource>> {
        let (api, (network, range)) = (&cloud.api, request.part.params::<(String, String)>()?);
        let network = api.link(NETWORKS, &request.input(&network)?.id);
        let body = json!({ "network": network, "ipCidrRange": range });
        api.create(SUBNETS, &name_of_part(request), &request.mark, body).await.map_err(of_fabric)
    }

    async fn delete(&self, cloud: &Gcp, resource: &Resource) -> Result<()> {
        cloud.api.delete(SUBNETS, &resource.id).await
    }
}

pub struct Policies;

fn policy(shown: &Object) -> Resource {
    shown.resource(match shown.state() {
        "READY" => Status::Active,
        "DELETING" => Status::Deleting,
        "INVALID" | "EXPIRED" => Status::Failed(invalid("Google reports the policy as unusable")),
        _ => Status::Pending,
    })
}

#[async_trait]
impl Handler<Gcp> for Policies {
    async fn list(&self, cloud: &Gcp, query: &ListQuery) -> Result<Vec<Resource>> {
        cloud.api.list(POLICIES, query, policy).await
    }

    async fn create(&self, cloud: &Gcp, request: &Create) -> Result<Vec<Resource>> {
        let body = json!({ "groupPlacementPolicy": { "collocation": "COLLOCATED" } });
        cloud.api.create(POLICIES, &name_of_part(request), &request.mark, body).await
    }

    async fn delete(&self, cloud: &Gcp, resource: &Resource) -> Result<()> {
        cloud.api.delete(POLICIES, &resource.id).await
    }
}
