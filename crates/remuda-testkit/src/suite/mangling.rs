//! A cloud's own replies, spoilt at random. `REMUDA_MANGLINGS` sets how many.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, Mutex};

use regex::{Captures, Regex};
use remuda_clouds::Clouds;
use remuda_core::driver::{Connector, ListQuery};
use serde_json::json;

use super::Skip;
use super::harness::{FLEET, Harness};
use crate::fake::{Reply, Request, Server};
use crate::http;

static LOOPBACK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"127\.0\.0\.1:\d+").unwrap());
/// A value of JSON, or the text of an XML element. Only whole ones change, so no link leads elsewhere.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"": ?("(?:[^"\\]|\\.)*"|[-\d.]+|true|false|null|\[\])|>([^<\s][^<]*)</"#).unwrap()
});
const ODD_VALUES: [&str; 12] = [
    "null",
    "\"\"",
    "\"ééé\"",
    "\"NaN\"",
    "\"9999-12-31T23:59:59Z\"",
    "[]",
    "{}",
    "0",
    "-1",
    "1e308",
    "4294967295",
    "18446744073709551615",
];

pub async fn no_reply_panics_and_a_broken_one_hides_nothing(
    harness: &Harness<'_>,
) -> Result<(), Skip> {
    let relays = Relays::default();
    let cloud = serde_json::from_str(&relays.divert(&harness.cloud.cloud().to_string())).unwrap();
    let variables = harness.cloud.environment();
    let clouds = Clouds(variables.vars().map(|(name, it)| (name, relays.divert(it))).collect());
    if relays.0.lock().unwrap().servers.is_empty() {
        return Err(Skip("the kind has no API"));
    }
    let fleet = harness.fleet(json!({}));
    harness.up(&fleet).await;
    harness.let_settle(&fleet).await;

    // A new driver each time, so that it signs in again. The last question is the catalogue.
    let kinds = harness.driver.capabilities().kinds;
    let ask = async |question: usize| {
        let driver = clouds.open(&cloud).unwrap();
        driver.account().await?;
        let Some(kind) = kinds.get(question) else {
            let Some(market) = driver.market() else { return Ok(BTreeSet::new()) };
            return market.catalogue().await.map(|_| BTreeSet::new());
        };
        let query = ListQuery { fleet: Some(FLEET.to_owned()), expected: Vec::new() };
        let listed = driver.list(kind.name, &query).await?;
        Ok(listed.into_iter().map(|resource| resource.id).collect())
    };
    let mut truths = Vec::new();
    for question in 0..=kinds.len() {
        relays.arm(None);
        truths.push((ask(question).await.unwrap(), relays.0.lock().unwrap().calls));
    }
    assert!(truths.iter().any(|(ids, _)| !ids.is_empty()));

    for seed in 0..std::env::var("REMUDA_MANGLINGS").map_or(60, |it| it.parse().unwrap()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let question = random.usize(..truths.len());
        let (truth, calls) = &truths[question];
        let (call, is_broken) = (random.usize(..*calls), random.u8(..3) == 0);
        relays.arm(Some(Damage { call, is_broken, random }));
        if let Ok(ids) = ask(question).await {
            assert!(!is_broken || ids == *truth, "seed {seed}, call {call}: {ids:?} for {truth:?}");
        }
    }
    // The relays' handlers refer to the relays, so the cycle must be broken by hand.
    let servers = std::mem::take(&mut relays.0.lock().unwrap().servers);
    drop(servers);
    harness.down(&fleet).await;
    Ok(())
}

/// How the reply to one call is corrupted.
struct Damage {
    call: usize,
    /// Whether the whole reply is corrupted, and not only a few of its values.
    is_broken: bool,
    random: fastrand::Rng,
}

impl Damage {
    fn spoil(&mut self, mut reply: Reply) -> Reply {
        let (random, body) = (&mut self.random, &mut reply.body);
        if self.is_broken {
            match random.u8(..4) {
                0 => body.truncate(body.floor_char_boundary(random.usize(..=body.len() / 2))),
                1 => *body = "<html><body>Please sign in</body></html>".to_owned(),
                2 => body.clear(),
                _ => reply.status = random.choice([401, 403, 429, 500, 503]).unwrap(),
            }
            return reply;
        }
        let values = VALUE.captures_iter(body).filter_map(|it| it.get(1).or(it.get(2)));
        let mut places = random.choose_multiple(values.map(|value| value.range()), 3);
        places.sort_by_key(|place| place.start);
        for place in places.into_iter().rev() {
            body.replace_range(place, random.choice(ODD_VALUES).unwrap());
        }
        reply
    }
}

/// A proxy for each of the cloud's services. Each caches replies, so a request is forwarded once.
#[derive(Clone, Default)]
struct Relays(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    servers: BTreeMap<String, Server>,
    calls: usize,
    damage: Option<Damage>,
}

impl Relays {
    fn arm(&self, damage: Option<Damage>) {
        let mut shared = self.0.lock().unwrap();
        (shared.calls, shared.damage) = (0, damage);
    }

    /// Points every address in a text at its relay.
    fn divert(&self, text: &str) -> String {
        let relay_of = |found: &Captures| {
            let mut shared = self.0.lock().unwrap();
            let entry = shared.servers.entry(found[0].to_owned());
            entry.or_insert_with(|| self.start(found[0].to_owned())).url().replace("http://", "")
        };
        LOOPBACK.replace_all(text, relay_of).into_owned()
    }

    fn start(&self, upstream: String) -> Server {
        let (relays, mut known) = (self.clone(), BTreeMap::new());
        Server::answering(move |request| {
            let question = (request.path.clone(), request.query.clone(), request.body.clone());
            let reply = known.entry(question).or_insert_with(|| {
                // Fakes throttle one call in so many, and a throttled reply must not be cached.
                let mut tries = std::iter::repeat_with(|| forward(&upstream, request)).take(3);
                let mut reply = tries.find(|it| it.status != 429).expect("an unthrottled reply");
                reply.body = relays.divert(&reply.body);
                reply
            });
            let shared = &mut *relays.0.lock().unwrap();
            shared.calls += 1;
            match &mut shared.damage {
                Some(damage) if damage.call + 1 == shared.calls => damage.spoil(reply.clone()),
                _ => reply.clone(),
            }
        })
    }
}

fn forward(upstream: &str, request: &Request) -> Reply {
    let is_end_to_end = |name: &str| !["connection", "content-length", "host"].contains(&name);
    let query =
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(&request.query).finish();
    let call = format!("{} {}?{query}", request.method, request.path);
    let headers = request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let mut headers: Vec<_> = headers.filter(|(name, _)| is_end_to_end(name)).collect();
    headers.push(("connection", "close"));
    let (head, body) =
        http::exchange(upstream, call.trim_end_matches('?'), &headers, &request.body);
    let headers = head.lines().filter_map(|line| line.split_once(": "));
    headers
        .filter(|(name, _)| is_end_to_end(&name.to_lowercase()))
        .fold(Reply::text(http::status(&head), body), |reply, (name, it)| reply.header(name, it))
}
