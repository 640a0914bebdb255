//! Names as a fleet file takes them.

use std::collections::BTreeSet;

const LONGEST: usize = 32;

/// Hands out valid names, each only once.
#[derive(Default)]
pub struct Names(BTreeSet<String>);

impl Names {
    pub fn claim(&mut self, wanted: &str) -> String {
        let is_kept = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let words = wanted.split(|c| !is_kept(c)).filter(|word| !word.is_empty());
        let valid = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        let valid = Some(valid.trim_start_matches(['-', '_'])).filter(|name| !name.is_empty());
        let valid = valid.unwrap_or("unnamed");
        let mut endings = [String::new()].into_iter().chain((2..).map(|n: u32| format!("-{n}")));
        let claimed = endings.find_map(|ending| {
            let name = format!("{}{ending}", &valid[..valid.len().min(LONGEST - ending.len())]);
            self.0.insert(name.clone()).then_some(name)
        });
        claimed.unwrap_or_default()
    }
}
