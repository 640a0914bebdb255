//! What a machine was made from, and whether its class would still make it so.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use remuda_core::spec::{Options, Placement, Pool, decode};
use ring::digest::{SHA256, digest};
use serde::Serialize;

use super::class::{Class, Ware, suits};
use crate::controller::api::Finding;
use crate::controller::books::Recipe;

/// Keys that only choose among offers. A machine that they would still allow has not drifted.
const CHOOSING: [&str; 7] = ["from", "gpu", "cpus", "memory", "max_price", "spot", "prefer"];
pub const CLASS_DRIFTED: &str = "NodeClassDrifted";
pub const IMAGE_DRIFTED: &str = "ImageDrifted";

pub fn of(class: &Class, ware: &Ware) -> Option<Recipe> {
    let written = decode::<Pool>(&class.spec).ok()?.from.into_iter().nth(ware.source.position)?;
    let (keys, offer) = (keys(&class.spec), ware.offer.clone());
    let is_chosen = ware.source.is_open;
    Some(Recipe { keys, placement: drift_fields(&written), image: written.image, offer, is_chosen })
}

/// A class that cannot be read tells nothing.
pub fn drift(recipe: &Recipe, spec: &Options) -> Option<Finding> {
    let pool: Pool = decode(spec).ok()?;
    let now = keys(spec);
    let added = now.keys().filter(|key| !recipe.keys.contains_key(*key));
    let changed =
        recipe.keys.keys().chain(added).filter(|key| now.get(*key) != recipe.keys.get(*key));
    let changed: Vec<_> = changed.map(|key| format!("`{key}`")).collect();
    let drifted = |message: String| Some(Finding::new(CLASS_DRIFTED, message));
    if !changed.is_empty() {
        return drifted(format!("the class's {} changed", changed.join(" and ")));
    }
    let could_buy = |it: &&Placement| {
        drift_fields(it) == recipe.placement
            && pool.settle_spot(it, true).iter().any(|way| way.is_spot() == recipe.offer.spot)
    };
    let entries: Vec<_> = pool.from.iter().filter(could_buy).collect();
    let Some(first) = entries.first() else {
        return drifted(
            "no entry of the class's `from` is the one that it was made from".to_owned(),
        );
    };
    if recipe.is_chosen && !suits(&pool, &recipe.offer) {
        return drifted(format!(
            "{} does not meet the class's `gpu`, `cpus` or `memory`",
            recipe.offer.name
        ));
    }
    entries.iter().all(|entry| entry.image != recipe.image).then(|| {
        let [old, new] =
            [&recipe.image, &first.image].map(|it| it.as_deref().unwrap_or("the default"));
        Finding::new(IMAGE_DRIFTED, format!("the class's image changed from {old} to {new}"))
    })
}

fn keys(spec: &Options) -> BTreeMap<String, String> {
    let making = spec.iter().filter(|(key, _)| !CHOOSING.contains(&key.as_str()));
    making.map(|(key, value)| (key.clone(), fingerprint(value))).collect()
}

fn drift_fields(written: &Placement) -> String {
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
        // As released: a later release must not take its own digests for the user's changes.
        let recipe = Recipe {
            keys: [("setup".to_owned(), "ui30kDosFOht".to_owned())].into(),
            placement: "oR28nDrcq20c".to_owned(),
            image: Some("a".to_owned()),
            offer: Offer { gpus: Some(Gpus::recognise("T4", 1, None)), ..Offer::named("g4") },
            is_chosen: true,
        };
        let reason = |key: &str, value: Value| {
            let mut spec = original.clone();
            spec.insert(key.to_owned(), value);
            drift(&recipe, &spec).map(|finding| finding.reason)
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
