use super::{Choice, Programs};
use regcert_spec::{Action, Binding, BlockId, InstId, Op, StepId, Variant, VariantId, text};

/// Two branches that each give 0 or 1 to a flag of their own, and then a test of both flags.
fn two_flags(first: &str, second: &str, tested: &str) -> String {
    let branch = |name: &str, flag: &str, next: &str| {
        format!(
            "{name}:\nbranch -> {name}0, {name}1\n{name}0:\n{flag} = zero {{pure}}\njump -> {next}\n\
             {name}1:\n{flag} = one {{pure}}\njump -> {next}\n"
        )
    };
    branch("a", first, "b") + &branch("b", second, "end") + &format!("end:\ntest {tested}\n")
}

#[test]
fn values_that_are_equal_whenever_two_branches_agree_are_told_apart() {
    let file = format!(
        "regcert 1\ntarget tiny {{\nregister $r0..$r1 32\nclass r = $r0..$r1\nmoves r\n}}\n\
         function f {{\n{}}}\nallocation a {{\n{}}}",
        two_flags("%a", "%b", "%a, %b"),
        two_flags("$r0", "$r1", "$r1, $r0").replace(" {pure}", "")
    );
    let mut unit = text::parse(&file).unwrap().remove(0);
    let (function, allocation) = (&unit.function, &mut unit.allocations[0].allocation);
    let (inst, step) =
        (InstId::new(function.insts.len() - 1), StepId::new(allocation.steps.len() - 1));
    let base = function.insts[inst].op;
    let bindings = vec![Binding::Operand(1), Binding::Operand(0)];
    let variants = &[Variant { op: Op::clone(&function.ops[base]), base, bindings }];
    let exchanged = Action::Variant(VariantId::new(0));
    let readings = [Action::Op(base), exchanged].map(|action| vec![(step, action, Some(inst))]);
    let choice = Choice {
        block: BlockId::new(function.blocks.len() - 1),
        readings: readings.into(),
        is_exhaustive: true,
    };
    Programs { target: &unit.target, function, variants, move_like: &[] }
        .settle(&[choice], allocation);
    assert_eq!(allocation.steps[step].action, exchanged);
}
