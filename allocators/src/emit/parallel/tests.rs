//! Every parallel move among a few places, run on a model of the storage.

use super::{Mover, Occupant, Surroundings, Transfer};
use crate::Counter;
use crate::emit::code::{Code, Place};
use crate::emit::slots::{Hull, SlotId};
use crate::machine::{Keep, Machine};
use regcert_spec::{
    Action, Cell, CellId, CellKind, Class, ClassId, Endpoint, Location, MoveRule, Piece, RegId,
    Register, Rest, Target, TargetData,
};
use rustc_hash::FxHashMap;

const NARROW: ClassId = ClassId(0);
const WIDE: ClassId = ClassId(1);
const FLAGS: CellId = CellId(4);

/// Four 64-bit registers, two 128-bit ones over them, and flags.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    /// The wide registers have moves of their own.
    Aliases,
    /// The wide registers overlap each other, and move a member at a time.
    Tuples,
    /// The only move between registers clobbers the flags.
    FlagSetting,
}

fn machine(shape: Shape) -> Machine {
    let piece = |cell| Piece { cell: CellId(cell), offset: 0, width: 64 };
    let cell = |n| Cell { name: format!("c{n}"), width: 64, kind: CellKind::General, bank: 0 };
    let second = if shape == Shape::Tuples { vec![1, 2] } else { vec![2, 3] };
    let layouts = [vec![0], vec![1], vec![2], vec![3], vec![0, 1], second];
    let registers = layouts.into_iter().enumerate().map(|(n, cells)| Register {
        name: format!("r{n}"),
        pieces: cells.into_iter().map(piece).collect(),
    });
    let class = |width, members: std::ops::Range<u16>| {
        let members: Vec<RegId> = members.map(RegId).collect();
        Class { name: format!("w{width}"), width, order: members.clone(), members, spill: None }
    };
    let mut moves = Vec::new();
    for (class, width) in
        [(NARROW, 64), (WIDE, 128)].into_iter().take(if shape == Shape::Tuples { 1 } else { 2 })
    {
        let end = Endpoint::Class(class);
        for (to, from) in [(end, end), (end, Endpoint::Memory), (Endpoint::Memory, end)] {
            let clobbers =
                Vec::from_iter((shape == Shape::FlagSetting && to == from).then(|| piece(FLAGS.0)));
            let name = format!("m{}", moves.len());
            moves.push(MoveRule { name, to, from, width, rest: Rest::Keeps, align: 1, clobbers });
        }
    }
    let data = TargetData {
        banks: vec!["bank".into()],
        cells: (0..5).map(cell).collect(),
        registers: registers.collect(),
        classes: vec![class(64, 0..4), class(128, 4..6)],
        moves,
        ..TargetData::default()
    };
    Machine::new(&Target::new(data).unwrap())
}

/// The 64-bit words of `location`. Cells are numbered from 0, and frame words from 100.
fn words(machine: &Machine, code: &Code, location: Location, width: u16) -> Vec<u32> {
    match location {
        Location::Reg(register) => {
            machine.bits(register, 0, width).map(|piece| piece.cell.0.into()).collect()
        }
        Location::Slot(slot) => {
            let first = 100 + code.slots.address(SlotId(slot)) / 8;
            (first..first + u32::from(width) / 64).collect()
        }
        Location::Missing => unreachable!(),
    }
}

struct Bench {
    machine: Machine,
    mover: Mover,
    code: Code,
    /// Each place with its width. The slots are numbered from 0.
    places: Vec<(Place, u16)>,
    /// Whether the registers that no transfer writes must keep their contents.
    is_crowded: bool,
    cases: usize,
}

impl Bench {
    fn overlap(&self, first: Place, second: Place) -> bool {
        first
            .register()
            .zip(second.register())
            .map_or(first == second, |(a, b)| self.machine.overlap(a, b))
    }

    /// Tries every way to give the places from `next` on a source, or none.
    fn enumerate(&mut self, next: usize, chosen: &mut Vec<Transfer>) {
        let Some(&(to, width)) = self.places.get(next) else { return self.check(chosen) };
        self.enumerate(next + 1, chosen);
        if chosen.iter().any(|other| self.overlap(other.to, to)) {
            return;
        }
        for (from, _) in self.places.clone().into_iter().filter(|place| place.1 == width) {
            let class = if width == 64 { NARROW } else { WIDE };
            chosen.push(Transfer {
                to,
                from,
                width,
                class,
                keep: Keep::OtherUnits,
                cause: Counter::EdgeMoves,
            });
            self.enumerate(next + 1, chosen);
            chosen.pop();
        }
    }

    fn check(&mut self, transfers: &[Transfer]) {
        self.cases += 1;
        let mut expected = transfers.to_vec();
        let idle = (0..4).map(|n| Place::Reg(RegId(n))).filter(|&place| {
            self.is_crowded && !transfers.iter().any(|transfer| self.overlap(transfer.to, place))
        });
        let held: Vec<Place> = idle.collect();
        let Self { machine, mover, code, .. } = self;
        code.reset(0);
        for &(_, width) in self.places.iter().filter(|place| place.0.register().is_none()) {
            let slot = code.slots.add(None, Hull::at(0));
            code.slots.access(slot, 0, width / 8, 8);
        }
        let occupant = |unit: crate::machine::Unit| match RegId(unit.0 as u16) {
            _ if unit.0 == u32::from(FLAGS.0) => Occupant::Physical,
            register if held.contains(&Place::Reg(register)) => Occupant::Value(register, 64),
            _ => Occupant::Nothing,
        };
        mover.transfers = expected.clone();
        mover
            .resolve(&mut Surroundings { machine, code, inst: 0, occupant: &occupant })
            .unwrap_or_else(|_| panic!("{transfers:?}"));
        code.slots.assign(&[]);

        let mut storage: FxHashMap<u32, u32> = FxHashMap::default();
        for step in &code.steps {
            let Action::Move(rule) = step.action else { unreachable!() };
            let rule = &machine.target.moves[rule];
            assert!(rule.clobbers.is_empty(), "{transfers:?} clobbers the live flags");
            let [to, from] = [0, 1].map(|at| {
                words(machine, code, code.operands[step.operands.range()][at].location, rule.width)
            });
            let read: Vec<u32> =
                from.iter().map(|word| *storage.get(word).unwrap_or(word)).collect();
            storage.extend(to.into_iter().zip(read));
        }
        let stay = |place| Transfer {
            to: place,
            from: place,
            width: 64,
            class: NARROW,
            keep: Keep::OtherUnits,
            cause: Counter::EdgeMoves,
        };
        expected.extend(held.into_iter().map(stay));
        for transfer in expected {
            let [to, from] = [transfer.to, transfer.from].map(|place| {
                let location = code.operand(place, transfer.width, 1).location;
                words(machine, code, location, transfer.width)
            });
            let found: Vec<u32> =
                to.iter().map(|word| *storage.get(word).unwrap_or(word)).collect();
            assert_eq!(found, from, "{transfer:?} of {transfers:?}");
        }
    }
}

fn run(shape: Shape, registers: &[u16], slots: &[u16], least_cases: usize) {
    for is_crowded in [false, true] {
        let machine = machine(shape);
        let registers =
            registers.iter().map(|&n| (Place::Reg(RegId(n)), machine.register_width(RegId(n))));
        let slots = slots.iter().zip(0..).map(|(&width, n)| (Place::Slot(SlotId(n), 0), width));
        let places = registers.chain(slots).collect();
        let mut bench = Bench {
            machine,
            mover: Mover::default(),
            code: Code::default(),
            places,
            is_crowded,
            cases: 0,
        };
        bench.enumerate(0, &mut Vec::new());
        assert!(bench.cases >= least_cases, "only {} cases", bench.cases);
    }
}

#[test]
fn all_moves_among_three_registers_and_three_slots() {
    run(Shape::Aliases, &[0, 1, 2], &[64, 64, 64], 7usize.pow(6));
}

#[test]
fn all_moves_among_aliasing_registers() {
    run(Shape::Aliases, &[0, 1, 2, 3, 4, 5], &[64, 128], 30_000);
}

#[test]
fn all_moves_among_overlapping_tuples_that_have_no_move() {
    run(Shape::Tuples, &[0, 1, 2, 4, 5], &[64, 128], 1_000);
}

#[test]
fn all_moves_while_the_flags_are_live() {
    run(Shape::FlagSetting, &[0, 1, 2, 3], &[64], 6usize.pow(5));
}
