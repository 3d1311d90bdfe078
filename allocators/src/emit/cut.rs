//! A minimum cut of a small flow network, by shortest augmenting paths.

use crate::analysis::reset;

pub(super) const SOURCE: u32 = 0;
pub(super) const SINK: u32 = 1;
const NONE: u32 = u32::MAX;

/// Arcs come in pairs: an even one, and the next as its reverse.
struct Arc {
    to: u32,
    /// The next arc from the same node.
    next: u32,
    room: f64,
}

#[derive(Default)]
pub(super) struct Network {
    /// By node: its first arc.
    firsts: Vec<u32>,
    arcs: Vec<Arc>,
    /// By node: the arc by which the last search reached it.
    reached_by: Vec<u32>,
    queue: Vec<u32>,
}

impl Network {
    /// Leaves only the source and the sink.
    pub fn clear(&mut self) {
        reset(&mut self.firsts, 2, NONE);
        self.arcs.clear();
    }

    pub fn add_node(&mut self) -> u32 {
        self.firsts.push(NONE);
        self.firsts.len() as u32 - 1
    }

    /// Adds an arc. They are numbered from 0.
    pub fn add_arc(&mut self, from: u32, to: u32, capacity: f64) {
        for (from, to, room) in [(from, to, capacity), (to, from, 0.0)] {
            let next = std::mem::replace(&mut self.firsts[from as usize], self.arcs.len() as u32);
            self.arcs.push(Arc { to, next, room });
        }
    }

    /// The two ends of arc number `arc`.
    pub fn ends(&self, arc: usize) -> (u32, u32) {
        (self.arcs[2 * arc + 1].to, self.arcs[2 * arc].to)
    }

    /// Finds the minimum cut nearest the source, unless that takes more than `paths` paths.
    pub fn cut(&mut self, paths: usize) -> bool {
        for _ in 0..paths {
            if !self.search() {
                return true;
            }
            let flow = self.path().map(|arc| self.arcs[arc].room).fold(f64::INFINITY, f64::min);
            let mut node = SINK;
            while node != SOURCE {
                let arc = self.reached_by[node as usize] as usize;
                self.arcs[arc].room -= flow;
                self.arcs[arc ^ 1].room += flow;
                node = self.arcs[arc ^ 1].to;
            }
        }
        false
    }

    /// Whether arc number `arc` is in the cut that was found.
    pub fn is_cut(&self, arc: usize) -> bool {
        let (from, to) = self.ends(arc);
        self.reached_by[from as usize] != NONE && self.reached_by[to as usize] == NONE
    }

    /// The arcs by which the last search reached the sink.
    fn path(&self) -> impl Iterator<Item = usize> {
        let into = |node: u32| (node != SOURCE).then(|| self.reached_by[node as usize] as usize);
        std::iter::successors(into(SINK), move |&arc| into(self.arcs[arc ^ 1].to))
    }

    /// Searches from the source along arcs with room, and says whether it reached the sink.
    fn search(&mut self) -> bool {
        reset(&mut self.reached_by, self.firsts.len(), NONE);
        self.reached_by[SOURCE as usize] = 0;
        reset(&mut self.queue, 1, SOURCE);
        let mut head = 0;
        while let Some(&node) = self.queue.get(head) {
            head += 1;
            let mut index = self.firsts[node as usize];
            while let Some(arc) = self.arcs.get(index as usize) {
                if arc.room > 0.0 && self.reached_by[arc.to as usize] == NONE {
                    self.reached_by[arc.to as usize] = index;
                    if arc.to == SINK {
                        return true;
                    }
                    self.queue.push(arc.to);
                }
                index = arc.next;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cut_is_as_cheap_as_any_division_of_the_nodes() {
        const NODES: u32 = 7;
        let (mut random, mut network) = (fastrand::Rng::with_seed(1), Network::default());
        for _ in 0..500 {
            network.clear();
            (2..NODES).for_each(|node| assert_eq!(network.add_node(), node));
            let mut arc = || (random.u32(..NODES), random.u32(..NODES), f64::from(random.u8(..9)));
            let arcs: Vec<(u32, u32, f64)> = (0..16).map(|_| arc()).collect();
            arcs.iter().for_each(|&(from, to, capacity)| network.add_arc(from, to, capacity));
            assert!(network.cut(usize::MAX));
            let found: f64 =
                (0..arcs.len()).filter(|&arc| network.is_cut(arc)).map(|arc| arcs[arc].2).sum();
            let price = |side: u32| -> f64 {
                let cut =
                    arcs.iter().filter(|arc| side >> arc.0 & 1 == 1 && side >> arc.1 & 1 == 0);
                cut.map(|arc| arc.2).sum()
            };
            let sides = (0..1 << (NODES - 2)).map(|others| others << 2 | 1 << SOURCE);
            assert_eq!(found, sides.map(price).fold(f64::INFINITY, f64::min));
        }
    }
}
