//! Constraints on an operand that its instruction's description does not state.

use super::{Architecture, Machine, Part};
use regcert_spec::{CellKind, Class, ClassId, RegId, TargetData};

/// Adds, for each class that has members which LLVM never allocates, the class without them.
/// Returns that class, or the class itself, by class.
///
/// Such a member is in no allocation order, or is a high part of a cell, as x86's `ah` is, in a
/// class whose order has only low parts. `llvm_classes` has the LLVM number of each class.
pub(super) fn add_allocatable_classes(
    data: &mut TargetData,
    llvm_classes: &mut Vec<u32>,
) -> Vec<ClassId> {
    let mut is_in_an_order = vec![false; data.registers.len()];
    for register in data.classes.iter().flat_map(|class| &class.order) {
        is_in_an_order[register.index()] = true;
    }
    let mut narrowed: Vec<ClassId> = (0..data.classes.len()).map(ClassId::new).collect();
    for index in 0..narrowed.len() {
        let class = &data.classes[index];
        let is_high = |register: RegId| data.registers[register].pieces[0].offset > 0;
        let allocates_high = class.order.iter().any(|&register| is_high(register));
        let may_be_named = |&register: &RegId| {
            let mut pieces = data.registers[register].pieces.iter();
            pieces.any(|piece| data.cells[piece.cell].kind != CellKind::General)
                || is_in_an_order[register.index()] && (allocates_high || !is_high(register))
        };
        let members: Vec<RegId> = class.members.iter().copied().filter(may_be_named).collect();
        if class.order.is_empty() || members.len() == class.members.len() {
            continue;
        }
        let class = Class { name: format!("{}_allocatable", class.name), members, ..class.clone() };
        let is_equal = |other: &Class| {
            (other.width, &other.order, &other.members)
                == (class.width, &class.order, &class.members)
        };
        narrowed[index] =
            ClassId::new(data.classes.iter().position(is_equal).unwrap_or_else(|| {
                data.classes.push(class);
                llvm_classes.push(llvm_classes[index]);
                data.classes.len() - 1
            }));
    }
    narrowed
}

impl Machine {
    /// `class` without the members that LLVM never gives to `part` of a variable.
    #[inline]
    pub(crate) fn restrict_to_allocatable(&self, class: ClassId, part: Part) -> ClassId {
        let narrowed = self.allocatable_classes.get(class.index()).copied();
        narrowed.filter(|&narrowed| self.target.in_class(narrowed, part.register)).unwrap_or(class)
    }

    /// The smallest class that has each member of `stated` which LLVM could give to the
    /// sub-register `index`, or 0, of a variable of class `variable`. It may widen that class when
    /// it splits the variable, but only as far as the largest legal superclass.
    pub(crate) fn restrict_to_variable(
        &self,
        stated: ClassId,
        variable: ClassId,
        index: u16,
    ) -> ClassId {
        let (target, classes) = (&self.target, &self.target.classes);
        let superclass =
            self.raw.classes[self.llvm_classes[variable.index()] as usize].largest_legal;
        let members = &classes[self.class(superclass).unwrap_or(variable)].members;
        let get_part = |&whole: &RegId| match index {
            0 => Some(whole),
            _ => self.part(whole, index).ok().map(|part| part.register),
        };
        let possible: Vec<RegId> = (members.iter().filter_map(get_part))
            .filter(|&register| target.in_class(stated, register))
            .collect();
        let is_between = |&id: &ClassId| {
            classes[id].width == classes[stated].width
                && !classes[id].order.is_empty()
                && possible.iter().all(|&register| target.in_class(id, register))
                && classes[id].members.iter().all(|&register| target.in_class(stated, register))
        };
        let candidates = (0..classes.len()).map(ClassId::new).filter(is_between);
        let smallest = candidates.min_by_key(|&id| (classes[id].members.len(), id != stated));
        smallest.filter(|_| !possible.is_empty()).unwrap_or(stated)
    }

    /// Whether a move may write to `bank` in a function that does not otherwise use it. That breaks
    /// x87 code for MMX, and any code that runs with the bank disabled or unsaved.
    pub(crate) fn is_always_usable(&self, bank: u8) -> bool {
        let has = |feature: &str| self.raw.has(feature);
        match (self.architecture, self.target.banks[usize::from(bank)].as_str()) {
            (_, "integer") | (Architecture::RiscV, "float") => true,
            (Architecture::X86, "vector") => has("sse2") && !has("soft-float"),
            (Architecture::AArch64, "vector") => has("fp-armv8"),
            _ => false,
        }
    }

    /// The register that any branch may clobber: a far one in Thumb-1 becomes a `BL`.
    pub(crate) fn find_far_branch_clobber(&self) -> Option<RegId> {
        let is_thumb1 = self.raw.has("thumb-mode") && !self.raw.has("thumb2");
        let mut registers = self.target.registers.iter().filter(|_| is_thumb1);
        registers.position(|register| register.name == "lr").map(RegId::new)
    }
}
