//! Which bits of registers and of the frame may be read before they are next written.

use super::storage::{Access, Bits, written_on_entry};
use crate::region::{Analysis, Code, Node};
use std::ops::Range;

/// The locations that are live at the start of each block and of each edge's code.
///
/// Storage is cut into *units* wherever some access starts or ends. Each unit is followed backwards
/// from its reads, so the work is the total length of all live ranges.
pub struct Liveness {
    /// Unit `n` is the bits `cuts[n]..cuts[n + 1]`.
    cuts: Vec<u64>,
    /// By node, in order.
    live_in: Vec<Vec<u32>>,
}

/// The nodes that mention one unit.
#[derive(Clone, Default)]
struct Mentions {
    read_first: Vec<Node>,
    /// Nodes whose code writes it.
    written: Vec<Node>,
    /// Edges whose effect writes it.
    written_on_entry: Vec<Node>,
}

impl Analysis for Liveness {
    const NAME: &'static str = "liveness";

    fn compute(code: &Code) -> Self {
        let mut liveness = Self { cuts: cuts(code), live_in: vec![Vec::new(); code.node_count()] };
        let mut stamps = [(); 2].map(|()| vec![u32::MAX; code.node_count()]);
        for (unit, mentions) in (0..).zip(liveness.mentions(code)) {
            let [written, written_on_entry] = &mut stamps;
            mentions.written.iter().for_each(|&node| written[code.number(node)] = unit);
            mentions
                .written_on_entry
                .iter()
                .for_each(|&node| written_on_entry[code.number(node)] = unit);
            let mut pending = mentions.read_first;
            while let Some(node) = pending.pop() {
                let live = &mut liveness.live_in[code.number(node)];
                if live.last() != Some(&unit) {
                    live.push(unit);
                    if written_on_entry[code.number(node)] != unit {
                        pending.extend(
                            code.predecessors(node).filter(|&p| written[code.number(p)] != unit),
                        );
                    }
                }
            }
        }
        liveness
    }

    fn still_holds(&self, fresh: &Self) -> bool {
        let covers = |old: &[u32], bits: Bits| {
            let units = self.units(&bits);
            let spanned = self.cuts[units.start as usize]..self.cuts[units.end as usize];
            spanned.start <= bits.start
                && units.into_iter().all(|unit| old.binary_search(&unit).is_ok())
        };
        let mut nodes = self.live_in.iter().zip(&fresh.live_in);
        nodes.all(|(old, new)| new.iter().all(|&unit| covers(old, fresh.bits(unit))))
    }
}

fn cuts(code: &Code) -> Vec<u64> {
    let mut cuts = rustc_hash::FxHashSet::from_iter([0, u64::MAX]);
    let mut access = Access::default();
    for node in code.nodes() {
        cuts.extend(written_on_entry(code, node).flat_map(|bits| [bits.start, bits.end]));
        for step in code.steps(node) {
            let Access { reads, writes, .. } = access.of_step(code, step);
            cuts.extend(reads.iter().chain(writes).flat_map(|bits| [bits.start, bits.end]));
        }
    }
    let mut cuts = Vec::from_iter(cuts);
    cuts.sort_unstable();
    cuts
}

impl Liveness {
    fn mentions(&self, code: &Code) -> Vec<Mentions> {
        let mut all = vec![Mentions::default(); self.unit_count()];
        let mut access = Access::default();
        for node in code.nodes() {
            for unit in written_on_entry(code, node).flat_map(|bits| self.units(&bits)) {
                all[unit as usize].written_on_entry.push(node);
            }
            for step in code.steps(node) {
                let Access { reads, writes, .. } = access.of_step(code, step);
                for unit in reads.iter().flat_map(|bits| self.units(bits)) {
                    let Mentions { read_first, written, .. } = &mut all[unit as usize];
                    if written.last() != Some(&node) && read_first.last() != Some(&node) {
                        read_first.push(node);
                    }
                }
                for unit in writes.iter().flat_map(|bits| self.units(bits)) {
                    let written = &mut all[unit as usize].written;
                    written.extend(Some(node).filter(|node| written.last() != Some(node)));
                }
            }
        }
        all
    }

    pub(super) fn unit_count(&self) -> usize {
        self.cuts.len() - 1
    }

    fn bits(&self, unit: u32) -> Bits {
        self.cuts[unit as usize]..self.cuts[unit as usize + 1]
    }

    /// The units that `bits` overlap.
    pub(super) fn units(&self, bits: &Bits) -> Range<u32> {
        let first = self.cuts.partition_point(|&cut| cut <= bits.start) - 1;
        let count = self.cuts[first..].iter().take_while(|&&cut| cut < bits.end).count();
        first as u32..(first + count) as u32
    }

    /// The units that lie wholly within `bits`.
    pub(super) fn units_within(&self, bits: &Bits) -> impl Iterator<Item = u32> {
        let is_within =
            |&unit: &u32| bits.start <= self.bits(unit).start && self.bits(unit).end <= bits.end;
        self.units(bits).filter(is_within)
    }

    /// The units that are live at the start of the code of `node`.
    pub(super) fn live_in(&self, code: &Code, node: Node) -> &[u32] {
        &self.live_in[code.number(node)]
    }

    /// Whether any of `bits` is live at the start of the code of `node`.
    pub(super) fn is_live(&self, code: &Code, node: Node, bits: &Bits) -> bool {
        self.units(bits).any(|unit| self.live_in(code, node).binary_search(&unit).is_ok())
    }
}
