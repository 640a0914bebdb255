//! `logs --follow`, `forward` and `--var`, on `local` nodes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use serde_json::json;

use super::{Streaming, with_fleet};

#[test]
fn a_pools_logs_are_tailed_and_followed_with_their_secrets_masked() {
    let mut user = with_fleet(
        r#"
pools:
  work:
    count: 2
    from: [{ cloud: local }]
    env: { TOKEN: { env: TOKEN } }
    setup: seq 3; printf 'last %s\n' "$TOKEN"
    start: |
      until [ -e go ]; do sleep 0.05; done
      printf 'new marker-'; sleep 0.6; echo 5ecret; exec sleep 600
"#,
    );
    user.set([("TOKEN", "marker-5ecret")]);
    user.remuda("up").exits(0);
    assert_eq!(user.remuda("logs work-1 --tail 2").exits(0).stdout, "3\nlast ********\n");
    assert_eq!(user.remuda("logs work --tail 0").exits(0).stdout, "");
    let log = |node| json!({ "node": node, "log": "last ********\n" });
    let both = user.remuda("logs work --tail 1 --json").exits(0).json();
    assert_eq!(both, json!({ "nodes": [log("work-0"), log("work-1")] }));
    user.remuda("--json logs work --follow").exits(2).says("--json");

    let mut following = Streaming::start(&user, "logs work --follow --tail 1");
    let mut first = [following.line(), following.line()];
    first.sort();
    assert_eq!(first, ["[work-0] last ********", "[work-1] last ********"]);
    user.remuda("exec work-1 -- touch go").exits(0);
    assert_eq!(following.line(), "[work-1] new ********");
    user.remuda("down --yes").exits(0);
    assert_eq!(following.child.wait().unwrap().code(), Some(1));
}

#[test]
fn a_nodes_port_is_reached_on_loopback() {
    let user = with_fleet("pools: { work: { from: [{ cloud: local }] } }");
    let up = user.remuda("up --json").exits(0).json();
    let service = TcpListener::bind((up["nodes"][0]["private_ip"].as_str().unwrap(), 0)).unwrap();
    let port = service.local_addr().unwrap().port();
    let mut forward = Streaming::start(&user, &format!("forward work 0:{port}"));
    let line = forward.line();
    let (address, target) = line.split_once(" -> ").unwrap();
    assert!(address.starts_with("127.0.0.1:") && target == format!("work-0:{port}"), "{line}");

    let clients =
        [(); 2].map(|()| (TcpStream::connect(address).unwrap(), service.accept().unwrap().0));
    for (mut client, mut served) in clients.into_iter().rev() {
        client.write_all(b"question").and_then(|()| client.shutdown(Shutdown::Write)).unwrap();
        assert_eq!(std::io::read_to_string(&served).unwrap(), "question");
        served.write_all(b"answer\n").unwrap();
        assert_eq!(BufReader::new(client).lines().next().unwrap().unwrap(), "answer");
    }
    let taken = address.rsplit_once(':').unwrap().1;
    user.remuda(&format!("forward work {taken}:1")).exits(1).says("any free port with 0:1");
    drop(service);
    assert_eq!(TcpStream::connect(address).unwrap().read(&mut [0]).unwrap(), 0);
    for bad in ["0", "80:0", "65536", "0.0.0.0:80:80", "http"] {
        user.remuda(&format!("forward work {bad}")).exits(2).says("LOCAL:REMOTE");
    }
}

#[test]
fn a_var_is_given_on_the_command_line() {
    let user = with_fleet(
        r#"
vars: { model: small, size: 1, debug: true, tags: [a] }
pools:
  work:
    from: [{ cloud: local }]
    env: { SEEN: "{{ vars.model }} {{ vars.size + 1 }} {{ 'y' if vars.debug else 'n' }} {{ vars.tags[-1] }}" }
"#,
    );
    let vars = "--var model=3.10=$(id) --var size=7 --var debug=false --var tags=[b,c]";
    let seen = user.remuda(&format!("run --yes {vars} -- printenv SEEN")).exits(0).stdout;
    assert_eq!(seen, "[work-0] 3.10=$(id) 8 n c\n");
    user.remuda("up --var model=large").exits(0);
    assert_eq!(user.remuda("exec work-0 -- printenv SEEN").exits(0).stdout, "large 2 y a\n");

    for command in ["check", "plan", "up"] {
        user.remuda(&format!("{command} --var modle=x")).exits(2).says("did you mean `model`?");
    }
    user.remuda("up --var debug=no").exits(2).says("true or false");
    user.remuda("up --var tags=b").exits(2).says("no list");
    user.remuda("up --var model").exits(2).says("NAME=VALUE");
}
