use crate::{Folder, ROOT};
use regcert::allocators::NAMES;
use regcert::spec::{Unit, json, text};
use regcert_testkit::{Case, Features};
use std::sync::Arc;

fn generated(count: u64) -> Vec<Unit> {
    let unit = |seed| {
        let Case { target, function, .. } = Case::new(seed, Features::ALL);
        Unit { target: Arc::new(target), function, allocations: Vec::new() }
    };
    (0..count).map(unit).collect()
}

#[test]
fn what_each_allocator_prints_is_proved_again() {
    let folder = Folder::new();
    for name in NAMES {
        let script = format!("regcert allocate examples -qa {name} | regcert validate -");
        folder.says(0, &script, &format!("{name}: 4 of 4 functions proved"));
    }
}

#[test]
fn generated_functions_and_their_allocations_round_trip() {
    let mut engine = regcert::Engine::default();
    let mut units = generated(300);
    for Unit { target, function, allocations } in &mut units {
        let allocation = engine.allocate_unproved(target, function).unwrap();
        allocations.push(regcert::spec::NamedAllocation {
            allocator: "a".into(),
            seconds: None,
            allocation,
        });
    }
    // The pools of an allocation may be in any order, so the first reading is the one to keep.
    let read = text::parse(&text::print(&units)).unwrap();
    assert!(json::parse(&json::print(&units)).unwrap() == read);
    for (unit, read) in units.iter().zip(read) {
        let listing = |unit: &Unit| regcert::spec::Listing::from(&unit.allocations[0].allocation);
        assert_eq!((&unit.target, &unit.function), (&read.target, &read.function));
        assert_eq!(listing(unit), listing(&read));
    }
}

#[test]
fn output_does_not_depend_on_the_number_of_jobs() {
    let folder = Folder::new();
    folder.write("many.ra", text::print(&generated(100)));
    let run = |jobs| {
        let options = format!("--prover kernel --jobs {jobs} --stats --certificates c{jobs}");
        let printed = folder.run(0, &format!("regcert allocate many.ra {options}"));
        let certificate = std::fs::read(&folder.list(&format!("c{jobs}"))[0]).unwrap();
        (printed.stdout, printed.stderr, certificate)
    };
    assert!(run(1) == run(5));
}

#[test]
fn an_impossible_constraint_is_bad_input_and_leaves_no_output() {
    let folder = Folder::new();
    let body = "a:\n%x = get\n%y = get\nuse %x($a0), %y($a0)";
    folder.write("f.ra", format!("regcert 1\ntarget riscv64\nfunction f {{\n{body}\n}}"));
    folder.says(2, "regcert allocate f.ra -o out.ra", "use");
    assert!(!folder.path("out.ra").exists());
    folder.says(2, "regcert allocate f.ra --allocator best", "expected one of simple");
}

#[test]
fn passes_follow_any_allocator_and_are_proved() {
    let folder = Folder::new();
    let run = "regcert allocate examples/sum.ra -a simple --json r";
    folder.run(0, run);
    folder.says(0, &format!("{run} --passes all --verify-each --time-passes"), "ms  redundant");
    let costs: Vec<_> = folder.records("r").iter().map(|it| it["spill_cost"].as_f64()).collect();
    assert!(costs[1] < costs[0], "{costs:?}");
    folder.says(0, &format!("{run} --passes dead --print-passes"), "dead: needs");
    folder.says(0, &format!("{run} --print-regions"), "Regions of `sum`");
    folder.says(2, &format!("{run} --passes best"), "there is no pass `best`");
    folder.write("peer.ra", folder.read("examples/sum.ra").replace("by-hand", "ion"));
    folder.says(0, "regcert allocate peer.ra -a ion --passes all", "ion+all: 1 of 1");
}

#[test]
fn statistics_and_decisions_can_be_seen() {
    let folder = Folder::new();
    folder.says(0, "regcert allocate examples/sum.ra -a basic --stats", "free allocations");
    folder.says(
        0,
        "regcert allocate examples/sum.ra -a basic --trace",
        "allocate{function=\"sum\"}",
    );
}

#[test]
fn another_programs_allocations_are_proved_or_refuted() {
    let folder = Folder::new();
    let with = |program: &str| format!("regcert allocate examples/s*.ra -a \"exec:{program}\"");
    folder.says(0, &with("examples/spill_all.py"), "2 of 2 functions proved");
    let example = folder.read("examples/spill_all.py");
    folder.write("shared.py", example.replace("128 * index", "0"));
    folder.says(1, &with("python3 shared.py"), "reads the wrong value");
    folder.write("renamed.py", example.replace("inst[\"opcode\"]", "'other'"));
    folder.says(1, &with("python3 renamed.py"), "L2");
    folder.says(3, &with("true"), "ended without an answer");
    folder.says(3, &with("echo '{}'"), "missing field `blocks`");
    folder.says(3, &(with("sleep 60") + " --time-limit 0.1"), "ran out of time");
    folder.says(2, &with("./absent"), "cannot run the allocator");
}

#[test]
fn the_example_program_allocates_llvm_functions_on_each_target() {
    let directory = Folder::new();
    for target in ["x86_64", "aarch64", "riscv64"] {
        let clang =
            format!("clang-22 --target={target}-linux-gnu -ffreestanding -O2 -emit-llvm -c");
        directory.run(0, &format!("{clang} '{ROOT}/tests/cli/ordinary.cpp' -o ordinary.bc"));
        let command = "regcert allocate ordinary.bc --prover kernel -a exec:examples/spill_all.py";
        directory.says(0, command, "functions proved");
    }
}
