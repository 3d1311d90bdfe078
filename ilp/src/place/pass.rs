//! The region pass that places windows around costly instructions.

use super::instruction::{Instruction, Kind};
use super::program::Program;
use super::values::Numbering;
use super::window::{self, Focus, Window};
use super::{Objective, Setting};
use crate::deadline::Deadline;
use regcert_allocators::region::{Code, Context, Node, Outcome, RegionPass, RegionTree};
use regcert_spec::{Location, OpKind};
use rustc_hash::FxHashSet;

/// A region with fewer instructions is left to its parent, where windows have more room.
const LEAST_REGION: usize = 400;
/// The registers and the instructions of a window at first. All make programs of about one size.
const SHAPES: [(usize, usize); 6] = [(3, 40), (5, 16), (2, 80), (4, 32), (8, 8), (3, 80)];
/// The nodes that the solver may search in one window.
const NODES: i32 = 20;
/// After so many windows in a row with no gain they grow, and after so many steps of that the region
/// is left.
const PATIENCE: usize = 24;
const GROWTHS: usize = 6;
/// How much more often spill code is tried if it is known not to be in the bound's solution.
const SUSPICION: f64 = 1000.0;

pub(super) struct Place {
    setting: Setting,
    excess_frame: u32,
    deadline: Deadline,
    dice: fastrand::Rng,
    /// The nodes whose regions have had their turn.
    finished: FxHashSet<Node>,
}

impl RegionPass for Place {
    fn name(&self) -> &'static str {
        "place"
    }

    fn run(&mut self, context: &mut Context) -> Outcome {
        if self.deadline.has_passed() {
            return Outcome::Done;
        }
        let size: usize = context.own_nodes().map(|node| context.code.steps(node).len()).sum();
        if size < LEAST_REGION && context.region != RegionTree::ROOT {
            return Outcome::Delete;
        }
        let region = &context.tree[context.region];
        let bounds = region.entry.into_iter().chain(region.exit).map(Node::Edge);
        let allowed: FxHashSet<_> = context.all_nodes().chain(bounds).collect();
        let own: FxHashSet<_> = context.own_nodes().collect();
        let mut deadline = None;
        while let Some(better) = self.improve(context.code, &own, &allowed, &mut deadline) {
            *context.code = better;
        }
        self.finished.extend(own);
        Outcome::Done
    }
}

impl Place {
    pub fn new(setting: Setting, excess_frame: u32, deadline: Deadline) -> Self {
        Self {
            setting,
            excess_frame,
            deadline,
            dice: fastrand::Rng::with_seed(0),
            finished: FxHashSet::default(),
        }
    }

    /// Tries windows around the `own` nodes until one gains. The first call gives the region its
    /// `deadline`, by its share of the cost that has not had its turn.
    fn improve<'a>(
        &mut self,
        code: &Code<'a>,
        own: &FxHashSet<Node>,
        allowed: &FxHashSet<Node>,
        deadline: &mut Option<Deadline>,
    ) -> Option<Code<'a>> {
        let setting = &self.setting;
        if deadline.unwrap_or(self.deadline).has_passed() {
            return None;
        }
        let cost = Some(setting.cost(code)).filter(|cost| !setting.is_done(cost))?;
        let program = Program::new(code, setting, &self.deadline)?;
        let mut foci = foci(
            &program,
            setting,
            setting.objective.of(&cost) - setting.floor as f64,
            self.excess_frame,
        );
        let node = |focus: &(Focus, f64)| program.sites[focus.0.0].node;
        let weight = |foci: &[(Focus, f64)]| foci.iter().map(|it| it.1).sum::<f64>();
        foci.retain(|focus| !self.finished.contains(&node(focus)));
        let waiting = weight(&foci);
        foci.retain(|focus| own.contains(&node(focus)));
        let share = Some(weight(&foci) / waiting).filter(|&share| share > 0.0)?;
        let deadline = *deadline.get_or_insert_with(|| self.deadline.share(share));

        if deadline.has_passed() {
            return None;
        }
        let everywhere = setting.pools.iter().flatten().copied().chain(program.storage.slots());
        let whole = Numbering::new(&program, setting, &Window::whole(&program, everywhere), None);
        let is_allowed = |site: usize| allowed.contains(&program.sites[site].node);
        let patience = PATIENCE.max(foci.len());
        for failures in (0..patience * GROWTHS).take_while(|_| !deadline.has_passed()) {
            let mut left = self.dice.f64() * weight(&foci);
            let is_drawn = |it: &(Focus, f64)| {
                left -= it.1;
                left <= 0.0
            };
            let drawn = foci.iter().position(is_drawn).unwrap_or(0);
            let focus @ (site, position) = foci[drawn].0;
            foci[drawn].1 /= 2.0;
            let Some(pool) =
                window::pool_of(&program, setting, &program.sites[site].instructions[position])
            else {
                continue;
            };
            let ((width, length), growth) = (self.dice.choice(SHAPES)?, failures / patience);
            let (width, length) = (width + growth, length + length * growth / 2);
            let window =
                Window::around(&program, focus, (pool, width, length), &is_allowed, &mut self.dice);
            let placed =
                setting.place(code, &program, &window, Some(&whole), NODES, &deadline.share(0.3));
            if let Some(better) = placed.ok()?.better {
                return Some(better);
            }
        }
        None
    }
}

/// The instructions that cost something, with their weights. What costs more than the `excess` over
/// the bound is the less likely to be one too many.
fn foci(program: &Program, setting: &Setting, excess: f64, excess_frame: u32) -> Vec<(Focus, f64)> {
    let prices = &setting.prices;
    let price = |site: usize, it: &Instruction| {
        let slots = (0..it.accesses.len()).filter(|&at| {
            it.accesses[at].parts.iter().any(|part| program.storage.is_slot(part.place))
        });
        let accesses: i64 =
            slots.map(|at| if it.is_def(at) { prices.store } else { prices.reload }).sum();
        match it.base().filter(|_| it.op.kind == OpKind::Pure) {
            Some(op)
                if program
                    .spare_runs
                    .get(&(site, it.segment, op))
                    .is_none_or(|&spare| spare < 0) =>
            {
                accesses + setting.recomputations[op.index()]
            }
            _ if accesses == 0
                && it.kind == Kind::Move
                && setting.objective == Objective::TotalCost =>
            {
                prices.register_move
            }
            _ => accesses,
        }
    };
    let mut foci = Vec::new();
    for (index, site) in program.sites.iter().enumerate() {
        for (position, instruction) in site.instructions.iter().enumerate() {
            let cost = (price(index, instruction) * site.frequency) as f64;
            let mut operands = instruction.step.operands.iter();
            let is_suspect =
                operands.any(|it| matches!(it.location, Location::Slot(at) if at < excess_frame));
            let weight =
                cost.min(excess * excess / cost) * if is_suspect { SUSPICION } else { 1.0 };
            foci.extend((cost > 0.0).then_some(((index, position), weight)));
        }
    }
    foci
}
