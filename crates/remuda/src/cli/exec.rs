//! Commands on nodes: `exec`, `ssh`, and the middle of `run`.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures_util::FutureExt;
use remuda_core::console::{self, Stream};
use remuda_core::driver::LogSink;
use remuda_engine::{Interrupt, NodeStatus};
use rustix::process::{Pid, Signal};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader, Stdin};
use tokio::process::{Child, ChildStdin};
use tokio::sync::watch;

use super::context::Context;
use super::exit::{Exit, Failure};
use super::input::SharedInput;
use super::reach::{Connection, Nodes};
use super::stream::{self, JsonString, Spool};
use super::{output, signals};

/// The time between asking an interrupted command to end and killing it.
const GRACE: Duration = Duration::from_secs(10);
/// How long output is read after a command's end, since its background processes can hold the pipe
/// open.
const LAST_OUTPUT: Duration = Duration::from_millis(500);
/// A longer line is broken, so that output without newlines still flows.
const LONGEST_LINE: u64 = 64 * 1024;

pub async fn exec(
    context: &Context,
    fleet: Option<&str>,
    target: &str,
    argv: &[String],
) -> Result<Exit, Failure> {
    let nodes = Nodes::load_for(context, fleet, &[target]).await;
    context.meanwhile(async { on_target(context, &nodes?, target, argv).await }).await
}

async fn on_target(
    context: &Context,
    nodes: &Nodes,
    target: &str,
    argv: &[String],
) -> Result<Exit, Failure> {
    if context.options.json || nodes.of_pool(target).is_some() {
        let chosen = nodes.pool_or_one(target)?;
        let input = if chosen.len() == 1 { Input::Inherited } else { Input::piped(chosen.len()) };
        return on_nodes(context, nodes, &chosen, argv, &input).await;
    }
    let connection = nodes.log_in(context, nodes.one(target)?).await?;
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    let directly = async {
        output::flushed().await;
        let stdio = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
        Ok(connection.access.run_directly(connection.host, argv, stdio).await)
    };
    let exit = match context.unless_interrupted(directly).await {
        Ok(Some(status)) => Exit(status),
        Ok(None) => attached(context, connection.command(argv)?).await?,
        Err(_) => Exit::INTERRUPTED,
    };
    Ok(connection.explain(context, exit).await)
}

pub async fn ssh(
    context: &Context,
    fleet: Option<&str>,
    name: &str,
    argv: &[String],
) -> Result<Exit, Failure> {
    let nodes = Nodes::load(context, fleet).await?;
    let connection = nodes.log_in(context, nodes.one(name)?).await?;
    let command = connection.access.terminal(connection.host, argv).map_err(Failure::failed)?;
    let exit = attached(context, command).await?;
    Ok(connection.explain(context, exit).await)
}

/// Runs one command on our own terminal.
pub async fn attached(context: &Context, command: Command) -> Result<Exit, Failure> {
    // The command writes to the terminal itself, and must not overtake our own lines.
    context.unless_interrupted(output::flushed().map(Ok)).await?;
    Ok(wait(context, &mut spawn(command)?).await)
}

/// What a command on nodes reads.
pub enum Input {
    Nothing,
    Inherited,
    Shared(Box<SharedInput<Stdin>>),
}

impl Input {
    /// Our stdin, copied to this many nodes, unless it is a terminal.
    pub fn piped(nodes: usize) -> Self {
        match nodes {
            _ if io::stdin().is_terminal() => Self::Nothing,
            1 => Self::Inherited,
            _ => Self::Shared(Box::new(SharedInput::new(tokio::io::stdin()))),
        }
    }

    fn stdio(&self) -> Stdio {
        match self {
            Self::Nothing => Stdio::null(),
            Self::Inherited => Stdio::inherit(),
            Self::Shared(_) => Stdio::piped(),
        }
    }

    /// Feeds the input to `pipe`, and completes only if it cannot be passed on whole. The pipe then
    /// stays open, so that the command does not mistake a part of the input for all of it.
    async fn feed(&self, pipe: &mut Option<ChildStdin>) -> Failure {
        if let (Self::Shared(input), Some(open)) = (self, pipe.as_mut())
            && let Err(error) = input.feed(open).await
        {
            return Failure::failed(format!("cannot pass stdin on: {error}"))
                .hint("it is spooled in $TMPDIR; check that there is room, or use `remuda cp`");
        }
        *pipe = None;
        std::future::pending().await
    }
}

struct Outcome {
    node: String,
    exit_code: u8,
    stdout: Spool,
    stderr: Spool,
}

/// Runs a command on all of `chosen` at once. Returns the status of the first of them that failed.
pub async fn on_nodes(
    context: &Context,
    nodes: &Nodes,
    chosen: &[&NodeStatus],
    argv: &[String],
    input: &Input,
) -> Result<Exit, Failure> {
    let outcomes = nodes.on_each(context, chosen, async |node, connection| {
        let mut outcome = Outcome {
            node: node.name.clone(),
            exit_code: 0,
            stdout: Spool::new(),
            stderr: Spool::new(),
        };
        let exit = async { on_node(context, connection?, argv, input, &mut outcome).await }.await;
        let exit = exit.unwrap_or_else(|failure| {
            outcome.stderr = Spool::new();
            outcome.stderr.append(failure.to_string().as_bytes());
            failure.report(false)
        });
        Outcome { exit_code: exit.0, ..outcome }
    });
    let outcomes = outcomes.await;
    let failed = || outcomes.iter().filter(|outcome| outcome.exit_code != 0);
    failed().for_each(|outcome| {
        output::say(format!("{} ended with status {}", outcome.node, outcome.exit_code))
    });
    let exit = failed().next().map_or(Exit::DONE, |outcome| Exit(outcome.exit_code));
    if context.options.json {
        stream::print_in_background(async move |out| print_json(outcomes, out).await);
    }
    Ok(exit)
}

/// Streams the outcomes in the layout of [`output::json`], which needs a whole document in memory.
async fn print_json(outcomes: Vec<Outcome>, mut out: impl LogSink) -> io::Result<()> {
    let is_empty = outcomes.is_empty();
    let _ = out.write(b"{\n  \"nodes\": [").await;
    for (index, Outcome { node, exit_code, stdout, stderr }) in outcomes.into_iter().enumerate() {
        let (comma, node) = (if index > 0 { "," } else { "" }, json!(node));
        let head =
            format!("{comma}\n    {{\n      \"exit_code\": {exit_code},\n      \"node\": {node},");
        let _ = out.write(head.as_bytes()).await;
        for (key, spool, closing) in [("stderr", stderr, ","), ("stdout", stdout, "\n    }")] {
            let mut string = JsonString::after(format!("\n      \"{key}\": "), &mut out);
            spool.copy_to(&mut string).await?;
            let _ = string.close(closing).await;
        }
    }
    let _ = out.write(if is_empty { b"]\n}\n" } else { b"\n  ]\n}\n" }).await;
    Ok(())
}

async fn on_node(
    context: &Context,
    connection: Connection<'_>,
    argv: &[String],
    input: &Input,
    outcome: &mut Outcome,
) -> Result<Exit, Failure> {
    let mut command = connection.command(argv)?;
    command.stdin(input.stdio()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // Declared before the child, so that the child is killed before its input is closed.
    let mut stdin;
    let mut child = spawn(command)?;
    stdin = child.stdin.take();
    let exit = {
        let prefix = (!context.options.json).then(|| format!("[{}] ", outcome.node));
        let (prefix, ended) = (prefix.as_deref(), watch::Sender::new(false));
        let Outcome { stdout, stderr, .. } = outcome;
        let out = relay(child.stdout.take(), prefix, Stream::Out, stdout, ended.subscribe());
        let err = relay(child.stderr.take(), prefix, Stream::Err, stderr, ended.subscribe());
        let mut relays = std::pin::pin!(async { tokio::join!(out, err) });
        let mut end = std::pin::pin!(async {
            tokio::select! {
                exit = wait(context, &mut child) => Ok(exit),
                failure = input.feed(&mut stdin) => Err(failure),
            }
        });
        tokio::select! {
            _ = &mut relays => end.await,
            exit = &mut end => {
                ended.send_replace(true);
                let _ = tokio::time::timeout(LAST_OUTPUT, relays).await;
                exit
            }
        }
    };
    outcome.stdout.check().and(outcome.stderr.check())?;
    Ok(connection.explain(context, exit?).await)
}

/// Prints whole lines with a prefix, or spools them if there is no prefix.
async fn relay(
    from: Option<impl AsyncRead + Unpin>,
    prefix: Option<&str>,
    to: Stream,
    kept: &mut Spool,
    mut ended: watch::Receiver<bool>,
) {
    let Some(mut from) = from.map(BufReader::new) else { return };
    loop {
        let mut line = Vec::new();
        if !matches!((&mut from).take(LONGEST_LINE).read_until(b'\n', &mut line).await, Ok(1..)) {
            return;
        }
        match prefix {
            Some(prefix) => {
                let line = line.strip_suffix(b"\n").unwrap_or(&line);
                // Once a command has ended, its pipe must be drained in time, however slow our
                // reader is.
                tokio::select! {
                    biased;
                    _ = ended.wait_for(|has_ended| *has_ended) => {}
                    () = output::room() => {}
                }
                console::write(to, &[prefix.as_bytes(), line, b"\n"].concat());
            }
            None => kept.append(&line),
        }
    }
}

pub fn spawn(command: Command) -> Result<Child, Failure> {
    let program = command.get_program().to_string_lossy().into_owned();
    tokio::process::Command::from(command).kill_on_drop(true).spawn().map_err(|error| {
        // The statuses that a shell gives.
        let exit = Exit(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 });
        Failure::new(exit, format!("cannot run `{program}`: {error}"))
    })
}

/// Waits for a child, and passes an interrupt on to it.
pub async fn wait(context: &Context, child: &mut Child) -> Exit {
    let interrupted = |level| signals::reached(context.interrupts.clone(), level);
    tokio::select! {
        biased;
        () = interrupted(Interrupt::RollBack) => {}
        status = child.wait() => return status.map_or(Exit::FAILED, Exit::from),
    }
    // The child is not reaped yet, so its id is still its own.
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        let _ = rustix::process::kill_process(pid, Signal::TERM);
    }
    tokio::select! {
        _ = tokio::time::timeout(GRACE, child.wait()) => {}
        () = interrupted(Interrupt::Abort) => {}
    }
    let _ = child.kill().await;
    Exit::INTERRUPTED
}
