//! What to offer for a name that a site does not know.

use std::collections::BTreeSet;

use remuda_driver_kit::http::excerpt;

const MOST_OFFERED: usize = 6;

/// A clause that starts with `; ` and lists `names`, or those nearest to `word` if they are many.
pub fn alternatives<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let word = word.to_lowercase();
    let distance = |name: &&str| {
        let name = name.to_lowercase();
        (!name.contains(&word), strsim::osa_distance(&word, &name))
    };
    let mut names = Vec::from_iter(names.into_iter().collect::<BTreeSet<_>>());
    names.sort_by_cached_key(distance);
    let lead = match names.len() {
        0 => return String::new(),
        1..=MOST_OFFERED => "choose from",
        _ => "the nearest are",
    };
    names.truncate(MOST_OFFERED);
    excerpt(&format!("; {lead} `{}`", names.join("`, `")))
}
