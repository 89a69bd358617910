//! The test data that the `onnx` Python package ships. `LANEVM_ONNX_DATA` names its folder `backend/test/data`.

use lanevm::onnx::Model;
use lanevm::{Arg, Array, DType, Vm};
use lanevm_onnx::proto::{self, Stored};
use prost::Message;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, thread};

/// The cases that end in an error, one to a line. `LANEVM_BLESS=1` writes it anew.
const REFUSALS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/onnx/refusals.txt");

/// The share of the counted cases that must pass.
const LEAST_PASSING: f64 = 0.9;

enum Verdict {
    Passed,
    Refused(String),
    Wrong(String),
}

fn data(folder: &str) -> Vec<PathBuf> {
    let root = env::var_os("LANEVM_ONNX_DATA").expect("LANEVM_ONNX_DATA is set");
    entries(&Path::new(&root).join(folder), &env::var("LANEVM_ONNX_FILTER").unwrap_or_default())
}

/// What is in `folder` and has `part` in its name, in order.
pub fn entries(folder: &Path, part: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<PathBuf> = paths.filter(|path| name(path).contains(part)).collect();
    paths.sort_by_key(|path| (name(path).len(), name(path)));
    paths
}

pub fn name(path: &Path) -> String {
    path.file_name().unwrap().display().to_string()
}

fn array(path: &Path) -> Array {
    let mut stored = Stored::decode(&fs::read(path).unwrap()[..]).unwrap();
    stored.complete(None, &mut lanevm_onnx::Room::new(usize::MAX)).unwrap();
    let (dtype, shape, raw) = (stored.dtype().unwrap(), stored.shape().unwrap(), stored.raw.unwrap());
    let bits = match stored.header.element {
        21 | 22 => 4,
        25 | 26 => 2,
        _ => return Array::from_bytes(dtype, shape, raw.bytes()).unwrap(),
    };
    // A model takes and gives a byte for each of these narrow integers.
    let high = (0..shape.iter().product()).map(|at: usize| raw.bytes()[at * bits / 8] << (8 - bits - at * bits % 8));
    let low = |byte: u8| {
        if dtype == DType::I8 { (byte.cast_signed() >> (8 - bits)).cast_unsigned() } else { byte >> (8 - bits) }
    };
    Array::from_bytes(dtype, shape, &high.map(low).collect::<Vec<u8>>()).unwrap()
}

/// Whether the expected values are those of NumPy's generator, so that only their type and shape can be asked for.
fn is_random(path: &Path) -> bool {
    let has = |word: &str| path.display().to_string().contains(word);
    (has("test_bernoulli") || has("test_training_dropout")) && !has("zero_ratio")
}

/// The tolerances are those of ONNX's own runner, but for DFT, whose expected zeros carry the rounding errors of an FFT.
fn compare(actual: &Array, path: &Path) -> Result<(), String> {
    let (expected, absolute) =
        (&array(path), if path.display().to_string().contains("test_dft") { 1e-6 } else { 1e-7 });
    let kind = |array: &Array| format!("{}{:?}", array.dtype(), array.shape());
    if kind(actual) != kind(expected) {
        return Err(format!("{} instead of {}", kind(actual), kind(expected)));
    } else if is_random(path) {
        return Ok(());
    }
    let relative = match actual.dtype() {
        DType::BF16 => 1.0 / 64.0,
        DType::F16 | DType::F32 | DType::F64 => 1e-3,
        _ if actual.as_bytes() == expected.as_bytes() => return Ok(()),
        _ => return Err(format!("{actual} instead of {expected}")),
    };
    let [actual, expected] = [actual, expected].map(|array| array.cast(DType::F64).unwrap());
    let close = |a: f64, b: f64| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= absolute + relative * b.abs().min(f64::MAX)
    };
    let mut pairs = actual.as_slice::<f64>().unwrap().iter().zip(expected.as_slice::<f64>().unwrap()).enumerate();
    pairs.find(|(_, (a, b))| !close(**a, **b)).map_or(Ok(()), |(at, (a, b))| Err(format!("{a} instead of {b} at {at}")))
}

fn judge(vm: &Vm, model: &Model, inputs: &[Array], expected: &[PathBuf]) -> Verdict {
    let outputs = match vm.run_model(model, inputs.iter().map(Arg::from).collect::<Vec<_>>()) {
        Ok(outputs) => outputs,
        Err(error) => return Verdict::Refused(error.to_string()),
    };
    assert_eq!(model.output_names().count(), expected.len());
    let mut compared = model.output_names().zip(expected).map(|(name, path)| (name, compare(&outputs[name], path)));
    compared
        .find_map(|(name, outcome)| outcome.err().map(|how| Verdict::Wrong(format!("{name}: {how}"))))
        .unwrap_or(Verdict::Passed)
}

fn decode(folder: &Path) -> proto::Model {
    proto::Model::decode(&fs::read(folder.join("model.onnx")).unwrap()[..]).unwrap()
}

/// The same model, in which no input has a declared shape.
fn with_open_sizes(mut file: proto::Model) -> Model {
    let inputs = file.graph.iter_mut().flat_map(|graph| &mut graph.inputs);
    inputs.filter_map(|info| info.ty.as_mut()?.tensor.as_mut()).for_each(|tensor| tensor.shape = None);
    Model::from_bytes(&file.encode_to_vec()).unwrap()
}

fn case(vm: &Vm, folder: &Path) -> Verdict {
    // These many near-copies of one long graph would take most of the time.
    let is_costly = ["attention", "expanded"].iter().all(|word| name(folder).contains(word));
    let models = match Model::open(folder.join("model.onnx")) {
        Ok(model) if is_costly => vec![model],
        Ok(model) => vec![model, with_open_sizes(decode(folder))],
        Err(error) => return Verdict::Refused(error.to_string()),
    };
    let sets = entries(folder, "test_data_set").into_iter().flat_map(|set| {
        let inputs: Vec<Array> = entries(&set, "input").iter().map(|path| array(path)).collect();
        models.iter().map(move |model| judge(vm, model, &inputs, &entries(&set, "output")))
    });
    sets.reduce(|first, next| if matches!(first, Verdict::Passed) { next } else { first }).unwrap()
}

/// Whether a case has only operators of ONNX's two main domains and tensors of ordinary numbers.
fn is_counted(folder: &Path) -> bool {
    let graph = decode(folder).graph.unwrap();
    let element = |info: &proto::ValueInfo| Some(info.ty.as_ref()?.tensor.as_ref()?.element);
    graph
        .inputs
        .iter()
        .chain(&graph.outputs)
        .all(|info| matches!(element(info), Some(1..=7 | 9..=13 | 16 | 21 | 22 | 25 | 26)))
        && graph.nodes.iter().all(|node| ["", "ai.onnx.ml"].contains(&&*node.domain))
}

#[test]
#[ignore = "needs the data of the onnx package"]
fn node_cases_pass_or_are_refused() {
    let (pending, verdicts) = (Mutex::new(data("node")), Mutex::new(BTreeMap::new()));
    let work = || {
        let vm = Vm::builder().threads(1).build().unwrap();
        while let Some(folder) = { pending.lock().unwrap().pop() } {
            let verdict = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| case(&vm, &folder)));
            let outcome = (is_counted(&folder), verdict.unwrap_or(Verdict::Wrong("a panic".into())));
            verdicts.lock().unwrap().insert(name(&folder), outcome);
        }
    };
    thread::scope(|scope| (0..thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work))));
    let verdicts = verdicts.into_inner().unwrap();

    let counted = || verdicts.iter().filter(|(_, (counted, _))| *counted).map(|(name, (_, verdict))| (name, verdict));
    if env::var_os("LANEVM_BLESS").is_some() {
        let refused = counted().filter(|(_, verdict)| matches!(verdict, Verdict::Refused(_)));
        fs::write(REFUSALS, refused.map(|(name, _)| format!("{name}\n")).collect::<String>()).unwrap();
    }
    let refusals = fs::read_to_string(REFUSALS).unwrap();
    let surprise = |(name, (counted, verdict)): (&String, &(bool, Verdict))| match (
        verdict,
        refusals.lines().any(|line| line == name),
    ) {
        (Verdict::Wrong(how), _) => Some(format!("{name} is wrong: {how}")),
        (Verdict::Refused(why), false) if *counted => Some(format!("{name} is refused: {why}")),
        (Verdict::Passed, true) => Some(format!("{name} passes, but is listed as refused")),
        _ => None,
    };
    let surprises: Vec<String> = verdicts.iter().filter_map(surprise).collect();
    let (passed, all) =
        (counted().filter(|(_, verdict)| matches!(verdict, Verdict::Passed)).count(), counted().count());
    println!("{passed} of {all} counted cases pass");
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    assert!(passed as f64 >= LEAST_PASSING * all as f64 && all > 0);
}

#[test]
#[ignore = "needs the data of the onnx package"]
fn light_models_give_their_outputs() {
    let models: Vec<PathBuf> = data("light").into_iter().filter(|path| name(path).ends_with(".onnx")).collect();
    assert!(!models.is_empty());
    for path in models {
        let model = Model::open(&path).unwrap();
        // The input that ONNX's own runner makes up.
        let ramp = |input: &lanevm::onnx::Input| {
            let shape: Vec<usize> = input.shape().unwrap().iter().map(|size| size.parse().unwrap_or(1)).collect();
            let count: usize = shape.iter().product();
            Array::from_vec((0..count).map(|at| at as f32 / count as f32).collect(), shape).unwrap()
        };
        let expected = path.with_file_name(name(&path).replace(".onnx", "_output_0.pb"));
        match judge(&Vm::new(), &model, &model.inputs().iter().map(ramp).collect::<Vec<_>>(), &[expected]) {
            Verdict::Passed => println!("{} passes", name(&path)),
            Verdict::Refused(message) | Verdict::Wrong(message) => panic!("{}: {message}", name(&path)),
        }
    }
}
