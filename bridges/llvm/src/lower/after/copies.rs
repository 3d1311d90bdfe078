//! A `COPY` carries the zeros above its input along, and creates none.

use crate::target::Machine;
use crate::upper_bits::allocation::{Options, find_created_zeros};
use crate::wire::{Fault, Result};
use regcert_spec::{Action, Allocation, CellId, Function, Location, Op, Placed, StepId};
use rustc_hash::FxHashMap;

/// Whether `op` is AArch64's `mov w0, w1`. At `-O3` copy
/// propagation takes that for a copy, unless it has an implicit def of `x0`.
pub(crate) fn is_plain_move(op: &Op) -> bool {
    matches!((&*op.opcode, &*op.immediates), ("ORRWrr", "$wzr") | ("ORRWrs", "$wzr 0"))
}

/// Whether an op among `copies` writes a register that earlier copies of its block have made equal to
/// its input. Copy propagation deletes it.
fn has_redundant_op(
    machine: &Machine,
    function: &Function,
    copies: &[StepId],
    allocation: &Allocation,
) -> bool {
    let get_cell = |placed: &Placed| match placed.location {
        Location::Reg(register) => Some(machine.pieces(register)[0].cell),
        _ => None,
    };
    let is_op = |step: StepId| allocation.form(function, step).is_some();
    copies.iter().any(|&step| is_op(step))
        && allocation.block_ids().any(|block| {
            // By cell that the block has written: where its value was first, and the step that wrote it there.
            let mut values: FxHashMap<CellId, (CellId, Option<StepId>)> = FxHashMap::default();
            allocation.step_ids(block).any(|step| {
                let operands = allocation.operands(step);
                if copies.binary_search(&step).is_ok()
                    && let [Some(to), Some(from)] =
                        [0, operands.len() - 1].map(|end| get_cell(&operands[end]))
                {
                    let [old, new] =
                        [to, from].map(|cell| *values.get(&cell).unwrap_or(&(cell, None)));
                    values.insert(to, new);
                    return is_op(step) && to != from && old == new;
                }
                let form = allocation.form(function, step).map(|(_, op)| op);
                let is_def = |position: usize| {
                    form.map_or(position == 0, |op| op.operands[position].role.is_def())
                };
                let defs = (0..operands.len())
                    .filter(|&it| is_def(it))
                    .filter_map(|it| get_cell(&operands[it]));
                let clobbers =
                    form.into_iter().flat_map(|op| &op.clobbers).filter(|piece| piece.offset == 0);
                values.extend(
                    defs.chain(clobbers.map(|piece| piece.cell))
                        .map(|cell| (cell, (cell, Some(step)))),
                );
                false
            })
        })
}

/// Makes each of `copies` whose input may have lost its zeros trash the rest of its cell. An op's
/// rest is the source's too, so a function is undecided if an op would create zeros.
pub(super) fn discard_created_zeros(
    machine: &Machine,
    function: &Function,
    copies: &[StepId],
    allocation: &mut Allocation,
    may_be_aggressive: bool,
) -> Result<()> {
    // Only at -O3 does AArch64 run copy propagation on instructions that are no `COPY`.
    if may_be_aggressive && has_redundant_op(machine, function, copies, allocation) {
        return Err(Fault::Outside("copy propagation may delete an `ORRW` that must zero".into()));
    }
    let options = Options::new(machine, copies);
    for step in find_created_zeros(&machine.target, function, allocation, &options) {
        if let Some((_, op)) = allocation.form(function, step) {
            return Err(Fault::Outside(format!(
                "the bits above the result of `{}` may depend on bits that its input has lost",
                op.opcode
            )));
        }
        if let Action::Move(rule) = &mut allocation.steps[step].action {
            *rule = machine.trashing_copies[rule.index()]
                .ok_or_else(|| Fault::Outside("a `COPY` would have to create zeros".into()))?;
        }
    }
    Ok(())
}
