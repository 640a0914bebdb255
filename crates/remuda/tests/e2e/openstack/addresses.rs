//! Floating IPs: new, claimed, and somebody else's.

use remuda_testkit::openstack::{Project, Service, text};
use serde_json::{Value, json};

use super::{Workstation, counts, foreign_server, race};

fn allocate(project: &Project, description: &str) -> String {
    let pool = project.id_of(Service::Neutron, "/networks", "public");
    let fields = json!({ "floating_network_id": pool, "description": description });
    project.make(Service::Neutron, "/floatingips", "floatingip", fields)
}

fn show(project: &Project, id: &str) -> Value {
    project.get(Service::Neutron, &format!("/floatingips/{id}"))["floatingip"].take()
}

#[test]
#[ignore = "needs the OpenStack lab"]
fn of_two_fleets_one_gets_the_last_free_address_and_gives_it_back() {
    let project = Project::create();
    let (free, spoken_for) = (allocate(&project, ""), allocate(&project, "Ann's"));
    let (before, untouched) = (project.inventory(), show(&project, &spoken_for));
    let desks = [Workstation::at(&project), Workstation::at(&project)];
    desks
        .iter()
        .for_each(|workstation| workstation.write(json!({}), json!({ "floating_ip": "reuse" })));
    let winner = race(&desks, "floating-ip-claim");

    let node = &winner.json(&["status"])["nodes"][0];
    assert_eq!(show(&project, &free)["port_details"]["device_id"], node["id"]);
    assert_eq!(show(&project, &free)["floating_ip_address"], node["public_ip"]);
    let of_one =
        [("floating-ip", 2), ("key-pair", 1), ("port", 1), ("security-group", 2), ("server", 1)];
    assert_eq!(counts(&project), of_one);
    winner.run(&["down"]).expect(0, "");
    assert_eq!(project.inventory(), before);
    assert_eq!(show(&project, &free)["description"], "");
    assert_eq!(show(&project, &spoken_for), untouched);
}

#[test]
#[ignore = "needs the OpenStack lab"]
fn an_address_of_ours_on_a_foreign_port_is_neither_taken_nor_released() {
    let project = Project::create();
    let workstation = Workstation::at(&project);
    workstation.write(json!({ "public_ip": "static" }), json!({}));
    workstation.up();
    let address = text(&project.all("floating-ip")[0]["id"]);
    let theirs = foreign_server(&project, json!({}));
    let port =
        project.get(Service::Neutron, &format!("/ports?device_id={theirs}"))["ports"][0]["id"]
            .take();
    let point_at = |port: &Value| {
        let change = json!({ "floatingip": { "port_id": port } });
        project.call(Service::Neutron, &format!("PUT /floatingips/{address}"), change)
    };
    point_at(&port);
    workstation.run(&["up"]).expect(1, "is not taken from there");
    workstation.run(&["down"]).expect(3, "which is not ours");
    assert_eq!(show(&project, &address)["port_id"], port);
    point_at(&Value::Null);
    workstation.run(&["down"]).expect(0, "");
    assert_eq!(counts(&project), [("port", 1), ("server", 1)]);
}

#[test]
#[ignore = "needs the OpenStack lab"]
fn an_empty_pool_is_explained_and_leaves_nothing() {
    let project = Project::create();
    let admin = &project.admin;
    let pool = admin.make(Service::Neutron, "/networks", "network", json!({ "name": "dry" }));
    let subnet = json!({ "network_id": pool, "ip_version": 4, "cidr": "192.0.2.0/30", "enable_dhcp": false });
    admin.make(Service::Neutron, "/subnets", "subnet", subnet);
    admin.make(
        Service::Neutron,
        "/ports",
        "port",
        json!({ "network_id": pool, "device_owner": "network:dhcp" }),
    );
    project.share(&pool, "access_as_external");

    let workstation = Workstation::at(&project);
    workstation.write(json!({}), json!({}));
    workstation.up_fails_and_leaves_nothing(
        &project,
        1,
        "2 external networks, so set `floating_ip_pool`",
    );
    workstation.write(json!({}), json!({ "floating_ip_pool": "dry" }));
    workstation.up_fails_and_leaves_nothing(
        &project,
        1,
        "release some, write `floating_ip: reuse`",
    );
    admin.call(Service::Neutron, &format!("DELETE /networks/{pool}"), Value::Null);
}
