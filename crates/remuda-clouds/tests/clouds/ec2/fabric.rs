//! EFA against canned replies: who can have it, and what a launch with it sends.

use remuda_core::driver::{
    Blueprint, BlueprintRequest, CloudError, Concern, Create, ErrorKind, FabricRequest, Resource,
    Status,
};
use remuda_core::market::Fabric;
use remuda_core::spec::{Boot, Pool, PublicIp};
use remuda_testkit::moto::AMI;
use serde_json::{Value, json};

use super::account::{account, denied, set};
use super::calls::{instances, page, tags};
use super::fake::{Fake, Params, failure};
use super::{merged, query, request, typed};
use crate::by_hand::mark;
use crate::canned::reply;

async fn look_up(
    fake: &Fake,
    placement: Value,
    nodes: u32,
    public_ip: PublicIp,
) -> Result<Option<Fabric>, CloudError> {
    let placement = typed(merged(json!({ "cloud": "aws" }), placement));
    fake.driver.fabrics().unwrap().fabric(&FabricRequest { placement, nodes, public_ip }).await
}

/// The blueprint of a placement with whatever fabric its type has.
pub async fn with_fabric(fake: &Fake, pool: Value, placement: Value) -> Blueprint {
    let fabric = look_up(fake, placement.clone(), 2, PublicIp::None).await.unwrap();
    let placement = merged(json!({ "cloud": "aws", "image": AMI }), placement);
    let pool: &Pool = &typed(merged(json!({ "from": [placement] }), pool));
    let boot = &Boot::default();
    let request =
        BlueprintRequest { fabric, ..BlueprintRequest::new("demo", "gpu", pool, 0, boot) };
    fake.driver.blueprint(&request).unwrap()
}

/// A launch whose inputs have their parts' names as ids.
pub fn launch_of(blueprint: &Blueprint) -> Create {
    let needs = &blueprint.part("machine").unwrap().dependencies;
    let made = needs.iter().map(|it| (it.clone(), Resource::new(it, None, Status::Active)));
    request(blueprint, "machine", &made.collect())
}

/// Each interface as `CARD.DEVICE TYPE`.
fn layout(call: &Params) -> Vec<String> {
    let interface = |n: u32| {
        let field = |name| call.get(&format!("NetworkInterface.{n}.{name}"));
        Some(format!(
            "{}.{} {}",
            field("NetworkCardIndex")?,
            field("DeviceIndex")?,
            field("InterfaceType")?
        ))
    };
    (1..).map_while(interface).collect()
}

#[tokio::test]
async fn each_family_gets_the_interfaces_of_aws_guide() {
    let with = |first: &[&str], cards: Vec<u32>| -> Vec<String> {
        let others = cards.into_iter().map(|card| format!("{card}.0 efa-only"));
        first.iter().map(ToString::to_string).chain(others).collect()
    };
    let (plain, both) = (["0.0 interface"], ["0.0 interface", "0.1 efa-only"]);
    for (name, shown, cards, expected) in [
        ("p5.48xlarge", "EFA 3200 Gbps", 32, with(&both, (1..32).collect())),
        ("p4d.24xlarge", "EFA 400 Gbps", 4, with(&both, vec![1, 2, 3])),
        ("p6-b300.48xlarge", "EFA 6400 Gbps", 16, with(&plain, (1..=16).collect())),
        ("p6e-gb200.36xlarge", "EFA 1600 Gbps", 4, with(&plain, vec![1, 5, 9, 13])),
        ("hpc6id.32xlarge", "EFA 200 Gbps", 2, with(&["0.0 efa"], vec![1])),
        ("p5.4xlarge", "EFA 100 Gbps", 1, with(&["0.0 efa"], vec![])),
    ] {
        let fake = account(|_, _| None);
        let blueprint = with_fabric(&fake, json!({}), json!({ "type": name })).await;
        let made = fake.driver.create(&launch_of(&blueprint)).await.unwrap();
        let fabric = made[0].fabric.unwrap();
        assert_eq!((&*fabric.to_string(), fabric.cards), (shown, cards));
        assert_eq!(
            blueprint.part("machine").unwrap().description.as_ref().unwrap().fabric,
            Some(fabric)
        );
        let call = fake.calls().pop().unwrap();
        assert_eq!(layout(&call), expected, "{name}");
        assert_eq!(call["Placement.GroupName"], format!("fabric-cluster-{name}"));
        assert_eq!(call.contains_key("NetworkInterface.1.AssociatePublicIpAddress"), cards == 1);
        assert_eq!(blueprint.part("address").is_some(), cards > 1, "{name}");
        assert_eq!(call["NetworkInterface.1.SecurityGroupId.3"], "fabric");
        for number in 2..=expected.len() {
            let field = |name| &*call[&format!("NetworkInterface.{number}.{name}")];
            let fields = ["SecurityGroupId.1", "SubnetId", "DeleteOnTermination"].map(field);
            assert_eq!(fields, ["fabric", "subnet-a", "true"]);
        }
    }
}

#[tokio::test]
async fn a_node_without_a_public_address_gets_none_for_its_cards() {
    let fake = account(|_, _| None);
    let blueprint =
        with_fabric(&fake, json!({ "public_ip": "none" }), json!({ "type": "p4d.24xlarge" })).await;
    fake.driver.create(&launch_of(&blueprint)).await.unwrap();
    assert_eq!(fake.calls().pop().unwrap()["NetworkInterface.1.AssociatePublicIpAddress"], "false");
    assert!(blueprint.part("address").is_none());
}

#[tokio::test]
async fn a_type_without_efa_costs_at_most_its_description() {
    for (name, calls) in [("t3.micro", 0), ("G5.xlarge", 0), ("g5.4xlarge", 1)] {
        let fake = account(|_, _| None);
        assert_eq!(look_up(&fake, json!({ "type": name }), 2, PublicIp::Auto).await, Ok(None));
        assert_eq!(fake.calls().len(), calls, "{name}");
    }
}

#[tokio::test]
async fn a_fabric_that_cannot_be_had_says_what_would_mend_that() {
    let p5 = || json!({ "type": "p5.48xlarge" });
    for lacking in ["DescribePlacementGroups", "CreatePlacementGroup", "DeletePlacementGroup"] {
        let fake = account(move |action, _| (action == lacking).then(denied));
        let error = look_up(&fake, p5(), 2, PublicIp::Auto).await.unwrap_err();
        assert!(error.message.contains(&format!("Not for you; allow ec2:{lacking}")), "{error}");
        let changes =
            |call: &Params| !call["Action"].starts_with("Describe") && !call.contains_key("DryRun");
        assert!(!fake.calls().iter().any(changes));
    }

    let theirs = "<item><allocationId>eipalloc-1</allocationId></item>";
    let fake = account(move |action, _| {
        (action == "DescribeAddresses").then(|| set(action, "addressesSet", theirs))
    });
    let error = look_up(&fake, p5(), 5, PublicIp::Auto).await.unwrap_err();
    assert!(
        error.message.contains("room for 4 of 5") && error.message.contains("L-0263D0A3"),
        "{error}"
    );
    for (placement, nodes, public_ip) in [
        (p5(), 4, PublicIp::Auto),
        (p5(), 9, PublicIp::None),
        (json!({ "type": "p5.4xlarge" }), 9, PublicIp::Auto),
    ] {
        assert!(look_up(&fake, placement, nodes, public_ip).await.unwrap().is_some());
    }

    for name in [
        "Placement.GroupName",
        "NetworkInterface.2.DeviceIndex",
        "NetworkInterface.1.InterfaceType",
    ] {
        let by_hand = merged(p5(), json!({ "extra": { name: "1" } }));
        assert!(
            look_up(&fake, by_hand, 2, PublicIp::Auto).await.unwrap_err().message.contains(name)
        );
    }
}

#[tokio::test]
async fn only_what_the_fabric_causes_is_blamed_on_it() {
    for (code, words, kind, concern) in [
        (
            "InvalidParameterValue",
            "EFA is not supported",
            ErrorKind::Invalid,
            Some(Concern::Fabric),
        ),
        ("UnauthorizedOperation", "on placement-group/x", ErrorKind::Denied, Some(Concern::Fabric)),
        ("NetworkInterfaceLimitExceeded", "", ErrorKind::Quota, Some(Concern::Fabric)),
        ("InvalidPlacementGroup.Unknown", "", ErrorKind::Busy, None),
        ("InsufficientInstanceCapacity", "in the placement group", ErrorKind::Capacity, None),
        ("InvalidParameterValue", "no default", ErrorKind::Invalid, None),
        ("VcpuLimitExceeded", "", ErrorKind::Quota, None),
    ] {
        let fake =
            account(move |action, _| (action == "RunInstances").then(|| failure(400, code, words)));
        let blueprint = with_fabric(&fake, json!({}), json!({ "type": "p4d.24xlarge" })).await;
        let error = fake.driver.create(&launch_of(&blueprint)).await.unwrap_err();
        assert_eq!((error.kind, error.concern), (kind, concern), "{error}");
    }
}

#[tokio::test]
async fn zones_are_tried_in_turn_only_while_they_surely_lack_capacity() {
    for (code, preferred, zones) in [
        ("InsufficientInstanceCapacity", None, &["us-east-1a", "us-east-1b"][..]),
        ("InsufficientInstanceCapacity", Some("us-east-1b"), &["us-east-1b", "us-east-1a"]),
        ("InternalError", None, &["us-east-1a"]),
    ] {
        let fake =
            account(move |action, _| (action == "RunInstances").then(|| failure(500, code, "")));
        let blueprint = with_fabric(&fake, json!({}), json!({ "type": "p4d.24xlarge" })).await;
        let create = Create { preferred_zone: preferred.map(Into::into), ..launch_of(&blueprint) };
        fake.driver.create(&create).await.unwrap_err();
        let tried =
            fake.calls().into_iter().filter_map(|mut it| it.remove("Placement.AvailabilityZone"));
        assert_eq!(tried.collect::<Vec<_>>(), zones);
    }
}

#[tokio::test]
async fn a_launch_joins_its_placement_group_but_not_its_own_earlier_result() {
    let earlier = mark("machine", 0).to_tags();
    let earlier = tags(&Vec::from_iter(earlier.iter().map(|(k, v)| (&**k, &**v))));
    let member = format!(
        "{earlier}<placement><availabilityZone>us-east-1b</availabilityZone>
         <groupName>fabric-cluster-p5.4xlarge</groupName></placement>"
    );
    let fake = account(move |action, _| {
        (action == "DescribeInstances").then(|| page(&instances("i-0", "stopped", &member), ""))
    });
    let create = launch_of(&with_fabric(&fake, json!({}), json!({ "type": "p5.4xlarge" })).await);
    let create = Create { preferred_zone: Some("us-east-1a".into()), ..create };
    fake.driver.create(&create).await.unwrap();
    assert_eq!(fake.calls().pop().unwrap()["Placement.AvailabilityZone"], "us-east-1b");
    let repeat = Create { mark: mark("machine", 0), ..create };
    assert_eq!(fake.driver.create(&repeat).await.unwrap_err().kind, ErrorKind::Exists);
}

#[tokio::test]
async fn placement_groups_that_cannot_be_listed_are_neither_forgotten_nor_in_the_way() {
    let list = async |answer: String, groups: &str, expected: &[&str]| {
        let groups = groups.to_owned();
        let fake = account(move |action, _| match action {
            "DescribePlacementGroups" => Some(answer.clone()),
            _ => Some(set(action, "securityGroupInfo", &groups)),
        });
        let listed = fake.driver.list("placement-group", &query(expected)).await;
        listed.map(|all| Vec::from_iter(all.into_iter().map(|it| it.id))).map_err(|it| it.kind)
    };
    let of_fabric = mark("fabric", 1).to_tags();
    let of_fabric = tags(&Vec::from_iter(of_fabric.iter().map(|(k, v)| (&**k, &**v))));
    let of_fabric = format!("<item><groupId>sg-1</groupId>{of_fabric}</item>");
    let broken = || reply(500, &[], "<html>not implemented</html>");
    assert_eq!(list(denied(), "", &[]).await, Ok(vec![]));
    assert_eq!(list(denied(), "", &["known"]).await, Ok(vec!["known".to_owned()]));
    assert_eq!(list(broken(), "", &[]).await, Ok(vec![]));
    assert_eq!(list(broken(), &of_fabric, &[]).await, Err(ErrorKind::Unknown));
    assert_eq!(list(broken(), "", &["known"]).await, Err(ErrorKind::Unknown));
}
