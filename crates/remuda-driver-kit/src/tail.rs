//! The end of what a node has printed.

use std::io::{self, Cursor, Read, Seek, SeekFrom};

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

/// The last `count` lines of a log, or all of it.
pub fn last_lines(log: &[u8], count: Option<u32>) -> &[u8] {
    let start = start_of_last_lines(&mut Cursor::new(log), log.len() as u64, count);
    &log[start.unwrap_or(0) as usize..]
}

/// Where the last `count` lines before `end` begin. The very last may lack its newline.
pub fn start_of_last_lines(
    log: &mut (impl Read + Seek),
    end: u64,
    count: Option<u32>,
) -> io::Result<u64> {
    match count {
        None => Ok(0),
        Some(0) => Ok(end),
        Some(count) => after_newline(log, end.saturating_sub(1), count),
    }
}

/// The place after the `count`th newline before `end`, or 0.
pub fn after_newline(
    log: &mut (impl Read + Seek),
    mut end: u64,
    mut count: u32,
) -> io::Result<u64> {
    while end > 0 {
        let start = end.saturating_sub(64 << 10);
        let mut piece = vec![0; (end - start) as usize];
        log.seek(SeekFrom::Start(start))?;
        log.read_exact(&mut piece)?;
        for (at, _) in piece.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n') {
            count -= 1;
            if count == 0 {
                return Ok(start + at as u64 + 1);
            }
        }
        end = start;
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use super::last_lines;

    #[test]
    fn the_last_lines_are_found_however_long_they_are() {
        let long = "x".repeat(100_000);
        for log in ["", "\n", "a", "a\n\nb\n", &format!("a\n{long}\n{long}\nb")] {
            let lines: Vec<_> = log.split_inclusive('\n').collect();
            for count in 0..6 {
                let expected = lines[lines.len().saturating_sub(count)..].concat();
                assert!(last_lines(log.as_bytes(), Some(count as u32)) == expected.as_bytes());
            }
        }
    }
}
