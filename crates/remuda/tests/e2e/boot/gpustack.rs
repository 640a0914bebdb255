//! The wait for a GPUStack worker and its removal, with moto and a fake server.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use remuda_testkit::fake::{Reply, Request, Server};
use remuda_testkit::moto::Moto;
use serde_json::json;

use super::Project;

/// A worker is there from the first question about it, and ready from the second.
#[derive(Default)]
struct Workers {
    names: Vec<String>,
    removed: BTreeSet<usize>,
    are_lost: bool,
}

impl Workers {
    fn answer(&mut self, request: &Request) -> Reply {
        if request.header("authorization") != Some("Bearer marker-admin") {
            return Reply::json(401, json!({ "message": request.header("authorization") }));
        }
        if request.method == "DELETE" {
            let id = request.path.strip_prefix("/v2/workers/").unwrap().parse().unwrap();
            self.removed.insert(id);
            return Reply::empty(200);
        }
        let name = request.param("name").unwrap().to_owned();
        let known = self.names.iter().position(|known| *known == name);
        let (id, state) = known.map_or((self.names.len(), "not_ready"), |id| (id, "ready"));
        let state = if self.are_lost { "unreachable" } else { state };
        let mut items = vec![json!({ "id": 99, "name": "somebody-elses", "state": "ready" })];
        if !self.removed.contains(&id) {
            items.push(json!({ "id": id, "name": name, "state": state }));
        }
        self.names.extend(known.is_none().then_some(name));
        Reply::json(200, json!({ "items": items }))
    }
}

#[test]
#[ignore = "needs labs/moto"]
fn workers_are_waited_for_and_leave_the_server_with_their_nodes() {
    let (moto, workers) = (Moto::start(), Arc::new(Mutex::new(Workers::default())));
    let state = Arc::clone(&workers);
    let server = Server::answering(move |request| state.lock().unwrap().answer(request));
    let join = json!({ "server": server.url(), "token": { "env": "SECRET" }, "api_key": { "env": "KEY" } });
    let project = Project::on_ec2(
        moto.url(),
        &format!("count: 2\nall_or_nothing: true\njoin: {{ gpustack: {join} }}"),
    );
    // moto's addresses are not ours, so this answers for the nodes.
    fs::write(project.path("ssh"), "#!/bin/sh\nprintf 'remuda-status\\ndone\\n'\n").unwrap();
    fs::set_permissions(project.path("ssh"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = project.path("").display().to_string();
    let project =
        project.with(moto.environment().vars()).with([("PATH", &*path), ("KEY", "marker-admin")]);

    let mut said = project.run(0, &["up", "--verbose"]);
    let mut names = workers.lock().unwrap().names.clone();
    names.sort();
    assert!(names[0].starts_with("f-work-0-") && names[1].starts_with("f-work-1-"), "{names:?}");
    assert_eq!(server.requests().len(), 4, "each is asked for until it is ready");

    workers.lock().unwrap().are_lost = true;
    assert!(project.run(1, &["up"]).contains("as unreachable"));

    // A server that cannot be asked says nothing against a node.
    let project = project.with([("KEY", "marker-wrong")]);
    said += &project.run(0, &["up"]);
    let project = project.with([("SECRET", "")]);
    let refused = project.run(3, &["down"]);
    assert!(
        refused.contains("GPUStack answered 401") && !refused.contains("instance i-"),
        "{refused}"
    );
    said += &refused;

    let project = project.with([("KEY", "marker-admin")]);
    said += &project.run(0, &["down", "f"]);
    assert_eq!(workers.lock().unwrap().removed, BTreeSet::from([0, 1]));
    project.assert_no_marker(&said);
}
