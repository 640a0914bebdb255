//! Secrets and files, from the fleet file to a node or to `render`.

use std::fs;

use remuda_testkit::fake::{Reply, Server};

use super::{MARKER, Project};

const K3S: &str = "join: { k3s: { server: 'https://a:6443', token: { env: SECRET } } }";

#[test]
fn render_masks_secrets_and_calls_no_cloud() {
    let cloud = Server::answering(|_| Reply::empty(500));
    let keys = "count: 3\nsetup: echo {{ node }}\nvolumes: [{ name: a, size: 1, mount: /a }]";
    let project = Project::on_ec2(cloud.url(), &format!("{keys}\n{K3S}"));
    let masked = project.run(0, &["render", "user-data", "work", "--index", "2"]);
    assert!(masked.starts_with("#cloud-config\n") && !masked.contains("marker-"), "{masked}");
    assert!(masked.contains("echo work-2") && masked.contains("find_ebs /dev/sdf"), "{masked}");
    let shown = ["render", "user-data", "work", "--index", "2", "--show-secrets"];
    assert_eq!(project.run(0, &shown), masked, "the secrets come over SSH");
    let unreached = Project::on_ec2(cloud.url(), &format!("{keys}\n{K3S}\nready: running"));
    assert!(unreached.run(0, &shown).contains("marker-"));
    assert!(!unreached.run(0, &shown[..3]).contains("marker-"));
    assert!(project.run(2, &["render", "user-data", "work", "--index", "3"]).contains("3 nodes"));

    let project = project.with([("SECRET", "")]);
    assert_eq!(project.run(0, &["render", "user-data", "work", "--index", "2"]), masked);
    assert!(cloud.requests().is_empty());
}

#[test]
fn bad_input_is_refused_before_any_call() {
    let cloud = Server::answering(|_| Reply::empty(500));
    let noise: String =
        (0..9000_u64).map(|n| format!("{:x}", n.wrapping_pow(9) % 999_983)).collect();
    for (keys, expected) in [
        (K3S, "pools.work.join.k3s.token: the environment variable SECRET is not set"),
        ("cloud_init: { text: 'a: [' }", "pools.work.cloud_init: line"),
        (&format!("setup: echo {noise}"), "bytes with gzip, and EC2 takes 16384"),
    ] {
        let project = Project::on_ec2(cloud.url(), keys).with([("SECRET", "")]);
        for args in [&["check"][..], &["up"], &["plan"], &["run", "--", "true"]] {
            let said = project.run(2, args);
            assert!(said.contains(expected), "{said}");
        }
    }
    assert!(cloud.requests().is_empty());
}

#[test]
fn a_local_node_gets_variables_and_files_and_goes_down_without_its_secrets() {
    let project = Project::new(
        "fleet: f\npools:\n  work:\n    count: 2\n    from: [{ cloud: local }]\n    \
         env: { A: { env: SECRET }, B: '{{ node.index }}' }\n    \
         files: [{ path: a/run, source: run, mode: 0755 }, { path: key, content: { file: key } }]\n    \
         setup: a/run >seen\n",
    );
    fs::write(project.path("run"), "#!/bin/sh\r\nprintf '%s\\n' \"$A\" \"$B\"\r\n").unwrap();
    fs::write(project.path("key"), "marker-key\r\n\n").unwrap();
    let said = project.run(0, &["plan"]) + &project.run(0, &["up", "--verbose"]);
    let seen = project.run(0, &["exec", "work-1", "--", "cat", "seen", "key"]);
    assert_eq!(seen, format!("{MARKER}\n1\nmarker-key\r\n\n"));

    let project = project.with([("SECRET", "")]);
    project.run(2, &["scale", "work", "3"]);
    let said = said + &project.run(0, &["status", "--json"]) + &project.run(0, &["down"]);
    project.assert_no_marker(&said);
}

#[test]
fn what_a_failing_local_node_prints_is_quoted_without_its_secrets() {
    for keys in
        ["setup: echo \"it is $A\"; false", "ready: { command: 'echo \"it is $A\"; false' }"]
    {
        let project = Project::new(&format!(
            "fleet: f\npools:\n  work:\n    from: [{{ cloud: local }}]\n    timeout: 5s\n    \
             env: {{ A: {{ env: SECRET }} }}\n    {keys}\n"
        ));
        let said = project.run(1, &["up", "--verbose"]);
        assert!(said.contains("it is ********"), "{said}");
        project.assert_no_marker(&said);
    }
}
