//! Reads typed values as people write them.
//!
//! No error made here quotes a value, which could be a secret in the wrong place.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Expected, Unexpected, Visitor};
use serde_json::Value;

use super::{Options, Problem, Segment, secret};
use crate::suggest::{choices, nearest};

pub(crate) const UNKNOWN_KEY: &str = "unknown key";

/// Reads a driver's keys. `T` should deny unknown fields.
///
/// It takes a number in quotes, a number or a boolean for text, an enum's words in any case,
/// `yes`, `no`, `on` and `off`, an empty value for a default, and one item for a list. Serde reads
/// flattened and untagged types by itself, without these allowances.
pub fn decode<T: DeserializeOwned>(options: &Options) -> Result<T, Problem> {
    decode_value(&Value::Object(options.clone()))
}

pub(crate) fn decode_value<T: DeserializeOwned>(value: &Value) -> Result<T, Problem> {
    T::deserialize(Lenient(value)).map_err(|error| error.problem)
}

#[derive(Debug)]
struct Error {
    problem: Problem,
    /// The key that the mapping being read lacks, if that is the problem.
    missing: Option<&'static str>,
}

impl Error {
    fn under(self, parent: impl Into<Segment>) -> Self {
        self.problem.under(parent).into()
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self { problem, missing: None }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problem.fmt(f)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    /// Serde carries only text, so a type that knows the fix writes `cause; fix`.
    fn custom<T: Display>(message: T) -> Self {
        Problem::from_advice(&message.to_string()).into()
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Problem::new(format!("expected {expected}")).into()
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(word: &str, words: &'static [&'static str]) -> Self {
        Problem::new("unknown value").hint(choices(word, words)).into()
    }

    fn unknown_field(key: &str, keys: &'static [&'static str]) -> Self {
        // A key that starts with `_` is Remuda's own.
        let keys = keys.iter().filter(|it| !it.starts_with('_'));
        Problem::at(key, UNKNOWN_KEY).hint(choices(key, keys)).into()
    }

    fn missing_field(key: &'static str) -> Self {
        Self { problem: Problem::new(format!("`{key}` is missing")), missing: Some(key) }
    }
}

#[derive(Clone, Copy)]
struct Lenient<'a>(&'a Value);

impl Lenient<'_> {
    fn mismatch(self, expected: impl Display) -> Problem {
        let found = match self.0 {
            Value::Null => "nothing",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "text",
            Value::Array(_) => "a list",
            Value::Object(_) => "a mapping",
        };
        Problem::new(format!("expected {expected}, found {found}"))
    }

    /// A scalar as it was written.
    fn text(self) -> Option<String> {
        match self.0 {
            Value::String(text) => Some(text.clone()),
            Value::Bool(_) | Value::Number(_) => Some(self.0.to_string()),
            Value::Null | Value::Array(_) | Value::Object(_) => None,
        }
    }

    fn integer<T: FromStr + Display>(self, least: T, most: T) -> Result<T, Error> {
        let text = self.text().ok_or_else(|| self.mismatch("a whole number"))?;
        let text = text.trim();
        let number = text.strip_suffix(".0").unwrap_or(text).parse();
        let refusal = || Problem::new(format!("expected a whole number from {least} to {most}"));
        number.map_err(|_| refusal().into())
    }

    /// Leaves out those of `fields` that are empty, so that they take their defaults.
    fn mapping<'de, V: Visitor<'de>>(self, fields: &[&str], visitor: V) -> Result<V::Value, Error> {
        let map = match self.0 {
            Value::Object(map) => map,
            Value::Null => &Options::new(),
            _ => return Err(self.mismatch("a mapping of `key: value`").into()),
        };
        let entries =
            map.iter().filter(|(key, value)| !(value.is_null() && fields.contains(&key.as_str())));
        visitor.visit_map(Entries { entries, current: None }).map_err(|error| {
            // A type that passes unknown keys on meets a misspelt key as a missing one.
            let Some(missing) = error.missing else { return error };
            let others = map.keys().filter(|key| !fields.contains(&key.as_str()));
            match nearest(missing, others) {
                Some(typo) => {
                    Problem::at(typo, UNKNOWN_KEY).hint(choices(missing, [missing])).into()
                }
                None => error,
            }
        })
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.integer(<$type>::MIN, <$type>::MAX)?)
        }
    )*};
}

macro_rules! same_as {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Lenient<'_> {
    type Error = Error;

    integers! {
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16,
        deserialize_u32 visit_u32 u32, deserialize_u64 visit_u64 u64,
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16,
        deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64,
    }
    same_as!(deserialize_string: deserialize_str deserialize_char deserialize_identifier);
    same_as!(deserialize_f64: deserialize_f32);
    serde::forward_to_deserialize_any!(bytes byte_buf unit unit_struct tuple tuple_struct ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(number), _) => visitor.visit_u64(number),
                (_, Some(number)) => visitor.visit_i64(number),
                _ => self.deserialize_f64(visitor),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text().map(|text| text.trim().to_lowercase()).as_deref() {
            Some("true" | "yes" | "on") => visitor.visit_bool(true),
            Some("false" | "no" | "off") => visitor.visit_bool(false),
            None if self.0.is_null() => visitor.visit_bool(false),
            _ => Err(self.mismatch("`true` or `false`").into()),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let number = self.text().and_then(|text| text.trim().parse::<f64>().ok());
        let finite = number.filter(|number| number.is_finite());
        visitor.visit_f64(finite.ok_or_else(|| self.mismatch("a number"))?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let hint = "write the text in quotes, or its lines under `|`";
        visitor.visit_string(self.text().ok_or_else(|| self.mismatch("text").hint(hint))?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Items(items(self.0).iter().enumerate()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.mapping(&[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.mapping(fields, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        words: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name == secret::TYPE_NAME {
            secret::check_written(self.0)?;
        }
        let (written, content) = match (self.text(), only_entry(self.0)) {
            (Some(word), _) => (word, &Value::Null),
            (_, Some((key, content))) => (key.to_owned(), content),
            _ => return Err(self.mismatch("exactly one choice").hint(choices("", words)).into()),
        };
        match words.iter().find(|word| word.eq_ignore_ascii_case(written.trim())) {
            Some(word) => visitor.visit_enum(Variant { word, content }),
            None => Err(de::Error::unknown_variant(&written, words)),
        }
    }
}

/// What a value holds where a list is wanted.
pub(crate) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        single => std::slice::from_ref(single),
    }
}

pub(crate) fn only_entry(value: &Value) -> Option<(&str, &Value)> {
    let (key, content) = value.as_object().filter(|map| map.len() == 1)?.iter().next()?;
    Some((key, content))
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = (usize, &'a Value)>> de::SeqAccess<'de> for Items<I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Lenient(item)).map(Some).map_err(|error| error.under(index))
    }
}

struct Entries<'a, I> {
    entries: I,
    current: Option<(&'a String, &'a Value)>,
}

impl<'de, 'a, I: Iterator<Item = (&'a String, &'a Value)>> de::MapAccess<'de> for Entries<'a, I> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.current = self.entries.next();
        self.current.map(|(key, _)| seed.deserialize(Lenient(&key.as_str().into()))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (key, value) = self.current.ok_or_else(|| Problem::new("a value without a key"))?;
        seed.deserialize(Lenient(value)).map_err(|error| error.under(key.as_str()))
    }
}

/// `word`, or `{ word: content }`.
#[derive(Clone, Copy)]
struct Variant<'a> {
    word: &'static str,
    content: &'a Value,
}

impl<'a> Variant<'a> {
    fn read<T>(self, read: impl FnOnce(Lenient<'a>) -> Result<T, Error>) -> Result<T, Error> {
        let Self { word, content } = self;
        if content.is_null() {
            let hint = format!("write `{{ {word}: ... }}`");
            return Err(Problem::new(format!("`{word}` needs a value")).hint(hint).into());
        }
        read(Lenient(content)).map_err(|error| error.under(word))
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(StrDeserializer::<Error>::new(self.word))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        if self.content.is_null() {
            return Ok(());
        }
        let hint = format!("write just `{}`", self.word);
        Err(Problem::at(self.word, "takes no value").hint(hint).into())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.read(|content| seed.deserialize(content))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.read(|content| de::Deserializer::deserialize_seq(content, visitor))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.read(|content| content.mapping(fields, visitor))
    }
}
