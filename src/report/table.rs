//! A study as text, and records as CSV.

use super::{Study, Summary, printable};
use crate::run::{Error, Record, Result};

/// Functions in the list of the worst.
const WORST: usize = 10;

type Cell = fn(&Summary) -> Option<String>;

/// Each column's heading and cell. A column with no cell is left out.
const COLUMNS: [(&str, Cell); 14] = [
    ("functions", |it| Some(it.functions().to_string())),
    ("proved", |it| Some(it.proved.to_string())),
    ("refuted", |it| count(it.refuted)),
    ("undecided", |it| count(it.undecided)),
    ("instructions", |it| Some(it.instructions.to_string())),
    ("spill cost", |it| (it.proved > 0).then(|| cost(it.spill_cost))),
    ("total cost", |it| (it.proved > 0).then(|| cost(it.total_cost))),
    ("/ bound", |it| it.to_bound.of_sums().map(|ratio| format!("{ratio:.3}"))),
    ("geomean", |it| it.to_bound.geometric_mean().map(|ratio| format!("{ratio:.3}"))),
    ("above 0", |it| count(it.to_bound.above_zero)),
    ("allocate s", |it| seconds(it.seconds.allocate)),
    ("M inst/s", |it| it.speed().map(|speed| format!("{speed:.3}"))),
    ("kernel s", |it| seconds(it.seconds.kernel)),
    ("z3 s", |it| seconds(it.seconds.z3)),
];

fn count(count: usize) -> Option<String> {
    (count > 0).then(|| count.to_string())
}

fn seconds(seconds: f64) -> Option<String> {
    (seconds > 0.0).then(|| format!("{seconds:.3}"))
}

/// A cost, in a few characters whatever its size.
pub(crate) fn cost(cost: f64) -> String {
    if cost < 1e12 { format!("{cost:.1}") } else { format!("{cost:.4e}") }
}

impl Study<'_> {
    /// The headings, and then a line of cells per allocator.
    pub fn cells(&self) -> Vec<Vec<String>> {
        let has_cell =
            |(_, cell): &&(_, Cell)| self.summaries.values().any(|it| cell(it).is_some());
        let columns: Vec<_> = COLUMNS.iter().filter(has_cell).collect();
        let headings = ["allocator"].into_iter().chain(columns.iter().map(|(heading, _)| *heading));
        let lines = self.summaries.iter().map(|(label, summary)| {
            let cells = columns.iter().map(|(_, cell)| cell(summary).unwrap_or("-".to_owned()));
            [label.clone()].into_iter().chain(cells).collect()
        });
        [headings.map(str::to_owned).collect()].into_iter().chain(lines).collect()
    }

    /// A line per allocator and then, if there are bounds, the functions furthest above them.
    pub fn table(&self) -> String {
        let mut text = aligned(&self.cells(), 1);
        let line = |(record, bound): (&Record, f64)| {
            let spill_cost = cost(record.spill_cost.unwrap_or_default());
            vec![record.function.clone(), record.label(), spill_cost, cost(bound)]
        };
        let mut worst: Vec<_> = self.worst(WORST).into_iter().map(line).collect();
        if !worst.is_empty() {
            let headings = ["furthest above the bound", "allocator", "spill cost", "bound"];
            worst.insert(0, headings.map(str::to_owned).into());
            text += &format!("\n{}", aligned(&worst, 2));
        }
        text
    }
}

/// Lines of cells as a table. The first `names` columns are flush left, and the rest flush right.
pub(super) fn aligned(lines: &[Vec<String>], names: usize) -> String {
    let width = |column: usize| lines.iter().map(|it| it[column].chars().count().min(60)).max();
    let widths: Vec<usize> = (0..lines.first().map_or(0, Vec::len)).filter_map(width).collect();
    let cell = |(column, (cell, &width)): (usize, (&String, &usize))| match printable(cell) {
        cell if column < names => format!("{cell:<width$}"),
        cell => format!("{cell:>width$}"),
    };
    let line = |line: &Vec<String>| {
        line.iter().zip(&widths).enumerate().map(cell).collect::<Vec<_>>().join("  ") + "\n"
    };
    lines.iter().map(line).collect()
}

#[derive(serde::Serialize)]
struct CsvRow {
    source: String,
    function: String,
    allocator: String,
    setting: String,
    verdict: &'static str,
    instructions: usize,
    entry_count: Option<u64>,
    spill_cost: Option<f64>,
    total_cost: Option<f64>,
    lower_bound: Option<f64>,
    allocate_seconds: f64,
    kernel_seconds: f64,
    z3_seconds: f64,
}

/// One row per record, with the best lower bound that any record has for its function.
pub(super) fn csv(study: &Study) -> Result<Vec<u8>> {
    let mut bounds = vec![None; study.records.len()];
    for row in &study.rows {
        row.records.iter().for_each(|&index| bounds[index] = row.bound);
    }
    // A spreadsheet would run such a cell as a formula.
    let text = |cell: &str| match cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        true => format!("'{cell}"),
        false => cell.to_owned(),
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    for (record, lower_bound) in study.records.iter().zip(bounds) {
        let row = CsvRow {
            source: text(&record.source),
            function: text(&record.function),
            allocator: text(&record.pipeline()),
            setting: text(record.setting.as_deref().unwrap_or_default()),
            verdict: record.verdict.name(),
            instructions: record.instructions,
            entry_count: record.entry_count,
            spill_cost: record.spill_cost,
            total_cost: record.total_cost,
            lower_bound,
            allocate_seconds: record.seconds.allocate,
            kernel_seconds: record.seconds.kernel,
            z3_seconds: record.seconds.z3,
        };
        writer.serialize(row).map_err(Error::input)?;
    }
    writer.into_inner().map_err(Error::input)
}
