//! What a background keeper leaves to `up`.

use std::sync::Arc;

use remuda_engine::{RunKind, Secrets};
use remuda_testkit::sim::limited;

use crate::*;

#[test]
fn a_keeper_hands_over_secrets_only_from_the_environment_of_the_fleets_own_up() {
    scenario(async |sim| {
        let keys = json!({ "ready": "booted", "env": { "TOKEN": { "env": "TOKEN" } } });
        let [old, new] = ["one", "two"].map(|setup| pool_with(&keys, json!({ "setup": setup })));
        sim.run(&old, Up).await;
        sim.run_with(&new, Up, Fault::CrashBeforeWrite(0)).await;
        let mut updates = Vec::new();
        for secrets in [Secrets::Unknown, Secrets::Of(Arc::new(old)), Secrets::Of(Arc::new(new))] {
            let as_keeper = |mut session: Session| {
                session.options_mut().secrets = secrets;
                session.with_kind(RunKind::Maintain)
            };
            sim.apply(sim.goal().await, Fault::None, as_keeper).await;
            updates.push(sim.ours_of("machine")[0].updates);
        }
        assert_eq!(updates, [0, 0, 1]);
    });
}

#[test]
fn a_keeper_without_the_secrets_neither_finishes_nor_fails_an_update_that_has_begun() {
    for write in 0..4 {
        scenario(async |sim| {
            let keys = json!({ "ready": "booted", "env": { "TOKEN": { "env": "TOKEN" } } });
            let [old, new] =
                ["one", "two"].map(|setup| pool_with(&keys, json!({ "setup": setup })));
            let new = limited(new, &json!({ "ttl": "1h" }));
            sim.run(&old, Up).await;
            sim.run_with(&new, Up, Fault::CrashAfterWrite(write)).await;
            let before = sim.ours_of("machine")[0].updates;
            let pass = async || {
                let as_keeper = |mut session: Session| {
                    session.options_mut().secrets = Secrets::Unknown;
                    session.with_kind(RunKind::Maintain)
                };
                sim.apply(sim.goal().await, Fault::None, as_keeper).await.unwrap()
            };
            assert_ne!(states(&pass().await), [NodeState::Unhealthy]);
            assert_eq!(sim.ours_of("machine")[0].updates, before);
            sleep(HOUR).await;
            pass().await;
            assert!(sim.ours().is_empty());
        });
    }
}
