//! Builds what the engine would give a driver.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use remuda_core::driver::{
    Attribute, Attributes, Blueprint, BlueprintRequest, Changes, Create, Driver, Inputs, ListQuery,
    Part, Resource,
};
use remuda_core::market::Offer;
use remuda_core::spec::{Boot, Pool, Problem, decode};
use remuda_core::{Mark, Owner, Token};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const PUBLIC_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINdamAGCsQq31Uv+08lkBzoO4XLz2qYjJa8CGmj3B1Ea";

pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub fn typed<T: DeserializeOwned>(value: Value) -> T {
    decode(value.as_object().unwrap()).unwrap()
}

/// The blueprint of a pool `gpu` with these keys, whose one placement has those.
pub fn build(driver: &dyn Driver, pool: Value, placement: Value) -> Result<Blueprint, Problem> {
    let pool: Pool = typed(merged(json!({ "from": [placement] }), pool));
    let boot = Boot { setup: pool.setup.clone(), ..Boot::default() };
    driver.blueprint(&BlueprintRequest::new("demo", "gpu", &pool, 0, &boot))
}

pub fn mark(part: &str, token: u64) -> Mark {
    Mark {
        owner: Owner::from_bits(7),
        fleet: "demo".to_owned(),
        token: Token::from_bits(token),
        part: Some(part.to_owned()),
        pool: None,
        index: None,
        keep: false,
        expires: None,
    }
}

/// A create with a fresh token, given those of `made` that the part asks for.
pub fn request(blueprint: &Blueprint, part: &str, made: &Inputs) -> Create {
    static NEXT_TOKEN: AtomicU64 = AtomicU64::new(1);
    let part = Arc::clone(blueprint.part(part).unwrap());
    let mut inputs = made.clone();
    inputs.retain(|name, _| {
        part.dependencies.contains(name) || part.soft_dependencies.contains(name)
    });
    let mark = mark(&part.name, NEXT_TOKEN.fetch_add(1, Ordering::Relaxed));
    let public_key = Some(PUBLIC_KEY.to_owned());
    let attributes = wanted(&part, made);
    Create {
        part,
        mark,
        attributes,
        count: 1,
        whole: false,
        end: None,
        price: None,
        zone: None,
        preferred_zone: None,
        inputs,
        boot: Arc::default(),
        public_key,
    }
}

/// The values of a part's attributes.
pub fn wanted(part: &Part, made: &Inputs) -> BTreeMap<String, String> {
    let value = |attribute: &Attribute| match attribute {
        Attribute::AtLeast(number) => number.to_string(),
        Attribute::Is(value) => value.clone(),
        Attribute::IdOf(part) => made[part].id.clone(),
        Attribute::NodeCount | Attribute::AtLeastNodeCount => "1".to_owned(),
    };
    part.attributes.iter().map(|(name, attribute)| (name.clone(), value(attribute))).collect()
}

pub fn changes(attributes: &Attributes) -> Changes {
    attributes.clone().into()
}

pub fn keeping(keep: bool) -> Changes {
    Changes { keep: Some(keep), ..Changes::default() }
}

pub fn query(expected: &[&str]) -> ListQuery {
    let expected = expected.iter().map(|id| (*id).to_owned()).collect();
    ListQuery { fleet: Some("demo".to_owned()), expected }
}

/// Six numbered items in pages of two. After each of the first two reads, the first item goes
/// and a new one comes last, so the pages shift and the total stays.
#[derive(Default)]
pub struct ShiftingPages {
    reads: AtomicU64,
}

impl ShiftingPages {
    pub const TOTAL: usize = 6;

    pub fn read(&self, offset: usize) -> impl Iterator<Item = u64> + use<> {
        let first = self.reads.fetch_add(1, Ordering::Relaxed).min(2);
        (first..).take(Self::TOTAL).skip(offset).take(2)
    }

    /// Checks a listing whose ids are the numbers.
    pub fn assert_none_hidden(listed: &[Resource]) {
        for stayed in ["2", "3", "4", "5"] {
            assert_eq!(listed.iter().filter(|one| one.id == stayed).count(), 1, "item {stayed}");
        }
    }
}

/// All that an offer says, on one line.
pub fn described(offer: &Offer) -> String {
    let words = [
        Some(offer.name.clone()),
        offer.zone.clone(),
        offer.spot.then(|| "spot".to_owned()),
        offer.gpus.as_ref().map(ToString::to_string),
        offer.cpus.map(|cpus| format!("{cpus} CPUs")),
        offer.memory_mib.map(|mib| format!("{mib} MiB")),
        Some(offer.price.map_or("no price".to_owned(), |price| price.to_string())),
        offer.unavailable.clone(),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
