//! Formulas as a graph in which equal terms are one node. Nothing here simplifies or decides.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use std::fmt;

/// A term. Its parts have smaller numbers than it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u32);

/// An unknown bit-vector. Each obligation stands alone, so names need only differ within one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A cell of the allocation at the start of the point.
    Cell(u32),
    /// A result of an effect or an edge, numbered within the point.
    Result(u32),
    /// The source cell that the obligation is about, with ones where it is undefined.
    Source,
    /// Ones where that cell is undefined.
    SourceUndefined,
    /// Ones where that cell has not been made zero.
    SourceNotZero,
    /// Bits that match only undefined ones.
    Anything,
    /// A result that the allocation has not computed.
    Uncomputed,
}

impl fmt::Display for Symbol {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cell(cell) => write!(out, "cell{cell}"),
            Self::Result(result) => write!(out, "result{result}"),
            Self::Source => out.write_str("source"),
            Self::SourceUndefined => out.write_str("undefined"),
            Self::SourceNotZero => out.write_str("notzero"),
            Self::Anything => out.write_str("anything"),
            Self::Uncomputed => out.write_str("uncomputed"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Symbol(Symbol),
    /// A number; all but the low 64 bits are zero.
    Number(u64),
    Ones,
    /// Bits of a term from this one up.
    Extract(Id, u32),
    /// The high bits, then the low bits.
    Concat(Id, Id),
    BitOr(Id, Id),
    /// One result of a pure op, as an uninterpreted function of its inputs laid end to end.
    Apply {
        op: u32,
        result: u16,
        inputs: Option<Id>,
    },
    Equal(Id, Id),
    AtMost(Id, Id),
    Not(Id),
    Either(Id, Id),
    Both(Id, Id),
}

impl Node {
    pub fn parts(self) -> impl Iterator<Item = Id> {
        let parts = match self {
            Self::Symbol(_) | Self::Number(_) | Self::Ones => [None, None],
            Self::Extract(a, _) | Self::Not(a) => [Some(a), None],
            Self::Apply { inputs, .. } => [inputs, None],
            Self::Concat(a, b)
            | Self::BitOr(a, b)
            | Self::Equal(a, b)
            | Self::AtMost(a, b)
            | Self::Either(a, b)
            | Self::Both(a, b) => [Some(a), Some(b)],
        };
        parts.into_iter().flatten()
    }
}

/// All terms, each with its width in bits, which is 0 for a truth value.
#[derive(Default)]
pub struct Terms(IndexSet<(Node, u32), FxBuildHasher>);

impl Terms {
    #[cfg(feature = "z3")]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn node(&self, id: Id) -> Node {
        self.0[id.0 as usize].0
    }

    pub fn width(&self, id: Id) -> u32 {
        self.0[id.0 as usize].1
    }

    pub fn add(&mut self, node: Node, width: impl Into<u32>) -> Id {
        Id(self.0.insert_full((node, width.into())).0 as u32)
    }

    pub fn truth(&mut self, node: Node) -> Id {
        self.add(node, 0u32)
    }

    pub fn extract(&mut self, id: Id, low: impl Into<u32>, width: impl Into<u32>) -> Id {
        let width = width.into();
        if width == self.width(id) { id } else { self.add(Node::Extract(id, low.into()), width) }
    }

    /// `high` above `low`, if there is a `low`.
    pub fn stack(&mut self, low: Option<Id>, high: Id) -> Id {
        low.map_or(high, |low| {
            self.add(Node::Concat(high, low), self.width(high) + self.width(low))
        })
    }

    /// The name under which a symbol or a function is declared; it includes the sorts.
    pub fn declared_name(&self, id: Id) -> Option<String> {
        match self.node(id) {
            Node::Symbol(symbol) => Some(format!("{symbol}_{}", self.width(id))),
            Node::Apply { op, result, inputs } => Some(format!(
                "op{op}.{result}_{}_{}",
                inputs.map_or(0, |inputs| self.width(inputs)),
                self.width(id)
            )),
            _ => None,
        }
    }

    /// `roots` and all their parts, parts first.
    pub fn closure(&self, roots: impl IntoIterator<Item = Id>) -> Vec<Id> {
        let (mut found, mut stack) = (rustc_hash::FxHashSet::default(), Vec::from_iter(roots));
        while let Some(id) = stack.pop() {
            if found.insert(id) {
                stack.extend(self.node(id).parts());
            }
        }
        let mut found = Vec::from_iter(found);
        found.sort_unstable();
        found
    }
}
