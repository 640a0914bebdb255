//! Which URL each service has in one region.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use url::Url;

use super::profile::Profile;
use super::suggest::alternatives;
use super::wire::beneath;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Nova,
    Neutron,
    Glance,
    Cinder,
    Blazar,
}

impl Service {
    const ALL: [Self; 5] = [Self::Nova, Self::Neutron, Self::Glance, Self::Cinder, Self::Blazar];

    /// Its types in a catalog, the best first, and the version that a bare URL lacks.
    fn types_and_version(self) -> (&'static [&'static str], &'static str) {
        match self {
            Self::Nova => (&["compute"], "v2.1"),
            Self::Neutron => (&["network"], "v2.0"),
            Self::Glance => (&["image"], "v2"),
            Self::Cinder => (&["volumev3", "block-storage", "block-store", "volume"], "v3"),
            Self::Blazar => (&["reservation"], "v1"),
        }
    }
}

#[derive(Deserialize)]
pub struct Entry {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: String,
    region_id: Option<String>,
    region: Option<String>,
    url: String,
}

impl Endpoint {
    fn region(&self) -> &str {
        self.region_id.as_deref().or(self.region.as_deref()).unwrap_or_default()
    }
}

pub struct Catalog {
    pub region: String,
    /// Each service's URL, or why it cannot be reached. A service that the region lacks has no
    /// entry.
    urls: BTreeMap<Service, Result<Url, String>>,
}

impl Catalog {
    pub fn new(entries: &[Entry], project: &str, profile: &Profile) -> Result<Self, String> {
        let region = region(entries, profile)?;
        let interface = profile.get("interface").unwrap_or("public").trim_end_matches("URL");
        let locate = |service: Service| {
            let (types, _) = service.types_and_version();
            let key = |kind: &&str| format!("{}_endpoint_override", kind.replace('-', "_"));
            if let Some(url) = types.iter().find_map(|kind| profile.get(&key(kind))) {
                return Some(versioned(service, url, project));
            }
            let here: Vec<_> =
                endpoints(entries, service).filter(|e| e.region() == region).collect();
            let chosen = here.iter().find(|endpoint| endpoint.interface == interface);
            let url = chosen.map(|endpoint| versioned(service, &endpoint.url, project));
            (!here.is_empty()).then(|| {
                url.unwrap_or_else(|| {
                    let choices = alternatives(interface, here.iter().map(|e| &*e.interface));
                    Err(format!("{service:?} has no interface `{interface}`{choices}"))
                })
            })
        };
        let urls = Service::ALL.into_iter().filter_map(|service| Some((service, locate(service)?)));
        Ok(Self { urls: urls.collect(), region })
    }

    pub fn has(&self, service: Service) -> bool {
        self.urls.contains_key(&service)
    }

    pub fn url(&self, service: Service) -> Result<&Url, String> {
        let fix = match service {
            Service::Blazar => ", so it has no leases: use another site, or do without `lease`",
            Service::Cinder => ": use another site, or do without `volumes` and `root_disk`",
            _ => ", which Remuda needs",
        };
        let missing = || format!("region `{}` of this site has no {service:?}{fix}", self.region);
        self.urls.get(&service).ok_or_else(missing)?.as_ref().map_err(String::clone)
    }
}

fn endpoints(entries: &[Entry], service: Service) -> impl Iterator<Item = &Endpoint> {
    let of_type =
        move |kind: &'static &str| entries.iter().filter(move |entry| entry.kind == *kind);
    service.types_and_version().0.iter().flat_map(of_type).flat_map(|entry| &entry.endpoints)
}

fn region(entries: &[Entry], profile: &Profile) -> Result<String, String> {
    let regions: BTreeSet<_> = endpoints(entries, Service::Nova).map(Endpoint::region).collect();
    let choices = |word| alternatives(word, regions.iter().copied());
    match (profile.region(), regions.first()) {
        (_, None) => Err("the catalog of this project has no compute service".to_owned()),
        (Some(named), _) if regions.contains(named) => Ok(named.to_owned()),
        (Some(named), _) => Err(format!("the site has no region `{named}`{}", choices(named))),
        (None, Some(only)) if regions.len() == 1 => Ok((*only).to_owned()),
        (None, _) => Err(format!("the site has several regions, so set `region`{}", choices(""))),
    }
}

/// A service's URL with its version, which sites list for some services and not for others.
fn versioned(service: Service, url: &str, project: &str) -> Result<Url, String> {
    let url = remuda_driver_kit::http::endpoint(url)
        .map_err(|_| format!("the URL of {service:?} is not an http:// or https:// URL"))?;
    let is_version =
        |segment: &str| segment.strip_prefix('v').is_some_and(|n| n.parse::<f32>().is_ok());
    let segments: Vec<_> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
    let lacks_version = !segments.iter().any(|segment| is_version(segment));
    let version = lacks_version.then_some(service.types_and_version().1);
    // Only a recent Cinder does without the project.
    let lacks_project = lacks_version || segments.last().is_some_and(|last| is_version(last));
    let project = (service == Service::Cinder && lacks_project).then_some(project);
    Ok(beneath(&url, version.into_iter().chain(project)))
}
