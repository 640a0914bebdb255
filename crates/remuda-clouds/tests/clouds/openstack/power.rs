//! Stopping and starting, from each state that a server can be in.

use remuda_core::driver::{ErrorKind, Power, Resource, Status};
use serde_json::{Value, json};

use super::site::{Site, answer, body};
use crate::by_hand::query;
use crate::canned::reply;

fn server(status: &str, task: Option<&str>) -> Value {
    json!({ "id": "s1", "status": status, "OS-EXT-STS:task_state": task })
}

async fn listed(server: Value) -> Resource {
    let site = Site::answering([answer(200, json!({ "servers": [server] }))]);
    site.driver.list("server", &query(&["s1"])).await.unwrap().remove(0)
}

#[tokio::test]
async fn a_servers_task_tells_that_it_is_stopping_or_starting() {
    for (status, task, expected) in [
        ("ACTIVE", "powering-off", Status::Stopping),
        ("ACTIVE", "shelving_image_uploading", Status::Stopping),
        ("ACTIVE", "image_snapshot", Status::Active),
        ("SHUTOFF", "powering-on", Status::Pending),
        ("SHUTOFF", "deleting", Status::Deleting),
        ("SHELVED_OFFLOADED", "spawning", Status::Pending),
    ] {
        assert_eq!(listed(server(status, Some(task))).await.status, expected, "{status} {task}");
    }
}

#[tokio::test]
async fn a_stopped_server_is_billed_while_it_holds_a_host_or_a_reservation() {
    let mut on_lease = server("SHELVED_OFFLOADED", None);
    on_lease["metadata"] = json!({ "remuda:reservation": "r1" });
    for (shown, is_billed) in [
        (server("SHUTOFF", None), true),
        (server("SUSPENDED", None), true),
        (server("SHELVED_OFFLOADED", None), false),
        (on_lease, true),
    ] {
        let server = listed(shown.clone()).await;
        let seen = (server.status, server.is_billed_stopped);
        assert_eq!(seen, (Status::Stopped, is_billed), "{shown}");
    }
}

#[tokio::test]
async fn each_state_gets_the_action_that_nova_takes_in_it() {
    for (power, status, task, expected) in [
        (Power::Off, "ACTIVE", None, Ok(Some("os-stop"))),
        (Power::Off, "ACTIVE", Some("powering-off"), Ok(None)),
        (Power::Off, "PAUSED", None, Ok(None)),
        (Power::Off, "SHUTOFF", Some("powering-on"), Err(ErrorKind::Busy)),
        (Power::On, "SHUTOFF", None, Ok(Some("os-start"))),
        (Power::On, "PAUSED", None, Ok(Some("unpause"))),
        (Power::On, "SUSPENDED", None, Ok(Some("resume"))),
        (Power::On, "SHELVED", None, Ok(Some("unshelve"))),
        (Power::On, "SHELVED_OFFLOADED", None, Ok(Some("unshelve"))),
        (Power::On, "SOFT_DELETED", None, Ok(Some("restore"))),
        (Power::On, "SHELVED_OFFLOADED", Some("unshelving"), Ok(None)),
        (Power::On, "ACTIVE", None, Ok(None)),
        (Power::On, "ACTIVE", Some("powering-off"), Err(ErrorKind::Busy)),
    ] {
        let now = answer(200, json!({ "server": server(status, task) }));
        let site = Site::answering([now, reply(202, &[], "")]);
        let outcome =
            site.driver.set_power(&Resource::new("s1", None, Status::Active), power).await;
        let sent = outcome.map(|()| site.calls().get(1).map(body)).map_err(|error| error.kind);
        let expected = expected.map(|action| action.map(|action| json!({ action: null })));
        assert_eq!(sent, expected, "{power:?} {status} {task:?}");
    }
}
