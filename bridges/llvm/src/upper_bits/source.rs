//! Finds a source instruction that reads bits of which nothing is known.
//!
//! The model makes such bits undefined, and any allocation matches an undefined bit. That is right
//! only if the source does not rely on them, so a function that may do so is undecided.
//!
//! The analysis is a taint analysis on a graph of copies, flow-sensitive only within a block. Each def
//! that replaces a whole cell is a node, and so is each variable, and what each cell brings into each block.

use super::classify_def;
use crate::target::{Architecture, UpperBits};
use regcert_spec::{BlockId, CellKind, Function, InstId, OpKind, Operand, Piece, Rest, Target};
use rustc_hash::FxHashMap;

/// The bits of one operand, in the cell where they reach highest.
#[derive(Clone, Copy)]
struct Extent {
    node: usize,
    bank: u8,
    start: u16,
    end: u16,
    /// Where the variable or register ends in that cell.
    owner_end: u16,
    cell_width: u16,
}

/// Bits that the source may rely on, though the model has them undefined.
#[derive(Clone, Copy)]
struct Taint {
    /// They are those from this bit up.
    start: u16,
    /// The source relies on them only after a `SUBREG_TO_REG`, which asserts that they are zero.
    needs_assertion: bool,
    origin: InstId,
}

#[derive(Clone, Copy)]
struct Edge {
    to: usize,
    /// Where the input ends.
    end: u16,
    /// Whether zeros above the input are zeros above the result.
    carries_zeros: bool,
    is_assertion: bool,
}

#[derive(Clone, Default)]
struct Node {
    edges: Vec<Edge>,
    /// The end of its widest read, and the reader.
    widest_read: Option<(u16, InstId)>,
    /// After each of its defs, all bits from this one up are zero.
    zeros_start: u16,
    /// The narrowest of its defs that zero the bits above them.
    narrowest_zeroing: Option<u16>,
    /// The start of its lowest taint, by [`Taint::needs_assertion`].
    taint_starts: [Option<u16>; 2],
}

struct Graph<'a> {
    architecture: Architecture,
    target: &'a Target,
    function: &'a Function,
    /// The variables, then the defs and the live-in values of cells.
    nodes: Vec<Node>,
    /// By variable, and after those by cell: the node of its last def in the current block.
    current_defs: FxHashMap<usize, usize>,
    block: BlockId,
    /// By block and cell, as numbered in `current_defs`: the node of what the block is entered with.
    live_ins: FxHashMap<(BlockId, usize), usize>,
    /// Likewise: the node of the block's last def.
    live_outs: FxHashMap<(BlockId, usize), usize>,
    seeds: Vec<(usize, Taint)>,
    /// Seeds that apply unless the bits of this input are zero from the taint's start up.
    conditional_seeds: Vec<(usize, usize, Taint)>,
    /// Seeds that apply if a def of this input zeroes from the taint's start up.
    dropped_zeros: Vec<(usize, usize, Taint)>,
}

/// The first instruction that reads bits of which nothing is known, after the one that made them.
/// `is_assertion` says whether a copy is a `SUBREG_TO_REG`.
pub(crate) fn find_unchecked_read(
    architecture: Architecture,
    target: &Target,
    function: &Function,
    is_assertion: impl Fn(InstId) -> bool,
) -> Option<[InstId; 2]> {
    let nodes = vec![Node::default(); function.vars.len()];
    let (current_defs, seeds, conditional_seeds, dropped_zeros) = Default::default();
    let mut graph = Graph {
        architecture,
        target,
        function,
        nodes,
        current_defs,
        block: BlockId(0),
        live_ins: FxHashMap::default(),
        live_outs: FxHashMap::default(),
        seeds,
        conditional_seeds,
        dropped_zeros,
    };
    for block in function.block_ids() {
        graph.block = block;
        for inst in function.inst_ids(block) {
            match function.op(inst).kind {
                OpKind::Copy => graph.add_copy(inst, is_assertion(inst)),
                _ => graph.add_operation(inst),
            }
        }
        for (owner, node) in std::mem::take(&mut graph.current_defs) {
            match owner < function.vars.len() {
                true => graph.merge_into(node, owner),
                false => _ = graph.live_outs.insert((block, owner), node),
            }
        }
    }
    graph.connect_live_ins();
    graph.resolve_seeds();
    graph.propagate_taints()
}

impl Graph<'_> {
    /// The extent of operand `position` of `inst`. A def of a whole cell starts a node.
    fn locate_operand(&mut self, inst: InstId, position: usize) -> Option<Extent> {
        let (target, function) = (self.target, self.function);
        let (operand, spec) =
            (function.operands(inst)[position], function.op(inst).operands[position]);
        let (register, mut offset) = match operand {
            Operand::Var { var, offset, .. } => (target.shape(function.vars[var].class), offset),
            Operand::Reg(register) => (&target.registers[register], 0),
            Operand::Undefined => return None,
        };
        let piece = *register.pieces.iter().find(|piece| {
            let is_inside = offset < piece.width;
            offset -= if is_inside { 0 } else { piece.width };
            is_inside
        })?;
        let cell = &target.cells[piece.cell];
        let replaces_cell =
            spec.role.is_def() && (spec.rest != Rest::Keeps || spec.width >= cell.width);
        let get_live_in = |piece: &Piece| function.vars.len() + piece.cell.index();
        let node = match operand {
            Operand::Var { var, .. }
                if replaces_cell && register.pieces.len() == 1 && offset == 0 =>
            {
                self.start_node([var.index()])
            }
            Operand::Var { var, .. } => self.get_current_node(var.index()),
            // Flags have no upper bits, and a zero cell has only zeros.
            _ if cell.kind == CellKind::Zero
                || usize::from(cell.bank) + 1 == target.banks.len() =>
            {
                return None;
            }
            _ if replaces_cell => self.start_node(register.pieces.iter().map(get_live_in)),
            _ => self.get_current_node(get_live_in(&piece)),
        };
        let (start, owner_end) = (piece.offset + offset, piece.offset + piece.width);
        let end = owner_end.min(start + spec.width);
        Some(Extent { node, bank: cell.bank, start, end, owner_end, cell_width: cell.width })
    }

    /// Adds the node of a def, which replaces those of `owners` for the rest of the block.
    fn start_node(&mut self, owners: impl IntoIterator<Item = usize>) -> usize {
        let node = self.nodes.len();
        self.nodes.push(Node::default());
        self.current_defs.extend(owners.into_iter().map(|owner| (owner, node)));
        node
    }

    fn get_current_node(&mut self, owner: usize) -> usize {
        match self.current_defs.get(&owner) {
            Some(&node) => node,
            None if owner < self.function.vars.len() => owner,
            None => self.intern_live_in(self.block, owner),
        }
    }

    fn intern_live_in(&mut self, block: BlockId, owner: usize) -> usize {
        *self.live_ins.entry((block, owner)).or_insert_with(|| {
            self.nodes.push(Node { zeros_start: u16::MAX, ..Node::default() });
            self.nodes.len() - 1
        })
    }

    /// Lets all bits of the node `from` reach the node `to`.
    fn merge_into(&mut self, from: usize, to: usize) {
        let widths = [to, from].map(|it| self.nodes[it].narrowest_zeroing);
        self.nodes[to].narrowest_zeroing = widths.into_iter().flatten().min();
        let edge = Edge { to, end: u16::MAX, carries_zeros: true, is_assertion: false };
        self.nodes[from].edges.push(edge);
    }

    /// Gives each live-in value of a cell what the predecessors of its block leave there.
    fn connect_live_ins(&mut self) {
        let function = self.function;
        let mut predecessors = vec![Vec::new(); function.blocks.len()];
        for block in function.block_ids() {
            function
                .edge_ids(block)
                .for_each(|edge| predecessors[function.edges[edge].to.index()].push(block));
        }
        let mut pending: Vec<(BlockId, usize)> = self.live_ins.keys().copied().collect();
        while let Some((block, owner)) = pending.pop() {
            for &predecessor in &predecessors[block.index()] {
                let key = (predecessor, owner);
                let last_def = self.live_outs.get(&key).copied();
                pending.extend(
                    (last_def.is_none() && !self.live_ins.contains_key(&key)).then_some(key),
                );
                let from = last_def.unwrap_or_else(|| self.intern_live_in(predecessor, owner));
                self.merge_into(from, self.live_ins[&(block, owner)]);
            }
        }
    }

    fn add_read(&mut self, inst: InstId, input: Extent, end: u16) {
        let widest = &mut self.nodes[input.node].widest_read;
        *widest = widest.filter(|known| known.0 >= end).or(Some((end, inst)));
    }

    fn raise_zeros_start(&mut self, node: usize, start: u16) -> bool {
        let known = &mut self.nodes[node].zeros_start;
        std::mem::replace(known, start.max(*known)) < start
    }

    /// LLVM's def of a sub-register preserves the variable's other bits unless it is `undef`. It knows
    /// that no write to the low half of a 64-bit general register does, so those are an any-extension.
    fn check_preserved_bits(&mut self, inst: InstId, position: usize, def: Extent) {
        let spec = self.function.op(inst).operands[position];
        let is_low_half = matches!(self.architecture, Architecture::X86 | Architecture::AArch64)
            && (self.target.banks[usize::from(def.bank)].as_str(), def.start, def.end)
                == ("integer", 0, 32);
        if let Operand::Var { var, fresh: false, .. } = self.function.operands(inst)[position]
            && spec.rest == Rest::Trashes
            && def.end - def.start < def.owner_end
            && !is_low_half
            && spec.width < self.target.classes[self.function.vars[var].class].width
        {
            let start = if def.start == 0 { def.end } else { 0 };
            self.seeds.push((def.node, Taint { start, needs_assertion: false, origin: inst }));
        }
    }

    fn add_copy(&mut self, inst: InstId, is_assertion: bool) {
        let (input, def) = (self.locate_operand(inst, 1), self.locate_operand(inst, 0));
        let (Some(input), Some(def)) = (input, def) else { return };
        let rest = self.function.op(inst).operands[0].rest;
        let carries_zeros = rest == Rest::Zeroes || def.end - def.start == def.cell_width;
        self.check_preserved_bits(inst, 0, def);
        if input.start != def.start {
            self.add_read(inst, input, input.end);
        }
        let edge = Edge { to: def.node, end: input.end, carries_zeros, is_assertion };
        self.nodes[input.node].edges.push(edge);

        let taint = |needs_assertion| Taint { start: def.end, needs_assertion, origin: inst };
        let [to, from] = [def, input].map(|it| self.target.banks[usize::from(it.bank)].as_str());
        if !carries_zeros {
            self.raise_zeros_start(def.node, u16::MAX);
            let is_narrow = self.architecture.has_own_liveness(to, def.end);
            self.dropped_zeros.extend(is_narrow.then_some((input.node, def.node, taint(false))));
        } else if to == "integer" && from != to && def.end == 32 && rest == Rest::Zeroes {
            // The move makes zeros that rule E3 only carries.
            self.conditional_seeds.push((input.node, def.node, taint(true)));
        }
    }

    fn add_operation(&mut self, inst: InstId) {
        let op = self.function.op(inst);
        let positions = |is_def: bool| {
            op.operands.iter().enumerate().filter(move |(_, spec)| spec.role.is_def() == is_def)
        };
        let read_width = self.architecture.find_read_width(op).unwrap_or(u16::MAX);
        for (position, _) in positions(false) {
            if let Some(input) = self.locate_operand(inst, position) {
                self.add_read(inst, input, input.end.min(read_width));
            }
        }
        for (position, spec) in positions(true) {
            let tied = spec.tied.and_then(|tied| self.locate_operand(inst, tied.into()));
            let Some(def) = self.locate_operand(inst, position) else { continue };
            if op.kind == OpKind::Undefine {
                continue;
            }
            let is_zeroing = spec.rest == Rest::Zeroes;
            self.raise_zeros_start(def.node, if is_zeroing { def.end } else { u16::MAX });
            self.check_preserved_bits(inst, position, def);
            if spec.rest == Rest::Keeps {
                continue;
            }
            let taint = |needs_assertion| Taint { start: def.end, needs_assertion, origin: inst };
            let written = (def.bank, def.end - def.start);
            match classify_def(self.architecture, self.target, (op, spec), written) {
                UpperBits::Zeroed => {
                    let narrowest = &mut self.nodes[def.node].narrowest_zeroing;
                    *narrowest = Some(narrowest.map_or(def.end, |known| known.min(def.end)));
                }
                UpperBits::Inherited => match tied {
                    Some(input) => {
                        self.conditional_seeds.push((input.node, def.node, taint(false)));
                        let (to, end) = (def.node, input.end);
                        let edge = Edge { to, end, carries_zeros: true, is_assertion: false };
                        self.nodes[input.node].edges.push(edge);
                    }
                    // With an undefined input, the result is defined only if it is written.
                    None if spec.tied.is_some() => {}
                    None => self.seeds.push((def.node, taint(false))),
                },
                UpperBits::Unreliable => self.seeds.push((def.node, taint(true))),
                UpperBits::Unchecked => self.seeds.push((def.node, taint(false))),
                UpperBits::Kept | UpperBits::Unspecified => {}
            }
        }
    }

    /// Adds to `seeds` those of the other two lists that apply.
    fn resolve_seeds(&mut self) {
        let node_count = if self.conditional_seeds.is_empty() { 0 } else { self.nodes.len() };
        let mut pending: Vec<usize> = (0..node_count).collect();
        while let Some(node) = pending.pop() {
            for index in 0..self.nodes[node].edges.len() {
                let (edge, start) = (self.nodes[node].edges[index], self.nodes[node].zeros_start);
                let is_carried = edge.carries_zeros && start <= edge.end;
                if self.raise_zeros_start(edge.to, if is_carried { start } else { u16::MAX }) {
                    pending.push(edge.to);
                }
            }
        }
        for &(input, node, taint) in &self.conditional_seeds {
            self.seeds
                .extend((self.nodes[input].zeros_start > taint.start).then_some((node, taint)));
        }
        for &(input, node, taint) in &self.dropped_zeros {
            let is_zeroed =
                self.nodes[input].narrowest_zeroing.is_some_and(|end| end <= taint.start);
            self.seeds.extend(is_zeroed.then_some((node, taint)));
        }
    }

    fn propagate_taints(&mut self) -> Option<[InstId; 2]> {
        while let Some((index, taint)) = self.seeds.pop() {
            let node = &mut self.nodes[index];
            let known = &mut node.taint_starts[usize::from(taint.needs_assertion)];
            if known.is_some_and(|start| start <= taint.start) {
                continue;
            }
            *known = Some(taint.start);
            if let Some((end, reader)) = node.widest_read
                && end > taint.start
                && !taint.needs_assertion
            {
                return Some([taint.origin, reader]);
            }
            for edge in node.edges.iter().filter(|edge| taint.start <= edge.end) {
                let needs_assertion = taint.needs_assertion && !edge.is_assertion;
                self.seeds.push((edge.to, Taint { needs_assertion, ..taint }));
            }
        }
        None
    }
}
