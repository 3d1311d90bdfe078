use super::flow::{self, Arc};
use super::*;
use regcert_spec::{
    Action, Allocation, BlockId, EdgeId, Function, ListedStep, Location, Op, OpId, RegId, Target,
};
use regcert_testkit::{Case, Family, Features};
use std::collections::BTreeSet;
use std::sync::{Arc as Shared, Mutex};

/// A function whose blocks have the given successors, and nothing but a terminator.
fn graph(successors: &[Vec<usize>]) -> Function {
    let mut function = Function::default();
    let jump = function.add_op(Op::default());
    for targets in successors {
        function.add_block([], 1.0);
        function.add_inst(jump, []);
        targets.iter().for_each(|&to| _ = function.add_edge(BlockId::new(to), [], 1.0));
    }
    function
}

/// The nodes that `start` reaches without the arc `cut`, and without going on from `stop`.
fn reach(arcs: &[Arc], start: usize, cut: usize, stop: Option<usize>) -> BTreeSet<usize> {
    let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(node) = pending.pop() {
        if reached.insert(node) && Some(node) != stop {
            let onward = arcs.iter().enumerate().filter(|(at, arc)| *at != cut && arc.from == node);
            pending.extend(onward.map(|(_, arc)| arc.to));
        }
    }
    reached
}

type Bounded = (Option<EdgeId>, Option<EdgeId>, BTreeSet<usize>);

/// The canonical regions, straight from their definition. Arc 0 enters the function.
fn by_definition(function: &Function) -> BTreeSet<Bounded> {
    let (arcs, outside) = (flow::arcs(function), function.blocks.len());
    let avoiding = |start, cut| reach(&arcs, start, cut, Some(outside));
    let dominates =
        |a: usize, b: usize| a == 0 || b != 0 && !avoiding(0, a).contains(&arcs[b].from);
    let post_dominates = |b: usize, a: usize| !avoiding(arcs[a].to, b).contains(&outside);
    let cycles_without =
        |a: usize, b: usize| reach(&arcs, arcs[a].to, b, None).contains(&arcs[a].from);
    let bounds = |a: usize, b: usize| {
        a != b
            && dominates(a, b)
            && post_dominates(b, a)
            && !cycles_without(a, b)
            && !cycles_without(b, a)
    };
    let mut regions = BTreeSet::new();
    for entry in 0..arcs.len() {
        let exits: Vec<usize> = (0..arcs.len()).filter(|&exit| bounds(entry, exit)).collect();
        let nearest = exits.iter().find(|&&a| exits.iter().all(|&b| a == b || dominates(a, b)));
        regions.extend(
            nearest
                .map(|&exit| (arcs[entry].edge, arcs[exit].edge, avoiding(arcs[entry].to, exit))),
        );
    }
    regions
}

#[test]
fn regions_are_those_of_the_definition() {
    let (mut random, mut deepest) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..3000 {
        let count = random.usize(2..16);
        let mut targets = |block: usize| -> Vec<usize> {
            let near = |random: &mut fastrand::Rng| (block + random.usize(..4)).clamp(1, count - 1);
            let target = |random: &mut fastrand::Rng| match random.u8(..4) {
                0 => random.usize(1..count),
                _ => near(random),
            };
            let edges = [0, 1, 1, 1, 1, 2, 2, 2, 3][random.usize(..9)];
            (0..edges).map(|_| target(&mut random)).collect()
        };
        let successors: Vec<Vec<usize>> = (0..count).map(&mut targets).collect();
        let function = graph(&successors);
        let tree = RegionTree::new(&function);
        let found = tree.innermost_first().filter(|&id| id != RegionTree::ROOT).map(|id| {
            let blocks = tree.subtree(id).flat_map(|(inner, _)| &tree[inner].blocks);
            (tree[id].entry, tree[id].exit, blocks.map(|block| block.index()).collect())
        });
        assert_eq!(found.collect::<BTreeSet<_>>(), by_definition(&function), "{successors:?}");
        deepest = deepest.max(tree[RegionTree::ROOT].height);
    }
    assert!(deepest >= 3);
}

/// A loop of blocks 1 to 4 around a diamond.
fn looped_diamond() -> Function {
    graph(&[vec![1], vec![2, 3], vec![4], vec![4], vec![1, 5], vec![]])
}

#[test]
fn a_tree_prints_as_an_outline() {
    let function = looped_diamond();
    let outline = RegionTree::new(&function).outline(&function, RegionTree::ROOT);
    let expected = "[<function>]\n  [b0 => b1] b0\n  [b1 => b5] b1 b4\n    [b2 => b4] b2\n    \
                    [b3 => b4] b3\n  [b5 => <return>] b5\n";
    assert_eq!(outline, expected);
}

#[test]
fn a_deep_nest_needs_no_deep_stack() {
    let (_, function) = Family::LoopNest.build(300_000);
    assert!(RegionTree::new(&function)[RegionTree::ROOT].height >= 30_000);
}

/// The number of instructions.
struct Length(usize);

impl Analysis for Length {
    const NAME: &'static str = "length";

    fn compute(code: &Code) -> Self {
        Self(code.nodes().map(|node| code.steps(node).len()).sum())
    }

    fn still_holds(&self, fresh: &Self) -> bool {
        self.0 == fresh.0
    }
}

type Log = Shared<Mutex<Vec<String>>>;

/// A pass that logs each call, and then does as `body` says.
struct Scripted<F> {
    name: &'static str,
    keeps_length: bool,
    log: Log,
    body: F,
}

impl<F: FnMut(&mut Context, &str) -> Outcome + Send> RegionPass for Scripted<F> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn needs(&self) -> Vec<AnalysisId> {
        vec![AnalysisId::of::<Length>()]
    }

    fn keeps(&self) -> Vec<AnalysisId> {
        if self.keeps_length { self.needs() } else { Vec::new() }
    }

    fn initialize(&mut self, _: &mut Context) {
        self.log.lock().unwrap().push(format!("{}+", self.name));
    }

    fn run(&mut self, context: &mut Context) -> Outcome {
        let region = context.tree.name(context.code.function, context.region);
        let first = region.split(' ').next().unwrap();
        self.log.lock().unwrap().push(format!("{}:{first}", self.name));
        (self.body)(context, first)
    }

    fn finalize(&mut self) {
        self.log.lock().unwrap().push(format!("{}-", self.name));
    }
}

struct Bench {
    target: Target,
    function: Function,
    manager: PassManager,
    log: Log,
}

impl Bench {
    fn new() -> Self {
        let target = Case::new(0, Features::NONE).target;
        Self {
            target,
            function: looped_diamond(),
            manager: PassManager::default(),
            log: Log::default(),
        }
    }

    fn with(
        mut self,
        name: &'static str,
        keeps_length: bool,
        body: impl FnMut(&mut Context, &str) -> Outcome + Send + 'static,
    ) -> Self {
        self.manager.add(Box::new(Scripted { name, keeps_length, log: self.log.clone(), body }));
        self
    }

    fn run(&mut self, prove: Option<&mut Prove>) -> Result<String, String> {
        let mut allocation = Allocation::default();
        for block in self.function.block_ids() {
            allocation.add_block(self.function.edge_ids(block).map(|e| self.function.edges[e].to));
            allocation.add_step(Action::Op(OpId(0)), [Location::Missing; 0]);
        }
        let result = self.manager.run(&self.target, &self.function, &mut allocation, prove);
        result.map(|()| self.log.lock().unwrap().join(" ")).map_err(|error| error.to_string())
    }
}

fn insert(context: &mut Context, block: u32) -> Outcome {
    let step = ListedStep::new(Action::Forget, [Location::Reg(RegId(0))]);
    context.code.steps_mut(Node::Block(BlockId(block))).insert(0, step);
    Outcome::Done
}

fn grow(context: &mut Context, first: &str) -> Outcome {
    context.analysis::<Length>();
    if first == "b2" { insert(context, 2) } else { Outcome::Done }
}

#[test]
fn passes_run_innermost_first_and_may_redo_or_delete() {
    let mut redone = false;
    let mut bench = Bench::new()
        .with("a", true, move |context, first| match first {
            "b3" => Outcome::Delete,
            "b2" if !std::mem::replace(&mut redone, true) => Outcome::Redo,
            "b1" => {
                assert!(context.own_nodes().any(|node| node == Node::Block(BlockId(3))));
                Outcome::Done
            }
            _ => Outcome::Done,
        })
        .with("b", true, |_, _| Outcome::Done);
    let runs = "a:b3 a:b5 b:b5 a:b2 b:b2 a:b2 b:b2 a:b1 b:b1 a:b0 b:b0 a:<function> b:<function>";
    assert_eq!(bench.run(None), Ok(format!("{}{runs} a- b-", "a+ b+ ".repeat(6))));
    assert!(bench.manager.times().iter().map(|time| time.0).eq(["a", "b"]));
}

#[test]
fn an_analysis_that_is_not_kept_is_computed_again() {
    let mut bench = Bench::new().with("grow", false, grow).with("read", true, |context, _| {
        assert_eq!(context.analysis::<Length>().0, 7);
        Outcome::Done
    });
    assert!(bench.run(None).is_ok());
    let structure = "for each region, innermost first\n  grow: needs length; keeps nothing\n\
                     for each region, innermost first\n  read: needs length; keeps length\n";
    assert_eq!(bench.manager.to_string(), structure);
}

#[test]
fn each_broken_promise_names_the_pass_and_the_region() {
    let fails = |mut bench: Bench, message: &str| {
        let error = bench.run(Some(&mut |_| Err("refuted".into()))).unwrap_err();
        assert!(
            error.starts_with("after pass `p` on region [b") && error.contains(message),
            "{error}"
        );
    };
    fails(Bench::new().with("p", true, grow), "[b2 => b4]: it claims to keep `length`");
    fails(Bench::new().with("p", false, grow), "[b2 => b4]: refuted");
    fails(
        Bench::new().with("p", true, |context, _| insert(context, 0)),
        "`b0`, outside the region",
    );
    fails(Bench::new().with("p", true, |_, _| Outcome::Redo), "still asks for a redo");
    let drop_terminator = |context: &mut Context, _: &str| {
        context.code.steps_mut(Node::Block(BlockId(3))).clear();
        Outcome::Done
    };
    fails(Bench::new().with("p", true, drop_terminator), "other effects than the source");
}
