//! Writes a function with a variable for each value, in which every store, reload and recomputation
//! is an effect. A variable is then live only where the solution has its value in a register.

mod code;

use super::Refusal;
use super::carriers::Carriers;
use super::decisions::Decisions;
use super::slots::Frame;
use super::trace::Script;
use crate::source::{Phase, Site, Source};
use regcert_spec::model::{Origin, Treatment, ValueId};
use regcert_spec::{
    BlockId, ClassId, EdgeId, Function, InstId, MoveId, OpId, OpKind, Operand, RegId, VarId,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// What an op of the new function stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Meaning {
    /// A source op, without the operands that are in slots.
    Op {
        op: OpId,
        swapped: bool,
        slots: Vec<(usize, u32)>,
        fixed: Vec<(usize, RegId)>,
    },
    Reload(MoveId, u32),
    Store(MoveId, u32),
    Copy(u16),
    Undefine(u16),
    /// The end of a block that stands for an edge.
    Jump,
}

pub(super) struct Program {
    pub function: Function,
    /// For the ops that follow the source's.
    pub meanings: Vec<Meaning>,
    /// Variables with another class that they could have: the source's, with fewer registers.
    pub alternatives: Vec<(VarId, ClassId)>,
    pub frame_size: u32,
    pub frame_align: u32,
}

/// Where the code of an edge goes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Home {
    Nowhere,
    Before,
    After,
    Block(BlockId),
}

struct Writer<'a> {
    source: &'a Source<'a>,
    carriers: &'a Carriers,
    decisions: &'a Decisions<'a>,
    script: &'a Script,
    frame: &'a Frame,
    function: Function,
    meanings: Vec<Meaning>,
    ops: FxHashMap<Meaning, OpId>,
    variables: FxHashMap<ValueId, VarId>,
    /// By edge.
    homes: Vec<Home>,
}

pub(super) fn write(
    source: &Source,
    carriers: &Carriers,
    decisions: &Decisions,
    script: &Script,
    frame: &Frame,
) -> Result<Program, Refusal> {
    let old = source.function;
    let function = Function {
        name: old.name.clone(),
        ops: old.ops.clone(),
        vars: old.vars.clone(),
        ..Function::default()
    };
    let mut writer = Writer {
        source,
        carriers,
        decisions,
        script,
        frame,
        function,
        meanings: Vec::new(),
        ops: FxHashMap::default(),
        variables: FxHashMap::default(),
        homes: Vec::new(),
    };
    let split = writer.find_homes()?;
    old.block_ids().try_for_each(|block| writer.block(block))?;
    for edge in split {
        let frequency = old.edges[edge].frequency;
        writer.function.add_block([], frequency);
        writer.gap(Site::Edge(edge));
        let args = writer.args(edge);
        writer.emit(Meaning::Jump, []);
        writer.function.add_edge(old.edges[edge].to, args, frequency);
    }
    Ok(Program {
        alternatives: writer.narrower_classes(),
        function: writer.function,
        meanings: writer.meanings,
        frame_size: frame.size,
        frame_align: frame.align,
    })
}

impl Writer<'_> {
    fn variable(&mut self, value: ValueId) -> VarId {
        *self
            .variables
            .entry(value)
            .or_insert_with(|| self.function.add_var(self.carriers.of(value).class))
    }

    fn narrower_classes(&self) -> Vec<(VarId, ClassId)> {
        let (source, classes) = (self.source, &self.source.target.classes);
        let mut narrowest = BTreeMap::new();
        for inst in source.values.order.iter().flat_map(|&block| source.points(block)) {
            for access in source.values.accesses(inst) {
                let named = source.function.operands(inst)[access.position];
                let (Operand::Var { var, .. }, Some(&new)) =
                    (named, self.variables.get(&access.value))
                else {
                    continue;
                };
                let (class, best) = (
                    source.function.vars[var].class,
                    narrowest.get(&new).copied().unwrap_or(self.function.vars[new].class),
                );
                if classes[class].width == classes[best].width
                    && classes[class].order.len() < classes[best].order.len()
                {
                    narrowest.insert(new, class);
                }
            }
        }
        narrowest.into_iter().collect()
    }

    /// Returns the edges that get blocks of their own.
    fn find_homes(&mut self) -> Result<Vec<EdgeId>, Refusal> {
        let (source, old) = (self.source, self.source.function);
        let mut split = Vec::new();
        for edge in (0..old.edges.len()).map(EdgeId::new) {
            let (from, to, frequency) =
                (source.origin_of(edge), old.edges[edge].to, source.prices.edge(edge));
            let last = old.op(old.terminator(from));
            let is_plain_jump = old.edge_ids(from).len() == 1
                && last.operands.is_empty()
                && last.clobbers.is_empty()
                && old.edges[edge].effect.is_none();
            let has_joins = source.values.live_in[to.index()]
                .iter()
                .any(|&value| source.is_joined_at(value, to));
            self.homes.push(match () {
                _ if !self.has_code(Site::Edge(edge)) => Home::Nowhere,
                _ if !old.edges[edge].splittable => {
                    return Err("an edge that cannot be split needs code".into());
                }
                _ if source.arriving(to).count() == 1
                    && !has_joins
                    && source.prices.block(to) <= frequency =>
                {
                    Home::After
                }
                _ if is_plain_jump && source.prices.block(from) <= frequency => Home::Before,
                _ => {
                    split.push(edge);
                    Home::Block(BlockId::new(old.blocks.len() + split.len() - 1))
                }
            });
        }
        Ok(split)
    }

    /// The joins that are parameters of `block`.
    fn joins(&self, block: BlockId) -> Vec<ValueId> {
        let is_parameter = |value: &ValueId| {
            self.source.is_joined_at(*value, block)
                && self.script.arrivals.contains(value)
                && !self.script.landings.contains_key(value)
        };
        self.source.values.live_in[block.index()].iter().copied().filter(is_parameter).collect()
    }

    fn untracked(&self, variables: &[VarId]) -> Vec<VarId> {
        variables
            .iter()
            .copied()
            .filter(|variable| !self.source.values.tracked[variable.index()])
            .collect()
    }

    fn args(&mut self, edge: EdgeId) -> Vec<VarId> {
        let (source, to) = (self.source, self.source.function.edges[edge].to);
        let is_reached = source.arriving(to).any(|other| other == edge);
        let mut args = self.untracked(source.function.args(edge));
        for join in self.joins(to) {
            let arg = is_reached.then(|| source.values.before_edge(source.function, edge, join));
            args.push(match arg.filter(|&arg| arg != ValueId::UNDEFINED) {
                Some(arg) => self.variable(arg),
                None => self.undefined(join),
            });
        }
        args
    }

    /// A variable like that of `join`, which starts here, with nothing in it.
    fn undefined(&mut self, join: ValueId) -> VarId {
        let class = self.carriers.of(join).class;
        let variable = self.function.add_var(class);
        self.emit(
            Meaning::Undefine(self.source.target.classes[class].width),
            [Operand::var(variable)],
        );
        variable
    }

    fn block(&mut self, block: BlockId) -> Result<(), Refusal> {
        let (source, old) = (self.source, self.source.function);
        let mut params = self.untracked(old.params(block));
        params.extend(self.joins(block).into_iter().map(|join| self.variable(join)));
        self.function.add_block(params, old.blocks[block].frequency);
        self.take_arrivals(block)?;
        for edge in source.arriving(block) {
            if self.homes[edge.index()] == Home::After {
                self.gap(Site::Edge(edge));
            }
        }
        self.stores(source.first(block).at(Phase::EntryStore));
        let mut exits = Vec::new();
        for inst in old.inst_ids(block) {
            self.gap(Site::Inst(inst));
            for edge in old.edge_ids(block).filter(|_| inst == old.terminator(block)) {
                if self.homes[edge.index()] == Home::Before {
                    self.gap(Site::Edge(edge));
                }
                exits.push(match self.homes[edge.index()] {
                    Home::Block(middle) => (middle, Vec::new()),
                    _ => (old.edges[edge].to, self.args(edge)),
                });
            }
            self.instruction(inst);
        }
        for (edge, (to, args)) in old.edge_ids(block).zip(exits) {
            let new = self.function.add_edge(to, args, old.edges[edge].frequency);
            self.function.edges[new].splittable = old.edges[edge].splittable;
            self.function.edges[new].effect = old.edges[edge].effect.clone();
        }
        Ok(())
    }

    /// Copies the values that arrive in physical registers to their variables.
    fn take_arrivals(&mut self, block: BlockId) -> Result<(), Refusal> {
        let (source, target) = (self.source, self.source.target);
        for &value in source.values.live_in[block.index()]
            .iter()
            .filter(|value| self.script.arrivals.contains(value))
        {
            let carrier = self.carriers.of(value);
            let register = match source.values.values[value].origin {
                Origin::Entry(cell) if block == BlockId(0) => {
                    let names_cell = |member: &&RegId| matches!(target.registers[**member].pieces[..], [piece] if piece.cell == cell && piece.offset == 0);
                    Some(
                        *target.classes[carrier.class]
                            .members
                            .iter()
                            .find(names_cell)
                            .ok_or("a value arrives outside its class")?,
                    )
                }
                _ => self
                    .script
                    .landings
                    .get(&value)
                    .copied()
                    .filter(|_| source.is_joined_at(value, block)),
            };
            if let Some(register) = register {
                let width = carrier.width.min(target.registers[register].pieces[0].width);
                let whole = self.part(value, 0, true);
                self.emit(Meaning::Copy(width), [whole, Operand::Reg(register)]);
            }
        }
        Ok(())
    }

    fn instruction(&mut self, inst: InstId) {
        let (source, site) = (self.source, Site::Inst(inst));
        let kind = source.function.op(inst).kind;
        let is_unreached =
            source.values.treatments[inst.index()] == Treatment::Absorbed && kind.is_effect();
        match source.values.treatments[inst.index()] {
            Treatment::Untracked
                if kind == OpKind::Pure && !source.values.accesses(inst).is_empty() => {}
            Treatment::Untracked => self.verbatim(inst),
            _ if is_unreached => self.verbatim(inst),
            Treatment::Absorbed => {
                for (value, how) in self.gains(site.at(Phase::Write)) {
                    self.gain(value, how);
                }
            }
            _ if kind.is_effect() || self.script.runs.contains(&inst) => {
                self.run(inst, &self.decisions.form(inst), None)
            }
            _ => {}
        }
        self.stores(site.at(Phase::ResultStore));
    }

    fn verbatim(&mut self, inst: InstId) {
        let old = self.source.function;
        self.function.add_inst(old.insts[inst].op, old.operands(inst).iter().copied());
    }
}
