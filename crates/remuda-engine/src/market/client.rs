//! A cloud's settings together with its driver.

use std::sync::Arc;
use std::time::Duration;

use remuda_core::driver::{Capabilities, Driver, Feature};
use remuda_core::spec::{Cloud, Placement, Pool};
use remuda_core::state::Shape;

/// One cloud whose driver has been opened.
#[derive(Clone)]
pub struct CloudClient {
    pub spec: Cloud,
    pub driver: Arc<dyn Driver>,
    pub capabilities: &'static Capabilities,
    pub settle: Duration,
}

impl CloudClient {
    pub fn new(spec: &Cloud, driver: Arc<dyn Driver>) -> Self {
        let capabilities = driver.capabilities();
        let settle = spec.settle.map_or(capabilities.settle, |settle| settle.duration());
        Self { spec: spec.clone(), driver, capabilities, settle }
    }

    /// The fields of a placement that a shape stores, and whose change makes a node drift.
    pub fn drift_fields(&self, placement: &Placement) -> Placement {
        Placement { price: None, ..self.driver.drift_fields(placement) }
    }

    /// Whether Remuda can change a pool's nodes here while they run.
    pub fn can_update(&self, pool: &Pool) -> bool {
        self.driver.access().is_some_and(|access| access.can_update(pool))
    }

    /// Whether a pool's node here can go from one shape to another on the machine that it has.
    pub fn can_reshape(&self, pool: &Pool, old: &Shape, new: &Shape) -> bool {
        old.can_become(new, self.can_update(pool))
            && (!self.capabilities.supports(Feature::FixedVolumes) || old.has_volumes_of(new))
            && (!self.capabilities.supports(Feature::FixedImage) || old.has_image_of(new))
    }

    /// The account as the ledger stores it, given the driver's name for it.
    pub fn qualify(&self, account: &str) -> String {
        format!("{} {account}", self.spec.kind)
    }

    pub fn unqualify<'a>(&self, stored: &'a str) -> &'a str {
        stored.split_once(' ').map_or(stored, |(_, account)| account)
    }
}
