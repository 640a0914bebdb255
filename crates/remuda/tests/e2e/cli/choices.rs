//! A fleet remembers what the environment chose for its clouds.

use remuda_core::state::FleetState;
use remuda_core::store::Store;
use remuda_testkit::fake::digitalocean::{DigitalOcean, GPU_SIZE};
use remuda_testkit::moto::{AMI, Moto, REGION};
use remuda_testkit::suite::TestCloud;
use remuda_testkit::user::{Running, User};
use serde_json::json;

use super::{PAIR, up, user};

const LEDGER: &str = ".local/state/remuda/ledger.db";
const SECRET: &str = "marker-secret-91c4";

/// Brings up a fleet whose profile, files, region and endpoint all come from variables.
fn up_on(moto: &Moto) -> User {
    let mut user = user(&format!(
        "fleet: demo
ttl: 1h
clouds: {{ aws: {{ kind: ec2, settle: 1s }} }}
pools: {{ gpu: {{ ready: running, from: [{{ cloud: aws, type: g5.xlarge, image: {AMI} }}] }} }}
"
    ));
    // Should the endpoint be forgotten, the call goes nowhere.
    user.set([("HTTPS_PROXY", "http://127.0.0.1:1")]);
    user.write("keys", format!("[work]\naws_access_key_id=id\naws_secret_access_key={SECRET}\n"));
    user.set([
        ("AWS_PROFILE", "work"),
        ("AWS_SHARED_CREDENTIALS_FILE", "keys"),
        ("AWS_REGION", REGION),
        ("AWS_ENDPOINT_URL", moto.url()),
    ]);
    user.remuda("up --yes").exits(0);
    user
}

fn edit_ledger(user: &User, edit: impl FnOnce(&mut FleetState)) {
    let write = async {
        let ledger = remuda_ledger::Ledger::open(&user.path(LEDGER)).await.unwrap();
        let mut store = ledger.fleet("demo");
        assert!(store.try_lock(remuda_core::Clock::system().now()).await.unwrap());
        let mut state = store.load().await.unwrap().state;
        edit(&mut state);
        store.commit(&state.take_changes().unwrap(), &[]).await.unwrap();
        store.release().await;
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(write);
}

fn unset_choices(user: &mut User) {
    user.variables.retain(|name, _| !name.starts_with("AWS_") || name.contains("METADATA"));
}

#[test]
#[ignore = "needs the moto lab"]
fn reap_enforces_the_ttl_without_the_variables_that_up_had() {
    let moto = Moto::start();
    let mut user = up_on(&moto);
    unset_choices(&mut user);
    assert_eq!(user.states(), ["gpu-0 ready"]);
    edit_ledger(&user, |state| state.terms.update(&(), |term| term.began.0 -= 2 * 3_600_000));
    std::fs::create_dir(user.path("elsewhere")).unwrap();
    let mut reap = user.command(env!("CARGO_BIN_EXE_remuda"));
    reap.args(["reap", "--yes"]).current_dir(user.path("elsewhere"));
    Running::start(&mut reap).finish().exits(0).says("its time ran out");
    assert!(moto.inventory().is_empty());
    let ledger = std::fs::read(user.path(LEDGER)).unwrap();
    let ledger = String::from_utf8_lossy(&ledger);
    assert!(ledger.contains("AWS_PROFILE") && !ledger.contains(SECRET));
}

#[test]
#[ignore = "needs the moto lab"]
fn variables_that_name_another_place_move_a_fleet_only_after_down() {
    let (moto, other) = (Moto::start(), Moto::start());
    let mut user = up_on(&moto);
    // Both have the same account's number, so only the fleet's resources tell them apart.
    user.set([("AWS_ENDPOINT_URL", other.url())]);
    let before = moto.inventory();
    user.remuda("up --yes").exits(0).says("keeps AWS_ENDPOINT_URL=");
    user.set([("AWS_REGION", "eu-west-1"), ("AWS_PROFILE", "absent")]);
    let ran = user.remuda("up --yes").exits(0);
    ran.says("AWS_PROFILE=work").says("AWS_REGION=us-east-1").says("remuda down demo");
    assert_eq!((moto.inventory(), other.inventory().len()), (before, 0));
    user.remuda("down --yes").exits(0);

    user.set([("AWS_REGION", REGION), ("AWS_PROFILE", "work")]);
    user.remuda("up --yes").exits(0);
    unset_choices(&mut user);
    assert_eq!((moto.inventory().len(), other.inventory()["instance"].len()), (0, 1));
    user.remuda("down --yes").exits(0);
    assert!(other.inventory().is_empty());
}

#[test]
#[ignore = "needs the moto lab"]
fn a_computer_without_the_profile_signs_in_its_own_way_and_spoils_nothing_for_the_first() {
    let moto = Moto::start();
    let mut user = up_on(&moto);
    unset_choices(&mut user);
    std::fs::rename(user.path("keys"), user.path("away")).unwrap();
    user.remuda("reap --yes").exits(1).says("AWS_PROFILE=work");
    user.set([("AWS_ACCESS_KEY_ID", "other"), ("AWS_SECRET_ACCESS_KEY", "other")]);
    user.remuda("reap --yes").exits(0);
    assert_eq!(user.states(), ["gpu-0 ready"]);

    unset_choices(&mut user);
    std::fs::rename(user.path("away"), user.path("keys")).unwrap();
    user.remuda("down --yes").exits(0);
    assert!(moto.inventory().is_empty());
}

#[test]
fn a_remembered_sign_in_never_goes_to_an_endpoint_that_the_shell_names() {
    let (ocean, other) = (DigitalOcean::start(), DigitalOcean::start());
    let mut cloud = ocean.cloud();
    cloud.as_object_mut().unwrap().remove("endpoint").unwrap();
    let pool = json!({ "ready": "running", "from": [{ "cloud": "do", "type": GPU_SIZE }] });
    let file = json!({ "fleet": "demo", "clouds": { "do": cloud }, "pools": { "gpu": pool } });
    let mut user = user(&file.to_string());
    let token = ocean.environment().var("DIGITALOCEAN_TOKEN").unwrap().to_owned();
    std::fs::create_dir_all(user.path(".config/doctl")).unwrap();
    user.write(".config/doctl/config.yaml", format!("access-token: {token}"));
    user.set([("HTTPS_PROXY", "http://127.0.0.1:1"), ("DIGITALOCEAN_API_URL", ocean.url())]);
    user.remuda("up --yes").exits(0);
    user.set([("DIGITALOCEAN_API_URL", other.url()), ("DIGITALOCEAN_TOKEN", "for-the-other")]);
    user.remuda("down --yes").exits(0);
    assert!(ocean.inventory().is_empty());
    let statuses = Vec::from_iter(other.take_exchanges().iter().map(|it| it.reply.status));
    assert_eq!(statuses, [401]);
}

#[test]
fn orphans_in_another_place_are_not_taken_for_deleted_in_the_remembered_one() {
    let mut user = up(PAIR);
    let (ledger, other) = (user.path(LEDGER), user.path("other"));
    user.set([("XDG_STATE_HOME", other.to_str().unwrap())]);
    let owner = user.remuda("up --json").exits(0).json()["owner"].clone();
    let (ledger, owner) = (ledger.to_str().unwrap(), owner.as_str().unwrap());
    let ran = user.run(&["orphans", "--delete", "--yes", "--owner", owner, "--state", ledger]);
    assert_ne!(ran.says("the fleet's resources are in").code, 0);
    assert_eq!(user.states(), ["work-0 ready", "work-1 ready"]);
}

#[test]
fn local_nodes_are_found_in_their_folder_when_the_state_directory_is_another() {
    let mut user = up(PAIR);
    let (ledger, other) = (user.path(LEDGER), user.path("other"));
    user.set([("XDG_STATE_HOME", other.to_str().unwrap())]);
    user.run(&["down", "--state", ledger.to_str().unwrap()]).exits(0);
    user.assert_nothing_local();
}

#[test]
fn a_binding_of_the_last_release_learns_its_choices_at_the_next_pass() {
    let mut user = up(PAIR);
    edit_ledger(&user, |state| {
        let mut old = serde_json::to_value(&state.clouds["local"]).unwrap();
        old.as_object_mut().unwrap().remove("choices").unwrap();
        state.clouds.insert("local".to_owned(), serde_json::from_value(old).unwrap());
    });
    user.remuda("reap").exits(0);
    let (ledger, other) = (user.path(LEDGER), user.path("other"));
    user.set([("XDG_STATE_HOME", other.to_str().unwrap())]);
    user.run(&["down", "--state", ledger.to_str().unwrap()]).exits(0);
    user.assert_nothing_local();
}
