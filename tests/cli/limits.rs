//! `--time-limit` bounds each step, in time and in memory.

use crate::Folder;

/// A function with `count` values that are all live across `count` blocks, and across calls.
fn generate_pressure(count: usize) -> String {
    let repeat = |line: &dyn Fn(usize) -> String| (0..count).map(line).collect::<String>();
    let defs = repeat(&|index| format!("%v{index} = load {index}\n"));
    let blocks = repeat(&|index| {
        let (next, var) = (index + 1, index * 7 % count);
        format!(
            "b{index}:\nbranch -> c{index}, b{next}\nc{index}:
            %v{index} = call g, %v{var} {{clobbers @caller-saved}}\njump -> b{next}\n"
        )
    });
    let uses = repeat(&|index| format!("store %v{index}\n"));
    format!(
        "regcert 1\ntarget riscv64\nfunction f {{\nentry:\n{defs}jump -> b0\n{blocks}b{count}:\n{uses}ret\n}}"
    )
}

#[cfg(feature = "ilp")]
#[test]
fn a_model_that_is_too_large_is_not_built_and_the_record_says_so() {
    let directory = Folder::new();
    directory.write("f.ra", generate_pressure(1000));
    // The model needs several gigabytes, under the default limit too.
    for (index, limit) in ["--time-limit 5", ""].into_iter().enumerate() {
        let options = format!("-j1 --prover kernel {limit} --json {index} --lp models");
        let command = format!("ulimit -d 1000000 -t 20; regcert compare f.ra {options}");
        let printed = directory.run(0, &command);
        assert!(printed.stderr.contains("is not exported: the model is too large"));
        assert!(printed.stdout.contains("too large for --time-limit in 1 "), "{}", printed.stdout);
        let [flow, optimal] = &directory.records(&index.to_string())[..] else { panic!() };
        assert!(optimal["shortfall"].as_str().unwrap().starts_with("the model is too large"));
        assert!(flow["in_model_unknown"].as_str().unwrap().starts_with("the model is too large"));
        assert_eq!(optimal["lower_bound"], 0.0);
        assert_eq!(optimal["optimal"], false);
        assert_eq!(optimal["spill_cost"], flow["spill_cost"]);
    }
}

#[cfg(feature = "ilp")]
#[test]
fn model_building_stops_at_the_limit() {
    let directory = Folder::new();
    // The analyses of this function fit in the limit, and its integer program does not.
    directory.write("f.ra", generate_pressure(200));
    directory.run(0, "regcert allocate f.ra -a optimal --prover kernel --time-limit 1 --json r");
    let record = &directory.records("r")[0];
    assert_eq!(record["model_skipped"], true);
    assert!(record["seconds"]["allocate"].as_f64().unwrap() < 1.5, "{record}");
}

#[test]
fn a_heuristic_and_the_passes_are_given_up_at_the_limit() {
    let directory = Folder::new();
    directory.write("f.ra", generate_pressure(1000));
    let allocate = "regcert allocate --prover kernel -o out.ra";
    for allocator in regcert::allocators::NAMES.iter().filter(|&&name| name != "simple") {
        let command = format!("{allocate} f.ra -a {allocator} --time-limit 0.0001");
        directory.says(3, &command, "the time limit ran out in the allocator");
    }
    directory.run(0, &format!("{allocate} f.ra -a flow --passes dead --time-limit 60"));
    directory
        .write("peer.ra", directory.read("out.ra").replace("allocation flow", "allocation ion"));
    let command = format!("{allocate} peer.ra -a ion --passes all --time-limit 0.0001");
    directory.says(3, &command, "the time limit ran out in the passes");
}
