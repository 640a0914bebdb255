//! Limits on moto: the instances' timers, and a pool that no longer compiles.

use remuda_testkit::moto::{AMI, Moto};
use remuda_testkit::user::User;
use serde_json::Value;

use super::user;

/// One node at a dollar an hour, with these keys in the fleet and in the pool.
fn file(limits: &str, pool: &str) -> String {
    format!(
        "fleet: demo
{limits}
clouds: {{ aws: {{ kind: ec2, settle: 1s, price: 1 }} }}
pools: {{ gpu: {{ ready: running, from: [{{ cloud: aws, type: g5.12xlarge, image: {AMI} }}], {pool} }} }}
"
    )
}

fn user_of(moto: &Moto, file: &str) -> User {
    let mut user = user(file);
    user.set(moto.environment().vars().chain([("AWS_ENDPOINT_URL", moto.url())]));
    user
}

/// The end that the instance reads, if it can read its tags.
fn timer(moto: &Moto) -> Option<jiff::Timestamp> {
    let reply = moto.call("DescribeInstances", &[]);
    let instance = reply.all("reservationSet/item/instancesSet/item")[0];
    let tags = instance.all("tagSet/item");
    let end = tags.iter().find(|tag| tag.text("key") == "remuda:expires")?.text("value");
    (instance.text("metadataOptions/instanceMetadataTags") == "enabled")
        .then(|| end.parse().unwrap())
}

fn time(value: &Value) -> Option<jiff::Timestamp> {
    value.as_str().map(|text| text.parse().unwrap())
}

#[test]
#[ignore = "needs the moto lab"]
fn the_timer_of_a_node_that_exists_follows_the_ttl_and_the_total() {
    let moto = Moto::start();
    let user = user_of(&moto, &file("", ""));
    let up = |limits| {
        user.write("remuda.yaml", file(limits, ""));
        user.remuda("up --yes").exits(0);
        user.remuda("status --json").json()
    };
    let status = up("");
    assert_eq!((timer(&moto), time(&status["nodes"][0]["ends_at"])), (None, None));
    assert_eq!(status["nodes"][0]["gpus"]["count"], 4);
    let mut end = None;
    for ttl in ["ttl: 5h", "ttl: 2h"] {
        let status = up(ttl);
        end = time(&status["expires_at"]);
        assert_eq!([timer(&moto), time(&status["nodes"][0]["ends_at"])], [end; 2]);
    }
    let status = up("budget: { total: 3 }");
    let later = timer(&moto).unwrap().as_second() - end.unwrap().as_second();
    assert!((3600..3900).contains(&later), "{later}");
    assert_eq!(time(&status["nodes"][0]["ends_at"]), timer(&moto));

    assert_eq!(up("")["nodes"][0]["ends_at"], Value::Null);
    assert!(timer(&moto) > "2999-01-01T00:00:00Z".parse().ok());
    assert_eq!(moto.inventory()["instance"].len(), 1);
    user.remuda("down --yes").exits(0);
}

#[test]
#[ignore = "needs the moto lab"]
fn a_secret_file_that_has_grown_too_big_refuses_up_and_no_other_command() {
    const CAUSE: &str = "the user data comes to";
    let moto = Moto::start();
    let user = user_of(&moto, &file("ttl: 2h", "env: { TOKEN: { file: token } }"));
    user.write("token", "small");
    user.remuda("up --yes").exits(0);
    let before = (moto.inventory(), timer(&moto));
    let noise = (0..4000_u64).map(|n| format!("{:x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    user.write("token", noise.collect::<String>());

    user.remuda("up --yes").exits(2).says(CAUSE);
    assert_eq!(user.states(), ["gpu-0 ready"]);
    user.remuda("scale gpu 1 --yes").exits(2).says(CAUSE);
    user.remuda("reap --yes").exits(1).says(CAUSE);
    user.remuda("extend --by 1h --yes").exits(0);
    assert!(moto.inventory() == before.0 && timer(&moto) > before.1);
    user.remuda("stop --yes").exits(0);
    assert_eq!(user.states(), ["gpu-0 stopped"]);
    user.remuda("down --yes").exits(0);
    assert!(moto.inventory().is_empty());
}
