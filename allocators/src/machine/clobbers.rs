//! Sets of clobbered bits, interned so that all calls of one convention share their tables.

use super::{Machine, Unit};
use regcert_spec::{Piece, RegId, index_type};
use rustc_hash::FxHashMap;

index_type!(
    /// A set of clobbered bits.
    ClobberId(u32) => Clobbers
);

impl ClobberId {
    /// The empty set.
    pub const NONE: Self = Self(0);
}

/// What an instruction or an edge destroys.
pub struct Clobbers {
    /// The bits.
    pub pieces: Vec<Piece>,
    /// The units that have some of the bits.
    pub units: Vec<Unit>,
    /// The banks in which a register survives while bits above it in its unit do not.
    pub(crate) halved_banks: Vec<u8>,
    /// By register.
    hit: Vec<bool>,
}

impl Clobbers {
    /// Whether a value in `register` is destroyed. A call may keep `d8` and destroy `q8`.
    #[inline]
    pub fn hits(&self, register: RegId) -> bool {
        self.hit[register.index()]
    }
}

#[derive(Default)]
pub(super) struct Table {
    sets: Vec<Clobbers>,
    ids: FxHashMap<Vec<Piece>, ClobberId>,
}

impl Machine {
    /// The set called `id`.
    #[inline]
    pub fn clobbers(&self, id: ClobberId) -> &Clobbers {
        &self.clobbers.sets[id]
    }

    /// The number of sets interned so far.
    pub fn clobber_count(&self) -> usize {
        self.clobbers.sets.len()
    }

    /// The id of the set of `pieces`.
    pub fn intern_clobbers(&mut self, pieces: &[Piece]) -> ClobberId {
        if let Some(&id) = self.clobbers.ids.get(pieces) {
            return id;
        }
        let id = ClobberId::new(self.clobbers.sets.len());
        let set = self.describe(pieces);
        self.clobbers.sets.push(set);
        self.clobbers.ids.insert(pieces.to_vec(), id);
        id
    }

    fn describe(&self, pieces: &[Piece]) -> Clobbers {
        let mut by_cell = vec![Vec::new(); self.target.cells.len()];
        pieces.iter().for_each(|piece| by_cell[piece.cell.index()].push(*piece));
        let is_hit = |own: &Piece| {
            by_cell[own.cell.index()].iter().any(|piece| {
                piece.offset < own.offset + own.width && own.offset < piece.offset + piece.width
            })
        };
        let registers = self.target.registers.iter();
        let hit = registers.map(|register| register.pieces.iter().any(is_hit)).collect();
        let mut units: Vec<Unit> = pieces.iter().flat_map(|&piece| self.units_of(piece)).collect();
        units.sort_unstable();
        units.dedup();
        let halves = pieces.iter().filter(|piece| piece.offset > 0);
        let mut halved_banks: Vec<u8> = halves
            .filter(|piece| !is_hit(&Piece { offset: 0, width: 1, ..**piece }))
            .map(|piece| self.target.cells[piece.cell].bank)
            .collect();
        halved_banks.dedup();
        Clobbers { pieces: pieces.to_vec(), units, halved_banks, hit }
    }
}
