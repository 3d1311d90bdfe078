//! The sizes above which input is refused.

/// Instructions in a source function.
pub const INSTRUCTIONS: usize = 4_000_000;
/// Instructions in an allocation.
pub const STEPS: usize = 32_000_000;
/// Variables in a function.
pub const VARIABLES: usize = 16_000_000;
/// Operands, parameters and arguments in a function.
pub const OPERANDS: usize = 64_000_000;
/// Edges in a function.
pub const EDGES: usize = 16_000_000;
/// Operands of one instruction.
pub const OPERANDS_PER_INST: usize = 4096;
/// Bytes of spill space.
pub const FRAME_BYTES: usize = 256 << 20;
/// Cells, registers, classes or moves of a target.
pub const TARGET_ITEMS: usize = 16_384;
/// Bits in a cell, a register or an operand.
pub const WIDTH: u16 = 16_384;
/// Pieces of one register.
pub const PIECES: usize = 64;
/// Runs of a block or an edge per call. It keeps every cost finite.
pub const FREQUENCY: f64 = 1e30;
