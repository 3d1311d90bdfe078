//! Terminators and their edges.
//!
//! No code may follow a terminator in its block. So its results are read only beyond *easy* edges:
//! those that clobber nothing, and that can be split or are the only way into their block.

use super::draft::Draft;
use super::{Builder, Held, PlannedEdge};
use crate::Feature;
use regcert_spec::{ClassId, OpKind, Rest, Role, VarId};

impl<'a> Builder<'a> {
    pub(super) fn terminate(&mut self) {
        let rigid = self.dice.maybe(Feature::Unsplittable, 25);
        let mut edges: Vec<PlannedEdge> = Vec::new();
        for to in self.graph.successors[self.current].clone() {
            let lands = self.blocks[to].landing.is_some();
            let fixed = self.dice.maybe(Feature::Unsplittable, if lands { 70 } else { 5 });
            let params = self.blocks[to].params.clone();
            let mut args: Vec<VarId> =
                params.into_iter().map(|param| self.argument(self.class_of(param))).collect();
            // Nothing could tell two edges to one block apart, if neither can be split.
            if let Some(twin) = edges.iter().find(|edge| edge.to == to && !edge.splittable) {
                args.clone_from(&twin.args);
            }
            edges.push(PlannedEdge { to, args, splittable: !(rigid || fixed) });
        }
        let (draft, registers) = self.terminator(&edges);
        let known = self.scope.len();
        self.emit(draft);
        self.held.clear();
        let results = self.scope.split_off(known);
        for edge in &mut edges {
            if self.is_easy(edge) {
                self.pass_results(edge, &results);
            }
            if self.is_private(edge) {
                self.blocks[edge.to].arrivals.clone_from(&registers);
                self.blocks[edge.to].inherited.clone_from(&results);
            }
        }
        if edges.iter().all(|edge| self.is_easy(edge)) {
            self.scope.extend(results);
        }
        self.blocks[self.current].edges = edges;
    }

    /// Whether `edge` is the only way into its block, and leaves registers alone.
    fn is_private(&self, edge: &PlannedEdge) -> bool {
        self.blocks[edge.to].landing.is_none() && self.graph.entries[edge.to] == 1
    }

    fn is_easy(&self, edge: &PlannedEdge) -> bool {
        self.is_private(edge) || edge.splittable && self.blocks[edge.to].landing.is_none()
    }

    /// A variable for a parameter of `class`, defined here if there is none.
    fn argument(&mut self, class: ClassId) -> VarId {
        let machine = self.machine;
        let parent = machine.traits(class).parent;
        self.some_var(|other| machine.traits(other).parent == parent).unwrap_or_else(|| {
            let var = self.new_var(class);
            let mut draft = self.draft("op", OpKind::Effect);
            self.add_plain(&mut draft, Role::Def, self.whole(var), false);
            self.emit(draft);
            var
        })
    }

    fn pass_results(&mut self, edge: &mut PlannedEdge, results: &[VarId]) {
        for arg in &mut edge.args {
            let result = results.iter().find(|&&var| self.class_of(var) == self.class_of(*arg));
            if let Some(&result) = result.filter(|_| self.dice.chance(50)) {
                *arg = result;
            }
        }
    }

    /// The terminator, and the physical registers that hold values after it.
    fn terminator(&mut self, edges: &[PlannedEdge]) -> (Draft<'a>, Vec<Held>) {
        let defs = self.dice.maybe(Feature::TerminatorDefs, 35);
        let twice = self.dice.maybe(Feature::ReturnsTwice, 25);
        if twice && edges.first().is_some_and(|edge| self.is_private(edge)) {
            return self.call("setjmp", OpKind::ReturnsTwice, defs);
        }
        let unwinds = edges.iter().any(|edge| self.blocks[edge.to].landing.is_some());
        if self.dice.maybe(Feature::Calls, if unwinds { 70 } else { 5 }) {
            return self.call("invoke", OpKind::Call, defs);
        }
        let mut inputs = if edges.is_empty() { self.some_registers(2) } else { Vec::new() };
        let flags = self.machine.flags.filter(|_| self.dice.chance(50) && edges.len() > 1);
        inputs.extend(flags.map(|flags| (flags, None)));
        inputs.iter().for_each(|&held| self.send(held));
        self.held.clear();
        let opcode = ["ret", "jump", "branch", "switch"][edges.len().min(3)];
        let mut draft = self.draft(opcode, OpKind::Effect);
        for &(register, _) in &inputs {
            draft.physical(Role::Use, register, Rest::Keeps);
        }
        self.add_operands(&mut draft, defs, false);
        let flags = flags.filter(|_| self.dice.chance(40) && draft.op.clobbers.is_empty());
        (draft, flags.map(|flags| (flags, None)).into_iter().collect())
    }
}
