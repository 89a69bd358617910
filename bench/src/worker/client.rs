//! The harness's end of a worker.

use super::protocol::{self, MARKER, Reply, Request};
use crate::case::{Refusal, Task, Timed};
use crate::data::compare_last;
use crate::options::Options;
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

pub struct Worker {
    pub version: String,
    /// The time of the first call of the kernel that was loaded last, if the worker reports one.
    pub compile_ns: Option<u64>,
    names: Vec<String>,
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    /// Its standard error, which is shown only if it dies.
    log: File,
}

impl Worker {
    /// A build of the harness as the worker `name`, or as the one for LaneVM's benchmarks.
    pub fn command(executable: &Path, name: Option<&str>, options: &Options) -> Command {
        let mut command = Command::new(executable);
        command.args(["--serve", name.unwrap_or(protocol::OURSELVES)]);
        command.args(["--threads", &options.threads().to_string(), "--engine", &options.engine.to_string()]);
        command
    }

    /// Starts the process. It is of use once [`greet`](Self::greet) has returned.
    pub fn spawn(mut command: Command) -> Result<Worker> {
        let log = tempfile::tempfile()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?);
        end_with_parent(&mut command);
        let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).context("the worker has no pipes")?;
        let replies = BufReader::new(replies);
        Ok(Worker { version: String::new(), compile_ns: None, names: Vec::new(), child, requests, replies, log })
    }

    pub fn greet(mut self) -> Result<Worker> {
        let hello = self.reply()?;
        ensure!(
            hello.protocol == protocol::VERSION,
            "it speaks protocol {}, not {}",
            hello.protocol,
            protocol::VERSION
        );
        (self.version, self.names) = (hello.version, hello.names);
        self.set_running(false);
        Ok(self)
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sets up one of LaneVM's benchmarks, as variant 0.
    pub fn open(&mut self, id: &str) -> Result<()> {
        crate::machine::share_cores(self.child.id());
        self.ask(&Request::Open { id: id.into() }, &[], &mut []).map(drop)
    }

    /// Sets up a peer's kernel, checks the result of each of its variants, and gives their number.
    pub fn load(&mut self, task: &mut Task) -> Result<usize> {
        let request = Request::Load { kernel: task.kernel.into(), slots: task.data.slots().to_vec() };
        let Reply { variants, compile_ns, .. } = self.ask(&request, &task.data.arrays(), &mut [])?;
        self.compile_ns = compile_ns;
        let mut result = vec![0; task.expected.len()];
        for variant in 0..variants {
            let bytes = self.ask(&Request::Result { variant }, &[], &mut result)?.bytes;
            ensure!(bytes == result.len(), "the result has {bytes} bytes, not {}", result.len());
            compare_last(task.data.slots(), &result, task.expected, task.tolerance)?;
        }
        Ok(variants)
    }

    pub fn close(&mut self) -> Result<()> {
        self.ask(&Request::Close {}, &[], &mut []).map(drop)
    }

    /// Sends a request and `arrays`. The bytes that follow the reply go into `result`, if they fit it exactly.
    fn ask(&mut self, request: &Request, arrays: &[&mut [u8]], result: &mut [u8]) -> Result<Reply> {
        self.set_running(true);
        let line = serde_json::to_string(request)? + "\n";
        let mut parts = [line.as_bytes()].into_iter().chain(arrays.iter().map(|array| &**array));
        let sent = parts.try_for_each(|part| self.requests.write_all(part));
        let reply = sent.map_err(|_| self.death()).and_then(|()| self.reply()).and_then(|reply| {
            if reply.bytes == result.len() {
                self.replies.read_exact(result)?;
            } else {
                std::io::copy(&mut (&mut self.replies).take(reply.bytes as u64), &mut std::io::sink())?;
            }
            Ok(reply)
        });
        self.set_running(false);
        reply
    }

    fn reply(&mut self) -> Result<Reply> {
        let mut line = Vec::new();
        while !line.starts_with(MARKER.as_bytes()) {
            line.clear();
            if self.replies.read_until(b'\n', &mut line)? == 0 {
                return Err(self.death());
            }
        }
        match serde_json::from_slice(&line[MARKER.len()..])? {
            Reply { error: Some(error), .. } => bail!(error),
            Reply { refusal: Some(reason), .. } => Err(Refusal(reason).into()),
            reply => Ok(reply),
        }
    }

    fn death(&mut self) -> anyhow::Error {
        let status = self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let mut log = Vec::new();
        // Without its last words, the status is all there is to say.
        let _ = self.log.rewind().and_then(|()| self.log.read_to_end(&mut log));
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
        anyhow!("its process ended ({status}): {}", lines[lines.len().saturating_sub(3)..].join(" "))
    }

    /// A worker is suspended between its turns, since idle thread pools spin for up to 200 ms.
    fn set_running(&mut self, running: bool) {
        if cfg!(unix) && matches!(self.child.try_wait(), Ok(None)) {
            #[cfg(unix)]
            // SAFETY: the child has not been reaped, so the id is still its own.
            unsafe {
                libc::kill(self.child.id() as libc::pid_t, if running { libc::SIGCONT } else { libc::SIGSTOP })
            };
        }
    }
}

/// A suspended worker would never notice that the harness has been killed. It must outlive the shell, though:
/// when that exits, the system hangs up on the suspended processes of its background jobs.
fn end_with_parent(_command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: each is one system call, which is safe between `fork` and `exec`.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(_command, || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::signal(libc::SIGHUP, libc::SIG_IGN);
            Ok(())
        })
    };
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Either fails only if the process has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One variant of what a worker has set up.
pub struct Turn<'a>(pub &'a mut Worker, pub usize);

impl Timed for Turn<'_> {
    fn time(&mut self, operations: u64, batches: usize) -> Result<Vec<f64>> {
        let times = self.0.ask(&Request::Time { variant: self.1, operations, batches }, &[], &mut [])?.times_ns;
        ensure!(times.len() == batches, "the worker timed {} batches, not {batches}", times.len());
        Ok(times)
    }
}
