//! The JSON Lines that `--json` appends and `regcert report` reads. `docs/records.md` lists the fields.

use super::{Error, Result, Status, files};
use regcert_spec::{Cost, FrequencySource, Function, InstId, Target, Weights};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

/// The version of the records that this release writes.
pub const VERSION: u32 = 1;

/// What became of one allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It is right.
    Proved,
    /// It is wrong.
    Refuted,
    /// It is not known to be either.
    #[default]
    Undecided,
}

impl Verdict {
    /// The word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Proved => "proved",
            Self::Refuted => "refuted",
            Self::Undecided => "undecided",
        }
    }

    /// The status of a command that has this verdict alone.
    pub fn status(self, allows_undecided: bool) -> Status {
        match self {
            Self::Refuted => Status::Refuted,
            Self::Undecided if !allows_undecided => Status::Undecided,
            Self::Proved | Self::Undecided => Status::Proved,
        }
    }
}

/// CPU time, by phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seconds {
    /// The allocator, with its analyses.
    pub allocate: f64,
    /// Inference and the kernel.
    pub kernel: f64,
    /// Z3.
    pub z3: f64,
}

/// The result for one function and one allocator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The format's version.
    #[serde(default)]
    pub version: u32,
    /// The file that the function came from.
    pub source: String,
    /// The function's name.
    pub function: String,
    /// The allocator's name.
    pub allocator: String,
    /// What became of the allocation.
    pub verdict: Verdict,
    /// The size of the source function.
    pub instructions: usize,
    /// Stores, reloads, recomputations and parking. Only a proved allocation has a cost.
    pub spill_cost: Option<f64>,
    /// The spill cost, moves and callee saves.
    pub total_cost: Option<f64>,
    /// No allocation in the optimal allocator's model has a lower `spill_cost`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lower_bound: Option<f64>,
    /// CPU time.
    pub seconds: Seconds,
    /// The target's name.
    #[serde(default)]
    pub target: String,
    /// Where the frequencies came from: `estimated`, `compiler` or `profile`.
    #[serde(default)]
    pub frequencies: String,
    /// How often a profile saw the function called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry_count: Option<u64>,
    /// The cost by cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// The equations that the proof assumes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assumptions: Vec<String>,
    /// Why it is not proved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The source-language file, where debug information gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The line in that file: of the fault if there is one, else of the function.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The working directory of a failure, which a relative `source` or `file` is relative to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    /// The `.ra` file that reproduces a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproducer: Option<String>,
    /// The prices of the costs, where they are not the defaults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weights: Option<Weights>,
    /// The region passes that ran after the allocator.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passes: Vec<String>,
    /// The point of a sweep, such as `gr64=8`. Records are compared within one setting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setting: Option<String>,
    /// `K/N`: the part of a study that wrote it, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<String>,
    /// Fields that one command adds.
    #[serde(flatten)]
    pub extra: serde_json::Map<String, serde_json::Value>,
}

impl Record {
    /// A record that is undecided so far, of a function known only by its name.
    pub fn new(source: &str, function: &str, allocator: &str) -> Self {
        Self {
            version: VERSION,
            source: source.to_owned(),
            function: function.to_owned(),
            allocator: allocator.to_owned(),
            ..Self::default()
        }
    }

    /// A record of `function` that is undecided so far.
    pub fn of(source: &str, target: &Target, function: &Function, allocator: &str) -> Self {
        let (frequencies, entry_count) = match function.frequency_source {
            FrequencySource::Estimated => ("estimated", None),
            FrequencySource::Compiler => ("compiler", None),
            FrequencySource::Profile { entry_count } => ("profile", Some(entry_count)),
        };
        let mut record = Self {
            instructions: function.insts.len(),
            target: target.name.clone(),
            frequencies: frequencies.to_owned(),
            entry_count,
            file: Some(function.labels.file.clone()).filter(|file| !file.is_empty()),
            ..Self::new(source, &function.name, allocator)
        };
        // A line in the function's own file is better than one in a header.
        let labels = &function.labels;
        let insts = (0..labels.lines.len()).map(InstId::new);
        let mut insts = insts.filter(|&inst| labels.get_source_line(inst).is_some());
        let in_own_file = insts.clone().find(|&inst| labels.get_inst_file(inst).is_none());
        if let Some(inst) = in_own_file.or_else(|| insts.next()) {
            record.set_source_line(function, inst);
        }
        record
    }

    /// Sets `file` and `line` to those of `inst`, if they are known.
    pub(super) fn set_source_line(&mut self, function: &Function, inst: InstId) {
        if let Some((file, line)) = function.labels.get_source_line(inst) {
            (self.file, self.line) = ((!file.is_empty()).then(|| file.to_owned()), Some(line));
        }
    }

    /// The allocator, with the passes after it.
    pub fn pipeline(&self) -> String {
        self.passes.iter().fold(self.allocator.clone(), |name, pass| format!("{name}+{pass}"))
    }

    /// The pipeline, with the setting if there is one.
    pub fn label(&self) -> String {
        let setting = self.setting.iter().map(|setting| format!(" ({setting})"));
        std::iter::once(self.pipeline()).chain(setting).collect()
    }

    /// What its costs are multiplied by in sums: the entry count of a profile, or 1.
    pub fn weight(&self) -> f64 {
        self.entry_count.map_or(1.0, |count| count as f64)
    }
}

/// Reads a file of records.
pub fn read(path: &Path) -> Result<Vec<Record>> {
    let text = files::read_text(path)?;
    let values = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    let check = |record: serde_json::Result<Record>| match record {
        Ok(record) if record.version <= VERSION => Ok(record),
        Ok(Record { version, .. }) => {
            let cause =
                format!("a record has version {version}; this regcert reads up to {VERSION}");
            Err(Error::file(path, cause))
        }
        Err(error) => Err(Error::file(path, format_args!("not a file of records: {error}"))),
    };
    values.into_iter().map(check).collect()
}

/// A file of records that other processes may be appending to as well.
pub(super) struct Appender {
    path: PathBuf,
    file: File,
}

impl Appender {
    pub fn open(path: &Path) -> Result<Self> {
        let real = if files::is_stream(path) { Path::new("/dev/stdout") } else { path };
        let file = files::open_for_append(real).map_err(|error| Error::file(path, error))?;
        Ok(Self { path: path.to_owned(), file })
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        self.append_line(record).map_err(|error| Error::writing(&self.path, error))
    }

    fn append_line(&mut self, record: &Record) -> std::io::Result<()> {
        let line = serde_json::to_string(record)? + "\n";
        self.file.lock()?;
        let length = self.file.metadata()?.len();
        let written = self.file.write_all(line.as_bytes());
        if written.is_err() {
            // Half a line would spoil the next record too. The write's error is the one to report.
            _ = self.file.set_len(length);
        }
        self.file.unlock().and(written)
    }
}
