//! What each point of a legal allocation does, found once and then asked about many times.

use crate::Failure;
use crate::bits::{Bits, Run};
use crate::execute::Executor;
use crate::invariants::{
    APPLICATION_SIZE, Application, Base, Claim, ClaimId, Invariants, Segment, Term,
};
use crate::layout::{Layout, Side};
use crate::matching::Matcher;
use crate::state::State;
use crate::table::Triple;
use regcert_spec::{
    Allocation, BlockId, CellKind, EdgeId, Function, OpKind, Span, Target, legality, limits,
};
use std::ops::Range;

/// A straight piece of both programs: a block, or an edge out of it.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// The block.
    pub block: BlockId,
    /// The edge, if the point is one.
    pub edge: Option<EdgeId>,
    /// False if it has a read that is wrong whatever holds at its start.
    pub reads_can_match: bool,
    /// Whether it ends with a returns-twice call, which returns to its first successor.
    pub returns_twice: bool,
    lists_live_ins: bool,
    successors: Span,
    needs: Span,
    pub(crate) changes: Span,
    pub(crate) effects: Span,
}

/// The points of one allocation. Inference may use it too: nothing outside this crate can change
/// what it says. It keeps its memory from one function to the next.
#[derive(Default)]
pub struct Summary {
    points: Vec<Point>,
    successors: Vec<u32>,
    needs: Vec<ClaimId>,
    /// In a function with a returns-twice call: the length of the log before each effect's writes.
    pub(crate) effects: Vec<u32>,
    /// Runs of general cells of the allocation.
    general: Vec<Range<usize>>,
    pub(crate) layout: Layout,
    pub(crate) state: State,
    pub(crate) matcher: Matcher,
    /// The points to build, kept for its memory.
    queue: Vec<(BlockId, Option<EdgeId>)>,
}

impl Summary {
    /// Checks that the allocation is well-formed and legal, and summarises it.
    pub fn build(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
    ) -> Result<(), Failure> {
        self.points.clear();
        function.check(target)?;
        allocation.check(target, function)?;
        legality::check(target, function, allocation)?;
        self.reset(target, function, allocation);
        let Self { points, successors, needs, effects, general, layout, state, matcher, queue } =
            self;
        let mut run = Executor {
            target,
            function,
            allocation,
            layout,
            state: std::mem::take(state),
            matcher,
            needs,
            effects,
            has_second_returns: function.ops.iter().any(|op| op.kind == OpKind::ReturnsTwice),
            reads_can_match: true,
            source_has_registers: function.names_registers(),
            has_ending_flags: allocation.operands.iter().any(|it| it.flags.killed | it.flags.dead),
            results: 0,
            inputs: Vec::new(),
        };
        queue.clear();
        queue.extend(function.block_ids().map(|block| (block, None)));
        while let Some(&(block, edge)) = queue.get(points.len()) {
            let lists_live_ins = edge.is_none() && allocation.live_ins(block).is_some();
            let returns_twice = edge.is_none()
                && function.op(function.terminator(block)).kind == OpKind::ReturnsTwice;
            let starts =
                (successors.len(), run.needs.len(), run.state.log.len(), run.effects.len());
            run.state.start(if lists_live_ins { general } else { &[] });
            run.matcher.start();
            if edge.is_none() {
                run.block(block);
            }
            // Rule E6: the source has passed a plain jump by the time that code before it runs.
            if run.has_second_returns && edge.is_none() && function.ends_with_jump(block) {
                run.effects.pop();
            }
            let mut edges = function.edge_ids(block);
            if let Some(only) = edge
                .or_else(|| if edges.len() == 1 && !returns_twice { edges.next() } else { None })
            {
                run.edge(block, only);
                successors.push(function.edges[only].to.0);
            } else {
                for id in edges {
                    let edge = &function.edges[id];
                    let is_empty = edge.effect.is_none()
                        && edge.args.is_empty()
                        && allocation.edge_block(function, block, id).is_none();
                    successors.push(if is_empty { edge.to.0 } else { queue.len() as u32 });
                    queue.extend((!is_empty).then_some((block, Some(id))));
                }
            }
            points.push(Point {
                block,
                edge,
                reads_can_match: std::mem::replace(&mut run.reads_can_match, true),
                returns_twice,
                lists_live_ins,
                successors: Span::new(starts.0, successors.len()),
                needs: Span::new(starts.1, run.needs.len()),
                changes: Span::new(starts.2, run.state.log.len()),
                effects: Span::new(starts.3, run.effects.len()),
            });
        }
        *state = run.state;
        Ok(())
    }

    fn reset(&mut self, target: &Target, function: &Function, allocation: &Allocation) {
        self.successors.clear();
        self.needs.clear();
        self.effects.clear();
        self.matcher.claims.reset(allocation.operands.len());
        self.matcher.applications.clear();
        self.layout.reset(target, function, allocation.frame_size);
        self.state.reset(self.layout.cell_count());
        self.general.clear();
        for cell in
            (0..target.cells.len()).filter(|&cell| target.cells[cell].kind == CellKind::General)
        {
            match self.general.last_mut() {
                Some(run) if run.end == cell => run.end += 1,
                _ => self.general.push(cell..cell + 1),
            }
        }
    }

    /// All points; the first is the entry.
    #[inline]
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// The points that follow `point`: for a block, one per edge.
    #[inline]
    pub fn successors(&self, point: usize) -> &[u32] {
        &self.successors[self.points[point].successors.range()]
    }

    /// The claims that the reads of `point` come down to.
    #[inline]
    pub fn needs(&self, point: usize) -> &[ClaimId] {
        &self.needs[self.points[point].needs.range()]
    }

    /// How many claims have been numbered.
    #[inline]
    pub fn claim_count(&self) -> usize {
        self.matcher.claims.entries.len()
    }

    /// The claim with this number.
    #[inline]
    pub fn claim(&self, id: ClaimId) -> Claim {
        let Triple { source, allocated, width } = self.matcher.claims.entries[id.index()].0;
        Claim { source: source.term(), allocated: allocated.term(), width }
    }

    /// The application with this number.
    pub fn application(&self, number: u32) -> &Application {
        self.matcher.application(number)
    }

    /// `starts`, and every point that a path from one of them reaches.
    pub fn reachable_from(&self, starts: &[usize]) -> Vec<usize> {
        let mut is_found = vec![false; self.points.len()];
        let (mut found, mut followed) = (Vec::with_capacity(is_found.len()), 0);
        found
            .extend(starts.iter().filter(|&&start| !std::mem::replace(&mut is_found[start], true)));
        while let Some(&point) = found.get(followed) {
            for next in self.successors(point).iter().map(|&next| next as usize) {
                if !std::mem::replace(&mut is_found[next], true) {
                    found.push(next);
                }
            }
            followed += 1;
        }
        found
    }

    /// Rule E1: registers are alike, variables are undefined, and no bit has been made zero.
    pub fn holds_on_entry(&self, id: ClaimId) -> bool {
        let Claim { source: Term(base, offset), allocated, .. } = self.claim(id);
        match base {
            Base::Cell(cell) => self
                .layout
                .counterpart(cell)
                .is_none_or(|same| allocated == Term(Base::Cell(same), offset)),
            _ => matches!(base, Base::ZerosOf(_)),
        }
    }

    /// Puts the state at the start of `point`.
    #[inline]
    pub(crate) fn start(&mut self, point: usize) {
        self.state.start(if self.points[point].lists_live_ins { &self.general } else { &[] });
        self.matcher.start();
    }

    /// Puts the state at the end of `point`.
    #[inline]
    pub fn run(&mut self, point: usize) {
        self.start(point);
        self.state.replay(self.points[point].changes.range());
    }

    /// Whether the point last run is known to leave alone all that the claim mentions.
    #[inline]
    pub fn is_untouched(&self, id: ClaimId) -> bool {
        self.matcher.claims.cells[id.index()]
            .is_some_and(|[a, b]| !(self.state.is_changed(a) | self.state.is_changed(b)))
    }

    /// Appends to `needs` claims about the start of the point last run that, with those appended
    /// since it was run, make this claim hold at its end. False if there are none.
    pub fn pull_back(&mut self, id: ClaimId, needs: &mut Vec<ClaimId>) -> bool {
        let Triple { source, allocated, width } = self.matcher.claims.entries[id.index()].0;
        let source = self.matcher.evaluate(&mut self.state, source, width);
        let allocated = self.matcher.evaluate(&mut self.state, allocated, width);
        self.matcher.require(&self.state, source, allocated, width, needs)
    }

    /// Numbers the claims of outside invariants, unless one is outside the language of claims.
    pub fn adopt(&mut self, invariants: &Invariants) -> Option<Vec<Vec<ClaimId>>> {
        self.points.first()?;
        let mut applications = Vec::new();
        for Application { op, result, inputs } in &invariants.applications {
            let adopt = |input: &Segment| {
                Some(Run(self.adopt_term(*input, Side::Allocated, &applications)?, input.1))
            };
            let inputs: Vec<Run> = inputs.iter().map(adopt).collect::<Option<_>>()?;
            let base = self.matcher.apply(&self.state, *op, *result, &inputs).base();
            applications.push((self.matcher.size(base) <= APPLICATION_SIZE).then_some(base)?);
        }
        let mut claims = Vec::new();
        for &Claim { source, allocated, width } in &invariants.claims {
            let source = self.adopt_term(Segment(source, width), Side::Source, &applications)?;
            let allocated =
                self.adopt_term(Segment(allocated, width), Side::Allocated, &applications)?;
            let is_constant = matches!(source.base(), Base::Zero | Base::Applied(_))
                && self.matcher.size(source.base()) == 1;
            let in_language = matches!(source.base(), Base::Cell(_) | Base::ZerosOf(_))
                || is_constant && matches!(allocated.base(), Base::Cell(_));
            claims.push(
                in_language
                    .then(|| self.matcher.claims.number(Triple { source, allocated, width }))?,
            );
        }
        invariants
            .points
            .iter()
            .map(|point| point.iter().map(|&claim| claims.get(claim as usize).copied()).collect())
            .collect()
    }

    fn adopt_term(
        &self,
        Segment(Term(base, offset), width): Segment,
        side: Side,
        applications: &[Base],
    ) -> Option<Bits> {
        let base = match base {
            Base::Undefined | Base::Zero if offset == 0 => base,
            Base::Cell(cell) if self.layout.side(cell) == Some(side) => base,
            Base::ZerosOf(cell) if side == Side::Source && self.layout.side(cell) == Some(side) => {
                base
            }
            Base::Applied(number) => *applications.get(number as usize)?,
            _ => return None,
        };
        (width > 0 && offset.checked_add(width)? <= limits::WIDTH).then_some(Bits::of(base, offset))
    }
}
