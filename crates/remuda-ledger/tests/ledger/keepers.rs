//! The rows of the processes that enforce limits.

use remuda_ledger::KeeperKind::{Background, Command, Watch};
use remuda_ledger::{KeeperKind, Ledger};

use crate::Site;

on_both!(
    a_background_keeper_takes_the_place_of_its_fleets_last_and_of_no_other,
    a_keeper_that_dies_stays_on_record_with_its_complaint,
);

async fn listed(ledger: &Ledger) -> Vec<(String, KeeperKind, bool)> {
    let keepers = ledger.keepers().await.unwrap().into_iter();
    keepers.map(|it| (it.fleet.unwrap_or_default(), it.kind, it.is_running)).collect()
}

async fn a_background_keeper_takes_the_place_of_its_fleets_last_and_of_no_other(site: Site) {
    let ledger = site.open().await;
    let register = async |kind, fleet| ledger.register_keeper(kind, fleet).await.unwrap();
    let first = register(Background, Some("f")).await;
    let others = [
        register(Background, None).await,
        register(Background, Some("g")).await,
        register(Watch, Some("f")).await,
        register(Background, Some("f")).await,
    ];
    assert!(first.is_deregistered().await.unwrap());
    for other in &others {
        assert!(!other.is_deregistered().await.unwrap());
    }
}

async fn a_keeper_that_dies_stays_on_record_with_its_complaint(site: Site) {
    let ledger = site.open().await;
    let keeper = ledger.register_keeper(Background, Some("f")).await.unwrap();
    let command = ledger.register_keeper(Command, Some("g")).await.unwrap();
    keeper.set_complaint("it's\0 'expired'").await.unwrap();
    assert_eq!(listed(&ledger).await, [("f".into(), Background, true)]);

    drop((keeper, command));
    site.sql("UPDATE keepers SET renewed = 0").await;
    assert_eq!(
        listed(&ledger).await,
        [("f".into(), Background, false), ("g".into(), Command, false)]
    );
    assert_eq!(ledger.keepers().await.unwrap()[0].complaint.as_deref(), Some("it's 'expired'"));
    let _next = ledger.register_keeper(Watch, Some("f")).await.unwrap();
    assert_eq!(listed(&ledger).await[0], ("f".into(), Watch, true));
}
