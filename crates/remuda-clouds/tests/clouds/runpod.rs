//! The `runpod` driver, in what the shared suite cannot know.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use remuda_clouds::{Clouds, KINDS};
use remuda_core::Environment;
use remuda_core::driver::{
    Blueprint, CloudError, Concern, Connector, Driver, ErrorKind, Inputs, Power, Resource, Status,
};
use remuda_core::spec::{Boot, Problem};
use remuda_core::state::Aim;
use remuda_core::units::Protocol;
use remuda_engine::Action;
use remuda_testkit::fake::runpod::{self, H100, KEY, L40S, RunPod};
use remuda_testkit::fake::{Reply, Server};
use remuda_testkit::suite::Harness;
use serde_json::{Value, json};

use crate::by_hand::{self, described, merged, query, typed};

fn open(keys: Value, vars: &[(&str, &str)]) -> Result<Arc<dyn Driver>, Problem> {
    let cloud = merged(json!({ "kind": "runpod" }), keys);
    Clouds(Environment::from_iter(vars.iter().copied())).open(&typed(cloud))
}

fn driver_at(url: &str, keys: Value) -> Arc<dyn Driver> {
    open(merged(json!({ "endpoint": url }), keys), &[("RUNPOD_API_KEY", KEY)]).unwrap()
}

fn start(keys: Value) -> (RunPod, Arc<dyn Driver>) {
    let cloud = RunPod::start();
    cloud.account().throttle_every = usize::MAX;
    let driver = driver_at(cloud.url(), keys);
    (cloud, driver)
}

fn build(driver: &dyn Driver, pool: Value, placement: Value) -> Result<Blueprint, Problem> {
    by_hand::build(driver, pool, merged(json!({ "cloud": "rp", "type": H100 }), placement))
}

/// Creates every part of a node.
async fn create(driver: &dyn Driver, pool: Value, placement: Value) -> Result<Inputs, CloudError> {
    let container = pool.get("container").cloned().map(typed);
    let boot = Arc::new(Boot { container, ..Boot::default() });
    let (blueprint, mut made) = (build(driver, pool, placement).unwrap(), Inputs::new());
    for part in &blueprint.parts {
        let mut request = by_hand::request(&blueprint, &part.name, &made);
        request.boot = Arc::clone(&boot);
        made.insert(part.name.clone(), driver.create(&request).await?.remove(0));
    }
    Ok(made)
}

async fn create_pod(driver: &dyn Driver) -> Result<Resource, CloudError> {
    Ok(create(driver, json!({}), json!({})).await?["machine"].clone())
}

async fn listed(cloud: &RunPod, driver: &dyn Driver) -> Vec<Resource> {
    cloud.account().finish_everything();
    driver.list("pod", &query(&[])).await.unwrap()
}

fn with_volume(size: u32, keep: bool) -> Value {
    json!({ "count": 1, "volumes": [{ "name": "data", "size": size, "keep": keep }] })
}

#[tokio::test]
async fn a_pod_runs_the_script_in_place_of_its_entrypoint_and_has_a_lasting_workspace() {
    let (cloud, driver) = start(json!({ "region": "eu-ro-1" }));
    let pool = json!({ "container": { "image": "vllm/vllm-openai:v1" }, "ports": [22, "80-81"] });
    let placement = json!({ "workspace": "200GB", "min_cuda": "12.4", "name": "a \"b\"" });
    create(&*driver, pool, placement).await.unwrap();
    let mut sent = cloud.take_exchanges().pop().unwrap().request.json();
    let [name, args, env] = ["name", "args", "env"].map(|key| sent[key].take());
    let expected = json!({
        "name": null, "args": null, "env": null, "image": "vllm/vllm-openai:v1", "disk": 50,
        "cloud": "SECURE", "dataCenterIds": ["EU-RO-1"], "ports": ["22/tcp", "80/tcp", "81/tcp"],
        "gpu": { "id": H100, "count": 1, "minCudaVersion": "12.4" },
        "mounts": { "persistent": { "size": 200, "path": "/workspace" } },
    });
    assert_eq!(sent, expected);
    assert!(name.as_str().unwrap().starts_with("a \"b\"-0-remuda-"), "{name}");
    let args: Value = serde_json::from_str(args.as_str().unwrap()).unwrap();
    assert_eq!(args["entrypoint"], json!(["/bin/sh", "-c"]));
    let script = BASE64_STANDARD.decode(env["REMUDA_BOOT"].as_str().unwrap()).unwrap();
    assert!(String::from_utf8(script).unwrap().contains(by_hand::PUBLIC_KEY));
}

#[test]
fn a_key_that_cannot_be_honoured_is_an_error() {
    let driver = open(json!({}), &[]).unwrap();
    let volume = |keys| json!({ "volumes": [merged(json!({ "name": "a", "size": 10 }), keys)] });
    let two = json!([{ "name": "a", "size": 10 }, { "name": "b", "size": 10 }]);
    let registry = json!({ "username": "me", "password": { "env": "TOKEN" } });
    for (pool, placement, words) in [
        (json!({ "allow_from": ["192.0.2.0/24"] }), json!({}), "to everybody"),
        (json!({ "public_ip": "none" }), json!({}), "public address"),
        (json!({ "ssh": { "jump": "gate" } }), json!({}), "no private address"),
        (json!({ "ports": [8000] }), json!({}), "always opens port 22"),
        (json!({ "ports": [22, "53/udp"] }), json!({}), "no UDP"),
        (json!({ "ports": ["1-65535"] }), json!({}), "at most 100 open ports"),
        (json!({ "container": { "image": "a", "registry": registry } }), json!({}), "login"),
        (json!({ "container": { "image": "a" } }), json!({ "image": "b" }), "names the image"),
        (json!({ "volumes": two }), json!({}), "one volume at most"),
        (volume(json!({ "mount": "/data" })), json!({}), "working folder"),
        (volume(json!({ "size": 9 })), json!({}), "no volume of this size"),
        (volume(json!({ "size": 4097 })), json!({}), "no volume of this size"),
        (volume(json!({})), json!({ "workspace": 20 }), "the pool's volume"),
        (json!({}), json!({ "workspace": 9 }), "this small"),
        (json!({}), json!({ "min_cuda": "12" }), "CUDA version"),
        (json!({}), json!({ "type": null }), "needs a `type`"),
        (json!({}), json!({ "type": "NVIDIA L4:0" }), "id and a count"),
        (json!({}), json!({ "type": ":2" }), "id and a count"),
        (json!({}), json!({ "extra": { "queue": true } }), "cannot set queue"),
        (json!({}), json!({ "extra": { "dataCenterIds": [] } }), "cannot set dataCenterIds"),
    ] {
        let problem = build(&*driver, pool, placement).unwrap_err();
        assert!(problem.message.contains(words), "{words}: {problem}");
    }
    assert!(open(json!({ "region": "europe" }), &[]).is_err());
}

#[tokio::test]
async fn ports_are_asked_for_singly_and_again_only_after_a_restart() {
    let (cloud, driver) = start(json!({}));
    let id = create_pod(&*driver).await.unwrap().id;
    let first = listed(&cloud, &*driver).await.remove(0);
    assert_eq!((&first.status, first.public_ip.as_deref()), (&Status::Active, Some("203.0.113.7")));
    assert_eq!((first.price.unwrap().dollars(), first.size), (2.99, Some(50 + 50)));
    cloud.take_exchanges();
    assert_eq!(listed(&cloud, &*driver).await[0], first);
    assert_eq!(cloud.take_exchanges().len(), 1);

    cloud.call(&format!("POST /pods/{id}/action"), json!({ "action": "restart" }));
    let second = listed(&cloud, &*driver).await.remove(0);
    let [old, new] = [first, second].map(|pod| pod.public_port(Protocol::Tcp, 22).unwrap());
    assert_ne!(old, new);
}

#[tokio::test]
async fn the_ports_of_the_run_before_a_start_are_neither_used_nor_remembered() {
    let (cloud, driver) = start(json!({}));
    let id = create_pod(&*driver).await.unwrap().id;
    for (uptime, status, ports) in [(600, Status::Pending, 0), (0, Status::Active, 1)] {
        {
            let mut account = cloud.account();
            let pod = account.pods.get_mut(&id).unwrap();
            pod["startedAt"] = json!(jiff::Timestamp::now().to_string());
            pod["runtime"]["uptime"] = json!(uptime);
        }
        let pod = listed(&cloud, &*driver).await.remove(0);
        assert_eq!((pod.status, pod.forwarded_ports.len()), (status, ports));
    }
}

#[tokio::test]
async fn every_page_is_read_and_a_pod_whose_variables_were_edited_keeps_its_mark() {
    let (cloud, driver) = start(json!({}));
    for _ in 0..5 {
        create_pod(&*driver).await.unwrap();
    }
    cloud.account().pods.all_mut().for_each(|pod| pod["env"] = json!({}));
    assert_eq!(listed(&cloud, &*driver).await.len(), 5);
}

#[tokio::test]
async fn a_pod_in_error_keeps_its_work_and_an_unknown_state_is_not_gone() {
    let (cloud, driver) = start(json!({}));
    let id = create_pod(&*driver).await.unwrap().id;
    for (state, status) in
        [("ERROR", Status::Stopped), ("MIGRATING", Status::Pending), ("TERMINATED", Status::Gone)]
    {
        cloud.account().pods.get_mut(&id).unwrap().pass(&[], state);
        assert_eq!(listed(&cloud, &*driver).await[0].status, status, "{state}");
    }
}

#[tokio::test]
async fn a_pod_outside_the_region_has_failed() {
    let (cloud, driver) = start(json!({ "region": "EU-RO-1" }));
    cloud.account().diverts_to = Some("US-TX-3");
    create_pod(&*driver).await.unwrap();
    let Status::Failed(error) = listed(&cloud, &*driver).await.remove(0).status else { panic!() };
    assert_eq!(error.message, "RunPod put the pod in US-TX-3, and not in EU-RO-1");
}

/// Has the fake refuse in each way that it can.
async fn provoke_refusals(cloud: &RunPod, driver: &dyn Driver) {
    let pod = create_pod(driver).await.unwrap();
    for power in [Power::On, Power::Off, Power::Off] {
        driver.set_power(&pod, power).await.unwrap();
    }
    cloud.account().barred = Some(H100);
    let error = create_pod(driver).await.unwrap_err();
    assert_eq!((error.kind, error.concern), (ErrorKind::Denied, Some(Concern::Type)));
    cloud.account().barred = None;

    cloud.account().is_sold_out = true;
    let error = create_pod(driver).await.unwrap_err();
    assert!(error.kind == ErrorKind::Capacity && error.message.contains("no longer"), "{error}");
    assert_eq!(driver.set_power(&pod, Power::On).await.unwrap_err().kind, ErrorKind::Capacity);
    let error = create(driver, with_volume(10, false), json!({})).await.unwrap_err();
    assert_eq!((error.kind, cloud.account().volumes.ids().len()), (ErrorKind::Capacity, 0));

    cloud.account().is_balance_empty = true;
    let error = create_pod(driver).await.unwrap_err();
    assert!(error.kind == ErrorKind::Balance && error.message.contains("add credit"), "{error}");
    assert_eq!(driver.set_power(&pod, Power::On).await.unwrap_err().kind, ErrorKind::Balance);
}

#[tokio::test]
async fn stock_balance_and_bad_input_are_told_apart() {
    let (cloud, driver) = start(json!({}));
    provoke_refusals(&cloud, &*driver).await;
    let error = create(&*driver, json!({}), json!({ "extra": { "spot": true } })).await;
    let error = error.unwrap_err();
    assert_eq!((error.kind, &*error.message), (ErrorKind::Invalid, "unknown field spot (422)"));
}

#[tokio::test]
#[ignore = "needs labs/specs"]
async fn refusals_and_changes_of_a_volume_are_as_the_specification_says() {
    let (cloud, driver) = start(json!({}));
    grow_and_keep_a_volume(&cloud).await;
    provoke_refusals(&cloud, &*driver).await;
    runpod::spec().assert_allows(&cloud.take_exchanges());
}

#[tokio::test]
async fn no_error_repeats_the_script_or_the_key_and_a_page_of_html_is_not_gone() {
    let server = Server::answering(|request| match (&*request.method, &*request.path) {
        ("POST", _) => {
            let boot = &request.json()["env"]["REMUDA_BOOT"];
            let part = &boot.as_str().unwrap()[40..100];
            Reply::json(400, json!({ "detail": format!("{KEY} sent {part}") }))
        }
        (_, "/v2/pods") => Reply::json(200, json!({ "pods": [] })),
        _ => Reply::text(404, "<html>Not found</html>"),
    });
    let driver = driver_at(server.url(), json!({}));
    assert_eq!(create_pod(&*driver).await.unwrap_err().message, "[hidden] sent [hidden] (400)");
    assert!(driver.list("pod", &query(&["ours"])).await.is_err());
}

#[tokio::test]
async fn a_volume_goes_where_its_gpus_are_and_is_not_deleted_under_any_pod() {
    let (cloud, driver) = start(json!({}));
    let made = create(&*driver, with_volume(10, false), json!({})).await.unwrap();
    let volume = &made["volume-data"];
    assert_eq!([&volume.zone, &made["machine"].zone].map(Option::as_deref), [Some("EU-RO-1"); 2]);
    let theirs = json!({
        "name": "theirs", "image": "a", "gpu": { "id": L40S, "count": 1 },
        "mounts": { "network": [{ "volumeId": volume.id, "path": "/data" }] },
    });
    let theirs = cloud.call("POST /pods", theirs);
    let volumes = driver.list("network-volume", &query(&[])).await.unwrap();
    assert_eq!(volumes[0].attached_to.as_deref(), theirs["id"].as_str());
    assert_eq!(driver.delete("network-volume", &volumes).await.unwrap_err().kind, ErrorKind::Busy);
}

#[tokio::test]
async fn a_volume_is_of_the_cheaper_tier_and_goes_where_hosts_have_the_cuda_version() {
    let (cloud, driver) = start(json!({}));
    let placement = json!({ "type": L40S, "min_cuda": "12.10" });
    let made = create(&*driver, with_volume(10, false), placement).await.unwrap();
    let volume = cloud.account().volumes.get(&made["volume-data"].id).unwrap().fields.clone();
    assert_eq!([&volume["dataCenter"], &volume["type"]], ["US-KS-2", "STANDARD"]);
}

async fn grow_and_keep_a_volume(cloud: &RunPod) {
    let harness = Harness::new(cloud, Duration::from_millis(10)).await;
    let pods = harness.up(&harness.fleet(with_volume(10, false))).await;
    let changed = harness.fleet(with_volume(20, true));
    assert_eq!(harness.up(&changed).await, pods);
    harness.command(&changed, Aim::Down, None).await.done("down");
    let left = cloud.call("GET /network-volumes", Value::Null)["networkVolumes"][0].take();
    assert!(left["size"] == 20 && left["name"].as_str().unwrap().contains(".keep-"), "{left}");
    harness.command(&changed, Aim::Purge, None).await.done("down --include-kept");
    harness.assert_empty("at the end");
}

#[tokio::test]
async fn a_volume_grows_and_becomes_kept_in_place_and_nothing_else_of_the_account_changes() {
    let cloud = RunPod::start();
    grow_and_keep_a_volume(&cloud).await;
    let sent = cloud.take_exchanges().into_iter().map(|it| it.request);
    let changed = sent.filter(|it| it.method != "GET").map(|it| it.segments().remove(1));
    let changed = std::collections::BTreeSet::from_iter(changed);
    assert_eq!(Vec::from_iter(changed), ["network-volumes", "pods"]);
}

#[tokio::test]
async fn a_first_volume_takes_a_new_pod_and_the_plan_names_the_workspace_that_it_erases() {
    let cloud = RunPod::start();
    let harness = Harness::new(&cloud, Duration::from_millis(10)).await;
    harness.up(&harness.fleet(json!({ "count": 1, "volumes": null }))).await;
    let plan = harness.surveyed(&harness.fleet(with_volume(10, false))).await.preview();
    assert_eq!(Vec::from_iter(plan.nodes.iter().map(|node| node.action)), [Action::Replace]);
    let erased = Vec::from_iter(plan.erased.iter().map(|disk| &*disk.name));
    assert_eq!(erased, ["/workspace", "disk outside /workspace"]);
}

#[tokio::test]
async fn offers_have_the_price_of_all_their_gpus_and_the_stock_of_the_region() {
    let (_cloud, driver) = start(json!({ "region": "EU-RO-1" }));
    let market = driver.market().unwrap();
    let catalogue = market.catalogue().await.unwrap();
    let offers = Vec::from_iter(catalogue.offers.iter().map(described));
    let expected = [
        "NVIDIA H100 80GB HBM3:1, 1x H100 80GB SXM, $2.99",
        "NVIDIA L40S:1, 1x L40S 48GB, $0.86",
        "AMD Instinct MI300X OAM:1, 1x MI300X 192GB, $2.49",
        "NVIDIA H100 80GB HBM3:2, 2x H100 80GB SXM, $5.98",
        "NVIDIA L40S:2, 2x L40S 48GB, $1.72, out of stock",
        "NVIDIA H100 80GB HBM3:4, 4x H100 80GB SXM, $11.96",
        "NVIDIA L40S:4, 4x L40S 48GB, $3.44, out of stock",
        "NVIDIA H100 80GB HBM3:8, 8x H100 80GB SXM, $23.92, out of stock",
    ];
    assert_eq!(offers, expected);
    let three = typed(json!({ "cloud": "rp", "type": format!("{H100}:3") }));
    let three = market.custom_offer(&three, &catalogue).unwrap();
    assert_eq!(described(&three), "NVIDIA H100 80GB HBM3:3, 3x H100 80GB SXM, $8.97");
}

#[tokio::test]
async fn the_key_is_read_from_either_tools_file() {
    let (cloud, home) = (RunPod::start(), tempfile::TempDir::new().unwrap());
    let vars = [("HOME", home.path().to_str().unwrap())];
    let account = async || open(json!({ "endpoint": cloud.url() }), &vars).unwrap().account().await;
    let onboarding = KINDS.iter().find(|it| it.name == "runpod").unwrap().onboarding.unwrap();
    let find = || (onboarding.find)(&Environment::from_iter(vars));
    assert!(account().await.unwrap_err().message.contains("RUNPOD_API_KEY") && find().is_none());

    let file = home.path().join(".runpod/config.toml");
    std::fs::create_dir(file.parent().unwrap()).unwrap();
    for text in [
        format!("\u{feff}apiKey = \"{KEY}\"\r\n"),
        format!("apikey = '{KEY}'"),
        format!("apikey = ''\n[other]\napi_key = \"no\"\n[default]\napi_key = \"{KEY}\"\n"),
    ] {
        std::fs::write(&file, &text).unwrap();
        assert!(!account().await.unwrap().contains(KEY) && find().is_some(), "{text}");
    }
    for text in [format!("apiKey = {KEY}"), "apiKey = 'revoked'".to_owned()] {
        std::fs::write(&file, text).unwrap();
        let error = account().await.unwrap_err();
        assert!(
            error.kind == ErrorKind::Denied && error.message.contains("config.toml"),
            "{error}"
        );
        assert!(!error.message.contains(KEY), "{error}");
    }
}
