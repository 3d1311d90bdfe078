//! The three stages that every allocator goes through: analysis, its own plan, and emission.

use crate::analysis::{Analyser, Program, Switches};
use crate::emit::{Emitter, Style};
use crate::machine::{Machine, Machines};
use crate::{AllocError, Allocator, Options, Plan, Statistics};
use regcert_spec::{Allocation, Function, Target};
use std::time::Instant;

/// What a [`Planner`] is given.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The target and its tables.
    pub machine: &'a Machine,
    /// The source function.
    pub function: &'a Function,
    /// Its analysis.
    pub program: &'a Program,
    /// The user's settings.
    pub options: &'a Options,
}

/// The part of an allocator that is its own. [`Pipeline`] makes an [`Allocator`] of it.
pub trait Planner: Send {
    /// How much the back half may improve on the plan.
    const STYLE: Style = Style::Thrifty;

    /// Adds stays to `plan`, which has those of the pinned values.
    fn plan(
        &mut self,
        cx: &Context,
        plan: &mut Plan,
        statistics: &mut Statistics,
    ) -> Result<(), AllocError>;
}

/// An allocator: the shared analyses, a planner, and the shared back half.
pub struct Pipeline<P> {
    /// What decides.
    pub planner: P,
    options: Options,
    switches: Option<Switches>,
    machines: Machines,
    analyser: Analyser,
    program: Program,
    plan: Plan,
    emitter: Emitter,
    statistics: Statistics,
}

impl<P: Planner> Pipeline<P> {
    /// An allocator that follows `planner`.
    pub fn new(planner: P, options: Options) -> Self {
        Self {
            planner,
            options,
            switches: None,
            machines: Machines::default(),
            analyser: Analyser::default(),
            program: Program::default(),
            plan: Plan::default(),
            emitter: Emitter::default(),
            statistics: Statistics::default(),
        }
    }

    /// Where frequencies are estimated from loop depth, plans as if the arms of each switch shared
    /// its frequency. The code then executes fewer loads, at a higher cost by that estimate.
    pub fn dividing_switches(self) -> Self {
        Self { switches: Some(Switches::default()), ..self }
    }
}

impl<P: Planner> Allocator for Pipeline<P> {
    fn allocate_into(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: &mut Allocation,
    ) -> Result<(), AllocError> {
        let _span = tracing::debug_span!("allocate", function = function.name).entered();
        let Self { planner, options, program, plan, emitter, statistics, .. } = self;
        *statistics = Statistics::default();
        let mut clock = options.time_passes.then(Instant::now);
        let mut lap = |statistics: &mut Statistics, phase| {
            if let Some(start) = &mut clock {
                let previous = std::mem::replace(start, Instant::now());
                statistics.add_phase(phase, *start - previous);
            }
        };

        let divided = self.switches.as_mut().and_then(|switches| switches.divide(function));
        let function = divided.as_ref().unwrap_or(function);
        let machine = self.machines.get(target);
        self.analyser.analyse(machine, function, program, |phase| lap(statistics, phase))?;
        let cx = Context { machine, function, program, options };

        plan.stays.clone_from(&program.pinned);
        planner.plan(&cx, plan, statistics)?;
        if options.verify_each {
            plan.verify(machine, program)?;
        }
        lap(statistics, "planning");

        emitter.follow(&cx, plan, P::STYLE)?;
        lap(statistics, "spill code and edges");
        emitter.finish(&cx, allocation, statistics);
        lap(statistics, "stores, slots and output");
        Ok(())
    }

    fn statistics(&self) -> Option<&Statistics> {
        Some(&self.statistics)
    }
}
