//! The registers that a block may rely on at its start.
//!
//! A landing pad, or a target of `asm goto`, is entered from the middle of its predecessor. Later
//! passes take its live-ins to leave from the end. So a register that the predecessor writes or
//! kills after that exit is not live into the block, whatever its list says: copy propagation would
//! delete the earlier write as unread.

use super::Lowering;
use crate::lower::code::{Code, Exit, Item, Segment};
use crate::lower::head::{Heads, Meaning};
use crate::target::Machine;
use crate::wire::RawBlock;
use regcert_spec::{BlockId, Function, Piece, RegId};
use rustc_hash::{FxHashMap, FxHashSet};

/// By block number: the bits that a predecessor ends the life of after it has left for the block.
pub(super) type LostBits = FxHashMap<u32, FxHashSet<Piece>>;

/// `blocks` has the segments of each block of `code`, in layout order.
pub(super) fn find_lost_bits(
    code: &Code,
    heads: &Heads,
    machine: &Machine,
    function: &Function,
    blocks: &[Vec<Segment>],
) -> LostBits {
    let mut lost = LostBits::default();
    let effects = function.edges.iter().filter_map(|edge| edge.effect.as_deref());
    let unwinder_defs: FxHashSet<RegId> =
        effects.flat_map(|effect| &effect.defs).copied().collect();
    let is_unwinder_def =
        |piece: &Piece| unwinder_defs.iter().any(|&def| machine.touches(def, &[*piece]));
    for (block, segments) in code.raw.blocks.iter().zip(blocks).filter(|_| code.raw.is_optimized) {
        for segment in segments.iter().rev().skip(1).filter(|segment| segment.exits.len() > 1) {
            let ended = list_ended_bits(code, heads, machine, &segment.terminator, block);
            for &exit in &segment.exits {
                let Exit::Successor(position) = exit else { continue };
                let successor = code.successor(block, position);
                let pieces =
                    ended.iter().filter(|piece| !(successor.is_pad && is_unwinder_def(piece)));
                lost.entry(successor.number).or_default().extend(pieces);
            }
        }
    }
    lost
}

/// The bits that `block` writes or kills after the instruction `exit`.
///
/// No pass deletes inline assembly, so its outputs are lost only where a copy kills them, which
/// lets copy propagation rename them. LLVM's fast allocator spills and reuses them.
fn list_ended_bits(
    code: &Code,
    heads: &Heads,
    machine: &Machine,
    exit: &Item,
    block: &RawBlock,
) -> Vec<Piece> {
    let is_output = |register: RegId| {
        let defs = exit.registers.iter().filter(|operand| operand.is_def && !operand.is_virtual);
        let mut outputs = defs.filter_map(|operand| machine.present(operand.number));
        heads.all[exit.head].is_inline_asm() && outputs.any(|it| machine.overlap(it, register))
    };
    let mut ended = Vec::new();
    for ordinal in exit.insts.end..block.insts.range().end {
        let head = &heads.all[code.heads[ordinal]];
        let is_copy = matches!(head.meaning, Meaning::Copy(_));
        for operand in code.raw.registers(ordinal).iter().filter(|operand| !operand.is_virtual) {
            let Some(register) = machine.destroyed(operand.number) else { continue };
            let is_ended = match is_output(register) {
                true => is_copy && !operand.is_def && operand.ends,
                false => operand.is_def || operand.ends,
            };
            ended.extend(machine.pieces(register).iter().filter(|_| is_ended));
        }
        ended.extend(head.mask.iter().flat_map(|mask| machine.clobbers(mask)));
    }
    ended
}

impl Lowering<'_> {
    /// Gives `id`, the first segment of `block`, its live-ins.
    pub(super) fn set_live_ins(&mut self, id: BlockId, block: &RawBlock) {
        let (raw, machine) = (self.code.raw, self.machine);
        let lost: Vec<Piece> =
            self.lost_bits.get(&block.number).into_iter().flatten().copied().collect();
        let is_kept = |&register: &RegId| !machine.touches(register, &lost);
        if raw.tracks_liveness {
            let listed = raw.live_ins(block).iter().filter_map(|&number| machine.present(number));
            let carriers = listed.filter(is_kept).flat_map(|live| &machine.carriers[live.index()]);
            self.allocation.set_live_ins(id, carriers.copied());
        } else if !lost.is_empty() {
            let all = (0..machine.target.registers.len()).map(RegId::new);
            self.allocation.set_live_ins(id, all.filter(is_kept));
        }
    }
}
