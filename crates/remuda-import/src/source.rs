//! Another tool's YAML as a tree, with every value's place known and Occopus's import tags followed.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use remuda_core::spec::layers::{self, Content, Fault, MAX_BYTES, Position};
use remuda_core::spec::{LoadError, Problem};
use serde_json::Value;

const YAML_IMPORT: &str = "yaml_import";
const TEXT_IMPORT: &str = "text_import";
/// The deepest nesting, counted through imports, each of which is a level itself.
const MAX_DEPTH: usize = 64;
/// The size limit for a file with all that it imports, each as often as it is imported.
const MAX_TOTAL: usize = 8 * MAX_BYTES;
/// What an import and a value count besides their text, so that empty ones reach the limit too.
const IMPORT_WEIGHT: usize = 4096;
const VALUE_WEIGHT: usize = 32;

pub struct File {
    pub path: PathBuf,
    pub text: String,
}

#[derive(Clone)]
pub struct Place {
    pub file: Rc<File>,
    pub at: Position,
}

impl Place {
    pub fn start_of(file: &Rc<File>) -> Self {
        Self { file: file.clone(), at: Position::after("") }
    }

    pub fn error(&self, message: impl Into<String>, hint: impl Into<String>) -> LoadError {
        Fault::new(self.at, message, hint).in_file(&self.file.path.display().to_string())
    }

    pub fn lines_down(&self, lines: usize) -> Self {
        Self { file: self.file.clone(), at: Position { line: self.at.line + lines, ..self.at } }
    }
}

#[derive(Clone)]
pub struct Node {
    /// For a mapping's value, where its key is.
    pub place: Place,
    pub data: Data,
    /// The file that an import tag made this from.
    pub imported: Option<Rc<File>>,
}

#[derive(Clone)]
pub enum Data {
    Null,
    Scalar {
        text: String,
        is_bare: bool,
    },
    List(Vec<Node>),
    /// In the order of the file.
    Map(Vec<(String, Node)>),
}

impl Node {
    pub fn read(path: &Path) -> Result<Self, LoadError> {
        Self::read_with_tags(path, &[])
    }

    pub fn read_with_imports(path: &Path) -> Result<Self, LoadError> {
        Self::read_with_tags(path, &[YAML_IMPORT, TEXT_IMPORT])
    }

    fn read_with_tags(path: &Path, tags: &'static [&'static str]) -> Result<Self, LoadError> {
        let file = open(path)?.ok_or_else(|| {
            Fault::from(Problem::new("no such file")).in_file(&path.display().to_string())
        })?;
        Reader { tags, left: MAX_TOTAL, trail: Vec::new() }.document(&file, 0)
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.data {
            Data::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn text(&self) -> Result<&str, LoadError> {
        self.as_str().ok_or_else(|| {
            let hint = "write one value here; a template that starts with `{{` needs quotes";
            self.place.error("expected text or a number", hint)
        })
    }

    /// One item stands for a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.data {
            Data::Null => &[],
            Data::List(items) => items,
            Data::Scalar { .. } | Data::Map(_) => std::slice::from_ref(self),
        }
    }

    pub fn entries(&self) -> Result<&[(String, Self)], LoadError> {
        match &self.data {
            Data::Null => Ok(&[]),
            Data::Map(entries) => Ok(entries),
            _ => Err(self.place.error("expected a mapping", "write lines of `key: value` here")),
        }
    }

    /// A key without a value counts as absent.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Data::Map(entries) = &self.data else { return None };
        let found = entries.iter().find(|(name, _)| name == key).map(|(_, value)| value);
        found.filter(|value| !matches!(value.data, Data::Null))
    }

    pub fn get_str(&self, key: &str) -> Option<&str> {
        self.get(key).and_then(Self::as_str)
    }

    /// The node as JSON for comparing, with every scalar as text.
    pub fn to_value(&self) -> Value {
        match &self.data {
            Data::Null => Value::Null,
            Data::Scalar { text, .. } => text.as_str().into(),
            Data::List(items) => items.iter().map(Self::to_value).collect(),
            Data::Map(entries) => {
                entries.iter().map(|(key, node)| (key, node.to_value())).collect()
            }
        }
    }

    /// Where a scalar's text starts, which for a block is the line after its key.
    pub fn start_of_text(&self) -> Place {
        if let Some(file) = &self.imported {
            return Place::start_of(file);
        }
        if !self.as_str().is_some_and(|text| text.contains('\n')) {
            return self.place.clone();
        }
        let line = self.place.file.text.lines().nth(self.place.at.line.saturating_sub(1));
        let line = line.unwrap_or_default().trim_end().trim_end_matches(['+', '-']);
        self.place.lines_down(line.ends_with(['|', '>']).into())
    }
}

fn open(path: &Path) -> Result<Option<Rc<File>>, LoadError> {
    let text = layers::read(path).and_then(|text| text.as_deref().map(layers::tidy).transpose());
    let text = text.map_err(|fault| fault.in_file(&path.display().to_string()))?;
    Ok(text.map(|text| Rc::new(File { path: path.to_owned(), text })))
}

struct Reader {
    tags: &'static [&'static str],
    /// What is left of [`MAX_TOTAL`].
    left: usize,
    /// The files whose imports are being followed.
    trail: Vec<PathBuf>,
}

impl Reader {
    fn document(&mut self, file: &Rc<File>, depth: usize) -> Result<Node, LoadError> {
        let root = layers::parse_with_tags(&file.text, self.tags);
        let root = root.map_err(|fault| fault.in_file(&file.path.display().to_string()))?;
        self.trail.push(file.path.canonicalize().unwrap_or_default());
        let node = self.node(&root, file, depth);
        self.trail.pop();
        node
    }

    fn node(
        &mut self,
        parsed: &layers::Node,
        file: &Rc<File>,
        depth: usize,
    ) -> Result<Node, LoadError> {
        let place = Place { file: file.clone(), at: parsed.at };
        if depth > MAX_DEPTH {
            let message = format!("nested deeper than the limit of {MAX_DEPTH} levels and imports");
            return Err(place.error(message, "flatten it"));
        }
        self.spend(VALUE_WEIGHT, &place)?;
        let mut child = |child| self.node(child, file, depth + 1);
        let data = match &*parsed.content {
            Content::Scalar(Value::Null) => Data::Null,
            Content::Scalar(value) => {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                self.spend(text.len(), &place)?;
                Data::Scalar { text, is_bare: parsed.is_bare }
            }
            Content::List(items) => Data::List(items.iter().map(child).collect::<Result<_, _>>()?),
            Content::Map(map) => {
                let mut entries: Vec<_> = map.iter().collect();
                entries.sort_by_key(|(_, value)| (value.at.line, value.at.column));
                let entries =
                    entries.iter().map(|(key, value)| Ok(((*key).clone(), child(value)?)));
                let entries = entries.collect::<Result<_, LoadError>>()?;
                self.spend(map.keys().map(String::len).sum(), &place)?;
                Data::Map(entries)
            }
        };
        let node = Node { place, data, imported: None };
        match parsed.tag.as_deref() {
            Some(tag) => self.import(tag, node, depth),
            None => Ok(node),
        }
    }

    fn import(&mut self, tag: &str, request: Node, depth: usize) -> Result<Node, LoadError> {
        let Some(url) = request.get("url") else {
            let hint = "write `url: file://NAME` on the next line";
            return Err(request.place.error(format!("`!{tag}` needs a `url`"), hint));
        };
        let Some(name) = url.text()?.strip_prefix("file://") else {
            let hint = "save the file beside this one, and write `url: file://NAME`";
            return Err(url.place.error("only a `file://` URL can be imported", hint));
        };
        let path = request.place.file.path.parent().unwrap_or(Path::new("")).join(name);
        // Opening a pipe would wait for ever.
        let Some(file) = path.is_file().then(|| open(&path)).transpose()?.flatten() else {
            let hint = "a relative name starts at the folder of the file that imports it";
            return Err(url.place.error(format!("there is no file {}", path.display()), hint));
        };
        self.spend(IMPORT_WEIGHT + file.text.len(), &url.place)?;
        let data = if tag == TEXT_IMPORT {
            Data::Scalar { text: file.text.clone(), is_bare: false }
        } else if path.canonicalize().is_ok_and(|path| self.trail.contains(&path)) {
            let message = format!("{} imports itself, at once or by way of others", path.display());
            return Err(url.place.error(message, "remove one of the imports"));
        } else {
            let root = self.document(&file, depth + 1)?;
            if root.imported.is_some() {
                return Ok(Node { place: request.place, ..root });
            }
            let is_whole = !matches!(root.data, Data::Scalar { .. });
            return Ok(Node { place: request.place, imported: is_whole.then_some(file), ..root });
        };
        Ok(Node { place: request.place, data, imported: Some(file) })
    }

    fn spend(&mut self, weight: usize, place: &Place) -> Result<(), LoadError> {
        self.left = self.left.checked_sub(weight).ok_or_else(|| {
            let message = "imports and aliases expand to more than the limit of 32 MiB";
            place.error(message, "look for imports of imports")
        })?;
        Ok(())
    }
}
