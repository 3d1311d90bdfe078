//! The flow of data between tracked names, with one node for each def and for each name that is
//! live into a block. [`naming`](super::naming) merges the nodes into values.

use super::{Origin, scope::Scope};
use crate::{
    BlockId, EdgeId, Function, InstId, OpKind, Operand, OperandSpec, Piece, Rest, Span, Target,
};

use std::collections::BTreeSet;

pub(super) const UNDEFINED: usize = 0;

pub(super) enum Kind {
    /// Anything but a join or a result.
    Given(Origin),
    /// One node for each predecessor.
    Join(BlockId, Vec<usize>),
    /// A def, and the node whose higher bits it keeps.
    Result { inst: InstId, spec: OperandSpec, old: usize },
    /// A copy into the low bits of a name whose higher bits are defined.
    Narrow { source: usize, width: u16 },
}

pub(super) struct Node {
    pub kind: Kind,
    pub name: usize,
    /// How many of its low bits some effect depends on. It is dead if none.
    pub need: u16,
    /// The fewest bits that an instruction takes of it.
    pub least: u16,
}

/// A tracked operand.
pub(super) struct Touch {
    pub position: usize,
    pub node: usize,
    pub name: usize,
    pub offset: u16,
}

/// The reachable part of the control-flow graph.
pub(super) struct Flow {
    pub order: Vec<BlockId>,
    pub predecessors: Vec<Vec<(BlockId, EdgeId)>>,
    pub arrivals: Vec<usize>,
}

impl Flow {
    pub fn new(function: &Function) -> Self {
        let mut seen = vec![false; function.blocks.len()];
        let (mut order, mut stack) =
            (Vec::new(), vec![(BlockId(0), function.edge_ids(BlockId(0)))]);
        while let Some((block, edges)) = stack.last_mut() {
            match edges.next().map(|edge| function.edges[edge].to) {
                Some(to) if !std::mem::replace(&mut seen[to.index()], true) => {
                    stack.push((to, function.edge_ids(to)))
                }
                Some(_) => {}
                None => {
                    order.push(*block);
                    stack.pop();
                }
            }
        }
        order.reverse();
        let mut predecessors = vec![Vec::new(); function.blocks.len()];
        let mut arrivals = vec![0; function.edges.len()];
        for &block in &order {
            for edge in function.edge_ids(block) {
                let list = &mut predecessors[function.edges[edge].to.index()];
                arrivals[edge.index()] = list.len();
                list.push((block, edge));
            }
        }
        Self { order, predecessors, arrivals }
    }
}

pub(super) struct Graph<'a> {
    target: &'a Target,
    function: &'a Function,
    scope: &'a Scope,
    flow: &'a Flow,
    pub nodes: Vec<Node>,
    /// By block: the nodes of the names that are live into it, and of its parameters.
    pub entries: Vec<Vec<usize>>,
    pub touches: Vec<Touch>,
    /// By instruction, in `touches`.
    pub spans: Vec<Span>,
    /// By name: the node that it holds, and the block in which it got it.
    current: Vec<(usize, BlockId)>,
    block: BlockId,
}

impl<'a> Graph<'a> {
    pub fn new(
        target: &'a Target,
        function: &'a Function,
        scope: &'a Scope,
        flow: &'a Flow,
    ) -> Self {
        let mut graph = Self {
            target,
            function,
            scope,
            flow,
            nodes: Vec::new(),
            entries: vec![Vec::new(); function.blocks.len()],
            touches: Vec::new(),
            spans: vec![Span::default(); function.insts.len()],
            current: vec![(UNDEFINED, BlockId(0)); scope.tracked.len()],
            block: BlockId(0),
        };
        graph.add(Kind::Given(Origin::Undefined), 0, u16::MAX);
        graph.add_entries();
        for &block in &flow.order {
            graph.walk(block);
        }
        graph.find_needs();
        graph
    }

    pub fn touches(&self, inst: InstId) -> &[Touch] {
        &self.touches[self.spans[inst.index()].range()]
    }

    /// The names whose higher bits matter where the graph has taken a def for all of them.
    pub fn mixtures(&self) -> BTreeSet<usize> {
        let is_mixture = |node: &&Node| match node.kind {
            Kind::Narrow { width, .. } => node.need > width,
            Kind::Result { inst, spec, old } if node.need > spec.width => {
                let held = |position: u16| {
                    self.touches(inst).iter().find(|touch| touch.position == usize::from(position))
                };
                let is_copy = self.function.op(inst).kind == OpKind::Copy;
                let tied_elsewhere =
                    spec.tied.is_some_and(|tied| held(tied).is_none_or(|touch| touch.node != old));
                (old != UNDEFINED && tied_elsewhere)
                    || (is_copy && spec.rest == Rest::Zeroes && held(1).is_some())
            }
            _ => false,
        };
        self.nodes.iter().filter(is_mixture).map(|node| node.name).collect()
    }

    fn add(&mut self, kind: Kind, name: usize, least: u16) -> usize {
        self.nodes.push(Node { kind, name, need: 0, least });
        self.nodes.len() - 1
    }

    fn tracked(&self, operand: Operand) -> Option<(usize, u16)> {
        self.scope.name(self.target, operand).filter(|&(name, _)| self.scope.tracked[name])
    }

    /// Whether a def leaves higher bits of its variable or cell as they were.
    fn keeps_rest(&self, spec: &OperandSpec, operand: Operand) -> bool {
        let whole = match operand {
            Operand::Var { var, fresh: false, .. } => {
                self.target.classes[self.function.vars[var].class].width
            }
            Operand::Reg(register) => {
                self.target.cells[self.target.registers[register].pieces[0].cell].width
            }
            _ => 0,
        };
        spec.rest == Rest::Keeps && spec.width < whole
    }

    /// By name: the blocks that read it before they write it, and those that write it.
    fn exposures(&self) -> Vec<(Vec<BlockId>, Vec<BlockId>)> {
        let function = self.function;
        let mut found = vec![(Vec::new(), Vec::new()); self.scope.tracked.len()];
        for &block in &self.flow.order {
            let mut note = |name: usize, is_write: bool| {
                let (reads, writes): &mut (Vec<_>, Vec<_>) = &mut found[name];
                let is_written = writes.last() == Some(&block);
                let list = if is_write { writes } else { reads };
                if self.scope.tracked[name] && !is_written && list.last() != Some(&block) {
                    list.push(block);
                }
            };
            function.params(block).iter().for_each(|param| note(param.index(), true));
            for inst in function.inst_ids(block) {
                for writing in [false, true] {
                    for (spec, &operand) in
                        function.op(inst).operands.iter().zip(function.operands(inst))
                    {
                        let overwrites = spec.role.is_def() && !self.keeps_rest(spec, operand);
                        if let Some((name, _)) =
                            self.tracked(operand).filter(|_| overwrites == writing)
                        {
                            note(name, writing);
                        }
                    }
                }
            }
            function
                .edge_ids(block)
                .flat_map(|edge| function.args(edge))
                .for_each(|arg| note(arg.index(), false));
        }
        found
    }

    fn add_entries(&mut self) {
        let (function, flow) = (self.function, self.flow);
        let mut marks = vec![(usize::MAX, usize::MAX); function.blocks.len()];
        for (name, (mut pending, writes)) in self.exposures().into_iter().enumerate() {
            writes.iter().for_each(|block| marks[block.index()].1 = name);
            while let Some(block) = pending.pop() {
                if std::mem::replace(&mut marks[block.index()].0, name) != name {
                    self.add_entry(block, name);
                    let before = flow.predecessors[block.index()].iter().map(|&(from, _)| from);
                    pending.extend(before.filter(|from| marks[from.index()].1 != name));
                }
            }
        }
        for &block in &flow.order {
            for param in
                function.params(block).iter().filter(|param| self.scope.tracked[param.index()])
            {
                self.add_entry(block, param.index());
            }
        }
    }

    fn add_entry(&mut self, block: BlockId, name: usize) {
        let kind = match (block, self.scope.cell(name)) {
            (BlockId(0), None) => return,
            (BlockId(0), Some(cell)) => Kind::Given(Origin::Entry(cell)),
            _ => Kind::Join(block, Vec::new()),
        };
        let node = self.add(kind, name, u16::MAX);
        self.entries[block.index()].push(node);
    }

    fn read(&self, name: usize) -> usize {
        Some(self.current[name])
            .filter(|held| held.1 == self.block)
            .map_or(UNDEFINED, |held| held.0)
    }

    fn write(&mut self, name: usize, node: usize) {
        self.current[name] = (node, self.block);
    }

    fn walk(&mut self, block: BlockId) {
        self.block = block;
        for &node in &self.entries[block.index()] {
            self.current[self.nodes[node].name] = (node, block);
        }
        for inst in self.function.inst_ids(block) {
            let start = self.touches.len();
            self.instruction(inst);
            self.touches[start..].sort_by_key(|touch| touch.position);
            self.spans[inst.index()] = Span::new(start, self.touches.len());
        }
        self.function.edge_ids(block).for_each(|edge| self.edge(edge));
    }

    fn instruction(&mut self, inst: InstId) {
        let (op, operands) = (self.function.op(inst), self.function.operands(inst));
        let start = self.touches.len();
        let all = || op.operands.iter().zip(operands).enumerate();
        for (position, (spec, &operand)) in all().filter(|(_, (spec, _))| !spec.role.is_def()) {
            if let Some((name, offset)) = self.tracked(operand) {
                let node = self.read(name);
                self.nodes[node].least = self.nodes[node].least.min(offset + spec.width);
                self.touches.push(Touch { position, node, name, offset });
            }
        }
        for piece in op.clobbers.iter().filter(|piece| piece.offset == 0) {
            self.write(self.scope.cell_name(piece.cell), UNDEFINED);
        }
        for (position, (&spec, &operand)) in all().filter(|(_, (spec, _))| spec.role.is_def()) {
            let Some((name, offset)) = self.tracked(operand) else { continue };
            let old = if self.keeps_rest(&spec, operand) { self.read(name) } else { UNDEFINED };
            let renamed = match (op.kind, self.touches.get(start)) {
                (OpKind::Undefine, _) => Some(old),
                (OpKind::Copy, None) if operands[1] == Operand::Undefined => Some(old),
                (OpKind::Copy, Some(from)) if from.node == UNDEFINED => Some(old),
                (OpKind::Copy, Some(from))
                    if from.offset == 0
                        && (old == UNDEFINED || !self.scope.merges[name])
                        && self.scope.banks[from.name] == self.scope.banks[name] =>
                {
                    let (source, width) = (from.node, spec.width);
                    Some(if old == UNDEFINED {
                        source
                    } else {
                        self.add(Kind::Narrow { source, width }, name, width)
                    })
                }
                _ => None,
            };
            let node = renamed
                .unwrap_or_else(|| self.add(Kind::Result { inst, spec, old }, name, spec.width));
            self.write(name, node);
            let node = if renamed.is_some() { UNDEFINED } else { node };
            self.touches.push(Touch { position, node, name, offset });
        }
    }

    fn edge(&mut self, edge: EdgeId) {
        let (function, to) = (self.function, self.function.edges[edge].to);
        let entries = std::mem::take(&mut self.entries[to.index()]);
        // Parameters were added last, in order.
        let args = function.args(edge).iter().filter(|arg| self.scope.tracked[arg.index()]);
        let live = entries.len() - args.clone().count();
        let sources = entries[..live]
            .iter()
            .map(|&node| self.nodes[node].name)
            .chain(args.map(|arg| arg.index()));
        for (&join, name) in entries.iter().zip(sources.collect::<Vec<_>>()) {
            let node = self.after_effect(edge, name);
            if let Kind::Join(_, args) = &mut self.nodes[join].kind {
                args.push(node);
            }
        }
        self.entries[to.index()] = entries;
    }

    /// What `name` holds once the effect of `edge` has happened.
    fn after_effect(&mut self, edge: EdgeId, name: usize) -> usize {
        let (target, function) = (self.target, self.function);
        let (Some(effect), Some(cell)) = (&function.edges[edge].effect, self.scope.cell(name))
        else {
            return self.read(name);
        };
        if let Some(&register) =
            effect.defs.iter().rfind(|&&def| target.registers[def].pieces[0].cell == cell)
        {
            return self.add(
                Kind::Given(Origin::Edge(edge, register)),
                name,
                target.registers[register].pieces[0].width,
            );
        }
        let destroys = |piece: &Piece| piece.cell == cell && piece.offset == 0;
        if effect.clobbers.iter().any(destroys) { UNDEFINED } else { self.read(name) }
    }

    fn reads(&self, inst: InstId) -> impl Iterator<Item = (usize, u16)> {
        let specs = &self.function.op(inst).operands;
        let uses = self.touches(inst).iter().filter(|touch| !specs[touch.position].role.is_def());
        uses.map(|touch| (touch.node, touch.offset + specs[touch.position].width))
    }

    fn find_needs(&mut self) {
        let insts = (0..self.function.insts.len()).map(InstId::new);
        let effects = insts.filter(|&inst| self.function.op(inst).kind.is_effect());
        let mut pending: Vec<_> = effects.flat_map(|inst| self.reads(inst)).collect();
        while let Some((node, need)) = pending.pop() {
            if node == UNDEFINED || self.nodes[node].need >= need {
                continue;
            }
            self.nodes[node].need = need;
            match self.nodes[node].kind {
                Kind::Given(_) => {}
                Kind::Join(_, ref args) => pending.extend(args.iter().map(|&arg| (arg, need))),
                Kind::Narrow { source, width } => pending.push((source, need.min(width))),
                Kind::Result { inst, spec, old } => {
                    pending.extend(self.reads(inst));
                    pending.extend((need > spec.width).then_some((old, need)));
                }
            }
        }
    }
}
