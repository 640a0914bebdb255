use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use super::fixture::{Fixture, open, until};

const TEST: &str = "local::killed::whenever_remuda_is_killed_a_listing_shows_all_that_it_left";
/// Makes a second copy of the test play Remuda's part, in this directory.
const VICTIM_DIR: &str = "REMUDA_TEST_VICTIM_DIR";

#[tokio::test]
async fn whenever_remuda_is_killed_a_listing_shows_all_that_it_left() {
    if let Ok(dir) = std::env::var(VICTIM_DIR) {
        return churn(&dir).await;
    }
    let mut found = 0;
    for round in 0..60 {
        let fixture = Fixture::new();
        let mut victim = Command::new(std::env::current_exe().unwrap());
        victim.args(["--exact", TEST]).env(VICTIM_DIR, &fixture.dir).env("TMPDIR", &fixture.home);
        let mut victim = victim.stdout(Stdio::null()).spawn().unwrap();
        until(|| fixture.dir.exists()).await;
        // Only spreads the kills over the steps: any instant must do.
        std::thread::sleep(Duration::from_micros(round * 500));
        assert_eq!(victim.try_wait().unwrap(), None);
        victim.kill().unwrap();
        victim.wait().unwrap();

        for kind in ["node", "volume"] {
            for resource in fixture.list(kind).await {
                fixture.delete(kind, &resource).await;
                found += 1;
            }
        }
        assert_eq!(fixture.processes(), [0; 0], "round {round}");
        for shelf in fixture.dir.read_dir().unwrap() {
            assert_eq!(shelf.unwrap().path().read_dir().unwrap().count(), 0, "round {round}");
        }
    }
    assert!(found > 0);
}

async fn churn(dir: &str) {
    let mut fixture = Fixture::new();
    fixture.driver = open(json!({ "dir": dir }), &[]).unwrap();
    let pool = json!({ "volumes": [{ "name": "data", "size": 1 }], "start": "sleep 600" });
    for _ in 0..10_000 {
        let request = fixture.request(pool.clone(), 0).await;
        let node = fixture.create(&request).await;
        while fixture.delete_once("node", &node).await.is_err() {}
        fixture.delete("volume", &request.inputs["volume-data"]).await;
    }
}
