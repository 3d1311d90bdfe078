//! Finds the listed equations by which an allocated instruction may be a source op.

use super::Vocabulary;
use super::form::{FormId, Place};
use super::head::{Head, HeadId, SLOT};
use regcert_spec::{
    Action, Allocation, Constraint, Function, OpKind, Target, Variant, VariantId, equation,
};
use rustc_hash::FxHashMap;

/// The variants that instructions of one function may be. Only those used reach the allocation.
#[derive(Default)]
pub(super) struct Variants {
    pub all: Vec<Variant>,
    /// By the form of the base, or `None` for any pure one, and by the allocated head.
    found: FxHashMap<(Option<FormId>, HeadId), std::ops::Range<u32>>,
}

pub(super) struct Context<'a> {
    pub target: &'a Target,
    pub function: &'a Function,
    pub vocabulary: &'a Vocabulary,
}

impl Variants {
    /// The variants of `base`, or of any pure op, that look like `head`.
    pub fn find(
        &mut self,
        context: &Context,
        base: Option<FormId>,
        head: HeadId,
    ) -> impl Iterator<Item = VariantId> + use<> {
        let all = &mut self.all;
        let range = self.found.entry((base, head)).or_insert_with(|| {
            let start = all.len() as u32;
            let head = &context.vocabulary.heads.all[head];
            match base {
                Some(base) => context.variants(base, head, all),
                None => context.pure_forms().for_each(|base| context.variants(base, head, all)),
            }
            start..all.len() as u32
        });
        range.clone().map(VariantId)
    }

    /// The source op of `base` with the uses that it declares commutable exchanged.
    pub fn commuted(&mut self, context: &Context, base: FormId) -> Option<VariantId> {
        let (all, form) = (&mut self.all, &context.vocabulary.forms[base]);
        let range = self.found.entry((Some(base), form.head)).or_insert_with(|| {
            let start = all.len() as u32;
            all.extend(equation::commuted(context.function, form.op));
            start..all.len() as u32
        });
        range.clone().next().map(VariantId)
    }

    /// Moves the variants that `allocation` uses into it, and renumbers them.
    pub fn finish(self, allocation: &mut Allocation) {
        let mut numbers = vec![None; self.all.len()];
        for step in &mut allocation.steps {
            if let Action::Variant(id) = &mut step.action {
                *id = *numbers[id.index()].get_or_insert_with(|| {
                    allocation.variants.push(self.all[*id].clone());
                    VariantId::new(allocation.variants.len() - 1)
                });
            }
        }
    }
}

impl Context<'_> {
    fn pure_forms(&self) -> impl Iterator<Item = FormId> {
        self.vocabulary.pure.iter().flatten().copied()
    }

    fn variants(&self, base: FormId, head: &Head, found: &mut Vec<Variant>) {
        let base = &self.vocabulary.forms[base];
        if head.mask != self.vocabulary.heads.all[base.head].mask || head.slots > 1 {
            return;
        }
        let list =
            |folded| equation::variants(self.target, self.function, base.op, &head.opcode, folded);
        let mut candidates = list(None);
        // With no slot to read, a memory form has had a constant or an invariant load folded in.
        let op = &self.function.ops[base.op];
        if head.slots == 0
            && op.kind != OpKind::Pure
            && equation::is_related(&op.opcode, &head.opcode)
        {
            let loads = self.pure_forms().map(|form| self.vocabulary.forms[form].op);
            let may_be_folded = |&op: &regcert_spec::OpId| {
                head.words.starts_with(&self.function.ops[op].immediates)
            };
            candidates.extend(loads.filter(may_be_folded).flat_map(|op| list(Some(op))));
        }
        let immediates = without_slot(&head.words);
        candidates.retain(|variant| {
            let places = places(variant);
            let count =
                |wanted: fn(&Place) -> bool| places.iter().filter(|place| wanted(place)).count();
            immediates.as_deref() == Some(&variant.op.immediates)
                && count(|place| matches!(place, Place::Index(_))) == head.gaps.len()
                && count(|place| *place == Place::Slot).min(1) == head.slots
        });
        for mut variant in candidates {
            self.narrow_classes(&mut variant, head);
            found.push(variant);
        }
    }

    /// The memory form may accept fewer registers than the source op.
    fn narrow_classes(&self, variant: &mut Variant, head: &Head) {
        for (place, spec) in places(variant).into_iter().zip(&mut variant.op.operands) {
            if let (Place::Index(index), Constraint::Class(class)) = (place, &mut spec.constraint)
                && let Some(own) = head.gaps[usize::from(index)].class
                && equation::is_subclass(self.target, own, *class)
            {
                *class = own;
            }
        }
    }
}

/// The immediates of a memory form less the address of its slot, which is an operand in the model.
fn without_slot(words: &str) -> Option<String> {
    let words: Vec<&str> = words.split(' ').collect();
    match words[..] {
        [SLOT, "1", "noreg", "0", "noreg", ref rest @ ..] | [SLOT, "0", ref rest @ ..] => {
            Some(rest.join(" "))
        }
        [SLOT, "1", "noreg", byte, "noreg", ref rest @ ..] => {
            Some(format!("byte.{byte} {}", rest.join(" ")).trim_end().into())
        }
        _ => (!words.contains(&SLOT)).then(|| words.join(" ")),
    }
}

/// Where an instruction has each operand of `variant`.
pub(super) fn places(variant: &Variant) -> Vec<Place> {
    let mut indices = 0..;
    let place = |spec: &regcert_spec::OperandSpec| match spec.constraint {
        Constraint::Memory => Place::Slot,
        Constraint::Fixed(register) => Place::Implicit { register, is_def: spec.role.is_def() },
        _ => Place::Index(indices.next().unwrap_or_default()),
    };
    variant.op.operands.iter().map(place).collect()
}
