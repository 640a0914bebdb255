//! Instances. Their rows hold the node's script and variables, so no message quotes one.

use std::collections::BTreeSet;

use remuda_core::market::Money;
use remuda_core::units::Protocol;
use remuda_driver_kit::listing;
use remuda_driver_kit::prelude::*;

use super::class::Class;
use super::notes::Note;
use super::{LOGIN, Vast, api, launch, search};

/// What the name of a variable starts with, if it stands for an open port.
pub const PORT_FLAG: &str = "-p ";
pub const MARK_VARIABLE: &str = "REMUDA_VAST_MARK";
pub const CLASS_VARIABLE: &str = "REMUDA_VAST_CLASS";

/// How many instances one listing finds gone, so that it ends within the time that a call has.
const MOST_CONFIRMED: usize = 12;
const NO_IMAGE: &[&str] = &["manifest unknown", "pull access denied", "not found: manifest"];

pub fn never_started() -> CloudError {
    CloudError::new(ErrorKind::Capacity, "its host has not started it")
}

/// An instance's row. A field of an unexpected type reads as absent, so that it fails no listing.
struct Instance<'a>(&'a Value);

impl Instance<'_> {
    fn text(&self, field: &str) -> &str {
        self.0[field].as_str().unwrap_or_default().trim()
    }

    fn price(&self, field: &str) -> Option<Money> {
        Money::from_dollars(self.0[field].as_f64()?).filter(|price| *price > Money::ZERO)
    }

    fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.0["extra_env"].as_array().into_iter().flatten();
        pairs.filter_map(|pair| pair[0].as_str().zip(pair[1].as_str()))
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    fn forwarded_ports(&self) -> Vec<ForwardedPort> {
        let read = |(inner, outer): (&String, &Value)| {
            let (port, protocol) = inner.split_once('/')?;
            Some(ForwardedPort {
                protocol: if protocol == "udp" { Protocol::Udp } else { Protocol::Tcp },
                port: port.parse().ok()?,
                public_port: outer[0]["HostPort"].as_str()?.parse().ok()?,
            })
        };
        self.0["ports"].as_object().into_iter().flatten().filter_map(read).collect()
    }

    fn resource(&self, id: &str) -> Resource {
        let mark = container::mark(self.variable(MARK_VARIABLE), self.text("label"));
        let class = self.variable(CLASS_VARIABLE).and_then(Class::parse);
        let size = self.0["disk_space"].as_f64().map(|gib| gib.round() as u32).filter(|it| *it > 0);
        let disk = self.0["storage_cost"].as_f64().zip(size);
        let mut resource = Resource {
            machine_type: class.map(|class| class.to_string()),
            image: self.0["image_uuid"].as_str().map(excerpt),
            price: self.price("dph_base"),
            size,
            disk_price: disk.and_then(|(cost, gib)| search::disk_price(cost, gib)),
            forwarded_ports: self.forwarded_ports(),
            login: Some(LOGIN.to_owned()),
            ..Resource::new(id, mark, Status::Pending)
        };
        // Port 22 of the address itself is the host's own SSH server.
        if resource.public_port(Protocol::Tcp, 22).is_some() {
            resource.public_ip = parse_address(self.text("public_ipaddr"));
        }
        self.read_state(&mut resource);
        let ports = self.variables().filter_map(|(name, _)| name.strip_prefix(PORT_FLAG));
        let ports = Vec::from_iter(ports.filter(|it| *it != "22:22").collect::<BTreeSet<_>>());
        resource.with_attribute(container::PORTS, ports.join(" "))
    }

    /// `actual_status` is the container's state, `cur_state` says whether the rental holds its GPUs,
    /// and `intended_status` is what was asked for. The host writes `status_msg`.
    fn read_state(&self, machine: &mut Resource) {
        let (actual, said) = (self.text("actual_status"), self.text("status_msg"));
        let holds_gpus = self.text("cur_state") != "stopped";
        let is_stop_wanted = self.text("intended_status") == "stopped";
        let is_waiting = matches!(actual, "exited" | "stopped") && !holds_gpus;
        let failed = |kind, why| Status::Failed(CloudError::new(kind, why));
        machine.status = match actual {
            _ if is_stop_wanted && (holds_gpus || actual == "running") => Status::Stopping,
            _ if (is_stop_wanted || is_waiting) && self.is_outbid() => {
                machine.is_preempted = true;
                machine.ended_by = Some(CloudError::new(ErrorKind::Capacity, "it was outbid"));
                Status::Stopped
            }
            _ if is_stop_wanted => {
                machine.ended_by = actual.is_empty().then(never_started);
                Status::Stopped
            }
            "running" if machine.public_ip.is_some() => Status::Active,
            _ if is_waiting => {
                let why = "its GPUs are rented to another, and Vast.ai will start it once they are \
                           free, unless `remuda stop` cancels that";
                machine.ended_by = Some(CloudError::new(ErrorKind::Capacity, why));
                machine.is_start_queued = true;
                Status::Stopped
            }
            // A start that is under way looks the same, so this is no failure.
            "exited" | "stopped" | "frozen" => {
                let why = "its container does not run; `vastai logs` may show why";
                machine.ended_by = Some(CloudError::new(ErrorKind::Unknown, why));
                machine.is_billed_stopped = true;
                Status::Stopped
            }
            "offline" | "unknown" => failed(ErrorKind::Capacity, "its host is out of contact"),
            "created" if says(said, &["oci runtime create failed"]) => {
                failed(ErrorKind::Capacity, "its host cannot create the container")
            }
            "created" | "loading" if says(said, NO_IMAGE) => failed(
                ErrorKind::Invalid,
                "its host cannot pull the image; check `container.image` and `container.registry`",
            ),
            _ => Status::Pending,
        };
        if machine.status == Status::Stopped && self.has_expired() {
            let why = "its host's offer has ended, and Vast.ai may erase it 48 hours after that; \
                       `vastai copy` saves its files";
            machine.ended_by = Some(CloudError::new(ErrorKind::Capacity, why));
        }
    }

    fn is_outbid(&self) -> bool {
        let (least, bid) = (self.price("min_bid"), self.price("dph_base"));
        self.0["is_bid"] == true && bid.is_some() && least > bid
    }

    fn has_expired(&self) -> bool {
        let now = jiff::Timestamp::now().as_second() as f64;
        self.0["end_date"].as_f64().is_some_and(|end| 0.0 < end && end <= now)
    }
}

pub struct Instances;

#[async_trait]
impl Handler<Vast> for Instances {
    async fn list(&self, cloud: &Vast, query: &ListQuery) -> Result<Vec<Resource>> {
        let by_id = [("order_by", r#"[{"col":"id","dir":"asc"}]"#)];
        let listed = cloud.api.listing(&["v1", "instances"], &[&by_id], "instances", "id").await?;
        let mut rows = listed.items;
        let ids: BTreeSet<_> = rows.iter().map(|(id, _)| id.clone()).collect();
        let is_open = |id: &&String| {
            !ids.contains(*id) && !cloud.notes.has(&Note::GoneInstance((*id).clone()))
        };
        let absent: Vec<_> = query.expected.iter().filter(is_open).collect();
        let mut gone = 0;
        for id in absent {
            if gone == MOST_CONFIRMED {
                let why = "Vast.ai confirms only one deleted instance at a time";
                return Err(CloudError::new(ErrorKind::Throttled(None), why));
            }
            match find(cloud, id).await? {
                Some(row) => rows.push((id.clone(), row)),
                None => gone += 1,
            }
        }
        let resources = rows.iter().map(|(id, row)| {
            let resource = Instance(row).resource(id);
            if matches!(&resource.status, Status::Failed(why) if why.kind == ErrorKind::Capacity) {
                row["machine_id"]
                    .as_u64()
                    .into_iter()
                    .for_each(|it| cloud.notes.add(Note::BrokenHost(it)));
            }
            resource
        });
        Ok(listing::covered(resources, query))
    }

    async fn create(&self, cloud: &Vast, request: &Create) -> Result<Vec<Resource>> {
        Ok(vec![launch::run(cloud, request).await?])
    }

    async fn update(&self, _cloud: &Vast, _instance: &Resource, _to: &Changes) -> Result<Resource> {
        Err(container::fixed_ports("Vast.ai"))
    }

    async fn delete(&self, cloud: &Vast, instance: &Resource) -> Result<()> {
        let path = ["v0", "instances", &instance.id];
        api::call(&cloud.api, Call::new(Method::DELETE, &path)).await.map(drop)
    }
}

/// Asks for an instance that the listing lacks. Vast.ai wants seconds between these calls, so each
/// answer of "gone" is noted: a repeated listing then gets further.
async fn find(cloud: &Vast, id: &str) -> Result<Option<Value>> {
    let (gone, path) = (Note::GoneInstance(id.to_owned()), ["v0", "instances", id]);
    let reply = listing::patiently(|| api::call(&cloud.api, Call::new(Method::GET, &path))).await;
    match listing::if_found(reply)?.as_ref().map(|reply| reply.get("instances")) {
        None | Some(Some(Value::Null)) => cloud.notes.add(gone),
        Some(Some(row)) if row["id"].is_u64() => return Ok(Some(row.clone())),
        _ => return Err(cloud.api.unreadable("instances")),
    }
    Ok(None)
}

#[async_trait]
impl PowerControl for Vast {
    async fn set_power(&self, instance: &Resource, power: Power) -> Result<()> {
        let state = if power == Power::On { "running" } else { "stopped" };
        let (path, body) = (["v0", "instances", &instance.id], json!({ "state": state }));
        let call = Call { body: body.to_string(), ..Call::new(Method::PUT, &path) };
        api::call(&self.api, call).await.map(drop).map_err(|error| match error.kind {
            ErrorKind::Capacity => error.hint(
                "Vast.ai will start it once its GPUs are free, unless `remuda stop` cancels that",
            ),
            _ => error,
        })
    }
}
