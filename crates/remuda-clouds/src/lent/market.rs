//! The hosts' hardware as offers. Like hosts make one.

use futures_util::future::join_all;
use remuda_core::market::{Catalogue, Offer};
use remuda_driver_kit::prelude::*;

use super::Lent;

#[async_trait]
impl Market for Lent {
    /// A claimed host is offered too, since the run itself may release it.
    async fn catalogue(&self) -> Result<Catalogue> {
        let hosts = &self.keys.hosts;
        let surveys =
            Vec::from_iter(hosts.iter().map(|host| self.hosts.survey_with_hardware(host)));
        let mut catalogue = Catalogue::default();
        for (host, report) in hosts.iter().zip(join_all(surveys).await) {
            let usable = report.and_then(|report| match report.defect() {
                Some(defect) => Err(invalid(format!("{host}: {defect}"))),
                None => Ok(report),
            });
            let report = match usable {
                Ok(report) => report,
                Err(error) => {
                    catalogue.warnings.push(error.message);
                    continue;
                }
            };
            if let Some(fault) = report.first("gpu-fault").map(excerpt) {
                catalogue
                    .warnings
                    .push(format!("{host} may have GPUs that are not offered, as {fault}"));
            }
            let offer = report.offer();
            match catalogue.offers.iter_mut().find(|it| it.name == offer.name) {
                Some(like) => like.memory_mib = like.memory_mib.min(offer.memory_mib),
                None => catalogue.offers.push(offer),
            }
        }
        Ok(catalogue)
    }

    /// A stored catalogue would pass over a host that has come back, for a cloud that bills.
    fn catalogue_lifetime(&self) -> Duration {
        Duration::ZERO
    }

    fn example(&self) -> Offer {
        Offer::named("8xH100-80gb-64cpu-503gb")
    }
}

#[async_trait]
impl Review for Lent {
    /// Signing in asks no host, so this is where `check` does.
    async fn review(&self, _: &Blueprint) -> Vec<String> {
        self.catalogue().await.map_or_else(|error| vec![error.message], |it| it.warnings)
    }
}
