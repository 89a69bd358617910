//! The bounds on compiling: its growth, its limit, and its cancellation.

use super::vms;
use lanevm::{CancelToken, DType, ErrorKind, Limit, Limits, Tensor, Vm};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[test]
fn pointer_jumping_compiles_in_proportion_to_its_length() {
    let source = format!("_p = p; {}_p", "_p = _p[_p]; ".repeat(100));
    for vm in vms() {
        let kernel = vm.compile_expression(&source, (("p", &[0_i64; 7]),)).unwrap();
        assert!(kernel.program().instruction_count() < 100 * 20);
        // A cycle of 7 is turned 2^100 times, which is twice.
        let outputs = kernel.run((&[1_i64, 2, 3, 4, 5, 6, 0],)).unwrap();
        assert_eq!(outputs["out"].as_slice::<i64>().unwrap(), [2, 3, 4, 5, 6, 0, 1]);
    }
}

#[test]
fn the_lengths_of_many_masks_are_compared_by_one_kernel() {
    let (vm, source) = (Vm::new(), format!("_x = x; {}_x", "_x = _x[_x > 0] + x; ".repeat(30)));
    assert_eq!(vm.eval(&source, (("x", &[1, 2]),)).unwrap()["out"].as_slice::<i32>().unwrap(), [31, 62]);
    assert_eq!(vm.cache_stats().misses, 1);
}

#[test]
fn a_chain_of_masks_compiles_in_proportion_to_its_length() {
    // The limit counts the work of parsing and lowering, and not only the statements.
    let vm = Vm::builder().limits(Limits::new().with(Limit::Statements, 200 * 60)).build().unwrap();
    let source = format!("_x = x; {}_x", "_x = _x[_x > 0] - 1; ".repeat(200));
    assert_eq!(vm.eval(&source, (("x", &[5, 300, 199, 200]),)).unwrap()["out"].as_slice::<i32>().unwrap(), [100, 0]);
}

#[test]
fn a_long_chain_of_masks_is_dropped_without_recursion() {
    let x = Tensor::input("x", DType::I32, ["n"]);
    let chain = (0..20_000).fold(x, |x, _| x.index([x.greater(0)]));
    assert_eq!(chain.shape().map(<[_]>::len), Some(1));
}

#[test]
fn lowering_stops_at_the_limit_on_statements() {
    // The nodes are within the limit, but each product becomes hundreds of statements.
    let vm = Vm::builder().limits(Limits::new().with(Limit::Statements, 100_000)).build().unwrap();
    let x = Tensor::input("x", DType::F32, ["n", "n"]);
    let error = vm.compile(&[(0..20_000).fold(x.clone(), |y, _| y.matmul(&x))]).unwrap_err();
    assert!(error.kind() == ErrorKind::Program && error.to_string().contains("limit on statements"), "{error}");
}

#[test]
fn a_token_stops_compiling_and_leaves_nothing_behind() {
    let (token, left) = (CancelToken::new(), Arc::new(AtomicUsize::new(0)));
    let (own_token, own_left) = (token.clone(), left.clone());
    let cancel_in_turn = move |compile: &mut dyn FnMut()| {
        if own_left.fetch_sub(1, Relaxed) == 1 {
            own_token.cancel();
        }
        compile();
    };
    let mut turn = 1;
    loop {
        let vm = Vm::builder().wrap_compiling(cancel_in_turn.clone()).build().unwrap().with_cancel(&token);
        let eval = || vm.eval("zeros(max(k), int) + k[0]", (("k", &[2_i64, 3]),));
        left.store(turn, Relaxed);
        let Err(error) = eval() else { break };
        assert_eq!(error.kind(), ErrorKind::Cancelled);
        token.reset();
        assert_eq!(eval().unwrap()["out"].as_slice::<i64>().unwrap(), [2, 2, 2]);
        turn += 1;
    }
    assert!(turn > 2);
}
