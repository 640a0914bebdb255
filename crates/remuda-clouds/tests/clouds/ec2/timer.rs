//! The fleet's time limit on an instance.

use remuda_core::Timestamp;
use remuda_core::driver::{BlueprintRequest, Changes, Create, EndChange, ErrorKind, Resource};
use remuda_core::spec::Boot;
use remuda_core::spec::Pool;
use remuda_testkit::moto::{AMI, Moto};
use remuda_testkit::user_data;
use serde_json::{Value, json};

use super::calls::{instances, launch, tags};
use super::fake::{Fake, failure, success};
use super::{build, open, query, request, typed, wanted};
use crate::by_hand::changes;

/// 2030-01-01T00:00:00Z.
const END: Timestamp = Timestamp(1_893_456_000_000);

fn ending(mut create: Create, expires: Option<Timestamp>) -> Create {
    create.mark.expires = expires;
    create
}

#[tokio::test]
async fn an_instance_shows_an_end_only_if_it_was_launched_with_one() {
    let stopping = json!({ "extra": { "InstanceInitiatedShutdownBehavior": "stop" } });
    let deaf = json!({ "extra": { "MetadataOptions.HttpEndpoint": "disabled" } });
    let slashed = json!({ "labels": { "a.b/team": "x" } });
    let none = || json!({});
    for (pool, placement, expires, has_timer, shutdown, tags) in [
        (none(), none(), None, true, None, None),
        (slashed.clone(), none(), None, false, None, None),
        (none(), none(), Some(END), true, None, Some("enabled")),
        (none(), json!({ "spot": true }), Some(END), true, Some("terminate"), Some("enabled")),
        (slashed, none(), Some(END), true, None, None),
        (none(), stopping, Some(END), true, Some("stop"), Some("enabled")),
        (none(), deaf, Some(END), false, None, None),
    ] {
        let fake = Fake::answering([success("RunInstances", &instances("i-1", "pending", ""))]);
        let made = fake.driver.create(&ending(launch(&fake, pool, placement), expires)).await;
        let call = fake.calls().pop().unwrap();
        let sent = |name: &str| call.get(name).map(String::as_str);
        assert_eq!(sent("InstanceInitiatedShutdownBehavior"), shutdown);
        assert_eq!(sent("MetadataOptions.InstanceMetadataTags"), tags.or(Some("disabled")));
        let text = user_data::decoded(&call["UserData"]);
        let end = expires.unwrap_or(Resource::NEVER).to_jiff().as_second();
        assert_eq!(text.contains(&end.to_string()), has_timer);
        assert_eq!(call.values().any(|key| key == "remuda:timer"), has_timer);
        assert_eq!(made.unwrap()[0].ends_at, expires.filter(|_| has_timer));
    }
}

#[tokio::test]
async fn the_end_of_the_total_goes_only_to_a_timer_that_can_be_moved() {
    let sooner = Timestamp(END.0 - 3_600_000);
    let hidden = json!({ "extra": { "MetadataOptions.InstanceMetadataTags": "disabled" } });
    for (pool, placement, end) in [
        (json!({}), json!({}), sooner),
        (json!({ "labels": { "a.b/team": "x" } }), json!({}), END),
        (json!({}), hidden, END),
    ] {
        let fake = Fake::answering([success("RunInstances", &instances("i-1", "pending", ""))]);
        let mut create = ending(launch(&fake, pool, placement), Some(END));
        create.end = Some(sooner);
        assert_eq!(fake.driver.create(&create).await.unwrap()[0].ends_at, Some(end));
        let call = fake.calls().pop().unwrap();
        assert!(call.values().any(|value| *value == end.to_jiff().to_string()));
        assert!(user_data::decoded(&call["UserData"]).contains(&(end.0 / 1000).to_string()));
    }
}

#[tokio::test]
async fn an_instance_that_an_earlier_timer_would_terminate_is_set_to_stop() {
    let fake = Fake::answering([
        failure(403, "UnauthorizedOperation", ""),
        success("ModifyInstanceAttribute", ""),
        success("CreateTags", ""),
    ]);
    let differing = |placement, instance: &Resource| {
        let mut attributes = wanted(&launch(&fake, json!({}), placement).part, &Default::default());
        attributes.retain(|name, value| instance.attribute(name) != Some(value));
        attributes
    };
    let earlier = tags(&[("remuda:timer", "true")]);
    let instance = Fake::instance("running", &earlier).await;
    let attributes = differing(json!({}), &instance);
    fake.driver.update("instance", &instance, &changes(&attributes)).await.unwrap_err();
    let mended = fake.driver.update("instance", &instance, &changes(&attributes)).await.unwrap();
    let [_refused, modify, tag] = &fake.calls()[..] else { panic!("{:?}", fake.actions()) };
    assert_eq!(modify["Value"], "stop");

    let tagged = tags(&[(&tag["Tag.1.Key"], &tag["Tag.1.Value"])]);
    let no_ebs = format!("{earlier}<rootDeviceType>instance-store</rootDeviceType>");
    let terminating = json!({ "extra": { "InstanceInitiatedShutdownBehavior": "terminate" } });
    for (placement, instance) in [
        (json!({}), mended),
        (json!({}), Fake::instance("running", &tagged).await),
        (json!({}), Fake::instance("running", &no_ebs).await),
        (json!({ "spot": true }), instance.clone()),
        (terminating, instance),
    ] {
        assert_eq!(differing(placement, &instance), [].into(), "{instance:?}");
    }
}

#[test]
fn the_size_check_counts_the_timer() {
    let driver = open(json!({}), Default::default()).unwrap();
    let pool: Pool = typed(json!({ "from": [{ "cloud": "aws", "type": "g5.xlarge" }] }));
    let noise = (0..4000_u64).map(|n| format!("{:x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    let setup = Some(noise.collect::<String>());
    let size = |has_ttl| {
        let boot = &Boot { setup: setup.clone(), has_ttl, ..Boot::default() };
        let request = BlueprintRequest::new("demo", "gpu", &pool, 0, boot);
        let message = driver.blueprint(&request).unwrap_err().message;
        message.split(' ').find_map(|word| word.parse::<usize>().ok()).unwrap()
    };
    assert!(size(true) > size(false) + 300);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn the_end_moves_with_the_tag_unless_a_label_hides_that() {
    let moto = Moto::start();
    let driver = open(json!({ "endpoint": moto.url() }), moto.environment()).unwrap();
    let group = moto.call("DescribeSecurityGroups", &[]);
    let groups = [group.text("securityGroupInfo/item/groupId")];
    let placement = json!({ "image": AMI, "key_name": "mine", "security_groups": groups });
    let listed = async |id: &str| {
        let all = driver.list("instance", &query(&[])).await.unwrap();
        all.into_iter().find(|instance| instance.id == id).unwrap()
    };
    let launch = async |labels: Value| {
        let blueprint = build(&*driver, json!({ "labels": labels }), placement.clone()).unwrap();
        let create = ending(request(&blueprint, "machine", &Default::default()), Some(END));
        listed(&driver.create(&create).await.unwrap()[0].id).await
    };
    let later = Changes::from(EndChange::MoveTo(Timestamp(END.0 + 3_599_500)));

    let movable = launch(json!({ "team": "a/b c" })).await;
    assert_eq!(movable.ends_at, Some(END));
    let moved = driver.update("instance", &movable, &later).await.unwrap();
    assert_eq!(moved.ends_at, Some(Timestamp(END.0 + 3_600_000)));
    assert_eq!(listed(&movable.id).await, moved);
    let raw = moto
        .call("DescribeTags", &[("Filter.1.Name", "resource-id"), ("Filter.1.Value.1", &moved.id)]);
    assert!(raw.texts("tagSet/item/value").contains(&"2030-01-01T01:00:00Z"));
    let refused = driver
        .update("instance", &moved, &changes(&[("label:a b".to_owned(), "x".to_owned())].into()))
        .await;
    assert!(refused.unwrap_err().message.starts_with("EC2 refuses the label `a b`"));

    let fixed = launch(json!({ "a.b/team": "x" })).await;
    let error = driver.update("instance", &fixed, &later).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Invalid);
    assert!(error.message.contains("because of the name `a.b/team`"), "{error}");
    assert_eq!(listed(&fixed.id).await.ends_at, Some(END));

    moto.call("DeleteTags", &[("ResourceId.1", &fixed.id), ("Tag.1.Key", "remuda:timer")]);
    assert_eq!(listed(&fixed.id).await.ends_at, None, "`expires` alone is no timer");
}
