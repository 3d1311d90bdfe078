//! Words "these allocated bits match those source bits" as obligations.
//!
//! Source bits are a `value` and a `mask`, both ones where the bits are undefined. Allocated bits
//! `held` match them when `held | mask = value`. Claims and goals have that one form. Hypotheses
//! cannot contradict each other: all hold when every source cell is undefined and all else is zero.

use super::storage::{Field, Runs, Storage, Value, cut, join};
use super::terms::{Id, Node, Symbol, Terms};
use super::{Kind, Obligation};
use regcert_kernel::{APPLICATION_SIZE, Base, Claim, Invariants, Segment, Term};
use regcert_spec::BlockId;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// One result of one execution of a pure op.
struct Instance {
    op: u32,
    result: u16,
    inputs: Value,
}

/// Rule E3: what a copy passes on of the bits above its input.
pub fn only_zeros(run: Segment) -> Segment {
    let term = match run.0 {
        Term(Base::Cell(cell) | Base::ZerosOf(cell), offset) => Term(Base::ZerosOf(cell), offset),
        Term(Base::Zero, _) => Term::ZERO,
        _ => Term::UNDEFINED,
    };
    Segment(term, run.1)
}

/// When a claim's term is evaluated.
#[derive(Clone, Copy, PartialEq, Eq)]
enum At {
    Start,
    Now,
}

pub struct Matcher<'a> {
    pub terms: &'a mut Terms,
    pub storage: Storage<'a>,
    pub obligations: Vec<Obligation>,
    pub block: BlockId,
    function: &'a regcert_spec::Function,
    invariants: &'a Invariants,
    /// The current point's claims, by the source bits that they are about.
    hypotheses: FxHashMap<Base, SmallVec<Claim, 2>>,
    /// `Base::Applied` numbers these in the runs of a cell.
    instances: Vec<Instance>,
    compared: FxHashSet<(u32, u32)>,
    /// The width of each result of the current point.
    results: Vec<u16>,
}

impl<'a> Matcher<'a> {
    pub fn new(
        problem: super::Problem<'a>,
        invariants: &'a Invariants,
        terms: &'a mut Terms,
    ) -> Self {
        Self {
            terms,
            storage: Storage::new(problem),
            obligations: Vec::new(),
            block: BlockId(0),
            function: problem.function,
            invariants,
            hypotheses: FxHashMap::default(),
            instances: Vec::new(),
            compared: FxHashSet::default(),
            results: Vec::new(),
        }
    }

    /// Whether every claim is in the language of claims, and names only bits that exist.
    pub fn understands_invariants(&self) -> bool {
        let Invariants { applications, claims, points } = self.invariants;
        let mut sizes: Vec<u32> = Vec::new();
        for application in applications {
            let size = |input: &Segment| {
                if let Base::Applied(number) = input.0.0 {
                    sizes.get(number as usize).copied()
                } else {
                    Some(1)
                }
            };
            let size = application
                .inputs
                .iter()
                .try_fold(1u32, |sum, input| sum.checked_add(size(input)?));
            match size.filter(|&size| {
                size <= APPLICATION_SIZE
                    && application.inputs.iter().all(|&input| self.names_bits(input, true))
            }) {
                Some(size) => sizes.push(size),
                None => return false,
            }
        }
        let is_understood = |claim: &Claim| {
            let named = self.names_bits(Segment(claim.source, claim.width), false)
                && self.names_bits(Segment(claim.allocated, claim.width), true);
            let in_a_cell = matches!(claim.allocated.0, Base::Cell(_));
            named
                && match claim.source.0 {
                    Base::Cell(_) | Base::ZerosOf(_) => true,
                    Base::Applied(number) => in_a_cell && sizes[number as usize] == 1,
                    base => in_a_cell && base == Base::Zero,
                }
        };
        claims.iter().all(is_understood)
            && points.iter().flatten().all(|&claim| (claim as usize) < claims.len())
    }

    fn names_bits(&self, Segment(Term(base, offset), width): Segment, in_allocation: bool) -> bool {
        let cell_width = |cell: u32| {
            (self.storage.exists(cell) && self.storage.in_allocation(cell) == in_allocation)
                .then(|| self.storage.width(cell))
        };
        let available = match base {
            Base::Undefined | Base::Zero => (offset == 0).then_some(regcert_spec::limits::WIDTH),
            Base::Cell(cell) => cell_width(cell),
            Base::ZerosOf(cell) => cell_width(cell).filter(|_| !in_allocation),
            Base::Applied(number) => self
                .invariants
                .applications
                .get(number as usize)
                .and_then(|applied| self.result_width(applied.op, applied.result)),
            Base::Result(_) | Base::Joined(_) => None,
        };
        width > 0
            && available
                .is_some_and(|available| u32::from(offset) + u32::from(width) <= available.into())
    }

    fn result_width(&self, op: u32, result: u16) -> Option<u16> {
        Some(self.function.ops.get(op as usize)?.operands.get(usize::from(result))?.width)
    }

    /// Starts a point that makes these claims.
    pub fn start(&mut self, block: BlockId, claims: &[u32]) {
        self.block = block;
        self.instances.clear();
        self.results.clear();
        self.compared = FxHashSet::default();
        self.hypotheses.clear();
        self.hypotheses.shrink_to(2 * claims.len() + 64);
        for &claim in claims {
            let claim = self.invariants.claims[claim as usize];
            self.hypotheses.entry(key(claim.source.0)).or_default().push(claim);
        }
    }

    /// An obligation that fails, for invariants that say nothing that can be encoded.
    pub fn reject(&mut self) {
        let [no, yes] = [0, 1].map(|bit| self.terms.add(Node::Number(bit), 1u32));
        let formula = self.terms.truth(Node::Equal(no, yes));
        self.obligations.push(Obligation { kind: Kind::Liveness, block: self.block, formula });
    }

    /// A new value that both programs receive, as the allocation holds it.
    pub fn new_result(&mut self, width: u16) -> Value {
        let number = self.results.len() as u32;
        self.results.push(width);
        Value {
            runs: SmallVec::from([Segment(Term(Base::Result(number), 0), width)]),
            term: Some(self.terms.add(Node::Symbol(Symbol::Result(number)), width)),
        }
    }

    /// One result of a pure op.
    pub fn apply(&mut self, op: u32, result: u16, inputs: Value, in_allocation: bool) -> Value {
        let (number, width) =
            (self.instances.len() as u32, self.result_width(op, result).unwrap_or(1));
        let term = in_allocation
            .then(|| self.terms.add(Node::Apply { op, result, inputs: inputs.term }, width));
        self.instances.push(Instance { op, result, inputs });
        Value { runs: SmallVec::from([Segment(Term(Base::Applied(number), 0), width)]), term }
    }

    fn evaluate(&mut self, Segment(term, width): Segment, in_allocation: bool, at: At) -> Value {
        match term.0 {
            Base::Cell(cell) | Base::ZerosOf(cell) => {
                let value = match at {
                    At::Start => {
                        self.storage.at_start(cell, self.terms).part(term.1, width, self.terms)
                    }
                    At::Now => {
                        self.storage.contents(Field { cell, low: term.1, width }, self.terms)
                    }
                };
                if term.0 == Base::Cell(cell) {
                    return value;
                }
                let mut runs = Runs::new();
                join(&mut runs, value.runs.into_iter().map(only_zeros));
                Value { runs, term: None }
            }
            Base::Applied(number) => {
                let (application, mut inputs) =
                    (&self.invariants.applications[number as usize], Value::default());
                for &input in &application.inputs {
                    let input = self.evaluate(input, in_allocation, at);
                    inputs.append(input, self.terms);
                }
                self.apply(application.op, application.result, inputs, in_allocation)
                    .part(term.1, width, self.terms)
            }
            _ => Value::filled(term, width, in_allocation, self.terms),
        }
    }

    /// The allocated side of a claim that is to be shown.
    fn claimed(&mut self, claim: Claim, at: At) -> Value {
        let mut held = self.evaluate(Segment(claim.allocated, claim.width), true, at);
        if claim.allocated == Term::UNDEFINED {
            held.term = Some(self.terms.add(Node::Symbol(Symbol::Anything), claim.width));
        }
        held
    }

    /// Obliges a claim to hold now.
    pub fn require_claim(&mut self, claim: Claim) {
        let (source, held) = (
            self.evaluate(Segment(claim.source, claim.width), false, At::Now),
            self.claimed(claim, At::Now),
        );
        self.require(&source.runs, &held);
    }

    /// What the source side of a claim means now.
    pub fn read_source(&mut self, source: Segment) -> Runs {
        self.evaluate(source, false, At::Now).runs
    }

    /// Obliges `value` to be what `field` of the allocation held at the start of the point.
    pub fn require_unchanged(&mut self, field: Field, value: &Value) {
        let bits = Segment(Term(Base::Cell(field.cell), field.low), field.width);
        let Some((old, new)) = self.evaluate(bits, true, At::Start).term.zip(value.term) else {
            return self.reject();
        };
        let formula = self.terms.truth(Node::Equal(old, new));
        self.obligations.push(Obligation { kind: Kind::Interference, block: self.block, formula });
    }

    /// Rule E1: obliges a claim to hold on entry to the function.
    pub fn require_on_entry(&mut self, claim: Claim) {
        let (registers, Term(base, offset)) = (self.storage.registers(), claim.source);
        let expected = match base {
            Base::Cell(cell) if cell < 2 * registers => self.evaluate(
                Segment(Term(Base::Cell(cell - registers), offset), claim.width),
                true,
                At::Start,
            ),
            Base::Cell(_) | Base::ZerosOf(_) => {
                Value::filled(Term::UNDEFINED, claim.width, true, self.terms)
            }
            _ => self.evaluate(Segment(claim.source, claim.width), true, At::Start),
        };
        let mask = if expected.runs[0].0 == Term::UNDEFINED { Node::Ones } else { Node::Number(0) };
        let mask = self.terms.add(mask, claim.width);
        let (Some(held), Some(value)) = (self.claimed(claim, At::Start).term, expected.term) else {
            return self.reject();
        };
        let formula = self.matches(held, (value, mask));
        self.obligations.push(Obligation { kind: Kind::Liveness, block: self.block, formula });
    }

    fn matches(&mut self, held: Id, (value, mask): (Id, Id)) -> Id {
        let masked = self.terms.add(Node::BitOr(held, mask), self.terms.width(held));
        self.terms.truth(Node::Equal(masked, value))
    }

    /// Obliges `held` to match `source`, run by run.
    pub fn require(&mut self, source: &[Segment], held: &Value) {
        let mut pending = Vec::new();
        self.require_runs(source, held, &mut pending);
        while let Some((source, held)) = pending.pop() {
            let [source, held] =
                [source, held].map(|number| self.instances[number as usize].inputs.clone());
            self.require_runs(&source.runs, &held, &mut pending);
        }
    }

    fn require_runs(&mut self, source: &[Segment], held: &Value, pending: &mut Vec<(u32, u32)>) {
        let total = |runs: &[Segment]| runs.iter().map(|run| u32::from(run.1)).sum::<u32>();
        let Some(whole) = held
            .term
            .filter(|&whole| [total(source), total(&held.runs)] == [self.terms.width(whole); 2])
        else {
            return self.reject();
        };
        let mut low = 0;
        for hint in &held.runs {
            let mut hint = *hint;
            for wanted in cut(source, low, hint.1.into()) {
                let part = self.terms.extract(whole, low, wanted.1);
                let expected = self.expected(wanted, hint.0, pending);
                let mut formula = self.matches(part, expected);
                formula = self.assume(wanted, hint.0, formula);
                let kind = match hint.0.0 {
                    _ if part != whole || hint.0.1 != 0 => Kind::Aliasing,
                    Base::Cell(_) => Kind::Liveness,
                    _ => Kind::Interference,
                };
                self.obligations.push(Obligation { kind, block: self.block, formula });
                (low, hint.0) = (low + u32::from(wanted.1), hint.0.skip(wanted.1));
            }
        }
    }

    /// The value and the mask of a run of source bits.
    fn expected(
        &mut self,
        Segment(Term(base, offset), width): Segment,
        hint: Term,
        pending: &mut Vec<(u32, u32)>,
    ) -> (Id, Id) {
        let mut part = |node: Node, whole: u16| {
            let whole = self.terms.add(node, whole);
            self.terms.extract(whole, offset, width)
        };
        let defined = match base {
            Base::Undefined => return (part(Node::Ones, width), part(Node::Ones, width)),
            Base::Cell(cell) => {
                return [Symbol::Source, Symbol::SourceUndefined]
                    .map(|symbol| part(Node::Symbol(symbol), self.storage.width(cell)))
                    .into();
            }
            Base::ZerosOf(cell) => {
                return [part(Node::Symbol(Symbol::SourceNotZero), self.storage.width(cell)); 2]
                    .into();
            }
            Base::Zero => part(Node::Number(0), width),
            Base::Joined(_) => part(Node::Symbol(Symbol::Uncomputed), offset + width),
            Base::Result(number) => {
                part(Node::Symbol(Symbol::Result(number)), self.results[number as usize])
            }
            Base::Applied(number) => {
                let Instance { op, result, ref inputs } = self.instances[number as usize];
                let whole = self.function.ops[op as usize].operands[usize::from(result)].width;
                match hint.0 {
                    _ if inputs.runs.is_empty() => {
                        part(Node::Apply { op, result, inputs: None }, whole)
                    }
                    // A pure op gives the same on inputs that match, so the allocation's inputs may
                    // stand for the source's once they are obliged to match them.
                    Base::Applied(other) => {
                        pending.extend(
                            self.compared.insert((number, other)).then_some((number, other)),
                        );
                        part(
                            Node::Apply {
                                op,
                                result,
                                inputs: self.instances[other as usize].inputs.term,
                            },
                            whole,
                        )
                    }
                    _ => part(Node::Symbol(Symbol::Uncomputed), whole),
                }
            }
        };
        (defined, self.terms.add(Node::Number(0), width))
    }

    /// Weakens `goal` by the point's claims about the same source bits and the hinted cell.
    fn assume(&mut self, wanted: Segment, hint: Term, mut goal: Id) -> Id {
        let is_relevant = |claim: &&Claim| match claim.allocated.0 {
            Base::Cell(_) => claim.allocated.0 == hint.0,
            _ => true,
        };
        let claims: SmallVec<Claim, 2> = self
            .hypotheses
            .get(&key(wanted.0.0))
            .into_iter()
            .flatten()
            .filter(is_relevant)
            .copied()
            .collect();
        for claim in claims {
            let source =
                self.evaluate(Segment(claim.source, claim.width), false, At::Start).runs[0];
            let expected = self.expected(source, Term::UNDEFINED, &mut Vec::new());
            let Some(held) =
                self.evaluate(Segment(claim.allocated, claim.width), true, At::Start).term
            else {
                continue;
            };
            let hypotheses: SmallVec<Id, 2> = match claim.allocated {
                Term::UNDEFINED => [expected.0, expected.1]
                    .into_iter()
                    .map(|side| self.terms.truth(Node::Equal(held, side)))
                    .collect(),
                _ => SmallVec::from([self.matches(held, expected)]),
            };
            for hypothesis in hypotheses {
                let unmet = self.terms.truth(Node::Not(hypothesis));
                goal = self.terms.truth(Node::Either(unmet, goal));
            }
        }
        goal
    }
}

/// Claims about applications are filed together, since claims and instances number them apart.
fn key(base: Base) -> Base {
    if let Base::Applied(_) = base { Base::Applied(0) } else { base }
}
