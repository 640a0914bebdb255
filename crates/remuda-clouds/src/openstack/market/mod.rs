//! What a site has: Nova's flavors, and Blazar's node types. It names no prices.

mod flavors;
mod gpus;
mod hosts;

use async_trait::async_trait;
use remuda_core::driver::{CloudError, Market};
use remuda_core::market::{Catalogue, Offer};
use remuda_core::spec::{Placement, decode};
use serde_json::Value;

pub use self::hosts::HOSTS;
pub use self::hosts::{is_arm, offers as node_types};
use super::catalog::Service;
use super::lookup::Names;
use super::options::LeaseOptions;
use super::{LEASE, OpenStack};

const NODE_TYPE: &str = "node_type";
/// The name of the example, which stands for an offer that is yet to be chosen.
pub const UNCHOSEN: &str = "(any)";

#[async_trait]
impl Market for OpenStack {
    async fn catalogue(&self) -> Result<Catalogue, CloudError> {
        let session = self.api.session().await?;
        let node_types = async {
            match session.catalog.has(Service::Blazar) {
                true => hosts::offers(self).await,
                false => Ok(Vec::new()),
            }
        };
        let (flavors, node_types) = tokio::join!(flavors::offers(self), node_types);
        let (mut offers, mut warnings) = flavors?;
        let node_types = node_types.unwrap_or_else(|error| {
            warnings.push(format!(
                "the site does not list its node types ({error}): name one in the `lease`, or \
                 describe them in the cloud's `types`"
            ));
            let is_flavor = |name: &str| offers.iter().any(|it| it.name.eq_ignore_ascii_case(name));
            let stated = self.stated_types.iter().filter(|name| !is_flavor(name));
            stated.map(|name| hosts::by_name(name)).collect()
        });
        offers.extend(node_types);
        let region = Some(session.catalog.region.clone()).filter(|region| !region.is_empty());
        Ok(Catalogue { region, offers, warnings, ..Catalogue::default() })
    }

    fn example(&self) -> Offer {
        Offer::named(UNCHOSEN)
    }

    fn named<'p>(&self, placement: &'p Placement) -> Option<&'p str> {
        let flavor = || placement.machine_type.as_deref().filter(|_| !leaves_hosts_open(placement));
        node_type(placement).or_else(flavor)
    }

    fn is_open(&self, placement: &Placement) -> bool {
        let leaves_flavor_open =
            |lease: LeaseOptions| lease.id.is_none() && !lease.reserves_hosts();
        leaves_hosts_open(placement)
            || placement.machine_type.is_none() && lease(placement).is_none_or(leaves_flavor_open)
    }

    fn allows(&self, placement: &Placement, offer: &Offer) -> bool {
        let wants_hosts = node_type(placement).is_some() || leaves_hosts_open(placement);
        let suits = match self.named(placement) {
            Some(name) => name == offer.name,
            None => self.is_open(placement) && suits_image(placement, offer),
        };
        suits && wants_hosts == hosts::is_node_type(offer)
    }

    fn is_arm(&self, offer: &Offer) -> bool {
        hosts::is_arm(offer)
    }

    fn narrow(&self, placement: &Placement, offer: &Offer) -> Placement {
        let mut narrowed = placement.clone();
        match narrowed.options.get_mut(LEASE).filter(|_| leaves_hosts_open(placement)) {
            Some(lease) => lease[NODE_TYPE] = offer.name.as_str().into(),
            None => narrowed.machine_type = Some(offer.name.clone()),
        }
        narrowed
    }
}

impl OpenStack {
    /// As much as the site tells of the machine that a placement names.
    pub(super) async fn hardware(&self, names: &Names) -> Result<Offer, CloudError> {
        let Some(node_type) = &names.node_type else {
            return flavors::offer(self, &self.flavor(&names.flavor).await?).await;
        };
        let mut listed = hosts::offers(self).await.unwrap_or_default().into_iter();
        let found = listed.find(|offer| offer.name == *node_type);
        Ok(found.unwrap_or_else(|| hosts::by_name(node_type)))
    }
}

fn lease(placement: &Placement) -> Option<LeaseOptions> {
    decode(placement.options.get(LEASE).and_then(Value::as_object)?).ok()
}

fn node_type(placement: &Placement) -> Option<&str> {
    placement.options.get(LEASE)?[NODE_TYPE].as_str()
}

fn leaves_hosts_open(placement: &Placement) -> bool {
    lease(placement).is_some_and(|lease| {
        lease.reserves_hosts() && lease.node_type.is_none() && lease.resource_properties.is_none()
    })
}

/// Whether a placement's image suits a host. Only its name tells that an image is for ARM. The
/// default one follows the host.
fn suits_image(placement: &Placement, offer: &Offer) -> bool {
    let Some(image) = placement.image.as_ref().filter(|_| hosts::is_node_type(offer)) else {
        return true;
    };
    hosts::says_arm(image) == is_arm(offer)
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).map(str::to_ascii_lowercase).collect()
}

fn has_word(text: &str, any_of: &[&str]) -> bool {
    words(text).iter().any(|word| any_of.contains(&word.as_str()))
}
