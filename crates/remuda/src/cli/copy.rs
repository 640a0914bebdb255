//! `cp`: one copy of a script reads, another writes, and either may run on a node.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::process::{Command, Stdio};

use remuda_engine::NodeStatus;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::reach::{Connection, Nodes};
use super::{exec, output};

const SCRIPT: &str = include_str!("copy.sh");

/// `NODE:PATH`, or a path on this computer.
#[derive(Debug, PartialEq, Eq)]
struct Location<'a> {
    node: Option<&'a str>,
    path: &'a str,
}

impl<'a> Location<'a> {
    /// As for `scp`, a colon after a slash is part of a file's name.
    fn parse(text: &'a str) -> Self {
        match text.split_once(':').filter(|(node, _)| !node.is_empty() && !node.contains('/')) {
            Some((node, "" | "~" | "~/")) => Self { node: Some(node), path: "." },
            Some((node, path)) => {
                let in_home = path.strip_prefix("~/").map(|path| path.trim_start_matches('/'));
                Self { node: Some(node), path: in_home.unwrap_or(path) }
            }
            None => Self { node: None, path: text },
        }
    }

    /// What a copy is called inside a directory. `dir/.` stands for what is in `dir`.
    fn name(&self) -> &'a str {
        let name = Path::new(self.path).file_name().and_then(|name| name.to_str());
        name.filter(|_| !self.path.trim_end_matches('/').ends_with("/.")).unwrap_or(".")
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.iter().try_for_each(|node| write!(f, "{node}:"))?;
        f.write_str(self.path)
    }
}

pub async fn cp(context: &Context, fleet: Option<&str>, paths: &[String]) -> Result<Exit, Failure> {
    let Some((target, sources @ [_, ..])) = paths.split_last() else {
        return Err(Failure::bad_input("a copy needs a source and a target"));
    };
    let sources: Vec<_> = sources.iter().map(|source| Location::parse(source)).collect();
    let target = Location::parse(target);
    if target.path.is_empty() {
        return Err(Failure::bad_input("the target is empty"));
    }
    for Location { path, .. } in sources.iter().filter(|source| source.node.is_none()) {
        if target.node.is_none() {
            return Err(Failure::bad_input(format!(
                "neither `{path}` nor the target is on a node"
            ))
            .hint("write a node's path like workers-0:/data"));
        }
        let found = Path::new(path).metadata();
        found.map_err(|error| Failure::bad_input(format!("cannot read {path}: {error}")))?;
    }
    let named = Vec::from_iter(sources.iter().chain([&target]).filter_map(|it| it.node));
    let nodes = Nodes::load_for(context, fleet, &named).await?;
    let receivers = target.node.map(|name| nodes.pool_or_one(name)).transpose()?;
    let mut files = Vec::new();
    for source in &sources {
        let connection = match source.node {
            Some(name) => Some(nodes.log_in(context, nodes.one(name)?).await?),
            None => None,
        };
        files.push((connection, source));
    }
    if files.len() > 1 {
        context.unless_interrupted(refuse_clashes(&files)).await?;
    }
    // With a trailing slash, the script treats the target as a directory.
    let path = format!("{}{}", target.path, if sources.len() > 1 { "/" } else { "" });
    let copy_all = async |to: Option<Connection<'_>>| {
        for (from, source) in &files {
            let reader = script(*from, ["send", source.path])?;
            let writer = script(to, ["receive", &path, source.name()])?;
            let (read, written) = pipe(context, reader, writer).await?;
            for (connection, exit) in [(*from, read), (to, written)] {
                if let Some(connection) = connection {
                    connection.explain(context, exit).await;
                }
            }
            if (read, written) != (Exit::DONE, Exit::DONE) {
                let place = to
                    .map(|connection| format!(" to {}", connection.host.name))
                    .unwrap_or_default();
                return Err(Failure::failed(format!("{} was not copied{place}", source.path)));
            }
        }
        Ok(())
    };
    let outcomes = match receivers {
        None => vec![copy_all(None).await],
        Some(receivers) => {
            let copy =
                async |_: &NodeStatus, connection: Result<_, _>| copy_all(Some(connection?)).await;
            nodes.on_each(context, &receivers, copy).await
        }
    };
    if context.is_interrupted() {
        return Ok(Exit::INTERRUPTED);
    }
    let failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    if failures.is_empty() {
        if context.options.json {
            output::json(&serde_json::json!({ "ok": true }));
        }
        return Ok(Exit::DONE);
    }
    Err(Failure::failed(failures.iter().map(Failure::to_string).collect::<Vec<_>>().join("\n")))
}

/// Refuses sources of which one would overwrite another in the target directory.
async fn refuse_clashes(files: &[(Option<Connection<'_>>, &Location<'_>)]) -> Result<(), Failure> {
    let mut taken = BTreeMap::new();
    for (connection, source) in files {
        let names = match source.name() {
            "." => names_in(*connection, source).await?,
            name => vec![name.into()],
        };
        for name in names {
            if let Some(other) = taken.insert(name.clone(), source).filter(|it| *it != source) {
                let name = String::from_utf8_lossy(&name);
                return Err(Failure::bad_input(format!(
                    "`{other}` and `{source}` would both be copied to `{name}`; nothing was copied"
                ))
                .hint("copy them one at a time, each to a name or a directory of its own"));
            }
        }
    }
    Ok(())
}

async fn names_in(
    connection: Option<Connection<'_>>,
    directory: &Location<'_>,
) -> Result<Vec<Vec<u8>>, Failure> {
    let mut command = script(connection, ["list", directory.path])?;
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    let listed = exec::spawn(command)?.wait_with_output().await.map_err(Failure::failed)?;
    if !listed.status.success() {
        return Err(Failure::failed(format!("cannot list `{directory}`; nothing was copied")));
    }
    let names = listed.stdout.split(|byte| *byte == 0).filter_map(|path| path.strip_prefix(b"./"));
    Ok(names.map(Vec::from).collect())
}

fn script<const N: usize>(
    connection: Option<Connection>,
    arguments: [&str; N],
) -> Result<Command, Failure> {
    let argv = ["sh", "-c", SCRIPT, "remuda"].into_iter().chain(arguments);
    let argv: Vec<_> = argv.map(String::from).collect();
    connection.map_or_else(
        || {
            let mut command = Command::new("/bin/sh");
            command.args(&argv[1..]);
            Ok(command)
        },
        |connection| connection.command(&argv),
    )
}

async fn pipe(
    context: &Context,
    mut reader: Command,
    mut writer: Command,
) -> Result<(Exit, Exit), Failure> {
    let (out, into) = std::io::pipe().map_err(Failure::failed)?;
    reader.stdin(Stdio::null()).stdout(into);
    writer.stdin(out);
    let (mut reader, mut writer) = (exec::spawn(reader)?, exec::spawn(writer)?);
    Ok(tokio::join!(exec::wait(context, &mut reader), exec::wait(context, &mut writer)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_has_a_node_a_path_and_a_name() {
        for (text, node, path, name) in [
            ("a-0:/x/y/", Some("a-0"), "/x/y/", "y"),
            ("a-0:", Some("a-0"), ".", "."),
            ("a-0:~/b:c", Some("a-0"), "b:c", "b:c"),
            ("./a:b", None, "./a:b", "a:b"),
            ("src/.", None, "src/.", "."),
            ("..", None, "..", "."),
        ] {
            let location = Location::parse(text);
            assert_eq!((location.node, location.path, location.name()), (node, path, name));
        }
    }
}
