use regcert_allocators::{AllocError, by_name};
use regcert_spec::{Allocation, Function, Target, text};
use regcert_testkit::{Case, Feature, Features, Mutation, Size};
use regcert_validator::{Provers, Refutation, Validator, Verdict};

/// The broken rule, or the opcode that reads wrongly and where.
fn reason(target: &Target, function: &Function, allocation: &Allocation) -> Option<String> {
    let report =
        Validator::new(Provers::Kernel, None).validate(target, function, allocation).ok()?;
    let Verdict::Refuted(refutation) = report.verdict else { return None };
    Some(match *refutation {
        Refutation::Illegal(violation) => violation.rule.to_owned(),
        Refutation::WrongRead(read) => {
            format!("{} in {:?}", function.op(read.inst).opcode, read.location)
        }
    })
}

/// With no returns-twice calls, after which some correct allocations are undecided.
fn large_case(seed: u64, blocks: usize) -> Case {
    Case::sized(
        seed,
        Features::ALL.without(Feature::ReturnsTwice),
        Size { registers: 6, blocks, statements: 20 },
    )
}

#[test]
fn each_kind_of_mutant_shrinks_to_a_handful_with_the_same_fault() {
    let (mut validator, mut sizes) = (Validator::new(Provers::Kernel, None), Vec::new());
    for (&mutation, seed) in Mutation::ALL.iter().zip(0..) {
        let Case { target, function, .. } = &large_case(seed, if seed == 0 { 150 } else { 15 });
        let correct = by_name("simple").unwrap().allocate(target, function).unwrap();
        let failing = super::allocation(&mut validator, target, function, &correct);
        assert_eq!(failing.map(|(it, made)| text::print_function(target, &it, Some(&made))), None);
        let mut mutants =
            (0..5).filter_map(|seed| mutation.apply(target, function, &correct, seed));
        let Some(wrong) = mutants.find(|it| reason(target, function, it).is_some()) else {
            continue;
        };
        let (small, allocation) =
            super::allocation(&mut validator, target, function, &wrong).unwrap();
        let file = text::print_function(target, &small, Some(&allocation));
        let unit = text::parse(&file).unwrap().remove(0);
        let kept = reason(&unit.target, &unit.function, &unit.allocations[0].allocation);
        assert_eq!(kept, reason(target, function, &wrong), "{file}");
        assert!(small.insts.len() <= 12, "{mutation:?}\n{file}");
        sizes.push(function.insts.len());
    }
    assert!(sizes.len() >= 25 && sizes[0] > 2000, "{sizes:?}");
}

#[test]
fn the_write_that_spoils_a_value_is_kept() {
    let file = "regcert 1\ntarget x86-64\nfunction f {\nentry:\n%a = first\n%b = second\n%c = third\n\
                call g {clobbers @caller-saved}\nuse %b, %a, %c\nret\n}\n\
                allocation x {\nentry:\n$rax = first\n[0] = $rax\n$rbx = second\n$r12 = third\n[0] = $r12\n\
                call g\n$rax = [0]\nuse $rbx, $rax, $r12\nret\n}";
    let unit = text::parse(file).unwrap().remove(0);
    let (target, mut validator) = (&*unit.target, Validator::new(Provers::Kernel, None));
    let (function, allocation) =
        super::allocation(&mut validator, target, &unit.function, &unit.allocations[0].allocation)
            .unwrap();
    let steps = allocation.block_ids().flat_map(|block| allocation.step_ids(block));
    let steps: Vec<String> =
        steps.map(|step| text::step(target, &function, &allocation, step)).collect();
    assert_eq!(
        steps,
        [
            "$rax = first",
            "$r12 = third",
            "[0] = move gr64.store, $r12",
            "$rax = move gr64.load, [0]",
            "use $rax",
            "ret"
        ]
    );
}

#[test]
fn an_impossible_instruction_is_found_among_thousands() {
    let Case { target, mut function, .. } = large_case(1, 150);
    let is_pair = |op: &regcert_spec::Op| {
        op.kind.is_effect() && op.operands.iter().filter(|it| it.role.is_def()).count() > 1
    };
    let victim = function.insts.iter().rposition(|inst| is_pair(&function.ops[inst.op])).unwrap();
    let mut op = (*function.ops[function.insts[victim].op]).clone();
    op.memory_limit = Some(0);
    op.operands.iter_mut().for_each(|spec| spec.constraint = regcert_spec::Constraint::Memory);
    function.insts[victim].op = function.add_op(op);
    let small = super::function(&target, &function, |function| {
        let result = by_name("basic").unwrap().allocate(&target, function);
        matches!(result, Err(AllocError::Unsatisfiable { .. })).then_some(())
    });
    assert!(function.insts.len() > 2000 && small.unwrap().insts.len() <= 2);
}
