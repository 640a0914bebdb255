//! Our own stdin, for a command that runs on several nodes at once.

use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Mutex;

const CHUNK: usize = 64 * 1024;

/// Gives each of several readers all of one stream.
///
/// The stream is read only as fast as the fastest reader wants it, and is spooled to a file for the
/// others. So a reader that never reads holds up no other, and costs no memory.
pub struct SharedInput<R> {
    source: Mutex<R>,
    /// An unnamed temporary file, which is not created for an empty stream.
    spool: OnceCell<File>,
    length: Cell<u64>,
    /// The first error. Once it is set, the spool may lack a part of the stream.
    failure: OnceCell<String>,
}

impl<R: AsyncRead + Unpin> SharedInput<R> {
    pub fn new(source: R) -> Self {
        let (spool, failure) = (OnceCell::new(), OnceCell::new());
        Self { source: Mutex::new(source), spool, length: Cell::new(0), failure }
    }

    /// Writes the stream to `to`, until either ends. An error means that a part of it is missing.
    pub async fn feed(&self, to: &mut (impl AsyncWrite + Unpin)) -> Result<(), String> {
        let (mut buffer, mut offset) = (vec![0; CHUNK], 0);
        loop {
            let count = self.read_at(&mut buffer, offset).await?;
            if count == 0 || to.write_all(&buffer[..count]).await.is_err() {
                return Ok(());
            }
            offset += count as u64;
        }
    }

    async fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize, String> {
        if offset == self.length.get() {
            let mut source = self.source.lock().await;
            if let Some(failure) = self.failure.get() {
                return Err(failure.clone());
            }
            // Another reader may have had the lock first.
            if offset == self.length.get() {
                let fetched = self.fetch(&mut source, buffer).await;
                return fetched
                    .map_err(|error| self.failure.get_or_init(|| error.to_string()).clone());
            }
        }
        let count = buffer.len().min((self.length.get() - offset).try_into().unwrap_or(CHUNK));
        let read = self.spool().and_then(|spool| spool.read_exact_at(&mut buffer[..count], offset));
        read.map(|()| count).map_err(|error| error.to_string())
    }

    async fn fetch(&self, source: &mut R, buffer: &mut [u8]) -> io::Result<usize> {
        let count = source.read(buffer).await?;
        if count > 0 {
            self.spool()?.write_all_at(&buffer[..count], self.length.get())?;
            self.length.set(self.length.get() + count as u64);
        }
        Ok(count)
    }

    fn spool(&self) -> io::Result<&File> {
        match self.spool.get() {
            Some(spool) => Ok(spool),
            None => tempfile::tempfile().map(|file| self.spool.get_or_init(|| file)),
        }
    }
}
