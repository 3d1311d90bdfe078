//! Removes stores, reloads and moves whose result nothing reads.

use super::Liveness;
use super::storage::{Access, Bits};
use crate::region::{AnalysisId, Context, Node, Outcome, RegionPass};
use regcert_spec::Action;

pub(super) const NAME: &str = "dead";

#[derive(Default)]
pub(super) struct Dead {
    access: Access,
    /// By unit: the number of the last scan in which it was live, if it still is.
    live: Vec<u32>,
    scan: u32,
}

impl RegionPass for Dead {
    fn name(&self) -> &'static str {
        NAME
    }

    fn needs(&self) -> Vec<AnalysisId> {
        vec![AnalysisId::of::<Liveness>()]
    }

    /// Nothing becomes live that was not.
    fn keeps(&self) -> Vec<AnalysisId> {
        self.needs()
    }

    fn run(&mut self, context: &mut Context) -> Outcome {
        let liveness = context.analysis::<Liveness>();
        self.live.resize(liveness.unit_count(), 0);
        for node in context.own_nodes() {
            if context.code.steps(node).iter().any(|step| matches!(step.action, Action::Move(_))) {
                self.sweep(context, &liveness, node);
            }
        }
        Outcome::Done
    }

    fn finalize(&mut self) {
        *self = Self::default();
    }
}

impl Dead {
    fn sweep(&mut self, context: &mut Context, liveness: &Liveness, node: Node) {
        let code = &*context.code;
        self.scan += 1;
        let (live, scan) = (&mut self.live, self.scan);
        for &unit in code.successors(node).flat_map(|next| liveness.live_in(code, next)) {
            live[unit as usize] = scan;
        }
        let access = &mut self.access;
        let mut dead = Vec::new();
        for (position, step) in code.steps(node).iter().enumerate().rev() {
            let Access { reads, writes, .. } = access.of_step(code, step);
            let is_live =
                |bits: &Bits| liveness.units(bits).any(|unit| live[unit as usize] == scan);
            if matches!(step.action, Action::Move(_)) && !writes.iter().any(is_live) {
                dead.push(position);
                continue;
            }
            let killed = writes.iter().flat_map(|bits| liveness.units_within(bits));
            killed.for_each(|unit| live[unit as usize] = 0);
            reads
                .iter()
                .flat_map(|bits| liveness.units(bits))
                .for_each(|unit| live[unit as usize] = scan);
        }
        if !dead.is_empty() {
            let mut positions = 0..;
            let is_kept = |_: &_| {
                let position = positions.next();
                dead.pop_if(|next| Some(*next) == position).is_none()
            };
            context.code.steps_mut(node).retain(is_kept);
        }
    }
}
