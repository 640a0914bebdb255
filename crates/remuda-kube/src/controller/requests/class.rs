//! A RemudaNodeClass, validated like a fleet file's pool, and what its clouds offer for it.

use std::sync::Arc;

use remuda_core::driver::{BlueprintRequest, Driver, Feature};
use remuda_core::load::{Loader, placement_keys};
use remuda_core::market::{Catalogue, Offer};
use remuda_core::spec::{Fleet, Join, Options, Placement, Pool, Prefer, Problem};
use remuda_engine::{Freshness, Rules, catalogue_of};
use serde_json::json;

use super::POOL;
use crate::controller::context::Context;

/// The pool keys that a class may not have, each with a hint.
const REFUSED: [(&str, &str); 12] = [
    ("count", "each claim is one node"),
    ("after", "each claim is one node"),
    ("all_or_nothing", "each claim is one node"),
    ("interconnect", "each claim is one node"),
    ("idle", "delete the claim of a node that is not needed"),
    ("on_idle", "delete the claim of a node that is not needed"),
    ("ready", "a claim is ready when its Node is"),
    ("timeout", "set the controller's --launch-timeout"),
    ("on_failure", "a machine that fails is given back"),
    ("on_unhealthy", "set the controller's --repair-after, or --no-repair"),
    ("keep_for", "a machine that fails is given back"),
    ("ssh", "the controller logs in to no machine; give a placement `key_name` to log in yourself"),
];
/// The size limit of a class. Each claim's annotation has a copy, and an object's annotations may
/// total 256 KiB.
const MOST_KIB: usize = 128;
const ANY_CPUS: &str = "1+";

pub struct Class {
    pub spec: Options,
    pub pool: Pool,
    /// The offerings, in the order in which they are tried.
    pub offerings: Vec<Offering>,
    /// Problems in fetching the clouds' catalogues.
    pub warnings: Vec<String>,
}

/// An offer, with the entry of `from` through which it can be bought.
pub struct Offering {
    pub source: Arc<OfferingSource>,
    pub offer: Offer,
}

/// An entry of `from`, resolved to either spot or on-demand.
pub struct OfferingSource {
    pub position: usize,
    pub placement: Placement,
    pub driver: Arc<dyn Driver>,
    pub region: Option<String>,
    /// Whether the entry leaves the machine type to be chosen.
    pub is_open: bool,
    /// Whether the cloud accepts `root_disk`. If not, the machine type decides the disk.
    pub takes_root_disk: bool,
}

impl Offering {
    /// A placement that buys this offer and no other.
    pub fn placement(&self) -> Placement {
        let OfferingSource { placement, driver, is_open, .. } = &*self.source;
        let narrowed = match driver.market().filter(|_| *is_open || self.offer.zone.is_some()) {
            Some(market) => market.narrow(placement, &self.offer),
            None => placement.clone(),
        };
        Placement { price: self.offer.price, ..narrowed }
    }

    pub fn zone(&self) -> Option<String> {
        let stated = || match self.source.placement.options.get("zone")? {
            serde_json::Value::String(zone) => Some(zone.clone()),
            zone => zone.as_u64().map(|number| number.to_string()),
        };
        self.offer.zone.clone().or_else(stated)
    }
}

/// Validates a class's spec without calling a cloud. The error starts with the key at fault.
pub fn check(context: &Context, spec: &Options) -> Result<Pool, String> {
    let in_spec = |problem: Problem| problem.under("spec").to_string();
    if let Some((key, hint)) = REFUSED.iter().find(|(key, _)| spec.contains_key(*key)) {
        return Err(in_spec(Problem::at(key, "a class cannot have this").hint(*hint)));
    }
    let mut written = spec.clone();
    written.insert("ready".to_owned(), json!("running"));
    written.entry("prefer").or_insert(json!(Prefer::Cheapest));
    // A placement needs no type, as the claims may choose one.
    written.entry("cpus").or_insert(json!(ANY_CPUS));
    let file = json!({ "fleet": "class", "pools": { POOL: written } }).to_string();
    let settings = &context.settings;
    let loader = Loader { kinds: settings.kinds, environment: &settings.environment };
    let relocated = |message: &str| message.replacen(&format!("pools.{POOL}"), "spec", 1);
    let mut fleet = loader.receive(file.as_bytes(), &settings.policy).map_err(|error| {
        relocated(&Problem { hint: error.hint, ..Problem::new(error.message) }.to_string())
    })?;
    let checked =
        fleet.check_secrets(&settings.environment).and_then(|()| check_lifetime(context, &fleet));
    checked.map_err(|problem| relocated(&problem.to_string()))?;

    let mut pool = fleet.pools.remove(POOL).ok_or("the class has no pool")?;
    pool.cpus = pool.cpus.filter(|_| spec.contains_key("cpus"));
    if json!(pool).to_string().len() > MOST_KIB << 10 {
        let problem = Problem::new(format!("a class can have at most {MOST_KIB} KiB"));
        return Err(in_spec(problem.hint("have `setup` download large data instead")));
    }
    match pool.join {
        Some(Join::K3s(_) | Join::Kubeadm(_)) => Ok(*pool),
        _ => Err(in_spec(
            Problem::at("join", "the machine has to join this cluster")
                .hint("use `k3s` or `kubeadm`"),
        )),
    }
}

/// Refuses what would outlive a claim (kept volumes) or need renewal during it (leases).
fn check_lifetime(context: &Context, fleet: &Fleet) -> Result<(), Problem> {
    for (pool_name, pool) in &fleet.pools {
        let boot = &fleet.sample_boot(pool_name, pool)?;
        for (position, placement) in pool.from.iter().enumerate() {
            let request = BlueprintRequest::new(&fleet.name, pool_name, pool, position, boot);
            if let Some(index) = pool.volumes.iter().position(|volume| volume.keep) {
                let problem = Problem::at("keep", "no later claim could use a kept volume");
                let problem = problem.hint("use a PersistentVolume").under(index).under("volumes");
                return Err(request.pool_problem(problem));
            }
            let unknown =
                || Problem::at("cloud", "it is newer than the controller").hint("restart that");
            let driver = context
                .driver(&placement.cloud)
                .ok_or_else(|| request.placement_problem(unknown()))?;
            for placement in &request.examples(&*driver) {
                let parts = driver.blueprint(&BlueprintRequest { placement, ..request })?.parts;
                if parts.iter().any(|part| part.renewal.is_some()) {
                    let problem =
                        Problem::new("the controller renews no lease").hint("remove `renew`");
                    return Err(request.placement_problem(problem));
                }
            }
        }
    }
    Ok(())
}

/// Fetches the catalogues of the class's clouds, and ranks the offerings that match it.
pub async fn fetch_offerings(context: &Context, spec: &Options, pool: Pool) -> Class {
    let mut names: Vec<_> = pool.from.iter().map(|placement| placement.cloud.clone()).collect();
    names.sort();
    names.dedup();
    let mut asked = Vec::new();
    for cloud in names.iter().map(|name| &context.clouds[name]) {
        asked.push(catalogue_of(cloud, &context.runtime, Freshness::Cached));
    }
    let answers = futures_util::future::join_all(asked).await;

    let mut class = Class { spec: spec.clone(), pool, offerings: Vec::new(), warnings: Vec::new() };
    for (name, answer) in names.iter().zip(answers) {
        let failed =
            |error| Catalogue { warnings: vec![format!("{error}")], ..Catalogue::default() };
        let catalogue = answer.map_or_else(failed, Option::unwrap_or_default);
        class.warnings.extend(catalogue.warnings.iter().map(|it| format!("cloud `{name}`: {it}")));
        let offerings = offerings(context, &class.pool, name, &catalogue);
        class.offerings.extend(offerings);
    }
    class.offerings.sort_by_key(|it| rank(class.pool.prefer, it.source.position, &it.offer));
    class
}

/// The sort key of an offer from the entry at `position`. At equal prices, the smallest is first.
fn rank(prefer: Prefer, position: usize, offer: &Offer) -> impl Ord + use<> {
    let entry = (position, !offer.spot);
    let group = Some(entry).filter(|_| prefer != Prefer::Cheapest);
    (group, offer.price.is_none(), offer.price, offer.size(), entry)
}

fn offerings(context: &Context, pool: &Pool, cloud: &str, catalogue: &Catalogue) -> Vec<Offering> {
    let Some(driver) = context.driver(cloud) else { return Vec::new() };
    let (market, has_spot) = (driver.market(), driver.capabilities().supports(Feature::Spot));
    let entries = pool.from.iter().enumerate().filter(|(_, written)| written.cloud == cloud);
    let settled = entries.flat_map(|(position, written)| {
        pool.settle_spot(written, has_spot).into_iter().map(move |placement| (position, placement))
    });
    let kind = context.settings.kinds.iter().find(|it| it.name == context.clouds[cloud].kind);
    let takes_root_disk =
        kind.is_some_and(|it| placement_keys(it).iter().any(|key| key == "root_disk"));
    let mut offerings = Vec::new();
    for (position, placement) in settled {
        let is_open = market.is_some_and(|market| market.is_open(&placement));
        let listed = catalogue.offers.iter().filter(|offer| {
            offer.spot == placement.is_spot()
                && offer.unavailable.is_none()
                && market.is_some_and(|market| market.allows(&placement, offer))
                && (!is_open || meets_needs(pool, offer))
        });
        let mut offers: Vec<_> = listed.cloned().collect();
        if offers.is_empty() && !is_open {
            let named =
                market.and_then(|it| it.named(&placement)).or(placement.machine_type.as_deref());
            let measured = market.and_then(|market| market.custom_offer(&placement, catalogue));
            let offer = measured.unwrap_or_else(|| Offer::named(named.unwrap_or_default()));
            context.clouds[cloud]
                .correct(offers.push_mut(Offer { spot: placement.is_spot(), ..offer }));
        }
        offers.iter_mut().for_each(|offer| offer.price = placement.price.or(offer.price));
        let rules = Rules { max_price: pool.max_price, ..Rules::default() };
        offers.retain(|offer| rules.reject_price(offer.price).is_none());
        let (driver, region) = (Arc::clone(&driver), catalogue.region.clone());
        let source = Arc::new(OfferingSource {
            position,
            placement,
            driver,
            region,
            is_open,
            takes_root_disk,
        });
        offerings.extend(
            offers.into_iter().map(|offer| Offering { source: Arc::clone(&source), offer }),
        );
    }
    offerings
}

/// Whether an offer meets a class's needs. Unlike a pool, a class without `gpu` lets each claim
/// decide whether it has GPUs.
pub fn meets_needs(pool: &Pool, offer: &Offer) -> bool {
    let needs = pool.needs().unwrap_or_default();
    match needs.gpu {
        Some(_) => needs.are_met_by(offer),
        None => needs.are_met_by(&Offer { gpus: None, ..offer.clone() }),
    }
}

#[cfg(test)]
mod tests {
    use remuda_core::market::{Gpus, Money};

    use super::*;

    #[test]
    fn the_smallest_comes_first_among_offers_of_equal_or_unknown_price() {
        let offer = |(name, gpus, cpus, price): (&str, u32, u32, Option<f64>)| Offer {
            gpus: Some(Gpus::recognise("H100", gpus, None)),
            cpus: Some(cpus),
            price: price.and_then(Money::from_dollars),
            ..Offer::named(name)
        };
        let priced = [("a", 8, 8, Some(2.0)), ("b", 1, 8, Some(2.0)), ("c", 8, 8, Some(1.0))];
        let unpriced = [("d", 8, 8, None), ("e", 1, 32, None), ("f", 1, 16, None)];
        let mut offers: Vec<_> = priced.into_iter().chain(unpriced).map(offer).collect();
        offers.sort_by_key(|it| rank(Prefer::Cheapest, 0, it));
        assert_eq!(offers.iter().map(|it| &*it.name).collect::<String>(), "cbafed");
    }
}
