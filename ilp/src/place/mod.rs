//! Improves an allocation by placing parts of it afresh, with registers and slots by name.
//!
//! 1. [`program`] finds which bits of each place the allocated code needs at each point.
//! 2. [`window`] picks some code and some places. All else stays as it is, so a window's boundary
//!    is fixed, and its optimum is an upper bound.
//! 3. [`values`] and [`lives`] strip the window of its moves, spill code and constants.
//! 4. [`model`] states the cheapest way to put them back, and [`emit`] writes it.
//!
//! A small function is one window for each bank. A larger one goes through [`pass`], region by
//! region.

mod emit;
mod instruction;
mod lives;
mod model;
mod pass;
mod program;
mod storage;
mod values;
mod window;

use crate::Objective;
use crate::deadline::Deadline;
use crate::prices::Prices;
use crate::solver::{self, Effort, Searched};
use crate::source::Source;
use model::Model;
use program::Program;
use regcert_allocators::region::{Code, PassManager};
use regcert_spec::{Allocation, BlockId, Cost, OpKind, Target};
use storage::Place;
use values::Numbering;
use window::Window;

/// A function with at most this many allocated instructions is placed as a whole.
const SMALL: usize = 64;
/// How often a window is solved again, with the cycles of moves that its solutions had.
const ROUNDS: usize = 12;

/// What stays the same while a function is improved.
#[derive(Clone)]
struct Setting {
    prices: Prices,
    objective: Objective,
    /// No allocation costs less.
    floor: i128,
    order: Vec<BlockId>,
    /// By bank: the cells that allocators may choose.
    pools: Vec<Vec<Place>>,
    /// By op.
    recomputations: Vec<i64>,
}

/// How a window's objective weighs what is no spill code.
struct Tariff {
    /// Of a move's price. Under the objective of spill cost, moves only break ties.
    move_share: f64,
    /// The price of a callee-saved register.
    save: i64,
    /// A smaller gain is of no interest.
    least_gain: i128,
}

/// What came of placing a window.
#[derive(Default)]
struct Placed<'a> {
    better: Option<Code<'a>>,
    /// Whether the solver has shown that the window has nothing cheaper.
    is_settled: bool,
}

/// Lowers the cost of a correct `allocation` towards `floor`. Also says whether no other placing of
/// the same instructions costs less. Spill code for slots below `excess_frame` is tried first.
pub(crate) fn improve(
    source: &Source,
    (allocation, excess_frame): (&Allocation, u32),
    (objective, floor): (Objective, i128),
    deadline: &Deadline,
) -> Result<(Allocation, bool), String> {
    let (target, function) = (source.target, source.function);
    if function.insts.iter().any(|inst| function.ops[inst.op].kind == OpKind::ReturnsTwice) {
        return Ok((allocation.clone(), false));
    }
    let setting = Setting::new(source, objective, floor);
    let mut code = Code::new(target, function, allocation);
    let is_settled =
        allocation.steps.len() <= SMALL && setting.place_whole(&mut code, &deadline.share(0.7))?;
    if !is_settled {
        let (mut manager, mut allocation) = (PassManager::default(), code.allocation());
        manager.add(Box::new(pass::Place::new(setting, excess_frame, *deadline)));
        manager.run(target, function, &mut allocation, None).map_err(|error| error.to_string())?;
        code = Code::new(target, function, &allocation);
    }
    storage::compact(&mut code);
    Ok((code.allocation(), is_settled))
}

impl Setting {
    fn new(source: &Source, objective: Objective, floor: i128) -> Self {
        let Source { target, function, values, prices, .. } = source;
        let mut is_offered = vec![false; target.cells.len()];
        for &register in target.allocatable() {
            target.registers[register]
                .pieces
                .iter()
                .for_each(|it| is_offered[it.cell.index()] = true);
        }
        let pool = |bank| {
            let cells = values.pools.cells(bank as u8).iter().map(|cell| cell.index());
            cells.filter(|&cell| is_offered[cell]).collect()
        };
        Self {
            prices: prices.clone(),
            objective,
            floor,
            order: values.order.clone(),
            pools: (0..target.banks.len().max(1)).map(pool).collect(),
            recomputations: function.ops.iter().map(|op| prices.recomputation(op)).collect(),
        }
    }

    fn is_pooled(&self, place: Place) -> bool {
        self.pools.iter().any(|pool| pool.contains(&place))
    }

    /// How many callee-saved registers have a part in `cell`.
    fn saves(&self, target: &Target, cell: Place) -> i64 {
        let pieces = target.callee_saved.iter().flat_map(|&saved| &target.registers[saved].pieces);
        pieces.filter(|piece| piece.cell.index() == cell).count() as i64
    }

    fn cost(&self, code: &Code) -> Cost {
        self.prices.cost(code.target, code.function, &code.allocation())
    }

    fn is_done(&self, cost: &Cost) -> bool {
        self.objective.meets(cost, self.floor)
    }

    /// Places each bank with all of its slots. True if that settles the function.
    fn place_whole(&self, code: &mut Code, deadline: &Deadline) -> Result<bool, String> {
        let mut is_settled = true;
        for pool in &self.pools {
            let Some(program) = Program::new(code, self, deadline) else { return Ok(false) };
            let is_own = |it: &&instruction::Instruction| {
                window::pool_of(&program, self, it) == Some(pool)
                    || it.places().any(|at| pool.contains(&at))
            };
            let all = program.sites.iter().flat_map(|site| &site.instructions);
            let slots = all
                .filter(is_own)
                .flat_map(|it| it.places())
                .filter(|&it| program.storage.is_slot(it));
            let places: std::collections::BTreeSet<_> = slots.chain(pool.iter().copied()).collect();
            let window = Window::whole(&program, places.iter().copied());
            let placed = self.place(code, &program, &window, None, i32::MAX, deadline)?;
            is_settled &= placed.is_settled && window.places == places;
            *code = placed.better.unwrap_or_else(|| code.clone());
        }
        Ok(is_settled)
    }

    fn tariff(&self, program: &Program, window: &Window) -> Tariff {
        let prices = &self.prices;
        if self.objective == Objective::TotalCost {
            let save = prices.block(BlockId(0)) * (prices.store + prices.reload);
            return Tariff { move_share: 1.0, save, least_gain: 1 };
        }
        let sites =
            window.stretches.keys().map(|&site| &program.sites[site]).filter(|it| it.has_room);
        let frequencies = sites.map(|site| site.frequency).filter(|&frequency| frequency > 0);
        let (coldest, hottest) =
            (frequencies.clone().min().unwrap_or(1), frequencies.max().unwrap_or(1));
        let cheapest = coldest * prices.cheapest();
        let dearest_move = (hottest * prices.register_move).max(1);
        let move_share = (cheapest as f64 / dearest_move as f64 / 128.0).min(1.0);
        Tariff { move_share, save: 0, least_gain: i128::from(cheapest / 2).max(1) }
    }

    /// Looks for cheaper code for `window`, in so many `nodes` of the solver's search.
    fn place<'a>(
        &self,
        code: &Code<'a>,
        program: &Program,
        window: &Window,
        whole: Option<&Numbering>,
        nodes: i32,
        deadline: &Deadline,
    ) -> Result<Placed<'a>, String> {
        if window.places.first().is_none_or(|&first| program.storage.is_slot(first)) {
            return Ok(Placed { better: None, is_settled: true });
        }
        let (numbering, tariff) =
            (Numbering::new(program, self, window, whole), self.tariff(program, window));
        let mut model = Model::new((program, self), window, &numbering, &tariff);
        let (mut placed, mut cutoff, mut best) = (Placed::default(), model.old_cost, None);
        for _ in 0..ROUNDS {
            let gain = tariff.least_gain.max(cutoff >> 20);
            let effort = Effort {
                cutoff: cutoff - gain + 1,
                start: None,
                tolerance: gain,
                nodes,
                presolves: false,
            };
            if cutoff < gain {
                placed.is_settled = true;
                break;
            }
            let Searched { solution, is_complete, .. } =
                solver::improve(&model.problem, effort, deadline)?;
            placed.is_settled = is_complete;
            let Some(solution) = solution else { break };
            let mut changed = code.clone();
            let Some(cycles) = emit::write(&mut changed, program, window, &model, &solution) else {
                placed.is_settled = false;
                break;
            };
            let (old, new) = (*best.get_or_insert_with(|| self.cost(code)), self.cost(&changed));
            let gained = self.objective.of(&old) - self.objective.of(&new);
            if self.objective.rank(&new) < self.objective.rank(&old) {
                (placed.better, best) = (Some(changed), Some(new));
                cutoff -= gained as i128;
            }
            if self.objective == Objective::SpillCost
                || cutoff - model.problem.objective(&solution) < gain
            {
                break;
            }
            placed.is_settled = false;
            if cycles.is_empty() {
                break;
            }
            cycles.iter().for_each(|(gap, cycle)| model.charge_cycle(*gap, cycle));
        }
        Ok(placed)
    }
}
