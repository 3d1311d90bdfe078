//! Checks a fragment in a relocatable file, where the relocations are still there to compare.

use super::{Checker, Scope};
use crate::audit::fingerprint::Symbol;
use crate::audit::image::{SymbolType, Target, Value};
use crate::audit::mismatch::Mismatch;

impl<'a> Checker<'a> {
    pub(super) fn check_relocations(
        &mut self,
        scope: &mut Scope<'a>,
        bytes: &[u8],
    ) -> Result<(), Mismatch> {
        let (image, fragment) = (self.image, scope.fragment);
        if bytes != fragment.bytes {
            let equal_count = bytes.iter().zip(&fragment.bytes).take_while(|(a, b)| a == b).count();
            return Err(Mismatch::Bytes(equal_count));
        }
        let mut relocations = image.get_relocations(scope.address, bytes.len()).into_iter();
        for expected in &fragment.relocations {
            let offset = expected.offset as usize;
            let actual = (relocations.next())
                .filter(|it| (it.offset, it.kind) == (expected.offset.into(), expected.kind))
                .filter(|it| it.is_relaxable == expected.is_relaxable)
                .ok_or(Mismatch::Relocations(offset))?;
            let (target, addend) = image.get_target(&actual);
            let has_addend = addend == expected.addend;
            let is_equal = match (&scope.module.symbols[expected.symbol], target) {
                (Symbol::Absolute(a), Target::Absolute(b)) => *a == b && has_addend,
                (Symbol::Global { name, .. }, Target::Global(it)) => name == it.name && has_addend,
                (Symbol::Literal(a), Target::Literal(b, _)) => a == b && has_addend,
                // A partial link joins sections, and adjusts the addends of their symbols.
                (Symbol::Function { .. } | Symbol::Offset { .. }, Target::Local(symbol, _)) => {
                    let difference = addend.wrapping_sub(expected.addend);
                    let address = Value::Address(symbol.address.wrapping_add_signed(difference));
                    let value = match (symbol.kind, address) {
                        (SymbolType::IndirectFunction, _) => Value::Resolved(symbol.address),
                        _ => address,
                    };
                    (has_addend || symbol.kind == SymbolType::Section)
                        && self.is_target(scope, expected.symbol, value)
                }
                _ => false,
            };
            if !is_equal {
                return Err(self.explain_target(scope, offset, expected.symbol));
            }
        }
        relocations.next().map_or(Ok(()), |extra| Err(Mismatch::Relocations(extra.offset as usize)))
    }
}
