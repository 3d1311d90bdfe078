//! Compiles a module with Wasmtime, and shows each function that reaches the register allocator.

use regalloc2::serialize::SerializableFunction;
use regalloc2::{Output, RegAllocError, Request};
use regcert::run::{Error, Result};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use wasmtime::{Config, Engine};

/// Each function of a module with its symbol, trampolines included, in the order of compilation.
pub type Functions = Vec<(String, SerializableFunction)>;

/// A machine that Cranelift compiles for.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Isa {
    /// x86-64-v3, which has AVX2.
    #[value(name = "x86_64", alias = "x86-64")]
    X86_64,
    /// ARMv8-A.
    Aarch64,
    /// RV64GCV.
    Riscv64,
}

/// An engine for `isa`, or for this machine.
fn engine(isa: Option<Isa>) -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    if let Some(isa) = isa {
        let (triple, features): (_, &[_]) = match isa {
            Isa::X86_64 => ("x86_64-unknown-linux-gnu", &["x86-64-v3"]),
            Isa::Aarch64 => ("aarch64-unknown-linux-gnu", &[]),
            Isa::Riscv64 => ("riscv64gc-unknown-linux-gnu", &["has_v"]),
        };
        config.target(triple)?;
        for feature in features {
            // SAFETY: Wasmtime refuses to load code for a feature that this processor lacks.
            unsafe { config.cranelift_flag_enable(feature) };
        }
    }
    Engine::new(&config)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Learns the symbol being compiled from Wasmtime's log, the only place that tells it in time.
struct Symbols(Mutex<Option<String>>);

static SYMBOLS: Symbols = Symbols(Mutex::new(None));

impl log::Log for Symbols {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target() == "wasmtime_internal_cranelift::compiler"
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata())
            && let message = record.args().to_string()
            && message.contains("compiling ")
            && let Some((_, symbol)) = message.split_once('"')
        {
            *lock(&self.0) = Some(symbol.trim_end_matches('"').to_owned());
        }
    }

    fn flush(&self) {}
}

/// A module that is not compiled yet.
pub struct Source {
    path: PathBuf,
    pub bytes: Vec<u8>,
    pub engine: Engine,
}

impl Source {
    pub fn read(path: &Path, isa: Option<Isa>) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::file(path, error))?;
        let engine = engine(isa).map_err(|error| Error::input(format_args!("{error:#}")))?;
        Ok(Self { path: path.to_owned(), bytes, engine })
    }

    /// Compiles it, one function at a time, with `allocate` in regalloc2's place.
    fn compile(
        &self,
        allocate: impl FnMut(Request) -> std::result::Result<(), RegAllocError> + Send + 'static,
    ) -> Result<Vec<u8>> {
        let allocate = Mutex::new(allocate);
        regalloc2::replace_hook(Some(Arc::new(move |request| lock(&allocate)(request))));
        let compiled = self.engine.precompile_module(&self.bytes);
        regalloc2::replace_hook(None);
        compiled.map_err(|error| Error::file(&self.path, format_args!("{error:#}")))
    }

    /// What Cranelift asks the register allocator for.
    pub fn functions(&self) -> Result<Functions> {
        // It is set already if this is not the first module.
        _ = log::set_logger(&SYMBOLS);
        log::set_max_level(log::LevelFilter::Trace);
        let (sender, receiver) = mpsc::channel();
        let mut count = 0;
        self.compile(move |request| {
            count += 1;
            let symbol = lock(&SYMBOLS.0).take().unwrap_or_else(|| format!("unnamed[{count}]"));
            let snapshot = regcert_cranelift::snapshot(request.function, request.env);
            sender.send((symbol, snapshot)).expect("the receiver outlives the compilation");
            (request.upstream)(request.options, request.ctx)
        })?;
        log::set_max_level(log::LevelFilter::Off);
        let functions: Functions = receiver.try_iter().collect();
        if functions.is_empty() {
            return Err(Error::file(
                &self.path,
                "no function of it reached the register allocator",
            ));
        }
        Ok(functions)
    }

    /// Compiles it again with an output for each of its `functions`, and makes sure that each goes
    /// to the very function that it was made for.
    pub fn compile_with(&self, functions: Functions, outputs: Vec<Output>) -> Result<Vec<u8>> {
        let mut pending = functions.into_iter().zip(outputs);
        self.compile(move |request| {
            let bytes = |function| postcard::to_vec(function).expect("it is plain data");
            let ((_, expected), output) =
                pending.next().expect("Wasmtime compiles the same functions each time");
            let given = regcert_cranelift::snapshot(request.function, request.env);
            assert!(
                bytes(&given) == bytes(&expected),
                "Cranelift lowered a function differently the second time"
            );
            request.ctx.output = output;
            Ok(())
        })
    }
}
