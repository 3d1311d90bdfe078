//! Tells a folded `MOV32rr` from a reload: both are `MOV32rm`.
//!
//! The source's `MOV32rr` is an effect, not a copy, because it zeroes whatever its input was. Where
//! the allocation has fewer of them in a row than the source, some of the spill code among them
//! must be the others.

use super::Lowering;
use crate::lower::choice::{Choice, Reading};
use crate::lower::code::Item;
use crate::lower::form::FormId;
use crate::lower::head::Meaning;
use regcert_spec::{Action, OpId, StepId};
use std::ops::Range;

/// The most readings of one run that are tried.
const READINGS: usize = 256;

#[derive(Default)]
pub(super) struct FoldedMoves {
    /// The source ops that were found folded into what looks like spill code.
    pub ops: Vec<OpId>,
    run: Option<Run>,
}

/// Source effects in a row that have one form, and the instructions that may be them.
struct Run {
    form: FormId,
    /// In `Vocabulary::effects`.
    effects: Range<usize>,
    /// The ordinal of the first instruction past the run.
    end: usize,
    /// The ordinals of the spill code that is taken for the missing effects, for now.
    taken: Vec<usize>,
    /// Each step that may be one of the effects: its action if it is, and if it is not.
    members: Vec<(StepId, Action, Option<Action>)>,
}

impl Lowering<'_> {
    /// Looks again at `step`, the move that `item` was lowered to.
    pub(super) fn consider_folded_move(&mut self, item: &Item, step: StepId, end: usize) {
        let ordinal = item.insts.start;
        if self.folded_moves.run.as_ref().is_some_and(|run| run.end <= ordinal) {
            self.close_folded_moves();
        }
        let open = self.folded_moves.run.as_ref().map(|run| run.form);
        let Some(form) = open.or(self.due().map(|due| due.1)) else { return };
        let Some(folded) = self.as_folded(form, ordinal) else { return };
        if open.is_none() {
            self.folded_moves.run = Some(self.open_run(form, ordinal..end));
        }
        let Some(run) = &mut self.folded_moves.run else { return };
        run.members.push((step, folded, Some(self.allocation.steps[step].action)));
        if run.taken.contains(&ordinal) && self.expected.start < run.effects.end {
            self.allocation.steps[step].action = folded;
            self.expected.start += 1;
        }
    }

    pub(super) fn note_unfolded_move(&mut self, step: StepId, form: FormId) {
        match &mut self.folded_moves.run {
            Some(run) if run.form == form && self.expected.start <= run.effects.end => {
                run.members.push((step, self.allocation.steps[step].action, None));
            }
            Some(_) => self.close_folded_moves(),
            None => {}
        }
    }

    /// The move at `ordinal`, as `form` or a variant of it with the same two operands.
    fn as_folded(&mut self, form: FormId, ordinal: usize) -> Option<Action> {
        if self.vocabulary.forms[form].plan.operands.len() != 2 {
            return None;
        }
        let head = self.code.heads[ordinal];
        if head == self.vocabulary.forms[form].head {
            return Some(Action::Op(self.vocabulary.forms[form].op));
        }
        let (context, variants) = self.context();
        variants.find(&context, Some(form), head).next().map(Action::Variant)
    }

    fn open_run(&mut self, form: FormId, rest: Range<usize>) -> Run {
        let (vocabulary, code) = (self.vocabulary, self.code);
        let count = vocabulary.effects[self.expected.clone()]
            .iter()
            .take_while(|effect| effect.1 == form)
            .count();
        let (mut missing, mut candidates, mut end) = (count, Vec::new(), rest.end);
        for ordinal in rest {
            let head = code.heads[ordinal];
            match vocabulary.heads.all[head].meaning {
                Meaning::Spill(_) => {
                    candidates.extend(self.as_folded(form, ordinal).map(|_| ordinal))
                }
                Meaning::Opaque if self.is_ambiguous_extension(head) => {
                    candidates.extend(self.as_folded(form, ordinal).map(|_| ordinal))
                }
                Meaning::Opaque if head == vocabulary.forms[form].head && missing > 0 => {
                    missing -= 1
                }
                Meaning::Opaque
                    if self.pure_form(head).is_none() && !self.is_pure_variant(ordinal) =>
                {
                    end = ordinal;
                    break;
                }
                _ => {}
            }
        }
        // The source's def is usually of a part, which leaves an implicit def of the whole.
        candidates.sort_by_key(|&ordinal| std::cmp::Reverse(code.raw.registers(ordinal).len()));
        candidates.truncate(missing);
        let effects = self.expected.start..self.expected.start + count;
        Run { form, effects, end, taken: candidates, members: Vec::new() }
    }

    fn is_pure_variant(&mut self, ordinal: usize) -> bool {
        let head = self.code.heads[ordinal];
        let (context, variants) = self.context();
        variants.find(&context, None, head).next().is_some()
    }

    /// Offers every way to pair the run's effects with its members, the present one first.
    pub(super) fn close_folded_moves(&mut self) {
        let Some(run) = self.folded_moves.run.take() else { return };
        let candidates = run.members.iter().filter(|member| member.2.is_some()).count();
        if run.taken.is_empty() || run.taken.len() == candidates {
            return;
        }
        let mut readings: Vec<(Reading, usize)> = vec![(Vec::new(), 0)];
        let mut is_exhaustive = true;
        for (index, &(step, as_effect, as_move)) in run.members.iter().enumerate() {
            let later = run.members.len() - index - 1;
            let extended = |(reading, paired): &(Reading, usize)| {
                let inst = run.effects.clone().nth(*paired).map(|at| self.vocabulary.effects[at].0);
                let paired_now = inst.map(|_| ((step, as_effect, inst), paired + 1));
                let skipped = as_move
                    .filter(|_| paired + later >= run.effects.len())
                    .map(|action| ((step, action, None), *paired));
                let options: Vec<_> = paired_now.into_iter().chain(skipped).collect();
                options
                    .into_iter()
                    .map(|(member, paired)| ([&reading[..], &[member]].concat(), paired))
                    .collect::<Vec<_>>()
            };
            readings = readings.iter().flat_map(extended).collect();
            let steps = &self.allocation.steps;
            readings.sort_by_key(|(reading, _)| {
                reading.iter().filter(|(step, action, _)| steps[*step].action != *action).count()
            });
            is_exhaustive &= readings.len() <= READINGS;
            readings.truncate(READINGS);
        }
        let op = self.vocabulary.forms[run.form].op;
        self.folded_moves.ops.extend((!self.folded_moves.ops.contains(&op)).then_some(op));
        self.choices.push(Choice {
            block: self.current_block(),
            readings: readings.into_iter().map(|reading| reading.0).collect(),
            is_exhaustive,
        });
    }
}
