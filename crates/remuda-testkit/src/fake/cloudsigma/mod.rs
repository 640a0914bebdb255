//! CloudSigma's API 2.0: servers, drives, the library and prices.
//!
//! Where the manual is silent it takes the awkward reading: a clone drops the `meta` and `size` of
//! its request, nothing in a passing state can be deleted, and a start shows only after a while.

mod drives;
mod market;
mod objects;
mod servers;

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use self::objects::{Collection, refuse};
use super::{Reply, Request, Server};

pub const EMAIL: &str = "ada@example.com";
pub const PASSWORD: &str = "sigma:p#ss-marker";
/// A preinstalled disk of 2 GiB in the library.
pub const IMAGE: &str = "aaaaaaaa-0000-4000-8000-000000000001";
pub const IMAGE_NAME: &str = "Ubuntu 24.04 LTS";
/// An installer in the library.
pub const CD: &str = "aaaaaaaa-0000-4000-8000-000000000002";
pub const GPU: &str = "nvidia_a100";
const UNPRICED_GPU: &str = "nvidia_a6000";
const USER: &str = "bbbbbbbb-0000-4000-8000-000000000001";

/// How long a new object stays out of listings, and how long a passing state lasts.
pub const LAG: Duration = Duration::from_millis(12);

/// The two ways in which a lack of GPUs may show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Refuses,
    FallsBack,
}

pub struct Cloud {
    /// Applies to servers that have a GPU.
    pub shortage: Option<Shortage>,
    /// While set, no clone finishes.
    pub holds_clones: bool,
    /// While set, no server is listed.
    pub hides_servers: bool,
    /// What the account pays in.
    pub currency: &'static str,
    /// Caps even `limit=0`.
    pub longest_page: usize,
    /// Every so many requests, one is throttled.
    pub throttle_every: usize,
    servers: Collection,
    drives: Collection,
    requests: usize,
}

pub fn start() -> Server<Cloud> {
    Server::start(Cloud::default(), Cloud::answer)
}

impl Default for Cloud {
    /// An account that holds somebody's drive and server already.
    fn default() -> Self {
        let mut cloud = Self {
            shortage: None,
            holds_clones: false,
            hides_servers: false,
            currency: "USD",
            longest_page: usize::MAX,
            throttle_every: 97,
            servers: Collection::new("servers"),
            drives: Collection::new("drives"),
            requests: 0,
        };
        let drive = json!({ "name": "remuda-notes", "media": "disk", "size": 1 << 30, "meta": {} });
        let drive = cloud.drives.add(drive, "unmounted").id.clone();
        let drives = json!([{ "drive": { "uuid": drive } }]);
        let server = json!({ "name": "suite-work-0", "meta": {}, "drives": drives, "nics": [] });
        cloud.servers.add(server, "running");
        cloud
    }
}

impl Cloud {
    /// Every server's whole definition, listed yet or not.
    pub fn servers(&mut self) -> Vec<Value> {
        self.advance();
        self.servers.all().map(servers::show).collect()
    }

    pub fn drives(&mut self) -> Vec<Value> {
        self.advance();
        self.drives.all().map(|drive| self.show_drive(drive)).collect()
    }

    /// Puts a server in a state, as its console or a fault would.
    pub fn put_server_in(&mut self, id: &str, state: &'static str) {
        self.servers.get_mut(id).expect("the server exists").pass(&[], state);
    }

    /// Takes all but the first drive off a server, as its console would.
    pub fn detach_volumes(&mut self, id: &str) {
        let drives = &mut self.servers.get_mut(id).expect("the server exists").fields["drives"];
        *drives = json!([drives[0]]);
    }

    /// Clones a server as the console does: the same name and `meta`, on other drives.
    pub fn copy_server(&mut self, id: &str) -> String {
        let mut fields = self.servers.get_mut(id).expect("the server exists").fields.clone();
        fields["drives"] = json!([]);
        self.servers.add(fields, "stopped").id.clone()
    }

    fn advance(&mut self) {
        self.servers.advance(None);
        self.drives.advance(self.holds_clones.then_some("cloning_dst"));
    }

    pub fn answer(&mut self, request: &Request) -> Reply {
        let expected = format!("Basic {}", BASE64_STANDARD.encode(format!("{EMAIL}:{PASSWORD}")));
        if request.header("authorization") != Some(&expected) {
            return Reply::empty(401).header("www-authenticate", "Digest realm=\"users\"");
        }
        self.requests += 1;
        if self.requests.is_multiple_of(self.throttle_every) {
            return Reply::text(429, "<html>Too Many Requests</html>").header("retry-after", 0);
        }
        self.advance();
        self.route(request).unwrap_or_else(|refusal| refusal)
    }

    fn route(&mut self, request: &Request) -> Result<Reply, Reply> {
        let no_page = || Reply::text(404, "<html>Not Found</html>");
        let path = request.path.strip_prefix("/api/2.0/").and_then(|path| path.strip_suffix('/'));
        let path: Vec<_> = path.ok_or_else(no_page)?.split('/').collect();
        let body = request.json();
        let page =
            |objects, is_detailed| objects::page(request, objects, is_detailed, self.longest_page);
        match (request.method.as_str(), &path[..], request.param("do")) {
            ("GET", ["profile"], _) => {
                Ok(Reply::json(200, json!({ "uuid": USER, "email": EMAIL })))
            }
            ("GET", ["balance"], _) => {
                Ok(Reply::json(200, json!({ "balance": "500.00", "currency": self.currency })))
            }
            ("GET", ["capabilities"], _) => Ok(Reply::json(200, market::capabilities())),
            ("GET", ["pricing"], _) => Ok(market::pricing(request, self.longest_page)),
            ("GET", ["libdrives"], _) => Ok(page(drives::library(), true)),
            ("GET", ["servers", rest @ ..], _) if matches!(rest, [] | ["detail"]) => {
                let servers = self.servers.listed().filter(|_| !self.hides_servers);
                Ok(page(servers.map(servers::show).collect(), !rest.is_empty()))
            }
            ("GET", ["drives", rest @ ..], _) if matches!(rest, [] | ["detail"]) => {
                let drives = self.drives.listed().map(|drive| self.show_drive(drive));
                Ok(page(drives.collect(), !rest.is_empty()))
            }
            ("GET", ["servers", id], _) => {
                Ok(Reply::json(200, servers::show(self.servers.get_mut(id)?)))
            }
            ("GET", ["drives", id], _) => Ok(Reply::json(200, self.read_drive(id)?)),
            ("POST", ["servers"], _) => self.create_server(objects::unwrapped(&body)),
            ("POST", ["drives"], _) => self.create_drive(objects::unwrapped(&body)),
            ("POST", [from @ ("drives" | "libdrives"), id, "action"], Some("clone")) => {
                self.clone_drive(from, id, &body)
            }
            ("POST", ["drives", id, "action"], Some("resize")) => self.resize_drive(id, &body),
            ("POST", ["servers", id, "action"], Some("start")) => self.start_server(id),
            ("POST", ["servers", id, "action"], Some("stop")) => self.stop_server(id),
            ("POST", ["servers", id, "action"], Some("shutdown")) => self.shut_down_server(id),
            ("POST", [_, _, "action"], _) => Err(refuse(400, "validation", "Unknown action")),
            ("PUT", ["servers", id], _) => self.edit_server(id, &body),
            ("PUT", ["drives", id], _) => self.edit_drive(id, &body),
            ("DELETE", ["servers", id], _) => {
                self.delete_server(id, request.param("recurse").is_some())
            }
            ("DELETE", ["drives", id], _) => self.delete_drive(id),
            _ => Err(no_page()),
        }
    }
}
