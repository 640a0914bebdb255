//! Ledgers that releases have written, in `tests/released`. Add one for each new format, and never
//! change one.

use std::fs;

use remuda_core::state::FleetState;
use remuda_core::store::Store;
use remuda_ledger::{Ledger, move_ledger};
use serde::Serialize;
use serde_json::Value;
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use crate::Site;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");

/// A later release may add keys, and drops none.
fn keeps(read: &Value, stored: &Value) -> bool {
    match (read, stored) {
        (Value::Object(_), Value::Object(keys)) => {
            keys.iter().all(|(key, it)| keeps(&read[key], it))
        }
        (Value::Array(read), Value::Array(stored)) => {
            read.len() == stored.len() && read.iter().zip(stored).all(|(read, it)| keeps(read, it))
        }
        _ => read == stored,
    }
}

fn values(rows: impl IntoIterator<Item = impl Serialize>) -> Vec<Value> {
    rows.into_iter().map(|row| serde_json::to_value(row).unwrap()).collect()
}

fn site_of(format: u32) -> Site {
    let site = Site::sqlite();
    fs::create_dir_all(site.file().parent().unwrap()).unwrap();
    fs::copy(format!("{RELEASED}/{format}.db"), site.file()).unwrap();
    site
}

#[tokio::test]
async fn every_row_of_format_1_is_read_whole() {
    let site = site_of(1);
    let ledger = site.open().await;
    assert_read_whole(&site, &ledger, 1).await;
    assert_eq!(ledger.fleet_names().await.unwrap(), ["crashed", "ended", "kept", "served"]);
    assert_eq!(ledger.tokens().await.unwrap()[0].name, "viewer");
    assert!(ledger.operation("served", 1).await.unwrap().is_some());
}

#[tokio::test]
async fn every_row_of_the_later_formats_is_read_whole() {
    for (format, fleet) in [(2, "changed"), (3, "metered"), (4, "worked")] {
        let site = site_of(format);
        let ledger = site.open().await;
        assert_read_whole(&site, &ledger, format).await;
        assert_eq!(ledger.fleet_names().await.unwrap(), [fleet]);
    }
}

#[tokio::test]
async fn format_1_is_moved_and_backed_up_whole() {
    let (site, moved, backup) = (site_of(1), Site::sqlite(), Site::sqlite());
    move_ledger(site.location(), moved.location()).await.unwrap();
    moved.open().await.back_up(backup.location()).await.unwrap();
    assert_read_whole(&backup, &backup.open().await, 1).await;
}

async fn assert_read_whole(site: &Site, ledger: &Ledger, format: u32) {
    let untouched = site.directory.path().join("untouched.db");
    fs::copy(format!("{RELEASED}/{format}.db"), &untouched).unwrap();
    let mut stored =
        AnyConnection::connect(&format!("sqlite://{}", untouched.display())).await.unwrap();

    let names = sqlx::query_scalar("SELECT name FROM fleets");
    let fleets: Vec<String> = names.fetch_all(&mut stored).await.unwrap();
    for fleet in &fleets {
        let snapshot = ledger.fleet(fleet).load().await.unwrap();
        let FleetState { clouds, shapes, nodes, intents, records, terms } = &snapshot.state;
        let tables = [
            ("goal FROM fleets WHERE name", values(&snapshot.goal)),
            ("body FROM events WHERE fleet", values(ledger.events(fleet, 1000).await.unwrap())),
            ("body FROM clouds WHERE fleet", values(clouds.values())),
            ("body FROM shapes WHERE fleet", values(shapes.values())),
            ("body FROM nodes WHERE fleet", values(nodes.values())),
            ("body FROM intents WHERE fleet", values(intents.values())),
            ("body FROM records WHERE fleet", values(records.values())),
            ("body FROM terms WHERE fleet", values(terms.values())),
        ];
        for (source, read) in tables {
            let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT {source} = $1")));
            let rows: Vec<String> = query.bind(fleet).fetch_all(&mut stored).await.unwrap();
            assert_eq!(read.len(), rows.len(), "{source} is {fleet}");
            for row in rows {
                let row = serde_json::from_str(&row).unwrap();
                assert!(read.iter().any(|it| keeps(it, &row)), "{row} is not in {read:?}");
            }
        }
    }
}
