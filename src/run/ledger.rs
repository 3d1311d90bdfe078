//! Takes the outcomes in order: reports failures, appends records, and sums up.

use super::record::{Appender, Record, Verdict};
use super::{Error, Outcome, Result, Session, Status, files, note};
use crate::certificate::{self, Origin, Proof, Unproved};
use crate::report::{Summary, View, cost, printable};
use regcert_allocators::Statistics;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The results of one command so far.
pub struct Ledger<'s> {
    session: &'s Session,
    appender: Option<Appender>,
    /// By allocator.
    totals: BTreeMap<String, Totals>,
    /// What the next certificate will hold.
    proofs: Vec<Proof>,
    unproved: Vec<Unproved>,
    /// The file that those are from, if the ledger is to certify it unasked.
    open_source: Option<String>,
    /// Kept only if a report is asked for. Each view comes with the position of its record.
    records: Vec<Record>,
    views: Vec<(usize, View)>,
    status: Status,
}

#[derive(Default)]
struct Totals {
    summary: Summary,
    statistics: Option<Statistics>,
}

impl<'s> Ledger<'s> {
    /// Opens the file of records, so that a bad path fails before the work is done.
    pub fn new(session: &'s Session) -> Result<Self> {
        let appender = session.options.json.as_deref().map(Appender::open).transpose()?;
        let (totals, proofs, unproved, open_source, records, views) = Default::default();
        Ok(Self {
            session,
            appender,
            totals,
            proofs,
            unproved,
            open_source,
            records,
            views,
            status: Status::Proved,
        })
    }

    /// Takes the next outcome, and gives back its finished record.
    pub fn add(&mut self, mut outcome: Outcome) -> Result<Record> {
        outcome.notes.iter().for_each(note);
        if !outcome.is_proved() {
            self.report_failure(&mut outcome);
        }
        let Outcome { record, statistics, proof, view, .. } = outcome;
        self.proofs.extend(proof);
        self.views.extend(view.map(|view| (self.records.len(), view)));
        if let Some(statistics) = statistics {
            let totals = self.totals.entry(record.label()).or_default();
            *totals.statistics.get_or_insert_default() += &statistics;
        }
        if let Some(appender) = &mut self.appender {
            appender.append(&record)?;
        }
        self.restore(&record);
        Ok(record)
    }

    /// Counts a record that is saved already, such as one of an interrupted study.
    pub fn restore(&mut self, record: &Record) {
        let options = &self.session.options;
        self.totals.entry(record.label()).or_default().summary.add(record, None);
        self.status = self.status.max(record.verdict.status(options.allow_undecided));
        self.records.extend(options.reports.any().then(|| record.clone()));
    }

    /// Does what [`Self::add`] does, for a command that makes no object: each input file gets its
    /// certificate once its last outcome is in.
    pub fn add_of_input(&mut self, outcome: Outcome) -> Result<Record> {
        if self.open_source.as_ref() != Some(&outcome.record.source) {
            self.close_source()?;
            self.open_source = Some(outcome.record.source.clone());
        }
        self.add(outcome)
    }

    fn close_source(&mut self) -> Result<()> {
        let Some(source) = self.open_source.take() else { return Ok(()) };
        self.write_certificate(Origin::new(&source)).map(drop)
    }

    fn report_failure(&mut self, outcome: &mut Outcome) {
        let record = &mut outcome.record;
        record.directory = std::env::current_dir().ok().map(|path| path.display().to_string());
        let Record { source, function, allocator, .. } = &*record;
        let verdict = record.verdict.name();
        let cause =
            outcome.shown.as_ref().or(record.message.as_ref()).map_or("", |it| it.trim_end());
        let separator = if record.verdict == Verdict::Refuted { "\n" } else { " " };
        let mut message = format!(
            "{}{separator}{cause}",
            printable(&format!("regcert: {source}: `{function}` by {allocator} is {verdict}:"))
        );
        self.unproved.push(Unproved { function: function.clone(), verdict: record.verdict });
        match outcome.reproducer.as_ref().map(|text| self.save_reproducer(function, text)) {
            Some(Ok(path)) => {
                message += &format!("\nnote: {} reproduces this", path.display());
                record.reproducer = Some(path.display().to_string());
            }
            Some(Err(error)) => message += &format!("\nnote: no reproducer was saved: {error}"),
            None => {}
        }
        note(message);
    }

    fn save_reproducer(&self, function: &str, text: &str) -> Result<PathBuf> {
        let default = || Some(dirs::cache_dir()?.join("regcert/reproducers"));
        let directory = (self.session.options.reproducers.clone().or_else(default))
            .ok_or_else(|| Error::input("there is no home folder; use --reproducers DIR"))?;
        // An existing reproducer is never replaced: it may be an input, and it may have been edited.
        let mut path = directory.join(files::safe_name(function, text, "ra"));
        while path.exists() {
            if path.is_file() && files::read(&path).is_ok_and(|saved| saved == text.as_bytes()) {
                return Ok(path);
            }
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            path = directory.join(files::safe_name(function, name.as_bytes(), "ra"));
        }
        files::write(&path, text)?;
        Ok(path)
    }

    /// If `--certificates` asks, writes one for the outcomes since the last call, and says where.
    pub fn write_certificate(&mut self, mut origin: Origin) -> Result<Option<PathBuf>> {
        let (proofs, unproved) =
            (std::mem::take(&mut self.proofs), std::mem::take(&mut self.unproved));
        let options = &self.session.options;
        let Some(directory) = &options.certificates else { return Ok(None) };
        let provers = options.prover.unwrap_or(crate::DEFAULT_PROVERS);
        origin.options.push(format!("--prover={provers:?}").to_lowercase());
        origin.options.extend(options.function.iter().map(|name| format!("--function={name}")));
        let path = certificate::choose_path(directory, origin.get_path());
        files::write(&path, certificate::encode(origin, proofs, unproved))?;
        Ok(Some(path))
    }

    /// Does what [`Self::write_certificate`] does for several files that hold the same code.
    pub fn write_certificates(&mut self, mut origins: Vec<Origin>) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        while let Some(origin) = origins.pop() {
            let kept = (!origins.is_empty()).then(|| (self.proofs.clone(), self.unproved.clone()));
            paths.extend(self.write_certificate(origin)?);
            (self.proofs, self.unproved) = kept.unwrap_or_default();
        }
        Ok(paths)
    }

    /// The exit status so far.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Prints the statistics that were asked for and, unless `--quiet`, a line per allocator, and
    /// writes the reports.
    pub fn finish(mut self) -> Result<Status> {
        self.close_source()?;
        for (allocator, totals) in &self.totals {
            let allocator = &printable(allocator);
            if let Some(statistics) = &totals.statistics {
                self.print_statistics(allocator, statistics);
            }
            if !self.session.options.quiet {
                note(format_args!("regcert: {allocator}: {}", describe(&totals.summary)));
            }
        }
        Ok(self.status.max(self.session.options.reports.write(&self.records, &self.views)?))
    }

    fn print_statistics(&self, allocator: &str, statistics: &Statistics) {
        if self.session.allocators.stats {
            note(format_args!("Statistics of {allocator}\n{statistics}"));
        }
        if self.session.allocators.time_passes {
            let line = |(name, time): &(&str, std::time::Duration)| {
                format!("{:>10.3} ms  {name}\n", time.as_secs_f64() * 1e3)
            };
            let lines: String = statistics.phases.iter().map(line).collect();
            note(format_args!("Phases of {allocator}\n{lines}"));
        }
    }
}

/// The verdicts and costs of one allocator, in words.
fn describe(summary: &Summary) -> String {
    let (proved, count) = (summary.proved, summary.functions());
    let noun = if count == 1 { "function" } else { "functions" };
    let mut text = format!("{proved} of {count} {noun} proved");
    for (count, verdict) in [(summary.refuted, "refuted"), (summary.undecided, "undecided")] {
        if count > 0 {
            text += &format!(", {count} {verdict}");
        }
    }
    let costs = [summary.spill_cost, summary.total_cost].map(cost);
    let costs = format!(", spill cost {}, total cost {}", costs[0], costs[1]);
    format!(
        "{text} ({} instructions{})",
        summary.instructions,
        if proved > 0 { &costs } else { "" }
    )
}
