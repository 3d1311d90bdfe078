//! Functions from regalloc2's own generator. `REGCERT_CASES` sets how many each test takes.

use crate::program::{Program, check};
use arbitrary::Unstructured;
use fastrand::Rng;
use regalloc2::fuzzing::func::{Func, Options, machine_env};
use regalloc2::{
    Algorithm, Function, MachineEnv, Operand, OperandConstraint, OperandKind, OperandPos, Output,
    PReg, RegClass, RegallocOptions,
};
use regcert_cranelift::Error;

/// Seeded functions with all of the generator's options on.
pub fn cases(default: usize) -> impl Iterator<Item = (u64, Func)> {
    let count = std::env::var("REGCERT_CASES").map_or(default, |count| count.parse().unwrap());
    let generate = |seed: u64| {
        let mut bytes = vec![0; 1 << 17];
        Rng::with_seed(seed).fill(&mut bytes);
        let options = Options {
            reused_inputs: true,
            fixed_regs: true,
            fixed_nonallocatable: true,
            clobbers: true,
            fixed_def_clobbers: seed.is_multiple_of(8),
            reftypes: true,
            callsite_ish_constraints: true,
            cold_blocks: true,
            num_blocks: 1..=if seed.is_multiple_of(4) { 100 } else { 12 },
            ..Options::DEFAULT
        };
        Some((seed, Func::arbitrary_with_options(&mut Unstructured::new(&bytes), &options).ok()?))
    };
    (0..).filter_map(generate).take(count)
}

pub fn peer(function: &impl Function, env: &MachineEnv, algorithm: Algorithm) -> Option<Output> {
    regalloc2::run(function, env, &RegallocOptions { algorithm, ..Default::default() }).ok()
}

/// Adds what the generator never makes: late uses, `Stack` and `Limit`, slots named by their last,
/// and scratch registers.
fn harder(seed: u64, function: &Func) -> (Program, MachineEnv) {
    let (mut rng, mut program, mut env) =
        (Rng::with_seed(seed), Program::copy_of(function), machine_env());
    program.named_by_last_slot = rng.bool();
    let is_loose = |operand: &Operand| {
        matches!(operand.constraint(), OperandConstraint::Any | OperandConstraint::Reg)
    };
    for operands in program.operands.iter_mut().filter(|operands| operands.iter().all(is_loose)) {
        for operand in operands {
            let (mut constraint, mut pos) = (operand.constraint(), operand.pos());
            match rng.u8(..8) {
                0 => constraint = OperandConstraint::Stack,
                1 => constraint = OperandConstraint::Limit(16),
                2 if operand.kind() == OperandKind::Use => pos = OperandPos::Late,
                _ => {}
            }
            *operand = Operand::new(operand.vreg(), constraint, operand.kind(), pos);
        }
    }
    for class in [RegClass::Int, RegClass::Float, RegClass::Vector] {
        let scratch = PReg::new(62, class);
        let fixed = OperandConstraint::FixedReg(scratch);
        if rng.bool()
            && program.operands.iter().flatten().all(|operand| operand.constraint() != fixed)
        {
            env.fixed_stack_slots.retain(|&slot| slot != scratch);
            env.scratch_by_class[class as usize] = Some(scratch);
        }
    }
    (program, env)
}

#[test]
fn regalloc2s_allocations_are_proved() {
    let (env, mut provers, mut proved) = (machine_env(), crate::provers(), 0);
    for (seed, function) in cases(40) {
        let Some(output) = peer(&function, &env, Algorithm::Ion) else { continue };
        for session in &mut provers {
            session
                .validate(&function, &env, &output)
                .unwrap_or_else(|error| panic!("{seed}: {error}"));
        }
        proved += 1;
    }
    assert!(proved > 0);
}

#[test]
fn our_allocators_succeed_wherever_ion_does() {
    let (env, mut allocators, mut output) = (machine_env(), crate::allocators(), Output::default());
    for (seed, function) in cases(60) {
        let solvable = peer(&function, &env, Algorithm::Ion).is_some();
        for (name, session) in &mut allocators {
            match session.run(&function, &env, &mut output) {
                Ok(()) => check(&function, &env, &output)
                    .unwrap_or_else(|e| panic!("{seed}, {name}: {e}")),
                Err(Error::Allocator(_)) if !solvable => {}
                Err(error) => panic!("{seed}, {name}: {error}"),
            }
        }
    }
}

#[test]
fn our_allocators_meet_the_constraints_that_the_generator_lacks() {
    let (mut allocators, mut output) = (crate::allocators(), Output::default());
    for (seed, function) in cases(40) {
        if peer(&function, &machine_env(), Algorithm::Ion).is_none() {
            continue;
        }
        let (program, env) = harder(seed, &function);
        for (name, session) in &mut allocators {
            session
                .run(&program, &env, &mut output)
                .unwrap_or_else(|e| panic!("{seed}, {name}: {e}"));
            check(&program, &env, &output).unwrap_or_else(|e| panic!("{seed}, {name}: {e}"));
        }
    }
}
