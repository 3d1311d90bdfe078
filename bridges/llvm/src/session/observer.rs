//! Preloads the observer into a command, and serves its reports. `plugin/observer/` is the other
//! end.
//!
//! Each connection carries one report of a file that a process has just opened. The process waits
//! for the reply, so its `/proc` directory gives the file even if that is temporary. One byte
//! allows the access, and closing the connection refuses it.

use super::provenance::{Access, Process, Provenance};
use super::socket::Listener;
use crate::Error;
use crate::toolchain::{ExistingOutput, Observation};
use std::collections::hash_map::{Entry, HashMap};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The fields of `Report` in the observer.
struct Report {
    start_time: u64,
    descriptor: i32,
    access: Access,
    has_plugin: bool,
}

impl Report {
    fn read(stream: &mut UnixStream) -> io::Result<Self> {
        fn read_bytes<const N: usize>(stream: &mut UnixStream) -> io::Result<[u8; N]> {
            let mut bytes = [0; N];
            stream.read_exact(&mut bytes).map(|()| bytes)
        }
        Ok(Self {
            start_time: u64::from_ne_bytes(read_bytes(stream)?),
            descriptor: i32::from_ne_bytes(read_bytes(stream)?),
            access: match u16::from_ne_bytes(read_bytes(stream)?) {
                0 => Access::Read,
                1 => Access::Write,
                _ => Access::Create,
            },
            has_plugin: read_bytes(stream)? != [0; 2],
        })
    }
}

/// The server for the observers of one command.
pub(super) struct Observer<'a> {
    pub listener: Listener,
    provenance: Provenance<'a>,
    /// Keeps the path in `LD_PRELOAD` valid, where that names a file descriptor.
    _library: File,
}

impl<'a> Observer<'a> {
    /// Sets the environment of `command`, after any library that it preloads already.
    pub fn attach(
        observation: &'a Observation,
        existing_outputs: &'a [ExistingOutput],
        command: &mut Command,
    ) -> Result<Self, Error> {
        let failed = |error| Error::io(observation.library.display(), error);
        let library = File::open(&observation.library).map_err(failed)?;
        let mut path = observation.library.clone();
        // The dynamic loader splits `LD_PRELOAD` at spaces and colons, and has no escape for them.
        if path.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte)) {
            path = format!("/proc/{}/fd/{}", std::process::id(), library.as_raw_fd()).into();
        }
        let preloaded = std::env::var_os("LD_PRELOAD").into_iter().chain([path.into()]);
        command.env("LD_PRELOAD", Vec::from_iter(preloaded).join(":".as_ref()));

        let listener =
            Listener::bind().map_err(|it| Error::io("cannot listen for file accesses", it))?;
        command.env("REGCERT_OBSERVER_SOCKET", &listener.name);
        let hosts = observation.plugin_hosts.iter().map(|host| host.as_os_str());
        let hosts = hosts.flat_map(|host| ["\n".as_ref(), host, "\n".as_ref()]);
        command.env("REGCERT_PLUGIN_HOSTS", OsString::from_iter(hosts));
        match &observation.plugin {
            Some(plugin) => command.env("REGCERT_PLUGIN", plugin),
            None => command.env_remove("REGCERT_PLUGIN"),
        };
        let ids = existing_outputs.iter().map(|it| format!("[{}:{}]", it.id.0, it.id.1));
        command.env("REGCERT_EXISTING_OUTPUTS", String::from_iter(ids));
        let provenance = Provenance::new(observation, existing_outputs);
        Ok(Self { listener, provenance, _library: library })
    }

    /// Serves reports until the listener is stopped. The result is the first refusal, if any.
    pub fn serve(self) -> (Provenance<'a>, Result<(), Error>) {
        let (mut provenance, mut result) = (self.provenance, Ok(()));
        let mut processes = HashMap::new();
        let accepted = self.listener.accept_all(|mut stream, pid| {
            // A process that was killed sends no whole report, and uses no file.
            let Ok(report) = Report::read(&mut stream) else { return };
            match handle_report(&mut provenance, &mut processes, pid, &report) {
                Ok(()) => _ = stream.write_all(&[1]),
                Err(error) if result.is_ok() => result = Err(error),
                Err(_) => {}
            }
        });
        let accepted =
            accepted.map_err(|error| Error::io("cannot listen for file accesses", error));
        (provenance, result.and(accepted))
    }
}

/// `processes` has the index in `provenance` of each process, by its ID and its start time.
fn handle_report(
    provenance: &mut Provenance,
    processes: &mut HashMap<(u32, u64), usize>,
    pid: u32,
    report: &Report,
) -> Result<(), Error> {
    let directory = PathBuf::from(format!("/proc/{pid}"));
    let failed = |error| Error::io(format!("cannot inspect the compiler's process {pid}"), error);
    let index = match processes.entry((pid, report.start_time)) {
        Entry::Occupied(entry) => *entry.get(),
        Entry::Vacant(entry) => {
            *entry.insert(provenance.add_process(read_process(&directory).map_err(failed)?))
        }
    };
    let descriptor = directory.join(format!("fd/{}", report.descriptor));
    let path = descriptor.read_link().map_err(failed)?;
    let metadata = descriptor.metadata().map_err(failed)?;
    provenance.set_has_plugin(index, report.has_plugin);
    if report.access != Access::Read {
        provenance.record_write(index, path, &metadata, report.access);
    } else if metadata.is_file() {
        provenance.check_not_output(index, &metadata)?;
        provenance.check_read(index, &path, &File::open(descriptor).map_err(failed)?)?;
    } else {
        provenance.record_pipe_read(index);
    }
    Ok(())
}

fn read_process(directory: &Path) -> io::Result<Process> {
    let command_line = fs::read(directory.join("cmdline"))?;
    let words = command_line.split(|byte| *byte == 0).map(|it| OsString::from_vec(it.to_vec()));
    let args = Vec::from_iter(words.skip(1));
    Ok(Process::new(directory.join("exe").read_link()?, &args, &directory.join("cwd")))
}
