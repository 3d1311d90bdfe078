//! clang's driver says under `-###` what it would run, so regcert need not know its options.

use super::arguments::{Arguments, strip_prefix};
use super::job::{Job, Role, downstream};
use super::plugin::Host;
use super::precedent::Precedent;
use super::{Invocation, Observation, Peer, Version, joined, locate, output_of};
use crate::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

const VERSION_LABEL: &str = "clang version ";
/// Such a file can change while the command line stays the same.
const CONFIGURATION_LABEL: &str = "Configuration file: ";
/// Precedes a job that runs in the driver's own process.
const IN_PROCESS_LABEL: &str = "\n (in-process)\n";

/// The line of `banner` that shows it to be clang's.
pub(super) fn version_line(banner: &str) -> Option<&str> {
    banner.lines().find(|line| line.contains(VERSION_LABEL))
}

/// What a program says under `-###`.
pub(super) enum Answer {
    /// It lists clang's jobs.
    Jobs(DryRun),
    /// An option such as `--help` ends clang before it plans any job.
    EarlyExit,
    /// It does not answer as clang does.
    Other,
}

/// What clang would do with some arguments.
pub(super) struct DryRun {
    version_line: String,
    tools: Option<PathBuf>,
    /// `None` if clang rejects the arguments.
    jobs: Option<Vec<Job>>,
    /// The file of the precedent that stands in for clang's answer.
    precedent: Option<PathBuf>,
}

/// Asks `compiler` for its jobs, unless a precedent has the answer.
pub(super) fn query_driver(compiler: &Path, args: &[OsString]) -> Result<Answer, Error> {
    let precedent = Precedent::of(compiler, args);
    if let Some(known) = precedent.as_ref().and_then(|it| DryRun::recall(it, args)) {
        return Ok(Answer::Jobs(known));
    }
    let output = output_of(Command::new(compiler).arg("-###").args(args))?;
    let jobs = output.status.success().then(|| Job::parse_all(&output.stderr));
    let text = String::from_utf8_lossy(&output.stderr);
    if let (Some(precedent), Some([job])) = (precedent, jobs.as_deref())
        && matches_precedent(job, &precedent)
        && text.contains(IN_PROCESS_LABEL)
        && !text.contains(CONFIGURATION_LABEL)
    {
        let banner = text.split_inclusive('\n').take_while(|line| !line.starts_with(' '));
        // Without it, the next run asks again.
        precedent.remember(&banner.collect::<String>()).ok();
    }
    // A script that redirects standard error hides the jobs, and must not pass for `--help`.
    let has_replied = !output.stdout.is_empty() || !output.stderr.is_empty();
    Ok(match DryRun::new(&text, jobs) {
        Some(dry_run) => Answer::Jobs(dry_run),
        None if has_replied && Job::parse_all(&output.stdout).is_empty() => Answer::EarlyExit,
        None => Answer::Other,
    })
}

/// Whether `job` does as guessed, in the very program that was named: behind a script or a compiler
/// cache, clang can change unnoticed.
fn matches_precedent(job: &Job, Precedent { guess, program, .. }: &Precedent) -> bool {
    job.generates_code()
        && job.check_supported().is_ok()
        && !embeds_bitcode(job)
        && !job.has(|arg| arg.starts_with('@'))
        && job.0.last().is_some_and(|input| input == guess.source)
        && job.output() == Some(guess.output.as_os_str())
        && locate(job.program()).as_ref() == Some(program)
}

/// Whether this is the second job of `-fembed-bitcode`, to which the driver passes no `-fplugin`.
fn embeds_bitcode(job: &Job) -> bool {
    job.may_generate_code() && job.has(|arg| arg.starts_with("-fembed-bitcode="))
}

/// A command that prints what `args` print, and under which the driver runs no job.
pub(super) fn build_query(compiler: &Path, version_line: &str, args: &[OsString]) -> Invocation {
    Invocation::plain(compiler, version_line).with_args(&["-###".into()]).with_args(args)
}

impl DryRun {
    fn new(banner: &str, jobs: Option<Vec<Job>>) -> Option<Self> {
        let tools = banner.lines().find_map(|line| line.strip_prefix("InstalledDir: "));
        let version_line = version_line(banner)?.to_owned();
        Some(Self { version_line, tools: tools.map(PathBuf::from), jobs, precedent: None })
    }

    fn recall(precedent: &Precedent, args: &[OsString]) -> Option<Self> {
        let mut job = vec![precedent.program.clone().into(), "-cc1".into(), "-emit-obj".into()];
        for pair @ [option, file] in args.array_windows() {
            if option == "-MF" {
                job.extend(["-dependency-file".into(), file.clone()]);
            } else if option == "-include" || option == "-imacros" {
                job.extend(pair.clone());
            }
        }
        let guess = &precedent.guess;
        job.extend(["-o".into(), guess.output.clone().into(), guess.source.to_owned()]);
        let known = Self::new(&precedent.recall()?, Some(vec![Job(job)]))?;
        Some(Self { precedent: Some(precedent.file.clone()), ..known })
    }

    pub fn invocation(
        self,
        compiler: &Path,
        args: &[OsString],
        peer: Option<Peer>,
    ) -> Result<Invocation, Error> {
        let version = Version::supported(VERSION_LABEL, &self.version_line)?;
        let host = Host { version, tools: self.tools.as_deref(), library: None };
        let mut invocation = Invocation::plain(compiler, &self.version_line);
        invocation.precedent = self.precedent;
        let arguments = Arguments::expand(args, Path::new(""));
        arguments.check_readable()?;
        if let Some(mode) = arguments.words.first().filter(|it| strip_prefix(it, "-cc1").is_some())
        {
            return Err(Error::Unseen(format!(
                "`{}` bypasses clang's driver, so regcert cannot tell what code it generates: run \
                 the driver, and pass frontend options with -Xclang",
                mode.display()
            )));
        }
        invocation.inputs = arguments.response_files;
        let Some(mut jobs) = self.jobs else {
            // clang will say what is wrong. Should it succeed after all, that module is missed,
            // and the observer lists the files to delete.
            invocation.modules.push(None);
            invocation.observation = Some(plan_observation(&[], &host)?);
            return Ok(invocation.with_args(args));
        };
        // A `-###` that reaches a job is the value of another option.
        let is_value = jobs.iter().any(|job| job.has(|arg| arg.contains("-###")));
        if args.iter().any(|arg| arg == "-###") && !is_value {
            return Ok(build_query(compiler, &self.version_line, args));
        }
        for job in &mut jobs {
            invocation.inputs.extend(job.expand_response_files()?);
        }
        jobs.iter().try_for_each(Job::check_supported)?;
        list_files(&mut invocation, &jobs);
        hook_compilers(&mut invocation, &jobs, &host, peer)?;
        for job in jobs.iter().filter(|job| job.role() == Role::Linker) {
            hook_link(&mut invocation, job, &host, peer)?;
        }
        if jobs.iter().any(|job| job.role() == Role::Linker || embeds_bitcode(job))
            || !invocation.open_existing_outputs().is_empty()
        {
            invocation.observation = Some(plan_observation(&jobs, &host)?);
        }
        Ok(invocation.with_args(args))
    }
}

/// Enters the files that `jobs` read and write, and the modules that they must report.
fn list_files(invocation: &mut Invocation, jobs: &[Job]) {
    for (index, job) in jobs.iter().enumerate() {
        let is_intermediate =
            |path: &PathBuf| jobs[..index].iter().any(|it| it.output() == Some(path.as_os_str()));
        invocation.inputs.extend(job.list_inputs().into_iter().filter(|it| !is_intermediate(it)));
        invocation.side_outputs.extend(job.list_side_outputs().into_iter().map(Path::to_owned));
        invocation.side_outputs.extend(job.output().map(PathBuf::from));
        let files = downstream(&jobs[index..]);
        if job.role() == Role::Linker {
            let first_output = job.0.iter().skip_while(|arg| *arg != "-o").nth(1);
            let overridden = first_output.filter(|it| job.output() != Some(it.as_os_str()));
            invocation.overridden_output = overridden.map(PathBuf::from);
        }
        if job.role() == Role::Compiler && !job.generates_code() {
            invocation.codeless_outputs.extend(job.output().map(PathBuf::from));
        }
        if job.generates_code() {
            let assembled = files.get(1).filter(|_| job.has(|arg| arg == "-S"));
            invocation.assembled.extend(assembled.map(|it| (invocation.modules.len(), it.clone())));
            invocation.modules.push(files.last().cloned());
        } else if job.may_generate_code() || job.role() == Role::Linker {
            invocation.images = Vec::from_iter(files.last().cloned());
        } else {
            continue;
        }
        invocation.outputs.extend(files);
    }
}

fn hook_compilers(
    invocation: &mut Invocation,
    jobs: &[Job],
    host: &Host,
    peer: Option<Peer>,
) -> Result<(), Error> {
    // The observer allows only a process with the plugin to read bitcode, as a compiler may.
    let links = jobs.iter().any(|job| job.role() == Role::Linker);
    let reads_bitcode =
        |job: &Job| links && job.role() == Role::Compiler && job.has(|it| it == "ir");
    let needs_plugin = |job: &Job| job.may_generate_code() || reads_bitcode(job);
    if jobs.iter().any(embeds_bitcode) {
        if let Some(peer) = peer {
            return Err(Error::Toolchain(format!(
                "clang takes no -mllvm option with -fembed-bitcode, so {} cannot be selected: drop \
                 --allocator or -fembed-bitcode",
                peer.name()
            )));
        }
    } else if jobs.iter().any(needs_plugin) {
        invocation.command.arg(joined("-fplugin=", &host.plugin()?));
        let options = peer.into_iter().flat_map(Peer::options);
        invocation.command.args(options.flat_map(|option| ["-mllvm".into(), option]));
    }
    Ok(())
}

fn hook_link(
    invocation: &mut Invocation,
    link: &Job,
    host: &Host,
    peer: Option<Peer>,
) -> Result<(), Error> {
    let (version, major) = (host.version, Version::SUPPORTED);
    if link.is_usable_lld(version)? {
        let peer_options = peer.into_iter().flat_map(Peer::options).map(OsString::from);
        for option in [joined("-load=", &host.plugin()?)].into_iter().chain(peer_options) {
            invocation.command.args(["-Xlinker", "-mllvm", "-Xlinker"]).arg(option);
        }
    } else if link.asks_for_lto() {
        // The observer would refuse the bitcode too, but only after the sources are compiled.
        return Err(Error::Unseen(format!(
            "with -flto the linker generates the code, and regcert can prove it only in the lld of \
             LLVM {version}: add -fuse-ld=lld (Debian: apt install lld-{major}), or drop -flto"
        )));
    }
    Ok(())
}

fn plan_observation(jobs: &[Job], host: &Host) -> Result<Observation, Error> {
    let with_role = |role| jobs.iter().filter(move |job| job.role() == role);
    let embedding_job = jobs.iter().find(|job| embeds_bitcode(job));
    Ok(Observation {
        library: host.observer()?,
        plugin: embedding_job.map(|_| host.plugin()).transpose()?,
        plugin_hosts: Vec::from_iter(embedding_job.and_then(|job| locate(job.program()))),
        checks_links: embedding_job.is_some() || with_role(Role::Linker).next().is_some(),
        compilers: with_role(Role::Compiler)
            .chain(with_role(Role::Assembler))
            .filter_map(|job| locate(job.program()))
            .collect(),
        linkers: with_role(Role::Linker).filter_map(|job| locate(job.program())).collect(),
        assembler_outputs: with_role(Role::Assembler)
            .filter_map(Job::output)
            .map(PathBuf::from)
            .collect(),
    })
}
