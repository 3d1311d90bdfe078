//! The fingerprints of version-1 certificates, which record where a function has relocations, and
//! not what they refer to.

use super::{Fragment, Function, Module, Relocation, Section, SectionKind, Symbol};
use crate::audit::image::{Code, Image};
use crate::audit::machine::Architecture;
use crate::audit::mismatch::Mismatch;
use crate::audit::relocation::{find_resolved_references, riscv};
use crate::run::files::sha256;
use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};
use object::elf::*;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The code of one function, as version 1 of the certificate format stores it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version1Fingerprint {
    /// The function's symbol.
    pub function: String,
    pub(in crate::audit) size: usize,
    /// The ranges that a linker may rewrite.
    holes: Vec<Range<u32>>,
    /// Words: the SHA-256 of the code with zeros in the holes, then `KIND:ORIGINAL:ANCHOR` for each
    /// hole. The earliest certificates have only the first.
    words: String,
}

impl Version1Fingerprint {
    /// Checks that `bytes` equal the certified code outside its relocations.
    pub(in crate::audit) fn check_hash(&self, bytes: &[u8]) -> Result<(), Mismatch> {
        let mut bytes = bytes.to_vec();
        for hole in &self.holes {
            bytes.get_mut(hole.start as usize..hole.end as usize).unwrap_or_default().fill(0);
        }
        let is_equal =
            bytes.len() == self.size && self.words.split(' ').next() == Some(&sha256(bytes));
        if is_equal { Ok(()) } else { Err(Mismatch::Hash) }
    }

    /// Reconstructs the certified function from `code`, as the only function of a module. That is
    /// possible if it refers to nothing but its own labels, for which RISC-V has relocations.
    pub(in crate::audit) fn reconstruct_module(
        &self,
        image: &Image,
        code: &Code,
    ) -> Result<Module, Mismatch> {
        if image.machine.architecture != Architecture::Riscv && !self.holes.is_empty() {
            self.check_hash(code.bytes)?;
            return Err(Mismatch::Version1);
        }
        let (mut bytes, mut rest) = (Vec::new(), code.bytes);
        let (mut relocations, mut symbols) = (Vec::new(), Vec::new());
        let mut words = self.words.split(' ').skip(1);
        for hole in &self.holes {
            let (kind, original, anchor) =
                words.next().and_then(parse_hole).ok_or(Mismatch::Version1)?;
            let gap = (hole.start as usize).checked_sub(bytes.len()).ok_or(Mismatch::Hash)?;
            let (symbol, addend) = match (kind, anchor) {
                (R_RISCV_ALIGN, _) => (Symbol::Absolute(0), original.len() as i64),
                (
                    R_RISCV_BRANCH | R_RISCV_JAL | R_RISCV_RVC_BRANCH | R_RISCV_RVC_JUMP,
                    Some(offset),
                ) if offset < self.size as u64 => (Symbol::Offset { section: 0, offset }, 0),
                _ => return Err(Mismatch::Version1),
            };
            bytes.extend(rest.split_off(..gap).ok_or(Mismatch::Hash)?);
            let linked_size = match kind {
                R_RISCV_ALIGN => riscv::measure_nops(rest, original.len()),
                _ => riscv::get_instruction_size(rest.first().copied().unwrap_or(0)),
            };
            rest.split_off(..linked_size).ok_or(Mismatch::Hash)?;
            bytes.extend(original);
            let (offset, kind) = (hole.start, kind.0);
            // Version 1 does not record `R_RISCV_RELAX`, so it accepts code with or without.
            let actual = image.get_relocations(code.address + u64::from(offset), 1);
            let is_relaxable = actual.first().is_none_or(|it| it.is_relaxable);
            relocations.push(Relocation {
                offset,
                kind,
                symbol: symbols.len(),
                addend,
                is_relaxable,
            });
            symbols.push(symbol);
        }
        bytes.extend(rest);
        self.check_hash(&bytes)?;
        if has_resolved_call(image, code) {
            return Err(Mismatch::Version1);
        }
        let section = Section {
            name: self.function.clone(),
            kind: SectionKind::Code,
            size: bytes.len() as u64,
            definitions: Vec::new(),
            fragments: Vec::new(),
        };
        let function = Function {
            names: vec![self.function.clone()],
            section: 0,
            code: Fragment { offset: 0, bytes, relocations },
            resolved_references: Vec::new(),
        };
        let (functions, sections) = (vec![function], vec![section]);
        let module =
            Module { machine: image.machine, file: Vec::new(), functions, sections, symbols };
        if module.is_well_formed() { Ok(module) } else { Err(Mismatch::Hash) }
    }
}

/// The relocation type, the original bytes, and the offset of the label that it refers to.
fn parse_hole(word: &str) -> Option<(RelocationType, Vec<u8>, Option<u64>)> {
    let mut fields = word.split(':');
    let kind = RelocationType(fields.next()?.parse().ok()?);
    Some((kind, BASE64.decode(fields.next()?).ok()?, fields.next()?.parse().ok()))
}

/// Whether `code` refers to another function without a relocation.
fn has_resolved_call(image: &Image, code: &Code) -> bool {
    find_resolved_references(image.machine, code.bytes).into_iter().any(|(offset, distance)| {
        let target = i64::from(offset).wrapping_add(distance) as u64;
        target >= code.bytes.len() as u64
            && image.get_function_size(code.address.wrapping_add(target)).is_some()
    })
}
