//! Finds a form for each relocation of a fragment, such that the forms and the unchanged bytes
//! between them make up the linked bytes, and each sequence is relaxed in one way.

use super::{Comparison, Field, Form, Modes, Sequence, Site, find_resolved_references};
use crate::audit::fingerprint::SectionKind;
use crate::audit::image::is_padding;
use crate::audit::mismatch::Mismatch;
use std::collections::{HashMap, HashSet};

/// Bounds the backtracking. A wrong choice normally fails within the next few instructions.
const STEPS_PER_RELOCATION: usize = 64;

/// How a linker made the linked bytes from a fragment.
pub struct Match {
    /// What must still be checked against the symbols.
    pub fields: Vec<Field>,
    pub layout: Layout,
}

/// For each deletion, the offset in the fragment where it ends, and the bytes deleted up to there.
#[derive(Clone, Default)]
pub struct Layout(Vec<(u64, u64)>);

impl Layout {
    /// Converts an `offset` in the fragment to one in the linked bytes.
    pub fn convert_offset(&self, offset: u64) -> u64 {
        let count = self.0.partition_point(|(end, _)| *end <= offset);
        offset - self.0[..count].last().map_or(0, |(_, deleted_count)| *deleted_count)
    }
}

/// How much has been matched.
#[derive(Clone, Copy, Default)]
struct Cursor {
    relocation_index: usize,
    offset: usize,
    linked_offset: usize,
}

/// A chosen form, with what is needed to undo the choice.
struct Choice {
    form: Form,
    before: Cursor,
    modes_before: Modes,
    alternatives: std::vec::IntoIter<Form>,
}

struct Matcher<'a> {
    comparison: &'a Comparison<'a>,
    cursor: Cursor,
    choices: Vec<Choice>,
    modes: HashMap<Sequence, Modes>,
}

pub fn match_fragment(comparison: &Comparison) -> Result<Match, Mismatch> {
    let (choices, modes) = Default::default();
    let mut matcher = Matcher { comparison, cursor: Cursor::default(), choices, modes };
    let relocations = &comparison.fragment.relocations;
    let mut furthest_offset = 0;
    for _ in 0..STEPS_PER_RELOCATION * (relocations.len() + 1) {
        let Cursor { relocation_index, offset, linked_offset } = matcher.cursor;
        let (original, linked) =
            (&comparison.fragment.bytes[offset..], &comparison.linked[linked_offset..]);
        let forms = match relocation_index < relocations.len() {
            true => matcher.list_forms()?,
            false if matcher.is_complete(original, linked) => return matcher.finish(),
            false => Vec::new(),
        };
        if !matcher.choose_form(forms.into_iter()) {
            let equal_count = original.iter().zip(linked).take_while(|(a, b)| a == b).count();
            let limit = relocations.get(relocation_index).map_or(u32::MAX, |it| it.offset);
            furthest_offset = furthest_offset.max((offset + equal_count).min(limit as usize));
            if !matcher.backtrack() {
                break;
            }
        }
    }
    Err(Mismatch::Bytes(furthest_offset))
}

impl Matcher<'_> {
    /// Whether the `linked` bytes after the last relocation are the `original` ones. The size of a
    /// function may still count the bytes that were deleted from it, so that padding follows.
    fn is_complete(&self, original: &[u8], linked: &[u8]) -> bool {
        let deleted_count = self.cursor.offset - self.cursor.linked_offset;
        linked.strip_prefix(original).is_some_and(|rest| {
            rest.len() <= deleted_count && is_padding(self.comparison.module.machine, rest)
        })
    }

    /// The forms of the next relocation that fit the linked bytes.
    fn list_forms(&self) -> Result<Vec<Form>, Mismatch> {
        let Cursor { relocation_index: index, offset: cursor, linked_offset } = self.cursor;
        let Comparison { module, fragment, linked, .. } = self.comparison;
        let relocation = fragment.relocations[index];
        let (offset, deleted_count) = (relocation.offset as usize, cursor - linked_offset);
        let (comparison, machine) = (self.comparison, module.machine);
        let site = Site { comparison, machine, index, relocation, offset, deleted_count };
        let unsupported = Mismatch::UnsupportedRelocation { offset, kind: relocation.kind };
        let mut forms = site.list_forms().ok_or(unsupported)?;
        forms.retain(|form| {
            form.is_match
                && (cursor..=form.end).contains(&form.start)
                && form.end <= fragment.bytes.len()
                && form.start - deleted_count + form.size <= linked.len()
                && fragment.bytes[cursor..form.start]
                    == linked[linked_offset..form.start - deleted_count]
        });
        Ok(forms)
    }

    /// Advances by the first of `forms` that agrees with the rest of its sequence, if any does.
    fn choose_form(&mut self, mut forms: std::vec::IntoIter<Form>) -> bool {
        let get_modes = |sequence| self.modes.get(&sequence).copied().unwrap_or(Modes::MAX);
        let Some(form) = forms.find(|form| {
            form.sequence.is_none_or(|(sequence, modes)| get_modes(sequence) & modes != 0)
        }) else {
            return false;
        };
        let modes_before = form.sequence.map_or(Modes::MAX, |(sequence, _)| get_modes(sequence));
        self.modes.extend(form.sequence.map(|(sequence, modes)| (sequence, modes & modes_before)));
        let before = self.cursor;
        self.cursor = Cursor {
            relocation_index: before.relocation_index + form.relocation_count,
            offset: form.end,
            linked_offset: before.linked_offset + (form.start - before.offset) + form.size,
        };
        self.choices.push(Choice { form, before, modes_before, alternatives: forms });
        true
    }

    /// Replaces the latest choice that has an alternative. Returns whether there is one.
    fn backtrack(&mut self) -> bool {
        while let Some(Choice { form, before, modes_before, alternatives }) = self.choices.pop() {
            self.cursor = before;
            self.modes.extend(form.sequence.map(|(sequence, _)| (sequence, modes_before)));
            if self.choose_form(alternatives) {
                return true;
            }
        }
        false
    }

    fn finish(self) -> Result<Match, Mismatch> {
        let forms = || self.choices.iter().map(|choice| &choice.form);
        let with_fields = forms().filter(|form| !form.fields.is_empty());
        let checked: HashSet<_> = with_fields.filter_map(|form| Some(form.sequence?.0)).collect();
        let (mut fields, mut layout, mut deleted_count) = (Vec::new(), Vec::new(), 0);
        for form in forms() {
            // Instructions may vanish only if another of their sequence still has the symbol.
            if form.sequence.is_some_and(|(sequence, _)| !checked.contains(&sequence)) {
                return Err(Mismatch::Bytes(form.start));
            }
            fields.extend(&form.fields);
            if form.size < form.end - form.start {
                deleted_count += (form.end - form.start - form.size) as u64;
                layout.push((form.end as u64, deleted_count));
            }
        }
        let layout = Layout(layout);
        self.check_resolved_branches(&layout)?;
        Ok(Match { fields, layout })
    }

    /// A linker cannot adjust a branch that has no relocation, so no deletion may be in its range.
    fn check_resolved_branches(&self, layout: &Layout) -> Result<(), Mismatch> {
        let Comparison { module, section, fragment, .. } = *self.comparison;
        if layout.0.is_empty() || module.sections[section].kind != SectionKind::Code {
            return Ok(());
        }
        for (offset, distance) in find_resolved_references(module.machine, &fragment.bytes) {
            let count_deleted = |offset| offset - layout.convert_offset(offset);
            let target = u64::from(offset).saturating_add_signed(distance);
            if count_deleted(target) != count_deleted(offset.into())
                && !fragment.has_relocation(offset..offset + 1)
            {
                return Err(Mismatch::DisplacedBranch(offset as usize));
            }
        }
        Ok(())
    }
}
