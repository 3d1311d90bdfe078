//! Converts, allocates and proves, with memory that lasts from one function to the next.

use crate::{Converter, debug};
use regalloc2::{Function, MachineEnv, Output};
use regcert_allocators::{AllocError, Allocator, NAMES, Options};
use regcert_spec::{Allocation, Malformed};
use regcert_validator::{Provers, Report, Validator, Verdict};
use std::time::Duration;

/// Why there is no proved allocation.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The allocation is wrong. The text names the instruction, the value and the path.
    #[error("{0}")]
    Refuted(String),
    /// It was neither proved nor refuted.
    #[error("the allocation is undecided: {0}")]
    Undecided(String),
    /// The function, the environment or the output breaks regalloc2's rules for its form.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// The allocator found no allocation.
    #[error(transparent)]
    Allocator(#[from] AllocError),
    /// The settings name no allocator.
    #[error("no allocator is called `{0}`; choose from {names}", names = NAMES.join(", "))]
    UnknownAllocator(String),
}

/// How to allocate and prove.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// One of [`NAMES`]. The default is the best.
    pub allocator: String,
    /// The default is every prover that this build has.
    pub provers: Provers,
    /// For the proof of one function.
    pub time_limit: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allocator: NAMES.last().copied().unwrap_or_default().to_owned(),
            provers: if cfg!(feature = "z3") { Provers::Both } else { Provers::Kernel },
            time_limit: None,
        }
    }
}

/// An allocator and a validator for one thread.
pub struct Session {
    converter: Converter,
    /// Or the unknown name.
    allocator: Result<Box<dyn Allocator>, String>,
    validator: Validator,
    allocation: Allocation,
}

impl Session {
    /// A session that has done nothing yet.
    pub fn new(settings: &Settings) -> Self {
        let name = &settings.allocator;
        let options = Options { live_ins: false, ..Options::default() };
        Self {
            converter: Converter::default(),
            allocator: regcert_allocators::with_options(name, options).ok_or_else(|| name.clone()),
            validator: Validator::new(settings.provers, settings.time_limit).untimed(),
            allocation: Allocation::default(),
        }
    }

    /// Succeeds only if `output` is proved right for `function` and `env`.
    pub fn validate<F: Function + ?Sized>(
        &mut self,
        function: &F,
        env: &MachineEnv,
        output: &Output,
    ) -> Result<(), Error> {
        self.converter.load(function, env)?;
        self.prove(function, env, output)
    }

    /// Allocates into `output`, and succeeds only if that is proved right.
    pub fn run<F: Function + ?Sized>(
        &mut self,
        function: &F,
        env: &MachineEnv,
        output: &mut Output,
    ) -> Result<(), Error> {
        self.run_unproved(function, env, output)?;
        self.prove(function, env, output)
    }

    /// Allocates into `output`, with no proof.
    pub fn run_unproved<F: Function + ?Sized>(
        &mut self,
        function: &F,
        env: &MachineEnv,
        output: &mut Output,
    ) -> Result<(), Error> {
        let Self { converter, allocator, allocation, .. } = self;
        let allocator = allocator.as_mut().map_err(|name| Error::UnknownAllocator(name.clone()))?;
        converter.load(function, env)?;
        converter.function().check(converter.target())?;
        converter.estimate_frequencies(function);
        allocator.allocate_into(converter.target(), converter.function(), allocation)?;
        converter.write(allocation, output);
        debug::locate(function, output);
        Ok(())
    }

    fn judge(&mut self, output: &Output) -> Result<Report, Malformed> {
        let Self { converter, validator, allocation, .. } = self;
        converter.read(output, allocation)?;
        validator.validate(converter.target(), converter.function(), allocation)
    }

    /// The proof is of the `Output` itself, so our allocators and regalloc2's take one path.
    fn prove<F: Function + ?Sized>(
        &mut self,
        function: &F,
        env: &MachineEnv,
        output: &Output,
    ) -> Result<(), Error> {
        let plain = match self.judge(output)?.verdict {
            Verdict::Proved => return Ok(()),
            Verdict::Undecided(cause) => return Err(Error::Undecided(cause)),
            Verdict::Refuted(refutation) => self.explain(&refutation),
        };
        // Names cost time, so they are only given once there is something to explain.
        self.converter.load_naming(function, env, output)?;
        self.converter.label("function");
        match self.judge(output)?.verdict {
            Verdict::Refuted(named) => Err(self.explain(&named)),
            _ => Err(plain),
        }
    }

    fn explain(&self, refutation: &regcert_validator::Refutation) -> Error {
        let (target, function) = (self.converter.target(), self.converter.function());
        Error::Refuted(refutation.render(target, function, &self.allocation, false))
    }
}
