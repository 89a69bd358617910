//! Lowered programs: their listings, their memory, and that fusing changes no result.

#[path = "../../../compiler/lower/tests/lower/cases.rs"]
mod typical;

use super::vms;
use fastrand::Rng;
use lanevm::{Arg, Array, DType, Engine, Kernel, Outputs, Program, Result, Vm};
use lanevm_isa::{Scalar, Type};
use typical::Case;

/// Whole numbers from 0 to 4, which are also subscripts.
fn small_numbers(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Array {
    let ty = Type::from(dtype);
    let element = |_| Scalar::from_i64(ty, rng.i64(0..5)).bits().to_le_bytes().into_iter().take(ty.bytes());
    Array::from_bytes(dtype, shape, &(0..shape.iter().product()).flat_map(element).collect::<Vec<u8>>()).unwrap()
}

fn named(arrays: &[(String, Array)]) -> Vec<Arg<'_>> {
    arrays.iter().map(|(name, array)| Arg::named(name, array)).collect()
}

/// Runs `kernel` on those of `arrays` that it takes.
fn run(kernel: &Kernel, arrays: &[(String, Array)]) -> Result<Outputs> {
    let taken = |name: &str| kernel.program().signature().iter().any(|parameter| parameter.name() == name);
    let args = arrays.iter().filter(|(name, _)| taken(name)).map(|(name, array)| Arg::named(name, array));
    kernel.run(args.collect::<Vec<Arg>>())
}

fn contents(array: &Array) -> (&[usize], &[u8]) {
    (array.shape(), array.as_bytes())
}

#[test]
fn the_listing_of_each_typical_expression_runs_to_the_same_bits() {
    let (vms, mut rng) = (vms(), Rng::with_seed(1));
    for case in typical::cases() {
        let length =
            |dim: &lanevm::Dim| dim.size().unwrap_or_else(|| 5 + usize::from(dim.to_string().as_bytes()[0]) % 37);
        let arrays = case.inputs.iter().map(|input| {
            let shape: Vec<usize> = input.shape.iter().flatten().map(length).collect();
            (input.name.to_string(), small_numbers(&mut rng, input.dtype, &shape))
        });
        let arrays: Vec<(String, Array)> = arrays.collect();
        let kernel = vms[vms.len() - 1].compile(&case.results().unwrap()).unwrap();
        let listed = vms[0].load(&Program::parse(&kernel.program().to_string()).unwrap()).unwrap();
        let [first, second] = [kernel, listed].map(|kernel| run(&kernel, &arrays).unwrap());
        let same = first.iter().map(|(_, array)| contents(array)).eq(second.iter().map(|(_, array)| contents(array)));
        assert!(same && first.iter().count() > 0, "{}", case.name);
    }
}

#[test]
fn broadcasts_and_views_take_no_workspace() {
    let mut rng = Rng::with_seed(2);
    let arrays = [("a", [300, 40]), ("b", [200, 40])];
    let arrays = arrays.map(|(name, shape)| (name.to_string(), small_numbers(&mut rng, DType::F32, &shape)));
    let sources = [
        "sqrt(sum((a[:, None] - b[None]) ** 2, axis=-1))",
        "sum((a[:, None] - b) ** 2, axis=-1).min(axis=0)",
        "relu(a @ b[0]) + 1",
        "a.T.reshape(-1)[::-1] * 2",
        "sum(concatenate([a, b]) ** 2, axis=1)",
        "pad(a, 1)[2:] + pad(a, 1)[:-2]",
        "cumsum(exp(a), axis=1) * 2",
    ];
    for (vm, source) in vms().iter().flat_map(|vm| sources.map(|source| (vm, source))) {
        assert_eq!(vm.eval(source, named(&arrays)).unwrap().workspace_bytes(), 0, "{source}");
    }
    // Each worker keeps one row of distances, for the two passes of `argmin`.
    let outputs = Vm::new().eval("argmin(sum((a[:, None] - b) ** 2, axis=-1), axis=1)", named(&arrays)).unwrap();
    assert!(outputs.workspace_bytes() < 300 * 200 * 4);
}

/// Operations that move elements. `$` and `#` are arrays, `@` is an axis, and `?` a small number.
const MOVES: &[&str] = &[
    "$ + #",
    "$ * 3 - $",
    "$.T",
    "swapaxes($, @, @)",
    "flip($, @)",
    "$[?:]",
    "$[..., :?]",
    "$[..., ?::2]",
    "$[?::-2]",
    "$[?]",
    "$[..., None]",
    "$.reshape(-1)",
    "$.reshape(-1, 2)",
    "$.reshape(3, -1)",
    "$.reshape($.shape[::-1])",
    "$.reshape(len($), -1)",
    "concatenate([$, #], @)",
    "concatenate([$, -$, $], @)",
    "concatenate([$.ravel(), #.ravel()])",
    "stack([$, $ + 1], @)",
    "pad($, (1, 2))",
    "pad($, 1, 'edge')",
    "roll($, ?, @) - $",
    "roll($, ?)",
    "tile($, 2)",
    "repeat($, 2, @)",
    "tril($)",
    "diagonal($)",
    "diff($, axis=@)",
    "sum($, @)",
    "sum($)",
    "$ - max($, @, keepdims=True)",
    "argmax($, @)",
    "cumsum($, @)",
    "sort($, @)",
    "argsort($, @)",
    "topk($, 2, @)[1]",
    "take($, # % $.shape[-1], -1)",
    "scatter_add($, #.ravel() % len($), 7)",
    "$[$ % 3 == 0]",
    "$[$.reshape(len($), -1)[:, 0] % 2 == 0]",
];

/// A random chain of operations, and the result of running each as a kernel of its own.
fn chain(rng: &mut Rng, vm: &Vm, inputs: &[(String, Array)]) -> (String, Array) {
    let (mut arrays, mut source, steps) = (inputs.to_vec(), String::new(), rng.usize(2..8));
    for _ in 0..100 {
        let (last, other) = (&arrays[arrays.len() - 1], &arrays[rng.usize(..arrays.len())]);
        let template = MOVES[rng.usize(..MOVES.len())];
        let fill = |symbol: char| match symbol {
            '$' => last.0.clone(),
            '#' => other.0.clone(),
            '@' => rng.usize(..last.1.shape().len().max(1)).to_string(),
            '?' => rng.i32(-3..4).to_string(),
            _ => symbol.to_string(),
        };
        let step: String = template.chars().map(fill).collect();
        let Ok(value) = vm.eval(&step, named(&arrays)).and_then(Outputs::into_single) else { continue };
        if value.len() < 5000 && value.shape().len() <= 5 {
            source += &format!("_{} = {step}; ", arrays.len());
            arrays.push((format!("_{}", arrays.len()), value));
        }
        if arrays.len() == inputs.len() + steps {
            break;
        }
    }
    let (name, value) = arrays.pop().unwrap();
    (source + &name, value)
}

/// `LANEVM_CHAINS=20000` tries more.
#[test]
fn fused_moves_give_what_each_gives_alone() {
    let (vms, alone) = (vms(), Vm::builder().engine(Engine::Interpreter).build().unwrap());
    let (count, mut general) = (std::env::var("LANEVM_CHAINS").map_or(400, |count| count.parse().unwrap()), 0);
    for seed in 0..count {
        let mut rng = Rng::with_seed(seed);
        let lengths = [0, 1, 2].map(|_| *rng.choice(&[0, 1, 2, 2, 3, 3, 4, 5, 6, 6, 9, 18]).unwrap());
        let (mut inputs, mut declared) = (Vec::new(), Vec::new());
        for name in ["x", "y"] {
            let axes: Vec<usize> = (0..rng.usize(1..4)).map(|_| rng.usize(..lengths.len())).collect();
            let shape: Vec<usize> = axes.iter().map(|&axis| lengths[axis]).collect();
            let values = (0..shape.iter().product()).map(|_| rng.i64(-99..100)).collect();
            inputs.push((name.to_string(), Array::from_vec(values, shape).unwrap()));
            let dims: Vec<String> = axes.iter().map(|axis| format!("n{axis}")).collect();
            declared.push(format!("{name}:i64[{}]", dims.join(",")));
        }
        let (source, expected) = chain(&mut rng, &alone, &inputs);
        let line = format!("seed {seed}, lengths {lengths:?} | {} | {source}", declared.join(" "));
        let vm = &vms[if seed % 4 == 0 { vms.len() - 1 } else { 0 }];
        let found = vm.eval(&source, named(&inputs)).unwrap_or_else(|error| panic!("{line}: {error}"));
        assert_eq!(contents(&found["out"]), contents(&expected), "{line}");
        // Compiled for all lengths, it is refused where it relies on these.
        let Ok(results) = Case::new(&line).results() else { continue };
        if let Ok(found) = vm.compile(&results).and_then(|kernel| run(&kernel, &inputs)) {
            assert_eq!(contents(&found["out"]), contents(&expected), "for all lengths: {line}");
            general += 1;
        }
    }
    assert!(general > count * 2 / 3, "only {general} chains ran for all lengths");
}
