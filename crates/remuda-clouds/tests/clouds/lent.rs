//! Lent hosts, on a real OpenSSH server.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
use remuda_clouds::Clouds;
use remuda_core::Environment;
use remuda_core::driver::{CloudError, Connector, Driver, ErrorKind, Resource, Status};
use remuda_testkit::lent::Lab;
use remuda_testkit::suite::TestCloud;
use serde_json::{Value, json};

use crate::by_hand::{self, merged, query};

fn open(lab: &Lab, keys: Value) -> Arc<dyn Driver> {
    Clouds(lab.environment()).open(&by_hand::typed(merged(lab.cloud(), keys))).unwrap()
}

async fn create_as(driver: &dyn Driver, placement: Value) -> Result<Resource, CloudError> {
    let blueprint = by_hand::build(driver, json!({}), merged(json!({ "cloud": "lab" }), placement));
    let request = by_hand::request(&blueprint.unwrap(), "machine", &Default::default());
    Ok(driver.create(&request).await?.remove(0))
}

async fn create(driver: &dyn Driver) -> Result<Resource, CloudError> {
    create_as(driver, json!({})).await
}

async fn delete(driver: &dyn Driver, node: &Resource) -> Result<(), CloudError> {
    driver.delete("node", std::slice::from_ref(node)).await
}

/// Each listed id with its status, in one line.
async fn listed(driver: &dyn Driver, expected: &[&str]) -> Vec<String> {
    let line = |it: Resource| match it.status {
        Status::Unknown(error) | Status::Failed(error) => format!("{} {error}", it.id),
        _ => it.id,
    };
    driver.list("node", &query(expected)).await.unwrap().into_iter().map(line).collect()
}

fn folder(node: &Resource) -> PathBuf {
    node.id.split_once(':').unwrap().1.into()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, CloudError>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind == kind && error.message.contains(words), "{error:?}");
}

#[track_caller]
fn assert_untouched(lab: &Lab) {
    assert!(lab.inventory().values().all(Vec::is_empty), "{:?}", lab.inventory());
}

#[test]
fn keys_that_a_lent_host_cannot_honour_are_refused() {
    let open = |keys| {
        let cloud = by_hand::typed(merged(json!({ "kind": "ssh", "hosts": ["a"] }), keys));
        Clouds(Environment::from_iter([("HOME", "/nonexistent")])).open(&cloud)
    };
    for (keys, words) in [
        (json!({ "hosts": [] }), "there is no host"),
        (json!({ "hosts": ["a", "-v"] }), "not a host"),
        (json!({ "hosts": ["a b"] }), "not a host"),
        (json!({ "retired": ["a"] }), "listed twice"),
        (json!({ "dir": "scratch" }), "not an absolute path"),
        (json!({ "endpoint": "http://127.0.0.1" }), "`endpoint` means nothing"),
    ] {
        let problem = open(keys).err().unwrap().to_string();
        assert!(problem.contains(words), "{problem}");
    }
    let driver = open(json!({})).unwrap();
    for key in ["image", "name", "zone"] {
        let placement = json!({ "cloud": "lab", key: "x" });
        let problem = by_hand::build(&*driver, json!({}), placement).unwrap_err().to_string();
        assert!(problem.contains(key), "{problem}");
    }
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn of_many_that_race_for_a_host_under_two_names_one_gets_it() {
    let lab = Lab::start(1);
    lab.configure("Host alias\n  User gpu0");
    let drivers =
        ["gpu0", "alias", "gpu0@other"].map(|host| open(&lab, json!({ "hosts": [host] })));
    let results = join_all(drivers.iter().chain(&drivers).map(|it| create(&**it))).await;
    let (won, lost): (Vec<_>, Vec<_>) = results.into_iter().partition(Result::is_ok);
    assert_eq!((won.len(), lab.inventory()["node"].len()), (1, 1), "{lost:?}");
    lost.into_iter().for_each(|it| assert_refused(it, ErrorKind::Capacity, "no host is free"));

    let (node, all) =
        (won[0].clone().unwrap(), open(&lab, json!({ "hosts": ["gpu0", "alias", "gpu0@other"] })));
    assert_eq!(listed(&*all, &[]).await, [&*node.id]);
    assert_refused(create(&*all).await, ErrorKind::Capacity, "alias: fleet `demo` has it");
    delete(&*all, &node).await.unwrap();
    assert_untouched(&lab);
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn hosts_that_share_a_folder_keep_their_nodes_apart_and_a_cleaned_claim_comes_back() {
    let lab = Lab::start(2);
    let shared = lab.home("gate").join("it's $(shared) *");
    fs::rename(lab.home("gpu0").join(".ssh"), &shared).unwrap();
    symlink(&shared, lab.home("gpu0").join(".ssh")).unwrap();
    let driver = open(&lab, json!({ "dir": shared }));
    let nodes = [create(&*driver).await.unwrap(), create(&*driver).await.unwrap()];
    assert!(nodes.iter().all(|it| folder(it).parent() == Some(&shared)), "{nodes:?}");

    let text = fs::read_link(lab.claim("gpu0")).unwrap();
    fs::remove_file(lab.claim("gpu0")).unwrap();
    assert_refused(create(&*driver).await, ErrorKind::Capacity, "gpu0: fleet `demo` has it");
    assert_eq!(fs::read_link(lab.claim("gpu0")).unwrap(), text);

    // The other host sees the folder, and has none of its processes.
    lab.configure("Host gpu0\n  User gpu1");
    assert!(listed(&*driver, &[&nodes[0].id]).await[1].contains("now calls itself gpu1"));
    assert_refused(delete(&*driver, &nodes[0]).await, ErrorKind::Invalid, "now leads to gpu1");
    lab.configure("");
    delete(&*driver, &nodes[0]).await.unwrap();
    assert_eq!(listed(&*driver, &[&nodes[0].id]).await, [&*nodes[1].id]);

    lab.rename("gpu1", "renamed");
    assert_eq!(listed(&*driver, &[&nodes[1].id]).await, [&*nodes[1].id]);
    delete(&*driver, &nodes[1]).await.unwrap();
    assert_eq!(listed(&*driver, &[&nodes[1].id]).await, [""; 0]);
    assert_eq!(fs::read_dir(shared).unwrap().count(), 1);
    assert_untouched(&lab);
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn a_silent_host_is_unknown_and_one_that_left_the_list_is_still_released() {
    let lab = Lab::start(2);
    let driver = open(&lab, json!({}));
    let first = create(&*driver).await.unwrap();
    lab.unplug("gpu0");
    let second = create(&*open(&lab, json!({}))).await.unwrap();
    let both = listed(&*driver, &[&first.id, &second.id]).await;
    assert!(
        both[0] == second.id && both[1].starts_with(&format!("{} no SSH to gpu0", first.id)),
        "{both:?}"
    );
    assert!(listed(&*driver, &[]).await[1].starts_with("gpu0 a host is left out"));
    assert_refused(delete(&*driver, &first).await, ErrorKind::Unreachable, "`retired`");
    delete(&*driver, &second).await.unwrap();
    let retired = open(&lab, json!({ "hosts": ["gpu1"], "retired": ["gpu0"] }));
    assert_eq!(listed(&*retired, &[&first.id]).await, [""; 0]);

    lab.configure("");
    let without = open(&lab, json!({ "hosts": ["gpu1"], "dir": "/elsewhere" }));
    assert_eq!(listed(&*without, &[&first.id]).await, [&*first.id]);
    assert_refused(create(&*without).await, ErrorKind::Capacity, "it has no folder /elsewhere");
    delete(&*without, &first).await.unwrap();
    assert_eq!(listed(&*driver, &[&first.id]).await, [""; 0]);
    assert_untouched(&lab);
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn a_release_follows_no_link_and_takes_no_folder_but_the_nodes() {
    let lab = Lab::start(1);
    let (driver, theirs) = (open(&lab, json!({})), lab.home("gpu0").join(".ssh"));
    let node = create(&*driver).await.unwrap();
    symlink(&theirs, folder(&node).join("link")).unwrap();
    let home = Resource { id: format!("gpu0:{}", lab.home("gpu0").display()), ..node.clone() };
    assert_refused(
        delete(&*driver, &home).await,
        ErrorKind::Invalid,
        "not the folder of this node",
    );
    delete(&*driver, &node).await.unwrap();
    assert!(theirs.join("authorized_keys").exists());

    let node = create(&*driver).await.unwrap();
    fs::remove_file(folder(&node).join("claim")).unwrap();
    assert!(listed(&*driver, &[&node.id]).await[0].ends_with("is missing or incomplete"));
    delete(&*driver, &node).await.unwrap();

    // A node that cannot be laid out leaves nothing.
    lab.install("gpu0", "chmod", "echo 'Disk quota exceeded' >&2; exit 1");
    assert_refused(create(&*driver).await, ErrorKind::Capacity, "Disk quota exceeded");
    assert_untouched(&lab);
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn nobody_is_asked_about_a_jump_hosts_unknown_key() {
    let lab = Lab::start(2);
    lab.configure("Host gate\n  HostKeyAlias stranger");
    let agreeing = lab.sshd.path("agreeing");
    remuda_testkit::sshd::write_program(&agreeing, "echo yes");
    let asking = [("SSH_ASKPASS", agreeing.to_str().unwrap()), ("SSH_ASKPASS_REQUIRE", "force")];
    let (usual, cloud) = (lab.environment(), merged(lab.cloud(), json!({ "hosts": ["gpu1"] })));
    let driver = Clouds(usual.vars().chain(asking).collect()).open(&by_hand::typed(cloud)).unwrap();
    assert_refused(create(&*driver).await, ErrorKind::Capacity, "check the host key");
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn amd_gpus_are_offered_and_processors_are_not_taken_for_them() {
    let lab = Lab::start(1);
    let agent = |name, kind, kib| {
        format!(
            "Agent 1\n  Marketing Name:    {name}   \n  Device Type:    {kind}  \n  \
             Cacheline Size:    64(0x40)\n    Pool 1\n      Size:    {kib}(0x0) KB\n    \
             Pool 2\n      Size:    64(0x40) KB\n"
        )
    };
    let gpu = agent("AMD Instinct MI300X", "GPU", 201_310_208);
    let cpu = agent("AMD EPYC 9654", "CPU", 1_056_871_544);
    lab.install("gpu0", "rocminfo", &format!("echo '{cpu}{gpu}{gpu}'"));
    let catalogue = open(&lab, json!({})).market().unwrap().catalogue().await.unwrap();
    assert!(catalogue.offers[0].name.starts_with("2xMI300X-192gb-"), "{catalogue:?}");
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn a_node_that_others_claimed_is_listed_under_the_name_that_leads_to_it_here() {
    let lab = Lab::start(2);
    let node = create(&*open(&lab, json!({ "hosts": ["gpu0"] }))).await.unwrap();
    lab.configure("Host gpu0\n  User gpu1\nHost gpu1\n  User gpu0");
    let driver = open(&lab, json!({}));
    let found = driver.list("node", &query(&[])).await.unwrap();
    assert_eq!(found, [Resource { id: node.id.replacen("gpu0", "gpu1", 1), ..node }]);
    delete(&*driver, &found[0]).await.unwrap();
    assert_untouched(&lab);
}

#[tokio::test]
#[ignore = "needs labs/sshd"]
async fn like_hosts_make_one_free_offer_and_an_unfit_host_says_why() {
    let lab = Lab::start(5);
    let h100 = "NVIDIA H100 80GB HBM3, 81559";
    lab.give_gpus("gpu1", &["NVIDIA T400, 2048", h100, h100]);
    lab.give_gpus("gpu2", &[h100, h100]);
    lab.install("gpu0", "nvidia-smi", "echo 'Driver/library version mismatch'; exit 18");
    // A login whose PATH has all tools but one.
    let login = lab.sshd.path("gpu3.system/login");
    let tools = lab.sshd.path("tools");
    fs::create_dir(&tools).unwrap();
    for tool in
        ["sh", "bash", "setsid", "tar", "pgrep", "awk", "flock", "id", "tr", "stat", "readlink"]
    {
        symlink(format!("/usr/bin/{tool}"), tools.join(tool)).unwrap();
    }
    let script = fs::read_to_string(&login).unwrap().replace("$PATH", tools.to_str().unwrap());
    remuda_testkit::sshd::write_program(&login, &script);
    lab.configure("Host gpu4\n  HostKeyAlias stranger");

    let driver = open(&lab, json!({}));
    let catalogue = driver.market().unwrap().catalogue().await.unwrap();
    let [plain, with_gpus] = &catalogue.offers[..] else { panic!("{catalogue:?}") };
    assert!(plain.gpus.is_none() && plain.cpus > Some(0) && plain.memory_mib > Some(0));
    assert_eq!(with_gpus.name, format!("2xH100-80gb-{}", plain.name));
    assert_eq!(with_gpus.price, Some(remuda_core::market::Money::ZERO));
    let reasons = ["version mismatch", "gpu3: it lacks python3;", "check the host key"];
    assert_eq!(catalogue.warnings.len(), 3, "{catalogue:?}");
    assert!(
        catalogue.warnings.iter().zip(reasons).all(|(it, why)| it.contains(why)),
        "{catalogue:?}"
    );

    let of_type = async || create_as(&*driver, json!({ "type": with_gpus.name })).await;
    for host in ["gpu1:", "gpu2:"] {
        assert!(of_type().await.unwrap().id.starts_with(host));
    }
    assert_refused(of_type().await, ErrorKind::Capacity, "gpu3: it lacks python3");
}
