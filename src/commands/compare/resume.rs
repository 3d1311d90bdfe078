//! Finds the results that an interrupted study has recorded already.

use super::registers::Setting;
use crate::run::input::Input;
use crate::run::{AllocatorOptions, Options, Record, Result, Session, files, record};
use std::collections::HashMap;

/// The field that holds a digest of all that a result depends on, but the allocator.
const KEY: &str = "study";

pub struct Saved {
    /// By key and allocator.
    records: HashMap<(String, String), Record>,
    /// The options that change results.
    options: String,
}

impl Saved {
    pub fn read(session: &Session, starts_afresh: bool) -> Result<Self> {
        let Session {
            options,
            allocators: AllocatorOptions { objective, passes, no_hints, .. },
            ..
        } = session;
        // A certificate covers a whole input, so it needs every proof made again.
        let path = options
            .json
            .as_deref()
            .filter(|path| path.is_file() && !starts_afresh && options.certificates.is_none());
        let keyed = |record: Record| {
            Some(((record.extra.get(KEY)?.as_str()?.to_owned(), record.allocator.clone()), record))
        };
        let records =
            path.map(record::read).transpose()?.into_iter().flatten().filter_map(keyed).collect();
        let Options { prover, time_limit, weights, .. } = options;
        Ok(Self {
            records,
            options: format!(
                "{} {prover:?} {time_limit:?} {weights:?} {objective:?} {passes:?} {no_hints}",
                env!("CARGO_PKG_VERSION")
            ),
        })
    }

    pub fn key(&self, position: usize, input: &Input, setting: &Setting) -> String {
        let content = input.unit.as_ref().ok().map(|unit| {
            let allocations: Vec<_> =
                unit.allocations.iter().map(|made| &made.allocation).collect();
            (&unit.target.classes, &unit.function, allocations)
        });
        let all = (&self.options, position, &input.source, setting.name(), content);
        files::sha256(postcard::to_vec(&all).expect("the model can be serialised"))[..16].to_owned()
    }

    pub fn get(&self, key: &str, allocator: &str) -> Option<Box<Record>> {
        self.records.get(&(key.to_owned(), allocator.to_owned())).cloned().map(Box::new)
    }
}

pub fn mark(record: &mut Record, key: &str) {
    record.extra.insert(KEY.into(), key.into());
}
