//! "Did you mean".

/// The candidate that `word` is most likely a typo for, if any is close. Case does not count.
pub fn nearest<'a, S: AsRef<str> + ?Sized + 'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a S>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    let allowed = (word.len() / 3).clamp(1, 4);
    (candidates.into_iter().map(AsRef::as_ref))
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// A hint that names the nearest candidate, or else lists them.
pub(crate) fn choices<'a, S: AsRef<str> + ?Sized + 'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a S>,
) -> String {
    const MOST_LISTED: usize = 24;
    let candidates: Vec<&str> = candidates.into_iter().map(AsRef::as_ref).collect();
    if let Some(near) = nearest(word, candidates.iter().copied()) {
        return format!("did you mean `{near}`?");
    }
    match candidates.as_slice() {
        [] => "remove it: there is nothing to choose from here".to_owned(),
        [only] => format!("the only choice is `{only}`"),
        all if all.len() <= MOST_LISTED => format!("choose from `{}`", all.join("`, `")),
        all => format!("choose from `{}`, ...", all[..MOST_LISTED].join("`, `")),
    }
}
