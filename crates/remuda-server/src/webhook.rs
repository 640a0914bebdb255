//! Posts every event to the operator's URL: in order, at least once, and from one replica at a time.

use std::sync::Arc;
use std::time::Duration;

use remuda_core::{Backoff, Environment};
use remuda_driver_kit::http::Http;
use remuda_ledger::FeedQuery;
use ring::hmac;
use secrecy::{ExposeSecret, SecretString};
use tokio::time::sleep;
use url::Url;

use crate::failure_log::FailureLog;
use crate::wire::Events;
use crate::{Shared, TICK};

/// The webhook's name among the readers of the ledger's events.
pub const READER: &str = "webhook";
const MOST_EVENTS: u32 = 100;
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long the other replicas leave a delivery to this one.
const CLAIM: Duration = Duration::from_secs(25);
const BACKOFF: Backoff = Backoff::new(TICK, Duration::from_secs(60));

pub struct Webhook {
    /// The URL, which is often a secret in itself.
    url: SecretString,
    key: Option<hmac::Key>,
    http: Http,
}

impl Webhook {
    /// Returns `None` unless `url` is an http or https URL. With a `secret`, deliveries are signed.
    pub fn new(url: &str, secret: Option<&str>, environment: &Environment) -> Option<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        Some(Self {
            url: url.as_str().into(),
            key: secret.map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())),
            http: Http::new(environment).timing_out_after(TIMEOUT).reading_at_most(1 << 20),
        })
    }

    async fn post(&self, events: &Events) -> Result<(), String> {
        let body = serde_json::to_vec(events).map_err(|error| error.to_string())?;
        let mut request = http::Request::post(self.url.expose_secret())
            .header(http::header::CONTENT_TYPE, "application/json");
        if let Some(signature) = self.key.as_ref().map(|key| hmac::sign(key, &body)) {
            let hex: String = signature.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
            request = request.header("remuda-signature", format!("sha256={hex}"));
        }
        let request = request.body(body.into()).map_err(|error| error.to_string())?;
        match self.http.send(request).await.map_err(|error| error.message)?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("it answered {status}")),
        }
    }
}

pub async fn deliver_for_ever(shared: Arc<Shared>) {
    let Some(webhook) = &shared.settings.webhook else { return };
    let mut failure_log = FailureLog::new("the webhook");
    let (mut pause, mut failures) = (TICK, 0_u32);
    loop {
        sleep(pause).await;
        (pause, failures) = match failure_log.record(deliver(&shared, webhook).await) {
            Some(count) if count == MOST_EVENTS as usize => (Duration::ZERO, 0),
            Some(_) => (TICK, 0),
            None => {
                shared.metrics.webhook_failures.inc();
                (BACKOFF.pause(failures + 1), failures + 1)
            }
        };
    }
}

/// Posts the next batch of events, and returns how many it had.
async fn deliver(
    shared: &Shared,
    webhook: &Webhook,
) -> Result<usize, Box<dyn std::error::Error + Send + Sync>> {
    let (ledger, last) = (&shared.ledger, *shared.last_event.borrow());
    let Some(place) = ledger.claim_reader(READER, last, CLAIM, shared.now()).await? else {
        return Ok(0);
    };
    let excerpt = FeedQuery { after: Some(place), limit: MOST_EVENTS, ..FeedQuery::default() };
    let entries = ledger.feed(excerpt).await?;
    let (count, end) = (entries.len(), entries.last().map_or(place, |entry| entry.ordinal));
    let posted =
        webhook.post(&Events { events: entries.into_iter().map(Into::into).collect() }).await;
    ledger.move_reader(READER, if posted.is_ok() { end } else { place }).await?;
    Ok(posted.map(|()| count)?)
}
