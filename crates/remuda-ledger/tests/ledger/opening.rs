//! First use, and what is refused.

use std::fs;
use std::path::Path;

use futures_util::future::join_all;
use remuda_core::store::Store;
use remuda_ledger::Ledger;
use remuda_testkit::postgres::{PASSWORD, STATE_KEY};

use crate::{Site, nodes};

on_both!(
    simultaneous_first_uses_agree_on_the_owner,
    looking_creates_nothing,
    a_newer_ledger_is_refused_untouched,
    format_1_is_raised_so_that_its_release_refuses_it,
    a_foreign_database_is_refused_untouched,
);

/// The file's bytes, or the tables and the last transaction that wrote.
fn content(site: &Site) -> Vec<u8> {
    let summary = "SELECT string_agg(relname || xmin, ' ' ORDER BY relname), \
                   pg_snapshot_xmax(pg_current_snapshot()) \
                   FROM pg_class WHERE relnamespace = 'public'::regnamespace";
    match &site.postgres {
        Some(server) => server.sql(summary).into_bytes(),
        None => fs::read(site.file()).unwrap_or_default(),
    }
}

async fn refusal_without_change(site: &Site) -> String {
    let before = content(site);
    let message = site.refusal().await;
    assert!(content(site) == before, "it was changed");
    message
}

async fn simultaneous_first_uses_agree_on_the_owner(site: Site) {
    let owners = join_all((0..5).map(async |_| site.open().await.owner())).await;
    assert_eq!(owners, [owners[0]; 5]);
}

async fn looking_creates_nothing(site: Site) {
    let before = content(&site);
    let ledger = Ledger::open_or_empty(site.location()).await.unwrap();
    assert!(ledger.fleet_names().await.unwrap().is_empty() && !ledger.is_stored());
    assert_eq!(content(&site), before);
    assert_eq!(fs::read_dir(site.directory.path()).unwrap().count(), 0);
}

async fn a_newer_ledger_is_refused_untouched(site: Site) {
    let open = site.open().await;
    site.sql("UPDATE ledger SET format = 99").await;
    assert!(refusal_without_change(&site).await.contains("newer release (format 99"));
    assert!(open.ping().await.unwrap_err().to_string().contains("newer release"));
}

/// That release would delete a node that has been stopped.
async fn format_1_is_raised_so_that_its_release_refuses_it(site: Site) {
    let owner = site.open().await.owner();
    site.sql("DROP TABLE keepers; DROP TABLE queues; DROP TABLE jobs; DROP TABLE files").await;
    site.sql("UPDATE ledger SET format = 1").await;
    assert_eq!(site.open().await.owner(), owner);
    site.sql("UPDATE ledger SET format = format * 100").await;
    assert!(site.refusal().await.contains("(format 400; this one reads up to 4)"));
}

async fn a_foreign_database_is_refused_untouched(site: Site) {
    site.sql("CREATE TABLE ledger (account TEXT)").await;
    assert!(refusal_without_change(&site).await.contains("another program's"));
}

#[tokio::test]
async fn a_damaged_file_is_refused_untouched() {
    let site = Site::sqlite();
    let mut store = site.held().await;
    store.commit(&nodes(2000).take_changes().unwrap(), &[]).await.unwrap();
    store.release().await;
    let whole = fs::read(site.file()).unwrap();

    let mut scribbled = whole.clone();
    scribbled[whole.len() / 2..][..8192].fill(0xff);
    for bytes in [&b"fleet: training\n"[..], &whole[..whole.len() / 2], &scribbled] {
        let site = Site::sqlite();
        fs::create_dir(site.file().parent().unwrap()).unwrap();
        fs::write(site.file(), bytes).unwrap();
        let message = refusal_without_change(&site).await;
        assert!(message.contains("it is damaged"), "{message}");
    }
}

#[tokio::test]
#[ignore = "needs labs/postgres"]
async fn a_mistake_in_the_url_is_named_without_the_password_and_is_no_outage() {
    let site = Site::postgres();
    let url = site.server().url();
    for (mistaken, cause) in [
        (url.replace(PASSWORD, &format!("{PASSWORD}2")), "password authentication failed"),
        (format!("{url}2"), "database \"remuda2\" does not exist"),
        (format!("{url}?sslmode=require"), "does not support TLS"),
        (format!("{url}?sslmode=perhaps"), "perhaps"),
    ] {
        let location = site.locate(Path::new(&mistaken), "here", STATE_KEY);
        let error = Ledger::open(location).await.err().unwrap();
        let text = format!("{error} {error:?}");
        assert!(
            text.contains(cause) && !text.contains(PASSWORD) && !error.is_unavailable(),
            "{text}"
        );
    }
}
