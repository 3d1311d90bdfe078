//! Each move and spill of each target does to every bit what its rule says.
//!
//! An experiment is a function that copies a buffer into its slots, loads whole cells from them,
//! makes one move, stores the cells, and copies the slots back. It runs under qemu.

mod subtargets;

use regcert_spec::{ClassId, Endpoint, MoveRule, Piece, RegId, Rest, Target};
use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use subtargets::*;

/// The bytes of a slot beyond those that its rule accesses.
const GUARD_BYTES: usize = 16;
/// The stores that convert. Only their reloads can read them, so only their size is checked.
const CONVERTING_STORES: [&str; 3] = ["ST_Fp", "STFS", "SPILL_CR"];

struct Experiment<'a> {
    subtarget: &'a Subtarget,
    target: &'a Target,
    name: String,
    /// The offset in the buffer and the size of each slot.
    slots: Vec<(usize, usize)>,
    instructions: Vec<String>,
    input: Vec<u8>,
    /// `None` where the rule promises nothing.
    expected: Vec<Option<u8>>,
    used_pieces: Vec<Piece>,
}

impl<'a> Experiment<'a> {
    fn new(subtarget: &'a Subtarget, target: &'a Target, name: &str) -> Self {
        let is_taken =
            |it: &&regcert_spec::Register| subtarget.registers.contains(&it.name.as_str());
        let used_pieces = target.registers.iter().filter(is_taken).map(|it| it.pieces[0]).collect();
        let (slots, instructions, input, expected) = Default::default();
        Self {
            subtarget,
            target,
            name: name.into(),
            slots,
            instructions,
            input,
            expected,
            used_pieces,
        }
    }

    /// Adds a slot full of junk, and returns its index and its offset in the buffer.
    fn add_slot(&mut self, bytes: usize) -> (usize, usize) {
        let (start, size) = (self.input.len(), bytes.next_multiple_of(8));
        let mut random = fastrand::Rng::with_seed(start as u64);
        self.input.extend((0..size).map(|_| random.u8(1..)));
        self.expected.extend(self.input[start..].iter().copied().map(Some));
        self.slots.push((start, size));
        (self.slots.len() - 1, start)
    }

    fn add_access(&mut self, rule: &MoveRule, register: RegId, slot: usize) {
        let (name, base) = (&self.target.registers[register].name, format!("%stack.{slot}"));
        let is_load = rule.from == Endpoint::Memory;
        self.instructions.push(self.subtarget.format_access(&rule.name, is_load, name, (&base, 0)));
    }

    /// A free member of `class`, and a high part of a cell if `prefers_high` and it has one.
    fn choose_register(&mut self, class: ClassId, prefers_high: bool) -> RegId {
        let (registers, class) = (&self.target.registers, &self.target.classes[class]);
        let is_general =
            |it: &Piece| self.target.cells[it.cell].kind == regcert_spec::CellKind::General;
        let is_free = |id: &&RegId| {
            let mut pieces = registers[**id].pieces.iter();
            pieces.all(|it| {
                is_general(it) && self.used_pieces.iter().all(|used| used.cell != it.cell)
            })
        };
        let free = class.order.iter().chain(&class.members).filter(is_free);
        let register =
            *free.min_by_key(|&&id| (registers[id].pieces[0].offset > 0) != prefers_high).unwrap();
        self.used_pieces.extend(&registers[register].pieces);
        register
    }

    fn count_bytes(&self, piece: Piece, width: u16) -> usize {
        let bank = &self.target.banks[usize::from(self.target.cells[piece.cell].bank)];
        usize::from(width / 8) << u8::from(self.subtarget.doubled_banks.contains(&bank.as_str()))
    }

    /// Loads or stores the whole cell of `piece`.
    fn access_cell(&mut self, piece: Piece, is_load: bool, slot: usize) {
        let target = self.target;
        let whole = [Piece { offset: 0, width: target.cells[piece.cell].width, ..piece }];
        let registers = (0..target.registers.len()).map(RegId::new);
        let registers = registers.filter(|&id| target.registers[id].pieces == whole);
        let mut pairs = registers.flat_map(|id| target.moves.iter().map(move |rule| (id, rule)));
        let (register, rule) = pairs
            .find(|&(id, rule)| match (is_load, rule.to, rule.from) {
                (true, Endpoint::Class(class), Endpoint::Memory)
                | (false, Endpoint::Memory, Endpoint::Class(class)) => {
                    target.in_class(class, id) && rule.width == whole[0].width
                }
                _ => false,
            })
            .unwrap();
        self.add_access(rule, register, slot);
    }

    /// Prepares one end of `rule`. Returns its register, and for each piece its slot and the
    /// buffer's ranges for the bytes moved and for the whole cell.
    fn add_end(
        &mut self,
        rule: &MoveRule,
        class: ClassId,
        prefers_high: bool,
    ) -> (RegId, Vec<Cell>) {
        let register = self.choose_register(class, prefers_high);
        let mut cells = Vec::new();
        for &piece in &self.target.registers[register].pieces {
            let size = self.count_bytes(piece, self.target.cells[piece.cell].width);
            let (slot, start) = self.add_slot(size);
            self.access_cell(piece, true, slot);
            let low = start + usize::from(piece.offset / 8);
            let mut moved = low..low + self.count_bytes(piece, piece.width.min(rule.width));
            if self.subtarget.triple.starts_with("powerpc") {
                moved = start + size - moved.len()..start + size;
            }
            cells.push(Cell { piece, slot, moved, whole: start..start + size });
        }
        (register, cells)
    }

    /// Gives a `COPY` the upper bits that it is said to carry: zeros, or RISC-V's NaN box.
    fn extend_input(&mut self, rule: &MoveRule, cell: &Cell) {
        let byte = if rule.rest == Rest::Zeroes { 0 } else { 0xff };
        self.input[cell.moved.end..cell.whole.end].fill(byte);
        self.expected[cell.moved.end..cell.whole.end].fill(Some(byte));
    }

    fn add_move(&mut self, rule: &MoveRule, prefers_high: bool) {
        let [to, from] = [rule.to, rule.from].map(|end| match end {
            Endpoint::Class(class) => Some(self.add_end(rule, class, prefers_high)),
            Endpoint::Memory => None,
        });
        let list_bytes =
            |cells: &[Cell]| cells.iter().flat_map(|it| it.moved.clone()).collect::<Vec<_>>();
        let mut bytes = [&to, &from].map(|end| end.as_ref().map(|end| list_bytes(&end.1)));
        match (&to, &from) {
            (Some((to, _)), Some((from, cells))) => {
                cells.iter().for_each(|cell| self.extend_input(rule, cell));
                let [to, from] = [to, from].map(|&id| &self.target.registers[id].name);
                self.instructions.push(format!("${to} = COPY ${from}"));
            }
            (Some((register, cells)), None) | (None, Some((register, cells))) => {
                let size = list_bytes(cells).len();
                let (slot, start) = self.add_slot(size + GUARD_BYTES);
                bytes[usize::from(to.is_some())] = Some((start..start + size).collect());
                self.add_access(rule, *register, slot);
            }
            (None, None) => panic!("`{}` has no register", rule.name),
        }
        for cell in to.iter().flat_map(|end| &end.1) {
            self.access_cell(cell.piece, false, cell.slot);
            match rule.rest {
                Rest::Keeps => {}
                Rest::Zeroes => self.expected[cell.moved.end..cell.whole.end].fill(Some(0)),
                Rest::Trashes => self.expected[cell.whole.clone()].fill(None),
            }
        }
        let [to_bytes, from_bytes] = bytes.map(Option::unwrap);
        for (to, from) in to_bytes.into_iter().zip(from_bytes) {
            self.expected[to] = Some(self.input[from]);
        }
    }

    /// A reload and then the converting `store`, which must stay within the size of its class's slots.
    fn add_conversion(&mut self, store: &MoveRule, load: &MoveRule, class: ClassId) {
        let size = usize::from(self.target.classes[class].spill.unwrap().bytes);
        let register = self.choose_register(class, false);
        let [(from, _), (to, start)] = [(); 2].map(|()| self.add_slot(size + GUARD_BYTES));
        self.add_access(load, register, from);
        self.add_access(store, register, to);
        self.expected[start..start + size].fill(None);
    }

    fn format_function(&self, index: usize) -> String {
        let Subtarget { registers: [pointer, scratch], word_opcodes: [load, store], .. } =
            self.subtarget;
        let word_bytes = if self.subtarget.triple.contains("64") { 8 } else { 4 };
        let mut text = format!("---\nname: f{index}\ntracksRegLiveness: true\nstack:\n");
        let (mut copies_in, mut copies_out) = (Vec::new(), Vec::new());
        for (slot, &(start, size)) in self.slots.iter().enumerate() {
            let align = if self.subtarget.features.contains("avx") { 32 } else { 16 };
            writeln!(text, "  - {{ id: {slot}, size: {size}, alignment: {align} }}").unwrap();
            let (in_frame, in_buffer) = (format!("%stack.{slot}"), format!("${pointer}"));
            for offset in (0..size).step_by(word_bytes) {
                let ends = [(&*in_buffer, start + offset), (&*in_frame, offset)];
                for (copies, from, to) in [(&mut copies_in, 0, 1), (&mut copies_out, 1, 0)] {
                    copies.push(self.subtarget.format_access(load, true, scratch, ends[from]));
                    copies.push(self.subtarget.format_access(store, false, scratch, ends[to]));
                }
            }
        }
        let body = [copies_in, self.instructions.clone(), copies_out].concat().join("\n    ");
        let end = self.subtarget.return_instruction;
        text + &format!("body: |\n  bb.0:\n    liveins: ${pointer}\n    {body}\n    {end}\n...\n")
    }
}

/// One cell of a register in an experiment.
struct Cell {
    piece: Piece,
    slot: usize,
    /// In the buffer.
    moved: std::ops::Range<usize>,
    whole: std::ops::Range<usize>,
}

fn format_module(subtarget: &Subtarget, functions: &[String]) -> String {
    let Subtarget { triple, features, .. } = subtarget;
    let mut text = format!("--- |\n  target triple = \"{triple}\"\n");
    for index in 0..functions.len() {
        let attributes = format!("nounwind \"target-features\"=\"{features}\"");
        writeln!(text, "  define void @f{index}() {attributes} {{ ret void }}").unwrap();
    }
    text + "...\n" + &functions.concat()
}

fn import_target(subtarget: &Subtarget, directory: &Path) -> Arc<Target> {
    let function =
        format!("---\nname: f0\nbody: |\n  bb.0:\n    {}\n...\n", subtarget.return_instruction);
    let path = directory.join("empty.mir");
    std::fs::write(&path, format_module(subtarget, &[function])).unwrap();
    regcert_llvm::read_mir(&path, &path).unwrap().remove(0).pair.unwrap().target
}

/// A freestanding program that runs each experiment and writes its buffer to standard output.
fn format_driver(subtarget: &Subtarget, experiments: &[Experiment]) -> String {
    let (instruction, [number, a, b, c], write, exit) = subtarget.system_call;
    let mut text = format!(
        "static void call_system(long n, long x, long y, long z) {{
           register long number asm(\"{number}\") = n, a asm(\"{a}\") = x, b asm(\"{b}\") = y, c asm(\"{c}\") = z;
           asm volatile(\"{instruction}\" : \"+r\"(number), \"+r\"(a), \"+r\"(b), \"+r\"(c) : : \"memory\");
         }}
         void _start(void) {{\n"
    );
    // A move of whole vector registers traps until a vector type is set.
    if subtarget.features.ends_with("+v") {
        text += "asm volatile(\".option arch, +v\\n vsetivli zero, 1, e8, m1, ta, ma\");\n";
    }
    for (index, Experiment { input, .. }) in experiments.iter().enumerate() {
        let bytes = format!("{input:?}").replace('[', "{").replace(']', "}");
        writeln!(text, "static _Alignas(8) unsigned char b{index}[] = {bytes};").unwrap();
        writeln!(text, "void f{index}(void *); f{index}(b{index});").unwrap();
        writeln!(text, "call_system({write}, 1, (long)b{index}, sizeof b{index});").unwrap();
    }
    text + &format!("call_system({exit}, 0, 0, 0);\n}}\n")
}

fn run_command(directory: &Path, command: &str) -> Vec<u8> {
    let words: Vec<&str> = command.split(' ').collect();
    let output = Command::new(words[0]).args(&words[1..]).current_dir(directory).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "`{command}` ended with {}: {errors}", output.status);
    output.stdout
}

fn list_experiments<'a>(subtarget: &'a Subtarget, target: &'a Target) -> Vec<Experiment<'a>> {
    let converts = |rule: &MoveRule| CONVERTING_STORES.iter().any(|it| rule.name.starts_with(it));
    let mut experiments = Vec::new();
    for (index, rule) in target.moves.iter().enumerate() {
        let ([Endpoint::Class(class), _] | [_, Endpoint::Class(class)]) = [rule.to, rule.from]
        else {
            continue;
        };
        let bank = &target.banks[usize::from(target.bank(target.classes[class].members[0]))];
        let is_converted = ["x87", "condition"].contains(&bank.as_str()) || rule.name == "LFS";
        let has_high = target.classes[class]
            .members
            .iter()
            .any(|&it| target.registers[it].pieces[0].offset > 0);
        for prefers_high in [false, true].into_iter().filter(|&high| has_high || !high) {
            let mut experiment = Experiment::new(subtarget, target, &rule.name);
            if converts(rule) {
                experiment.add_conversion(rule, &target.moves[index + 1], class);
            } else if is_converted || rule.name.ends_with(".trashing") {
                continue;
            } else {
                experiment.add_move(rule, prefers_high);
            }
            experiments.push(experiment);
        }
    }
    experiments
}

fn check_moves(subtarget: &Subtarget) {
    let temporary = tempfile::tempdir().unwrap();
    let (directory, triple) = (temporary.path(), subtarget.triple);
    let target = import_target(subtarget, directory);
    let experiments = list_experiments(subtarget, &target);
    assert!(experiments.len() >= 8, "only {} moves for {triple}", experiments.len());
    let functions = experiments.iter().enumerate().map(|(index, it)| it.format_function(index));
    let module = format_module(subtarget, &functions.collect::<Vec<_>>());
    std::fs::write(directory.join("moves.mir"), module).unwrap();
    std::fs::write(directory.join("driver.c"), format_driver(subtarget, &experiments)).unwrap();
    run_command(
        directory,
        "llc-22 -O0 -start-after=regallocfast -filetype=obj moves.mir -o moves.o",
    );
    let abi = match &triple[..7] {
        "riscv32" => " -march=rv32i -mabi=ilp32",
        "riscv64" => " -march=rv64i -mabi=lp64",
        _ => "",
    };
    let options = "-nostdlib -static -fuse-ld=lld -fno-pic -fomit-frame-pointer -mstackrealign -w";
    run_command(directory, &format!("clang-22 --target={triple} {options}{abi} driver.c moves.o"));
    let output = run_command(directory, &format!("{} a.out", subtarget.emulator));

    let (mut remaining, mut failures) = (&output[..], String::new());
    for Experiment { name, instructions, expected, .. } in &experiments {
        let actual = remaining.split_off(..expected.len()).unwrap();
        let mut bytes = expected.iter().zip(actual);
        if let Some(index) =
            bytes.position(|(expected, actual)| expected.is_some_and(|it| it != *actual))
        {
            writeln!(failures, "`{name}` is wrong at byte {index}: {instructions:?}").unwrap();
        }
    }
    assert!(failures.is_empty(), "{triple} with {}:\n{failures}", subtarget.features);
}

#[test]
fn x86_64() {
    X86_SUBTARGETS.iter().for_each(check_moves);
}

#[test]
fn aarch64() {
    AARCH64_SUBTARGETS.iter().for_each(check_moves);
}

#[test]
fn riscv() {
    RISCV_SUBTARGETS.iter().for_each(check_moves);
}

#[test]
fn arm() {
    ARM_SUBTARGETS.iter().for_each(check_moves);
}

#[test]
fn powerpc() {
    check_moves(&POWERPC);
}

/// qemu has no AVX-512, so its reloads are compared with the table from the decoders.
#[test]
fn avx512_reloads_zero_only_where_the_decoders_agree() {
    let table = include_str!("../../src/target/x86_64.txt");
    for features in ["+avx512f", "+avx512vl,+avx512bw", "+avx512bw,+egpr"] {
        let subtarget = Subtarget { features, ..X86_SUBTARGETS[0] };
        let target = import_target(&subtarget, tempfile::tempdir().unwrap().path());
        let zeroing =
            target.moves.iter().filter(|it| it.from == Endpoint::Memory && it.rest == Rest::Zeroes);
        for rule in zeroing.filter(|rule| rule.width < 512) {
            // LLVM expands these three kinds of opcode to others, if a VEX prefix can name the register.
            let opcode = rule.name.replace("_alt", "").replace("MOVSHPrm", "VMOVSSZrm");
            let opcode = opcode.replace("Z128rm_NOVLX", "rm").replace("Z256rm_NOVLX", "Yrm");
            let line = table.lines().find(|line| line.starts_with(&format!("{opcode} ")));
            assert!(
                line.is_some_and(|line| line.ends_with(":zeroes")),
                "`{}`: {line:?}",
                rule.name
            );
            let Endpoint::Class(class) = rule.to else { panic!("`{}` is no reload", rule.name) };
            assert!(!rule.name.ends_with("_NOVLX") || target.classes[class].members.len() == 16);
        }
    }
}
