//! Writes a problem for other solvers. The objective is in units of `spill_cost`. Its constant is the
//! cost of a column `one` that is fixed at 1, since readers disagree about constants.

use crate::Problem;

impl Problem {
    fn constant(&self) -> f64 {
        self.offset as f64 * self.unit
    }

    fn price(&self, column: usize) -> f64 {
        self.costs[column] as f64 * self.unit
    }

    /// The problem in CPLEX's LP format.
    pub fn to_lp(&self) -> String {
        let term = |factor: f64, name: String| {
            format!("  {} {:e} {name}\n", if factor < 0.0 { '-' } else { '+' }, factor.abs())
        };
        let mut text = format!("Minimize\n cost:\n{}", term(self.constant(), "one".into()));
        text.extend(
            (0..self.columns()).map(|column| term(self.price(column), format!("x{column}"))),
        );
        text += "Subject To\n fixed: one = 1\n";
        for (row, bound) in self.bounds.iter().enumerate() {
            text += &format!(" r{row}:\n");
            text.extend(
                self.row(row).iter().map(|&(column, factor)| format!("  {factor:+} x{column}\n")),
            );
            text +=
                &format!("  {}<= {bound}\n", if self.row(row).is_empty() { "0 one " } else { "" });
        }
        text += "Bounds\n";
        text.extend(
            self.upper
                .iter()
                .enumerate()
                .map(|(column, upper)| format!(" 0 <= x{column} <= {upper}\n")),
        );
        text += "Generals\n one\n";
        text.extend((0..self.columns()).map(|column| format!(" x{column}\n")));
        text + "End\n"
    }

    /// The problem in free MPS format.
    pub fn to_mps(&self) -> String {
        let mut columns: Vec<_> = (0..self.columns())
            .map(|column| format!(" x{column} cost {:e}\n", self.price(column)))
            .collect();
        for row in 0..self.rows() {
            for &(column, factor) in self.row(row) {
                columns[column as usize] += &format!(" x{column} r{row} {factor}\n");
            }
        }
        let mut text = String::from("NAME regcert FREE\nROWS\n N cost\n");
        text.extend((0..self.rows()).map(|row| format!(" L r{row}\n")));
        text += &format!("COLUMNS\n M1 'MARKER' 'INTORG'\n one cost {:e}\n", self.constant());
        text.extend(columns);
        text += " M2 'MARKER' 'INTEND'\nRHS\n";
        text.extend(
            self.bounds.iter().enumerate().map(|(row, bound)| format!(" rhs r{row} {bound}\n")),
        );
        text += "BOUNDS\n FX bound one 1\n";
        text.extend(
            self.upper
                .iter()
                .enumerate()
                .map(|(column, upper)| format!(" UP bound x{column} {upper}\n")),
        );
        text + "ENDATA\n"
    }
}
