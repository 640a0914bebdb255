//! User data, as a cloud's API carries it.

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;

/// The text that cloud-init would read: it takes user data with or without gzip.
pub fn decoded(base64: &str) -> String {
    let bytes = BASE64_STANDARD.decode(base64).unwrap();
    let unpacked = std::io::read_to_string(GzDecoder::new(&bytes[..]));
    unpacked.unwrap_or_else(|_| String::from_utf8(bytes).unwrap())
}
