//! Mutations of where operands are, and of what is claimed about them.

use super::{Mutator, Site};
use regcert_spec::{Action, CellKind, Constraint, Endpoint, Flags, Location, MoveId, RegId};

impl Mutator<'_> {
    fn place(&mut self, site: Site, position: usize, location: Location) -> Option<()> {
        self.step_mut(site).operands[position].location = location;
        Some(())
    }

    fn in_register(&mut self) -> Option<(Site, usize, RegId)> {
        let (site, at) = self.some_operand(|this, site, at| this.register(site, at).is_some())?;
        Some((site, at, self.register(site, at)?))
    }

    /// Whether the operand's constraint leaves the choice of `register` to an allocator.
    fn accepts(&self, site: Site, position: usize, register: RegId) -> bool {
        let class = match (self.step(site).action, self.form(site)) {
            (Action::Move(rule), _) => {
                match [self.target.moves[rule].to, self.target.moves[rule].from][position] {
                    Endpoint::Class(class) => class,
                    Endpoint::Memory => return false,
                }
            }
            (_, Some(op)) => match op.operands[position].constraint {
                Constraint::Class(class) | Constraint::ClassOrMemory(class) => class,
                Constraint::Any => return true,
                Constraint::Fixed(_) | Constraint::Memory => return false,
            },
            (_, None) => return true,
        };
        self.target.in_class(class, register)
    }

    fn alternative(&mut self, site: Site, position: usize, old: RegId) -> Option<Location> {
        let new = self.some_register(|this, new| new != old && this.accepts(site, position, new));
        new.map(Location::Reg)
    }

    pub(super) fn other_register(&mut self) -> Option<()> {
        let (site, position, old) = self.in_register()?;
        let new = self.alternative(site, position, old)?;
        self.place(site, position, new)
    }

    pub(super) fn rename_value(&mut self) -> Option<()> {
        let (site, position) = self.some_operand(|this, site, at| {
            this.is_def(site, at) && this.register(site, at).is_some()
        })?;
        let old = self.location(site, position);
        let new = self.alternative(site, position, self.register(site, position)?)?;
        self.place(site, position, new);
        for later in (site.1 + 1..self.code.blocks[site.0].steps.len()).map(|at| (site.0, at)) {
            let mentions =
                (0..self.step(later).operands.len()).filter(|&at| self.location(later, at) == old);
            let is_tied =
                |at: usize| self.form(later).is_some_and(|op| op.operands[at].tied.is_some());
            let (ends, renamed): (Vec<usize>, Vec<usize>) =
                mentions.partition(|&at| self.is_def(later, at) && !is_tied(at));
            renamed.into_iter().try_for_each(|at| self.place(later, at, new));
            if !ends.is_empty() {
                break;
            }
        }
        Some(())
    }

    fn replace_register(&mut self, wanted: impl Fn(&Self, RegId, RegId) -> bool) -> Option<()> {
        let (site, position, old) = self.in_register()?;
        let new = self.some_register(|this, new| new != old && wanted(this, old, new))?;
        self.place(site, position, Location::Reg(new))
    }

    pub(super) fn alias_register(&mut self) -> Option<()> {
        self.replace_register(Self::share_a_cell)
    }

    pub(super) fn other_bank(&mut self) -> Option<()> {
        self.replace_register(|this, old, new| this.target.bank(old) != this.target.bank(new))
    }

    pub(super) fn special_register(&mut self) -> Option<()> {
        self.replace_register(|this, _, new| {
            this.target.cells[this.target.registers[new].pieces[0].cell].kind != CellKind::General
        })
    }

    pub(super) fn share_operand(&mut self) -> Option<()> {
        let (site, def) = self.some_operand(|this, site, at| {
            this.is_def(site, at) && !this.is_move(site) && this.step(site).operands.len() > 1
        })?;
        let other = self.dice.between(0..=self.step(site).operands.len() - 1);
        let (to, from) = if self.dice.chance(50) { (def, other) } else { (other, def) };
        self.place(site, to, self.location(site, from))
    }

    pub(super) fn untie(&mut self) -> Option<()> {
        let (site, def) = self.some_operand(|this, site, at| {
            this.form(site).is_some_and(|op| op.operands[at].tied.is_some())
        })?;
        let new = self.alternative(site, def, self.register(site, def)?)?;
        self.place(site, def, new)
    }

    pub(super) fn missing_location(&mut self) -> Option<()> {
        let (site, position) = self.some_operand(|_, _, _| true)?;
        self.place(site, position, Location::Missing)
    }

    pub(super) fn fold_operand(&mut self) -> Option<()> {
        let folds = self.some_operand(|this, site, at| {
            let constraint = this.form(site).map(|op| op.operands[at].constraint);
            matches!(constraint, Some(Constraint::ClassOrMemory(_) | Constraint::Any))
        });
        let (site, position, _) = self.in_register()?;
        let (site, position) = folds.filter(|_| self.dice.chance(70)).unwrap_or((site, position));
        let slot = self.some_slot()?;
        self.place(site, position, Location::Slot(slot))
    }

    pub(super) fn other_slot(&mut self) -> Option<()> {
        let (site, position) = self.some_operand(|this, site, at| this.slot(site, at).is_some())?;
        let slot = self.some_slot()?;
        self.place(site, position, Location::Slot(slot))
    }

    /// Moves every access to `old`, and makes room in the frame for that.
    fn relocate_slot(&mut self, old: u32, new: u32) -> Option<()> {
        let steps = self.code.blocks.iter_mut().flat_map(|block| &mut block.steps);
        let operands = steps.flat_map(|step| &mut step.operands);
        operands
            .filter(|operand| operand.location == Location::Slot(old))
            .for_each(|operand| operand.location = Location::Slot(new));
        self.code.frame_size += new.saturating_sub(old);
        Some(())
    }

    pub(super) fn share_slot(&mut self) -> Option<()> {
        let (old, new) = (self.some_slot()?, self.some_slot()?);
        self.relocate_slot(old, new)
    }

    pub(super) fn shift_slot(&mut self) -> Option<()> {
        let (old, shift) = (self.some_slot()?, self.dice.pick(&[-16, -8, -4, -1, 1, 4, 8, 16])?);
        self.relocate_slot(old, old.checked_add_signed(shift)?)
    }

    pub(super) fn shrink_frame(&mut self) -> Option<()> {
        let last = self.operands().filter_map(|(site, at)| self.slot(site, at)).max()?;
        self.code.frame_size = last + self.dice.pick(&[0, 1, 4, 7])?;
        Some(())
    }

    fn claim(&mut self, uses_only: bool, set: impl Fn(&mut Flags, bool)) -> Option<()> {
        let (site, position) = self.some_operand(|this, site, at| {
            this.register(site, at).is_some() && !(uses_only && this.is_def(site, at))
        })?;
        let is_def = self.is_def(site, position);
        set(&mut self.step_mut(site).operands[position].flags, is_def);
        Some(())
    }

    pub(super) fn false_undef(&mut self) -> Option<()> {
        self.claim(true, |flags, _| flags.undef = true)
    }

    pub(super) fn false_end(&mut self) -> Option<()> {
        self.claim(false, |flags, is_def| {
            *if is_def { &mut flags.dead } else { &mut flags.killed } = true
        })
    }

    pub(super) fn false_renamable(&mut self) -> Option<()> {
        self.claim(false, |flags, _| flags.renamable = true)
    }

    pub(super) fn missing_live_in(&mut self) -> Option<()> {
        let (site, _, used) = self.in_register()?;
        let everything = || (0..self.target.registers.len()).map(RegId::new).collect();
        let mut live_ins: Vec<RegId> =
            self.code.blocks[site.0].live_ins.clone().unwrap_or_else(everything);
        let lost = self.dice.pick(&live_ins).filter(|_| self.dice.chance(50)).unwrap_or(used);
        // Keeping the narrower aliases loses only the upper bits.
        let width = |register: RegId| self.target.registers[register].width();
        let least = if self.dice.chance(30) { width(lost) } else { 0 };
        live_ins.retain(|&register| !self.share_a_cell(register, lost) || width(register) < least);
        self.code.blocks[site.0].live_ins = Some(live_ins);
        Some(())
    }

    /// A location at `end` of a move that overlaps `old`.
    fn recast(&self, end: Endpoint, old: Location) -> Option<Location> {
        match (end, old) {
            (Endpoint::Memory, Location::Slot(_)) => Some(old),
            (Endpoint::Class(class), Location::Reg(old)) => {
                let mut members = self.target.classes[class].members.iter();
                members.find(|&&member| self.share_a_cell(member, old)).map(|&r| Location::Reg(r))
            }
            _ => None,
        }
    }

    pub(super) fn other_move_rule(&mut self) -> Option<()> {
        let site = self.some_site(Self::is_move)?;
        let recast = |rule: MoveId| {
            let to = self.recast(self.target.moves[rule].to, self.location(site, 0))?;
            Some((rule, to, self.recast(self.target.moves[rule].from, self.location(site, 1))?))
        };
        let rules = (0..self.target.moves.len()).map(MoveId::new);
        let others = rules.filter(|&rule| self.step(site).action != Action::Move(rule));
        let choices: Vec<_> = others.filter_map(recast).collect();
        let (rule, to, from) = self.dice.pick(&choices)?;
        self.step_mut(site).action = Action::Move(rule);
        self.place(site, 0, to);
        self.place(site, 1, from)
    }
}
