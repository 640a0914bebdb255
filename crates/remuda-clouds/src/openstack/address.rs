//! Floating IPs: those that we allocate, and those of the project's that we claim for a while.
//!
//! A claim is our mark in the description of an address that had none. Its id is
//! `ADDRESS/TOKEN`, so that it is gone once the description is no longer ours.

use remuda_core::driver::{CloudError, Create, ErrorKind, ListQuery, Resource, Status};
use remuda_driver_kit::errors::recast;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Api, Collection};
use super::catalog::Service;
use super::error::advising;
use super::listing::{self, Item};
use super::options::LeaseOptions;
use super::{Attributes, CLAIM, MACHINE, OpenStack, invalid, lease, wire};

pub const FLOATING_IPS: Collection = Collection {
    service: Service::Neutron,
    path: "floatingips",
    one: "floatingip",
    many: "floatingips",
};
const PORTS: Collection =
    Collection { service: Service::Neutron, path: "ports", one: "port", many: "ports" };

/// Ends the description of a claimed address, so that not even a new ledger releases it.
const CLAIMED: &str = "remuda:claimed=true";

/// The parameters of an address's part.
#[derive(Serialize, Deserialize)]
pub struct Source {
    pub pool: Option<String>,
    /// The lease whose addresses to claim from.
    pub lease: Option<LeaseOptions>,
}

#[derive(Deserialize)]
pub struct FloatingIp {
    id: String,
    pub floating_ip_address: String,
    floating_network_id: String,
    #[serde(default, deserialize_with = "wire::or_default")]
    description: String,
    pub port_id: Option<String>,
    /// Only where Neutron has that extension.
    port_details: Option<PortDetails>,
    revision_number: Option<u64>,
    #[serde(default, deserialize_with = "wire::or_default")]
    tags: Vec<String>,
    #[serde(default, deserialize_with = "wire::or_default")]
    port_forwardings: Vec<Value>,
}

#[derive(Deserialize)]
struct PortDetails {
    device_id: String,
}

#[derive(Deserialize)]
struct Port {
    id: String,
    device_id: String,
}

impl FloatingIp {
    fn is_claim(&self) -> bool {
        self.description.split_whitespace().any(|word| word == CLAIMED)
    }

    pub fn reservation(&self) -> Option<&str> {
        self.tags.iter().find_map(|tag| tag.strip_prefix("reservation:"))
    }

    /// Whether the address is unused. A description is taken to mean that it is somebody's.
    fn is_free(&self) -> bool {
        self.port_id.is_none() && self.port_forwardings.is_empty() && self.description.is_empty()
    }

    /// The server that it leads to, or else the port.
    fn user(&self) -> Option<&String> {
        let device = self.port_details.as_ref().map(|details| &details.device_id);
        self.port_id.as_ref().map(|port| device.filter(|id| !id.is_empty()).unwrap_or(port))
    }

    fn leading_to(self, server: &str) -> Self {
        Self { port_details: Some(PortDetails { device_id: server.to_owned() }), ..self }
    }
}

impl Item for FloatingIp {
    const COLLECTION: &'static Collection = &FLOATING_IPS;

    fn id(&self) -> &str {
        &self.id
    }

    fn resource(&self) -> Resource {
        let mut address = match wire::mark_of_description(&self.description) {
            // Giving a claim back disturbs nobody, so it does not matter who is attached.
            Some(mark) if self.is_claim() => {
                Resource::new(format!("{}/{}", self.id, mark.token), Some(mark), Status::Active)
            }
            mark => Resource {
                attached_to: self.user().cloned(),
                ..Resource::new(&self.id, mark, Status::Active)
            },
        };
        address.public_ip = Some(self.floating_ip_address.clone());
        address.attributes.extend(self.user().map(|user| (MACHINE.to_owned(), user.clone())));
        address
    }
}

fn address_of(id: &str) -> &str {
    id.split_once('/').map_or(id, |(address, _)| address)
}

/// The project's addresses, each with the server that it leads to.
pub async fn all(api: &Api, expected: &[String]) -> Result<Vec<FloatingIp>, CloudError> {
    let call = listing::in_project(api, &FLOATING_IPS).await?;
    let mut all: Vec<FloatingIp> = listing::with_expected(api, &call, expected).await?;
    if all.iter().any(|one| one.port_id.is_some() && one.port_details.is_none()) {
        let ports: Vec<Port> = api.all(&listing::in_project(api, &PORTS).await?).await?;
        for address in &mut all {
            let port = ports.iter().find(|port| Some(&port.id) == address.port_id.as_ref());
            address.port_details =
                port.map(|port| PortDetails { device_id: port.device_id.clone() });
        }
    }
    Ok(all)
}

pub async fn list(api: &Api, kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
    let expected: Vec<_> = query.expected.iter().map(|id| address_of(id).to_owned()).collect();
    let all = all(api, &expected).await?;
    let of_kind = all.iter().filter(|address| address.is_claim() == (kind == CLAIM));
    let mut listed = listing::covered(of_kind, query);
    // A rival's claim has replaced ours. Reporting ours as gone saves the wait for a listing that
    // lags.
    let is_lost = |id: &&String| {
        listed.iter().all(|claim| claim.id != **id)
            && all.iter().any(|one| one.id == address_of(id))
    };
    let lost: Vec<_> = query.expected.iter().filter(|id| kind == CLAIM && is_lost(id)).collect();
    listed.extend(lost.into_iter().map(|id| Resource::new(id, None, Status::Gone)));
    Ok(listed)
}

async fn port_of(api: &Api, server: &str) -> Result<String, CloudError> {
    let ports = api.all::<Port>(&PORTS.get(&[]).filter("device_id", server)).await;
    let port =
        ports.map_err(CloudError::before_sending)?.into_iter().find(|p| p.device_id == server);
    let none = || CloudError::new(ErrorKind::Busy, format!("server {server} has no port yet"));
    port.map(|port| port.id).ok_or_else(none)
}

fn server_of(request: &Create) -> Result<&str, CloudError> {
    Ok(&request.inputs.get(MACHINE).ok_or_else(|| invalid("an address needs its server"))?.id)
}

/// Classifies a failed attachment. A port that has just gone is not the user's mistake, but a
/// network without a router is.
fn of_association(error: CloudError) -> CloudError {
    let fix = "give the network a router to it, or write `floating_ip: none` in the placement";
    match error.message.contains("not reachable from subnet") {
        true => advising(ErrorKind::Invalid, fix)(error),
        false => recast(ErrorKind::NotFound, ErrorKind::Busy)(error),
    }
}

/// Allocates an address that is attached from the start, because other tools take any that is not.
pub async fn allocate(cloud: &OpenStack, request: &Create) -> Result<Resource, CloudError> {
    let (Source { pool, .. }, server) = (request.part.params()?, server_of(request)?);
    let (pool, port) = tokio::try_join!(cloud.pool(pool.as_deref()), port_of(&cloud.api, server))?;
    let description = wire::description(&request.mark);
    let address =
        json!({ "floating_network_id": pool, "port_id": port, "description": description });
    let made = cloud
        .api
        .one::<FloatingIp>(&FLOATING_IPS.post(&[], json!({ "floatingip": address })))
        .await;
    let fix = "release some, write `floating_ip: reuse` to use the project's free ones, \
               or `public_ip: none`";
    let made = made.map_err(of_association).map_err(advising(ErrorKind::Capacity, fix))?;
    Ok(made.leading_to(server).resource())
}

/// Claims a free address by marking it. [`update`] attaches it once the mark has stood for a while.
/// A rival's write that Neutron lets through late then takes nothing from a node that is ready.
pub async fn claim(cloud: &OpenStack, request: &Create) -> Result<Resource, CloudError> {
    let source = request.part.params()?;
    let free = choose(cloud, &source, request).await.map_err(CloudError::before_sending)?;
    let description = format!("{} {CLAIMED}", wire::description(&request.mark));
    let claimed = put_fields(&cloud.api, &free, json!({ "description": description })).await;
    Ok(claimed.map_err(of_association)?.resource())
}

async fn choose(
    cloud: &OpenStack,
    source: &Source,
    request: &Create,
) -> Result<FloatingIp, CloudError> {
    let reservation = match &source.lease {
        Some(options) if options.id.is_some() => {
            Some(cloud.borrowed_lease(options).await?.address_reservation()?)
        }
        // An address depends only on its server and its lease.
        _ => (request.inputs.iter().find(|(part, _)| *part != MACHINE))
            .and_then(|(_, lease)| lease::address_reservation_of(lease)),
    };
    let pool = cloud.pool(source.pool.as_deref()).await?;
    let mut free = all(&cloud.api, &[]).await?;
    // A rival that lost has cleared our mark along with its own.
    let server = server_of(request)?;
    let is_in_place = |one: &FloatingIp| {
        one.description.is_empty() && one.user().is_some_and(|user| user == server)
    };
    if let Some(position) = free.iter().position(is_in_place) {
        return Ok(free.swap_remove(position));
    }
    free.retain(|address| {
        address.is_free()
            && address.floating_network_id == pool
            && address.reservation() == reservation.as_deref()
    });
    if free.is_empty() {
        let message = match reservation {
            Some(_) => "every floating IP of the lease is in use or has a description",
            None => {
                "the project has no free floating IP, which is one with no port and no \
                 description: allocate one, or write `floating_ip: new`"
            }
        };
        return Err(CloudError::new(ErrorKind::Capacity, message));
    }
    // Rivals that choose at random seldom choose alike.
    let random: usize = request.mark.token.to_string().bytes().map(usize::from).sum();
    Ok(free.swap_remove(random % free.len()))
}

/// Changes an address only if it still is as it was seen.
async fn put_fields(api: &Api, seen: &FloatingIp, change: Value) -> Result<FloatingIp, CloudError> {
    let call = FLOATING_IPS.put(&seen.id, json!({ "floatingip": change }));
    api.one(&call.if_unchanged(seen.revision_number)).await
}

/// The address as it is now, if it still bears the mark that it was seen with.
async fn reread(api: &Api, seen: &Resource) -> Result<FloatingIp, CloudError> {
    let address: FloatingIp = api.one(&FLOATING_IPS.get(&[address_of(&seen.id)])).await?;
    let token = |resource: &Resource| resource.mark.as_ref().map(|mark| mark.token);
    if token(&address.resource()) == token(seen) {
        return Ok(address);
    }
    let message = format!("{} no longer bears our mark", address.floating_ip_address);
    Err(CloudError::new(ErrorKind::Busy, message))
}

/// Attaches a claimed address, or passes one to a node's replacement.
/// Neutron would take it from any port; we do not.
pub async fn update(
    api: &Api,
    seen: &Resource,
    wanted: &Attributes,
) -> Result<Resource, CloudError> {
    let Some(server) = wanted.get(MACHINE) else { return Ok(seen.clone()) };
    let port = port_of(api, server).await?;
    let address = reread(api, seen).await?;
    let attached = match address.user() {
        None => {
            put_fields(api, &address, json!({ "port_id": port })).await.map_err(of_association)?
        }
        Some(_) if address.port_id == Some(port) => address,
        Some(user) => {
            let ip = &address.floating_ip_address;
            let message = format!("{ip} now leads to {user}, and is not taken from there");
            return Err(CloudError::new(ErrorKind::Capacity, message));
        }
    };
    Ok(attached.leading_to(server).resource())
}

/// Releases an address that we allocated. Of a claimed one, only the mark is removed.
pub async fn delete(api: &Api, seen: &Resource) -> Result<(), CloudError> {
    let address = reread(api, seen).await?;
    if address.is_claim() {
        return put_fields(api, &address, json!({ "description": "" })).await.map(drop);
    }
    if address.user().is_some_and(|user| Some(user) != seen.attached_to.as_ref()) {
        let message = format!("{} has just been attached", address.floating_ip_address);
        return Err(CloudError::new(ErrorKind::Busy, message));
    }
    api.execute(&FLOATING_IPS.delete(&[&address.id]).if_unchanged(address.revision_number)).await
}
