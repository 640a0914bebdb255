//! Names that hold a create's token, for a cloud whose names are unique DNS labels.

use remuda_core::Mark;

const LONGEST: usize = 63;

/// A name that is one create's own: `prefix`, cut to fit, then the node's index and the token.
pub fn unique_name(prefix: &str, mark: &Mark) -> String {
    let index = mark.index.map(|index| format!("-{index}")).unwrap_or_default();
    let end = format!("{index}-{}", mark.token);
    let start: String = prefix.replace('_', "-").chars().take(LONGEST - end.len()).collect();
    start + &end
}

/// A short hash, for where the text itself does not fit.
pub fn fingerprint(text: &str, digits: usize) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    hash.as_ref().iter().take(digits / 2).map(|byte| format!("{byte:02x}")).collect()
}
