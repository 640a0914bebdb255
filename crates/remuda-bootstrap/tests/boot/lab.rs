//! What cloud-init's schema, shellcheck and PyYAML make of our user data.

use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use remuda_bootstrap::{AZURE_NOTICE, Device, EC2_END, EC2_NOTICE, GCP_END, GCP_NOTICE, Key};
use remuda_core::Timestamp;
use serde_json::{Value, json};

use crate::{Launch, full, join};

/// Has a judge of `labs/user-data` read `text`, and returns what it prints.
fn judge(name: &str, text: &str) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut lab = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../labs/user-data"));
    let output = lab.arg(name).arg(file.path()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout).into_owned();
    match output.status.success() {
        true => Ok(said),
        false => Err(said + &String::from_utf8_lossy(&output.stderr)),
    }
}

fn pyyaml(documents: &[String]) -> Vec<Value> {
    serde_json::from_str(&judge("pyyaml", &json!(documents).to_string()).unwrap()).unwrap()
}

fn variants() -> Vec<Launch> {
    let theirs = "#cloud-config\nruncmd: [date]\nssh_pwauth: no\nusers: [{ name: ann }]\n";
    let ebs = Device::Named(&remuda_bootstrap::EBS, "/dev/sdf".into());
    let timed = || Launch { end: Some(Timestamp(1 << 41)), ..Launch::of(json!({})) };
    vec![
        Launch::of(json!({ "gpu_driver": "none" })),
        timed().on(|m| m.moved_end = Some(EC2_END)),
        timed().on(|m| (m.moved_end, m.notice) = (Some(GCP_END), Some(GCP_NOTICE))),
        Launch::of(json!({ "cloud_init": { "text": "#!/bin/sh\ndate\n" } })),
        Launch::of(json!({ "cloud_init": { "text": theirs } })).on(|m| m.key = Key::ForDefaultUser),
        Launch::of(full("gpustack")).on(|m| _ = m.devices.insert("data".into(), ebs)),
        Launch::of(json!({ "container": { "image": "a" } })).on(|m| m.notice = Some(EC2_NOTICE)),
        Launch::of(json!({})).on(|m| m.notice = Some(AZURE_NOTICE)),
        Launch::of(json!({ "cloud_init": { "text": "users: { ann: { uid: 7 }, bob: true }" } })),
        crate::fabric::with_fabric(remuda_core::market::FabricKind::Efa, json!({})),
        crate::firewall::with_firewall(),
        crate::scratch::with_scratch(json!({})),
        Launch::of(full("k3s")).on(|m| m.key = Key::ForUser("root".into())),
        Launch::of(full("kubeadm")).on(|m| m.key = Key::ForUser("bob".into())),
    ]
}

#[test]
#[ignore = "needs labs/user-data"]
fn every_variant_passes_cloud_inits_schema() {
    let wrong = judge("schema", "#cloud-config\nwrite_files: [{ content: 1 }]\n");
    assert!(wrong.as_ref().is_err_and(|said| said.contains("write_files.0")), "{wrong:?}");
    let mut documents: Vec<_> = variants().iter().map(Launch::text).collect();
    let parts = Launch::of(json!({ "cloud_init": { "text": "#include\n" } })).text();
    documents
        .push(parts[parts.find("#cloud-config").unwrap()..parts.rfind("\n--").unwrap()].into());
    for document in documents {
        judge("schema", &document).unwrap();
    }
}

#[test]
#[ignore = "needs labs/user-data"]
fn every_script_passes_shellcheck() {
    assert!(judge("shellcheck", "#!/bin/sh\necho $1\n").unwrap_err().contains("SC2086"));
    let configs: Vec<_> = variants().iter().map(Launch::config).collect();
    let files = configs.iter().flat_map(|config| config["write_files"].as_array().unwrap());
    let contents = files.map(|file| file["content"].as_str().unwrap());
    let scripts: std::collections::BTreeSet<_> = contents.filter(|t| t.starts_with("#!")).collect();
    assert!(scripts.len() > 6);
    for script in scripts {
        judge("shellcheck", script).unwrap_or_else(|said| panic!("{said}"));
    }
}

fn hostile() -> impl Strategy<Value = String> {
    let traps = "\n|\n| |  |\t|\r\n|'|\"|\\|: |#|- |---|...|no|0644|22:22|~|$(id)|&a|*a|!|%|>|\u{85}|\u{feff}";
    let trap = proptest::sample::select(traps.split('|').collect::<Vec<_>>());
    let piece = prop_oneof![6 => trap.prop_map(String::from), 2 => "[a-z]", 1 => "[^\\x00{]"];
    let pieces = (proptest::collection::vec(piece, 0..8), "\n?");
    pieces.prop_map(|(pieces, end)| pieces.concat() + &end)
}

#[test]
#[ignore = "needs labs/user-data"]
fn hostile_text_comes_back_from_pyyaml() {
    let mut runner = TestRunner::default();
    let mut draw = || hostile().new_tree(&mut runner).unwrap().current();
    let cases: Vec<_> = (0..40)
        .map(|_| (format!("t{}", draw()), (0..100).map(|_| draw()).collect::<Vec<_>>()))
        .collect();
    let documents = cases.iter().map(|(token, texts)| {
        let files: Vec<_> =
            texts.iter().map(|text| json!({ "path": "a", "content": text })).collect();
        let mut launch = Launch::of(json!({ "files": files, "join": join("gpustack") }));
        launch.environment = [("SECRET", token)].into_iter().collect();
        launch.text()
    });
    let mut inner = Vec::new();
    for (config, (_, texts)) in pyyaml(&documents.collect::<Vec<_>>()).iter().zip(&cases) {
        let content = |name: &str| {
            let mut files = config["write_files"].as_array().unwrap().iter();
            let file = files.find(|file| file["path"] == format!("/var/lib/remuda/{name}"));
            file.unwrap()["content"].as_str().unwrap().to_owned()
        };
        for (number, text) in texts.iter().enumerate() {
            assert_eq!(&content(&format!("files/{number}")), text);
        }
        inner.push(content("join.yaml"));
    }
    let tokens: Vec<_> = pyyaml(&inner).iter().map(|config| config["token"].clone()).collect();
    assert_eq!(tokens, cases.iter().map(|(token, _)| json!(token)).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs labs/user-data"]
fn the_users_config_means_what_it_meant() {
    let theirs = "#cloud-config\nmine:\n  a: [no, 'no', 0644, '0644', 1e3, 22:22, 2026-01-02, ~, é]\n  \
                  b: &b { x: 1, y: }\n  c: { <<: *b, z: [[1, []], {}] }\n  d: !!binary aGk=\n  \
                  e: >\n    one\n    two\n  f: |+\n    x\n\n  g: one\n\n    two\n  h: !!str 1\n  \
                  1: [\"\\t\\0\", 'a: b']\n  i: !!str\n";
    let merged = Launch::of(json!({ "cloud_init": { "text": theirs } })).text();
    let read = pyyaml(&[theirs.into(), merged]);
    assert_eq!(read[0]["mine"]["a"][2], 0o644);
    assert_eq!(read[0]["mine"], read[1]["mine"]);
}
