//! The steps from which every listed variant is derived.

use super::{Binding, Variant};
use crate::{Constraint, Function, Op, OpId, OpKind, OperandSpec, Rest, Role};

/// A variant on its way from its base op, and the changes made so far, in words.
#[derive(Clone)]
pub(super) struct Draft {
    pub variant: Variant,
    pub changes: Vec<String>,
}

/// How a memory form accesses memory in place of a register.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub width: u16,
    pub align: u16,
}

impl Draft {
    /// The base op with all its operands in registers.
    pub fn of(function: &Function, base: OpId) -> Self {
        let mut op = Op { memory_limit: None, commutes: None, ..Op::clone(&function.ops[base]) };
        for spec in &mut op.operands {
            if let Constraint::ClassOrMemory(class) = spec.constraint {
                *spec = OperandSpec { constraint: Constraint::Class(class), align: 1, ..*spec };
            }
        }
        let bindings = (0..op.operands.len() as u16).map(Binding::Operand).collect();
        Self { variant: Variant { op, base, bindings }, changes: Vec::new() }
    }

    pub fn op(&self) -> &Op {
        &self.variant.op
    }

    pub fn named(mut self, opcode: &str) -> Self {
        opcode.clone_into(&mut self.variant.op.opcode);
        self
    }

    pub fn with_immediates(mut self, immediates: impl Into<String>) -> Self {
        self.variant.op.immediates = immediates.into();
        self
    }

    pub fn noting(mut self, change: impl Into<String>) -> Self {
        self.changes.push(change.into());
        self
    }

    /// The operand at `position`, if an allocator chooses its place.
    fn chosen(&self, position: u16) -> Option<OperandSpec> {
        let spec = *self.op().operands.get(usize::from(position))?;
        matches!(spec.constraint, Constraint::Class(_) | Constraint::Any).then_some(spec)
    }

    /// The use at `position`, if its place is chosen and no def is tied to it.
    fn free_use(&self, position: u16) -> Option<OperandSpec> {
        let is_tied = self.op().operands.iter().any(|spec| spec.tied == Some(position));
        self.chosen(position).filter(|spec| spec.role == Role::Use && !is_tied)
    }

    fn rebind(&mut self, rebound: impl Fn(u16) -> Binding) {
        for binding in &mut self.variant.bindings {
            if let Binding::Operand(own) = *binding {
                *binding = rebound(own);
            }
        }
    }

    /// Two uses of one width change places.
    pub fn exchange(mut self, first: u16, second: u16) -> Option<Self> {
        let spec = |position: u16| self.op().operands.get(usize::from(position));
        let (a, b) = (spec(first)?, spec(second)?);
        if a.role.is_def() || b.role.is_def() || a.width != b.width {
            return None;
        }
        self.rebind(|own| {
            Binding::Operand(if own == first {
                second
            } else if own == second {
                first
            } else {
                own
            })
        });
        Some(self.noting(format!("with operands {first} and {second} exchanged")))
    }

    /// The use at `position` is replaced by `specs`, and what was bound to it by `binding`.
    fn replace(mut self, position: u16, specs: &[OperandSpec], binding: &Binding) -> Self {
        let shifted = |own: u16| if own > position { own - 1 + specs.len() as u16 } else { own };
        let at = usize::from(position);
        self.variant.op.operands.splice(at..=at, specs.iter().copied());
        for spec in &mut self.variant.op.operands {
            spec.tied = spec.tied.map(shifted);
        }
        self.rebind(
            |own| if own == position { binding.clone() } else { Binding::Operand(shifted(own)) },
        );
        self
    }

    /// Operand 0 stands for operand 1 too.
    pub fn read_once(self) -> Option<Self> {
        let same = self.free_use(0)? == self.free_use(1)?;
        same.then(|| self.replace(1, &[], &Binding::Operand(0)))
    }

    fn put_in_slot(&mut self, position: u16, Access { width, align }: Access) {
        let spec = &mut self.variant.op.operands[usize::from(position)];
        *spec = OperandSpec {
            constraint: Constraint::Memory,
            width,
            align,
            rest: Rest::Keeps,
            ..*spec
        };
    }

    /// The operand at `position` is in a slot. A use may be read only in part; a def that zeroes may
    /// be written with its zeros.
    pub fn in_slot(mut self, position: u16, access: Access) -> Option<Self> {
        let spec = self.chosen(position)?;
        let (fits, verb) = if spec.role.is_def() {
            let is_widened = access.width > spec.width && spec.rest == Rest::Zeroes;
            (spec.tied.is_none() && (access.width == spec.width || is_widened), "writing")
        } else {
            let is_narrowed = access.width < spec.width && self.op().kind != OpKind::Pure;
            (
                self.free_use(position).is_some() && (access.width == spec.width || is_narrowed),
                "reading",
            )
        };
        self.put_in_slot(position, access);
        fits.then(|| {
            self.noting(format!("{verb} {} bits of memory as operand {position}", access.width))
        })
    }

    /// Operand 0 and the use that it is tied to, operand 1, are in one slot.
    pub fn updating_slot(mut self, access: Access) -> Option<Self> {
        let (def, input) = (self.chosen(0)?, self.chosen(1)?);
        let fits = def.tied == Some(1) && def.width == access.width && input.width == access.width;
        self.put_in_slot(0, access);
        self.put_in_slot(1, access);
        fits.then(|| self.noting(format!("updating {} bits of memory", access.width)))
    }

    /// The use at `position` is the result of the pure op `load`, whose inputs take its place.
    pub fn computing(self, position: u16, function: &Function, load: OpId) -> Option<Self> {
        let (spec, op) = (self.free_use(position)?, &function.ops[load]);
        let (result, inputs) = op.operands.split_first()?;
        let is_plain = op.kind == OpKind::Pure
            && result.role == Role::Def
            && inputs.iter().all(|input| input.role == Role::Use);
        let binding =
            Binding::Computed { op: load, inputs: (position..).take(inputs.len()).collect() };
        (is_plain && result.width >= spec.width).then(|| {
            self.replace(position, inputs, &binding)
                .noting(format!("with `{}` as operand {position}", op.opcode))
        })
    }
}
