//! `regcert-wasm run`
//!
//! The module is compiled twice: once to collect its functions, which are then allocated and proved
//! in parallel, and once with the proved allocations.

use crate::input::{Allocator, load};
use crate::module::{Isa, Source};
use crate::wasi::{self, Exit};
use regalloc2::Output;
use regalloc2::serialize::SerializableFunction;
use regcert::run::{
    AllocatorOptions, Error, Ledger, Options, Outcome, Result, Session, Status, Subject, Worker,
    allocator_name, files, note,
};
use regcert::spec::{Allocation, legality};
use regcert_cranelift::Converter;
use std::cell::RefCell;
use std::path::PathBuf;
use wasmtime::error::Context;
use wasmtime::{Module, Val, ValType};

/// What `wasmtime run` exits with after a trap.
const TRAPPED: u8 = 134;

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm or .wat file
    module: PathBuf,
    /// The program's arguments, or those of the function to invoke
    #[arg(allow_negative_numbers = true)]
    arguments: Vec<String>,
    /// One of regcert's allocators, ion, fastalloc, or exec:PROGRAM
    #[arg(long, short, value_name = "NAME", value_parser = allocator_name)]
    #[arg(default_value = regcert::default_allocator())]
    allocator: String,
    /// Call this export and print its results [default: _start]
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,
    /// Write the compiled module to this file instead of running it
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// MODULE is a file from --save: run its machine code as it is, with no proof
    #[arg(long, conflicts_with_all = ["save", "allocator"])]
    precompiled: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    allocators: AllocatorOptions,
}

pub fn run(args: Args, target: Option<Isa>) -> Result<Status> {
    let failed = |error: wasmtime::Error| Error::file(&args.module, format_args!("{error:#}"));
    (args.options.list_file_accesses())
        .add_inputs([&args.module])
        .add_inputs(regcert::run::input::list_files(&[], std::slice::from_ref(&args.allocator))?)
        .add_outputs("--save", &args.save)
        .check_conflicts()?;
    let source = Source::read(&args.module, target)?;
    let compiled = match args.precompiled {
        true => source.bytes,
        false => match compile(&args, &source)? {
            Ok(compiled) => compiled,
            Err(status) => return Ok(status),
        },
    };
    if let Some(path) = &args.save {
        return files::write(path, compiled).map(|()| Status::Proved);
    }
    // SAFETY: Wasmtime has just made these bytes, or the user vouches for them by `--precompiled`.
    let module = unsafe { Module::deserialize(&source.engine, compiled) }.map_err(failed)?;
    match execute(&args, &module) {
        Ok(results) => files::print(results).map(|()| Status::Proved),
        Err(error) => match error.downcast_ref() {
            Some(&Exit(status)) => Ok(Status::Compiler(u8::try_from(status).unwrap_or(1))),
            None if error.is::<wasmtime::WasmBacktrace>() => {
                note(format_args!("regcert: {}: {error:#}", args.module.display()));
                Ok(Status::Compiler(TRAPPED))
            }
            None => Err(failed(error)),
        },
    }
}

/// The compiled module, or the status that says why some allocation cannot be used.
fn compile(args: &Args, source: &Source) -> Result<std::result::Result<Vec<u8>, Status>> {
    if !args.options.function.is_empty() {
        return Err(Error::input("`run` proves every function, so it takes no --function"));
    }
    let session = Session::new(args.options.clone(), args.allocators.clone());
    let (mut ledger, mut proved) = (Ledger::new(&session)?, Vec::new());
    let (path, functions) = (args.module.to_string_lossy(), source.functions()?);
    session.each(
        &functions,
        |worker, (name, function)| {
            CONVERTER.with_borrow_mut(|converter| {
                let failed =
                    |error| Error::file(&args.module, format_args!("function `{name}`: {error}"));
                load(converter, name, function).map_err(failed)?;
                allocate(worker, converter, &path, &args.allocator, function)
            })
        },
        |result| {
            let (outcome, output) = result?;
            proved.push(output);
            ledger.add_of_input(outcome).map(drop)
        },
    )?;
    match (ledger.finish()?, proved.into_iter().collect::<Option<Vec<_>>>()) {
        (Status::Proved, Some(outputs)) => source.compile_with(functions, outputs).map(Ok),
        // `--allow-undecided` cannot help a function that has no allocation at all.
        (status, _) => Ok(Err(status.max(Status::Undecided))),
    }
}

thread_local! {
    static CONVERTER: RefCell<Converter> = RefCell::default();
}

/// Allocates the function that `converter` holds, and proves the `Output` that Cranelift will get.
fn allocate(
    worker: &mut Worker,
    converter: &mut Converter,
    source: &str,
    allocator: &str,
    snapshot: &SerializableFunction,
) -> Result<(Outcome, Option<Output>)> {
    let (target, function) = (&converter.target().clone(), &converter.function().clone());
    let subject = Subject { source, target, function, allocator, passes: None };
    let (output, seconds, statistics) = if let Some(mut peer) = Allocator::peer(allocator) {
        let (output, seconds) = peer.run(snapshot).map_err(|error| subject.error(error))?;
        (output.clone(), seconds, None)
    } else {
        let made = match worker.allocate(subject)? {
            Ok(made) => made,
            Err(failure) => return Ok((*failure, None)),
        };
        let allocation = &made.allocation;
        if allocation.check(target, function).is_err()
            || legality::check(target, function, allocation).is_err()
        {
            let subject = Subject { function: &made.function, ..subject };
            return Ok((worker.prove(subject, allocation, made.seconds)?, None));
        }
        let mut output = Output::default();
        converter.write(allocation, &mut output);
        (output, made.seconds, made.statistics)
    };
    let mut allocation = Allocation::default();
    converter.read(&output, &mut allocation).map_err(|error| subject.error(error))?;
    let mut outcome = worker.prove(subject, &allocation, seconds)?;
    outcome.statistics = statistics;
    Ok((outcome, Some(output)))
}

/// Calls the export, and returns its results, one on each line.
fn execute(args: &Args, module: &Module) -> wasmtime::Result<String> {
    let command_line = [&[args.module.display().to_string()], &args.arguments[..]].concat();
    let (mut store, linker) = wasi::link(module, &command_line)?;
    let instance = linker.instantiate(&mut store, module)?;
    let name = args.invoke.as_deref().unwrap_or("_start");
    let function = instance.get_func(&mut store, name);
    let function = function
        .with_context(|| format!("it exports no function `{name}`; name one with --invoke"))?;
    let (ty, given) =
        (function.ty(&store), if args.invoke.is_some() { &args.arguments[..] } else { &[] });
    wasmtime::ensure!(
        given.len() == ty.params().len(),
        "`{name}` takes {} arguments",
        ty.params().len()
    );
    let value = |(ty, text): (ValType, &String)| {
        parse(&ty, text).with_context(|| format!("`{text}` is no {ty}"))
    };
    let params: Vec<Val> = ty.params().zip(given).map(value).collect::<wasmtime::Result<_>>()?;
    let mut results = vec![Val::I32(0); ty.results().len()];
    function.call(&mut store, &params, &mut results)?;
    Ok(results.iter().map(|result| show(result) + "\n").collect())
}

fn parse(ty: &ValType, text: &str) -> Option<Val> {
    match ty {
        ValType::I32 => text.parse().ok().map(Val::I32),
        ValType::I64 => text.parse().ok().map(Val::I64),
        ValType::F32 => text.parse::<f32>().ok().map(Val::from),
        ValType::F64 => text.parse::<f64>().ok().map(Val::from),
        _ => None,
    }
}

fn show(value: &Val) -> String {
    match *value {
        Val::I32(value) => value.to_string(),
        Val::I64(value) => value.to_string(),
        Val::F32(bits) => f32::from_bits(bits).to_string(),
        Val::F64(bits) => f64::from_bits(bits).to_string(),
        Val::V128(bits) => format!("{:#034x}", bits.as_u128()),
        _ => format!("{value:?}"),
    }
}
