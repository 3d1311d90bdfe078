//! Live ranges with holes, and last uses.
//!
//! Most values never leave their block, and their references alone give their ranges. The others
//! are propagated backwards 64 at a time, one to a bit, over only the blocks where one of them is
//! live. What is kept of that is the *toggles*: the block boundaries, in layout order, at which a
//! value is live on one side only. So there is never a table of blocks by values.

use super::{Access, Cfg, Pos, Program, Range, Ref, RefKind, ValueId, ones, reset};
use regcert_spec::{Role, Span};

/// One bit per value of a batch.
#[derive(Clone, Copy, Default)]
struct Masks {
    live_in: u64,
    live_out: u64,
    /// Values for which the block's own references decide `live_in`.
    referenced: u64,
}

/// A set of ranks that remembers which of its words are in use.
#[derive(Default)]
struct Ranks {
    words: Vec<u64>,
    low: usize,
    high: usize,
}

impl Ranks {
    fn reset(&mut self, ranks: usize) {
        reset(&mut self.words, ranks / 64 + 1, 0);
        self.take_bounds();
    }

    #[inline]
    fn insert(&mut self, rank: usize) {
        self.words[rank / 64] |= 1 << (rank % 64);
        self.low = self.low.min(rank / 64);
        self.high = self.high.max(rank / 64 + 1);
    }

    /// The words with ranks inserted since the last call.
    fn take_bounds(&mut self) -> std::ops::Range<usize> {
        std::mem::replace(&mut self.low, usize::MAX)..std::mem::take(&mut self.high)
    }
}

#[derive(Default)]
pub(super) struct Liveness {
    batch: Vec<ValueId>,
    /// By rank, and one more.
    masks: Vec<Masks>,
    queue: Ranks,
    touched: Ranks,
    /// By bit.
    toggles: Vec<Vec<Pos>>,
}

impl Liveness {
    pub fn run(&mut self, program: &mut Program) {
        let blocks = program.cfg.order.len();
        reset(&mut self.masks, blocks + 1, Masks::default());
        self.queue.reset(blocks + 1);
        self.touched.reset(blocks + 1);
        self.toggles.resize_with(64, Vec::new);
        program.ranges.clear();
        for value in (0..program.values.len()).map(ValueId::new) {
            let refs = program.refs(value);
            let (Some(first), Some(last)) = (refs.first(), refs.last()) else { continue };
            let rank = |reference: &Ref| program.insts[reference.pos.inst()].rank;
            if !first.reads() && rank(first) == rank(last) {
                build_ranges(program, value, &[]);
                continue;
            }
            self.add(program, value);
            if self.batch.len() == 64 {
                self.finish_batch(program);
            }
        }
        self.finish_batch(program);
    }

    fn add(&mut self, program: &Program, value: ValueId) {
        let bit = 1 << self.batch.len();
        self.batch.push(value);
        let mut block_end = Pos(0);
        for reference in program.refs(value) {
            if reference.pos >= block_end {
                let rank = program.insts[reference.pos.inst()].rank as usize;
                block_end = program.cfg.start_of_rank(rank + 1);
                self.masks[rank].referenced |= bit;
                self.touched.insert(rank);
                if reference.reads() {
                    self.masks[rank].live_in |= bit;
                    self.queue.insert(rank);
                }
            }
        }
    }

    fn finish_batch(&mut self, program: &mut Program) {
        if self.batch.is_empty() {
            return;
        }
        self.propagate(&program.cfg);
        self.collect_toggles(&program.cfg);
        for (value, toggles) in self.batch.drain(..).zip(&mut self.toggles) {
            build_ranges(program, value, toggles);
            toggles.clear();
        }
    }

    /// Sweeps the queue from its last block to its first, until it is empty.
    fn propagate(&mut self, cfg: &Cfg) {
        while self.queue.high > 0 {
            let std::ops::Range { start: mut low, end: mut word } = self.queue.take_bounds();
            while word > low {
                let Some(bit) = self.queue.words[word - 1].checked_ilog2() else {
                    word -= 1;
                    continue;
                };
                self.queue.words[word - 1] ^= 1 << bit;
                let rank = (word - 1) * 64 + bit as usize;
                let live = self.masks[rank].live_in;
                for incoming in cfg.predecessors_of_rank(rank) {
                    let above = incoming.rank as usize;
                    let masks = &mut self.masks[above];
                    let new = live & !masks.live_out;
                    if new == 0 {
                        continue;
                    }
                    masks.live_out |= new;
                    self.touched.insert(above);
                    if new & !masks.referenced == 0 {
                        continue;
                    }
                    masks.live_in |= new & !masks.referenced;
                    if above / 64 < word {
                        self.queue.words[above / 64] |= 1 << (above % 64);
                        low = low.min(above / 64);
                    } else {
                        self.queue.insert(above);
                    }
                }
            }
        }
    }

    /// Also empties the masks.
    fn collect_toggles(&mut self, cfg: &Cfg) {
        let mut toggle = |rank: usize, values: u64| {
            ones(values).for_each(|bit| self.toggles[bit].push(cfg.start_of_rank(rank)));
        };
        let (mut next, mut live) = (0, 0);
        for word in self.touched.take_bounds() {
            for bit in ones(std::mem::take(&mut self.touched.words[word])) {
                let rank = word * 64 + bit;
                if rank != next {
                    toggle(next, std::mem::take(&mut live));
                }
                let masks = std::mem::take(&mut self.masks[rank]);
                toggle(rank, live ^ masks.live_in);
                (next, live) = (rank + 1, masks.live_out);
            }
        }
        toggle(next, live);
    }
}

/// Builds the ranges of one value from its last point to its first.
struct Backwards<'a> {
    ranges: &'a mut Vec<Range>,
    /// The earliest range so far. It is not in `ranges` yet, since the next may join it.
    later: Option<Range>,
    /// Where the range ends in which the walk is, or [`DEAD`].
    end: Pos,
    toggles: &'a [Pos],
}

const DEAD: Pos = Pos(0);

impl Backwards<'_> {
    #[inline(always)]
    fn close(&mut self, start: Pos) {
        let end = std::mem::replace(&mut self.end, DEAD);
        match self.later {
            _ if end == DEAD => {}
            Some(later) if later.start <= end => {
                self.later = Some(Range::new(start, later.end.max(end)));
            }
            Some(later) => {
                self.ranges.push(later);
                self.later = Some(Range::new(start, end));
            }
            None => self.later = Some(Range::new(start, end)),
        }
    }

    #[inline(always)]
    fn extend(&mut self, end: Pos) {
        self.end = self.end.max(end);
    }

    /// Applies the toggles from `pos` on.
    #[inline(always)]
    fn cross_boundaries(&mut self, pos: Pos) {
        while let [earlier @ .., toggle] = self.toggles
            && *toggle >= pos
        {
            self.toggles = earlier;
            if self.end == DEAD { self.extend(*toggle) } else { self.close(*toggle) }
        }
    }

    #[inline(always)]
    fn pass(&mut self, refs: &[Ref], accesses: &mut [Access], live_params: &mut [bool]) {
        // Of the instruction at hand: whether the value is live after it, and written by it.
        let (mut inst, mut lives_on, mut is_written, mut is_tied) =
            (usize::MAX, false, false, false);
        for reference in refs.iter().rev() {
            if reference.pos.inst() != inst {
                inst = reference.pos.inst();
                self.cross_boundaries(Pos::gap(inst + 1));
                (lives_on, is_written, is_tied) = (self.end != DEAD, false, false);
            }
            match reference.kind {
                RefKind::Use if lives_on && !is_written => {}
                RefKind::Argument => {
                    lives_on = true;
                    self.extend(Pos::gap(inst + 1));
                }
                RefKind::Parameter => {
                    live_params[reference.index as usize] = self.end != DEAD;
                    self.close(reference.pos);
                }
                RefKind::Use => {
                    let access = &mut accesses[reference.index as usize];
                    access.last = true;
                    // A two-address instruction leaves no hole between its use and its def.
                    self.extend(if is_tied { Pos::def(inst) } else { Pos::clobber(inst) });
                    self.extend(if access.role == Role::Use { DEAD } else { Pos::gap(inst + 1) });
                }
                kind => {
                    let access = &mut accesses[reference.index as usize];
                    (access.last, is_written, is_tied) = (!lives_on, true, access.tied.is_some());
                    self.extend(Pos::gap(inst + 1));
                    if kind == RefKind::Def {
                        self.close(reference.pos);
                    }
                }
            }
        }
        self.cross_boundaries(Pos(0));
    }
}

#[inline(always)]
fn build_ranges(program: &mut Program, value: ValueId, toggles: &[Pos]) {
    let (first, value) = (program.ranges.len(), &mut program.values[value]);
    let mut walk = Backwards { ranges: &mut program.ranges, later: None, end: DEAD, toggles };
    walk.pass(&program.refs[value.refs.range()], &mut program.accesses, &mut program.live_params);
    if let Some(earliest) = walk.later {
        program.ranges.push(earliest);
    }
    if program.ranges.len() > first + 1 {
        program.ranges[first..].reverse();
    }
    value.ranges = Span::new(first, program.ranges.len());
}
