//! Keeps secrets out of what a node has printed, without storing them.
//!
//! A node keeps a salted hash of each line of every secret that it has had. Whoever reads its log
//! finds those lines by their hashes, and so needs none of the secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use remuda_bootstrap::{MaskedStream, Masks};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::computer::directory::Entry;

const FILE: &str = "masks.json";
/// The base of the rolling hash.
const BASE: u32 = 0x0100_0193;

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Fingerprint {
    length: usize,
    /// Part of the line's rolling hash, so that few places of a log need a digest.
    hint: u16,
    digest: String,
}

/// A SHA-256 digest, salted with the node's id, which is random.
pub fn digest(node: &Entry, bytes: &[u8]) -> String {
    let mut context = Context::new(&SHA256);
    context.update(node.id.as_bytes());
    context.update(bytes);
    context.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn roll(hash: u32, byte: &u8) -> u32 {
    hash.wrapping_add(u32::from(*byte)).wrapping_mul(BASE)
}

fn hint(hash: u32) -> u16 {
    (hash >> 16) as u16
}

/// Adds to the secrets that the node's log is searched for. The caller holds the root's lock.
pub fn remember(node: &Entry, values: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut known: BTreeSet<Fingerprint> = node.load(FILE)?.unwrap_or_default();
    let before = known.len();
    for value in values {
        let lines = value.lines().map(str::trim).filter(|line| is_masked(line));
        known.extend(lines.map(str::as_bytes).map(|line| Fingerprint {
            length: line.len(),
            hint: hint(line.iter().fold(0, roll)),
            digest: digest(node, line),
        }));
    }
    if known.len() > before { node.store(FILE, &known) } else { Ok(()) }
}

/// Whether a line is long enough for [`Masks`].
fn is_masked(line: &str) -> bool {
    let mut masks = Masks::default();
    masks.add(line);
    masks.apply(line) != line
}

/// Masks the secrets that a node has had, and some whose values are at hand.
pub struct Masker {
    node: Entry,
    values: Vec<String>,
    by_length: BTreeMap<usize, Vec<Fingerprint>>,
}

impl Masker {
    pub fn new(node: &Entry, values: Vec<String>) -> io::Result<Self> {
        let mut by_length = BTreeMap::<_, Vec<_>>::new();
        for print in node.load::<Vec<Fingerprint>>(FILE)?.unwrap_or_default() {
            by_length.entry(print.length).or_default().push(print);
        }
        Ok(Self { node: node.clone(), values, by_length })
    }

    pub fn apply(&self, text: &str) -> String {
        self.masks_for(text.as_bytes()).apply(text)
    }

    /// For a log that comes in pieces. Bytes that are not text stay as they are.
    pub fn stream(&self) -> MaskedStream<impl Fn(&[u8]) -> Masks + Send> {
        let lengths = self.values.iter().map(String::len).chain(self.by_length.keys().copied());
        MaskedStream::new(lengths.max().unwrap_or(0), |bytes: &[u8]| self.masks_for(bytes))
    }

    fn masks_for(&self, bytes: &[u8]) -> Masks {
        let mut masks = Masks::default();
        self.values.iter().for_each(|value| masks.add(value));
        for (&length, prints) in &self.by_length {
            let Some(first) = bytes.get(..length) else { break };
            // What the first byte of a window has been multiplied by.
            let weight = first.iter().fold(1, |weight: u32, _| weight.wrapping_mul(BASE));
            let mut hash = first.iter().fold(0, roll);
            for (at, window) in bytes.windows(length).enumerate() {
                let mut alike = prints.iter().filter(|print| print.hint == hint(hash));
                if alike.any(|print| print.digest == digest(&self.node, window)) {
                    masks.add(&String::from_utf8_lossy(window));
                }
                let rest = hash.wrapping_sub(u32::from(bytes[at]).wrapping_mul(weight));
                hash = roll(rest, bytes.get(at + length).unwrap_or(&0));
            }
        }
        masks
    }
}
