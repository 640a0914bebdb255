//! Listings that the engine can trust to be complete.
//!
//! The engine forgets a resource that a listing lacks. But listings lag, pages shift and filters
//! hide, so an expected resource is absent only once the cloud has been asked for it by its id,
//! and has said that there is none. Any other failure fails the listing.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use remuda_core::Mark;
use remuda_core::driver::{ErrorKind, ListQuery, Resource};

use crate::Result;

/// How many look-ups one listing has under way.
pub const AT_ONCE: usize = 8;

/// Adds to `listed` the `expected` resources that it lacks although they exist. `find` looks up
/// one.
pub async fn confirm_absences<T, F: Future<Output = Result<Option<T>>>>(
    listed: Vec<T>,
    id_of: fn(&T) -> &str,
    expected: &[String],
    find: impl Fn(String) -> F,
) -> Result<Vec<T>> {
    confirm_absences_in_batches(listed, id_of, expected, 1, |ids| find(ids.concat())).await
}

/// As [`confirm_absences`], for a cloud that can be asked for up to `batch` ids in one call.
pub async fn confirm_absences_in_batches<
    T,
    I: IntoIterator<Item = T>,
    F: Future<Output = Result<I>>,
>(
    mut listed: Vec<T>,
    id_of: fn(&T) -> &str,
    expected: &[String],
    batch: usize,
    find: impl Fn(Vec<String>) -> F,
) -> Result<Vec<T>> {
    let mut seen: BTreeSet<_> = listed.iter().map(id_of).collect();
    let missing: Vec<_> = expected.iter().filter(|id| seen.insert(id.as_str())).cloned().collect();
    let look_ups = missing.chunks(batch).map(|ids| find(ids.to_vec())).collect();
    listed.extend(existing(look_ups).await?);
    Ok(listed)
}

/// Runs look-ups a few at a time, and collects what they find.
pub async fn existing<I: IntoIterator, F: Future<Output = Result<I>>>(
    look_ups: Vec<F>,
) -> Result<Vec<I::Item>> {
    let found: Vec<I> = stream::iter(look_ups).buffered(AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// `None` only if the cloud has said that there is no such thing.
pub fn if_found<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        answer => answer.map(Some),
    }
}

/// A test of whether a query covers a resource, by its id and its mark.
pub fn coverage(query: &ListQuery) -> impl Fn(&str, Option<&Mark>) -> bool {
    let expected: BTreeSet<_> = query.expected.iter().map(String::as_str).collect();
    move |id, mark| expected.contains(id) || mark.is_some_and(|mark| query.asks_for(mark))
}

/// The resources that a query covers.
pub fn covered(resources: impl IntoIterator<Item = Resource>, query: &ListQuery) -> Vec<Resource> {
    let covers = coverage(query);
    resources.into_iter().filter(|it| covers(&it.id, it.mark.as_ref())).collect()
}

/// Repeats a read that is throttled, for some seconds. It is for the later calls of a listing, on an
/// API that wants a pause between any two: the engine would start over, and never get that far.
pub async fn patiently<T, F: Future<Output = Result<T>>>(read: impl Fn() -> F) -> Result<T> {
    for millis in [200, 400, 800, 1600, 3200] {
        match read().await {
            Err(error) if matches!(error.kind, ErrorKind::Throttled(_)) => {}
            outcome => return outcome,
        }
        tokio::time::sleep(std::time::Duration::from_millis(millis)).await;
    }
    read().await
}

#[cfg(test)]
mod tests {
    use remuda_core::driver::CloudError;

    use super::*;

    async fn confirmed(expected: &[&str]) -> Result<Vec<String>, ErrorKind> {
        let expected: Vec<_> = expected.iter().map(ToString::to_string).collect();
        let find = |id: String| async move {
            if_found(match id.as_str() {
                "hidden" => Ok(id),
                "gone" => Err(CloudError::new(ErrorKind::NotFound, "")),
                _ => Err(CloudError::new(ErrorKind::Denied, "")),
            })
        };
        let all =
            confirm_absences(vec!["listed".to_owned()], String::as_str, &expected, find).await;
        all.map_err(|error| error.kind)
    }

    #[tokio::test]
    async fn only_what_the_cloud_calls_gone_is_absent() {
        let found = confirmed(&["listed", "hidden", "gone", "hidden"]).await;
        assert_eq!(found.unwrap(), ["listed", "hidden"]);
        assert_eq!(confirmed(&["hidden", "unclear"]).await, Err(ErrorKind::Denied));
    }
}
