//! The CloudBroker Platform's instances and their types, as its two known clients expect them.
//!
//! Where they say nothing it takes the awkward reading: errors come with status 200, an instance
//! that is starting cannot be stopped, and an instance embeds another object ahead of its own id.

mod types;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Reply, Request, Server};

pub const EMAIL: &str = "ada@example.com";
pub const PASSWORD: &str = "broker:<pass>-marker";
pub const DEPLOYMENT: &str = "dddddddd-0000-4000-8000-000000000001";
pub const TYPES: [&str; 2] =
    ["eeeeeeee-0000-4000-8000-000000000001", "eeeeeeee-0000-4000-8000-000000000002"];

/// How long a new instance stays out of the list, and how long a passing state lasts.
pub const LAG: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Instance {
    pub id: String,
    /// As they were sent, with `-` for `_` in their names.
    pub fields: BTreeMap<String, String>,
    born: Instant,
    stopped: Option<Instant>,
}

impl Instance {
    pub fn status(&self) -> &'static str {
        let (states, since): (&[_], _) = match self.stopped {
            Some(stopped) => (&["running", "stopping", "halted"], stopped),
            None => (&["starting", "initializing", "preparing", "running"], self.born),
        };
        states[(states.len() - 1).min((since.elapsed().as_millis() / LAG.as_millis()) as usize)]
    }

    fn to_xml(&self) -> String {
        let number = u8::from_str_radix(&self.id[self.id.len() - 2..], 16).expect("a UUID");
        let address = |name, network| match self.status() {
            "running" => element(name, &format!("{network}.{number}")),
            _ => format!("<{name} nil=\"true\"/>"),
        };
        let fields: String = self.fields.iter().map(|(name, text)| element(name, text)).collect();
        format!(
            "<instance>\n <region><id>zurich</id><name>Zürich</name><status>halted</status></region>\
             \n {}{fields}{}{}{}\n</instance>",
            element("id", &self.id),
            element("status", self.status()),
            address("external-ip-address", "192.0.2"),
            address("internal-ip-address", "198.51.100"),
        )
    }
}

pub struct Platform {
    /// Halted ones stay for good.
    pub instances: Vec<Instance>,
    /// Whether a new instance gets the name that was asked for.
    pub keeps_names: bool,
    /// The list ends after this many, and does not say so.
    pub longest_list: usize,
    /// Every so many requests, one is throttled.
    pub throttle_every: usize,
    requests: usize,
}

/// An account in which somebody's instance runs already.
pub fn start() -> Server<Platform> {
    let mut platform = Platform {
        instances: Vec::new(),
        keeps_names: true,
        longest_list: usize::MAX,
        throttle_every: 97,
        requests: 0,
    };
    let fields =
        [("name", "suite-work-0"), ("deployment-id", DEPLOYMENT), ("instance-type-id", TYPES[0])];
    platform.add(fields.map(|(name, text)| (name.to_owned(), text.to_owned())).into());
    Server::start(platform, Platform::answer)
}

impl Platform {
    /// The ids of those that are not halted.
    pub fn billed(&self) -> Vec<String> {
        let billed = self.instances.iter().filter(|instance| instance.status() != "halted");
        billed.map(|instance| instance.id.clone()).collect()
    }

    /// Stops an instance as the console would.
    pub fn halt(&mut self, id: &str) {
        self.find(id).expect("the instance exists").stopped = Some(Instant::now() - 2 * LAG);
    }

    pub fn answer(&mut self, request: &Request) -> Reply {
        let expected = format!("Basic {}", BASE64_STANDARD.encode(format!("{EMAIL}:{PASSWORD}")));
        if request.header("authorization") != Some(&expected) {
            return errors(200, Some("authentication"), "Invalid email or password");
        }
        self.requests += 1;
        if self.requests.is_multiple_of(self.throttle_every) {
            return Reply::text(429, "Retry later").header("retry-after", 0);
        }
        self.route(request).unwrap_or_else(|refusal| refusal)
    }

    fn route(&mut self, request: &Request) -> Result<Reply, Reply> {
        match (request.method.as_str(), &request.path.split('/').collect::<Vec<_>>()[1..]) {
            ("GET", ["instances.xml"]) => {
                let listed = self.instances.iter().filter(|one| one.born.elapsed() >= LAG);
                let listed: String = listed.take(self.longest_list).map(Instance::to_xml).collect();
                Ok(document(200, &format!("<instances type=\"array\">{listed}</instances>")))
            }
            ("GET", ["instance_types.xml"]) => Ok(types::instance_types()),
            ("GET", ["instance_types", id, "price.xml"]) => Ok(types::price(id)),
            ("GET", ["deployments.xml"]) => Ok(types::deployments()),
            ("POST", ["instances.xml"]) => self.create(request),
            ("GET", ["instances", file]) if file.ends_with(".xml") => {
                Ok(document(200, &self.find(file.trim_end_matches(".xml"))?.to_xml()))
            }
            ("GET", ["instances", id, "costs.xml"]) => {
                self.find(id)?;
                let fee = |(name, cost)| {
                    format!("<fee>{}{}</fee>", element("name", name), element("total_cost", cost))
                };
                let fees = [("Instance", "-1.0"), ("Platform", "-0.25"), ("Total", "-1.25")];
                Ok(document(200, &format!("<costs>{}</costs>", fees.map(fee).concat())))
            }
            ("PUT", ["instances", id, "stop"]) => {
                let instance = self.find(id)?;
                if instance.status() != "running" || instance.stopped.is_some() {
                    return Err(errors(200, Some("wrong status"), "The instance is not running"));
                }
                instance.stopped = Some(Instant::now());
                Ok(Reply::text(200, " "))
            }
            _ => Err(Reply::text(404, "<!DOCTYPE html><html><body>Not found</body></html>")),
        }
    }

    fn create(&mut self, request: &Request) -> Result<Reply, Reply> {
        let parsed = roxmltree::Document::parse(&request.body).ok();
        let is_xml = request.header("content-type") == Some("application/xml");
        let parsed =
            parsed.filter(|parsed| is_xml && parsed.root_element().has_tag_name("instance"));
        let parsed = parsed.ok_or_else(|| errors(400, None, "Malformed request"))?;
        let field = |node: roxmltree::Node| {
            (node.tag_name().name().replace('_', "-"), node.text().unwrap_or_default().to_owned())
        };
        let children = parsed.root_element().children().filter(roxmltree::Node::is_element);
        let mut fields: BTreeMap<_, _> = children.map(field).collect();
        for (name, known) in [("deployment-id", &[DEPLOYMENT][..]), ("instance-type-id", &TYPES)] {
            if !fields.get(name).is_some_and(|id| known.contains(&id.as_str())) {
                return Err(errors(422, None, &format!("{name} is invalid")));
            }
        }
        if !self.keeps_names {
            fields.insert("name".to_owned(), format!("Instance {}", self.instances.len()));
        }
        Ok(document(201, &self.add(fields).to_xml()))
    }

    fn add(&mut self, fields: BTreeMap<String, String>) -> &Instance {
        let id = format!("cccccccc-0000-4000-8000-{:012x}", self.instances.len() + 1);
        self.instances.push(Instance { id, fields, born: Instant::now(), stopped: None });
        self.instances.last().expect("just added")
    }

    fn find(&mut self, id: &str) -> Result<&mut Instance, Reply> {
        let found = self.instances.iter_mut().find(|instance| instance.id == id);
        found.ok_or_else(|| errors(404, None, "Record not found"))
    }
}

pub fn errors(status: u16, error_type: Option<&str>, message: &str) -> Reply {
    let error_type = error_type.map(|text| element("type", text)).unwrap_or_default();
    document(status, &format!("<errors>{error_type}{}</errors>", element("error", message)))
}

fn document(status: u16, root: &str) -> Reply {
    Reply::text(status, format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{root}\n"))
        .header("content-type", "application/xml; charset=utf-8")
}

fn element(name: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&#62;");
    format!("<{name}>{text}</{name}>")
}
