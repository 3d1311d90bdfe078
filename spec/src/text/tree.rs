//! The syntax tree of both formats. Its serde form is the JSON format, which `docs/schema.json`
//! describes.

use super::name::Name;
use crate::{CellKind, FrequencySource, OpKind, Rest, Role};
use serde::{Deserialize, Serialize};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares records whose `optional` fields JSON may leave out.
macro_rules! records {
    ($($(#[$doc:meta])* $record:ident {
        required { $($(#[$required_doc:meta])* $required:ident: $required_type:ty,)* }
        optional { $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty,)* }
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
        pub struct $record<'a> {
            $($(#[$required_doc])* pub $required: $required_type,)*
            $($(#[$optional_doc])*
            #[serde(default, skip_serializing_if = "is_default")]
            pub $optional: $optional_type,)*
        }
    )*};
}

records! {
    /// A whole JSON file.
    Document {
        required {
            /// The format version.
            regcert: u32,
            functions: Vec<Function<'a>>,
        }
        optional { targets: Vec<Target<'a>>, }
    }

    /// Storage cells, the registers that name their bits, classes and legal moves.
    Target {
        required {
            name: Name<'a>,
            cells: Vec<Cell<'a>>,
            registers: Vec<Register<'a>>,
            classes: Vec<Class<'a>>,
        }
        optional {
            banks: Vec<Name<'a>>,
            moves: Vec<Move<'a>>,
            callee_saved: Vec<Name<'a>>,
            sets: Vec<Set<'a>>,
        }
    }

    /// A run of bits that overlaps no other cell.
    Cell {
        required { name: Name<'a>, width: u16, }
        optional {
            /// General by default.
            kind: Option<CellKind>,
            /// The first bank by default.
            bank: Option<Name<'a>>,
        }
    }

    /// A name for bits of cells, from its lowest bits to its highest.
    Register {
        required { name: Name<'a>, pieces: Vec<Storage<'a>>, }
        optional {}
    }

    /// One of a cell, a register and a set.
    Storage {
        required {}
        optional {
            cell: Option<Name<'a>>,
            register: Option<Name<'a>>,
            set: Option<Name<'a>>,
            /// The first bit and one past the last. All bits by default.
            bits: Option<(u16, u16)>,
        }
    }

    /// A named list of storage, for clobbers.
    Set {
        required { name: Name<'a>, members: Vec<Storage<'a>>, }
        optional {}
    }

    /// A set of interchangeable registers.
    Class {
        required { name: Name<'a>, members: Vec<Name<'a>>, }
        optional {
            /// That of the first member by default.
            width: Option<u16>,
            /// The members that allocators may choose, best first. All general members by default.
            order: Option<Vec<Name<'a>>>,
            /// The size of a spill slot. By default, the width in whole bytes.
            spill_bytes: Option<u16>,
            /// The alignment of a spill slot. By default, its size rounded up to a power of two.
            spill_align: Option<u16>,
            unspillable: bool,
        }
    }

    /// A legal move.
    Move {
        required { name: Name<'a>, }
        optional {
            /// A class. Absent for memory.
            to: Option<Name<'a>>,
            /// A class. Absent for memory.
            from: Option<Name<'a>>,
            /// That of the narrower class by default.
            width: Option<u16>,
            rest: Rest,
            align: Option<u16>,
            clobbers: Vec<Storage<'a>>,
        }
    }

    /// A source function and its allocations. The first block is the entry.
    Function {
        required { name: Name<'a>, blocks: Vec<Block<'a>>, }
        optional {
            /// One of the document's targets, or a built-in one. The last one named by default.
            target: Option<Name<'a>>,
            /// The file that the instructions' lines refer to.
            file: Name<'a>,
            frequencies: Option<FrequencySource>,
            sets: Vec<Set<'a>>,
            vars: Vec<Var<'a>>,
            /// Ops that are numbered before those of the instructions.
            ops: Vec<Inst<'a>>,
            /// Ops that only allocations use.
            extra_ops: Vec<Inst<'a>>,
            allocations: Vec<Allocation<'a>>,
        }
    }

    /// A variable.
    Var {
        required { name: Name<'a>, class: Name<'a>, }
        optional { unspillable: bool, }
    }

    /// A source block. Its last instruction is its terminator.
    Block {
        required { name: Name<'a>, insts: Vec<Inst<'a>>, }
        optional {
            params: Vec<Name<'a>>,
            frequency: Option<f64>,
            edges: Vec<Edge<'a>>,
        }
    }

    /// A way from a terminator to a block.
    Edge {
        required { to: Name<'a>, }
        optional {
            args: Vec<Name<'a>>,
            frequency: Option<f64>,
            unsplittable: bool,
            clobbers: Option<Vec<Storage<'a>>>,
            /// Registers that receive new values.
            defs: Option<Vec<Name<'a>>>,
        }
    }

    /// A source instruction, or the declaration of an op.
    Inst {
        required { opcode: Name<'a>, }
        optional {
            immediates: Name<'a>,
            /// An effect by default, but for the opcodes `call`, `copy` and `undefine`.
            kind: Option<OpKind>,
            operands: Vec<Operand<'a>>,
            clobbers: Vec<Storage<'a>>,
            memory_limit: Option<u8>,
            commutes: Option<(u16, u16)>,
            cheap: bool,
            line: u32,
            /// The file that `line` refers to. The function's by default.
            file: Name<'a>,
        }
    }

    /// A variable, a physical register or, with neither, undefined bits.
    Operand {
        required {}
        optional {
            var: Option<Name<'a>>,
            register: Option<Name<'a>>,
            /// A use by default.
            role: Option<Role>,
            /// By default the variable's class, or the register itself.
            constraint: Option<Constraint<'a>>,
            /// The variable's lowest bit that is accessed.
            offset: u16,
            /// By default that of the variable, the register or the constraint.
            width: Option<u16>,
            fresh: bool,
            rest: Rest,
            tied: Option<u16>,
            align: Option<u16>,
        }
    }

    /// An allocated function.
    Allocation {
        required { blocks: Vec<AllocatedBlock<'a>>, }
        optional {
            /// Who made it.
            allocator: Name<'a>,
            /// The CPU time that it took.
            seconds: Option<f64>,
            /// Bytes of spill space. By default, enough for every slot.
            frame: Option<u32>,
            variants: Vec<Variant<'a>>,
        }
    }

    /// Another form of a source op.
    Variant {
        required {
            op: Inst<'a>,
            base: OpName<'a>,
            /// One per operand of the base.
            bindings: Vec<Binding<'a>>,
        }
        optional {}
    }

    /// An op of the source function, by its text.
    OpName {
        required { opcode: Name<'a>, }
        optional { immediates: Name<'a>, }
    }

    /// The source block of the same name or, if there is none, an edge block.
    AllocatedBlock {
        required { name: Name<'a>, }
        optional {
            live_ins: Option<Vec<Name<'a>>>,
            steps: Vec<Step<'a>>,
            /// Those of the source block by default.
            successors: Option<Vec<Name<'a>>>,
        }
    }

    /// An allocated instruction.
    Step {
        required {}
        optional {
            action: Action,
            opcode: Name<'a>,
            immediates: Name<'a>,
            /// The position of the variant that the op is, if it is one.
            variant: Option<u32>,
            /// For a move. By default, the widest rule that fits.
            rule: Option<Name<'a>>,
            /// For a move, the destination and then the origin.
            operands: Vec<Place<'a>>,
        }
    }

    /// A register, a slot or, with neither, a missing location.
    Place {
        required {}
        optional {
            register: Option<Name<'a>>,
            /// A byte offset in the frame.
            slot: Option<u32>,
            /// Marks a written operand, for the reader. The op decides.
            def: bool,
            undef: bool,
            killed: bool,
            dead: bool,
            renamable: bool,
        }
    }
}

/// The locations that an operand accepts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", bound(deserialize = "'de: 'a"))]
pub enum Constraint<'a> {
    Class(Name<'a>),
    Fixed(Name<'a>),
    /// With no class, that of the variable.
    ClassOrMemory(Option<Name<'a>>),
    Memory,
    Any,
}

/// What a variant has in place of one operand of its base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields, bound(deserialize = "'de: 'a"))]
pub enum Binding<'a> {
    Operand(u16),
    Computed { op: OpName<'a>, inputs: Vec<u16> },
    Absent,
}

/// What an allocated instruction does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    #[default]
    Op,
    Move,
    Forget,
}
