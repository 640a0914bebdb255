//! State, events, goals and tokens.

use futures_util::future::join_all;
use remuda_core::state::Aim;
use remuda_core::store::Store;
use remuda_core::{Event, Timestamp};
use remuda_ledger::{ApiToken, Role};
use secrecy::ExposeSecret;

use crate::{Site, event, goal, held, nodes, now, operation, slot};

on_both!(
    writes_and_removals_survive_reopening,
    concurrent_changes_of_a_goal_lose_none,
    a_token_is_found_until_it_is_revoked,
    a_hundred_fleets_work_at_once,
);

async fn writes_and_removals_survive_reopening(site: Site) {
    let mut store = site.held().await;
    let mut state = nodes(450);
    let events = Vec::from_iter((0..450).map(event));
    store.commit(&state.take_changes().unwrap(), &events).await.unwrap();
    (1..449).for_each(|index| _ = state.nodes.remove(&slot(index)));
    state.nodes.update(&slot(0), |node| node.ready_at = Some(now()));
    store.commit(&state.take_changes().unwrap(), &[event(450)]).await.unwrap();

    let ledger = site.open().await;
    let snapshot = ledger.fleet("f").load().await.unwrap();
    assert!(snapshot.state.nodes.iter().eq(state.nodes.iter()));
    assert_eq!((snapshot.goal, snapshot.version), (Some(goal(Aim::Up)), 2));
    assert_eq!(ledger.events("f", 2).await.unwrap(), [event(449), event(450)]);
    assert_eq!(ledger.owner(), store.owner());
    assert_eq!(ledger.fleet("other").load().await.unwrap().goal, None);
}

/// Each of six processes adds one to a number in the goal, while the holder writes events too.
async fn concurrent_changes_of_a_goal_lose_none(site: Site) {
    let mut holder = site.held().await;
    let add_one = async |asker: i64| {
        let ledger = site.open().await;
        let request = Event { actor: Some(format!("asker {asker}")), ..event(asker) };
        loop {
            let mut stored = ledger.goal("f").await.unwrap().unwrap();
            stored.goal.until = Some(Timestamp(stored.goal.until.unwrap_or_default().0 + 1));
            let begun = ledger.swap_goal(operation(stored.version, &stored.goal, &request)).await;
            if begun.unwrap().is_some() {
                return;
            }
        }
    };
    tokio::join!(join_all((0..6).map(add_one)), async {
        for number in 0..20 {
            holder.commit(&[], &[event(number)]).await.unwrap();
        }
    });
    assert_eq!(holder.renew(now()).await.unwrap().unwrap().until, Some(Timestamp(6)));

    let ledger = site.open().await;
    assert_eq!(ledger.swap_goal(operation(0, &goal(Aim::Down), &event(0))).await.unwrap(), None);
    let events = ledger.events("f", 100).await.unwrap();
    assert_eq!(events.len(), 26);
    assert_eq!(events.iter().filter(|it| it.actor.is_some()).count(), 6);

    let new = crate::goal_of("new", Aim::Up);
    assert_eq!(ledger.swap_goal(operation(0, &new, &event(0))).await.unwrap(), Some(1));
}

async fn a_token_is_found_until_it_is_revoked(site: Site) {
    let ledger = site.open().await;
    let secret = ledger.create_token("ci", Role::ReadOnly, Timestamp(7)).await.unwrap().unwrap();
    let secret = secret.expose_secret();
    assert!(ledger.create_token("ci", Role::Admin, Timestamp(8)).await.unwrap().is_none());

    let expected = ApiToken { name: "ci".into(), role: Role::ReadOnly, created: Timestamp(7) };
    assert_eq!(ledger.find_token(secret).await.unwrap().as_ref(), Some(&expected));
    assert_eq!(ledger.tokens().await.unwrap(), [expected]);
    for wrong in ["", "ci", "' OR ''='", "\0", &secret[..secret.len() - 1]] {
        assert_eq!(ledger.find_token(wrong).await.unwrap(), None);
    }
    let stored = match &site.postgres {
        Some(server) => server.sql("SELECT * FROM tokens"),
        None => {
            let log = std::fs::read(site.file().with_extension("db-wal"));
            String::from_utf8_lossy(&log.unwrap()).into_owned()
        }
    };
    assert!(stored.contains("read-only") && !stored.contains(secret));

    assert!(ledger.revoke_token("ci").await.unwrap());
    assert!(!ledger.revoke_token("ci").await.unwrap());
    assert_eq!(ledger.find_token(secret).await.unwrap(), None);
}

async fn a_hundred_fleets_work_at_once(site: Site) {
    let ledger = site.open().await;
    ledger.skip_sync().await.unwrap();
    join_all((0..100).map(async |number| {
        let mut store = held(&ledger, &format!("f{number:02}")).await;
        store.commit(&nodes(number).take_changes().unwrap(), &[event(0)]).await.unwrap();
        assert_eq!(store.load().await.unwrap().state.nodes.len(), number as usize);
        store.release().await;
    }))
    .await;
    let fleets = ledger.overview(None).await.unwrap();
    assert!(fleets.iter().map(|it| it.name.clone()).eq((0..100).map(|n| format!("f{n:02}"))));
    assert!(fleets.iter().all(|it| it.goal_version == 1));
    if let Some(server) = &site.postgres {
        let ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'remuda'";
        assert!((1..=8).contains(&server.sql(ours).parse::<u32>().unwrap()));
    }
}
