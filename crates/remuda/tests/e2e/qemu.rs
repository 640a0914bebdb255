//! The real binary, and real guests under `qemu`. A boot is slow, so one test covers a long scenario.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use remuda_testkit::guest::{Guests, LOGIN};
use remuda_testkit::user::{Ran, User};
use serde_json::{Value, json};

const REMUDA: &str = env!("CARGO_BIN_EXE_remuda");
const HOSTILE: &str = "it's \"no\": 0644 # $(touch /run/owned) `id` $HOME \\n %s\n\tnaïve 馬\n- ";
const SECRET: &str = "marker-5ecre7 'and' $(more)";

/// Reboots the first time, and passes the second.
const SETUP: &str = r#"
echo "$(cat /proc/sys/kernel/random/boot_id) $(findmnt -no FSTYPE /data)" >>/data/setups
if [ "$(wc -l </data/setups)" = 1 ]; then
    systemctl reboot
    sleep 600
fi
printf %s {{ vars.text | quote }} >/data/from-var
printf %s "$TEXT" >/data/from-env
printf %s "$TOKEN" >/data/from-secret
echo "setup saw $TOKEN"
mkdir -p ~/made-by-setup
[ -e daemon ] || { sleep 3000 & echo $! >daemon; }
"#;

/// Crashes for as long as the working folder has a file `crash`.
const START: &str = r#"
[ ! -e crash ] || exit 9
echo "$RATE" >>rates
echo checkpoint >"$(mktemp checkpoint.XXX)"
exec python3 -m http.server 8000 --bind $REMUDA_PRIVATE_IP --directory /data
"#;

/// The sizes of the filesystems, rounded up.
const VOLUMES: &str = "cat /moved/note; ! mountpoint -q /scratch || echo stale
    df -BG --output=size /more /moved /data | tail -n 3 | tr -d ' '";

/// The pool that most of the scenario uses, with `changes`.
fn serving(changes: Value) -> Value {
    let mut keys = json!({
        "ports": [22, 8000],
        "env": { "TEXT": HOSTILE, "TOKEN": { "env": "TOKEN" }, "RATE": "1" },
        "files": [
            { "path": "/data/from-file", "content": HOSTILE },
            { "path": "train.py", "content": "print('trained')" },
        ],
        "setup": SETUP,
        "start": START,
        "ready": { "http": "http://localhost:8000/setups" },
    });
    for (key, value) in changes.as_object().unwrap() {
        match key.as_str() {
            "RATE" => keys["env"][key] = value.clone(),
            _ => keys[key] = value.clone(),
        }
    }
    keys
}

struct Project {
    guests: Guests,
    user: User,
}

impl Project {
    fn describe(&self, mut keys: Value) {
        let mut file = self.guests.fleet_file("trial", "web");
        let volumes = json!([
            { "name": "scratch", "size": "2GB", "format": "xfs", "mount": "/scratch" },
            { "name": "data", "size": "1GB", "format": "ext4", "mount": "/data", "keep": true },
        ]);
        keys.as_object_mut().unwrap().entry("volumes").or_insert(volumes);
        file += "    timeout: 30m\n";
        for (key, value) in keys.as_object().unwrap() {
            file += &format!("    {key}: {value}\n");
        }
        file += &format!("vars: {}\n", json!({ "text": HOSTILE }));
        self.user.write("remuda.yaml", file);
    }

    /// Only the pool's `timeout` bounds it, as two emulated boots can take many minutes.
    #[track_caller]
    fn remuda(&self, args: &[&str]) -> Ran {
        let output = self.user.command(REMUDA).env("TOKEN", SECRET).args(args).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(!stdout.contains(SECRET) && !stderr.contains(SECRET), "{args:?}");
        Ran { code: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    fn shell(&self, script: &str) -> String {
        let ran = self.remuda(&["exec", "web-0", "--", "sh", "-ec", script]).exits(0);
        ran.stdout.replace("[web-0] ", "")
    }

    /// Asks `status` until the node is in `state`, for a reason that has `words`, and returns it.
    /// While other labs take the CPU, the guest may answer too late, and so be `unknown`.
    #[track_caller]
    fn await_state(&self, state: &str, words: &str) -> Value {
        let end = Instant::now() + Duration::from_secs(30 * 60);
        loop {
            let node = self.remuda(&["status", "--json"]).exits(0).json()["nodes"][0].take();
            if node["state"] == state && node["reason"].as_str().unwrap_or("").contains(words) {
                return node;
            }
            assert!(Instant::now() < end, "not {state} with {words:?}: {node}");
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    /// Returns how long it took.
    #[track_caller]
    fn up(&self) -> Duration {
        let began = Instant::now();
        self.remuda(&["up"]).exits(0);
        began.elapsed()
    }
}

#[test]
#[ignore = "needs labs/guest-image"]
fn a_guest_is_made_ready_worked_on_and_given_back() {
    let project = Project { guests: Guests::start(), user: User::new(REMUDA) };
    let image = project.guests.image();
    let image_written = || image.metadata().unwrap().modified().unwrap();
    let before = image_written();

    up_resumes_its_steps_after_a_reboot(&project);
    text_arrives_and_returns_byte_for_byte(&project);
    the_forwarded_port_is_the_only_way_in_or_out(&project);
    scripts_and_commands_share_one_folder(&project);
    a_change_is_made_in_place(&project);
    faults_make_the_node_unhealthy_until_they_pass(&project);
    volumes_are_grown_added_and_moved(&project);
    a_guest_that_was_powered_off_is_started_with_its_disk(&project);

    // Not synced, so it lasts only if the guest is shut down.
    project.shell("echo last words >/data/note");
    project.remuda(&["down"]).exits(0);
    assert!(project.guests.processes().is_empty() && project.guests.folders("guests").is_empty());
    assert_eq!(project.guests.folders("disks").len(), 1);

    a_failing_setup_is_reported_with_its_output(&project);
    project.remuda(&["down", "--include-kept"]).exits(0);
    assert!(project.guests.processes().is_empty());
    assert_eq!(["guests", "disks"].map(|shelf| project.guests.folders(shelf)).concat(), [""; 0]);
    assert_eq!(image_written(), before);
}

fn up_resumes_its_steps_after_a_reboot(project: &Project) {
    project.describe(serving(json!({})));
    eprintln!("the first boot and a reboot took {:.1?}", project.up());

    let facts = project.shell(
        "echo $(id -un) $(uname -n) $REMUDA_NODE $(systemctl is-active remuda-start) \
         $(lsblk -no FSTYPE,SIZE,MOUNTPOINT /dev/disk/by-id/virtio-scratch) \
         $(cut -d' ' -f1 /data/setups | sort -u | wc -l) boots: $(cut -d' ' -f2 /data/setups)",
    );
    let expected = format!("{LOGIN} trial-web-0 web-0 active xfs 2G /scratch 2 boots: ext4 ext4\n");
    assert_eq!(facts, expected);

    let log = project.remuda(&["logs", "web-0"]).exits(0).stdout;
    let runs = |step| log.matches(&format!("==> {step}\n")).count();
    // `volume-data` rightly runs again if systemd has given up on the disk of a slow guest.
    assert_eq!(["grow-data", "files", "setup"].map(runs), [1, 1, 2], "{log}");
    assert!(log.contains("setup saw ****"), "{log}");

    let guest = project.guests.dir().join("guests").join(&project.guests.folders("guests")[0]);
    let console = fs::read(guest.join("console.log")).unwrap();
    let console = String::from_utf8_lossy(&console);
    assert_eq!(console.matches("Linux version").count(), 2);
    assert!(!console.contains(SECRET));
    let counts = "cd /var/lib/cloud/instance; for word in remuda-boot.service marker-5ecre7; do
        sudo grep -qF $word user-data.txt && echo $word; done; true";
    assert_eq!(project.shell(counts), "remuda-boot.service\n");
    assert!(project.guests.processes().iter().all(|process| !process.mentions(SECRET)));
}

fn text_arrives_and_returns_byte_for_byte(project: &Project) {
    let bytes: Vec<u8> = (0..=255).cycle().take(100_000).collect();
    project.user.write("sent", &bytes);
    project.remuda(&["cp", "sent", "web:/data/from-cp"]).exits(0);
    let script = r#"printf %s "$1" >/data/from-exec; [ -e /run/owned ] || exit 7"#;
    project.remuda(&["exec", "web", "--", "sh", "-c", script, "sh", HOSTILE]).exits(7);

    let sources = ["var", "env", "file", "exec", "secret", "cp"];
    let remote = sources.map(|source| format!("web-0:/data/from-{source}"));
    let remote = remote.iter().map(String::as_str);
    project.remuda(&["cp"].into_iter().chain(remote).chain(["."]).collect::<Vec<_>>()).exits(0);
    let back = |source| fs::read(project.user.path(&format!("from-{source}"))).unwrap();
    for source in ["var", "env", "file", "exec"] {
        assert_eq!(String::from_utf8(back(source)).unwrap(), HOSTILE, "{source}");
    }
    assert_eq!(back("secret"), SECRET.as_bytes());
    assert!(back("cp") == bytes);
}

fn the_forwarded_port_is_the_only_way_in_or_out(project: &Project) {
    let node = project.await_state("ready", "");
    let address = node["public_ip"].as_str().unwrap();
    assert!(address.starts_with("127."), "{node}");
    let (mut stream, mut reply) = (TcpStream::connect((address, 8000)).unwrap(), String::new());
    stream.write_all(b"GET /from-var HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.ends_with(HOSTILE), "{reply}");

    // A guest that is not isolated finds this computer's loopback at 10.0.2.2.
    let ours = TcpListener::bind("127.0.0.1:0").unwrap();
    ours.set_nonblocking(true).unwrap();
    let port = ours.local_addr().unwrap().port();
    let ended = project.shell(&format!("curl -sm 3 http://10.0.2.2:{port}/ || echo $?"));
    assert!(matches!(ended.trim(), "7" | "28"), "curl could connect, or did not try: {ended}");
    assert_eq!(ours.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

fn scripts_and_commands_share_one_folder(project: &Project) {
    project.user.write("config", project.remuda(&["ssh-config"]).exits(0).stdout);
    let script = "set -e; : >>rates; : >>train.py; echo plain >made-by-setup/by-ssh";
    let plain = project.user.command("ssh").args(["-F", "config", "trial-web-0", script]).output();
    assert!(plain.as_ref().unwrap().status.success(), "{plain:?}");

    project.remuda(&["cp", "sent", "web:made-by-setup/"]).exits(0);
    let seen = project.shell("pwd; python3 train.py; cat checkpoint.*; echo made-by-setup/*");
    let made = "made-by-setup/by-ssh made-by-setup/sent";
    assert_eq!(seen, format!("/home/{LOGIN}\ntrained\ncheckpoint\n{made}\n"));
}

fn a_change_is_made_in_place(project: &Project) {
    project.describe(serving(json!({ "RATE": "2" })));
    eprintln!("the update took {:.1?}", project.up());
    let facts = "test -d /proc/$(cat daemon); cat rates made-by-setup/by-ssh";
    assert_eq!(project.shell(facts), "1\n2\nplain\n");

    project.describe(serving(json!({ "RATE": "2", "setup": "ehco mistyped" })));
    project.remuda(&["up"]).exits(1).says("ehco: command not found");
    project.await_state("unhealthy", "`setup` exited with status 127");
    project.describe(serving(json!({ "RATE": "3" })));
    project.up();
    assert_eq!(project.shell(facts), "1\n2\n3\nplain\n");
}

fn faults_make_the_node_unhealthy_until_they_pass(project: &Project) {
    let signal = |name| format!("sudo systemctl kill -s {name} remuda-start");
    for (fault, reason, remedy) in [
        (&*format!(": >crash; {}", signal("KILL")), "it exited with status 9", "rm crash"),
        (&signal("STOP"), "did not answer within", &signal("CONT")),
        ("sudo umount /scratch", "volume `scratch` is not mounted", "sudo mount /scratch"),
    ] {
        project.shell(fault);
        project.await_state("unhealthy", reason);
        project.shell(remedy);
        project.await_state("ready", "");
    }
}

fn volumes_are_grown_added_and_moved(project: &Project) {
    project.shell("echo kept >/scratch/note; sudo mkdir -p /more/work");
    let volumes = json!([
        { "name": "more", "size": "1GB", "mount": "/more" },
        { "name": "scratch", "size": "3GB", "format": "xfs", "mount": "/moved" },
        { "name": "data", "size": "2GB", "format": "ext4", "mount": "/data", "keep": true },
    ]);
    project.describe(serving(json!({ "RATE": "3", "volumes": volumes })));
    project.remuda(&["up"]).exits(1).says("the volume would hide what is in /more");
    project.shell("sudo rmdir /more/work");
    project.up();
    assert_eq!(project.shell(VOLUMES), "kept\n1G\n3G\n2G\n");
}

fn a_guest_that_was_powered_off_is_started_with_its_disk(project: &Project) {
    // The connection may end before the command does.
    project.remuda(&["exec", "web-0", "--", "sudo", "poweroff"]);
    project.await_state("stopped", "");
    eprintln!("the start took {:.1?}", project.up());
    let facts = project.shell(&format!("cat made-by-setup/by-ssh; {VOLUMES}"));
    assert_eq!(facts, "plain\nkept\n1G\n3G\n2G\n");
}

fn a_failing_setup_is_reported_with_its_output(project: &Project) {
    project.describe(json!({
        "volumes": [{ "name": "data", "size": "3GB", "mount": "/data", "keep": true }],
        "setup": "echo the volume has $(cat /data/note) in $(df -BG --output=size /data) >&2\nexit 17",
    }));
    let up = project.remuda(&["up"]).exits(1);
    up.says("`setup` exited with status 17").says("the volume has last words in 1G-blocks 3G");
    assert!(project.guests.processes().is_empty());
}
