//! `init` and `offers` for somebody who has defined no cloud.

use remuda_testkit::fake::vast::Vast;
use remuda_testkit::fake::verda::Verda;
use remuda_testkit::user::User;
use serde_json::json;

fn newcomer() -> User {
    User::new(env!("CARGO_BIN_EXE_remuda"))
}

#[test]
fn init_writes_the_clouds_that_it_finds_as_comments_that_can_be_switched_on() {
    let mut user = newcomer();
    user.write(".aws/config", "[default]\nregion = eu-west-2\n");
    user.set([("DIGITALOCEAN_TOKEN", "marker"), ("OS_CLOUD", "it's\n\u{2028}#: odd")]);
    let found = user.remuda("init --json").exits(0).json();
    assert_eq!(found["clouds"], json!(["ec2", "openstack", "digitalocean"]));
    let text = std::fs::read_to_string(user.path("remuda.yaml")).unwrap();
    assert!(
        text.contains("#   ec2: { kind: ec2, region: \"eu-west-2\" } # from ~/.aws/config\n"),
        "{text}"
    );
    assert!(!text.contains("marker") && !text.contains("aws:"), "{text}");
    user.remuda("check --offline").exits(0);

    let text = text.replace("# clouds:", "clouds:").replace("#   ec2", "  ec2");
    let text =
        text.replace("- { cloud: local }", "# ").replace("# - { cloud: ec2", "- { cloud: ec2");
    user.write("remuda.yaml", text.replace("# gpu:", "gpu:"));
    user.remuda("check --offline").exits(0);
}

#[test]
fn offers_says_how_to_sign_in_to_a_kind_whose_catalogue_is_private() {
    let user = newcomer();
    user.remuda("offers --gpu H100").says("sign in:").says("\n  azure-vm: run `az login`");
    user.remuda("offers --cloud digitalocean").exits(2).says("set DIGITALOCEAN_TOKEN");
}

#[test]
fn init_finds_gcloud_s_project_and_region() {
    let user = newcomer();
    user.remuda("offers --gpu H100").says("\n  gcp: run `gcloud init`");
    let settings =
        "[core]\naccount = a@example.com\nproject = my-project\n[compute]\nregion = us-east4\n";
    user.write(".config/gcloud/configurations/config_default", settings);
    assert_eq!(user.remuda("init --json").exits(0).json()["clouds"], json!(["gcp"]));
    let text = std::fs::read_to_string(user.path("remuda.yaml")).unwrap();
    let entry = r#"gcp: { kind: gcp, project: "my-project", region: "us-east4" }"#;
    assert!(text.contains(entry), "{text}");
}

#[test]
fn offers_shows_the_public_catalogues_with_no_account() {
    let (mut user, verda, vast) = (newcomer(), Verda::start(), Vast::start());
    user.set([("VERDA_BASE_URL", verda.url()), ("VAST_URL", vast.url())]);
    let ran = user.remuda("offers --gpu H100").exits(0).says("\n  lambda: ");
    for offer in ["1H100.80S.30V", "1x-H100_SXM"] {
        assert!(ran.stdout.contains(offer), "{}", ran.stdout);
    }
    assert!(!ran.stdout.contains("RTX") && !ran.stderr.contains("\n  vast: "), "{}", ran.stderr);
    let mut sent = verda.take_exchanges().into_iter().chain(vast.take_exchanges());
    assert!(sent.all(|it| it.request.header("authorization").is_none()));
}
