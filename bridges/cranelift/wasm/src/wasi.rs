//! As much of WASI preview 1 as a command needs for its arguments and standard streams.
//! `wasmtime-wasi` would double the build. There is no file system and no network.

use std::io::{Read, Write};
use std::time::{SystemTime, UNIX_EPOCH};
use wasmtime::error::Context;
use wasmtime::{Caller, Extern, Linker, Module, Result, Store, Val, ValType};

const WASI: &str = "wasi_snapshot_preview1";

// WASI's error numbers.
const SUCCESS: i32 = 0;
const BAD_DESCRIPTOR: i32 = 8;
const NOT_SUPPORTED: i32 = 52;

/// The program's arguments, each with its terminating zero.
type Arguments = Vec<Vec<u8>>;

/// The program called `proc_exit`.
#[derive(Debug, thiserror::Error)]
#[error("the program exited with status {0}")]
pub struct Exit(pub i32);

/// A module's linear memory.
struct Memory<'a>(&'a mut [u8]);

impl<'a> Memory<'a> {
    fn of(caller: &'a mut Caller<Arguments>) -> Result<(Self, &'a mut Arguments)> {
        let memory = caller.get_export("memory").and_then(Extern::into_memory);
        let (bytes, arguments) =
            memory.context("the module exports no `memory`")?.data_and_store_mut(caller);
        Ok((Self(bytes), arguments))
    }

    fn bytes(&mut self, at: usize, length: usize) -> Result<&mut [u8]> {
        self.0.get_mut(at..at + length).context("an argument of a WASI call is outside the memory")
    }

    fn put(&mut self, at: u32, bytes: &[u8]) -> Result<i32> {
        self.bytes(at as usize, bytes.len())?.copy_from_slice(bytes);
        Ok(SUCCESS)
    }

    fn put_size(&mut self, at: u32, size: usize) -> Result<i32> {
        self.put(at, &(size as u32).to_le_bytes())
    }

    /// Buffer `index` of a list of `iovec`s.
    fn buffer(&mut self, list: u32, index: u32) -> Result<&mut [u8]> {
        let entry =
            u64::from_le_bytes((&*self.bytes(list as usize + 8 * index as usize, 8)?).try_into()?);
        self.bytes(entry as u32 as usize, (entry >> 32) as usize)
    }
}

fn args_sizes_get(mut caller: Caller<Arguments>, count: u32, size: u32) -> Result<i32> {
    let (mut memory, arguments) = Memory::of(&mut caller)?;
    memory.put_size(count, arguments.len())?;
    memory.put_size(size, arguments.iter().map(Vec::len).sum())
}

fn args_get(mut caller: Caller<Arguments>, mut pointers: u32, mut text: u32) -> Result<i32> {
    let (mut memory, arguments) = Memory::of(&mut caller)?;
    for argument in arguments {
        memory.put(pointers, &text.to_le_bytes())?;
        memory.put(text, argument)?;
        (pointers, text) = (pointers.wrapping_add(4), text.wrapping_add(argument.len() as u32));
    }
    Ok(SUCCESS)
}

fn environ_sizes_get(mut caller: Caller<Arguments>, count: u32, size: u32) -> Result<i32> {
    let (mut memory, _) = Memory::of(&mut caller)?;
    memory.put_size(count, 0)?;
    memory.put_size(size, 0)
}

fn clock_time_get(
    mut caller: Caller<Arguments>,
    _clock: u32,
    _precision: u64,
    time: u32,
) -> Result<i32> {
    let nanoseconds = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64;
    Memory::of(&mut caller)?.0.put(time, &nanoseconds.to_le_bytes())
}

/// The same bytes on every run, so that runs can be compared.
fn random_get(mut caller: Caller<Arguments>, at: u32, length: u32) -> Result<i32> {
    fastrand::Rng::with_seed(0)
        .fill(Memory::of(&mut caller)?.0.bytes(at as usize, length as usize)?);
    Ok(SUCCESS)
}

fn fd_write(
    mut caller: Caller<Arguments>,
    fd: u32,
    list: u32,
    count: u32,
    done: u32,
) -> Result<i32> {
    let mut stream: Box<dyn Write> = match fd {
        1 => Box::new(std::io::stdout()),
        2 => Box::new(std::io::stderr()),
        _ => return Ok(BAD_DESCRIPTOR),
    };
    let ((mut memory, _), mut total) = (Memory::of(&mut caller)?, 0);
    for index in 0..count {
        let buffer = memory.buffer(list, index)?;
        stream.write_all(buffer)?;
        total += buffer.len();
    }
    stream.flush()?;
    memory.put_size(done, total)
}

fn fd_read(
    mut caller: Caller<Arguments>,
    fd: u32,
    list: u32,
    count: u32,
    done: u32,
) -> Result<i32> {
    if fd != 0 {
        return Ok(BAD_DESCRIPTOR);
    }
    let (mut memory, _) = Memory::of(&mut caller)?;
    for index in 0..count {
        let buffer = memory.buffer(list, index)?;
        if !buffer.is_empty() {
            let length = std::io::stdin().read(buffer)?;
            return memory.put_size(done, length);
        }
    }
    memory.put_size(done, 0)
}

/// A store and a linker for `module`. Other WASI calls fail, and other imported functions trap.
pub fn link(
    module: &Module,
    arguments: &[String],
) -> Result<(Store<Arguments>, Linker<Arguments>)> {
    let mut linker = Linker::new(module.engine());
    linker.allow_shadowing(true);
    for import in module.imports().filter(|import| import.module() == WASI) {
        let returns_errno = |ty: &&wasmtime::FuncType| {
            matches!(ty.results().collect::<Vec<_>>()[..], [ValType::I32])
        };
        if let Some(ty) = import.ty().func().filter(returns_errno) {
            linker.func_new(WASI, import.name(), ty.clone(), |_, _, results| {
                results[0] = Val::I32(NOT_SUPPORTED);
                Ok(())
            })?;
        }
    }
    linker
        .func_wrap(WASI, "args_sizes_get", args_sizes_get)?
        .func_wrap(WASI, "args_get", args_get)?
        .func_wrap(WASI, "environ_sizes_get", environ_sizes_get)?
        .func_wrap(WASI, "environ_get", |_: u32, _: u32| SUCCESS)?
        .func_wrap(WASI, "clock_time_get", clock_time_get)?
        .func_wrap(WASI, "random_get", random_get)?
        .func_wrap(WASI, "fd_write", fd_write)?
        .func_wrap(WASI, "fd_read", fd_read)?
        // Tells libc that there is no directory to open files in.
        .func_wrap(WASI, "fd_prestat_get", |_: u32, _: u32| BAD_DESCRIPTOR)?
        .func_wrap(WASI, "proc_exit", |status: i32| -> Result<()> { Err(Exit(status).into()) })?
        .define_unknown_imports_as_traps(module)?;
    let arguments = arguments.iter().map(|argument| [argument.as_bytes(), &[0]].concat()).collect();
    Ok((Store::new(module.engine(), arguments), linker))
}
