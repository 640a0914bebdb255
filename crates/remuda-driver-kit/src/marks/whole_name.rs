//! A node's whole mark in a name, for a kind that takes no tags but has room in its names.
//!
//! The form is `[LABEL.]POOL.INDEX.PART[.keep]`, then the mark's own name form. It stays on users'
//! resources across releases.

use remuda_core::Mark;
use remuda_core::driver::{CloudError, ErrorKind, Resource, Status};

use crate::http::excerpt;

const KEEP: &str = ".keep";

pub fn write(label: &str, mark: &Mark) -> String {
    let (Some(pool), Some(index), Some(part)) = (&mark.pool, mark.index, &mark.part) else {
        return mark.to_name(label, usize::MAX);
    };
    let joint = if label.is_empty() { "" } else { "." };
    let keep = if mark.keep { KEEP } else { "" };
    mark.to_name(&format!("{label}{joint}{pool}.{index}.{part}{keep}"), usize::MAX)
}

/// The label and the mark. A name whose start was edited still gives owner, fleet and token.
pub fn read(name: &str) -> Option<(&str, Mark)> {
    let (prefix, mark) = Mark::from_name(name)?;
    let placed = || {
        let mut fields = prefix.strip_suffix(KEEP).unwrap_or(prefix).rsplitn(4, '.');
        let placed = Mark {
            part: Some(fields.next()?.to_owned()),
            index: Some(fields.next()?.parse().ok()?),
            pool: Some(fields.next()?.to_owned()),
            keep: prefix.ends_with(KEEP),
            ..mark.clone()
        };
        Some((fields.next().unwrap_or_default(), placed))
    };
    Some(placed().unwrap_or((prefix, mark)))
}

/// Checks that a create's reply shows the name that was `sent`.
///
/// If not, the reply may even be about something that existed before. So the resource goes on
/// record by its id, as failed and with no mark: the engine then stops the pool, changes nothing,
/// and reports the id for as long as it exists.
pub fn verify(made: Resource, sent: &str, echoed: Option<&str>) -> Resource {
    if echoed == Some(sent) {
        return made;
    }
    let message = format!(
        "the cloud named {} `{}` instead of `{sent}`. The name is the only proof that it is ours, \
         so remove it by hand, with any other that a request without an answer may have made",
        made.id,
        excerpt(echoed.unwrap_or_default()),
    );
    let status = Status::Failed(CloudError::new(ErrorKind::Invalid, message));
    Resource { mark: None, status, ..made }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_names_are_read_and_written_unchanged() {
        for (start, label, pool, keep) in [
            ("gpu_a.3.boot", "", Some("gpu_a"), false),
            ("my.label.7.3.volume-keep.keep", "my.label", Some("7"), true),
            ("renamed", "renamed", None, false),
        ] {
            let name = format!("{start}-remuda-0123456789ab-cdefghjkmnpq-training");
            let (found, mark) = read(&name).unwrap();
            assert_eq!((found, mark.pool.as_deref(), mark.keep), (label, pool, keep));
            assert_eq!(write(label, &mark), name);
        }
    }
}
