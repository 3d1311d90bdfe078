//! The things that are timed.

use regalloc2::checker::Checker;
use regalloc2::serialize::SerializableFunction;
use regalloc2::{Algorithm, Ctx, Output, RegallocOptions};
use regcert_cranelift::{ALLOCATORS, Converter, Provers, Session, Settings};
use std::error::Error;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// An allocator or a prover, with the memory that it keeps between functions.
#[expect(clippy::large_enum_variant, reason = "there is one value of it at a time")]
pub enum Subject {
    Peer(Algorithm, Box<Ctx>),
    Ours { session: Box<Session>, proves: bool, output: Output },
    Checker,
    Prover(Box<Session>),
    Conversion(Box<Converter>, regcert_spec::Allocation),
}

/// Everything, with the peers before what is compared to them.
pub fn names() -> Vec<String> {
    let fixed = ["checker", "kernel", "z3", "conversion", "ion", "fastalloc"];
    let proved = ALLOCATORS.last().map(|best| format!("{best}+kernel"));
    fixed.iter().chain(ALLOCATORS).map(|&name| name.to_owned()).chain(proved).collect()
}

impl Subject {
    pub fn new(name: &str) -> Self {
        let session = |settings| Box::new(Session::new(&settings));
        match name {
            "ion" => Self::Peer(Algorithm::Ion, Box::default()),
            "fastalloc" => Self::Peer(Algorithm::Fastalloc, Box::default()),
            "checker" => Self::Checker,
            "kernel" => {
                Self::Prover(session(Settings { provers: Provers::Kernel, ..Default::default() }))
            }
            "z3" => Self::Prover(session(Settings { provers: Provers::Z3, ..Default::default() })),
            "conversion" => Self::Conversion(Box::default(), Default::default()),
            _ => {
                let proved = name.strip_suffix("+kernel");
                let allocator = proved.unwrap_or(name).to_owned();
                let settings = Settings { allocator, provers: Provers::Kernel, time_limit: None };
                Self::Ours {
                    session: session(settings),
                    proves: proved.is_some(),
                    output: Output::default(),
                }
            }
        }
    }

    /// Whether it makes an allocation, rather than judges Ion's.
    pub fn allocates(&self) -> bool {
        matches!(self, Self::Peer(..) | Self::Ours { .. })
    }

    /// Does its job on one function, and returns the allocation that it made or judged.
    pub fn run<'a>(
        &'a mut self,
        function: &SerializableFunction,
        ion: &'a Output,
    ) -> Result<&'a Output> {
        let env = function.machine_env();
        match self {
            Self::Peer(algorithm, ctx) => {
                let options = RegallocOptions { algorithm: *algorithm, ..Default::default() };
                return Ok(regalloc2::run_with_ctx(function, env, &options, ctx)?);
            }
            Self::Ours { session, proves, output } => {
                let run = if *proves { Session::run } else { Session::run_unproved };
                run(session, function, env, output)?;
                return Ok(output);
            }
            Self::Checker => {
                let mut checker = Checker::new(function, env);
                checker.prepare(ion);
                checker.run().map_err(|errors| format!("{errors:?}"))?;
            }
            Self::Prover(session) => session.validate(function, env, ion)?,
            Self::Conversion(converter, allocation) => {
                converter.load(function, env)?;
                converter.read(ion, allocation)?;
            }
        }
        Ok(ion)
    }
}
