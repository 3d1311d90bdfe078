//! The registers that a function's values compete for, as bits of one word per register file.

use crate::Context;
use crate::analysis::{Pos, Range, ValueId, ones, reset};
use crate::machine::{ClobberId, Machine, Unit};
use regcert_spec::{ClassId, RegId, Span};

/// A set of one file's register units, which are called its seats.
pub(super) type Seats = u64;

/// Not a seat: it marks a clobber that spares only the low bits of some seats.
pub(super) const HALVED: Seats = 1 << 63;

/// A register that a class may choose.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub register: RegId,
    /// What it occupies.
    pub seats: Seats,
    /// Its seats, and [`HALVED`] if such a clobber destroys it.
    pub needs: Seats,
}

/// How the values of a class take up their file.
#[derive(Clone, Copy, Default)]
pub(super) struct Demand {
    /// `None` if the class has no register to choose.
    pub file: Option<u8>,
    /// How many of [`File::counted`] one value takes.
    pub size: u8,
    /// Whether a [`HALVED`] clobber destroys it.
    pub is_wide: bool,
    /// Whether it may choose less than two thirds of its file.
    pub is_narrow: bool,
    class: ClassId,
}

/// The registers of a class, best first.
#[derive(Clone, Copy)]
pub(super) struct Choices<'a> {
    pub list: &'a [Choice],
    /// The first seat of each.
    firsts: Seats,
    /// The seats that are all that one of them needs.
    singles: Seats,
}

impl Choices<'_> {
    /// Whether one of them avoids `busy`.
    #[inline]
    pub fn any_free(&self, busy: Seats) -> bool {
        self.singles & !busy != 0
            || self.firsts & !busy != 0 && self.list.iter().any(|choice| choice.needs & busy == 0)
    }
}

/// Registers that overlap no others in use.
#[derive(Default)]
pub(super) struct File {
    /// By seat.
    units: Vec<Unit>,
    /// One seat for each value that fits.
    pub counted: Seats,
    /// The seats that cost a save and a restore.
    pub callee_saved: Seats,
    /// By point: the seats that are physical, pinned or clobbered. A register that an operand is
    /// fixed to counts as clobbered, so a value may die in it or be born in it.
    pub reserved: Vec<Seats>,
    /// By clobber set.
    clobbers: Vec<Seats>,
    /// By instruction, and one more: how often earlier ones clobber much of the file.
    calls_before: Vec<f64>,
    /// The numbers of those instructions.
    pub calls: Vec<u32>,
}

impl File {
    /// How often something like a call clobbers much of the file during `range`.
    #[inline]
    pub fn calls(&self, range: Range) -> f64 {
        let before = |pos: Pos| self.calls_before[pos.next().inst()];
        before(range.end) - before(range.start)
    }
}

/// The files of one function.
#[derive(Default)]
pub(super) struct Files {
    /// Only the first `used` count; the others keep their memory.
    files: Vec<File>,
    used: usize,
    /// By class.
    demands: Vec<Demand>,
    /// By class: its part of `choices`, and the summaries of [`Choices`].
    lists: Vec<(Span, Seats, Seats)>,
    choices: Vec<Choice>,
    /// By unit: its file and its seat.
    seating: Vec<Option<(u8, u8)>>,
    classes: Vec<ClassId>,
}

impl Files {
    pub fn compute(&mut self, cx: &Context) {
        let machine = cx.machine;
        self.used = 0;
        self.choices.clear();
        // Only the classes of this function are looked up.
        self.demands.resize(machine.target.classes.len(), Demand::default());
        self.lists.resize(machine.target.classes.len(), Default::default());
        reset(&mut self.seating, machine.unit_count(), None);
        self.classes.clone_from(&cx.program.classes);
        // The largest classes define the files, and the others fit into them.
        self.classes.sort_unstable_by_key(|&id| (!machine.order(id).len(), machine.width(id), id));
        for index in 0..self.classes.len() {
            self.add_class(machine, self.classes[index]);
        }
        for file in 0..self.used {
            self.describe_clobbers(cx, file);
            let saved = machine.target.callee_saved.iter();
            self.files[file].callee_saved =
                saved.fold(0, |all, &register| all | self.seats(machine, file, register));
            self.reserve(cx, file);
        }
        for class in &self.classes {
            let (span, firsts, singles) = &mut self.lists[class.index()];
            let demand = &mut self.demands[class.index()];
            let size =
                demand.file.map_or(0, |file| self.files[usize::from(file)].counted.count_ones());
            demand.is_narrow = span.len() as u32 * 3 < size * 2;
            for &Choice { needs, .. } in &self.choices[span.range()] {
                *firsts |= needs.isolate_lowest_one();
                *singles |= if needs & (needs - 1) == 0 { needs } else { 0 };
            }
        }
    }

    /// All files.
    #[inline]
    pub fn all(&self) -> &[File] {
        &self.files[..self.used]
    }

    /// How `value` takes up its file.
    #[inline]
    pub fn demand(&self, cx: &Context, value: ValueId) -> Demand {
        self.demands[cx.program.values[value].class.index()]
    }

    /// The registers of a class, best first.
    #[inline]
    pub fn choices(&self, demand: Demand) -> Choices<'_> {
        let (span, firsts, singles) = self.lists[demand.class.index()];
        Choices { list: &self.choices[span.range()], firsts, singles }
    }

    /// The seats of `file` that `register` occupies.
    #[inline]
    pub fn seats(&self, machine: &Machine, file: usize, register: RegId) -> Seats {
        let seating = machine.units(register).iter().filter_map(|unit| self.seating[unit.index()]);
        seating.fold(0, |all, (own, seat)| all | Seats::from(usize::from(own) == file) << seat)
    }

    fn add_class(&mut self, machine: &Machine, class: ClassId) {
        let order = machine.order(class);
        self.demands[class.index()] = Demand { class, ..Demand::default() };
        self.lists[class.index()] = Default::default();
        let mut units = order.iter().flat_map(|&register| machine.units(register));
        let file = match units.find_map(|unit| self.seating[unit.index()]) {
            Some((file, _)) => usize::from(file),
            None if order.is_empty() || self.used > u8::MAX.into() => return,
            None => self.add_file(),
        };
        let (start, earlier) = (self.choices.len(), self.files[file].counted);
        let seated = self.files[file].units.len();
        for &register in order {
            let Some(seats) = self.seat(machine, file, register) else { continue };
            // `ah` is no further place for a value where `eax` is one already.
            let is_part = earlier != 0 && seats >> seated == 0;
            if seats & self.files[file].counted == 0 && !is_part {
                self.files[file].counted |= seats.isolate_lowest_one();
            }
            self.choices.push(Choice { register, seats, needs: seats });
        }
        if let Some(first) = self.choices.get(start) {
            let size = (first.seats & self.files[file].counted).count_ones().max(1) as u8;
            self.lists[class.index()].0 = Span::new(start, self.choices.len());
            self.demands[class.index()] =
                Demand { file: Some(file as u8), size, class, ..Demand::default() };
        }
    }

    fn add_file(&mut self) -> usize {
        if self.used == self.files.len() {
            self.files.push(File::default());
        }
        self.files[self.used].units.clear();
        self.files[self.used].counted = 0;
        self.used += 1;
        self.used - 1
    }

    /// Gives each unit of `register` a seat in `file`, unless that is full or another file has it.
    fn seat(&mut self, machine: &Machine, file: usize, register: RegId) -> Option<Seats> {
        let units = &mut self.files[file].units;
        machine.units(register).iter().try_fold(0, |seats, &unit| {
            let seating = &mut self.seating[unit.index()];
            if seating.is_none() && 1 << units.len() != HALVED {
                *seating = Some((file as u8, units.len() as u8));
                units.push(unit);
            }
            seating.filter(|&(own, _)| usize::from(own) == file).map(|(_, seat)| seats | 1 << seat)
        })
    }

    fn describe_clobbers(&mut self, cx: &Context, file: usize) {
        let Self { files, demands, lists, choices, classes, .. } = self;
        let File { units, clobbers, .. } = &mut files[file];
        clobbers.resize(cx.machine.clobber_count(), 0);
        clobbers[ClobberId::NONE.index()] = 0;
        for &id in &cx.program.clobber_sets {
            let set = cx.machine.clobbers(id);
            let (mut kept, mut hit) = (0, 0);
            let own = classes.iter().map(|class| demands[class.index()]);
            for demand in own.filter(|demand| demand.file == Some(file as u8)) {
                for choice in &choices[lists[demand.class.index()].0.range()] {
                    *(if set.hits(choice.register) { &mut hit } else { &mut kept }) |= choice.seats;
                }
            }
            let mut lost = if hit == 0 { 0 } else { ((1 << units.len()) - 1) & !kept };
            for class in classes.iter().filter(|_| hit & kept != 0) {
                let demand = &mut demands[class.index()];
                if demand.file != Some(file as u8) {
                    continue;
                }
                for choice in &mut choices[lists[demand.class.index()].0.range()] {
                    if set.hits(choice.register) && choice.seats & lost == 0 {
                        choice.needs |= HALVED;
                        lost |= HALVED;
                        demand.is_wide = true;
                    }
                }
            }
            clobbers[id.index()] = lost;
        }
    }

    fn reserve(&mut self, cx: &Context, index: usize) {
        let Context { machine, function, program, .. } = *cx;
        let mut reserved = std::mem::take(&mut self.files[index].reserved);
        let mut calls_before = std::mem::take(&mut self.files[index].calls_before);
        let mut list = std::mem::take(&mut self.files[index].calls);
        let file = &self.files[index];
        reset(&mut reserved, program.insts.len() * 4, 0);
        reset(&mut calls_before, 1, 0.0);
        list.clear();
        let (mut calls, many) = (0.0, file.counted.count_ones() / 3);
        let insts = program.insts.iter().zip(reserved.as_chunks_mut().0).enumerate();
        calls_before.extend(insts.map(|(inst, (instr, [_, _, clobber, _]))| {
            let mut lost = file.clobbers[instr.clobbers.index()];
            if instr.has_fixed {
                let fixed = program.accesses(inst).iter().filter_map(|access| access.fixed());
                lost = fixed.fold(lost, |all, fixed| all | self.seats(machine, index, fixed));
            }
            *clobber = lost;
            if lost != 0 && (lost & file.counted).count_ones() > many {
                calls += function.blocks[instr.block].frequency.clamp(1e-6, 1e6);
                list.push(inst as u32);
            }
            calls
        }));
        if program.has_hard_edges {
            for &block in &program.cfg.order {
                let terminator = Pos::clobber(program.cfg.insts(block).end - 1);
                for set in &program.edge_clobbers[function.blocks[block].edges.range()] {
                    reserved[terminator.0 as usize] |= file.clobbers[set.index()];
                }
            }
        }
        // What is live at a clobber point is live throughout its instruction.
        let mut take = |point: usize, seats: Seats| {
            reserved[point] |= seats;
            reserved[Pos::clobber(point / 4).0 as usize] |= if point % 2 == 1 { seats } else { 0 };
        };
        for (seat, &unit) in file.units.iter().enumerate() {
            for (word, &points) in program.physical.points(unit).iter().enumerate() {
                ones(points).for_each(|point| take(word * 64 + point, 1 << seat));
            }
        }
        for stay in &program.pinned {
            let seats = self.seats(machine, index, stay.register);
            points(stay.range).for_each(|point| take(point, seats));
        }
        self.files[index].calls = list;
        self.files[index].reserved = reserved;
        self.files[index].calls_before = calls_before;
    }
}

/// `range`, for arrays that are indexed by point.
#[inline]
pub(super) fn points(range: Range) -> std::ops::Range<usize> {
    range.start.0 as usize..range.end.0 as usize
}
