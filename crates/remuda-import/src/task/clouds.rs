//! From the clouds that a task names, or the user's own, to a pool's `from`.
//!
//! The loader is asked whether a cloud can serve the pool, so nothing here knows a kind's features.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::RegexSet;
use remuda_core::load::Loader;
use remuda_core::spec::yaml::{Map, Style, Yaml};
use remuda_core::spec::{Cloud, LoadError};
use serde_json::{Value, json};

use super::{POOL, Settings, Task};
use crate::names::Names;
use crate::notes::{Notes, placeholder};
use crate::source::Place;

/// The most clouds, regions, zones and types that a task may combine.
pub const MOST_TARGETS: usize = 256;

/// The tools' names for clouds whose kind has another.
const KINDS: [(&str, &str); 6] = [
    ("aws", "ec2"),
    ("azure", "azure-vm"),
    ("do", "digitalocean"),
    ("datacrunch", "verda"),
    ("vastai", "vast"),
    ("remote", "ssh"),
];
/// The region of a cloud that neither the task nor the configuration file gives one.
const REGIONS: [(&str, &str); 5] = [
    ("ec2", "us-east-1"),
    ("azure-vm", "eastus"),
    ("digitalocean", "nyc2"),
    ("gcp", "us-central1"),
    ("lambda", "us-east-1"),
];
/// The keys for which the tools have words of their own, which a kind does not know.
const UNTRANSLATED: [(&str, &[&str]); 4] = [
    ("nebius", &["region", "zone"]),
    ("runpod", &["type"]),
    ("ssh", &OF_ONE_CLOUD),
    ("vast", &["region", "zone", "type"]),
];
/// The keys whose values mean something on one cloud only.
const OF_ONE_CLOUD: [&str; 4] = ["region", "zone", "type", "image"];
/// What a placement gives up, a step at a time, until its cloud accepts it.
const OPTIONAL: [&[&str]; 3] = [&[], &["root_disk"], &["root_disk", "zone"]];
/// What the pool gives up if no cloud accepts it, as `local` has no spot market and no offers.
const CONCESSIONS: [&[&str]; 4] =
    [&[], &["spot"], &["spot", "ports"], &["spot", "gpu", "cpus", "memory", "max_price"]];

/// The cloud that a region, a zone, a type or an image is spelt like.
pub fn owner(word: &str) -> Option<&'static str> {
    const SPELLINGS: [(&str, &str); 4] = [
        ("aws", r"^([a-z]{2}(-[a-z]+)+-\d[a-z]?|[a-z][a-z0-9-]*\.[a-z0-9-]+|ami-[0-9a-f]+)$"),
        ("azure", r"^(Standard_.+|[a-z]{6,}\d?)$"),
        ("gcp", r"^([a-z]+-[a-z]+\d+(-[a-z])?|[a-z]\d[a-z]?-[a-z]+-\d+g?)$"),
        ("digitalocean", r"^[a-z]{3}\d$"),
    ];
    static SET: LazyLock<RegexSet> =
        LazyLock::new(|| RegexSet::new(SPELLINGS.map(|it| it.1)).expect("valid patterns"));
    SET.matches(word).iter().next().map(|index| SPELLINGS[index].0)
}

#[derive(Clone)]
struct Candidate {
    cloud: String,
    /// Its entry of `clouds`, unless the configuration file has that.
    entry: Option<Yaml>,
    keys: Settings,
}

impl Candidate {
    fn placement(&self) -> Yaml {
        Map::default().with("cloud", &self.cloud).joined(self.keys.to_map()).into()
    }
}

struct Chooser<'a> {
    loader: Loader<'a>,
    configured: BTreeMap<String, Cloud>,
    /// Where to warn of what has no line.
    start: &'a Place,
    notes: &'a Notes,
}

/// The fleet file's `clouds`, and the pool with its `from`.
pub(super) fn place(
    task: &Task,
    start: &Place,
    loader: Loader<'_>,
    notes: &Notes,
) -> Result<(Map, Map), LoadError> {
    if task.targets.len() > MOST_TARGETS {
        let message = format!("the task has more than {MOST_TARGETS} alternatives");
        return Err(start.error(message, "name fewer clouds, regions, zones or types"));
    }
    let chooser = Chooser { loader, configured: loader.configured_clouds()?, start, notes };
    let targets = chooser.reachable(&task.targets);
    let candidates: Vec<_> = targets.iter().flat_map(|it| chooser.candidates(it)).collect();
    let (mut pool, mut chosen) = chooser.accepted(&task.pool, &candidates);

    let mut clouds = Map::default();
    if chosen.is_empty() {
        let cloud = placeholder("cloud");
        let advice = "put your own cloud here and in `from`";
        notes.warn(start, format!("there is no cloud to use; fill in the placeholder `{cloud}`"));
        clouds.comment(format!("A placeholder: {advice}."));
        let entry = Map::default().with("kind", REGIONS[0].0).with("region", REGIONS[0].1);
        for target in &targets {
            target.warn_of(&OF_ONE_CLOUD, "its cloud is not used", notes);
            let keys = target.without(&OF_ONE_CLOUD).without(&["cloud"]);
            chosen.push(Candidate {
                cloud: cloud.clone(),
                entry: Some(entry.clone().into()),
                keys,
            });
        }
    }
    if chosen.iter().all(|it| it.keys.get("type").is_some()) {
        pool.0.retain(|it| it.place.is_some() || !matches!(it.key, "cpus" | "memory"));
    }
    let spot = chosen[0].keys.find("spot").cloned();
    if chosen.iter().all(|it| it.keys.get("spot") == spot.as_ref().map(|it| &it.value)) {
        chosen.iter_mut().for_each(|it| it.keys = it.keys.without(&["spot"]));
        pool.0.extend(spot);
    }
    let mut from = Vec::new();
    for candidate in chosen {
        let placement = candidate.placement();
        if !from.contains(&placement) {
            from.push(placement);
        }
        if clouds.get(&candidate.cloud).is_none() {
            clouds.offer(&candidate.cloud, candidate.entry);
        }
    }
    let prefer = (from.len() > 1 && !task.is_ordered).then_some("cheapest");
    let mut pool = pool.to_map().with("from", from);
    pool.offer("prefer", prefer);
    Ok((clouds, pool))
}

impl Chooser<'_> {
    /// The targets that Remuda has a driver for, with its kind as their `cloud`. If there are none,
    /// all of them, with no cloud.
    fn reachable(&self, targets: &[Settings]) -> Vec<Settings> {
        let (mut known, mut foreign) = (Vec::new(), Vec::new());
        for target in targets {
            let anywhere = target.without(&OF_ONE_CLOUD).without(&["cloud"]);
            let guess = || {
                let owned = |key: &&str| Some((target.find(key)?, owner(target.text(key)?)?));
                OF_ONE_CLOUD.iter().find_map(owned)
            };
            let named = target.find("cloud").zip(target.text("cloud"));
            let Some((origin, name)) = named.or_else(guess) else {
                target.warn_of(
                    &OF_ONE_CLOUD,
                    "the task does not say which cloud has it",
                    self.notes,
                );
                known.push(anywhere);
                continue;
            };
            let name = name.to_lowercase();
            let kind = KINDS.iter().find(|it| it.0 == name).map_or(&*name, |it| it.1);
            if self.loader.kinds.iter().any(|it| it.name == kind) {
                let lost = UNTRANSLATED.iter().find(|it| it.0 == kind).map_or(&[][..], |it| it.1);
                target.warn_of(lost, &format!("the kind `{kind}` has no such name"), self.notes);
                let mut target = target.without(lost).without(&["cloud"]);
                target.0.push(super::Setting {
                    key: "cloud",
                    value: kind.into(),
                    ..origin.clone()
                });
                known.push(target);
            } else {
                let cause = format!("Remuda has no driver for `{name}`");
                target.warn_of(&[&["cloud"], &OF_ONE_CLOUD[..]].concat(), &cause, self.notes);
                foreign.push(anywhere);
            }
        }
        if known.is_empty() { foreign } else { known }
    }

    /// A target on each configured cloud that fits it, or else on a cloud of its own.
    fn candidates(&self, target: &Settings) -> Vec<Candidate> {
        let keys = target.without(&["cloud", "region"]);
        let kind = target.text("cloud");
        let (region, zone) = (target.text("region"), target.text("zone"));
        let around = zone.map(|it| it.trim_end_matches(char::is_alphabetic).trim_end_matches('-'));
        let (region, keys) = match kind {
            Some("ec2" | "gcp") => (region.or(around), keys),
            // SkyPilot's region is a country there, and its zone the data centre.
            Some("runpod") => (zone.or(region), keys.without(&["zone"])),
            _ => (region, keys),
        };

        let of_kind =
            || self.configured.iter().filter(|it| kind.is_none_or(|kind| it.1.kind == kind));
        let is_there = |cloud: &Cloud| {
            region.is_none_or(|region| cloud.options.get("region").is_some_and(|it| it == region))
        };
        let fitting: Vec<_> = of_kind()
            .filter(|it| is_there(it.1))
            .map(|(name, _)| Candidate { cloud: name.clone(), entry: None, keys: keys.clone() })
            .collect();
        let Some(kind) = kind.filter(|_| fitting.is_empty()) else { return fitting };

        let region = region.or_else(|| {
            let (_, region) = REGIONS.iter().find(|it| it.0 == kind)?;
            let place = target.find("cloud").and_then(|it| it.place.as_ref());
            let message = format!("a cloud of Remuda's is one region, and `{region}` is assumed");
            self.notes.warn(place.unwrap_or(self.start), message);
            Some(*region)
        });
        // Another region of a configured account keeps that account's sign-in.
        let mut entry = of_kind().next().map_or_else(|| self.new_entry(kind), |it| json!(it.1));
        if let Some(region) = region {
            entry["region"] = region.into();
        }
        let mut names = Names::default();
        self.configured.keys().for_each(|name| drop(names.claim(name)));
        let cloud = names.claim(&format!("{kind} {}", region.unwrap_or_default()));
        vec![Candidate { cloud, entry: Some(Yaml::from_json(&entry)), keys }]
    }

    /// An entry of `clouds`, less its region, for a kind of which none is configured.
    fn new_entry(&self, kind: &str) -> Value {
        if kind != "gcp" {
            return json!({ "kind": kind });
        }
        // A project's id has no `_`.
        let project = placeholder("project").replace('_', "-");
        let message = format!("Google Cloud needs a project; fill in the placeholder `{project}`");
        self.notes.warn(self.start, message);
        json!({ "kind": kind, "project": project })
    }

    /// The candidates that can serve the pool, and the pool with the fewest concessions for that.
    fn accepted(&self, pool: &Settings, candidates: &[Candidate]) -> (Settings, Vec<Candidate>) {
        let try_all = |given_up: &[&'static str]| -> Vec<_> {
            candidates.iter().map(|it| self.try_out(pool, it, given_up)).collect()
        };
        let mut tries = CONCESSIONS.into_iter().map(|given_up| (given_up, try_all(given_up)));
        let found = tries.find(|(_, results)| results.iter().any(Result::is_ok));
        let (given_up, results) = found.unwrap_or_else(|| (&[], try_all(&[])));

        pool.warn_of(given_up, "none of the clouds takes it", self.notes);
        let mut accepted = Vec::new();
        for (Candidate { cloud, entry, keys }, result) in candidates.iter().zip(results) {
            match result {
                Ok(dropped) => {
                    keys.warn_of(&dropped, &format!("`{cloud}` does not take it"), self.notes);
                    let (cloud, entry) = (cloud.clone(), entry.clone());
                    accepted.push(Candidate { cloud, entry, keys: keys.without(&dropped) });
                }
                Err(error) => {
                    let message = format!("the cloud `{cloud}` is left out: {}", error.message);
                    self.notes.warn(self.start, message);
                }
            }
        }
        (pool.without(given_up), accepted)
    }

    /// Loads the pool with one placement. The result is the keys that this has to do without.
    fn try_out<'k>(
        &self,
        pool: &Settings,
        candidate: &Candidate,
        given_up: &[&'k str],
    ) -> Result<Vec<&'k str>, LoadError> {
        let load = |optional: &[&'k str]| {
            let dropped = [given_up, optional].concat();
            let lesser = Candidate { keys: candidate.keys.without(&dropped), ..candidate.clone() };
            let pool = pool.without(given_up).to_map().with("from", vec![lesser.placement()]);
            let mut file = Map::default().with("fleet", "trial");
            file.offer("clouds", lesser.entry.map(|it| Map::default().with(&lesser.cloud, it)));
            file.push("pools", Map::default().with(POOL, pool));
            let text = file.to_document(Style::Readable);
            self.loader.parse(&text, "a trial", Path::new(".")).map(|_| dropped)
        };
        OPTIONAL[1..].iter().fold(load(OPTIONAL[0]), |result, keys| result.or_else(|_| load(keys)))
    }
}
