//! Builds the model's registers, classes and moves from LLVM's tables and a profile.

use super::constraints::add_allocatable_classes;
use super::layout::{Layout, containing, members};
use super::profile::{Format, Profile, SpillRow};
use super::{Machine, Spill};
use crate::wire::{Fault, RawTarget, Result};
use regcert_spec::{
    CellKind, Class, ClassId, Endpoint, MoveId, MoveRule, RegId, Register, Rest, SpillSize, Target,
    TargetData,
};
use rustc_hash::FxHashMap;
use std::sync::Arc;

struct Builder<'a> {
    raw: &'a RawTarget,
    data: TargetData,
    /// By LLVM register.
    registers: Vec<Option<RegId>>,
    llvm_classes: Vec<u32>,
    /// Classes by their width, order and members, since LLVM has many that differ only in name.
    interned: FxHashMap<(u16, Vec<RegId>, Vec<RegId>), ClassId>,
    /// By LLVM class.
    classes: Vec<Option<ClassId>>,
    spill_classes: Vec<Option<u32>>,
    formats: Vec<Format>,
    spills: FxHashMap<String, Spill>,
}

pub(super) fn machine(raw: RawTarget) -> Result<Machine> {
    let profile = Profile::of(&raw)?;
    let Layout { cells, pieces, resized } = Layout::new(&raw, &profile);
    let banks =
        profile.banks.iter().map(|bank| bank.0).chain(["other"]).map(String::from).collect();
    let mut builder = Builder {
        raw: &raw,
        data: TargetData { name: raw.triple.clone(), banks, cells, ..Default::default() },
        registers: Vec::new(),
        llvm_classes: Vec::new(),
        interned: FxHashMap::default(),
        classes: Vec::new(),
        spill_classes: Vec::new(),
        formats: Vec::new(),
        spills: FxHashMap::default(),
    };
    let mut llvm_registers = Vec::new();
    for (number, (register, pieces)) in raw.registers.iter().zip(pieces).enumerate() {
        builder.registers.push((!pieces.is_empty()).then(|| RegId::new(llvm_registers.len())));
        if !pieces.is_empty() {
            builder.data.registers.push(Register { name: register.name.clone(), pieces });
            llvm_registers.push(number as u16);
        }
    }
    builder.data.callee_saved = builder.present(&raw.callee_saved);
    builder.add_classes(&resized);
    builder.add_moves(&profile);
    let trashing_copies = builder.add_trashing_copies();
    let allocatable_classes = add_allocatable_classes(&mut builder.data, &mut builder.llvm_classes);
    builder.trim_orders(&profile);

    let Builder { data, registers, llvm_classes, classes, spill_classes, formats, spills, .. } =
        builder;
    let target =
        Target::new(data).map_err(|error| Fault::Outside(format!("the target: {error}")))?;
    Ok(Machine {
        allocatable: allocatable_cells(&target),
        carriers: carriers(&target, &profile),
        target: Arc::new(target),
        architecture: profile.architecture,
        converting_bank: profile.converting_bank,
        widens_copies: profile.widens_copies,
        trashing_copies,
        boxed: profile.boxed,
        raw,
        registers,
        llvm_registers,
        classes,
        llvm_classes,
        allocatable_classes,
        spill_classes,
        formats,
        spills,
    })
}

impl Builder<'_> {
    fn present(&self, numbers: &[u16]) -> Vec<RegId> {
        numbers.iter().filter_map(|&number| self.registers[usize::from(number)]).collect()
    }

    fn add_classes(&mut self, resized: &[bool]) {
        let mut saved = vec![false; self.data.cells.len()];
        for piece in self.data.callee_saved.iter().flat_map(|&id| &self.data.registers[id].pieces) {
            saved[piece.cell.index()] = true;
        }
        for (number, class) in self.raw.classes.iter().enumerate() {
            let is_resized = class.members.iter().all(|&member| resized[usize::from(member)]);

            let (mut members, mut order) =
                (self.present(&class.members), self.present(&class.order));
            let registers = &self.data.registers;
            // A tuple is as wide as its members, whatever size LLVM spills it at.
            let first = members.first().map(|&first| &registers[first]);
            let own = first.filter(|first| is_resized || first.pieces.len() > 1);
            let width = own.map_or(class.width, Register::width);
            let width = u16::try_from(width).unwrap_or(0);
            members.retain(|&member| registers[member].width() >= width.into());
            order.retain(|&choice| {
                let mut cells =
                    registers[choice].pieces.iter().map(|piece| &self.data.cells[piece.cell]);
                members.contains(&choice) && cells.all(|cell| cell.kind == CellKind::General)
            });
            // As in LLVM, a register that would have to be saved comes last.
            order.sort_by_key(|&choice| {
                registers[choice].pieces.iter().any(|piece| saved[piece.cell.index()])
            });
            let class = Class { name: class.name.clone(), width, members, order, spill: None };
            let id = self.add_class(class, number as u32);
            self.classes.push(id);
        }
    }

    fn add_class(&mut self, mut class: Class, number: u32) -> Option<ClassId> {
        if class.width == 0 || class.members.is_empty() {
            return None;
        }
        // The first member gives variables their shape, so it must be an ordinary register.
        class.members.sort_by_key(|member| (Some(member) != class.order.first(), *member));
        let key = (class.width, class.order.clone(), class.members.clone());
        Some(*self.interned.entry(key).or_insert_with(|| {
            self.data.classes.push(class);
            self.llvm_classes.push(number);
            ClassId::new(self.data.classes.len() - 1)
        }))
    }

    /// The class that a profile means by `set`, and the number of the LLVM class that it narrows.
    fn named_class(&mut self, set: &str) -> Option<(ClassId, u32)> {
        let name = set.split('-').next()?;
        let number = self.raw.classes.iter().position(|class| class.name == name)?;
        let mut class = self.data.classes[self.classes[number]?].clone();
        let kept = self.present(&members(self.raw, set));
        class.members.retain(|member| kept.contains(member));
        class.order.retain(|member| kept.contains(member));
        class.name = set.replace('-', "_without_");
        Some((self.add_class(class, number as u32)?, number as u32))
    }

    fn add_move(&mut self, rule: MoveRule, spill_class: Option<u32>) -> MoveId {
        self.data.moves.push(rule);
        self.spill_classes.push(spill_class);
        self.formats.push(Format::Plain);
        MoveId::new(self.data.moves.len() - 1)
    }

    fn add_moves(&mut self, profile: &Profile) {
        for row in &profile.copies {
            if let (Some((to, _)), Some((from, _))) =
                (self.named_class(&row.to), self.named_class(&row.from))
            {
                let [to_name, from_name] = [to, from].map(|class| &self.data.classes[class].name);
                let name = match to == from {
                    true => format!("COPY.{to_name}"),
                    false => format!("COPY.{to_name}.{from_name}"),
                };
                let ends = [Endpoint::Class(to), Endpoint::Class(from)];
                self.add_move(rule(name, ends, row.width, row.rest, 1), None);
            }
        }
        for row in &profile.spills {
            if let Some((class, number)) = self.named_class(&row.class) {
                self.add_spill(row, class, number);
            }
        }
        // A register that stays virtual is given a slot of its own.
        for width in [16, 32, 64].into_iter().filter(|_| self.raw.vectors_only) {
            let name = format!("COPY.virtual{width}");
            self.add_move(rule(name, [Endpoint::Memory; 2], width, Rest::Keeps, 1), None);
        }
    }

    /// Adds, for each `COPY` that keeps or zeroes bits beside its result, the same move that trashes
    /// them. Returns those, by move.
    fn add_trashing_copies(&mut self) -> Vec<Option<MoveId>> {
        let mut trashing_copies = Vec::new();
        for index in 0..self.data.moves.len() {
            let (data, copy) = (&self.data, &self.data.moves[index]);
            let has_other_bits = |class: ClassId| {
                let piece = data.registers[data.classes[class].members[0]].pieces[0];
                piece.width.min(copy.width) < data.cells[piece.cell].width
            };
            let is_needed = self.spill_classes[index].is_none()
                && copy.rest != Rest::Trashes
                && matches!(copy.to, Endpoint::Class(class) if has_other_bits(class));
            let trashing = is_needed.then(|| to_trashing(copy));
            trashing_copies.push(trashing.map(|rule| self.add_move(rule, None)));
        }
        trashing_copies.resize(self.data.moves.len(), None);
        trashing_copies
    }

    /// Takes the registers that the profile avoids out of the orders of classes that fill them.
    fn trim_orders(&mut self, profile: &Profile) {
        let Some(&first) = self.present(&members(self.raw, profile.avoided)).first() else {
            return;
        };
        let avoided = containing(self.raw, &[profile.avoided]).into_iter().zip(&self.registers);
        let avoided: Vec<RegId> = avoided.filter_map(|(is, id)| id.filter(|_| is)).collect();
        let width = self.data.registers[first].width();
        for class in self.data.classes.iter_mut().filter(|class| u32::from(class.width) >= width) {
            class.order.retain(|register| !avoided.contains(register));
        }
    }

    fn add_spill(&mut self, row: &SpillRow, class: ClassId, number: u32) {
        let (register, memory) = (Endpoint::Class(class), Endpoint::Memory);
        let store = rule(row.store.clone(), [memory, register], row.width, Rest::Keeps, row.align);
        let mut load = rule(row.load.clone(), [register, memory], row.width, row.rest, row.align);
        let mut other_load = None;
        if let Some((narrower, _)) = row.rest_class.and_then(|name| self.named_class(name)) {
            other_load = Some(to_trashing(&load));
            load.to = Endpoint::Class(narrower);
        }
        for (opcode, main, fallback) in [(&row.store, store, None), (&row.load, load, other_load)] {
            let is_load = main.from == memory;
            let mut add = |rule| {
                let id = self.add_move(rule, Some(number));
                self.formats[id.index()] = row.format;
                id
            };
            let (rule, fallback) = (add(main), fallback.map(add));
            let (address, slot_width) = (row.address, row.slot_width);
            let spill = Spill { rule, fallback, class, is_load, address, slot_width };
            self.spills.insert(opcode.clone(), spill);
        }
        let covered = self.data.classes[class].members.clone();
        let bytes = row.slot_width.div_ceil(8);
        for other in &mut self.data.classes {
            let fits =
                other.width <= row.width && other.spill.is_none_or(|size| bytes < size.bytes);
            if fits
                && !other.order.is_empty()
                && other.order.iter().all(|choice| covered.contains(choice))
            {
                let align = bytes.next_power_of_two().min(16).max(row.align);
                other.spill = Some(SpillSize { bytes, align });
            }
        }
    }
}

fn rule(name: String, [to, from]: [Endpoint; 2], width: u16, rest: Rest, align: u16) -> MoveRule {
    MoveRule { name, to, from, width, rest, align, clobbers: Vec::new() }
}

fn to_trashing(rule: &MoveRule) -> MoveRule {
    MoveRule { name: format!("{}.trashing", rule.name), rest: Rest::Trashes, ..rule.clone() }
}

/// By cell: whether it is in a named bank. Flags and status registers are not.
fn allocatable_cells(target: &Target) -> Vec<bool> {
    let other = target.banks.len() - 1;
    target.cells.iter().map(|cell| usize::from(cell.bank) < other).collect()
}

/// By register: the registers whose bits LLVM's liveness of it stands for.
///
/// LLVM tracks `eax` and expects a zero upper half to come along, so that is `rax`.
fn carriers(target: &Target, profile: &Profile) -> Vec<Vec<RegId>> {
    let mut whole = vec![None; target.cells.len()];
    for (index, register) in target.registers.iter().enumerate() {
        if let [piece] = register.pieces[..]
            && piece.width == target.cells[piece.cell].width
        {
            whole[piece.cell.index()].get_or_insert(RegId::new(index));
        }
    }
    let carriers_of = |(index, register): (usize, &Register)| {
        let id = RegId::new(index);
        let width = register.pieces[0].width;
        let bank = &target.banks[usize::from(target.bank(id))];
        match profile.architecture.has_own_liveness(bank, width) {
            true => vec![id],
            false => register.pieces.iter().filter_map(|piece| whole[piece.cell.index()]).collect(),
        }
    };
    target.registers.iter().enumerate().map(carriers_of).collect()
}
