//! Pods.

use serde_json::{Value, json};

use super::account::{Account, problem, require};
use super::catalogue::{GPUS, cuda_in};
use crate::fake::json::{text, texts};
use crate::fake::{Answer, Item, Reply, Request};

const FIELDS: &str = "name image gpu cloud dataCenterIds disk ports env args mounts registry \
                      globalNetworking startSsh startJupyter";
const NO_STOCK: &str = "There are no longer any instances available with the requested \
                        specifications. Please refresh and try again.";

pub fn create(account: &mut Account, request: &Request) -> Answer {
    require(request.body.len() <= 102_400, 413, "request body too large")?;
    let mut pod = request.json();
    let mut keys = pod.as_object().into_iter().flat_map(|fields| fields.keys());
    if let Some(key) = keys.find(|key| FIELDS.split(' ').all(|field| field != *key)) {
        let body = json!({
            "title": "Unprocessable Entity", "status": 422, "detail": "Request validation failed.",
            "errors": [format!("unknown field {key}")],
        });
        return Err(Reply::json(422, body));
    }
    require(!account.is_balance_empty, 402, "insufficient balance")?;
    let mounts = &pod["mounts"];
    let has_one_kind = mounts["persistent"].is_null() || mounts["network"].is_null();
    require(has_one_kind, 400, "persistent and network mounts are mutually exclusive")?;

    let gpu = GPUS.iter().find(|gpu| pod["gpu"]["id"] == gpu.id);
    let wanted = gpu.zip(pod["gpu"]["count"].as_u64());
    let (gpu, count) = wanted.ok_or_else(|| problem(400, NO_STOCK))?;
    require(account.barred != Some(gpu.id), 403, "access denied")?;
    let min_cuda = pod["gpu"]["minCudaVersion"].as_str();
    let (mut places, preferred) =
        (gpu.places(account, count, min_cuda), texts(&pod["dataCenterIds"]));
    places.retain(|place| preferred.is_empty() || preferred.iter().any(|it| it == place));
    if let Some(id) = mounts["network"][0]["volumeId"].as_str() {
        let volume = account.volumes.get(id)?;
        places.retain(|place| volume["dataCenter"] == *place);
    }
    let place = *places.first().ok_or_else(|| problem(400, NO_STOCK))?;

    let id = format!("pod{}", account.next_number());
    let network = match pod["globalNetworking"] == true {
        true => json!({ "enabled": true, "ip": format!("10.0.0.{}", account.pods.next_number()) }),
        false => json!({ "enabled": false }),
    };
    let own = json!({
        "id": id, "dataCenterId": account.diverts_to.unwrap_or(place), "cudaVersion": cuda_in(place),
        "gpu": { "id": gpu.id, "count": count }, "cost": gpu.price * count as f64,
        "template": null, "locked": false, "createdAt": "2026-11-20T10:00:00Z",
        "globalNetworking": network,
    });
    let absent = json!({
        "args": "", "disk": 20, "mounts": {}, "ports": [], "env": {}, "registry": null,
        "cloud": "SECURE",
    });
    let fields = pod.as_object_mut().expect("it has a GPU");
    fields.retain(|key, _| !["dataCenterIds", "startSsh", "startJupyter"].contains(&&**key));
    fields.extend(own.as_object().cloned().unwrap_or_default());
    for (key, value) in absent.as_object().into_iter().flatten() {
        fields.entry(key).or_insert(value.clone());
    }
    account.pods.insert(&id, pod);
    start(account, &id, &["PROVISIONING", "STARTING"])?;
    Ok(Reply::json(201, shown(account.pods.get(id)?, true)))
}

/// Each start maps the ports anew, and lists first the one of RunPod's own HTTP proxy.
fn start(account: &mut Account, id: &str, through: &[&'static str]) -> Result<(), Reply> {
    let (number, sshd_port) = (account.next_number(), account.sshd_port);
    let pod = account.pods.get_mut(id)?;
    let mut ports =
        vec![json!({ "private": 19123, "public": 60001, "type": "http", "ip": "100.65.0.1" })];
    let ip = if sshd_port.is_some() { "127.0.0.1" } else { "203.0.113.7" };
    for (port, position) in texts(&pod["ports"]).iter().zip(0..) {
        let private = port.strip_suffix("/tcp").and_then(|port| port.parse::<u16>().ok());
        let public = sshd_port.filter(|_| private == Some(22)).map(u64::from);
        let public = public.unwrap_or(10_000 + number % 400 * 100 + position);
        let entry = |it| json!({ "private": it, "public": public, "type": "tcp", "ip": ip });
        ports.extend(private.map(entry));
    }
    pod["runtime"] = json!({ "uptime": 1, "ports": ports });
    pod["startedAt"] = json!(format!("2026-11-20T10:00:00.{number}Z"));
    pod.pass(through, "RUNNING");
    Ok(())
}

fn actions(status: &str) -> &'static [&'static str] {
    match status {
        "RUNNING" => &["stop", "restart", "terminate"],
        "EXITED" | "ERROR" => &["start", "terminate"],
        _ => &["stop", "terminate"],
    }
}

pub fn act(account: &mut Account, id: &str, request: &Request) -> Answer {
    let body = request.json();
    let action = text(&body["action"]);
    let is_valid = actions(account.pods.get(id)?.state()).contains(&action);
    require(is_valid, 409, "action not valid for current pod status")?;
    match action {
        "terminate" => return account.pods.delete(id),
        "stop" => _ = account.pods.get_mut(id)?.pass(&[], "EXITED"),
        _ => {
            require(!account.is_balance_empty, 402, "insufficient balance")?;
            require(!account.is_sold_out, 400, "not enough free GPUs on the host machine")?;
            start(account, id, &["STARTING"])?;
        }
    }
    Ok(Reply::json(200, shown(account.pods.get(id)?, true)))
}

/// Only a running pod that is asked for singly shows how it is reached.
pub fn shown(pod: &Item<Value>, is_single: bool) -> Value {
    let (mut shown, status) = (pod.fields.clone(), pod.state());
    (shown["status"], shown["actions"]) = (json!(status), json!(actions(status)));
    if !is_single || status != "RUNNING" {
        shown["runtime"] = Value::Null;
    }
    if status == "EXITED" {
        shown["cost"] = json!(0.0);
    }
    let mut ports = shown["runtime"]["ports"].as_array().into_iter().flatten();
    let direct = ports.find(|it| it["private"] == 22).map(|it| {
        json!({ "host": it["ip"], "port": it["public"], "username": "root", "command": "ssh" })
    });
    shown["ssh"] = json!({ "proxy": null, "direct": direct });
    shown
}
