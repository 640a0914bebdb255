//! The account, and the sizes and images that it can have.

use remuda_core::driver::{CloudError, ErrorKind};
use serde::Deserialize;

use super::api::{Api, field};
use super::key;
use super::launch::Launch;
use super::listing;
use super::market::Size;

/// The names that other clouds' placements use too, and their slugs.
pub const ALIASES: [(&str, &str); 4] = [
    ("ubuntu-22.04", "ubuntu-22-04-x64"),
    ("ubuntu-24.04", "ubuntu-24-04-x64"),
    ("debian-12", "debian-12-x64"),
    ("debian-13", "debian-13-x64"),
];

#[derive(Deserialize)]
struct Account {
    uuid: String,
    team: Option<Team>,
}

#[derive(Deserialize)]
struct Team {
    uuid: Option<String>,
}

/// Resources belong to the team, whichever member's token reaches them.
pub async fn account(api: &Api) -> Result<String, CloudError> {
    let Account { uuid, team } = field(&api.get(&["account"], &[]).await?, "account")?;
    let owner = team.and_then(|team| team.uuid).unwrap_or(uuid);
    Ok(format!("{}/{}", remuda_driver_kit::http::excerpt(&owner), api.region()))
}

/// The model and the number of GPUs in a slug such as `gpu-h100x8-640gb`.
fn model_and_count(size: &str) -> Option<(&str, u32)> {
    let (model, count) = size.strip_prefix("gpu-")?.split('-').next()?.rsplit_once('x')?;
    Some((model, count.parse().ok()?))
}

pub fn gpus(size: &str) -> Option<u32> {
    model_and_count(size).map(|(_, count)| count)
}

/// DigitalOcean's image with the drivers for a GPU size, and plain Ubuntu for any other.
pub fn usual_image(size: &str) -> &'static str {
    match model_and_count(size) {
        Some((model, _)) if model.starts_with("mi") => "gpu-amd-base",
        Some((_, 1)) => "gpu-h100x1-base",
        Some(_) => "gpu-h100x8-base",
        None => "ubuntu-24.04",
    }
}

/// Only warnings: sizes that come with a contract are not listed, and capacity changes.
pub async fn review(api: &Api, account_keys: &key::AccountKeys, launch: &Launch) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Ok(sizes) = listing::pages::<Size>(api, &[]).await {
        warnings.extend(doubt_about_size(&sizes.items, &launch.size, api.region()));
    }
    let image = api.get(&["images", &launch.image], &[]).await;
    if image.is_err_and(|error| error.kind == ErrorKind::NotFound) {
        warnings.push(format!("DigitalOcean has no image `{}`", launch.image));
    }
    if let Some(name) = &launch.existing_key {
        let error = account_keys.id(api, name).await.err();
        warnings.extend(error.filter(|e| e.kind == ErrorKind::Invalid).map(|e| e.message));
    }
    warnings
}

fn doubt_about_size(sizes: &[Size], slug: &str, region: &str) -> Option<String> {
    let Some(size) = sizes.iter().find(|size| size.slug == slug) else {
        return Some(format!("DigitalOcean lists no size `{slug}`"));
    };
    size.lack_in(region).map(|lack| format!("DigitalOcean offers `{slug}` {lack}"))
}
