//! `regcert compare` and the optimal allocator.

use crate::{Folder, ROOT};
use serde_json::Value;

/// Two values cross a call that preserves one register, so the optimum is a store and a reload.
const CROSSING: &str = "regcert 1
target small {
  bank integer
  register $r0..$r2 32
  class r = $r0..$r2
  moves r
  bank vector
  register $f0 32
  class f = $f0
  moves f
  move out: f = r
  move back: r = f
}
function crossing {
frequencies profile 3
entry:
  %a = op
  %b = op
  call {clobbers $r0 $r1}
  ret %a, %b
}
allocation wasteful {
entry:
  $r0 = op
  $r1 = op
  [0] = $r0
  [4] = $r1
  call
  $r0 = [0]
  $r1 = [4]
  ret $r0, $r1
}
";

fn column(folder: &Folder, file: &str, field: &str) -> Vec<Value> {
    folder.records(file).iter().map(|record| record[field].clone()).collect()
}

#[test]
fn stored_allocations_are_set_beside_the_bound_and_weighted_by_the_profile() {
    let folder = Folder::new();
    folder.write("f.ra", CROSSING);
    let table = folder.run(0, "regcert compare f.ra --json r --lp models --mps models").stdout;
    let line = table.lines().find(|line| line.starts_with("wasteful")).unwrap();
    assert!(line.contains(" 30.0 ") && line.contains(" 2.000 "), "{table}");
    assert_eq!(column(&folder, "r", "allocator"), ["wasteful", "flow", "optimal"]);
    assert_eq!(column(&folder, "r", "in_model"), [true; 3]);
    let optimal = &folder.records("r")[2];
    assert_eq!((&optimal["optimal"], &optimal["exact_bound"]), (&true.into(), &true.into()));
    assert!((optimal["lower_bound"].as_f64().unwrap() - 5.0).abs() < 1e-6);
    assert_eq!(folder.list("models").len(), 2);
    folder.says(2, "regcert compare f.ra -a nobody", "no allocation by `nobody`");
}

#[test]
fn an_allocation_below_the_bound_by_other_means_is_marked() {
    let folder = Folder::new();
    // The source's own copies between the banks are dead, so parking there costs only moves.
    let source = CROSSING.replace("  call {", "  %p:f = copy %b\n  %q = copy %p\n  call {");
    let parked = "allocation parked {\nentry:\n$r2 = op\n$r0 = op\n$f0 = $r0\ncall\n$r0 = $f0\nret $r2, $r0\n}";
    folder.write("f.ra", source + parked);
    folder.says(0, "regcert compare f.ra -a parked,optimal --json r", "outside the model");
    assert_eq!(column(&folder, "r", "below_bound"), [true.into(), Value::Null]);
}

#[test]
fn a_false_bound_in_the_records_fails_the_run() {
    let folder = Folder::new();
    folder.write("f.ra", CROSSING);
    folder.run(0, "regcert compare f.ra --json r");
    folder.write(
        "r",
        folder.read("r").replacen("\"in_model\"", "\"below_bound\":true,\"in_model\"", 1),
    );
    folder.says(1, "regcert compare f.ra --json r", "less than its lower bound");
}

#[test]
fn a_study_resumes_and_its_shards_add_up() {
    let folder = Folder::new();
    let study =
        "regcert compare examples/sum.ra examples/swap.ra examples/pairs.ra -a basic,optimal";
    folder.run(0, &format!("{study} --json whole && head -3 whole > part"));
    folder.says(0, &format!("{study} --json part"), "3 results were in the records");
    assert_eq!(column(&folder, "part", "spill_cost"), column(&folder, "whole", "spill_cost"));
    folder.run(0, &format!("{study} --json part --weights reload=2"));
    assert_eq!(folder.records("part").len(), 2 * folder.records("whole").len());
    folder.run(0, &format!("{study} --shard 1/2 --json one && {study} --shard 2/2 --json two"));
    assert_eq!(
        folder.records("one").len() + folder.records("two").len(),
        folder.records("whole").len()
    );
    folder.says(2, &format!("{study} --shard 3/2"), "K from 1 to N");
}

#[test]
fn a_sweep_limits_every_allocator_and_leaves_peers_out() {
    let folder = Folder::new();
    let study = "regcert compare examples/sum.ra -a by-hand,flow,optimal";
    folder.says(0, &format!("{study} --registers GR64=4,15 --json r"), "by-hand is left out");
    assert_eq!(column(&folder, "r", "setting"), ["GR64=4", "GR64=4", "GR64=15", "GR64=15"]);
    let spills: Vec<_> =
        column(&folder, "r", "spill_cost").iter().map(|it| it.as_f64() > Some(0.0)).collect();
    assert_eq!(spills, [true, true, false, false]);
    folder.run(0, &format!("{study} --reserve rbx,rbp,r12,r13 --json reserved"));
    assert!(folder.records("reserved")[1]["lower_bound"].as_f64() > Some(0.0));
    folder.says(2, &format!("{study} --reserve r99"), "has no register `r99`");
    folder.says(2, &format!("{study} --registers gr64=16"), "has only 15 registers");
}

#[test]
fn compile_records_the_bound() {
    let folder = Folder::new();
    let clang = format!("clang-22 --target=x86_64-linux-gnu -O2 -c '{ROOT}/tests/cli/spills.c'");
    folder.run(0, &format!("regcert compile --allocator optimal --json r {clang} -o m.o"));
    assert_eq!(column(&folder, "r", "optimal"), [true; 2]);
    assert!(column(&folder, "r", "lower_bound").iter().any(|bound| bound.as_f64() > Some(0.0)));
}

#[test]
fn quiet_keeps_the_table_and_every_csv_row_has_the_bound() {
    let directory = Folder::new();
    directory.write("f.ra", CROSSING);
    let printed = directory.run(0, "regcert compare f.ra examples/swap.ra --quiet --csv c");
    assert!(printed.stdout.contains("/ bound"), "{}", printed.stdout);
    assert_eq!(printed.stderr, "");
    let mut reader = csv::Reader::from_path(directory.path("c")).unwrap();
    let index = reader.headers().unwrap().iter().position(|it| it == "lower_bound").unwrap();
    let bounds = reader.records().map(|row| row.unwrap()[index].parse::<f64>().unwrap().round());
    assert_eq!(Vec::from_iter(bounds), [5.0, 5.0, 5.0, 0.0, 0.0, 0.0]);
}
