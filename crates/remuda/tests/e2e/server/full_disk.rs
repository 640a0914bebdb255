//! A ledger on a disk that is full, and that something keeps filling.

use std::fs;

use remuda_testkit::disk::SmallDisk;
use remuda_testkit::fake::digitalocean::DigitalOcean;
use remuda_testkit::server::Served;
use remuda_testkit::suite::TestCloud;
use remuda_testkit::user::{User, eventually};
use serde_json::{Value, json};

use super::{Site, await_pass, done, give, on_local, on_ocean, operator, wait_for_alerts};

const RESERVE: &str = ".local/state/remuda/ledger.db.reserve";

fn on_small_disk() -> (SmallDisk, User, DigitalOcean) {
    let ocean = DigitalOcean::start();
    ocean.account().throttle_every = usize::MAX;
    let mut user = operator(&json!({ "clouds": { "do": ocean.cloud() } }));
    give(&mut user, &ocean.environment());
    (SmallDisk::mount(user.path(".local")), user, ocean)
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn commands_that_start_on_a_full_disk_tear_down_and_buy_nothing() {
    let (mut disk, user, ocean) = on_small_disk();
    user.write("here.yaml", on_local(2, "start: sleep 600").replace("demo", "here"));
    user.write("brief.yaml", on_ocean(1, "ttl: 10s").replace("demo", "brief"));
    user.write("remuda.yaml", on_ocean(20, ""));
    for command in ["up -f here.yaml", "up --yes", "up --yes -f brief.yaml"] {
        user.remuda(command).exits(0);
    }
    disk.keep_full();
    let droplets = || ocean.inventory().remove("droplet").unwrap_or_default().len();

    user.remuda("scale gpu 21 --yes").exits(1).says("its disk is full");
    assert_eq!(droplets(), 21);
    user.remuda("scale gpu 10 --yes").exits(0);
    eventually("the ttl to be enforced", || {
        user.remuda("reap --yes").exits(0);
        droplets() == 10
    });

    // From cron, these must not use up the reserve before a limit is reached.
    let reserve = || fs::metadata(user.path(RESERVE)).unwrap().len();
    let before = reserve();
    (0..10).for_each(|_| _ = user.remuda("reap --yes").exits(0));
    assert!(before - reserve() < 10 * (64 << 10), "from {before} to {}", reserve());

    user.remuda("down demo --yes").exits(0);

    // The last of the reserve goes to the teardown itself, and to no event but the order for it.
    let file = fs::File::options().write(true).open(user.path(RESERVE));
    file.unwrap().set_len(1 << 20).unwrap();
    eventually("a full disk", || rustix::fs::statvfs(user.path(RESERVE)).unwrap().f_bavail == 0);
    let events = user.remuda("events here").exits(0).stdout;
    user.remuda("down here").exits(0);
    let after = user.remuda("events here").exits(0).stdout;
    let added: Vec<_> = after.strip_prefix(&events).unwrap().lines().collect();
    assert!(matches!(added[..], [order] if order.ends_with(" down")), "{added:?}");
    assert!(ocean.inventory().is_empty());
    user.assert_nothing_local();
    drop(disk);
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_server_on_a_full_disk_says_so_enforces_limits_and_buys_again_once_there_is_room() {
    let (mut disk, user, ocean) = on_small_disk();
    let served = Served::start(&user, "--interval 100ms");
    let site = Site { user, api: served.client.clone(), served, ocean };
    site.up(&on_ocean(2, ""));
    let lost = site.droplets().remove(0);
    done(site.api.apply("PUT /v1/fleets/brief", on_ocean(1, "ttl: 8s").replace("demo", "brief")));
    disk.keep_full();

    site.api.send("GET /readyz", "").refuses(503, "disk is full");
    wait_for_alerts(&site.api, &["ledger"]);
    site.ocean.call(&format!("DELETE /droplets/{lost}"), Value::Null);
    site.served.process.wait_for("its disk is full");
    eventually("the ttl to be enforced", || site.api.get("/v1/fleets/brief")["state"] == "down");
    await_pass(&site.api);
    assert_eq!(site.droplets().len(), 1);

    disk.make_room();
    eventually("a replacement", || site.droplets().len() == 2);
    site.api.get("/readyz");
    wait_for_alerts(&site.api, &[]);

    disk.keep_full();
    done(site.api.apply("DELETE /v1/fleets/demo", ""));
    assert!(site.ocean.inventory().is_empty());
    drop(disk);
}
