//! Stops, changes and replacements, none of which may cost a node its disks.

use remuda_testkit::openstack::{Project, Service, eventually, text};
use serde_json::{Value, json};

use super::Workstation;

fn the_server(project: &Project) -> Value {
    let [server] = &project.all("server")[..] else { panic!("{:?}", project.inventory()) };
    server.clone()
}

fn volume(project: &Project, name: &str) -> Value {
    let name = format!("demo-gpu-0-{name}");
    project.all("volume").into_iter().find(|volume| volume["name"] == name).expect(&name)
}

#[track_caller]
fn assert_comes_to_be_on(project: &Project, name: &str, node: &Value) {
    let is_on_it = || volume(project, name)["attachments"][0]["server_id"] == node["id"];
    assert!(eventually(is_on_it), "{}", volume(project, name));
}

#[test]
#[ignore = "needs the OpenStack lab"]
fn a_server_is_started_again_however_it_was_stopped() {
    let project = Project::create();
    let workstation = Workstation::at(&project);
    workstation.write(json!({}), json!({ "root_disk": 1 }));
    let node = workstation.up();
    let before = project.inventory();
    let shown = || {
        let node = workstation.json(&["status"])["nodes"][0].take();
        (text(&node["state"]), node["billed_while_stopped"] == true)
    };
    workstation.run(&["stop"]).expect(0, "");
    assert_eq!(the_server(&project)["status"], "SHUTOFF");
    assert_eq!(shown(), ("stopped".to_owned(), true));
    workstation.run(&["start"]).expect(0, "");

    let call = format!("POST /servers/{}/action", text(&node["id"]));
    for (action, status, is_billed) in [
        ("pause", "PAUSED", true),
        ("suspend", "SUSPENDED", true),
        ("shelve", "SHELVED_OFFLOADED", false),
    ] {
        project.call(Service::Nova, &call, json!({ action: null }));
        assert!(eventually(|| the_server(&project)["status"] == status), "{action}");
        assert_eq!(shown(), ("stopped".to_owned(), is_billed), "{action}");
        assert_eq!(workstation.up()["public_ip"], node["public_ip"], "{action}");
        assert_eq!(the_server(&project)["status"], "ACTIVE", "{action}");
    }
    assert_eq!(project.inventory(), before);
    workstation.down_leaves_nothing(&project);
}

#[test]
#[ignore = "needs the OpenStack lab"]
fn volumes_change_under_their_server_and_a_kept_one_passes_to_the_next() {
    let project = Project::create();
    let workstation = Workstation::at(&project);
    let write = |volumes: &Value, from| {
        workstation.write(json!({ "public_ip": "static", "volumes": volumes }), from);
    };
    write(&json!([{ "name": "data", "size": 1 }]), json!({}));
    let first = workstation.up();
    let data = volume(&project, "data")["id"].take();

    let both = json!([
        { "name": "cache", "size": 1, "keep": true },
        { "name": "data", "size": 2, "keep": true },
    ]);
    write(&both, json!({}));
    assert_eq!(workstation.up()["id"], first["id"]);
    assert_comes_to_be_on(&project, "cache", &first);
    let grown = volume(&project, "data");
    assert_eq!((&grown["id"], &grown["size"]), (&data, &json!(2)));
    assert_eq!(grown["metadata"]["remuda:keep"], "true");

    let volumes = json!([{ "name": "cache", "size": 1 }, both[1]]);
    write(&volumes, json!({}));
    assert_eq!(workstation.up()["id"], first["id"]);
    assert_eq!(volume(&project, "cache")["metadata"].get("remuda:keep"), None);

    let before = project.inventory();
    write(&volumes, json!({ "type": "impossible" }));
    workstation.run(&["up"]).expect(1, "No valid host was found");
    assert_eq!(project.inventory(), before);

    write(&volumes, json!({ "type": "gpu.large" }));
    let second = workstation.up();
    assert_eq!(the_server(&project)["flavor"]["original_name"], "gpu.large");
    assert_eq!(second["public_ip"], first["public_ip"]);
    assert_comes_to_be_on(&project, "data", &second);
    workstation.run(&["down"]).expect(0, "");
    assert_eq!(project.inventory(), [("volume", vec![text(&data)])].into());
}
