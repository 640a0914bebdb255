//! What `check` warns of, and the step that each refusal names.

use remuda_core::driver::{BlueprintRequest, Concern, ErrorKind};
use remuda_core::spec::Pool;
use serde_json::{Value, json};

use super::account::{account, denied, set};
use super::calls::launch;
use super::fake::{Fake, failure};
use super::{build, typed};
use crate::canned::reply;

async fn review(fake: &Fake, pool: Value, placement: Value) -> Vec<String> {
    let warnings = fake.driver.review(&build(&*fake.driver, pool, placement).unwrap()).await;
    for call in fake.calls().iter().filter(|call| call.contains_key("Action")) {
        assert!(call["Action"].starts_with("Describe") || call["DryRun"] == "true", "{call:?}");
    }
    warnings
}

#[track_caller]
fn assert_only(warnings: &[String], words: &[&str]) {
    assert!(matches!(warnings, [only] if words.iter().all(|it| only.contains(it))), "{warnings:?}");
}

#[tokio::test]
async fn a_launch_is_tried_dry_with_its_tags() {
    let fake = account(|_, _| None);
    assert_eq!(review(&fake, json!({ "labels": { "team": "ml" } }), json!({})).await, [""; 0]);
    let tried = fake.calls().into_iter().find(|call| call.contains_key("InstanceType")).unwrap();
    assert!(tried["Action"] == "RunInstances" && tried.values().any(|value| value == "ml"));

    let fake = account(|action, _| (action == "RunInstances").then(denied));
    assert_only(
        &review(&fake, json!({}), json!({})).await,
        &["g5.xlarge", "allow ec2:RunInstances"],
    );
}

#[tokio::test]
async fn a_cloud_that_ignores_dry_runs_is_sent_no_launch() {
    let fake = account(|action, _| {
        (action == "DescribeInstances").then(|| set(action, "reservationSet", ""))
    });
    assert_eq!(review(&fake, json!({}), json!({})).await, [""; 0]);
    assert!(fake.calls().iter().all(|call| !call.contains_key("InstanceType")));
}

#[tokio::test]
async fn the_quota_is_held_against_the_whole_pool() {
    let fake = account(|_, _| None);
    assert_eq!(review(&fake, json!({ "count": 16 }), json!({})).await, [""; 0]);
    let warnings = review(&fake, json!({ "count": 17 }), json!({})).await;
    assert_only(&warnings, &["need 68 vCPUs, and the quota is 64", "L-DB2E81BA"]);
    let warnings = review(&fake, json!({}), json!({ "type": "p5.48xlarge", "spot": true })).await;
    assert_only(&warnings, &["spot P instances", "L-C4BD4855"]);

    let unreadable = || reply(400, &[], r#"{"__type": "AccessDeniedException"}"#);
    let fake = account(move |action, _| (action == "GetServiceQuota").then(unreadable));
    assert_only(&review(&fake, json!({}), json!({})).await, &["a new account's GPU quota is 0"]);
    assert_eq!(review(&fake, json!({}), json!({ "type": "t3.micro" })).await, [""; 0]);
}

#[tokio::test]
async fn a_placement_without_a_type_is_reviewed_by_what_its_pool_needs() {
    let none = || reply(200, &[], r#"{"Quota": {"Value": 0.0}}"#);
    let fake = account(move |action, _| (action == "GetServiceQuota").then(none));
    for (mut pool, words) in [
        (json!({ "gpu": "H100" }), ["p5.4xlarge", "0, as in a new account", "L-417A185B"]),
        (json!({ "cpus": 2 }), ["t3.micro", "standard", "L-1216C47A"]),
    ] {
        pool["from"] = json!([{ "cloud": "aws" }]);
        let pool: &Pool = &typed(pool);
        let boot = &Default::default();
        let written = BlueprintRequest::new("demo", "gpu", pool, 0, boot);
        let placement = &written.examples(&*fake.driver)[0];
        let example = BlueprintRequest { placement, ..written };
        assert_only(&fake.driver.review(&fake.driver.blueprint(&example).unwrap()).await, &words);
    }
}

#[tokio::test]
async fn a_network_that_will_not_do_is_warned_of_unless_a_subnet_is_named() {
    let (private, subnet) = (|| json!({ "public_ip": "none" }), || json!({ "subnet": "subnet-1" }));
    let fake = account(|_, _| None);
    assert_only(&review(&fake, private(), json!({})).await, &["cannot reach the internet"]);
    assert_eq!(review(&fake, private(), subnet()).await, [""; 0]);
    let fake =
        account(|action, _| (action == "DescribeSubnets").then(|| set(action, "subnetSet", "")));
    assert_only(&review(&fake, json!({}), json!({})).await, &["aws ec2 create-default-vpc"]);
    assert_eq!(review(&fake, json!({}), subnet()).await, [""; 0]);
}

#[tokio::test]
async fn a_refusal_says_what_it_concerns_and_what_would_mend_it() {
    use ErrorKind::{Denied, Invalid, Quota};
    let (spot, of_type) = (Some(Concern::Spot), Some(Concern::Type));
    let cases = [
        (
            "AuthFailure.ServiceLinkedRoleCreationNotPermitted",
            "",
            Denied,
            spot,
            "create-service-linked-role",
        ),
        (
            "InvalidParameterValue",
            "Invalid value 'x' for InstanceType.",
            Invalid,
            of_type,
            "remuda offers",
        ),
        ("InvalidParameterCombination", "not eligible for Free Tier.", Invalid, None, "paid plan"),
        ("VPCIdNotSpecified", "No default VPC for this user", Invalid, None, "set `subnet`"),
        ("VcpuLimitExceeded", "", Quota, None, "L-3819A6DF"),
        ("MaxSpotInstanceCountExceeded", "", Quota, None, "spot G and VT instances"),
        ("VolumeLimitExceeded", "", Quota, None, "EBS storage quota"),
        ("UnauthorizedOperation", "", Denied, None, "allow ec2:RunInstances"),
        ("UnauthorizedOperation", "to perform: iam:PassRole", Denied, None, "allow iam:PassRole"),
        ("AuthFailure", "", Denied, None, "get-caller-identity"),
        ("InvalidAMIID.NotFound", "", Invalid, None, "set `image`"),
        ("InvalidKeyPair.NotFound", "", Invalid, None, "set `key_name`"),
        ("SomethingNew", "Who knows", Invalid, None, "SomethingNew: Who knows"),
    ];
    let fake = Fake::answering(cases.map(|(code, words, ..)| failure(400, code, words)));
    let create = launch(&fake, json!({}), json!({ "spot": true, "key_name": "mine" }));
    for (_, _, kind, concern, step) in cases {
        let error = fake.driver.create(&create).await.unwrap_err();
        assert!(
            (error.kind, error.concern) == (kind, concern) && error.message.contains(step),
            "{error:?}"
        );
    }
    let fake = account(|_, _| None);
    let error = fake
        .driver
        .create(&launch(&fake, json!({}), json!({ "type": "p9.large" })))
        .await
        .unwrap_err();
    assert_eq!((error.kind, error.concern), (Invalid, of_type));
}
