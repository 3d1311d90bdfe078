//! Checks the fields of a fragment in a linked image: puts their parts together, and follows each
//! result through the GOT, the PLT and thunks to its target.

use super::{Checker, Node, Scope};
use crate::audit::fingerprint::Symbol;
use crate::audit::image::Value;
use crate::audit::machine::Architecture;
use crate::audit::mismatch::Mismatch;
use crate::audit::relocation::{Field, Meaning, Part, solve_parts};
use crate::audit::stub::{Hop, follow_stub};

/// A call may pass a thunk, an interworking veneer, a landing pad and a PLT entry.
const STUB_LIMIT: usize = 6;
/// The most addresses that are tried for a reference of which only a part is in the function.
const CANDIDATE_LIMIT: usize = 1 << 16;

impl<'a> Checker<'a> {
    /// Checks `fields`, which are all those of the `size` linked bytes of `scope`.
    pub(super) fn check_fields(
        &mut self,
        scope: &mut Scope<'a>,
        mut fields: Vec<Field>,
        size: usize,
    ) -> Result<(), Mismatch> {
        let is_pointer = |field: &&Field| matches!(field.meaning, Meaning::Pointer { .. });
        let pointers: Vec<_> = fields.iter().filter(is_pointer).map(|it| it.part.value).collect();
        let mut modified = self.image.list_dynamic_relocations(scope.address, size);
        if let Some(address) = modified.find(|it| pointers.binary_search(it).is_err()) {
            return Err(Mismatch::DynamicRelocation(address));
        }
        for field in &mut fields {
            let Some(label) = field.subtrahend else { continue };
            let address = (scope.module.locate_symbol(label))
                .and_then(|(section, offset)| self.locate_label(scope, section, offset).pop())
                .ok_or_else(|| self.explain_target(scope, field.offset, label))?;
            field.part.bias = field.part.bias.wrapping_sub(address);
        }
        // All uses of a symbol must agree on one number. Each pointer has an address of its own.
        fields.sort_by_key(|field| (field.meaning, field.symbol));
        let is_same_number = |a: &Field, b: &Field| {
            (a.meaning, a.symbol) == (b.meaning, b.symbol) && !is_pointer(&a)
        };
        let mut module_base = None;
        for group in fields.chunk_by(is_same_number) {
            let parts: Vec<_> = group.iter().map(|field| field.part).collect();
            let candidates = self.list_candidates(scope, group[0].symbol, &parts);
            let is_valid = |number| self.check_number(scope, &group[0], number, &mut module_base);
            if !candidates.into_iter().any(is_valid) {
                return Err(self.explain_target(scope, group[0].offset, group[0].symbol));
            }
        }
        Ok(())
    }

    /// The numbers that satisfy `parts`. There are several only if the function has a part of an
    /// address, and the machine outliner has moved the rest into another.
    fn list_candidates(&self, scope: &Scope, symbol: usize, parts: &[Part]) -> Vec<u64> {
        let mask = self.image.machine.get_address_mask();
        let (number, known_count) = solve_parts(parts, 0, 0);
        let mut candidates = Vec::new();
        if known_count >= mask.count_ones() {
            candidates.push(number & mask);
        } else if known_count > 0 {
            let step = 1u64 << known_count;
            let sections = self.image.sections.iter().filter(|it| it.is_allocated);
            let addresses = sections.flat_map(|section| {
                let first = number.wrapping_sub(section.address) % step;
                (first..=section.size)
                    .step_by(step as usize)
                    .map(|it| section.address.wrapping_add(it))
            });
            candidates.extend(self.list_named_addresses(scope, symbol));
            candidates.extend(addresses.take(CANDIDATE_LIMIT));
        } else {
            let shift = parts.iter().map(|part| part.mask.trailing_zeros()).min().unwrap_or(0);
            let low_bits = (0..1u64 << shift).take(CANDIDATE_LIMIT);
            candidates.extend(self.list_named_addresses(scope, symbol));
            candidates.extend(low_bits.map(|low| solve_parts(parts, low, shift).0 & mask));
        }
        candidates.retain(|number| parts.iter().all(|part| part.is_satisfied_by(*number, mask)));
        candidates
    }

    /// Whether `number` has the meaning of `field` for its symbol. `module_base` is the result of
    /// the function's local-dynamic TLS sequences, once one has been checked.
    fn check_number(
        &mut self,
        scope: &mut Scope<'a>,
        field: &Field,
        number: u64,
        module_base: &mut Option<u64>,
    ) -> bool {
        let (image, symbol) = (self.image, field.symbol);
        if field.meaning.is_got_entry() && !image.is_got_entry(number) {
            return false;
        }
        let variable = match field.meaning {
            Meaning::Address => {
                return self.leads_to(scope, field, Some(Value::Address(number)), 0);
            }
            Meaning::GotEntry => {
                // The loader may yet define a weak symbol that is in the dynamic symbol table.
                let value = image.load_pointer(number);
                let is_unbound =
                    value == Some(Value::Address(0)) && self.is_imported(scope, symbol);
                return !is_unbound && self.leads_to(scope, field, value, 0);
            }
            Meaning::Pointer { addend } => {
                return self.leads_to(scope, field, image.load_pointer(number), addend);
            }
            Meaning::Branch { addend, source } => {
                // A call of an undefined weak symbol may go to the next instruction, or to itself.
                let placeholder = match image.machine.architecture {
                    Architecture::Aarch64 | Architecture::Arm => Some(source.wrapping_add(4)),
                    Architecture::Riscv | Architecture::PowerPc => Some(source),
                    Architecture::X86_64 | Architecture::Other(_) => None,
                };
                return self.leads_to(scope, field, Some(Value::Address(number)), addend)
                    || placeholder == Some(number) && self.is_never_defined(scope, symbol);
            }
            Meaning::RemovedCall => return self.is_never_defined(scope, symbol),
            Meaning::SegmentOffset => {
                return image.writable_segments.iter().any(|segment| {
                    let address = segment.start.wrapping_add(number);
                    address <= segment.end && self.is_target(scope, symbol, Value::Address(address))
                });
            }
            Meaning::TpOffset | Meaning::ModuleTpOffset => {
                image.convert_tp_offset(number).map(Value::Address)
            }
            Meaning::GotTpOffset => image.load_tp_offset(number),
            Meaning::GotTlsIndex | Meaning::GotModuleIndex => image.load_tls_index(number),
            Meaning::GotDescriptor => image.load_descriptor(number),
            Meaning::DtpOffset => {
                module_base.map(|base| Value::Address(image.add_tls_offset(base, number)))
            }
        };
        // The module base differs between linkers. Any will do if the offsets are relative to it.
        let is_module_base =
            matches!(field.meaning, Meaning::GotModuleIndex | Meaning::ModuleTpOffset)
                || matches!(&scope.module.symbols[symbol],
                Symbol::Global { name, .. } if name == b"_TLS_MODULE_BASE_");
        match variable {
            Some(Value::Address(base)) if is_module_base => {
                *module_base.get_or_insert(base) == base
            }
            Some(variable) if !is_module_base => self.is_target(scope, symbol, variable),
            _ => false,
        }
    }

    /// Whether `value` is `addend` bytes after the symbol of `field`, or is a stub that goes there.
    /// A PLT entry may stand for a function anywhere, and a thunk only as the target of a branch.
    fn leads_to(
        &mut self,
        scope: &mut Scope<'a>,
        field: &Field,
        mut value: Option<Value<'a>>,
        addend: u64,
    ) -> bool {
        let (image, mask) = (self.image, self.image.machine.get_address_mask());
        let is_branch = matches!(field.meaning, Meaning::Branch { .. });
        for _ in 0..STUB_LIMIT {
            let address = match value {
                Some(Value::Address(address)) => address,
                Some(Value::Imported { name, version, addend: offset }) => {
                    let addend = offset.wrapping_sub(addend) & mask;
                    let value = Value::Imported { name, version, addend };
                    return self.is_target(scope, field.symbol, value);
                }
                Some(resolved) => {
                    return addend == 0 && self.is_target(scope, field.symbol, resolved);
                }
                None => return false,
            };
            let start = address.wrapping_sub(addend) & mask;
            if self.is_target(scope, field.symbol, Value::Address(start)) {
                return true;
            }
            // A source function is no stub, even if all that it does is to call another.
            if image.get_function_size(address).is_some() {
                return false;
            }
            // Only the symbol of a function has the Thumb bit.
            let label = image.machine.clear_thumb_bit(start);
            if is_branch
                && label != start
                && self.is_target(scope, field.symbol, Value::Address(label))
            {
                return true;
            }
            value = match follow_stub(image, address, self.find_pic_base(scope, field)) {
                Some(Hop::Direct(next)) if is_branch => Some(Value::Address(next)),
                Some(Hop::Indirect(slot)) => image.load_slot(address, slot),
                Some(Hop::Literal(literal)) => image.load_literal(literal),
                _ => None,
            };
        }
        false
    }

    /// What PowerPC's r30 holds at the call `field`: the addend of the call tells whether it points
    /// to the GOT or into the object's `.got2`.
    fn find_pic_base(&self, scope: &Scope, field: &Field) -> Option<u64> {
        if self.image.machine.architecture != Architecture::PowerPc {
            return None;
        }
        let mut relocations = scope.fragment.relocations.iter();
        let call = relocations.rfind(|it| it.offset as usize == field.offset)?;
        if call.addend < 0x8000 {
            return self.bases.got;
        }
        scope.successors.iter().find_map(|node| match *node {
            Node::Section { section, address, .. }
                if scope.module.sections[section].name == ".got2" =>
            {
                Some(address.wrapping_add_signed(call.addend))
            }
            _ => None,
        })
    }
}
