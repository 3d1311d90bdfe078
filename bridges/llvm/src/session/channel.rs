//! The messages of one connection to the plugin. `plugin/channel.h` is the other end.
//!
//! A connection carries either `Loaded`, or one module: `Module`, then `Before` and `After` for
//! each function and run of the allocator, then `End`. Where regcert allocates, `Debug` comes
//! between the two and is answered with a script. `End` has the module's object, if the compiler
//! makes one in ELF, and is answered if the output may be kept.

use crate::Error;
use std::io::{BufReader, Read, Write};
use std::os::unix::net::UnixStream;

/// What the plugin says.
#[derive(Debug, PartialEq)]
pub(crate) enum Message {
    Loaded,
    Module { pipeline: String, source: String },
    Before { run: usize, vectors_only: bool, export: Vec<u8> },
    Debug(Vec<u32>),
    After { name: String, seconds: f64, export: Vec<u8> },
    End { object: Vec<u8> },
}

impl Message {
    /// The next message, or `None` if the compiler has gone.
    pub fn read(stream: &mut impl Read) -> Result<Option<Self>, Error> {
        let mut header = [0; 8];
        if stream.read_exact(&mut header).is_err() {
            return Ok(None);
        }
        let mut fields = Fields(&header);
        let (kind, size) = (fields.word()?, fields.word()? as usize);
        // The size is a mere claim until the bytes have come.
        let mut body = Vec::with_capacity(size.min(1 << 20));
        match stream.take(size as u64).read_to_end(&mut body) {
            Ok(count) if count == size => Self::parse(kind, Fields(&body)).map(Some),
            _ => Ok(None),
        }
    }

    fn parse(kind: u32, mut fields: Fields) -> Result<Self, Error> {
        Ok(match kind {
            0 => Self::Loaded,
            1 => Self::Module {
                pipeline: fields.text()?,
                source: String::from_utf8_lossy(fields.0).into_owned(),
            },
            2 => Self::Before {
                run: fields.word()? as usize,
                vectors_only: fields.word()? != 0,
                export: fields.0.to_vec(),
            },
            3 => Self::Debug(std::iter::from_fn(|| fields.word().ok()).collect()),
            4 => Self::After {
                seconds: (u64::from(fields.word()?) | u64::from(fields.word()?) << 32) as f64 / 1e9,
                name: fields.text()?,
                export: fields.0.to_vec(),
            },
            5 => Self::End { object: fields.0.to_vec() },
            _ => return Err(Error::Protocol(format!("unknown kind {kind}"))),
        })
    }
}

/// The unread bytes of a message.
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn word(&mut self) -> Result<u32, Error> {
        let (word, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(u32::from_ne_bytes(*word))
    }

    fn text(&mut self) -> Result<String, Error> {
        let size = self.word()? as usize;
        let text = self.0.split_off(..size).ok_or_else(cut_short)?;
        Ok(String::from_utf8_lossy(text).into_owned())
    }
}

pub(crate) fn cut_short() -> Error {
    Error::Protocol("it is cut short".into())
}

pub(crate) fn out_of_order() -> Error {
    Error::Protocol("it is out of order".into())
}

/// One connection. Dropping it makes the compiler stop and remove its output.
pub(crate) struct Channel(BufReader<UnixStream>);

impl Channel {
    pub fn new(stream: UnixStream) -> Self {
        Self(BufReader::with_capacity(1 << 16, stream))
    }

    pub fn receive(&mut self) -> Result<Option<Message>, Error> {
        Message::read(&mut self.0)
    }

    /// A compiler that has gone cannot be answered, and the next `receive` shows that it has.
    pub fn reply(&mut self, words: &[u32]) {
        let count = [words.len() as u32];
        let bytes: Vec<u8> =
            count.iter().chain(words).flat_map(|word| word.to_ne_bytes()).collect();
        self.0.get_mut().write_all(&bytes).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(words: &[u32]) -> Result<Option<Message>, Error> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        Message::read(&mut bytes.as_slice())
    }

    #[test]
    fn damaged_messages_are_never_read_as_whole_ones() {
        assert_eq!(read(&[3, 8, 1, 2]).unwrap(), Some(Message::Debug(vec![1, 2])));
        assert_eq!(read(&[3, u32::MAX, 1, 2]).unwrap(), None);
        assert_eq!(read(&[5]).unwrap(), None);
        assert!(read(&[4, 12, 0, 0, 99]).is_err());
        assert!(read(&[9, 0]).is_err());
    }
}
