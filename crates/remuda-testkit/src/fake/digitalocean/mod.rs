//! DigitalOcean. Listings lag, come in short pages and hide GPU droplets; tags are applied late;
//! every change is an action that takes time; and a deleted droplet leaves all that it had.

mod account;
mod addresses;
mod catalogue;
mod droplets;
mod firewalls;
mod keys;
mod spec;
mod tags;
mod volumes;
mod wire;

use std::sync::{Mutex, MutexGuard};

use remuda_core::Environment;
use serde_json::{Value, json};

pub use self::account::Account;
pub use self::spec::Spec;
use self::wire::{Answer, refusal};
use super::{Exchange, Reply, Request, Server};
use crate::suite::{Inventory, TestCloud};

pub const TOKEN: &str = "dop_v1_hush";
pub const REGION: &str = "tor1";
pub const GPU_SIZE: &str = "gpu-h100x1-80gb";
pub const CPU_SIZE: &str = "s-1vcpu-1gb";

pub struct DigitalOcean {
    server: Server<Account>,
    spec: Option<Mutex<Spec>>,
}

impl DigitalOcean {
    pub fn start() -> Self {
        Self { server: Server::start(Account::default(), serve), spec: None }
    }

    /// One that checks every exchange so far against the OpenAPI file, at each inventory.
    pub fn start_checked() -> Self {
        Self { spec: Some(Mutex::new(Spec::load())), ..Self::start() }
    }

    pub fn url(&self) -> &str {
        self.server.url()
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        let mut account = self.server.state();
        account.catch_up();
        account
    }

    pub fn take_exchanges(&self) -> Vec<Exchange> {
        self.server.take_exchanges()
    }

    /// A call by somebody else, such as `POST /tags`, once all that is under way has finished.
    /// Panics unless it works.
    pub fn call(&self, line: &str, body: Value) -> Value {
        let (method, target) = line.split_once(' ').expect("a method and a path");
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let request = Request {
            origin: self.url().to_owned(),
            method: method.to_owned(),
            path: format!("/v2{path}"),
            query: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            headers: Default::default(),
            body: body.to_string(),
        };
        let mut account = self.account();
        account.finish_everything();
        let reply = route(&mut account, &request).unwrap_or_else(|no| panic!("{line}: {no:?}"));
        account.finish_everything();
        serde_json::from_str(&reply.body).unwrap_or_default()
    }
}

impl TestCloud for DigitalOcean {
    fn environment(&self) -> Environment {
        Environment::from_iter([("DIGITALOCEAN_TOKEN", TOKEN)])
    }

    fn cloud(&self) -> Value {
        json!({ "kind": "digitalocean", "region": REGION, "endpoint": self.url(), "settle": "500ms" })
    }

    fn placement(&self) -> Value {
        json!({ "type": GPU_SIZE })
    }

    fn other_placement(&self) -> Option<Value> {
        Some(json!({ "type": CPU_SIZE, "image": "ubuntu-24.04" }))
    }

    fn inventory(&self) -> Inventory {
        if let Some(spec) = &self.spec {
            let mut spec = spec.lock().expect("no check has panicked");
            let exchanges = self.take_exchanges();
            let faults: Vec<_> = exchanges.iter().filter_map(|one| spec.check(one).err()).collect();
            assert!(faults.is_empty(), "against the OpenAPI file: {faults:#?}");
        }
        self.account().inventory()
    }

    fn stop(&self, machine: &str) -> bool {
        self.call(&format!("POST /droplets/{machine}/actions"), json!({ "type": "power_off" }));
        true
    }
}

fn serve(account: &mut Account, request: &Request) -> Reply {
    account.catch_up();
    if request.header("authorization") != Some(&format!("Bearer {TOKEN}")) {
        return refusal(401, "unauthorized", "Unable to authenticate you.");
    }
    let reply = account.admit().and_then(|()| route(account, request));
    account.with_rate_limit(reply.unwrap_or_else(|refusal| refusal))
}

fn route(account: &mut Account, request: &Request) -> Answer {
    let segments = request.segments();
    let segments: Vec<_> = segments.iter().map(String::as_str).collect();
    match segments[..] {
        ["v2", "account", "keys", ref rest @ ..] => keys::serve(account, request, rest),
        ["v2", "droplets", ref rest @ ..] => droplets::serve(account, request, rest),
        ["v2", "firewalls", ref rest @ ..] => firewalls::serve(account, request, rest),
        ["v2", "reserved_ips", ref rest @ ..] => addresses::serve(account, request, rest),
        ["v2", "tags", ref rest @ ..] => tags::serve(account, request, rest),
        ["v2", "volumes", ref rest @ ..] => volumes::serve(account, request, rest),
        ["v2", ref rest @ ..] if request.method == "GET" => {
            catalogue::serve(account, request, rest)
        }
        _ => Err(wire::not_found()),
    }
}
