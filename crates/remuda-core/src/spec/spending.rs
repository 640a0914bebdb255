//! The keys that say what to buy, and how much may be spent.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Cloud, Fleet, Placement, Pool, Problem};
use crate::market::{GpuRequest, Money, Needs, Offer};
use crate::units::{HumanDuration, Size, from_text};

/// Limits on what the fleet costs, in US dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// No machine is bought that would take the fleet's price for an hour above this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hourly: Option<Money>,
    /// The fleet is brought down when its estimated spend reaches this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<Money>,
}

impl Budget {
    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }
}

/// What the user knows of a machine type. It replaces what the cloud says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TypeFacts {
    /// US dollars an hour, on demand.
    pub price: Option<Money>,
    /// US dollars an hour, as spot.
    pub spot_price: Option<Money>,
    /// Its GPUs, such as `A100-80GB:4`.
    pub gpu: Option<GpuRequest>,
    /// How many CPUs it has.
    pub cpus: Option<u32>,
    /// How much memory it has.
    pub memory: Option<Size>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Prefer {
    /// The entries of `from` in their order, and each one's offers by price.
    #[default]
    Order,
    /// The offers of all entries by price.
    Cheapest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spot {
    Never,
    Only,
    /// Spot, and on demand if that cannot be had.
    Prefer,
}

impl std::str::FromStr for Spot {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(Self::Only),
            "false" | "no" | "off" => Ok(Self::Never),
            "prefer" => Ok(Self::Prefer),
            _ => Err("unknown value; choose from `true`, `false`, `prefer`".into()),
        }
    }
}

impl Serialize for Spot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Prefer => serializer.serialize_str("prefer"),
            _ => serializer.serialize_bool(*self == Self::Only),
        }
    }
}

impl<'de> Deserialize<'de> for Spot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_text(deserializer)
    }
}

impl JsonSchema for Spot {
    fn schema_name() -> Cow<'static, str> {
        "Spot".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "boolean" }, { "const": "prefer" }] })
    }
}

impl Cloud {
    /// Overrides what the cloud says of an offer with what the user has stated.
    pub fn correct(&self, offer: &mut Offer) {
        offer.price = self.stated_price(Some(&offer.name), offer.spot).or(offer.price);
        let Some(facts) = self.facts_of(&offer.name) else { return };
        if let Some(Ok(gpus)) = facts.gpu.as_ref().map(|stated| stated.as_fact()) {
            offer.gpus = gpus;
        }
        offer.cpus = facts.cpus.or(offer.cpus);
        offer.memory_mib =
            facts.memory.map(|size| u64::from(size.gib()) * 1024).or(offer.memory_mib);
    }

    pub fn facts_of(&self, name: &str) -> Option<&TypeFacts> {
        self.types
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, facts)| facts)
    }

    /// The price of a type, if the user has stated one.
    pub fn stated_price(&self, name: Option<&str>, spot: bool) -> Option<Money> {
        let facts = name.and_then(|name| self.facts_of(name));
        facts.and_then(|facts| if spot { facts.spot_price } else { facts.price }).or(self.price)
    }

    pub(crate) fn check_types(&self) -> Result<(), Problem> {
        self.types.iter().try_for_each(|(name, facts)| {
            let Some(Err(error)) = facts.gpu.as_ref().map(GpuRequest::as_fact) else {
                return Ok(());
            };
            Err(Problem::from_advice(&error).under("gpu").within("types", name))
        })
    }
}

impl Pool {
    /// `None` for a pool that leaves nothing to choose.
    pub fn needs(&self) -> Option<Needs<'_>> {
        let Self { gpu, cpus, memory, .. } = self;
        let needs = Needs { gpu: gpu.as_ref(), cpus: *cpus, memory: *memory };
        (gpu.is_some() || cpus.is_some() || memory.is_some()).then_some(needs)
    }

    /// An entry of `from` as drivers see it, with `spot` resolved: for `prefer`, first spot and
    /// then on demand.
    pub fn settle_spot(&self, placement: &Placement, has_spot: bool) -> Vec<Placement> {
        let ways: &[_] = match placement.spot.or(self.spot) {
            Some(Spot::Only) => &[Some(Spot::Only)],
            Some(Spot::Prefer) if has_spot => &[Some(Spot::Only), None],
            _ => &[None],
        };
        ways.iter().map(|spot| Placement { spot: *spot, ..placement.clone() }).collect()
    }
}

impl Placement {
    pub fn is_spot(&self) -> bool {
        self.spot == Some(Spot::Only)
    }

    /// Its `root_disk`, on a cloud that has that key.
    pub fn root_disk(&self) -> Option<Size> {
        Size::deserialize(self.options.get("root_disk")?).ok()
    }

    /// Its `disk_type`, on a cloud that has that key.
    pub fn disk_type(&self) -> Option<&str> {
        self.options.get("disk_type")?.as_str()
    }

    /// Whether the placement's `zone`, on a cloud that has that key, allows this zone.
    pub fn allows_zone(&self, zone: Option<&str>) -> bool {
        match (self.options.get("zone"), zone) {
            (Some(serde_json::Value::String(own)), Some(zone)) => own.trim() == zone,
            (Some(serde_json::Value::Number(own)), Some(zone)) => own.as_u64() == zone.parse().ok(),
            _ => true,
        }
    }
}

impl Fleet {
    /// How long a pool's GPUs may be idle.
    pub fn idle_limit(&self, pool: &Pool) -> Option<HumanDuration> {
        pool.idle.or(self.idle)
    }

    pub(crate) fn check_time_limits(&self) -> Result<(), Problem> {
        let check = |key, span: Option<HumanDuration>| match span {
            Some(span) if span.duration().is_zero() => Err(Problem::at(key, "cannot be zero")
                .hint("write a duration such as `8h`, or remove the key for no limit")),
            _ => Ok(()),
        };
        check("ttl", self.ttl).and(check("idle", self.idle))?;
        self.pools.iter().try_for_each(|(name, pool)| {
            check("idle", pool.idle).map_err(|problem| problem.within("pools", name))
        })
    }
}
