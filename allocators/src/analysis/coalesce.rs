//! Merges block parameters with their arguments where they are never live together.
//!
//! A merged value needs no move on the edge, whether it is in a register or in its slot, and an
//! allocator that splits loses nothing by it. The most frequent edges go first.

use super::{Program, Range, RefKind, ValueId, reset};
use regcert_spec::{Function, Span};

/// Variables that have become one value.
#[derive(Default)]
struct Group {
    members: Vec<ValueId>,
    /// Sorted and disjoint.
    ranges: Vec<Range>,
}

const ALONE: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Coalescer {
    /// Frequency, parameter and argument.
    pairs: Vec<(f32, ValueId, ValueId)>,
    /// By variable.
    group_of: Vec<u32>,
    /// Only the first `used` count; the others keep their memory.
    groups: Vec<Group>,
    used: usize,
    /// By position in `var_lists`: whether an edge assigns another value to that parameter.
    assigned: Vec<bool>,
}

impl Coalescer {
    pub fn run(&mut self, function: &Function, program: &mut Program) {
        // After a second return, a variable's slot must hold what it held, unless it was written.
        if function.var_lists.is_empty() || !program.returns_twice.is_empty() {
            return;
        }
        self.pairs.clear();
        for &block in &program.cfg.order {
            for edge in program.cfg.edges(function, block).filter(|&edge| program.assigns(edge)) {
                let frequency = function.edges[edge].frequency as f32;
                for (param, arg) in program.assignments(function, edge) {
                    self.pairs.push((frequency, param, arg));
                }
            }
        }
        self.pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
        reset(&mut self.group_of, program.values.len(), ALONE);
        self.used = 0;
        for index in 0..self.pairs.len() {
            let (_, param, arg) = self.pairs[index];
            let (to, from) = (&program.values[param], &program.values[arg]);
            let group = self.group_of[param.index()];
            let is_merged = group != ALONE && group == self.group_of[arg.index()];
            if !is_merged && to.class == from.class && to.spillable == from.spillable {
                self.merge(program, param, arg);
            }
        }
        let groups = self.groups[..self.used].iter().filter(|group| group.members.len() > 1);
        for group in groups.clone() {
            let members = group.members.iter();
            members.for_each(|member| program.value_of[member.index()] = group.members[0]);
        }
        reset(&mut self.assigned, function.var_lists.len(), false);
        for (edge, assigns) in function.edges.iter().zip(&mut program.assigning) {
            if std::mem::take(assigns) {
                for (param, arg) in function.blocks[edge.to].params.range().zip(edge.args.range()) {
                    let value = |at: usize| program.value_of[function.var_lists[at].index()];
                    let is_assigned = program.live_params[param] && value(param) != value(arg);
                    self.assigned[param] |= is_assigned;
                    *assigns |= is_assigned;
                }
            }
        }
        groups.for_each(|group| rewrite(function, program, group, &self.assigned));
    }

    fn ranges<'a>(&'a self, program: &'a Program, var: ValueId) -> &'a [Range] {
        match self.group_of[var.index()] {
            ALONE => program.ranges(var),
            group => &self.groups[group as usize].ranges,
        }
    }

    fn merge(&mut self, program: &Program, mut large: ValueId, mut small: ValueId) {
        if self.ranges(program, large).len() < self.ranges(program, small).len() {
            std::mem::swap(&mut large, &mut small);
        }
        if Range::first_shared(self.ranges(program, small), self.ranges(program, large)).is_some() {
            return;
        }
        let (into, from) = (self.group(program, large), self.group(program, small));
        let Ok([target, source]) = self.groups.get_disjoint_mut([into, from]) else { return };
        // Merges from the back, so that only the ranges after the first new one move.
        let (mut old, mut end) = (target.ranges.len(), target.ranges.len() + source.ranges.len());
        target.ranges.resize(end, Range::default());
        while let Some(range) = source.ranges.pop() {
            let at = target.ranges[..old].partition_point(|other| other.start < range.start);
            target.ranges.copy_within(at..old, end - (old - at));
            (end, old) = (end - (old - at) - 1, at);
            target.ranges[end] = range;
        }
        source.members.iter().for_each(|member| self.group_of[member.index()] = into as u32);
        target.members.append(&mut source.members);
    }

    fn group(&mut self, program: &Program, var: ValueId) -> usize {
        if self.group_of[var.index()] == ALONE {
            if self.used == self.groups.len() {
                self.groups.push(Group::default());
            }
            let group = &mut self.groups[self.used];
            reset(&mut group.members, 1, var);
            program.ranges(var).clone_into(&mut group.ranges);
            self.group_of[var.index()] = self.used as u32;
            self.used += 1;
        }
        self.group_of[var.index()] as usize
    }
}

/// Gives the first member of `group` the ranges and references of all.
fn rewrite(function: &Function, program: &mut Program, group: &Group, assigned: &[bool]) {
    let value = group.members[0];
    let (first_range, first_ref) = (program.ranges.len(), program.refs.len());
    for &range in &group.ranges {
        match program.ranges[first_range..].last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => program.ranges.push(range),
        }
    }
    for &member in &group.members {
        program.values[member].ranges = Span::default();
        program.values[value].has_zeros |= program.values[member].has_zeros;
        for index in std::mem::take(&mut program.values[member].refs).range() {
            let reference = program.refs[index];
            let at = reference.index as usize;
            let remains = match reference.kind {
                RefKind::Parameter => assigned[at],
                RefKind::Argument => program.value_of(function.var_lists[at]) != value,
                _ => {
                    program.accesses[at].value = value;
                    true
                }
            };
            program.refs.extend(remains.then_some(reference));
        }
    }
    program.refs[first_ref..].sort_unstable_by_key(|reference| (reference.pos, reference.kind));
    program.values[value].ranges = Span::new(first_range, program.ranges.len());
    program.values[value].refs = Span::new(first_ref, program.refs.len());
}
