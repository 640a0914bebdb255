//! User data as a POSIX script, for a node without cloud-init.

use remuda_core::driver::{Delivery, Key};
use remuda_core::spec::Problem;

use crate::payload::{File, LIB, PRIVATE, PROGRAM, PUBLIC};
use crate::shell::{joined, line, minified, quote};
use crate::{Form, RenderContext, firewall, steps};

const ENV: &str = "/etc/remuda/env";

/// The ends of the paths that no update brings, or that a node needs to take one.
const BEFORE_AN_UPDATE: [&str; 8] = [
    "/remuda/machine",
    "/remuda/node",
    "/remuda/notice",
    "/remuda/wake",
    "/remuda-boot.service",
    "/remuda-notice.service",
    "/limits.d/remuda.conf",
    firewall::RULES,
];

pub fn render(context: &RenderContext) -> Result<String, Problem> {
    let RenderContext { machine, token, public_key, .. } = *context;
    let is_lent = machine.delivery == Delivery::Lent;
    // Without its folder, a lent host's tree would be the host's own.
    let root = if is_lent { "${REMUDA_ROOT:?}" } else { "${REMUDA_ROOT-}" };
    let head = format!("root={root} token={token}");
    let mut script = joined(&[&head, include_str!("scripts/delivery/put.sh")]);
    for file in files(context)? {
        script += &(line(["put", &file.path, file.mode, &file.content]) + "\n");
    }
    let mut add = |part: &str| script += &minified(part.trim_start_matches("#!/bin/sh\n"));
    if let Some(key) = public_key.filter(|_| machine.key != Key::FromCloud && !is_lent) {
        add(&format!("key={}", quote(key.trim())));
        add(include_str!("scripts/delivery/authorize.sh"));
    }
    let wake = format!("\"$root{LIB}/wake\"");
    match machine.delivery {
        Delivery::CloudInit | Delivery::Script => {
            let notice = context.notice().map_or("", |_| " remuda-notice.service");
            add(&format!("systemctl enable --now --no-block remuda-boot.service{notice}"));
        }
        Delivery::Lent => {
            add(include_str!("scripts/delivery/lent.sh"));
            add(&wake);
        }
        Delivery::Container { sshd_port, kept_folder } => {
            add(include_str!("scripts/delivery/container.sh"));
            add(&wake);
            if let Some(port) = sshd_port {
                let kept = kept_folder.map(|it| format!("$root{it}/.remuda/host-keys/{token}"));
                add(&format!("port={port} kept={}", kept.unwrap_or_default()));
                add(include_str!("scripts/delivery/sshd.sh"));
            }
        }
    }
    refuse_nul(&script).map(|()| script)
}

/// If Remuda will log in, only the files that let it send the rest: these clouds take little, and
/// show it to whoever lists the account.
fn files(context: &RenderContext) -> Result<Vec<File>, Problem> {
    let mut files = steps::files(context)?;
    let file = |path: &str, mode, content: &str| File {
        path: path.to_owned(),
        mode,
        content: minified(content),
    };
    let is_bare = context.form == Form::Bare;
    if context.boot.defers_secrets || is_bare {
        let is_first = |path: &str| BEFORE_AN_UPDATE.iter().any(|end| path.ends_with(end));
        files.retain(|file| is_first(&file.path) || (is_bare && file.path == ENV));
        files.extend((!is_bare).then(|| file(ENV, PUBLIC, steps::READ_NODE)));
        files.push(file(
            &format!("{LIB}/boot"),
            PROGRAM,
            include_str!("scripts/delivery/await.sh"),
        ));
    }
    files.extend([
        file("/var/log/remuda.log", PRIVATE, ""),
        file("/var/lib/cloud/instance/remuda/cloud-init.done", PUBLIC, ""),
    ]);
    Ok(files)
}

pub fn refuse_nul(script: &str) -> Result<(), Problem> {
    if script.contains('\0') {
        let problem = Problem::new("one of `files` holds a NUL character");
        return Err(problem.hint("write other data than text in base64"));
    }
    Ok(())
}
