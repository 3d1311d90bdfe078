//! Where a window's values are live, what must hold when it is left, and which slots each may use.

use super::program::Program;
use super::storage::{Place, Storage};
use super::values::{Contents, Item, Numbering, UNDEFINED, ValueId};
use super::window::Window;
use crate::sets::Sets;
use std::collections::{BTreeMap, BTreeSet};

pub(super) type Live = BTreeSet<ValueId>;

pub(super) struct Lives {
    /// By site: what the code after the window counts on at the end of the stretch.
    pub demands: BTreeMap<usize, Contents>,
    /// By site: the values that are live before each item, and after the last.
    pub live: BTreeMap<usize, Vec<Live>>,
}

impl Lives {
    pub fn new(program: &Program, window: &Window, numbering: &Numbering) -> Self {
        let sites = || window.stretches.keys().copied();
        let mut lives = Self {
            demands: sites()
                .map(|site| (site, demands(program, window, numbering, site)))
                .collect(),
            live: sites().map(|site| (site, vec![Live::new()])).collect(),
        };
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for site in sites().rev() {
                let live = lives.through(program, window, numbering, site);
                has_changed |= live[0] != lives.live[&site][0];
                lives.live.insert(site, live);
            }
        }
        lives
    }

    fn through(
        &self,
        program: &Program,
        window: &Window,
        numbering: &Numbering,
        site: usize,
    ) -> Vec<Live> {
        let mut live: Live = self.demands[&site].values().copied().collect();
        for &to in program.sites[site].successors.iter().filter(|&&to| window.is_inner(program, to))
        {
            let way =
                program.sites[to].predecessors.iter().take_while(|&&from| from != site).count();
            live.extend(self.live[&to][0].iter().map(|&value| numbering.arriving(value, to, way)));
        }
        live.remove(&UNDEFINED);
        let mut all = vec![live.clone()];
        for item in numbering.stretches[&site].items.iter().rev() {
            if !item.is_dropped {
                item.writes.iter().for_each(|value| _ = live.remove(value));
                live.extend(item.reads.iter().filter(|&&value| value != UNDEFINED));
            }
            all.push(live.clone());
        }
        all.reverse();
        all
    }

    /// By value. Values that gain by sharing a slot have the same choices: those that their boundaries
    /// name, and enough new ones.
    pub fn slots(
        &self,
        program: &Program,
        window: &Window,
        numbering: &Numbering,
        storage: &mut Storage,
    ) -> Vec<Vec<Place>> {
        let count = numbering.values.len();
        let mut webs = webs(numbering);
        let entries =
            numbering.stretches.iter().filter(|(site, _)| !window.is_inner(program, **site));
        let boundaries = entries.map(|(_, stretch)| &stretch.entry).chain(self.demands.values());
        let mut slots = vec![Vec::new(); count];
        for (&place, &value) in boundaries.flatten().filter(|(place, _)| storage.is_slot(**place)) {
            let own = &mut slots[webs.find(value)];
            own.extend((!own.contains(&place)).then_some(place));
        }
        let (mut crowds, mut widths) = (vec![0; count], vec![0; count]);
        for live in self.live.values().flatten() {
            let mut here = BTreeMap::<_, usize>::new();
            for &value in live {
                let web = webs.find(value);
                *here.entry(web).or_default() +=
                    usize::from(numbering.values[value].recipe.is_none());
                widths[web] = widths[web].max(numbering.values[value].width);
            }
            here.into_iter().for_each(|(web, crowd)| crowds[web] = crowds[web].max(crowd));
        }
        for item in kept(numbering) {
            let operands =
                item.instruction.op.operands.iter().zip(item.reads.iter().zip(&item.writes));
            for (spec, (&read, &written)) in operands {
                let web = webs.find(read.max(written));
                widths[web] = widths[web].max(spec.width.into());
            }
        }
        for web in 1..count {
            let bits =
                window.places.first().and_then(|&cell| storage.spill_width(cell, widths[web]));
            while let Some(bits) = bits.filter(|_| slots[web].len() < crowds[web]) {
                slots[web].push(storage.add_slot(bits));
            }
        }
        (0..count).map(|value| slots[webs.find(value)].clone()).collect()
    }
}

fn kept<'n, 'p>(numbering: &'n Numbering<'p>) -> impl Iterator<Item = &'n Item<'p>> {
    numbering.stretches.values().flat_map(|stretch| &stretch.items).filter(|item| !item.is_dropped)
}

/// A join goes with its arguments, and a result that can be made in place with its input.
fn webs(numbering: &Numbering) -> Sets {
    let mut webs = Sets::new(numbering.values.len());
    let mut join = |a: ValueId, b: ValueId| {
        if a != UNDEFINED && b != UNDEFINED {
            webs.join(a, b);
        }
    };
    for (id, value) in numbering.values.iter().enumerate() {
        value.join.iter().flat_map(|(_, args)| args).for_each(|&arg| join(id, arg));
    }
    for item in kept(numbering) {
        for (def, _) in item.instruction.defs() {
            let spec = &item.instruction.op.operands[def];
            if !matches!(spec.constraint, regcert_spec::Constraint::Class(_)) {
                join(item.writes[def], item.reads[spec.tied.map_or(def, usize::from)]);
            }
        }
    }
    webs
}

fn demands(program: &Program, window: &Window, numbering: &Numbering, site: usize) -> Contents {
    let (end, whole) = (window.stretches[&site].end, &program.sites[site]);
    let needed: BTreeSet<_> = if end < whole.instructions.len() {
        program.needs_at(site, end).into_keys().collect()
    } else {
        let outer = whole.successors.iter().filter(|&&to| !window.is_inner(program, to));
        outer.flat_map(|&to| program.needs(to).keys().copied()).collect()
    };
    let mut contents = numbering.stretches[&site].exit.clone();
    contents.retain(|place, value| needed.contains(place) && *value != UNDEFINED);
    contents
}
