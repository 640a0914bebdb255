//! Single calls: what is sent, and how odd replies are read.

use std::sync::Arc;

use remuda_core::driver::{
    CloudError, Create, Device, Driver, ErrorKind, Inputs, Power, Resource, Status,
};
use remuda_core::market::Money;
use remuda_testkit::fake::verda::{ACCESS_TOKEN, CPU_TYPE, Verda};
use remuda_testkit::fake::{Reply, Request, Server};
use serde_json::{Value, json};

use super::{build, driver_at, start};
use crate::by_hand::{self, keeping, query};

const ID: &str = "00000000-0000-4000-8000-000000000001";

/// Makes a node's parts but its machine, and returns the request for that.
async fn prepared(cloud: &Verda, pool: Value, placement: Value) -> (Arc<dyn Driver>, Create) {
    let (driver, mut made) = (driver_at(cloud.url()), Inputs::new());
    let blueprint = build(&*driver, pool, placement).unwrap();
    for part in blueprint.parts.iter().filter(|part| part.name != "machine") {
        let request = by_hand::request(&blueprint, &part.name, &made);
        made.insert(part.name.clone(), driver.create(&request).await.unwrap().remove(0));
        cloud.account().finish_everything();
    }
    (driver, by_hand::request(&blueprint, "machine", &made))
}

/// The body of the create that a request leads to.
async fn ordered(cloud: &Verda, driver: &dyn Driver, request: &Create) -> Value {
    let id = driver.create(request).await.unwrap().remove(0).id;
    cloud.account().finish_everything();
    cloud.account().instances.get(id).unwrap().order.clone()
}

/// A cloud that signs anybody in, and otherwise answers as it is told to.
fn answering(mut answer: impl FnMut(&Request) -> Reply + Send + 'static) -> Server {
    Server::answering(move |request| match request.path.as_str() {
        "/v1/oauth2/token" => Reply::json(200, json!({ "access_token": ACCESS_TOKEN })),
        _ => answer(request),
    })
}

#[tokio::test]
async fn the_default_image_and_disk_suit_the_type() {
    for (name, image, size) in [
        ("1h100.80s.30v", "24.04.cuda13.0.docker", 100),
        ("1V100.6V", "24.04.cuda12.9-v100.docker", 100),
        (CPU_TYPE, "24.04.base", 50),
    ] {
        let cloud = start();
        let (driver, request) = prepared(&cloud, json!({}), json!({ "type": name })).await;
        let order = ordered(&cloud, &*driver, &request).await;
        assert_eq!((&order["image"], &order["os_volume"]["size"]), (&json!(image), &json!(size)));
    }
}

#[tokio::test]
async fn a_free_location_is_the_preferred_or_cheapest_one_with_stock_within_the_price() {
    let cloud = start();
    let (driver, mut request) = prepared(&cloud, json!({}), json!({})).await;
    assert_eq!(ordered(&cloud, &*driver, &request).await["location_code"], "FIN-01");
    request.preferred_zone = Some("FIN-03".to_owned());
    assert_eq!(ordered(&cloud, &*driver, &request).await["location_code"], "FIN-03");
    request.price = Money::from_dollars(2.5);
    assert_eq!(ordered(&cloud, &*driver, &request).await["location_code"], "FIN-01");
    cloud.account().sold_out = ["FIN-01".to_owned()].into();
    assert_eq!(driver.create(&request).await.unwrap_err().kind, ErrorKind::Capacity);
}

#[tokio::test]
async fn refusals_of_a_create_are_told_apart() {
    let cloud = start();
    let refusal = async |placement| {
        let (driver, request) = prepared(&cloud, json!({}), placement).await;
        driver.create(&request).await.unwrap_err()
    };
    let CloudError { kind, message, .. } = refusal(json!({ "image": "other" })).await;
    assert!(kind == ErrorKind::Invalid && message.contains("remove `image`"), "{message}");
    assert!(refusal(json!({ "type": "9X" })).await.message.contains("sells no 9X"));
    cloud.account().sold_out = ["*".to_owned()].into();
    assert_eq!(refusal(json!({ "zone": "FIN-01" })).await.kind, ErrorKind::Capacity);
    cloud.account().balance = 0.0;
    assert_eq!(refusal(json!({ "zone": "FIN-01" })).await.kind, ErrorKind::Balance);
}

#[tokio::test]
async fn only_an_id_is_a_result_and_only_verdas_own_503_is_no_stock() {
    let cloud = start();
    let placement = json!({ "zone": "FIN-01", "image": "any" });
    let (_, request) = prepared(&cloud, json!({}), placement).await;
    let no_stock = Reply::json(503, json!({ "code": "service_unavailable", "message": "None" }));
    for (path, reply, expected) in [
        ("/v1/instances", Reply::text(202, format!("\"{ID}\"\n")), Ok(ID)),
        ("/v1/instances", Reply::text(200, "<html>hush</html>"), Err(ErrorKind::Unknown)),
        ("/v1/instances", Reply::text(503, "<html>hush</html>"), Err(ErrorKind::Unknown)),
        ("/v1/instances", no_stock.clone(), Err(ErrorKind::Capacity)),
        (
            "/v1/instances",
            Reply::json(503, json!({ "message": "No upstream" })),
            Err(ErrorKind::Unknown),
        ),
        ("/v1/scripts", no_stock, Err(ErrorKind::Unknown)),
    ] {
        let server = answering(move |request| match request.method.as_str() {
            "GET" => Reply::json(200, json!([])),
            _ if request.path == path => reply.clone(),
            _ => Reply::text(201, ID),
        });
        let made = driver_at(server.url()).create(&request).await;
        assert!(!format!("{made:?}").contains("hush"));
        assert_eq!(made.as_ref().map(|it| &*it[0].id).map_err(|it| it.kind), expected);
    }
}

#[tokio::test]
async fn a_refusal_of_the_script_does_not_quote_it() {
    let cloud = start();
    let (_, request) =
        prepared(&cloud, json!({}), json!({ "zone": "FIN-01", "image": "any" })).await;
    let server = answering(|request| match request.json()["script"].as_str() {
        Some(script) => Reply::json(400, json!({ "message": format!("Bad: {script}") })),
        None => Reply::json(200, json!([])),
    });
    let error = driver_at(server.url()).create(&request).await.unwrap_err();
    assert_eq!(error.message, "Bad: [hidden] (400)");
}

#[tokio::test]
async fn only_what_verda_calls_gone_is_gone() {
    let shown = |status: Value| Reply::json(200, json!({ "id": ID, "status": status, "ip": null }));
    let refusal =
        |status, code, words| Reply::json(status, json!({ "code": code, "message": words }));
    for (kind, reply, expected) in [
        ("instance", shown(json!("hibernating")), Ok(Some(Status::Pending))),
        ("instance", shown(json!(null)), Ok(Some(Status::Pending))),
        ("instance", shown(json!("running")), Ok(Some(Status::Pending))),
        ("instance", shown(json!("discontinued")), Ok(Some(Status::Gone))),
        ("instance", shown(json!("notfound")), Ok(None)),
        ("instance", refusal(400, "invalid_request", "Invalid instance id"), Ok(None)),
        ("instance", refusal(400, "invalid_request", "Something else"), Err(ErrorKind::Invalid)),
        ("instance", Reply::text(404, "<html></html>"), Err(ErrorKind::Invalid)),
        ("instance", Reply::text(200, "<html></html>"), Err(ErrorKind::Unknown)),
        ("volume", shown(json!("exported")), Ok(Some(Status::Pending))),
        ("volume", shown(json!("deleted")), Ok(Some(Status::Gone))),
        ("script", refusal(404, "not_found", "No"), Ok(None)),
        ("script", Reply::json(200, json!([])), Ok(None)),
        ("ssh-key", Reply::json(200, json!([{ "id": ID }])), Ok(Some(Status::Active))),
        ("ssh-key", Reply::json(200, json!(null)), Err(ErrorKind::Unknown)),
    ] {
        let sent = reply.clone();
        let server = answering(move |request| match request.path.ends_with(ID) {
            true => sent.clone(),
            false => Reply::json(200, json!([])),
        });
        let listed = driver_at(server.url()).list(kind, &query(&[ID])).await;
        let status = listed.map(|mut all| all.pop().map(|it| it.status)).map_err(|it| it.kind);
        assert_eq!(status, expected, "{kind}: {reply:?}");
    }
}

#[tokio::test]
async fn other_peoples_volumes_cannot_fail_a_listing_of_instances() {
    let server = answering(|request| match request.path.as_str() {
        "/v1/instances" => Reply::json(200, json!([{ "id": ID, "volume_ids": ["theirs"] }])),
        _ => Reply::json(403, json!({ "code": "forbidden_action", "message": "No" })),
    });
    assert_eq!(driver_at(server.url()).list("instance", &query(&[])).await.unwrap(), []);
}

#[tokio::test]
async fn a_catalogue_that_comes_in_pages_is_read_whole() {
    let server = answering(|request| match request.path.as_str() {
        "/v1/instance-types" => {
            let name = format!("type-{}", request.param("page").unwrap_or("1"));
            Reply::json(200, json!([{ "instance_type": name }])).header("x-total-count", 2)
        }
        _ => Reply::json(200, json!([])),
    });
    let offers = driver_at(server.url()).market().unwrap().catalogue().await.unwrap().offers;
    let on_demand = offers.iter().filter(|it| !it.spot).map(|it| &*it.name);
    assert_eq!(Vec::from_iter(on_demand), ["type-1", "type-2"]);
}

#[tokio::test]
async fn a_refusal_inside_a_207_is_an_error() {
    let cloud = start();
    let (driver, request) = prepared(&cloud, json!({}), json!({})).await;
    cloud.account().outcome = "provisioning";
    let made = driver.create(&request).await.unwrap();
    cloud.account().finish_everything();
    assert_eq!(driver.delete("instance", &made).await.unwrap_err().kind, ErrorKind::Busy);
    assert_eq!(driver.set_power(&made[0], Power::Off).await.unwrap_err().kind, ErrorKind::Busy);
    assert_eq!(cloud.take_exchanges().last().unwrap().reply.status, 207);
}

#[tokio::test]
async fn a_delete_takes_the_os_volume_for_good_unless_that_is_not_ours() {
    for is_ours in [true, false] {
        let cloud = start();
        let pool = json!({ "volumes": [{ "name": "data", "size": 1 }] });
        let (driver, request) = prepared(&cloud, pool, json!({})).await;
        let made = driver.create(&request).await.unwrap();
        cloud.account().finish_everything();
        let all = cloud.account().volumes.ids();
        if !is_ours {
            cloud.account().volumes.update(&all[1], |os| os.name = "my own".to_owned());
        }
        driver.delete("instance", &made).await.unwrap();
        let mut account = cloud.account();
        account.finish_everything();
        assert_eq!(account.volumes.ids(), all[..if is_ours { 1 } else { 2 }]);
        assert!(account.volumes.all().all(|it| it.state() == "detached"));
    }
}

#[tokio::test]
async fn a_volumes_device_is_the_one_that_verda_reports() {
    let cloud = start();
    let pool = json!({ "volumes": [{ "name": "a", "size": 1 }, { "name": "b", "size": 2 }] });
    let (driver, request) = prepared(&cloud, pool, json!({})).await;
    ordered(&cloud, &*driver, &request).await;
    let listed = driver.list("volume", &query(&[])).await.unwrap();
    let devices =
        Vec::from_iter(listed.into_iter().map(|it| (it.size.unwrap(), it.device.unwrap())));
    let at = |name| Device::Paths(vec![format!("/dev/{name}")]);
    assert_eq!(devices, [(1, at("vdc")), (2, at("vdb")), (100, at("vda"))]);
}

#[tokio::test]
async fn keep_comes_and_goes_however_verda_removes_a_tag() {
    for by_id in [false, true] {
        let cloud = start();
        cloud.account().untags_by_id = by_id;
        let pool = json!({ "volumes": [{ "name": "data", "size": 1 }] });
        let (driver, request) = prepared(&cloud, pool, json!({})).await;
        let volume: &Resource = &request.inputs["volume-data"];
        for keep in [true, true, false, false] {
            let now = driver.update("volume", volume, &keeping(keep)).await.unwrap();
            assert_eq!(now.mark.unwrap().keep, keep);
        }
    }
}
