//! Moves and backups.

use remuda_core::Timestamp;
use remuda_core::state::Aim;
use remuda_core::store::{Store, StoreError};
use remuda_ledger::{Ledger, Role, move_ledger};
use remuda_testkit::postgres::PASSWORD;
use secrecy::{ExposeSecret, SecretString};

use crate::keys::{pin, pinned, private_key};
use crate::outages::{behind_relay, until_caught};
use crate::{Site, event, goal, goal_of, nodes, now, operation};

on_both!(
    a_move_takes_everything_and_retires_the_source,
    a_move_waits_for_live_holders_and_deposes_frozen_ones,
    nothing_is_copied_over_a_ledger_in_use,
    a_backup_made_during_writes_is_whole,
);

/// What a ledger was filled with.
struct Filling {
    ledger: Ledger,
    key: String,
    token: SecretString,
}

impl Filling {
    async fn of(site: &Site) -> Self {
        let (ledger, mut store) = (site.open().await, site.held().await);
        store.public_key().await.unwrap();
        pin(&store, "m", "its key");
        let events = Vec::from_iter((0..450).map(event));
        store.commit(&nodes(450).take_changes().unwrap(), &events).await.unwrap();
        store.release().await;
        drop(ledger.begin_run("f").await.unwrap());
        site.let_deaths_show().await;
        let token = ledger.create_token("ci", Role::Admin, Timestamp(7)).await.unwrap().unwrap();
        Self { ledger, key: private_key(&store), token }
    }

    async fn assert_is_in(&self, site: &Site) {
        let ledger = site.open().await;
        assert_eq!(ledger.owner(), self.ledger.owner());
        let mut store = ledger.fleet("f");
        assert!(store.try_lock(now()).await.unwrap());
        let snapshot = store.load().await.unwrap();
        assert_eq!((snapshot.goal, snapshot.version), (Some(goal(Aim::Up)), 1));
        assert!(snapshot.state.nodes.iter().eq(nodes(450).nodes.iter()));
        assert!(ledger.events("f", 999).await.unwrap().into_iter().eq((0..450).map(event)));
        assert!(ledger.find_token(self.token.expose_secret()).await.unwrap().is_some());
        assert_eq!(ledger.abandoned_runs().await.unwrap(), ["f"]);
        assert_eq!(
            (private_key(&store), pinned(&store, "m")),
            (self.key.clone(), Some("its key".into()))
        );
        store.release().await;
    }
}

async fn refused_move(from: &Site, to: &Site) -> String {
    move_ledger(from.location(), to.location()).await.unwrap_err().to_string()
}

async fn a_move_takes_everything_and_retires_the_source(site: Site) {
    let (first, last) = (Site::sqlite(), Site::sqlite());
    let filling = Filling::of(&first).await;
    for (from, to) in [(&first, &site), (&site, &last)] {
        let (open_at_source, open_at_target) = (from.open().await, to.open().await);
        for _also_when_repeated in 0..2 {
            assert_eq!(move_ledger(from.location(), to.location()).await.unwrap().fleets, 1);
        }
        filling.assert_is_in(to).await;

        let refusal = from.refusal().await;
        assert!(refusal.contains("it was moved to") && !refusal.contains(PASSWORD), "{refusal}");
        assert!(refused_move(from, &Site::sqlite()).await.contains("it was moved to"));
        for stale in [open_at_source, open_at_target] {
            stale.fleet("f").try_lock(now()).await.unwrap_err();
            stale.fleet("f").swap_goal(&goal(Aim::Down)).await.unwrap_err();
            stale.swap_goal(operation(0, &goal_of("new", Aim::Up), &event(0))).await.unwrap_err();
            stale.revoke_token("ci").await.unwrap_err();
        }
    }
}

async fn a_move_waits_for_live_holders_and_deposes_frozen_ones(site: Site) {
    let (mut holder, to) = (site.held().await, Site::sqlite());
    assert!(refused_move(&site, &to).await.contains("is working on fleet `f`"));
    holder.commit(&[], &[event(0)]).await.unwrap();

    site.let_holds_expire().await;
    move_ledger(site.location(), to.location()).await.unwrap();
    assert!(matches!(holder.commit(&[], &[event(1)]).await, Err(StoreError::LockLost)));
}

async fn nothing_is_copied_over_a_ledger_in_use(site: Site) {
    let other = Site::sqlite();
    let (ours, theirs) = (Filling::of(&site).await, Filling::of(&other).await);
    assert!(refused_move(&other, &site).await.contains("already holds a ledger"));
    assert!(refused_move(&site, &site).await.contains("the same ledger"));
    assert!(refused_move(&Site::sqlite(), &site).await.contains("there is none to move"));
    theirs.ledger.back_up(site.location()).await.unwrap_err();
    ours.assert_is_in(&site).await;
    theirs.assert_is_in(&other).await;
}

async fn a_backup_made_during_writes_is_whole(site: Site) {
    let (filling, copy) = (Filling::of(&site).await, Site::sqlite());
    let mut writer = crate::held(&site.open().await, "busy").await;
    let writing = async {
        for index in 1.. {
            let changes = nodes(index).take_changes().unwrap();
            writer.commit(&changes, &[event(0)]).await.unwrap();
        }
    };
    tokio::select! {
        () = writing => unreachable!(),
        copied = filling.ledger.back_up(copy.location()) => assert_eq!(copied.unwrap().fleets, 2),
    }
    filling.assert_is_in(&copy).await;
    filling.assert_is_in(&site).await;

    let copy = copy.open().await;
    let snapshot = copy.fleet("busy").load().await.unwrap();
    let events = copy.events("busy", u32::MAX).await.unwrap();
    assert_eq!([snapshot.state.nodes.len(), events.len()], [snapshot.version as usize; 2]);
}

/// The move is dropped while PostgreSQL has yet to get one of its statements, and then gets it.
#[tokio::test]
#[ignore = "needs labs/postgres"]
async fn a_move_stopped_at_any_stage_leaves_at_most_one_live_ledger_and_can_be_finished() {
    for (into_postgres, statement, live_after) in [
        (true, "INSERT INTO nodes", [true, false]),
        (true, "COMMIT", [true, false]),
        (true, "SET standing = 'live'", [false, false]),
        (false, "UPDATE ledger SET owner", [true, false]),
        (false, "COMMIT", [false, false]),
    ] {
        let (file, database) = (Site::sqlite(), Site::postgres());
        let (relay, relayed) = behind_relay(&database);
        let ((from, source), (to, target)) = match into_postgres {
            true => ((&file, file.location()), (&database, relayed)),
            false => ((&database, relayed), (&file, file.location())),
        };
        let filling = Filling::of(from).await;
        relay.hold(statement);
        tokio::select! {
            ended = move_ledger(source, target) => panic!("{statement} was not held up: {ended:?}"),
            () = until_caught(&relay) => {}
        }
        relay.release();
        // Returns once the transaction that was cut off has ended.
        database.sql("SELECT pg_advisory_xact_lock(hashtext('remuda public'))").await;

        for (site, expected) in [from, to].into_iter().zip(live_after) {
            let is_live =
                Ledger::open_or_empty(site.location()).await.is_ok_and(|it| it.is_stored());
            assert_eq!(is_live, expected, "{statement}, into PostgreSQL: {into_postgres}");
        }
        move_ledger(from.location(), to.location()).await.unwrap();
        filling.assert_is_in(to).await;
        assert!(from.refusal().await.contains("it was moved to"));
    }
}
