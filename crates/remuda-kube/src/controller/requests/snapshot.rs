//! The snapshot of a class at a launch, and whether the class has drifted from it since.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use remuda_core::spec::{Options, Placement, Pool, decode};
use ring::digest::{SHA256, digest};
use serde::Serialize;

use super::class::{Class, Offering, meets_needs};
use crate::controller::api::Reason;
use crate::controller::claim_state::ClassSnapshot;

/// Keys that only choose among offers. A machine that they would still allow has not drifted.
const CHOOSING: [&str; 7] = ["from", "gpu", "cpus", "memory", "max_price", "spot", "prefer"];
pub const CLASS_DRIFTED: &str = "NodeClassDrifted";
pub const IMAGE_DRIFTED: &str = "ImageDrifted";

pub fn of(class: &Class, offering: &Offering) -> Option<ClassSnapshot> {
    let written =
        decode::<Pool>(&class.spec).ok()?.from.into_iter().nth(offering.source.position)?;
    let (keys, offer) = (keys(&class.spec), offering.offer.clone());
    let is_chosen = offering.source.is_open;
    Some(ClassSnapshot {
        keys,
        placement: placement_digest(&written),
        image: written.image,
        offer,
        is_chosen,
    })
}

/// Why a machine has drifted from its class, if it has. An unreadable class counts as no drift.
pub fn drift(snapshot: &ClassSnapshot, spec: &Options) -> Option<Reason> {
    let pool: Pool = decode(spec).ok()?;
    let now = keys(spec);
    let added = now.keys().filter(|key| !snapshot.keys.contains_key(*key));
    let changed =
        snapshot.keys.keys().chain(added).filter(|key| now.get(*key) != snapshot.keys.get(*key));
    let changed: Vec<_> = changed.map(|key| format!("`{key}`")).collect();
    let drifted = |message: String| Some(Reason::new(CLASS_DRIFTED, message));
    if !changed.is_empty() {
        return drifted(format!("the class's {} changed", changed.join(" and ")));
    }
    let could_buy = |it: &&Placement| {
        placement_digest(it) == snapshot.placement
            && pool.settle_spot(it, true).iter().any(|way| way.is_spot() == snapshot.offer.spot)
    };
    let entries: Vec<_> = pool.from.iter().filter(could_buy).collect();
    let Some(first) = entries.first() else {
        return drifted(
            "no entry of the class's `from` is the one that it was made from".to_owned(),
        );
    };
    if snapshot.is_chosen && !meets_needs(&pool, &snapshot.offer) {
        return drifted(format!(
            "{} does not meet the class's `gpu`, `cpus` or `memory`",
            snapshot.offer.name
        ));
    }
    entries.iter().all(|entry| entry.image != snapshot.image).then(|| {
        let [old, new] =
            [&snapshot.image, &first.image].map(|it| it.as_deref().unwrap_or("the default"));
        Reason::new(IMAGE_DRIFTED, format!("the class's image changed from {old} to {new}"))
    })
}

fn keys(spec: &Options) -> BTreeMap<String, String> {
    let making = spec.iter().filter(|(key, _)| !CHOOSING.contains(&key.as_str()));
    making.map(|(key, value)| (key.clone(), fingerprint(value))).collect()
}

fn placement_digest(written: &Placement) -> String {
    fingerprint(&Placement { image: None, price: None, spot: None, ..written.clone() })
}

fn fingerprint(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    BASE64_STANDARD.encode(&digest(&SHA256, &json).as_ref()[..9])
}

#[cfg(test)]
mod tests {
    use remuda_core::market::{Gpus, Offer};
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_change_that_would_make_another_machine_is_drift() {
        let entry = json!({ "cloud": "aws", "image": "a" });
        let original = json!({ "gpu": "T4", "setup": "x", "from": [entry] });
        let original = original.as_object().unwrap();
        // These digests are as released: a later release must not mistake a new digest for drift.
        let snapshot = ClassSnapshot {
            keys: [("setup".to_owned(), "ui30kDosFOht".to_owned())].into(),
            placement: "oR28nDrcq20c".to_owned(),
            image: Some("a".to_owned()),
            offer: Offer { gpus: Some(Gpus::recognise("T4", 1, None)), ..Offer::named("g4") },
            is_chosen: true,
        };
        let reason = |key: &str, value: Value| {
            let mut spec = original.clone();
            spec.insert(key.to_owned(), value);
            drift(&snapshot, &spec).map(|why| why.reason)
        };
        for (key, value) in [
            ("gpu", json!("T4,A10G")),
            ("spot", json!("prefer")),
            ("max_price", json!(0.1)),
            ("from", json!([{ "cloud": "do" }, entry])),
        ] {
            assert_eq!(reason(key, value), None, "{key}");
        }
        for (key, value) in [
            ("gpu", json!("H100")),
            ("spot", json!(true)),
            ("setup", json!("y")),
            ("packages", json!(["git"])),
            ("from", json!([{ "cloud": "aws", "image": "a", "zone": "b" }])),
        ] {
            assert_eq!(reason(key, value).as_deref(), Some(CLASS_DRIFTED), "{key}");
        }
        let other_image = json!([{ "cloud": "aws", "image": "b" }]);
        assert_eq!(reason("from", other_image).as_deref(), Some(IMAGE_DRIFTED));
    }
}
