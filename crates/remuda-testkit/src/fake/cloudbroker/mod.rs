//! The CloudBroker Platform's instances and their types, as its two known clients expect them.
//!
//! Where they say nothing it takes the awkward reading: errors come with status 200, an instance
//! that is starting cannot be stopped, and an instance embeds another object ahead of its own id.

mod types;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Answer, Api, Fake, Item, Reply, Request, Server, Store};

pub const EMAIL: &str = "ada@example.com";
pub const PASSWORD: &str = "broker:<pass>-marker";
pub const DEPLOYMENT: &str = "dddddddd-0000-4000-8000-000000000001";
pub const TYPES: [&str; 2] =
    ["eeeeeeee-0000-4000-8000-000000000001", "eeeeeeee-0000-4000-8000-000000000002"];

/// How long a new instance stays out of the list, and how long a passing state lasts.
pub const LAG: Duration = Duration::from_millis(10);

/// An instance's fields as they were sent, with `-` for `_` in their names.
type Fields = BTreeMap<String, String>;

pub type Platform = Fake<Account>;

pub struct Account {
    /// Halted ones stay for good.
    pub instances: Store<Fields>,
    /// Whether a new instance gets the name that was asked for.
    pub keeps_names: bool,
}

pub fn start() -> Server<Platform> {
    Platform::start()
}

impl Default for Account {
    /// An account that holds somebody's instance already.
    fn default() -> Self {
        let instances = Store::new(LAG, |_| errors(404, None, "Record not found"));
        let mut account = Self { instances, keeps_names: true };
        let fields = [
            ("name", "suite-work-0"),
            ("deployment-id", DEPLOYMENT),
            ("instance-type-id", TYPES[0]),
        ];
        account.add(fields.map(|(name, text)| (name.to_owned(), text.to_owned())).into());
        account
    }
}

impl Platform {
    /// The ids of the instances that are not halted.
    pub fn billed(&mut self) -> Vec<String> {
        self.catch_up();
        let billed = self.instances.all().filter(|instance| instance.state() != "halted");
        billed.map(|instance| instance.id.clone()).collect()
    }

    /// Stops an instance as the console would.
    pub fn halt(&mut self, id: &str) {
        self.instances.get_mut(id).expect("the instance exists").pass(&[], "halted");
    }
}

impl Api for Account {
    fn screen(&mut self, request: &Request) -> Option<Reply> {
        let refusal = || errors(200, Some("authentication"), "Invalid email or password");
        (!request.has_basic_auth(EMAIL, PASSWORD)).then(refusal)
    }

    fn throttled(&self) -> Reply {
        Reply::text(429, "Retry later").header("retry-after", 0)
    }

    fn no_route() -> Reply {
        Reply::text(404, "<!DOCTYPE html><html><body>Not found</body></html>")
    }

    fn advance(&mut self, now: Instant) {
        self.instances.advance(now, None);
    }

    fn route(fake: &mut Platform, request: &Request, path: &[&str]) -> Answer {
        match (request.method.as_str(), path) {
            // A list that is cut short does not say so.
            ("GET", ["instances.xml"]) => {
                let all = fake.instances.listed().map(to_xml).collect();
                let listed = fake.page(all, 0, usize::MAX).0.concat();
                Ok(document(200, &format!("<instances type=\"array\">{listed}</instances>")))
            }
            ("GET", ["instance_types.xml"]) => Ok(types::instance_types()),
            ("GET", ["instance_types", id, "price.xml"]) => Ok(types::price(id)),
            ("GET", ["deployments.xml"]) => Ok(types::deployments()),
            ("POST", ["instances.xml"]) => fake.create(request),
            ("GET", ["instances", file]) if file.ends_with(".xml") => {
                Ok(document(200, &to_xml(fake.instances.get(file.trim_end_matches(".xml"))?)))
            }
            ("GET", ["instances", id, "costs.xml"]) => {
                fake.instances.get(id)?;
                let fee = |(name, cost)| {
                    format!("<fee>{}{}</fee>", element("name", name), element("total_cost", cost))
                };
                let fees = [("Instance", "-1.0"), ("Platform", "-0.25"), ("Total", "-1.25")];
                Ok(document(200, &format!("<costs>{}</costs>", fees.map(fee).concat())))
            }
            ("PUT", ["instances", id, "stop"]) => {
                let instance = fake.instances.get_mut(id)?;
                if instance.state() != "running" || !instance.is_settled() {
                    return Err(errors(200, Some("wrong status"), "The instance is not running"));
                }
                instance.pass(&["running", "stopping"], "halted");
                Ok(Reply::text(200, " "))
            }
            _ => Err(Self::no_route()),
        }
    }
}

impl Account {
    fn create(&mut self, request: &Request) -> Answer {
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
            fields.insert("name".to_owned(), format!("Instance {}", self.instances.all().len()));
        }
        Ok(document(201, &to_xml(self.add(fields))))
    }

    fn add(&mut self, fields: Fields) -> &Item<Fields> {
        let id = format!("cccccccc-0000-4000-8000-{:012x}", self.instances.next_number());
        self.instances
            .insert(id, fields)
            .pass(&["starting", "initializing", "preparing"], "running")
    }
}

fn to_xml(instance: &Item<Fields>) -> String {
    let address = |name, network| match instance.state() {
        "running" => element(name, &format!("{network}.{}", instance.number % 256)),
        _ => format!("<{name} nil=\"true\"/>"),
    };
    let fields: String = instance.iter().map(|(name, text)| element(name, text)).collect();
    format!(
        "<instance>\n <region><id>zurich</id><name>Zürich</name><status>halted</status></region>\
         \n {}{fields}{}{}{}\n</instance>",
        element("id", &instance.id),
        element("status", instance.state()),
        address("external-ip-address", "192.0.2"),
        address("internal-ip-address", "198.51.100"),
    )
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
