//! A function's allocated code, with the bits that each place must hold at each point.

use super::Setting;
use super::instruction::{Instruction, Kind, Needs};
use super::storage::{Place, Storage};
use crate::deadline::Deadline;
use regcert_allocators::region::{Code, Node};
use regcert_spec::{BlockId, CellKind, OpId, OpKind};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// A block or an edge that can be reached.
pub(super) struct Site {
    pub node: Node,
    pub instructions: Vec<Instruction>,
    pub predecessors: Vec<usize>,
    pub successors: Vec<usize>,
    pub frequency: i64,
    /// Whether it is a block, or an edge with a block of its own.
    pub has_room: bool,
    needs: Needs,
}

impl Site {
    pub fn is_block(&self) -> bool {
        matches!(self.node, Node::Block(_))
    }
}

pub(super) struct Program<'a> {
    pub storage: Storage<'a>,
    /// In reverse postorder.
    pub sites: Vec<Site>,
    /// By cell: how many instructions write it.
    pub writes: Vec<usize>,
    /// By site, segment and pure op: how many more runs of it the source has there.
    pub spare_runs: FxHashMap<(usize, usize, OpId), i64>,
    /// By cell: whether it reads the same throughout.
    is_constant: Vec<bool>,
}

impl<'a> Program<'a> {
    /// Returns `None` if `deadline` passes.
    pub fn new(code: &Code<'a>, setting: &Setting, deadline: &Deadline) -> Option<Self> {
        let with_edges =
            |&block| std::iter::once(Node::Block(block)).chain(code.successors(Node::Block(block)));
        let nodes: Vec<_> = setting.order.iter().flat_map(with_edges).collect();
        let numbers: FxHashMap<_, _> = nodes.iter().copied().zip(0..).collect();
        let number = |node| numbers.get(&node).copied();
        let mut program = Self {
            storage: Storage::new(code),
            sites: Vec::new(),
            writes: vec![0; code.target.cells.len()],
            spare_runs: FxHashMap::default(),
            is_constant: code.target.cells.iter().map(|it| it.kind != CellKind::General).collect(),
        };
        for node in nodes {
            let (instructions, frequency, has_room) = match node {
                Node::Block(block) => {
                    (program.block(code, block), setting.prices.block(block), true)
                }
                Node::Edge(edge) => {
                    let storage = &program.storage;
                    let effect = code.function.edges[edge].effect.as_deref();
                    let arrival = effect.map(|effect| Instruction::arrival(storage, effect));
                    let steps = code.steps(node).iter();
                    let steps = steps.map(|step| Instruction::new(code, storage, step, None));
                    let all = arrival.into_iter().chain(steps).collect();
                    (all, setting.prices.edge(edge), code.has_own_block(edge))
                }
            };
            program.sites.push(Site {
                node,
                instructions,
                predecessors: code.predecessors(node).filter_map(number).collect(),
                successors: code.successors(node).filter_map(number).collect(),
                frequency,
                has_room,
                needs: Needs::new(),
            });
        }
        program.count_writes();
        program.find_needs(deadline).then_some(program)
    }

    fn block(&mut self, code: &Code, block: BlockId) -> Vec<Instruction> {
        let (function, site) = (code.function, self.sites.len());
        let mut effects = Vec::new();
        for inst in function.inst_ids(block) {
            let key = (site, effects.len(), function.insts[inst].op);
            match function.op(inst).kind {
                OpKind::Pure => *self.spare_runs.entry(key).or_default() += 1,
                kind => effects.extend(kind.is_effect().then_some(inst)),
            }
        }
        let mut segment = 0;
        let decode = |step| {
            let mut it = Instruction::new(code, &self.storage, step, effects.get(segment).copied());
            it.segment = segment;
            if let (Some(base), OpKind::Pure) = (it.base(), it.op.kind) {
                *self.spare_runs.entry((site, segment, base)).or_default() -= 1;
            }
            segment += usize::from(it.op.kind.is_effect());
            it
        };
        code.steps(Node::Block(block)).iter().map(decode).collect()
    }

    fn count_writes(&mut self) {
        for instruction in self.sites.iter().flat_map(|site| &site.instructions) {
            let defs = instruction.defs().flat_map(|(_, access)| &access.parts);
            for cell in defs.map(|part| part.place).filter(|&place| !self.storage.is_slot(place)) {
                self.writes[cell] += 1;
                self.is_constant[cell] &= self.storage.target.cells[cell].kind == CellKind::Zero;
            }
            instruction.op.clobbers.iter().for_each(|it| self.is_constant[it.cell.index()] = false);
        }
    }

    /// Returns whether it has reached the fixed point before `deadline`.
    fn find_needs(&mut self, deadline: &Deadline) -> bool {
        /// The number of sites between two reads of the clock.
        const CLOCK_INTERVAL: usize = 64;
        let mut visit_count = 0usize;
        let mut pending: BTreeSet<_> = (0..self.sites.len()).collect();
        while let Some(index) = pending.pop_last() {
            visit_count += 1;
            if visit_count.is_multiple_of(CLOCK_INTERVAL) && deadline.has_passed() {
                return false;
            }
            let mut needs = self.needs_at(index, self.sites[index].instructions.len());
            let site = &mut self.sites[index];
            for instruction in site.instructions.iter_mut().rev() {
                (instruction.accesses, instruction.tangles) =
                    instruction.go_back(&self.storage, &mut needs);
            }
            if needs != site.needs {
                site.needs = needs;
                pending.extend(&site.predecessors);
            }
        }
        true
    }

    /// The needs at the start of `site`.
    pub fn needs(&self, site: usize) -> &Needs {
        &self.sites[site].needs
    }

    /// The needs just before the instruction at `position` of `site`.
    pub fn needs_at(&self, site: usize, position: usize) -> Needs {
        let mut needs = Needs::new();
        for (&place, &bits) in self.sites[site].successors.iter().flat_map(|&to| self.needs(to)) {
            let need = needs.entry(place).or_default();
            *need = bits.max(*need);
        }
        for instruction in self.sites[site].instructions[position..].iter().rev() {
            instruction.go_back(&self.storage, &mut needs);
        }
        needs
    }

    /// Where `instruction` writes, if it gives the same value anywhere and harms no pool.
    pub fn constant_def(&self, setting: &Setting, instruction: &Instruction) -> Option<usize> {
        let is_repeatable = instruction.kind == Kind::Forget
            || (matches!(instruction.kind, Kind::Op { .. }) && instruction.op.kind == OpKind::Pure);
        let mut defs = instruction.defs();
        let (position, def) = defs.next().filter(|_| is_repeatable && defs.next().is_none())?;
        let is_constant = |place: Place| self.is_constant.get(place) == Some(&true);
        let mut others = instruction.accesses.iter().enumerate().filter(|(at, _)| *at != position);
        let mut clobbers = instruction.op.clobbers.iter();
        (others.all(|(_, input)| input.parts.iter().all(|part| is_constant(part.place)))
            && clobbers.all(|piece| !setting.is_pooled(piece.cell.index()))
            && def.place().is_some_and(|place| !self.storage.is_slot(place))
            && def.is_plain()
            && !def.merges)
            .then_some(position)
    }
}
