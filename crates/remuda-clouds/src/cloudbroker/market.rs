//! Instance types, as offers. No field tells their GPUs, or the currency of their fees.

use async_trait::async_trait;
use futures_util::future::join_all;
use remuda_core::driver::{CloudError, ErrorKind, Market};
use remuda_core::market::{Catalogue, Money, Offer};
use remuda_core::spec::Placement;
use remuda_driver_kit::http::is_plain_id;

use super::CloudBroker;
use super::api::Api;
use super::xml::Element;

/// The detail that lists the deployments on the type's own cloud, which alone can start it.
const DEPLOYMENTS: &str = "deployments";
const AT_ONCE: usize = 8;

#[async_trait]
impl Market for CloudBroker {
    async fn catalogue(&self) -> Result<Catalogue, CloudError> {
        let api = &self.api;
        let (types, deployments) =
            tokio::try_join!(api.list("instance_types"), api.list("deployments"))?;
        let mut offers: Vec<_> = types.iter().filter_map(|one| offer(one, &deployments)).collect();
        let why = match api.currency.as_deref() {
            Some(code) if code.eq_ignore_ascii_case("USD") => {
                add_prices(api, &mut offers).await.err().map(|error| error.message)
            }
            Some(_) => Some("its `currency` is not USD".to_owned()),
            None => Some("it names no currency; if that is USD, write `currency: USD`".to_owned()),
        };
        let warnings = why.map(|why| format!("CloudBroker's prices are unknown: {why}"));
        Ok(Catalogue { offers, warnings: warnings.into_iter().collect(), ..Catalogue::default() })
    }

    fn example(&self) -> Offer {
        Offer::named("00000000-0000-0000-0000-000000000000")
    }

    fn allows(&self, placement: &Placement, offer: &Offer) -> bool {
        if let Some(name) = self.named(placement) {
            return name.eq_ignore_ascii_case(&offer.name);
        }
        let deployments = offer.details.get(DEPLOYMENTS).map(String::as_str).unwrap_or_default();
        deployments.split(' ').any(|id| placement.image.as_deref() == Some(id))
    }
}

fn id(object: &Element) -> Option<&str> {
    object.field("id").filter(|id| is_plain_id(id))
}

fn number(object: &Element, field: &str) -> Option<f64> {
    object.field(field)?.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0)
}

fn offer(of_type: &Element, deployments: &[Element]) -> Option<Offer> {
    let agree = |deployment: &&Element| {
        ["resource-id", "architecture-id"].into_iter().all(|field| {
            of_type
                .field(field)
                .zip(deployment.field(field))
                .is_none_or(|(one, other)| one == other)
        })
    };
    let mut fitting: Vec<_> = deployments.iter().filter(agree).filter_map(id).collect();
    fitting.sort_unstable();
    let unavailable = match of_type.field("active") {
        Some("false") => Some("not active"),
        _ => fitting.is_empty().then_some("no deployment runs on it"),
    };
    Some(Offer {
        cpus: number(of_type, "cpus").map(|cpus| cpus as u32),
        memory_mib: number(of_type, "memory").map(|gib| (gib * 1024.0) as u64),
        unavailable: unavailable.map(str::to_owned),
        details: [(DEPLOYMENTS.to_owned(), fitting.join(" "))].into(),
        ..Offer::named(id(of_type)?)
    })
}

/// Adds the prices, with one call for each available type. It stops at the first failure.
async fn add_prices(api: &Api, offers: &mut [Offer]) -> Result<(), CloudError> {
    for some in offers.chunks_mut(AT_ONCE) {
        let calls: Vec<_> = some.iter_mut().map(|offer| add_price(api, offer)).collect();
        join_all(calls).await.into_iter().collect::<Result<(), _>>()?;
    }
    Ok(())
}

async fn add_price(api: &Api, offer: &mut Offer) -> Result<(), CloudError> {
    if offer.unavailable.is_none() {
        offer.price = match api.get(&format!("instance_types/{}/price.xml", offer.name)).await {
            Err(error) if error.kind == ErrorKind::NotFound => None,
            price => number(&price?, "instance-runtime-fee").and_then(Money::from_dollars),
        };
    }
    Ok(())
}
