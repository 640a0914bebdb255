//! The OpenStack lab, and a way to ask it things that shares no code with the driver.

use std::collections::BTreeMap;
use std::fs::File;
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use remuda_core::Environment;
use serde_json::{Value, json};

pub const FLAVOR: &str = "small";
pub const IMAGE: &str = "ubuntu-24.04";

/// The node types of which the lab has two hosts.
pub const PAIRS: [&str; 5] =
    ["gpu_p100", "compute_haswell", "gpu_v100", "gpu_a100_pcie", "gpu_mi100"];
/// The node type of which the lab has one host.
pub const SINGLE: &str = "gpu_rtx_6000";

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../labs/openstack");
const PASSWORD: &str = "lab-password";

/// A service of the lab. Its value is the offset of its port from the lab's first port.
#[derive(Clone, Copy)]
pub enum Service {
    Keystone = 0,
    Glance = 2,
    Nova = 3,
    Neutron = 4,
    Cinder = 5,
    Blazar = 6,
    /// Its tokens last 30 seconds.
    BriefKeystone = 10,
}

/// The driver's name for each kind, where it is listed, and the key of the list. What uses
/// something comes before it.
const KINDS: [(&str, Service, &str, &str); 7] = [
    ("server", Service::Nova, "/servers", "servers"),
    ("volume", Service::Cinder, "/volumes", "volumes"),
    ("lease", Service::Blazar, "/leases", "leases"),
    ("floating-ip", Service::Neutron, "/floatingips", "floatingips"),
    ("port", Service::Neutron, "/ports", "ports"),
    ("security-group", Service::Neutron, "/security-groups", "security_groups"),
    ("key-pair", Service::Nova, "/os-keypairs", "keypairs"),
];

/// Starts the lab unless it is running, and leaves it so. Panics if it cannot.
fn first_port() -> u16 {
    static PORT: OnceLock<u16> = OnceLock::new();
    *PORT.get_or_init(|| {
        let started = Command::new(SCRIPT).arg("up").status();
        assert!(started.is_ok_and(|status| status.success()), "`labs/openstack up` failed");
        let exports = Command::new(SCRIPT).arg("env").output().expect("the lab's script runs");
        let exports = String::from_utf8_lossy(&exports.stdout);
        let port = exports.lines().find_map(|line| line.strip_prefix("export LAB_PORT="));
        port.and_then(|port| port.parse().ok()).expect("the lab names its port")
    })
}

impl Service {
    pub fn address(self) -> String {
        format!("127.0.0.1:{}", first_port() + self as u16)
    }
}

/// A user, signed in to the project of the same name.
pub struct User {
    pub name: String,
    pub id: String,
    pub project: String,
    pub token: String,
}

impl User {
    pub fn admin() -> Self {
        Self::sign_in("admin")
    }

    fn sign_in(name: &str) -> Self {
        let domain = json!({ "id": "default" });
        let user = json!({ "name": name, "domain": domain, "password": PASSWORD });
        let auth = json!({ "auth": {
            "identity": { "methods": ["password"], "password": { "user": user } },
            "scope": { "project": { "name": name, "domain": domain } },
        }});
        let (head, body) = exchange(Service::Keystone, "POST /v3/auth/tokens", "", &auth);
        let token = head.lines().find_map(|line| line.strip_prefix("X-Subject-Token: "));
        Self {
            name: name.to_owned(),
            token: token.unwrap_or_else(|| panic!("{name} cannot sign in: {body}")).to_owned(),
            id: text(&body["token"]["user"]["id"]),
            project: text(&body["token"]["project"]["id"]),
        }
    }

    /// Makes one call, such as `GET /servers`. The error is the reply's status line and body.
    pub fn try_call(&self, service: Service, call: &str, body: Value) -> Result<Value, String> {
        let root = match service {
            Service::Keystone | Service::BriefKeystone => "/v3",
            Service::Glance => "/v2",
            Service::Nova => "/v2.1",
            Service::Neutron => "/v2.0",
            Service::Cinder => &format!("/v3/{}", self.project),
            Service::Blazar => "/v1",
        };
        let call = call.replacen(' ', &format!(" {root}"), 1);
        let (head, body) = exchange(service, &call, &self.token, &body);
        match head.split(' ').nth(1) {
            Some(status) if status.starts_with('2') => Ok(body),
            status => Err(format!("{call}: {status:?} {body}")),
        }
    }

    /// Makes one call, and panics unless it works.
    pub fn call(&self, service: Service, call: &str, body: Value) -> Value {
        self.try_call(service, call, body).unwrap_or_else(|refusal| panic!("{refusal}"))
    }

    pub fn get(&self, service: Service, path: &str) -> Value {
        self.call(service, &format!("GET {path}"), Value::Null)
    }

    /// Creates something whose request and reply are both wrapped in `key`, and returns its id.
    pub fn make(&self, service: Service, path: &str, key: &str, fields: Value) -> String {
        text(&self.call(service, &format!("POST {path}"), json!({ key: fields }))[key]["id"])
    }

    /// The id of the item that has this name in the list at `path`.
    pub fn id_of(&self, service: Service, path: &str, name: &str) -> String {
        let reply = self.get(service, path);
        let mut items = reply[&path[1..]].as_array().into_iter().flatten();
        text(&items.find(|item| item["name"] == name).expect("the lab has it")["id"])
    }

    fn grant(&self, user: &str, project: &str, role: &str) {
        let role = self.id_of(Service::Keystone, "/roles", role);
        let call = format!("PUT /projects/{project}/users/{user}/roles/{role}");
        self.call(Service::Keystone, &call, Value::Null);
    }

    /// Everything of one kind in the project, in full, whatever its mark.
    pub fn all(&self, kind: &str) -> Vec<Value> {
        let (_, service, path, key) = KINDS.iter().find(|one| one.0 == kind).expect("a known kind");
        let path = match (kind, service) {
            ("server" | "volume", _) => format!("{path}/detail"),
            (_, Service::Neutron) => format!("{path}?project_id={}", self.project),
            _ => (*path).to_owned(),
        };
        let mut items = self.get(*service, &path)[key].as_array().expect("a list").clone();
        items.retain(|item| kind != "security-group" || item["name"] != "default");
        items
    }

    /// The ids of all that exists. Kinds with nothing are left out.
    pub fn inventory(&self) -> BTreeMap<&'static str, Vec<String>> {
        let found = KINDS.map(|(kind, ..)| {
            let mut ids: Vec<_> = self.all(kind).iter().map(id).collect();
            ids.sort();
            (kind, ids)
        });
        found.into_iter().filter(|(_, ids)| !ids.is_empty()).collect()
    }

    /// Deletes everything in the project. Returns whether it came to be empty.
    pub fn empty(&self) -> bool {
        KINDS.iter().all(|(kind, service, path, _)| {
            eventually(|| {
                let left = self.all(kind);
                for item in &left {
                    let _ = self.try_call(
                        *service,
                        &format!("DELETE {path}/{}", id(item)),
                        Value::Null,
                    );
                }
                left.is_empty()
            })
        })
    }
}

/// A project of one test's own, with a plain member. It shares the network `private`, and the
/// site's hosts. It is emptied and removed when dropped.
pub struct Project {
    member: User,
    pub admin: User,
    sharing: String,
    hosts: Vec<File>,
}

impl Project {
    pub fn create() -> Self {
        let admin = User::admin();
        let name = format!("test-{:08x}", fastrand::u32(..));
        let fields = json!({ "name": name, "domain_id": "default" });
        let project = admin.make(Service::Keystone, "/projects", "project", fields);
        let fields = json!({ "name": name, "domain_id": "default", "password": PASSWORD });
        let user = admin.make(Service::Keystone, "/users", "user", fields);
        admin.grant(&user, &project, "member");
        let private = admin.id_of(Service::Neutron, "/networks", "private");
        let mut made =
            Self { member: User::sign_in(&name), admin, sharing: String::new(), hosts: Vec::new() };
        made.sharing = made.share(&private, "access_as_shared");
        made
    }

    /// Lets the project use a network. Returns the id of the policy.
    pub fn share(&self, network: &str, action: &str) -> String {
        let policy = json!({ "object_type": "network", "object_id": network, "action": action, "target_tenant": self.project });
        self.admin.make(Service::Neutron, "/rbac-policies", "rbac_policy", policy)
    }

    /// Waits until one of these node types is used by no other test, in any process, and takes it.
    pub fn take_hosts(&mut self, node_types: &[&'static str]) -> &'static str {
        loop {
            for node_type in node_types {
                let name = format!("remuda-openstack-{}-{node_type}.lock", first_port());
                let lock = File::create(std::env::temp_dir().join(name)).expect("a lock file");
                if lock.try_lock().is_ok() {
                    self.hosts.push(lock);
                    return node_type;
                }
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// Sets one of Nova's, Neutron's or Cinder's quotas.
    pub fn limit(&self, service: Service, resource: &str, most: u32) {
        let (path, key) = match service {
            Service::Neutron => ("quotas", "quota"),
            _ => ("os-quota-sets", "quota_set"),
        };
        let call = format!("PUT /{path}/{}", self.project);
        self.admin.call(service, &call, json!({ key: { resource: most } }));
    }

    /// The member's credentials, as an openrc file would set them.
    pub fn environment(&self) -> Environment {
        Environment::from_iter([
            ("OS_AUTH_URL", format!("http://{}/v3", Service::Keystone.address())),
            ("OS_USERNAME", self.name.clone()),
            ("OS_PASSWORD", PASSWORD.to_owned()),
            ("OS_PROJECT_NAME", self.name.clone()),
        ])
    }
}

impl std::ops::Deref for Project {
    type Target = User;

    fn deref(&self) -> &User {
        &self.member
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if self.empty() {
            let delete = |service, path| {
                self.admin.try_call(service, &format!("DELETE {path}"), Value::Null)
            };
            let _ = delete(Service::Neutron, format!("/rbac-policies/{}", self.sharing));
            let _ = delete(Service::Keystone, format!("/users/{}", self.id));
            let _ = delete(Service::Keystone, format!("/projects/{}", self.project));
        }
    }
}

/// Whether `condition` comes true within two minutes.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(500));
    }
    true
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}

fn id(item: &Value) -> String {
    text(item.get("id").unwrap_or(&item["keypair"]["name"]))
}

/// The head and the body of the reply to a request that starts like `GET /v3/roles`.
fn exchange(service: Service, call: &str, token: &str, body: &Value) -> (String, Value) {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let mut headers = vec![
        ("Accept", "application/json"),
        ("Content-Type", "application/json"),
        ("X-OpenStack-Nova-API-Version", "2.61"),
    ];
    headers
        .extend(call.contains("/attachments").then_some(("OpenStack-API-Version", "volume 3.27")));
    headers.extend((!token.is_empty()).then_some(("X-Auth-Token", token)));
    let (head, body) = crate::http::exchange(&service.address(), call, &headers, &body);
    (head, serde_json::from_str(&body).unwrap_or_default())
}
