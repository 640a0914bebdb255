//! What fleets are estimated to have spent.

use std::collections::BTreeMap;

use remuda_core::market::Money;
use remuda_core::state::FleetState;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Market;
use crate::execute::{Freshness, Runtime};
use crate::market::{CloudClient, has_price_list};
use crate::report::{ItemKind, Spend, spend_of};

const BASIS: &str = "Estimates in US dollars: the hourly price of each machine, disk and address, \
    from its request until Remuda saw it gone, less the time that a machine was seen stopped and \
    not billed. Traffic, taxes and discounts are not counted.";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    pub spend: Vec<Spend>,
    /// Of what has a known price.
    pub total: Money,
    /// Whether every price is known.
    pub complete: bool,
    /// What is counted, for a person.
    pub basis: String,
}

impl Default for Cost {
    fn default() -> Self {
        Self { spend: Vec::new(), total: Money::ZERO, complete: true, basis: BASIS.to_owned() }
    }
}

impl Cost {
    /// Adds a fleet's spend, and returns warnings. It calls a cloud only for a price that is not
    /// stored.
    pub async fn add(&mut self, fleet: &str, state: &FleetState, runtime: &Runtime) -> Vec<String> {
        let (connector, now) = (&*runtime.connector, runtime.clock.now());
        let state = &mut state.clone();
        state.follow_clock(runtime.clock.boot_time().as_ref(), now);
        let recorded = spend_of(fleet, state, &BTreeMap::new(), connector, now);
        let unpriced = recorded.iter().filter(|row| row.cost.is_none());
        let clouds = unpriced.filter_map(|row| {
            let cloud = &state.clouds.get(&row.cloud)?.cloud_as_chosen();
            let is_listed = || {
                connector.open(cloud).is_ok_and(|it| has_price_list(&CloudClient::new(cloud, it)))
            };
            (row.item == ItemKind::Machine || is_listed())
                .then(|| (row.cloud.clone(), cloud.clone()))
        });
        let clouds = clouds.collect();
        let market = Market::fetch(&clouds, runtime, Freshness::Cached).await;
        for row in spend_of(fleet, state, &market.catalogues, connector, now) {
            self.total += row.cost.unwrap_or_default();
            self.complete &= row.cost.is_some();
            self.spend.push(row);
        }
        market.warnings()
    }
}
