//! The kinds whose node is the pool's `container`.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use remuda_clouds::KINDS;
use remuda_core::load::Loader;
use remuda_core::spec::Fleet;
use remuda_core::state::Aim;
use remuda_engine::{Action, RunKind, Session};
use remuda_testkit::fake::runpod::RunPod;
use remuda_testkit::fake::vast::Vast;
use remuda_testkit::suite::{Harness, TestCloud};
use serde_json::{Value, json};

use crate::by_hand::merged;

fn fleet(cloud: &dyn TestCloud, vars: Value, keys: Value) -> Fleet {
    let pool = json!({
        "ready": "running",
        "from": Harness::from(cloud.placement()),
        "container": { "image": "app:{{ vars.tag }}" },
    });
    let file = json!({
        "fleet": "suite",
        "vars": merged(json!({ "tag": "1", "model": "small" }), vars),
        "clouds": { "subject": cloud.cloud() },
        "pools": { "work": merged(pool, keys) },
    });
    let loader = Loader { kinds: KINDS, environment: &cloud.environment() };
    loader.parse(&file.to_string(), "containers.json", Path::new(".")).unwrap()
}

/// `image_of` asks the fake for a machine's image.
async fn another_image_replaces_the_node(cloud: &dyn TestCloud, image_of: impl Fn(&str) -> Value) {
    let harness = Harness::new(cloud, Duration::from_millis(10)).await;
    let old = harness.up(&fleet(cloud, json!({}), json!({}))).await.remove(0);
    assert_eq!(image_of(&old), "app:1");

    // Where Remuda logs in, other kinds change a container in place. A plan makes no login.
    for (vars, keys, action) in [
        (json!({}), json!({ "start": "serve {{ vars.model }}" }), Action::Update),
        (json!({ "tag": "2" }), json!({}), Action::Replace),
        (json!({}), json!({ "container": { "image": "other" } }), Action::Replace),
        (json!({}), json!({ "container": null }), Action::Replace),
    ] {
        let changed = fleet(cloud, vars, merged(keys, json!({ "ready": "booted" })));
        let plan = harness.surveyed(&changed).await.preview();
        assert_eq!(Vec::from_iter(plan.nodes.iter().map(|node| node.action)), [action]);
        assert_eq!(plan.erased.is_empty(), action == Action::Update);
    }

    let changed = fleet(cloud, json!({ "tag": "2" }), json!({}));
    let as_repair = |session: Session| session.with_kind(RunKind::Repair);
    let unconfirmed = |mut session: Session| {
        session.options_mut().confirmed = Some(BTreeSet::new());
        session
    };
    assert_eq!(harness.run(&changed, Aim::Up, None, as_repair).await.mutating_calls, 0);
    assert_eq!(harness.run(&changed, Aim::Up, None, unconfirmed).await.mutating_calls, 0);
    let new = harness.up(&changed).await.remove(0);
    assert_ne!(new, old);
    assert_eq!(image_of(&new), "app:2");
    harness.down(&changed).await;
}

#[tokio::test]
async fn on_runpod_another_image_replaces_the_node_once_that_is_confirmed() {
    let cloud = RunPod::start();
    let image_of = |id: &str| cloud.account().pods.get(id).unwrap()["image"].clone();
    another_image_replaces_the_node(&cloud, image_of).await;
}

#[tokio::test]
async fn on_vast_another_image_replaces_the_node_once_that_is_confirmed() {
    let cloud = Vast::start();
    let image_of = |id: &str| cloud.account().instances.get(id).unwrap().order["image"].clone();
    another_image_replaces_the_node(&cloud, image_of).await;
}
