//! Masks secrets in a node's output.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem::Finder;
use remuda_core::Environment;
use remuda_core::spec::Secret;
use secrecy::ExposeSecret;

pub const MASK: &str = "********";
/// The shortest line of a secret that is masked. A shorter one, such as a lone brace, is all over
/// any log.
const SHORTEST: usize = 4;

/// Every line of some secrets, the longest first since one may hold another.
#[derive(Default)]
pub struct Masks(BTreeSet<(Reverse<usize>, String)>);

impl Masks {
    /// The masks for those of `secrets` whose values can be read.
    pub fn of<'s>(
        secrets: impl IntoIterator<Item = &'s Secret>,
        environment: &Environment,
    ) -> Self {
        let mut masks = Self::default();
        for value in secrets.into_iter().flat_map(|secret| secret.reveal(environment)) {
            masks.add(value.expose_secret());
        }
        masks
    }

    pub fn add(&mut self, value: &str) {
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST);
        self.0.extend(lines.map(|line| (Reverse(line.len()), line.to_owned())));
    }

    /// Masks the secrets in a text. Call it before the text is shortened or reflowed, which would
    /// leave part of a secret.
    pub fn apply(&self, text: &str) -> String {
        self.lines().fold(text.to_owned(), |text, line| text.replace(line, MASK))
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, line)| line.as_str())
    }
}

/// Masks a text that comes in pieces, wherever they are cut. Secrets that overlap get one mask.
pub struct MaskedStream<F> {
    masks_for: F,
    longest: usize,
    /// The end of the text so far, in which a secret may begin that the next piece completes.
    held: Vec<u8>,
    /// How many bytes at the start of `held` an earlier mask already covers.
    covered: usize,
}

impl<F: Fn(&[u8]) -> Masks> MaskedStream<F> {
    /// `masks_for` gives the secrets that may be in some bytes. None has more than `longest`.
    pub fn new(longest: usize, masks_for: F) -> Self {
        Self { masks_for, longest, held: Vec::new(), covered: 0 }
    }

    /// Returns as much of the masked text as no later piece can change.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(piece);
        self.release(self.held.len().saturating_sub(self.longest))
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    fn release(&mut self, end: usize) -> Vec<u8> {
        // The length of the longest secret that begins at each place.
        let mut found = BTreeMap::new();
        for line in (self.masks_for)(&self.held).lines() {
            let (finder, mut from) = (Finder::new(line), 0);
            while let Some(at) = finder.find(&self.held[from..]).filter(|at| from + at < end) {
                found.entry(from + at).or_insert(line.len());
                from += at + 1;
            }
        }
        let mut masked = Vec::with_capacity(end);
        for (start, length) in found {
            if start >= self.covered {
                masked.extend_from_slice(&self.held[self.covered..start]);
                masked.extend_from_slice(MASK.as_bytes());
            }
            self.covered = self.covered.max(start + length);
        }
        masked.extend_from_slice(&self.held[self.covered.min(end)..end]);
        self.covered = self.covered.saturating_sub(end);
        self.held.drain(..end);
        masked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_wherever_the_pieces_are_cut() {
        let masks_for = |_: &[u8]| {
            let mut masks = Masks::default();
            masks.add("hush\nhush-more\nshé-é");
            masks
        };
        let text = "hushhush a hush-more b hushé-é hus\nh hush".as_bytes();
        let expected = "**************** a ******** b ******** hus\nh ********";
        for size in 1..=text.len() {
            let mut stream = MaskedStream::new("hush-more".len(), masks_for);
            let mut masked = Vec::from_iter(text.chunks(size).flat_map(|piece| stream.push(piece)));
            masked.extend(stream.finish());
            assert_eq!(String::from_utf8(masked).unwrap(), expected, "in pieces of {size}");
        }
    }
}
