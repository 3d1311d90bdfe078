//! Reads lines of `HEX REGISTER:WIDTH...`, and prints for each register what the code does to the
//! bits above `WIDTH`: `zeroes`, `keeps`, `varies` (one or the other) or `unknown`.
//!
//! Intel's XED says which registers an instruction writes. iced-x86 says whether the write reaches
//! the whole register. For the instructions that iced-x86 lacks, such as APX's, XED says that too.

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, OpAccess};
use std::ffi::CStr;
use std::mem::MaybeUninit;
use xed_sys::*;

/// A register operand, as XED decodes it.
struct Operand {
    name: String,
    /// The name of the widest register that contains it.
    cell: String,
    width: u32,
    element_count: u32,
    is_written: bool,
    is_conditional: bool,
}

struct Instruction {
    bytes: Vec<u8>,
    mnemonic: String,
    operands: Vec<Operand>,
    /// It has a VEX, EVEX or XOP prefix.
    is_vex: bool,
    /// It is one of APX's forms that zero the bits above an 8-bit or 16-bit result.
    zeroes_upper: bool,
}

/// # Safety
///
/// `text` is one of XED's static strings.
unsafe fn to_lowercase(text: *const std::ffi::c_char) -> String {
    // SAFETY: XED's strings end with a NUL byte.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().to_lowercase()
}

fn decode_instruction(code: &[u8]) -> Option<Instruction> {
    let mut storage = MaybeUninit::<xed_decoded_inst_t>::uninit();
    let decoded = storage.as_mut_ptr();
    // SAFETY: `xed_decoded_inst_zero` initializes `storage`, `code` outlives it, and each operand
    // index is below the count.
    unsafe {
        xed_decoded_inst_zero(decoded);
        xed_decoded_inst_set_mode(decoded, XED_MACHINE_MODE_LONG_64, XED_ADDRESS_WIDTH_64b);
        if xed_decode(decoded, code.as_ptr(), code.len().min(15) as u32) != XED_ERROR_NONE {
            return None;
        }
        let template = xed_decoded_inst_inst(decoded);
        let operands = (0..xed_inst_noperands(template)).map(|index| {
            let operand = xed_inst_operand(template, index);
            let name = xed_operand_name(operand);
            let register = match xed_operand_is_register(name) {
                0 => XED_REG_INVALID,
                _ => xed_decoded_inst_get_reg(decoded, name),
            };
            Operand {
                name: to_lowercase(xed_reg_enum_t2str(register)),
                cell: to_lowercase(xed_reg_enum_t2str(xed_get_largest_enclosing_register(
                    register,
                ))),
                width: xed_get_register_width_bits64(register),
                element_count: xed_decoded_inst_operand_elements(decoded, index),
                is_written: xed_operand_written(operand) != 0,
                is_conditional: xed_operand_conditional_write(operand) != 0,
            }
        });
        Some(Instruction {
            bytes: code[..xed_decoded_inst_get_length(decoded) as usize].to_vec(),
            mnemonic: to_lowercase(xed_iclass_enum_t2str(xed_decoded_inst_get_iclass(decoded))),
            operands: operands.collect(),
            is_vex: xed3_operand_get_vexvalid(decoded) != 0,
            zeroes_upper: xed_decoded_inst_get_extension(decoded) == XED_EXTENSION_APXEVEX
                && xed3_operand_get_nd(decoded) != 0,
        })
    }
}

/// The instructions before the first `ret`, unless one of them branches.
fn decode_function(mut code: &[u8]) -> Option<Vec<Instruction>> {
    let mut instructions = Vec::new();
    loop {
        let instruction = decode_instruction(code)?;
        if instruction.mnemonic == "ret_near" {
            return Some(instructions);
        }
        if instruction.operands.iter().any(|it| it.cell == "rip" && it.is_written) {
            return None;
        }
        code = &code[instruction.bytes.len()..];
        instructions.push(instruction);
    }
}

fn get_cell_name(register: &str) -> String {
    match register.as_bytes() {
        [b'x' | b'y', b'm', b'm', ..] => format!("z{}", &register[1..]),
        [b'k', ..] => register.into(),
        [b'e', ..] => format!("r{}", &register[1..]),
        [letter, b'l' | b'h'] => format!("r{}x", char::from(*letter)),
        _ => format!("r{register}"),
    }
}

/// What iced-x86 says of the bits of `cell` above the register written, if it has `instruction`.
fn query_iced(instruction: &Instruction, cell: &str) -> Option<&'static str> {
    let decoded = Decoder::new(64, &instruction.bytes, DecoderOptions::NONE).decode();
    if decoded.is_invalid() || decoded.len() != instruction.bytes.len() {
        return None;
    }
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(&decoded).used_registers().iter();
    let accesses: Vec<OpAccess> = used
        .filter(|used| format!("{:?}", used.register()).eq_ignore_ascii_case(cell))
        .map(|used| used.access())
        .collect();
    let has_any = |kinds: [OpAccess; 2]| kinds.iter().any(|kind| accesses.contains(kind));
    Some(if has_any([OpAccess::Write, OpAccess::ReadWrite]) {
        "zeroes"
    } else if has_any([OpAccess::CondWrite, OpAccess::ReadCondWrite]) {
        "varies"
    } else {
        "keeps"
    })
}

/// The bits of its result that `instruction` writes to a mask register: as many as its mnemonic
/// says, or one for each element of its inputs.
fn count_mask_bits(instruction: &Instruction) -> u32 {
    match instruction.mnemonic.as_bytes() {
        [b'k', .., b'b'] => 8,
        [b'k', .., b'w'] => 16,
        [b'k', .., b'd'] => 32,
        [b'k', ..] => 64,
        _ => {
            let inputs = instruction.operands.iter().filter(|it| !it.cell.starts_with('k'));
            inputs.map(|it| it.element_count).max().unwrap_or(64)
        }
    }
}

/// Whether `instruction` is the exclusive or of a vector with itself, which is zero at any width.
fn is_zero_idiom(instruction: &Instruction) -> bool {
    let mut vectors = instruction.operands.iter().filter(|it| it.cell.starts_with("zmm"));
    let first = vectors.next().map(|it| &it.name);
    instruction.mnemonic.contains("xor")
        && vectors.clone().count() == 2
        && vectors.all(|it| Some(&it.name) == first)
}

fn classify_write(instructions: &[Instruction], register: &str, width: u32) -> &'static str {
    let cell = get_cell_name(register);
    let mut writes = instructions.iter().flat_map(|instruction| {
        let operands = instruction.operands.iter();
        operands.filter(|it| it.is_written && it.cell == cell).map(move |it| (instruction, it))
    });
    let Some((instruction, operand)) = writes.next_back() else { return "unknown" };
    let is_mask = cell.starts_with('k');
    let written_width = match operand.name.as_str() {
        _ if is_mask => count_mask_bits(instruction),
        // An 8-bit division writes `al` and `ah`.
        "ax" if instruction.mnemonic.ends_with("div") => width,
        _ => operand.width,
    };
    if written_width > width && !is_zero_idiom(instruction) {
        return "unknown";
    }
    let is_extending = match operand.width {
        8 | 16 => instruction.zeroes_upper,
        32 | 64 => true,
        _ => instruction.is_vex,
    };
    let fact = query_iced(instruction, &cell).unwrap_or(match is_extending {
        // XED does not say whether a conditional write zeroes when it writes nothing.
        true if operand.is_conditional => "unknown",
        true => "zeroes",
        false => "keeps",
    });
    let is_consistent = is_extending != (fact == "keeps");
    // An earlier write of the expansion may have changed what the last one keeps.
    let is_last_write_enough = fact == "zeroes" || writes.all(|(_, it)| it.width <= width);
    if is_consistent && is_last_write_enough { fact } else { "unknown" }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // SAFETY: It is called once, before any other function of XED.
    unsafe { xed_tables_init() };
    for line in std::io::stdin().lines() {
        let line = line?;
        let mut fields = line.split(' ');
        let hex = fields.next().unwrap_or_default();
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16));
        let instructions = decode_function(&bytes.collect::<Result<Vec<_>, _>>()?);
        let mut facts = Vec::new();
        for field in fields {
            let (register, width) = field.split_once(':').ok_or("expected REGISTER:WIDTH")?;
            let code = instructions.as_deref().unwrap_or_default();
            facts.push(classify_write(code, register, width.parse()?));
        }
        println!("{}", facts.join(" "));
    }
    Ok(())
}
