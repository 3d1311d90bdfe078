//! Words, names, numbers and punctuation. Commas are white space, and lines matter.

use crate::text::error::{Fault, Result};
use crate::text::name::Name;
use std::str::FromStr;

/// Names that the ranges of one file may stand for, beyond one per byte of the file.
const RANGE_NAMES: usize = 1 << 18;
/// Bytes in the name that starts a range.
const RANGE_NAME_BYTES: usize = 64;
/// At this many instructions the rest are counted, so that too many are refused before they are stored.
const LOOK_AHEAD_AT: usize = 50_000;

/// The length of the bare word that `text` starts with.
pub fn word_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let continues = |at: usize| match bytes[at] {
        b'-' => bytes.get(at + 1) != Some(&b'>'),
        b'.' => bytes.get(at + 1) != Some(&b'.'),
        b'#' => at > 0 || bytes.get(1).is_some_and(u8::is_ascii_digit),
        byte => byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'+'),
    };
    (0..bytes.len()).find(|&at| !continues(at)).unwrap_or(bytes.len())
}

/// A position in the input. It never rests on a space or a comment.
#[derive(Clone, Copy)]
pub struct Parser<'a> {
    pub(super) rest: &'a str,
    range_names_left: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut parser = Self { rest: text, range_names_left: RANGE_NAMES + text.len() };
        parser.advance(0);
        parser.skip_blank_lines();
        parser
    }

    /// Takes `length` bytes, and skips what is blank after them on the line.
    fn advance(&mut self, length: usize) -> &'a str {
        let (taken, mut rest) = self.rest.split_at(length);
        loop {
            rest = match rest.as_bytes() {
                [b' ' | b'\t' | b',', ..] => &rest[1..],
                [b';', ..] => &rest[rest.find(['\n', '\r']).unwrap_or(rest.len())..],
                [b'\\', ..] => match rest[1..].trim_start_matches([' ', '\t', '\r']) {
                    continued if continued.starts_with('\n') => &continued[1..],
                    _ => break,
                },
                _ => break,
            };
        }
        self.rest = rest;
        taken
    }

    fn skip_blank_lines(&mut self) {
        while self.rest.starts_with(['\n', '\r']) {
            self.advance(1);
        }
    }

    pub(super) fn peek(&self) -> Option<u8> {
        self.rest.bytes().next()
    }

    pub(super) fn peek_word(&self) -> &'a str {
        &self.rest[..word_length(self.rest)]
    }

    pub(super) fn at_name(&self) -> bool {
        self.peek() == Some(b'"') || !self.peek_word().is_empty()
    }

    pub(super) fn at_number(&self) -> bool {
        self.peek().is_some_and(|byte| byte.is_ascii_digit())
    }

    #[cold]
    pub(super) fn expected(&self, what: &str) -> Fault {
        let found = match (self.rest.chars().next(), self.peek_word()) {
            (None, _) => "the end of the file".to_owned(),
            (Some('\n' | '\r'), _) => "the end of the line".to_owned(),
            (Some(first @ ('#' | '/')), "") => format!("`{first}`; a comment starts with `;`"),
            (Some(first), "") if !first.is_ascii_graphic() => {
                format!("U+{:04X}, which may stand only between quotes", u32::from(first))
            }
            (Some(first), "") => format!("`{first}`"),
            (_, word) => Name::from(word).to_string(),
        };
        Fault::at(self.rest, format!("expected {what}, found {found}"))
    }

    pub(super) fn eat(&mut self, punctuation: &str) -> bool {
        let is_next = self.rest.starts_with(punctuation);
        if is_next {
            self.advance(punctuation.len());
        }
        is_next
    }

    pub(super) fn expect(&mut self, punctuation: &str) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected(&format!("`{punctuation}`"))) }
    }

    /// Takes the next word if it is `keyword`, in any letter case.
    pub(super) fn keyword(&mut self, keyword: &str) -> bool {
        let start = self.rest.get(..keyword.len());
        let is_next = start.is_some_and(|start| start.eq_ignore_ascii_case(keyword))
            && word_length(self.rest) == keyword.len();
        if is_next {
            self.advance(keyword.len());
        }
        is_next
    }

    /// Takes the next word if it is in `table`.
    pub(super) fn one_of<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(keyword, _)| self.keyword(keyword)).map(|(_, value)| *value)
    }

    pub(super) fn end_line(&mut self) -> Result<()> {
        if !matches!(self.peek(), None | Some(b'\n' | b'\r' | b'}')) {
            return Err(self.expected("the end of the line"));
        }
        self.skip_blank_lines();
        Ok(())
    }

    pub(super) fn number<T: FromStr>(&mut self, what: &str) -> Result<T> {
        let word = self.peek_word();
        let number = word.parse().map_err(|_| self.expected(what))?;
        self.advance(word.len());
        Ok(number)
    }

    /// A bare word, or a string as JSON writes it.
    pub(super) fn name(&mut self, what: &str) -> Result<Name<'a>> {
        if self.peek() != Some(b'"') {
            return match word_length(self.rest) {
                0 => Err(self.expected(what)),
                length => Ok(self.advance(length).into()),
            };
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<Name>();
        let Some(Ok(name)) = strings.next() else {
            return Err(Fault::at(self.rest, "this string has no closing quote, or a bad escape"));
        };
        let written = self.advance(strings.byte_offset());
        Ok(match name {
            Name::Owned(owned) => Name::made(owned.0.clone(), written.as_ptr().addr()),
            borrowed => borrowed,
        })
    }

    /// The name after `sigil`, if that is next.
    pub(super) fn after(&mut self, sigil: char) -> Result<Option<Name<'a>>> {
        let Some(rest) = self.rest.strip_prefix(sigil) else { return Ok(None) };
        self.rest = rest;
        self.name("a name").map(Some)
    }

    /// Adds the next name after `sigil` to `names`, or all those of a range such as `$r0..$r7`.
    pub(super) fn range(&mut self, sigil: char, names: &mut Vec<Name<'a>>) -> Result<bool> {
        let Some(first) = self.after(sigil)? else { return Ok(false) };
        if self.eat("..") {
            let last = self.after(sigil)?.ok_or_else(|| self.expected("the end of the range"))?;
            self.expand(&first, &last, names)?;
        } else {
            names.push(first);
        }
        Ok(true)
    }

    fn expand(&mut self, first: &Name, last: &Name, names: &mut Vec<Name<'a>>) -> Result<()> {
        let (prefix, numbers, suffix) = match (numbered(first), numbered(last)) {
            (Some(a), Some(b)) if (a.0, a.2) == (b.0, b.2) && a.1 <= b.1 => (a.0, a.1..=b.1, a.2),
            _ => {
                let message = format!("{first} and {last} must differ only in a rising number");
                return Err(Fault::on(first, message));
            }
        };
        let left = self.range_names_left.checked_sub((numbers.end() - numbers.start()) as usize);
        self.range_names_left = left
            .filter(|_| first.len() <= RANGE_NAME_BYTES)
            .ok_or_else(|| Fault::on(first, "the ranges of this file stand for too much text"))?;
        names.extend(numbers.map(|n| Name::made(format!("{prefix}{n}{suffix}"), first.address())));
        Ok(())
    }

    /// Any number of registers and ranges of them.
    pub(super) fn registers(&mut self) -> Result<Vec<Name<'a>>> {
        let mut names = Vec::new();
        while self.range('$', &mut names)? {}
        Ok(names)
    }

    /// `[8..16]`, if it is next.
    pub(super) fn bits(&mut self) -> Result<Option<(u16, u16)>> {
        let start = self.rest;
        if !self.eat("[") {
            return Ok(None);
        }
        let low = self.number("a bit number")?;
        self.expect("..")?;
        let high = self.number("a bit number")?;
        self.expect("]")?;
        if low >= high {
            return Err(Fault::at(start, "a bit range runs from its first bit to past its last"));
        }
        Ok(Some((low, high)))
    }

    /// If `open` is next, calls `each` until `close` is.
    pub(super) fn group(
        &mut self,
        [open, close]: [&str; 2],
        mut each: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.eat(open) {
            while !self.eat(close) {
                each(self)?;
            }
        }
        Ok(())
    }

    /// Counts the instruction that is next, if one is, and fails at the first that is past `limit`.
    pub(super) fn count(&self, count: &mut usize, what: &str, limit: usize) -> Result<()> {
        if self.at_end_of_operands() {
            return Ok(());
        }
        *count += 1;
        let past = match *count {
            LOOK_AHEAD_AT => self.instructions_ahead().nth(limit + 1 - LOOK_AHEAD_AT),
            count => (count > limit).then_some(self.rest),
        };
        let refuse = |at| Err(Fault::at(at, format!("this is past the limit of {limit} {what}")));
        past.map_or(Ok(()), refuse)
    }

    /// The lines of this body that surely start an instruction. It may miss some.
    fn instructions_ahead(&self) -> impl Iterator<Item = &'a str> {
        let mut is_continued = false;
        let starts = self.rest.split('\n').filter(move |line| {
            !std::mem::replace(&mut is_continued, line.trim_end().ends_with('\\'))
        });
        let is_inside = |line: &Self| {
            let starts_item = |word| { *line }.keyword(word);
            line.peek() != Some(b'}')
                && !["function", "allocation", "target"].into_iter().any(starts_item)
        };
        let lines = starts.map(Self::new).take_while(is_inside);
        lines.filter(|line| !line.at_end_of_operands() && !line.at_label()).map(|line| line.rest)
    }

    /// Calls `line` for each line between braces.
    pub(super) fn body(&mut self, mut line: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let open = self.rest;
        self.expect("{")?;
        self.skip_blank_lines();
        while !self.eat("}") {
            if self.rest.is_empty() {
                return Err(Fault::at(open, "this `{` is never closed"));
            }
            line(self)?;
            self.end_line()?;
        }
        self.end_line()
    }
}

/// Splits `r8d` at its last number.
fn numbered(name: &str) -> Option<(&str, u32, &str)> {
    let stem = name.trim_end_matches(|c: char| !c.is_ascii_digit());
    let prefix = stem.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((prefix, stem[prefix.len()..].parse().ok()?, &name[stem.len()..]))
}
