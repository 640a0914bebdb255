//! Catalogues on disk. One that cannot be read or written is simply fetched again.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use remuda_core::Environment;
use remuda_core::market::{Catalogue, Money, Offer};
use remuda_core::spec::Cloud;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

/// A catalogue as it is stored. A type is sold in many zones and two ways. Storing its facts once
/// makes reading far quicker.
#[derive(Serialize, Deserialize)]
struct Packed {
    /// With each type once, and no zone, spot or price.
    catalogue: Catalogue,
    /// For each offer: its index in those types, its zone, whether it is spot, and its price.
    sales: Vec<(usize, Option<String>, bool, Option<f64>)>,
}

impl Packed {
    fn of(mut catalogue: Catalogue) -> Self {
        let mut latest: BTreeMap<String, usize> = BTreeMap::new();
        let mut sales = Vec::new();
        for mut offer in std::mem::take(&mut catalogue.offers) {
            let (zone, spot, price) =
                (offer.zone.take(), std::mem::take(&mut offer.spot), offer.price.take());
            let place = latest.entry(offer.name.clone()).or_insert(usize::MAX);
            if catalogue.offers.get(*place) != Some(&offer) {
                *place = catalogue.offers.len();
                catalogue.offers.push(offer);
            }
            sales.push((*place, zone, spot, price.map(Money::dollars)));
        }
        Self { catalogue, sales }
    }

    fn unpack(self) -> Option<Catalogue> {
        let mut offers = Vec::with_capacity(self.sales.len());
        for (place, zone, spot, dollars) in self.sales {
            let price = dollars.and_then(Money::from_dollars);
            offers.push(Offer { zone, spot, price, ..self.catalogue.offers.get(place)?.clone() });
        }
        Some(Catalogue { offers, ..self.catalogue })
    }
}

pub fn read(environment: &Environment, cloud: &Cloud, account: &str) -> Option<Catalogue> {
    let text = fs::read_to_string(path(environment, cloud, account)?).ok()?;
    serde_json::from_str::<Packed>(&text).ok()?.unpack()
}

pub fn write(
    environment: &Environment,
    cloud: &Cloud,
    account: &str,
    catalogue: &Catalogue,
) -> Option<()> {
    let path = path(environment, cloud, account)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent()?).ok()?;
    let draft = path.with_extension(std::process::id().to_string());
    let written = fs::write(&draft, serde_json::to_vec(&Packed::of(catalogue.clone())).ok()?);
    written.and_then(|()| fs::rename(&draft, path)).or_else(|_| fs::remove_file(draft)).ok()
}

/// The file of a cloud's catalogue. The user's own prices are applied afterwards, so they are no
/// part of the key. The names in `types` are, as a driver may offer what its cloud does not list.
fn path(environment: &Environment, cloud: &Cloud, account: &str) -> Option<PathBuf> {
    let Cloud { kind, endpoint, options, types, .. } = cloud;
    let names = Vec::from_iter(types.keys());
    let key = (env!("CARGO_PKG_VERSION"), kind, endpoint, options, names, account);
    let hash = digest(&SHA256, &serde_json::to_vec(&key).ok()?);
    let name: String = hash.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    Some(environment.cache_dir()?.join("offers").join(name).with_extension("json"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_catalogue_comes_back_whole_for_its_own_account_and_a_damaged_one_not_at_all() {
        let home = tempfile::tempdir().unwrap();
        let environment = Environment::from_iter([("HOME", home.path().to_str().unwrap())]);
        let (cloud, price) = (Cloud::default(), Money::from_dollars(0.123_457));
        let offers = vec![
            Offer { zone: Some("a".into()), price, ..Offer::named("x") },
            Offer::named("y"),
            Offer { spot: true, ..Offer::named("x") },
            Offer { unavailable: Some("not here".into()), ..Offer::named("x") },
        ];
        let catalogue = Catalogue { offers, region: Some("r".into()), ..Catalogue::default() };
        write(&environment, &cloud, "mine", &catalogue).unwrap();
        assert_eq!(read(&environment, &cloud, "mine"), Some(catalogue));
        assert_eq!(read(&environment, &cloud, "theirs"), None);
        fs::write(path(&environment, &cloud, "mine").unwrap(), "{").unwrap();
        assert_eq!(read(&environment, &cloud, "mine"), None);
    }
}
