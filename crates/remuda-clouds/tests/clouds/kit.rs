//! The driver kit's API keys, and its lists with a counting header or a cursor.

use std::sync::atomic::{AtomicUsize, Ordering};

use remuda_driver_kit::prelude::*;
use remuda_testkit::fake::{Reply, Request, Server};
use tempfile::TempDir;

use crate::by_hand::ShiftingPages;

const KEY: ApiKey = ApiKey {
    variable: "NIMBUS_KEY",
    files: |it| ["first", "second"].iter().filter_map(|name| Some(it.home()?.join(name))).collect(),
    in_text: |text| text.lines().find_map(|line| Some(line.strip_prefix("key=")?.to_owned())),
    sign_in: "run `nimbus login`",
};

static COUNTED: Service = Service {
    paging: Paging::Counted { page: "page", size: ("size", "2"), total: "x-total" },
    ..Service::new("nimbus", "Nimbus")
};
static CURSOR: Service = Service {
    paging: Paging::Cursor { cursor: "after", size: Some(("size", "2")), next: "/meta/next" },
    omits_empty_lists: true,
    ..Service::new("nimbus", "Nimbus")
};

fn home_with(files: &[(&str, &str)], key: &str) -> (TempDir, Environment) {
    let home = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(home.path().join(name), text).unwrap());
    let variables = [("HOME", home.path().to_str().unwrap()), ("OWN", "own"), ("NIMBUS_KEY", key)];
    let environment = variables.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    (home, environment)
}

/// The header that a call has, or why there is none.
async fn sent(own: Option<Secret>, environment: &Environment) -> Result<String> {
    let server =
        Server::answering(|request| Reply::json(200, json!(request.header("authorization"))));
    let base = endpoint(server.url()).unwrap();
    let api = Rest::new(&COUNTED, environment, move |environment| {
        Ok(Session { base: base.clone(), credential: KEY.credential(own.as_ref(), environment)? })
    });
    api.field(&api.get(&["me"], &[]).await?, "")
}

#[tokio::test]
async fn an_api_key_is_the_clouds_own_then_the_variables_then_the_first_files() {
    let files = [("first", "\u{feff}key=one\r\n"), ("second", "key=two")];
    let (_home, environment) = home_with(&files, "set\n");
    assert_eq!(sent(Some(Secret::Env("OWN".into())), &environment).await.unwrap(), "Bearer own");
    assert_eq!(sent(None, &environment).await.unwrap(), "Bearer set");
    assert_eq!(KEY.find(&environment), Some(Found::at("NIMBUS_KEY")));
    assert!(KEY.choices(&environment).is_empty());
    for (files, name, header) in
        [(&files[..], "first", "Bearer one"), (&files[1..], "second", "Bearer two")]
    {
        let (home, environment) = home_with(files, "");
        assert_eq!(sent(None, &environment).await.unwrap(), header);
        assert_eq!(KEY.find(&environment), Some(Found::at(home.path().join(name).display())));
        assert_eq!(KEY.choices(&environment).get("NIMBUS_KEY"), Some(""));
    }
}

#[tokio::test]
async fn a_source_without_a_usable_key_is_named_and_no_other_is_tried() {
    let second = ("second", "key=two");
    for (files, key, own, words) in [
        (&[][..], "", None, "there is no API key; run `nimbus login`"),
        (&[("first", "token=hush"), second], "", None, "first has no API key; run `nimbus login`"),
        (&[second], "hush hush", None, "NIMBUS_KEY does not hold an API token"),
        (&[second], "set", Some(Secret::Env("UNSET".into())), "UNSET"),
    ] {
        let (_home, environment) = home_with(files, key);
        let error = sent(own, &environment).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Denied);
        assert!(error.message.contains(words) && !error.message.contains("hush"), "{error}");
        assert_eq!(KEY.find(&environment).is_some(), !key.is_empty());
    }
}

/// The ids of a listing, whether it is a snapshot, and the query of each request.
async fn listed(
    service: &'static Service,
    key: &str,
    answer: impl FnMut(&Request) -> Reply + Send + 'static,
) -> Result<(String, bool, Vec<String>)> {
    let server = Server::answering(answer);
    let base = endpoint(server.url()).unwrap();
    let api = Rest::new(service, &Environment::from_iter([("HOME", "/nonexistent")]), move |_| {
        Ok(Session { base: base.clone(), credential: Credential::none() })
    });
    let listing = api.listing(&["items"], &[&[]], key, "id").await?;
    let query =
        |it: &Request| it.query.iter().map(|(key, value)| format!("{key}={value};")).collect();
    let ids = listing.items.into_iter().map(|(id, _)| id).collect();
    Ok((ids, listing.is_snapshot, server.requests().iter().map(query).collect()))
}

fn items(ids: impl IntoIterator<Item = u64>) -> Value {
    ids.into_iter().map(|id| json!({ "id": id })).collect()
}

fn page_of(request: &Request) -> usize {
    request.param("page").unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_counted_list_is_read_to_its_total_and_one_without_a_total_is_whole() {
    let paged = |request: &Request| {
        let page = (1..=5).skip(2 * (page_of(request) - 1)).take(2);
        Reply::json(200, items(page)).header("X-Total", 5)
    };
    let (ids, is_snapshot, queries) = listed(&COUNTED, "", paged).await.unwrap();
    assert_eq!((&*ids, is_snapshot), ("12345", false));
    assert_eq!(queries, [1, 2, 3, 2, 1].map(|page| format!("size=2;page={page};")));

    let (ids, is_snapshot, queries) =
        listed(&COUNTED, "", |_| Reply::json(200, items(1..=3))).await.unwrap();
    assert_eq!((&*ids, is_snapshot, queries.len()), ("123", true, 1));
}

#[tokio::test]
async fn counted_pages_that_shift_hide_nothing_and_a_broken_one_fails_the_list() {
    let pages = ShiftingPages::default();
    let shifting = move |request: &Request| {
        let page = pages.read(2 * (page_of(request) - 1));
        Reply::json(200, items(page)).header("x-total", ShiftingPages::TOTAL)
    };
    let (ids, ..) = listed(&COUNTED, "", shifting).await.unwrap();
    assert!("2345".chars().all(|id| ids.matches(id).count() == 1), "{ids}");

    for body in ["<html></html>", "null", "{}", "[{}]"] {
        let broken = move |request: &Request| match page_of(request) {
            1 => Reply::json(200, items([1, 2])).header("x-total", 3),
            _ => Reply::text(200, body).header("x-total", 3),
        };
        assert_eq!(listed(&COUNTED, "", broken).await.unwrap_err().kind, ErrorKind::Unknown);
    }
}

#[tokio::test]
async fn a_cursor_is_followed_once_past_an_empty_page_and_stays_text() {
    const ODD: &str = "a&b=c +/#";
    let paged = |request: &Request| {
        Reply::json(
            200,
            match request.param("after") {
                None => json!({ "items": items([1, 2]), "meta": { "next": ODD } }),
                Some(ODD) => json!({ "meta": { "next": "last" } }),
                _ => json!({ "items": items([3]), "meta": { "next": "" } }),
            },
        )
    };
    let (ids, is_snapshot, queries) = listed(&CURSOR, "items", paged).await.unwrap();
    assert_eq!((&*ids, is_snapshot), ("123", false));
    assert_eq!(queries, ["size=2;", &format!("size=2;after={ODD};"), "size=2;after=last;"]);
}

#[tokio::test]
async fn a_cursor_that_repeats_or_leads_to_a_broken_page_fails_the_list() {
    let first = json!({ "items": items([1]), "meta": { "next": "x" } }).to_string();
    for second in [&first, "<html></html>", r#"{"items": 1}"#, r#"{"meta": {"next": 7}}"#] {
        let (bodies, reads) = ([first.clone(), second.to_owned()], AtomicUsize::new(0));
        let answer =
            move |_: &Request| Reply::text(200, &bodies[reads.fetch_add(1, Ordering::Relaxed)]);
        assert_eq!(listed(&CURSOR, "items", answer).await.unwrap_err().kind, ErrorKind::Unknown);
    }
}
