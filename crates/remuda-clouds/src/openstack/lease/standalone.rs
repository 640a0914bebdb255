//! Leases as `remuda lease` sees them.

use async_trait::async_trait;
use remuda_core::driver::{self, Attribute, CloudError, LeaseRequest, Leases, Part};
use remuda_core::spec::Problem;
use serde_json::Value;

use super::{ADDRESSES, HOSTS, INSTANCES, LEASES, Lease, NODES, Reservation, Terms, named};
use crate::openstack::listing::Item;
use crate::openstack::options::{LeaseOptions, Reserve};
use crate::openstack::{OpenStack, blueprint};

#[async_trait]
impl Leases for OpenStack {
    fn kind(&self) -> &'static str {
        crate::openstack::LEASE
    }

    fn part(&self, fleet: &str, request: &LeaseRequest) -> Result<Part, Problem> {
        let request = request.clone();
        let options = LeaseOptions {
            id: None,
            name: request.name,
            reserve: request.machine_type.as_ref().map(|_| Reserve::Instances),
            node_type: request.node_type,
            resource_properties: request.resource_properties.map(Value::String),
            start: request.start,
            length: request.length,
            end: request.end,
            floating_ips: request.floating_ips,
            renew: false,
        };
        options.check()?;
        let (flavor, address_pool) = (request.machine_type, request.floating_ip_pool);
        let part =
            blueprint::lease_part(fleet, &Terms { options, flavor, address_pool, names: None })?;
        Ok(part.with(NODES, Attribute::Is(request.count.to_string())))
    }

    async fn all(&self) -> Result<Vec<driver::Lease>, CloudError> {
        Ok(self.api.all(&LEASES.get(&[])).await?.iter().map(Lease::summary).collect())
    }

    async fn named(&self, word: &str) -> Result<driver::Lease, CloudError> {
        Ok(named(self.api.all(&LEASES.get(&[])).await?, word)?.summary())
    }
}

impl Lease {
    fn summary(&self) -> driver::Lease {
        let reservation = |one: &Reservation| driver::Reservation {
            id: one.id.clone(),
            kind: one.resource_type.clone(),
            count: one.count(),
            unit: one.unit(),
        };
        let mut reservations: Vec<_> = self.reservations.iter().map(reservation).collect();
        reservations.sort_by(|one, other| one.kind.cmp(&other.kind));
        let name = self.short_name().to_owned();
        driver::Lease { name, state: self.state(), reservations, resource: self.resource() }
    }
}

impl Reservation {
    fn unit(&self) -> String {
        let properties: Value = serde_json::from_str(&self.resource_properties).unwrap_or_default();
        let (noun, sort) = match self.resource_type.as_str() {
            HOSTS => ("host", properties[2].as_str().filter(|_| properties[1] == "$node_type")),
            INSTANCES => ("instance", properties["name"].as_str()),
            ADDRESSES => ("floating IP", None),
            other => (other, None),
        };
        sort.map_or_else(|| noun.to_owned(), |sort| format!("{sort} {noun}"))
    }
}
