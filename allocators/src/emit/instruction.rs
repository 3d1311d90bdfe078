//! Emits an op. Mostly the plan says where its operands go; if not, the solver is asked.

use super::Emitter;
use super::state::Stored;
use crate::analysis::{Pos, Site};
use crate::machine::ClobberId;
use crate::{AllocError, Context, Counter};
use regcert_spec::{Action, Location, Placed, RegId, Span, Step};

impl Emitter {
    #[inline]
    pub(super) fn instruction(
        &mut self,
        cx: &Context,
        inst: usize,
        is_terminator: bool,
    ) -> Result<(), AllocError> {
        let instr = &cx.program.insts[inst];
        let has_hard_edge = is_terminator
            && cx.program.has_hard_edges
            && cx.function.edge_ids(instr.block).any(|edge| {
                cx.program.cfg.site(edge) == Site::Rigid
                    || cx.program.edge_clobbers[edge.index()] != ClobberId::NONE
            });
        let (action, first) = (Action::Op(instr.op), self.code.operands.len());
        if !has_hard_edge && self.place_directly(cx, inst).is_some() {
            let operands = Span::new(first, self.code.operands.len());
            self.flush(cx, inst)?;
            self.code.steps.push(Step { action, operands });
        } else {
            self.code.operands.truncate(first);
            self.place_by_solver(cx, inst, has_hard_edge)?;
            let folded = self.operands.places.iter().filter(|place| place.register().is_none());
            self.code.statistics[Counter::FoldedAccesses] += folded.count() as u64;
            self.code.push(action, self.operands.placed.iter().copied());
        }
        let after = if is_terminator { Stored::NOWHERE } else { self.code.steps.len() as u32 };
        self.commit(cx, inst, |register| Stored::No { after, register });
        Ok(())
    }

    /// An undefined value gets a place, and needs no store.
    pub(super) fn undefine(&mut self, cx: &Context, inst: usize) -> Result<(), AllocError> {
        self.place_by_solver(cx, inst, false)?;
        let accesses = cx.program.accesses(inst).iter();
        let named = accesses.filter_map(|access| {
            access.physical().filter(|&name| cx.machine.register_width(name) == access.width)
        });
        let results = self.operands.results.iter().filter_map(|result| result.1);
        for register in named.chain(results) {
            self.code.push(Action::Forget, [Placed::from(Location::Reg(register))]);
        }
        self.commit(cx, inst, |_| Stored::Yes);
        Ok(())
    }

    /// Brings the state past `inst`: last uses leave their registers, and results take theirs.
    #[inline]
    pub(super) fn commit(&mut self, cx: &Context, inst: usize, stored: impl Fn(RegId) -> Stored) {
        for access in cx.program.accesses(inst) {
            if access.consumes() {
                self.state.release(cx.machine, access.value);
            }
        }
        for &(value, register) in &self.operands.results {
            if let Some(register) = register {
                self.state.arrive(cx.machine, value, register, stored(register));
            }
            if self.state.wanted(value, Pos::def(inst)) != register {
                self.strays.push(value);
            }
        }
    }
}
