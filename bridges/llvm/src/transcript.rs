//! Reads a recording of what the plugin said, with no compiler. The fuzzer comes in here.

use crate::session::{Exports, Message, out_of_order};
use crate::{Error, Importer, Pair};

/// The pairs in the bytes of one connection, but for those outside the model.
#[doc(hidden)]
pub fn read_transcript(mut bytes: &[u8]) -> Result<Vec<Pair>, Error> {
    let (mut importer, mut source, mut pairs) = (Importer::default(), None, Vec::new());
    while let Some(message) = Message::read(&mut bytes)? {
        match message {
            Message::Before { export, .. } => source = Some(importer.before(&export)),
            Message::After { export, .. } => {
                let source = source.take().ok_or_else(out_of_order)?;
                pairs.extend(Exports { source, after: export }.convert()?);
            }
            _ => {}
        }
    }
    Ok(pairs)
}
