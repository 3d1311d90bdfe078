//! Inputs that have tripped other allocators.

use super::with_judge;
use regcert_allocators::{AllocError, NAMES, by_name};
use regcert_spec::{Action, Location, Unit, text};
use regcert_testkit::Family;

fn unit(body: &str) -> Unit {
    let file = format!("regcert 1\ntarget x86-64\nfunction f {{\nentry:\n{body}\n}}");
    text::parse(&file).unwrap_or_else(|error| panic!("{error}")).remove(0)
}

/// After wasmtime #4291. The scaling benchmark checks time and memory.
#[test]
fn a_value_in_another_argument_register_at_each_call_needs_one_step_a_call() {
    let (target, function) = Family::RotatingArgument.build(600);
    for name in NAMES {
        let allocation = by_name(name).unwrap().allocate(&target, &function).unwrap();
        with_judge(|judge| judge.prove(&target, &function, &allocation, 0)).unwrap();
        let inserted = allocation.steps.len() - function.insts.len();
        assert!(inserted <= function.insts.len() + 40, "`{name}` inserts {inserted} steps");
    }
}

/// After regalloc2 #53.
#[test]
fn an_input_that_outlives_an_output_in_its_register_needs_one_copy() {
    let Unit { target, function, .. } =
        unit("%x($rax) = make\n%y($rax) = op %x($rax)\nuse %x, %y\nret");
    for name in NAMES {
        let allocation = by_name(name).unwrap().allocate(&target, &function).unwrap();
        with_judge(|judge| judge.prove(&target, &function, &allocation, 0)).unwrap();
        let moves =
            allocation.steps.iter().filter(|step| matches!(step.action, Action::Move(_))).count();
        let spills =
            allocation.operands.iter().any(|placed| matches!(placed.location, Location::Slot(_)));
        // `simple` keeps nothing in a register between instructions.
        let listing = text::print_function(&target, &function, Some(&allocation));
        assert!(*name == "simple" || moves == 1 && !spills, "`{name}` gives\n{listing}");
    }
}

#[test]
fn impossible_constraints_name_the_instruction_and_its_operands() {
    let few = "(gr64_abcd)";
    let five_in_four =
        format!("%a, %b, %c, %d, %e = make\nculprit %a{few}, %b{few}, %c{few}, %d{few}, %e{few}");
    let bodies = [
        "%a, %b = make\nculprit %a($rax), %b($rax)",
        "%a, %b:gr32 = make\nculprit %a($rax), %b($eax)",
        "%a($rax), %b($rax) = culprit\nuse %a, %b",
        "%a = make\n%b($rax, early) = culprit %a($rax)",
        "%a = make\n%b($rax, tied) = culprit %a($rcx)",
        "%a = make\nculprit %a($rax, late) {clobbers $rax}",
        "%a = make\n%b(tied) = culprit %a(late)",
        "%a, %b = make\nculprit %a(mem), %b(mem) {memory-limit 1}",
        "%a = make\nculprit %a($rax), $rax",
        &five_in_four,
    ];
    let mut failures = Vec::new();
    for (body, name) in bodies.iter().flat_map(|body| NAMES.iter().map(move |name| (body, name))) {
        let Unit { target, function, .. } = unit(&format!("{body}\nret"));
        match by_name(name).unwrap().allocate(&target, &function) {
            Err(AllocError::Unsatisfiable { message, inst })
                if function.op(inst).opcode == "culprit"
                    && message.contains("culprit")
                    && message.contains("`a`") => {}
            other => failures.push(format!("`{name}` on {body:?}: {:?}", other.map(drop))),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
