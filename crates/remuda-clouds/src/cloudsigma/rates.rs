//! What CPU, memory, GPUs and drives cost without a subscription, at the present burst levels.

use std::collections::BTreeMap;

use remuda_core::driver::CloudError;
use remuda_core::market::Money;
use remuda_core::spec::Options;
use remuda_driver_kit::http::excerpt;
use serde_json::Value;

use super::api::Api;
use super::measure;

/// US dollars an hour for one MHz, byte or device, by the name of the resource.
pub type Rates = BTreeMap<String, f64>;

const SECONDS_AN_HOUR: f64 = 3600.0;

/// The location's rates. An error says why there are none.
pub async fn fetch(api: &Api) -> Result<Rates, String> {
    let replies = tokio::try_join!(
        api.get::<Value>("balance/", &[]),
        api.get::<Value>("pricing/", &[("limit", "1")]),
        api.all::<Value>("pricing/", &[]),
    );
    let (balance, levels, prices) = replies.map_err(|error: CloudError| error.message)?;
    let currency = balance["currency"].as_str().unwrap_or("an unknown currency");
    if currency != "USD" {
        return Err(format!("the account pays in {}, not in US dollars", excerpt(currency)));
    }
    let rate = |price: &Value| {
        let resource = price["resource"].as_str()?;
        let level = levels["current"][resource].as_u64()?;
        // The multiplier turns a price into that of one unit for one second.
        let rate = number(&price["price"])? / number(&price["multiplier"])? * SECONDS_AN_HOUR;
        let applies = price["currency"] == "USD" && price["level"] == level;
        (applies && rate.is_normal() && rate > 0.0).then(|| (resource.to_owned(), rate))
    };
    Ok(prices.iter().filter_map(rate).collect())
}

/// Money comes as text.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

/// The manual does not say under which name a GPU is priced.
pub fn of_gpu(rates: &Rates, model: &str) -> Option<f64> {
    rates.get(&format!("gpu_{model}")).or(rates.get(model)).copied()
}

/// The price of a server with this definition, unless some component has no price.
pub fn price(rates: &Rates, fields: &Options) -> Option<Money> {
    // Backfilling has a rate of its own, which the list does not name.
    if fields.contains_key("is_grey") {
        return None;
    }
    let is_intel = fields.get("cpu_type").is_some_and(|cpu| cpu == "intel");
    let cost = |field: &str| {
        let resource = if is_intel { format!("intel_{field}") } else { field.to_owned() };
        Some(rates.get(&resource)? * fields.get(field)?.as_f64()?)
    };
    let gpus: Option<f64> = measure::models(fields).iter().map(|model| of_gpu(rates, model)).sum();
    Money::from_dollars(cost("cpu")? + cost("mem")? + gpus?)
}
