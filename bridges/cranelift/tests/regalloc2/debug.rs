//! Debug locations are right, ordered, and there wherever the value is read.

use crate::generated::{cases, peer};
use crate::program::{Program, check, output};
use regalloc2::fuzzing::func::machine_env;
use regalloc2::{Algorithm, Function, Inst, Operand, OperandKind, Output, ProgPoint, VReg};

/// Labels every vreg that is read with its own bits, over the whole function.
fn labelled(function: &impl Function) -> Program {
    let mut program = Program::copy_of(function);
    let end = Inst::new(program.operands.len());
    let label =
        |operand: &Operand| (operand.vreg(), Inst::new(0), end, operand.vreg().bits() as u32);
    program.labels = program.operands.iter().flatten().filter(|o| is_read(o)).map(label).collect();
    program.labels.sort_unstable();
    program.labels.dedup();
    program
}

fn is_read(operand: &Operand) -> bool {
    operand.kind() == OperandKind::Use && operand.as_fixed_nonallocatable().is_none()
}

/// Makes each claim a use, which regalloc2's checker then judges.
fn with_claims_as_uses(program: &Program, located: &Output) -> (Program, Output) {
    let mut program = program.clone();
    let insts = (0..program.operands.len()).map(Inst::new);
    let mut allocs: Vec<_> = insts.map(|inst| located.inst_allocs(inst).to_vec()).collect();
    for &(label, from, to, place) in &located.debug_locations {
        let covered = from.inst().index()..=to.prev().inst().index();
        for inst in covered {
            program.operands[inst].push(Operand::any_use(VReg::from_bits(label)));
            allocs[inst].push(place);
        }
    }
    let allocs: Vec<_> = allocs.iter().map(Vec::as_slice).collect();
    (program, Output { edits: located.edits.clone(), ..output(&allocs, &[]) })
}

#[test]
fn locations_hold_their_values_and_cover_every_use() {
    let (env, mut allocators, mut output) = (machine_env(), crate::allocators(), Output::default());
    for (_, function) in cases(12).filter(|(_, f)| peer(f, &env, Algorithm::Ion).is_some()) {
        let program = labelled(&function);
        for (_, session) in &mut allocators {
            session.run(&program, &env, &mut output).unwrap();
            let (probed, probes) = with_claims_as_uses(&program, &output);
            check(&probed, &env, &probes).unwrap();
            for (inst, operands) in program.operands.iter().enumerate() {
                let here = ProgPoint::before(Inst::new(inst));
                for label in operands.iter().filter(|o| is_read(o)).map(|o| o.vreg().bits() as u32)
                {
                    let after =
                        output.debug_locations.partition_point(|r| (r.0, r.1) <= (label, here));
                    let (found, _, end, _) = output.debug_locations[after - 1];
                    assert!(found == label && here < end);
                }
            }
        }
    }
}

#[test]
fn ranges_are_sorted_disjoint_and_inside_the_requests() {
    let (env, mut seen) = (machine_env(), 0);
    for (_, function) in cases(12).filter(|(_, f)| peer(f, &env, Algorithm::Ion).is_some()) {
        let ranges = regcert_cranelift::run(&function, &env).unwrap().debug_locations;
        assert!(ranges.windows(2).all(|pair| (pair[0].0, pair[0].2) <= (pair[1].0, pair[1].1)));
        for &(label, from, to, _) in &ranges {
            let is_asked = |inst: Inst| {
                let mut requests = function.debug_value_labels().iter();
                requests
                    .any(|&(_, start, end, asked)| asked == label && (start..end).contains(&inst))
            };
            assert!(from < to && is_asked(from.inst()) && is_asked(to.inst()));
        }
        seen += ranges.len();
    }
    assert!(seen > 0);
}
