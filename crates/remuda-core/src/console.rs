//! Stdout and stderr behind a queue, so that output which blocks holds up no limit and no teardown.
//!
//! One thread writes both, in order. A failed write is ignored: a closed pipe must not stop a
//! teardown halfway. A program that uses this calls [`flush`] before it exits.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};

/// With this many bytes waiting, messages are dropped and streams of data have to wait.
const CAPACITY: usize = 4 << 20;
/// Streams leave the rest of the capacity to messages.
const ROOM_FOR_STREAMS: usize = CAPACITY / 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

struct Queue {
    chunks: VecDeque<(Stream, Vec<u8>)>,
    /// The bytes not yet written, including the chunk that is being written.
    bytes: usize,
    dropped: usize,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { chunks: VecDeque::new(), bytes: 0, dropped: 0 });
static CHANGED: Condvar = Condvar::new();

/// Queues data, which is never dropped. A caller with unbounded output must check [`has_room`].
pub fn write(stream: Stream, bytes: &[u8]) {
    static WRITER: Once = Once::new();
    WRITER.call_once(|| _ = std::thread::spawn(keep_writing));
    queue().push(stream, bytes);
}

/// Queues a message for stderr, unless the queue is full.
pub fn message(text: &str) {
    let mut queue = queue();
    if queue.bytes >= CAPACITY {
        queue.dropped += 1;
    } else {
        drop(queue);
        write(Stream::Err, text.as_bytes());
    }
}

pub fn has_room() -> bool {
    queue().bytes < ROOM_FOR_STREAMS
}

/// Blocks until [`has_room`].
pub fn wait_for_room() {
    drop(CHANGED.wait_while(queue(), |queue| queue.bytes >= ROOM_FOR_STREAMS));
}

pub fn is_flushed() -> bool {
    queue().bytes == 0
}

/// Blocks until all is written.
pub fn flush() {
    drop(CHANGED.wait_while(queue(), |queue| queue.bytes > 0));
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Queue {
    fn push(&mut self, stream: Stream, bytes: &[u8]) {
        self.bytes += bytes.len();
        match self.chunks.back_mut() {
            Some((last, chunk)) if *last == stream => chunk.extend_from_slice(bytes),
            _ => self.chunks.push_back((stream, bytes.to_vec())),
        }
        CHANGED.notify_all();
    }
}

fn keep_writing() {
    loop {
        let waiting = CHANGED.wait_while(queue(), |queue| queue.chunks.is_empty());
        let next = waiting.unwrap_or_else(PoisonError::into_inner).chunks.pop_front();
        let Some((stream, chunk)) = next else { continue };
        let _ = match stream {
            Stream::Out => io::stdout().write_all(&chunk).and_then(|()| io::stdout().flush()),
            Stream::Err => io::stderr().write_all(&chunk),
        };
        let mut queue = queue();
        queue.bytes -= chunk.len();
        if let dropped @ 1.. = std::mem::take(&mut queue.dropped) {
            let notice =
                format!("warning: {dropped} messages were dropped while output was blocked\n");
            queue.push(Stream::Err, notice.as_bytes());
        }
        CHANGED.notify_all();
    }
}
