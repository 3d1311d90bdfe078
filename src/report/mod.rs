//! Tables, plots, pages and CI formats, all made from records.

mod ci;
mod gate;
mod locations;
pub mod page;
mod plots;
mod study;
mod table;
mod view;

pub use study::{Ratios, Row, Study, Summary};
pub(crate) use table::cost;
pub use view::View;

use crate::run::files::FileAccesses;
use crate::run::{Record, Result, Status, files};
use locations::SourceRoot;
use std::path::PathBuf;

/// The reports that a command writes when it ends.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reports", about = None, long_about = None)]
pub struct Reports {
    /// Write one self-contained page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write the page's plots as SVG files
    #[arg(long, value_name = "DIR")]
    pub svg: Option<PathBuf>,
    /// Write one row per function and allocator
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Write one JUnit test case per function and allocator
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write one SARIF result per function that is not proved
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Make paths in JUnit and SARIF relative to this [default: the root of the checkout]
    #[arg(long, value_name = "DIR")]
    pub source_root: Option<PathBuf>,
    /// Exit with 1 if an allocator's summed cost is above that in these records
    #[arg(long, value_name = "RECORDS")]
    pub baseline: Option<PathBuf>,
    /// How far above the baseline a summed cost may be [default: 0]
    #[arg(long, value_name = "PERCENT", requires = "baseline", value_parser = gate::percent)]
    pub tolerance: Option<f64>,
}

impl Reports {
    /// Whether any report is asked for.
    pub fn any(&self) -> bool {
        let Self { html, svg, csv, junit, sarif, baseline, tolerance: _, source_root: _ } = self;
        [html, svg, csv, junit, sarif, baseline].iter().any(|path| path.is_some())
    }

    /// Whether a report goes to standard output, which nothing else may then use.
    pub fn uses_standard_output(&self) -> bool {
        [&self.html, &self.csv, &self.junit, &self.sarif]
            .into_iter()
            .flatten()
            .any(|path| files::is_standard_output(path))
    }

    /// The files that the reports read and write.
    pub fn list_file_accesses(&self) -> FileAccesses {
        let Self { html, svg, csv, junit, sarif, baseline, tolerance: _, source_root: _ } = self;
        let plots = svg.iter().flat_map(|directory| plots::FILE_NAMES.map(|it| directory.join(it)));
        FileAccesses::default()
            .add_baseline(baseline.as_ref())
            .add_outputs("--html", html)
            .add_output_directory("--svg", svg.as_ref(), "")
            .add_outputs("--svg", plots)
            .add_outputs("--csv", csv)
            .add_outputs("--junit", junit)
            .add_outputs("--sarif", sarif)
    }

    /// Writes the reports that are asked for. Each view comes with the position of its record.
    /// The status is that of the cost gate.
    pub fn write(&self, records: &[Record], views: &[(usize, View)]) -> Result<Status> {
        let study = Study::new(records);
        if let Some(path) = &self.html {
            files::write(path, page::study(&study, views)?)?;
        }
        if let Some(folder) = &self.svg {
            for plot in plots::all(&study)? {
                files::write(&folder.join(plot.file_name), plot.svg)?;
            }
        }
        if let Some(path) = &self.csv {
            files::write(path, table::csv(&study)?)?;
        }
        let find_root = |path: &PathBuf| SourceRoot::find(self.source_root.as_deref(), path);
        if let Some(path) = &self.junit {
            files::write(path, ci::junit(records, &find_root(path)?))?;
        }
        if let Some(path) = &self.sarif {
            files::write(path, ci::sarif(records, &find_root(path)?))?;
        }
        let check = |path| gate::check(records, path, self.tolerance.unwrap_or_default());
        self.baseline.as_deref().map_or(Ok(Status::Proved), check)
    }
}

/// `text` without the characters that XML forbids and that steer terminals.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}
