//! The GPUs of a type that a placement names.

use remuda_core::driver::Market;
use remuda_core::market::Catalogue;
use remuda_core::spec::Placement;
use remuda_core::state::Hardware;

pub fn hardware_in(
    catalogue: &Catalogue,
    market: &dyn Market,
    placement: &Placement,
) -> Option<Hardware> {
    let listed = || {
        let name = market.named(placement)?;
        catalogue.offers.iter().find(|offer| offer.name.eq_ignore_ascii_case(name)).cloned()
    };
    let offer = market.custom_offer(placement, catalogue).or_else(listed)?;
    Some(Hardware { gpus: offer.gpus })
}
