//! The analyses against their definitions, on generated functions.

use super::{Analyser, Dominators, LiveIns, Loops, Program, Switches, ValueId};
use crate::machine::Machine;
use regcert_spec::{BlockId, FrequencySource, Function};
use regcert_testkit::{Case, Features};
use std::collections::BTreeSet;

fn for_programs(mut check: impl FnMut(&Function, &Program)) {
    let (mut analyser, mut program) = (Analyser::default(), Program::default());
    for seed in 0..300 {
        let case = Case::new(seed, Features::ALL);
        let mut machine = Machine::new(&case.target);
        analyser.analyse(&mut machine, &case.function, &mut program, |_| {}).unwrap();
        check(&case.function, &program);
    }
}

/// The blocks that can be reached from `start` without entering `avoided`.
fn reach(function: &Function, start: BlockId, avoided: Option<BlockId>) -> BTreeSet<BlockId> {
    let (mut reached, mut work) = (BTreeSet::new(), vec![start]);
    while let Some(block) = work.pop() {
        if Some(block) != avoided && reached.insert(block) {
            work.extend(function.edge_ids(block).map(|edge| function.edges[edge].to));
        }
    }
    reached
}

#[test]
fn a_block_dominates_those_that_cannot_be_reached_without_it() {
    let mut dominators = Dominators::default();
    for_programs(|function, program| {
        dominators.compute(&program.cfg);
        let reachable = reach(function, BlockId(0), None);
        for &above in &program.cfg.order {
            let without = reach(function, BlockId(0), Some(above));
            for &below in &program.cfg.order {
                let expected = reachable.contains(&below) && !without.contains(&below);
                assert_eq!(dominators.dominates(&program.cfg, above, below), expected);
            }
            let parent = dominators.parent(&program.cfg, above);
            assert!(parent.is_none_or(|parent| dominators.dominates(&program.cfg, parent, above)));
        }
    });
}

#[test]
fn every_back_edge_is_in_a_loop_of_its_target() {
    let (mut loops, mut back_edges) = (Loops::default(), 0);
    for_programs(|function, program| {
        let cfg = &program.cfg;
        loops.compute(cfg);
        for &from in &cfg.order[..cfg.reachable] {
            for around in loops.around(cfg, from) {
                assert!(reach(function, from, None).contains(&around.header));
                assert!(
                    around.range.start <= cfg.range(from).start
                        && cfg.range(from).end <= around.range.end
                );
            }
            let targets = cfg.edges(function, from).map(|edge| function.edges[edge].to);
            for to in targets.filter(|&to| cfg.rank(to) <= cfg.rank(from)) {
                back_edges += 1;
                assert!(loops.around(cfg, from).any(|around| around.header == to));
            }
        }
    });
    assert!(back_edges > 100);
}

/// What is live before the first instruction of `block`, given the same for all blocks.
fn transfer(
    function: &Function,
    program: &Program,
    live_in: &[BTreeSet<ValueId>],
    block: BlockId,
) -> BTreeSet<ValueId> {
    let mut live = BTreeSet::new();
    for edge in program.cfg.edges(function, block) {
        let to = function.edges[edge].to;
        let is_assigned =
            |value| program.assignments(function, edge).any(|(param, _)| param == value);
        live.extend(live_in[to.index()].iter().filter(|&&value| !is_assigned(value)));
        live.extend(function.args(edge).iter().map(|&arg| program.value_of(arg)));
    }
    for inst in program.cfg.insts(block).rev() {
        let accesses = program.accesses(inst).iter().filter(|access| access.has_value());
        for def in accesses.clone().filter(|access| access.role.is_def()) {
            assert_eq!(def.last, !live.remove(&def.value));
        }
        for read in accesses.clone().filter(|access| !access.role.is_def()) {
            assert_eq!(read.last, !live.contains(&read.value));
        }
        live.extend(
            accesses
                .filter(|access| !access.role.is_def() || access.updates)
                .map(|read| read.value),
        );
    }
    live
}

#[test]
fn live_ranges_solve_the_dataflow_equations() {
    let mut live_ins = LiveIns::default();
    for_programs(|function, program| {
        live_ins.compute(program);
        let values = || (0..program.values.len()).map(ValueId::new);
        let live_in: Vec<BTreeSet<ValueId>> = function
            .block_ids()
            .map(|block| {
                let values = values().filter(|_| !program.cfg.is_bypassed(block));
                values.filter(|&value| program.is_live_in(value, block)).collect()
            })
            .collect();
        for &block in &program.cfg.order {
            let expected = transfer(function, program, &live_in, block);
            assert_eq!(live_in[block.index()], expected);
            let allocatable =
                expected.iter().rev().filter(|&&value| program.values[value].spillable);
            assert!(allocatable.eq(live_ins.of(block)));
        }
    });
}

#[test]
fn arms_share_a_switch_only_where_frequencies_are_estimated() {
    let text = "regcert 1
target x86-64
function interpreter {
entry:
  jump -> dispatch
dispatch:
  switch -> a, b, c, stop
a:
  branch -> inner, pair
inner:
  jump -> pair
b:
  jump -> pair
pair:
  jump -> dispatch
c:
  jump -> dispatch
stop:
  ret
}";
    let mut function = regcert_spec::text::parse(text).unwrap().remove(0).function;
    let divided = Switches::default().divide(&function).unwrap();
    let blocks: Vec<f64> = divided.blocks.iter().map(|block| block.frequency).collect();
    assert_eq!(blocks, [1.0, 10.0, 2.5, 2.5, 2.5, 7.5, 2.5, 0.25]);
    let arms = divided.edge_ids(BlockId(1)).map(|edge| divided.edges[edge].frequency);
    assert_eq!(arms.collect::<Vec<_>>(), [2.5, 2.5, 2.5, 0.25]);

    function.frequency_source = FrequencySource::Compiler;
    assert!(Switches::default().divide(&function).is_none());
}
