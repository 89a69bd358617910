//! The `vm` category's `hosts` and `python` suites: what a call costs from Rust, from C and from Python.

use super::workloads::{K, M, add, chain, size};
use crate::case::{Case, Runner, Subject, Task, Timed, repeat};
use crate::data::Views;
use crate::worker::{Turn, Worker};
use crate::workload::{Source, Workload};
use crate::{Suite, peers};
use anyhow::{Context, Result, bail};
use lanevm::{Program, Vm, VmBuilder};
use lanevm_c::*;
use std::ffi::{CStr, CString};
use std::hint::black_box;
use std::ptr::{null, null_mut};

const ADD: &str = include_str!("../../programs/add.lasm");

/// The last gives the cost of an element. Its arrays stay in the first-level cache.
const LENGTHS: [usize; 3] = [1, 256, 2048];

pub fn suites() -> Vec<Suite> {
    vec![hosts(), evaluate()]
}

fn hosts() -> Suite {
    let native = |host: &str, calls, n| add(n).source(Source::Calls(calls)).named(format!("{host}/{n}")).threads(1);
    let mut suite = Suite::new("vm", "hosts")
        .cases(LENGTHS.map(|n| native("rust", from_rust, n)))
        .cases(LENGTHS.map(|n| native("c", from_c, n)))
        .cases(LENGTHS.map(|n| from_python(add(n).named(format!("python/{n}")), "call_add")));
    for host in ["rust", "c", "python"] {
        let [short, long] = [LENGTHS[0], LENGTHS[2]].map(|n| format!("{host}/{n}"));
        let fixed = short.clone();
        suite = suite.derive(format!("fixed cost from {host}"), "ns", move |time| time(&fixed)).derive(
            format!("length at which the work from {host} costs as much"),
            "elements",
            move |time| {
                let slope = (time(&long)? - time(&short)?) / (LENGTHS[2] - LENGTHS[0]) as f64;
                (slope > 0.0).then_some(time(&short)? / slope)
            },
        );
    }
    suite.derive("a call from c against one from rust", "times the cost", |time| Some(time("c/1")? / time("rust/1")?))
}

fn evaluate() -> Suite {
    let lengths = [1, 16, 256, 4 * K, 64 * K, 256 * K, M, 4 * M, 16 * M];
    let named = |workload: Workload, name: &str, n| workload.named(format!("{name}/{}", size(n)));
    Suite::new("vm", "evaluate")
        .cases(lengths.map(|n| from_python(named(add(n), "add", n), "evaluate_add")))
        .cases(lengths.map(|n| from_python(named(chain(n), "chain", n), "evaluate_chain")))
}

fn from_rust<'a>(vm: &'a Vm, views: Views<'a>) -> Runner<'a> {
    let (a, b, c) = (views.input::<f32>(0), views.input::<f32>(1), views.into_output::<f32>());
    match Program::parse(ADD).and_then(|program| vm.load(&program)) {
        Ok(kernel) => repeat(move || kernel.run((black_box(a), black_box(b), black_box(&mut *c)))),
        Err(error) => Box::new(move |_| Err(error.clone().into())),
    }
}

/// Frees the kernel when dropped.
struct Handle(*mut lanevm_kernel);

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: it is null or a live handle.
        unsafe { lanevm_kernel_free(self.0) }
    }
}

/// Each call goes through a pointer to the exported function, as one into a shared library does.
fn from_c<'a>(_: &'a Vm, views: Views<'a>) -> Runner<'a> {
    let (a, b, c) = (views.input::<f32>(0), views.input::<f32>(1), views.into_output::<f32>());
    let (mut vm, mut kernel, text) = (null_mut(), Handle(null_mut()), CString::new(ADD).unwrap_or_default());
    // SAFETY: all pointers are to live values. After a failure the handles are null, which the calls below report.
    unsafe {
        lanevm_vm_new(&lanevm_setting { key: LANEVM_SET_THREADS, value: 1 }, 1, &mut vm);
        lanevm_kernel_from_assembly(vm, text.as_ptr(), &mut kernel.0);
        lanevm_vm_free(vm);
    }
    let run = black_box(lanevm_kernel_run as unsafe extern "C" fn(*const _, _, _, _) -> _);
    repeat(move || {
        let (kernel, shape) = (&kernel, &c.len());
        let args = [(a.as_ptr(), LANEVM_READ), (b.as_ptr(), LANEVM_READ), (c.as_mut_ptr().cast_const(), LANEVM_WRITE)]
            .map(|(data, access)| lanevm_arg {
                name: null(),
                data: data.cast(),
                dtype: LANEVM_F32,
                access,
                rank: 1,
                shape,
            });
        // SAFETY: the arguments describe the three slices, and the message is a C string.
        unsafe {
            if run(kernel.0, args.as_ptr(), args.len(), null_mut()) != LANEVM_OK {
                bail!("{}", CStr::from_ptr(lanevm_last_error()).to_string_lossy());
            }
        }
        Ok(())
    })
}

/// A workload that LaneVM's Python package runs, in a process that is started and timed as a peer's is.
struct InPython {
    workload: Box<dyn Subject>,
    worker: Worker,
}

pub(super) fn from_python(workload: Workload, kernel: &'static str) -> Case {
    let case = Case::from(workload.peers(Some(kernel)));
    let setup = move |settings: VmBuilder| -> Result<Box<dyn Subject>> {
        let mut worker = peers::python_host(settings.clone().build()?.threads())?;
        let mut workload = (case.setup)(settings)?;
        worker.load(&mut workload.task()?.context("the workload has no task")?)?;
        Ok(Box::new(InPython { workload, worker }))
    };
    Case { work: case.work, needs_python: true, ..Case::new(case.name, setup) }
}

impl Subject for InPython {
    fn runner(&mut self) -> Runner<'_> {
        Box::new(|count| Turn(&mut self.worker, 0).time(count, 1).map(drop))
    }

    fn timer(&mut self) -> Option<Box<dyn Timed + '_>> {
        Some(Box::new(Turn(&mut self.worker, 0)))
    }

    /// Loading has compared the result.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }

    fn task(&mut self) -> Result<Option<Task<'_>>> {
        self.workload.task()
    }
}
