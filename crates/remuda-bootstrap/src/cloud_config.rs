//! Our files and the user's `cloud_init` as one document.

use remuda_core::driver::Key;
use remuda_core::spec::Boot;
use remuda_core::spec::Problem;
use remuda_core::spec::yaml::{self, Map, Style, Yaml};

use crate::{RenderContext, multipart, steps};

/// How the formats start that only cloud-init itself can read.
const OPAQUE: &[&str] = &[
    "##template:",
    "#cloud-boothook",
    "#cloud-config-",
    "#include",
    "#part-handler",
    "content-type:",
    "mime-version:",
];
/// The `merge_how` for our part. Without it, our lists would replace those of an opaque part.
const APPEND: &str = "list(append)+dict(no_replace,recurse_list)+str()";
/// Starts our units without blocking, as the one with the steps waits for cloud-init to finish.
const LAUNCH: [&str; 4] = ["systemctl", "enable", "--now", "--no-block"];

struct Config(Vec<(Yaml, Yaml)>);

fn theirs(boot: &Boot) -> &str {
    boot.cloud_init.as_deref().unwrap_or_default().trim_start_matches(['\n', '\u{feff}'])
}

/// The pool's `cloud_init`, if that is a script.
pub fn their_script(boot: &Boot) -> Option<&str> {
    Some(theirs(boot)).filter(|text| text.starts_with("#!"))
}

pub fn render(context: &RenderContext) -> Result<String, Problem> {
    let in_theirs = |problem: Problem| problem.under("cloud_init");
    let (theirs, script) = (theirs(context.boot), their_script(context.boot));
    let header = theirs.lines().next().unwrap_or_default().replace(' ', "").to_lowercase();
    let is_opaque = OPAQUE.iter().any(|start| header.starts_with(start));
    let mut config = match script {
        Some(_) => Config(Vec::new()),
        None if is_opaque => Config(vec![(Yaml::bare("merge_how"), Yaml::text(APPEND))]),
        None => Config::read(theirs).map_err(in_theirs)?,
    };

    let files = steps::files(context)?.into_iter().map(|file| {
        let fields =
            [("path", file.path), ("permissions", file.mode.into()), ("content", file.content)];
        Yaml::map(fields.map(|(key, text)| (key, Yaml::Text(text))))
    });
    // Ours go first: cloud-init gives up on these at the first error, or at the user's `exit`.
    config.list("write_files", &[]).map_err(in_theirs)?.splice(..0, files);
    let timer = context.end.map(|_| "remuda-timer.service");
    let notice = context.notice().map(|_| "remuda-notice.service");
    let units = timer.into_iter().chain(notice).chain(["remuda-boot.service"]);
    let launch = LAUNCH.into_iter().chain(units);
    config.list("runcmd", &[]).map_err(in_theirs)?.insert(0, Yaml::texts(launch));
    if let Some(key) = context.public_key {
        config.authorize(key.trim(), &context.machine.key).map_err(in_theirs)?;
    }

    let ours = format!("#cloud-config\n{}", Map::from_iter(config.0).to_document(Style::Strict));
    Ok(if is_opaque { multipart::join(theirs, &ours) } else { ours })
}

impl Config {
    fn read(text: &str) -> Result<Self, Problem> {
        match yaml::read_cloud_config(text)? {
            None => Ok(Self(Vec::new())),
            Some(root) if is_null(&root) => Ok(Self(Vec::new())),
            Some(Yaml::Map(keys)) if keys.get("<<").is_some() => {
                Err(Problem::new("`<<` at the top would lose to the keys that Remuda adds")
                    .hint("write those keys out"))
            }
            Some(Yaml::Map(keys)) => Ok(Self(keys.into_entries().collect())),
            Some(_) => Err(Problem::new("neither a cloud-config nor a script")
                .hint("start it with `#cloud-config` and a mapping, or with `#!/bin/sh`")),
        }
    }

    /// The list under `name`, which starts as `initial` if the user has none.
    fn list(&mut self, name: &'static str, initial: &[Yaml]) -> Result<&mut Vec<Yaml>, Problem> {
        let position = self.0.iter().position(|(key, _)| key.as_str() == Some(name));
        let position = position.unwrap_or_else(|| {
            self.0.push((Yaml::bare(name), Yaml::bare("~")));
            self.0.len() - 1
        });
        let value = &mut self.0[position].1;
        if is_null(value) {
            *value = Yaml::List(initial.to_vec());
        }
        match value {
            Yaml::List(items) => Ok(items),
            _ => Err(Problem::new(format!("`{name}` is not a list"))
                .hint("Remuda adds to it; start each of its items with `-`")),
        }
    }

    fn authorize(&mut self, key: &str, whose: &Key) -> Result<(), Problem> {
        const KEYS: &str = "ssh_authorized_keys";
        let name = match whose {
            Key::FromCloud => return Ok(()),
            Key::ForDefaultUser => {
                self.list(KEYS, &[])?.push(Yaml::text(key));
                // A list of users without this word would leave the default one out.
                let users = self.list("users", &[Yaml::text("default")])?;
                if !users.iter().any(|user| user.as_str() == Some("default")) {
                    users.insert(0, Yaml::text("default"));
                }
                return Ok(());
            }
            Key::ForUser(name) => name,
        };
        // Top-level keys reach root, and the image's own user, whose entry may win over the one
        // below.
        self.list(KEYS, &[])?.push(Yaml::text(key));
        if name == "root" && !self.0.iter().any(|(key, _)| key.as_str() == Some("disable_root")) {
            self.0.push((Yaml::bare("disable_root"), Yaml::bare("false")));
        }
        self.list("users", &[Yaml::text("default")])?.push(Yaml::map([
            ("name", Yaml::text(name)),
            ("shell", Yaml::text("/bin/bash")),
            ("sudo", Yaml::text("ALL=(ALL) NOPASSWD:ALL")),
            (KEYS, Yaml::texts([key])),
        ]));
        Ok(())
    }
}

fn is_null(value: &Yaml) -> bool {
    matches!(value, Yaml::Bare(word) if ["", "~", "null"].contains(&word.as_str()))
}
