//! LLVM's files as inputs: `.ll` and `.bc` modules, and a pair of `.mir` files.

use super::input::Input;
use super::{Error, Outcome, Record, Result};
use crate::certificate::Passes;
use regcert_llvm::{Captured, Pair, Peer};
use regcert_spec::{Action, Allocation, Binding, Function, NamedAllocation, OpId, Unit};
use std::path::Path;
use std::sync::Arc;

impl From<&regcert_llvm::Passes> for Passes {
    fn from(passes: &regcert_llvm::Passes) -> Self {
        Self { covered: passes.covered.clone(), between: passes.between.clone() }
    }
}

/// The functions of a module, with an allocation by each of LLVM's allocators that is among
/// `allocators`, or else by greedy.
pub(super) fn read_module(path: &Path, allocators: &[String]) -> Result<Vec<Input>> {
    let mut peers = allocators.iter().filter_map(|name| Peer::by_name(name));
    let read = |peer: Peer| {
        path.metadata().map_err(|error| Error::file(path, error))?;
        let functions = regcert_llvm::read_module(path, peer).map_err(Error::input)?;
        Ok(inputs(path, peer.name(), functions))
    };
    let mut inputs = read(peers.next().unwrap_or(Peer::Greedy))?;
    for peer in peers {
        let others = read(peer)?;
        let is_merged = others.len() == inputs.len()
            && inputs.iter_mut().zip(others).all(|(input, other)| merge(input, other));
        if !is_merged {
            let cause = format!("LLVM gives `{}` other functions; run it on its own", peer.name());
            return Err(Error::file(path, cause));
        }
    }
    Ok(inputs)
}

/// The functions of `before`, each with its allocation in `after`.
pub(super) fn read_mir(before: &Path, after: &Path) -> Result<Vec<Input>> {
    Ok(inputs(before, "llvm", regcert_llvm::read_mir(before, after).map_err(Error::input)?))
}

fn inputs(path: &Path, allocator: &str, functions: Vec<Captured>) -> Vec<Input> {
    let source: Arc<str> = crate::certificate::format_source(path).into();
    let input = |captured: Captured| {
        let unit = match captured.pair {
            Ok(Pair { target, function, allocation }) => {
                let seconds = Some(captured.allocate_seconds);
                let made = NamedAllocation { allocator: allocator.to_owned(), seconds, allocation };
                Ok(Unit { target, function, allocations: vec![made] })
            }
            Err(outside) => {
                let named = Record::new(&source, &captured.name, allocator);
                let record = Record { instructions: outside.instructions, ..named };
                Err(Box::new(Outcome::undecided(record, outside.cause)))
            }
        };
        Input { source: source.clone(), unit, passes: vec![Arc::new((&*captured.passes).into())] }
    };
    functions.into_iter().map(input).collect()
}

/// Gives `input` the allocations of `other`, and says whether they are of the same function. If
/// either is outside the model, the result is.
fn merge(input: &mut Input, other: Input) -> bool {
    let (unit, other_unit) = match (&mut input.unit, other.unit) {
        (Ok(unit), Ok(other_unit)) => (unit, other_unit),
        (_, Ok(_)) => return true,
        (unit, outside) => {
            *unit = outside;
            return true;
        }
    };
    let Unit { target, function: mut theirs, allocations } = other_unit;
    // Each allocation appends ops of its own to those that the instructions use.
    let shared = theirs.insts.iter().map(|inst| inst.op.index() + 1).max().unwrap_or(0);
    let appended = theirs.ops.split_off(shared);
    if target != unit.target || !is_same_code(&unit.function, &theirs) {
        return false;
    }
    let shift = unit.function.ops.len() - shared;
    unit.function.ops.extend(appended);
    for mut made in allocations {
        for op in ops_of(&mut made.allocation).filter(|op| op.index() >= shared) {
            *op = OpId::new(op.index() + shift);
        }
        unit.allocations.push(made);
    }
    input.passes.extend(other.passes);
    true
}

fn is_same_code(ours: &Function, theirs: &Function) -> bool {
    ours.ops.starts_with(&theirs.ops)
        && (&ours.name, &ours.vars, &ours.blocks) == (&theirs.name, &theirs.vars, &theirs.blocks)
        && (&ours.insts, &ours.operands) == (&theirs.insts, &theirs.operands)
        && (&ours.edges, &ours.var_lists) == (&theirs.edges, &theirs.var_lists)
}

/// Every mention of a source op.
fn ops_of(allocation: &mut Allocation) -> impl Iterator<Item = &mut OpId> {
    let in_steps = allocation.steps.iter_mut().filter_map(|step| match &mut step.action {
        Action::Op(op) => Some(op),
        _ => None,
    });
    let in_variants = allocation.variants.iter_mut().flat_map(|variant| {
        let computed = variant.bindings.iter_mut().filter_map(|binding| match binding {
            Binding::Computed { op, .. } => Some(op),
            _ => None,
        });
        computed.chain([&mut variant.base])
    });
    in_steps.chain(in_variants)
}
