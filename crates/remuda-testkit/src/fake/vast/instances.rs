//! Instances, from the rental of an offer to their end.

use serde_json::{Map, Value, json};

use super::account::{Account, refusal};
use super::offers::is_free;
use crate::fake::json::text;
use crate::fake::{Answer, GONE, Item, Reply, Request};

const LONGEST_ONSTART: usize = 4048;

pub struct Instance {
    pub offer: Value,
    /// The body of its create.
    pub order: Value,
    /// Fields that its row shows in place of the usual ones.
    pub shown: Map<String, Value>,
}

fn done() -> Answer {
    Ok(Reply::json(200, json!({ "success": true })))
}

pub fn create(account: &mut Account, offer_id: &str, order: Value) -> Answer {
    let is_well_formed = order["image"].is_string()
        && order["env"].is_object()
        && text(&order["onstart"]).chars().count() <= LONGEST_ONSTART;
    if !is_well_formed {
        return Err(refusal(400, "invalid_args", "error 400/3467: Invalid args"));
    }
    if account.credit <= 0.0 {
        return Err(refusal(
            400,
            "insufficient_credit",
            "Your account lacks credit; see the billing page.",
        ));
    }
    let id = offer_id.parse::<u64>().unwrap_or_default();
    let offer = account.offers.iter().find(|it| it["id"] == id && is_free(account, it));
    let gone = format!("error 404/3603: no_such_ask Instance type by id {id} is not available.");
    let offer = offer.filter(|_| !account.taken.contains(&id)).cloned();
    let offer = offer.ok_or_else(|| refusal(404, "invalid_args", &gone))?;
    let is_outbid =
        order["price"].is_number() && order["price"].as_f64() < offer["min_bid"].as_f64();
    let (success, id) = (!(is_outbid || account.fails_to_schedule), account.next_number());
    let made = account.instances.insert(id, Instance { offer, order, shown: Map::new() });
    match success {
        true => made.pass(&["new", "loading"], "running"),
        false => made.pass(&[], "refused"),
    };
    Ok(Reply::json(200, json!({ "success": success, "new_contract": id })))
}

pub fn row(instance: &Item<Instance>) -> Value {
    let Instance { offer, order, shown } = &instance.fields;
    let (actual, contract, intended) = match instance.state() {
        "new" => (None, "running", "running"),
        "refused" => (None, "stopped", "stopped"),
        "stopping" => (Some("running"), "stopped", "stopped"),
        "stopped" => (Some("exited"), "stopped", "stopped"),
        "queued" => (Some("exited"), "stopped", "running"),
        "starting" => (Some("exited"), "running", "running"),
        state => (Some(state), "running", "running"),
    };
    let env = Vec::from_iter(order["env"].as_object().into_iter().flatten());
    let opened =
        env.iter().filter_map(|(name, _)| Some(name.strip_prefix("-p ")?.split_once(':')?.1));
    let forward = |(port, outer): (&str, u64)| {
        let name = if port.contains('/') { port.to_owned() } else { format!("{port}/tcp") };
        (name, json!([{ "HostIp": "0.0.0.0", "HostPort": outer.to_string() }]))
    };
    let ports: Map<_, _> = ["22"].into_iter().chain(opened).zip(40_000..).map(forward).collect();
    let mut row = json!({
        "id": instance.id.parse::<u64>().ok(), "label": order["label"], "start_date": 1_761_008_618.2,
        "actual_status": actual, "cur_state": contract, "next_state": intended,
        "intended_status": intended, "status_msg": null,
        "image_uuid": order["image"], "extra_env": env, "onstart": text(&order["onstart"]),
        "jupyter_token": "hush-of-jupyter", "disk_space": order["disk"],
        "public_ipaddr": format!("203.0.113.{}\n", instance.number % 250 + 1),
        "ssh_host": "ssh4.vast.ai", "ssh_port": 10600,
        "is_bid": order["price"].is_number(),
        "dph_base": order["price"].as_f64().or(offer["dph_base"].as_f64()),
    });
    for field in ["machine_id", "gpu_name", "num_gpus", "min_bid", "storage_cost", "geolocation"] {
        row[field] = offer[field].clone();
    }
    if actual == Some("running") {
        row["ports"] = ports.into();
    }
    shown.iter().for_each(|(field, value)| row[field] = value.clone());
    row
}

pub fn list(account: &Account, request: &Request) -> Answer {
    let after = request.param("after_token").map_or(Ok(0), str::parse::<u64>);
    let after = after.map_err(|_| refusal(400, "invalid_token", "Invalid token"))?;
    let limit = request.param("limit").and_then(|it| it.parse().ok()).unwrap_or(25).min(25);
    let rest = account.instances.listed().filter(|it| it.number > after).collect();
    let (page, has_more) = account.page(rest, 0, limit);
    let body = json!({
        "success": true,
        "instances_found": page.len(),
        "total_instances": account.instances.listed().count(),
        "next_token": page.last().filter(|_| has_more).map(|last| last.number.to_string()),
        "instances": Vec::from_iter(page.into_iter().map(row)),
    });
    Ok(Reply::json(200, body))
}

pub fn change(account: &mut Account, id: &str, body: &Value) -> Answer {
    let offer = account.instances.get(id)?.offer["id"].as_u64().unwrap_or_default();
    let is_taken = account.taken.contains(&offer);
    let instance = account.instances.get_mut(id)?;
    match (text(&body["state"]), instance.state()) {
        ("stopped", "stopping" | "stopped" | "refused") => {}
        ("stopped", "queued") => _ = instance.pass(&[], "stopped"),
        ("stopped", _) => _ = instance.pass(&["stopping"], "stopped"),
        ("running", "stopped" | "queued") if is_taken => {
            instance.pass(&[], "queued");
            let message = "Required resources are currently unavailable, state change queued.";
            return Ok(Reply::json(200, json!({ "success": false, "msg": message })));
        }
        ("running", "stopping" | "stopped" | "queued") => {
            _ = instance.pass(&["starting"], "running")
        }
        ("running", _) => {}
        _ => return Err(refusal(400, "invalid_args", "invalid state")),
    }
    done()
}

pub fn destroy(account: &mut Account, id: &str) -> Answer {
    let instance = account.instances.get_mut(id)?;
    let state = instance.state();
    instance.pass(&[state], GONE);
    done()
}
