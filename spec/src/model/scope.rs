//! Rule M1: which variables and cells the model tracks, and the cells that their values live in.

use crate::{
    CellId, CellKind, ClassId, Constraint, Function, InstId, OpKind, Operand, Piece, RegId, Target,
};

/// By bank, the cells that can hold a value.
#[derive(Clone, Debug)]
pub struct Pools {
    cells: Vec<Vec<CellId>>,
    /// By cell.
    pooled: Vec<bool>,
}

impl Pools {
    /// The cells of `bank`'s pool.
    pub fn cells(&self, bank: u8) -> &[CellId] {
        &self.cells[usize::from(bank)]
    }

    /// Whether `cell` is in the pool of `bank`.
    pub fn contains(&self, target: &Target, bank: u8, cell: CellId) -> bool {
        self.pooled[cell.index()] && target.cells[cell].bank == bank
    }
}

/// The model's view of storage. *Names* are the function's variables, then the target's cells.
pub(super) struct Scope {
    pub pools: Pools,
    /// By name.
    pub tracked: Vec<bool>,
    /// By name.
    pub banks: Vec<u8>,
    /// By name: whether a copy into its low bits makes a new value, since the rest is read too.
    pub merges: Vec<bool>,
    /// By cell: whether it reads the same throughout the function.
    constant: Vec<bool>,
    /// By name: the names that cannot be tracked without it.
    dependents: Vec<Vec<usize>>,
    variables: usize,
}

/// The bank of `registers`, if each is the low bits of one cell of the same bank.
fn plain_bank(target: &Target, registers: &[RegId]) -> Option<u8> {
    let bank = target.bank(*registers.first()?);
    let is_plain = |&register: &RegId| {
        matches!(target.registers[register].pieces[..], [Piece { offset: 0, .. }])
            && target.bank(register) == bank
    };
    registers.iter().all(is_plain).then_some(bank)
}

impl Scope {
    pub fn new(target: &Target, function: &Function) -> Self {
        let class_banks: Vec<_> =
            target.classes.iter().map(|class| plain_bank(target, &class.order)).collect();
        let home = |class: ClassId| {
            let has_plain_shape = plain_bank(target, &target.classes[class].members[..1]).is_some();
            target.classes[class].spill.and(class_banks[class.index()]).filter(|_| has_plain_shape)
        };
        let pools = pools(target, function, &home);
        let homes = function.vars.iter().map(|variable| home(variable.class));
        let cells = target.cells.iter().zip(&pools.pooled);
        let banks: Vec<_> =
            homes.chain(cells.map(|(cell, &pooled)| pooled.then_some(cell.bank))).collect();
        let mut scope = Self {
            pools,
            tracked: banks.iter().map(Option::is_some).collect(),
            banks: banks.iter().map(|bank| bank.unwrap_or(0)).collect(),
            merges: vec![false; banks.len()],
            constant: constant_cells(target, function),
            dependents: vec![Vec::new(); banks.len()],
            variables: function.vars.len(),
        };
        for inst in (0..function.insts.len()).map(InstId::new) {
            scope.screen_operands(target, function, inst, &class_banks);
            scope.link_operands(target, function, inst);
        }
        scope.screen_edges(target, function);
        (0..banks.len())
            .filter(|&name| !scope.tracked[name])
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|name| scope.exempt(name));
        scope
    }

    /// Stops tracking `name`, and all that is copied into it.
    pub fn exempt(&mut self, name: usize) {
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            self.tracked[name] = false;
            pending.append(&mut self.dependents[name]);
        }
    }

    pub fn cell_name(&self, cell: CellId) -> usize {
        self.variables + cell.index()
    }

    /// The cell that `name` stands for, unless it is a variable.
    pub fn cell(&self, name: usize) -> Option<CellId> {
        name.checked_sub(self.variables).map(CellId::new)
    }

    /// The name that `operand` accesses, and the lowest bit.
    pub fn name(&self, target: &Target, operand: Operand) -> Option<(usize, u16)> {
        match operand {
            Operand::Var { var, offset, .. } => Some((var.index(), offset)),
            Operand::Reg(register) => {
                let piece = target.registers[register].pieces[0];
                Some((self.cell_name(piece.cell), piece.offset))
            }
            Operand::Undefined => None,
        }
    }

    /// Whether a use of `operand` reads the same anywhere in the function.
    pub fn is_constant(&self, target: &Target, operand: Operand) -> bool {
        match operand {
            Operand::Var { .. } => false,
            Operand::Reg(register) => target.registers[register]
                .pieces
                .iter()
                .all(|piece| self.constant[piece.cell.index()]),
            Operand::Undefined => true,
        }
    }

    fn exempt_register(&mut self, target: &Target, register: RegId) {
        for piece in &target.registers[register].pieces {
            let name = self.cell_name(piece.cell);
            self.tracked[name] = false;
        }
    }

    /// Leaves out what might share a cell with something else, or span several.
    fn screen_operands(
        &mut self,
        target: &Target,
        function: &Function,
        inst: InstId,
        class_banks: &[Option<u8>],
    ) {
        let op = function.op(inst);
        for (spec, &operand) in op.operands.iter().zip(function.operands(inst)) {
            let Some((name, offset)) = self.name(target, operand) else { continue };
            if let Operand::Reg(register) = operand
                && target.registers[register].pieces.len() > 1
            {
                self.exempt_register(target, register);
            }
            let wanted = match spec.constraint {
                _ if matches!(op.kind, OpKind::Copy | OpKind::Undefine) => Some(self.banks[name]),
                _ if offset != 0 || (op.kind.is_effect() && self.cell(name).is_some()) => {
                    Some(self.banks[name])
                }
                Constraint::Class(class) | Constraint::ClassOrMemory(class) => {
                    class_banks[class.index()]
                }
                Constraint::Fixed(register) => plain_bank(target, &[register]).filter(|_| {
                    self.pools.pooled[target.registers[register].pieces[0].cell.index()]
                }),
                Constraint::Memory | Constraint::Any => Some(self.banks[name]),
            };
            if wanted != Some(self.banks[name]) || (spec.role.is_def() && offset != 0) {
                self.tracked[name] = false;
            }
        }
    }

    /// An instruction that may be dropped is kept for an untracked result, and with it its inputs.
    fn link_operands(&mut self, target: &Target, function: &Function, inst: InstId) {
        let (op, operands) = (function.op(inst), function.operands(inst));
        if op.kind.is_effect() {
            return;
        }
        let is_constant = (op.operands.iter().zip(operands))
            .all(|(spec, &operand)| spec.role.is_def() || self.is_constant(target, operand));
        let names: Vec<_> = operands.iter().map(|&operand| self.name(target, operand)).collect();
        for (spec, name) in op.operands.iter().zip(&names) {
            let Some((def, _)) = name.filter(|_| spec.role.is_def()) else { continue };
            let is_side_result = op.kind == OpKind::Pure && is_constant && self.cell(def).is_some();
            if !is_side_result {
                self.dependents[def].extend(names.iter().flatten().map(|&(name, _)| name));
            }
        }
    }

    fn screen_edges(&mut self, target: &Target, function: &Function) {
        for (index, edge) in function.edges.iter().enumerate() {
            for (param, arg) in
                function.params(edge.to).iter().zip(function.args(crate::EdgeId::new(index)))
            {
                let (param, arg) = (param.index(), arg.index());
                self.dependents[param].push(arg);
                self.dependents[arg].push(param);
                self.tracked[param] &= self.banks[param] == self.banks[arg];
            }
            for &register in edge.effect.iter().flat_map(|effect| &effect.defs) {
                if plain_bank(target, &[register]).is_none() {
                    self.exempt_register(target, register);
                }
            }
        }
    }
}

/// The cells that allocators may choose, and those of the same classes that the function names.
fn pools(target: &Target, function: &Function, home: &dyn Fn(ClassId) -> Option<u8>) -> Pools {
    let cell = |register: &RegId| target.registers[*register].pieces[0].cell.index();
    let mut named = vec![false; target.cells.len()];
    for operand in &function.operands {
        if let Operand::Reg(register) = operand {
            named[cell(register)] = true;
        }
    }
    for spec in function.insts.iter().flat_map(|inst| &function.ops[inst.op].operands) {
        if let Constraint::Fixed(register) = &spec.constraint {
            named[cell(register)] = true;
        }
    }
    let mut pooled = vec![false; target.cells.len()];
    for (index, class) in target.classes.iter().enumerate() {
        if home(ClassId::new(index)).is_some() {
            let named = class.members.iter().filter(|member| named[cell(member)]);
            for cell in class.order.iter().chain(named).map(cell) {
                pooled[cell] = target.cells[cell].kind == CellKind::General;
            }
        }
    }
    let mut cells = vec![Vec::new(); target.banks.len().max(1)];
    for cell in (0..pooled.len()).filter(|&cell| pooled[cell]) {
        cells[usize::from(target.cells[cell].bank)].push(CellId::new(cell));
    }
    Pools { cells, pooled }
}

fn constant_cells(target: &Target, function: &Function) -> Vec<bool> {
    let mut constant: Vec<_> =
        target.cells.iter().map(|cell| cell.kind != CellKind::General).collect();
    let mut write = |pieces: &[Piece]| {
        for piece in pieces.iter().filter(|piece| target.cells[piece.cell].kind != CellKind::Zero) {
            constant[piece.cell.index()] = false;
        }
    };
    for inst in (0..function.insts.len()).map(InstId::new) {
        let op = function.op(inst);
        write(&op.clobbers);
        for (spec, operand) in op.operands.iter().zip(function.operands(inst)) {
            if let (true, Operand::Reg(register)) = (spec.role.is_def(), operand) {
                write(&target.registers[*register].pieces);
            }
        }
    }
    for effect in function.edges.iter().filter_map(|edge| edge.effect.as_ref()) {
        write(&effect.clobbers);
        effect.defs.iter().for_each(|&register| write(&target.registers[register].pieces));
    }
    constant
}
