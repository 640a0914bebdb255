//! The process's `tracing` subscriber: what `REMUDA_LOG` asks for, on stderr.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use remuda_control::keeper::LOG_FILTER;
use remuda_core::console;
use tracing::Metadata;
use tracing_subscriber::filter::{EnvFilter, LevelFilter, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use super::exit::Failure;

const DEFAULT_FILTER: &str = "info";
/// A command's own messages are events only in a JSON log, and no filter hides them.
const MESSAGES: &str = "remuda::cli::output=info";

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, clap::Args)]
pub struct LogArgs {
    /// How the log on stderr is written; $REMUDA_LOG says what is in it
    #[arg(long, value_name = "FORMAT", env = "REMUDA_LOG_FORMAT", default_value = "text")]
    pub log_format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn install(format: Format) -> Result<(), Failure> {
    let written = std::env::var_os(LOG_FILTER).unwrap_or_default();
    let filter = filter(&written.to_string_lossy()).map_err(|cause| {
        Failure::bad_input(format!("{LOG_FILTER} is not a log filter: {cause}"))
            .hint("write a level, such as `debug`, or a list, such as `info,remuda_engine=debug`")
    })?;
    let lines = fmt::layer().with_writer(|| Console);
    let lines = match format {
        Format::Text => lines.with_target(false).boxed(),
        Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let subscriber = tracing_subscriber::registry().with(lines).with(filter);
    tracing::subscriber::set_global_default(subscriber.with(filter_fn(is_ours)))
        .map_err(Failure::failed)?;
    IS_JSON.store(format == Format::Json, Ordering::Relaxed);
    Ok(())
}

pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

/// Whether the filter is finer than `info`, so that any command may log at any time.
pub fn is_detailed() -> bool {
    LevelFilter::current() > LevelFilter::INFO
}

fn filter(written: &str) -> Result<EnvFilter, String> {
    let mut parts: Vec<_> = written.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
    // The library takes a misspelt level for a target, and then logs nothing.
    let is_unknown_word = |part: &str| {
        !part.contains(['=', '[', ']'])
            && !is_our_target(part)
            && part.parse::<LevelFilter>().is_err()
    };
    if let Some(word) = parts.iter().find(|part| is_unknown_word(part)) {
        return Err(format!("`{word}` is neither a level nor one of Remuda's targets"));
    }
    if parts.is_empty() {
        parts.push(DEFAULT_FILTER);
    }
    parts.push(MESSAGES);
    EnvFilter::builder().parse(parts.join(",")).map_err(|error| error.to_string())
}

/// Other crates log URLs, headers, bodies and SQL values, so no filter may let them through.
fn is_ours(metadata: &Metadata<'_>) -> bool {
    is_our_target(metadata.target())
}

fn is_our_target(target: &str) -> bool {
    target.split(['_', ':']).next() == Some("remuda")
}

/// Takes one whole event in each write, and queues it as one line, whatever a cloud or a user has
/// put in it.
struct Console;

impl Write for Console {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        console::message(&one_line(&String::from_utf8_lossy(event)));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn one_line(event: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    format!("{}\n", event.trim_end().replace(is_unsafe, " "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_event_stays_one_line() {
        assert_eq!(super::one_line("a\r\nERROR b\u{2028}\x1b[2Jü\n"), "a  ERROR b  [2Jü\n");
    }
}
