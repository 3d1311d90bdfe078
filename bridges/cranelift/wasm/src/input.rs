//! Modules as input for the commands that `regcert` and `regcert-wasm` share.

use crate::module::{Isa, Source};
use cpu_time::ThreadTime;
use regalloc2::serialize::SerializableFunction;
use regalloc2::{Algorithm, Ctx, Output, RegallocOptions};
use regcert::run::input::{self, Format, Input};
use regcert::run::{Error, Result, is_peer};
use regcert::spec::{Allocation, NamedAllocation, Unit};
use regcert_cranelift::{Converter, Session, Settings};
use std::path::Path;
use std::sync::Arc;

type Failure = Box<dyn std::error::Error>;

/// An allocator that gives an `Output`.
#[expect(clippy::large_enum_variant, reason = "there is one value of it at a time")]
pub enum Allocator {
    Peer(Algorithm, Box<Ctx>),
    Ours(Box<Session>, Output),
}

impl Allocator {
    /// One of regalloc2's allocators.
    pub fn peer(name: &str) -> Option<Self> {
        let algorithm = match name {
            "ion" => Algorithm::Ion,
            "fastalloc" => Algorithm::Fastalloc,
            _ => return None,
        };
        Some(Self::Peer(algorithm, Box::default()))
    }

    fn ours(name: &str) -> Self {
        let settings = Settings { allocator: name.to_owned(), ..Settings::default() };
        Self::Ours(Box::new(Session::new(&settings)), Output::default())
    }

    /// The unproved allocation, and its CPU time.
    pub fn run(
        &mut self,
        function: &SerializableFunction,
    ) -> std::result::Result<(&Output, f64), Failure> {
        let (env, start) = (function.machine_env(), ThreadTime::now());
        let output = match self {
            Self::Peer(algorithm, ctx) => {
                let options = RegallocOptions { algorithm: *algorithm, ..Default::default() };
                regalloc2::run_with_ctx(function, env, &options, ctx)?
            }
            Self::Ours(session, output) => {
                session.run_unproved(function, env, output)?;
                output
            }
        };
        Ok((output, start.elapsed().as_secs_f64()))
    }
}

/// Gives `converter` a function, with its frequencies and names.
pub fn load(
    converter: &mut Converter,
    name: &str,
    function: &SerializableFunction,
) -> std::result::Result<(), Failure> {
    converter.load(function, function.machine_env())?;
    converter.estimate_frequencies(function);
    converter.label(name);
    Ok(())
}

/// Turns a module into functions with their allocations.
pub struct Reader {
    pub target: Option<Isa>,
    /// The allocators to run if the command names none.
    pub default: &'static [&'static str],
    /// Whether to run regcert's allocators too, for a command that does not run them itself.
    pub runs_ours: bool,
}

impl Reader {
    /// From now on, the shared commands read modules.
    pub fn install(self) {
        let read = Box::new(move |path: &Path, allocators: &[String]| self.read(path, allocators));
        input::set_format(Format { extensions: &["wasm", "wat"], read });
    }

    fn allocators<'a>(&self, asked: &'a [String]) -> Result<Vec<(&'a str, Allocator)>> {
        let defaults = if asked.is_empty() { self.default } else { &[] };
        let mut allocators = Vec::new();
        for name in asked.iter().map(String::as_str).chain(defaults.iter().copied()) {
            if let Some(peer) = Allocator::peer(name) {
                allocators.push((name, peer));
            } else if regcert_cranelift::ALLOCATORS.contains(&name) && self.runs_ours {
                allocators.push((name, Allocator::ours(name)));
            } else if is_peer(name) || self.runs_ours {
                let ours = regcert_cranelift::ALLOCATORS.join(", ");
                return Err(Error::input(format_args!(
                    "`{name}` cannot allocate for Wasmtime here; choose from ion, fastalloc, {ours}"
                )));
            }
        }
        Ok(allocators)
    }

    fn read(&self, path: &Path, asked: &[String]) -> Result<Vec<Input>> {
        let (mut allocators, mut converter) = (self.allocators(asked)?, Converter::default());
        let mut unit = |name: &str, function: &SerializableFunction| {
            load(&mut converter, name, function)?;
            let mut allocations = Vec::new();
            for (name, allocator) in &mut allocators {
                let ((output, seconds), mut allocation) =
                    (allocator.run(function)?, Allocation::default());
                converter.read(output, &mut allocation)?;
                allocations.push(NamedAllocation {
                    allocator: (*name).to_owned(),
                    seconds: Some(seconds),
                    allocation,
                });
            }
            let (target, function) = (converter.target().clone(), converter.function().clone());
            Ok::<_, Failure>(Unit { target, function, allocations })
        };
        let source: Arc<str> = path.to_string_lossy().into();
        let input = |(name, function): (String, SerializableFunction)| match unit(&name, &function)
        {
            Ok(unit) => Ok(Input { source: source.clone(), unit: Ok(unit), passes: Vec::new() }),
            Err(error) => Err(Error::file(path, format_args!("function `{name}`: {error}"))),
        };
        Source::read(path, self.target)?.functions()?.into_iter().map(input).collect()
    }
}
