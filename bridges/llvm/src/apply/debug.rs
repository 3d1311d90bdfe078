//! Gives LLVM's debug instructions, which name virtual registers, their new places.
//!
//! A later pass of LLVM follows each value from there through moves and ends it where its register
//! is overwritten. It does not watch slots, so ending a value whose slot is reused is done here.

use super::values::{Point, Values};
use crate::session::cut_short;
use crate::{Error, Source};
use regcert_spec::{Allocation, BlockId, InstId, Location, OpKind, Operand, StepId, VarId};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// Set in the number of a virtual register.
const VIRTUAL: u32 = 1 << 31;

/// A debug instruction, as the plugin describes it.
pub(crate) struct DebugInstruction {
    /// LLVM's number for its block.
    block: u32,
    /// The ordinal of the next real instruction, which may be in the next block.
    ordinal: u32,
    /// The same for all that describe one source variable; 0 if it describes none.
    variable: u32,
    /// For each value that it names: the register, and the offset and size of a part of it.
    registers: Vec<[u32; 3]>,
}

impl DebugInstruction {
    pub fn parse_all(mut words: &[u32]) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        while !words.is_empty() {
            let (&[block, ordinal, variable, count], rest) =
                words.split_first_chunk().ok_or_else(cut_short)?;
            let (registers, rest) =
                rest.split_at_checked(3 * count as usize).ok_or_else(cut_short)?;
            all.push(Self {
                block,
                ordinal,
                variable,
                registers: registers.as_chunks().0.to_vec(),
            });
            words = rest;
        }
        Ok(all)
    }
}

/// A debug instruction at its place in the allocation.
pub(super) struct Shown {
    pub block: BlockId,
    /// The step that it precedes, or the number after the block's last.
    pub before: StepId,
    /// Its position among the debug instructions.
    pub number: u32,
    /// The location and size in bits of each value. `None` if one of them is nowhere.
    pub places: Option<Vec<(Location, u16)>>,
}

/// Places every debug instruction, in the allocation's order.
pub(super) fn place(
    source: &Source,
    allocation: &Allocation,
    counterparts: &[Option<InstId>],
    debug: &[DebugInstruction],
) -> Vec<Shown> {
    if debug.is_empty() {
        return Vec::new();
    }
    let Source { target, function, origin, .. } = source;
    let named = named_variables(source, debug);
    let values =
        Values { target, function, allocation, counterparts, followed: followed(source, &named) };
    let (mut shown, mut next) = (Vec::new(), 0);
    for (block, entry) in function.block_ids().zip(values.solve()) {
        // Each waits for the next instruction that is still in place, where a debugger can stop.
        let mut waiting = Vec::new();
        let later = BlockId(block.0 + 1);
        let continues =
            later.index() < function.blocks.len() && origin.block(later) == origin.block(block);
        values.walk(block, &mut entry.unwrap_or_default(), |point, state| match point {
            Point::Inst(inst) => {
                let is_last = inst == function.terminator(block) && !continues;
                let ordinals = origin.instructions(inst);
                while debug.get(next).is_some_and(|it| {
                    it.block == origin.block(block) && (is_last || it.ordinal < ordinals.end)
                }) {
                    let value = |&(var, bits)| Some((state.value_of(var, bits)?, bits));
                    let wanted = named[next].as_ref().and_then(|it| it.iter().map(value).collect());
                    waiting.push((next as u32, wanted));
                    next += 1;
                }
            }
            Point::Step(before) => shown.extend(waiting.drain(..).map(|(number, wanted)| {
                let find = |(value, bits)| Some((state.find(target, value, bits)?, bits));
                let places =
                    Option::and_then(wanted, |it: Vec<_>| it.into_iter().map(find).collect());
                Shown { block, before, number, places }
            })),
        });
    }
    let mut endings = slot_endings(&values, debug, &shown);
    endings.append(&mut shown);
    endings.sort_by_key(|it| (it.block, it.before));
    endings
}

/// For each debug instruction: the variables that it names, with how many of their low bits.
fn named_variables(source: &Source, debug: &[DebugInstruction]) -> Vec<Option<Vec<(VarId, u16)>>> {
    let vars = (0..source.function.vars.len()).map(VarId::new);
    let by_register: FxHashMap<_, _> = vars
        .filter_map(|var| Some((source.origin.virtual_register(var)? | VIRTUAL, var)))
        .collect();
    let named = |&[register, offset, size]: &[u32; 3]| {
        let var = *by_register.get(&register).filter(|_| offset == 0)?;
        let whole = source.target.classes[source.function.vars[var].class].width;
        Some((var, if size == 0 { whole } else { size as u16 }))
    };
    debug.iter().map(|it| it.registers.iter().map(named).collect()).collect()
}

/// By variable: whether it is named, or is copied to one that is.
fn followed(source: &Source, named: &[Option<Vec<(VarId, u16)>>]) -> Vec<bool> {
    let function = &source.function;
    let mut inputs = vec![Vec::new(); function.vars.len()];
    for inst in (0..function.insts.len()).map(InstId::new) {
        if let (OpKind::Copy, [Operand::Var { var: to, .. }, Operand::Var { var: from, .. }]) =
            (function.op(inst).kind, function.operands(inst))
        {
            inputs[to.index()].push(*from);
        }
    }
    let mut followed = vec![false; function.vars.len()];
    let mut pending: Vec<_> = named.iter().flatten().flatten().map(|(var, _)| *var).collect();
    while let Some(var) = pending.pop() {
        followed[var.index()] = true;
        pending.append(&mut inputs[var.index()]);
    }
    followed
}

/// Says that a variable is nowhere after each write to a slot in which it may still be shown.
fn slot_endings(values: &Values, debug: &[DebugInstruction], shown: &[Shown]) -> Vec<Shown> {
    let Values { function, allocation, .. } = *values;
    // The slot, the variable and the debug instruction.
    type InSlots = BTreeSet<(u32, u32, u32)>;
    let walk = |block: BlockId, in_slots: &mut InSlots, endings: &mut Vec<Shown>| {
        let mut here = shown[shown.partition_point(|it| it.block < block)..].iter().peekable();
        for step in allocation.step_ids(block) {
            while let Some(it) = here.next_if(|it| (it.block, it.before) == (block, step)) {
                let variable = debug[it.number as usize].variable;
                in_slots.retain(|(_, other, _)| *other != variable);
                for place in it.places.iter().flatten().filter(|_| variable != 0) {
                    if let (Location::Slot(offset), _) = *place {
                        in_slots.insert((offset, variable, it.number));
                    }
                }
            }
            let form = allocation.form(function, step);
            for (position, placed) in allocation.operands(step).iter().enumerate() {
                let is_def =
                    form.map_or(position == 0, |(_, op)| op.operands[position].role.is_def());
                if let (Location::Slot(offset), true) = (placed.location, is_def) {
                    let ended = in_slots.extract_if((offset, 0, 0)..(offset + 1, 0, 0), |_| true);
                    let before = StepId(step.0 + 1);
                    endings.extend(ended.map(|(.., number)| Shown {
                        block,
                        before,
                        number,
                        places: None,
                    }));
                }
            }
        }
    };
    let mut entries = vec![InSlots::new(); allocation.blocks.len()];
    let mut pending: BTreeSet<_> = allocation.block_ids().collect();
    while let Some(block) = pending.pop_first() {
        let mut exit = entries[block.index()].clone();
        walk(block, &mut exit, &mut Vec::new());
        for to in allocation.successors(block) {
            if !exit.is_subset(&entries[to.index()]) {
                entries[to.index()].extend(&exit);
                pending.insert(*to);
            }
        }
    }
    let mut endings = Vec::new();
    for (block, mut entry) in allocation.block_ids().zip(entries) {
        walk(block, &mut entry, &mut endings);
    }
    endings
}
