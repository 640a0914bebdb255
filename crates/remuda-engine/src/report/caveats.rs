//! Where a pool's new nodes get less than it asks for, and what their drivers warn of.

use remuda_core::market::Gpus;

use crate::market::{NO_FABRIC, hardware_in};
use crate::model::RunState;
use crate::plan::{NodeView, fabric};

/// The caveats of a node that is to be bought.
pub fn of(state: &RunState, node: &NodeView) -> impl Iterator<Item = String> + use<> {
    let (name, gpus) = (node.slot.pool.as_str(), gpus_of(node));
    // Without GPUs, the lack of a fabric is no news.
    let is_expected =
        gpus.is_some() && node.pool.spec.wants_fabric() && node.config.fabric.is_none();
    let unsold = is_expected.then(|| match node.client.driver.fabrics() {
        Some(_) => "this type has none".to_owned(),
        None => NO_FABRIC.to_owned(),
    });
    let no_fabric = fabric::why_without(state, name, node.config).or(unsold);
    let chosen = node.config.offer.as_ref().and_then(|offer| offer.gpus.as_ref());
    let form = chosen.zip(node.pool.spec.gpu.as_ref()).and_then(|(gpus, request)| {
        let (form, cloud) = (request.unchecked_form(gpus)?, &node.config.cloud);
        Some(format!(
            "`{form}` is ignored, as `{cloud}` does not give the form of its {}",
            gpus.model
        ))
    });
    let of_parts: Vec<_> = node.config.blueprint.parts.iter().filter_map(|it| it.caveat).collect();
    let of_parts = of_parts.into_iter().map(str::to_owned);
    no_fabric.map(|why| format!("no fast network: {why}")).into_iter().chain(form).chain(of_parts)
}

fn gpus_of(node: &NodeView) -> Option<Gpus> {
    let candidate = node.pool.candidate_of(node.config)?;
    match candidate.offer {
        Some(offer) => offer.gpus.clone(),
        None => {
            let (option, market) = (candidate.option, node.client.driver.market()?);
            hardware_in(option.catalogue.fetched()?, market, &option.placement)?.gpus
        }
    }
}
