//! On `local` nodes, which need no SSH.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use remuda_testkit::user::User;

use super::{copy_there_and_back, mode, with_fleet};

fn two_nodes() -> User {
    let user = with_fleet("pools: { work: { count: 2, from: [{ cloud: local }] } }");
    user.remuda("up").exits(0);
    user
}

#[test]
fn files_reach_a_pool_and_come_back() {
    let user = two_nodes();
    copy_there_and_back(&user, "work");
    user.run(&["cp", "work-0:in box/tree/.", "work-1:"]).exits(0);
    user.remuda("ssh work-1 -- test -d empty").exits(0);
    user.remuda("ssh work-0 -- test -d empty").exits(1);

    fs::set_permissions(user.path("back"), Permissions::from_mode(0o1777)).unwrap();
    user.remuda("cp work-1:empty/. back").exits(0);
    assert_eq!(mode(&user.path("back")), 0o1777);
}

#[test]
fn a_copy_that_cannot_be_meant_is_refused() {
    let user = two_nodes();
    user.write("file", "");
    user.remuda("cp file").exits(2).says("a source and a target");
    user.remuda("cp file other").exits(2).says("is on a node");
    user.remuda("cp absent work:").exits(2).says("cannot read absent");
    user.remuda("cp work:file .").exits(2).says("has several nodes");
    user.remuda("cp file wrok-0:").exits(2).says("work-0");
    user.remuda("cp file work:no/such").exits(1).says("not copied to work-1");
}

#[test]
fn an_inventory_lists_every_node_in_order() {
    let user = two_nodes();
    let status = user.remuda("status --json").exits(0).json();
    let address = |index: usize| status["nodes"][index]["private_ip"].as_str().unwrap();
    assert_eq!(
        user.remuda("inventory work --format hostfile --slots 8").exits(0).stdout,
        format!("{} slots=8\n{} slots=8\n", address(0), address(1))
    );
    let inventory = user.remuda("inventory").exits(0).json();
    assert_eq!(inventory["work"]["hosts"]["work-1"]["ansible_connection"], "local");
    assert!(!user.remuda("ssh-config").exits(0).says("has no SSH").stdout.contains("Host "));
}
