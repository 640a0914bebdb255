use std::process::Child;
use std::time::{Duration, Instant};

use remuda_testkit::fake::Server;
use remuda_testkit::fake::cloudsigma::{self, Cloud, EMAIL, GPU, IMAGE, PASSWORD, Shortage};
use serde_json::{Value, json};

use super::{Site, ended, kill_when};

fn site(cloud: &Server<Cloud>, from: &[Value]) -> Site {
    Site::new("cloudsigma", cloud.url(), [EMAIL, PASSWORD], json!({ "from": from }))
}

fn plain() -> Value {
    json!({ "cloud": "main", "image": IMAGE, "cpus": 1, "memory": "1GB" })
}

fn with_gpu() -> Value {
    let mut placement = plain();
    placement["gpu_type"] = GPU.into();
    placement
}

/// How many servers and drives there are, beyond the one of each that the account starts with.
fn added(cloud: &Server<Cloud>) -> (usize, usize) {
    let mut state = cloud.state();
    (state.servers().len() - 1, state.drives().len() - 1)
}

/// A `down` that has asked for a listing so many times, or else has ended.
fn down_until(site: &Site, cloud: &Server<Cloud>, listing: &str, times: usize) -> Child {
    let count = || cloud.requests().iter().filter(|sent| sent.path.ends_with(listing)).count();
    let (before, mut down) = (count(), site.spawn("down"));
    while count() < before + times && down.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(5));
    }
    down
}

#[test]
fn a_start_that_is_refused_moves_on_to_the_next_placement() {
    let cloud = cloudsigma::start();
    cloud.state().shortage = Some(Shortage::Refuses);
    let printed = site(&cloud, &[with_gpu(), plain()]).run("up", 0);
    assert!(printed.contains("No host fits the guest"), "{printed}");
    assert_eq!(added(&cloud), (1, 1));
    assert!(cloud.requests().iter().all(|request| request.param("recurse").is_none()));
}

#[test]
fn a_start_that_falls_back_fails_after_a_few_tries_and_leaves_nothing() {
    let cloud = cloudsigma::start();
    cloud.state().shortage = Some(Shortage::FallsBack);
    let printed = site(&cloud, &[with_gpu()]).run("up", 1);
    assert!(printed.contains("fell back to `stopped` after each of 3 starts"), "{printed}");
    assert_eq!(added(&cloud), (0, 0));
}

#[test]
fn down_in_mid_clone_waits_for_the_clone_and_removes_it() {
    let cloud = cloudsigma::start();
    cloud.state().holds_clones = true;
    let site = site(&cloud, &[plain()]);
    kill_when(site.spawn("up"), || added(&cloud) == (0, 1));

    let down = down_until(&site, &cloud, "drives/detail/", 3);
    cloud.state().holds_clones = false;
    ended(down, 0);
    assert_eq!(added(&cloud), (0, 0));
}

#[test]
fn a_drive_on_our_own_server_is_not_given_up_while_that_server_is_unlisted() {
    let cloud = Server::start(Cloud::default(), |cloud, request| {
        let reply = cloud.answer(request);
        let is_create = request.method == "POST" && request.path.ends_with("/servers/");
        cloud.hides_servers |= is_create;
        if is_create { reply.lost() } else { reply }
    });
    cloud.state().throttle_every = usize::MAX;
    let mut site = site(&cloud, &[]);
    // Longer than the server stays hidden, however slow the test. `down` would wait it out.
    site.cloud["settle"] = "10m".into();
    site.write(json!({ "from": [plain()] }));
    kill_when(site.spawn("up"), || added(&cloud) == (1, 1));

    let down = down_until(&site, &cloud, "servers/detail/", 2);
    cloud.state().hides_servers = false;
    let deadline = Instant::now() + Duration::from_secs(120);
    kill_when(down, || added(&cloud) == (0, 0) || Instant::now() > deadline);
    assert_eq!(added(&cloud), (0, 0));
}

#[test]
fn volumes_are_added_grown_and_attached_again_between_a_stop_and_the_next_up() {
    let cloud = cloudsigma::start();
    let site = site(&cloud, &[]);
    let write = |volumes: Value| site.write(json!({ "from": [plain()], "volumes": volumes }));
    let server = || cloud.state().servers().remove(1);
    write(json!([{ "name": "data", "size": 1 }]));
    site.run("up", 0);
    let before = server();

    write(json!([{ "name": "more", "size": 1 }, { "name": "data", "size": 2 }]));
    let printed = site.run("up", 2);
    assert!(printed.contains("remuda stop work"), "{printed}");
    for is_detached in [false, true] {
        site.run("stop", 0);
        if is_detached {
            cloud.state().detach_volumes(before["uuid"].as_str().unwrap());
        }
        site.run("up", 0);
        let now = server();
        assert_eq!((&now["uuid"], &now["status"]), (&before["uuid"], &json!("running")));
        assert_eq!((now["drives"].as_array().unwrap().len(), added(&cloud)), (3, (1, 3)));
        assert_eq!(now["drives"][1], before["drives"][1]);
    }
    let data = &before["drives"][1]["drive"]["uuid"];
    let drives = cloud.state().drives();
    assert_eq!(drives.iter().find(|it| it["uuid"] == *data).unwrap()["size"], 2_u64 << 30);
}

#[test]
fn a_kept_drive_is_in_the_cost_after_down_at_the_burst_rate() {
    let cloud = cloudsigma::start();
    let site = site(&cloud, &[]);
    site.write(
        json!({ "from": [plain()], "volumes": [{ "name": "data", "size": 720, "keep": true }] }),
    );
    site.run("up", 0);
    site.run("down", 0);
    // A GiB is 28 cents for 720 hours.
    let cost = site.run("cost", 0);
    assert!(cost.contains("Fleet `demo` keeps 1 volume, at $0.28 an hour."), "{cost}");
    assert!(cost.contains("volume data 720GB") && !cost.contains("leave out"), "{cost}");
}
