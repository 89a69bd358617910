//! Runs a kernel as often as asked, times it, and delivers the results.

use crate::options::RunOptions;
use crate::profile::Profile;
use crate::{output, progress};
use anyhow::Result;
use lanevm::{Arg, Array, ErrorKind, Kernel, Outputs, Parameter, Role, Vm, files};
use serde::Serialize;
use std::collections::HashSet;
use std::io::Write;
use std::time::{Duration, Instant};

/// The version of the `--stats` format. New fields do not change it.
const STATS_VERSION: u32 = 1;

#[derive(Serialize)]
struct Stats {
    version: u32,
    engine: String,
    threads: usize,
    runs: usize,
    compile_ns: u128,
    min_ns: u128,
    median_ns: u128,
    instructions: usize,
    loop_nests: usize,
    workspace_bytes: usize,
    disk_hits: u64,
    disk_misses: u64,
    disk_writes: u64,
}

type Named = Vec<(String, Array)>;

/// Any `.inout` buffers among `arrays` are in the order of the signature.
pub fn launch(
    vm: &Vm,
    kernel: &Kernel,
    arrays: Named,
    compile_time: Duration,
    sample_rates: &[i64],
    options: &RunOptions,
) -> Result<()> {
    let program = kernel.program();
    let results = || program.signature().iter().filter(|parameter| matches!(parameter.role(), Role::Out | Role::InOut));
    if let Some(path) = &options.output {
        files::check_save(path, &results().map(|result| (result.result_name(), result.dtype())).collect::<Vec<_>>())?;
    }

    let sample_rate = output::sample_rate(results().map(Parameter::result_name), sample_rates, options)?;

    let written: HashSet<&str> = results().map(Parameter::name).collect();
    let (updated, fixed) = arrays.into_iter().partition(|(name, _)| written.contains(&**name));
    let mut runner = Runner {
        kernel,
        fixed,
        updated,
        outputs: Vec::new(),
        times: Vec::new(),
        workspace_bytes: 0,
        profile: options.profile.then(Profile::default),
    };
    progress::during("running", || runner.repeat(options.repeat))?;

    let (mut updated, mut outputs) = (runner.updated.iter(), runner.outputs.iter());
    let results = results().filter_map(|result| {
        let (_, array) = if result.role() == Role::Out { outputs.next() } else { updated.next() }?;
        Some((result.result_name(), array))
    });
    output::deliver(&results.collect::<Vec<_>>(), sample_rate, options)?;

    if let Some(profile) = &runner.profile {
        _ = writeln!(std::io::stderr(), "{}", profile.table());
    }
    if let Some(path) = &options.stats {
        let (times, cache) = (&mut runner.times, vm.cache_stats());
        times.sort_unstable();
        let stats = Stats {
            version: STATS_VERSION,
            engine: kernel.engine().to_string(),
            threads: vm.threads(),
            runs: times.len(),
            compile_ns: compile_time.as_nanos(),
            min_ns: times[0].as_nanos(),
            median_ns: (times[(times.len() - 1) / 2] + times[times.len() / 2]).as_nanos() / 2,
            instructions: program.instruction_count(),
            loop_nests: program.loop_nest_count(),
            workspace_bytes: runner.workspace_bytes,
            disk_hits: cache.disk_hits,
            disk_misses: cache.disk_misses,
            disk_writes: cache.disk_writes,
        };
        files::replace(path, (serde_json::to_string_pretty(&stats)? + "\n").as_bytes())?;
    }
    Ok(())
}

struct Runner<'a> {
    kernel: &'a Kernel,
    /// The arguments that the kernel only reads.
    fixed: Named,
    /// The `.inout` buffers, in the order of the signature.
    updated: Named,
    /// The `.out` buffers of the last run, which the next one writes into.
    outputs: Named,
    times: Vec<Duration>,
    profile: Option<Profile>,
    workspace_bytes: usize,
}

impl Runner<'_> {
    fn repeat(&mut self, runs: u32) -> Result<()> {
        let originals = if runs > 1 { self.updated.clone() } else { Vec::new() };
        self.run_allocating()?;
        let mut reuses_outputs = true;
        for done in 1..runs {
            progress::report(f64::from(done) / f64::from(runs));
            self.updated.clone_from(&originals);
            if reuses_outputs {
                match self.run() {
                    Ok(_) => continue,
                    // An output that `TRIM` has shortened is too small to run into. Nothing has been written.
                    Err(error) if error.kind() == ErrorKind::Shape => reuses_outputs = false,
                    Err(error) => return Err(error.into()),
                }
            }
            self.run_allocating()?;
        }
        Ok(())
    }

    fn run_allocating(&mut self) -> lanevm::Result<()> {
        self.outputs.clear();
        let allocated = self.run()?;
        let declared = self.kernel.program().signature().iter().filter(|parameter| parameter.role() == Role::Out);
        self.outputs.extend(declared.zip(allocated).map(|(own, (_, array))| (own.name().to_owned(), array)));
        Ok(())
    }

    fn run(&mut self) -> lanevm::Result<Outputs> {
        let read = self.fixed.iter().map(|(name, array)| Arg::named(name, array));
        let written = self.updated.iter_mut().chain(&mut self.outputs).map(|(name, array)| Arg::named(name, array));
        let mut args: Vec<Arg> = read.chain(written).collect();
        let start = Instant::now();
        let outputs = match &mut self.profile {
            None => self.kernel.run(&mut args)?,
            Some(profile) => {
                let (outputs, timings) = self.kernel.profile(&mut args)?;
                profile.add(timings);
                outputs
            }
        };
        self.times.push(start.elapsed());
        self.workspace_bytes = outputs.workspace_bytes();
        Ok(outputs)
    }
}
