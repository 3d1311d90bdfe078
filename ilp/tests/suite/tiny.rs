//! Tiny functions, as data for the search and as text for the allocator.

use fastrand::Rng;

/// Variables are numbered from 1. The last is a constant.
pub const VARIABLES: u8 = 4;
pub const CONSTANT: u8 = VARIABLES;

#[derive(Clone, Copy, PartialEq)]
pub enum Wants {
    Register,
    Fixed(usize),
    RegisterOrSlot,
    /// For a def: the register of the first use.
    Tied,
}

#[derive(Clone, Default)]
pub struct Instruction {
    pub uses: Vec<(u8, Wants)>,
    pub def: Option<(u8, Wants)>,
    /// It clobbers every register but the last.
    pub is_call: bool,
    /// The source computes the constant just before it.
    pub follows_constant: bool,
}

/// Frequencies are whole numbers.
pub struct Block {
    /// Ends with the terminator.
    pub code: Vec<Instruction>,
    pub frequency: u32,
    pub edges: Vec<Edge>,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub to: usize,
    pub frequency: u32,
    pub splittable: bool,
}

#[derive(Clone, Copy)]
pub enum Shape {
    Line,
    Diamond,
    Loop,
}

pub struct Tiny {
    pub registers: usize,
    pub blocks: Vec<Block>,
}

fn instruction(rng: &mut Rng, registers: usize) -> Instruction {
    let mut uses: Vec<_> =
        (0..rng.usize(0..=2)).map(|_| (rng.u8(1..=VARIABLES), Wants::Register)).collect();
    let mut def = rng.bool().then(|| (rng.u8(1..CONSTANT), Wants::Register));
    match (rng.u8(0..7), uses.last_mut(), &mut def) {
        (0, Some(last), _) => last.1 = Wants::RegisterOrSlot,
        (1, Some(last), _) => last.1 = Wants::Fixed(rng.usize(..registers)),
        (2, Some(_), Some(def)) => def.1 = Wants::Tied,
        (3, _, Some(def)) => def.1 = Wants::Fixed(rng.usize(..registers)),
        _ => {}
    }
    Instruction { uses, def, is_call: rng.u8(0..4) == 0, follows_constant: false }
}

impl Tiny {
    pub fn new(seed: u64, shape: Shape, registers: usize) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let (successors, length): (&[&[usize]], _) = match shape {
            Shape::Line => (&[&[]], 8),
            Shape::Diamond => (&[&[1, 2], &[3], &[3], &[]], 2),
            Shape::Loop => (&[&[1], &[1, 2], &[]], 3),
        };
        let block = |successors: &&[usize]| {
            let mut code: Vec<_> = (0..length).map(|_| instruction(rng, registers)).collect();
            code.push(Instruction::default());
            let edge =
                |&to: &usize| Edge { to, frequency: rng.u32(1..10), splittable: rng.u8(0..4) > 0 };
            let edges = successors.iter().map(edge).collect();
            Block { code, frequency: rng.u32(1..10), edges }
        };
        let mut blocks: Vec<_> = successors.iter().map(block).collect();
        let define = |variable| Instruction {
            def: Some((variable, Wants::Register)),
            ..Instruction::default()
        };
        blocks[0].code[0].follows_constant = true;
        blocks[0].code.splice(..0, (1..CONSTANT).map(define));
        Self { registers, blocks }
    }

    /// Every other use reads a copy of its variable, which the search knows nothing of.
    pub fn text(&self) -> String {
        let last = self.registers - 1;
        let mut text = format!(
            "regcert 1\ntarget tiny {{\nregister $r0..$r{last} 32\nclass r = $r0..$r{last}\nmoves r\n}}\nfunction f {{\n"
        );
        let operand = |name: String, wants| match wants {
            Wants::Register => name,
            Wants::Fixed(register) => format!("{name}($r{register})"),
            Wants::RegisterOrSlot => format!("{name}(or-mem)"),
            Wants::Tied => format!("{name}(tied)"),
        };
        let mut count = 0;
        for (index, block) in self.blocks.iter().enumerate() {
            text += &format!("b{index}: {{frequency {}}}\n", block.frequency);
            for instruction in &block.code {
                if instruction.follows_constant {
                    text += &format!("%v{CONSTANT} = const {{pure, cheap}}\n");
                }
                let mut uses = Vec::new();
                for &(variable, wants) in &instruction.uses {
                    count += 1;
                    text += &format!("%c{count} = copy %v{variable}\n");
                    uses.push(operand(
                        if count % 2 == 0 { format!("%c{count}") } else { format!("%v{variable}") },
                        wants,
                    ));
                }
                let def = instruction
                    .def
                    .map(|(variable, wants)| operand(format!("%v{variable}"), wants) + " = ");
                let clobbers: String = (0..last).map(|register| format!(" $r{register}")).collect();
                let clobbers = instruction.is_call.then(|| format!(" {{clobbers{clobbers}}}"));
                text += &format!(
                    "{}op {}{}\n",
                    def.unwrap_or_default(),
                    uses.join(", "),
                    clobbers.unwrap_or_default()
                );
            }
            for edge in &block.edges {
                text += &format!(
                    "-> b{} {{frequency {}{}}}\n",
                    edge.to,
                    edge.frequency,
                    if edge.splittable { "" } else { ", unsplittable" }
                );
            }
        }
        text + "}\n"
    }
}
