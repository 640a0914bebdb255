//! Pods: what they show, their create, and their power.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use remuda_core::market::Money;
use remuda_core::units::Protocol;
use remuda_driver_kit::listing;
use remuda_driver_kit::prelude::*;

use super::market::MachineType;
use super::{RunPod, WORKSPACE, delivery};

/// A create may have 102,400 bytes, and the script grows by a third in it.
const LONGEST_SCRIPT: usize = 70 * 1024;
const LONGEST_NAME: usize = 191;
/// The variables with the whole mark, and with the data centre that the pod has to be in.
const MARK: &str = "REMUDA_MARK";
const PLACE: &str = "REMUDA_DATA_CENTER";
/// The script is in base64, since RunPod fills in `{{ RUNPOD_SECRET_… }}` in a variable.
const COMMAND: &str = r#"eval "$(printf %s "$REMUDA_BOOT" | base64 -d)""#;
/// How long a pod's forwarded ports are trusted, unless it starts again.
const ROUTE_LIFETIME: Duration = Duration::from_secs(60);

/// The parameters of a pod's part.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    pub gpus: MachineType,
    pub volume: Option<String>,
    pub ssh_port: u16,
    /// The fields of the create that are the same for every node.
    pub body: Value,
}

impl Launch {
    pub fn machine(&self) -> Machine {
        let devices = self.volume.iter().map(|name| (name.clone(), Device::Mounted)).collect();
        let (delivery, gpus) = (delivery(self.ssh_port), self.gpus.count);
        Machine { devices, ..container::machine("RunPod", LONGEST_SCRIPT, delivery, gpus) }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pod {
    pub id: String,
    name: String,
    status: String,
    image: Option<String>,
    env: Value,
    gpu: Value,
    ports: BTreeSet<String>,
    disk: u32,
    mounts: Value,
    data_center_id: Option<String>,
    cost: f64,
    started_at: String,
    runtime: Value,
    global_networking: Value,
}

impl Pod {
    pub fn mounts(&self, volume: &str) -> bool {
        let mut mounts = self.mounts["network"].as_array().into_iter().flatten();
        self.status != "TERMINATED" && mounts.any(|mount| mount["volumeId"] == volume)
    }

    /// Each TCP port that is forwarded, and the address that it is reached at.
    fn forwarded(&self) -> impl Iterator<Item = (ForwardedPort, &str)> {
        let ports = self.runtime["ports"].as_array().into_iter().flatten();
        ports.filter(|it| it["type"] == "tcp").filter_map(|it| {
            let number = |key: &str| u16::try_from(it[key].as_u64()?).ok();
            let (port, public_port) = (number("private")?, number("public")?);
            Some((ForwardedPort { protocol: Protocol::Tcp, port, public_port }, it["ip"].as_str()?))
        })
    }

    fn lacks_routes(&self) -> bool {
        self.status == "RUNNING"
            && self.forwarded().count() < self.ports.iter().filter(|it| it.ends_with("tcp")).count()
    }

    /// For some seconds after a start, RunPod may show the uptime and the ports of the run before.
    fn shows_former_run(&self) -> bool {
        let started = self.started_at.parse::<jiff::Timestamp>().ok();
        let age = started.map(|it| jiff::Timestamp::now().duration_since(it).as_secs());
        age.is_some_and(|age| age.abs() < 60 && self.runtime["uptime"].as_i64() > Some(age + 60))
    }

    fn status(&self) -> Status {
        match (self.status.as_str(), self.env[PLACE].as_str().zip(self.data_center_id.as_ref())) {
            ("TERMINATED", _) => Status::Gone,
            // A create's data centre is only a preference.
            (_, Some((wanted, own))) if wanted != own => {
                let message = excerpt(&format!("RunPod put the pod in {own}, and not in {wanted}"));
                Status::Failed(CloudError::new(ErrorKind::Capacity, message))
            }
            ("RUNNING", _) if !self.lacks_routes() => Status::Active,
            // A pod in error still has its /workspace, and can be started.
            ("EXITED" | "ERROR", _) => Status::Stopped,
            _ => Status::Pending,
        }
    }
}

impl Item for Pod {
    const COLLECTION: Collection = Collection::new(&["pods"], "");

    fn resource(&self) -> Resource {
        let mark = container::mark(self.env[MARK].as_str(), &self.name);
        let workspace = u32::deserialize(&self.mounts["persistent"]["size"]).unwrap_or_default();
        let gpus = self.gpu["id"].as_str().zip(self.gpu["count"].as_u64());
        let failure = || CloudError::new(ErrorKind::Unknown, "RunPod cannot run its container");
        let pod = Resource {
            ended_by: (self.status == "ERROR").then(failure),
            machine_type: gpus.map(|(id, count)| excerpt(&format!("{id}:{count}"))),
            price: Money::from_dollars(self.cost).filter(|price| *price > Money::ZERO),
            size: Some(self.disk.saturating_add(workspace)).filter(|gb| *gb > 0),
            image: self.image.as_deref().map(excerpt),
            zone: self.data_center_id.as_deref().map(excerpt),
            public_ip: self.forwarded().next().map(|(_, address)| address.to_owned()),
            private_ip: self.global_networking["ip"].as_str().map(str::to_owned),
            forwarded_ports: self.forwarded().map(|(port, _)| port).collect(),
            ..Resource::new(&self.id, mark, self.status())
        };
        pod.with_attribute(container::PORTS, Vec::from_iter(self.ports.clone()).join(","))
    }
}

/// A listing has no forwarded ports, and a call for each pod each time would use up the account's.
async fn with_routes(RunPod { api, routes, .. }: &RunPod, listed: Pod) -> Result<[Resource; 1]> {
    if !listed.lacks_routes() {
        routes.forget(&listed.id);
        return Ok([listed.resource()]);
    }
    if let Some(pod) = routes.get(&listed.id).filter(|it| it.started_at == listed.started_at) {
        return Ok([Pod { runtime: pod.runtime, ..listed }.resource()]);
    }
    let pod = api.find::<Pod>(&listed.id).await?.filter(|it| !it.shows_former_run());
    let pod = pod.unwrap_or(listed);
    if pod.status() == Status::Active {
        routes.put(pod.id.clone(), pod.clone(), ROUTE_LIFETIME);
    }
    Ok([pod.resource()])
}

#[async_trait]
impl ItemHandler<RunPod> for Pod {
    async fn list(cloud: &RunPod, query: &ListQuery) -> Result<Vec<Resource>> {
        let mut pods = cloud.api.in_region::<Pod>(&query.expected).await?;
        let covers = listing::coverage(query);
        pods.retain(|pod| covers(&pod.id, pod.resource().mark.as_ref()));
        listing::existing(pods.into_iter().map(|pod| with_routes(cloud, pod)).collect()).await
    }

    async fn create(cloud: &RunPod, request: &Create) -> Result<Vec<Resource>> {
        let launch: Launch = request.part.params()?;
        let script = user_data_text(request, &launch.machine(), cloud.api.environment())?;
        let (mut body, encoded) = (launch.body, BASE64_STANDARD.encode(&script));
        body["name"] = json!(container::name(request, &launch.name, LONGEST_NAME));
        container::image(request).into_iter().for_each(|image| body["image"] = json!(image));
        // In this form `args` replaces the image's entrypoint, where plain words would go to it.
        let command = json!({ "entrypoint": ["/bin/sh", "-c"], "cmd": [COMMAND] });
        body["args"] = json!(command.to_string());
        body["env"] = json!({ "REMUDA_BOOT": encoded, MARK: one_tag::write(&request.mark) });
        let mut place = cloud.region.as_ref();
        if let Some(name) = &launch.volume {
            let volume = request.input(&Part::name_of_volume(name))?;
            body["mounts"] = json!({ "network": [{ "volumeId": volume.id, "path": WORKSPACE }] });
            place = volume.zone.as_ref().or(place);
        }
        if let Some(place) = place {
            (body["dataCenterIds"], body["env"][PLACE]) = (json!([place]), json!(place));
        }
        let made = cloud.api.create_many::<Pod>(body, &[&encoded, &script]).await;
        Ok(made.map_err(as_capacity)?.iter().map(Pod::resource).collect())
    }

    /// RunPod can change ports only by wiping the container.
    async fn update(_: &RunPod, _: &Resource, _: &Changes) -> Result<Resource> {
        Err(container::fixed_ports("RunPod"))
    }
}

/// No code tells a lack of stock from a broken rule, and the blueprint has checked the known rules.
fn as_capacity(error: CloudError) -> CloudError {
    match error.message.ends_with("(400)") {
        true => recast(ErrorKind::Invalid, ErrorKind::Capacity)(error),
        false => error,
    }
}

#[async_trait]
impl PowerControl for RunPod {
    async fn set_power(&self, pod: &Resource, power: Power) -> Result<()> {
        let action = if power == Power::On { "start" } else { "stop" };
        match self.api.act::<Pod>(&pod.id, "action", json!({ "action": action })).await {
            // RunPod also refuses what is so already.
            Err(error) if error.kind == ErrorKind::Busy => {
                let is_off = self.api.show::<Pod>(&pod.id).await?.status() == Status::Stopped;
                (is_off == (power == Power::Off)).then_some(()).ok_or(error)
            }
            // A stopped pod stays on its host, whose GPUs others may have taken.
            result if power == Power::On => result.map_err(as_capacity),
            result => result,
        }
    }
}
