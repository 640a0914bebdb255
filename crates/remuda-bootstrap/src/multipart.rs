//! The user's data and ours in one MIME message.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::is_plain;

/// Joins the two parts. Ours goes last, because cloud-init merges a part by that part's own
/// `merge_how`.
pub fn join(theirs: &str, ours: &str) -> String {
    let parts = [their_part(theirs), format!("Content-Type: text/cloud-config\n\n{ours}")];
    let mut boundary = String::from("remuda-part-");
    while parts.iter().any(|part| part.contains(&boundary)) {
        boundary.push('x');
    }
    let [theirs, ours] = parts;
    format!(
        "Content-Type: multipart/mixed; boundary=\"{boundary}\"\nMIME-Version: 1.0\n\n\
         --{boundary}\n{theirs}\n--{boundary}\n{ours}\n--{boundary}--\n"
    )
}

fn their_part(text: &str) -> String {
    let first_header = text.split(':').next().unwrap_or_default();
    if ["content-type", "mime-version"].iter().any(|name| first_header.eq_ignore_ascii_case(name)) {
        return text.to_owned();
    }
    // For this type, cloud-init tells from the first line what the part is.
    let head = "Content-Type: text/plain; charset=utf-8";
    match is_plain(text) {
        true => format!("{head}\n\n{text}"),
        false => {
            format!("{head}\nContent-Transfer-Encoding: base64\n\n{}", BASE64_STANDARD.encode(text))
        }
    }
}
