//! `--allocator exec:PROGRAM`: a line of JSON to the program for each function, and a line back.

use super::supervisor::ProcessTree;
use super::{Allocated, Error, Result, Subject};
use regcert_spec::{Unit, json};
use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// Bytes in one answer.
const ANSWER_BYTES: u64 = 1 << 31;

/// The existing files among the words of `allocator`, if it is `exec:PROGRAM`.
pub(super) fn list_files(allocator: &str) -> Vec<PathBuf> {
    let words = allocator.strip_prefix("exec:").and_then(shlex::split).unwrap_or_default();
    words.into_iter().map(PathBuf::from).filter(|path| path.is_file()).collect()
}

/// A running allocator. Threads tend its pipes, so that it cannot block regcert past the time limit.
pub(super) struct Program {
    _processes: ProcessTree,
    requests: Sender<String>,
    answers: Receiver<std::io::Result<String>>,
}

impl Program {
    /// Starts `command`: a program and its arguments, split and unquoted as a shell would.
    pub fn start(command: &str) -> Result<Self> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::input(format_args!("cannot run the allocator `{command}`: {cause}"))
        };
        let words = shlex::split(command).ok_or_else(|| failed(&"a quote is not closed"))?;
        let (program, arguments) = words.split_first().ok_or_else(|| failed(&"it is blank"))?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut processes = ProcessTree::spawn(command).map_err(|error| failed(&error))?;
        let child = &mut processes.supervisor;
        let mut stdin = child.stdin.take().expect("it is piped");
        let mut stdout = BufReader::new(child.stdout.take().expect("it is piped"));
        let (requests, to_send) = mpsc::channel::<String>();
        std::thread::spawn(move || {
            to_send.iter().try_for_each(|line| stdin.write_all(line.as_bytes()))
        });
        let (received, answers) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            loop {
                let mut line = String::new();
                let read = stdout.by_ref().take(ANSWER_BYTES).read_line(&mut line);
                if matches!(read, Ok(0)) || received.send(read.map(|_| line)).is_err() {
                    break;
                }
            }
        });
        Ok(Self { _processes: processes, requests, answers })
    }

    /// The program's allocation of the subject, or why there is none.
    pub fn allocate<'f>(
        &mut self,
        subject: Subject<'f>,
        limit: Option<Duration>,
    ) -> std::result::Result<Allocated<'f>, String> {
        let (target, function) = (subject.target.clone(), subject.function.clone());
        let request = json::print([&Unit { target, function, allocations: Vec::new() }]);
        let start = Instant::now();
        // If the program is gone, the lack of an answer says so.
        _ = self.requests.send(request.clone());
        let answer = match self.answers.recv_timeout(limit.unwrap_or(Duration::MAX)) {
            Ok(answer) => answer.map_err(|error| format!("the allocator's answer: {error}"))?,
            Err(RecvTimeoutError::Timeout) => {
                return Err("the allocator ran out of time".to_owned());
            }
            Err(RecvTimeoutError::Disconnected) => {
                return Err("the allocator ended without an answer".to_owned());
            }
        };
        let elapsed = start.elapsed().as_secs_f64();
        let read = json::parse_with_allocation(&request, &answer);
        let mut unit = read.map_err(|error| format!("the allocator's answer: {error}"))?.remove(0);
        let made = unit.allocations.remove(0);
        // The proof is of the function that was given, whatever the round trip made of it.
        let mut function = Cow::Borrowed(subject.function);
        if let Some(invented @ [_, ..]) = unit.function.ops.get(function.ops.len()..) {
            function.to_mut().ops.extend_from_slice(invented);
        }
        let seconds = made.seconds.unwrap_or(elapsed);
        Ok(Allocated {
            function,
            allocation: made.allocation,
            seconds,
            statistics: None,
            optimality: None,
        })
    }
}
