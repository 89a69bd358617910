//! An expression, a function or a model gives an error, or a program that prints, assembles, and runs alike on two engines.

use crate::values::Values;
use crate::{limits, rng};
use lanevm::onnx::Model;
use lanevm::{Arg, Array, DType, Engine, ErrorKind, Function, Kernel, Outputs, Program, Result, Role, Vm};
use std::sync::LazyLock;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_millis(200);

/// One of this many programs is compiled to native code too.
const NATIVE_PERIOD: u32 = 8;

/// The most elements of a model's input.
const MAX_ELEMENTS: usize = 1 << 14;

/// The names that an expression may use.
const ARRAYS: [(&str, DType, &[usize]); 8] = [
    ("x", DType::F32, &[5, 6]),
    ("y", DType::F64, &[6]),
    ("a", DType::F32, &[6, 7]),
    ("b", DType::I32, &[6]),
    ("i", DType::I64, &[3]),
    ("m", DType::Bool, &[5]),
    ("u", DType::U8, &[1, 2, 5, 3]),
    ("z", DType::F16, &[0, 6]),
];

static VMS: LazyLock<[Vm; 2]> = LazyLock::new(|| {
    let builder = Vm::builder().threads(1).limits(limits()).timeout(TIMEOUT).cache_capacity(0);
    [Engine::Interpreter, Engine::Auto].map(|engine| builder.clone().engine(engine).build().unwrap())
});

fn filled(dtype: DType, shape: &[usize]) -> Array {
    let values = (0..shape.iter().product::<usize>()).map(|position| (position * 7 % 3) as f64 * 0.75);
    Array::from_vec(values.collect(), shape).unwrap().cast(dtype).unwrap()
}

fn args(arrays: &[(String, Array)]) -> Vec<Arg<'_>> {
    arrays.iter().map(|(name, array)| Arg::named(name, array)).collect()
}

pub fn expression(data: &[u8]) {
    let arrays = ARRAYS.map(|(name, dtype, shape)| (name.to_owned(), filled(dtype, shape)));
    check(VMS[0].compile_expression(&String::from_utf8_lossy(data), args(&arrays)), &arrays, data);
}

/// Each parameter gets the array of its name, or else one by its position.
pub fn function(data: &[u8]) {
    let source = String::from_utf8_lossy(data);
    let Ok(parameters) = Function::new(&source).parameters() else { return };
    let array = |(position, name): (usize, String)| {
        let by_position =
            [(DType::F64, &[6][..]), (DType::I64, &[]), (DType::F64, &[6, 6]), (DType::F64, &[])][position % 4];
        let (dtype, shape) = ARRAYS.iter().find(|own| own.0 == name).map_or(by_position, |own| (own.1, own.2));
        (name, filled(dtype, shape))
    };
    let arrays: Vec<(String, Array)> = parameters.into_iter().enumerate().map(array).collect();
    check(VMS[0].compile_function(&*source, args(&arrays)), &arrays, data);
}

pub fn onnx(data: &[u8]) {
    let (Ok(model), mut rng) = (Model::from_bytes_within(data, &limits()), rng(data)) else { return };
    let open = rng.usize(0..4);
    let input = |input: &lanevm::onnx::Input| {
        let shape: Vec<usize> =
            input.shape().unwrap_or_default().iter().map(|size| size.parse().unwrap_or(open)).collect();
        shape.iter().try_fold(1_usize, |count, &extent| {
            count.checked_mul(extent.max(1)).filter(|&count| count <= MAX_ELEMENTS)
        })?;
        Some((input.name().to_owned(), filled(input.dtype(), &shape)))
    };
    match model.inputs().iter().map(input).collect::<Option<Vec<_>>>().filter(|_| rng.u32(0..4) > 0) {
        Some(arrays) => check(VMS[0].compile_model_for(&model, args(&arrays)), &arrays, data),
        None => check(VMS[0].compile_model(&model), &[], data),
    }
}

fn check(kernel: Result<Kernel>, arrays: &[(String, Array)], data: &[u8]) {
    let Ok(kernel) = kernel else { return };
    let program = kernel.program();
    assert!(Program::parse(&program.to_string()).unwrap().to_bytes() == program.to_bytes(), "{program}");
    let takes = |name: &str| program.signature().iter().any(|own| own.name() == name && own.role() != Role::Out);
    let taken: Vec<_> = arrays.iter().filter(|(name, _)| takes(name)).cloned().collect();
    // A kernel may change its arguments, so each launch gets its own.
    let run = |kernel: &Kernel| {
        kernel.run(taken.clone().iter_mut().map(|(name, array)| Arg::named(name, array)).collect::<Vec<_>>())
    };
    let interpreted = run(&kernel);
    if rng(data).u32(0..NATIVE_PERIOD) == 0 {
        compare(interpreted, run(&VMS[1].load(program).unwrap()));
    }
}

fn compare(one: Result<Outputs>, other: Result<Outputs>) {
    // Engines differ in speed, and in how many lanes have a `.local` at once.
    let is_limited = |result: &Result<Outputs>| {
        result.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Memory))
    };
    match (&one, &other) {
        _ if is_limited(&one) || is_limited(&other) => {}
        (Ok(one), Ok(other)) => one.iter().zip(other.iter()).for_each(|((name, one), (_, other))| {
            assert_eq!(Values::from_array(one).check(name, &Values::from_array(other)), Ok(()));
        }),
        _ => assert_eq!(one.err().map(|error| error.to_string()), other.err().map(|error| error.to_string())),
    }
}
