//! The keys that `digitalocean` adds to the fleet file.

use remuda_driver_kit::http::is_uuid;
use remuda_driver_kit::prelude::*;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloudOptions {
    /// A data centre, such as tor1.
    pub region: String,
    /// An API token. Default: DIGITALOCEAN_TOKEN, DIGITALOCEAN_ACCESS_TOKEN, or doctl's.
    pub token: Option<Secret>,
    /// The context of doctl's configuration that has the token.
    pub context: Option<String>,
}

impl CloudOptions {
    pub fn read(options: &Options) -> Result<Self, Problem> {
        let mut read: Self = decode(options)?;
        read.region.make_ascii_lowercase();
        // Given only a city, such as `nyc`, DigitalOcean picks a data centre for each droplet.
        let region = &read.region;
        let is_slug = region.starts_with(|c: char| c.is_ascii_lowercase())
            && region.ends_with(|c: char| c.is_ascii_digit())
            && region.chars().all(|c| c.is_ascii_alphanumeric());
        if !is_slug {
            return Err(Problem::at("region", format!("`{region}` is not a data centre"))
                .hint("write it with its number, like nyc2"));
        }
        if read.token.is_some() && read.context.is_some() {
            return Err(Problem::at("context", "`token` and `context` cannot both be set"));
        }
        Ok(read)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlacementOptions {
    /// The id of a VPC network of your own. Default: the region's default one.
    pub vpc: Option<String>,
    /// The name or fingerprint of an SSH key in the account. Default: a key that Remuda generates.
    pub key_name: Option<String>,
}

impl PlacementOptions {
    pub fn read(options: &Options) -> Result<Self, Problem> {
        let read: Self = decode(options)?;
        if let Some(vpc) = read.vpc.as_ref().filter(|vpc| !is_uuid(vpc)) {
            return Err(Problem::at("vpc", format!("`{vpc}` is not the id of a VPC network"))
                .hint("`doctl vpcs list` shows the ids"));
        }
        if read.key_name.as_deref() == Some("") {
            return Err(Problem::at("key_name", "a key's name cannot be empty"));
        }
        Ok(read)
    }
}
