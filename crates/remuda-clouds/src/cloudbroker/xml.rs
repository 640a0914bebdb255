//! Reading and writing the platform's flat XML.

use std::collections::BTreeMap;

use quick_xml::escape::escape;
use quick_xml::events::Event;
use quick_xml::{Reader, escape::resolve_xml_entity};

/// The deepest nesting that is read. The platform's documents have three levels, and far more would
/// overflow the stack when dropped.
const DEEPEST: usize = 32;

#[derive(Default)]
pub struct Element {
    /// With `-` for every `_`, as the platform uses both.
    pub name: String,
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    /// `None` for anything but one whole document. One with a DTD is refused, so that the only
    /// entities are XML's own five.
    pub fn parse(body: &[u8]) -> Option<Self> {
        let mut reader = Reader::from_str(std::str::from_utf8(body).ok()?);
        reader.config_mut().expand_empty_elements = true;
        let mut open = vec![Self::default()];
        loop {
            match reader.read_event().ok()? {
                Event::Start(tag) if open.len() <= DEEPEST => {
                    let name = tag.local_name().as_ref().replace('_', "-");
                    open.push(Self { name, ..Self::default() });
                }
                Event::End(_) => {
                    let done = open.pop()?;
                    open.last_mut()?.children.push(done);
                }
                Event::Text(text) => open.last_mut()?.text.push_str(&text),
                Event::CData(text) => open.last_mut()?.text.push_str(&text),
                Event::GeneralRef(entity) => match entity.resolve_char_ref().ok()? {
                    Some(character) => open.last_mut()?.text.push(character),
                    None => open.last_mut()?.text.push_str(resolve_xml_entity(&entity)?),
                },
                Event::Decl(_) | Event::PI(_) | Event::Comment(_) => {}
                Event::Start(_) | Event::Empty(_) | Event::DocType(_) => return None,
                Event::Eof => break,
            }
        }
        let [document] = <[Self; 1]>::try_from(open).ok()?;
        let [root] = <[Self; 1]>::try_from(document.children).ok()?;
        Some(root)
    }

    /// Direct children only: an instance may embed other objects, with ids and names of their own.
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The text of a child, unless it is empty.
    pub fn field<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).next().map(|child| child.text.trim()).filter(|text| !text.is_empty())
    }
}

/// The names must pass [`is_name`], and the values [`is_text`].
pub fn write(root: &str, fields: &BTreeMap<String, String>) -> String {
    let element = |(name, text): (&String, &String)| format!("<{name}>{}</{name}>", escape(text));
    format!("<{root}>{}</{root}>", fields.iter().map(element).collect::<String>())
}

pub fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}

/// Whether XML can carry the text at all.
pub fn is_text(text: &str) -> bool {
    let is_barred = |c| matches!(c, '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    text.chars().all(|c| matches!(c, '\t' | '\n') || !is_barred(c))
}
