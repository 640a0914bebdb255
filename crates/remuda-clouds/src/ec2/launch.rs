//! RunInstances: one call for a batch of nodes.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use remuda_bootstrap::{Device, LaunchIndex, Machine};
use remuda_core::driver::{CloudError, Concern, Create, ErrorKind, Part, Resource, Timer};
use remuda_core::market::Fabric;
use remuda_core::spec::GpuDriver;
use remuda_core::{Environment, Mark, Owner, Token};
use serde::{Deserialize, Serialize};

use super::api::Api;
use super::call::Call;
use super::cards::Interface;
use super::error::Failure;
use super::image::{self, Image};
use super::instance::Reservation;
use super::lookup::Lookups;
use super::performance::Performance;
use super::reservation::{self, Reserved, Target};
use super::review::Demand;
use super::zone::{self, Site};
use super::{Attributes, client_token, fabric, hints, invalid, labels, mappings, quota, timer};

const LONGEST_USER_DATA: usize = 16 * 1024;

/// The parameters of the machine's part.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    pub instance_type: String,
    pub image: Option<String>,
    pub spot: bool,
    pub zone: Option<String>,
    pub subnet: Option<String>,
    pub public_ip: bool,
    pub root_gib: Option<u32>,
    pub performance: Performance,
    pub fabric: Option<Fabric>,
    pub reservation: Option<Target>,
    /// The device and the size of each volume that is not kept.
    pub volumes: Vec<(String, u32)>,
    /// The device of every volume, by the volume's name.
    pub devices: Attributes,
    pub borrowed_key: Option<String>,
    pub borrowed_groups: Vec<String>,
    /// The names of the parts that stand for our own key pair and groups.
    pub key_part: Option<String>,
    pub group_parts: Vec<String>,
    pub fabric_group_part: Option<String>,
    pub placement_group_part: Option<String>,
    pub extra: Attributes,
    pub demand: Demand,
}

impl Launch {
    pub fn machine(&self) -> Machine {
        let device = |(name, device): (&String, &String)| {
            (name.clone(), Device::Named(&remuda_bootstrap::EBS, device.clone()))
        };
        Machine {
            gzip: true,
            gpus: (!super::types::may_have_gpus(&self.instance_type)).then_some(0),
            launch_index: LaunchIndex::Query("ds.meta_data.ami_launch_index"),
            devices: self.devices.iter().map(device).collect(),
            notice: self.spot.then_some(remuda_bootstrap::EC2_NOTICE),
            moved_end: Some(remuda_bootstrap::EC2_END),
            scratch_model: super::types::has_instance_store(&self.instance_type)
                .then_some("Amazon EC2 NVMe Instance Storage"),
            provider_id: Some("aws:///{zone}/{id}".to_owned()),
            fabric: self.fabric,
            ..Machine::new("EC2", LONGEST_USER_DATA)
        }
    }

    /// Such an instance gets no automatic public address.
    pub fn has_several_interfaces(&self) -> bool {
        self.fabric.is_some_and(|fabric| fabric.cards > 1)
            || self.extra.keys().any(|name| name.starts_with("NetworkInterface.2."))
    }
}

/// What a launch has to look up.
struct Resolved {
    image: Image,
    reserved: Option<Reserved>,
    /// The interfaces that the fabric needs. Empty without one.
    interfaces: Vec<Interface>,
}

async fn resolve(
    api: &Api,
    lookups: &Lookups,
    launch: &Launch,
    driver: GpuDriver,
) -> Result<Resolved, CloudError> {
    let name = &launch.instance_type;
    let default_image = image::default_for(lookups.nvidia_cards(api, name).await?.as_ref(), driver);
    let image = lookups.image(api, launch.image.as_deref().unwrap_or(default_image), name).await?;
    let reserved = match &launch.reservation {
        Some(target) => Some(reservation::usable(api, target, name).await?),
        None => None,
    };
    let mut interfaces = Vec::new();
    if let Some(fabric) = launch.fabric {
        let efa = lookups.instance_type(api, name).await?.efa;
        let other = || invalid(format!("{name} does not have {} EFA cards", fabric.cards));
        let efa = efa.filter(|efa| efa.fabric.cards == fabric.cards);
        interfaces = efa.ok_or_else(|| other().about(Concern::Fabric))?.interfaces;
    }
    Ok(Resolved { image, reserved, interfaces })
}

pub async fn run(
    api: &Api,
    lookups: &Lookups,
    environment: &Environment,
    request: &Create,
) -> Result<Vec<Resource>, CloudError> {
    let launch: Launch = request.part.params()?;
    let cards = lookups.nvidia_cards(api, &launch.instance_type).await?;
    let mut machine = launch.machine();
    machine.gpus = cards.as_ref().map(|cards| cards.count).or(machine.gpus);
    let mut tags = labels::tags_at_create(&launch.name, &request.attributes);
    let mut armed = timer::at_launch(request, &launch, &tags);
    let render = |end| remuda_bootstrap::user_data_with_timer(request, &machine, end, environment);
    let user_data = match render(armed.map(|(_, end)| end.unwrap_or(Resource::NEVER))) {
        // Only a `ttl` has the pool's check leave room for the timer.
        Err(_) if request.mark.expires.is_none() && armed.take().is_some() => render(None)?,
        user_data => user_data?,
    };
    let (timer, end) = (armed.map(|(timer, _)| timer), armed.and_then(|(_, end)| end));
    let mark = Mark { expires: end.or(request.mark.expires), ..request.mark.clone() };
    let request = &Create { mark, ..request.clone() };
    let resolved = resolve(api, lookups, &launch, request.boot.gpu_driver).await?;
    tags.extend(timer.map(|_| (timer::TAG.to_owned(), timer::POWERS_OFF.to_owned())));
    let reads_tags = timer == Some(Timer::Movable) && end.is_some();

    let mut reply = Err(invalid("there is no zone to launch in"));
    for site in zone::sites(api, lookups, &launch, request, resolved.reserved.as_ref()).await? {
        let call = call(&launch, request, &resolved, &site, &tags, reads_tags)?;
        let sent = api
            .invoke::<Reservation>(&call.set("UserData", BASE64_STANDARD.encode(&user_data)))
            .await;
        reply = sent.map_err(|failure| classify_failure(failure, &launch, request));
        if !reply.as_ref().is_err_and(|error| error.kind == ErrorKind::Capacity) {
            break;
        }
    }
    let reservation = reply?;
    // The reply need not show the tags yet.
    let initial =
        remuda_driver_kit::labels::attributes(tags.iter().map(|(k, v)| (k.as_str(), v.as_str())));
    let complete = |mut instance: Resource| {
        instance.attributes.extend(initial.clone());
        Resource {
            mark: Some(request.mark.clone()),
            ends_at: end,
            timer,
            fabric: launch.fabric,
            ..instance
        }
    };
    let instances: Vec<_> = reservation.resources().map(complete).collect();
    if instances.is_empty() {
        return Err(CloudError::new(ErrorKind::Unknown, "RunInstances: the reply has no instance"));
    }
    Ok(instances)
}

/// Asks whether EC2 would allow a launch, without the parts of ours that do not exist yet.
pub async fn dry_run(
    api: &Api,
    lookups: &Lookups,
    part: &Arc<Part>,
    launch: &Launch,
) -> Result<(), CloudError> {
    let launch = &Launch {
        key_part: None,
        group_parts: Vec::new(),
        fabric: None,
        fabric_group_part: None,
        placement_group_part: None,
        ..launch.clone()
    };
    let request = &Create {
        part: Arc::clone(part),
        mark: Mark::new(Owner::from_bits(0), &launch.demand.fleet, Token::from_bits(0)),
        count: 1,
        whole: false,
        zone: None,
        preferred_zone: None,
        inputs: Default::default(),
        attributes: Attributes::new(),
        end: None,
        price: None,
        boot: Arc::default(),
        public_key: None,
    };
    let resolved = resolve(api, lookups, launch, GpuDriver::Auto).await?;
    let tags = labels::tags_at_create(&launch.name, &launch.demand.labels);
    for site in zone::sites(api, lookups, launch, request, resolved.reserved.as_ref()).await? {
        let tried = api.dry_run(call(launch, request, &resolved, &site, &tags, false)?).await;
        tried.map_err(|failure| classify_failure(failure, launch, request))?;
    }
    Ok(())
}

/// All of the call but its user data.
fn call(
    launch: &Launch,
    request: &Create,
    Resolved { image, reserved, interfaces }: &Resolved,
    site: &Site,
    tags: &Attributes,
    reads_tags: bool,
) -> Result<Call, CloudError> {
    let id_of = |part: &String| request.input(part).map(|input| &input.id);
    let own_key = launch.key_part.as_ref().map(id_of).transpose()?;
    let own_groups = launch.group_parts.iter().map(id_of).collect::<Result<Vec<_>, _>>()?;
    let fabric_group = launch.fabric_group_part.as_ref().map(id_of).transpose()?;
    let groups = own_groups.into_iter().chain(fabric_group).chain(&launch.borrowed_groups);
    let placement_group = launch.placement_group_part.as_ref().map(id_of).transpose()?;
    // With several interfaces, EC2 refuses a request for an address.
    let public_ip = Some(launch.public_ip).filter(|it| !(*it && launch.has_several_interfaces()));

    let mut call = Call::new("RunInstances")
        .set("ClientToken", client_token(request))
        .set("MinCount", if request.whole { request.count } else { 1 })
        .set("MaxCount", request.count)
        .set("InstanceType", &launch.instance_type)
        .set("ImageId", &image.id)
        .set("MetadataOptions.HttpTokens", "required")
        // An account can have it on by default, and EC2 then refuses many tag names.
        .set(timer::TAGS_PARAMETER, if reads_tags { "enabled" } else { "disabled" })
        .set_some("KeyName", own_key.or(launch.borrowed_key.as_ref()))
        .set_some("Placement.AvailabilityZone", site.zone.as_ref())
        .set_some("Placement.GroupName", placement_group)
        .set("NetworkInterface.1.DeviceIndex", 0)
        .set("NetworkInterface.1.DeleteOnTermination", true)
        .set_some("NetworkInterface.1.AssociatePublicIpAddress", public_ip)
        .set_some("NetworkInterface.1.SubnetId", site.subnet.as_ref())
        .list("NetworkInterface.1.SecurityGroupId", groups);
    for (number, interface) in (1..).zip(interfaces) {
        let field = |name| format!("NetworkInterface.{number}.{name}");
        call = call
            .set(field("NetworkCardIndex"), interface.card)
            .set(field("DeviceIndex"), interface.device)
            .set(field("InterfaceType"), interface.interface_type)
            .set(field("DeleteOnTermination"), true)
            .set_some(field("SubnetId"), site.subnet.as_ref())
            .set_some(field("SecurityGroupId.1"), fabric_group.filter(|_| number > 1));
    }
    if let Some(reserved) = reserved {
        call = reserved.aim(call);
    }
    // A volume has no timer, and needs the room for the tag that keeps it.
    let mut of_volume = tags.clone();
    of_volume.remove(timer::TAG);
    for (of_type, tags) in [("instance", tags), ("volume", &of_volume), ("network-interface", tags)]
    {
        call = call.marking(of_type, &request.mark, tags);
    }
    if launch.spot {
        call = call
            .set("InstanceMarketOptions.MarketType", "spot")
            .set("InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time")
            .marking("spot-instances-request", &request.mark, tags);
    }
    if tags.contains_key(timer::TAG) {
        call = timer::arm(call, launch, !image.disks.is_empty());
    }
    let call = mappings::add(call, launch, image, &request.inputs)?;
    let extra = launch.extra.iter().filter(|(name, _)| !mappings::covers(name));
    Ok(extra.fold(call, |call, (name, value)| call.set(name, value)))
}

/// Classifies a failed launch. A key pair or a group of ours that EC2 cannot find is only too new
/// to show.
fn classify_failure(failure: Failure, launch: &Launch, request: &Create) -> CloudError {
    let Failure { code, error } = failure;
    let names_ours = request.inputs.values().any(|input| error.message.contains(&input.id));
    let (is_ours, step) = match code.as_str() {
        "InvalidKeyPair.NotFound" => {
            (launch.borrowed_key.is_none(), "set `key_name` to a key pair of this region".into())
        }
        "InvalidGroup.NotFound" | "InvalidSecurityGroupID.NotFound" => (
            names_ours || launch.borrowed_groups.is_empty(),
            "set `security_groups` to groups of the subnet's VPC".into(),
        ),
        "InvalidPlacementGroup.Unknown" => {
            (launch.placement_group_part.is_some(), "check the group that `extra` names".into())
        }
        code if hints::VCPU_CODES.contains(&code) => {
            (false, quota::step_for(&launch.instance_type, launch.spot))
        }
        code if launch.fabric.is_some() && fabric::caused(code, &error) => {
            return error.about(Concern::Fabric);
        }
        _ => return error,
    };
    if is_ours { CloudError { kind: ErrorKind::Busy, ..error } } else { error.hint(step) }
}
