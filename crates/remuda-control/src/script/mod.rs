//! Runs one of Remuda's scripts on a node, in its working folder, and talks to it through pipes.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter};
use std::process::Stdio;

use remuda_bootstrap::shell::minified;
use remuda_core::driver::{Access, Host};
use tokio::io::{AsyncRead, AsyncReadExt};

/// The line with which a script begins, so that whatever a login prints is not mistaken for it.
const GREETING: &[u8] = b"remuda-script\n";
/// The statuses of `prelude.sh`, for a full disk and for a script that cannot work.
const DISK_FULL: i32 = 28;
const REFUSED: i32 = 65;
/// How much of the end of a script's stderr is kept.
const LONGEST_COMPLAINT: usize = 2000;

/// Why a call to a node has failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NodeError {
    /// The node did not answer, or broke off. The call may or may not have acted.
    #[error("{0}")]
    Unreachable(String),
    #[error("its disk is full")]
    DiskFull,
    /// Another try would most likely end alike.
    #[error("{0}")]
    Failed(String),
}

impl From<io::Error> for NodeError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// A script's stdin and stdout.
pub struct Pipes {
    pub input: PipeWriter,
    pub output: BufReader<PipeReader>,
}

/// Runs `script`, and `talk` on a thread of its own. Dropping the future ends both.
pub async fn run<T: Send + 'static>(
    access: &dyn Access,
    host: &Host,
    script: &str,
    arguments: Vec<String>,
    talk: impl FnOnce(Pipes) -> io::Result<T> + Send + 'static,
) -> Result<T, NodeError> {
    let unreachable =
        |error: remuda_core::driver::CloudError| NodeError::Unreachable(error.message);
    access.connect(host).await.map_err(unreachable)?;
    let text = minified(&[include_str!("prelude.sh"), script].concat());
    let argv = [vec!["sh".into(), "-c".into(), text, "remuda".into()], arguments].concat();
    let ((its_input, input), (output, its_output)) = (io::pipe()?, io::pipe()?);
    let mut child =
        tokio::process::Command::from(access.command(host, &argv).map_err(unreachable)?)
            .stdin(its_input)
            .stdout(its_output)
            .stderr(Stdio::piped())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| {
                NodeError::Unreachable(format!("no command can be started: {error}"))
            })?;
    let talking = tokio::task::spawn_blocking(move || {
        let (mut output, mut line) = (BufReader::with_capacity(64 << 10, output), Vec::new());
        while !line.ends_with(GREETING) {
            line.clear();
            if read_field(&mut output, b'\n', &mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        talk(Pipes { input, output })
    });
    let stderr = child.stderr.take();
    let (talked, said, status) = tokio::join!(talking, last_words(stderr), child.wait());
    let broke_off = |error: &io::Error| {
        matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe)
    };
    match (talked.map_err(io::Error::other)?, status?.code()) {
        (Ok(result), Some(0)) => Ok(result),
        (Err(error), _) if !broke_off(&error) => Err(error.into()),
        (_, Some(DISK_FULL)) => Err(NodeError::DiskFull),
        (_, Some(REFUSED)) if says_disk_is_full(&said) => Err(NodeError::DiskFull),
        (_, Some(REFUSED)) => Err(NodeError::Failed(said)),
        _ if said.is_empty() => Err(NodeError::Unreachable("the connection broke off".into())),
        _ => Err(NodeError::Unreachable(said)),
    }
}

pub fn says_disk_is_full(text: &str) -> bool {
    text.contains("No space left on device") || text.contains("Disk quota exceeded")
}

/// Reads through the next `end`, but no further than any path or line of ours could go.
pub fn read_field(from: &mut impl BufRead, end: u8, field: &mut Vec<u8>) -> io::Result<usize> {
    io::Read::take(from, 1 << 20).read_until(end, field)
}

/// The words of a script's next line.
pub fn read_words(from: &mut impl BufRead) -> io::Result<Vec<String>> {
    let mut line = Vec::new();
    read_field(from, b'\n', &mut line)?;
    let line = line.strip_suffix(b"\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(String::from_utf8_lossy(line).split_whitespace().map(String::from).collect())
}

/// The end of a stream, as one line that cannot control a terminal.
async fn last_words(from: Option<impl AsyncRead + Unpin>) -> String {
    let (Some(mut from), mut bytes) = (from, Vec::new()) else { return String::new() };
    while let Ok(1..) = (&mut from).take(64 << 10).read_to_end(&mut bytes).await {
        bytes.drain(..bytes.len().saturating_sub(LONGEST_COMPLAINT));
    }
    String::from_utf8_lossy(&bytes).trim().replace('\n', "; ").replace(char::is_control, " ")
}
