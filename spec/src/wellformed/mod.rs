//! The checks at the door: after them, every index is in range and every width adds up.

use crate::{CellKind, InstId, Piece, RegId, Span, TargetData};

/// Input that has no meaning in the model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Malformed {
    /// What is wrong, and where.
    pub message: String,
    /// The source instruction at fault, if one is.
    pub inst: Option<InstId>,
}

impl Malformed {
    #[cold]
    #[inline(never)]
    fn new(message: impl FnOnce() -> String) -> Self {
        Self { message: message(), inst: None }
    }

    #[cold]
    fn within(self, place: String) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

type Checked = Result<(), Malformed>;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(Malformed::new(move || format!($($message)+)));
        }
    };
}

// After the macro, which they use.
mod allocation;
mod function;
mod op;
mod target;

pub(crate) use op::check_op;
pub(crate) use target::check_target;

#[inline]
fn check_count(what: &str, count: usize, limit: usize) -> Checked {
    require!(count <= limit, "{count} {what} are more than the limit of {limit}");
    Ok(())
}

fn check_pieces(target: &TargetData, pieces: &[Piece]) -> Checked {
    for piece in pieces {
        require!(piece.cell.index() < target.cells.len(), "there is no cell {}", piece.cell.0);
        let (cell, end) =
            (&target.cells[piece.cell], u32::from(piece.offset) + u32::from(piece.width));
        require!(
            piece.width > 0 && end <= u32::from(cell.width),
            "bits {}..{end} are not in the {}-bit cell `{}`",
            piece.offset,
            cell.width,
            cell.name
        );
    }
    Ok(())
}

#[inline]
fn check_registers(target: &TargetData, registers: &[RegId]) -> Checked {
    for register in registers {
        require!(register.index() < target.registers.len(), "there is no register {}", register.0);
    }
    Ok(())
}

fn all_general(target: &TargetData, pieces: &[Piece]) -> bool {
    pieces.iter().all(|piece| target.cells[piece.cell].kind == CellKind::General)
}

fn inside<T>(span: Span, pool: &[T]) -> bool {
    span.start <= span.end && span.end as usize <= pool.len()
}
