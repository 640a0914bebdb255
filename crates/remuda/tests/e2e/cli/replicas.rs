//! Two replicas on PostgreSQL, and a fault while their fleets are launching on moto.

use std::time::Instant;

use remuda_testkit::moto::{AMI, Moto, Proxy};
use remuda_testkit::postgres::{PASSWORD, Postgres, STATE_KEY};
use remuda_testkit::relay::Relay;
use remuda_testkit::user::{Running, User, eventually};
use rustix::process::Signal;

use super::client::{ON_MOTO, Site};
use super::user;

const FLEETS: [&str; 2] = ["one", "two"];
const NODES: usize = 2;
const LAUNCH: &str = "Action=RunInstances";

struct Lab {
    moto: Moto,
    database: Postgres,
}

struct Replica {
    site: Site,
    /// Between it and the cloud.
    network: Relay,
}

impl Lab {
    fn start() -> Self {
        Self { moto: Moto::start(), database: Postgres::start() }
    }

    /// Each is on a computer of its own. Its calls that contain `held` are held up.
    fn replica(&self, cloud: &Proxy, held: Option<&str>) -> Replica {
        let network = Relay::to(cloud.url().rsplit(':').next().unwrap().parse().unwrap());
        held.inspect(|text| network.hold(text));
        let mut operator = user("");
        operator.write("config.yaml", ON_MOTO);
        operator.set([
            ("REMUDA_CONFIG", "config.yaml"),
            ("REMUDA_STATE", &self.database.url()),
            ("REMUDA_STATE_KEY", STATE_KEY),
            ("AWS_ENDPOINT_URL", &format!("http://127.0.0.1:{}", network.port)),
        ]);
        operator.set(self.moto.environment().vars());
        Replica { site: Site::start(operator, "--interval 2s"), network }
    }

    fn count(&self, kind: &str) -> usize {
        self.moto.inventory().get(kind).map_or(0, Vec::len)
    }

    /// The cloud has what was asked for and no more, and nothing after `down`.
    fn assert_exact_and_bring_down(&self, replica: &Replica) {
        let nodes = FLEETS.len() * NODES;
        let expected = [
            ("address", nodes),
            ("instance", nodes),
            ("key-pair", FLEETS.len()),
            ("security-group", 2 * FLEETS.len()),
            ("volume", 2 * nodes),
        ];
        let inventory = self.moto.inventory();
        assert_eq!(
            Vec::from_iter(inventory.iter().map(|(kind, ids)| (*kind, ids.len()))),
            expected
        );

        let clients = FLEETS.map(|fleet| replica.client(fleet));
        let mut shown = Vec::new();
        for client in &clients {
            let status = client.remuda("status --json").exits(0).json();
            for node in status["nodes"].as_array().unwrap() {
                assert_eq!(node["state"], "ready", "{status}");
                shown.push(node["id"].as_str().unwrap().to_owned());
            }
        }
        shown.sort();
        assert_eq!(shown, inventory["instance"]);

        for down in clients.each_ref().map(|client| client.start(&["down", "--yes"])) {
            down.finish().exits(0);
        }
        assert_eq!(self.moto.inventory(), [].into());
        assert!(!replica.process().said().contains(PASSWORD));
    }
}

/// `remuda up` of every fleet, while it runs.
struct Ups(Vec<(Running, User)>);

impl Ups {
    fn all_succeed(self) {
        self.0.into_iter().for_each(|(up, _user)| _ = up.finish().exits(0));
    }
}

impl Replica {
    fn process(&self) -> &Running {
        &self.site.served.process
    }

    fn client(&self, fleet: &str) -> User {
        self.site.client(&format!(
            "fleet: {fleet}
pools:
  gpu:
    count: {NODES}
    from: [{{ cloud: aws, type: g5.xlarge, image: {AMI} }}]
    volumes: [{{ name: data, size: 100GiB }}]
    public_ip: static
    ready: running"
        ))
    }

    fn bring_up(&self) -> Ups {
        let clients = FLEETS.map(|fleet| self.client(fleet));
        Ups(clients.into_iter().map(|client| (client.start(&["up", "--yes"]), client)).collect())
    }

    /// Returns once it has sent the call that is held up for every fleet.
    fn launch(&self) -> Ups {
        let ups = self.bring_up();
        eventually("the launches", || self.network.caught() >= FLEETS.len());
        ups
    }
}

#[test]
#[ignore = "needs labs/moto and labs/postgres"]
fn a_killed_replica_s_launches_are_finished_by_the_other() {
    let lab = Lab::start();
    let cloud = lab.moto.proxy(&[]);
    let first = lab.replica(&cloud, Some(LAUNCH));
    let _cut_off = first.launch();
    let second = lab.replica(&cloud, None);

    first.process().signal(Signal::KILL);
    let killed = Instant::now();
    // The machines are made, and nobody hears of them.
    first.network.release();
    eventually("a takeover", || second.network.count("Action=AssociateAddress") > 0);
    println!("the other replica was changing the fleets after {:.1?}", killed.elapsed());

    second.bring_up().all_succeed();
    assert_eq!(second.network.count(LAUNCH), 0, "it should have found the machines");
    lab.assert_exact_and_bring_down(&second);
}

#[test]
#[ignore = "needs labs/moto and labs/postgres"]
fn a_frozen_replica_writes_nothing_when_it_wakes_and_its_late_twins_are_removed() {
    let lab = Lab::start();
    // Two proxies are a cloud that does not recognise a repeated request.
    let clouds = [lab.moto.proxy(&[]), lab.moto.proxy(&[])];
    let first = lab.replica(&clouds[0], Some(LAUNCH));
    let _cut_off = first.launch();
    let second = lab.replica(&clouds[1], None);
    // However slow this computer is, the twins come within `settle`. Later, they could be copies.
    second.site.operator.write("config.yaml", ON_MOTO.replace("settle: 2s", "settle: 1h"));

    first.process().signal(Signal::STOP);
    second.bring_up().all_succeed();
    let machines = lab.moto.inventory()["instance"].clone();

    // With the other one stopped and no new pass possible, any write would be an old pass's.
    second.process().signal(Signal::TERM);
    second.process().wait_for("Stopped.");
    lab.database.sql("UPDATE fleets SET holder = 'the test', renewed = renewed + 3600000");
    let versions =
        || lab.database.sql("SELECT name, goal_version, state_version FROM fleets ORDER BY name");
    let before = versions();

    first.network.release();
    eventually("the twins", || lab.count("instance") == 2 * machines.len());
    first.process().signal(Signal::CONT);
    for fleet in FLEETS {
        first.process().wait_for(&format!("ERROR a pass over `{fleet}` broke off"));
    }
    assert_eq!(versions(), before);

    lab.database.sql("UPDATE fleets SET holder = ''");
    eventually("the twins to go", || {
        lab.count("instance") == machines.len() && lab.count("volume") == 2 * machines.len()
    });
    assert_eq!(lab.moto.inventory()["instance"], machines);
    first.bring_up().all_succeed();
    lab.assert_exact_and_bring_down(&first);
}

#[test]
#[ignore = "needs labs/moto and labs/postgres"]
fn while_the_database_is_away_nothing_is_created_and_then_the_launches_go_on() {
    let lab = Lab::start();
    let cloud = lab.moto.proxy(&[]);
    // A machine needs its key pair, so no launch has been sent.
    let first = lab.replica(&cloud, Some("Action=ImportKeyPair"));
    let ups = first.launch();
    let second = lab.replica(&cloud, None);

    lab.database.crash();
    first.network.release();
    for fleet in FLEETS {
        first.process().wait_for(&format!("ERROR a pass over `{fleet}` broke off"));
    }
    for replica in [&first, &second] {
        let statuses = ["/v1/fleets", "/readyz", "/healthz"]
            .map(|path| replica.site.served.client.send(&format!("GET {path}"), "").status);
        assert_eq!(statuses, [503, 503, 200]);
        replica.client("three").remuda("up --yes").exits(1).says("the server's database is away");
        assert_eq!(replica.network.count(LAUNCH), 0);
    }
    assert_eq!((lab.count("key-pair"), lab.count("instance")), (FLEETS.len(), 0));

    lab.database.start_again();
    ups.all_succeed();
    lab.assert_exact_and_bring_down(&second);
}
