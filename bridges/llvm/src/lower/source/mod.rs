//! The export before allocation, as a source function.

mod instructions;
mod scattered;
mod unspillable;

use super::code::{Code, Dispatch, Exit, Segment};
use super::form::{FormId, Plan};
use super::head::{Head, HeadId, Heads, Meaning};
use super::origin::Origin;
use super::stack_switch::find_stack_switches;
use super::surroundings::Surroundings;
use super::variables::Variables;
use super::{Source, Vocabulary};
use crate::target::Machine;
use crate::wire::{Fault, RawBlock, RawFunction, Result};
use regcert_spec::{BlockId, EdgeEffect, Function, OpId, OpKind, Piece, Rest, equation};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What the instructions with one head have in common.
#[derive(Clone, Default)]
struct HeadFacts {
    /// LLVM may recompute one of them. All of them are then the same function of their inputs.
    floats: bool,
    cheap: bool,
    forms: Vec<FormId>,
    /// Another head of the function that gives the same constant. The two must be one op.
    same_as: Option<HeadId>,
}

/// What defines one virtual register.
#[derive(Clone, Copy, Default)]
struct Definitions {
    /// LLVM may recompute one of them.
    any_floats: bool,
    /// One of them is no invariant load that zeroes the upper half.
    any_other: bool,
}

struct Lowering<'a> {
    machine: &'a Machine,
    code: &'a Code<'a>,
    vocabulary: Vocabulary,
    /// By head.
    facts: Vec<HeadFacts>,
    /// By virtual register.
    definitions: Vec<Definitions>,
    variables: Variables<'a>,
    function: Function,
    origin: Origin,
    /// Copies and undefines, by kind, width and rest.
    pseudo_ops: FxHashMap<(OpKind, u16, Rest), OpId>,
    plan: Plan,
    indices: Vec<usize>,
    /// By virtual register: the one that stands for it after the current block's stack switch.
    renamed: FxHashMap<u32, u32>,
    unwinder_clobbers: Vec<Piece>,
}

pub(super) fn lower(machine: &Arc<Machine>, raw: &RawFunction) -> Result<Source> {
    let mut heads = Heads::default();
    let mut code = Code::new(raw, &mut heads, machine)?;
    if raw.has_funclets {
        return Err(Fault::Outside("it handles exceptions with funclets".into()));
    }
    let copied_reserved = copied_reserved(&code, &heads, machine);
    code.let_calls_define(&copied_reserved, &heads);
    let dispatch = code.dispatch(&heads);
    let blocks: Vec<Vec<Segment>> = (0..raw.blocks.len())
        .map(|at| code.segments(at, &mut heads, &dispatch))
        .collect::<Result<_>>()?;
    if raw.has_builtin_setjmp && !heads.all.iter().any(Head::is_builtin_setjmp) {
        return Err(Fault::Outside("no instruction is known to be its `__builtin_setjmp`".into()));
    }
    let mut lowering = Lowering {
        machine,
        code: &code,
        facts: head_facts(&code, &heads),
        definitions: definitions(&code, &heads),
        vocabulary: Vocabulary {
            pure: vec![None; heads.all.len()],
            surroundings: Surroundings::of(&code, &heads, &dispatch),
            stack_switches: find_stack_switches(&code, &heads, machine),
            annotations: (code.heads.iter().zip(&raw.insts))
                .map(|(&head, inst)| (head, inst.annotations))
                .collect(),
            heads,
            dispatch,
            copied_reserved,
            ..Default::default()
        },
        variables: Variables::new(machine, raw),
        function: Function {
            name: raw.name.to_string(),
            frequency_source: raw.frequency_source,
            ..Default::default()
        },
        origin: Origin::new(machine.clone()),
        pseudo_ops: FxHashMap::default(),
        plan: Plan::default(),
        indices: Vec::new(),
        renamed: FxHashMap::default(),
        unwinder_clobbers: match raw.blocks.iter().any(|block| block.is_pad) {
            true => machine.clobbers(raw.pad_mask),
            false => Vec::new(),
        },
    };
    lowering.blocks(&blocks)?;
    lowering.check_upper_bits()?;

    let Lowering { mut function, mut origin, vocabulary, variables, .. } = lowering;
    function.labels.file = raw.file.to_string();
    if function.labels.lines.iter().all(|&line| line == 0) {
        function.labels.lines = Vec::new();
    }
    function.check(&machine.target).map_err(|error| Fault::Outside(error.message))?;
    origin.variables = variables.origins;
    Ok(Source { target: machine.target.clone(), function, origin, may_commute: false, vocabulary })
}

fn head_facts(code: &Code, heads: &Heads) -> Vec<HeadFacts> {
    let mut facts = vec![HeadFacts::default(); heads.all.len()];
    for (inst, head) in code.raw.insts.iter().zip(&code.heads) {
        facts[head.index()].floats |= inst.floats;
        facts[head.index()].cheap |= inst.cheap;
    }
    for (facts, head) in facts.iter_mut().zip(&heads.all) {
        if let Some((opcode, words)) = equation::plain_constant(&head.opcode) {
            let plain =
                heads.all.iter().position(|other| other.opcode == opcode && other.words == words);
            facts.same_as = plain.map(HeadId::new);
        }
    }
    facts
}

fn definitions(code: &Code, heads: &Heads) -> Vec<Definitions> {
    let mut all = vec![Definitions::default(); code.raw.classes.len()];
    for def in code.raw.registers.iter().filter(|operand| operand.is_def && operand.is_virtual) {
        let (inst, head) = (&code.raw.insts[def.inst as usize], code.heads[def.inst as usize]);
        if let Some(known) = all.get_mut(def.number as usize) {
            known.any_floats |= inst.floats;
            known.any_other |= !(inst.floats && heads.all[head].is_extending_load());
        }
    }
    all
}

/// The reserved registers that a copy reads, and the global register variables that a pure op reads.
fn copied_reserved(code: &Code, heads: &Heads, machine: &Machine) -> Vec<u32> {
    let is_copy = |&at: &usize| matches!(heads.all[code.heads[at]].meaning, Meaning::Copy(_));
    let inputs = (0..code.heads.len()).filter(is_copy).map(|at| code.raw.registers(at)[1]);
    let frame = &code.raw.frame;
    let may_float = |&at: &usize| code.raw.has_register_variable && code.raw.insts[at].floats;
    let operands = (0..code.heads.len()).filter(may_float).flat_map(|at| code.raw.registers(at));
    let variables =
        operands.filter(|it| ![frame.stack_pointer, frame.frame_register].contains(&it.number));
    let mut numbers: Vec<u32> = inputs
        .chain(variables.copied())
        .filter(|input| !input.is_virtual && machine.is_reserved_variable(input.number))
        .map(|input| input.number)
        .collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

/// Whether a change to this block's jump table would change only its own edges.
fn owns_its_table(dispatch: &Dispatch, users: &[u32], block: &RawBlock) -> bool {
    dispatch
        .get(&block.number)
        .is_none_or(|tables| matches!(tables[..], [table] if users[table] == 1))
}

impl Lowering<'_> {
    fn blocks(&mut self, blocks: &[Vec<Segment>]) -> Result<()> {
        let raw = self.code.raw;
        let mut firsts = vec![0];
        blocks.iter().for_each(|segments| firsts.push(firsts[firsts.len() - 1] + segments.len()));
        let mut users = vec![0; raw.tables.len()];
        self.vocabulary.dispatch.values().flatten().for_each(|&table| users[table] += 1);
        let entry = raw.blocks.first().map_or(1, |entry| entry.frequency.max(1)) as f64;

        for (block, segments) in raw.blocks.iter().zip(blocks) {
            let frequency = block.frequency as f64 / entry;
            let can_retarget = owns_its_table(&self.vocabulary.dispatch, &users, block);
            for (index, segment) in segments.iter().enumerate() {
                let id = self.function.add_block([], frequency);
                self.origin.blocks.push(block.number);
                self.function.labels.blocks.push(match index {
                    0 => format!("bb{}", block.number),
                    _ => format!("bb{}_{index}", block.number),
                });
                self.segment(block, segment)?;
                for &exit in &segment.exits {
                    let Exit::Successor(position) = exit else {
                        let edge = self.function.add_edge(BlockId(id.0 + 1), [], frequency);
                        self.function.edges[edge].splittable = false;
                        continue;
                    };
                    let (successor, to) =
                        (&block.successors[position], self.code.successor(block, position));
                    let first = self.code.position(to.number).map_or(0, |at| firsts[at]);
                    let effect = to.is_pad.then(|| self.unwinding(to));
                    let edge = self.function.add_edge(
                        BlockId::new(first),
                        [],
                        frequency * successor.probability,
                    );
                    let edge = &mut self.function.edges[edge];
                    edge.splittable =
                        successor.splittable && can_retarget && index + 1 == segments.len();
                    edge.effect = effect;
                }
            }
        }
        Ok(())
    }

    /// The unwinder passes the exception in the registers that are live into the pad.
    fn unwinding(&self, pad: &RawBlock) -> Box<EdgeEffect> {
        let (raw, machine) = (self.code.raw, self.machine);
        Box::new(EdgeEffect {
            clobbers: self.unwinder_clobbers.clone(),
            defs: raw.live_ins(pad).iter().filter_map(|&number| machine.present(number)).collect(),
        })
    }
}
