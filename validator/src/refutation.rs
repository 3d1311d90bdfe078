//! Refutations, and how they are worded for people.

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};
use regcert_spec::interpreter::{
    Content, History, Holder, Move, Origin, Overwrite, Write, WrongRead,
};
use regcert_spec::legality::Violation;
use regcert_spec::{Allocation, BlockId, Function, InstId, Operand, StepId, Target, text};

/// Instructions shown on each side of one that a message points at.
const CONTEXT: u32 = 2;
/// Blocks shown at each end of a long path.
const PATH_ENDS: usize = 12;
/// The number of moves, or of locations that hold the expected value, that a message lists.
const LIST_LIMIT: usize = 8;

/// A label under an allocated instruction.
type Mark = (StepId, AnnotationKind, String);

/// Evidence that an allocation is wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refutation {
    /// It breaks a rule of legality.
    Illegal(Violation),
    /// The reference interpreter has replayed a path to a wrong read.
    WrongRead(WrongRead),
}

/// The opcode of an effect that a bridge adds to an allocation where it finds a fault that the model
/// cannot state. The source lacks it, so it breaks rule L2. Its immediates are the message.
pub const DIAGNOSTIC_OPCODE: &str = "diagnostic";

impl Refutation {
    /// The source instruction that reads a wrong value, or that the illegal step comes at or before.
    pub fn inst(&self, function: &Function, allocation: &Allocation) -> Option<InstId> {
        match self {
            Self::WrongRead(read) => Some(read.inst),
            Self::Illegal(Violation { block, step, .. })
                if block.index() < function.blocks.len() =>
            {
                let earlier =
                    allocation.step_ids(*block).take_while(|&earlier| Some(earlier) != *step);
                let effects = earlier
                    .filter(|&step| {
                        allocation.form(function, step).is_some_and(|(_, op)| op.kind.is_effect())
                    })
                    .count();
                function
                    .inst_ids(*block)
                    .filter(|&inst| function.op(inst).kind.is_effect())
                    .nth(effects)
            }
            Self::Illegal(_) => None,
        }
    }

    /// What is wrong, in one line.
    pub fn headline(
        &self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
    ) -> String {
        Wording { target, function, allocation }.headline(self)
    }

    /// The whole message. Its line numbers count the instructions of each allocated block.
    pub fn render(
        &self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
        color: bool,
    ) -> String {
        let wording = Wording { target, function, allocation };
        let (mut marks, mut notes) = (Vec::new(), Vec::new());
        match self {
            Self::Illegal(violation) => match violation.step {
                Some(step) => marks.push((
                    step,
                    AnnotationKind::Primary,
                    format!("breaks rule {}", violation.rule),
                )),
                None => notes.push(format!(
                    "in `{}`, block `{}`",
                    function.name,
                    wording.block(violation.block)
                )),
            },
            Self::WrongRead(read) => wording.explain(read, &mut marks, &mut notes),
        }
        let inst = self.inst(function, allocation);
        let source_line = inst.and_then(|inst| function.labels.get_source_line(inst));
        notes.extend(source_line.map(|(file, line)| format!("it comes from {file}:{line}")));
        let group = Group::with_title(Level::ERROR.primary_title(wording.headline(self)));
        marks.sort_by_key(|mark| mark.0);
        let are_neighbours = |a: &Mark, b: &Mark| {
            b.0.0 - a.0.0 <= 2 * CONTEXT + 1 && wording.block_of(a.0) == wording.block_of(b.0)
        };
        let group =
            group.elements(marks.chunk_by(are_neighbours).map(|marks| wording.snippet(marks)));
        let group = group.elements(notes.into_iter().map(|note| Level::NOTE.message(note)));
        if color { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }
}

struct Wording<'a> {
    target: &'a Target,
    function: &'a Function,
    allocation: &'a Allocation,
}

impl Wording<'_> {
    fn headline(&self, refutation: &Refutation) -> String {
        match refutation {
            Refutation::Illegal(violation) => {
                match violation.step.and_then(|step| self.allocation.form(self.function, step)) {
                    Some((_, op)) if op.opcode == DIAGNOSTIC_OPCODE => op.immediates.clone(),
                    _ => violation.to_string(),
                }
            }
            Refutation::WrongRead(read) => {
                format!(
                    "`{}` reads the wrong value for {}",
                    self.function.op(read.inst).opcode,
                    self.operand(read)
                )
            }
        }
    }

    fn explain(&self, read: &WrongRead, marks: &mut Vec<Mark>, notes: &mut Vec<String>) {
        let place = read.location.map_or("the folded operand".to_owned(), |at| {
            format!("`{}`", text::location(self.target, at))
        });
        let is_whole = read.bits == (0..self.function.op(read.inst).operands[read.operand].width);
        let part = |of: &str| {
            if is_whole { of.to_owned() } else { format!("bits {:?} of {of}", read.bits) }
        };
        marks.push((
            read.step,
            AnnotationKind::Primary,
            format!("{} should hold {}", part(&place), part(&self.operand(read))),
        ));
        notes.push(format!(
            "the source instruction is `{}`",
            text::inst(self.target, self.function, read.inst)
        ));
        let (expected, found) = (self.content(read.expected), self.content(read.found));
        let again = if expected == found { ", but another one" } else { "" };
        notes.extend([format!("expected {expected}"), format!("   found {found}{again}")]);
        let moved = (read.first_write != read.write)
            .then_some((read.first_write, "the bits that end up in "));
        for (write, what) in [(read.write, "")].into_iter().chain(moved) {
            let mut mark = |step: StepId, verb: &str| {
                marks.push((step, AnnotationKind::Context, format!("{verb} {what}{place}")))
            };
            match write {
                Write::Def(step) => mark(step, "this writes"),
                Write::Clobber(step) => mark(step, "this clobbers"),
                Write::Flag(step) => {
                    mark(step, "an `undef`, `killed` or `dead` flag here gives up")
                }
                Write::Edge(edge) => notes.push(format!(
                    "the edge to `{}` overwrites {what}{place}",
                    self.block(self.function.edges[edge].to)
                )),
                Write::NotLiveIn(block) => {
                    notes.push(self.describe_missing_live_in(block, &format!("{what}{place}")))
                }
                Write::None => notes.push(format!(
                    "nothing has written {what}{place} since the function was entered"
                )),
            }
        }
        let history = read.trace_history(self.target, self.function, self.allocation);
        self.explain_history(read, &history, marks, notes);
        notes.push(format!("on the path {}", self.path(read)));
    }

    /// Adds the writes in `history` that the message does not show yet.
    fn explain_history(
        &self,
        read: &WrongRead,
        history: &History,
        marks: &mut Vec<Mark>,
        notes: &mut Vec<String>,
    ) {
        let mut shown_writes = vec![read.write, read.first_write];
        let mut add_if_new = |write: Write| {
            let is_new = !shown_writes.contains(&write);
            shown_writes.extend(is_new.then_some(write));
            is_new
        };
        for &Overwrite { write, holder } in
            history.overwrites.iter().filter(|it| add_if_new(it.write))
        {
            let lost = format!("the expected value in {}", self.describe_holder(holder));
            let mut add_mark = |step: StepId, cause: &str| {
                marks.push((step, AnnotationKind::Context, format!("{cause} {lost}")))
            };
            match write {
                Write::Def(step) => add_mark(step, "this overwrites"),
                Write::Clobber(step) => add_mark(step, "this clobbers"),
                Write::Flag(step) => add_mark(step, "a `killed` or `dead` flag here gives up"),
                Write::Edge(edge) => {
                    let block = self.block(self.function.edges[edge].to);
                    notes.push(format!("the edge to `{block}` overwrites {lost}"));
                }
                Write::NotLiveIn(block) => notes.push(self.describe_missing_live_in(block, &lost)),
                Write::None => {}
            }
        }
        let moves = history.moves.iter().filter(|&&step| add_if_new(Write::Def(step)));
        for &step in moves.take(LIST_LIMIT) {
            marks.push((step, AnnotationKind::Context, "this moves the wrong value".to_owned()));
        }
        if !history.holders.is_empty() {
            let holders = history.holders.iter().take(LIST_LIMIT);
            let holders: Vec<_> = holders.map(|&holder| self.describe_holder(holder)).collect();
            notes.push(format!("the expected value is still in {}", holders.join(", ")));
        }
    }

    fn describe_holder(&self, holder: Holder) -> String {
        match holder {
            Holder::Cell(cell) => format!("`{}`", self.target.cells[cell].name),
            Holder::Byte(offset) => format!("`[{offset}]`"),
        }
    }

    fn operand(&self, read: &WrongRead) -> String {
        match self.function.operands(read.inst)[read.operand] {
            Operand::Var { var, offset: 0, .. } => format!("`{}`", self.function.var_name(var)),
            Operand::Var { var, offset, .. } => {
                format!("`{}` from bit {offset}", self.function.var_name(var))
            }
            Operand::Reg(register) => {
                format!("the source's `{}`", self.target.registers[register].name)
            }
            Operand::Undefined => format!("operand {}", read.operand),
        }
    }

    fn content(&self, content: Content) -> String {
        let (origin, bit) = match content {
            Content::Undefined => return "undefined bits".to_owned(),
            Content::Zero => return "zeros".to_owned(),
            Content::Value { origin, bit } => (origin, bit),
        };
        let value = match origin {
            Origin::Entry(cell) => format!("what `{}` held on entry", self.target.cells[cell].name),
            Origin::Effect { inst, operand } => {
                format!("operand {operand} of `{}`", text::inst(self.target, self.function, inst))
            }
            Origin::Edge { edge, register } => {
                format!(
                    "what the edge to `{}` puts in `{}`",
                    self.block(self.function.edges[edge].to),
                    self.target.registers[register].name
                )
            }
            Origin::Pure { op, .. } => {
                format!("a result of the pure `{}`", self.function.ops[op].text())
            }
        };
        if bit == 0 { value } else { format!("{value}, from bit {bit}") }
    }

    fn describe_missing_live_in(&self, block: BlockId, bits: &str) -> String {
        let is_landing_pad =
            self.function.edges.iter().any(|edge| edge.to == block && edge.effect.is_some());
        let other_cause = ", or the invoking block writes or kills that register after its call";
        let suffix = if is_landing_pad { other_cause } else { "" };
        format!("the live-ins of `{}` leave out {bits}{suffix}", self.block(block))
    }

    fn path(&self, read: &WrongRead) -> String {
        let mut hops = vec![self.block(BlockId(0))];
        for step in &read.path.moves {
            let to = self.block(self.function.edges[step.edge(self.function)].to);
            hops.push(match *step {
                Move::Edge(_) => to,
                Move::ReturnAgain { before, .. } => {
                    match self.allocation.form(self.function, before) {
                        Some((_, op)) if op.kind.is_call() => {
                            format!("(`{}` jumps back) {to}", op.text())
                        }
                        _ => format!("(a signal handler jumps back) {to}"),
                    }
                }
            });
        }
        if hops.len() > 2 * PATH_ENDS + 1 {
            let omitted = PATH_ENDS..hops.len() - PATH_ENDS;
            hops.splice(omitted.clone(), [format!("({} more)", omitted.len())]);
        }
        hops.join(" -> ")
    }

    fn block(&self, block: BlockId) -> String {
        match self.allocation.successors(block) {
            [to] if block.index() >= self.function.blocks.len() => {
                format!("edge to {}", self.function.block_name(*to))
            }
            _ => self.function.block_name(block),
        }
    }

    fn block_of(&self, step: StepId) -> BlockId {
        BlockId::new(self.allocation.blocks.partition_point(|block| block.steps.end <= step.0))
    }

    /// The instructions around some marks of one block, which are in order.
    fn snippet(&self, marks: &[Mark]) -> Snippet<'static, Annotation<'static>> {
        let (first, last) = (marks[0].0, marks[marks.len() - 1].0);
        let block = self.block_of(first);
        let steps = self.allocation.blocks[block.index()].steps;
        let shown =
            first.0.saturating_sub(CONTEXT).max(steps.start)..(last.0 + CONTEXT + 1).min(steps.end);
        let (mut listing, mut annotations) = (String::new(), Vec::new());
        for step in shown.clone().map(StepId) {
            let start = listing.len();
            listing += &text::step(self.target, self.function, self.allocation, step);
            let here = marks.iter().filter(|mark| mark.0 == step);
            annotations.extend(
                here.map(|(_, kind, label)| kind.span(start..listing.len()).label(label.clone())),
            );
            listing.push('\n');
        }
        let place = format!("{}, block {}", self.function.name, self.block(block));
        let first_line = (shown.start - steps.start) as usize + 1;
        Snippet::source(listing)
            .path(place)
            .line_start(first_line)
            .fold(false)
            .annotations(annotations)
    }
}
