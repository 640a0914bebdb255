//! Classes of hosts as offers.

use std::collections::BTreeSet;

use remuda_core::market::{Catalogue, Money, Offer};
use remuda_driver_kit::prelude::*;

use super::Vast;
use super::class::Class;
use super::options::DEFAULT_DISK_GIB;
use super::search::Listed;

const MOST_ROWS: usize = 3000;
/// A class's price covers at most this many of its hosts.
const MOST_COVERED: usize = 8;

/// The price at which the cheaper half of a class's hosts can be had. A create pays no more than
/// this, so the lowest price would buy only one node, and none once that host was rented.
fn price_of(class: &Class, hosts: &[Listed], is_spot: bool) -> Option<Money> {
    let members = hosts.iter().filter(|host| class.contains(&host.class));
    let mut prices: Vec<_> = members.filter_map(|host| host.price(is_spot)).collect();
    prices.sort();
    prices.get((prices.len() / 2).min(MOST_COVERED - 1)).copied()
}

#[async_trait]
impl Market for Vast {
    async fn catalogue(&self) -> Result<Catalogue> {
        // If the reply is cut short, an order by price would leave out all the large GPUs.
        let settings = json!({
            "type": "ondemand",
            "order": [["score", "desc"]],
            "limit": MOST_ROWS,
            "allocated_storage": DEFAULT_DISK_GIB,
        });
        let has_room = vec![("disk_space", "gte", json!(DEFAULT_DISK_GIB))];
        let (hosts, rows) = self.search.run(has_room, settings).await?;
        let mut catalogue = Catalogue::default();
        for class in hosts.iter().map(|host| host.class.widened()).collect::<BTreeSet<_>>() {
            for spot in [false, true] {
                let price = price_of(&class, &hosts, spot);
                catalogue.offers.extend(price.map(|_| Offer { spot, price, ..class.offer() }));
            }
        }
        catalogue.warnings.extend((rows >= MOST_ROWS).then(|| {
            format!(
                "the offers come from the {rows} hosts that Vast.ai rates best, and not from all"
            )
        }));
        Ok(catalogue)
    }

    fn is_public(&self) -> bool {
        true
    }

    fn catalogue_lifetime(&self) -> Duration {
        Duration::from_secs(15 * 60)
    }

    async fn describe(&self, name: &str) -> Result<Option<Offer>> {
        Ok(Class::parse(name).as_ref().map(Class::offer))
    }

    fn example(&self) -> Offer {
        Offer::named("1x-RTX_4090-24GB-8cpu-32ram")
    }

    /// A `type` may be any class. It has the price of the widest listed class within it.
    fn custom_offer(&self, placement: &Placement, catalogue: &Catalogue) -> Option<Offer> {
        let class = Class::parse(self.named(placement)?)?;
        let within = catalogue.offers.iter().filter(|offer| {
            offer.spot == placement.is_spot()
                && Class::parse(&offer.name).is_some_and(|listed| class.contains(&listed))
        });
        let widest = within.min_by_key(|offer| (offer.size(), offer.price))?;
        Some(Offer { spot: widest.spot, price: widest.price, ..class.offer() })
    }

    /// The only quota is that of searches, which every create needs.
    fn quota_scope(&self, _name: &str) -> String {
        "searches".to_owned()
    }

    fn price_list(&self) -> Option<&dyn PriceList> {
        Some(self)
    }

    fn default_root_gib(&self, _placement: &Placement, _name: &str) -> Option<u32> {
        Some(DEFAULT_DISK_GIB)
    }
}

impl PriceList for Vast {
    fn disk(&self, _catalogue: &Catalogue, _disk_type: Option<&str>, gb: u32) -> Option<Money> {
        self.search.dearest_disk(gb)
    }
}
