use std::collections::BTreeMap;
use std::slice;

use remuda_core::Token;
use remuda_core::driver::{Changes, ErrorKind, Host, Probe};
use remuda_core::spec::Ready;
use serde_json::json;

use super::bench::Bench;

fn attribute(name: &str, value: &str) -> BTreeMap<String, String> {
    [(name.to_owned(), value.to_owned())].into()
}

#[tokio::test]
async fn a_volume_is_added_grown_and_kept_on_a_running_node() {
    let bench = Bench::new();
    let setup = r#"echo "volumes: $(ls volumes)""#;
    let node = bench.boot(json!({ "setup": setup })).await;
    let pool = json!({ "setup": setup, "volumes": [{ "name": "data", "size": 2 }] });
    let volume = bench.request(pool.clone(), 0).await.inputs["volume-data"].clone();
    assert_eq!((volume.size, &volume.attached_to), (Some(2), &None));

    let node = bench
        .driver
        .update("node", &node, &attribute("volume:data", &volume.id).into())
        .await
        .unwrap();
    assert_eq!(node.attribute("volume:data"), Some(&*volume.id));
    assert_eq!(bench.update(&node, pool).await, Probe::Passed);
    assert_eq!(bench.logs(&node).await, "volumes: \nvolumes: data\n");

    for (size, keep, shown) in [("5", true, 5), ("3", false, 5)] {
        let wanted = Changes { keep: Some(keep), ..attribute("size", size).into() };
        let mut asked = volume.clone();
        asked.mark.as_mut().unwrap().keep = keep;
        let changed = bench.driver.update("volume", &asked, &wanted).await.unwrap();
        assert_eq!((&changed.id, &changed.mark), (&volume.id, &asked.mark));
        assert_eq!((changed.size, changed.attached_to.as_ref()), (Some(shown), Some(&node.id)));
        assert!(changed.device.is_some());
        assert_eq!(bench.list("volume").await, slice::from_ref(&changed));
    }
}

#[tokio::test]
async fn a_replacement_runs_nothing_until_it_has_its_predecessors_kept_volume() {
    let bench = Bench::new();
    let pool = json!({
        "volumes": [{ "name": "data", "size": 1, "keep": true }],
        "files": [{ "path": "volumes/data/note", "content": "visit\n" }],
        "setup": "cd volumes/data; cat note >>visits; rm note; cat visits",
    });
    let mut request = bench.request(pool, 0).await;
    assert_eq!(request.part.dependencies, [""; 0]);
    let old = bench.create(&request).await;
    assert_eq!(bench.verdict(&old, &Ready::Booted).await, Probe::Passed);

    request.mark.token = Token::from_bits(99);
    let new = bench.create(&request).await;
    assert!(new.attribute("volume:data").is_none() && new.private_ip != old.private_ip);
    assert!(matches!(
        bench.access().probe(&Host::of(&new), &Ready::Booted).await,
        Probe::NotYet(_)
    ));

    let attach = attribute("volume:data", &request.inputs["volume-data"].id);
    assert_eq!(bench.delete_once("node", &old).await, Err(ErrorKind::Busy));
    assert_eq!(
        bench.driver.update("node", &new, &attach.clone().into()).await.unwrap_err().kind,
        ErrorKind::Busy
    );
    bench.delete("node", &old).await;
    bench.driver.update("node", &new, &attach.clone().into()).await.unwrap();
    assert_eq!(bench.verdict(&new, &Ready::Booted).await, Probe::Passed);
    assert_eq!(bench.logs(&new).await, "visit\nvisit\n");
}
