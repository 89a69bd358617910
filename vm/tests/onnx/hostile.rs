//! Each layer that stands in for a chain of operators agrees with that chain, on masks, infinities and NaNs too.

use crate::notation::{args, file, graph, load};
use fastrand::Rng;
use lanevm::onnx::{Input, Model};
use lanevm::{Array, DType, Vm};

const SEEDS: u64 = 150;

/// What data is sprinkled with.
const SPECIAL: [f32; 7] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0, 1e-40, -30.0];

/// What is also put where no sum of products decides on it, since there the last bits of a sum would show.
const HUGE: [f32; 5] = [1e38, -1e38, 1e30, -1e20, 1e13];

/// What a float mask adds to a key that it hides.
const HIDING: [f32; 5] = [f32::NEG_INFINITY, f32::MIN, -1e30, f32::INFINITY, f32::NAN];

/// The lengths of the open axes. Some have more queries than one block, and do not fill the last.
const LENGTHS: [usize; 6] = [2, 3, 4, 7, 17, 135];

fn model(inputs: &str, nodes: &str) -> Model {
    load(&file(24, graph(&format!("{inputs}\n{nodes}\ny"), &[]))).unwrap()
}

/// The same nodes with a `Max` of one input after each, which changes nothing but hides every idiom.
fn kept_apart(nodes: &str) -> String {
    let apart = |line: &str| {
        let (name, call) = line.trim().split_once(" = ").unwrap();
        format!("{name}_ = {call}\n{name} = Max {name}_")
    };
    nodes.lines().map(apart).collect::<Vec<_>>().join("\n")
}

/// An argument whose values suit the input's name.
fn argument(rng: &mut Rng, input: &Input, length: usize) -> Array {
    let shape: Vec<usize> = input.shape().unwrap().iter().map(|size| size.parse().unwrap_or(length)).collect();
    let count: usize = shape.iter().product();
    let (hidden, special) = (rng.choice([0.0, 0.3, 0.8, 1.0]).unwrap(), rng.choice([0, 0, 1, 3]).unwrap());
    let hiding = rng.choice(HIDING).unwrap();
    let mut values: Vec<f32> = match input.name() {
        "seen" | "causal" => (0..count).map(|_| f32::from(rng.f32() >= hidden)).collect(),
        "bias" => (0..count).map(|_| if rng.f32() < hidden { hiding } else { rng.f32() }).collect(),
        "fill" => vec![hiding; count],
        "filled" => (0..count).map(|_| rng.usize(..=length) as f32).collect(),
        "v" if rng.u8(..8) == 0 => vec![HUGE[0]; count],
        _ => (0..count).map(|_| rng.f32() * 4.0 - 2.0).collect(),
    };
    let pool = match input.name() {
        "q" | "k" | "v" => SPECIAL.to_vec(),
        "x" => [&SPECIAL[..], &HUGE].concat(),
        _ => Vec::new(),
    };
    for _ in (0..special).filter(|_| !pool.is_empty()) {
        values[rng.usize(..count)] = pool[rng.usize(..pool.len())];
    }
    Array::from_vec(values, shape).unwrap().cast(input.dtype()).unwrap()
}

/// `layer` is another program than `chain` computed node by node, but gives the same.
#[track_caller]
fn agree(inputs: &str, layer: &str, chain: &str) {
    let (vm, models) = (Vm::new(), [model(inputs, layer), model(inputs, &kept_apart(chain))]);
    let kernels = models.each_ref().map(|model| vm.compile_model(model).unwrap());
    assert_ne!(kernels[0].program().to_string(), kernels[1].program().to_string(), "no layer stands in");
    let mut finite = 0;
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let length = rng.choice(LENGTHS).unwrap();
        let arrays: Vec<Array> = models[0].inputs().iter().map(|input| argument(&mut rng, input, length)).collect();
        let [got, want] = kernels.each_ref().map(|own| own.run(args(&arrays)).unwrap()["y"].cast(DType::F64).unwrap());
        assert_eq!(got.shape(), want.shape());
        for (got, want) in got.as_slice::<f64>().unwrap().iter().zip(want.as_slice::<f64>().unwrap()) {
            let close = want.is_finite() && (got - want).abs() <= 2e-5 * want.abs().max(1.0);
            assert!(close || got == want || (got.is_nan() && want.is_nan()), "seed {seed}: {got} for {want}\n{layer}");
            finite += usize::from(close && *want != 0.0);
        }
    }
    assert!(finite > SEEDS as usize);
}

#[track_caller]
fn idiom(inputs: &str, chain: &str) {
    agree(inputs, chain, chain);
}

const NORM: &str = "m = ReduceMean x [-1]
    d = Sub x m
    s = Pow d 2.0
    v = ReduceMean s [-1]
    e = Add v 1e-5
    r = Sqrt e
    y = Div d r";

const GELU: &str = "a = Div x 1.4142135\ne = Erf a\ng = Add e 1.0\nh = Mul x g\ny = Mul h 0.5";

const GELU_TANH: &str = "p = Pow x 3.0
    c = Mul p 0.044715
    s = Add x c
    u = Mul s 0.7978846
    t = Tanh u
    g = Add t 1.0
    h = Mul x 0.5
    y = Mul h g";

#[test]
fn layer_norm() {
    idiom("x f32[n,12]", NORM);
    idiom("x f32[n,3,4]", &NORM.replace("[-1]", "[1,2]").replace("Pow d 2.0", "Mul d d").replace("1e-5", "0.0"));
    agree("x f32[n,12]", "y = LayerNormalization x 1.0", NORM);
}

#[test]
fn rms_norm() {
    let chain = "s = Mul x x\nv = ReduceMean s [-1]\ne = Add v 1e-5\nr = Sqrt e\ny = Div x r";
    agree("x f32[n,12]", "y = RMSNormalization x 1.0", chain);
}

#[test]
fn gelu() {
    for (chain, operator) in [(GELU, "y = Gelu x"), (GELU_TANH, "y = Gelu x approximate=tanh")] {
        idiom("x f32[n]", chain);
        agree("x f32[n]", operator, chain);
    }
}

const OPERANDS: &str = "q f32[2,2,n,4]; k f32[2,2,n,4]; v f32[2,2,n,3]";

/// Attention whose `steps` lead from the products `p` to the scores `m`, and whose weights `w` go through `guard`.
fn attention(steps: &str, guard: &str) -> String {
    format!("t = Transpose k perm=[0,1,3,2]\np = MatMul q t\n{steps}\nw = Softmax m\n{guard}\ny = MatMul u v")
}

#[test]
fn attention_as_exporters_spell_it() {
    let inputs = format!("{OPERANDS}; seen bool[2,1,1,n]; causal bool[n,n]; bias f32[2,1,n,n]; fill f32[]");
    for steps in [
        "m = Div p 3.0",
        "s = Mul 0.5 p\nm = Add bias s",
        "m = Where seen p -3.4028235e38",
        "m = Where seen -inf p",
        "s = Where causal p -3.4028235e38\nm = Where seen s -3.4028235e38",
        "s = Div p 2.0\nc = Where causal s fill\nm = Add c bias",
        "a = Add p bias\nb = Add a bias\nm = Where seen b -1e4",
        "a = Where causal p bias\nm = Mul a 0.25",
    ] {
        idiom(&inputs, &attention(steps, "u = Identity w"));
        idiom(&inputs, &attention(steps, "bad = IsNaN w\nu = Where bad 0.0 w"));
    }
}

/// The operator adds its masks to the scores, but replaces those of the hidden keys of a static cache.
#[test]
fn the_attention_operator() {
    let inputs = format!("{OPERANDS}; seen bool[2,1,n,n]; bias f32[n,n]; filled i64[2]");
    let places = "size = Shape q\nn = Gather size 2\nkey = Range 0 n 1\nquery = Unsqueeze key [1]";
    let cache = "end = Reshape filled [2,1,1,1]\nis_filled = Less key end\nfirst = Sub end n\nlast = Add query first";
    let causal = |last| format!("early = LessOrEqual key {last}\nfuture = Where early 0.0 -inf");
    let (plain, capped) = ("s = Mul p 0.5", "h = Mul p 0.25\ng = Tanh h\ns = Mul g 2.0");
    for (call, scale, added, is_filled) in [
        ("seen", plain, "add = Where seen 0.0 -inf".into(), "true"),
        ("seen softcap=2.0", capped, "add = Where seen 0.0 -inf".into(), "true"),
        ("is_causal=1", plain, format!("{}\nadd = Identity future", causal("query")), "true"),
        ("bias is_causal=1 softcap=2.0", capped, format!("{}\nadd = Add bias future", causal("query")), "true"),
        ("bias _ _ filled", plain, "add = Identity bias".into(), "is_filled"),
        ("_ _ _ filled is_causal=1", plain, format!("{}\nadd = Identity future", causal("last")), "early"),
    ] {
        let steps = format!("{places}\n{cache}\n{scale}\n{added}\na = Add s add\nm = Where {is_filled} a -inf");
        // A NaN in the mask does not bring back a key that causality hides.
        let order = if call.contains("causal") { "And early" } else { "Identity" };
        let guard = format!(
            "shut = Equal add -inf\nopen = Not shut\nin_order = {order} open\nvisible = And in_order {is_filled}
             any = ReduceMax visible [-1]\nu = Where any w 0.0"
        );
        let chain = attention(&steps, &guard);
        agree(&inputs, &format!("y = Attention q k v {call}"), &chain);
        agree(&inputs, &format!("y, , , weights = Attention q k v {call} qk_matmul_output_mode=3"), &chain);
    }
}
