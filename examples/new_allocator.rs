//! Plugs in a new allocator, proves its results, and compares them with the optimum.
//!
//! `cargo run --example new_allocator -- examples/sum.ra`

use regcert::allocators::basic::{Board, Driver, Policy};
use regcert::allocators::intervals::IntervalId;
use regcert::allocators::{Context, Options, Pipeline};
use regcert::spec::{Cost, RegId, Unit, Weights, text};
use regcert::{Engine, validator::Validator};

/// Gives each interval the first free register, and never evicts one.
#[derive(Default)]
struct FirstFit;

impl Policy for FirstFit {
    fn select_or_split(
        &mut self,
        cx: &Context,
        board: &mut Board,
        id: IntervalId,
    ) -> Option<RegId> {
        let interval = board.intervals[id];
        let order = cx.machine.order(cx.program.values[interval.value].class);
        let is_free =
            |&register: &RegId| board.unions.is_free(cx, register, interval.ranges(cx.program));
        let free = order.iter().copied().find(is_free);
        if free.is_none() && interval.is_spillable() {
            board.spill(cx, id);
        }
        free
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("name a .ra file")?;
    let allocator = Pipeline::new(Driver::<FirstFit>::default(), Options::default());
    let mut engine =
        Engine::new(Box::new(allocator), Validator::new(regcert::DEFAULT_PROVERS, None));
    for Unit { target, function, .. } in text::parse(&std::fs::read_to_string(path)?)? {
        let allocation = engine.allocate(&target, &function)?;
        let cost = Cost::of(&target, &function, &allocation, &Weights::default()).spill_cost();
        let bound = regcert_ilp::lower_bound(&target, &function, &Default::default())?.value;
        println!("{}: spill cost {cost}, lower bound {bound}", function.name);
    }
    Ok(())
}
