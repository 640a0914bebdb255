//! The command line as a client, with the real binary on both ends.

use std::fs;
use std::net::TcpListener;

use remuda_testkit::moto::{AMI, Moto};
use remuda_testkit::server::{Served, TOKEN};
use remuda_testkit::user::User;
use rustix::process::Signal;

use super::interface::masked;
use super::{PAIR, SLOW, user};

/// A configuration file. The price spares moto the work of describing every type.
pub const ON_MOTO: &str = "clouds: { aws: { kind: ec2, region: us-east-1, settle: 2s, types: { g5.xlarge: { price: 1 } } } }";

/// A server, and the computer that it runs on.
pub struct Site {
    pub served: Served,
    pub operator: User,
}

impl Site {
    pub fn start(mut operator: User, flags: &str) -> Self {
        operator.set([("REMUDA_API_TOKEN", TOKEN)]);
        Self { served: Served::start(&operator, flags), operator }
    }

    fn with_local() -> Self {
        Self::start(user(""), "--allow local")
    }

    /// On another computer, with no credentials but the token.
    pub fn client(&self, file: &str) -> User {
        let mut client = user(file);
        let url = format!("http://{}", self.served.client.address);
        client.set([("REMUDA_SERVER", url.as_str()), ("REMUDA_API_TOKEN", TOKEN)]);
        client
    }
}

#[test]
fn each_command_prints_and_exits_as_it_does_alone() {
    // With one node at a time, the order of the lines is fixed.
    let file = PAIR.replace("count: 2", "count: 1");
    let site = Site::with_local();
    let (alone, client) = (user(&file), site.client(&file));
    let lines = "status; status --json; events; cost; down --dry-run; down; down --json; \
        status dem; scale wrok 1; scale work 3 --dry-run; plan; plan --json; up; up --json; status; \
        status demo --json; scale work 2; scale wrok 1; scale work 1 --dry-run; scale work 1; \
        stop wrok; stop --dry-run; stop work-0; status; start --dry-run --json; start --json; \
        plan --replace work; up --replace work-0; up --replace wrok; volumes; up --var a=1; \
        up --replace work --delete-first --dry-run; scale work 2; scale work 1; \
        events --limit 1; events --limit 0 --json; extend --by 1h; cost --json --csv; cost dem; \
        down --dry-run --json; down; down demo; stop; scale work 1; down --include-kept --json";
    for line in lines.split("; ") {
        let [alone, remote] = [&alone, &client].map(|user| masked(&user.remuda(line).to_string()));
        assert_eq!(remote, alone, "remuda {line}");
    }
    let spend = client.remuda("cost --json").exits(0).json();
    assert_eq!((&spend["spend"][0]["pool"], &spend["complete"]), (&"work".into(), &true.into()));
    site.operator.assert_nothing_local();
    assert!(!client.path(".local").exists(), "the client keeps no ledger");
}

#[test]
fn a_file_that_newly_keeps_a_volume_saves_it_from_down_as_it_does_alone() {
    let file = |volumes: &str| {
        format!(
            "fleet: demo\npools:\n  work: {{ from: [{{ cloud: local }}], volumes: [{volumes}] }}"
        )
    };
    let before = file("{ name: data, size: 1 }, { name: scratch, size: 1 }");
    let after = file("{ name: data, size: 1, keep: true }, { name: new, size: 1, keep: true }");
    let site = Site::with_local();
    let (alone, client) = (user(&before), site.client(&before));
    let [alone, remote] = [(&alone, &alone), (&client, &site.operator)].map(|(user, host)| {
        let on_disk = || fs::read_dir(host.local_cloud().join("volumes")).unwrap().count();
        user.remuda("up").exits(0);
        user.write("remuda.yaml", &after);
        user.remuda("down demo").exits(0);
        let listed = user.remuda("volumes --json").exits(0).json()["volumes"].take();
        assert_eq!((&listed[0]["name"], on_disk()), (&"data".into(), 1));
        let delete = format!("volumes delete {}", listed[0]["id"].as_str().unwrap());
        let said = [
            user.remuda("volumes list --fleet demo").exits(0),
            user.remuda("volumes delete nothing").exits(2),
            user.remuda(&format!("{delete} --dry-run")).exits(0),
            user.remuda(&delete).exits(2).says("add --yes"),
            user.remuda(&format!("{delete} --yes")).exits(0),
            user.remuda("volumes").exits(0),
        ];
        assert_eq!(on_disk(), 0);
        said.map(|ran| masked(&ran.to_string()))
    });
    assert_eq!(remote, alone);
}

#[test]
fn a_file_that_newly_keeps_a_volume_saves_it_from_scale() {
    let file = |keep: bool| {
        let volumes = format!("[{{ name: data, size: 1, keep: {keep} }}]");
        format!("fleet: demo\npools:\n  work: {{ from: [{{ cloud: local }}], volumes: {volumes} }}")
    };
    let site = Site::with_local();
    let (alone, client) = (user(&file(false)), site.client(&file(false)));
    for (user, host) in [(&alone, &alone), (&client, &site.operator)] {
        user.remuda("up").exits(0);
        user.write("remuda.yaml", file(true));
        user.remuda("scale work 0").exits(0);
        assert_eq!(fs::read_dir(host.local_cloud().join("volumes")).unwrap().count(), 1);
    }
}

#[test]
fn files_travel_with_the_fleet_and_secrets_are_the_server_s() {
    const AWKWARD: &str = "a\u{85}b\u{2028}\u{7f}\u{feff}\t\"\\ # 🐎\r\n";
    let mut operator = user("");
    operator.write("config.yaml", "secrets: { key: { env: KEY } }");
    operator.set([("REMUDA_CONFIG", "config.yaml"), ("KEY", "the server's")]);
    let site = Site::start(operator, "--allow local");
    let client = site.client(
        r#"
fleet: demo
ttl: 1h
pools:
  work:
    from: [{ cloud: local }]
    files: [{ path: data, source: data.txt }]
    env: { KEY: { secret: key } }
    setup: cp data "$HOME/arrived"; printf %s "$KEY" > "$HOME/key"
"#,
    );
    client.remuda("up").exits(2).says("remuda.yaml:7:").says("there is no file");
    client.write("data.txt", AWKWARD);
    client.remuda("up").exits(0);
    let read = |name| fs::read_to_string(site.operator.path(name)).unwrap();
    assert_eq!([read("arrived"), read("key")], [AWKWARD, "the server's"]);
    client.remuda("extend --by 1h").exits(0).says("Fleet `demo` ends in 2h");
    client.remuda("down").exits(0);
}

#[test]
fn the_server_s_objection_is_shown_at_its_place_in_the_file() {
    let site = Site::with_local();
    let (alone, client) = (user(""), site.client(""));
    for mistake in
        ["from: [{ cloud: lcoal }]", "from: { cloud: local }\n    after: [nobody]", "form: []"]
    {
        let [alone, remote] = [&alone, &client].map(|user| {
            user.write(
                "remuda.yaml",
                format!("# A comment.\nfleet: demo\npools:\n  work:\n    {mistake}\n"),
            );
            user.remuda("up --json").exits(2).says("remuda.yaml:").to_string()
        });
        assert_eq!(remote, alone);
    }
    client.write("remuda.yaml", format!("{PAIR}    env: {{ KEY: {{ env: HOME }} }}"));
    client
        .remuda("plan")
        .exits(2)
        .says("remuda.yaml:9:")
        .says("cannot read the server's environment");
}

#[test]
fn ctrl_c_rolls_back_what_is_not_ready() {
    let site = Site::with_local();
    let client = site.client(SLOW);
    let up = client.start(&["up"]);
    site.operator.wait_for_file("began");
    up.signal(Signal::INT);
    up.finish().exits(130).says("slow-0: removing: interrupted");
    assert_eq!(client.states(), ["head-0 ready"]);
}

#[test]
fn a_client_follows_its_work_through_a_restart_of_the_server() {
    let site = Site::with_local();
    let client = site.client(SLOW);
    let up = client.start(&["up"]);
    site.operator.wait_for_file("began");
    let Site { served: Served { process, client: api }, operator } = site;
    process.signal(Signal::KILL);
    process.finish();
    up.wait_for("still trying");
    client.remuda("down demo").exits(1).says("cannot reach");

    operator.write("go", "");
    let _again = operator.start(&["serve", "--listen", &api.address, "--allow", "local"]);
    up.finish().exits(0).says("Fleet `demo` is up: 2 nodes ready.");
}

#[test]
fn a_token_works_within_its_role_until_it_is_revoked() {
    let site = Site::with_local();
    let (operator, mut client) = (&site.operator, site.client(PAIR));
    let [ada, viewer] = ["token create ada --role admin", "token create viewer"]
        .map(|line| operator.remuda(line).exits(0).stdout);
    operator.remuda("token create ada").exits(2).says("already a token named `ada`");
    operator.run(&["token", "create", "a b"]).exits(2).says("letters, digits");
    let listed = operator.remuda("token list --json").exits(0);
    assert_eq!(listed.json()["tokens"][1]["role"], "read-only");
    assert!(!listed.stdout.contains(ada.trim()));

    client.set([("REMUDA_API_TOKEN", viewer.as_str())]);
    client.remuda("up").exits(2).says("the token `viewer` is read-only");
    client.set([("REMUDA_API_TOKEN", ada.as_str())]);
    client.remuda("up").exits(0);
    for user in [&client, operator] {
        let events = user.remuda("events demo").exits(0).stdout;
        assert!(events.contains("up, with 2 in work (asked by ada)"), "{events}");
    }
    operator.remuda("token revoke ada").exits(0);
    operator.remuda("token revoke ada").exits(2).says("there are: viewer");
    assert!(!client.remuda("status").exits(2).stderr.contains(ada.trim()));
}

#[test]
fn a_command_never_falls_back_on_another_ledger_unasked() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut client = user(PAIR);
    client.set([("REMUDA_SERVER", url.as_str())]);
    client.remuda("up").exits(2).says("REMUDA_API_TOKEN");
    client.set([("REMUDA_API_TOKEN", TOKEN)]);
    for line in ["run -- true", "reap", "ssh work-0", &format!("token list --server {url}")] {
        client.remuda(line).exits(2).says("does not work through a server");
    }
    client.remuda("up --watch").exits(2).says("leave out --watch");
    client
        .remuda(&format!("up --server {url} --state x.db"))
        .exits(2)
        .says("cannot be used together");
    let with_password = url.replace("//", "//me:s3cret@");
    assert!(
        !client.remuda(&format!("up --server {with_password}")).exits(2).stderr.contains("s3cret")
    );
    assert!(!client.path(".local").exists());

    client.remuda("check --offline").exits(0);
    client.remuda("plan --state x.db").exits(0);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
#[ignore = "needs labs/moto"]
fn what_is_billed_needs_the_same_confirmation() {
    let moto = Moto::start();
    let file = format!(
        "fleet: demo\nttl: 1h\npools:\n  gpu: {{ from: [{{ cloud: aws, type: g5.xlarge, image: {AMI} }}], ready: running }}"
    );
    let [alone, operator] = [(); 2].map(|()| {
        let mut user = user(&file);
        user.write("config.yaml", ON_MOTO);
        user.set([("REMUDA_CONFIG", "config.yaml"), ("AWS_ENDPOINT_URL", moto.url())]);
        user.set(moto.environment().vars());
        user
    });
    let site = Site::start(operator, "");
    let client = site.client(&file);
    let [alone, remote] = [&alone, &client].map(|user| user.remuda("up").exits(2).stderr);
    assert_eq!(remote, alone);
    assert_eq!(moto.inventory(), [].into());

    client.remuda("up --yes").exits(0);
    for line in ["scale gpu 0", "extend --by 1h", "down"] {
        client.remuda(line).exits(2).says("add --yes");
    }
    assert_eq!(moto.inventory()["instance"].len(), 1);
    client.remuda("down --yes").exits(0);
    assert_eq!(moto.inventory(), [].into());
}
