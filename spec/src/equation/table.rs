//! Reads `x86.txt`, which `spec/tools/x86_table.cpp` generates from LLVM's own tables.
//!
//! Its lines are sorted, so it is searched where it lies. Each is an opcode and then facts:
//!
//! | Fact | Meaning |
//! |---|---|
//! | `2:ADD32rm:32` | `ADD32rm` has operand 2 in 32 bits of memory. A fourth field is an alignment. |
//! | `*:ADD32mr:32` | `ADD32mr` has the tied operands 0 and 1 there. |
//! | `b2:VADDPSZrmb:32` | `VADDPSZrmb` fills operand 2 with copies of 32 bits of memory. |
//! | `1~2` | Operands 1 and 2 commute. |
//! | `1~2:OPCODE` | They do if the opcode changes. |
//! | `1~2:OPCODE:~3` | And the immediate changes as line `~3` lists it, from 0 on. |
//! | `1~2:OPCODE:2` | And the immediate 2 is added. |
//! | `load:128` | The opcode only loads so many bits. |

use super::draft::Access;

const TABLE: &str = include_str!("x86.txt");

#[derive(Clone, Copy)]
pub(super) struct Fold {
    /// `None` for the tied pair.
    pub position: Option<u16>,
    pub opcode: &'static str,
    pub access: Access,
    /// Whether the operand is copies of what is in memory.
    pub is_broadcast: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Commute {
    pub positions: (u16, u16),
    /// `None` if neither the opcode nor an immediate changes.
    pub opcode: Option<&'static str>,
    immediate: Option<&'static str>,
}

/// The facts of one opcode.
#[derive(Clone, Copy)]
pub(super) struct Facts(&'static str);

impl Facts {
    pub fn of(opcode: &str) -> Self {
        let mut rest = TABLE;
        while !rest.is_empty() {
            let start = rest[..rest.len() / 2].rfind('\n').map_or(0, |end| end + 1);
            let (line, after) = rest[start..].split_once('\n').unwrap_or((&rest[start..], ""));
            let (name, facts) = line.split_once(' ').unwrap_or((line, ""));
            match name.cmp(opcode) {
                std::cmp::Ordering::Equal => return Self(facts),
                std::cmp::Ordering::Less => rest = after,
                std::cmp::Ordering::Greater => rest = &rest[..start],
            }
        }
        Self("")
    }

    fn all(self) -> impl Iterator<Item = std::str::Split<'static, char>> {
        self.0.split_whitespace().map(|fact| fact.split(':'))
    }

    pub fn folds(self) -> impl Iterator<Item = Fold> {
        self.all().filter_map(|mut fields| {
            let kind = fields.next()?;
            let position = match kind.trim_start_matches('b') {
                "*" => None,
                number => Some(number.parse().ok()?),
            };
            let (opcode, width) = (fields.next()?, fields.next()?.parse().ok()?);
            let align = fields.next().map_or(Some(1), |align| align.parse().ok())?;
            Some(Fold {
                position,
                opcode,
                access: Access { width, align },
                is_broadcast: kind.starts_with('b'),
            })
        })
    }

    pub fn commutes(self) -> impl Iterator<Item = Commute> {
        self.all().filter_map(|mut fields| {
            let (first, second) = fields.next()?.split_once('~')?;
            let positions = (first.parse().ok()?, second.parse().ok()?);
            Some(Commute { positions, opcode: fields.next(), immediate: fields.next() })
        })
    }

    /// The bits that the opcode loads, if that is all that it does.
    pub fn load(self) -> Option<u16> {
        self.all().find_map(|mut fields| {
            fields.next().filter(|&kind| kind == "load").and(fields.next())?.parse().ok()
        })
    }
}

impl Commute {
    /// What the immediates may be once the operands are exchanged.
    pub fn immediates(&self, before: &str) -> Vec<String> {
        match self.immediate {
            None => vec![before.into()],
            Some(map) if map.starts_with('~') => {
                let byte = before.parse::<i16>().ok().filter(|value| (-128..256).contains(value));
                let after =
                    byte.and_then(|byte| Facts::of(map).0.split(' ').nth(usize::from(byte as u8)));
                // LLVM holds a byte now signed, now unsigned.
                let spellings = |byte: u8| [byte.to_string(), byte.cast_signed().to_string()];
                let mut spelled: Vec<String> = after
                    .and_then(|byte| byte.parse().ok())
                    .into_iter()
                    .flat_map(spellings)
                    .collect();
                spelled.dedup();
                spelled
            }
            Some(added) => before.is_empty().then(|| added.into()).into_iter().collect(),
        }
    }
}
