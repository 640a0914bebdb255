//! A cache of drivers that outlives a run, so that many fleets share a sign-in and its connections.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use remuda_core::driver::{Connector, Driver};
use remuda_core::market::Catalogue;
use remuda_core::spec::{Cloud, Problem};
use tokio::time::Instant;

/// How long a driver is cached. It reads its credentials once, so a rotation takes this long to
/// show.
const KEPT_FOR: Duration = Duration::from_secs(5 * 60);

pub struct CachingConnector {
    connector: Arc<dyn Connector>,
    opened: Mutex<Vec<Opened>>,
}

struct Opened {
    cloud: Cloud,
    driver: Arc<dyn Driver>,
    at: Instant,
}

impl CachingConnector {
    pub fn new(connector: Arc<dyn Connector>) -> Self {
        Self { connector, opened: Mutex::default() }
    }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the connector's own method")]
impl Connector for CachingConnector {
    fn open(&self, cloud: &Cloud) -> Result<Arc<dyn Driver>, Problem> {
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        opened.retain(|it| it.at.elapsed() < KEPT_FOR);
        if let Some(known) = opened.iter().find(|it| it.cloud == *cloud) {
            return Ok(Arc::clone(&known.driver));
        }
        let driver = self.connector.open(cloud)?;
        opened.push(Opened {
            cloud: cloud.clone(),
            driver: Arc::clone(&driver),
            at: Instant::now(),
        });
        Ok(driver)
    }

    fn cached_catalogue(&self, cloud: &Cloud, account: &str) -> Option<Catalogue> {
        self.connector.cached_catalogue(cloud, account)
    }

    fn cache_catalogue(&self, cloud: &Cloud, account: &str, catalogue: &Catalogue) {
        self.connector.cache_catalogue(cloud, account, catalogue);
    }
}
