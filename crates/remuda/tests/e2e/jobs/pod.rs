//! A node that is a container: the command that the `runpod` driver sends, run with a real sshd.

use remuda_testkit::container::hosting;
use remuda_testkit::fake::runpod::RunPod;
use remuda_testkit::suite::TestCloud;
use remuda_testkit::user::User;
use serde_json::json;

use super::{finish, put, read, submit};

#[test]
#[ignore = "needs labs/sshd and root"]
fn a_pod_runs_its_steps_and_a_job_and_its_steps_again_once_a_stop_has_wiped_it() {
    let (cloud, disks) = (RunPod::start_checked(), tempfile::tempdir().unwrap());
    let mut user = User::new(env!("CARGO_BIN_EXE_remuda"));
    user.set(cloud.environment().vars());
    user.set([("TOKEN", "hush-hush")]);
    let pool = json!({
        "from": [{ "cloud": "rp", "type": "AMD Instinct MI300X OAM" }],
        "timeout": "2m",
        "workdir": "code",
        "env": { "PLAIN": "it's $plain", "TOKEN": { "env": "TOKEN" } },
        "files": [{ "path": "/etc/app/greeting", "content": "hello {{ node.name }}\n" }],
        "setup": r#"echo "$(cat version) $TOKEN, $OF_THE_IMAGE" >>setups; touch /opt/installed"#,
        "start": "mkdir -p /srv; echo \"$PLAIN\" >/srv/page; exec python3 -m http.server -d /srv 8000",
        "ready": { "http": "http://127.0.0.1:8000/page" },
    });
    let file =
        json!({ "fleet": "f", "clouds": { "rp": cloud.cloud() }, "pools": { "work": pool } });
    user.write("remuda.yaml", file.to_string());
    put(&user, "code/version", "1\n");
    let on_pod =
        |script: &str| user.run(&["exec", "work-0", "--", "sh", "-ec", script]).exits(0).stdout;

    hosting(&cloud, disks.path(), || {
        user.remuda("up --yes").exits(0);
        let shown = "pwd; uname -n; cat /etc/app/greeting /srv/page /opt/installed setups";
        let setup = "1 hush-hush, from the image\n";
        let expected = format!("/workspace\npod\nhello work-0\nit's $plain\n{setup}");
        assert_eq!(on_pod(shown), expected);
        // The script that every listing of the account shows has neither steps nor secrets.
        let script =
            on_pod("tr '\\0' '\\n' </proc/1/environ | sed -n 's/^REMUDA_BOOT=//p' | base64 -d");
        assert!(script.contains("ssh-ed25519") && !script.contains("hush"));
        assert!(!script.contains("/opt/installed"));

        put(&user, "code/version", "2\n");
        let script =
            r#"cat version; echo "$TOKEN $PLAIN"; mkdir out; echo model >out/model; exit 5"#;
        let id = submit(&user, "--output out", script);
        assert_eq!(finish(&user, &id, 5), "2\n********* it's $plain\n");
        put(&user, "code/version", "1\n");
        user.remuda("sync").exits(0);

        // The pod comes back with only /workspace, at another port, and with its pinned host key.
        on_pod("touch /opt/by-hand");
        user.remuda("stop --yes").exits(0);
        user.remuda("start --yes").exits(0);
        assert_eq!(on_pod(&format!("test ! -e /opt/by-hand; {shown}")), expected + setup);

        user.remuda("down --yes").exits(0);
        user.run(&["job", "fetch", &id, "got"]).exits(0);
        assert_eq!(read(&user, "got/rank-0/out/model"), "model\n");
    });
    assert!(cloud.inventory().values().all(Vec::is_empty));
}
