//! Wrong allocations in regalloc2's types, each with its corrected twin, for each prover alone.

use crate::program::{Program, check, f, float, int, output, preg, r, s, small_env};
use regalloc2::{
    Inst, MachineEnv, Operand, OperandConstraint, OperandKind, OperandPos, Output, ProgPoint, VReg,
};
use regcert_cranelift::Error;
use std::assert_matches;

fn def(vreg: VReg) -> Operand {
    Operand::reg_def(vreg)
}

fn read(vreg: VReg) -> Operand {
    Operand::reg_use(vreg)
}

fn read_in(vreg: VReg, constraint: OperandConstraint) -> Operand {
    Operand::new(vreg, constraint, OperandKind::Use, OperandPos::Early)
}

/// Also shows that each allocator can meet the program's constraints.
#[track_caller]
fn refuted_in(env: &MachineEnv, program: &Program, wrong: &Output, right: &Output) {
    for mut session in crate::provers() {
        session.validate(program, env, right).unwrap();
        let verdict = session.validate(program, env, wrong);
        assert_matches!(verdict, Err(Error::Refuted(_)));
    }
    for (name, mut session) in crate::allocators() {
        let mut ours = Output::default();
        session.run(program, env, &mut ours).unwrap_or_else(|error| panic!("{name}: {error}"));
        check(program, env, &ours).unwrap();
    }
}

#[track_caller]
fn refuted(program: &Program, wrong: &Output, right: &Output) {
    refuted_in(&small_env(), program, wrong, right);
}

/// A fault that regalloc2's own checker accepts.
#[track_caller]
fn gap(program: &Program, wrong: &Output, right: &Output) {
    check(program, &small_env(), wrong).unwrap();
    refuted(program, wrong, right);
}

fn def_then_use(vreg: VReg) -> Program {
    Program::straight(&[&[def(vreg)], &[read(vreg)]])
}

#[test]
fn reload_from_a_slot_never_written() {
    let with = |to| output(&[&[r(0)], &[r(0)]], &[(1, s(0), to)]);
    gap(&def_then_use(int(0)), &with(r(0)), &with(r(1)));
}

#[test]
fn move_from_a_clobbered_register() {
    let program = Program::straight(&[&[def(int(0))], &[], &[read(int(0))]]).clobbering(1, preg(1));
    let with = |saved| output(&[&[r(0)], &[], &[r(0)]], &[(1, r(0), saved), (2, saved, r(0))]);
    gap(&program, &with(r(1)), &with(r(2)));
}

#[test]
fn tied_def_in_another_register() {
    let tied = [Operand::reg_reuse_def(int(1), 1), read(int(0))];
    let program = Program::straight(&[&[def(int(0))], &tied, &[read(int(1))]]);
    let with = |result| output(&[&[r(0)], &[result, r(0)], &[result]], &[]);
    gap(&program, &with(r(1)), &with(r(0)));
}

#[test]
fn wrong_late_use_beside_a_tied_def() {
    let tied = [Operand::reg_reuse_def(int(2), 1), read(int(0)), Operand::reg_use_at_end(int(1))];
    let program = Program::straight(&[&[def(int(0)), def(int(1))], &tied, &[]]);
    let with = |late| output(&[&[r(0), r(1)], &[r(0), r(0), late], &[]], &[]);
    gap(&program, &with(r(2)), &with(r(1)));
}

#[test]
fn early_def_in_an_inputs_register() {
    let early = [Operand::reg_def_at_start(int(1)), read(int(0))];
    let program = Program::straight(&[&[def(int(0))], &early, &[]]);
    let with = |result| output(&[&[r(0)], &[result, r(0)], &[]], &[]);
    gap(&program, &with(r(0)), &with(r(1)));
}

#[test]
fn temporary_and_result_in_one_register() {
    let program = Program::straight(&[&[Operand::reg_temp(int(0)), def(int(1))], &[read(int(1))]]);
    let with = |temporary| output(&[&[temporary, r(0)], &[r(0)]], &[]);
    gap(&program, &with(r(0)), &with(r(1)));
}

#[test]
fn two_slot_value_overlapped() {
    let mut program = Program::straight(&[&[def(float(0)), def(int(1))], &[read(float(0))]]);
    let with = |wide, narrow| {
        output(&[&[f(0), r(0)], &[f(1)]], &[(1, f(0), wide), (1, r(0), narrow), (1, wide, f(1))])
    };
    gap(&program, &with(s(0), s(1)), &with(s(0), s(2)));
    program.named_by_last_slot = true;
    gap(&program, &with(s(1), s(0)), &with(s(1), s(2)));
    gap(&program, &with(s(0), s(2)), &with(s(3), s(1)));
}

#[test]
fn slot_beyond_the_frame() {
    let with = |slot| output(&[&[r(0)], &[r(1)]], &[(1, r(0), slot), (1, slot, r(1))]);
    gap(&def_then_use(int(0)), &with(s(4)), &with(s(3)));
}

#[test]
fn integer_in_a_float_register() {
    let with = |place| output(&[&[place], &[place]], &[]);
    gap(&def_then_use(int(0)), &with(f(0)), &with(r(0)));
}

#[test]
fn wide_value_through_an_integer_register() {
    let with = |via| output(&[&[f(0)], &[f(1)]], &[(1, f(0), via), (1, via, f(1))]);
    gap(&def_then_use(float(0)), &with(r(0)), &with(f(2)));
    let by_slots = [(1, f(0), s(0)), (1, s(0), r(0)), (1, r(0), s(2)), (1, s(2), f(1))];
    gap(&def_then_use(float(0)), &output(&[&[f(0)], &[f(1)]], &by_slots), &with(f(2)));
}

#[test]
fn value_in_the_stack_pointer() {
    let (program, with) = (def_then_use(int(0)), |place| output(&[&[place], &[place]], &[]));
    gap(&program, &with(r(4)), &with(r(3)));
    let error = regcert_cranelift::validate(&program, &small_env(), &with(r(4))).unwrap_err();
    assert!(error.to_string().contains("p4i"), "{error}");
}

#[test]
fn operand_with_no_location() {
    let (program, right) = (def_then_use(int(0)), output(&[&[r(0)], &[r(0)]], &[]));
    gap(&program, &output(&[&[r(0)], &[]], &[]), &right);
    refuted(&program, &output(&[&[r(0)], &[regalloc2::Allocation::none()]], &[]), &right);
}

#[test]
fn def_in_a_clobbered_register() {
    let with = |place| output(&[&[place], &[place]], &[]);
    refuted(&def_then_use(int(0)).clobbering(0, preg(0)), &with(r(0)), &with(r(1)));
}

#[test]
fn misaligned_slot_and_slot_to_slot_move() {
    let via = |slot| output(&[&[f(0)], &[f(1)]], &[(1, f(0), slot), (1, slot, f(1))]);
    gap(&def_then_use(float(0)), &via(s(1)), &via(s(2)));
    let direct = output(&[&[f(0)], &[f(1)]], &[(1, f(0), s(0)), (1, s(0), s(2)), (1, s(2), f(1))]);
    refuted(&def_then_use(float(0)), &direct, &via(s(2)));
}

#[test]
fn move_after_a_branch() {
    let program = (Program::default())
        .block(&[], &[&[def(int(0))], &[]], &[(1, &[int(0)])])
        .block(&[int(1)], &[&[read(int(1))]], &[])
        .linked();
    let right = output(&[&[r(0)], &[], &[r(1)]], &[(1, r(0), r(1))]);
    let mut wrong = right.clone();
    wrong.edits[0].0 = ProgPoint::after(Inst::new(1));
    refuted(&program, &wrong, &right);
}

#[test]
fn branch_that_defines_and_clobbers() {
    let branch = [Operand::reg_fixed_def(int(1), preg(0)), read(int(0))];
    let program = (Program::default())
        .block(&[], &[&[def(int(0))], &branch], &[(1, &[int(1)]), (2, &[])])
        .block(&[int(2)], &[&[Operand::reg_fixed_use(int(2), preg(1)), read(int(0))]], &[])
        .block(&[], &[&[read(int(0)), read(int(1))]], &[])
        .linked()
        .clobbering(1, preg(2));
    let with =
        |kept| output(&[&[kept], &[r(0), kept], &[r(1), kept], &[kept, r(0)]], &[(2, r(0), r(1))]);
    refuted(&program, &with(r(2)), &with(r(3)));
}

#[test]
fn scratch_register_kept_across_an_instruction() {
    let env = MachineEnv { scratch_by_class: [Some(preg(5)), None, None], ..small_env() };
    let program = Program::straight(&[&[def(int(0))], &[], &[read(int(0))]]);
    let with =
        |saved_at| output(&[&[r(0)], &[], &[r(1)]], &[(saved_at, r(0), r(5)), (2, r(5), r(1))]);
    refuted_in(&env, &program, &with(1), &with(2));
}

#[test]
fn limit_exceeded() {
    let program =
        Program::straight(&[&[def(int(0))], &[read_in(int(0), OperandConstraint::Limit(2))]]);
    let with = |place| output(&[&[place], &[place]], &[]);
    refuted(&program, &with(r(2)), &with(r(1)));
}

#[test]
fn fixed_stack_slot_is_memory() {
    let env = MachineEnv { fixed_stack_slots: vec![preg(8)], ..small_env() };
    let on_stack =
        Program::straight(&[&[def(int(0))], &[read_in(int(0), OperandConstraint::Stack)]]);
    let with = |place| output(&[&[r(0)], &[place]], &[(1, r(0), place)]);
    refuted_in(&env, &on_stack, &with(r(1)), &with(r(8)));
    refuted_in(&env, &def_then_use(int(0)), &with(r(8)), &with(r(1)));
    let direct = output(&[&[r(0)], &[r(8)]], &[(1, r(0), s(0)), (1, s(0), r(8))]);
    refuted_in(&env, &on_stack, &direct, &with(s(0)));
}

#[test]
fn non_allocatable_operand_elsewhere() {
    let program = Program::straight(&[&[Operand::fixed_nonallocatable(preg(4))]]);
    refuted(&program, &output(&[&[r(0)]], &[]), &output(&[&[r(4)]], &[]));
}

#[test]
fn repeated_def_in_two_places() {
    let twice = [def(int(1)), def(int(1)), read(int(0)), Operand::reg_reuse_def(int(2), 2)];
    let mut program = Program::straight(&[&[def(int(0))], &twice, &[read(int(1)), read(int(2))]]);
    program.multiple_defs = true;
    let with = |second| output(&[&[r(0)], &[r(1), second, r(0), r(0)], &[r(1), r(0)]], &[]);
    refuted(&program, &with(r(2)), &with(r(1)));
}

#[test]
fn entry_block_that_is_not_first() {
    let mut program = (Program::default())
        .block(&[int(1)], &[&[read(int(1))]], &[])
        .block(&[], &[&[def(int(0))], &[]], &[(0, &[int(0)])])
        .linked();
    program.entry = 1;
    let with = |place| output(&[&[place], &[r(0)], &[]], &[]);
    for mut session in crate::provers() {
        session.validate(&program, &small_env(), &with(r(0))).unwrap();
        let verdict = session.validate(&program, &small_env(), &with(r(1)));
        assert_matches!(verdict, Err(Error::Refuted(_)));
    }
    regcert_cranelift::run(&program, &small_env()).unwrap();
}

#[test]
fn critical_edge_from_a_branch_with_operands() {
    let program = (Program::default())
        .block(&[], &[&[def(int(0)), def(int(1))], &[read(int(1))]], &[(1, &[]), (2, &[int(0)])])
        .block(&[], &[&[]], &[(2, &[int(1)])])
        .block(&[int(2)], &[&[read(int(2))]], &[])
        .linked();
    let with = |moves| output(&[&[r(0), r(1)], &[r(1)], &[], &[r(0)]], moves);
    refuted(&program, &with(&[]), &with(&[(2, r(1), r(0))]));
}
