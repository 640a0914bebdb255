//! The keys that make a machine ready for work.

use remuda_core::Environment;
use remuda_core::spec::{Fleet, Join, MaybeSecret, Secret};
use remuda_core::state::Shape;

use crate::{parse, with_pool};

const K3S: &str = "join: { k3s: { server: 'https://a:6443', token: { env: T }, ";

fn web(keys: &str) -> Fleet {
    parse(&(with_pool(keys) + "vars: { host: example.com }")).unwrap()
}

#[test]
fn mistakes_are_named_before_any_purchase() {
    let cases = [
        "volumes: [{ name: a, size: 1, mount: data }]",
        "volumes: [{ name: a, size: 1, mount: / }]",
        "volumes: [{ name: a, size: 1, mount: /a }, { name: b, size: 1, mount: /a/ }]",
        "volumes: [{ name: a, size: 1, format: ntfs }]",
        "files: [{ path: ../a, content: x }]",
        "files: [{ path: a }]",
        "files: [{ path: a, content: x, source: y }]",
        "files: [{ path: a, source: absent }]",
        "files: [{ path: a, content: x, mode: rw }]",
        "files: [{ path: a, content: x, owner: -r }]",
        "files: [{ path: a, content: '{{ nope }}' }]",
        "env: { A-B: x }",
        "env: { REMUDA_NODE: x }",
        "env: { A: { env: $B } }",
        "env: { A: [x] }",
        "packages: [git curl]",
        "packages: [--purge]",
        "gpu_versions: { driver: '580; id' }",
        "gpu_driver: none\ngpu_versions: { driver: 580 }",
        "join: { gpustack: { server: 'https://a', token: hunter2 } }",
        "join: { gpustack: { server: a, token: { env: T } } }",
        "join: { gpustack: { server: 'https://a', token: { env: T }, settings: { token: x } } }",
        &format!("{K3S}labels: {{ a: 'b,c=d' }} }} }}"),
        &format!("{K3S}taints: [gpu] }} }}"),
        "join: { kubeadm: { server: a, token: { env: T }, ca_cert_hash: x } }",
        "join: { kubeadm: { server: 'a:6443', token: { env: T }, ca_cert_hash: x } }",
        "count: 2\nstart: '{% if node.index == 1 %}{{ nope }}{% endif %}'",
    ];
    let report = cases.map(|keys| {
        let error = parse(&with_pool(keys)).expect_err(keys);
        format!("> {keys:?}\n{}\nhint: {}\n", error.message, error.hint.unwrap_or_default())
    });
    insta::assert_snapshot!(report.join("\n"));
}

#[test]
fn a_kind_without_user_data_refuses_what_needs_it() {
    let pool = |keys: &str| {
        parse(&format!("fleet: a\npools: {{ b: {{ from: {{ cloud: local }}, {keys} }} }}"))
    };
    for keys in ["packages: git", "gpu_driver: install", "env: { A: b }", &format!("{K3S}}} }}")] {
        assert!(pool(keys).unwrap_err().message.contains("does not support this"), "{keys}");
    }
    assert!(pool("gpu_driver: auto").is_ok());
}

#[test]
fn an_image_is_what_docker_pull_takes_and_names_its_registry() {
    let digest = format!("a/b@sha256:{}", "0".repeat(64));
    for (image, host) in [
        ("ubuntu", None),
        ("pytorch/pytorch:2.5.1-CUDA12_x", None),
        (&digest, None),
        ("localhost/a", Some("localhost")),
        ("Registry:5000/a/b:c", Some("Registry:5000")),
        ("{{ vars.host }}/a", Some("example.com")),
    ] {
        let fleet = web(&format!("container: {{ image: '{image}' }}"));
        let boot = fleet.sample_boot("web", &fleet.pools["web"]).unwrap();
        assert_eq!(boot.container.unwrap().registry_host(), host, "{image}");
    }
    for image in ["", "-a", "a b", "A/b", "a:", "a/", "https://a.io/b", "docker:a:b", "a@b"] {
        let error = parse(&with_pool(&format!("container: {{ image: '{image}' }}"))).unwrap_err();
        assert!(error.message.contains("not an image"), "{image}: {}", error.message);
    }
}

#[test]
fn a_registrys_password_is_a_secret_and_a_container_changes_in_place() {
    let keys = |account: &str| format!("container: {{ image: a, registry: {{ {account} }} }}");
    for account in ["username: me, password: hunter2", "username: '', password: { env: T }"] {
        assert!(parse(&with_pool(&keys(account))).is_err(), "{account}");
    }
    let fleet = web(&keys("username: me, password: { env: T }"));
    assert_eq!(fleet.pools["web"].secret_references(), [Secret::Env("T".into())]);
    assert!(fleet.check_secrets(&Environment::default()).is_err());

    let [old, new] = [web(""), fleet].map(|it| {
        let pool = &it.pools["web"];
        Shape::of(&it, pool, &pool.from[0])
    });
    assert!(old.can_become(&new, true) && !old.can_become(&new, false));
    assert_eq!(old.differences(&new), ["container changed"]);
}

#[test]
fn values_stay_text_and_are_filled_in() {
    let fleet = web("env: { A: 0644, B: no, C: 8, D: '{{ vars.host }}', E: { file: key } }\n\
         files: [{ path: a, content: '{{.Id}}', template: false, mode: 755 }]\n\
         join: { k3s: { server: 'https://{{ vars.host }}', token: { env: T } } }");
    let boot = fleet.sample_boot("web", &fleet.pools["web"]).unwrap();
    let text = |text: &str| MaybeSecret::Text(text.into());
    let key = MaybeSecret::Secret(Secret::File("/project/key".into()));
    let values = [text("0644"), text("no"), text("8"), text("example.com"), key];
    assert_eq!(boot.env.into_values().collect::<Vec<_>>(), values);
    assert_eq!(boot.files[0].content, Some(text("{{.Id}}")));
    assert_eq!(boot.files[0].permissions(), Some(0o755));
    assert!(matches!(boot.join, Some(Join::K3s(k3s)) if k3s.server == "https://example.com"));
    assert_eq!(serde_json::from_value::<Fleet>(serde_json::json!(fleet)).unwrap(), fleet);
}

#[test]
fn a_missing_secret_loads_but_is_found_on_request() {
    let fleet = web(&format!("{K3S}}} }}"));
    let problem = fleet.check_secrets(&Environment::default()).unwrap_err().to_string();
    assert!(problem.starts_with("pools.web.join.k3s.token: the environment variable T is not"));
    assert_eq!(fleet.check_secrets(&[("T", "x")].into_iter().collect()), Ok(()));
}

#[test]
fn each_key_replaces_nodes_and_its_default_does_not() {
    let shape = |keys: &str| {
        let fleet = web(keys);
        Shape::of(&fleet, &fleet.pools["web"], &fleet.pools["web"].from[0])
    };
    assert_eq!(shape("gpu_driver: auto"), shape(""));
    let join = format!("{K3S}}} }}");
    let files = "files: { path: a, content: b }";
    for keys in ["env: { A: b }", "packages: git", "gpu_driver: none", files, &join] {
        let key = keys.split(':').next().unwrap();
        assert_eq!(shape("").differences(&shape(keys)), [format!("{key} changed")]);
    }
}
