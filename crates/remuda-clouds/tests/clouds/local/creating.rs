use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use remuda_core::driver::{ErrorKind, Host, ListQuery, Probe, Status};
use remuda_core::spec::Ready;
use remuda_testkit::processes::{is_alive, stat};
use serde_json::json;

use super::fixture::{Fixture, kill, open, read_json, until};

#[tokio::test]
async fn looking_creates_nothing_and_the_account_stays_the_same() {
    let fixture = Fixture::new();
    assert_eq!(fixture.list("node").await, []);
    let account = fixture.driver.account().await.unwrap();
    assert_eq!(account, fixture.dir.to_str().unwrap());
    assert_eq!(fs::read_dir(&fixture.home).unwrap().count(), 0);

    let node = fixture.launch(json!({})).await;
    assert_eq!(fixture.dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    symlink(&fixture.dir, fixture.home.join("link")).unwrap();
    let by_link = open(json!({ "dir": "~/link" }), &[("HOME", fixture.home.to_str().unwrap())]);
    let by_link = by_link.unwrap();
    assert_eq!(by_link.account().await.unwrap(), account);
    assert_eq!(by_link.list("node", &ListQuery::default()).await.unwrap(), [node]);
}

#[tokio::test]
async fn a_directory_that_cannot_be_read_is_not_an_empty_cloud() {
    let fixture = Fixture::new();
    fs::write(fixture.home.join("file"), "").unwrap();
    symlink(fixture.home.join("unmounted"), fixture.home.join("link")).unwrap();
    for name in ["file", "link"] {
        let driver = open(json!({ "dir": fixture.home.join(name) }), &[]).unwrap();
        let error = driver.list("node", &ListQuery::default()).await.unwrap_err();
        assert!(error.message.contains(fixture.home.join(name).to_str().unwrap()), "{error}");
    }
}

#[tokio::test]
async fn a_listing_covers_its_fleet_and_what_is_expected() {
    let fixture = Fixture::new();
    let node = fixture.launch(json!({})).await;
    for (fleet, expected, count) in
        [("herd", vec![], 1), ("her", vec![], 0), ("her", vec![node.id], 1)]
    {
        let query = ListQuery { fleet: Some(fleet.into()), expected };
        assert_eq!(fixture.driver.list("node", &query).await.unwrap().len(), count);
    }
}

#[tokio::test]
async fn repeated_creates_make_one_node_and_run_setup_once() {
    let fixture = Fixture::new();
    let request = fixture.request(json!({ "setup": "echo once" }), 0).await;
    let (node, twin) = tokio::join!(fixture.create(&request), fixture.create(&request));
    assert_eq!((&node.mark, &node.status), (&Some(request.mark.clone()), &Status::Active));
    assert_eq!(node, twin);
    assert_eq!(fixture.verdict(&node, &Ready::Booted).await, Probe::Passed);
    assert_eq!(fixture.create(&request).await, node);
    assert_eq!(fixture.logs(&node).await, "once\n");
    assert_eq!(fixture.processes(), [fixture.supervisor(&node)]);
}

#[tokio::test]
async fn a_half_made_node_is_stopped_until_a_repeat_completes_it() {
    let fixture = Fixture::new();
    let request = fixture.request(json!({}), 0).await;
    fs::create_dir_all(fixture.dir.join("nodes/herd.100000000000.100000000000")).unwrap();
    let half = fixture.list("node").await.remove(0);
    assert_eq!((half.status, half.mark.unwrap().token), (Status::Stopped, request.mark.token));

    let node = fixture.create(&request).await;
    assert_eq!((&node.id, &node.status), (&half.id, &Status::Active));
}

#[tokio::test]
async fn a_supervisor_whose_maker_died_runs_nothing() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({ "setup": "echo ran" })).await;
    let mut unreleased = Command::new("/bin/sh");
    unreleased.arg(fixture.path(&node).join("supervise.sh")).current_dir(&fixture.home);
    let mut unreleased = unreleased.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    until(|| unreleased.try_wait().unwrap().is_some()).await;
    assert_eq!(unreleased.wait_with_output().unwrap().stdout, b"");
}

#[tokio::test]
async fn a_node_is_detached_with_or_without_setsid() {
    let (with, without) = (Fixture::new(), Fixture::with(json!({}), &[("PATH", "/nonexistent")]));
    for (fixture, has_setsid) in [(with, true), (without, false)] {
        let node = fixture.boot(json!({ "setup": "true" })).await;
        let supervisor = fixture.supervisor(&node);
        let leads = |field: usize| stat(supervisor).unwrap()[field] == supervisor.to_string();
        assert_eq!((leads(2), leads(3)), (true, has_setsid), "its group and its session");
        let stream = |fd| fs::read_link(format!("/proc/{supervisor}/fd/{fd}")).unwrap_or_default();
        let log = fixture.path(&node).join("log");
        until(|| [0, 1, 2].map(stream) == [Path::new("/dev/null"), &log, &log]).await;
        assert_eq!(fixture.list("node").await[0].status, Status::Active);
    }
}

#[tokio::test]
async fn a_node_whose_supervisor_died_is_stopped_and_leaves_no_zombie() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({})).await;
    kill(fixture.supervisor(&node));
    until(|| stat(fixture.supervisor(&node)).is_none()).await;
    assert_eq!(fixture.list("node").await[0].status, Status::Stopped);
    assert!(matches!(
        fixture.access().probe(&Host::of(&node), &Ready::Booted).await,
        Probe::Failed(_)
    ));
}

#[tokio::test]
async fn a_node_of_an_earlier_boot_is_stopped() {
    let fixture = Fixture::new();
    let node = fixture.boot(json!({})).await;
    let file = fixture.path(&node).join("supervisor.json");
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    fs::write(&file, read_json(&file).to_string().replace(boot.trim(), "earlier")).unwrap();
    assert!(is_alive(fixture.supervisor(&node)));
    assert_eq!(fixture.list("node").await[0].status, Status::Stopped);
}

#[tokio::test]
async fn an_address_is_one_nodes_and_passes_on_once_that_is_gone() {
    let fixture = Fixture::new();
    let first = fixture.boot(json!({})).await;
    let neighbour = fixture.create(&fixture.request(json!({ "public_ip": "none" }), 1).await).await;
    let twin = fixture.launch(json!({})).await;
    let elsewhere = Fixture::new().launch(json!({})).await;
    assert!(first.private_ip.as_ref().unwrap().starts_with("127."));
    assert_eq!((&first.public_ip, &neighbour.public_ip), (&first.private_ip, &None));
    for other in [&neighbour, &twin, &elsewhere] {
        assert_ne!(other.private_ip, first.private_ip);
    }

    assert_eq!(fixture.delete_once("node", &first).await, Err(ErrorKind::Busy));
    let request = fixture.request(json!({}), 0).await;
    assert_eq!(fixture.driver.create(&request).await.unwrap_err().kind, ErrorKind::Busy);
    assert_eq!(fixture.list("node").await.len(), 3);
    fixture.delete("node", &first).await;
    assert_eq!(fixture.create(&request).await.private_ip, first.private_ip);
}

#[tokio::test]
async fn a_volume_outlives_its_node_and_serves_the_next() {
    let fixture = Fixture::new();
    let pool = json!({
        "volumes": [{ "name": "data", "size": 1, "keep": true }],
        "setup": r#"echo visit >>"$REMUDA_VOLUMES/data/visits"; cat volumes/data/visits"#,
    });
    let mut request = fixture.request(pool, 0).await;
    for expected in ["visit\n", "visit\nvisit\n"] {
        let node = fixture.create(&request).await;
        assert_eq!(fixture.verdict(&node, &Ready::Booted).await, Probe::Passed);
        assert_eq!(fixture.logs(&node).await, expected);
        fixture.delete("node", &node).await;
        request.mark.token = remuda_core::Token::from_bits(99);
    }
    let volume = fixture.list("volume").await.remove(0);
    assert_eq!(volume, request.inputs["volume-data"]);
    assert!(volume.mark.as_ref().is_some_and(|mark| mark.keep && mark.index == Some(0)));

    fixture.delete("volume", &volume).await;
    assert_eq!(fixture.driver.create(&request).await.unwrap_err().kind, ErrorKind::NotFound);
    assert_eq!(fixture.list("node").await, []);
}

#[tokio::test]
async fn labels_and_the_name_stay_with_the_node() {
    let fixture = Fixture::new();
    let from = json!([{ "cloud": "local", "name": "bay" }]);
    let node = fixture.launch(json!({ "labels": { "team": "vision" }, "from": from })).await;
    assert_eq!(
        (node.attribute("label:team"), node.attribute("name")),
        (Some("vision"), Some("bay-0"))
    );

    let change = BTreeMap::from([("label:team".into(), "speech".into())]);
    let changed = fixture.driver.update("node", &node, &change.clone().into()).await.unwrap();
    assert_eq!(changed.attribute("label:team"), Some("speech"));
    assert_eq!(fixture.list("node").await, [changed]);
}
