//! Where a node goes, and the requests that create its instance.

use remuda_driver_kit::prelude::*;

use super::{Verda, api, market, named};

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
        let images = api.get(&["images"], &[("instance_type", &self.machine_type)]).await;
        let images = images.map_err(recast(ErrorKind::NotFound, ErrorKind::Invalid))?;
        let images: Vec<Value> = api.field(&images, "")?;
        let names = images.iter().filter(|it| it["is_cluster"] != true);
        let names = names.filter_map(|it| it["image_type"].as_str());
        let has_gpus = market::gpus(&self.machine_type) != Some(0);
        let best = names.filter(|it| says(it, &["24.04", "22.04"])).max_by_key(|it| {
            (
                ["cuda", "docker"].map(|word| it.contains(word) == has_gpus),
                it.contains("24.04"),
                *it,
            )
        });
        let none = format!("Verda lists no Ubuntu for {}", self.machine_type);
        best.map(str::to_owned).ok_or(invalid(none).hint("check `type`, or set `image`"))
    }
}

pub async fn run(cloud: &Verda, request: &Create) -> Result<Resource> {
    let (Create { mark, part, .. }, api) = (request, &cloud.api);
    let launch: Launch = part.params()?;
    let machine = part.description.as_ref().ok_or_else(|| invalid("this part is no machine"))?;
    let script = user_data_text(request, machine, api.environment())?;
    let location = launch.location(cloud, request).await?;
    let image = launch.image(api).await.map_err(CloudError::before_sending)?;
    let script = named::script(api, mark, &script).await.map_err(CloudError::before_sending)?;
    let volumes = part.dependencies.iter().filter(|name| Part::volume_in(name).is_some());
    let volumes = volumes.map(|name| Ok(&request.input(name)?.id)).collect::<Result<Vec<_>>>()?;
    let hostname = format!("{}-{}", launch.prefix, mark.index.unwrap_or_default());
    let mut body = json!({
        "instance_type": launch.machine_type, "image": image, "location_code": location,
        "hostname": hostname, "description": hostname, "tags": api::tags_of(mark),
        "is_spot": launch.is_spot, "ssh_key_ids": [request.input(ssh_key::PART)?.id],
        "startup_script_id": script, "existing_volumes": volumes,
        // The OS volume takes no tags.
        "os_volume": { "name": named::name(mark), "size": launch.root_gib },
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
