//! Secure Cloud's GPUs as offers, in the usual counts.

use remuda_core::market::{Catalogue, Gpus, Money, Offer};
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::rest::without_nulls;

use super::RunPod;

/// Stock takes one call for each count.
const COUNTS: [u32; 4] = [1, 2, 4, 8];
const EXAMPLE: &str = "NVIDIA H100 80GB HBM3:1";

/// A create's `gpu`. As a placement's `type` it is the id, with `:COUNT` unless that is one.
#[derive(Serialize, Deserialize)]
pub struct MachineType {
    pub id: String,
    /// Without it RunPod finds no host, whatever its specification gives as the default.
    pub count: u32,
    #[serde(rename = "minCudaVersion", skip_serializing_if = "Option::is_none")]
    pub min_cuda: Option<String>,
}

impl MachineType {
    pub fn of(placement: &Placement) -> Result<Self, Problem> {
        let hint = format!("write one like `type: \"{EXAMPLE}\"`, or give the pool `gpu`");
        let missing = || Problem::new("a placement on RunPod needs a `type`").hint(&hint);
        let text = placement.machine_type.as_deref().ok_or_else(missing)?;
        let (id, count) = text.rsplit_once(':').unwrap_or((text, "1"));
        let count = count.parse().ok().filter(|count| *count > 0 && !id.trim().is_empty());
        let wrong = || Problem::at("type", format!("`{text}` is not a GPU's id and a count"));
        let count = count.ok_or_else(|| wrong().hint(&hint))?;
        Ok(Self { id: id.trim().to_owned(), count, min_cuda: None })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GpuType {
    pub id: String,
    /// Unlike the id, it tells an SXM from other forms.
    name: String,
    /// Of one GPU, in GB.
    memory: Option<u32>,
    secure: bool,
    price: Value,
    max_count: Value,
    availability: Value,
    data_centers: Vec<Value>,
}

impl GpuType {
    /// Every type, with its stock for pods of `count` GPUs.
    pub async fn all(api: &Rest, count: u32, min_cuda: Option<&str>) -> Result<Vec<Self>> {
        let count = count.to_string();
        let mut query = vec![("include", "AVAILABILITY"), ("product", "POD"), ("cloud", "SECURE")];
        query.push(("count", &count));
        query.extend(min_cuda.map(|version| ("minCudaVersion", version)));
        api.field(&without_nulls(api.get(&["catalog", "gpus"], &query).await?), "gpus")
    }

    /// The data centres that have some, those with the most first.
    pub fn stocked(&self) -> impl Iterator<Item = &str> {
        ["HIGH", "MEDIUM", "LOW"].into_iter().flat_map(|level| {
            let with_level = self.data_centers.iter().filter(move |it| it["availability"] == level);
            with_level.filter_map(|it| it["id"].as_str())
        })
    }

    fn offer(&self, count: u32, region: Option<&str>) -> Option<Offer> {
        let is_sold = self.secure && self.max_count["secure"].as_u64() >= Some(count.into());
        let is_out = match region {
            Some(region) => self.stocked().all(|it| it != region),
            None => self.availability == "NONE",
        };
        let (id, mib) = (excerpt(&self.id), self.memory.map(|gb| u64::from(gb) * 1024));
        let [gpus, named] = [&id, &self.name].map(|it| Gpus::recognise(it, count, mib));
        let price = self.price["secure"].as_f64().filter(|price| *price > 0.0);
        (is_sold && !id.is_empty()).then(|| Offer {
            gpus: Some(Gpus { form: gpus.form.or(named.form), ..gpus }),
            price: price.and_then(|price| Money::from_dollars(price * f64::from(count))),
            unavailable: is_out.then(|| "out of stock".to_owned()),
            ..Offer::named(format!("{id}:{count}"))
        })
    }
}

#[async_trait]
impl Market for RunPod {
    async fn catalogue(&self) -> Result<Catalogue> {
        let mut offers = Vec::new();
        for count in COUNTS {
            let types = GpuType::all(&self.api, count, None).await?;
            offers.extend(types.iter().filter_map(|it| it.offer(count, self.region.as_deref())));
        }
        Ok(Catalogue { region: self.region.clone(), offers, ..Catalogue::default() })
    }

    fn catalogue_lifetime(&self) -> Duration {
        Duration::from_secs(2 * 60)
    }

    fn example(&self) -> Offer {
        Offer::named(EXAMPLE)
    }

    /// For a `type` with no count or an unusual one. A price is for each GPU.
    fn custom_offer(&self, placement: &Placement, catalogue: &Catalogue) -> Option<Offer> {
        let MachineType { id, count, .. } = MachineType::of(placement).ok()?;
        let one = catalogue.offers.iter().find(|offer| offer.name == format!("{id}:1"))?;
        let name = self.named(placement)?.to_owned();
        let gpus = one.gpus.clone().map(|gpus| Gpus { count, ..gpus });
        Some(Offer { name, gpus, price: one.price.map(|it| it * count as usize), ..one.clone() })
    }
}
