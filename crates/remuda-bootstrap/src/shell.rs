//! Text for a POSIX shell.

/// One word, whatever it holds.
pub fn quote(text: &str) -> String {
    let is_inert = |c: char| c.is_ascii_alphanumeric() || "-_./:".contains(c);
    match !text.is_empty() && text.chars().all(is_inert) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// A command that passes each of `words` as it is.
pub fn line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// One POSIX script from parts of ours, [`minified`].
pub fn joined(parts: &[&str]) -> String {
    const SHEBANG: &str = "#!/bin/sh\n";
    let parts = parts.iter().map(|part| minified(part.trim_start_matches(SHEBANG)));
    [SHEBANG.to_owned()].into_iter().chain(parts).collect()
}

/// One of our scripts without its comments and blank lines, since user data is scarce.
pub fn minified(script: &str) -> String {
    let is_needed = |line: &&str| match line.trim_start() {
        "" => false,
        line => !line.starts_with("# ") || line.starts_with("# shellcheck"),
    };
    script.lines().filter(is_needed).flat_map(|line| [line, "\n"]).collect()
}
