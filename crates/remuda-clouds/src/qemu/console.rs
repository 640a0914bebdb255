//! What a guest has written to its serial port.

use std::path::Path;

use remuda_core::driver::Resource;

use crate::computer::tail::last_bytes;

/// In the guest's directory.
pub const FILE: &str = "console.log";
/// The machine's attribute that holds the file's path.
pub const ATTRIBUTE: &str = "console";
/// How much of the console is read: several boots' worth.
const MOST_BYTES: u64 = 256 << 10;

pub fn read(guest: &Resource) -> Option<String> {
    last_bytes(Path::new(guest.attribute(ATTRIBUTE)?), MOST_BYTES).ok().map(|text| plain(&text))
}

/// Text without colours, or anything else that could control the user's terminal.
fn plain(text: &str) -> String {
    let is_final = |c: char| ('@'..='~').contains(&c);
    let mut pieces = text.split("\x1b[");
    let first = pieces.next().into_iter();
    let rest = pieces.map(|piece| piece.split_once(is_final).map_or("", |(_, rest)| rest));
    let is_printable = |c: &char| !c.is_control() || matches!(c, '\n' | '\t');
    first.chain(rest).flat_map(str::chars).filter(is_printable).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_that_steers_a_terminal_is_left() {
        let console = "[\x1b[0;32m  OK  \x1b[0m] Started\r\n\x1b]0;title\x07né\x1b[1";
        assert_eq!(super::plain(console), "[  OK  ] Started\n]0;titlené");
    }
}
