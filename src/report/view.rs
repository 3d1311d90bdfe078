//! What the page needs to draw one allocated function. `page/function.js` lays it out.

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexSet;
use regcert_allocators::region::RegionTree;
use regcert_spec::interpreter::{Move, Write};
use regcert_spec::{
    Action, Allocation, BlockId, CellId, CellKind, Function, InstId, Location, OpKind, Operand,
    StepId, Target, VarId, text,
};
use regcert_validator::Refutation;
use serde::Serialize;
use std::collections::BTreeSet;

/// One allocated function, compressed, so that the page unpacks only what is looked at.
#[derive(Clone, Debug, Serialize)]
pub struct View {
    pub(super) source: String,
    pub(super) allocated: String,
}

/// An instruction: its text, whether it is an effect, and the variables or lanes that it writes
/// and reads.
#[derive(Serialize)]
struct Line(String, u8, Vec<usize>, Vec<usize>);

#[derive(Serialize)]
struct Block {
    name: String,
    frequency: f64,
    /// The regions around it, from the innermost out; the few that the page has room for.
    regions: Vec<u32>,
    params: Vec<usize>,
    args: Vec<usize>,
    successors: Vec<u32>,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Source<'a> {
    /// Each bank's name, and how many of its cells may be allocated.
    banks: Vec<(&'a str, usize)>,
    /// Each variable's name, bank and number of cells.
    vars: Vec<(String, u8, usize)>,
    blocks: Vec<Block>,
}

#[derive(Default, Serialize)]
struct Allocated {
    /// Each location's name, its bank or `None` for a slot, and its place among those.
    lanes: Vec<(String, Option<u8>, u32)>,
    /// Each block's successors, their frequencies, and its instructions.
    blocks: Vec<(Vec<u32>, Vec<f64>, Vec<Line>)>,
    /// The source blocks on the path of a refutation.
    path: Vec<u32>,
    /// The instruction at fault, and then the writes that led to it.
    faults: Vec<u32>,
}

/// Regions shown around one block.
const REGION_DEPTH: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Lane {
    Cell(CellId),
    Slot(u32),
}

impl View {
    /// The view of a well-formed allocation, which may be wrong.
    pub fn new(
        target: &Target,
        function: &Function,
        allocation: &Allocation,
        refutation: Option<&Refutation>,
    ) -> Self {
        let mut allocated = allocated(target, function, allocation);
        if let Some(refutation) = refutation {
            allocated.mark(target, function, allocation, refutation);
        }
        Self { source: pack(&source(target, function)), allocated: pack(&allocated) }
    }
}

fn pack(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("a view has only string keys");
    BASE64_STANDARD.encode(miniz_oxide::deflate::compress_to_vec_zlib(&json, 3))
}

fn source<'a>(target: &'a Target, function: &Function) -> Source<'a> {
    let allocatable = target.allocatable();
    let cells: BTreeSet<CellId> =
        allocatable.flat_map(|&id| &target.registers[id].pieces).map(|piece| piece.cell).collect();
    let size =
        |bank| cells.iter().filter(|&&id| usize::from(target.cells[id].bank) == bank).count();
    let var = |(index, var): (usize, &regcert_spec::Variable)| {
        let pieces = &target.shape(var.class).pieces;
        (function.var_name(VarId::new(index)), target.cells[pieces[0].cell].bank, pieces.len())
    };
    let tree = RegionTree::new(function);
    let block = |id: BlockId| {
        let regions = std::iter::successors(Some(tree.of_block(id)), |&region| tree[region].parent);
        Block {
            name: function.block_name(id),
            frequency: function.blocks[id].frequency,
            regions: regions.take(REGION_DEPTH).map(|region| region.0).collect(),
            params: function.params(id).iter().map(|var| var.index()).collect(),
            args: function
                .edge_ids(id)
                .flat_map(|it| function.args(it))
                .map(|it| it.index())
                .collect(),
            successors: function.edge_ids(id).map(|edge| function.edges[edge].to.0).collect(),
            lines: function.inst_ids(id).map(|inst| inst_line(target, function, inst)).collect(),
        }
    };
    Source {
        banks: target.banks.iter().enumerate().map(|(bank, name)| (&**name, size(bank))).collect(),
        vars: function.vars.iter().enumerate().map(var).collect(),
        blocks: function.block_ids().map(block).collect(),
    }
}

fn inst_line(target: &Target, function: &Function, inst: InstId) -> Line {
    let op = function.op(inst);
    let mut line =
        Line(text::inst(target, function, inst), op.kind.is_effect().into(), vec![], vec![]);
    for (spec, &operand) in op.operands.iter().zip(function.operands(inst)) {
        let Operand::Var { var, fresh, .. } = operand else { continue };
        let is_whole = fresh || spec.width == target.classes[function.vars[var].class].width;
        if spec.role.is_def() && (is_whole || op.kind == OpKind::Undefine) {
            line.2.push(var.index());
        } else {
            line.3.push(var.index());
        }
    }
    line
}

fn allocated(target: &Target, function: &Function, allocation: &Allocation) -> Allocated {
    let mut lanes = IndexSet::new();
    let block = |id: BlockId| {
        let edges = function.blocks.get(id.index()).map(|it| it.edges).unwrap_or_default();
        let line = |step| step_line(target, function, allocation, step, &mut lanes);
        (
            allocation.successors(id).iter().map(|to| to.0).collect(),
            function.edges[edges.range()].iter().map(|edge| edge.frequency).collect(),
            allocation.step_ids(id).map(line).collect(),
        )
    };
    let blocks = allocation.block_ids().map(block).collect();
    let lane = |lane| match lane {
        Lane::Cell(id) => (target.cells[id].name.clone(), Some(target.cells[id].bank), id.0.into()),
        Lane::Slot(offset) => (format!("[{offset}]"), None, offset),
    };
    Allocated { blocks, lanes: lanes.into_iter().map(lane).collect(), ..Allocated::default() }
}

fn step_line(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
    step: StepId,
    lanes: &mut IndexSet<Lane>,
) -> Line {
    let op = allocation.form(function, step).map(|(_, op)| op);
    let is_effect = op.is_some_and(|op| op.kind.is_effect());
    let places: Vec<_> = allocation.operands(step).iter().map(|placed| placed.location).collect();
    // The name of a move would crowd out what matters here.
    let text = match (allocation.steps[step].action, &places[..]) {
        (Action::Move(_), &[to, from]) => {
            [to, from].map(|at| text::location(target, at)).join(" = ")
        }
        _ => text::step(target, function, allocation, step),
    };
    let mut line = Line(text, is_effect.into(), vec![], vec![]);
    for (position, placed) in allocation.operands(step).iter().enumerate() {
        let is_def = op.map_or(position == 0, |op| op.operands[position].role.is_def());
        let list = if is_def { &mut line.2 } else { &mut line.3 };
        match placed.location {
            _ if placed.flags.undef => {}
            Location::Reg(id) => {
                let cells = target.registers[id].pieces.iter().map(|piece| piece.cell);
                let general = cells.filter(|&cell| target.cells[cell].kind == CellKind::General);
                list.extend(general.map(|cell| lanes.insert_full(Lane::Cell(cell)).0));
            }
            Location::Slot(offset) => list.push(lanes.insert_full(Lane::Slot(offset)).0),
            Location::Missing => {}
        }
    }
    line
}

impl Allocated {
    fn mark(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
        refutation: &Refutation,
    ) {
        let read = match refutation {
            Refutation::WrongRead(read) => read,
            Refutation::Illegal(violation) => {
                self.path.push(violation.block.0);
                return self.faults.extend(violation.step.map(|step| step.0));
            }
        };
        let arrival = |step: &Move| match *step {
            Move::Edge(edge) => function.edges[edge].to.0,
            Move::ReturnAgain { block, .. } => block.0,
        };
        self.path = [0].into_iter().chain(read.path.moves.iter().map(arrival)).collect();
        self.faults.push(read.step.0);
        let history = read.trace_history(target, function, allocation);
        let overwrites = history.overwrites.iter().map(|overwrite| &overwrite.write);
        for write in [&read.write, &read.first_write].into_iter().chain(overwrites) {
            if let Write::Def(step) | Write::Clobber(step) | Write::Flag(step) = write {
                self.faults.push(step.0);
            }
        }
    }
}
