//! The hosts, and the search for them.

use serde_json::{Value, json};

use super::account::{Account, refusal};
use crate::fake::json::{items, text};
use crate::fake::{Answer, Reply};

const DEFAULT_LIMIT: u64 = 64;
const SETTINGS: [&str; 4] = ["allocated_storage", "limit", "order", "type"];

/// An offer of one RTX 4090 with 8 CPUs and 32 GB, on a verified machine of its own, and then
/// `changes`.
pub fn host(id: u64, price: f64, changes: Value) -> Value {
    let mut offer = json!({
        "id": id, "machine_id": id + 5000, "geolocation": "Quebec, CA", "hosting_type": 0,
        "gpu_name": "RTX 4090", "num_gpus": 1, "gpu_ram": 24564,
        "cpu_arch": "amd64", "cpu_cores": 32, "cpu_cores_effective": 8.0, "cpu_ram": 128_576,
        "disk_space": 400.5, "direct_port_count": 99, "inet_down": 850.2, "cuda_max_good": 12.8,
        "dph_base": price, "min_bid": price / 2.0, "storage_cost": 0.144,
        "inet_down_cost": 0.004, "inet_up_cost": 0.004,
        "reliability": 0.99, "verification": "verified", "duration": 2_600_000.0, "score": 100.0,
        "rentable": true, "rented": false,
    });
    changes.as_object().into_iter().flatten().for_each(|(key, it)| offer[key] = it.clone());
    offer
}

pub fn usual() -> Vec<Value> {
    let small = (0..8).map(|n| host(100 + n, (30 + 2 * n) as f64 / 100.0, json!({})));
    let h100 = json!({
        "gpu_name": "H100 SXM", "gpu_ram": 81559, "hosting_type": 1, "geolocation": "Texas, US",
        "cpu_cores": 192, "cpu_cores_effective": 24.0, "cpu_ram": 1_547_000,
    });
    let large = (0..4).map(|n| host(200 + n, (20 + n) as f64 / 10.0, h100.clone()));
    let doubtful = [
        host(300, 0.10, json!({ "verification": "unverified" })),
        host(301, 0.11, json!({ "inet_down_cost": 2.0 })),
        host(302, 0.12, json!({ "duration": 3600.0 })),
        host(303, 0.13, json!({ "storage_cost": 30.0 })),
    ];
    small.chain(large).chain(doubtful).collect()
}

pub fn is_free(account: &Account, offer: &Value) -> bool {
    !account.sold_out && !account.instances.all().any(|it| it.offer["id"] == offer["id"])
}

/// What a condition on this field compares. `None` if there is no such field.
fn searched(offer: &Value, field: &str) -> Option<Value> {
    Some(match field {
        "verified" => json!(offer["verification"] == "verified"),
        "datacenter" => json!(offer["hosting_type"] == 1),
        "external" => json!(false),
        "geolocation" => json!(text(&offer[field]).rsplit(", ").next()),
        _ => offer.get(field)?.clone(),
    })
}

fn holds(own: &Value, operator: &str, bound: &Value) -> Option<bool> {
    // Vast.ai's own client sends some numbers as text.
    let (number, limit) = (own.as_f64(), bound.as_f64().or_else(|| bound.as_str()?.parse().ok()));
    let is_equal = own == bound || (number.is_some() && number == limit);
    Some(match operator {
        "eq" => is_equal,
        "neq" => !is_equal,
        "in" => items(bound).contains(own),
        "notin" => !items(bound).contains(own),
        "gt" => number > limit,
        "gte" => number >= limit,
        "lt" => number < limit,
        "lte" => number <= limit,
        _ => return None,
    })
}

pub fn search(account: &mut Account, query: &Value) -> Answer {
    let used_up = || refusal(429, "search_quota_exceeded", "Daily search quota exceeded");
    account.searches_left = account.searches_left.checked_sub(1).ok_or_else(used_up)?;
    let bad =
        |what: &str| refusal(400, "invalid_request", &format!("{what} is not a valid search key"));
    let conditions = query.as_object().ok_or_else(|| bad("the body"))?;
    let gb = query["allocated_storage"].as_f64().unwrap_or(8.0);
    let mut found = Vec::new();
    for mut offer in account.offers.iter().filter(|it| is_free(account, it)).cloned() {
        let number = |field| offer[field].as_f64().unwrap_or_default();
        let price = number(if query["type"] == "bid" { "min_bid" } else { "dph_base" });
        offer["dph_total"] = json!(price + number("storage_cost") * gb / 720.0);
        let mut is_match = true;
        for (field, all) in
            conditions.iter().filter(|(field, _)| !SETTINGS.contains(&field.as_str()))
        {
            let own = searched(&offer, field).ok_or_else(|| bad(field))?;
            for (operator, bound) in all.as_object().ok_or_else(|| bad(field))? {
                is_match &= holds(&own, operator, bound).ok_or_else(|| bad(operator))?;
            }
        }
        found.extend(is_match.then_some(offer));
    }
    let order = &query["order"][0];
    let sign = if order[1] == "desc" { -1.0 } else { 1.0 };
    let rank = |offer: &Value| sign * offer[text(&order[0])].as_f64().unwrap_or_default();
    found.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
    found.truncate(query["limit"].as_u64().unwrap_or(DEFAULT_LIMIT) as usize);
    Ok(Reply::json(200, json!({ "offers": found })))
}
