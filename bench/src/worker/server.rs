//! A worker's end, for LaneVM's own benchmarks and for the peers that are written in Rust or C.

use super::protocol::{self, MARKER, Reply, Request};
use crate::Suite;
use crate::ballast::Ballast;
use crate::case::{Subject, Timed};
use crate::data::{Data, Slot};
use crate::options::Options;
use crate::peers::c::Compiled;
use crate::peers::loops::{Bind, Crew};
use crate::peers::{Home, PEERS};
use crate::suites::loops::TWINS;
use crate::twin::{Arrays, Twin};
use anyhow::{Context, Result, bail};
use lanevm::Program;
use std::io::{BufRead, Read, Write, stdin, stdout};

/// Serves as the worker `name` until its standard input ends.
pub fn serve(name: &str, suites: &[Suite], options: &Options) -> Result<()> {
    match PEERS.iter().find(|peer| peer.name == name).map(|peer| peer.home) {
        Some(Home::Rust { version, kernels }) => {
            // Inside the pool, a parallel loop starts without a hand-over to another thread.
            let pool = rayon::ThreadPoolBuilder::new().num_threads(options.threads()).build()?;
            pool.install(|| serve_loops(version, kernels, options.threads()))
        }
        Some(Home::C) => serve_twins(name),
        _ if name == protocol::OURSELVES => serve_benchmarks(suites, options),
        _ => bail!("there is no worker named {name}"),
    }
}

/// Sends the greeting, then the answer of `handle` to each request, with the bytes that it leaves in its second argument.
fn converse(
    version: &str,
    names: Vec<String>,
    mut handle: impl FnMut(Request, &mut Vec<u8>) -> Result<Reply>,
) -> Result<()> {
    let mut reply = Reply { protocol: protocol::VERSION, version: version.into(), names, ..Reply::default() };
    let (mut line, mut bytes) = (String::new(), Vec::new());
    loop {
        reply.bytes = bytes.len();
        write!(stdout(), "\n{MARKER}{}\n", serde_json::to_string(&reply)?)?;
        stdout().write_all(&std::mem::take(&mut bytes))?;
        stdout().flush()?;
        line.clear();
        if stdin().lock().read_line(&mut line)? == 0 {
            return Ok(());
        }
        reply = handle(serde_json::from_str(&line)?, &mut bytes)
            .unwrap_or_else(|error| Reply { error: Some(format!("{error:#}")), ..Reply::default() });
    }
}

fn serve_benchmarks(suites: &[Suite], options: &Options) -> Result<()> {
    let cases = || suites.iter().flat_map(|suite| suite.cases.iter().map(|case| (suite.id(case), case)));
    let settings = options.settings();
    let mut open: Option<Box<dyn Subject>> = None;
    let mut ballast = Ballast::default();
    converse(env!("CARGO_PKG_VERSION"), cases().map(|(id, _)| id).collect(), |request, _| {
        match (request, &mut open) {
            (Request::Open { id }, _) => {
                let (_, case) = cases().find(|(known, _)| *known == id).context("there is no such benchmark")?;
                ballast.shift();
                open = Some(case.prepare(&settings)?.subject);
            }
            (Request::Time { operations, batches, .. }, Some(subject)) => {
                let timed = subject.timer().map(|mut timer| timer.time(operations, batches));
                let times_ns = timed.unwrap_or_else(|| subject.runner().time(operations, batches))?;
                return Ok(Reply { times_ns, ..Reply::default() });
            }
            (Request::Close {}, _) => open.take().map_or(Ok(()), |subject| subject.teardown())?,
            (request, _) => bail!("cannot answer {request:?}"),
        }
        Ok(Reply::default())
    })
}

/// The arrays that follow a request to load.
fn receive(slots: Vec<Slot>) -> Result<Data> {
    let mut data = Data::allocate(slots)?;
    data.arrays().into_iter().try_for_each(|array| stdin().read_exact(array))?;
    Ok(data)
}

fn serve_twins(compiler: &str) -> Result<()> {
    let mut loaded: Option<(Compiled, Arrays)> = None;
    converse(&Compiled::version(compiler)?, TWINS.iter().map(Twin::kernel).collect(), |request, bytes| {
        let mut reply = Reply::default();
        match (request, &mut loaded) {
            (Request::Load { kernel, slots }, _) => {
                let data = receive(slots)?;
                let twin = TWINS.iter().find(|twin| twin.kernel() == kernel).context("there is no such kernel")?;
                let compiled = Compiled::new(compiler, twin.c, data.slots())?;
                (loaded, reply.variants) = (Some((compiled, Arrays::new(data, &Program::parse(twin.assembly)?))), 1);
            }
            (Request::Result { .. }, Some((compiled, arrays))) => {
                arrays.reset();
                compiled.run(&mut arrays.data);
                *bytes = arrays.results();
            }
            (Request::Time { operations, batches, .. }, Some((compiled, arrays))) => {
                reply.times_ns = arrays.time(operations, batches, |arrays| Ok(compiled.run(&mut arrays.data)))?;
            }
            (Request::Close {}, _) => loaded = None,
            (request, _) => bail!("cannot answer {request:?}"),
        }
        Ok(reply)
    })
}

/// Variant 0 is serial, and variant 1 has all the threads.
fn serve_loops(version: &str, kernels: &[(&str, Bind)], threads: usize) -> Result<()> {
    let crew = |variant: usize| Crew::new(if variant == 0 { 1 } else { threads });
    let mut loaded: Option<(Bind, Data, Vec<u8>)> = None;
    converse(version, kernels.iter().map(|kernel| kernel.0.into()).collect(), |request, bytes| {
        let mut reply = Reply::default();
        match (request, &mut loaded) {
            (Request::Load { kernel, slots }, _) => {
                let mut data = receive(slots)?;
                let &(_, bind) = kernels.iter().find(|known| known.0 == kernel).context("there is no such kernel")?;
                let initial = data.output().to_vec();
                (loaded, reply.variants) = (Some((bind, data, initial)), threads.min(2));
            }
            (Request::Result { variant }, Some((bind, data, initial))) => {
                data.output().copy_from_slice(initial);
                bind(data.views(), crew(variant))(1)?;
                *bytes = data.output().to_vec();
            }
            (Request::Time { variant, operations, batches }, Some((bind, data, _))) => {
                reply.times_ns = bind(data.views(), crew(variant)).time(operations, batches)?;
            }
            (Request::Close {}, _) => loaded = None,
            (request, _) => bail!("cannot answer {request:?}"),
        }
        Ok(reply)
    })
}
