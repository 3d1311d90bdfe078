//! Equations between ops: the only way in which an allocation may change an instruction.
//!
//! An allocation states each changed form as a [`Variant`]. It is believed only if [`admit`] finds
//! it in the closed list, and every variant used is reported as an assumption.
//!
//! The list is stated as a way to derive each variant from its base op, so a variant that differs
//! from the derived one in any width, immediate, tie or clobber is not in it. Opcodes are LLVM's.

mod draft;
mod riscv;
mod table;
#[cfg(test)]
mod tests;
mod x86;

pub use x86::{offer_choices, plain_constant};

use crate::{ClassId, Constraint, Function, Op, OpId, Target, index_type};
use draft::Draft;
use serde::{Deserialize, Serialize};

/// The version of the closed list. Certificates record it.
pub const EQUATIONS_VERSION: u32 = 1;

index_type!(
    /// A variant of an allocation.
    #[derive(Serialize, Deserialize)]
    VariantId(u32) => Variant
);

/// What a variant has in place of one operand of its base op.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Binding {
    /// The variant's operand at this position. A narrower use says that the base op reads only
    /// those bits; a wider def says that the extra bits are zero.
    Operand(u16),
    /// For a use: the low bits of what a pure op, folded into the variant, gives as operand 0.
    Computed {
        /// The pure op.
        op: OpId,
        /// For each of its uses in order, the variant's operand that supplies it.
        inputs: Vec<u16>,
    },
    /// For a def: the variant does not produce it.
    Absent,
}

/// The claim that `op` does what the source op `base` does.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variant {
    /// The form that the allocation uses, with its own constraints and clobbers.
    pub op: Op,
    /// The source op.
    pub base: OpId,
    /// One per operand position of `base`.
    pub bindings: Vec<Binding>,
}

/// Looks a well-formed variant up in the closed list, and words it as an assumption.
pub fn admit(target: &Target, function: &Function, variant: &Variant) -> Option<String> {
    let base = &function.ops[variant.base];
    if let Some((first, second)) = base.commutes
        && commuted(function, variant.base).as_ref() == Some(variant)
    {
        return Some(format!("`{}` commutes in operands {first} and {second}", base.opcode));
    }
    let folded = variant.bindings.iter().find_map(|binding| match binding {
        Binding::Computed { op, .. } => Some(*op),
        _ => None,
    });
    let mut listed = drafts(target, function, variant.base, &variant.op.opcode, folded).into_iter();
    let draft = listed.find(|draft| is_instance(target, variant, &draft.variant))?;
    Some(format!("`{}` is `{}` {}", variant.op.opcode, base.opcode, draft.changes.join(", and ")))
}

/// Every listed variant of `base` that has this opcode: with the pure op `folded` in place of an
/// operand if one is given, and otherwise with none.
pub fn variants(
    target: &Target,
    function: &Function,
    base: OpId,
    opcode: &str,
    folded: Option<OpId>,
) -> Vec<Variant> {
    drafts(target, function, base, opcode, folded).into_iter().map(|draft| draft.variant).collect()
}

/// The source op itself, with the two uses that it declares commutable exchanged.
pub fn commuted(function: &Function, base: OpId) -> Option<Variant> {
    let op = &function.ops[base];
    let (first, second) = op.commutes?;
    let exchanged = Draft::of(function, base).exchange(first, second)?.variant;
    Some(Variant { op: Op::clone(op), ..exchanged })
}

/// Whether LLVM may turn the one opcode into the other, even in a way that the list does not give.
pub fn is_related(base: &str, opcode: &str) -> bool {
    x86::is_related(base, opcode)
}

/// Whether every member of `class` is in `of`, at the same width.
pub fn is_subclass(target: &Target, class: ClassId, of: ClassId) -> bool {
    let class = &target.classes[class];
    class.width == target.classes[of].width
        && class.members.iter().all(|&member| target.in_class(of, member))
}

fn drafts(
    target: &Target,
    function: &Function,
    base: OpId,
    opcode: &str,
    folded: Option<OpId>,
) -> Vec<Draft> {
    let start = Draft::of(function, base);
    let mut drafts = x86::drafts(target, function, &start, opcode, folded);
    drafts.extend(riscv::narrowing_load(&start, opcode).filter(|_| folded.is_none()));
    drafts
}

/// Whether `variant` is `listed`, but for accepting fewer registers.
fn is_instance(target: &Target, variant: &Variant, listed: &Variant) -> bool {
    let mut widened = variant.clone();
    for (own, listed) in widened.op.operands.iter_mut().zip(&listed.op.operands) {
        if let (Constraint::Class(class), Constraint::Class(of)) =
            (own.constraint, listed.constraint)
            && is_subclass(target, class, of)
        {
            own.constraint = listed.constraint;
        }
    }
    widened == *listed
}
