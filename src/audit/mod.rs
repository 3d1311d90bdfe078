//! Says of each function in an ELF file whether a certificate covers it.

mod fingerprint;
mod generated;
mod identity;
mod image;
mod machine;
mod mismatch;
mod relocation;
mod search;
mod stub;

pub use fingerprint::Fingerprints;
pub(crate) use fingerprint::Version1Fingerprint;
pub use generated::Generated;
pub use image::Unreadable;

use crate::certificate::{Origin, Replayed};
use image::{Code, Image, Kind};
use mismatch::Mismatch;
use search::{Attempt, Index};
use serde::Serialize;
use std::collections::BTreeSet;

/// A certificate that the kernel has accepted.
pub struct Evidence {
    /// Its file.
    pub path: String,
    /// Where its functions came from.
    pub origin: Origin,
    /// What the kernel accepted.
    pub replayed: Replayed,
}

/// Where one function stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Coverage {
    /// A certificate has a proof for it, and for these bytes.
    Proved,
    /// None has, and the user accepts that.
    Accepted,
    /// None has.
    Uncovered,
}

/// One function, or a run of code that no symbol claims.
#[derive(Clone, Debug, Serialize)]
pub struct Item {
    /// Its symbol or, for unclaimed code, its section.
    pub name: String,
    /// Its other symbols, such as those of functions that the linker folded into it.
    pub aliases: Vec<String>,
    /// Its archive member or, for a local symbol, its source file. It may be empty.
    pub file: String,
    /// In a linked image its address, otherwise its offset in its section.
    pub address: u64,
    /// Its size.
    pub bytes: usize,
    /// Where it stands.
    pub coverage: Coverage,
    /// The certificate that proves it or, failing that, one for other code of the same name.
    pub certificate: Option<String>,
    /// Why it is not proved, unless that is simply for lack of a certificate.
    pub reason: Option<String>,
}

/// The account of one file.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Audit {
    /// All of its code, in order.
    pub functions: Vec<Item>,
    /// The certificates that cover none of it.
    pub unused: Vec<String>,
    /// What the other certificates assume.
    pub assumptions: BTreeSet<String>,
    /// The tools that made them.
    pub tools: BTreeSet<String>,
}

/// The uncovered functions that a user accepts: `NAME` or `FILE:NAME`, where a final `*` stands for
/// any ending. Whatever the symbol table calls data also has the name `(data)`, and a linker's
/// thunk or veneer the name `(thunk)`.
#[derive(Clone, Debug, Default)]
pub struct Accepted(pub Vec<String>);

impl Accepted {
    /// Adds the patterns of a file: one on each line, with comments after `#`.
    pub fn add_lines(&mut self, text: &str) {
        let lines = text.trim_start_matches('\u{feff}').lines();
        let patterns = lines.filter_map(|line| line.split('#').next()).map(str::trim);
        self.0.extend(patterns.filter(|pattern| !pattern.is_empty()).map(str::to_owned));
    }

    fn covers(&self, code: &Code) -> bool {
        let kind = match code.kind {
            Kind::Data => Some("(data)"),
            Kind::Thunk => Some("(thunk)"),
            Kind::Function | Kind::Unknown => None,
        };
        code.names.iter().map(String::as_str).chain(kind).any(|name| self.has(&code.file, name))
    }

    fn has(&self, file: &str, name: &str) -> bool {
        let forms = [name, &format!("{file}:{name}")];
        self.0.iter().any(|pattern| match usize::from(pattern.contains(':')) {
            form if pattern.ends_with('*') => {
                forms[form].starts_with(pattern.trim_end_matches('*'))
            }
            form => forms[form] == pattern,
        })
    }
}

impl Item {
    fn new(code: Code, attempts: &[Attempt], evidence: &[Evidence], accepted: &Accepted) -> Self {
        // Of several functions of one name, the one whose bytes match explains the most.
        let nearest = attempts.iter().min_by_key(|attempt| match attempt.result {
            Ok(()) => 0,
            Err(Mismatch::Machine | Mismatch::Hash | Mismatch::Bytes(_)) => 2,
            Err(Mismatch::SourceFile(_)) => 3,
            Err(_) => 1,
        });
        let (coverage, reason) = match nearest.map(|attempt| &attempt.result) {
            Some(Ok(())) => (Coverage::Proved, None),
            Some(Err(mismatch)) => (Coverage::Uncovered, Some(mismatch.to_string())),
            None if code.kind == Kind::Thunk => {
                (Coverage::Uncovered, Some("the linker generated this thunk or veneer".to_owned()))
            }
            None => (Coverage::Uncovered, None),
        };
        let is_accepted = coverage == Coverage::Uncovered && accepted.covers(&code);
        let name = code.names[nearest.map_or(0, |attempt| attempt.name)].clone();
        Self {
            aliases: code.names.into_iter().filter(|alias| *alias != name).collect(),
            name,
            file: code.file,
            address: code.address,
            bytes: code.bytes.len(),
            coverage: if is_accepted { Coverage::Accepted } else { coverage },
            certificate: nearest.map(|attempt| evidence[attempt.certificate].path.clone()),
            reason,
        }
    }
}

impl Audit {
    /// Matches the code of `binary` with the functions that `evidence` proves.
    pub fn of(
        binary: &[u8],
        evidence: &[Evidence],
        accepted: &Accepted,
    ) -> Result<Self, Unreadable> {
        let index = Index::new(evidence);
        let (mut audit, mut used) = (Self::default(), vec![false; evidence.len()]);
        let members = image::read_members(binary)?;
        let is_archive = members.is_some();
        for (member, bytes) in members.unwrap_or_else(|| vec![(String::new(), binary)]) {
            let image = match Image::parse(bytes) {
                // Bitcode, for one, becomes code later.
                Err(Unreadable::NotElf) if is_archive => {
                    let (names, kind) = (vec!["(not-elf)".to_owned()], Kind::Unknown);
                    let code = Code { names, file: member, section: 0, address: 0, bytes, kind };
                    audit.functions.push(Item::new(code, &[], evidence, accepted));
                    continue;
                }
                image => image?,
            };
            for (mut code, attempts) in index.identify_code(&image, bytes) {
                let proofs = attempts.iter().filter(|attempt| attempt.result.is_ok());
                proofs.for_each(|proof| used[proof.certificate] = true);
                if is_archive {
                    code.file.clone_from(&member);
                }
                if !image.is_linked {
                    code.address -= image.sections[code.section].address;
                }
                audit.functions.push(Item::new(code, &attempts, evidence, accepted));
            }
        }
        for (it, is_used) in evidence.iter().zip(used) {
            if is_used {
                audit.assumptions.extend(it.replayed.assumptions.iter().cloned());
                audit.tools.extend(it.origin.tools.iter().cloned());
            } else if !it.replayed.functions.is_empty() {
                audit.unused.push(it.path.clone());
            }
        }
        Ok(audit)
    }

    /// How many functions stand so.
    pub fn count(&self, coverage: Coverage) -> usize {
        self.functions.iter().filter(|item| item.coverage == coverage).count()
    }
}
