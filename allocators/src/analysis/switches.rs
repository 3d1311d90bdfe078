//! Divides a switch's frequency among its arms, where frequencies come from loop depth alone.
//!
//! Such an estimate calls each arm as hot as the switch. An allocator that believes it reloads
//! before an interpreter's dispatch whatever a few of its arms need.

use super::{Cfg, Dominators, reset};
use regcert_spec::{BlockId, FrequencySource, Function, frequency};

#[derive(Default)]
pub(crate) struct Switches {
    cfg: Cfg,
    dominators: Dominators,
    /// By rank: the part of its estimate that a block keeps.
    shares: Vec<f64>,
}

impl Switches {
    /// A copy of `function` with the divided frequencies, if they differ from its own.
    pub fn divide(&mut self, function: &Function) -> Option<Function> {
        // A two-way branch may well go one way only, so it is not divided.
        let ways = |block: BlockId| match function.blocks[block].edges.len() {
            ..=2 => 1.0,
            arms => arms as f64,
        };
        let is_estimated = function.frequency_source == FrequencySource::Estimated;
        if !is_estimated || function.block_ids().all(|block| ways(block) == 1.0) {
            return None;
        }
        let Self { cfg, dominators, shares } = self;
        cfg.compute(function);
        dominators.compute(cfg);
        reset(shares, cfg.order.len(), 1.0);
        let mut divided = function.clone();
        for (rank, &block) in cfg.order.iter().enumerate() {
            if let Some(parent) = dominators.parent(cfg, block) {
                let forward = cfg.predecessors(block).iter().filter(|it| (it.rank as usize) < rank);
                let arriving = forward.map(|it| shares[it.rank as usize] / ways(it.from));
                shares[rank] = arriving.sum::<f64>().min(shares[cfg.rank(parent)]);
            }
            divided.blocks[block].frequency *= shares[rank];
            let successors = function.edge_ids(block).map(|edge| function.edges[edge].to);
            for jump in successors.filter(|&it| cfg.is_bypassed(it)) {
                divided.blocks[jump].frequency *= shares[rank] / ways(block);
            }
        }
        for block in function.block_ids() {
            let most = divided.blocks[block].frequency / ways(block);
            for edge in &mut divided.edges[function.blocks[block].edges.range()] {
                edge.frequency = frequency::of_edge(most, divided.blocks[edge.to].frequency);
            }
        }
        Some(divided)
    }
}
