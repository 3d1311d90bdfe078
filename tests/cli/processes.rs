//! Signals end regcert, and no process of an `exec:` allocator outlives its use.

use crate::Folder;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

const ALLOCATE: &str = "regcert allocate examples/sum.ra --prover kernel -a exec:./allocator";

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition is still false after 30 s");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Starts `command` in a process group of its own, as an interactive shell does.
fn spawn_job(directory: &Folder, command: &str) -> Child {
    let script = format!("exec env --default-signal {command}");
    directory.shell(&script).process_group(0).spawn().unwrap()
}

/// Sends `signal` to the process group of `job`, or else to its leader alone, and waits for its end.
fn signal_job(mut job: Child, signal: i32, is_for_group: bool) -> ExitStatus {
    let pid = job.id() as i32;
    // SAFETY: no memory is passed, and the id is of a child that is not reaped yet.
    assert_eq!(unsafe { libc::kill(if is_for_group { -pid } else { pid }, signal) }, 0);
    job.wait().unwrap()
}

/// A directory with an allocator that starts three descendants and then runs `action`. One ignores
/// signals, and one is an orphan in a new session. All four ids are in `pids` once `ready` exists.
fn create_allocator(action: &str) -> Folder {
    let directory = Folder::new();
    directory.script("descendant", "echo $$ >> pids; exec sleep 120");
    let script = format!(
        "echo $$ > pids
        ./descendant &
        (trap '' INT TERM HUP; ./descendant) &
        (setsid ./descendant &)
        until [ $(wc -l < pids) = 4 ]; do sleep 0.01; done
        touch ready
        {action}"
    );
    directory.script("allocator", &script);
    directory
}

fn count_survivors(directory: &Folder) -> usize {
    assert!(directory.path("ready").exists());
    let is_alive = |pid: &&str| std::fs::exists(format!("/proc/{pid}")).unwrap();
    directory.read("pids").lines().filter(is_alive).count()
}

#[test]
fn no_descendant_of_an_allocator_survives_the_command() {
    for (action, options, status, expected) in [
        ("wait", "--time-limit 2", 3, "ran out of time"),
        ("exit 1", "", 3, "ended without an answer"),
        ("echo '{}'; wait", "", 3, "missing field"),
        ("exec examples/spill_all.py", "", 0, "1 of 1 function proved"),
        ("exec examples/spill_all.py", "--json /dev/full", 2, "No space left"),
    ] {
        let directory = create_allocator(action);
        directory.run(status, &format!("{ALLOCATE} {options} > log 2>&1"));
        assert_eq!(count_survivors(&directory), 0, "{action}");
        assert!(directory.read("log").contains(expected), "{action}");
    }
}

#[test]
fn no_descendant_of_an_allocator_survives_a_signal() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
        for is_for_group in [true, false] {
            let directory = create_allocator("wait");
            let job = spawn_job(&directory, &format!("{ALLOCATE} > log 2>&1"));
            wait_until(|| directory.path("ready").exists());
            assert_eq!(count_survivors(&directory), 4);
            assert_eq!(signal_job(job, signal, is_for_group).signal(), Some(signal));
            wait_until(|| count_survivors(&directory) == 0);
        }
    }
}

/// Z3's `check` installs a SIGINT handler unless it is told not to, and each refutation calls it.
#[cfg(feature = "z3")]
#[test]
fn sigint_ends_a_run_that_is_inside_z3() {
    let directory = Folder::new();
    let command = "regcert validate -j2 $(yes examples/clobbered.ra | head -5000) 2> log";
    for _ in 0..4 {
        directory.write("log", "");
        let (job, mut was_caught) = (spawn_job(&directory, command), false);
        let count_refutations = || {
            let log = std::fs::read(directory.path("log")).unwrap();
            String::from_utf8_lossy(&log).matches("is refuted").count()
        };
        wait_until(|| count_refutations() >= 1);
        wait_until(|| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", job.id())).unwrap();
            let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
            was_caught |=
                u64::from_str_radix(mask.trim(), 16).unwrap() >> (libc::SIGINT - 1) & 1 == 1;
            count_refutations() >= 20
        });
        assert_eq!(signal_job(job, libc::SIGINT, true).signal(), Some(libc::SIGINT));
        assert!(!was_caught, "the process had a SIGINT handler");
    }
}
