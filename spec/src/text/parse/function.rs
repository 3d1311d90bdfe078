//! The body of a source function.

use super::{BRACES, OP_KINDS, PARENTHESES, Parser, RESTS};
use crate::text::error::{Fault, Result};
use crate::text::name::Name;
use crate::text::tree::{Block, Constraint, Edge, Function, Inst, Operand, Var};
use crate::{FrequencySource, Role, limits};

const ROLES: [(&str, Role); 3] =
    [("def", Role::Def), ("early", Role::EarlyDef), ("late", Role::LateUse)];

/// Stands for the first use until the operands are all read.
const TIED_TO_FIRST_USE: u16 = u16::MAX;

impl<'a> Parser<'a> {
    pub(super) fn function(&mut self) -> Result<Function<'a>> {
        let mut function = Function { name: self.name("the function's name")?, ..<_>::default() };
        let mut count = 0;
        self.body(|this| {
            if this.at_label() {
                function.blocks.push(this.block(&mut function.vars)?);
            }
            let Some(block) = function.blocks.last_mut() else {
                return this.header_line(&mut function);
            };
            this.count(&mut count, "instructions", limits::INSTRUCTIONS)?;
            this.block_line(block, &mut function.vars)
        })?;
        Ok(function)
    }

    fn header_line(&mut self, function: &mut Function<'a>) -> Result<()> {
        if self.keyword("file") {
            function.file = self.name("a file name")?;
        } else if self.keyword("frequencies") {
            function.frequencies = Some(self.frequency_source()?);
        } else if self.keyword("set") {
            function.sets.push(self.set()?);
        } else if self.keyword("var") {
            let mut names = Vec::new();
            while self.range('%', &mut names)? {
                if let Some(var) = self.class_of()? {
                    function.vars.extend(names.drain(..).map(|name| Var { name, ..var.clone() }));
                }
            }
            if !names.is_empty() {
                return Err(self.expected("`:` and a class"));
            }
        } else if self.keyword("op") {
            function.ops.push(self.inst(&mut function.vars)?);
        } else if self.keyword("extra-op") {
            function.extra_ops.push(self.inst(&mut function.vars)?);
        } else {
            return Err(self.expected("a block label such as `entry:`"));
        }
        Ok(())
    }

    fn frequency_source(&mut self) -> Result<FrequencySource> {
        if self.keyword("profile") {
            return Ok(FrequencySource::Profile { entry_count: self.number("an entry count")? });
        }
        let sources =
            [("estimated", FrequencySource::Estimated), ("compiler", FrequencySource::Compiler)];
        self.one_of(&sources).ok_or_else(|| self.expected("`estimated`, `compiler` or `profile`"))
    }

    /// `:class` or `:class:unspillable`, if it is next.
    fn class_of(&mut self) -> Result<Option<Var<'a>>> {
        let Some(class) = self.eat(":").then(|| self.name("a class")).transpose()? else {
            return Ok(None);
        };
        let unspillable = self.eat(":");
        if unspillable && !self.keyword("unspillable") {
            return Err(self.expected("`unspillable`"));
        }
        Ok(Some(Var { name: Name::default(), class, unspillable }))
    }

    /// A variable, if one is next. With a class it is also a declaration.
    fn var(&mut self, vars: &mut Vec<Var<'a>>) -> Result<Option<Name<'a>>> {
        let Some(name) = self.after('%')? else { return Ok(None) };
        vars.extend(self.class_of()?.map(|var| Var { name: name.clone(), ..var }));
        Ok(Some(name))
    }

    fn var_list(&mut self, vars: &mut Vec<Var<'a>>) -> Result<Vec<Name<'a>>> {
        let mut names = Vec::new();
        self.group(PARENTHESES, |this| {
            names.push(this.var(vars)?.ok_or_else(|| this.expected("a variable or `)`"))?);
            Ok(())
        })?;
        Ok(names)
    }

    fn block(&mut self, vars: &mut Vec<Var<'a>>) -> Result<Block<'a>> {
        let mut block = Block { name: self.name("a label")?, ..Block::default() };
        block.params = self.var_list(vars)?;
        self.expect(":")?;
        self.group(BRACES, |this| {
            if !this.keyword("frequency") {
                return Err(this.expected("`frequency` or `}`"));
            }
            block.frequency = Some(this.number("a frequency")?);
            Ok(())
        })?;
        Ok(block)
    }

    fn block_line(&mut self, block: &mut Block<'a>, vars: &mut Vec<Var<'a>>) -> Result<()> {
        if !self.at_end_of_operands() {
            if !block.edges.is_empty() {
                return Err(self.expected("a label, since the edges before this end the block"));
            }
            block.insts.push(self.inst(vars)?);
        }
        if self.eat("->") {
            block.edges.push(self.edge(vars)?);
            while self.at_name() {
                block.edges.push(self.edge(vars)?);
            }
        }
        Ok(())
    }

    fn edge(&mut self, vars: &mut Vec<Var<'a>>) -> Result<Edge<'a>> {
        let mut edge = Edge { to: self.name("a block")?, ..Edge::default() };
        edge.args = self.var_list(vars)?;
        self.group(BRACES, |this| {
            if this.keyword("frequency") {
                edge.frequency = Some(this.number("a frequency")?);
            } else if this.keyword("unsplittable") {
                edge.unsplittable = true;
            } else if this.keyword("clobbers") {
                edge.clobbers.get_or_insert_default().extend(this.storage()?);
            } else if this.keyword("defs") {
                edge.defs.get_or_insert_default().extend(this.registers()?);
            } else {
                return Err(this.expected("`frequency`, `unsplittable`, `clobbers`, `defs` or `}`"));
            }
            Ok(())
        })?;
        Ok(edge)
    }

    pub(super) fn inst(&mut self, vars: &mut Vec<Var<'a>>) -> Result<Inst<'a>> {
        let mut inst = Inst::default();
        while let Some(operand) = self.operand(vars, Some(Role::Def))? {
            inst.operands.push(operand);
        }
        if !inst.operands.is_empty() {
            self.expect("=")?;
        }
        inst.opcode = self.name("an opcode")?;
        let mut immediates = None;
        while !self.at_end_of_operands() {
            match self.operand(vars, None)? {
                Some(operand) => inst.operands.push(operand),
                None => self.immediate(&mut immediates)?,
            }
        }
        inst.immediates = immediates.unwrap_or_default();
        inst.operands.shrink_to_fit();
        let is_def = |operand: &&Operand| operand.role.is_some_and(Role::is_def);
        let first_use = inst.operands.iter().take_while(is_def).count() as u16;
        for operand in &mut inst.operands {
            if operand.tied == Some(TIED_TO_FIRST_USE) {
                operand.tied = Some(first_use);
            }
        }
        self.group(BRACES, |this| this.inst_attribute(&mut inst))?;
        Ok(inst)
    }

    fn inst_attribute(&mut self, inst: &mut Inst<'a>) -> Result<()> {
        if self.keyword("line") {
            inst.line = self.number("a line number")?;
        } else if self.keyword("file") {
            inst.file = self.name("a file name")?;
        } else if self.keyword("clobbers") {
            inst.clobbers.extend(self.storage()?);
        } else if self.keyword("cheap") {
            inst.cheap = true;
        } else if self.keyword("commutes") {
            let position = "an operand's position";
            inst.commutes = Some((self.number(position)?, self.number(position)?));
        } else if self.keyword("memory-limit") {
            inst.memory_limit = Some(self.number("a number of operands")?);
        } else {
            let known = "a kind such as `pure`, `clobbers`, `cheap`, `commutes`, `memory-limit`, \
                         `line`, `file` or `}`";
            inst.kind = Some(self.one_of(&OP_KINDS).ok_or_else(|| self.expected(known))?);
        }
        Ok(())
    }

    fn operand(
        &mut self,
        vars: &mut Vec<Var<'a>>,
        role: Option<Role>,
    ) -> Result<Option<Operand<'a>>> {
        let start = self.rest;
        let mut operand = Operand { role, ..Operand::default() };
        match self.peek() {
            Some(b'%') => {
                operand.var = self.var(vars)?;
                if let Some((low, high)) = self.bits()? {
                    (operand.offset, operand.width) = (low, Some(high - low));
                }
            }
            Some(b'$') => operand.register = self.after('$')?,
            Some(b'_') if self.keyword("_") => {}
            _ => return Ok(None),
        }
        self.group(PARENTHESES, |this| this.operand_attribute(&mut operand))?;
        if role.is_some() && operand.role == Some(Role::LateUse) {
            return Err(Fault::at(start, "only a use can be late, and this is before the `=`"));
        }
        Ok(Some(operand))
    }

    fn operand_attribute(&mut self, operand: &mut Operand<'a>) -> Result<()> {
        if let Some(role) = self.one_of(&ROLES) {
            if (operand.role, role) != (Some(Role::EarlyDef), Role::Def) {
                operand.role = Some(role);
            }
        } else if let Some(rest) = self.one_of(&RESTS) {
            operand.rest = rest;
        } else if self.keyword("tied") {
            let position = self.at_number().then(|| self.number("an operand's position"));
            operand.tied = Some(position.transpose()?.unwrap_or(TIED_TO_FIRST_USE));
        } else if self.keyword("fresh") {
            operand.fresh = true;
        } else if self.keyword("bits") {
            operand.width = Some(self.number("a width in bits")?);
        } else if self.keyword("align") {
            operand.align = Some(self.number("an alignment in bytes")?);
        } else {
            operand.constraint = Some(self.constraint(operand.constraint.take())?);
        }
        Ok(())
    }

    fn constraint(&mut self, before: Option<Constraint<'a>>) -> Result<Constraint<'a>> {
        Ok(match before {
            None if self.keyword("or-mem") => Constraint::ClassOrMemory(None),
            None if self.keyword("mem") => Constraint::Memory,
            None if self.keyword("any") => Constraint::Any,
            None => match self.after('$')? {
                Some(register) => Constraint::Fixed(register),
                None => Constraint::Class(self.name("a constraint, an attribute or `)`")?),
            },
            Some(Constraint::Class(class)) if self.keyword("or-mem") => {
                Constraint::ClassOrMemory(Some(class))
            }
            Some(_) => return Err(self.expected("an attribute or `)` after the constraint")),
        })
    }
}
