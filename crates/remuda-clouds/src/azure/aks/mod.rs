//! `azure-aks`: an agent pool of one machine for each node, in a cluster that the user lends.

mod blueprint;
mod market;
mod options;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use remuda_core::driver::{
    Blueprint, BlueprintRequest, Capabilities, Changes, CloudError, CloudKind, Create, Driver,
    ErrorKind, Extensions, Feature, ListQuery, Resource, ResourceKind, Review, Status, TakeOver,
    Unmarked,
};
use remuda_core::spec::{Cloud, Problem};
use remuda_core::{Choices, Environment, Mark};
use remuda_driver_kit::labels;
use schemars::JsonSchema;
use serde_json::json;

use self::blueprint::{AgentPool, Name};
use self::options::{CloudOptions, PlacementOptions};
use super::arm::{Arm, Call};
use super::item::Item;
use super::market::Skus;
use super::permissions::{self, Grants};
use super::types::CLUSTERS;
use super::{Attributes, MACHINE, SETTLE, busy, client, error, invalid, put_kind, tags};

pub const KIND: CloudKind = CloudKind {
    name: "azure-aks",
    cloud_schema: CloudOptions::json_schema,
    placement_schema: PlacementOptions::json_schema,
    permission: |_, _| None,
    onboarding: None,
    open,
};

const AGENT_POOL: &str = "agent-pool";
const VERSION: &str = CLUSTERS.version;
const NAME_LENGTH: usize = 12;
const READ_ONLY: [&str; 5] =
    ["provisioningState", "eTag", "status", "nodeImageVersion", "currentOrchestratorVersion"];

static CAPABILITIES: Capabilities = Capabilities {
    kinds: &[ResourceKind { machine: true, ..put_kind(AGENT_POOL) }],
    settle: SETTLE,
    poll: Duration::from_secs(5),
    billed: true,
    ssh_key: false,
    features: &[Feature::Spot, Feature::Labels],
};

struct Cluster {
    arm: Arm,
    group: String,
    name: String,
    skus: Skus,
}

fn open(cloud: &Cloud, environment: &Environment) -> Result<Arc<dyn Driver>, Problem> {
    let CloudOptions { resource_group, cluster, identity } = CloudOptions::read(&cloud.options)?;
    let arm = Arm::new(KIND.name, cloud, &identity, environment)?;
    Ok(Arc::new(Cluster { arm, group: resource_group, name: cluster, skus: Skus::default() }))
}

impl Cluster {
    async fn id(&self) -> Result<String, CloudError> {
        Ok(CLUSTERS.id(&self.arm.group_id(&self.group).await?, &self.name))
    }

    async fn cluster(&self) -> Result<Item, CloudError> {
        let id = self.id().await?;
        let missing = || {
            invalid(format!("Azure has no {id}"))
                .hint("set `resource_group` and `cluster` to a pair that `az aks list` shows")
        };
        self.arm.look_up(&id, VERSION).await?.ok_or_else(missing)
    }

    async fn pools(&self) -> Result<Vec<Item>, CloudError> {
        self.arm.all(&Call::get(&format!("{}/agentPools", self.id().await?), VERSION)).await
    }

    async fn pool_id(&self, name: &str) -> Result<String, CloudError> {
        Ok(format!("{}/agentPools/{name}", self.id().await?))
    }

    /// An agent pool has no PATCH, so it is put back whole with other tags.
    async fn retag(&self, pool: &Item, tags: Attributes) -> Result<Resource, CloudError> {
        let mut properties = pool.json["properties"].as_object().cloned().unwrap_or_default();
        properties.retain(|name, _| !READ_ONLY.contains(&name.as_str()));
        properties.insert("tags".to_owned(), json!(tags));
        let call = Call::put(&pool.id, VERSION, json!({ "properties": properties }));
        Ok(resource(&self.arm.write(call.only_if_still(pool)).await?))
    }
}

#[async_trait]
impl Driver for Cluster {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn blueprint(&self, request: &BlueprintRequest<'_>) -> Result<Blueprint, Problem> {
        blueprint::build(request)
    }

    fn choices(&self) -> Choices {
        self.arm.sign_in.choices()
    }

    /// Makes no call to the cluster, so that `down` succeeds after the cluster itself was deleted.
    async fn account(&self) -> Result<String, CloudError> {
        self.arm.account(&format!("{}/{}", self.group, self.name)).await
    }

    async fn list(&self, _kind: &str, query: &ListQuery) -> Result<Vec<Resource>, CloudError> {
        Ok(client::covered(&self.arm, self.pools().await?, VERSION, query, Item::mark)
            .await?
            .iter()
            .map(resource)
            .collect())
    }

    async fn create(&self, request: &Create) -> Result<Vec<Resource>, CloudError> {
        let AgentPool { name, mut body, .. } = request.part.params()?;
        body["properties"]["tags"] = json!(tags::at_create(KIND.name, request));
        if let Some(zone) = &request.zone
            && body["properties"].get("availabilityZones").is_none()
        {
            body["properties"]["availabilityZones"] = json!([zone]);
        }
        let id = match name {
            Name::Start(prefix) => {
                let name = format!("{prefix}{}", request.mark.token);
                self.pool_id(&format!("{name:.NAME_LENGTH$}")).await?
            }
            // With no token in the name, a pool that has it need not be from this request.
            Name::Whole(name) => {
                let id = self.pool_id(&name).await?;
                match self.arm.look_up(&id, VERSION).await? {
                    None => id,
                    Some(pool) if pool.mark().is_some_and(|it| it.token == request.mark.token) => {
                        return Ok(vec![resource(&pool)]);
                    }
                    Some(pool) => return Err(name_taken(&pool)),
                }
            }
        };
        match self.arm.write(Call::put(&id, VERSION, body).only_if_absent()).await {
            Ok(made) => Ok(vec![resource(&made)]),
            Err(failure) if failure.error.kind == ErrorKind::NotFound => {
                Err(invalid(failure.error.message))
            }
            Err(failure) => Err(failure.error),
        }
    }

    async fn update(
        &self,
        _kind: &str,
        pool: &Resource,
        changes: &Changes,
    ) -> Result<Resource, CloudError> {
        let now = self.arm.reread(&pool.id, VERSION).await?;
        self.retag(&now, tags::changed(&now, &changes.attributes)).await
    }

    async fn delete(&self, _kind: &str, pools: &[Resource]) -> Result<(), CloudError> {
        for pool in pools {
            self.arm.delete(&pool.id, VERSION).await?;
        }
        Ok(())
    }

    fn extensions(&self) -> Extensions<'_> {
        Extensions {
            take_over: Some(self),
            proxy: Some(&self.arm),
            market: Some(self),
            review: Some(self),
            ..Extensions::default()
        }
    }
}

#[async_trait]
impl TakeOver for Cluster {
    async fn take_over(
        &self,
        name: &str,
        labels: &Attributes,
        mark: &Mark,
    ) -> Result<Option<Resource>, CloudError> {
        let Some(pool) = self.arm.look_up(&self.pool_id(name).await?, VERSION).await? else {
            // A cluster that is not there would pass for one without the pool.
            return self.cluster().await.map(|_| None);
        };
        let has = |(key, value): (&String, &String)| {
            pool.json["properties"]["nodeLabels"][key] == **value
        };
        match pool.mark() {
            Some(own) if (own.owner, &own.fleet) == (mark.owner, &mark.fleet) => {
                Ok(Some(resource(&pool)))
            }
            Some(other) if other.owner != mark.owner => Ok(None),
            _ if !labels.is_empty() && labels.iter().all(has) => {
                let mut tags = tags::changed(&pool, &Attributes::new());
                tags.extend(mark.to_tags());
                tags.insert(tags::KIND.to_owned(), KIND.name.to_owned());
                self.retag(&pool, tags).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn unmarked(&self) -> Result<Vec<Unmarked>, CloudError> {
        let Self { group, name: cluster, .. } = self;
        let describe = |pool: &Item| {
            let (name, labels) = (pool.name(), &pool.json["properties"]["nodeLabels"]);
            Unmarked {
                name: name.to_owned(),
                labels: serde_json::from_value(labels.clone()).unwrap_or_default(),
                removal: format!(
                    "az aks nodepool delete --resource-group '{group}' --cluster-name '{cluster}' --name {name}"
                ),
            }
        };
        let mut pools = self.pools().await?;
        pools.retain(|pool| pool.mark().is_none() && pool.status() != Status::Deleting);
        pools.retain(|pool| pool.name().chars().all(|c| c.is_ascii_alphanumeric()));
        Ok(pools.iter().map(describe).collect())
    }
}

#[async_trait]
impl Review for Cluster {
    async fn review(&self, blueprint: &Blueprint) -> Vec<String> {
        let cluster = match self.cluster().await {
            Ok(cluster) => cluster,
            Err(error) => return vec![error.message],
        };
        let id = &cluster.id;
        let mut warnings = Vec::from_iter(is_stopped(&cluster).then(|| format!("{id} is stopped")));
        let actions = permissions::to_manage(&[&format!("{}/agentPools", CLUSTERS.name)]);
        warnings.extend(Grants::at(&self.arm, id).await.and_then(|grants| grants.lack(&actions)));
        if let Some(Ok(pool)) = blueprint.part(MACHINE).map(|part| part.params::<AgentPool>()) {
            warnings.extend(pool.demand.review(&self.arm, &self.skus, &region_of(&cluster)).await);
        }
        warnings
    }
}

fn region_of(cluster: &Item) -> String {
    let mut region = cluster.text("/location").unwrap_or_default().to_lowercase();
    region.retain(|c| c.is_ascii_alphanumeric());
    region
}

fn name_taken(pool: &Item) -> CloudError {
    let message = format!("the cluster already has an agent pool named `{}`", pool.name());
    if pool.status() == Status::Deleting { busy(message) } else { invalid(message) }
}

fn is_stopped(item: &Item) -> bool {
    item.text("/properties/powerState/code")
        .is_some_and(|code| code.eq_ignore_ascii_case("Stopped"))
}

fn resource(pool: &Item) -> Resource {
    let cause = pool.json.pointer("/properties/status/provisioningError");
    // An evicted spot machine leaves its pool behind, empty. That node is lost, not stopped.
    let is_empty = pool.json["properties"]["count"] == 0;
    let is_spot = pool.text("/properties/scaleSetPriority") == Some("Spot");
    let status = match pool.status() {
        Status::Active if is_stopped(pool) => Status::Stopped,
        Status::Active if is_empty && is_spot => Status::Deleting,
        Status::Active if is_empty => Status::Stopped,
        Status::Failed(bare) => Status::Failed(cause.and_then(error::of_resource).unwrap_or(bare)),
        status => status,
    };
    Resource {
        machine_type: pool.text("/properties/vmSize").map(str::to_owned),
        image: pool.text("/properties/nodeImageVersion").map(str::to_owned),
        attributes: labels::attributes(pool.tags()),
        status,
        ..pool.resource()
    }
}
