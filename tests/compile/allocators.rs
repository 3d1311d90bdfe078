//! Programs run rightly on regcert's own allocations.

use crate::support::{Scratch, TARGETS};
use regcert::allocators::{NAMES, by_name};
use regcert::spec::{
    Action, Allocation, BlockId, Endpoint, Function, Location, MoveId, RegId, Target,
};
use regcert_llvm::{Callbacks, Invocation, Outcome, Pair};
use std::sync::Mutex;

/// Builds `program` with each allocator, and compares what it prints with a plain build.
fn check(program: &str, flags: &str, runner: &str, allocators: &[&str]) {
    let scratch = Scratch::new();
    let clang = if program.ends_with(".cpp") { "clang++-22" } else { "clang-22" };
    scratch.run(&format!("{clang} {flags} -fuse-ld=lld {program} -o plain"));
    let expected = scratch.run(&format!("{runner} ./plain"));
    for name in allocators {
        scratch.run(&format!(
            "regcert compile -a {name} --json records.jsonl {clang} {flags} -fuse-ld=lld {program} -o ours"
        ));
        assert_eq!(scratch.run(&format!("{runner} ./ours")), expected, "{name} {flags}");
        let records = scratch.take_records();
        assert!(!records.is_empty() && records.iter().all(|record| record.allocator == *name));
    }
}

#[test]
fn hard_constructs_on_each_target() {
    for (target, runner) in TARGETS {
        check(
            "constructs.c",
            &format!("-O2 -g -mllvm -verify-machineinstrs {target}"),
            runner,
            NAMES,
        );
    }
}

#[test]
fn code_that_is_placed_afresh_runs_on_each_target() {
    for (target, runner) in TARGETS {
        let scratch = Scratch::new();
        let clang =
            format!("clang-22 -O2 {target} -fuse-ld=lld -mllvm -verify-machineinstrs constructs.c");
        let total_cost = |options: &str| -> f64 {
            scratch.run(&format!(
                "regcert compile --prover kernel --json records.jsonl {options} {clang} -o ours"
            ));
            scratch.take_records().iter().filter_map(|record| record.total_cost).sum()
        };
        let first = total_cost("-a flow");
        assert!(total_cost("-a optimal --objective total-cost --time-limit 0.4") <= first);
        let expected = scratch.run(&format!("{clang} -o plain && {runner} ./plain"));
        assert_eq!(scratch.run(&format!("{runner} ./ours")), expected);
    }
}

#[test]
fn low_halves_of_a_tuple() {
    let (target, runner) = TARGETS[1];
    check("halves.c", &format!("-O2 {target}"), runner, &[NAMES, &["llvm-greedy"]].concat());
}

#[test]
fn a_slot_that_scalable_and_fixed_vectors_share() {
    let (target, runner) = TARGETS[1];
    let runner = format!("{runner} -cpu max,sve-default-vector-length=128");
    check("scalable.c", &format!("-O2 {target} -march=armv8-a+sve"), &runner, NAMES);
}

#[test]
fn a_recomputed_zero_does_not_write_the_register_that_the_first_one_named() {
    check("zeros.c", "-O1", "", NAMES);
}

#[test]
fn exceptions_on_each_target() {
    for (target, runner) in TARGETS {
        check("exceptions.cpp", &format!("-O2 {target}"), runner, NAMES);
    }
}

#[test]
fn live_ins_of_a_landing_pad_survive_to_the_end_of_the_invoking_block() {
    for (target, runner) in TARGETS {
        let flags = format!("-O2 -mllvm -verify-machineinstrs {target}");
        check("cleanups.cpp", &flags, runner, &["ssa-scan", "flow"]);
    }
}

#[test]
fn a_live_in_of_an_asm_goto_label_that_an_effect_overwrites_is_spilled() {
    check("flag_output.c", "-O2 -mllvm -verify-machineinstrs", "", &["basic", "flow"]);
}

#[test]
fn jump_table_edges_stack_pointer_reloads_and_clobbered_classes() {
    let flags = "-Os -fno-pic -no-pie -mllvm -verify-machineinstrs";
    check("constraints.c", flags, "", NAMES);
    for (target, runner) in &TARGETS[1..] {
        check("constraints.c", &format!("{flags} {target}"), runner, &["simple", "flow"]);
    }
}

#[test]
fn unoptimised_code_on_each_target() {
    for (target, runner) in TARGETS {
        check("constructs.c", &format!("-O0 -g {target}"), runner, &["basic"]);
    }
}

#[test]
fn small_cores() {
    let scratch = Scratch::new();
    for target in ["thumbv7em-none-eabihf -mcpu=cortex-m4", "riscv32-none-elf"] {
        for name in NAMES {
            let flags = "-Os -g -ffreestanding -mllvm -verify-machineinstrs -c variables.c";
            scratch.run(&format!("regcert compile -a {name} clang-22 --target={target} {flags}"));
        }
    }
}

#[test]
fn riscv_vectors_are_refused() {
    let scratch = Scratch::new();
    let flags = "-O2 --target=riscv64-linux-gnu -march=rv64gcv -c constructs.c";
    scratch.refuses(&format!("regcert compile -a basic clang-22 {flags}"), "vector registers");
    assert!(!scratch.has("constructs.o"));
}

#[test]
fn a_debugger_shows_the_right_values() {
    let scratch = Scratch::new();
    let stop = "-ex 'echo @' -ex 'output argument' -ex 'echo @' -ex 'output doubled' \
                -ex 'echo @' -ex 'output total' -ex 'echo @' -ex continue";
    // Two ways to describe variables: x86 has the first, and the other targets the second.
    for by_instruction in [true, false] {
        for name in NAMES {
            scratch.run(&format!(
                "regcert compile -a {name} clang-22 -O2 -g -fno-unroll-loops variables.c -o variables \
                 -mllvm -experimental-debug-variable-locations={by_instruction}"
            ));
            let said = scratch.run(&format!(
                "gdb -nx -batch -ex 'break consume' -ex run {} ./variables",
                format!("-ex up {stop} ").repeat(3)
            ));
            let values: Vec<_> = said.split('@').filter_map(|it| it.parse::<i32>().ok()).collect();
            assert_eq!(values, [21, 42, 52, 21, 42, 95, 21, 42, 139], "{name}\n{said}");
        }
    }
}

fn register(target: &Target, name: &str) -> RegId {
    let named = |register: &regcert::spec::Register| register.name.eq_ignore_ascii_case(name);
    RegId::new(target.registers.iter().position(named).unwrap())
}

/// Rotates `rdi` and `rsi` through the free `r11`, `times` times, on a new block on every edge that
/// has none. An even number of times changes nothing.
fn add_swaps(target: &Target, function: &Function, allocation: &mut Allocation, times: usize) {
    let [a, b, spare] = ["rdi", "rsi", "r11"].map(|name| register(target, name));
    let takes = |end| matches!(end, Endpoint::Class(class) if [a, b, spare].iter().all(|it| target.in_class(class, *it)));
    let rule = target.moves.iter().position(|it| it.width == 64 && takes(it.to) && takes(it.from));
    allocation.blocks.iter_mut().for_each(|block| block.live_ins = None);
    for from in function.block_ids() {
        for (position, edge) in function.edge_ids(from).enumerate() {
            if function.edges[edge].splittable
                && allocation.edge_block(function, from, edge).is_none()
            {
                let block: BlockId = allocation.add_block([function.edges[edge].to]);
                let first = allocation.blocks[from.index()].successors.start as usize;
                allocation.successors[first + position] = block;
                for ends in [[spare, a], [a, b], [b, spare]].repeat(times) {
                    allocation.add_step(
                        Action::Move(MoveId::new(rule.unwrap())),
                        ends.map(Location::Reg),
                    );
                }
            }
        }
    }
}

/// Compiles `cycle.c` under -g with swaps on the edges of `rotate`. Returns what LLVM held for it.
fn compile_with_swaps(scratch: &Scratch, times: usize) -> (Outcome, Pair) {
    let mut args =
        Vec::from(["-O2", "-g", "-mllvm", "-verify-machineinstrs", "-o"].map(Into::into));
    args.extend(["cycle", "cycle.c"].map(|name| scratch.path(name).into_os_string()));
    let rotate = Mutex::new(None);
    let outcome = Invocation::new("clang-22".as_ref(), &args, None).unwrap().run(&Callbacks {
        allocator: Some(&|| {
            Box::new(|_, target, function| {
                let mut allocation = by_name("basic").unwrap().allocate(target, function).unwrap();
                if function.name == "rotate" {
                    add_swaps(target, function, &mut allocation, times);
                }
                Ok(allocation)
            })
        }),
        judge: &|| {
            Box::new(|captured| {
                let pair = captured.pair.unwrap();
                let proved =
                    regcert::validate(&pair.target, &pair.function, &pair.allocation).is_ok();
                if captured.name == "rotate" {
                    *rotate.lock().unwrap() = Some(pair);
                }
                proved
            })
        },
        object: None,
        jobs: 1,
    });
    (outcome.unwrap(), rotate.into_inner().unwrap().unwrap())
}

#[test]
fn split_edges_and_move_cycles_are_applied_and_then_proved() {
    let scratch = Scratch::new();
    let (outcome, Pair { function, allocation, .. }) = compile_with_swaps(&scratch, 2);
    assert_eq!(outcome, Outcome::Accepted);
    assert_eq!(allocation.blocks.len(), function.blocks.len() + function.edges.len());
    assert_eq!(scratch.run("./cycle"), scratch.run("clang-22 cycle.c -o plain && ./plain"));

    // The program of the first build is stale now, and must go too.
    assert_eq!(compile_with_swaps(&scratch, 1).0, Outcome::Rejected);
    assert!(!scratch.has("cycle"));
}

/// LLVM 22.1.8's fast allocator breaks a tie here, and the object then writes the wrong register.
#[test]
fn a_real_miscompilation_is_refuted_if_llvm_still_has_it() {
    let scratch = Scratch::new();
    let verified = scratch.run("llc-22 -regalloc=fast -verify-machineinstrs widen.ll || true");
    let is_broken = verified.contains("Tied physical registers must match");
    let said = scratch.exits(is_broken.into(), "regcert compile -a llvm-fast llc-22 widen.ll");
    assert_eq!(said.contains("rule L5"), is_broken, "{said}");
}
