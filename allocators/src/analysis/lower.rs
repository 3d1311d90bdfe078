//! Copies the instructions into layout order, and lists the references to each variable.

use super::{Access, Instr, InstrKind, Pos, Program, Ref, RefKind, Value, ValueId, reset};
use crate::AllocError;
use crate::machine::{ClobberId, Machine};
use regcert_spec::{
    BlockId, Class, ClassId, Constraint, Function, InstId, OpId, OpKind, Operand, OperandSpec,
    Piece, Rest, Role, Span,
};

#[derive(Default)]
pub(super) struct Lowering {
    /// By op, once it is seen.
    op_clobbers: Vec<Option<ClobberId>>,
    /// By class: whether a value has it.
    seen: Vec<bool>,
    pieces: Vec<Piece>,
}

impl Lowering {
    pub fn run(
        &mut self,
        machine: &mut Machine,
        function: &Function,
        program: &mut Program,
    ) -> Result<(), AllocError> {
        program.values.clear();
        program.values.extend(function.vars.iter().map(|var| Value {
            class: var.class,
            spillable: var.spillable && machine.target.classes[var.class].spill.is_some(),
            has_zeros: false,
            recipe: None,
            ranges: Span::default(),
            refs: Span::default(),
        }));
        program.value_of.clear();
        program.value_of.extend((0..function.vars.len()).map(ValueId::new));
        reset(&mut program.live_params, function.var_lists.len(), false);
        program.assigning.clear();
        program.assigning.extend(function.edges.iter().map(|edge| !edge.args.is_empty()));
        program.insts.clear();
        program.accesses.clear();
        program.clobber_sets.clear();
        program.returns_twice.clear();
        program.has_pure = false;
        reset(&mut self.op_clobbers, function.ops.len(), None);
        program.insts.reserve(function.insts.len());
        program.accesses.reserve(function.operands.len());
        for rank in 0..program.cfg.order.len() {
            let block = program.cfg.order[rank];
            for inst in function.inst_ids(block) {
                self.instruction(machine, function, program, (block, rank as u32), inst)?;
            }
        }
        self.edge_effects(machine, function, program);
        program.clobber_sets.sort_unstable();
        program.clobber_sets.dedup();
        self.size_reference_lists(machine, function, program);
        list_references(machine, function, program);
        Ok(())
    }

    #[inline(always)]
    fn instruction(
        &mut self,
        machine: &mut Machine,
        function: &Function,
        program: &mut Program,
        (block, rank): (BlockId, u32),
        source: InstId,
    ) -> Result<(), AllocError> {
        let (id, operands) = (function.insts[source].op, function.operands(source));
        let (op, start) = (&*function.ops[id], program.accesses.len());
        let (mut has_physical, mut has_fixed, mut has_ties) = (false, false, false);
        let (values, classes) = (&mut program.values[..], &machine.target.classes[..]);
        program.accesses.extend(op.operands.iter().zip(operands).map(|(spec, &operand)| {
            let is_physical = matches!(operand, Operand::Reg(_));
            has_ties |= spec.tied.is_some();
            has_physical |= is_physical;
            has_fixed |= !is_physical & matches!(spec.constraint, Constraint::Fixed(_));
            lower_operand(machine, classes, values, spec, operand)
        }));
        let (mut kind, mut clobbers) = (InstrKind::Op, ClobberId::NONE);
        if matches!(op.kind, OpKind::Copy | OpKind::Undefine) {
            (kind, has_fixed) = (lower_copy(program, start, op.kind, operands), false);
        } else {
            if has_physical || has_ties {
                check_and_tie(machine, &mut program.accesses[start..], &op.operands).map_err(
                    |(at, cause)| AllocError::at_operands(machine, function, source, &at, cause),
                )?;
            }
            if !op.clobbers.is_empty() {
                clobbers = self.clobbers(machine, function, program, id);
            }
            if op.kind == OpKind::ReturnsTwice {
                program.returns_twice.push(program.insts.len() as u32);
            }
        }
        program.has_pure |= op.kind == OpKind::Pure || kind == InstrKind::Copy;
        let (accesses, is_recipe) = (Span::new(start, program.accesses.len()), false);
        let instr = Instr {
            source,
            op: id,
            block,
            rank,
            clobbers,
            kind,
            has_physical,
            has_fixed,
            has_ties,
            is_recipe,
            accesses,
        };
        program.insts.push(instr);
        Ok(())
    }

    fn clobbers(
        &mut self,
        machine: &mut Machine,
        function: &Function,
        program: &mut Program,
        op: OpId,
    ) -> ClobberId {
        *self.op_clobbers[op.index()].get_or_insert_with(|| {
            let id = machine.intern_clobbers(&function.ops[op].clobbers);
            if !program.clobber_sets.iter().rev().take(4).any(|&known| known == id) {
                program.clobber_sets.push(id);
            }
            id
        })
    }

    fn edge_effects(&mut self, machine: &mut Machine, function: &Function, program: &mut Program) {
        reset(&mut program.edge_clobbers, function.edges.len(), ClobberId::NONE);
        program.has_hard_edges = program.cfg.has_rigid_edges;
        for (edge, clobbers) in function.edges.iter().zip(&mut program.edge_clobbers) {
            let Some(effect) = &edge.effect else { continue };
            program.has_hard_edges = true;
            self.pieces.clone_from(&effect.clobbers);
            let defs = effect.defs.iter().flat_map(|&def| &machine.target.registers[def].pieces);
            self.pieces.extend(defs.map(|&piece| machine.with_rest(piece, Rest::Trashes)));
            *clobbers = machine.intern_clobbers(&self.pieces);
            program.clobber_sets.extend(Some(*clobbers).filter(|&id| id != ClobberId::NONE));
        }
    }

    /// Turns the counts in `refs.end` into empty spans with room after them.
    fn size_reference_lists(
        &mut self,
        machine: &Machine,
        function: &Function,
        program: &mut Program,
    ) {
        let mut count = |list: Span| {
            for var in &function.var_lists[list.range()] {
                program.values[var.index()].refs.end += 1;
            }
        };
        if !function.var_lists.is_empty() {
            function.blocks.iter().for_each(|block| count(block.params));
            function.edges.iter().for_each(|edge| count(edge.args));
        }
        reset(&mut self.seen, machine.target.classes.len(), false);
        let mut total = 0;
        for value in &mut program.values {
            let count = value.refs.end;
            self.seen[value.class.index()] |= count > 0;
            value.refs = Span { start: total, end: total };
            total += count;
        }
        program.refs.resize(total as usize, Ref::default());
        program.classes.clear();
        program.classes.extend((0..self.seen.len()).filter(|&id| self.seen[id]).map(ClassId::new));
    }
}

/// Also counts the reference.
#[inline(always)]
fn lower_operand(
    machine: &Machine,
    classes: &[Class],
    values: &mut [Value],
    spec: &OperandSpec,
    operand: Operand,
) -> Access {
    let access = Access {
        value: ValueId::NONE,
        constraint: spec.constraint,
        offset: 0,
        width: spec.width,
        tied: None,
        role: spec.role,
        rest: spec.rest,
        is_physical: false,
        is_easy: false,
        updates: false,
        last: false,
    };
    match operand {
        Operand::Var { var, offset, fresh } => {
            let Value { class, refs, .. } = &mut values[var.index()];
            refs.end += 1;
            let is_whole = spec.width == classes[*class].width;
            let is_easy = is_whole & (spec.constraint == Constraint::Class(*class));
            let updates = !is_whole
                && spec.role.is_def()
                && !fresh
                && keeps_other_bits(machine, *class, offset, spec);
            Access { value: ValueId(var.0), offset, is_easy, updates, ..access }
        }
        Operand::Reg(register) => {
            Access { constraint: Constraint::Fixed(register), is_physical: true, ..access }
        }
        Operand::Undefined => access,
    }
}

/// Adapts the accesses from `start` on, which are those of a copy or of an undefining instruction.
#[inline]
fn lower_copy(
    program: &mut Program,
    start: usize,
    kind: OpKind,
    operands: &[Operand],
) -> InstrKind {
    let Program { accesses, values, .. } = program;
    let is_copy = kind == OpKind::Copy && operands[1] != Operand::Undefined;
    if !is_copy {
        let is_idle = |access: &mut Access| access.updates || !access.role.is_def();
        for idle in accesses.extract_if(start.., is_idle).filter(Access::has_value) {
            values[idle.value].refs.end -= 1;
        }
    }
    for access in &mut accesses[start..] {
        access.role = if access.role.is_def() { Role::Def } else { Role::Use };
        access.constraint = access.physical().map_or(Constraint::Any, Constraint::Fixed);
    }
    match &accesses[start..] {
        [to, from] if is_copy && to.rest == Rest::Zeroes && from.has_value() => {
            values[from.value].has_zeros = true;
        }
        _ => {}
    }
    if is_copy { InstrKind::Copy } else { InstrKind::Undefine }
}

/// Whether a def of a part at `offset` leaves some bits of a variable of `class` as they were.
#[inline]
fn keeps_other_bits(machine: &Machine, class: ClassId, offset: u16, spec: &OperandSpec) -> bool {
    let one_cell = || machine.target.shape(class).pieces.len() == 1;
    match spec.rest {
        Rest::Keeps => true,
        Rest::Zeroes => offset > 0 || !one_cell(),
        Rest::Trashes => !one_cell(),
    }
}

/// Makes each tie known at both ends, or returns operands that cannot be allocated, and why.
#[inline]
fn check_and_tie(
    machine: &Machine,
    accesses: &mut [Access],
    specs: &[OperandSpec],
) -> Result<(), (Vec<usize>, &'static str)> {
    for (def, spec) in specs.iter().enumerate() {
        if accesses[def].physical().is_some_and(|named| !machine.accepts(spec.constraint, named)) {
            return Err((vec![def], "its constraint rejects the register that it names"));
        }
        let Some(tied) = spec.tied else { continue };
        let input = &mut accesses[usize::from(tied)];
        if input.tied.replace(def as u16).is_some() || input.role == Role::LateUse {
            let cause = "a def is tied to a late use, or to a use that has another def";
            return Err((vec![def, tied.into()], cause));
        }
        accesses[def].tied = Some(tied);
        for (own, other) in [(def, tied.into()), (tied.into(), def)] {
            if accesses[other].is_physical && !accesses[own].is_physical {
                (accesses[own].constraint, accesses[own].is_easy) =
                    (accesses[other].constraint, false);
            }
        }
    }
    Ok(())
}

fn list_references(machine: &Machine, function: &Function, program: &mut Program) {
    let Program { cfg, insts, accesses, values, refs, .. } = program;
    let (values, refs) = (&mut values[..], &mut refs[..]);
    let on_edge = |pos, frequency: f64, index, kind| Ref {
        pos,
        frequency: frequency as f32,
        index,
        kind,
        needs_register: false,
    };
    for (rank, &id) in cfg.order.iter().enumerate() {
        let block = &function.blocks[id];
        let (start, end) = (cfg.start_of_rank(rank), cfg.end_of_rank(rank));
        for (param, index) in function.params(id).iter().zip(block.params.start..) {
            let reference = on_edge(start, block.frequency, index, RefKind::Parameter);
            add_reference(refs, &mut values[param.index()], reference);
        }
        let frequency = block.frequency as f32;
        for (instr, inst) in insts[start.inst()..=end.inst()].iter().zip(start.inst()..) {
            for (access, index) in
                accesses[instr.accesses.range()].iter().zip(instr.accesses.start..)
            {
                let Some(value) = values.get_mut(access.value.index()) else { continue };
                let pos = Pos(Pos::early(inst).0 + 2 * u32::from(access.role == Role::Def));
                let kind = if access.role.is_def() { RefKind::Def } else { RefKind::Use };
                let kind = if access.updates { RefKind::Update } else { kind };
                let needs_register = access.is_easy
                    || !access.accepts_memory()
                    || access.offset != 0
                    || access.role.is_def() && access.width < machine.width(value.class);
                add_reference(refs, value, Ref { pos, frequency, index, kind, needs_register });
            }
        }
        for edge in cfg.edges(function, id).map(|edge| &function.edges[edge]) {
            let args = function.var_lists[edge.args.range()].iter();
            for (arg, index) in args.zip(function.blocks[edge.to].params.start..) {
                let reference = on_edge(end, edge.frequency, index, RefKind::Argument);
                add_reference(refs, &mut values[arg.index()], reference);
            }
        }
    }
}

/// Operands come in any order, so a reference may belong before others of its instruction.
#[inline(always)]
fn add_reference(refs: &mut [Ref], value: &mut Value, reference: Ref) {
    let (first, mut at) = (value.refs.start as usize, value.refs.end as usize);
    value.refs.end += 1;
    while at > first
        && refs[at - 1].pos >= reference.pos
        && (refs[at - 1].pos > reference.pos
            || reference.kind == RefKind::Use && refs[at - 1].writes())
    {
        refs[at] = refs[at - 1];
        at -= 1;
    }
    refs[at] = reference;
}
