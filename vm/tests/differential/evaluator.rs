//! Evaluates expressions for `run.py`: a line of JSON in, and a line out with the answer of each engine.

use lanevm::{Arg, Array, Engine, Program, Result, Vm};
use lanevm_isa::Type;
use serde_json::{Value, json};
use std::fmt::Write;

fn decode(spec: &Value) -> Option<Array> {
    let dtype = Type::from_name(spec["dtype"].as_str()?)?.into();
    let shape: Vec<usize> = serde_json::from_value(spec["shape"].clone()).ok()?;
    let hex = spec["hex"].as_str()?;
    let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).ok());
    Array::from_bytes(dtype, shape, &bytes.collect::<Option<Vec<u8>>>()?).ok()
}

fn encode(array: &Array) -> Value {
    let mut hex = String::new();
    array.as_bytes().iter().for_each(|byte| _ = write!(hex, "{byte:02x}"));
    json!({"dtype": array.dtype().to_string(), "shape": array.shape(), "hex": hex})
}

fn answer(vm: &Vm, request: &Value) -> Result<Value> {
    let (source, inputs) = (request["source"].as_str().unwrap(), request["inputs"].as_object().unwrap());
    let arrays: Vec<Option<Array>> = inputs.values().map(decode).collect();
    let args = || {
        let args = inputs.iter().zip(&arrays).map(|((name, number), array)| match (array, number.as_i64()) {
            (Some(array), _) => Arg::named(name, array),
            (None, Some(integer)) => Arg::named(name, integer),
            (None, None) => Arg::named(name, number.as_f64().unwrap()),
        });
        args.collect::<Vec<Arg>>()
    };
    let result = vm.eval(source, args())?.into_single()?;
    let kernel = vm.compile_expression(source, args())?;
    if kernel.engine() == Engine::Interpreter {
        let assembled = Program::parse(&kernel.program().to_string()).expect("the listing assembles");
        assert!(assembled.to_bytes() == kernel.program().to_bytes(), "the listing is another program");
    }
    Ok(encode(&result))
}

fn main() {
    let engines = [Engine::Interpreter, Engine::Cranelift, Engine::Wide];
    let vms = engines.map(|engine| Some((engine, Vm::builder().engine(engine).build().ok()?)));
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let answers = vms.iter().flatten().map(|(engine, vm)| {
            let failed = |error: lanevm::Error| json!({"error": error.to_string()});
            (engine.to_string(), answer(vm, &request).unwrap_or_else(failed))
        });
        println!("{}", Value::Object(answers.collect()));
    }
}
