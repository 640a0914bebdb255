//! Creates an instance: finds the cheapest host of its class, and rents that.

use std::collections::BTreeSet;

use remuda_core::market::Money;
use remuda_core::spec::Container;
use remuda_driver_kit::prelude::*;
use secrecy::ExposeSecret;

use super::class::Class;
use super::instance::{CLASS_VARIABLE, MARK_VARIABLE, PORT_FLAG, never_started};
use super::notes::Note;
use super::search::Listed;
use super::{DELIVERY, Vast, api};

/// Vast.ai picks the tag whose CUDA suits the host's driver.
const DEFAULT_IMAGE: &str = "vastai/base-image:@vastai-automatic-tag";
const LONGEST_ONSTART: usize = 4048;
/// Without this file, a login lands in tmux.
const NO_TMUX: &str = "touch ~/.no_auto_tmux\n";
const LONGEST_LABEL: usize = 60;
const MOST_ROWS: usize = 200;

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    pub class: Class,
    pub disk_gib: u32,
    pub is_spot: bool,
    pub ports: BTreeSet<String>,
    pub fields: Options,
}

impl Launch {
    pub fn machine(&self) -> Machine {
        container::machine("Vast.ai", LONGEST_ONSTART - NO_TMUX.len(), DELIVERY, self.class.count)
    }
}

pub async fn run(cloud: &Vast, request: &Create) -> Result<Resource> {
    let (launch, environment) = (request.part.params::<Launch>()?, cloud.api.environment());
    let onstart = NO_TMUX.to_owned() + &user_data_text(request, &launch.machine(), environment)?;
    let login = request.boot.container.as_ref().map(|it| login(it, environment)).transpose()?;
    let (login, password) = login.flatten().unzip();
    let (host, price) =
        choose(cloud, &launch, request).await.map_err(CloudError::before_sending)?;

    // A label may be too short for the whole mark.
    let mut env = json!({
        MARK_VARIABLE: one_tag::write(&request.mark),
        CLASS_VARIABLE: launch.class.to_string(),
    });
    launch.ports.iter().for_each(|port| env[format!("{PORT_FLAG}{port}")] = json!("1"));
    let mut body = json!({
        "client_id": "me",
        "image": container::image(request).unwrap_or(DEFAULT_IMAGE),
        "disk": launch.disk_gib,
        "label": container::name(request, &launch.name, LONGEST_LABEL),
        "env": env,
        "onstart": onstart,
        "runtype": "ssh_direct",
        "cancel_unavail": true,
    });
    launch.fields.iter().for_each(|(key, value)| body[key] = value.clone());
    login.iter().for_each(|login| body["image_login"] = json!(login));
    if launch.is_spot {
        body["price"] = json!(price);
    }
    let path = ["v0", "asks", &host.id.to_string()];
    let secrets = [onstart.as_str(), password.as_deref().unwrap_or_default()];
    let call = Call { body: body.to_string(), secrets: &secrets, ..Call::new(Method::PUT, &path) };
    let reply = api::call(&cloud.api, call).await.inspect_err(|error| {
        if error.kind == ErrorKind::Busy {
            cloud.notes.add(Note::TakenOffer(host.id));
        }
    })?;
    let id: u64 = cloud.api.field(&reply, "new_contract")?;
    let is_refused = reply["success"] == false;
    let status = if is_refused { Status::Failed(never_started()) } else { Status::Pending };
    Ok(Resource {
        machine_type: Some(launch.class.to_string()),
        price: Some(price),
        size: Some(launch.disk_gib),
        disk_price: host.disk_price(launch.disk_gib),
        attributes: request.attributes.clone(),
        ..Resource::new(id.to_string(), Some(request.mark.clone()), status)
    })
}

/// The host that is cheapest with its disk, and its price without.
async fn choose(cloud: &Vast, launch: &Launch, request: &Create) -> Result<(Listed, Money)> {
    let Launch { class, disk_gib, is_spot, ports, .. } = launch;
    let mut conditions = vec![
        ("gpu_name", "eq", json!(class.gpu)),
        ("num_gpus", "eq", json!(class.count)),
        ("disk_space", "gte", json!(disk_gib)),
        ("direct_port_count", "gte", json!(ports.len() + 1)),
    ];
    // These only keep smaller hosts from filling the reply.
    conditions.extend(class.gpu_gb.map(|gb| ("gpu_ram", "gte", json!(u64::from(gb) * 768))));
    conditions.extend(class.cpus.map(|cpus| ("cpu_cores_effective", "gte", json!(cpus))));
    conditions.extend(class.memory_gib.map(|gib| ("cpu_ram", "gte", json!(u64::from(gib) * 960))));
    let lifetime = request.mark.expires.map(|end| end - jiff::Timestamp::now().into());
    conditions.extend(lifetime.map(|time| ("duration", "gte", json!(time.as_secs()))));
    let settings = json!({
        "type": if *is_spot { "bid" } else { "ondemand" },
        "order": [["dph_total", "asc"]],
        "limit": MOST_ROWS,
        "allocated_storage": disk_gib,
    });
    let (mut hosts, _) = cloud.search.run(conditions, settings).await?;
    hosts.retain(|host| {
        class.contains(&host.class)
            && !cloud.notes.has(&Note::TakenOffer(host.id))
            && !host.machine.is_some_and(|id| cloud.notes.has(&Note::BrokenHost(id)))
    });
    let lowest = hosts.iter().filter_map(|host| host.price(*is_spot)).min();
    let affordable = hosts.into_iter().filter_map(|host| {
        let price =
            host.price(*is_spot).filter(|it| request.price.is_none_or(|most| *it <= most))?;
        Some((price + host.disk_price(*disk_gib)?, host, price))
    });
    let cheapest = affordable.min_by_key(|(total, ..)| *total);
    cheapest
        .map(|(_, host, price)| (host, price))
        .ok_or_else(|| none_left(class, request.price, lowest))
}

fn none_left(class: &Class, most: Option<Money>, lowest: Option<Money>) -> CloudError {
    let message = match most.zip(lowest) {
        Some((most, lowest)) => format!(
            "Vast.ai has no {class} at up to {most} an hour, and the cheapest costs {lowest}; \
             to allow that, set the placement's `price`"
        ),
        None => format!(
            "Vast.ai has no {class} that is free and meets the cloud's conditions; \
             `remuda offers` shows what it has"
        ),
    };
    CloudError::new(ErrorKind::Capacity, message)
}

/// Whether text stays one argument in `image_login`, whose rules of quoting are not published.
pub fn is_one_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic() && !"'\"\\`".contains(c))
}

/// The arguments for `docker login`, and the password among them.
fn login(container: &Container, environment: &Environment) -> Result<Option<(String, String)>> {
    let Some(registry) = &container.registry else { return Ok(None) };
    let password = registry.password.reveal(environment).map_err(invalid)?;
    let password = password.expose_secret().trim();
    if !is_one_word(password) {
        return Err(invalid("Vast.ai takes no spaces, quotes or `\\` in a registry's password")
            .hint("use an access token of the registry"));
    }
    let host = container.registry_host().unwrap_or("docker.io");
    Ok(Some((format!("-u {} -p {password} {host}", registry.username), password.to_owned())))
}
