//! What a fleet that is sent over the API may use. Nothing here is ever bought or called.

use remuda_testkit::fake::{Reply, Server};
use remuda_testkit::server::{Client, Served};
use remuda_testkit::sshd::write_program;
use remuda_testkit::user::User;
use serde_json::{Value, json};

use super::{give, operator};

/// The operator, and the endpoint of every cloud, which refuses all credentials.
fn site() -> (User, Server) {
    let cloud = Server::answering(|_| Reply::empty(401));
    let mut user = operator(&json!({
        "clouds": {
            "do": { "kind": "digitalocean", "region": "tor1", "endpoint": cloud.url(), "token": { "secret": "ocean" } },
            "aci": { "kind": "azure-aci", "region": "westeurope", "endpoint": cloud.url(), "credential": "client_secret" },
            "sigma": { "kind": "cloudsigma", "region": "zrh", "endpoint": cloud.url() },
            "here": { "kind": "LOCAL" },
            "guest": { "kind": "qemu" },
            "lab": { "kind": "ssh", "hosts": ["gpu1"] },
        },
        "secrets": { "hub": { "env": "HUB" }, "ocean": { "env": "OCEAN" }, "alias": { "env": "OCEAN" } },
    }));
    give(&mut user, &[("HUB", "hush-hub"), ("OCEAN", "hush-ocean")].into_iter().collect());
    user.write("private", "#!/bin/sh\n# hush\n");
    // No host is reached, whatever is allowed.
    write_program(&user.path("bin/ssh"), "exit 255");
    let search_path = format!("{}:{}", user.path("bin").display(), user.variables["PATH"]);
    user.set([("PATH", &*search_path)]);
    (user, cloud)
}

fn fleet(keys: &Value) -> String {
    let mut pool = json!({ "count": 0, "from": [{ "cloud": "do", "type": "s-1vcpu-1gb" }], "ready": "running" });
    let mut fleet = json!({ "fleet": "demo" });
    for (key, value) in keys.as_object().unwrap() {
        (if key == "clouds" { &mut fleet } else { &mut pool })[key] = value.clone();
    }
    fleet["pools"] = json!({ "p": pool });
    fleet.to_string()
}

/// Each with the liberty that it needs.
fn trespasses(url: &str) -> Vec<(&'static str, Value)> {
    let (env, file) = (json!({ "env": "HUB" }), json!({ "file": "private" }));
    let container = |keys: Value| {
        let mut placement = json!({ "cloud": "aci", "image": "nginx" });
        placement.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        json!({ "from": [placement] })
    };
    let gpustack = |key: &str, value: &Value| {
        let mut join = json!({ "server": url, "token": { "secret": "hub" } });
        join[key] = value.clone();
        json!({ "join": { "gpustack": join } })
    };
    vec![
        (
            "clouds",
            json!({ "clouds": { "do": { "kind": "digitalocean", "region": "tor1", "endpoint": url } } }),
        ),
        ("local", json!({ "from": [{ "cloud": "local" }] })),
        (
            "local",
            json!({ "from": [{ "cloud": "do", "type": "s-1vcpu-1gb" }, { "cloud": "here" }] }),
        ),
        ("local", json!({ "from": [{ "cloud": "guest", "image": "private" }] })),
        ("ssh", json!({ "from": [{ "cloud": "lab" }] })),
        ("env", json!({ "env": { "A": env } })),
        ("env", json!({ "env": { "A": { "ENV": "HUB" } } })),
        ("env", json!({ "files": [{ "path": "a", "content": env }] })),
        ("env", json!({ "join": { "k3s": { "server": "https://k3s.test:6443", "token": env } } })),
        ("env", gpustack("settings", &json!({ "a": env }))),
        ("env", container(json!({ "secure_env": { "A": env } }))),
        (
            "files",
            container(
                json!({ "registry": { "server": "r.test", "username": "u", "password": file } }),
            ),
        ),
        ("files", json!({ "env": { "A": file } })),
        ("files", gpustack("token", &file)),
        ("files", json!({ "cloud_init": "private" })),
        ("files", json!({ "files": [{ "path": "a", "source": "~/private" }] })),
        ("files", json!({ "ssh": { "identity_file": "private" } })),
        ("hosts", json!({ "ssh": { "jump": "gate.test" } })),
        ("hosts", json!({ "ssh": { "address": "private" } })),
        ("hosts", json!({ "ready": { "http": url } })),
        ("hosts", json!({ "ready": { "http": "http://localhost.test/" } })),
        ("hosts", gpustack("api_key", &json!({ "secret": "hub" }))),
        (
            "hosts",
            json!({ "from": [{ "cloud": "aci", "image": "nginx" }], "public_ip": "none", "ports": [80], "ready": { "port": 80 } }),
        ),
        (
            "extra",
            json!({ "from": [{ "cloud": "sigma", "cpus": 1, "memory": "1GB", "nics": [{ "vlan": "v" }] }] }),
        ),
        ("extra", container(json!({ "extra": { "identity": { "type": "SystemAssigned" } } }))),
    ]
}

fn plan(api: &Client, keys: &Value) -> remuda_testkit::server::Answer {
    let answer = api.send("POST /v1/fleets/demo/plan", fleet(keys));
    assert!(!answer.body.contains("hush"), "{answer:?}");
    answer
}

#[test]
fn a_fleet_has_only_what_the_operator_configured() {
    let (user, cloud) = site();
    let api = Served::start(&user, "").client;
    for (permission, keys) in trespasses(cloud.url()) {
        plan(&api, &keys).refuses(422, &format!("`--allow {permission}`"));
        api.send("PUT /v1/fleets/demo", fleet(&keys))
            .refuses(422, "a fleet sent to this server cannot");
    }
    for name in ["ocean", "alias"] {
        plan(&api, &json!({ "env": { "A": { "secret": name } } }))
            .refuses(422, "a cloud's credential");
    }
    for url in
        ["http://{{ vars.host }}/", "http://localhost@elsewhere.test/", "http://localhost\\.test/"]
    {
        plan(&api, &json!({ "ready": { "http": url } })).refuses(422, "ready.http");
    }
    plan(&api, &json!({ "setup": "{% include 'private' %}" })).refuses(422, "setup");
    assert_eq!(api.get("/v1/fleets")["fleets"], json!([]));

    let allowed = json!({
        "env": { "A": { "secret": "hub" } },
        "cloud_init": { "text": "#!/bin/sh" },
        "files": [{ "path": "a", "content": "text" }],
        "ready": { "http": "http://localhost:8000/health" },
        "join": { "gpustack": { "server": cloud.url(), "token": { "secret": "hub" } } },
    });
    plan(&api, &allowed).is(200);
}

#[test]
fn each_liberty_allows_its_own_and_no_other() {
    let (user, cloud) = site();
    for allowed in ["clouds", "env", "extra", "files", "hosts", "local", "ssh"] {
        let served = Served::start(&user, &format!("--allow {allowed}"));
        for (permission, keys) in trespasses(cloud.url()) {
            let answer = plan(&served.client, &keys);
            assert_eq!(
                answer.body.contains("--allow"),
                permission != allowed,
                "{keys}: {answer:?}"
            );
        }
        served.stop();
    }
    user.remuda("serve --allow all").exits(2).says("choose among clouds, env");
}
