//! Leader election through a Lease.
//!
//! Every write has a version check, and a Lease expires by the time for which this process has
//! seen it unchanged, so clocks need not agree. `kube-lease-manager` does neither.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub const LEASE: &str = "remuda-controller";
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Election {
    leases: Api<Lease>,
    identity: String,
    lease_duration: Duration,
    /// The Lease's latest version, and when this process first saw it.
    seen: Option<(Option<String>, Instant)>,
}

impl Election {
    pub fn new(client: Client, identity: String, lease_duration: Duration) -> Self {
        Self { leases: Api::default_namespaced(client), identity, lease_duration, seen: None }
    }

    /// Waits until this process leads, and returns the time at which it sent the winning request.
    pub async fn acquire(&mut self) -> Instant {
        loop {
            let began = Instant::now();
            match timeout(self.lease_duration / 2, self.try_acquire()).await {
                Ok(Ok(true)) => return began,
                Ok(Err(error)) if !is_race(&error) => {
                    tracing::warn!("cannot reach the Lease: {error}")
                }
                _ => {}
            }
            sleep(self.lease_duration / 8).await;
        }
    }

    /// Renews the Lease, and returns when another replica may be about to take it.
    pub async fn renew_until_lost(&mut self, mut renewed: Instant) {
        loop {
            sleep(self.lease_duration / 8).await;
            let (began, deadline) = (Instant::now(), renewed + self.lease_duration * 2 / 3);
            match timeout_at(deadline, self.try_acquire()).await {
                Ok(Ok(true)) => renewed = began,
                Ok(Err(_)) if began < deadline => {}
                _ => return,
            }
        }
    }

    /// Releases the Lease, so that the next leader need not wait for it to expire.
    pub async fn release(&self) {
        let release = async {
            let mut lease = self.leases.get(LEASE).await.ok()?;
            lease.spec.as_mut()?.holder_identity.take_if(|holder| *holder == self.identity)?;
            self.leases.replace(LEASE, &PostParams::default(), &lease).await.ok()
        };
        let _ = timeout(RELEASE_TIMEOUT, release).await;
    }

    async fn try_acquire(&mut self) -> kube::Result<bool> {
        let Some(mut lease) = self.leases.get_opt(LEASE).await? else {
            let metadata = ObjectMeta { name: Some(LEASE.to_owned()), ..ObjectMeta::default() };
            let lease = Lease { metadata, spec: Some(self.acquired(LeaseSpec::default())) };
            return self.leases.create(&PostParams::default(), &lease).await.map(|_| true);
        };
        self.seen.take_if(|(version, _)| *version != lease.resource_version());
        let unchanged_for =
            self.seen.get_or_insert((lease.resource_version(), Instant::now())).1.elapsed();
        let spec = lease.spec.take().unwrap_or_default();
        let lease_duration =
            Duration::from_secs(spec.lease_duration_seconds.unwrap_or_default().max(0) as u64);
        let is_anothers =
            spec.holder_identity.as_ref().is_some_and(|it| !it.is_empty() && *it != self.identity);
        if is_anothers && unchanged_for < lease_duration {
            return Ok(false);
        }
        lease.spec = Some(self.acquired(spec));
        self.leases.replace(LEASE, &PostParams::default(), &lease).await.map(|_| true)
    }

    fn acquired(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(Timestamp::now()));
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count + 1));
            spec.acquire_time.clone_from(&now);
        }
        let lease_duration_seconds = Some(self.lease_duration.as_secs_f64().ceil() as i32);
        LeaseSpec { renew_time: now, lease_duration_seconds, ..spec }
    }
}

fn is_race(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 409)
}
