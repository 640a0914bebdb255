//! The real binary, as a user runs it.

mod bad_input;
mod choices;
mod client;
mod crashes;
mod ec2;
mod ec2_limits;
mod ec2_work;
mod fleets;
mod health;
mod interface;
mod keeper;
mod library;
mod lifecycle;
mod limits;
mod onboarding;
mod power;
mod released;
mod replicas;
mod run;
mod spend;
mod state;
mod streams;
mod suspended;
mod terminal;
mod transfer;
mod updates;
mod volumes;

use remuda_testkit::processes;
use remuda_testkit::user::User;
use sqlx::{AnyConnection, Connection};

fn user(file: &str) -> User {
    let user = User::new(env!("CARGO_BIN_EXE_remuda"));
    user.write("remuda.yaml", file);
    user
}

fn up(file: &str) -> User {
    let user = user(file);
    user.remuda("up").exits(0);
    user
}

/// The ids of the nodes' machines.
fn ids(user: &User) -> Vec<String> {
    let status = user.remuda("status --json").json();
    let nodes = status["nodes"].as_array().unwrap().iter();
    nodes.map(|node| node["id"].as_str().unwrap_or_default().to_owned()).collect()
}

/// What a script prints on a node.
#[track_caller]
fn sh(user: &User, node: &str, script: &str) -> String {
    user.run(&["exec", node, "--", "sh", "-c", script]).exits(0).stdout
}

/// Does to a machine of `local` what a cloud does to a spot machine.
fn lose(user: &User, id: &str) {
    let directory = user.local_cloud().join("nodes").join(id);
    // In one step, so that no listing shows half of it.
    std::fs::rename(&directory, user.path(id)).unwrap();
    processes::kill_all(&directory);
}

/// Runs statements on the user's SQLite ledger, behind Remuda's back.
fn sql(user: &User, statements: &'static str) {
    sqlx::any::install_default_drivers();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let url = format!("sqlite://{}", user.path(".local/state/remuda/ledger.db").display());
        let mut connection = AnyConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(statements).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    });
}

/// Two nodes that keep a process running.
const PAIR: &str = "
fleet: demo
pools:
  work:
    count: 2
    from: [{ cloud: local }]
    setup: echo set up $REMUDA_NODE
    start: sleep 600
";

/// One node that is ready at once, and one that waits for a file named `go`.
const SLOW: &str = r#"
fleet: demo
pools:
  head:
    from: [{ cloud: local }]
  slow:
    after: [head]
    from: [{ cloud: local }]
    setup: touch "$HOME/began"; until [ -e "$HOME/go" ]; do sleep 0.05; done
"#;
