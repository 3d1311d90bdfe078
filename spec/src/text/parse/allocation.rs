//! The body of an allocation.

use super::{BRACES, PARENTHESES, Parser};
use crate::limits;
use crate::text::error::{Fault, Result};
use crate::text::tree::{
    Action, AllocatedBlock, Allocation, Binding, OpName, Place, Step, Variant,
};

impl<'a> Parser<'a> {
    pub(super) fn allocation(&mut self) -> Result<Allocation<'a>> {
        // Empty, but a place for messages to point at.
        let mut allocation = Allocation { allocator: self.rest[..0].into(), ..<_>::default() };
        if self.at_name() {
            allocation.allocator = self.name("the allocator's name")?;
        }
        let mut count = 0;
        self.body(|this| {
            if this.at_label() {
                allocation.blocks.push(this.allocated_block()?);
            }
            let Some(block) = allocation.blocks.last_mut() else {
                return this.allocation_header_line(&mut allocation);
            };
            this.count(&mut count, "allocated instructions", limits::STEPS)?;
            this.step_line(block)
        })?;
        Ok(allocation)
    }

    fn allocation_header_line(&mut self, allocation: &mut Allocation<'a>) -> Result<()> {
        if self.keyword("seconds") {
            allocation.seconds = Some(self.number("a time in seconds")?);
        } else if self.keyword("frame") {
            allocation.frame = Some(self.number("a size in bytes")?);
        } else if self.keyword("variant") {
            let (start, next) = (self.rest, allocation.variants.len());
            if self.number::<usize>("the variant's number")? != next {
                return Err(Fault::at(start, format!("the next variant is number {next}")));
            }
            allocation.variants.push(self.variant()?);
        } else {
            return Err(self.expected("a block label such as `entry:`"));
        }
        Ok(())
    }

    /// `(base: bindings) declaration`
    fn variant(&mut self) -> Result<Variant<'a>> {
        self.expect("(")?;
        let (base, mut bindings) = (self.op_name()?, Vec::new());
        while !self.eat(")") {
            bindings.push(self.binding()?);
        }
        Ok(Variant { base, bindings, op: self.inst(&mut Vec::new())? })
    }

    fn binding(&mut self) -> Result<Binding<'a>> {
        if self.keyword("absent") {
            return Ok(Binding::Absent);
        }
        if !self.eat("(") {
            return self
                .number("an operand's position, `absent`, `(` or `)`")
                .map(Binding::Operand);
        }
        let (op, mut inputs) = (self.op_name()?, Vec::new());
        while !self.eat(")") {
            inputs.push(self.number("an operand's position or `)`")?);
        }
        Ok(Binding::Computed { op, inputs })
    }

    /// An op's text, and the colon after it.
    fn op_name(&mut self) -> Result<OpName<'a>> {
        let (opcode, mut immediates) = (self.name("an opcode")?, None);
        while self.at_name() {
            self.immediate(&mut immediates)?;
        }
        self.expect(":")?;
        Ok(OpName { opcode, immediates: immediates.unwrap_or_default() })
    }

    fn allocated_block(&mut self) -> Result<AllocatedBlock<'a>> {
        let mut block = AllocatedBlock { name: self.name("a label")?, ..<_>::default() };
        if !self.eat(":") {
            return Err(self.expected("`:`, since an allocated block has no parameters"));
        }
        self.group(BRACES, |this| {
            if !this.keyword("live-ins") {
                return Err(this.expected("`live-ins`, a register or `}`"));
            }
            block.live_ins.get_or_insert_default().extend(this.registers()?);
            Ok(())
        })?;
        Ok(block)
    }

    fn step_line(&mut self, block: &mut AllocatedBlock<'a>) -> Result<()> {
        if !self.at_end_of_operands() {
            block.steps.push(self.step()?);
        }
        if self.eat("->") {
            let successors = block.successors.get_or_insert_default();
            while self.at_name() {
                successors.push(self.name("a block")?);
            }
        }
        Ok(())
    }

    fn step(&mut self) -> Result<Step<'a>> {
        let mut step = Step { opcode: self.rest[..0].into(), ..Step::default() };
        while let Some(place) = self.place()? {
            step.operands.push(Place { def: true, ..place });
        }
        if !step.operands.is_empty() {
            self.expect("=")?;
        }
        if matches!(self.peek(), Some(b'$' | b'[' | b'?')) {
            step.action = Action::Move;
        } else if self.keyword("move") {
            step.action = Action::Move;
            step.rule = self.at_name().then(|| self.name("a rule")).transpose()?;
        } else if self.keyword("forget") {
            step.action = Action::Forget;
        } else {
            step.opcode = self.name("a location or an opcode")?;
        }
        let mut immediates = None;
        while !self.at_end_of_operands() {
            match self.place()? {
                Some(place) => step.operands.push(place),
                None if step.action == Action::Op && self.at_name() => {
                    self.immediate(&mut immediates)?;
                }
                None => return Err(self.expected("a location: `$register`, `[offset]` or `?`")),
            }
        }
        step.immediates = immediates.unwrap_or_default();
        step.operands.shrink_to_fit();
        self.group(BRACES, |this| {
            if !this.keyword("variant") {
                return Err(this.expected("`variant` or `}`; the source states everything else"));
            }
            step.variant = Some(this.number("a variant's number")?);
            Ok(())
        })?;
        Ok(step)
    }

    fn place(&mut self) -> Result<Option<Place<'a>>> {
        let mut place = Place { register: self.after('$')?, ..Place::default() };
        if place.register.is_none() {
            if self.eat("[") {
                place.slot = Some(self.number("a byte offset in the frame")?);
                self.expect("]")?;
            } else if !self.eat("?") {
                return Ok(None);
            }
        }
        self.group(PARENTHESES, |this| {
            let flags = [
                ("def", &mut place.def),
                ("undef", &mut place.undef),
                ("killed", &mut place.killed),
                ("dead", &mut place.dead),
                ("renamable", &mut place.renamable),
            ];
            let (_, flag) = (flags.into_iter().find(|(keyword, _)| this.keyword(keyword)))
                .ok_or_else(|| {
                    this.expected("`def`, `undef`, `killed`, `dead`, `renamable` or `)`")
                })?;
            *flag = true;
            Ok(())
        })?;
        Ok(Some(place))
    }
}
