//! A mistake in a fleet, and where it is.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Key(String),
    Index(usize),
}

impl From<&str> for Segment {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl From<&String> for Segment {
    fn from(key: &String) -> Self {
        Self::Key(key.clone())
    }
}

impl From<usize> for Segment {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

/// A mistake in a fleet, with the path of its key. The loader turns `path` into a line and a
/// column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub path: Vec<Segment>,
    pub message: String,
    /// The fix.
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { path: Vec::new(), message: message.into(), hint: None }
    }

    /// From text of the form `cause; fix`.
    pub fn from_advice(text: &str) -> Self {
        match text.split_once("; ") {
            Some((cause, fix)) => Self::new(cause).hint(fix),
            None => Self::new(text),
        }
    }

    /// A name that is not among `known`.
    pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        let problem = Self::new(format!("there is no {what} `{name}`"));
        match crate::suggest::nearest(name, known.iter().copied()) {
            Some(nearest) => problem.hint(format!("did you mean `{nearest}`?")),
            None if known.is_empty() || known.len() > 20 => problem,
            None => problem.hint(format!("there are: {}", known.join(", "))),
        }
    }

    /// A problem with the value of `key`.
    pub fn at(key: &str, message: impl Into<String>) -> Self {
        Self::new(message).under(key)
    }

    #[must_use]
    pub fn under(mut self, parent: impl Into<Segment>) -> Self {
        self.path.insert(0, parent.into());
        self
    }

    /// Roots the problem at one entry of the mapping or list `key`.
    pub(crate) fn within(self, key: &str, entry: impl Into<Segment>) -> Self {
        self.under(entry).under(key)
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, segment) in self.path.iter().enumerate() {
            match segment {
                Segment::Key(key) if position == 0 => f.write_str(key)?,
                Segment::Key(key) => write!(f, ".{key}")?,
                Segment::Index(index) => write!(f, "[{index}]")?,
            }
        }
        if !self.path.is_empty() {
            f.write_str(": ")?;
        }
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, " ({hint})"))
    }
}

impl std::error::Error for Problem {}
