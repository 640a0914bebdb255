//! From the names in a fleet file to ids. Every error here means that nothing was made.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use remuda_core::driver::CloudError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::{Call, Collection};
use super::catalog::Service;
use super::suggest::alternatives;
use super::wire::{self, Named};
use super::{OpenStack, group, image, invalid, listing};

pub const FLAVORS: Collection =
    Collection { service: Service::Nova, path: "flavors", one: "flavor", many: "flavors" };
pub const IMAGES: Collection =
    Collection { service: Service::Glance, path: "images", one: "image", many: "images" };
pub const NETWORKS: Collection =
    Collection { service: Service::Neutron, path: "networks", one: "network", many: "networks" };

/// How long a listing is cached: long enough for the nodes of one pool to share a look-up, and too
/// short to hide a change.
const REMEMBERED: Duration = Duration::from_secs(5);

type Answer = tokio::sync::Mutex<Option<(Instant, Vec<Value>)>>;

/// Recent listings, by their path and query.
#[derive(Default)]
pub struct Recent(Mutex<BTreeMap<String, Arc<Answer>>>);

/// What a placement names.
#[derive(Clone, Serialize, Deserialize)]
pub struct Names {
    pub flavor: String,
    pub node_type: Option<String>,
    pub image: Option<String>,
    pub network: Option<String>,
    pub groups: Vec<String>,
    /// Whether the nodes get floating IPs, from `pool`.
    pub floating: bool,
    pub pool: Option<String>,
}

pub struct Ids {
    pub flavor: String,
    pub image: String,
    pub network: Network,
    pub groups: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub struct Network {
    #[serde(flatten)]
    pub named: Named,
    #[serde(rename = "router:external", default)]
    is_external: bool,
    pub port_security_enabled: Option<bool>,
}

impl OpenStack {
    pub async fn recently<T: DeserializeOwned>(&self, call: &Call) -> Result<Vec<T>, CloudError> {
        let answer = {
            let mut recent = self.recent.0.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(recent.entry(format!("{:?}{:?}", call.path, call.query)).or_default())
        };
        let mut answer = answer.lock().await;
        answer.take_if(|(at, _)| at.elapsed() > REMEMBERED);
        let (_, items) = match &mut *answer {
            Some(answer) => answer,
            empty => {
                let items = self.api.all(call).await.map_err(CloudError::before_sending)?;
                empty.insert((Instant::now(), items))
            }
        };
        let read = items.iter().map(T::deserialize).collect::<Result<_, _>>();
        read.map_err(|_| wire::unreadable(call.collection.many).before_sending())
    }

    pub async fn resolve(&self, names: &Names) -> Result<Ids, CloudError> {
        let image = async {
            match &names.image {
                Some(word) => self.image(word).await,
                None => image::default_for(self, names).await,
            }
        };
        let (flavor, image, network, groups) = tokio::try_join!(
            self.flavor(&names.flavor),
            image,
            self.network(names.network.as_deref()),
            self.groups(&names.groups),
        )?;
        if names.floating {
            if network.is_external {
                return Err(invalid(format!(
                    "the network `{}` is external, so its servers take no floating IP: \
                     write `floating_ip: none` in the placement",
                    network.named.name
                )));
            }
            self.pool(names.pool.as_deref()).await?;
        }
        Ok(Ids { flavor, image, network, groups })
    }

    pub async fn flavor(&self, word: &str) -> Result<String, CloudError> {
        Ok(pick("flavor", word, &self.recently(&FLAVORS.get(&[])).await?)?.id.clone())
    }

    pub async fn any_flavor(&self) -> Option<String> {
        Some(self.recently::<Named>(&FLAVORS.get(&[])).await.ok()?.pop()?.id)
    }

    /// An image's id. A site can have thousands of images, so all are listed only to explain a
    /// miss.
    async fn image(&self, word: &str) -> Result<String, CloudError> {
        let is_id = word.len() == 36 && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        // Glance reads a leading `word:` as an operator, unless `eq:` comes first.
        let name = if word.contains(':') { format!("eq:{word}") } else { word.to_owned() };
        let exact = match is_id {
            true => IMAGES.get(&[]).filter("id", word),
            false => IMAGES.get(&[]).filter("name", name),
        };
        let mut images: Vec<Named> = Vec::new();
        for call in [
            exact.clone(),
            exact.filter("visibility", "community"),
            IMAGES.get(&[]).filter("limit", "1000"),
        ] {
            images = self.recently(&call).await?;
            if images.iter().any(|image| image.id == word || image.name == word) {
                break;
            }
        }
        Ok(pick("image", word, &images)?.id.clone())
    }

    async fn network(&self, word: Option<&str>) -> Result<Network, CloudError> {
        let mut networks: Vec<Network> = self.recently(&NETWORKS.get(&[])).await?;
        if word.is_none() && networks.iter().any(|network| !network.is_external) {
            networks.retain(|network| !network.is_external);
        }
        pick_network("network", "network", word, networks)
    }

    /// The id of the external network that floating IPs come from.
    pub async fn pool(&self, word: Option<&str>) -> Result<String, CloudError> {
        let mut networks: Vec<Network> = self.recently(&NETWORKS.get(&[])).await?;
        networks.retain(|network| network.is_external);
        if networks.is_empty() {
            return Err(invalid(
                "the site has no external network, so it has no floating IPs: \
                 write `floating_ip: none` in the placement",
            ));
        }
        Ok(pick_network("external network", "floating_ip_pool", word, networks)?.named.id)
    }

    async fn groups(&self, words: &[String]) -> Result<Vec<String>, CloudError> {
        if words.is_empty() {
            return Ok(Vec::new());
        }
        let groups = self.recently(&listing::in_project(&self.api, &group::GROUPS).await?).await?;
        words.iter().map(|word| Ok(pick("security group", word, &groups)?.id.clone())).collect()
    }
}

fn pick_network(
    what: &str,
    key: &str,
    word: Option<&str>,
    networks: Vec<Network>,
) -> Result<Network, CloudError> {
    let named: Vec<_> = networks.iter().map(|network| network.named.clone()).collect();
    let id = match (word, named.as_slice()) {
        (Some(word), _) => Some(&pick(what, word, &named)?.id),
        (None, [only]) => Some(&only.id),
        (None, _) => None,
    };
    networks.into_iter().find(|network| Some(&network.named.id) == id).ok_or_else(|| {
        let choices = alternatives("", named.iter().map(|network| network.name.as_str()));
        invalid(format!("the project has {} {what}s, so set `{key}`{choices}", named.len()))
    })
}

/// The one thing that has `word` as its id or its name.
pub fn pick<'a>(what: &str, word: &str, all: &'a [Named]) -> Result<&'a Named, CloudError> {
    let by_name: Vec<_> = all.iter().filter(|item| item.name == word).collect();
    match (all.iter().find(|item| item.id == word), by_name.as_slice()) {
        (Some(found), _) | (None, &[found]) => Ok(found),
        (None, []) => {
            let choices = alternatives(word, all.iter().map(|item| item.name.as_str()));
            Err(invalid(format!("the site has no {what} `{word}`{choices}")))
        }
        (None, several) => {
            let ids: Vec<_> = several.iter().map(|item| item.id.as_str()).collect();
            Err(invalid(format!(
                "{} {what}s are named `{word}`: write one of the ids {}",
                ids.len(),
                ids.join(", ")
            )))
        }
    }
}
