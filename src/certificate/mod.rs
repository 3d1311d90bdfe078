//! Certificates: all that the kernel needs to replay the proofs of one object or input file.
//!
//! `docs/certificates.md` describes the format. The stored types, down to those of `spec` and the
//! kernel, *are* that format: a change to one needs a new [`VERSION`] and a reader for the old.

mod container;
mod false_facts;
mod naming;
mod replay;
mod spans;
mod version_1;

pub use container::{Damage, EXTENSION, VERSION};
pub(crate) use naming::{choose_path, format_source};
pub use replay::{Facts, Rejection, Replayed};

use crate::audit::Fingerprints;
use crate::run::record::Verdict;
use crate::run::{Subject, files};
use regcert_kernel::Invariants;
use regcert_spec::equation::EQUATIONS_VERSION;
use regcert_spec::{Allocation, Function, Target, TargetData};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The compiler passes between a function and its allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Passes {
    /// Those whose work the proof covers.
    pub covered: Vec<String>,
    /// Those between two runs of the allocator, which no proof covers.
    pub between: Vec<String>,
}

/// A file that a compiler wrote. Its hash identifies it, and proves nothing about its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    /// Its name, as the compiler was given it.
    pub path: String,
    /// In hexadecimal.
    pub sha256: String,
    /// Its name, if that is not UTF-8, so that `path` is lossy. It is not stored.
    #[serde(skip)]
    exact_path: Option<PathBuf>,
}

impl Object {
    /// The file at `path`, which has `bytes`.
    pub fn new(path: &Path, bytes: &[u8]) -> Self {
        let exact_path = path.to_str().is_none().then(|| path.to_owned());
        Self { path: path.display().to_string(), sha256: files::sha256(bytes), exact_path }
    }
}

/// Where a certificate's functions came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The source or input file.
    pub source: String,
    /// `None` where the proofs are of no shipped object.
    pub object: Option<Object>,
    /// The code that each proved function has in the object, by which an audit finds it.
    pub code: Fingerprints,
    /// Each tool with its version.
    pub tools: Vec<String>,
    /// The command line and options that matter to the result.
    pub options: Vec<String>,
}

impl Origin {
    /// Functions of `source` that are in no object, with regcert as the one tool so far.
    pub fn new(source: &str) -> Self {
        let tools = vec![concat!("regcert ", env!("CARGO_PKG_VERSION")).to_owned()];
        Self {
            source: source.to_owned(),
            object: None,
            code: Fingerprints::default(),
            tools,
            options: Vec::new(),
        }
    }

    /// The path of its object or, without one, of its source.
    pub(crate) fn get_path(&self) -> &Path {
        match &self.object {
            Some(Object { exact_path: Some(path), .. }) => path,
            Some(object) => Path::new(&object.path),
            None => Path::new(&self.source),
        }
    }
}

/// A function of the same origin that has no proof.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unproved {
    /// Its name.
    pub function: String,
    /// Refuted or undecided.
    pub verdict: Verdict,
}

/// One function's proof.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Body {
    /// Who allocated it.
    pub allocator: String,
    /// The compiler passes that it covers, and those that it does not.
    pub passes: Passes,
    /// The equations that it assumes.
    pub assumptions: Vec<String>,
    /// The source function.
    pub function: Function,
    /// The allocated function.
    pub allocation: Allocation,
    /// What holds at the start of each block.
    pub invariants: Invariants,
}

/// A [`Body`] in its stored form, so that only one at a time need be in memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The position of its target in the certificate.
    pub target: usize,
    #[serde(with = "serde_bytes")]
    body: Vec<u8>,
}

impl Entry {
    /// Stores `body`.
    pub fn new(target: usize, mut body: Body) -> Self {
        spans::pack(&mut body);
        Self { target, body: container::serialize(&body) }
    }

    /// Reads the body back.
    pub fn body(&self) -> Result<Body, Damage> {
        let mut body = container::deserialize(&self.body)?;
        spans::unpack(&mut body);
        Ok(body)
    }
}

/// The content of a certificate file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    /// The version of the format that it was read from, which is in the first line of its file.
    #[serde(skip)]
    pub version: u32,
    /// The version of the closed list of equations.
    pub equations: u32,
    /// Where its functions came from.
    pub origin: Origin,
    /// The targets of its functions, each once.
    pub targets: Vec<TargetData>,
    /// The proved functions.
    pub entries: Vec<Entry>,
    /// The others.
    pub unproved: Vec<Unproved>,
}

/// A proof on its way from a worker to a certificate.
#[derive(Clone, Debug)]
pub(crate) struct Proof {
    target: Arc<Target>,
    /// Its target has no position yet.
    entry: Entry,
}

impl Proof {
    pub(crate) fn new(
        subject: Subject,
        allocation: &Allocation,
        invariants: Invariants,
        assumptions: &[String],
    ) -> Self {
        let body = Body {
            allocator: subject.allocator.to_owned(),
            passes: subject.passes.cloned().unwrap_or_default(),
            assumptions: assumptions.to_vec(),
            function: subject.function.clone(),
            allocation: allocation.clone(),
            invariants,
        };
        Self { target: subject.target.clone(), entry: Entry::new(0, body) }
    }
}

/// The bytes of a certificate file.
pub(crate) fn encode(origin: Origin, proofs: Vec<Proof>, unproved: Vec<Unproved>) -> Vec<u8> {
    let mut targets: Vec<Arc<Target>> = Vec::new();
    let entry = |Proof { target, entry }| {
        let known = targets.iter().rposition(|known| *known == target);
        targets.extend(known.is_none().then_some(target));
        Entry { target: known.unwrap_or(targets.len() - 1), ..entry }
    };
    let entries = proofs.into_iter().map(entry).collect();
    let targets = targets.iter().map(|target| TargetData::clone(target)).collect();
    let (version, equations) = (VERSION, EQUATIONS_VERSION);
    Certificate { version, equations, origin, targets, entries, unproved }.to_bytes()
}
