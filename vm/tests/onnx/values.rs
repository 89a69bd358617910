//! What operators give at the edges: at ties, without a bound, in half precision, and for an index out of range.

use crate::notation::{args, arrays, file, graph, load, model, run};
use lanevm::{ErrorKind, Program, Vm};

#[track_caller]
fn check(text: &str, lists: &[&str], expected: &str) {
    assert_eq!(run(&Vm::new(), &load(&file(24, graph(text, &[]))).unwrap(), lists), expected, "{text}");
}

#[test]
fn a_missing_bound_of_clip_is_the_end_of_the_finite_range() {
    for (dtype, greatest) in
        [("f32", f32::MAX.into()), ("f64", f64::MAX), ("f16", 65504.0), ("bf16", 255.0 * 2_f64.powi(120))]
    {
        for (bounds, expected) in [("", [-greatest, greatest]), (" b", [2.0, greatest]), (" _ b", [-greatest, 2.0])] {
            let model = model(&format!("x {dtype}[3]; b {dtype}[]\nc = Clip x{bounds}\ny = Cast c to=11\ny"));
            let outputs = Vm::new().run_model(&model, args(&arrays(&model, &["[-inf,inf,nan]", "2"]))).unwrap();
            let y = outputs["y"].as_slice::<f64>().unwrap();
            assert!(y[..2] == expected && y[2].is_nan(), "{dtype}{bounds}: {y:?}");
        }
    }
    check("x i64[2]\ny = Clip x 0\ny", &["[-1,9223372036854775807]"], "[0 9223372036854775807]");
}

#[test]
fn a_power_of_one_half_is_no_square_root() {
    check("x f32[2]\ny = Pow x 0.5\ny", &["[-inf,4]"], "[inf 2.]");
}

#[test]
fn a_tie_of_nearest_resize_goes_the_way_that_is_asked() {
    // The result's element at `place` lies midway between the input's at `below` and the next, but not in `f32`.
    for (transform, from, to, place, below) in [
        ("half_pixel", 14, 19, 9, 6),
        ("half_pixel", 14, 1, 0, 6),
        ("pytorch_half_pixel", 42, 49, 17, 14),
        ("half_pixel_symmetric", 14, 19, 9, 6),
        ("asymmetric", 7, 4, 2, 3),
        ("asymmetric", 46, 28, 7, 11),
        ("align_corners", 4, 3, 1, 1),
    ] {
        for (mode, expected) in [("round_prefer_floor", below), ("round_prefer_ceil", below + 1)] {
            let resize = format!("Resize x _ _ [{to}] coordinate_transformation_mode={transform} nearest_mode={mode}");
            let text = format!("n i64[]\nx = Range 0 n 1\nr = {resize}\ny = Gather r {place}\ny");
            check(&text, &[&from.to_string()], &expected.to_string());
        }
    }
}

#[test]
fn an_infinity_beyond_an_antialiasing_filter_does_not_count() {
    check("x f32[6]\ny = Resize x _ _ [2] mode=linear antialias=1\ny", &["[1,1,1,1,inf,1]"], "[1. inf]");
}

#[test]
fn half_floats_are_rounded_only_where_they_leave_the_model() {
    for (nodes, expected) in [
        ("s = Mul x x\ny = Div s x", "[300. 400.]"),
        ("s = Mul x x\nt = Reshape s [1,2]\ni = Identity t\nc = Cast i to=10\ny = Sqrt c", "[[300. 400.]]"),
        ("s = ReduceSumSquare x\ny = Sqrt s", "[500.]"),
        ("s = MatMul x x\nzero = Sub s s\nc = Clip s zero\ny = Sqrt c", "500.0"),
        ("s = Mul x x\nc = CumSum s 0\nj = Concat c x axis=0\ng = Gather j [1]\ny = Sqrt g", "[500.]"),
        ("s = Mul x x\ny = Softmax s", "[0. 1.]"),
        ("s = Mul x x\ny = ArgMax s", "[1]"),
        ("s = Mul x x\ny = Cast s to=1", "[90000. 160000.]"),
        ("y = Mul x x", "[inf inf]"),
        ("s = Mul x x\ny = IsInf s", "[True True]"),
        ("s = Mul x x\nw = Cast s to=1\nh = Cast w to=10\ny = Sqrt h", "[inf inf]"),
        ("y = Add x 1.0", "node `y` (Add): its inputs must have one type, not f16 and f32"),
    ] {
        check(&format!("x f16[2]\n{nodes}\ny"), &["[300,400]"], expected);
    }
    check("x bf16[2]; big bf16[]\ns = Add x big\ny = Sub s big\ny bf16[2]", &["[1,3]", "1024"], "[1. 3.]");
}

#[test]
fn results_of_half_floats_have_their_declared_types() {
    let text = "x f16[1,2]; w f32[2]; h f16[2]
        a, mean = LayerNormalization x h
        b = RMSNormalization x w
        c = Pow w h
        d, at = TopK x [1]
        a f16[1,2]; mean f32[1,1]; b f32[1,2]; c f32[2]; d f16[1,1]; at i64[1,1]";
    check(text, &["[[-4,4]]", "[0,0]", "[1,1]"], "[[-1. 1.]]; [[0.]]; [[-0. 0.]]; [0. 0.]; [[4.]]; [[1]]");
}

#[test]
fn an_index_error_names_the_node_the_value_and_the_size() {
    let vm = Vm::new();
    for (call, indices, value) in [
        ("Gather x i", "[[0,7]]", 7),
        ("Gather x i", "[[-3,-4]]", -4),
        ("GatherElements x i", "[[2,3]]", 3),
        ("GatherND x i", "[[9,0]]", 9),
        ("ScatterElements x i [[1.0,1.0]]", "[[0,-5]]", -5),
        ("ScatterND x i [1.0]", "[[4,1]]", 4),
        ("NegativeLogLikelihoodLoss scores i", "[[1,3]]", 3),
        ("Gather x 5", "[[0,0]]", 5),
        ("Gather x [1,6]", "[[0,0]]", 6),
    ] {
        let model = model(&format!("x f32[n,2]; i i64[1,2]\nscores = Unsqueeze x [0]\npicked = {call}\npicked"));
        let arrays = arrays(&model, &["[[1,2],[3,4],[5,6]]", indices]);
        let stored = Program::parse(&vm.compile_model(&model).unwrap().program().to_string()).unwrap();
        let at_launch = vm.load(&stored).unwrap().run(args(&arrays)).unwrap_err();
        assert_eq!(at_launch.kind(), ErrorKind::OutOfRange, "{at_launch}");
        for error in [at_launch, vm.run_model(&model, args(&arrays)).unwrap_err()] {
            let parts = ["picked", call.split(' ').next().unwrap(), &format!("index {value} is out of range")];
            assert!(parts.iter().all(|part| error.to_string().contains(part)), "{call}: {error}");
            assert!(error.to_string().ends_with(" 3") && !error.to_string().contains("axis 0"), "{call}: {error}");
        }
    }
    let loss = model("scores f32[1,2]; i i64[1]\ny = NegativeLogLikelihoodLoss scores i\ny");
    assert!(
        run(&vm, &loss, &["[[1,2]]", "[-1]"])
            .ends_with("(NegativeLogLikelihoodLoss): an index is negative, and so out of range")
    );
}

#[test]
fn a_static_cache_cannot_be_filled_beyond_its_keys() {
    let text = "x f32[1,1,2,1]; n i64[1]\ny = Attention x x x _ _ _ n\ny";
    let error = run(&Vm::new(), &load(&file(24, graph(text, &[]))).unwrap(), &["[[[[1],[2]]]]", "[3]"]);
    assert!(
        error.ends_with("node `y` (Attention): `nonpad_kv_seqlen` must be from 0 to the number of keys"),
        "{error}"
    );
}
