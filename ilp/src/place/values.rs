//! Numbers the values that a window's places hold, so that moves and constants drop out of its code.
//!
//! Joins are numbered optimistically, after Simpson: two are one value until their arguments differ.

use super::Setting;
use super::instruction::{Instruction, Kind};
use super::program::Program;
use super::storage::Place;
use super::window::Window;
use regcert_spec::{Action, Location};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;

pub(super) type ValueId = usize;
/// What a place holds when nothing has written it. It needs no place.
pub(super) const UNDEFINED: ValueId = 0;

/// In an irreducible loop a join's number may never settle. It then keeps its own.
const MOST_CHANGES: usize = 8;

pub(super) type Contents = BTreeMap<Place, ValueId>;

/// An instruction that gives a constant, and the position of its def.
pub(super) type Recipe<'p> = (&'p Instruction, usize);

#[derive(Clone, Default)]
pub(super) struct Value<'p> {
    /// How many low bits of it are needed.
    pub width: u32,
    pub recipe: Option<Recipe<'p>>,
    /// The site that joins it, and its argument from each predecessor.
    pub join: Option<(usize, Vec<ValueId>)>,
}

pub(super) struct Item<'p> {
    pub instruction: &'p Instruction,
    /// Whether it only copies a value or gives a constant, which the model does for itself.
    pub is_dropped: bool,
    /// By operand in the window's places: the value that a use reads, or that a def merges into.
    pub reads: SmallVec<ValueId, 3>,
    /// By operand in the window's places: the value that a def makes, if that is needed.
    pub writes: SmallVec<ValueId, 3>,
}

pub(super) struct Stretch<'p> {
    pub entry: Contents,
    pub items: Vec<Item<'p>>,
    pub exit: Contents,
}

/// A window's code in terms of values.
pub(super) struct Numbering<'p> {
    pub values: Vec<Value<'p>>,
    /// By site.
    pub stretches: BTreeMap<usize, Stretch<'p>>,
}

struct Numberer<'n, 'p> {
    program: &'p Program<'p>,
    setting: &'n Setting,
    window: &'n Window,
    values: Vec<Value<'p>>,
    constants: FxHashMap<(Action, u16, Vec<Location>), ValueId>,
}

impl<'p> Numbering<'p> {
    /// `whole`, the numbering of the whole function, tells which places are equal on the way in.
    pub fn new(
        program: &'p Program,
        setting: &Setting,
        window: &Window,
        whole: Option<&Numbering<'p>>,
    ) -> Self {
        let (values, constants) = (vec![Value::default()], FxHashMap::default());
        let mut numberer = Numberer { program, setting, window, values, constants };
        let mut stretches = BTreeMap::new();
        for &site in window.stretches.keys() {
            let entry = numberer.entry(site, &stretches, whole);
            stretches.insert(site, numberer.stretch(site, entry));
        }
        let mut numbering = Self { values: numberer.values, stretches };
        numbering.link_joins(program);
        numbering.merge_joins();
        numbering
    }

    fn link_joins(&mut self, program: &Program) {
        for (&site, stretch) in &self.stretches {
            for (place, &value) in &stretch.entry {
                let arg = |from| self.stretches[from].exit.get(place).copied().unwrap_or(UNDEFINED);
                if let Some((_, args)) = self.values[value].join.as_mut().filter(|it| it.0 == site)
                {
                    *args = program.sites[site].predecessors.iter().map(arg).collect();
                }
            }
        }
    }

    fn merge_joins(&mut self) {
        let all = self.values.iter().enumerate();
        let mut leaders: Vec<_> =
            all.clone().map(|(id, it)| it.join.is_none().then_some(id)).collect();
        let (mut has_changed, mut changes) = (true, vec![0; leaders.len()]);
        while std::mem::take(&mut has_changed) {
            let mut known = FxHashMap::default();
            for (id, (site, args)) in
                all.clone().filter_map(|(id, it)| Some((id, it.join.as_ref()?)))
            {
                let args: SmallVec<_, 2> = args.iter().map(|&arg| leaders[arg]).collect();
                let first = args.iter().flatten().next().copied();
                let is_trivial = args.iter().flatten().all(|&arg| Some(arg) == first);
                let leader = match is_trivial {
                    _ if changes[id] > MOST_CHANGES => Some(id),
                    true => first,
                    false => Some(*known.entry((site, args)).or_insert(id)),
                };
                changes[id] += usize::from(leaders[id] != leader);
                has_changed |= std::mem::replace(&mut leaders[id], leader) != leader;
            }
        }
        let rename = |value: &mut ValueId| *value = leaders[*value].unwrap_or(UNDEFINED);
        for (id, leader) in leaders.iter().map(|it| it.unwrap_or(UNDEFINED)).enumerate() {
            self.values[leader].width = self.values[leader].width.max(self.values[id].width);
            self.values[id].join.take_if(|_| leader != id);
            self.values[id].join.iter_mut().flat_map(|(_, args)| args).for_each(rename);
        }
        for Stretch { entry, items, exit } in self.stretches.values_mut() {
            let named = items.iter_mut().flat_map(|it| it.reads.iter_mut().chain(&mut it.writes));
            entry.values_mut().chain(exit.values_mut()).chain(named).for_each(rename);
        }
    }

    /// What the places hold just before the instruction at `position` of `site`.
    fn contents(&self, site: usize, position: usize) -> Contents {
        let Stretch { entry, items, .. } = &self.stretches[&site];
        let mut contents = entry.clone();
        items[..position].iter().for_each(|item| item.update(&mut contents));
        contents
    }

    /// The value that becomes `value` on the way into `site` from its predecessor number `way`.
    pub fn arriving(&self, value: ValueId, site: usize, way: usize) -> ValueId {
        let join = self.values[value].join.as_ref().filter(|join| join.0 == site);
        join.map_or(value, |(_, args)| args[way])
    }
}

impl Item<'_> {
    fn update(&self, contents: &mut Contents) {
        for piece in self.instruction.op.clobbers.iter().filter(|piece| piece.offset == 0) {
            contents.remove(&piece.cell.index());
        }
        for (position, access) in self.instruction.defs() {
            contents.extend(access.place().map(|place| (place, self.writes[position])));
        }
    }
}

impl<'p> Numberer<'_, 'p> {
    fn add(&mut self, value: Value<'p>) -> ValueId {
        self.values.push(value);
        self.values.len() - 1
    }

    fn entry(
        &mut self,
        site: usize,
        earlier: &BTreeMap<usize, Stretch>,
        whole: Option<&Numbering<'p>>,
    ) -> Contents {
        let (program, window) = (self.program, self.window);
        let (start, is_inner) = (window.stretches[&site].start, window.is_inner(program, site));
        let mut needs =
            if start == 0 { program.needs(site).clone() } else { program.needs_at(site, start) };
        needs.retain(|place, _| window.places.contains(place));
        let known = whole.filter(|_| !is_inner).map(|whole| (whole, whole.contents(site, start)));
        let mut equal = FxHashMap::default();
        let mut contents = Contents::new();
        for (place, width) in needs {
            let same =
                known.as_ref().and_then(|(whole, known)| Some((*whole, *known.get(&place)?)));
            let value = match (&program.sites[site].predecessors[..], same) {
                ([from], _) if is_inner => {
                    earlier[from].exit.get(&place).copied().unwrap_or(UNDEFINED)
                }
                _ if is_inner => {
                    self.add(Value { width, recipe: None, join: Some((site, Vec::new())) })
                }
                ([], _) if start == 0 && program.storage.is_slot(place) => UNDEFINED,
                // A place has only as many bits of its value as are needed of it.
                (_, Some((whole, same))) if same != UNDEFINED => {
                    let value = Value { width, recipe: whole.values[same].recipe, join: None };
                    *equal.entry((same, width)).or_insert_with(|| self.add(value))
                }
                _ => self.add(Value { width, ..Value::default() }),
            };
            contents.insert(place, value);
        }
        contents
    }

    fn stretch(&mut self, site: usize, entry: Contents) -> Stretch<'p> {
        let (mut exit, mut items) = (entry.clone(), Vec::new());
        for position in self.window.stretches[&site].clone() {
            let item = self.item(&self.program.sites[site].instructions[position], &exit);
            item.update(&mut exit);
            items.push(item);
        }
        Stretch { entry, items, exit }
    }

    fn item(&mut self, instruction: &'p Instruction, contents: &Contents) -> Item<'p> {
        let places: SmallVec<_, 3> = (instruction.accesses.iter())
            .map(|access| access.place().filter(|place| self.window.places.contains(place)))
            .collect();
        let read = |(at, place): (usize, &Option<Place>)| {
            let access = &instruction.accesses[at];
            let is_read = if instruction.is_def(at) { access.merges } else { access.need > 0 };
            place
                .filter(|_| is_read)
                .and_then(|place| contents.get(&place))
                .copied()
                .unwrap_or(UNDEFINED)
        };
        let reads: SmallVec<_, 3> = places.iter().enumerate().map(read).collect();
        let mut writes: SmallVec<_, 3> = places.iter().map(|_| UNDEFINED).collect();
        let bank =
            |place: Place| self.program.storage.target.cells.get(place).map(|cell| cell.bank);
        let is_copy = instruction.is_copy()
            && matches!(places[..], [Some(to), Some(from)]
                if bank(to).zip(bank(from)).is_none_or(|(to, from)| to == from));
        let constant = self.program.constant_def(self.setting, instruction);
        let constant = constant.filter(|&def| places[def].is_some());
        for (def, access) in
            instruction.defs().filter(|(at, it)| places[*at].is_some() && it.need > 0)
        {
            writes[def] = match constant {
                _ if is_copy => reads[1],
                Some(_) => self.constant((instruction, def), access.need),
                None => self.add(Value { width: access.need, ..Value::default() }),
            };
        }
        Item { instruction, is_dropped: is_copy || constant.is_some(), reads, writes }
    }

    fn constant(&mut self, recipe @ (instruction, def): Recipe<'p>, width: u32) -> ValueId {
        let operands = instruction.step.operands.iter().enumerate();
        let inputs =
            operands.filter(|(at, _)| *at != def).map(|(_, placed)| placed.location).collect();
        let forgotten =
            if instruction.kind == Kind::Forget { instruction.op.operands[def].width } else { 0 };
        let next = self.values.len();
        let id =
            *self.constants.entry((instruction.step.action, forgotten, inputs)).or_insert(next);
        if id == next {
            self.add(Value { recipe: Some(recipe), ..Value::default() });
        }
        self.values[id].width = self.values[id].width.max(width);
        id
    }
}
