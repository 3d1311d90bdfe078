//! Rule M2: merges the nodes of the data-flow graph into values, and finds where each is live.

use super::graph::{Flow, Graph, Kind, Node, UNDEFINED};
use super::scope::Scope;
use super::{Access, Notes, Origin, Treatment, Value, ValueId, Values, accepts_slot};
use crate::{BlockId, Function, InstId, OpId, OpKind, Operand, Target};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) fn name(target: &Target, function: &Function) -> Values {
    let (mut scope, flow) = (Scope::new(target, function), Flow::new(function));
    loop {
        let graph = Graph::new(target, function, &scope, &flow);
        let mixtures = graph.mixtures();
        if mixtures.is_empty() {
            let leaders = (0..graph.nodes.len()).collect();
            return Namer { target, function, scope: &scope, graph: &graph, leaders }.finish(&flow);
        }
        for name in mixtures {
            if std::mem::replace(&mut scope.merges[name], true) {
                scope.exempt(name);
            }
        }
    }
}

struct Namer<'a> {
    target: &'a Target,
    function: &'a Function,
    scope: &'a Scope,
    graph: &'a Graph<'a>,
    /// By node: itself, or a node that is the same value.
    leaders: Vec<usize>,
}

impl Namer<'_> {
    fn leader(&mut self, mut node: usize) -> usize {
        while self.leaders[node] != node {
            self.leaders[node] = self.leaders[self.leaders[node]];
            node = self.leaders[node];
        }
        node
    }

    /// The live nodes that `inst` defines.
    fn results(&self, inst: InstId) -> impl Iterator<Item = &Node> {
        let specs = &self.function.op(inst).operands;
        let defs =
            self.graph.touches(inst).iter().filter(|touch| specs[touch.position].role.is_def());
        defs.map(|touch| &self.graph.nodes[touch.node]).filter(|node| node.need > 0)
    }

    /// The node whose bits `node` keeps beside those that it writes.
    fn merged(node: &Node) -> usize {
        match node.kind {
            Kind::Result { spec, old, .. } if node.need > spec.width => old,
            _ => UNDEFINED,
        }
    }

    /// Whether `inst` may be dropped, has one live result, and reads only what `accepts` allows.
    fn is_repeatable(&self, inst: InstId, accepts: impl Fn(Operand) -> bool) -> bool {
        let (op, mut results) = (self.function.op(inst), self.results(inst));
        let mut operands = op.operands.iter().zip(self.function.operands(inst));
        !op.kind.is_effect()
            && results.next().is_some_and(|node| Self::merged(node) == UNDEFINED)
            && results.next().is_none()
            && operands.all(|(spec, &operand)| spec.role.is_def() || accepts(operand))
    }

    fn is_constant(&self, inst: InstId) -> bool {
        self.is_repeatable(inst, |operand| self.scope.is_constant(self.target, operand))
    }

    fn is_recomputable(&self, inst: InstId) -> bool {
        let is_tracked = |operand| {
            self.scope.name(self.target, operand).is_some_and(|(name, _)| self.scope.tracked[name])
        };
        let op = self.function.op(inst);
        op.kind == OpKind::Pure
            && self.is_repeatable(inst, |operand| {
                is_tracked(operand) || self.scope.is_constant(self.target, operand)
            })
            && (0..op.operands.len()).all(|position| !accepts_slot(self.function, inst, position))
    }

    fn merge_nodes(&mut self, flow: &Flow) {
        let (function, graph) = (self.function, self.graph);
        let mut constants = FxHashMap::default();
        for (index, node) in graph.nodes.iter().enumerate() {
            self.leaders[index] = match node.kind {
                _ if node.need == 0 => UNDEFINED,
                Kind::Narrow { source, .. } => source,
                Kind::Result { inst, .. } if self.is_constant(inst) => {
                    let operands = function.op(inst).operands.iter().zip(function.operands(inst));
                    let inputs: Vec<_> = operands
                        .filter(|(spec, _)| !spec.role.is_def())
                        .map(|(_, operand)| *operand)
                        .collect();
                    let position = graph.touches(inst).iter().position(|touch| touch.node == index);
                    let key =
                        (function.insts[inst].op, inputs, position, self.scope.banks[node.name]);
                    *constants.entry(key).or_insert(index)
                }
                _ => index,
            };
        }
        let mut joins: Vec<_> =
            flow.order.iter().flat_map(|block| &graph.entries[block.index()]).copied().collect();
        loop {
            let count = joins.len();
            joins.retain(|&join| self.leaders[join] == join && !self.remove_if_trivial(join));
            if joins.len() == count {
                break;
            }
        }
    }

    /// A join of one value with itself is that value, unless that exists only on the edge.
    fn remove_if_trivial(&mut self, join: usize) -> bool {
        let Kind::Join(_, args) = &self.graph.nodes[join].kind else { return false };
        let mut only = None;
        for &arg in args {
            let arg = self.leader(arg);
            let is_of_edge = matches!(self.graph.nodes[arg].kind, Kind::Given(Origin::Edge(..)));
            if is_of_edge || (arg != join && *only.get_or_insert(arg) != arg) {
                return false;
            }
        }
        self.leaders[join] = only.unwrap_or(UNDEFINED);
        true
    }

    /// The values, and by node the one that it is.
    fn number(&mut self) -> (Vec<Value>, Vec<ValueId>) {
        let nodes = &self.graph.nodes;
        let leading: Vec<_> = (0..nodes.len()).filter(|&node| self.leaders[node] == node).collect();
        let mut ids = vec![ValueId::UNDEFINED; nodes.len()];
        leading.iter().enumerate().for_each(|(id, &node)| ids[node] = ValueId::new(id));
        (0..nodes.len()).for_each(|node| ids[node] = ids[self.leader(node)]);
        let value = |node: &Node| {
            let (origin, recipe) = match node.kind {
                Kind::Given(ref origin) => (origin.clone(), None),
                Kind::Join(block, ref args) => {
                    (Origin::Join(block, args.iter().map(|&arg| ids[arg]).collect()), None)
                }
                Kind::Result { inst, .. } if self.is_constant(inst) => {
                    (Origin::Constant, Some(inst))
                }
                Kind::Result { inst, .. } => (Origin::Result(inst), None),
                Kind::Narrow { .. } => unreachable!("a narrow copy is its source"),
            };
            Value { origin, bank: self.scope.banks[node.name], width: u16::MAX, recipe }
        };
        let mut values: Vec<_> = leading.iter().map(|&node| value(&nodes[node])).collect();
        for (node, &id) in nodes.iter().zip(&ids) {
            values[id].width = values[id].width.min(node.least);
        }
        share_across_joins(&mut values);
        (values, ids)
    }

    fn treatment(&self, inst: InstId) -> Treatment {
        let op = self.function.op(inst);
        let defines =
            self.graph.touches(inst).iter().any(|touch| op.operands[touch.position].role.is_def());
        match op.kind {
            kind if kind.is_effect() => Treatment::Effect,
            _ if !defines => Treatment::Untracked,
            _ if self.results(inst).next().is_none() || self.is_constant(inst) => {
                Treatment::Absorbed
            }
            OpKind::Pure => Treatment::Pure,
            _ => Treatment::Transfer,
        }
    }

    fn finish(mut self, flow: &Flow) -> Values {
        self.merge_nodes(flow);
        let (function, graph) = (self.function, self.graph);
        let (values, ids) = self.number();
        let mut treatments = vec![Treatment::Absorbed; function.insts.len()];
        let mut accesses = Vec::with_capacity(graph.touches.len());
        for inst in flow.order.iter().flat_map(|&block| function.inst_ids(block)) {
            treatments[inst.index()] = self.treatment(inst);
            accesses.extend(graph.touches(inst).iter().map(|touch| {
                let is_def = function.op(inst).operands[touch.position].role.is_def();
                Access {
                    position: touch.position,
                    value: ids[touch.node],
                    merged: ids
                        [if is_def { Self::merged(&graph.nodes[touch.node]) } else { UNDEFINED }],
                    offset: touch.offset,
                    bank: self.scope.banks[touch.name],
                }
            }));
        }
        let live_in = |entries: &Vec<usize>| {
            let mut live: Vec<_> = entries
                .iter()
                .map(|&node| ids[node])
                .filter(|&id| id != ValueId::UNDEFINED)
                .collect();
            live.sort_unstable();
            live.dedup();
            live
        };
        let mut values = Values {
            pools: self.scope.pools.clone(),
            values,
            order: flow.order.clone(),
            predecessors: flow.predecessors.clone(),
            live_in: graph.entries.iter().map(live_in).collect(),
            treatments,
            tracked: self.scope.tracked[..function.vars.len()].to_vec(),
            arrivals: flow.arrivals.clone(),
            accesses,
            spans: graph.spans.clone(),
            notes: FxHashMap::default(),
        };
        values.notes = self.annotate(&values);
        values
    }

    fn annotate(&self, values: &Values) -> FxHashMap<InstId, Notes> {
        let mut by_op: FxHashMap<OpId, Vec<ValueId>> = FxHashMap::default();
        for (index, value) in values.values.iter().enumerate() {
            if let Some(recipe) = value.recipe {
                by_op.entry(self.function.insts[recipe].op).or_default().push(ValueId::new(index));
            }
        }
        let mut notes = FxHashMap::default();
        values
            .order
            .iter()
            .for_each(|&block| self.annotate_block(values, block, &by_op, &mut notes));
        notes
    }

    fn annotate_block(
        &self,
        values: &Values,
        block: BlockId,
        by_op: &FxHashMap<OpId, Vec<ValueId>>,
        all: &mut FxHashMap<InstId, Notes>,
    ) {
        let function = self.function;
        let mut live: FxHashSet<ValueId> = (function.edge_ids(block))
            .flat_map(|edge| {
                let arriving = &values.live_in[function.edges[edge].to.index()];
                arriving.iter().map(move |&value| values.before_edge(function, edge, value))
            })
            .collect();
        let mut gap: Vec<OpId> = Vec::new();
        for inst in
            function.inst_ids(block).rev().filter(|inst| values.treatments[inst.index()].is_point())
        {
            let (op, mut notes) = (function.op(inst), Notes::default());
            for access in values
                .accesses(inst)
                .iter()
                .filter(|access| op.operands[access.position].role.is_def())
            {
                live.remove(&access.value);
            }
            notes.dying.extend(values.inputs(function, inst).filter(|&input| live.insert(input)));
            if op.kind.is_effect() {
                let before = (function.blocks[block].insts.start..inst.0).rev().map(InstId);
                let floating = before.take_while(|&inst| !function.op(inst).kind.is_effect());
                gap = floating
                    .filter(|&inst| function.op(inst).kind == OpKind::Pure)
                    .map(|inst| function.insts[inst].op)
                    .collect();
                gap.sort_unstable();
                gap.dedup();
                notes.offered.extend(
                    gap.iter()
                        .filter_map(|op| by_op.get(op))
                        .flatten()
                        .filter(|value| live.contains(value)),
                );
            }
            let in_gap = |inst: InstId| gap.binary_search(&function.insts[inst].op).is_ok();
            let mut wanted: Vec<_> = values.inputs(function, inst).collect();
            let before = (function.blocks[block].insts.start..inst.0).rev().map(InstId);
            let copies = before.take_while(|inst| !values.treatments[inst.index()].is_point());
            let copies = copies.filter(|&inst| function.op(inst).kind == OpKind::Copy);
            let copied = copies.flat_map(|copy| values.inputs(function, copy));
            for value in values.inputs(function, inst).chain(copied) {
                if let Origin::Result(def) = values.values[value].origin
                    && live.contains(&value)
                    && self.is_recomputable(def)
                    && !in_gap(def)
                    && values.inputs(function, def).all(|input| live.contains(&input))
                {
                    notes.recomputable.push(value);
                    wanted.extend(values.inputs(function, def));
                }
            }
            notes.offered.extend(
                wanted.into_iter().filter(|&value| values.values[value].recipe.is_some_and(in_gap)),
            );
            for list in [&mut notes.offered, &mut notes.recomputable] {
                list.sort_unstable();
                list.dedup();
            }
            if notes != Notes::default() {
                all.insert(inst, notes);
            }
        }
    }
}

/// Gives joined values their least width, and a join of one constant with nothing its recipe.
fn share_across_joins(values: &mut [Value]) {
    let mut joins = Vec::new();
    let mut users = vec![Vec::new(); values.len()];
    let mut neighbours = vec![Vec::new(); values.len()];
    for (join, value) in values.iter().enumerate() {
        if let Origin::Join(_, args) = &value.origin {
            joins.push(join);
            for arg in args.iter().filter(|&&arg| arg != ValueId::UNDEFINED) {
                users[arg.index()].push(join);
                neighbours[arg.index()].push(join);
                neighbours[join].push(arg.index());
            }
        }
    }
    let mut pending: Vec<_> = (1..values.len()).collect();
    while let Some(value) = pending.pop() {
        for &other in &neighbours[value] {
            if values[other].width > values[value].width {
                values[other].width = values[value].width;
                pending.push(other);
            }
        }
    }
    // A join is unknown until an argument reaches it, and varies once two differ.
    let mut known: Vec<_> = values.iter().map(|value| Some(value.recipe)).collect();
    joins.iter().for_each(|&join| known[join] = None);
    let mut pending: Vec<_> = (1..values.len()).filter(|&value| known[value].is_some()).collect();
    while let Some(value) = pending.pop() {
        for &join in &users[value] {
            let met = if known[join].is_none() || known[join] == known[value] {
                known[value]
            } else {
                Some(None)
            };
            if std::mem::replace(&mut known[join], met) != met {
                pending.push(join);
            }
        }
    }
    joins.into_iter().for_each(|join| values[join].recipe = known[join].flatten());
}
