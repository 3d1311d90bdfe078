//! Where a recomputation would destroy a live register that the model does not track: the flags.

use crate::source::{Site, Source};
use regcert_spec::{BlockId, CellId, InstId, Operand, Piece};
use rustc_hash::FxHashMap;

pub(super) struct Hazards<'a> {
    source: &'a Source<'a>,
    /// For each cell asked about, by instruction: whether it is live just before.
    live: FxHashMap<CellId, Vec<bool>>,
}

impl<'a> Hazards<'a> {
    pub fn new(source: &'a Source<'a>) -> Self {
        Self { source, live: FxHashMap::default() }
    }

    /// Whether running `recipe` just before `site` would destroy something.
    pub fn forbid(&mut self, recipe: InstId, site: Site) -> bool {
        let source = self.source;
        let next = match site {
            Site::Inst(inst) => inst.index(),
            Site::Edge(edge) => {
                source.function.blocks[source.function.edges[edge].to].insts.start as usize
            }
        };
        let mut destroyed =
            source.function.op(recipe).clobbers.iter().chain(untracked(source, recipe, true));
        destroyed.any(|piece| {
            self.live.entry(piece.cell).or_insert_with(|| liveness(source, piece.cell))[next]
        })
    }

    /// Whether `inst`, which is no terminator, defines a live register that is not tracked.
    pub fn is_needed(&mut self, inst: InstId) -> bool {
        let source = self.source;
        untracked(source, inst, true).any(|piece| {
            self.live.entry(piece.cell).or_insert_with(|| liveness(source, piece.cell))
                [inst.index() + 1]
        })
    }
}

/// The untracked registers that `inst` writes, or those that it reads.
fn untracked<'a>(source: &'a Source, inst: InstId, defs: bool) -> impl Iterator<Item = &'a Piece> {
    let operands =
        source.function.op(inst).operands.iter().zip(source.function.operands(inst)).enumerate();
    let pieces =
        move |(position, (spec, operand)): (usize, (&regcert_spec::OperandSpec, &Operand))| {
            match *operand {
                Operand::Reg(register)
                    if spec.role.is_def() == defs
                        && source
                            .values
                            .accesses(inst)
                            .iter()
                            .all(|access| access.position != position) =>
                {
                    &source.target.registers[register].pieces[..]
                }
                _ => &[],
            }
        };
    operands.flat_map(pieces)
}

fn liveness(source: &Source, cell: CellId) -> Vec<bool> {
    let function = source.function;
    let covers =
        |piece: &Piece| piece.cell == cell && piece.width == source.target.cells[cell].width;
    let mut live = vec![false; function.insts.len()];
    let insts = (0..function.insts.len()).map(InstId::new);
    let mut pending: Vec<_> = insts
        .filter(|&inst| untracked(source, inst, false).any(|piece| piece.cell == cell))
        .collect();
    let overwrites = |inst: InstId| {
        function.op(inst).clobbers.iter().chain(untracked(source, inst, true)).any(covers)
    };
    while let Some(inst) = pending.pop() {
        if std::mem::replace(&mut live[inst.index()], true) {
            continue;
        }
        let block = source.block_of(inst);
        let before: Vec<_> = match source.first(block) == Site::Inst(inst) {
            true => source.values.predecessors[block.index()]
                .iter()
                .map(|&(from, _): &(BlockId, _)| function.terminator(from))
                .collect(),
            false => vec![InstId(inst.0 - 1)],
        };
        pending.extend(before.into_iter().filter(|&inst| !overwrites(inst)));
    }
    live
}
