//! The order in which choices are tried: first for the least cost, then for any answer at all.

use super::claims::Mark;
use super::{Choice, Kind, Problem, Request, Solver};
use crate::analysis::{InstrKind, Pos, ValueId};
use crate::emit::Style;
use crate::emit::state::Stored;
use regcert_spec::RegId;

/// The choices that one search may try. The problem is NP-hard, and many operands in too few
/// registers would otherwise take factorial time to refuse.
const EFFORT: u32 = 300_000;

/// The rank, in the greedy pass, of a request that prefers a slot. Those that want registers come first.
const IN_SLOT: u32 = 5;

impl Problem<'_> {
    /// The only choice worth trying for `request`, if there is just one.
    #[inline]
    fn only_choice(&self, request: &Request) -> Option<Choice> {
        request.forced.or_else(|| match self.candidates(request) {
            ([], []) => Some(Choice::Slot),
            (&[register], []) if self.guide(request)?.fixed().is_some() => {
                Some(Choice::Whole(register))
            }
            _ => None,
        })
    }

    /// Whether a slot is the natural place for `request`: its value is there, or will be.
    fn prefers_slot(&self, request: &Request) -> bool {
        let Some(access) = self.guide(request).filter(|access| access.accepts_memory()) else {
            return false;
        };
        if request.value == ValueId::NONE || self.style == Style::Literal {
            return false;
        }
        let (state, value) = (self.state, &self.cx.program.values[request.value]);
        let spill = self.cx.machine.target.classes[value.class].spill;
        let align = Self::alignment(self.cx, self.inst, request.position);
        let is_spilled = || state.origin(request.value).is_none();
        access.offset == 0
            && spill.is_some_and(|spill| align <= spill.align)
            && (value.recipe.is_none() || self.backed[request.value.index()])
            && match (request.kind, access.tied) {
                (Kind::Use, _) => is_spilled() && state.register(request.value).is_none(),
                _ if state.wanted(request.value, Pos::def(self.inst)).is_some() => false,
                (_, Some(tied)) => {
                    self.accesses[usize::from(tied)].value == request.value && is_spilled()
                }
                (_, None) => !access.last,
            }
    }

    /// The registers for which nothing has to move, best first.
    fn favourites(&self, request: &Request) -> [Option<RegId>; 2] {
        let (state, value) = (self.state, request.value);
        if value == ValueId::NONE {
            return [None; 2];
        }
        if request.kind != Kind::Def {
            return [state.register(value), None];
        }
        let def = &self.accesses[request.position];
        let is_copy = self.cx.program.insts[self.inst].kind == InstrKind::Copy;
        let input = def.tied.map(usize::from).or(is_copy.then_some(1)).map(|at| &self.accesses[at]);
        let inherited = match input {
            _ if request.updates => state.register(value),
            Some(input) if input.has_value() && input.last => {
                state.register(input.value).and_then(|register| {
                    self.cx.machine.alias_in(self.cx.program.values[value].class, register)
                })
            }
            _ => None,
        };
        [state.wanted(value, Pos::def(self.inst)), inherited]
    }

    /// How much it hurts to take `register` from the values in it.
    #[inline]
    fn price(&self, request: &Request, register: RegId, is_read: bool) -> u32 {
        let state = self.state;
        let owners = self.cx.machine.units(register).iter().filter_map(|&unit| state.owner(unit));
        let price = |owner| match state.wanted(owner, Pos::def(self.inst)) {
            _ if state.dies(owner, self.inst) => u32::from(is_read && owner != request.value),
            None if state.stored(owner) == Stored::Yes => 2,
            None => 3,
            Some(_) => 4,
        };
        owners.map(price).max().unwrap_or(0)
    }
}

impl Solver {
    /// Serves each request in turn with its cheapest legal choice.
    pub(super) fn serve_greedily(&mut self, problem: &Problem) -> bool {
        for request in &mut self.requests {
            request.rank = match request.kind {
                _ if request.value == ValueId::NONE => IN_SLOT + 1,
                _ if problem.only_choice(request).is_some() => 0,
                _ if problem.prefers_slot(request) => IN_SLOT,
                Kind::Def if problem.spans(request) => 2,
                Kind::Def => 4,
                _ if problem.state.register(request.value).is_some() => 1,
                _ => 3,
            };
        }
        self.requests.sort_by_key(|request| request.rank);
        (0..self.requests.len()).all(|index| self.serve(problem, index))
    }

    fn serve(&mut self, problem: &Problem, index: usize) -> bool {
        let request = self.requests[index];
        if let Some(choice) = problem.only_choice(&request) {
            return self.claim(problem, index, choice);
        }
        let [first, second] = problem.favourites(&request);
        let mut easy = [first, second].into_iter().flatten();
        if easy.any(|register| self.claim(problem, index, Choice::Whole(register)))
            || self.share(problem, index)
            || request.rank == IN_SLOT && self.claim(problem, index, Choice::Slot)
        {
            return true;
        }
        let (whole, parts) = problem.candidates(&request);
        let is_read = request.kind != Kind::Def || problem.spans(&request);
        let mut best = (u32::MAX, None);
        for &register in whole {
            let (price, mark) = (problem.price(&request, register, is_read), self.claims.mark());
            if price < best.0 && self.claim(problem, index, Choice::Whole(register)) {
                if price == 0 {
                    return true;
                }
                self.claims.undo(mark);
                best = (price, Some(Choice::Whole(register)));
            }
        }
        let others = parts.iter().map(|&register| Choice::Part(register)).chain([Choice::Slot]);
        best.1.into_iter().chain(others).any(|choice| self.claim(problem, index, choice))
    }

    /// Serves a use with a register to which an earlier request brings the same value.
    fn share(&mut self, problem: &Problem, index: usize) -> bool {
        let request = self.requests[index];
        let brings = |other: &Request| match other.kind {
            Kind::Def => problem.accesses[other.position]
                .tied
                .map_or(other.value, |tied| problem.accesses[usize::from(tied)].value),
            _ => other.value,
        };
        // Requests for slots come last, and there may be thousands.
        let holders = self.requests[..index].partition_point(|other| other.rank < IN_SLOT);
        request.kind != Kind::Def
            && request.value != ValueId::NONE
            && (0..holders).any(|earlier| match self.requests[earlier] {
                other @ Request { choice: Choice::Whole(register), .. }
                    if brings(&other) == request.value =>
                {
                    self.claim(problem, index, Choice::Whole(register))
                }
                _ => false,
            })
    }

    /// Backtracks over all choices, for the most constrained requests first. The first search
    /// starts from where values are; the second packs them in allocation order.
    pub(super) fn search(&mut self, problem: &Problem) -> bool {
        for request in &mut self.requests {
            let (whole, parts) = problem.candidates(request);
            let has_slot = problem.guide(request).is_some_and(|guide| guide.accepts_memory());
            let choices =
                if problem.only_choice(request).is_some() { 0 } else { whole.len() + parts.len() };
            request.rank = u32::from(request.value == ValueId::NONE) << 31
                | u32::from(has_slot && choices > 0) << 30
                | (choices as u32) << 1
                | u32::from(!problem.spans(request));
        }
        self.requests.sort_by_key(|request| request.rank);
        [true, false].into_iter().any(|favour| {
            self.claims.undo(Mark::default());
            self.effort = 0;
            self.backtrack(problem, favour)
        })
    }

    /// The choice numbered `attempt` for the request at `index`. Some numbers have none.
    fn nth_choice(
        &self,
        problem: &Problem,
        index: usize,
        attempt: usize,
        favour: bool,
    ) -> Option<Option<Choice>> {
        let request = &self.requests[index];
        if let Some(choice) = problem.only_choice(request) {
            return (attempt == 0).then_some(Some(choice));
        }
        let (whole, parts) = problem.candidates(request);
        let favourites = problem
            .favourites(request)
            .map(|register| register.filter(|_| favour).map(Choice::Whole));
        let whole = whole.iter().map(|&register| Some(Choice::Whole(register)));
        let parts = parts.iter().map(|&register| Some(Choice::Part(register)));
        favourites.into_iter().chain(whole).chain(parts).chain([Some(Choice::Slot)]).nth(attempt)
    }

    fn backtrack(&mut self, problem: &Problem, favour: bool) -> bool {
        let mut served: Vec<(usize, Mark)> = Vec::new();
        let mut attempt = 0;
        while served.len() < self.requests.len() && self.effort < EFFORT {
            let (index, mark) = (served.len(), self.claims.mark());
            match self.nth_choice(problem, index, attempt, favour) {
                Some(Some(choice)) if self.claim(problem, index, choice) => {
                    served.push((std::mem::take(&mut attempt), mark));
                }
                Some(_) => attempt += 1,
                None => {
                    let Some((last, mark)) = served.pop() else { return false };
                    self.claims.undo(mark);
                    attempt = last + 1;
                }
            }
        }
        served.len() == self.requests.len()
    }
}
