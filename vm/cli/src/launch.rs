//! Runs a kernel as often as asked, times it, and delivers the results.

use crate::options::RunOptions;
use crate::output;
use crate::profile::Profile;
use anyhow::Result;
use lanevm::{Arg, Array, ErrorKind, Kernel, Outputs, Role, Vm, files};
use serde::Serialize;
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
}

type Named = Vec<(String, Array)>;

/// Any `.inout` buffers among `arrays` are in the order of the signature.
pub fn launch(vm: &Vm, kernel: &Kernel, arrays: Named, compile_time: Duration, options: &RunOptions) -> Result<()> {
    let program = kernel.program();
    let results = || program.signature().iter().filter(|parameter| matches!(parameter.role(), Role::Out | Role::InOut));
    if let Some(path) = &options.output {
        files::check_save(path, &results().map(|result| (result.name(), result.dtype())).collect::<Vec<_>>())?;
    }

    let (updated, fixed) = arrays.into_iter().partition(|(name, _)| results().any(|result| result.name() == name));
    let mut runner = Runner {
        kernel,
        fixed,
        updated,
        outputs: Vec::new(),
        labels: Vec::new(),
        times: Vec::new(),
        workspace_bytes: 0,
        profile: options.profile.then(Profile::default),
    };
    runner.repeat(options.repeat)?;

    let mut updated = runner.updated.iter().map(|(name, array)| (name.as_str(), array));
    let mut outputs = runner.labels.iter().zip(&runner.outputs).map(|(label, (_, array))| (label.as_str(), array));
    let results =
        results().filter_map(|result| if result.role() == Role::Out { outputs.next() } else { updated.next() });
    output::deliver(&results.collect::<Vec<_>>(), options.output.as_deref())?;

    if let Some(profile) = &runner.profile {
        _ = writeln!(std::io::stderr(), "{}", profile.table());
    }
    if let Some(path) = &options.stats {
        let times = &mut runner.times;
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
    /// What each output is called as a result. In `x = 2 * x`, that is not its name as an argument.
    labels: Vec<String>,
    times: Vec<Duration>,
    profile: Option<Profile>,
    workspace_bytes: usize,
}

impl Runner<'_> {
    fn repeat(&mut self, runs: u32) -> Result<()> {
        let originals = if runs > 1 { self.updated.clone() } else { Vec::new() };
        self.run_allocating()?;
        let mut reuses_outputs = true;
        for _ in 1..runs {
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
        let mut allocated = self.run()?;
        self.labels = allocated.iter().map(|(label, _)| label.to_owned()).collect();
        let declared = self.kernel.program().signature().iter().filter(|parameter| parameter.role() == Role::Out);
        let arrays = self.labels.iter().filter_map(|label| allocated.take(label));
        self.outputs.extend(declared.map(|parameter| parameter.name().to_owned()).zip(arrays));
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
