//! A benchmark of a kernel that has a twin in C, which gives the right answer and is the work of the C peers.

use crate::case::{Case, Runner, Subject, Task, Timed, repeat};
use crate::data::{Data, Fill, Kind, Slot, Tolerance, compare_last};
use crate::peers::c::{COMPILERS, Compiled};
use anyhow::{Context, Result};
use lanevm::{Arg, Engine, Kernel, Program, Role, Vm, VmBuilder};
use std::cell::OnceCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Wide enough for the fused multiply-adds that a C compiler makes.
const TOLERANCE: Tolerance = Tolerance { relative: 1e-4, outliers: 0.0 };

/// A kernel, the same in Python and in C, and its inputs.
pub struct Twin {
    pub name: &'static str,
    pub assembly: &'static str,
    /// Ends with a function that has the kernel's names for its inputs, and returns its outputs in their order.
    pub python: &'static str,
    /// Defines `void run(...)`, whose parameters have the names of the kernel's arguments and dimensions.
    pub c: &'static str,
    pub inputs: &'static [(&'static str, &'static [usize], Fill)],
}

/// How LaneVM computes a twin's result.
#[derive(Clone, Copy)]
pub enum Form {
    Written,
    /// With `LOOP` for every `LOOP.PAR`.
    Plain,
    Python,
    /// An expression with the kernel's names for its inputs and results.
    Expression(&'static str),
}

impl Twin {
    /// The name under which the C peers know it, and no other peer does.
    pub fn kernel(&self) -> String {
        format!("{}.c", self.name)
    }

    pub fn problem(&'static self) -> Problem {
        Problem { twin: self, kernel: self.kernel(), solved: OnceCell::new() }
    }

    /// The dimensions as scalars, then the arguments that are only read, those updated in place, and the outputs.
    fn slots(&self) -> Result<Vec<Slot>> {
        let program = Program::parse(self.assembly)?;
        let role = |role: Role| program.signature().iter().filter(move |parameter| parameter.role() == role);
        let (mut dimensions, mut slots) = (Vec::<Slot>::new(), Vec::new());
        for parameter in [Role::Param, Role::In, Role::InOut].into_iter().flat_map(role) {
            let input = self.inputs.iter().find(|input| input.0 == parameter.name());
            let &(name, shape, fill) = input.with_context(|| format!("there is no input for `{parameter}`"))?;
            slots.push(Slot::new(name, Kind::of(parameter.dtype())?, shape, fill));
            for (dimension, &length) in parameter.shape().iter().zip(shape) {
                dimensions.push(Slot::new(dimension, Kind::Int64, &[], Fill::Uniform(length as f64, length as f64)));
            }
        }
        dimensions.retain(|dimension| slots.iter().all(|slot| slot.name != dimension.name));

        // Only a launch tells the shapes of the outputs. A `TRIM` shortens a result, but not the buffer that it needs.
        let mut inputs = Arrays::new(Data::generate(&slots)?, &program);
        let outputs = Vm::new().load(&program)?.run(inputs.args())?;
        for parameter in role(Role::Out) {
            let mut shape = outputs.shape(parameter.result_name()).context("a result is missing")?.to_vec();
            for (length, dimension) in shape.iter_mut().zip(parameter.shape()) {
                let known = dimensions.iter().chain(&slots).find(|slot| slot.name == *dimension);
                if let Some(Fill::Uniform(full, _)) = known.map(|slot| slot.fill) {
                    *length = full as usize;
                }
            }
            slots.push(Slot::new(parameter.name(), Kind::of(parameter.dtype())?, &shape, Fill::Uniform(0.0, 0.0)));
        }
        Ok([dimensions, slots].concat())
    }
}

/// A twin's arrays, whose results can be put back as they were at the start.
pub struct Arrays {
    pub data: Data,
    /// The first slot that is an argument of the kernel, and no dimension.
    arguments: usize,
    /// The first that the kernel writes.
    written: usize,
    /// The first that it does not read.
    outputs: usize,
    /// The first content of each slot from `written` on.
    initial: Vec<Vec<u8>>,
}

impl Arrays {
    pub fn new(mut data: Data, program: &Program) -> Arrays {
        let role = |slot: &Slot| program.signature().iter().find(|own| own.name() == slot.name).map(|own| own.role());
        let first = |is: fn(Role) -> bool| data.slots().iter().take_while(|slot| !role(slot).is_some_and(is)).count();
        let (arguments, outputs) = (first(|_| true), first(|role| role == Role::Out));
        let written = first(|role| matches!(role, Role::InOut | Role::Out));
        let initial = data.arrays()[written..].iter().map(|array| array.to_vec()).collect();
        Arrays { data, arguments, written, outputs, initial }
    }

    fn args(&mut self) -> Vec<Arg<'_>> {
        self.data.named_args(self.written).split_off(self.arguments)
    }

    fn inputs(&mut self) -> Vec<Arg<'_>> {
        let count = self.outputs - self.arguments;
        self.args().into_iter().take(count).collect()
    }

    /// The arguments, with the outputs under the names that `kernel` has for them.
    fn args_for<'a>(&'a mut self, kernel: &'a Kernel) -> Vec<Arg<'a>> {
        let first = self.outputs - self.arguments;
        let mut args = self.args();
        let outputs = args.split_off(first).into_iter().zip(output_names(kernel));
        args.extend(outputs.map(|(arg, name)| Arg::named(name, arg)));
        args
    }

    /// Gives the arrays that are written, up to the slot `end`, their first content again.
    fn restore(&mut self, end: usize) {
        let pairs = self.data.arrays().into_iter().take(end).skip(self.written).zip(&self.initial);
        pairs.for_each(|(array, initial)| array.copy_from_slice(initial));
    }

    pub fn reset(&mut self) {
        self.restore(self.data.slots().len());
    }

    /// The bytes of the arrays that are written, one after the other.
    pub fn results(&mut self) -> Vec<u8> {
        self.data.arrays()[self.written..].iter().map(|array| &**array).collect::<Vec<_>>().concat()
    }

    /// As [`Timed::time`], for a `run` that times itself. Before each, what it updates in place is restored.
    pub fn time(
        &mut self,
        operations: u64,
        batches: usize,
        mut run: impl FnMut(&mut Arrays) -> Result<Duration>,
    ) -> Result<Vec<f64>> {
        let mut operation = || {
            self.restore(self.outputs);
            Ok(run(self)?.as_nanos() as f64)
        };
        (0..batches).map(|_| (0..operations).map(|_| operation()).sum()).collect()
    }
}

/// What the benchmarks of one twin share.
pub struct Problem {
    twin: &'static Twin,
    kernel: String,
    /// The slots and the right results, once a benchmark has needed them.
    solved: OnceCell<(Vec<Slot>, Vec<u8>)>,
}

impl Problem {
    /// Times a launch on one thread, as C has.
    pub fn race(self: &Rc<Self>, name: String, form: Form, has_peers: bool) -> Case {
        self.case(name, move |problem, settings| {
            let (mut arrays, vm) = (problem.arrays()?, settings.build()?);
            let start = Instant::now();
            let kernel = problem.load(&vm, form, &mut arrays)?;
            let took = start.elapsed();
            Ok(Box::new(Race { problem, arrays, kernel, took, has_peers }))
        })
    }

    /// Times the way from the text to a kernel, in a new VM.
    pub fn compile(self: &Rc<Self>, name: String, form: Form) -> Case {
        self.case(name, move |problem, settings| {
            Ok(Box::new(Compilation { arrays: problem.arrays()?, problem, settings, form }))
        })
    }

    fn case(
        self: &Rc<Self>,
        name: String,
        setup: impl Fn(Rc<Problem>, VmBuilder) -> Result<Box<dyn Subject>> + 'static,
    ) -> Case {
        let problem = self.clone();
        Case { threads: Some(1), ..Case::new(name, move |settings| setup(problem.clone(), settings)) }
    }

    fn load(&self, vm: &Vm, form: Form, arrays: &mut Arrays) -> Result<Kernel> {
        Ok(match form {
            Form::Written => vm.load(&Program::parse(self.twin.assembly)?)?,
            Form::Plain => vm.load(&Program::parse(&self.twin.assembly.replace("LOOP.PAR", "LOOP"))?)?,
            Form::Python => vm.compile_function(self.twin.python, arrays.inputs())?,
            Form::Expression(text) => vm.compile_expression(text, arrays.inputs())?,
        })
    }

    fn generate(&self, slots: &[Slot]) -> Result<Arrays> {
        Ok(Arrays::new(Data::generate(slots)?, &Program::parse(self.twin.assembly)?))
    }

    fn arrays(&self) -> Result<Arrays> {
        self.generate(&self.solution()?.0)
    }

    /// The right results are those of the first C compiler that is installed. Without any, they are the interpreter's.
    fn solution(&self) -> Result<&(Vec<Slot>, Vec<u8>)> {
        if let Some(solved) = self.solved.get() {
            return Ok(solved);
        }
        let slots = self.twin.slots()?;
        let mut arrays = self.generate(&slots)?;
        if let Some(compiler) = COMPILERS.into_iter().find(|compiler| Compiled::version(compiler).is_ok()) {
            Compiled::new(compiler, self.twin.c, &slots)?.run(&mut arrays.data);
        } else {
            let vm = Vm::builder().engine(Engine::Interpreter).build()?;
            launch_and_trim(&self.load(&vm, Form::Written, &mut arrays)?, &mut arrays)?;
        }
        Ok(self.solved.get_or_init(|| (slots, arrays.results())))
    }

    fn check(&self, kernel: &Kernel, arrays: &mut Arrays) -> Result<()> {
        arrays.reset();
        launch_and_trim(kernel, arrays)?;
        let (slots, expected) = self.solution()?;
        compare_last(slots, &arrays.results(), expected, TOLERANCE)
    }
}

fn output_names(kernel: &Kernel) -> impl Iterator<Item = &str> {
    kernel.program().signature().iter().filter(|own| own.role() == Role::Out).map(|own| own.result_name())
}

/// Runs `kernel`, and clears what lies beyond the end of a result that `TRIM` has shortened, where C writes nothing.
fn launch_and_trim(kernel: &Kernel, arrays: &mut Arrays) -> Result<()> {
    let (outputs, slots) = (kernel.run(arrays.args_for(kernel))?, arrays.data.slots().to_vec());
    for ((slot, array), name) in slots.iter().zip(arrays.data.arrays()).skip(arrays.outputs).zip(output_names(kernel)) {
        if let Some(shape) = outputs.shape(name) {
            array[Slot { shape: shape.into(), ..slot.clone() }.bytes()..].fill(0);
        }
    }
    Ok(())
}

struct Race {
    problem: Rc<Problem>,
    arrays: Arrays,
    kernel: Kernel,
    /// To compile the kernel.
    took: Duration,
    has_peers: bool,
}

impl Timed for &mut Race {
    fn time(&mut self, operations: u64, batches: usize) -> Result<Vec<f64>> {
        self.arrays.time(operations, batches, |arrays| {
            let mut args = arrays.args_for(&self.kernel);
            let start = Instant::now();
            self.kernel.run(&mut args)?;
            Ok(start.elapsed())
        })
    }
}

impl Subject for Race {
    fn runner(&mut self) -> Runner<'_> {
        Box::new(|count| (&mut *self).time(count, 1).map(drop))
    }

    fn timer(&mut self) -> Option<Box<dyn Timed + '_>> {
        Some(Box::new(self))
    }

    fn check(&mut self) -> Result<()> {
        self.problem.check(&self.kernel, &mut self.arrays)
    }

    fn compiled(&self) -> Option<(Duration, String)> {
        Some((self.took, self.kernel.engine().to_string()))
    }

    fn task(&mut self) -> Result<Option<Task<'_>>> {
        self.arrays.reset();
        let (kernel, expected) = (&self.problem.kernel, &self.problem.solution()?.1);
        Ok(self.has_peers.then_some(Task { kernel, data: &mut self.arrays.data, expected, tolerance: TOLERANCE }))
    }
}

/// It keeps no kernel, since equal loops would share that one's code.
struct Compilation {
    problem: Rc<Problem>,
    arrays: Arrays,
    settings: VmBuilder,
    form: Form,
}

impl Compilation {
    fn compile(&mut self) -> Result<Kernel> {
        self.problem.load(&self.settings.clone().build()?, self.form, &mut self.arrays)
    }
}

impl Subject for Compilation {
    fn runner(&mut self) -> Runner<'_> {
        repeat(|| self.compile())
    }

    fn check(&mut self) -> Result<()> {
        let kernel = self.compile()?;
        self.problem.check(&kernel, &mut self.arrays)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Doubles `x` in place. Its twin multiplies by `$factor`.
    macro_rules! doubling {
        ($factor:literal) => {
            Twin {
                name: "double",
                assembly: ".program double\n.inout x i32[n]\nLOOP.PAR i, n\nLDG v, x[i]\nADD v, v, v\nSTG x[i], v\nEND",
                python: "def double(x): x += x",
                c: concat!("void run(int64_t n, int32_t *x) { while (n--) x[n] *= ", $factor, "; }"),
                inputs: &[("x", &[3], Fill::Uniform(5.0, 5.0))],
            }
        };
    }

    #[test]
    fn every_run_starts_from_the_same_inputs() {
        let case = Rc::new(doubling!(2).problem()).race("x".into(), Form::Plain, true);
        let mut subject = case.prepare(&Vm::builder()).unwrap().subject;
        assert_eq!(subject.timer().unwrap().time(4, 2).unwrap().len(), 2);
        assert_eq!(subject.task().unwrap().unwrap().expected, bytemuck::cast_slice::<i32, u8>(&[10; 3]));

        let mut arrays = doubling!(2).problem().arrays().unwrap();
        let spoil = |arrays: &mut Arrays| {
            assert_eq!(arrays.results(), bytemuck::cast_slice::<i32, u8>(&[5; 3]));
            arrays.data.output().fill(9);
            Ok(Duration::from_nanos(7))
        };
        assert_eq!(arrays.time(3, 2, spoil).unwrap(), [21.0; 2]);
    }

    #[test]
    fn a_kernel_that_differs_from_its_twin_fails_if_there_is_a_compiler() {
        let case = Rc::new(doubling!(3).problem()).race("x".into(), Form::Written, true);
        let error = case.prepare(&Vm::builder()).err().map(|error| format!("{error:#}"));
        let wanted = "`x`: wrong result: element 0 is 10, not 15; 3 of 3 elements differ";
        let has_compiler = COMPILERS.into_iter().any(|compiler| Compiled::version(compiler).is_ok());
        assert_eq!(error.as_deref(), has_compiler.then_some(wanted));
    }
}
