//! Expressions that are defined for all values of the variables.

use super::Generator;
use crate::ast::{Condition, Expression, ExpressionKind as Kind, Operator, Type};

impl Expression {
    pub(super) fn new_constant(result_type: Type, value: u64) -> Self {
        Self { result_type, kind: Kind::Constant(value) }
    }

    pub(super) fn new_call(result_type: Type, name: &str, arguments: Vec<Self>) -> Self {
        Self { result_type, kind: Kind::Call(name.to_owned(), arguments) }
    }
}

pub(super) fn combine(operator: Operator, first: Expression, second: Expression) -> Expression {
    let result_type = first.result_type;
    Expression { result_type, kind: Kind::Binary(operator, Box::new([first, second])) }
}

/// `value` as a `result_type`, by steps none of which can overflow.
pub(super) fn convert(value: Expression, result_type: Type) -> Expression {
    let cast = |value: Expression, result_type| match value.result_type == result_type {
        true => value,
        false => Expression { result_type, kind: Kind::Cast(Box::new(value)) },
    };
    match (value.result_type.get_lane_type(), result_type.get_lane_type()) {
        _ if value.result_type == result_type => value,
        (Some(lane_type), _) => {
            let kind = Kind::Lane(Box::new(value), result_type as u32 % 4);
            convert(Expression { result_type: lane_type, kind }, result_type)
        }
        (None, Some(lane_type)) => {
            Expression { result_type, kind: Kind::Splat(Box::new(convert(value, lane_type))) }
        }
        (None, None) => match (value.result_type.is_float(), result_type.is_float()) {
            (false, true) => cast(cast(value, Type::U16), result_type),
            (true, false) => cast(cast(value, Type::U32), result_type),
            _ => cast(value, result_type),
        },
    }
}

impl Generator<'_> {
    pub(super) fn read(&self, variable: usize) -> Expression {
        Expression { result_type: self.variables[variable], kind: Kind::Variable(variable) }
    }

    pub(super) fn generate_constant(&mut self, result_type: Type) -> Expression {
        let scalar_type = result_type.get_lane_type().unwrap_or(result_type);
        let max_bit_count = scalar_type.get_bit_count().unwrap_or(16).min(64);
        let value = self.random.u64(..) >> (64 - self.random.u32(1..=max_bit_count));
        convert(Expression::new_constant(scalar_type, value), result_type)
    }

    /// A variable, mostly one that needs no conversion between register banks.
    pub(super) fn generate_leaf(&mut self, result_type: Type) -> Expression {
        let is_scalar_integer = |it: Type| it.get_bit_count().is_some();
        let is_similar =
            |it: Type| it == result_type || is_scalar_integer(it) && is_scalar_integer(result_type);
        let candidates = [(); 6].map(|()| self.random.usize(..self.variables.len()));
        let similar = candidates.into_iter().find(|&it| is_similar(self.variables[it]));
        let variable = similar.filter(|_| self.random.u8(..10) > 0).unwrap_or(candidates[0]);
        let value = self.read(variable);
        match (value.result_type.get_bit_count(), result_type.get_bit_count()) {
            (Some(from), Some(to)) if from < to && self.random.u8(..3) == 0 => {
                Expression { result_type, kind: Kind::SignExtend(Box::new(value)) }
            }
            _ => convert(value, result_type),
        }
    }

    pub(super) fn generate_condition(&mut self) -> Condition {
        let variable_type = self.variables[self.random.usize(..self.variables.len())];
        let scalar_type = variable_type.get_lane_type().unwrap_or(variable_type);
        [(); 2].map(|()| self.generate_leaf(scalar_type))
    }

    /// At most `depth` operators deep.
    pub(super) fn generate_expression(&mut self, result_type: Type, depth: usize) -> Expression {
        if depth == 0 {
            return self.generate_leaf(result_type);
        }
        let bit_count = result_type.get_bit_count();
        let kind = match (self.random.u8(..16), bit_count) {
            (0 | 1, _) => return self.generate_leaf(result_type),
            (2, _) => {
                let condition = Box::new(self.generate_condition());
                Kind::Select(condition, Box::new([(); 2].map(|()| self.generate_leaf(result_type))))
            }
            (3, Some(_)) => {
                let kind = Kind::TableEntry(Box::new(self.generate_leaf(Type::U32)));
                return convert(Expression { result_type: Type::U32, kind }, result_type);
            }
            // On x86 the second byte confines a variable to four registers.
            (4 | 5, Some(_)) => {
                let kind = Kind::ShiftRight(Box::new(self.generate_leaf(Type::U32)), 8);
                let byte = convert(Expression { result_type: Type::U32, kind }, Type::U8);
                return convert(byte, result_type);
            }
            (6, Some(bit_count)) => {
                let value = Box::new(self.generate_expression(result_type, depth - 1));
                Kind::ShiftRight(value, self.random.u32(1..bit_count))
            }
            _ => {
                let operator = self.choose_operator(result_type);
                let first = self.generate_expression(result_type, depth - 1);
                let second = match self.random.u8(..3) {
                    0 if operator != Operator::Divide => self.generate_constant(result_type),
                    _ => self.generate_leaf(result_type),
                };
                return combine(operator, first, second);
            }
        };
        Expression { result_type, kind }
    }

    fn choose_operator(&mut self, result_type: Type) -> Operator {
        use Operator::*;
        let mut operators = match result_type.is_float() {
            true => vec![Average, ScaledProduct],
            false => vec![Add, Subtract, Multiply, Multiply, Xor, And],
        };
        let fits = |widest: Type| {
            result_type.get_bit_count().is_some_and(|it| Some(it) <= widest.get_bit_count())
        };
        operators.extend(self.target.widest_division.is_some_and(fits).then_some(Divide));
        operators.extend(fits(self.target.get_word_type()).then_some(ShiftLeft));
        operators.extend(result_type.get_lane_type().map(|_| Shuffle));
        operators[self.random.usize(..operators.len())]
    }
}
