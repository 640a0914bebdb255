//! Stands between a controller and a cloud, and stops the controller at the calls that change it.

use std::collections::BTreeMap;

use remuda_testkit::fake::{Reply, Request, Server};
use remuda_testkit::http;
use remuda_testkit::user::Running;
use rustix::process::Signal;

#[derive(Default)]
pub struct Control {
    /// Taken when it is killed. While there is none, its last calls go nowhere.
    pub victim: Option<Running>,
    /// How often each call has come. Its sender is killed before the first and after the second.
    pub kills: Option<BTreeMap<String, usize>>,
    /// At this call the victim is frozen, and the call is kept back.
    pub freeze_at: Option<&'static str>,
    pub kept: Option<Request>,
}

pub fn before(cloud: &str) -> Server<Control> {
    let cloud = cloud.to_owned();
    Server::start(Control::default(), move |control, request| {
        let (lost, name) = (Reply::empty(500).lost(), mutation(request));
        if name.is_some() && name.as_deref() == control.freeze_at {
            control.victim.iter().for_each(|victim| victim.signal(Signal::STOP));
            (control.freeze_at, control.kept) = (None, Some(request.clone()));
            return lost;
        }
        let Some((name, kills)) = name.zip(control.kills.as_mut()) else {
            return deliver(&cloud, request);
        };
        if control.victim.is_none() {
            return lost;
        }
        match *kills.entry(name).and_modify(|times| *times += 1).or_insert(1) {
            1 => {}
            2 => drop(deliver(&cloud, request)),
            _ => return deliver(&cloud, request),
        }
        let victim = control.victim.take().unwrap();
        victim.signal(Signal::KILL);
        victim.finish().exits(-9);
        lost
    })
}

/// What to call a request that changes something.
fn mutation(request: &Request) -> Option<String> {
    match request.form().remove("Action") {
        Some(action) => {
            Some(action).filter(|it| !it.starts_with("Describe") && !it.starts_with("Get"))
        }
        None if request.method == "GET" || request.path.ends_with("/token") => None,
        None if request.header("x-amz-target").is_some() => None,
        None => Some(format!("{} {}", request.method, request.path.rsplit('/').next()?)),
    }
}

pub fn deliver(cloud: &str, request: &Request) -> Reply {
    let escaped =
        |text: &String| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    let query =
        request.query.iter().map(|(name, value)| format!("{}={}", escaped(name), escaped(value)));
    let call =
        format!("{} {}?{}", request.method, request.path, query.collect::<Vec<_>>().join("&"));
    let passed = request
        .headers
        .iter()
        .filter(|(name, _)| !["host", "content-length"].contains(&name.as_str()));
    let headers: Vec<_> =
        passed.map(|(name, value)| (&**name, &**value)).chain([("connection", "close")]).collect();
    let (head, body) =
        http::exchange(cloud.trim_start_matches("http://"), &call, &headers, &request.body);
    // A link to the next page must lead here too.
    Reply::text(http::status(&head), body.replace(cloud, &request.origin))
}
