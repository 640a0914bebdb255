//! The end of what a node has printed, for a message.

const MOST_BYTES: usize = 2048;
const MOST_LINES: usize = 15;

pub fn with_tail(message: String, what: &str, text: &str) -> String {
    let text = text[text.ceil_char_boundary(text.len().saturating_sub(MOST_BYTES))..].trim_end();
    let lines: Vec<_> = text.lines().collect();
    match lines[lines.len().saturating_sub(MOST_LINES)..].join("\n") {
        tail if tail.is_empty() => message,
        tail => format!("{message}; {what} ends:\n{tail}"),
    }
}
