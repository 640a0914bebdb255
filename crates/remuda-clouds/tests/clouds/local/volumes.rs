use std::collections::BTreeMap;
use std::slice;

use remuda_core::Token;
use remuda_core::driver::{Changes, ErrorKind, Host, Probe};
use remuda_core::spec::Ready;
use serde_json::json;

use super::fixture::Fixture;

fn attribute(name: &str, value: &str) -> BTreeMap<String, String> {
    [(name.to_owned(), value.to_owned())].into()
}

#[tokio::test]
async fn a_volume_is_added_grown_and_kept_on_a_running_node() {
    let fixture = Fixture::new();
    let setup = r#"echo "volumes: $(ls volumes)""#;
    let node = fixture.boot(json!({ "setup": setup })).await;
    let pool = json!({ "setup": setup, "volumes": [{ "name": "data", "size": 2 }] });
    let volume = fixture.request(pool.clone(), 0).await.inputs["volume-data"].clone();
    assert_eq!((volume.size, &volume.attached_to), (Some(2), &None));

    let node = fixture
        .driver
        .update("node", &node, &attribute("volume:data", &volume.id).into())
        .await
        .unwrap();
    assert_eq!(node.attribute("volume:data"), Some(&*volume.id));
    assert_eq!(fixture.update(&node, pool).await, Probe::Passed);
    assert_eq!(fixture.logs(&node).await, "volumes: \nvolumes: data\n");

    for (size, keep, shown) in [("5", true, 5), ("3", false, 5)] {
        let wanted = Changes { keep: Some(keep), ..attribute("size", size).into() };
        let mut asked = volume.clone();
        asked.mark.as_mut().unwrap().keep = keep;
        let changed = fixture.driver.update("volume", &asked, &wanted).await.unwrap();
        assert_eq!((&changed.id, &changed.mark), (&volume.id, &asked.mark));
        assert_eq!((changed.size, changed.attached_to.as_ref()), (Some(shown), Some(&node.id)));
        assert!(changed.device.is_some());
        assert_eq!(fixture.list("volume").await, slice::from_ref(&changed));
    }
}

#[tokio::test]
async fn a_replacement_runs_nothing_until_it_has_its_predecessors_kept_volume() {
    let fixture = Fixture::new();
    let pool = json!({
        "volumes": [{ "name": "data", "size": 1, "keep": true }],
        "files": [{ "path": "volumes/data/note", "content": "visit\n" }],
        "setup": "cd volumes/data; cat note >>visits; rm note; cat visits",
    });
    let mut request = fixture.request(pool, 0).await;
    assert_eq!(request.part.dependencies, [""; 0]);
    let old = fixture.create(&request).await;
    assert_eq!(fixture.verdict(&old, &Ready::Booted).await, Probe::Passed);

    request.mark.token = Token::from_bits(99);
    let new = fixture.create(&request).await;
    assert!(new.attribute("volume:data").is_none() && new.private_ip != old.private_ip);
    assert!(matches!(
        fixture.access().probe(&Host::of(&new), &Ready::Booted).await,
        Probe::NotYet(_)
    ));

    let attach = attribute("volume:data", &request.inputs["volume-data"].id);
    assert_eq!(fixture.delete_once("node", &old).await, Err(ErrorKind::Busy));
    assert_eq!(
        fixture.driver.update("node", &new, &attach.clone().into()).await.unwrap_err().kind,
        ErrorKind::Busy
    );
    fixture.delete("node", &old).await;
    fixture.driver.update("node", &new, &attach.clone().into()).await.unwrap();
    assert_eq!(fixture.verdict(&new, &Ready::Booted).await, Probe::Passed);
    assert_eq!(fixture.logs(&new).await, "visit\nvisit\n");
}
