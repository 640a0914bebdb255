//! The kind `ssh`: hosts that the user lends. A node is an exclusive claim on one, and a folder.

mod claim;
mod hosts;
mod listing;
mod market;
mod options;
mod report;

use remuda_driver_kit::prelude::*;

use self::hosts::Hosts;
use self::options::{CloudKeys, PlacementKeys};

pub const KIND: CloudKind = CloudKind {
    name: "ssh",
    cloud_schema: CloudKeys::json_schema,
    placement_schema: PlacementKeys::json_schema,
    permission: |_, _| Some(Permission::Ssh.because_of("cloud")),
    onboarding: None,
    open,
};

const NODE: &str = "node";

struct Lent {
    keys: CloudKeys,
    hosts: Hosts,
    environment: Environment,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let keys = CloudKeys::of(cloud)?;
    let hosts = Hosts::new(environment, keys.dir());
    Ok(Lent { keys, hosts, environment: environment.clone() }.into_driver())
}

fn machine() -> Machine {
    Machine { delivery: Delivery::Lent, ..Machine::new("a lent host", 16 << 20) }
}

#[async_trait]
impl Provider for Lent {
    const CAPABILITIES: &Capabilities = &Capabilities {
        kinds: &[ResourceKind { machine: true, ..ResourceKind::new(NODE) }],
        settle: Duration::from_secs(30),
        poll: Duration::from_secs(1),
        billed: false,
        ssh_key: false,
        features: &[Feature::Steps],
    };
    const HANDLERS: Handlers<Self> = &[(NODE, &Nodes)];

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        options::check(request)?;
        remuda_bootstrap::check(request, &machine(), &self.environment)?;
        let mut part = Part::new("machine", NODE, &request.placement.machine_type);
        part.stopping = Stopping::Impossible("Remuda does not power off a lent host");
        part.description = Some(machine());
        Ok([part].into_iter().collect())
    }

    /// No name may depend on `hosts`, which can change while nodes exist.
    async fn account(&self) -> Result<String> {
        let tools = self.hosts.ssh.check_tools(&Default::default());
        tools.map_err(|problem| invalid(problem.message))?;
        Ok(KIND.name.to_owned())
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            access: Some(&self.hosts.ssh),
            market: Some(self),
            review: Some(self),
            ..Extensions::default()
        }
    }
}

struct Nodes;

#[async_trait]
impl Handler<Lent> for Nodes {
    async fn list(&self, cloud: &Lent, query: &ListQuery) -> Result<Vec<Resource>> {
        listing::list(cloud, query).await
    }

    async fn create(&self, cloud: &Lent, request: &Create) -> Result<Vec<Resource>> {
        Ok(vec![claim::claim(cloud, request).await?])
    }

    async fn delete(&self, cloud: &Lent, resource: &Resource) -> Result<()> {
        claim::release(cloud, resource).await
    }
}
