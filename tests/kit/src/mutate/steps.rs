//! Mutations of which instructions run, and where.

use super::{Mutator, Site};
use regcert_spec::{
    Action, Binding, BlockId, Endpoint, ListedStep, Location, OpId, OpKind, Variant, VariantId,
};

impl Mutator<'_> {
    fn remove(&mut self, (block, position): Site) -> ListedStep {
        self.code.blocks[block].steps.remove(position)
    }

    fn insert(&mut self, (block, position): Site, step: ListedStep) -> Option<()> {
        self.code.blocks[block].steps.insert(position, step);
        Some(())
    }

    fn insert_anywhere(&mut self, step: ListedStep) -> Option<()> {
        let site = self.some_site(|_, _| true)?;
        self.insert(site, step)
    }

    fn is_pure(&self, site: Site) -> bool {
        self.form(site).is_some_and(|op| op.kind == OpKind::Pure)
    }

    pub(super) fn drop_step(&mut self) -> Option<()> {
        self.some_site(|this, site| !this.is_effect(site)).map(|site| drop(self.remove(site)))
    }

    pub(super) fn swap_moves(&mut self) -> Option<()> {
        let (block, second) = self.some_site(|this, (block, position)| {
            position > 0 && this.is_move((block, position)) && this.is_move((block, position - 1))
        })?;
        self.code.blocks[block].steps.swap(second - 1, second);
        Some(())
    }

    pub(super) fn slide_step(&mut self) -> Option<()> {
        let (block, position) = self.some_site(|this, site| !this.is_effect(site))?;
        let step = self.remove((block, position));
        let last = self.code.blocks[block].steps.len().saturating_sub(1);
        let to = self.dice.between(position.saturating_sub(5)..=position + 5).min(last);
        self.insert((block, to), step)
    }

    /// A move by a rule that the allocation uses, between any locations that the rule allows.
    fn some_move(&mut self) -> Option<ListedStep> {
        let model = self.some_site(Self::is_move)?;
        let action @ Action::Move(rule) = self.step(model).action else { return None };
        let rule = &self.target.moves[rule];
        let [to, from] = [rule.to, rule.from].map(|end| match end {
            Endpoint::Class(class) => {
                self.dice.pick(&self.target.classes[class].order).map(Location::Reg)
            }
            Endpoint::Memory if self.dice.chance(20) => {
                let unwritten = self.code.frame_size.next_multiple_of(rule.align.into());
                self.code.frame_size = unwritten + u32::from(rule.width).div_ceil(8);
                Some(Location::Slot(unwritten))
            }
            Endpoint::Memory => self.some_slot().map(Location::Slot),
        });
        Some(ListedStep::new(action, [to?, from?]))
    }

    pub(super) fn stray_move(&mut self) -> Option<()> {
        self.some_move().and_then(|step| self.insert_anywhere(step))
    }

    pub(super) fn stray_recomputation(&mut self) -> Option<()> {
        let site = self.some_site(Self::is_pure)?;
        let step = self.step(site).clone();
        let nearby = self.dice.between(site.1..=self.code.blocks[site.0].steps.len() - 1);
        if self.dice.chance(50) {
            self.insert((site.0, nearby), step)
        } else {
            self.insert_anywhere(step)
        }
    }

    pub(super) fn recompute_reload(&mut self) -> Option<()> {
        let (pure, def) =
            self.some_operand(|this, site, at| this.is_pure(site) && this.is_def(site, at))?;
        let width =
            |this: &Self, site, at| Some(this.target.registers[this.register(site, at)?].width());
        let reload = self.some_site(|this, site| {
            this.is_move(site)
                && this.slot(site, 1).is_some()
                && width(this, site, 0) == width(this, pure, def)
        })?;
        let mut step = self.step(pure).clone();
        step.operands[def].location = self.location(reload, 0);
        *self.step_mut(reload) = step;
        Some(())
    }

    pub(super) fn stray_forget(&mut self) -> Option<()> {
        let (site, at) = self.some_operand(|this, site, at| this.register(site, at).is_some())?;
        self.insert_anywhere(ListedStep::new(Action::Forget, [self.location(site, at)]))
    }

    /// Empties an edge block, and returns it and its code.
    fn take_edge_code(&mut self) -> Option<(usize, Vec<ListedStep>)> {
        let (block, _) = self.some_site(|this, (block, _)| block >= this.function.blocks.len())?;
        Some((block, std::mem::take(&mut self.code.blocks[block].steps)))
    }

    pub(super) fn hoist_edge_code(&mut self) -> Option<()> {
        let (on, steps) = self.take_edge_code()?;
        let from =
            self.code.blocks.iter_mut().find(|from| from.successors.contains(&BlockId::new(on)))?;
        let terminator = from.steps.len() - 1;
        from.steps.splice(terminator..terminator, steps);
        Some(())
    }

    pub(super) fn sink_edge_code(&mut self) -> Option<()> {
        let (on, steps) = self.take_edge_code()?;
        let to = self.code.blocks[on].successors[0].index();
        self.code.blocks[to].steps.splice(0..0, steps);
        self.code.blocks[to].live_ins = None;
        Some(())
    }

    pub(super) fn drop_edge_code(&mut self) -> Option<()> {
        self.take_edge_code().map(drop)
    }

    pub(super) fn move_after_terminator(&mut self) -> Option<()> {
        let site =
            self.some_site(|this, site| this.is_move(site) && site.0 < this.function.blocks.len())?;
        let step = self.remove(site);
        self.code.blocks[site.0].steps.push(step);
        Some(())
    }

    pub(super) fn drop_effect(&mut self) -> Option<()> {
        self.some_site(Self::is_effect).map(|site| drop(self.remove(site)))
    }

    pub(super) fn repeat_effect(&mut self) -> Option<()> {
        let site = self.some_site(Self::is_effect)?;
        self.insert(site, self.step(site).clone())
    }

    pub(super) fn reorder_effects(&mut self) -> Option<()> {
        let (block, second) = self.some_site(Self::is_effect)?;
        let first = (0..second).rev().find(|&position| self.is_effect((block, position)))?;
        self.code.blocks[block].steps.swap(first, second);
        Some(())
    }

    pub(super) fn other_op(&mut self) -> Option<()> {
        let site = self.some_site(|this, site| this.form(site).is_some())?;
        let own = self.form(site)?;
        let ops = self.function.ops.iter().enumerate();
        let alike = ops.filter(|(_, op)| op.kind == own.kind && op.operands == own.operands);
        let others: Vec<Action> = alike
            .map(|(index, _)| Action::Op(OpId::new(index)))
            .filter(|&action| action != self.step(site).action)
            .collect();
        self.step_mut(site).action = self.dice.pick(&others)?;
        Some(())
    }

    /// An instruction, and two of its uses that are equally wide.
    fn some_use_pair(&mut self) -> Option<(Site, usize, usize)> {
        let partner = |this: &Self, site: Site, first: usize| {
            let specs = &this.form(site)?.operands;
            let alike =
                |at: usize| !specs[at].role.is_def() && specs[at].width == specs[first].width;
            (first + 1..specs.len()).find(|&second| alike(first) && alike(second))
        };
        let (site, first) =
            self.some_operand(|this, site, at| partner(this, site, at).is_some())?;
        Some((site, first, partner(self, site, first)?))
    }

    pub(super) fn swap_uses(&mut self) -> Option<()> {
        let (site, first, second) = self.some_use_pair()?;
        self.step_mut(site).operands.swap(first, second);
        Some(())
    }

    pub(super) fn invent_equation(&mut self) -> Option<()> {
        let (site, first, second) = self.some_use_pair()?;
        let Action::Op(base) = self.step(site).action else { return None };
        let op = self.form(site)?.clone();
        let mut bindings: Vec<_> = (0..op.operands.len() as u16).map(Binding::Operand).collect();
        bindings.swap(first, second);
        self.step_mut(site).operands.swap(first, second);
        self.step_mut(site).action = Action::Variant(VariantId::new(self.code.variants.len()));
        self.code.variants.push(Variant { op, base, bindings });
        Some(())
    }

    pub(super) fn alter_variant(&mut self) -> Option<()> {
        let index = self.dice.between(0..=self.code.variants.len().checked_sub(1)?);
        let Variant { op, bindings, .. } = &mut self.code.variants[index];
        let last = bindings.len().checked_sub(1)?;
        match self.dice.between(0..=3) {
            0 => op.clobbers.clear(),
            1 => op.operands.iter_mut().for_each(|spec| spec.tied = None),
            2 => op
                .operands
                .iter_mut()
                .filter(|spec| spec.width > 8)
                .for_each(|spec| spec.width /= 2),
            _ => bindings.swap(self.dice.between(0..=last), self.dice.between(0..=last)),
        }
        Some(())
    }

    pub(super) fn other_successor(&mut self) -> Option<()> {
        let (block, _) =
            self.some_site(|this, site| !this.code.blocks[site.0].successors.is_empty())?;
        let to = BlockId::new(self.dice.between(0..=self.code.blocks.len() - 1));
        let successors = &mut self.code.blocks[block].successors;
        if successors.len() > 1 && self.dice.chance(50) {
            successors.rotate_left(1);
        } else {
            successors[0] = to;
        }
        Some(())
    }
}
