//! Broken input is refuted or rejected: never proved, and never a panic.

use crate::generated::{cases, peer};
use crate::program::{Program, check, float, int, output, preg, r, s, small_env};
use fastrand::Rng;
use regalloc2::fuzzing::func::machine_env;
use regalloc2::{
    Algorithm, Allocation, Block, Edit, MachineEnv, Operand, Output, PReg, ProgPoint, RegClass,
    VReg,
};
use regcert_cranelift::{Error, Session, Settings};
use std::assert_matches;

fn any_place(rng: &mut Rng) -> Allocation {
    match rng.u8(..4) {
        0 => Allocation::reg(PReg::from_index(rng.usize(..256))),
        1 => s(rng.usize(..8)),
        2 => Allocation::from_bits(rng.u32(5 << 29..)),
        _ => Allocation::none(),
    }
}

fn corrupt(rng: &mut Rng, output: &mut Output) {
    let (alloc, offset) =
        (rng.usize(..output.allocs.len()), rng.usize(..output.inst_alloc_offsets.len()));
    let edit = rng.usize(..output.edits.len());
    let Edit::Move { from, to } = output.edits[edit].1;
    match rng.u8(..11) {
        0 => output.allocs[alloc] = any_place(rng),
        1 => output.allocs.truncate(alloc),
        2 => output.allocs.push(r(0)),
        3 => output.inst_alloc_offsets[offset] = rng.u32(..) >> rng.u32(..32),
        4 => output.inst_alloc_offsets.truncate(offset),
        5 => output.edits[edit].1 = Edit::Move { from: any_place(rng), to },
        6 => output.edits[edit].1 = Edit::Move { from, to: any_place(rng) },
        7 => output.edits[edit].0 = ProgPoint::from_index(rng.u32(..) >> rng.u32(..32)),
        8 => output.edits.reverse(),
        9 => output.num_spillslots = rng.usize(..) >> rng.u32(..64),
        _ => drop(output.edits.remove(edit)),
    }
}

#[test]
fn a_corrupt_output_is_proved_only_if_regalloc2s_checker_accepts_it_too() {
    let (env, mut session) = (machine_env(), crate::provers().remove(0));
    let (mut refuted, mut rejected) = (0, 0);
    for (seed, function) in cases(16) {
        let right = peer(&function, &env, Algorithm::Ion).filter(|output| !output.edits.is_empty());
        let (Some(right), mut rng) = (right, Rng::with_seed(seed)) else { continue };
        for _ in 0..20 {
            let mut output = right.clone();
            corrupt(&mut rng, &mut output);
            match session.validate(&function, &env, &output) {
                Ok(()) => check(&function, &env, &output).unwrap(),
                Err(Error::Refuted(_)) => refuted += 1,
                Err(Error::Malformed(_)) => rejected += 1,
                Err(error) => panic!("{seed}: {error}"),
            }
        }
    }
    assert!(refuted > 0 && rejected > 0);
}

#[test]
fn a_move_in_front_of_the_arguments_is_rejected() {
    let program = Program::straight(&[
        &[Operand::reg_fixed_def(int(0), preg(0))],
        &[Operand::reg_use(int(0))],
    ]);
    let validate = |moves| {
        regcert_cranelift::validate(&program, &small_env(), &output(&[&[r(0)], &[r(0)]], moves))
    };
    assert!(validate(&[]).is_ok());
    assert_matches!(validate(&[(0, r(1), r(0))]), Err(Error::Malformed(_)));
}

#[track_caller]
fn rejected(program: &Program, env: &MachineEnv, cause: &str) {
    let error = regcert_cranelift::run(program, env).unwrap_err();
    assert!(matches!(error, Error::Malformed(_)) && error.to_string().contains(cause), "{error}");
    let allocs = vec![&[][..]; program.operands.len()];
    assert!(regcert_cranelift::validate(program, env, &output(&allocs, &[])).is_err());
}

#[test]
fn a_malformed_function_is_rejected_with_its_cause() {
    let (def, read, env) = (Operand::reg_def, Operand::reg_use, small_env());
    rejected(&Program::default(), &env, "entry block");
    rejected(&Program::straight(&[]), &env, "block0 is empty");
    rejected(&Program::straight(&[&[read(int(3))]]), &env, "v3 is never defined");
    rejected(&Program::straight(&[&[def(int(64))]]), &env, "num_vregs");
    rejected(&Program::straight(&[&[def(int(0))], &[read(float(0))]]), &env, "two classes");
    rejected(&Program::straight(&[&[def(int(0)), def(int(0))]]), &env, "defines v0 twice");
    rejected(&Program::straight(&[&[Operand::reg_reuse_def(int(0), 7)]]), &env, "tied");
    rejected(&Program::straight(&[&[def(VReg::new(0, RegClass::Vector))]]), &env, "no register");
    let mut dangling = Program::straight(&[&[]]);
    dangling.blocks[0].successors.push(Block::new(9));
    rejected(&dangling, &env, "no block");
    let no_args = Program::default().block(&[], &[&[]], &[(1, &[])]).block(&[int(0)], &[&[]], &[]);
    rejected(&no_args.linked(), &env, "arguments");
    let env = MachineEnv { fixed_stack_slots: vec![preg(0)], ..env };
    rejected(&Program::straight(&[&[]]), &env, "p0i");
}

#[test]
fn impossible_constraints_and_unknown_allocators_are_errors() {
    let program = Program::straight(&[&[Operand::reg_fixed_def(int(0), preg(0))], &[]])
        .clobbering(0, preg(0));
    for (name, mut session) in crate::allocators() {
        let result = session.run(&program, &small_env(), &mut Output::default());
        assert_matches!(result, Err(Error::Allocator(_)), "{name}: {result:?}");
    }
    let settings = Settings { allocator: "best".to_owned(), ..Settings::default() };
    let result = Session::new(&settings).run(&program, &small_env(), &mut Output::default());
    assert_matches!(result, Err(Error::UnknownAllocator(_)));
}
