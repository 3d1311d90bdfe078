//! Names in the syntax tree, and the `#2` tags that tell equal names apart.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::ops::Deref;
use std::rc::Rc;

/// A string that knows where in the input it is written.
#[derive(Clone, Debug)]
pub enum Name<'a> {
    /// Written just so.
    Borrowed(&'a str),
    /// Unescaped or generated, with the address of what it came from. Copies share it, since a
    /// range may repeat it many times.
    Owned(Rc<(String, usize)>),
}

impl Name<'_> {
    /// A name made from what is written at `address`.
    pub fn made(text: String, address: usize) -> Self {
        Self::Owned(Rc::new((text, address)))
    }

    pub fn address(&self) -> usize {
        match self {
            Self::Borrowed(text) => text.as_ptr().addr(),
            Self::Owned(owned) => owned.1,
        }
    }
}

/// Splits `add#2` into `add` and `#2`. The tag is empty if there is none.
pub fn split_tag(name: &str) -> (&str, &str) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    match stem.strip_suffix('#') {
        Some(label) if stem.len() < name.len() => name.split_at(label.len()),
        _ => (name, ""),
    }
}

/// `name` without its tag.
pub fn label(name: &str) -> &str {
    split_tag(name).0
}

/// `label` with the tag `number`, unless it needs none and would not be read as having one.
pub fn tagged(label: &str, number: usize, is_needed: bool) -> Name<'_> {
    if is_needed || !split_tag(label).1.is_empty() {
        format!("{label}#{number}").into()
    } else {
        label.into()
    }
}

impl Default for Name<'_> {
    fn default() -> Self {
        Self::Borrowed("")
    }
}

impl PartialEq for Name<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Deref for Name<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Owned(owned) => &owned.0,
        }
    }
}

impl<'a> From<&'a str> for Name<'a> {
    fn from(text: &'a str) -> Self {
        Self::Borrowed(text)
    }
}

impl<'a> From<&'a String> for Name<'a> {
    fn from(text: &'a String) -> Self {
        Self::Borrowed(text)
    }
}

impl From<String> for Name<'_> {
    fn from(text: String) -> Self {
        Self::made(text, 0)
    }
}

/// Shows the name in a message: in backquotes, and cut short if it is long.
impl std::fmt::Display for Name<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = &self[..self.floor_char_boundary(80)];
        let cut = if shown.len() < self.len() { "…" } else { "" };
        write!(formatter, "`{}{cut}`", shown.escape_debug())
    }
}

impl Serialize for Name<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Name<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(NameVisitor)
    }
}

struct NameVisitor;

impl<'de> de::Visitor<'de> for NameVisitor {
    type Value = Name<'de>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Name<'de>, E> {
        Ok(text.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Name<'de>, E> {
        Ok(text.to_owned().into())
    }
}
