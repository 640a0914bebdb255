//! The table in `docs/clouds.md` is what the drivers declare. `REMUDA_BLESS=1` rewrites it.

use remuda_clouds::KINDS;
use remuda_core::Environment;
use remuda_core::driver::{CloudKind, Feature};
use remuda_core::units::HumanDuration;
use serde_json::{Value, json};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/clouds.md");
const START: &str = "<!-- generated -->\n";
const END: &str = "<!-- /generated -->\n";

const FEATURES: &[(Feature, &str)] = &[
    (Feature::Volumes, "`volumes`"),
    (Feature::KeptVolumes, "`keep`"),
    (Feature::LiveVolumes, "Live volumes"),
    (Feature::StaticIp, "`public_ip: static`"),
    (Feature::Firewall, "`ports`"),
    (Feature::Spot, "`spot`"),
    (Feature::Labels, "`labels`"),
    (Feature::UserData, "`cloud_init`"),
    (Feature::Env, "`env`"),
    (Feature::Files, "`files`"),
];

/// The least that opens a cloud of this kind.
fn entry(kind: &str) -> Value {
    match kind {
        "cloudbroker" => json!({ "kind": kind, "endpoint": "http://127.0.0.1" }),
        "azure-vm" | "azure-aci" => json!({ "kind": kind, "region": "westeurope" }),
        "azure-aks" => json!({ "kind": kind, "resource_group": "group", "cluster": "cluster" }),
        "digitalocean" => json!({ "kind": kind, "region": "tor1" }),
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
    // How a volume is made makes no difference to the user.
    for feature in declared.features.iter().filter(|it| **it != Feature::VolumesWithMachine) {
        assert!(FEATURES.iter().any(|(named, _)| named == feature), "{feature:?} has no column");
    }
    let machine = declared.kinds.iter().find(|kind| kind.machine).unwrap();
    let supported = FEATURES.iter().map(|(feature, _)| declared.supports(*feature));
    let ticks = supported.chain([driver.market().is_some(), driver.access().is_some()]);
    let ticks = ticks.map(|is_supported| if is_supported { "yes" } else { "no" }.to_owned());
    let figures =
        [machine.create_batch.to_string(), HumanDuration::new(declared.settle).to_string()];
    // The kinds of one cloud share a page.
    let page = kind.name.split('-').next().unwrap();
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

    let page = std::fs::read_to_string(PAGE).unwrap();
    let (before, rest) = page.split_once(START).unwrap();
    let (written, after) = rest.split_once(END).unwrap();
    if std::env::var("REMUDA_BLESS").is_ok_and(|bless| bless == "1") {
        return std::fs::write(PAGE, [before, START, &table, END, after].concat()).unwrap();
    }
    assert!(written == table, "docs/clouds.md has drifted; REMUDA_BLESS=1 writes:\n{table}");
}
