//! Inputs that have a default, and axes that have no real name.

use crate::notation::{file, graph, load, model};
use lanevm::onnx::Model;
use lanevm::{ErrorKind, Outputs, Result, Vm};

/// `x * scale + shift`, where only `x` has no default.
fn with_defaults() -> Model {
    let mut graph = graph("scale f32[n]; x f32[2]; shift f32[2]\np = Mul x [2.0,2.0]\ny = Add p [0.5,0.5]\ny", &[]);
    for (at, name) in ["scale", "shift"].into_iter().enumerate() {
        (graph.initializers[at].header.name, graph.nodes[at].inputs[1]) = (name.into(), name.into());
    }
    load(&file(18, graph)).unwrap()
}

#[test]
fn an_initializer_is_the_default_of_its_input() {
    let (vm, model, x, other) = (Vm::new(), with_defaults(), [1.0_f32, 2.0], [10.0_f32, 20.0]);
    assert!(model.inputs().iter().map(|input| input.name()).eq(["x"]));
    assert!(model.optional_inputs().iter().map(|input| input.name()).eq(["scale", "shift"]));
    let y = |outputs: Result<Outputs>| outputs.unwrap()["y"].as_slice::<f32>().unwrap().to_vec();
    assert_eq!(y(vm.run_model(&model, (&x,))), [2.5, 4.5]);
    assert_eq!(y(vm.run_model(&model, (&x, &other))), [10.5, 40.5]);
    assert_eq!(y(vm.run_model(&model, (&x, ("shift", &other)))), [12.0, 24.0]);
    assert_eq!(y(vm.run_model(&model, (("shift", &x), ("x", &x), ("scale", &[3.0_f32])))), [4.0, 8.0]);
    assert_eq!(y(vm.compile_model(&model).unwrap().run((&x,))), [2.5, 4.5]);
}

#[test]
fn a_writable_array_is_not_guessed_to_be_an_input_or_an_output() {
    let (vm, model, x, mut y) = (Vm::new(), with_defaults(), [1.0_f32, 2.0], [0.0_f32; 2]);
    let error = vm.run_model(&model, (&x, &mut y)).unwrap_err();
    assert!(error.kind() == ErrorKind::Argument && error.to_string().contains("optional input `scale`"), "{error}");
    vm.run_model(&model, (&x, ("y", &mut y))).unwrap();
    assert_eq!(y, [2.5, 4.5]);
    vm.run_model(&model, (&x, &x, &x, &mut y)).unwrap();
    assert_eq!(y, [2.0, 6.0]);
}

#[test]
fn axes_that_share_only_a_placeholder_are_unrelated() {
    let outcome = |name: &str| {
        let model = model(&format!("a f32[{name}]; b f32[{name}]\ny = Concat a b axis=0\ny"));
        Vm::new().compile_model(&model).unwrap().run((&[1.0_f32], &[2.0_f32, 3.0])).map(|outputs| outputs["y"].len())
    };
    for placeholder in ["", "?", "*", "-", "None", "unk", "dynamic"] {
        assert_eq!(outcome(&format!("{placeholder},")).unwrap(), 3, "{placeholder}");
    }
    assert_eq!(outcome("batch").unwrap_err().kind(), ErrorKind::Shape);
}
