//! A `MachineEnv` as a target.

use super::malformed;
use regalloc2::{Edit, Inst, MachineEnv, OperandConstraint, Output, PReg, PRegSet, RegClass};
use regcert_spec::{
    Cell, CellId, CellKind, Class, ClassId, Endpoint, Malformed, MoveId, MoveRule, Piece, RegId,
    Register, Rest, SpillSize, Target, TargetData, limits,
};
use std::sync::Arc;

/// regalloc2 does not say how large a spill slot is, and no proof depends on it.
pub(super) const SLOT_BYTES: usize = 8;

const CLASSES: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];
const BANKS: [&str; 4] = ["int", "float", "vector", "stack"];
/// Last, so that the cost function prices a move to a fixed stack slot as a store.
const STACK_BANK: u8 = 3;
/// `Limit(n)` has `n` a power of two up to 64.
const LIMITS: usize = PReg::MAX_BITS + 1;

/// What a `MachineEnv` leaves out about one of Cranelift's back ends. Only costs depend on it.
struct Backend {
    name: &'static str,
    /// The preferred integer and float registers, by which it is recognised, as bit masks.
    preferred: [u64; 2],
    callee_saved: [u64; 3],
}

const BACKENDS: [Backend; 3] = [
    Backend { name: "cranelift_x86_64", preferred: [0x0fc7, 0xff], callee_saved: [0xf008, 0, 0] },
    Backend {
        name: "cranelift_aarch64",
        preferred: [0xffff, 0xffff_00ff],
        callee_saved: [0x1ff8_0000, 0xff00, 0],
    },
    Backend {
        name: "cranelift_riscv64",
        preferred: [0xfc00, 0xfc00],
        callee_saved: [0x0ffc_0200, 0x0ffc_0300, 0],
    },
];

fn mask(set: PRegSet) -> u64 {
    set.into_iter().fold(0, |mask, register| mask | 1 << register.hw_enc())
}

#[inline]
fn union([int, float, vector]: &[PRegSet; 3]) -> PRegSet {
    *int | *float | *vector
}

/// The register of a raw `Allocation`, which may hold any bits.
#[inline]
pub(super) fn register_index(allocation: regalloc2::Allocation) -> Option<usize> {
    let first = regalloc2::Allocation::reg(PReg::from_index(0)).bits();
    let index = allocation.bits().wrapping_sub(first) as usize;
    (index < CLASSES.len() << PReg::MAX_BITS).then_some(index)
}

/// What a function names beyond its `MachineEnv`.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Extras {
    /// Registers that a vreg is fixed to.
    fixed: PRegSet,
    /// Fixed non-allocatable registers, and those that only an output names.
    reserved: PRegSet,
    /// By class, then by the limit's logarithm.
    limits: [[bool; LIMITS]; 3],
}

impl Extras {
    pub(super) fn of<F: regalloc2::Function + ?Sized>(source: &F, output: &Output) -> Self {
        let mut extras = Self::default();
        let operands =
            (0..source.num_insts()).flat_map(|inst| source.inst_operands(Inst::new(inst)));
        for operand in operands {
            match (operand.as_fixed_nonallocatable(), operand.constraint()) {
                (Some(register), _) => extras.reserved.add(register),
                (None, OperandConstraint::FixedReg(register)) => extras.fixed.add(register),
                (None, OperandConstraint::Limit(limit)) => {
                    extras.limits[operand.class() as usize][limit_index(limit)] = true;
                }
                _ => {}
            }
        }
        let moved = output.edits.iter().flat_map(|(_, Edit::Move { from, to })| [from, to]);
        for index in output.allocs.iter().chain(moved).filter_map(|&place| register_index(place)) {
            extras.reserved.add(PReg::from_index(index));
        }
        extras
    }
}

pub(super) fn limit_index(limit: usize) -> usize {
    (limit.ilog2() as usize).min(LIMITS - 1)
}

/// All that a target is made from, cheap to compare.
#[derive(Clone, PartialEq)]
pub(super) struct Shape {
    preferred: [PRegSet; 3],
    non_preferred: [PRegSet; 3],
    scratch: PRegSet,
    stack: PRegSet,
    /// By class: the slots that a value takes.
    slots: [usize; 3],
    pub(super) named_by_last_slot: bool,
    /// Holds no register of the environment.
    extras: Extras,
}

impl Shape {
    pub(super) fn new<F>(source: &F, env: &MachineEnv, mut extras: Extras) -> Self
    where
        F: regalloc2::Function + ?Sized,
    {
        let scratch: PRegSet = env.scratch_by_class.iter().flatten().copied().collect();
        let stack: PRegSet = env.fixed_stack_slots.iter().copied().collect();
        let known = union(&env.preferred_regs_by_class)
            | union(&env.non_preferred_regs_by_class)
            | scratch
            | stack;
        extras.fixed.intersect_from(known.invert());
        let general = known | extras.fixed;
        extras.reserved.intersect_from(general.invert());
        // Cranelift panics when asked the size of a class that it does not use.
        let size = |class| if general.is_empty(class) { 0 } else { source.spillslot_size(class) };
        Self {
            preferred: env.preferred_regs_by_class,
            non_preferred: env.non_preferred_regs_by_class,
            scratch,
            stack,
            slots: CLASSES.map(size),
            named_by_last_slot: source.multi_spillslot_named_by_last_slot(),
            extras,
        }
    }

    fn allocatable(&self) -> PRegSet {
        union(&self.preferred) | union(&self.non_preferred)
    }

    /// The registers that a value may be in while an instruction runs.
    fn holding(&self) -> PRegSet {
        self.allocatable() | self.extras.fixed
    }

    fn backend(&self) -> Option<&'static Backend> {
        let preferred = [mask(self.preferred[0]), mask(self.preferred[1])];
        BACKENDS.iter().find(|backend| backend.preferred == preferred)
    }

    fn is_callee_saved(&self, register: PReg) -> bool {
        let class = register.class() as usize;
        let saved =
            self.backend().map_or(mask(self.non_preferred[class]), |b| b.callee_saved[class]);
        saved >> register.hw_enc() & 1 == 1
    }

    pub(super) fn width(&self, class: RegClass) -> u16 {
        (self.slots[class as usize].max(1) * SLOT_BYTES * 8) as u16
    }

    fn check(&self) -> Result<(), Malformed> {
        let most = usize::from(limits::WIDTH) / 8 / SLOT_BYTES;
        for (class, slots) in CLASSES.iter().zip(self.slots) {
            if slots > most || slots != 0 && !slots.is_power_of_two() {
                return Err(malformed(format!(
                    "`spillslot_size({class:?})` is {slots}, not a power of two up to {most}"
                )));
            }
        }
        let allocatable = self.allocatable();
        let twice = allocatable & (self.scratch | self.stack) | self.scratch & self.stack;
        match twice.into_iter().next() {
            None => Ok(()),
            Some(register) => Err(malformed(format!(
                "the `MachineEnv` lists {register} as more than one of allocatable, scratch and \
                 fixed stack slot"
            ))),
        }
    }
}

/// The model's classes and moves for one `RegClass`.
pub(super) struct Family {
    /// For `Reg` and `Reuse`, and the class of variables.
    pub(super) registers: ClassId,
    /// For `Any`: those and the fixed stack slots.
    pub(super) anywhere: ClassId,
    /// For `Stack`: the fixed stack slots.
    pub(super) stack: Option<ClassId>,
    /// By [`limit_index`].
    pub(super) limited: [Option<ClassId>; LIMITS],
    pub(super) copy: MoveId,
    /// The store and the load of a spill slot. A class whose size is 0 has none.
    pub(super) spill: Option<[MoveId; 2]>,
    /// The store and the load of a fixed stack slot.
    pub(super) fixed_spill: Option<[MoveId; 2]>,
}

/// A target, and where regalloc2's names are in it.
pub(super) struct Machine {
    pub(super) shape: Shape,
    pub(super) target: Arc<Target>,
    /// By `PReg::index`.
    pub(super) registers: [Option<RegId>; PReg::NUM_INDEX],
    /// By register.
    pub(super) pregs: Vec<PReg>,
    /// By `RegClass`; `None` if it has no registers.
    pub(super) families: [Option<Family>; 3],
}

impl Machine {
    pub(super) fn new(shape: Shape) -> Result<Self, Malformed> {
        shape.check()?;
        let all = shape.holding() | shape.scratch | shape.stack | shape.extras.reserved;
        let pregs: Vec<PReg> = all.into_iter().collect();
        let name = shape.backend().map_or("regalloc2", |backend| backend.name).to_owned();
        let data = TargetData { name, banks: BANKS.map(String::from).into(), ..Default::default() };
        let mut builder = Builder { shape: &shape, data, registers: [None; PReg::NUM_INDEX] };
        pregs.iter().for_each(|&register| builder.add_register(register));
        let families = CLASSES.map(|class| builder.add_family(class));
        let Builder { data, registers, .. } = builder;
        Ok(Self { target: Arc::new(Target::new(data)?), registers, pregs, families, shape })
    }

    /// The bits that an instruction with these clobbers destroys. It may always use the scratch
    /// registers; what it does to a register that can hold no value does not matter.
    pub(super) fn clobbered(&self, clobbers: PRegSet) -> impl Iterator<Item = (PReg, RegId)> {
        let destroyed = (clobbers | self.shape.scratch) & self.shape.extras.reserved.invert();
        destroyed.into_iter().filter_map(|preg| Some((preg, self.registers[preg.index()]?)))
    }

    #[inline]
    pub(super) fn is_stack(&self, register: PReg) -> bool {
        self.registers[register.index()]
            .is_some_and(|id| self.target.cells[id.index()].bank == STACK_BANK)
    }
}

struct Builder<'a> {
    shape: &'a Shape,
    data: TargetData,
    registers: [Option<RegId>; PReg::NUM_INDEX],
}

impl Builder<'_> {
    fn add_register(&mut self, preg: PReg) {
        let (shape, name) = (self.shape, preg.to_string());
        let width = shape.width(preg.class());
        let reserved = shape.extras.reserved.contains(preg);
        let kind = if reserved { CellKind::Reserved } else { CellKind::General };
        let bank = if shape.stack.contains(preg) { STACK_BANK } else { preg.class() as u8 };
        let index = self.data.cells.len();
        self.data.cells.push(Cell { name: name.clone(), width, kind, bank });
        let pieces = vec![Piece { cell: CellId::new(index), offset: 0, width }];
        self.data.registers.push(Register { name, pieces });
        self.registers[preg.index()] = Some(RegId::new(index));
        if shape.allocatable().contains(preg) && shape.is_callee_saved(preg) {
            self.data.callee_saved.push(RegId::new(index));
        }
    }

    /// Adds those of `set` that are of `class`, unless there are none or they are a class already.
    fn add_class(&mut self, class: RegClass, suffix: &str, set: PRegSet) -> Option<ClassId> {
        let (shape, index) = (self.shape, class as usize);
        let ids = |pregs: &[PReg]| -> Vec<RegId> {
            pregs.iter().filter_map(|preg| self.registers[preg.index()]).collect()
        };
        let mut pregs: Vec<PReg> = set.into_iter().filter(|preg| preg.class() == class).collect();
        let members = Some(ids(&pregs)).filter(|members| !members.is_empty())?;
        if let Some(same) = self.data.classes.iter().position(|other| other.members == members) {
            return Some(ClassId::new(same));
        }
        pregs.retain(|&preg| shape.allocatable().contains(preg));
        pregs.sort_by_key(|&preg| {
            (!shape.preferred[index].contains(preg), shape.is_callee_saved(preg))
        });
        let bytes = (shape.slots[index] * SLOT_BYTES) as u16;
        self.data.classes.push(Class {
            name: format!("{}{suffix}", BANKS[index]),
            width: shape.width(class),
            members,
            order: ids(&pregs),
            spill: (bytes > 0).then_some(SpillSize { bytes, align: bytes }),
        });
        Some(ClassId::new(self.data.classes.len() - 1))
    }

    fn add_move(&mut self, class: RegClass, name: &str, to: Endpoint, from: Endpoint) -> MoveId {
        let width = self.shape.width(class);
        let in_memory = to == Endpoint::Memory || from == Endpoint::Memory;
        self.data.moves.push(MoveRule {
            name: format!("{name}_{}", BANKS[class as usize]),
            to,
            from,
            width,
            rest: Rest::Keeps,
            align: if in_memory { width / 8 } else { 1 },
            clobbers: Vec::new(),
        });
        MoveId::new(self.data.moves.len() - 1)
    }

    fn add_family(&mut self, class: RegClass) -> Option<Family> {
        let (shape, holding) = (self.shape, self.shape.holding());
        let registers = self.add_class(class, "", holding)?;
        let movable =
            Endpoint::Class(self.add_class(class, "_or_scratch", holding | shape.scratch)?);
        let anywhere = self.add_class(class, "_or_stack", holding | shape.stack)?;
        let stack = self.add_class(class, "_stack", shape.stack);
        let limited = std::array::from_fn(|log| {
            let below = || holding.into_iter().filter(|preg| preg.hw_enc() < 1 << log).collect();
            let wanted = shape.extras.limits[class as usize][log];
            wanted.then(|| self.add_class(class, &format!("_below_{}", 1 << log), below()))?
        });
        let copy = self.add_move(class, "move", movable, movable);
        let mut pair = |store, load, memory| {
            [
                self.add_move(class, store, memory, movable),
                self.add_move(class, load, movable, memory),
            ]
        };
        let spill =
            (shape.slots[class as usize] > 0).then(|| pair("store", "load", Endpoint::Memory));
        let fixed_spill =
            stack.map(|stack| pair("store_fixed", "load_fixed", Endpoint::Class(stack)));
        Some(Family { registers, anywhere, stack, limited, copy, spill, fixed_spill })
    }
}
