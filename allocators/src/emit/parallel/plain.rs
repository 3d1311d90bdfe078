//! The usual parallel move: a few transfers, each one move that clobbers nothing, and no cycle.

use super::{Mover, Surroundings, Transfer};
use crate::emit::code::Place;
use crate::machine::{Hop, Machine, Signature};
use regcert_spec::Span;

/// Ordering more transfers than this by trial would be slower than counting their readers.
const FEW: usize = 16;

/// A transfer, its move, and the signatures of its ends.
#[derive(Clone, Copy)]
pub(super) struct Plain {
    index: usize,
    hop: Hop,
    reads: Ends,
    writes: Ends,
}

/// The signature of registers, and above it that of slots.
type Ends = u128;

#[inline]
fn signature(machine: &Machine, place: Place) -> Ends {
    match place {
        Place::Reg(register) => machine.signature(register).into(),
        Place::Slot(slot, _) => Ends::from((1 as Signature).rotate_left(slot.0)) << Signature::BITS,
    }
}

/// The move that does `transfer` and clobbers nothing, if there is one.
#[inline]
pub(super) fn plain_hop(machine: &Machine, transfer: &Transfer) -> Option<Hop> {
    let Transfer { to, from, width, keep, .. } = *transfer;
    machine.hops(to.register(), from.register(), width, keep)[0]
        .filter(|&hop| transfer.is_aligned(machine, hop))
}

impl Mover {
    /// Emits the transfers if they are of the usual kind, and otherwise nothing.
    #[inline]
    pub(super) fn resolve_plainly(&mut self, around: &mut Surroundings) -> Option<()> {
        let machine = around.machine;
        self.plain.clear();
        let (mut read, mut written) = (0, 0);
        for (index, transfer) in self.transfers.iter().enumerate() {
            if transfer.is_idle(machine) {
                continue;
            }
            let [reads, writes] = [transfer.from, transfer.to].map(|end| signature(machine, end));
            if written & writes != 0 {
                return None;
            }
            (read, written) = (read | reads, written | writes);
            self.plain.push(Plain { index, hop: plain_hop(machine, transfer)?, reads, writes });
        }
        if read & written != 0 {
            order(&mut self.plain)?;
        }
        for &Plain { index, hop, .. } in &self.plain {
            let (Transfer { to, from, cause, .. }, step) =
                (self.transfers[index], around.code.steps.len());
            around.code.push_hop(machine, hop, to, from, cause);
            self.steps[index] = Some(Span::new(step, step + 1));
        }
        Some(())
    }
}

/// Puts each move before those that overwrite its source, unless they form a cycle.
fn order(mut waiting: &mut [Plain]) -> Option<()> {
    if waiting.len() > FEW {
        return None;
    }
    while waiting.len() > 1 {
        let is_ready = |own: &Plain| {
            waiting.iter().all(|other| other.reads & own.writes == 0 || other.index == own.index)
        };
        let ready = waiting.iter().position(is_ready)?;
        waiting.swap(0, ready);
        waiting = &mut waiting[1..];
    }
    Some(())
}
