//! Keeps the live-ins of landing pads and `asm goto` targets intact to the end of LLVM's block.
//!
//! The model ends a block at a *side exit*: the call of an invoke, or an `asm goto`. LLVM's block
//! goes on, and its later passes assume that every successor is entered from the end. If the
//! *tail*, the code between the two points, wrote a live-in of the side exit, they could delete the
//! earlier def of that register.
//!
//! Such writes are nearly always moves and pure ops, which sink onto the tail's outgoing edges at
//! no cost. Where an effect is in the way, the register crosses the side exit in a slot instead.

use super::frame::find_spill_move;
use super::liveness::Code;
use crate::{Origin, Source};
use regcert_spec::{
    Action, Allocation, BlockId, CellId, Function, ListedBlock, ListedStep, Listing, Location,
    MoveId, RegId, StepId,
};
use std::collections::BTreeMap;

/// An edge that leaves LLVM's block before its end.
#[derive(Clone, Copy)]
pub(super) struct SideExit {
    /// The block whose terminator is the call or the `asm goto`.
    pub from: BlockId,
    /// The index of the edge among the successors of `from`.
    pub index: usize,
    pub to: BlockId,
    /// The block that ends where LLVM's block does.
    pub last: BlockId,
}

/// The side exits of `function`, ordered by `from`.
pub(super) fn find_side_exits(function: &Function, origin: &Origin) -> Vec<SideExit> {
    let (mut exits, mut last) = (Vec::new(), None::<BlockId>);
    for from in function.block_ids().rev() {
        match last.filter(|&last| origin.block(last) == origin.block(from)) {
            // The first edge continues the block.
            Some(last) => {
                exits.extend(function.edge_ids(from).enumerate().skip(1).map(|(index, edge)| {
                    SideExit { from, index, to: function.edges[edge].to, last }
                }))
            }
            None => last = Some(from),
        }
    }
    exits.reverse();
    exits
}

/// An allocation equivalent to that of `code` in which no tail writes a live-in of its side exits,
/// or `None` if that is already true.
pub(super) fn protect_live_ins(source: &Source, code: &Code) -> Result<Option<Allocation>, String> {
    if code.side_exits.is_empty() {
        return Ok(None);
    }
    let live_ins = code.compute_liveness().live_ins;
    let mut listing = None;
    // By successor and cell: how many bits must arrive in a slot.
    let mut spilled = BTreeMap::new();
    for exits in code.side_exits.chunk_by(|a, b| a.from == b.from) {
        let SideExit { from, last, .. } = exits[0];
        let tail = (from.0 + 1..=last.0).flat_map(|block| code.allocation.step_ids(BlockId(block)));
        let written: Vec<CellId> =
            tail.flat_map(|step| Footprint::of_step(code, step).get_written_cells()).collect();
        let mut overwritten = Vec::new();
        for exit in exits {
            let live = code.get_live_across(exit, &live_ins[exit.to.index()]);
            let cells = live.cells().filter(|cell| written.contains(cell));
            overwritten.extend(cells.map(|cell| (exit.to, cell)));
        }
        if overwritten.is_empty() {
            continue;
        }
        let listing = listing.get_or_insert_with(|| Listing::from(code.allocation));
        let cells: Vec<CellId> = overwritten.iter().map(|&(_, cell)| cell).collect();
        match select_sunk_steps(code, last, &cells).filter(|_| last.0 == from.0 + 1) {
            Some(is_sunk) => sink_steps(code.function, listing, last, &is_sunk),
            None => spilled.extend(
                overwritten.iter().map(|&(to, cell)| ((to, cell), live_ins[to.index()].bits(cell))),
            ),
        }
    }
    let Some(mut listing) = listing else { return Ok(None) };
    for ((block, cell), bit_count) in spilled {
        spill_live_in(source, &mut listing, block, cell, bit_count)?;
    }
    // The script has live-ins of its own.
    listing.blocks.iter_mut().for_each(|block| block.live_ins = None);
    Ok(Some(Allocation::from(&listing)))
}

#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Cell(CellId),
    /// Each offset is a stack object of its own.
    Slot(u32),
}

/// The storage that one or more steps access.
#[derive(Default)]
struct Footprint {
    uses: Vec<Storage>,
    defs: Vec<Storage>,
    clobbers: Vec<Storage>,
}

impl Footprint {
    fn of_step(code: &Code, step: StepId) -> Self {
        let clobbers = code.clobbers(step).iter().map(|piece| Storage::Cell(piece.cell)).collect();
        let mut footprint = Self { clobbers, ..Self::default() };
        for (position, placed) in code.allocation.operands(step).iter().enumerate() {
            let is_def = code.role(step, position).0.is_def();
            let list = if is_def { &mut footprint.defs } else { &mut footprint.uses };
            match placed.location {
                Location::Reg(register) => {
                    let pieces = &code.target.registers[register].pieces;
                    list.extend(pieces.iter().map(|piece| Storage::Cell(piece.cell)));
                }
                Location::Slot(offset) => list.push(Storage::Slot(offset)),
                Location::Missing => {}
            }
        }
        footprint
    }

    fn get_written_cells(&self) -> Vec<CellId> {
        let written = self.defs.iter().chain(&self.clobbers);
        written
            .filter_map(|&it| if let Storage::Cell(cell) = it { Some(cell) } else { None })
            .collect()
    }

    /// Whether the order of the two matters. That of two clobbers does not.
    fn conflicts_with(&self, other: &Self) -> bool {
        let disturbs = |writer: &Self, accessor: &Self| {
            let mut accessed = accessor.uses.iter().chain(&accessor.defs);
            accessed
                .any(|storage| writer.defs.contains(storage) || writer.clobbers.contains(storage))
        };
        disturbs(self, other) || disturbs(other, self)
    }

    fn add(&mut self, other: Self) {
        self.uses.extend(other.uses);
        self.defs.extend(other.defs);
        self.clobbers.extend(other.clobbers);
    }
}

/// By step of `block`: whether it writes one of `cells`, or must stay behind a step that does.
/// `None` if those steps cannot all move onto the edges of `block`.
fn select_sunk_steps(code: &Code, block: BlockId, cells: &[CellId]) -> Option<Vec<bool>> {
    let Code { function, allocation, .. } = *code;
    if function.edge_ids(block).any(|edge| !function.edges[edge].splittable) {
        return None;
    }
    let mut sunk = Footprint::default();
    let select_step = |step| {
        let footprint = Footprint::of_step(code, step);
        let is_sunk = sunk.conflicts_with(&footprint)
            || footprint.get_written_cells().iter().any(|cell| cells.contains(cell));
        if is_sunk {
            sunk.add(footprint);
        }
        let is_effect = allocation.form(function, step).is_some_and(|(_, op)| op.kind.is_effect());
        (!(is_sunk && is_effect)).then_some(is_sunk)
    };
    allocation.step_ids(block).map(select_step).collect()
}

/// Moves the steps of `block` that `is_sunk` marks to the start of an edge block on each edge.
fn sink_steps(function: &Function, listing: &mut Listing, block: BlockId, is_sunk: &[bool]) {
    let mut marks = is_sunk.iter();
    let steps = &mut listing.blocks[block.index()].steps;
    let sunk: Vec<ListedStep> = steps.extract_if(.., |_| marks.next() == Some(&true)).collect();
    for index in 0..listing.blocks[block.index()].successors.len() {
        let mut successor = listing.blocks[block.index()].successors[index];
        if successor.index() < function.blocks.len() {
            listing.blocks.push(ListedBlock { successors: vec![successor], ..Default::default() });
            successor = BlockId::new(listing.blocks.len() - 1);
            listing.blocks[block.index()].successors[index] = successor;
        }
        listing.blocks[successor.index()].steps.splice(..0, sunk.iter().cloned());
    }
}

/// Passes the low `bit_count` bits of `cell` to `block` in a new slot: each predecessor stores
/// them, and `block` reloads them.
fn spill_live_in(
    source: &Source,
    listing: &mut Listing,
    block: BlockId,
    cell: CellId,
    bit_count: u16,
) -> Result<(), String> {
    let Source { target, function, .. } = source;
    let describe_failure = |cause: &str| {
        format!(
            "`{}` is live into `{}` and is overwritten later in the LLVM block that branches \
             there, and {cause}",
            target.cells[cell].name,
            function.block_name(block)
        )
    };
    let (register, [store, reload]) = find_spill_moves(source, cell, bit_count)
        .ok_or_else(|| describe_failure("it has no spill instruction"))?;
    let align = target.moves[store].align.max(target.moves[reload].align);
    let offset = listing.frame_size.next_multiple_of(align.into());
    listing.frame_size = offset + u32::from(target.moves[store].width.div_ceil(8));
    let (in_register, in_slot) = (Location::Reg(register), Location::Slot(offset));

    let defines_cell = |listing: &Listing, step: &ListedStep| {
        let specs = listing.form(function, step).map_or(&[][..], |op| &op.operands);
        specs.iter().zip(&step.operands).any(|(spec, placed)| {
            matches!(placed.location, Location::Reg(def) if spec.role.is_def()
                && target.registers[def].pieces.iter().any(|piece| piece.cell == cell))
        })
    };
    for index in 0..listing.blocks.len() {
        let ListedBlock { steps, successors, .. } = &listing.blocks[index];
        if successors.contains(&block) {
            // An edge block has no terminator.
            let end = steps.len() - usize::from(index < function.blocks.len());
            if steps[end..].iter().any(|terminator| defines_cell(listing, terminator)) {
                return Err(describe_failure("it cannot be spilled before the branch defines it"));
            }
            let step = ListedStep::new(Action::Move(store), [in_slot, in_register]);
            listing.blocks[index].steps.insert(end, step);
        }
    }
    let step = ListedStep::new(Action::Move(reload), [in_register, in_slot]);
    listing.blocks[block.index()].steps.insert(0, step);
    Ok(())
}

/// The narrowest register that covers the low `bit_count` bits of `cell` and can be spilled, with
/// its store and its reload.
fn find_spill_moves(source: &Source, cell: CellId, bit_count: u16) -> Option<(RegId, [MoveId; 2])> {
    let registers = source.target.registers.iter().enumerate();
    let covering = registers.filter_map(|(index, register)| match register.pieces[..] {
        [piece] if piece.cell == cell && piece.offset == 0 && piece.width >= bit_count => {
            Some((piece.width, RegId::new(index)))
        }
        _ => None,
    });
    let spillable = covering.filter_map(|(width, register)| {
        let find_move = |is_reload| find_spill_move(source, register, width, is_reload);
        Some((width, register, [find_move(false)?, find_move(true)?]))
    });
    spillable.min_by_key(|&(width, ..)| width).map(|(_, register, moves)| (register, moves))
}
