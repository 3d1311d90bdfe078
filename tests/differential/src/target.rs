//! The targets: how to build for each and run the result, and what programs may use there.

use crate::ast::Language;
use crate::ast::Type::{self, *};
use std::ops::RangeInclusive;

pub struct Target {
    pub name: &'static str,
    pub clang_options: &'static [&'static str],
    pub runner: &'static [&'static str],
    pub languages: &'static [Language],
    /// Whether it has a C library.
    pub is_hosted: bool,
    /// The scalar integers, with the more frequent repeated.
    pub integer_types: &'static [Type],
    /// The types that live in floating-point or vector registers.
    pub float_register_types: &'static [Type],
    /// How many integer variables an entry function has.
    pub integer_count: RangeInclusive<usize>,
    /// The widest type that it divides without a library call.
    pub widest_division: Option<Type>,
    pub assembly: AssemblySyntax,
}

/// Templates in which `D` and `S` stand for the destination and the source, and `L` for a label.
pub struct AssemblySyntax {
    pub copy: &'static str,
    pub add: &'static str,
    pub increment: &'static str,
    /// Writes something to the register `D`.
    pub overwrite: &'static str,
    pub branch_if_zero: &'static str,
    /// The operand modifier for a 32-bit register.
    pub u32_modifier: &'static str,
    /// The status registers that the templates write.
    pub flags: &'static [&'static str],
    pub float_constraint: &'static str,
    /// Those that are never a frame, base or GOT pointer.
    pub integer_registers: &'static [&'static str],
    pub float_registers: &'static [&'static str],
    /// How many integer registers one statement may clobber and still have its operands.
    pub max_clobber_count: usize,
}

const X86: AssemblySyntax = AssemblySyntax {
    copy: "mov S, D",
    add: "add S, D",
    increment: "inc D",
    overwrite: "mov $77, %%D",
    branch_if_zero: "test S, S; jz L",
    u32_modifier: "",
    flags: &["cc"],
    float_constraint: "x",
    integer_registers: &[
        "rax", "rcx", "rdx", "rbx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
        "r15",
    ],
    float_registers: &["xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm7", "xmm8", "xmm15"],
    max_clobber_count: 10,
};

const AARCH64: AssemblySyntax = AssemblySyntax {
    copy: "mov D, S",
    add: "add D, D, S",
    increment: "add D, D, #1",
    overwrite: "mov D, #77",
    branch_if_zero: "cbz S, L",
    u32_modifier: "w",
    flags: &["cc"],
    float_constraint: "w",
    integer_registers: &[
        "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
        "x14", "x15", "x16", "x17", "x20", "x21", "x22", "x23", "x24", "x28",
    ],
    float_registers: &["v0", "v1", "v2", "v8", "v9", "v10", "v16", "v31"],
    max_clobber_count: 21,
};

const RISCV: AssemblySyntax = AssemblySyntax {
    copy: "mv D, S",
    add: "add D, D, S",
    increment: "addi D, D, 1",
    overwrite: "li D, 77",
    branch_if_zero: "beqz S, L",
    u32_modifier: "",
    flags: &[],
    float_constraint: "f",
    integer_registers: &[
        "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7", "t0", "t1", "t2", "t3", "t4", "t5", "t6",
        "s2", "s3", "s4", "s5", "s6", "s7", "s11",
    ],
    float_registers: &["fa0", "fa1", "fa5", "ft0", "fs0", "fs1", "fs2", "fs11"],
    max_clobber_count: 20,
};

const THUMB2: AssemblySyntax = AssemblySyntax {
    copy: "mov D, S",
    add: "add D, S",
    increment: "adds D, #1",
    overwrite: "mov D, sp",
    branch_if_zero: "cmp S, #0; bne 1f; b L; 1:",
    u32_modifier: "",
    flags: &["cc"],
    float_constraint: "t",
    integer_registers: &["r0", "r1", "r2", "r3", "r4", "r5", "r8", "r10", "r12"],
    float_registers: &["s0", "s1", "s2", "s3", "s16", "s17", "s18", "s31"],
    max_clobber_count: 6,
};

const POWERPC: AssemblySyntax = AssemblySyntax {
    copy: "mr D, S",
    add: "add D, D, S",
    increment: "addic D, D, 1",
    overwrite: "li %%D, 77",
    branch_if_zero: "cmpwi S, 0; beq L",
    u32_modifier: "",
    flags: &["cr0", "xer"],
    float_constraint: "f",
    integer_registers: &[
        "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "r14", "r15", "r16", "r17",
        "r18", "r19", "r20", "r21", "r27", "r28",
    ],
    float_registers: &["f0", "f1", "f2", "f3", "f14", "f15", "f30", "f31"],
    max_clobber_count: 19,
};

const INTEGERS_64: &[Type] = &[U8, U16, U32, U32, U32, U32, U64, U64, U64, U64, U64, U128];
const INTEGERS_32: &[Type] = &[U8, U16, U32, U32, U32, U32, U32, U64];

pub static TARGETS: [Target; 7] = [
    Target {
        name: "x86_64",
        clang_options: &["--target=x86_64-linux-gnu"],
        runner: &[],
        languages: &[Language::C, Language::Cpp, Language::Rust],
        is_hosted: true,
        integer_types: INTEGERS_64,
        float_register_types: &[F32, F64, U32x4, F32x4, U16x4, LongDouble],
        integer_count: 8..=16,
        widest_division: Some(U64),
        assembly: X86,
    },
    Target {
        name: "aarch64",
        clang_options: &["--target=aarch64-linux-gnu"],
        runner: &["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
        languages: &[Language::C, Language::Cpp],
        is_hosted: true,
        integer_types: INTEGERS_64,
        float_register_types: &[F32, F64, U32x4, F32x4, U16x4, LongDouble],
        integer_count: 11..=24,
        widest_division: Some(U64),
        assembly: AARCH64,
    },
    Target {
        name: "riscv64",
        clang_options: &["--target=riscv64-linux-gnu"],
        runner: &["qemu-riscv64", "-L", "/usr/riscv64-linux-gnu"],
        languages: &[Language::C, Language::Cpp],
        is_hosted: true,
        integer_types: INTEGERS_64,
        float_register_types: &[F32, F64, LongDouble],
        integer_count: 11..=24,
        widest_division: Some(U64),
        assembly: RISCV,
    },
    Target {
        name: "cortex-m4",
        clang_options: &["--target=thumbv7em-none-eabihf", "-mcpu=cortex-m4"],
        // qemu's user mode cannot start an M-profile core, but its default core runs the same code.
        runner: &["qemu-arm"],
        languages: &[Language::C],
        is_hosted: false,
        integer_types: INTEGERS_32,
        float_register_types: &[F32],
        integer_count: 7..=13,
        widest_division: Some(U32),
        assembly: THUMB2,
    },
    Target {
        name: "cortex-m0",
        clang_options: &["--target=thumbv6m-none-eabi", "-mcpu=cortex-m0"],
        runner: &["qemu-arm"],
        languages: &[Language::C],
        is_hosted: false,
        integer_types: INTEGERS_32,
        float_register_types: &[],
        integer_count: 5..=9,
        widest_division: None,
        assembly: AssemblySyntax {
            integer_registers: &["r0", "r1", "r2", "r3", "r4", "r5"],
            float_registers: &[],
            max_clobber_count: 2,
            ..THUMB2
        },
    },
    Target {
        name: "riscv32",
        clang_options: &["--target=riscv32-none-elf", "-march=rv32imafc", "-mabi=ilp32f"],
        runner: &["qemu-riscv32"],
        languages: &[Language::C],
        is_hosted: false,
        integer_types: INTEGERS_32,
        float_register_types: &[F32],
        integer_count: 11..=22,
        widest_division: Some(U32),
        assembly: RISCV,
    },
    Target {
        name: "powerpc",
        // lld has no other kind of PLT.
        clang_options: &["--target=powerpc-none-eabi", "-msecure-plt"],
        runner: &["qemu-ppc"],
        languages: &[Language::C],
        is_hosted: false,
        integer_types: INTEGERS_32,
        float_register_types: &[F32, F64],
        integer_count: 14..=24,
        widest_division: Some(U32),
        assembly: POWERPC,
    },
];

impl Target {
    /// The widest integer that fits a register.
    pub fn get_word_type(&self) -> Type {
        if self.integer_types.contains(&U128) { U64 } else { U32 }
    }
}

/// `template` with its operands in place of `D`, `S` and `L`, and a separator after it.
pub fn fill_template(template: &str, destination: &str, source: &str, label: &str) -> String {
    let fill = |character: char| match character {
        'D' => destination.to_owned(),
        'S' => source.to_owned(),
        'L' => label.to_owned(),
        ';' => "\\n".to_owned(),
        other => other.to_string(),
    };
    template.chars().chain([';']).map(fill).collect()
}
