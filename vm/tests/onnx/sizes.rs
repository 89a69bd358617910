//! Open sizes, shape arithmetic, and what is compiled in.

use crate::notation::{args, arrays, file, graph, load, model, run};
use lanevm::{Arg, ErrorKind, Program, Vm};

const HEADS: &str = "x f32[batch,length,4]
    shape = Shape x
    b = Gather shape 0
    b1 = Unsqueeze b [0]
    n = Slice shape [1] [2]
    width = Slice shape [-1] [9223372036854775807]
    half = Div width [2]
    target = Concat b1 n [-1] half axis=0
    heads = Reshape x target
    last = Gather shape 1
    places = Range 0 last 1
    floats = Cast places to=1
    sums = ReduceSum heads [2,3] keepdims=0
    y = Add sums floats
    y";

#[test]
fn new_sizes_compile_nothing() {
    let (vm, model) = (Vm::new(), model(HEADS));
    assert_eq!(run(&vm, &model, &["[[[1,2,3,4]]]"]), "[[10.]]");
    assert_eq!(run(&vm, &model, &["[[[1,1,1,1],[2,2,2,2]],[[0,0,0,0],[1,0,0,0]]]"]), "[[4. 9.] [0. 2.]]");
    assert_eq!(vm.cache_stats().misses, 1);
}

#[test]
fn a_model_is_a_program_for_all_sizes() {
    let vm = Vm::new();
    let bytes = vm.compile_model(&model(HEADS)).unwrap().program().to_bytes();
    let kernel = vm.load(&Program::from_bytes(&bytes).unwrap()).unwrap();
    assert_eq!(kernel.program().signature()[0].to_string(), ".in x f32[batch, length, 4]");
    let mut y = [0.0_f32; 3];
    kernel.run((Arg::shaped(&[1.0_f32; 12], [1, 3, 4]), &mut y)).unwrap();
    assert_eq!(y, [4.0, 5.0, 6.0]);
}

#[test]
fn open_axes_meet_and_broadcast_whatever_their_names() {
    for inputs in ["a f32[?]; b f32[?]", "a f32[n]; b f32[m]", "a f32[n]; b f32[n]", "a f32[a]; b f32[2*y]"] {
        let (vm, model) = (Vm::new(), model(&format!("{inputs}\ny = Add a b\ny")));
        assert_eq!(run(&vm, &model, &["[1,2]", "[3,4]"]), "[4. 6.]");
        assert_eq!(run(&vm, &model, &["[1,2,3]", "[1,1,1]"]), "[2. 3. 4.]");
        assert_eq!(vm.cache_stats().misses, 1);
        assert_eq!(run(&vm, &model, &["[1,2,3]", "[5]"]), "[6. 7. 8.]");
        assert_eq!(
            run(&vm, &model, &["[1,2,3]", "[1,2]"]),
            "node `y` (Add): add: the shapes [3] and [2] do not broadcast together"
        );
        let outputs = vm.compile_model(&model).unwrap().run((&[1.0_f32], &[2.0_f32])).unwrap();
        assert_eq!(outputs["y"].as_slice::<f32>().unwrap(), [3.0]);
    }
}

#[test]
fn axes_that_meet_early_or_late_in_a_long_model_compile_once() {
    let chain: String = (0..30).map(|link| format!("t{} = Neg t{link}\n", link + 1)).collect();
    let text = format!("a f32[n]; b f32[m]; c f32[k]\nt0 = Add a b\n{chain}y = Add t30 c\ny");
    let (vm, model) = (Vm::new(), model(&text));
    assert_eq!(run(&vm, &model, &["[1,2]", "[3,4]", "[1,1]"]), "[5. 7.]");
    assert_eq!(run(&vm, &model, &["[1,2,3]", "[1,1,1]", "[0,1,2]"]), "[2. 4. 6.]");
    assert_eq!(vm.cache_stats().misses, 1);
}

#[test]
fn an_input_that_is_a_shape_is_left_to_the_launch() {
    let (vm, model) = (Vm::new(), model("x i32[n]; shape i64[2]\ny = Reshape x shape\ny"));
    assert_eq!(run(&vm, &model, &["[1,2,3,4]", "[2,-1]"]), "[[1 2] [3 4]]");
    assert_eq!(run(&vm, &model, &["[1,2,3]", "[0,1]"]), "[[1] [2] [3]]");
    for (shape, message) in [
        ("[1,0]", "node `y` (Reshape): the input has no axis 1 whose length a 0 could copy"),
        ("[-2,-2]", "node `y` (Reshape): a length is negative"),
        ("[3,-1]", "the shapes differ in their number of elements"),
    ] {
        assert!(run(&vm, &model, &["[1,2,3,4]", shape]).ends_with(message), "{shape}");
    }
    assert_eq!(vm.cache_stats().misses, 1);
    assert_eq!(vm.compile_model(&model).unwrap().run((&[1, 2], &[2_i64, 1])).unwrap()["y"].shape(), [2, 1]);
}

#[test]
fn an_input_that_is_an_axis_is_compiled_in_and_checked() {
    let (vm, model) = (Vm::new(), model("x i32[2,n]; axes i64[1]\ny = ReduceSum x axes keepdims=0\ny"));
    for _ in 0..2 {
        assert_eq!(run(&vm, &model, &["[[1,2],[3,4]]", "[0]"]), "[4 6]");
        assert_eq!(run(&vm, &model, &["[[1,2],[3,4]]", "[1]"]), "[3 7]");
    }
    assert_eq!(vm.cache_stats().misses, 2);

    let kernel = vm.compile_model_for(&model, args(&arrays(&model, &["[[1,2],[3,4]]", "[0]"]))).unwrap();
    let error = kernel.run((Arg::shaped(&[1, 2, 3, 4], [2, 2]), &[1_i64])).unwrap_err();
    assert!(error.to_string().contains("compiled for another value of `axes`"), "{error}");
    assert_eq!(vm.compile_model(&model).unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn sizes_that_depend_on_data_compile_once() {
    let inputs = ["[0,3,0,3,1]", "[2,0]", "[0,0,0]"];
    let cases = [
        ("y = NonZero x", ["[[1 3 4]]", "[[0]]", "[]"]),
        ("m = Cast x to=9\ny = Compress x m", ["[3 3 1]", "[2]", "[]"]),
        ("u, a, b, y = Unique x", ["[2 1 2]", "[1 1]", "[3]"]),
        ("s = ReduceMax x keepdims=0\ny = Range 0 s 1", ["[0 1 2]", "[0 1]", "[]"]),
        ("s = ReduceMax x keepdims=0\nf = Cast s to=1\ny = Range 0.5 f 1.0", ["[0.5 1.5 2.5]", "[0.5 1.5]", "[]"]),
        ("y, at = TopK x k", ["[3 3 1]", "[2 0]", "[]"]),
        ("y = ConstantOfShape k", ["[0. 0. 0.]", "[0. 0.]", "[]"]),
        ("s = Concat [2] k axis=0\ny = Expand [7] s", ["[[7 7 7] [7 7 7]]", "[[7 7] [7 7]]", "[]"]),
        ("e = Neg k\ny = Slice x e [99]", ["[0 3 1]", "[2 0]", "[0 0 0]"]),
        ("e = Mul k [-2]\ny = Slice x e [-99] [0] [-1]", ["[0]", "[2]", "[0]"]),
        ("y = Tile [5] k", ["[5 5 5]", "[5 5]", "[]"]),
        ("z = NonZero x\ns = Shape z\nr = Expand [10] s\ny = Add r z", ["[[11 13 14]]", "[[10]]", "[]"]),
    ];
    for (nodes, expected) in cases {
        let (vm, model) = (Vm::new(), model(&format!("x i64[n]\nk = ReduceMax x\n{nodes}\ny")));
        assert_eq!(inputs.map(|x| run(&vm, &model, &[x])), expected, "{nodes}");
        assert_eq!(vm.cache_stats().misses, 1, "{nodes}");
    }
}

#[test]
fn suppression_takes_any_number_of_boxes() {
    let model = model(
        "boxes f32[1,n,4]; scores f32[n]; most i64[1]
        likely = Greater scores 0.5
        kept = Compress boxes likely axis=1
        line = Compress scores likely
        ranks = Unsqueeze line [0,1]
        y = NonMaxSuppression kept ranks most [0.5]
        y",
    );
    let (vm, boxes) = (Vm::new(), "[[[0,0,1,1],[0,0,1,1.1],[5,5,6,6]]]");
    assert_eq!(run(&vm, &model, &[boxes, "[0.7,0.9,0.8]", "[9]"]), "[[0 0 1] [0 0 2]]");
    assert_eq!(run(&vm, &model, &[boxes, "[0.1,0.6,0.8]", "[1]"]), "[[0 0 1]]");
    assert_eq!(run(&vm, &model, &[boxes, "[0.1,0.2,0.3]", "[9]"]), "[]");
    assert_eq!(vm.cache_stats().misses, 1);
}

#[test]
fn a_rank_that_depends_on_data_is_refused() {
    let error = run(&Vm::new(), &model("x i32[n]\nz = NonZero x\ny = Squeeze z\ny"), &["[1,0]"]);
    assert!(error.starts_with("node `y` (Squeeze)") && error.contains("depends on data"), "{error}");
}

#[test]
fn a_model_reads_a_transposed_input_in_place() {
    let (vm, model) = (Vm::new(), model("x i32[n,m]; order i64[2]\ny = Gather x order axis=1\ny"));
    let args = || (Arg::strided(&[1, 2, 3, 4], 0, [2, 2], [1, 2]).unwrap(), &[1_i64, 0]);
    let kernel = vm.compile_model_for(&model, args()).unwrap();
    assert!(kernel.program().to_string().contains("strides("));
    assert_eq!(kernel.run(args()).unwrap()["y"].as_slice::<i32>().unwrap(), [3, 1, 4, 2]);
}

#[test]
fn a_slice_that_an_end_cuts_short_gets_its_own_kernel() {
    let (vm, model) = (Vm::new(), model("x i32[n]\ny = Slice x [1] [3]\nz = Slice x [-9] [-99] [0] [-1]\ny; z"));
    assert_eq!(run(&vm, &model, &["[1,2,3,4]"]), "[2 3]; [1]");
    assert_eq!(run(&vm, &model, &["[1,2]"]), "[2]; [1]");
}

#[test]
fn defaults_follow_the_opset() {
    let softmax = |opset| load(&file(opset, graph("x f32[1,2,2]\ny = Softmax x\ny", &[]))).unwrap();
    assert_eq!(run(&Vm::new(), &softmax(12), &["[[[1,1],[1,1]]]"]), "[[[0.25 0.25] [0.25 0.25]]]");
    assert_eq!(run(&Vm::new(), &softmax(13), &["[[[1,1],[1,1]]]"]), "[[[0.5 0.5] [0.5 0.5]]]");
    let early = "x f32[4]\na = Clip x max=2.5\nb = Slice a starts=[1] ends=[9]\ny = Pad b pads=[-1,1] value=7.0\ny";
    assert_eq!(run(&Vm::new(), &load(&file(9, graph(early, &[]))).unwrap(), &["[1,2,3,4]"]), "[2.5 2.5 7. ]");
}

#[test]
fn arguments_must_be_as_declared() {
    let (vm, model) = (Vm::new(), model("x f32[n,2]; unused i64[]\ny = Relu x\ny"));
    let error = |args: Vec<Arg>| vm.run_model(&model, args).unwrap_err().to_string();
    let (x, ints) = ([0.0_f32; 4], [0; 4]);
    assert_eq!(error(vec![Arg::shaped(&x, [2, 2])]), "the model's input `unused i64[]` is missing");
    assert_eq!(error(vec![Arg::from(&x), 1_i64.into()]), "`x` must have the shape [n, 2], not [4]");
    assert_eq!(error(vec![Arg::shaped(&ints, [2, 2]), 1_i64.into()]), "`x` must be f32, not i32");
    assert_eq!(
        error(vec![Arg::shaped(&x, [3, 2]), 1_i64.into()]),
        "`x` has 4 elements, which do not fill the shape [3, 2]"
    );
    let mut y = [1.0_f32; 4];
    vm.run_model(&model, (("unused", 1_i64), ("y", &mut y), ("x", Arg::shaped(&x, [2, 2])))).unwrap();
    assert_eq!(y, x);
}

#[test]
fn a_grouped_convolution_of_volumes_takes_a_batch() {
    // Each channel holds its number, times that of its volume. An output has 8 taps of its group's two channels.
    let model = model(
        "scales f32[batch,1,1,1,1]
        channels = Reshape [1.0,2.0,3.0,4.0] [4,1,1,1]
        filled = Expand channels [4,3,3,3]
        x = Mul scales filled
        filters = Reshape [1.0,2.0,3.0,4.0,5.0,6.0] [6,1,1,1,1]
        w = Expand filters [6,2,2,2,2]
        c = Conv x w group=2
        y = ReduceMean c [2,3,4] keepdims=0
        y",
    );
    let sums = run(&Vm::new(), &model, &["[[[[[1]]]],[[[[-1]]]]]"]);
    assert_eq!(sums, "[[24. 48. 72. 224. 280. 336.] [-24. -48. -72. -224. -280. -336.]]");
}

#[test]
fn a_chain_of_gathers_compiles_in_proportion_to_its_length() {
    let links: String = (0..60).map(|link| format!("p{} = Gather p{link} p{link}\n", link + 1)).collect();
    let (vm, model) = (Vm::new(), model(&format!("p0 i64[n]\n{links}p60")));
    assert!(vm.compile_model(&model).unwrap().program().instruction_count() < 60 * 20);
    // A cycle of 7 is turned 2^60 times, which is once.
    assert_eq!(run(&vm, &model, &["[1,2,3,4,5,6,0]"]), "[1 2 3 4 5 6 0]");
}
