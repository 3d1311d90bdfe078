//! Checks that each value is read in the format in which it was written.
//!
//! In the model a move only copies bits. That is true of a spill that converts, such as x87's, only
//! together with its own reload; of a scalable vector's, only as far as a vector is sure to reach;
//! and of a wide load into one of RISC-V's float registers, only if it is read as wide. Any other
//! read that such a write can reach is outside the model.

use crate::lower::frame::Frame;
use crate::target::{Format, Machine};
use crate::wire::{Fault, Result};
use regcert_spec::{Action, Allocation, BlockId, CellId, Function, Location, StepId};
use rustc_hash::FxHashSet;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Slot(usize),
    /// A cell of the bank that boxes its narrow values.
    Cell(CellId),
}

#[derive(Clone, Copy)]
struct Access {
    holder: Holder,
    block: BlockId,
    is_write: bool,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
struct Kind {
    format: Format,
    /// For a write to a cell that is no move, 0: the source makes the same write.
    width: u16,
}

fn can_read(holder: Holder, read: Kind, written: Kind) -> bool {
    match (holder, read.format, written.format) {
        (Holder::Cell(_), ..) => read.width >= written.width,
        (_, Format::Plain, Format::Scalable { least, .. }) => read.width <= least,
        _ => read.format == written.format,
    }
}

pub(super) fn check(
    machine: &Machine,
    frame: &Frame,
    function: &Function,
    allocation: &Allocation,
) -> Result<()> {
    let is_special = |step: &regcert_spec::Step| matches!(step.action, Action::Move(rule) if machine.formats[rule.index()] != Format::Plain);
    let frame = allocation.steps.iter().any(is_special).then_some(frame);
    if frame.is_none() && machine.boxed.is_none() {
        return Ok(());
    }
    let mut all = Vec::new();
    for block in allocation.block_ids() {
        for step in allocation.step_ids(block) {
            let start = all.len();
            all.extend(accesses(machine, frame, function, allocation, block, step));
            all[start..].sort_by_key(|access: &Access| access.is_write);
        }
    }
    all.sort_by_key(|access| access.holder);
    match all.chunk_by(|a, b| a.holder == b.holder).find(|own| is_misread(allocation, own)) {
        None => Ok(()),
        Some(own) => Err(Fault::Outside(format!(
            "{} may be read in another format than it was written in",
            match own[0].holder {
                Holder::Slot(_) => "a spill slot".into(),
                Holder::Cell(cell) => format!("`${}`", machine.target.cells[cell].name),
            }
        ))),
    }
}

/// Those of one step. Without a `frame`, slots are left out.
fn accesses<'a>(
    machine: &'a Machine,
    frame: Option<&'a Frame>,
    function: &'a Function,
    allocation: &'a Allocation,
    block: BlockId,
    step: StepId,
) -> impl Iterator<Item = Access> {
    let operands = allocation.operands(step).iter().enumerate();
    operands.filter(|(_, placed)| !placed.flags.undef).filter_map(move |(position, placed)| {
        let holder = match placed.location {
            Location::Slot(byte) => Holder::Slot(frame?.slot_at(byte)?),
            Location::Reg(id) if Some(machine.target.bank(id)) == machine.boxed => {
                Holder::Cell(machine.pieces(id)[0].cell)
            }
            _ => return None,
        };
        let (is_write, format, width) =
            match (allocation.steps[step].action, allocation.form(function, step)) {
                (Action::Move(rule), _) => {
                    (position == 0, machine.formats[rule.index()], machine.target.moves[rule].width)
                }
                (_, Some((_, op))) if !op.operands[position].role.is_def() => {
                    (false, Format::Plain, op.operands[position].width)
                }
                _ => (true, Format::Plain, 0),
            };
        Some(Access { holder, block, is_write, kind: Kind { format, width } })
    })
}

/// Whether a write among `own`, one holder's accesses in order, reaches a read that it does not suit.
fn is_misread(allocation: &Allocation, own: &[Access]) -> bool {
    let mut kinds = Vec::new();
    for write in own.iter().filter(|access| access.is_write) {
        kinds.extend((!kinds.contains(&write.kind)).then_some(write.kind));
    }
    kinds.into_iter().any(|written| {
        let misreads =
            |access: &Access| !access.is_write && !can_read(access.holder, access.kind, written);
        if !own.iter().any(misreads) {
            return false;
        }
        // Each is a block, and the position in `own` from which to follow the write there.
        let mut pending: Vec<(BlockId, usize)> = (own.iter().zip(1..))
            .filter(|(access, _)| access.is_write && access.kind == written)
            .map(|(write, next)| (write.block, next))
            .collect();
        let mut entered = FxHashSet::default();
        while let Some((block, from)) = pending.pop() {
            let mut rest = own[from..].iter().take_while(|access| access.block == block);
            match rest.find(|access| access.is_write || misreads(access)) {
                Some(access) if access.is_write => {}
                Some(_) => return true,
                None => {
                    let new = allocation.successors(block).iter().filter(|&&to| entered.insert(to));
                    pending.extend(new.map(|&to| (to, own.partition_point(|it| it.block < to))));
                }
            }
        }
        false
    })
}
