//! A real guest as the lent host, with its own accounts, `/proc` and `/var/tmp`.

use std::fs;

use remuda_testkit::guest::{Guests, LOGIN};
use remuda_testkit::sshd::write_program;
use remuda_testkit::user::{User, eventually};
use serde_json::{Value, json};

use super::{sh, write_fleet};

const REMUDA: &str = env!("CARGO_BIN_EXE_remuda");
/// The guest's name in the SSH configuration.
const HOST: &str = "owned-box-0";
/// Makes `ada`, who may not use `sudo`, with a file and a process of her own.
const OWNERS_KEYS: &str = r#"    timeout: 30m
    setup: |
      useradd -m -s /bin/bash -p '*' ada
      install -D -m 600 -o ada .ssh/authorized_keys /home/ada/.ssh/authorized_keys
      echo hers >/home/ada/version
      chown -R ada: /home/ada
"#;
/// All that `ada` has on the guest, and whatever is in the folders that all share.
const INVENTORY: &str =
    "sudo find / -xdev -user ada | sort; ls -A /var/tmp; sudo cat /home/ada/version
    pgrep -au ada | grep -v ' sshd: '";

fn borrower(owner: &User, login: &str, keys: &Value) -> User {
    let mut user = User::new(REMUDA);
    // `ssh` does not look for its configuration under `HOME`.
    let client = format!("exec /usr/bin/ssh -F '{}' \"$@\"", owner.path("ssh_config").display());
    write_program(&user.path("bin/ssh"), &client);
    let search_path = format!("{}:/usr/bin:/bin", user.path("bin").display());
    user.set([("PATH", &*search_path), ("TOKEN", "hush-hush")]);
    write_fleet(&user, &json!({ "kind": "ssh", "hosts": [format!("{login}@{HOST}")] }), keys);
    user
}

#[test]
#[ignore = "needs labs/guest-image"]
fn the_real_guest_is_lent_to_a_login_without_root_and_comes_back_as_it_was() {
    let (guests, owner) = (Guests::start(), User::new(REMUDA));
    owner.write("remuda.yaml", guests.fleet_file("owned", "box") + OWNERS_KEYS);
    owner.slowly("up --yes").exits(0);
    owner.write("ssh_config", owner.remuda("ssh-config").exits(0).stdout);

    let keys = json!({
        "timeout": "20m",
        "cpus": 1,
        "workdir": "code",
        "env": { "TOKEN": { "env": "TOKEN" } },
        "files": [{ "path": "note", "content": "noted\n" }],
        "packages": ["curl"],
        "setup": "id -un >seen; cat version note >>seen",
        "start": "setsid env -i sleep 7001 & exec python3 -m http.server --bind 127.0.0.1 8000",
        "ready": { "http": "http://localhost:8000/seen" },
    });
    let ada = borrower(&owner, "ada", &keys);
    fs::create_dir(ada.path("code")).unwrap();
    ada.write("code/version", "1\n");
    let hers = "! sudo -n true 2>/dev/null && { setsid sleep 7000 >/dev/null 2>&1 </dev/null & }";
    assert!(ada.command("ssh").args(["-l", "ada", HOST, hers]).status().unwrap().success());
    let before = sh(&owner, "box-0", INVENTORY);
    assert!(before.contains("\nhers\n") && before.ends_with(" sleep 7000\n"), "{before}");

    ada.slowly("up --yes").exits(0);
    assert_eq!(sh(&ada, "work-0", "cat seen; echo $TOKEN"), "ada\n1\nnoted\nhush-hush\n");
    ada.write("code/version", "2\n");
    let script = "id -un; cp version out";
    ada.run(&["job", "submit", "--yes", "--output", "out", "--", "sh", "-c", script]).exits(0);
    ada.slowly("job wait 1").exits(0);
    assert_eq!(ada.remuda("job logs 1").exits(0).stdout, "ada\n");
    sh(&ada, "work-0", "setsid sleep 7002 >/dev/null 2>&1 &");

    for login in ["ada", LOGIN] {
        let second = borrower(&owner, login, &json!({}));
        second.remuda("up --yes").exits(1).says("fleet `demo` has it, as `ada`");
        second.remuda("down --yes").exits(0);
    }
    let during = sh(&owner, "box-0", INVENTORY);
    for ours in
        ["/work/seen\n", "\nremuda-claim\n", " sleep 7001\n", " sleep 7002\n", "http.server"]
    {
        assert!(during.contains(ours), "{ours}: {during}");
    }

    ada.slowly("down --yes").exits(0);
    assert_eq!(sh(&owner, "box-0", INVENTORY), before);
    ada.remuda("job fetch 1 got").exits(0);
    assert_eq!(fs::read_to_string(ada.path("got/rank-0/out")).unwrap(), "2\n");

    a_reboot_and_the_nodes_own_use_of_sudo_are_dealt_with(&owner);
    owner.slowly("down --yes").exits(0);
}

fn a_reboot_and_the_nodes_own_use_of_sudo_are_dealt_with(owner: &User) {
    let keys = json!({
        "timeout": "20m",
        "setup": "echo once >>setups; sudo install -D -m 600 setups roots/own",
        "start": "sudo sleep 7003",
    });
    let user = borrower(owner, LOGIN, &keys);
    let has_started = || !sh(owner, "box-0", "pgrep -u root -fx 'sleep 7003' || true").is_empty();
    user.slowly("up --yes").exits(0);
    eventually("`start`", has_started);

    let boot = || owner.remuda("exec box-0 -- cat /proc/sys/kernel/random/boot_id").stdout;
    let first_boot = boot();
    sh(
        owner,
        "box-0",
        "sudo systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot",
    );
    eventually("the reboot", || ![&*first_boot, ""].contains(&&*boot()));
    eventually("`start` again", || user.states() == ["work-0 ready"] && has_started());
    assert_eq!(sh(&user, "work-0", "cat setups"), "once\n");

    let mount = sh(&user, "work-0", "mkdir data; sudo mount --bind /home/ada data; echo $PWD/data");
    user.remuda("down --yes").exits(3).says("/work/data is a mount point");
    sh(owner, "box-0", &format!("sudo umount {mount}"));
    user.slowly("down --yes").exits(0);
    let left = sh(
        owner,
        "box-0",
        "sudo cat /home/ada/version; find ~ /var/tmp -maxdepth 1 -name 'remuda-*'",
    );
    assert_eq!((&*left, has_started()), ("hers\n", false));
}
