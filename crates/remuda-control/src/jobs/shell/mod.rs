//! The [`Runner`] of real nodes: shell scripts, which need only what any Linux image has.
//!
//! Each rank has a folder, `.remuda/jobs/KEY` in the working folder:
//!
//! | File | Says |
//! |---|---|
//! | `runner`, `run` | What to run. The folder appears with them, whole. |
//! | `started` | That it has been launched or stopped. It is made once, and is on disk before the command starts. |
//! | `lock` | By its lock, that the runner lives. |
//! | `stop` | That it is to end. |
//! | `status`, `log` | How it ended, and what it printed. |

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use async_trait::async_trait;
use remuda_bootstrap::shell::{line, minified, quote};
use remuda_core::spec::Digest;
use remuda_engine::Link;

use super::masks::mask;
use super::{Action, Ending, Launch, NodeError, Runner, Watch, Watched};
use crate::script::{self, Pipes, read_field, read_words};

const GPUS: &str = include_str!("gpus.sh");
/// The most of a log that one call brings.
const PIECE: u64 = 4 << 20;

pub struct ShellRunner;

async fn run<T: Send + 'static>(
    link: &Link,
    script: &str,
    arguments: Vec<String>,
    talk: impl FnOnce(Pipes) -> io::Result<T> + Send + 'static,
) -> Result<T, NodeError> {
    let no_access = || NodeError::Failed("Remuda cannot run commands on this kind of cloud".into());
    script::run(link.driver.access().ok_or_else(no_access)?, &link.host, script, arguments, talk)
        .await
}

#[async_trait]
impl Runner for ShellRunner {
    async fn count_gpus(&self, link: &Link) -> Result<u32, NodeError> {
        let script = format!("{GPUS}find_gpus || exit\necho \"$gpus\"\n");
        let gpus =
            run(link, &script, Vec::new(), |mut pipes| read_words(&mut pipes.output)).await?;
        Ok(gpus.len() as u32)
    }

    async fn prepare(&self, link: &Link, mut launch: Launch) -> Result<bool, NodeError> {
        let (files, mut workdir) = (files_of(&launch), launch.workdir.take());
        let snapshot = workdir.as_ref().map(|(_, delivery)| delivery.snapshot);
        if let Some(archive) = &launch.restore {
            let archives = File::open(archive)?;
            let merging = tokio::task::spawn_blocking(move || merged(archives));
            let archive = merging.await.map_err(io::Error::other)??;
            let arguments = vec![launch.key.clone(), archive.metadata()?.len().to_string()];
            let send = move |mut pipes: Pipes| io::copy(&mut &archive, &mut pipes.input);
            run(link, include_str!("restore.sh"), arguments, send).await?;
        }
        if launch.was_sent
            && let Some(is_staying) = try_prepare(link, &launch.key, snapshot, &files).await?
        {
            return Ok(is_staying);
        }
        if let Some(((snapshots, delivery), access)) = workdir.take().zip(link.driver.access()) {
            snapshots.send(access, &link.host, delivery).await?;
        }
        let prepared = try_prepare(link, &launch.key, snapshot, &files).await?;
        prepared
            .ok_or_else(|| NodeError::Unreachable("it was sent another `workdir` meanwhile".into()))
    }

    async fn watch(&self, link: &Link, watch: Watch) -> Result<Watched, NodeError> {
        let (action, grace) = match watch.action {
            Action::Look => ("look", 0),
            Action::Launch => ("launch", 0),
            Action::Stop(grace) => ("stop", grace),
        };
        let numbers = [grace.into(), watch.wait.as_secs(), watch.offset + 1, PIECE];
        let arguments =
            [watch.key, action.to_owned()].into_iter().chain(numbers.map(|it| it.to_string()));
        let script = [include_str!("processes.sh"), include_str!("watch.sh")].concat();
        run(link, &script, arguments.chain(watch.secrets).collect(), read_watched).await
    }

    async fn fetch_outputs(
        &self,
        link: &Link,
        paths: Vec<String>,
        mut to: File,
    ) -> Result<(), NodeError> {
        let receive = move |mut pipes: Pipes| io::copy(&mut pipes.output, &mut to).map(drop);
        run(link, include_str!("outputs.sh"), paths, receive).await
    }
}

/// One archive in place of several, since BusyBox reads only the first.
fn merged(archives: File) -> io::Result<File> {
    let mut archives = tar::Archive::new(io::BufReader::new(archives));
    archives.set_ignore_zeros(true);
    let mut one = tar::Builder::new(tempfile::tempfile()?);
    for entry in archives.entries()?.raw(true) {
        let entry = entry?;
        one.append(&entry.header().clone(), entry)?;
    }
    let mut file = one.into_inner()?;
    file.rewind().map(|()| file)
}

/// Returns whether the machine is staying, or `None` if it lacks the snapshot.
async fn try_prepare(
    link: &Link,
    key: &str,
    snapshot: Option<Digest>,
    files: &str,
) -> Result<Option<bool>, NodeError> {
    let arguments = vec![key.to_owned(), snapshot.map(|it| it.to_string()).unwrap_or_default()];
    let files = files.to_owned();
    let talk = move |Pipes { mut input, mut output }: Pipes| {
        // The node may answer without reading this.
        let _ = input.write_all(files.as_bytes());
        drop(input);
        read_words(&mut output)
    };
    let answer = run(link, include_str!("prepare.sh"), arguments, talk).await?;
    Ok((answer != ["stale"]).then(|| answer != ["notice"]))
}

/// A command that writes a rank's files in `$new`. If it is cut short, none of it runs. It goes on
/// stdin, since the user's text may be too long for an argument.
fn files_of(launch: &Launch) -> String {
    let exports = |variables: &[(String, String)]| {
        variables.iter().fold(String::new(), |mut all, (name, value)| {
            let _ = writeln!(all, "export {name}={}", quote(value));
            all
        })
    };
    let command = match &launch.command[..] {
        [] if launch.script.starts_with("#!") => r#""$rank/run""#.to_owned(),
        [] => r#""$(command -v bash || echo sh)" -e "$rank/run""#.to_owned(),
        words => line(words.iter().map(String::as_str)),
    };
    let places = launch.gpus.as_ref().map_or("all".to_owned(), |all| {
        all.iter().map(|place| (place + 1).to_string()).collect::<Vec<_>>().join(" ")
    });
    let runner = format!(
        "limit={} places={} addresses={}\nexport_variables() {{\n{}}}\nrun_command() {{\nset -- {command}\n{}exec \"$setsid\" -- \"$@\"\n}}\n{}",
        launch.timeout.map_or(0, |it| it.as_millis().div_ceil(1000)),
        quote(&places),
        quote(&launch.addresses.join(" ")),
        exports(&launch.variables),
        exports(&launch.env),
        minified(&[GPUS, include_str!("processes.sh"), include_str!("runner.sh")].concat()),
    );
    let run = match launch.command.is_empty() {
        true => format!(
            "printf %s {} >\"$new/run\" && chmod +x \"$new/run\" &&\n",
            quote(&launch.script)
        ),
        false => String::new(),
    };
    format!("{{\n{run}printf %s {} >\"$new/runner\"\n}}", quote(&runner))
}

fn read_watched(Pipes { mut output, .. }: Pipes) -> io::Result<Watched> {
    let words = read_words(&mut output)?;
    let word = |place: usize| words.get(place).map_or("", String::as_str);
    let ending = match (word(0), word(1).parse()) {
        ("running", _) => None,
        ("exited", Ok(status)) => Some(Ending::Exited(status)),
        ("timeout", _) => Some(Ending::TimedOut),
        ("full", _) => Some(Ending::DiskFull),
        ("stop", _) => Some(Ending::Stopped),
        ("notice", _) => Some(Ending::Preempted),
        ("missing", _) => Some(Ending::Missing),
        _ => Some(Ending::Vanished),
    };
    let (mut secrets, mut log) = (Vec::new(), Vec::new());
    read_field(&mut output, 0, &mut secrets)?;
    secrets.pop().filter(|end| *end == 0).ok_or(io::ErrorKind::UnexpectedEof)?;
    let has_more = output.take(PIECE).read_to_end(&mut log)? as u64 == PIECE;
    mask(&mut log, &secrets, ending.is_some() && !has_more);
    let lasted = word(2).parse::<u32>().ok().map(|it| Duration::from_millis(10) * it);
    Ok(Watched { end: ending.map(|it| (it, lasted)), log, has_more })
}
