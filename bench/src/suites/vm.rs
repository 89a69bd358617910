//! The `vm` category: what the machine itself costs, apart from the arithmetic.

use super::ENGINES;
use super::workloads::*;
use crate::case::{Case, Runner, Subject, repeat};
use crate::workload::{Source, Workload};
use crate::{Benchmark, Suite};
use anyhow::{Result, ensure};
use lanevm::{Array, DType, Engine, Program, Vm, VmBuilder};
use std::fmt::Write;
use std::hint::black_box;

/// The longer launch from which the cost of an element follows. Its arrays stay in the first-level cache.
const SLOPE_LENGTH: usize = 2048;

pub fn suites() -> Vec<Suite> {
    vec![calls(), cache(), compiling(), buffers(), unrolling(), engines()]
}

fn calls() -> Suite {
    let launch = |n| add(n).named(format!("launch/{n}")).threads(1);
    let eval = Source::Calls(|vm, views| {
        let (a, b, out) = (views.input::<f32>(0), views.input::<f32>(1), views.into_output::<f32>());
        repeat(move || vm.eval("a + b", (("a", a), ("b", b), ("out", &mut *out))))
    });
    let per_element = |time: crate::benchmark::Medians| {
        let slope = (time(&format!("launch/{SLOPE_LENGTH}"))? - time("launch/1")?) / (SLOPE_LENGTH - 1) as f64;
        (slope > 0.0).then_some(slope)
    };
    Suite::new("vm", "calls")
        .cases([1, 16, 256, SLOPE_LENGTH].map(launch))
        .cases([one_off!("add", add, 1).named("one_off/1").threads(1), add(1).source(eval).named("eval/1").threads(1)])
        .derive("fixed cost of a launch", "ns", |time| time("launch/1"))
        .derive("cost of one more element of add", "ns", per_element)
        .derive("length at which the two costs cross", "elements", move |time| {
            Some(time("launch/1")? / per_element(time)?)
        })
}

/// Loads two programs in turn, in a VM whose cache holds both or only one.
struct Loads {
    vm: Vm,
    programs: [Program; 2],
    next: usize,
    hits: bool,
}

impl Loads {
    fn case(name: &str, hits: bool) -> Case {
        let setup = move |settings: VmBuilder| -> Result<Box<dyn Subject>> {
            let vm = settings.cache_capacity(if hits { 2 } else { 1 }).build()?;
            let text = sample!("saxpy");
            let programs = [Program::parse(text)?, Program::parse(&text.replace("FMA v, a, u, v", "FMA v, a, v, u"))?];
            programs.iter().try_for_each(|program| vm.load(program).map(drop))?;
            Ok(Box::new(Loads { vm, programs, next: 0, hits }))
        };
        Case::new(name, setup)
    }
}

impl Subject for Loads {
    fn runner(&mut self) -> Runner<'_> {
        repeat(|| {
            self.next ^= 1;
            self.vm.load(&self.programs[self.next ^ 1])
        })
    }

    fn check(&mut self) -> Result<()> {
        let stats = self.vm.cache_stats();
        ensure!(stats.hits == u64::from(self.hits), "the cache did not behave as the benchmark intends: {stats:?}");
        Ok(())
    }
}

fn cache() -> Suite {
    Suite::new("vm", "cache").cases([Loads::case("hit", true), Loads::case("miss", false)])
}

fn compiling() -> Suite {
    // Each runs once on little data, so that no lazy part of compiling is left out, for a peer or for LaneVM.
    Suite::new("vm", "compile").cases([
        add(256).cold().named("add"),
        chain(256).cold().named("chain").peers(Some("compile_chain")),
        gelu_tanh(256).cold().named("gelu_tanh"),
        softmax(16).cold().named("softmax"),
        black_scholes(256).cold().named("black_scholes"),
        mandelbrot(4).cold().named("mandelbrot"),
        matmul(16).cold().named("matmul"),
    ])
}

fn require(holds: bool) -> crate::Result {
    if holds { Ok(()) } else { Err("wrong result".into()) }
}

fn buffers() -> Suite {
    let mut suite = Suite::new("vm", "buffers");
    for (label, bytes) in [("64KB", 64 * K), ("512KB", 512 * K)] {
        let n = bytes / size_of::<f32>();
        let host = move || (0..n).map(|i| i as f32).collect::<Vec<f32>>();
        let zeros = move || Array::zeros(DType::F32, [n]);
        let allocate = Benchmark::new(
            format!("allocate/{label}"),
            |_| Ok(Array::from(vec![1.0_f32])),
            move |array| zeros().map(|new| *array = new).map_err(Into::into),
        );
        let allocated_output = Benchmark::new(
            format!("launch_allocating/{label}"),
            move |vm| Ok((vm.compile_expression("x + x", [("x", &host()).into()])?, host(), zeros()?)),
            |(kernel, x, out)| kernel.run((&*x,))?.into_single().map(|new| *out = new).map_err(Into::into),
        );
        let copy_in = Benchmark::new(
            format!("copy_in/{label}"),
            move |_| Ok((host(), zeros()?)),
            |(host, array)| array.as_mut_slice().map(|to| to.copy_from_slice(black_box(host))).map_err(Into::into),
        );
        let copy_out = Benchmark::new(
            format!("copy_out/{label}"),
            move |_| Ok((vec![0.0_f32; n], Array::from(host()))),
            |(host, array)| array.as_slice().map(|from| host.copy_from_slice(black_box(from))).map_err(Into::into),
        );
        let copied =
            move |(copy, array): &(Vec<f32>, Array)| require(*copy == host() && array.as_slice::<f32>()? == copy);
        let doubled = |x: &[f32], out: &[f32]| x.iter().map(|x| x + x).eq(out.iter().copied());
        let (elements, moved) = (n as u64, 2 * bytes as u64);
        suite = suite
            .with(allocate.check(move |array| require(array.as_slice::<f32>()? == vec![0.0; n])))
            .with(allocated_output.check(move |(_, x, out)| require(doubled(x, out.as_slice()?))).bytes(moved))
            .cases([elementwise("double", "x + x", "x", n).named(format!("launch_supplied/{label}")).peers(None)])
            .with(copy_in.check(copied).elements(elements).bytes(moved))
            .with(copy_out.check(copied).elements(elements).bytes(moved));
    }
    suite
}

/// Addition with a load, a load, an add and a store written out for each of `n` elements.
fn unrolled_add(n: usize) -> String {
    let mut text = format!(".program add\n.in a f32[{n}]\n.in b f32[{n}]\n.out c f32[{n}]\n");
    for i in 0..n {
        let _ = writeln!(text, "LDG u, a[{i}]\nLDG v, b[{i}]\nADD u, u, v\nSTG c[{i}], u");
    }
    text
}

fn unrolling() -> Suite {
    let looped = include_str!("../../programs/add.lasm");
    let mut suite = Suite::new("vm", "unrolling");
    for (form, text) in [("unrolled", unrolled_add(256)), ("loop", looped.into())] {
        let workload = add(256).source(Source::Assembly(text)).threads(1);
        suite = suite
            .cases([workload.clone().named(format!("run/{form}")), workload.cold().named(format!("compile/{form}"))]);
    }
    suite.speedup("run/loop", "run/unrolled").speedup("compile/loop", "compile/unrolled")
}

fn engines() -> Suite {
    let at_hand = |&&engine: &&Engine| Vm::builder().engine(engine).build().is_ok();
    let engines: Vec<Engine> = ENGINES.iter().filter(at_hand).copied().collect();
    let workloads: [Workload; 6] =
        [add(16384), chain(64 * K), gelu_tanh(64 * K), sum(64 * K), mandelbrot(256), matmul(256)];
    let mut suite = Suite::new("vm", "engines");
    for workload in workloads {
        let name = |engine: Engine| format!("{}/{engine}", workload.name());
        for &engine in &engines {
            // numexpr is an interpreter of the same kind, and the only peer that has this kernel.
            let peers =
                (engine == Engine::Interpreter && workload.name() == "chain/64K").then_some("interpreted_chain");
            suite = suite.cases([workload.clone().engine(engine).named(name(engine)).peers(peers)]);
        }
        for pair in engines.windows(2) {
            suite = suite.speedup(name(pair[1]), name(pair[0]));
        }
    }
    suite
}
