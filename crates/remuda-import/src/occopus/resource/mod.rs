//! A `resource` section as a cloud and a placement. Each handler has a module.

mod azure;
mod cloudbroker;
mod cloudsigma;
mod ec2;
mod nova;
mod sign_in;

use remuda_core::spec::LoadError;
use remuda_core::spec::yaml::{Map, Yaml};

use super::definitions::Implementation;
use super::template::{Scope, Stage};
use super::variables::typed;
use crate::names::Names;
use crate::notes::placeholder;
use crate::section::{Section, boolean};
use crate::source::Node;
use sign_in::SignIn;

type Translate = fn(&Resource<'_>, &mut Mapped) -> Result<(), LoadError>;

/// Each handler's name in Occopus, the kind that it becomes, and its translation.
const HANDLERS: [(&str, &str, Translate); 6] = [
    ("ec2", "ec2", ec2::translate),
    ("nova", "openstack", nova::translate),
    ("cloudsigma", "cloudsigma", cloudsigma::translate),
    ("cloudbroker", "cloudbroker", cloudbroker::translate),
    ("azure_vm", "azure-vm", azure::machine),
    ("azure_aci", "azure-aci", azure::container),
];

/// What one implementation adds to the fleet file.
#[derive(Default)]
pub struct Mapped {
    cloud: Map,
    pub placement: Map,
    pub ports: Vec<Yaml>,
    pub firewall: Firewall,
    pub labels: Map,
}

#[derive(Default, PartialEq, Eq)]
pub enum Firewall {
    /// The same as under Occopus.
    #[default]
    Unchanged,
    /// Remuda makes one where Occopus did not.
    Remudas,
}

/// The `clouds` section, in which resources on one account share an entry.
#[derive(Default)]
pub struct Clouds {
    pub section: Map,
    names: Names,
    known: Vec<(Map, SignIn, String)>,
}

impl Clouds {
    fn name_of(&mut self, label: &str, kind: &str, keys: Map, sign_in: SignIn) -> String {
        let keys = Map::default().with("kind", kind).joined(keys);
        let same = self.known.iter().find(|known| known.0 == keys && known.1 == sign_in);
        if let Some((.., name)) = same {
            return name.clone();
        }
        let name = self.names.claim(label);
        // The usual variables can hold only one account's secrets.
        let is_taken = self.known.iter().any(|known| known.1.competes_with(&sign_in));
        let entry = keys.clone().joined(sign_in.keys(is_taken.then_some(&name)));
        self.section.push(&name, entry);
        self.known.push((keys, sign_in, name.clone()));
        name
    }
}

pub fn is_known(handler: &str) -> bool {
    HANDLERS.iter().any(|(name, ..)| *name == handler)
}

pub fn is_public(implementation: &Implementation<'_>) -> bool {
    let resource = implementation.resource;
    match implementation.handler {
        "nova" => nova::has_floating_ip(resource),
        "azure_vm" => {
            resource.get_str("public_ip_needed").is_some_and(|it| boolean(it) != Some(false))
        }
        "azure_aci" => {
            !resource.get_str("network_type").is_some_and(|it| it.eq_ignore_ascii_case("private"))
        }
        handler => is_known(handler),
    }
}

pub fn translate(scope: &Scope<'_>, clouds: &mut Clouds) -> Result<Mapped, LoadError> {
    let Implementation { resource: node, handler, .. } = *scope.implementation;
    let notes = scope.context.notes;
    let mut mapped = Mapped::default();
    let Some((_, kind, translate)) = HANDLERS.iter().find(|(name, ..)| *name == handler) else {
        let cloud = placeholder("cloud");
        let place = &node.get("type").unwrap_or(node).place;
        let message =
            format!("the `{handler}` handler has no equivalent: name a cloud for `{cloud}`");
        notes.warn(place, message);
        mapped.placement.push("cloud", cloud);
        mapped.placement.comment(format!("Left out: the `{handler}` resource."));
        return Ok(mapped);
    };
    let what = format!("a resource on `{handler}`");
    let resource = Resource { section: Section::new(node, &what)?, scope };
    resource.section.get("type");
    let label = resource.section.get("name").and_then(Node::as_str).unwrap_or(kind);
    translate(&resource, &mut mapped)?;
    resource.section.finish(notes);
    let sign_in = SignIn::find(scope);
    let cloud = clouds.name_of(label, kind, std::mem::take(&mut mapped.cloud), sign_in);
    mapped.placement = Map::default().with("cloud", cloud).joined(mapped.placement);
    Ok(mapped)
}

/// A section whose values come with their templates filled in and their placeholders listed.
struct Resource<'a> {
    section: Section<'a>,
    scope: &'a Scope<'a>,
}

impl<'a> Resource<'a> {
    fn warn(&self, node: &Node, message: impl Into<String>) {
        self.scope.context.notes.warn(&node.place, message);
    }

    fn text(&self, node: &Node) -> Result<String, LoadError> {
        let written = node.text()?;
        self.scope.context.notes.list_placeholders(&node.place, written);
        Ok(self.scope.fill(written, &node.place, Stage::Value))
    }

    fn get(&self, key: &'static str) -> Result<Option<String>, LoadError> {
        let text = self.section.get(key).map(|node| self.text(node)).transpose()?;
        Ok(text.filter(|text| !text.trim().is_empty()))
    }

    /// A required key's value. Occopus would refuse its absence; here it becomes a placeholder.
    fn require(&self, key: &'static str) -> Result<String, LoadError> {
        Ok(self.get(key)?.unwrap_or_else(|| {
            let replacement = placeholder(key);
            self.warn(self.section.node, format!("`{key}` is missing: fill in `{replacement}`"));
            replacement
        }))
    }

    fn list(&self, key: &'static str) -> Result<Vec<String>, LoadError> {
        let items = self
            .section
            .items(key)
            .iter()
            .filter(|item| item.to_value() != serde_json::Value::Null);
        items.map(|item| self.text(item)).collect()
    }

    /// The `endpoint`, without any user and password in it.
    fn endpoint(&self) -> Result<String, LoadError> {
        let url = self.require("endpoint")?;
        let Some((before, host)) = url.rsplit_once('@') else { return Ok(url) };
        let node = self.section.get("endpoint").unwrap_or(self.section.node);
        self.warn(node, "the credentials in `endpoint` are left out");
        let scheme = if before.starts_with("http://") { "http" } else { "https" };
        Ok(format!("{scheme}://{host}"))
    }

    /// The start of the machines' names.
    fn machine_name(&self, key: &'static str) -> Result<Option<String>, LoadError> {
        self.section.get(key).map_or(Ok(None), |node| self.as_machine_name(node))
    }

    fn as_machine_name(&self, node: &Node) -> Result<Option<String>, LoadError> {
        self.scope.context.notes.list_placeholders(&node.place, node.text()?);
        let name = self.scope.fill(node.text()?, &node.place, Stage::Name);
        Ok(Some(name.trim_matches(['-', '_', '.', ' ']).to_owned()).filter(|name| !name.is_empty()))
    }

    /// Warns of a key that has no equivalent, if it is there.
    fn leave_out(&self, key: &'static str, why: &str) {
        if let Some(node) = self.section.get(key) {
            self.warn(node, format!("`{key}` is left out: {why}"));
        }
    }

    fn description(&self) -> Result<Self, LoadError> {
        let section = Section::new(self.section.require("description")?, "`description`")?;
        Ok(Self { section, scope: self.scope })
    }

    /// The keys that nobody asked for, to be passed on as they are.
    fn extra(&self) -> Map {
        self.section
            .rest()
            .into_iter()
            .map(|(key, it)| (key, self.scope.fill_tree(key, it)))
            .collect()
    }
}

/// A number, or the placeholder for one.
fn number(text: &str) -> Yaml {
    typed(text, true)
}

/// A size in GB, or the placeholder for one.
fn gigabytes(text: &str) -> Yaml {
    if text.parse::<f64>().is_ok() { format!("{text}GB").into() } else { text.into() }
}
