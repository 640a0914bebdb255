//! What a cloud sells, and how to ask for one of its offers.

use std::time::Duration;

use async_trait::async_trait;

use super::CloudError;
use crate::market::{Catalogue, Money, Offer};
use crate::spec::Placement;

/// A cloud's offers and prices. The defaults suit a cloud whose placements have a `type` and
/// perhaps a `zone`.
#[async_trait]
pub trait Market: Send + Sync {
    /// Every offer, from the cloud's own APIs. Where only the prices cannot be had, the offers come
    /// without them and with a warning.
    async fn catalogue(&self) -> Result<Catalogue, CloudError>;

    /// Whether [`catalogue`](Self::catalogue) also works for somebody who has no credentials.
    fn is_public(&self) -> bool {
        false
    }

    /// For how long a catalogue may be used before it is fetched again.
    fn catalogue_lifetime(&self) -> Duration {
        Duration::from_secs(60 * 60)
    }

    /// The hardware of one type, where that takes less than the whole catalogue.
    async fn describe(&self, _name: &str) -> Result<Option<Offer>, CloudError> {
        Ok(None)
    }

    /// Any offer that could be in the catalogue, for checking an open placement without a call.
    fn example(&self) -> Offer;

    /// The name of the offer that a placement asks for, if it names one.
    fn named<'p>(&self, placement: &'p Placement) -> Option<&'p str> {
        placement.machine_type.as_deref()
    }

    /// Whether a placement leaves its machine to the pool's `gpu`, `cpus` and `memory`.
    fn is_open(&self, placement: &Placement) -> bool {
        self.named(placement).is_none()
    }

    /// Whether a placement's own keys allow an offer. The engine handles `spot`.
    fn allows(&self, placement: &Placement, offer: &Offer) -> bool {
        self.named(placement).is_none_or(|name| name.eq_ignore_ascii_case(&offer.name))
            && placement.allows_zone(offer.zone.as_deref())
    }

    /// Completes an open placement with the keys that make it buy `offer`, which it must allow. The
    /// ledger stores the placement and the offer but not the result, so no release may change what
    /// they buy.
    fn narrow(&self, placement: &Placement, offer: &Offer) -> Placement {
        let mut narrowed = placement.clone();
        narrowed.machine_type = Some(offer.name.clone());
        narrowed.options.extend(offer.zone.clone().map(|zone| ("zone".to_owned(), zone.into())));
        narrowed
    }

    /// The offer for a placement whose machine has a custom size, and so is in no catalogue.
    fn custom_offer(&self, _placement: &Placement, _catalogue: &Catalogue) -> Option<Offer> {
        None
    }

    /// Whether an offer's processors are Arm's, and not x86-64.
    fn is_arm(&self, _offer: &Offer) -> bool {
        false
    }

    /// A key that is equal for all offers, by name, that share one quota. Spot has quotas of its
    /// own.
    fn quota_scope(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    /// The prices of disks and addresses, if the catalogue has any.
    fn price_list(&self) -> Option<&dyn PriceList> {
        None
    }

    /// The least size in GiB of a type's boot disk where the placement has no `root_disk`, if the
    /// driver sets one. Plans and budgets count it.
    fn default_root_gib(&self, _placement: &Placement, _name: &str) -> Option<u32> {
        None
    }

    /// Whether the address of `public_ip: auto` is billed like a static one.
    fn bills_every_address(&self) -> bool {
        false
    }
}

/// Reads what disks and addresses cost an hour from a catalogue's `rates`.
pub trait PriceList {
    /// The hourly price of a disk. Without `disk_type`, it is of the driver's default type.
    fn disk(&self, catalogue: &Catalogue, disk_type: Option<&str>, gb: u32) -> Option<Money>;

    fn address(&self, _catalogue: &Catalogue) -> Option<Money> {
        None
    }
}
