//! The ways to make a draft smaller. Each applies to any set of places at once.

use super::draft::{Block, Draft, Id, Inst};
use regcert_spec::{
    Action, BlockId, Constraint, Op, OpKind, Operand, OperandSpec, Rest, Role, Target, VarId,
};
use std::collections::HashSet;

/// Something with an identity, and a position within it.
pub(super) type Place = (Id, usize);
type Places = HashSet<Place>;

#[derive(Clone, Copy)]
pub(super) enum Cut {
    /// Lets an effect's use read anything, so that later cuts cannot make that read wrong.
    Blind,
    /// Removes an edge, and the blocks that only it leads to.
    Edge,
    /// Removes an instruction from both programs.
    Instruction,
    /// Removes a block parameter and its arguments.
    Parameter,
    /// Joins a block to its only successor.
    Join,
    /// Removes an operand of an effect from both programs.
    Operand,
}

impl Cut {
    pub fn places(self, target: &Target, draft: &Draft) -> Vec<Place> {
        let ops = &draft.function.ops;
        let effects = || {
            draft
                .blocks()
                .flat_map(|block| &block.insts)
                .filter(|inst| ops[inst.op].kind.is_effect())
        };
        let numbered = || {
            draft
                .blocks
                .iter()
                .zip(0..)
                .filter_map(|(block, number)| Some((block.as_ref()?, number)))
        };
        let is_watched = |inst: &Inst, position: usize| match inst.operands[position] {
            _ if ops[inst.op].operands[position].role.is_def() => false,
            Operand::Var { .. } => true,
            Operand::Reg(register) => !target.is_reserved(register),
            Operand::Undefined => false,
        };
        match self {
            Self::Blind => effects()
                .flat_map(|inst| {
                    (0..inst.operands.len())
                        .filter(|&at| is_watched(inst, at))
                        .map(|at| (inst.id, at))
                })
                .collect(),
            Self::Edge => {
                draft.blocks().flat_map(|block| &block.ways).map(|way| (way.id, 0)).collect()
            }
            Self::Instruction => draft.blocks().flat_map(removable).map(|id| (id, 0)).collect(),
            Self::Parameter => numbered()
                .flat_map(|(block, id)| (0..block.params.len()).map(move |at| (id, at)))
                .collect(),
            Self::Join => numbered()
                .filter(|(block, _)| block.ways.len() == 1)
                .map(|(_, id)| (id, 0))
                .collect(),
            Self::Operand => effects()
                .flat_map(|inst| (0..inst.operands.len()).map(|at| (inst.id, at)))
                .collect(),
        }
    }

    /// Cuts at those of `places` where it can. Returns whether there were any.
    pub fn apply(self, target: &Target, draft: &mut Draft, places: &[Place]) -> bool {
        let chosen: Places = places.iter().copied().collect();
        match self {
            Self::Blind => blind(draft, &chosen),
            Self::Edge => remove_edges(draft, &chosen),
            Self::Instruction => remove_instructions(draft, &chosen),
            Self::Parameter => remove_parameters(draft, &chosen),
            Self::Join => return join_all(target, draft, places),
            Self::Operand => return remove_operands(draft, &chosen),
        }
        true
    }
}

/// Everything in `block` but its terminator, each once.
fn removable(block: &Block) -> Vec<Id> {
    let mut seen: HashSet<Id> = block.insts.last().map(|inst| inst.id).into_iter().collect();
    let all = block.insts.iter().map(|inst| inst.id).chain(block.steps.iter().map(|step| step.0));
    all.filter(|&id| seen.insert(id)).collect()
}

/// Removes the items whose positions are `chosen` under `id`.
fn remove_positions<T>(items: &mut Vec<T>, id: Id, chosen: &Places) {
    let mut positions = 0..;
    items.retain(|_| positions.next().is_some_and(|position| !chosen.contains(&(id, position))));
}

fn blind(draft: &mut Draft, chosen: &Places) {
    for inst in draft.blocks_mut().flat_map(|block| &mut block.insts) {
        let operands = inst.operands.iter_mut().enumerate();
        operands
            .filter(|(at, _)| chosen.contains(&(inst.id, *at)))
            .for_each(|(_, it)| *it = Operand::Undefined);
    }
}

fn remove_instructions(draft: &mut Draft, chosen: &Places) {
    for block in draft.blocks_mut() {
        block.insts.retain(|inst| !chosen.contains(&(inst.id, 0)));
        block.steps.retain(|(id, _)| !chosen.contains(&(*id, 0)));
    }
}

fn remove_parameters(draft: &mut Draft, chosen: &Places) {
    for (block, number) in draft.blocks.iter_mut().zip(0..) {
        let Some(block) = block else { continue };
        remove_positions(&mut block.params, number, chosen);
        block
            .ways
            .iter_mut()
            .for_each(|way| remove_positions(&mut way.args, way.edge.to.0, chosen));
    }
}

/// By block: whether either program can reach it.
fn reachable(draft: &Draft) -> Vec<bool> {
    let (mut reached, mut pending) = (vec![false; draft.blocks.len()], vec![BlockId(0)]);
    while let Some(next) = pending.pop() {
        if let Some(block) = &draft.blocks[next.index()]
            && !std::mem::replace(&mut reached[next.index()], true)
        {
            pending.extend(
                block.ways.iter().map(|way| way.edge.to).chain(block.successors.iter().copied()),
            );
        }
    }
    reached
}

fn remove_edges(draft: &mut Draft, chosen: &Places) {
    for block in draft.blocks_mut() {
        for position in (0..block.ways.len()).rev() {
            if chosen.contains(&(block.ways[position].id, 0)) {
                block.ways.remove(position);
                block.successors.drain(
                    position.min(block.successors.len())
                        ..(position + 1).min(block.successors.len()),
                );
            }
        }
    }
    remove_unreachable(draft);
}

pub(super) fn remove_unreachable(draft: &mut Draft) {
    for (reached, block) in reachable(draft).into_iter().zip(&mut draft.blocks) {
        block.take_if(|_| !reached);
    }
}

fn join_all(target: &Target, draft: &mut Draft, places: &[Place]) -> bool {
    let mut entries = vec![0; draft.blocks.len()];
    draft.blocks().flat_map(|block| &block.ways).for_each(|way| entries[way.edge.to.index()] += 1);
    let joined =
        places.iter().rev().filter_map(|place| join(target, draft, place.0 as usize, &entries));
    joined.count() > 0
}

/// The terminator and the code on the edge stay, as ordinary instructions.
fn join(target: &Target, draft: &mut Draft, first: usize, entries: &[u32]) -> Option<()> {
    let block = draft.blocks[first].as_ref()?;
    let [way] = &block.ways[..] else { return None };
    let (second, args) = (way.edge.to.index(), way.args.clone());
    let on_edge = block.successors.first().map(|to| to.index()).filter(|&to| to != second);
    let is_edge_block = |on: usize| draft.blocks[on].as_ref().is_some_and(|on| on.insts.is_empty());
    let returns_twice = draft.function.ops[block.insts.last()?.op].kind == OpKind::ReturnsTwice;
    if second == first
        || entries[second] > 1
        || way.edge.effect.is_some()
        || returns_twice
        || !on_edge.is_none_or(is_edge_block)
    {
        return None;
    }
    let (mut head, tail) = (draft.blocks[first].take()?, draft.blocks[second].take()?);
    for (&param, arg) in tail.params.iter().zip(args) {
        head.insts.push(copy(target, draft, param, arg));
    }
    head.steps
        .extend(on_edge.and_then(|on| draft.blocks[on].take()).into_iter().flat_map(|on| on.steps));
    head.insts.extend(tail.insts);
    head.steps.extend(tail.steps);
    draft.blocks[first] =
        Some(Block { name: tail.name, ways: tail.ways, successors: tail.successors, ..head });
    Some(())
}

/// What an edge does to one parameter.
fn copy(target: &Target, draft: &mut Draft, param: VarId, arg: VarId) -> Inst {
    let spec = |role, var: VarId| {
        let class = draft.function.vars[var].class;
        OperandSpec::new(role, Constraint::Class(class), target.classes[class].width)
    };
    let operands =
        vec![OperandSpec { rest: Rest::Trashes, ..spec(Role::Def, param) }, spec(Role::Use, arg)];
    let op = draft.function.add_op(Op {
        opcode: "copy".into(),
        kind: OpKind::Copy,
        operands,
        ..Op::default()
    });
    Inst {
        id: draft.new_id(),
        op,
        operands: [param, arg].map(Operand::var).into(),
        line: 0,
        file: None,
    }
}

/// `op` without the positions that are `chosen` under `id`.
fn narrowed(op: &Op, id: Id, chosen: &Places) -> Op {
    let is_kept = |position: u16| !chosen.contains(&(id, position.into()));
    let moved = |position: u16| {
        is_kept(position).then(|| (0..position).filter(|&p| is_kept(p)).count() as u16)
    };
    let mut op =
        Op { commutes: op.commutes.and_then(|(a, b)| moved(a).zip(moved(b))), ..op.clone() };
    op.operands.iter_mut().for_each(|spec| spec.tied = spec.tied.and_then(moved));
    remove_positions(&mut op.operands, id, chosen);
    op
}

fn remove_operands(draft: &mut Draft, chosen: &Places) -> bool {
    let (ids, mut changed): (HashSet<Id>, _) =
        (chosen.iter().map(|place| place.0).collect(), false);
    for Block { insts, steps, .. } in draft.blocks.iter_mut().flatten() {
        for inst in insts.iter_mut().filter(|inst| ids.contains(&inst.id)) {
            let step = steps.iter_mut().find(|(id, _)| *id == inst.id).map(|(_, step)| step);
            // A variant's equation is about its op as it stands.
            if step.as_ref().is_some_and(|step| step.action != Action::Op(inst.op)) {
                continue;
            }
            inst.op =
                draft.function.add_op(narrowed(&draft.function.ops[inst.op], inst.id, chosen));
            remove_positions(&mut inst.operands, inst.id, chosen);
            if let Some(step) = step {
                step.action = Action::Op(inst.op);
                remove_positions(&mut step.operands, inst.id, chosen);
            }
            changed = true;
        }
    }
    changed
}
