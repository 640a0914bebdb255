//! What of a workdir reaches the nodes, and what is left alone there.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::{finish, lose, node, project, put, read, submit};

/// Each path under a folder, with its mode and its contents or its target.
fn tree(top: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let (mut found, mut folders) = (BTreeMap::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder)
            .unwrap()
            .map(|it| it.unwrap().path())
            .filter(|it| !it.ends_with(".remuda") && !it.ends_with("files/volumes"))
        {
            let metadata = path.symlink_metadata().unwrap();
            let contents = fs::read_link(&path)
                .map(|it| it.as_os_str().as_bytes().to_owned())
                .or(fs::read(&path));
            found.insert(
                path.strip_prefix(top).unwrap().to_owned(),
                (metadata.mode(), contents.unwrap_or_default()),
            );
            folders.extend(metadata.is_dir().then_some(path));
        }
    }
    found
}

#[test]
fn every_kind_of_file_and_name_arrives_as_it_is_and_goes_again() {
    let user = project(2, "    setup: test -x bin/tool\n");
    let (code, long) = (user.path("code"), "long".repeat(60));
    let names = [
        "a b",
        "it's \"q\"",
        "new\nline",
        "-rf",
        "back\\slash",
        "*",
        "$(touch owned)",
        "!bang",
        "馬",
        &long,
    ];
    for name in names {
        put(&user, &format!("code/{name}/{name}"), name);
    }
    fs::write(
        code.join(OsStr::from_bytes(b"latin\xe9")),
        Vec::from_iter((0..=255).cycle().take(300_000)),
    )
    .unwrap();
    put(&user, "code/bin/tool", "#!/bin/sh\r\n");
    put(&user, "code/empty", "");
    fs::set_permissions(code.join("bin/tool"), Permissions::from_mode(0o750)).unwrap();
    fs::create_dir(code.join("hollow")).unwrap();
    for (link, target) in
        [("near", "bin/"), ("dangling", "/no/such/file"), ("far", &format!("{long}/{long}"))]
    {
        symlink(target, code.join(link)).unwrap();
    }
    user.remuda("up").exits(0).says("work-1: sent the `workdir`");
    let nodes = [0, 1].map(|index| node(&user, index).join("files"));
    nodes.iter().for_each(|node| assert_eq!(tree(node), tree(&code)));

    for name in names {
        fs::remove_dir_all(code.join(name)).unwrap();
        put(&user, &format!("code/{name}"), "a file now");
    }
    ["near", "empty"].iter().for_each(|name| fs::remove_file(code.join(name)).unwrap());
    put(&user, "code/near/inside", "a folder now");
    fs::set_permissions(code.join("bin/tool"), Permissions::from_mode(0o500)).unwrap();
    user.remuda("sync").exits(0);
    nodes.iter().for_each(|node| assert_eq!(tree(node), tree(&code)));
}

#[test]
fn only_changes_are_sent_and_what_the_node_made_stays() {
    let user = project(1, "jobs:\n  train: { run: 'true', outputs: [out] }\n");
    for name in ["same", "edited", "removed", "lost", "spoilt", "reused", "dir/ours", "out/last.pt"]
    {
        put(&user, &format!("code/{name}"), "old");
    }
    user.remuda("up").exits(0);
    let files = node(&user, 0).join("files");
    let inode = files.join("same").metadata().unwrap().ino();
    let script =
        "rm lost; for it in spoilt reused made dir/made out/last.pt; do printf node >$it; done";
    user.run(&["exec", "work-0", "--", "sh", "-c", script]).exits(0);
    put(&user, "code/edited", "new");
    ["removed", "reused", "dir/ours"]
        .iter()
        .for_each(|it| fs::remove_file(user.path("code").join(it)).unwrap());
    fs::remove_dir(user.path("code/dir")).unwrap();

    let sent = user.remuda("sync --json").exits(0).json();
    assert_eq!((&sent["nodes"][0]["files"], &sent["nodes"][0]["removed"]), (&3.into(), &2.into()));
    let held = tree(&files)
        .into_iter()
        .map(|(path, (_, it))| format!("{} {}", path.display(), String::from_utf8(it).unwrap()));
    assert_eq!(
        Vec::from_iter(held).join(", "),
        "dir , dir/made node, edited new, lost old, made node, out , out/last.pt node, reused node, same old, spoilt old, version 1\n"
    );
    assert_eq!(files.join("same").metadata().unwrap().ino(), inode);
    user.remuda("sync").exits(0).says("work-0: up to date");
}

#[test]
fn what_the_node_has_spoilt_deep_in_the_folder_is_put_back() {
    let user = project(1, "");
    for name in ["a/b/edited", "c/d/lost", "e/f/g/lost", "h/i/linked"] {
        put(&user, &format!("code/{name}"), "ours");
    }
    fs::create_dir_all(user.path("volume/i")).unwrap();
    user.remuda("up").exits(0);
    let script = "echo node >a/b/edited; rm -r c/d/lost e/f h; ln -s ~/volume h";
    user.run(&["exec", "work-0", "--", "sh", "-ec", script]).exits(0);
    assert_eq!(user.remuda("sync --json").exits(0).json()["nodes"][0]["files"], 4);
    let all = user.remuda("exec work-0 -- cat a/b/edited c/d/lost e/f/g/lost h/i/linked");
    assert_eq!(all.exits(0).stdout, "ours".repeat(4));
}

#[test]
fn what_is_ignored_or_is_remudas_own_stays_here() {
    let user = project(1, "    files: [{ path: ./config, content: placed }]\n");
    user.write("remuda.yaml", read(&user, "remuda.yaml").replace("workdir: code", "workdir: ."));
    put(&user, ".gitignore", "\u{feff}*.log\r\ndata/\r\nweights\r\n");
    put(&user, ".remudaignore", "!weights\n/notes\n");
    put(&user, "code/.gitignore", "!keep.log\n");
    for name in [
        ".git/HEAD",
        "code/.git",
        ".ssh/id",
        "a.log",
        "data/set",
        "notes",
        "config",
        "weights",
        "code/keep.log",
        "code/notes",
    ] {
        put(&user, name, "here");
    }
    user.remuda("up").exits(0);
    user.remuda("sync").exits(0).says("up to date");
    let files = tree(&node(&user, 0).join("files"));
    assert_eq!(
        Vec::from_iter(files.keys().map(|it| it.to_str().unwrap())).join(" "),
        ".gitignore .local .local/state .remudaignore code code/.gitignore code/keep.log code/notes code/version config remuda.yaml weights"
    );
    assert_eq!(files[Path::new("config")].1, b"placed");

    user.write(".remudaignore", b"\xff\xfen\0o\0");
    user.remuda("sync").exits(2).says("save it as UTF-8");
}

#[test]
fn setup_sees_the_workdir_on_a_replacement_and_again_after_up_but_not_for_a_job() {
    let user = project(1, "    setup: cat version >>\"$HOME/seen\"\n");
    user.remuda("up").exits(0);
    assert_eq!(user.remuda("plan").exits(0).stdout, "Fleet `demo`: nothing to do.\n");
    put(&user, "code/version", "2\n");
    assert_eq!(finish(&user, &submit(&user, "", "cat version"), 0), "2\n");
    put(&user, "code/version", "3\n");
    assert!(user.remuda("plan").exits(0).stdout.contains("workdir changed"));
    user.remuda("up").exits(0);
    lose(&user, 0);
    user.remuda("up").exits(0);
    assert_eq!(read(&user, "seen"), "1\n3\n3\n");
}

#[test]
fn a_workdir_past_the_limit_is_refused_before_anything_is_made() {
    let user = project(1, "");
    put(&user, "code/data/deep/set", "");
    File::options()
        .write(true)
        .open(user.path("code/data/deep/set"))
        .unwrap()
        .set_len(11 << 30)
        .unwrap();
    for command in ["up", "plan", "job submit -- true"] {
        user.remuda(command)
            .exits(2)
            .says("the limit is 10 GiB")
            .says("The largest: data/ (11.0 GiB in 1 file), version");
    }
    assert!(!user.local_cloud().exists());
    fs::remove_dir_all(user.path("code")).unwrap();
    user.remuda("check --offline").exits(2).says("there is no folder");
}
