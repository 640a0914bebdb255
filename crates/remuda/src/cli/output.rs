//! Data goes to stdout and everything else to stderr.
//!
//! Nothing here blocks: see [`console`].

use std::borrow::Cow;

use comfy_table::{Table, presets};
use remuda_core::console::{self, Stream};
use serde::Serialize;

use super::log;

/// Queues bytes for stdout. They are queued whole, so output of unknown length must wait for
/// [`room`] between its parts.
pub fn raw(bytes: &[u8]) {
    console::write(Stream::Out, bytes);
}

/// Completes once the reader has caught up enough for more.
pub async fn room() {
    if !console::has_room() {
        let _ = tokio::task::spawn_blocking(console::wait_for_room).await;
    }
}

/// Completes once all output so far has been written.
pub async fn flushed() {
    if !console::is_flushed() {
        let _ = tokio::task::spawn_blocking(console::flush).await;
    }
}

pub fn data(text: impl AsRef<str>) {
    raw(format!("{}\n", printable(text.as_ref())).as_bytes());
}

pub fn json(value: &impl Serialize) {
    if let Ok(mut text) = serde_json::to_vec_pretty(value) {
        text.push(b'\n');
        raw(&text);
    }
}

/// Prints a line on stderr. Like [`warn`] and [`error`], it is an event where stderr is a JSON log.
pub fn say(text: impl AsRef<str>) {
    match (text.as_ref(), log::is_json()) {
        (text, true) => tracing::info!("{text}"),
        (text, false) => console::message(&format!("{}\n", printable(text))),
    }
}

pub fn warn(text: impl AsRef<str>) {
    match (text.as_ref(), log::is_json()) {
        (text, true) => tracing::warn!("{text}"),
        (text, false) => say(format!("warning: {text}")),
    }
}

pub fn error(message: &str, hint: Option<&str>) {
    if log::is_json() {
        tracing::error!(hint, "{message}");
    } else {
        say(format!("error: {message}"));
        hint.iter().for_each(|hint| say(format!("hint: {hint}")));
    }
}

/// Replaces control characters, so that clouds' messages and nodes' logs cannot steer the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && c != '\n' && c != '\t';
    if text.contains(is_unsafe) { text.replace(is_unsafe, "\u{fffd}").into() } else { text.into() }
}

/// Columns with no borders, as `awk` and people both like them.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// A cell of a table, never empty, so that the columns can be counted.
pub fn cell(value: Option<impl Into<String>>) -> String {
    value.map_or_else(|| "-".to_owned(), Into::into)
}

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn escape_sequences_are_defused_and_layout_is_kept() {
        assert_eq!(super::printable("a\x1b[2Jb\r\n\tü"), "a\u{fffd}[2Jb\u{fffd}\n\tü");
    }
}
