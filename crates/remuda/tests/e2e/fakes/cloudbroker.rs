use remuda_testkit::fake::Server;
use remuda_testkit::fake::cloudbroker::{self, DEPLOYMENT, EMAIL, PASSWORD, Platform, TYPES};
use serde_json::{Value, json};

use super::Site;

fn pool(count: u32, port: u16) -> Value {
    let placement = json!({ "cloud": "main", "image": DEPLOYMENT, "type": TYPES[0] });
    json!({ "count": count, "ports": [port], "from": [placement] })
}

fn site(platform: &Server<Platform>, count: u32) -> Site {
    Site::new("cloudbroker", platform.url(), [EMAIL, PASSWORD], pool(count, 22))
}

#[test]
fn an_instance_that_lost_our_name_is_reported_until_it_is_halted() {
    let platform = cloudbroker::start();
    platform.state().keeps_names = false;
    let site = site(&platform, 3);
    let printed = site.run("up", 3);
    let billed = platform.state().billed();
    let [theirs, ours] = &billed[..] else { panic!("one should be made: {billed:?}\n{printed}") };
    assert!(printed.contains(&format!("named {ours} `Instance 1`")), "{printed}");

    let printed = site.run("down", 3);
    assert!(printed.contains(ours) && !printed.contains(theirs), "{printed}");
    assert!(platform.requests().iter().all(|request| request.method != "PUT"));

    platform.state().halt(ours);
    site.run("down", 0);
    assert_eq!(platform.state().billed(), billed[..1]);
}

#[test]
fn status_shows_what_the_platform_has_charged() {
    let platform = cloudbroker::start();
    let site = site(&platform, 1);
    site.run("up", 0);
    let printed = site.run("status", 0);
    assert!(printed.contains("currency: work-0 1.25."), "{printed}");
}

#[test]
fn a_change_of_ports_is_refused_and_not_ignored() {
    let platform = cloudbroker::start();
    let site = site(&platform, 1);
    site.run("up", 0);
    let billed = platform.state().billed();
    site.write(pool(1, 8000));
    let printed = site.run("up", 1);
    assert!(printed.contains("cannot change the ports"), "{printed}");
    assert_eq!(platform.state().billed(), billed);
}
