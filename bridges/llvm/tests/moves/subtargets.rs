//! How to write, build and run an experiment for each subtarget.

pub struct Subtarget {
    pub triple: &'static str,
    pub features: &'static str,
    /// The emulator and its options.
    pub emulator: &'static str,
    /// The register of the first argument, and a scratch register.
    pub registers: [&'static str; 2],
    /// The load and the store of a general register.
    pub word_opcodes: [&'static str; 2],
    pub return_instruction: &'static str,
    /// Banks whose registers have twice the model's bits in the emulator.
    pub doubled_banks: &'static [&'static str],
    /// The C statement `SYSTEM_CALL(number, a, b, c)`, then the numbers of `write` and `exit`.
    pub system_call: (&'static str, [&'static str; 4], u32, u32),
}

const X86: Subtarget = Subtarget {
    triple: "x86_64-linux-gnu",
    features: "+mmx",
    emulator: "qemu-x86_64 -cpu max",
    registers: ["rdi", "rsi"],
    word_opcodes: ["MOV64rm", "MOV64mr"],
    return_instruction: "RET 0",
    doubled_banks: &[],
    system_call: ("syscall", ["rax", "rdi", "rsi", "rdx"], 1, 60),
};

const AARCH64: Subtarget = Subtarget {
    triple: "aarch64-linux-gnu",
    features: "+sve,+lse",
    emulator: "qemu-aarch64 -cpu max,sve-default-vector-length=32",
    registers: ["x0", "x1"],
    word_opcodes: ["LDRXui", "STRXui"],
    return_instruction: "RET_ReallyLR",
    doubled_banks: &["predicate"],
    system_call: ("svc 0", ["x8", "x0", "x1", "x2"], 64, 93),
};

const RISCV64: Subtarget = Subtarget {
    triple: "riscv64-linux-gnu",
    features: "+d,+zfh,+v",
    emulator: "qemu-riscv64 -cpu rv64,v=true,vlen=128,vext_spec=v1.0,Zfh=true",
    registers: ["x10", "x11"],
    word_opcodes: ["LD", "SD"],
    return_instruction: "PseudoRET",
    doubled_banks: &["vector"],
    system_call: ("ecall", ["a7", "a0", "a1", "a2"], 64, 93),
};

const ARM: Subtarget = Subtarget {
    triple: "armv7-linux-gnueabihf",
    features: "+neon",
    emulator: "qemu-arm -cpu max",
    registers: ["r0", "r1"],
    word_opcodes: ["LDRi12", "STRi12"],
    return_instruction: "BX_RET 14, $noreg",
    doubled_banks: &[],
    system_call: ("svc 0", ["r7", "r0", "r1", "r2"], 4, 1),
};

pub const X86_SUBTARGETS: [Subtarget; 2] = [X86, Subtarget { features: "+avx2", ..X86 }];

pub const AARCH64_SUBTARGETS: [Subtarget; 2] =
    [AARCH64, Subtarget { features: "+zcm-gpr64,+zcm-fpr128", ..AARCH64 }];

pub const RISCV_SUBTARGETS: [Subtarget; 2] = [
    RISCV64,
    Subtarget {
        triple: "riscv32-linux-gnu",
        features: "+zfinx,+zdinx",
        emulator: "qemu-riscv32 -cpu rv32,f=false,d=false,zfinx=true,zdinx=true",
        word_opcodes: ["LW", "SW"],
        ..RISCV64
    },
];

pub const ARM_SUBTARGETS: [Subtarget; 2] = [
    ARM,
    Subtarget {
        triple: "thumbv7-linux-gnueabihf",
        word_opcodes: ["t2LDRi12", "t2STRi12"],
        return_instruction: "tBX_RET 14, $noreg",
        ..ARM
    },
];

pub const POWERPC: Subtarget = Subtarget {
    triple: "powerpc-linux-gnu",
    features: "+crbits",
    emulator: "qemu-ppc",
    registers: ["r3", "r4"],
    word_opcodes: ["LWZ", "STW"],
    return_instruction: "BLR implicit $lr, implicit $rm",
    doubled_banks: &[],
    system_call: ("sc", ["r0", "r3", "r4", "r5"], 4, 1),
};

impl Subtarget {
    /// A load or store of `register`, at `offset` bytes from `base`, a slot or a register.
    pub fn format_access(
        &self,
        opcode: &str,
        is_load: bool,
        register: &str,
        (base, offset): (&str, usize),
    ) -> String {
        let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|it| opcode.starts_with(it));
        let mut register = format!("${register}");
        // The operands before and after the register of a store.
        let (before, after) = match &self.triple[..3] {
            "x86" if opcode.contains("_Fp") => (
                format!("{base}, 1, $noreg, {offset}, $noreg"),
                "implicit-def $fpsw, implicit $fpcw".into(),
            ),
            "x86" => (format!("{base}, 1, $noreg, {offset}, $noreg"), String::new()),
            "aar" | "ris" if has_prefix(&["LD1", "ST1", "V", "PseudoV"]) => {
                (String::new(), base.into())
            }
            "aar" => (String::new(), format!("{base}, {}", offset / 8)),
            "ris" => (String::new(), format!("{base}, {offset}")),
            "pow" => (String::new(), format!("{offset}, {base}")),
            _ if has_prefix(&["VST1", "VLD1"]) => (format!("{base}, 16"), "14, $noreg".into()),
            _ if opcode.ends_with("MQIA") => (String::new(), format!("{base}, 14, $noreg")),
            _ if opcode.ends_with("MDIA") => {
                let first: usize = register[2..].split('_').next().unwrap().parse().unwrap();
                let role = if is_load { "def " } else { "" };
                let members: Vec<_> =
                    (0..4).map(|it| format!("{role}$d{}", 2 * first + it)).collect();
                return format!("{opcode} {base}, 14, $noreg, {}", members.join(", "));
            }
            _ if has_prefix(&["STRD", "LDRD"]) => {
                (String::new(), format!("{base}, $noreg, 0, 14, $noreg"))
            }
            _ => (String::new(), format!("{base}, {offset}, 14, $noreg")),
        };
        if has_prefix(&["STRD", "LDRD", "t2STRD", "t2LDRD", "STP", "LDP"])
            && !opcode.ends_with("ui")
        {
            register = register.replace('_', ", $");
        }
        let operands = [before.as_str(), if is_load { "" } else { &register }, &after];
        let operands: Vec<&str> = operands.into_iter().filter(|it| !it.is_empty()).collect();
        let result = if is_load { format!("{register} = ") } else { String::new() };
        // The expansion of a segment's spill reads its memory operand.
        let memory = match (has_prefix(&["PseudoV"]), is_load) {
            (false, _) => "",
            (true, true) => " :: (load (s64))",
            (true, false) => " :: (store (s64))",
        };
        format!("{result}{opcode} {}{memory}", operands.join(", "))
    }
}
