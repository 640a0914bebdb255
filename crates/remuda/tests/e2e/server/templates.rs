//! Templates that used to overflow the server's stack.

use remuda_core::store::Store;
use remuda_ledger::Ledger;
use remuda_testkit::server::Served;
use serde_json::json;

use super::{done, operator, wait_for_alerts};

fn with_elifs(count: usize) -> serde_json::Value {
    let setup = format!("{{% if false %}}{}{{% endif %}}true", "{% elif false %}".repeat(count));
    json!({ "fleet": "demo", "pools": { "work": { "from": [{ "cloud": "local" }], "setup": setup } } })
}

#[test]
fn a_template_past_the_limits_is_refused_and_one_that_is_stored_does_no_harm() {
    let user = operator(&json!({}));
    let served = Served::start(&user, "--allow local");
    let api = &served.client;
    api.send("PUT /v1/fleets/demo", with_elifs(2000).to_string()).refuses(422, "1,000 `elif`s");
    done(api.apply("PUT /v1/fleets/demo", with_elifs(1000).to_string()));
    served.stop().exits(0);

    // As an earlier release could have left it.
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let path = user.path(".local/state/remuda/ledger.db");
        let mut store = Ledger::open(&path).await.unwrap().fleet("demo");
        let mut goal = store.load().await.unwrap().goal.unwrap();
        let setup = with_elifs(20_000)["pools"]["work"]["setup"].take();
        goal.fleet.pools.get_mut("work").unwrap().setup = setup.as_str().map(Into::into);
        store.swap_goal(&goal).await.unwrap();
    });
    let served = Served::start(&user, "--allow local");
    served.process.wait_for("1,000 `elif`s");
    done(served.client.apply("DELETE /v1/fleets/demo", ""));
    wait_for_alerts(&served.client, &[]);
    user.assert_nothing_local();
}
