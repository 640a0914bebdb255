//! The table in `docs/clouds.md` is what the drivers declare, and the driver in `ARCHITECTURE.md` is
//! the kit's example. `REMUDA_BLESS=1` rewrites both.

#[path = "../../../remuda-driver-kit/examples/nimbus.rs"]
mod nimbus;

use std::sync::Mutex;

use remuda_clouds::KINDS;
use remuda_core::Environment;
use remuda_core::driver::{CloudKind, Feature};
use remuda_core::units::HumanDuration;
use remuda_testkit::fake::{Reply, Server};
use serde_json::{Value, json};

use crate::by_hand::{self, merged, query};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

const FEATURES: &[(Feature, &str)] = &[
    (Feature::Volumes, "`volumes`"),
    (Feature::KeptVolumes, "`keep`"),
    (Feature::LiveVolumes, "Live volumes"),
    (Feature::StaticIp, "`public_ip: static`"),
    (Feature::Firewall, "`ports`"),
    (Feature::Spot, "`spot`"),
    (Feature::Labels, "`labels`"),
    (Feature::UserData, "`cloud_init`"),
    (Feature::Steps, "`packages`"),
    (Feature::Env, "`env`"),
    (Feature::Files, "`files`"),
    (Feature::Container, "`container`"),
];

/// The least that opens a cloud of this kind.
fn entry(kind: &str) -> Value {
    match kind {
        "nebius" => json!({ "kind": kind, "project": "project-e00abc" }),
        "ssh" => json!({ "kind": kind, "hosts": ["gpu1"] }),
        "cloudbroker" => json!({ "kind": kind, "endpoint": "http://127.0.0.1" }),
        "azure-vm" | "azure-aci" => json!({ "kind": kind, "region": "westeurope" }),
        "azure-aks" => json!({ "kind": kind, "resource_group": "group", "cluster": "cluster" }),
        "gcp" => json!({ "kind": kind, "project": "my-project", "region": "us-central1" }),
        "digitalocean" => json!({ "kind": kind, "region": "tor1" }),
        "lambda" => json!({ "kind": kind, "region": "us-east-1" }),
        _ => json!({ "kind": kind }),
    }
}

fn line(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    cells.into_iter().map(|cell| format!("| {} ", cell.as_ref())).collect::<String>() + "|\n"
}

fn row(kind: &CloudKind) -> String {
    let cloud = serde_json::from_value(entry(kind.name)).unwrap();
    let driver = (kind.open)(&cloud, &Environment::from_iter([("HOME", "/nonexistent")]));
    let driver = driver.unwrap_or_else(|problem| panic!("{}: {problem}", kind.name));
    let declared = driver.capabilities();
    // How a volume or a container is made is for its kind's page to say.
    let unlisted = [Feature::VolumesWithMachine, Feature::FixedVolumes, Feature::FixedImage];
    for feature in declared.features.iter().filter(|it| !unlisted.contains(it)) {
        assert!(FEATURES.iter().any(|(named, _)| named == feature), "{feature:?} has no column");
    }
    let machine = declared.kinds.iter().find(|kind| kind.machine).unwrap();
    let supported = FEATURES.iter().map(|(feature, _)| declared.supports(*feature));
    let ticks = supported.chain([driver.market().is_some(), driver.access().is_some()]);
    let ticks = ticks.map(|is_supported| if is_supported { "yes" } else { "no" }.to_owned());
    let figures =
        [machine.create_batch.to_string(), HumanDuration::new(declared.settle).to_string()];
    // The kinds of one cloud share a page.
    let page = if kind.name == "ssh" { "ssh-hosts" } else { kind.name.split('-').next().unwrap() };
    line([format!("[`{}`]({page}.md)", kind.name)].into_iter().chain(ticks).chain(figures))
}

#[test]
fn the_table_of_kinds_is_what_the_drivers_declare() {
    let features = FEATURES.iter().map(|(_, heading)| *heading);
    let headings: Vec<_> = ["Kind"]
        .into_iter()
        .chain(features)
        .chain(["Offers", "Access", "Batch", "`settle`"])
        .collect();
    let mut rows: Vec<_> = KINDS.iter().map(row).collect();
    rows.sort();
    let table = line(&headings) + &line(headings.iter().map(|_| "---")) + &rows.concat();
    assert_shows("docs/clouds.md", "generated", &table);
}

/// Checks what a page has between `<!-- NAME -->` and `<!-- /NAME -->`.
fn assert_shows(page: &str, name: &str, expected: &str) {
    let (start, end) = (format!("<!-- {name} -->\n"), format!("<!-- /{name} -->\n"));
    let path = format!("{ROOT}/{page}");
    let text = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = text.split_once(&start).unwrap();
    let (written, after) = rest.split_once(&end).unwrap();
    if std::env::var("REMUDA_BLESS").is_ok_and(|bless| bless == "1") {
        return std::fs::write(path, [before, &start, expected, &end, after].concat()).unwrap();
    }
    assert!(written == expected, "{page} has drifted; REMUDA_BLESS=1 writes:\n{expected}");
}

#[test]
fn the_architecture_page_shows_the_whole_example() {
    let source = include_str!("../../../remuda-driver-kit/examples/nimbus.rs");
    assert_shows("ARCHITECTURE.md", "example driver", &format!("```rust\n{source}```\n"));
}

#[tokio::test]
async fn the_example_creates_finds_and_deletes_a_server_that_its_listing_lacks() {
    let stored = Mutex::new(Value::Null);
    let cloud = Server::answering(move |request| {
        let mut server = stored.lock().unwrap();
        match (request.method.as_str(), request.path.as_str()) {
            ("GET", "/servers") => return Reply::json(200, json!({ "servers": [] })),
            ("POST", "/servers") => {
                *server = merged(request.json(), json!({ "id": "s", "state": "running" }))
            }
            _ if server.is_null() => {
                return Reply::json(404, json!({ "code": "no_such_server", "message": "Gone" }));
            }
            ("DELETE", "/servers/s") => *server = Value::Null,
            _ => {}
        }
        Reply::json(200, json!({ "server": *server }))
    });
    let entry = by_hand::typed(json!({ "kind": "nimbus", "endpoint": cloud.url() }));
    let driver =
        (nimbus::KIND.open)(&entry, &Environment::from_iter([("NIMBUS_TOKEN", "t")])).unwrap();
    let blueprint = by_hand::build(&*driver, json!({}), json!({ "cloud": "n", "type": "small" }));
    let request = by_hand::request(&blueprint.unwrap(), "machine", &Default::default());

    let made = driver.create(&request).await.unwrap();
    assert_eq!(made[0].mark, Some(request.mark));
    assert_eq!(driver.list("server", &query(&["s"])).await.unwrap(), made);
    driver.delete("server", &made).await.unwrap();
    assert_eq!(driver.list("server", &query(&["s"])).await.unwrap(), []);
}
