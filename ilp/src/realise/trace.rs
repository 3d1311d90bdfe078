//! Follows each use back to the nearest decision that serves it, and so finds the code to emit.
//!
//! Each slot is named after its *owner*. A value's reloads read its own slot. A join's slot holds
//! its arguments before it, so a trace can carry one owner through several values.

use super::Refusal;
use super::decisions::{Decisions, Gain};
use crate::source::{Moment, Phase, Site, Source};
use regcert_spec::model::{Origin, Treatment, ValueId};
use regcert_spec::{EdgeId, InstId, RegId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

/// The decision that makes a slot hold a value other than its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cause {
    Own,
    /// The join arrives in its slot along the edge, with no store there.
    Join(EdgeId, ValueId),
    /// The instruction updates a slot in place.
    Fold(InstId),
}

/// A slot holds `value` from `from` to `to`, within one block or edge.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    pub owner: ValueId,
    pub value: ValueId,
    pub from: Moment,
    pub to: Moment,
    pub cause: Cause,
}

pub(super) struct Served {
    pub how: Gain,
    /// How many traces it ends.
    pub users: usize,
}

/// The code that a function needs.
#[derive(Default)]
pub(super) struct Script {
    pub gains: BTreeMap<(Moment, ValueId), Served>,
    /// With the owners of the slots written.
    pub stores: BTreeMap<(Moment, ValueId), BTreeSet<ValueId>>,
    /// The pure instructions and transfers that run in their places.
    pub runs: FxHashSet<InstId>,
    /// The joins and entry values that arrive in a register.
    pub arrivals: FxHashSet<ValueId>,
    /// The joins that every edge puts in this register.
    pub landings: FxHashMap<ValueId, RegId>,
    pub stretches: Vec<Stretch>,
    /// A slot that must also be another owner's, which arrives or is made in it, and why.
    pub links: Vec<(ValueId, ValueId, Cause)>,
}

#[derive(Clone, Copy)]
enum Want {
    Register,
    Slot { owner: ValueId, cause: Cause },
}

impl Want {
    fn own(value: ValueId) -> Self {
        Self::Slot { owner: value, cause: Cause::Own }
    }
}

pub(super) fn run(source: &Source, decisions: &Decisions) -> Result<Script, Refusal> {
    let mut tracer = Tracer {
        source,
        decisions,
        script: Script::default(),
        pending: Vec::new(),
        entered: FxHashSet::default(),
    };
    for inst in source.values.order.iter().flat_map(|&block| source.points(block)) {
        if source.values.treatments[inst.index()] == Treatment::Effect {
            tracer.run(inst);
        }
    }
    for &(value, inst) in &decisions.pinned {
        tracer.serve(value, Site::Inst(inst).at(Phase::Write), Gain::Run(inst));
    }
    while let Some((want, value, moment)) = tracer.pending.pop() {
        match want {
            Want::Register => tracer.register(value, moment)?,
            Want::Slot { owner, cause } => {
                tracer.slot(Stretch { owner, value, from: moment, to: moment, cause })?
            }
        }
    }
    Ok(tracer.script)
}

struct Tracer<'a> {
    source: &'a Source<'a>,
    decisions: &'a Decisions<'a>,
    script: Script,
    pending: Vec<(Want, ValueId, Moment)>,
    /// The starts of blocks and edges that a trace has passed, by owner and value.
    entered: FxHashSet<(Option<ValueId>, ValueId, Moment)>,
}

impl Tracer<'_> {
    fn want(&mut self, want: Want, value: ValueId, moment: Moment) {
        if value != ValueId::UNDEFINED {
            self.pending.push((want, value, moment));
        }
    }

    fn run(&mut self, inst: InstId) {
        let (source, site) = (self.source, Site::Inst(inst));
        let (op, form) = (source.function.op(inst), self.decisions.form(inst));
        for (position, value) in source.reads(inst) {
            match form.folds.iter().find(|fold| fold.0 == position) {
                Some((_, true)) => {}
                // Its slot stays taken while the results are written.
                Some(_) => self.want(Want::own(value), value, site.at(Phase::Write)),
                None => self.want(Want::Register, value, site.at(Phase::Read)),
            }
        }
        for def in source.defs(inst).filter(|def| form.is_folded(op, def.position)) {
            self.want(Want::own(def.value), def.value, site.at(Phase::Write));
        }
    }

    /// Where a trace of `value` from `moment` ends at the latest, and whether that is its birth.
    fn floor(&self, value: ValueId, moment: Moment) -> (Moment, bool) {
        let start = match moment.site {
            Site::Inst(inst) => self.source.first(self.source.block_of(inst)),
            edge => edge,
        };
        let birth = self
            .source
            .birth(value)
            .filter(|birth| (start.at(Phase::Entry)..=moment).contains(birth));
        (birth.unwrap_or(start.at(Phase::Entry)), birth.is_some())
    }

    /// Continues a trace that has reached `start`, the start of a block or an edge.
    fn go_back(&mut self, want: Want, value: ValueId, start: Moment) {
        let owner = if let Want::Slot { owner, .. } = want { Some(owner) } else { None };
        if !self.entered.insert((owner, value, start)) {
            return;
        }
        let source = self.source;
        match start.site {
            Site::Edge(edge) => self.want(
                want,
                value,
                Site::Inst(source.function.terminator(source.origin_of(edge))).at(Phase::End),
            ),
            Site::Inst(inst) => source
                .arriving(source.block_of(inst))
                .for_each(|edge| self.want(want, value, Site::Edge(edge).at(Phase::End))),
        }
    }

    fn serve(&mut self, value: ValueId, moment: Moment, how: Gain) {
        let served = self.script.gains.entry((moment, value)).or_insert(Served { how, users: 0 });
        served.users += 1;
        match how {
            _ if served.users > 1 => {}
            Gain::Reload => self.want(Want::own(value), value, moment),
            Gain::Run(inst) => self
                .source
                .reads(inst)
                .for_each(|(_, input)| self.want(Want::Register, input, moment)),
        }
    }

    fn register(&mut self, value: ValueId, moment: Moment) -> Result<(), Refusal> {
        let source = self.source;
        let (floor, is_birth) = self.floor(value, moment);
        if let Some((&(_, at), &how)) =
            self.decisions.gains.range((value, floor)..=(value, moment)).next_back()
        {
            self.serve(value, at, how);
            return Ok(());
        }
        match source.values.values[value].origin {
            _ if !is_birth => self.go_back(Want::Register, value, floor),
            Origin::Result(inst) if self.folded_def(inst, value).is_some() => match moment.phase {
                Phase::Read | Phase::Store | Phase::Gain => {
                    self.serve(value, moment.site.at(Phase::Gain), Gain::Reload)
                }
                _ => return Err("a result in a slot is wanted in a register".into()),
            },
            Origin::Result(inst) => self.made(inst),
            Origin::Edge(..) => {
                return Err("an edge defines a value that other edges do not".into());
            }
            Origin::Join(block, _) if self.script.arrivals.insert(value) => {
                match self.landing(value) {
                    Some(register) => _ = self.script.landings.insert(value, register),
                    None => source.arriving(block).for_each(|edge| {
                        self.want(
                            Want::Register,
                            source.values.before_edge(source.function, edge, value),
                            Site::Edge(edge).at(Phase::End),
                        );
                    }),
                }
            }
            _ => _ = self.script.arrivals.insert(value),
        }
        Ok(())
    }

    /// The register in which every edge defines the join `value`.
    fn landing(&self, value: ValueId) -> Option<RegId> {
        let values = &self.source.values.values;
        let Origin::Join(_, args) = &values[value].origin else { return None };
        let register = |arg: &ValueId| {
            if let Origin::Edge(_, register) = values[*arg].origin { Some(register) } else { None }
        };
        register(&args[0]).filter(|&first| args.iter().all(|arg| register(arg) == Some(first)))
    }

    fn made(&mut self, inst: InstId) {
        if self.source.values.treatments[inst.index()] != Treatment::Effect
            && self.script.runs.insert(inst)
        {
            self.run(inst);
        }
    }

    /// The position of the def of `value`, if it is to a slot.
    fn folded_def(&self, inst: InstId, value: ValueId) -> Option<usize> {
        let def = self.source.defs(inst).find(|def| def.value == value)?;
        self.decisions
            .form(inst)
            .is_folded(self.source.function.op(inst), def.position)
            .then_some(def.position)
    }

    fn store(&mut self, owner: ValueId, value: ValueId, moment: Moment) {
        if self.script.stores.entry((moment, value)).or_default().insert(owner) {
            self.want(Want::Register, value, moment);
        }
    }

    /// The store that fills the stretch's slot. A value's own slot is filled first, and each later
    /// store serves as many joins as the solution counted there.
    fn filling(&self, stretch: &Stretch, floor: Moment) -> Option<Moment> {
        let Stretch { owner, value, to, .. } = *stretch;
        let mut stores = self.decisions.stores.range((value, floor)..=(value, to)).rev();
        let found = stores.find(|&(&(_, at), stores)| {
            let others = self
                .script
                .stores
                .get(&(at, value))
                .map_or(0, |owners| owners.iter().filter(|&&other| other != owner).count());
            !stores.is_repeat || (owner != value && (others as i64) < stores.count)
        });
        found.map(|(&(_, at), _)| at)
    }

    fn slot(&mut self, stretch: Stretch) -> Result<(), Refusal> {
        let (source, Stretch { owner, value, cause, to, .. }) = (self.source, stretch);
        let (floor, is_birth) = self.floor(value, to);
        let folded = source.def(value).and_then(|inst| Some((inst, self.folded_def(inst, value)?)));
        let mut filling = self.filling(&stretch, floor);
        if filling.is_none() && is_birth {
            filling = match source.values.values[value].origin {
                Origin::Result(inst) if folded.is_none() && !source.is_terminator(inst) => {
                    Some(floor.site.at(Phase::ResultStore))
                }
                Origin::Join(..) if self.landing(value).is_none() => None,
                Origin::Join(..) | Origin::Entry(_) => Some(floor.site.at(Phase::EntryStore)),
                _ if folded.is_some() => None,
                _ => return Err("a value is wanted in a slot before it can be stored".into()),
            };
        }
        self.script.stretches.push(Stretch { from: filling.unwrap_or(floor), ..stretch });
        if let Some(moment) = filling {
            self.store(owner, value, moment);
        } else if !is_birth {
            if floor.site == source.first(regcert_spec::BlockId(0)) {
                return Err("a constant is wanted in a slot that nothing fills".into());
            }
            self.go_back(Want::Slot { owner, cause }, value, floor);
        } else if owner != value {
            self.script.links.push((owner, value, cause));
            self.want(Want::own(value), value, floor);
        } else if self.entered.insert((Some(value), value, floor)) {
            self.born_in_slot(value, folded);
        }
        Ok(())
    }

    fn born_in_slot(&mut self, value: ValueId, folded: Option<(InstId, usize)>) {
        let source = self.source;
        if let Some((inst, position)) = folded {
            self.made(inst);
            let overwritten =
                self.decisions.form(inst).overwritten(source.function.op(inst), position);
            for (_, old) in source.reads(inst).filter(|read| Some(read.0) == overwritten) {
                self.want(
                    Want::Slot { owner: value, cause: Cause::Fold(inst) },
                    old,
                    Site::Inst(inst).at(Phase::Read),
                );
            }
        } else if let Origin::Join(block, _) = source.values.values[value].origin {
            for edge in source.arriving(block) {
                let (arg, site) =
                    (source.values.before_edge(source.function, edge, value), Site::Edge(edge));
                let cause = Cause::Join(edge, value);
                if arg != ValueId::UNDEFINED && self.decisions.join_stores.contains(&(edge, value))
                {
                    let (from, to) = (site.at(Phase::Store), site.at(Phase::End));
                    self.script.stretches.push(Stretch {
                        owner: value,
                        value: arg,
                        from,
                        to,
                        cause: Cause::Own,
                    });
                    self.store(value, arg, from);
                } else {
                    self.want(Want::Slot { owner: value, cause }, arg, site.at(Phase::End));
                }
            }
        }
    }
}
