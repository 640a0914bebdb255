//! `state move`, `state backup`, and commands on PostgreSQL.

use remuda_testkit::postgres::{PASSWORD, Postgres, STATE_KEY};

use super::{PAIR, SLOW, user};

const DEFAULT: &str = ".local/state/remuda/ledger.db";

#[test]
fn a_moved_ledger_and_a_backup_can_each_bring_the_fleet_down() {
    let user = user(PAIR);
    user.remuda("state backup copy.db").exits(2).says("there is no ledger");
    let owner = user.remuda("up --json").exits(0).json()["owner"].clone();
    assert_eq!(user.remuda("state backup copy.db --json").exits(0).json()["owner"], owner);
    user.remuda("state backup copy.db").exits(2).says("Name a new place");

    user.remuda(&format!("state move {DEFAULT} moved.db")).exits(0).says("with 1 fleet");
    user.remuda("down").exits(2).says("it was moved to").says("moved.db");
    user.remuda("scale work 1 --state moved.db").exits(0);
    user.remuda("down --state copy.db").exits(0);
    user.assert_nothing_local();
}

#[test]
#[ignore = "needs labs/postgres"]
fn a_fleet_moves_to_postgres_and_a_command_outlasts_a_restart() {
    let (database, mut user) = (Postgres::start(), user(SLOW));
    user.remuda("scale slow 0").exits(0);
    let moved = user.remuda(&format!("state move {DEFAULT} {} --json", database.url())).exits(0);
    assert!(!moved.to_string().contains(PASSWORD));

    let url = database.url().replace(&format!(":{PASSWORD}"), "");
    user.set([
        ("REMUDA_STATE", url.as_str()),
        ("PGPASSWORD", PASSWORD),
        ("REMUDA_STATE_KEY", STATE_KEY),
    ]);
    assert_eq!(user.states(), ["head-0 ready"]);
    let up = user.start(&["up"]);
    user.wait_for_file("began");
    database.crash();
    user.write("go", "");
    user.remuda("status").exits(1).says("the database is not available");
    database.start_again();
    up.finish().exits(0);

    user.remuda("run --yes -- true").exits(0);
    user.assert_nothing_local();
}
