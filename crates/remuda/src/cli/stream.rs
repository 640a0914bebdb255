//! Output that may not fit in memory: nodes' logs, and what commands on them print under `--json`.

use std::io::{self, BufWriter, Read, Seek, Write};
use std::ops::ControlFlow;
use std::panic::resume_unwind;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use async_trait::async_trait;
use futures_util::FutureExt;
use remuda_core::driver::LogSink;
use tempfile::SpooledTempFile;
use tokio::io::AsyncWriteExt;

use super::exit::Failure;

const PIECE: usize = 64 << 10;

/// Stdout for a stream. A write waits for the reader, and holds up no other task meanwhile.
pub struct Out(tokio::io::Stdout);

impl Out {
    pub fn new() -> Self {
        Self(tokio::io::stdout())
    }
}

#[async_trait]
impl LogSink for Out {
    async fn write(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        match self.0.write_all(bytes).await.and(self.0.flush().await) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    }
}

/// Stdout for [`print_in_background`], whose thread may block.
pub struct BlockingOut(());

#[async_trait]
impl LogSink for BlockingOut {
    async fn write(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    }
}

static PRINTING: Mutex<Vec<JoinHandle<io::Result<()>>>> = Mutex::new(Vec::new());

/// Prints a document on a thread of its own, so that a reader who pauses holds up no teardown.
/// `print` must wait for nothing but its stdout.
pub fn print_in_background(
    print: impl AsyncFnOnce(BlockingOut) -> io::Result<()> + Send + 'static,
) {
    let thread = thread::spawn(|| {
        let _alone = io::stdout().lock();
        print(BlockingOut(())).now_or_never().unwrap_or(Err(io::ErrorKind::WouldBlock.into()))
    });
    PRINTING.lock().unwrap_or_else(PoisonError::into_inner).push(thread);
}

/// Waits for what [`print_in_background`] has begun.
pub fn finish() -> Result<(), Failure> {
    let threads = std::mem::take(&mut *PRINTING.lock().unwrap_or_else(PoisonError::into_inner));
    let join = |thread: JoinHandle<_>| thread.join().unwrap_or_else(|panic| resume_unwind(panic));
    threads.into_iter().try_for_each(join).map_err(|error: io::Error| {
        Failure::failed(format!("cannot read the command's output back: {error}"))
    })
}

/// Writes bytes as one JSON string, with U+FFFD for what is not UTF-8.
pub struct JsonString<'o, S> {
    out: &'o mut S,
    /// What goes before the first piece. It is held back, so that a failure can take its place.
    opening: Option<String>,
    /// A character that the next piece may complete.
    unfinished: Vec<u8>,
}

impl<'o, S: LogSink> JsonString<'o, S> {
    pub fn after(opening: impl Into<String>, out: &'o mut S) -> Self {
        Self { out, opening: Some(opening.into() + "\""), unfinished: Vec::new() }
    }

    pub fn has_begun(&self) -> bool {
        self.opening.is_none()
    }

    pub async fn close(mut self, closing: &str) -> ControlFlow<()> {
        let rest = std::mem::take(&mut self.unfinished);
        self.emit(&rest, &format!("\"{closing}")).await
    }

    async fn emit(&mut self, bytes: &[u8], closing: &str) -> ControlFlow<()> {
        let quoted = serde_json::Value::from(String::from_utf8_lossy(bytes)).to_string();
        let text = self.opening.take().unwrap_or_default() + &quoted[1..quoted.len() - 1] + closing;
        self.out.write(text.as_bytes()).await
    }
}

#[async_trait]
impl<S: LogSink> LogSink for JsonString<'_, S> {
    async fn write(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        let mut piece = [&self.unfinished, bytes].concat();
        let invalid_end = piece.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        self.unfinished = piece.split_off(piece.len() - invalid_end);
        self.emit(&piece, "").await
    }
}

/// One output stream of one command, buffered until it is printed: in memory while it is short, and
/// then in an unnamed file.
pub struct Spool(io::Result<BufWriter<SpooledTempFile>>);

impl Spool {
    pub fn new() -> Self {
        Self(Ok(BufWriter::new(SpooledTempFile::new(PIECE))))
    }

    /// Appends bytes. A failure is saved for [`check`](Self::check), so that the command is not
    /// left blocked.
    pub fn append(&mut self, bytes: &[u8]) {
        self.attempt(|file| file.write_all(bytes));
    }

    /// Fails unless everything that was appended has been stored.
    pub fn check(&mut self) -> Result<(), Failure> {
        self.attempt(Write::flush);
        self.0.as_ref().map(drop).map_err(|error| {
            Failure::failed(format!("cannot keep the command's output: {error}"))
                .hint("it is spooled in $TMPDIR; check that there is room, or leave out --json")
        })
    }

    fn attempt(&mut self, work: impl FnOnce(&mut BufWriter<SpooledTempFile>) -> io::Result<()>) {
        if let Ok(Err(error)) = self.0.as_mut().map(work) {
            self.0 = Err(error);
        }
    }

    /// Copies the contents to `sink`. A spool that has failed is empty.
    pub async fn copy_to(self, sink: &mut impl LogSink) -> io::Result<()> {
        let Ok(file) = self.0 else { return Ok(()) };
        let (mut file, mut piece) = (file.into_inner()?, vec![0; PIECE]);
        file.rewind()?;
        while let length @ 1.. = file.read(&mut piece)? {
            if sink.write(&piece[..length]).await.is_break() {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_string_is_the_same_wherever_its_pieces_are_cut() {
        let bytes =
            ["a\"\\\n\0é€🐎".as_bytes(), b"\xff\xf0\x9f\x90x\xe2\x82\xac\x80\xe2\x82"].concat();
        let expected = format!("[{}]", serde_json::json!(String::from_utf8_lossy(&bytes)));
        for size in 1..=bytes.len() {
            let mut out = Vec::new();
            let mut string = JsonString::after("[", &mut out);
            for piece in bytes.chunks(size) {
                assert!(string.write(piece).await.is_continue());
            }
            assert!(string.close("]").await.is_continue());
            assert_eq!(String::from_utf8(out).unwrap(), expected, "in pieces of {size}");
        }
    }
}
