//! Frequencies and weights as integers. Both are rounded down, so a bound on the rounded cost is a
//! bound on the true one.

use regcert_spec::model::Values;
use regcert_spec::{Allocation, BlockId, Cost, EdgeId, Function, Op, OpKind, Target, Weights};

/// The largest price of one instruction has this many bits, which a `f64` holds with room to spare.
const PRICE_BITS: i32 = 41;
/// Sums of frequencies that agree in this many leading bits differ only by the compiler's rounding.
const AGREEING_BITS: u32 = 24;

#[derive(Clone)]
pub(crate) struct Prices {
    blocks: Vec<i64>,
    edges: Vec<i64>,
    pub reload: i64,
    pub store: i64,
    pub register_move: i64,
    cheap_recomputation: i64,
    recomputation: i64,
    /// The cost that the integer 1 stands for.
    pub unit: f64,
}

impl Prices {
    pub fn new(function: &Function, values: &Values, weights: &Weights) -> Self {
        let Weights { reload, store, register_move, cheap_recomputation, recomputation } = *weights;
        let weights = [reload, store, register_move, cheap_recomputation, recomputation];
        // Decimal weights, such as 0.2, become exact.
        let step = 10f64.powi(weights.into_iter().fold(1e-3, f64::max).log10().floor() as i32 - 3);
        let whole = weights.map(|weight| (weight / step + 1e-9) as i64);
        let divisor = whole.into_iter().fold(0, gcd).max(1);
        let whole = whole.map(|weight| weight / divisor);
        let blocks = function.blocks.iter().map(|block| block.frequency);
        let edges = function.edges.iter().map(|edge| edge.frequency);
        let hottest = blocks.clone().chain(edges.clone()).fold(1e-100, f64::max);
        let dearest = hottest * whole.into_iter().fold(1, i64::max) as f64;
        let scale = 2f64.powi(PRICE_BITS - dearest.log2().ceil() as i32);
        let [reload, store, register_move, cheap_recomputation, recomputation] = whole;
        let mut prices = Self {
            blocks: blocks.map(|frequency| (frequency * scale) as i64).collect(),
            edges: edges.map(|frequency| (frequency * scale) as i64).collect(),
            reload,
            store,
            register_move,
            cheap_recomputation,
            recomputation,
            unit: step * divisor as f64 / scale,
        };
        prices.balance(function, values);
        prices
    }

    pub fn block(&self, block: BlockId) -> i64 {
        self.blocks[block.index()]
    }

    pub fn edge(&self, edge: EdgeId) -> i64 {
        self.edges[edge.index()]
    }

    pub fn sum(&self, edges: impl IntoIterator<Item = EdgeId>) -> i64 {
        edges.into_iter().map(|edge| self.edge(edge)).sum()
    }

    /// The weight of running `op` away from its place. A copy is a move, which is no spill code.
    pub fn recomputation(&self, op: &Op) -> i64 {
        match op.kind {
            OpKind::Copy => 0,
            _ if op.cheap => self.cheap_recomputation,
            _ => self.recomputation,
        }
    }

    /// The least weight of any spill code that is not free.
    pub fn cheapest(&self) -> i64 {
        let weights = [self.reload, self.store, self.cheap_recomputation, self.recomputation];
        weights.into_iter().filter(|&weight| weight > 0).min().unwrap_or(1)
    }

    /// The cost of `allocation` in these integers.
    pub fn cost(&self, target: &Target, function: &Function, allocation: &Allocation) -> Cost {
        let mut rounded = function.clone();
        rounded
            .blocks
            .iter_mut()
            .zip(&self.blocks)
            .for_each(|(block, &runs)| block.frequency = runs as f64);
        rounded
            .edges
            .iter_mut()
            .zip(&self.edges)
            .for_each(|(edge, &runs)| edge.frequency = runs as f64);
        let weights = Weights {
            reload: self.reload as f64,
            store: self.store as f64,
            register_move: self.register_move as f64,
            cheap_recomputation: self.cheap_recomputation as f64,
            recomputation: self.recomputation as f64,
        };
        Cost::of(target, &rounded, allocation, &weights)
    }

    /// Lowers frequencies until what enters and leaves a block agrees exactly wherever it nearly
    /// does. Places that cost the same can then stand for each other, which halves the model.
    fn balance(&mut self, function: &Function, values: &Values) {
        let arriving =
            |block: BlockId| values.predecessors[block.index()].iter().map(|&(_, edge)| edge);
        for &block in &values.order {
            let inflow = self.sum(arriving(block));
            if nearly_exceeds(self.block(block), inflow) && block != BlockId(0) {
                self.blocks[block.index()] = inflow;
            }
            self.lower(function.edge_ids(block), self.block(block));
        }
        values.order.iter().for_each(|&block| self.lower(arriving(block), self.block(block)));
    }

    fn lower(&mut self, edges: impl Iterator<Item = EdgeId>, total: i64) {
        let edges: Vec<_> = edges.collect();
        let sum = self.sum(edges.iter().copied());
        if nearly_exceeds(sum, total)
            && let Some(&hottest) = edges.iter().max_by_key(|&&edge| self.edge(edge))
        {
            self.edges[hottest.index()] = (self.edge(hottest) - (sum - total)).max(0);
        }
    }
}

fn nearly_exceeds(more: i64, less: i64) -> bool {
    more > less && more - less <= (more >> AGREEING_BITS) + 2
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
