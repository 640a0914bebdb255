//! Masks secrets in a piece of a log, byte for byte, so that offsets into it stay true.

use memchr::memmem;
use remuda_bootstrap::Masks;

/// Overwrites each line of the secrets. Unless the piece `is_last`, an end that may be the start of
/// one is cut off, to be read again with what follows.
pub fn mask(piece: &mut Vec<u8>, secrets: &[u8], is_last: bool) {
    let mut masks = Masks::default();
    masks.add(&String::from_utf8_lossy(secrets));
    let lines = || masks.lines().map(str::as_bytes);
    let mut found = Vec::new();
    for line in lines() {
        let (finder, mut from) = (memmem::Finder::new(line), 0);
        while let Some(at) = finder.find(&piece[from..]) {
            found.push(from + at..from + at + line.len());
            from += at + 1;
        }
    }
    let begun = lines()
        .filter_map(|line| (1..line.len()).rfind(|length| piece.ends_with(&line[..*length])));
    let mut end = piece.len() - begun.max().filter(|_| !is_last).unwrap_or(0);
    // A cut inside a whole secret would leave its rest to be read as plain text.
    while let Some(cut) = found.iter().find(|it| it.start < end && end < it.end) {
        end = cut.start;
    }
    found.into_iter().for_each(|range| piece[range].fill(b'*'));
    piece.truncate(end);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_masked_alike_wherever_it_is_cut() {
        let (log, secrets) = (b"a abab-x hush ababab, hus\n and hus", b"hush\nabab\nx\n");
        for step in 1..=log.len() {
            let mut shown = Vec::new();
            for written in (step..log.len()).step_by(step).chain([log.len()]) {
                let mut piece = log[shown.len()..written].to_vec();
                mask(&mut piece, secrets, written == log.len());
                shown.extend(piece);
            }
            assert_eq!(
                str::from_utf8(&shown).unwrap(),
                "a ****-x **** ******, hus\n and hus",
                "{step}"
            );
        }
    }
}
