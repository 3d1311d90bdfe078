//! Generated targets.
//!
//! Each class has a move, a store and a reload of its own width, which treat the rest of a cell
//! as the class's defs do. So any value can be spilled without losing known zeros.

use crate::dice::Dice;
use crate::{Feature, Features};
use regcert_spec::{
    Cell, CellId, CellKind, Class, ClassId, Endpoint, MoveRule, Piece, RegId, Register, Rest,
    SpillSize, Target, TargetData,
};

/// What the function generator knows of a class beyond the target's description.
#[derive(Clone)]
pub(crate) struct Traits {
    /// What a write to a member does to the rest of its cell.
    pub rest: Rest,
    /// For each part that every member has: its lowest bit, and the class that names it.
    pub parts: Vec<(u16, ClassId)>,
    /// The widest class of the same values: this one, unless it is a subclass.
    pub parent: ClassId,
}

/// A target, with the roles of its classes and special registers.
pub(crate) struct Machine {
    pub target: Target,
    /// By class.
    pub traits: Vec<Traits>,
    pub flags: Option<RegId>,
    pub stack_pointer: Option<RegId>,
    pub zero: Option<RegId>,
    pub call_clobbers: Vec<Piece>,
}

/// The class of whole cells of the first bank.
pub(crate) const GPR: ClassId = ClassId(0);

impl Machine {
    pub fn generate(seed: u64, features: Features, registers: usize) -> Self {
        let mut dice = Dice::new(seed, features);
        let mut draft = Draft::default();
        draft.data.name = "generated".into();
        let cells = draft.bank("int", "r", registers, 64);
        let mut order = draft.registers("r", &cells, 0, 64);
        if dice.chance(30) {
            order.reverse();
        }
        draft.class("gpr", order, Rest::Keeps);
        let stack_pointer =
            dice.has(Feature::Reserved).then(|| draft.special("sp", CellKind::Reserved, 64));
        let zero = dice.has(Feature::ZeroRegister).then(|| draft.special("zr", CellKind::Zero, 64));
        draft.data.classes[GPR].members.extend(stack_pointer.into_iter().chain(zero));
        let flags = dice.has(Feature::Flags).then(|| draft.special("flags", CellKind::General, 8));
        if let Some(flags) = flags.filter(|_| dice.has(Feature::MoveClobbers)) {
            let clobbers = draft.data.registers[flags].pieces.clone();
            let rule = MoveRule { name: "movs".into(), clobbers, ..draft.data.moves[0].clone() };
            draft.data.moves.insert(0, rule);
        }
        if dice.has(Feature::MemoryMoves) {
            draft.rule("mem_mem".into(), Endpoint::Memory, Endpoint::Memory, 64, Rest::Keeps);
        }
        let mut next = || Dice::new(dice.seed(), features);
        draft.sub_registers(&mut next(), &cells);
        draft.tuples(&mut next(), &cells);
        draft.vectors(&mut next(), registers);
        let call_clobbers = draft.calling_convention(&mut next(), flags);
        let target = Target::new(draft.data).expect("generated targets are well formed");
        Self { target, traits: draft.traits, flags, stack_pointer, zero, call_clobbers }
    }

    pub fn classes(&self) -> impl Iterator<Item = ClassId> + use<> {
        (0..self.traits.len()).map(ClassId::new)
    }

    pub fn traits(&self, class: ClassId) -> &Traits {
        &self.traits[class.index()]
    }

    pub fn width(&self, class: ClassId) -> u16 {
        self.target.classes[class].width
    }

    pub fn order(&self, class: ClassId) -> &[RegId] {
        &self.target.classes[class].order
    }

    pub fn pieces(&self, register: RegId) -> &[Piece] {
        &self.target.registers[register].pieces
    }

    /// Whether the target has a move from class `from` to class `to`.
    pub fn can_move(&self, to: ClassId, from: ClassId) -> bool {
        let [to, from] = [to, from].map(|class| Endpoint::Class(self.traits(class).parent));
        self.target.moves.iter().any(|rule| rule.to == to && rule.from == from)
    }
}

#[derive(Default)]
struct Draft {
    data: TargetData,
    traits: Vec<Traits>,
}

impl Draft {
    fn cell(&mut self, name: String, kind: CellKind, width: u16) -> CellId {
        let bank = self.data.banks.len() as u8 - 1;
        self.data.cells.push(Cell { name, width, kind, bank });
        CellId::new(self.data.cells.len() - 1)
    }

    fn bank(&mut self, name: &str, prefix: &str, count: usize, width: u16) -> Vec<CellId> {
        self.data.banks.push(name.into());
        (0..count).map(|i| self.cell(format!("{prefix}{i}"), CellKind::General, width)).collect()
    }

    fn register(&mut self, name: String, cells: &[CellId], offset: u16, width: u16) -> RegId {
        let pieces = cells.iter().map(|&cell| Piece { cell, offset, width }).collect();
        self.data.registers.push(Register { name, pieces });
        RegId::new(self.data.registers.len() - 1)
    }

    fn registers(&mut self, prefix: &str, cells: &[CellId], offset: u16, width: u16) -> Vec<RegId> {
        let cells = cells.iter().enumerate();
        cells
            .map(|(i, &cell)| self.register(format!("{prefix}{i}"), &[cell], offset, width))
            .collect()
    }

    fn special(&mut self, name: &str, kind: CellKind, width: u16) -> RegId {
        let cell = self.cell(name.into(), kind, width);
        self.register(name.into(), &[cell], 0, width)
    }

    fn rule(&mut self, name: String, to: Endpoint, from: Endpoint, width: u16, rest: Rest) {
        let in_memory = to == Endpoint::Memory || from == Endpoint::Memory;
        let align = if in_memory { natural_alignment(width) } else { 1 };
        self.data.moves.push(MoveRule { name, to, from, width, rest, align, clobbers: Vec::new() });
    }

    /// A class with no moves of its own.
    fn bare_class(&mut self, name: &str, order: Vec<RegId>, traits: Traits) -> ClassId {
        let width = self.data.registers[order[0]].width() as u16;
        let spill = Some(SpillSize { bytes: width / 8, align: natural_alignment(width) });
        self.data.classes.push(Class {
            name: name.into(),
            width,
            members: order.clone(),
            order,
            spill,
        });
        self.traits.push(traits);
        ClassId::new(self.traits.len() - 1)
    }

    fn class(&mut self, name: &str, order: Vec<RegId>, rest: Rest) -> ClassId {
        let parent = ClassId::new(self.traits.len());
        let class = self.bare_class(name, order, Traits { rest, parts: Vec::new(), parent });
        let (end, width) = (Endpoint::Class(class), self.data.classes[class].width);
        self.rule(format!("mov_{name}"), end, end, width, rest);
        self.rule(format!("store_{name}"), Endpoint::Memory, end, width, Rest::Keeps);
        self.rule(format!("load_{name}"), end, Endpoint::Memory, width, rest);
        class
    }

    fn add_part(&mut self, whole: ClassId, offset: u16, part: ClassId) {
        self.traits[whole.index()].parts.push((offset, part));
    }

    /// Like x86-64: 32-bit and 8-bit low parts, and a second byte in the first few cells.
    fn sub_registers(&mut self, dice: &mut Dice, cells: &[CellId]) {
        let few = &cells[..dice.between(1..=cells.len().min(4))];
        let mut high_byte = None;
        if dice.has(Feature::SubRegisters) {
            let words = self.registers("w", cells, 0, 32);
            let words = self.class("gpr32", words, narrow_rest(dice));
            let mut bytes = self.registers("b", cells, 0, 8);
            if dice.has(Feature::HighParts) {
                bytes.extend(self.registers("h", few, 8, 8));
            }
            let bytes = self.class("gpr8", bytes, Rest::Keeps);
            self.add_part(GPR, 0, words);
            self.add_part(GPR, 0, bytes);
            self.add_part(words, 0, bytes);
            high_byte = dice.has(Feature::HighParts).then_some((8, bytes));
        }
        if dice.has(Feature::Subclasses) {
            let mut traits = self.traits[GPR.index()].clone();
            traits.parts.extend(high_byte);
            self.bare_class("few", (0..few.len()).map(RegId::new).collect(), traits);
        }
    }

    fn tuples(&mut self, dice: &mut Dice, cells: &[CellId]) {
        if !dice.has(Feature::Tuples) {
            return;
        }
        let length = if dice.chance(25) { cells.len().min(3) } else { 2 };
        let stride = if dice.chance(50) { length } else { 1 };
        let windows = cells.windows(length).enumerate().step_by(stride);
        let order =
            windows.map(|(i, cells)| self.register(format!("t{i}"), cells, 0, 64)).collect();
        let class = self.class("tuple", order, Rest::Keeps);
        (0..length as u16).for_each(|member| self.add_part(class, member * 64, GPR));
    }

    /// Like AArch64, with a scalar in the low half of a vector, or like ARM, with one in each half.
    fn vectors(&mut self, dice: &mut Dice, most: usize) {
        if !dice.has(Feature::Banks) {
            return;
        }
        let (halves, rest) = (dice.maybe(Feature::HighParts, 40), narrow_rest(dice));
        let cells = self.bank("vector", "q", dice.between(2..=most), 128);
        let vectors = self.registers("q", &cells, 0, 128);
        let vectors = self.class("vec", vectors, Rest::Keeps);
        if !dice.has(Feature::SubRegisters) {
            return;
        }
        let mut scalars = self.registers("d", &cells, 0, 64);
        if halves {
            scalars.extend(self.registers("e", &cells, 64, 64));
        }
        let rest = if halves { Rest::Keeps } else { rest };
        let scalars = self.class("fpr", scalars, rest);
        self.add_part(vectors, 0, scalars);
        if halves {
            self.add_part(vectors, 64, scalars);
        }
        let [gpr, fpr] = [GPR, scalars].map(Endpoint::Class);
        self.rule("to_fpr".into(), fpr, gpr, 64, rest);
        self.rule("from_fpr".into(), gpr, fpr, 64, Rest::Keeps);
    }

    /// Chooses the callee-saved registers, and returns what a call clobbers.
    fn calling_convention(&mut self, dice: &mut Dice, flags: Option<RegId>) -> Vec<Piece> {
        let saved_share = dice.pick(&[0, 30, 60]).unwrap_or(0);
        let mut clobbers = Vec::new();
        for (index, cell) in self.data.cells.iter().enumerate() {
            let whole = Piece { cell: CellId::new(index), offset: 0, width: cell.width };
            let low = Piece { width: cell.width / 2, ..whole };
            let named = |piece| self.data.registers.iter().position(|r| r.pieces == [piece]);
            let (saved, only_half) = (dice.chance(saved_share), dice.chance(25));
            if cell.kind != CellKind::General {
                continue;
            }
            if !saved || named(whole) == flags.map(RegId::index) {
                clobbers.push(whole);
            } else if let Some(half) = named(low).filter(|_| only_half) {
                clobbers.push(Piece { offset: low.width, ..low });
                self.data.callee_saved.push(RegId::new(half));
            } else {
                self.data.callee_saved.extend(named(whole).map(RegId::new));
            }
        }
        clobbers
    }
}

fn narrow_rest(dice: &mut Dice) -> Rest {
    match (dice.maybe(Feature::Zeroing, 70), dice.maybe(Feature::Trashing, 50)) {
        (true, _) => Rest::Zeroes,
        (false, true) => Rest::Trashes,
        (false, false) => Rest::Keeps,
    }
}

/// The largest power of two that divides the size in bytes.
fn natural_alignment(width: u16) -> u16 {
    (width / 8).isolate_lowest_one()
}
