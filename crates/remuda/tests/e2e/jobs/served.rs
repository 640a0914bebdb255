//! Jobs through a server, from a computer that has nothing but a token.

use remuda_testkit::postgres::Postgres;
use remuda_testkit::server::{Served, TOKEN};
use remuda_testkit::user::User;

use super::{WAIT, await_log, await_nothing_local, finish, project, put, read, submit};

fn operator() -> User {
    let mut operator = User::new(env!("CARGO_BIN_EXE_remuda"));
    operator.set([("REMUDA_API_TOKEN", TOKEN)]);
    operator
}

fn connect(client: &mut User, served: &Served) {
    let url = format!("http://{}", served.client.address);
    client.set([("REMUDA_SERVER", url.as_str()), ("REMUDA_API_TOKEN", TOKEN)]);
}

#[test]
fn a_job_and_its_workdir_go_through_the_server_and_its_results_come_back() {
    let (operator, mut client) = (operator(), project(2, "    setup: test -s large\n"));
    let served = Served::start(&operator, "--allow local");
    connect(&mut client, &served);
    let large = String::from_iter((0..1_200_000).map(|it| format!("{it}\n")));
    put(&client, "code/large", &large);
    client.remuda("plan").exits(0);
    assert_eq!(served.client.get("/v1/fleets/demo/snapshots")["files"], serde_json::json!([]));

    submit(&client, "--nodes 1", &format!("cat version; {WAIT}"));
    put(&client, "code/version", "2\n");
    submit(&client, "--output large", "cat version; exit 4");
    submit(&client, "--down", "sleep 600");
    client.remuda("job submit --nodes 3 -- true").exits(2).says("the job needs 3");
    await_log(&client, "1", "1\n");
    client.remuda("down").exits(2).says("This ends job 1");
    client.remuda("job cancel 3").exits(0);
    let following = client.start(&["job", "logs", "2", "--follow"]);
    operator.write("go", "");
    await_nothing_local(&operator);

    assert_eq!(following.finish().exits(0).stdout.len(), "[rank 0] 2\n[rank 1] 2\n".len());
    assert_eq!(finish(&client, "2", 4), "[rank 0] 2\n[rank 1] 2\n");
    client.remuda("job fetch 2 got").exits(0);
    assert!(read(&client, "got/rank-1/large") == large);
    let [remote, direct] =
        [&client, &operator].map(|it| it.remuda("job list --json").exits(0).json());
    assert_eq!(remote, direct);
    assert_eq!(client.remuda("job list").exits(0).stdout.lines().count(), 4);
    served.stop();
}

#[test]
fn a_sender_can_name_neither_a_folder_of_the_server_nor_a_snapshot_that_is_not_whole() {
    let operator = operator();
    let served = Served::start(&operator, "--allow local");
    let (api, digest) = (&served.client, "0".repeat(32));
    let fleet = |workdir: &str| {
        format!(
            "fleet: demo\npools: {{ work: {{ from: [{{ cloud: local }}], workdir: {workdir} }} }}"
        )
    };
    api.send("PUT /v1/fleets/demo", fleet("/etc")).refuses(422, "cannot read the server's files");
    api.send("PUT /v1/fleets/demo", fleet(&format!("{{ folder: /etc, snapshot: '{digest}' }}")))
        .refuses(422, "there is no snapshot");
    api.send(&format!("PUT /v1/fleets/demo/snapshots/{digest}.pack"), "other")
        .refuses(422, "not what its name says");
    api.send(
        &format!("PUT /v1/fleets/demo/snapshots/{digest}.manifest"),
        "\x000 1a4 0 0 0 0 0\0../x\0",
    )
    .refuses(422, "damaged");
    api.send(&format!("PUT /v1/fleets/demo/snapshots/{digest}.pack?offset=9&size=99"), "x")
        .refuses(409, "have not come");
    api.send("PUT /v1/fleets/demo/snapshots/..%2Fx.pack", "x").is(404);
    api.send("GET /v1/jobs/1/log", "").refuses(404, "there is no job 1");
    served.stop();
}

#[test]
#[ignore = "needs labs/postgres"]
fn on_postgres_another_computer_has_the_results_and_a_backup_keeps_them() {
    let (postgres, mut operator, mut client) = (Postgres::start(), operator(), project(1, ""));
    let (url, key) = (postgres.url(), "k".repeat(32));
    let shared = [("REMUDA_STATE", url.as_str()), ("REMUDA_STATE_KEY", &key)];
    operator.set(shared);
    let served = Served::start(&operator, "--allow local");
    connect(&mut client, &served);
    submit(&client, "", &format!("echo first; {WAIT}"));
    put(&client, "code/version", "2\n");
    submit(&client, "--down --output out", "seq 1000000 >out; cat version");
    // As a replica would be, that has only the database.
    served.stop();
    std::fs::remove_dir_all(operator.path(".local/state/remuda/shared")).unwrap();
    operator.write("go", "");
    let served = Served::start(&operator, "--allow local");
    await_nothing_local(&operator);
    served.stop();

    let mut colleague = User::new(env!("CARGO_BIN_EXE_remuda"));
    colleague.set(shared);
    assert_eq!(
        (finish(&colleague, "1", 0), finish(&colleague, "2", 0)),
        ("first\n".into(), "2\n".into())
    );
    colleague.remuda("state backup copy.db").exits(0);
    colleague.remuda("job fetch 2 got --state copy.db").exits(0);
    assert_eq!(read(&colleague, "got/rank-0/out").lines().count(), 1_000_000);
}
