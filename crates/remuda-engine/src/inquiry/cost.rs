//! What fleets are estimated to have spent.

use std::collections::BTreeMap;

use remuda_core::market::Money;
use remuda_core::state::FleetState;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Market;
use crate::{Freshness, Runtime, Spend, spend_of};

const BASIS: &str = "Estimates in US dollars: each machine's hourly price, from its request until \
    Remuda saw it gone, less the time that it was seen stopped and not billed. Disks, addresses, \
    traffic, taxes and discounts are not counted.";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    pub spend: Vec<Spend>,
    /// Of the machines whose prices are known.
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
    /// Only a cloud with machines that were bought at an unknown price is called. Returns warnings.
    pub async fn add(&mut self, fleet: &str, state: &FleetState, runtime: &Runtime) -> Vec<String> {
        let (connector, now) = (&*runtime.connector, runtime.clock.now());
        let recorded = spend_of(fleet, state, &BTreeMap::new(), connector, now);
        let unpriced = recorded.iter().filter(|row| row.cost.is_none());
        let clouds = unpriced.filter_map(|row| {
            Some((row.cloud.clone(), state.clouds.get(&row.cloud)?.cloud.clone()))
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
