//! What is refused before anything is bought.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use remuda_clouds::KINDS;
use remuda_core::Environment;
use remuda_core::driver::Access;
use remuda_core::load::Loader;
use remuda_core::spec::{Fleet, SshSettings};
use remuda_testkit::sshd::write_program;

use super::ssh_on;

fn load(cloud: &str, keys: &str) -> Result<Fleet, String> {
    let placement = if cloud == "aws" { ", type: t3.micro, image: ubuntu-24.04" } else { "" };
    let text = format!(
        "fleet: f\nclouds: {{ aws: {{ kind: ec2, region: us-east-1 }} }}\n\
         pools:\n  work: {{ from: [{{ cloud: {cloud}{placement} }}], {keys} }}"
    );
    let loader = Loader { kinds: KINDS, environment: &Environment::default() };
    loader.parse(&text, "fleet", Path::new("/project")).map_err(|error| error.to_string())
}

#[test]
fn a_pool_that_could_never_be_found_ready_is_refused() {
    for (keys, api_error) in [
        ("public_ip: none", "cannot be reached from here"),
        ("public_ip: none, ssh: { jump: gate, address: public }", "cannot be reached from here"),
        ("ports: [8000], ready: { port: 8000 }", "port 22 is not open"),
        ("ports: [22/udp]", "port 22 is not open"),
        ("ssh: { port: 2222 }", "port 2222 is not open"),
        ("ssh: { port: 0 }", "no such port"),
        ("ssh: { user: -v }", "not a login name"),
        ("ssh: { jump: '-v' }", "not a jump host"),
    ] {
        let error = load("aws", keys).unwrap_err();
        assert!(error.contains(api_error), "{keys}: {error}");
    }
    assert!(load("local", "ssh: { user: me }").unwrap_err().contains("have no SSH"));
}

#[test]
fn any_way_in_will_do() {
    for keys in [
        "ready: { port: 8000 }",
        "ports: [20-30]",
        "public_ip: none, ready: running",
        "public_ip: none, ssh: { jump: me@gate }",
        "public_ip: none, ssh: { address: private }",
    ] {
        load("aws", keys).unwrap_or_else(|error| panic!("{keys}: {error}"));
    }
    let fleet = load("aws", "ssh: { identity_file: keys/mine }").unwrap();
    assert_eq!(fleet.pools["work"].ssh.identity_file, Some("/project/keys/mine".into()));
}

#[test]
fn this_computer_needs_ssh_and_a_usable_key() {
    let dir = tempfile::tempdir().unwrap();
    let key = dir.path().join("key");
    let settings = SshSettings { identity_file: Some(key.clone()), ..SshSettings::default() };
    let check = || ssh_on(dir.path().to_str().unwrap()).check_tools(&settings);

    assert!(check().unwrap_err().message.contains("install OpenSSH"));
    write_program(&dir.path().join("ssh"), "");
    assert!(check().unwrap_err().message.starts_with("cannot read"));
    fs::write(&key, "").unwrap();
    fs::set_permissions(&key, Permissions::from_mode(0o644)).unwrap();
    assert!(check().unwrap_err().message.contains("others have access"));
    fs::set_permissions(&key, Permissions::from_mode(0o600)).unwrap();
    check().unwrap();
}
