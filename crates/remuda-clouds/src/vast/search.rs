//! Searches for hosts. An account has only so many searches a day.

use remuda_core::market::{Gpus, Money};
use remuda_driver_kit::prelude::*;
use remuda_driver_kit::rest::without_nulls;

use super::api;
use super::class::Class;
use super::options::{CloudOptions, Filters, Hosts};

/// Vast.ai bills a disk by months of 30 days.
const HOURS_A_MONTH: f64 = 720.0;
/// The default for the most that a disk may cost, in dollars a month for each GB.
const DEAREST_DISK: f64 = 0.40;
/// A bid at the least that is accepted would be outbid by the next one.
const BID_MARGIN: f64 = 1.1;
/// A GPU reports less memory than it is sold with, but by no more than an eighth.
const LEAST_MIB_A_GB: u64 = 896;
const OPERATORS: [&str; 8] = ["eq", "neq", "gt", "gte", "lt", "lte", "in", "notin"];

const RESERVED: extra::Reserved = &[
    ("allocated_storage", "use a placement's `root_disk`"),
    ("cpu_arch", "only x86-64 hosts are rented"),
    ("datacenter", "use `hosts`"),
    ("direct_port_count", "use a pool's `ports`"),
    ("disk_space", "use a placement's `root_disk`"),
    ("geolocation", "use `countries`"),
    ("gpu_name", "use a pool's `gpu`"),
    ("limit", "remove it"),
    ("num_gpus", "use a pool's `gpu`"),
    ("order", "the cheapest host is always rented"),
    ("rentable", "remove it"),
    ("rented", "remove it"),
    ("storage_cost", "use `disk_price`"),
    ("type", "use `spot`"),
    ("verification", "use `hosts`"),
    ("verified", "use `hosts`"),
];

/// What every search of one cloud asks for.
pub struct Search {
    api: Rest,
    filters: Filters,
    /// In dollars a month for each GB.
    dearest_disk: f64,
}

/// Some GPUs of one machine, which Vast.ai calls an offer or an ask.
pub struct Listed {
    pub id: u64,
    pub machine: Option<u64>,
    /// The narrowest class that it is in.
    pub class: Class,
    pub on_demand: Money,
    pub bid: Option<Money>,
    /// In dollars a month for each GB.
    storage_cost: f64,
}

impl Search {
    pub fn new(
        api: Rest,
        cloud: &CloudOptions,
        disk_price: Option<Money>,
    ) -> Result<Self, Problem> {
        let dearest_disk = disk_price.map_or(DEAREST_DISK, Money::dollars);
        let mut wanted = vec![
            ("rentable", "eq", json!(true)),
            ("rented", "eq", json!(false)),
            ("external", "eq", json!(false)),
            ("cpu_arch", "eq", json!("amd64")),
            ("direct_port_count", "gte", json!(1)),
            ("storage_cost", "lte", json!(dearest_disk)),
            ("reliability", "gte", json!(0.95)),
            ("inet_down", "gte", json!(100)),
            // No budget counts traffic, so a host must not make its money on that.
            ("inet_down_cost", "lte", json!(0.05)),
            ("inet_up_cost", "lte", json!(0.05)),
            // An instance is stopped, and later erased, when its host's offer ends.
            ("duration", "gte", json!(7 * 24 * 60 * 60)),
        ];
        wanted.extend((cloud.hosts != Hosts::Any).then_some(("verified", "eq", json!(true))));
        wanted.extend((cloud.hosts == Hosts::Datacenter).then_some((
            "datacenter",
            "eq",
            json!(true),
        )));
        if !cloud.countries.is_empty() {
            wanted.push(("geolocation", "in", countries(&cloud.countries)?));
        }
        let mut filters = Filters::new();
        wanted.into_iter().for_each(|condition| tighten(&mut filters, condition));
        for (field, conditions) in &cloud.filters {
            check(field, conditions.keys()).map_err(|problem| problem.under("filters"))?;
            filters.insert(field.clone(), conditions.clone());
        }
        filters.retain(|_, conditions| !conditions.is_empty());
        Ok(Self { api, filters, dearest_disk })
    }

    /// The most that a disk costs an hour on any host that a search finds.
    pub fn dearest_disk(&self, gib: u32) -> Option<Money> {
        disk_price(self.dearest_disk, gib)
    }

    /// The hosts that also meet the `further` conditions, and how many rows the reply had.
    /// `settings` are the fields of the request that are no conditions.
    pub async fn run(
        &self,
        further: Vec<Condition>,
        settings: Value,
    ) -> Result<(Vec<Listed>, usize)> {
        let (mut filters, mut body) = (self.filters.clone(), settings);
        further.into_iter().for_each(|condition| tighten(&mut filters, condition));
        filters.iter().for_each(|(field, conditions)| body[field] = json!(conditions));
        let call = Call { body: body.to_string(), ..Call::new(Method::POST, &["v0", "bundles"]) };
        let rows: Vec<Value> = self.api.field(&api::call(&self.api, call).await?, "offers")?;
        let count = rows.len();
        let meeting = rows.into_iter().filter(|row| meets(row, &filters));
        Ok((meeting.filter_map(Listed::read).collect(), count))
    }
}

/// A field, an operator and a value.
pub type Condition = (&'static str, &'static str, Value);

/// Adds a condition. Of two lower bounds, the higher one stays.
fn tighten(filters: &mut Filters, (field, operator, value): Condition) {
    let bound =
        filters.entry(field.to_owned()).or_default().entry(operator.to_owned()).or_default();
    if operator != "gte" || value.as_f64() > bound.as_f64() {
        *bound = value;
    }
}

fn countries(codes: &[String]) -> Result<Value, Problem> {
    let is_code = |code: &String| code.len() == 2 && code.chars().all(|c| c.is_ascii_alphabetic());
    match codes.iter().position(|code| !is_code(code)) {
        None => Ok(codes.iter().map(|code| code.to_ascii_uppercase()).collect()),
        Some(at) => Err(Problem::new(format!("`{}` is not a country's code", codes[at]))
            .under(at)
            .hint("write its two letters, such as US")
            .under("countries")),
    }
}

fn check<'a>(field: &str, mut operators: impl Iterator<Item = &'a String>) -> Result<(), Problem> {
    if let Some((_, hint)) = RESERVED.iter().find(|(name, _)| *name == extra::spelling(field)) {
        return Err(Problem::at(field, format!("`filters` cannot set {field}")).hint(*hint));
    }
    match operators.find(|it| !OPERATORS.contains(&it.as_str())) {
        None => Ok(()),
        Some(other) => Err(Problem::at(field, format!("`{other}` is not an operator"))
            .hint(format!("use one of {}", OPERATORS.join(", ")))),
    }
}

/// Checks a row again, as far as it shows the fields: a search is known to return hosts that its
/// conditions rule out.
fn meets(row: &Value, filters: &Filters) -> bool {
    let holds = |field: &str, operator: &str, bound: &Value| {
        let order = row[field].as_f64().zip(bound.as_f64()).map(|(it, bound)| it.total_cmp(&bound));
        match (field, operator, order) {
            ("verified", ..) => row["verification"] == "verified",
            ("datacenter", ..) => row["hosting_type"].as_u64() >= Some(1),
            ("geolocation", ..) => {
                let country = row[field].as_str().and_then(|place| place.rsplit(' ').next());
                bound.as_array().is_some_and(|all| all.contains(&json!(country)))
            }
            ("rentable", ..) => row[field] != false,
            (_, "gt", Some(order)) => order.is_gt(),
            (_, "gte", Some(order)) => order.is_ge(),
            (_, "lt", Some(order)) => order.is_lt(),
            (_, "lte", Some(order)) => order.is_le(),
            _ => true,
        }
    };
    filters.iter().all(|(field, all)| all.iter().all(|(operator, it)| holds(field, operator, it)))
}

pub fn disk_price(storage_cost: f64, gib: u32) -> Option<Money> {
    Money::from_dollars(storage_cost * f64::from(gib) / HOURS_A_MONTH)
}

#[derive(Deserialize)]
struct Row {
    id: u64,
    machine_id: Option<u64>,
    gpu_name: String,
    num_gpus: u32,
    /// In MiB, like `cpu_ram`.
    gpu_ram: Option<f64>,
    cpu_cores: Option<f64>,
    cpu_cores_effective: Option<f64>,
    cpu_ram: Option<f64>,
    dph_base: f64,
    min_bid: Option<f64>,
    storage_cost: f64,
}

impl Row {
    /// The least that an instance has: `cpu_ram` may be the whole machine's, of which it has the same
    /// share as of the cores. The system reserves up to a sixteenth of what is sold.
    fn memory_gib(&self) -> Option<u32> {
        let share = self.cpu_cores_effective? / self.cpu_cores.filter(|cores| *cores > 0.0)?;
        Some((self.cpu_ram? * share.min(1.0) / 960.0) as u32)
    }
}

impl Listed {
    /// `None` for a row without a price or a GPU. Its host's owner reports most of what it says.
    fn read(row: Value) -> Option<Self> {
        let row = Row::deserialize(without_nulls(row)).ok()?;
        let gpu_mib = row.gpu_ram.map(|mib| u64::from(mib as u32));
        let class = Class {
            gpu_gb: Gpus::recognise(&row.gpu_name, row.num_gpus, gpu_mib).memory_gb,
            cpus: row.cpu_cores_effective.map(|cores| cores as u32).filter(|cpus| *cpus > 0),
            memory_gib: row.memory_gib().filter(|gib| *gib > 0),
            gpu: row.gpu_name,
            count: row.num_gpus,
        };
        // A card that is cut down would pass for the nearest size that its model is sold in.
        if gpu_mib.zip(class.gpu_gb).is_some_and(|(mib, gb)| mib < u64::from(gb) * LEAST_MIB_A_GB) {
            return None;
        }
        let price = |dollars: f64| Money::from_dollars(dollars).filter(|it| *it > Money::ZERO);
        Some(Self {
            id: row.id,
            machine: row.machine_id,
            class: Class::parse(&class.to_string()).filter(|named| *named == class)?,
            on_demand: price(row.dph_base)?,
            bid: row.min_bid.and_then(|least| price(least * BID_MARGIN)),
            storage_cost: row.storage_cost,
        })
    }

    /// What the machine costs an hour, without its disk.
    pub fn price(&self, is_spot: bool) -> Option<Money> {
        if is_spot { self.bid } else { Some(self.on_demand) }
    }

    pub fn disk_price(&self, gib: u32) -> Option<Money> {
        disk_price(self.storage_cost, gib)
    }
}
