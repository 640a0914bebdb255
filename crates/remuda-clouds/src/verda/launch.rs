//! Where a node goes, and the requests that create its instance.

use remuda_driver_kit::marks::pairs;
use remuda_driver_kit::prelude::*;

use super::{Verda, api, market, volume};

/// The parameters of a node's instance and of its volumes.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    /// The host name is this and the node's index.
    pub prefix: String,
    pub machine_type: String,
    pub image: Option<String>,
    pub zone: Option<String>,
    pub is_spot: bool,
    pub root_gib: u32,
    pub extra: Options,
}

impl Launch {
    /// The location that is set, or that the node's other parts are in, or else one with stock.
    pub async fn location(&self, cloud: &Verda, request: &Create) -> Result<String> {
        let beside = request.inputs.values().find_map(|input| input.zone.clone());
        if let Some(zone) = self.zone.clone().or(beside).or(request.zone.clone()) {
            return Ok(zone);
        }
        let name = &self.machine_type;
        let mut offers = market::offers(cloud).await.map_err(CloudError::before_sending)?;
        offers.retain(|it| it.name.eq_ignore_ascii_case(name) && it.spot == self.is_spot);
        if offers.is_empty() {
            return Err(invalid(format!("Verda sells no {name}")).hint("see `remuda offers`"));
        }
        let is_affordable = |price| request.price.is_none_or(|most| price <= Some(most));
        offers.retain(|it| it.unavailable.is_none() && is_affordable(it.price));
        let best =
            offers.into_iter().min_by_key(|it| (it.zone != request.preferred_zone, it.price));
        let none = format!("no location has {name} in stock");
        best.and_then(|it| it.zone).ok_or(CloudError::new(ErrorKind::Capacity, none))
    }

    /// Images are renamed and withdrawn, so the default comes from those that suit the type now.
    async fn image(&self, api: &Rest) -> Result<String> {
        if let Some(image) = &self.image {
            return Ok(image.clone());
        }
        let images = api.pages(&["images"], &[("instance_type", &self.machine_type)], "").await;
        let images: Vec<Value> = images.map_err(recast(ErrorKind::NotFound, ErrorKind::Invalid))?;
        let names = images.iter().filter(|it| it["is_cluster"] != true);
        let names = names.filter_map(|it| it["image_type"].as_str());
        let has_gpus = market::gpus(&self.machine_type) != Some(0);
        let suits = |name: &str| ["cuda", "docker"].map(|word| name.contains(word) == has_gpus);
        let ubuntu = names.filter(|it| says(it, &["24.04", "22.04"]));
        let best = ubuntu.max_by_key(|it| (suits(it), it.contains("24.04"), *it));
        let none = format!("Verda lists no Ubuntu for {}", self.machine_type);
        best.map(str::to_owned).ok_or(invalid(none).hint("check `type`, or set `image`"))
    }
}

pub async fn run(cloud: &Verda, request: &Create) -> Result<Resource> {
    let (Create { mark, part, .. }, api) = (request, &cloud.api);
    let launch: Launch = part.params()?;
    let text = described_user_data(request, api.environment())?;
    let location = launch.location(cloud, request).await?;
    let image = launch.image(api).await.map_err(CloudError::before_sending)?;
    let script = json!({ "name": mark.to_name("", 0), "script": text });
    let script = api::post(api, "scripts", script, &text).await?;
    let volumes = part.dependencies.iter().filter(|name| Part::volume_in(name).is_some());
    let volumes = volumes.map(|name| Ok(&request.input(name)?.id)).collect::<Result<Vec<_>>>()?;
    let hostname = format!("{}-{}", launch.prefix, mark.index.unwrap_or_default());
    let mut body = json!({
        "instance_type": launch.machine_type, "image": image, "location_code": location,
        "hostname": hostname, "description": hostname, "tags": pairs::write(mark.to_plain_tags()),
        "is_spot": launch.is_spot, "ssh_key_ids": [request.input(ssh_key::PART)?.id],
        "startup_script_id": script, "existing_volumes": volumes,
        "os_volume": { "name": volume::os_name(mark), "size": launch.root_gib },
    });
    // By default it outlives an eviction, and is billed. On demand, Verda refuses this field.
    if launch.is_spot {
        body["os_volume"]["on_spot_discontinue"] = "delete_permanently".into();
    }
    launch.extra.into_iter().for_each(|(key, value)| body[key] = value);
    // Only on this call does a 503 in the API's own words mean that there is no stock.
    let id = api::post(api, "instances", body, "").await.map_err(|it| match it.status {
        Some(503) => CloudError { kind: ErrorKind::Capacity, ..it.error },
        _ => it.error,
    })?;
    Ok(Resource { zone: Some(location), ..Resource::new(id, Some(mark.clone()), Status::Pending) })
}
