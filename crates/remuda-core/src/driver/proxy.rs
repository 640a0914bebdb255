//! Reading a cloud's own catalogues for somebody who does not hold its credentials.

use async_trait::async_trait;

use super::CloudError;

/// A path of a cloud's API that lists what it sells, and nothing that the account holds in secret.
#[derive(Debug)]
pub struct CataloguePath {
    /// The path below the API's base. `*` stands for one segment.
    pub path: &'static str,
    /// The names that its query may have. A final `*` stands for any ending.
    pub parameters: &'static [&'static str],
}

impl CataloguePath {
    /// Paths that take the same parameters.
    pub const fn all<const N: usize>(
        paths: [&'static str; N],
        parameters: &'static [&'static str],
    ) -> [Self; N] {
        let mut all = [const { Self { path: "", parameters: &[] } }; N];
        let mut index = 0;
        while index < N {
            all[index] = Self { path: paths[index], parameters };
            index += 1;
        }
        all
    }
}

/// A request that a [`CataloguePath`] allows. Its segments need no escaping, and lead nowhere else.
#[derive(Debug)]
pub struct Lookup {
    pub listed: &'static CataloguePath,
    segments: Vec<String>,
    /// The query's names and values, decoded.
    pub query: Vec<(String, String)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unlisted {
    Path,
    Parameter(String),
}

impl Lookup {
    /// Checks a request against the allowed paths. `path` is already decoded, and `query` is not.
    pub fn validate(
        list: &'static [CataloguePath],
        path: &str,
        query: &str,
    ) -> Result<Self, Unlisted> {
        let segments: Vec<_> = path.strip_suffix('/').unwrap_or(path).split('/').collect();
        let fits = |(pattern, segment): (&str, &&str)| match pattern {
            "*" => is_plain(segment),
            _ => pattern == *segment,
        };
        let is_it = |listed: &&CataloguePath| {
            let patterns = listed.path.split('/');
            patterns.clone().count() == segments.len() && patterns.zip(&segments).all(fits)
        };
        let listed = list.iter().find(is_it).ok_or(Unlisted::Path)?;
        let query: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let is_listed = |name: &str| {
            listed.parameters.iter().any(|pattern| match pattern.strip_suffix('*') {
                Some(start) => name.starts_with(start) && is_plain(name),
                None => *pattern == name,
            })
        };
        match query.iter().find(|(name, _)| !is_listed(name)) {
            Some((name, _)) => Err(Unlisted::Parameter(name.clone())),
            None => {
                Ok(Self { listed, segments: segments.into_iter().map(Into::into).collect(), query })
            }
        }
    }

    pub fn path(&self) -> String {
        self.segments.join("/")
    }

    pub fn segments(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    pub fn pairs(&self) -> Vec<(&str, &str)> {
        self.query.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }
}

fn is_plain(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// The body of a successful reply.
#[derive(Debug)]
pub enum Document {
    Json(serde_json::Value),
    Xml(Vec<u8>),
}

#[async_trait]
pub trait Proxy: Send + Sync {
    fn paths(&self) -> &'static [CataloguePath];

    /// Sends one signed request that changes nothing, and follows no redirect and no link.
    async fn browse(&self, lookup: &Lookup) -> Result<Document, CloudError>;
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &[CataloguePath] = &[
        CataloguePath { path: "images", parameters: &["page", "Filter.*"] },
        CataloguePath { path: "images/*", parameters: &[] },
    ];

    #[test]
    fn nothing_leaves_the_list() {
        let validate =
            |path, query| Lookup::validate(LIST, path, query).map(|lookup| lookup.path());
        assert_eq!(validate("images/", "page=2&Filter.1.Name=a%26b").unwrap(), "images");
        assert_eq!(validate("images/ubuntu-24.04", "").unwrap(), "images/ubuntu-24.04");
        let below =
            ["..", ".", "%2e%2e", "a/b", "a?b", "a#b", "a\\b", "a;b", "@h", "/", "a\n", "é"];
        for path in below.map(|end| format!("images/{end}")) {
            assert_eq!(Lookup::validate(LIST, &path, "").unwrap_err(), Unlisted::Path, "{path}");
        }
        for path in ["", "account", "/images", "//host/images", "http://host/images", "Images"] {
            assert_eq!(validate(path, ""), Err(Unlisted::Path), "{path}");
        }
        for (query, name) in [("_method=DELETE", "_method"), ("Filter.%26A=b", "Filter.&A")] {
            assert_eq!(validate("images", query), Err(Unlisted::Parameter(name.into())));
        }
    }
}
