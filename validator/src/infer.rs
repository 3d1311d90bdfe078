//! Finds invariants. Nothing trusts them, so this may share the kernel's summary.
//!
//! It starts from the claims that reads come down to and pulls each back over every incoming edge
//! until nothing new is asked, as liveness analysis does with variables. Each claim travels alone,
//! so the result is the weakest invariant that can work, exact for each path. A claim that cannot
//! be pulled back is dropped, which leaves the provers to find the gap, and the trail that it came
//! by is a path to a wrong read.

use regcert_kernel::{Application, Base, Claim, ClaimId, Invariants, Segment, Summary, Term};
use rustc_hash::FxHashMap;
use std::time::Instant;

/// Claims summed over all points, at four bytes each.
const CLAIM_ENTRIES: usize = 500_000_000;

/// Claims at one point that the same source bits can be recomputed from other values. A correct
/// allocation needs few, while a wrong one in a loop of pure ops could ask for ever more.
const RECIPES: u8 = 16;

/// Points and claims to visit between two reads of the clock.
const WORK_PER_DEADLINE_CHECK: usize = 1 << 14;

/// A claim at a point.
pub(crate) type Demand = (usize, ClaimId);

/// Why a point was asked for something.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    /// For one of its own reads.
    Read,
    /// For a successor's claim.
    Successor(Demand),
    /// For a claim that a second return needs.
    SecondReturn(Demand),
}

/// How each claim arose, and which points were asked for the impossible.
#[derive(Default)]
pub(crate) struct Trail {
    pub causes: FxHashMap<Demand, Cause>,
    pub dead_ends: Vec<(usize, Cause)>,
}

/// Why inference stopped early.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Exhausted {
    #[error("the time limit ran out while invariants were inferred")]
    Time,
    #[error("the invariants would need more than {CLAIM_ENTRIES} claims")]
    Size,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Unseen,
    /// It is on the path.
    Open,
    Done,
    /// An edge leads back to it, so a predecessor is visited before it is.
    Header,
}

/// Inference's memory, kept between functions.
#[derive(Default)]
pub(crate) struct Inference {
    /// By point; only the first `points` are in use.
    claims: Vec<Vec<ClaimId>>,
    points: usize,
    entries: usize,
    /// By point: how far the search for `order` has come with it.
    marks: Vec<Mark>,
    /// That search's path: each point, and how many of its edges have been taken.
    path: Vec<(u32, u32)>,
    /// The claims that the point being visited gains.
    gained: Vec<ClaimId>,
    /// Reachable points, successors first, each with its first entry in `pulled`.
    order: Vec<(usize, usize)>,
    /// For each successor of each point in `order`: how many of its claims have been pulled back.
    pulled: Vec<u32>,
    /// By claim: the last visit whose point is known to make it.
    made_in: Vec<u64>,
    visit: u64,
    needs: Vec<ClaimId>,
    /// How many claims about recomputation each point makes of each source term.
    recipes: FxHashMap<(usize, Term), u8>,
    trail: Option<Trail>,
}

impl Inference {
    /// The claims of each point, as last inferred.
    pub fn claims(&self) -> &[Vec<ClaimId>] {
        &self.claims[..self.points]
    }

    /// Forgets the last invariants.
    pub fn clear(&mut self) {
        self.points = 0;
    }

    /// Infers again, and says where each claim came from.
    pub fn trace(&mut self, summary: &mut Summary, deadline: Option<Instant>) -> Trail {
        self.trail = Some(Trail::default());
        // A partial trail may still lead to a wrong read.
        _ = self.infer(summary, deadline);
        let mut trail = self.trail.take().unwrap_or_default();
        let false_on_entry = self.claims[0].iter().filter(|&&claim| !summary.holds_on_entry(claim));
        let causes: Vec<_> = false_on_entry.map(|&claim| (0, trail.causes[&(0, claim)])).collect();
        trail.dead_ends.extend(causes);
        trail
    }

    pub fn infer(
        &mut self,
        summary: &mut Summary,
        deadline: Option<Instant>,
    ) -> Result<(), Exhausted> {
        self.reset(summary);
        let (mut first_pass, mut work) = (true, WORK_PER_DEADLINE_CHECK);
        loop {
            let mut is_settled = true;
            for position in 0..self.order.len() {
                let before = self.entries;
                self.visit(summary, position, first_pass);
                is_settled &=
                    self.entries == before || self.marks[self.order[position].0] != Mark::Header;
                if self.entries > CLAIM_ENTRIES {
                    return Err(Exhausted::Size);
                }
                work += 1 + self.claims[self.order[position].0].len();
                if work >= WORK_PER_DEADLINE_CHECK {
                    work = 0;
                    if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                        return Err(Exhausted::Time);
                    }
                }
            }
            first_pass = false;
            if is_settled {
                let before = self.entries;
                self.add_guards(summary);
                if self.entries == before {
                    return Ok(());
                }
            }
        }
    }

    fn reset(&mut self, summary: &Summary) {
        self.points = summary.points().len();
        self.claims.resize_with(self.points.max(self.claims.len()), Vec::new);
        self.claims[..self.points].iter_mut().for_each(Vec::clear);
        self.entries = 0;
        self.recipes = FxHashMap::default();
        self.order.clear();
        self.marks.clear();
        self.marks.resize(self.points, Mark::Unseen);
        self.path.push((0, 0));
        let mut edges = 0;
        while let Some((point, taken)) = self.path.last_mut() {
            let (point, successors) = (*point as usize, summary.successors(*point as usize));
            if let Some(&next) = successors.get(*taken as usize) {
                *taken += 1;
                let mark = &mut self.marks[next as usize];
                if *mark == Mark::Unseen {
                    *mark = Mark::Open;
                    self.path.push((next, 0));
                } else if *mark == Mark::Open {
                    *mark = Mark::Header;
                }
            } else {
                if self.marks[point] == Mark::Open {
                    self.marks[point] = Mark::Done;
                }
                self.order.push((point, edges));
                edges += successors.len();
                self.path.pop();
            }
        }
        self.pulled.clear();
        self.pulled.resize(edges, 0);
    }

    /// Pulls back the claims that the successors of one point have gained since its last visit.
    fn visit(&mut self, summary: &mut Summary, position: usize, first_pass: bool) {
        let (point, pulled) = self.order[position];
        let successors = summary.successors(point).len();
        let mut progress = summary.successors(point).iter().zip(&self.pulled[pulled..]);
        let is_behind =
            progress.any(|(&next, &done)| self.claims[next as usize].len() > done as usize);
        if !is_behind && !first_pass {
            return;
        }
        self.open(summary, point);
        if first_pass {
            summary.needs(point).iter().for_each(|&claim| self.add(point, claim, Cause::Read));
            self.note(summary.points()[point].reads_can_match, point, Cause::Read);
        }
        if is_behind {
            summary.run(point);
            for edge in 0..successors {
                let next = summary.successors(point)[edge] as usize;
                let asked = std::mem::take(&mut self.claims[next]);
                let done = std::mem::replace(&mut self.pulled[pulled + edge], asked.len() as u32);
                for &claim in &asked[done as usize..] {
                    if summary.is_untouched(claim) {
                        self.add(point, claim, Cause::Successor((next, claim)));
                    } else {
                        self.pull_back(summary, point, (next, claim));
                    }
                }
                self.claims[next] = asked;
            }
        }
        self.close(point);
    }

    #[inline(never)]
    fn pull_back(&mut self, summary: &mut Summary, point: usize, demand: Demand) {
        let (possible, cause) =
            (summary.pull_back(demand.1, &mut self.needs), Cause::Successor(demand));
        self.note(possible, point, cause);
        self.make_room(summary);
        while let Some(need) = self.needs.pop() {
            if self.may_ask(summary, point, need) {
                self.add(point, need, cause);
            }
        }
    }

    /// False for a new claim about recomputation that is one too many.
    #[inline]
    fn may_ask(&mut self, summary: &Summary, point: usize, id: ClaimId) -> bool {
        let Claim { source, allocated: Term(Base::Applied(number), _), .. } = summary.claim(id)
        else {
            return true;
        };
        if summary.application(number).inputs.is_empty() || self.made_in[id.index()] == self.visit {
            return true;
        }
        let count = self.recipes.entry((point, source)).or_default();
        *count = count.saturating_add(1);
        *count <= RECIPES
    }

    fn add_guards(&mut self, summary: &mut Summary) {
        for guards in summary.guards(self.claims()).chunk_by(|a, b| a.point == b.point) {
            let point = guards[0].point;
            self.open(summary, point);
            for guard in guards {
                let cause = Cause::SecondReturn((guard.returns_to, guard.protected));
                self.note(guard.needs.is_some(), point, cause);
                guard.needs.iter().flatten().for_each(|&need| self.add(point, need, cause));
            }
            self.close(point);
        }
    }

    /// Prepares for adding claims to `point`.
    fn open(&mut self, summary: &Summary, point: usize) {
        self.visit += 1;
        self.make_room(summary);
        self.claims[point].iter().for_each(|claim| self.made_in[claim.index()] = self.visit);
    }

    fn close(&mut self, point: usize) {
        self.entries += self.gained.len();
        self.claims[point].append(&mut self.gained);
    }

    #[inline]
    fn make_room(&mut self, summary: &Summary) {
        if self.made_in.len() < summary.claim_count() {
            self.made_in.resize(summary.claim_count(), 0);
        }
    }

    #[inline(always)]
    fn add(&mut self, point: usize, claim: ClaimId, cause: Cause) {
        if std::mem::replace(&mut self.made_in[claim.index()], self.visit) != self.visit {
            self.gained.push(claim);
            if let Some(trail) = &mut self.trail {
                trail.causes.insert((point, claim), cause);
            }
        }
    }

    #[inline]
    fn note(&mut self, possible: bool, point: usize, cause: Cause) {
        if !possible && let Some(trail) = &mut self.trail {
            trail.dead_ends.push((point, cause));
        }
    }

    /// The last invariants inferred, with only the claims and applications that they use.
    pub fn export(&self, summary: &Summary) -> Invariants {
        let mut exporter = Exporter {
            summary,
            invariants: Invariants::default(),
            applications: FxHashMap::default(),
        };
        let mut numbers: Vec<Option<u32>> = vec![None; summary.claim_count()];
        let mut number = |id: &ClaimId| {
            *numbers[id.index()].get_or_insert_with(|| exporter.claim(summary.claim(*id)))
        };
        let points =
            self.claims().iter().map(|claims| claims.iter().map(&mut number).collect()).collect();
        Invariants { points, ..exporter.invariants }
    }
}

struct Exporter<'a> {
    summary: &'a Summary,
    invariants: Invariants,
    /// From the summary's numbers to the exported ones.
    applications: FxHashMap<u32, u32>,
}

impl Exporter<'_> {
    fn claim(&mut self, claim: Claim) -> u32 {
        let claim = Claim {
            source: self.term(claim.source),
            allocated: self.term(claim.allocated),
            ..claim
        };
        self.invariants.claims.push(claim);
        self.invariants.claims.len() as u32 - 1
    }

    fn term(&mut self, term: Term) -> Term {
        let Base::Applied(number) = term.0 else { return term };
        if !self.applications.contains_key(&number) {
            let Application { op, result, inputs } = self.summary.application(number);
            let inputs = inputs.iter().map(|input| Segment(self.term(input.0), input.1)).collect();
            self.applications.insert(number, self.invariants.applications.len() as u32);
            self.invariants.applications.push(Application { op: *op, result: *result, inputs });
        }
        Term(Base::Applied(self.applications[&number]), term.1)
    }
}
