//! Reads LLVM's files by running llc with the plugin.

use crate::session::{Ending, Exports, Message, serve};
use crate::{Callbacks, Captured, Error, ImportError, Importer, Invocation, Outcome, Passes, Peer};
use crate::{Source, toolchain};
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

/// The functions of a `.ll` or `.bc` file, in order, as `peer` allocates them at -O2. They are the
/// same functions whatever the peer.
pub fn read_module(path: &Path, peer: Peer) -> Result<Vec<Captured>, Error> {
    let all = Mutex::new(Vec::new());
    // Nothing after stack-slot colouring is of use. Code is position-independent as in clang.
    let options = ["-O2", "-relocation-model=pic", "-stop-after=machine-cp", "-filetype=null"];
    let outcome = llc(path, &options, Some(peer))?.run(&Callbacks {
        allocator: None,
        judge: &|| Box::new(|function| all.lock().map(|mut all| all.push(function)).is_ok()),
        object: None,
        jobs: 1,
    })?;
    succeeded(path, outcome)?;
    Ok(all.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner()))
}

/// The functions of a MIR file from just before the allocator, each paired with its namesake in
/// one from just after the rewriter.
pub fn read_mir(before: &Path, after: &Path) -> Result<Vec<Captured>, Error> {
    let mut allocated: HashMap<_, _> = HashMap::new();
    for message in mir_messages(after, "-run-pass=regcert-after")? {
        if let Message::After { name, export, .. } = message {
            allocated.insert(name, export);
        }
    }
    let unmatched = |name: &str, has: &Path, lacks: &Path| {
        let (has, lacks) = (has.display(), lacks.display());
        Error::Input(format!(
            "`{name}` is in {has} but not in {lacks}: give two stages of one module"
        ))
    };
    let (mut importer, mut all) = (Importer::default(), Vec::new());
    for message in mir_messages(before, "-run-pass=regcert-before")? {
        let Message::Before { export, .. } = message else { continue };
        let source = importer.before(&export);
        let name = name_of(&source)?;
        let export = allocated.remove(&name).ok_or_else(|| unmatched(&name, before, after))?;
        all.push(Captured {
            name,
            source: before.display().to_string(),
            module: 0,
            position: all.len(),
            peer: None,
            allocate_seconds: 0.0,
            passes: Arc::new(Passes::default()),
            pair: Exports { source, after: export }.convert()?,
        });
    }
    allocated.keys().min().map_or(Ok(all), |name| Err(unmatched(name, after, before)))
}

fn name_of(source: &Result<Source, ImportError>) -> Result<String, Error> {
    match source {
        Ok(source) => Ok(source.function.name.clone()),
        Err(ImportError::Outside { function, .. }) => Ok(function.clone()),
        Err(ImportError::Protocol(cause)) => Err(Error::Protocol(cause.clone())),
    }
}

fn mir_messages(path: &Path, pass: &str) -> Result<Vec<Message>, Error> {
    let (sender, messages) = std::sync::mpsc::channel();
    let outcome = serve(&mut llc(path, &["-x=mir", pass], None)?, &|mut module| {
        while let Some(message) = module.channel.receive()? {
            if matches!(message, Message::End { .. }) {
                module.channel.reply(&[]);
                return Ok(Ending::Accepted);
            }
            sender.send(message).ok();
        }
        Ok(Ending::Interrupted)
    })?;
    succeeded(path, outcome)?;
    Ok(messages.try_iter().collect())
}

fn llc(input: &Path, options: &[&str], peer: Option<Peer>) -> Result<Invocation, Error> {
    let args = options.iter().chain(&["-o", "-", "--"]).map(OsString::from);
    let args: Vec<_> = args.chain([input.into()]).collect();
    let mut invocation = Invocation::new(&toolchain::default_llc(), &args, peer)?;
    invocation.command.stdout(Stdio::null());
    Ok(invocation)
}

fn succeeded(input: &Path, outcome: Outcome) -> Result<(), Error> {
    match outcome {
        Outcome::Accepted => Ok(()),
        _ => Err(Error::Input(format!("llc cannot compile {}: see its message", input.display()))),
    }
}
