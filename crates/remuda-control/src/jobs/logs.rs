//! Prints a job's logs, and follows them across broken connections and new attempts.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_core::driver::LogSink;
use tokio::time::sleep;

use super::{JobSource, JobStatus, Piece, Stream, StreamKind};

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A longer line is broken, so that output without newlines still flows.
const LONGEST_LINE: usize = 64 << 10;

#[derive(Clone, Copy, Default)]
pub struct LogFilter {
    pub task: Option<u32>,
    pub rank: Option<u32>,
    /// Whether to go on until the job has ended.
    pub follow: bool,
}

/// How far one log has been printed.
#[derive(Default)]
struct Cursor {
    offset: u64,
    /// The start of a line whose end has not come.
    held: Vec<u8>,
    is_done: bool,
    /// How many reads in a row have failed.
    failures: u32,
}

/// Prints the logs. If there are several at once, each line starts with its task or rank. `note` gets
/// what is not part of them. Returns whether all could be read, and the job as it was last seen.
pub async fn print_logs<S: JobSource>(
    source: &S,
    filter: LogFilter,
    sink: &mut dyn LogSink,
    note: &(dyn Fn(String) + Sync),
) -> Result<(bool, JobStatus), S::Error> {
    let (mut cursors, mut pause) = (BTreeMap::<Stream, Cursor>::new(), SHORTEST_PAUSE);
    loop {
        let (job, mut is_whole, mut has_printed) = (source.status().await?, true, false);
        for (stream, before) in streams(&job, filter) {
            if !cursors.contains_key(&stream) {
                before.into_iter().for_each(note);
            }
            let (cursor, prefix) =
                (cursors.entry(stream).or_default(), prefix(&job, filter, stream));
            while !cursor.is_done {
                let Piece { bytes, is_last } =
                    match source.read(stream, StreamKind::Log, cursor.offset).await? {
                        Ok(piece) => piece,
                        Err(why) => {
                            // A follower tries again, so one failure is not worth a note.
                            cursor.failures += 1;
                            if cursor.failures == if filter.follow { 2 } else { 1 } {
                                note(format!("the log cannot be read now: {why}"));
                            }
                            is_whole = false;
                            break;
                        }
                    };
                // Only a piece of the largest size can have more behind it.
                let is_all = is_last || bytes.len() < 1 << 20;
                let text = cursor.take(&bytes, &prefix, is_last || (is_all && !filter.follow));
                (cursor.is_done, cursor.failures) = (is_last, 0);
                has_printed |= !text.is_empty();
                if !text.is_empty() && sink.write(&text).await.is_break() {
                    return Ok((true, job));
                }
                if is_all {
                    break;
                }
            }
        }
        if !filter.follow || (job.state.has_ended() && is_whole) {
            return Ok((is_whole, job));
        }
        pause = if has_printed { 5 * SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 5 / 4) };
        sleep(pause).await;
    }
}

/// The logs that are wanted, each with the note that goes before it.
fn streams(job: &JobStatus, filter: LogFilter) -> Vec<(Stream, Option<String>)> {
    let mut streams = Vec::new();
    for task in job.tasks.iter().filter(|it| filter.task.is_none_or(|only| only == it.index)) {
        let mut last_reason = None;
        for (number, attempt) in (1..).zip(&task.attempts) {
            let mut before = last_reason.map(|why| format!("attempt {number}, since {why}"));
            let ranks = (0..attempt.ranks.len() as u32)
                .filter(|it| filter.rank.is_none_or(|only| only == *it));
            let ranks = ranks.filter(|_| attempt.started_at.is_some());
            streams.extend(
                ranks.map(|rank| {
                    (Stream { task: task.index, attempt: number, rank }, before.take())
                }),
            );
            last_reason = attempt.reason.as_deref();
        }
    }
    streams
}

fn prefix(job: &JobStatus, filter: LogFilter, Stream { task, rank, .. }: Stream) -> String {
    match (job.array.is_some() && filter.task.is_none(), job.nodes > 1 && filter.rank.is_none()) {
        (false, false) => String::new(),
        (true, false) => format!("[task {task}] "),
        (false, true) => format!("[rank {rank}] "),
        (true, true) => format!("[task {task} rank {rank}] "),
    }
}

impl Cursor {
    /// What to print of a log's next bytes. With a prefix that is whole lines, unless it is the end.
    fn take(&mut self, bytes: &[u8], prefix: &str, is_end: bool) -> Vec<u8> {
        self.offset += bytes.len() as u64;
        if prefix.is_empty() {
            return bytes.to_vec();
        }
        self.held.extend_from_slice(bytes);
        let whole = self.held.iter().rposition(|it| *it == b'\n').map_or(0, |at| at + 1);
        let is_due = is_end || self.held.len() - whole > LONGEST_LINE;
        let rest = self.held.split_off(if is_due { self.held.len() } else { whole });
        let ready = std::mem::replace(&mut self.held, rest);
        let lines = ready.split_inclusive(|it| *it == b'\n');
        lines
            .flat_map(|line| [prefix.as_bytes(), line.strip_suffix(b"\n").unwrap_or(line), b"\n"])
            .collect::<Vec<_>>()
            .concat()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use async_trait::async_trait;
    use serde_json::json;

    use super::*;
    use crate::Error;

    /// A job that has ended, and whose log can be read after this many failures.
    struct Flaky(AtomicU32);

    #[async_trait]
    impl JobSource for Flaky {
        type Error = Error;

        async fn status(&self) -> Result<JobStatus, Error> {
            let (at, rank) = ("2026-01-01T00:00:00Z", json!({ "node": "n", "has_outputs": false }));
            let attempt = json!({ "started_at": at, "ranks": [rank] });
            let job = json!({
                "id": 1, "fleet": "f", "name": "j", "pool": "p", "nodes": 1, "state": "succeeded",
                "is_saving": false, "attempts": 1, "tasks_in_all": 1, "tasks_ended": 1, "submitted_at": at,
                "tasks": [{ "index": 0, "state": "succeeded", "attempts": [attempt] }],
            });
            Ok(serde_json::from_value(job).unwrap())
        }

        async fn read(
            &self,
            _: Stream,
            _: StreamKind,
            _: u64,
        ) -> Result<Result<Piece, String>, Error> {
            Ok(match self.0.fetch_sub(1, Relaxed) {
                0 => Ok(Piece { bytes: b"all".to_vec(), is_last: true }),
                _ => Err("no answer".to_owned()),
            })
        }
    }

    #[tokio::test]
    async fn a_follower_warns_once_and_only_of_a_failure_that_lasts() {
        for (follow, failures, warnings, printed) in
            [(true, 1, 0, "all"), (true, 4, 1, "all"), (false, 1, 1, "")]
        {
            let (filter, notes) =
                (LogFilter { follow, ..Default::default() }, Mutex::new(Vec::new()));
            let (note, mut log) = (|it| notes.lock().unwrap().push(it), Vec::new());
            print_logs(&Flaky(failures.into()), filter, &mut log, &note).await.unwrap();
            assert_eq!((notes.into_inner().unwrap().len(), &*log), (warnings, printed.as_bytes()));
        }
    }
}
