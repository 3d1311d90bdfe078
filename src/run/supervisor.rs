//! Runs a program so that none of its descendants outlives it, its handle or this process.
//!
//! A supervisor process stands between regcert and the program. It is a subreaper, so every
//! orphaned descendant becomes its child, even one that has started a new session. It waits for the
//! end of a pipe whose only writer is regcert, so it also notices a SIGKILL, and regcert needs no
//! signal handler.

use libc::{c_int, pid_t};
use std::ffi::CStr;
use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::null_mut;

/// The signals that the supervisor passes on, since a program may send them to its parent.
const FORWARDED_SIGNALS: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

/// A program and its descendants. Dropping it kills them all, and waits for their end.
pub(super) struct ProcessTree {
    /// Its standard streams are the program's.
    pub supervisor: Child,
    shutdown_pipe: Option<PipeWriter>,
}

impl ProcessTree {
    /// Starts `command`. The program stays in this process's group, and so keeps the terminal.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let descriptor = reader.as_raw_fd();
        // SAFETY: `fork_program` takes no lock of Rust's, and does not use the global allocator.
        unsafe { command.pre_exec(move || fork_program(descriptor)) };
        Ok(Self { supervisor: command.spawn()?, shutdown_pipe: Some(writer) })
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.shutdown_pipe = None;
        // This fails only if SIGCHLD is ignored, and even then it waits.
        _ = self.supervisor.wait();
    }
}

fn check_result(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Returns in the process that is to execute the program. The calling process, a fork of regcert,
/// becomes its supervisor.
fn fork_program(shutdown_pipe: RawFd) -> io::Result<()> {
    // SAFETY: this process has one thread, and each pointer is to a local variable or a C string.
    unsafe {
        let (mut signals, mut old_mask) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut signals);
        libc::sigprocmask(libc::SIG_SETMASK, &signals, &mut old_mask);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        check_result(libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong))?;
        let signal_file = check_result(libc::signalfd(-1, &signals, libc::SFD_CLOEXEC))?;
        check_result(libc::access(c"/proc/self/fd".as_ptr(), libc::R_OK))?;
        let (regcert, program) = (libc::getppid(), check_result(libc::fork())?);
        if program == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            libc::sigprocmask(libc::SIG_SETMASK, &old_mask, null_mut());
            return Ok(());
        }
        // A SIGKILL for regcert's process group must not reach the supervisor.
        libc::setpgid(0, 0);
        for_each_numbered_entry(c"/proc/self/fd", |descriptor, directory| {
            if ![shutdown_pipe, signal_file, directory].contains(&descriptor) {
                libc::close(descriptor);
            }
        });
        wait_for_shutdown([shutdown_pipe, signal_file], regcert, program);
        // Each round makes the next generation the supervisor's children.
        while kill_children() > 0 {}
        libc::_exit(0)
    }
}

/// Returns when `program` has exited, or when the first of `descriptors` is closed. The second is a
/// signal file.
fn wait_for_shutdown(descriptors: [RawFd; 2], regcert: pid_t, program: pid_t) {
    let mut events = descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    // SAFETY: each pointer is to a local variable of the size that is passed with it.
    unsafe {
        while libc::poll(events.as_mut_ptr(), 2, -1) >= 0 && events[0].revents == 0 {
            let mut info: libc::signalfd_siginfo = std::mem::zeroed();
            libc::read(descriptors[1], (&raw mut info).cast(), size_of_val(&info));
            let signal = info.ssi_signo as c_int;
            if FORWARDED_SIGNALS.contains(&signal) && libc::getppid() == regcert {
                libc::kill(regcert, signal);
            }
            while let exited @ 1.. = libc::waitpid(-1, null_mut(), libc::WNOHANG) {
                if exited == program {
                    return;
                }
            }
        }
    }
}

/// Kills and reaps the children of this process, and returns their number.
fn kill_children() -> usize {
    let mut child_count = 0;
    // SAFETY: no memory is passed. `waitpid` returns 0 only for a running child, whose id cannot be
    // reused before it is reaped.
    for_each_numbered_entry(c"/proc", |pid, _| unsafe {
        let mut reaped = libc::waitpid(pid, null_mut(), libc::WNOHANG);
        if reaped == 0 && libc::kill(pid, libc::SIGKILL) == 0 {
            reaped = libc::waitpid(pid, null_mut(), 0);
        }
        child_count += usize::from(reaped == pid);
    });
    child_count
}

/// Calls `visit` with each name in the directory `path` that is a number, and with the directory's
/// file descriptor. The C library keeps its own allocator usable after a fork.
fn for_each_numbered_entry(path: &CStr, mut visit: impl FnMut(c_int, RawFd)) {
    // SAFETY: the stream is open until the end, and an entry is valid until the next `readdir`.
    unsafe {
        let stream = libc::opendir(path.as_ptr());
        if stream.is_null() {
            return;
        }
        while let entry = libc::readdir(stream)
            && !entry.is_null()
        {
            let name = CStr::from_ptr((&raw const (*entry).d_name).cast());
            if let Some(number) = name.to_str().ok().and_then(|name| name.parse().ok()) {
                visit(number, libc::dirfd(stream));
            }
        }
        libc::closedir(stream);
    }
}
