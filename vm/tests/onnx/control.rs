//! Branches, loops, functions and recurrent layers.

use crate::notation::{args, arrays, file, graph, load, model, run};
use lanevm::Vm;
use lanevm::onnx::Model;
use lanevm_onnx::proto::{Function, Graph};

fn nested(text: &str, bodies: &[&str]) -> Model {
    let bodies: Vec<Graph> = bodies.iter().map(|body| graph(body, &[])).collect();
    load(&file(18, graph(text, &bodies))).unwrap()
}

#[test]
fn only_the_branch_that_is_taken_runs() {
    let text = "x f32[n]\ntop = ReduceMax x\nlarge = Greater top 5.0\ny = If large then_branch=@0 else_branch=@1\ny";
    let (vm, model) = (Vm::new(), nested(text, &["\nthird = Gather x [2]\nthird", "\nminus = Neg x\nminus"]));
    assert_eq!(run(&vm, &model, &["[1,2]"]), "[-1. -2.]");
    assert_eq!(run(&vm, &model, &["[9,8,7]"]), "[7.]");
    let compiled = vm.cache_stats().misses;
    assert_eq!(run(&vm, &model, &["[3,4]"]), "[-3. -4.]");
    assert_eq!(vm.cache_stats().misses, compiled);
}

#[test]
fn a_branch_on_data_guards_its_loads_and_checks() {
    let text = "x i64[n]
        positive = Greater x 0
        kept = Compress x positive
        count = Size kept
        any = Greater count 0
        y, z = If any then_branch=@0 else_branch=@1
        w = If any then_branch=@2 else_branch=@3
        y; z; w";
    let bodies = [
        "\nfirst = Gather kept 0\nrange = Range 0 first 1\nplace = ArgMax kept\nrange; place",
        "\nnone = Identity [-1]\nx; none",
        "\nagain = Gather kept 0\nagain",
        "\nzero = Identity 0\nzero",
    ];
    let (vm, model) = (Vm::new(), nested(text, &bodies));
    assert_eq!(run(&vm, &model, &["[0,3,5]"]), "[0 1 2]; [1]; 3");
    assert_eq!(run(&vm, &model, &["[0,0]"]), "[0 0]; [-1]; 0");
    assert_eq!(run(&vm, &model, &["[1,0,0,0]"]), "[0]; [0]; 1");
    assert_eq!(vm.cache_stats().misses, 1);
}

#[test]
fn a_branch_that_has_no_meaning_fails_only_if_it_is_taken() {
    let text = "x f32[2]\ntop = ReduceMax x\nlarge = Greater top 5.0\ny = If large then_branch=@0 else_branch=@1\ny";
    let (vm, model) = (Vm::new(), nested(text, &["\nthird = Gather x [2]\nthird", "\nminus = Neg x\nminus"]));
    assert_eq!(run(&vm, &model, &["[1,2]"]), "[-1. -2.]");
    assert!(
        run(&vm, &model, &["[9,8]"]).ends_with("node `third` (Gather): index 2 is out of range for an axis of size 2")
    );
}

#[test]
fn branches_of_two_ranks_are_chosen_by_a_small_input() {
    let text = "x f32[n]; rate i64[]\nslow = Equal rate 8\ny = If slow then_branch=@0 else_branch=@1\ny";
    let (vm, model) = (Vm::new(), nested(text, &["\nrow = Unsqueeze x [0]\nrow", "\nminus = Neg x\nminus"]));
    assert_eq!(["8", "16"].map(|rate| run(&vm, &model, &["[1,2]", rate])), ["[[1. 2.]]", "[-1. -2.]"]);
}

#[test]
fn branches_of_one_shape_compile_without_inputs() {
    let text = "x f32[n]; negate bool[]\ny = If negate then_branch=@0 else_branch=@1\ny";
    let kernel = Vm::new().compile_model(&nested(text, &["\na = Neg x\na", "\nb = Abs x\nb"])).unwrap();
    for (negate, expected) in [(true, [-1.0, 2.0]), (false, [1.0, 2.0])] {
        assert_eq!(kernel.run((&[1.0_f32, -2.0], negate)).unwrap()["y"].as_slice::<f32>().unwrap(), expected);
    }
}

#[test]
fn a_counted_loop_serves_every_length() {
    let body = "i; go; total\nv = Gather x i\nnext = Add total v\ngo; next; next";
    let (vm, model) =
        (Vm::new(), nested("x f32[n]\nn = Size x\nsum, sums = Loop n true 0.0 body=@0\nsum; sums", &[body]));
    assert_eq!(run(&vm, &model, &["[1,2,3]"]), "6.0; [1. 3. 6.]");
    assert_eq!(run(&vm, &model, &["[4,4]"]), "8.0; [4. 8.]");
    assert_eq!(vm.cache_stats().misses, 1);
}

#[test]
fn a_counted_loop_may_grow() {
    let doubling = "i; go; v\nlonger = Concat v v axis=0\ngo; longer";
    assert_eq!(run(&Vm::new(), &nested("x i32[1]\ny = Loop 2 _ x body=@0\ny", &[doubling]), &["[7]"]), "[7 7 7 7]");
}

#[test]
fn a_loop_that_data_stops_compiles_once() {
    let halving = "i; go; v\nhalf = Div v 2.0\nmore = Greater half 1.0\nmore; half; half";
    let text = "x f32[]; most i64[]\nstarts = Greater x 1.0\ny, all = Loop most starts x body=@0\ny; all";
    let (vm, model) = (Vm::new(), nested(text, &[halving]));
    assert_eq!(run(&vm, &model, &["8", "9223372036854775807"]), "1.0; [4. 2. 1.]");
    assert_eq!(run(&vm, &model, &["8", "2"]), "2.0; [4. 2.]");
    assert_eq!(run(&vm, &model, &["0.5", "9"]), "0.5; []");
    assert_eq!(vm.cache_stats().misses, 1);
    let endless = nested("x f32[]\ny = Loop _ true x body=@0\ny", &["i; go; v\ngo; v"]);
    assert!(run(&vm, &endless, &["8"]).ends_with("it never ends"));
}

#[test]
fn a_loop_that_data_stops_may_grow_and_branch() {
    // It appends each step's number, or 0 for an odd one, until the sum reaches `x`.
    let body = "i; go; list
        odd = Mod i 2
        is_odd = Cast odd to=9
        item = If is_odd then_branch=@0 else_branch=@1
        longer = Concat list item axis=0
        total = ReduceSum longer keepdims=0
        more = Less total x
        more; longer; total";
    let body = graph(body, &[graph("\nzero = Identity [0]\nzero", &[]), graph("\none = Unsqueeze i [0]\none", &[])]);
    let text = "x i64[]\nlist, totals = Loop _ true [1] body=@0\nn = Size list\nlast = Slice list [-3] [99999]\nsteps = Size totals\nn; last; steps";
    let (vm, model) = (Vm::new(), load(&file(18, graph(text, &[body]))).unwrap());
    assert_eq!(run(&vm, &model, &["7"]), "6; [2 0 4]; 5");
    assert_eq!(run(&vm, &model, &["1001001"]), "2002; [1998 0 2000]; 2001");
    assert_eq!(vm.cache_stats().misses, 1);
}

#[test]
fn a_scan_follows_its_axes_and_directions() {
    let text = "x f32[2,n]
        last, all = Scan [0.0,0.0] x body=@0 num_scan_inputs=1 scan_input_axes=[1] scan_input_directions=[1] scan_output_axes=[-1]
        all";
    let model = nested(text, &["total; column\nnext = Add total column\nnext; next"]);
    assert_eq!(run(&Vm::new(), &model, &["[[1,2,3],[0,0,1]]"]), "[[3. 5. 6.] [1. 1. 1.]]");
}

#[test]
fn a_recurrent_layer_stops_at_each_length() {
    let text = "x f32[n,2,1]; lengths i32[2]\ny, h = RNN x [[[9.0]],[[9.0]]] [[[0.0]],[[0.0]]] _ lengths direction=bidirectional\nr = Round y\nflat = Flatten r\nflat";
    let expected = "[[1. 1. 1. 1.] [-1. 0. -1. 0.]]";
    assert_eq!(run(&Vm::new(), &model(text), &["[[[1],[1]],[[-1],[-1]]]", "[2,1]"]), expected);
    assert!(run(&Vm::new(), &model(text), &["[[[1],[1]]]", "[2,1]"]).contains("out of range"));
}

fn function(name: &str, text: &str) -> Function {
    let Graph { inputs, outputs, nodes, .. } = graph(text, &[]);
    let [inputs, outputs] = [inputs, outputs].map(|infos| infos.into_iter().map(|info| info.name).collect());
    Function { domain: "own".into(), name: name.into(), inputs, outputs, nodes, ..Function::default() }
}

#[test]
fn functions_expand_with_their_attributes() {
    let mut file = file(18, graph("x i32[1,2]\na = own.Twice x along=0\nb = own.Twice x along=1\na; b", &[]));
    file.functions = vec![
        function("Twice", "v\nw = own.Join v v on=$along\nw"),
        function("Join", "a; b\nc = Concat a b axis=$on\nc"),
        function("Unused", "v\nw = Unheard v\nw"),
    ];
    assert_eq!(run(&Vm::new(), &load(&file).unwrap(), &["[[1,2]]"]), "[[1 2] [1 2]]; [[1 2 1 2]]");
    file.functions[1] = function("Join", "a; b\nc = own.Join a b\nc");
    assert!(run(&Vm::new(), &load(&file).unwrap(), &["[[1,2]]"]).ends_with("nest more than 32 deep"));
}

#[test]
fn nodes_may_come_in_any_order() {
    let text = "x f32[2]\ny = own.Double z\nz = If true then_branch=@0 else_branch=@1\nt = Neg x\nu = Abs x\ny";
    let bodies = [graph("\nb = Add a t\na = Mul t t\nb", &[]), graph("\nu", &[])];
    let mut file = file(18, graph(text, &bodies));
    file.functions = vec![function("Double", "v\nw = Neg n\nn = Sub m v\nm = Neg v\nw")];
    assert_eq!(run(&Vm::new(), &load(&file).unwrap(), &["[2,3]"]), "[4. 12.]");
}

#[test]
fn a_cycle_is_refused_wherever_it_is_used() {
    let cycle = "b = Neg a\na = Neg b\nb";
    let mut calling = file(18, graph("x f32[2]\ny = own.Round x\ny", &[]));
    calling.functions = vec![function("Round", &format!("v\n{cycle}"))];
    let branching = |body: &str| {
        file(18, graph("x f32[2]\nc = If true then_branch=@0 else_branch=@0\ny = Neg c\ny", &[graph(body, &[])]))
    };
    for (file, member) in [
        (&file(18, graph(&format!("x f32[2]\n{cycle}"), &[])), "node `b` (Neg)"),
        (&file(18, graph("x f32[2]\ny = Add x y\ny", &[])), "node `y` (Add)"),
        (&branching(&format!("\n{cycle}")), "node `b` (Neg)"),
        (&branching("\nb = Neg y\nb"), "node `c` (If)"),
        (&calling, "function `Round`: node `b` (Neg)"),
    ] {
        let expected = format!("{member} depends on its own result: the nodes form a cycle");
        assert_eq!(load(file).unwrap_err().to_string(), expected);
    }
    calling.graph = Some(graph("x f32[2]\ny = Neg x\ny", &[]));
    assert_eq!(run(&Vm::new(), &load(&calling).unwrap(), &["[1,2]"]), "[-1. -2.]");
}

#[test]
fn half_floats_stay_wide_through_functions_and_branches() {
    let text = "x f16[1]; c bool[]\ns = own.Square x\nt = If c then_branch=@0 else_branch=@0\ny = Sqrt t\ny f16[1]";
    let mut file = file(18, graph(text, &[graph("\na = Abs s\na", &[])]));
    file.functions = vec![function("Square", "v\nw = Mul v v\nw")];
    let (vm, model) = (Vm::new(), load(&file).unwrap());
    assert_eq!(run(&vm, &model, &["[400]", "true"]), "[400.]");
    let both_branches = vm.compile_model(&model).unwrap().run(args(&arrays(&model, &["[400]", "false"]))).unwrap();
    assert_eq!(both_branches["y"].to_string(), "[400.]");
}
