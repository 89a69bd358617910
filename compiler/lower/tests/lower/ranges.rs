//! The tests that a blocked kernel leaves to its launch hold at all sizes. Else it would run its checked plan, and
//! give the right result at half the speed.

use lanevm_graph::nn::{Attending, Sliding, attention, constant, conv, conv_transpose};
use lanevm_graph::{Tensor, dims};
use lanevm_isa::{BufferKind, DType, Data, RegisterKind};
use lanevm_schedule::Plan;
use lanevm_target::Target;

/// Around the edges of tiles, panels, blocks and stretches.
const SIZES: [i64; 20] = [1, 2, 3, 5, 6, 7, 11, 16, 17, 23, 64, 69, 133, 255, 525, 529, 577, 1081, 2672, 4096];

fn check(result: Tensor, least: i64) {
    let program = super::lower(&[result]);
    let plan = Plan::general(&program, &Target::AVX2);
    lanevm_isa::walk(&plan.code.body, &mut |stmt| {
        let conflict = plan.find_loop(stmt.id).and_then(|looped| looped.conflict);
        assert!(
            conflict.is_none() && stmt.access().is_none_or(|_| plan.of_access(stmt.id).checked == 0),
            "{}",
            lanevm_isa::text::print_statement(&plan.code, stmt)
        );
    });
    for (buffer, layout) in plan.code.buffers.iter().zip(&plan.layouts) {
        let stored_once = buffer.kind == BufferKind::Out
            || ["temp", "panels", "strips"].iter().any(|name| buffer.name.starts_with(name));
        assert!(!(stored_once && layout.clear), "`{}` is cleared", buffer.name);
    }
    let mut state = 1_u64;
    for _ in 0..3000 {
        let mut values = Vec::<i64>::new();
        for register in &plan.code.registers {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            values.push(match &register.kind {
                RegisterKind::Size(size) => size.evaluate(&|reg| values[reg.0 as usize].into()).unwrap(),
                _ => SIZES[(state >> 33) as usize % SIZES.len()].max(least),
            });
        }
        let dimensions = plan.code.registers.iter().zip(&values).filter(|own| own.0.kind == RegisterKind::Dimension);
        let dimensions: Vec<_> = dimensions.map(|(register, value)| (&register.name, value)).collect();
        assert!(plan.holds(|reg| values[reg.0 as usize], &mut vec![0; plan.launch_values()]), "{dimensions:?}");
    }
}

fn weights(shape: &[usize]) -> Tensor {
    constant(DType::F32, shape, Data::build(4 * shape.iter().product::<usize>(), |_| {}))
}

fn input<const N: usize>(name: &str, shape: [lanevm_graph::Dim; N]) -> Tensor {
    Tensor::input(name, DType::F32, shape)
}

#[test]
fn of_products() {
    for left in [input("a", dims!["m", "k"]), input("a", dims!["k", "m"]).transpose(..)] {
        check(left.matmul(input("b", dims!["k", "n"])), 1);
        check(left.matmul(input("b", dims!["n", "k"]).transpose(..)), 1);
    }
    for [terms, columns] in [[700, 1000], [64, 64], [9, 5]] {
        let product = input("x", dims!["batch", "time", terms]).matmul(weights(&[columns, terms]).transpose(..));
        check((product + weights(&[columns])).gelu(), 1);
    }
}

#[test]
fn of_convolutions() {
    for (size, stride, dilation, groups) in [(3, 1, 1, 1), (1, 2, 1, 1), (3, 2, 2, 2), (4, 2, 1, 1)] {
        let axes =
            [(); 2].map(|()| Sliding { size, stride, dilation, padding: dims![size / 3, size / 3], ceil: false });
        let x = input("x", dims!["batch", 80, "height", "width"]);
        check(conv(&x, &weights(&[40, 80 / groups, size, size]), None, &axes, groups), 5);
        check(conv(&x, &input("w", dims![40, 80 / groups, size, size]), None, &axes, groups), 5);
        if size == 4 {
            check(conv_transpose(&x, &weights(&[80, 8, size, size]), None, &axes, &[], 1), 1);
        }
    }
}

#[test]
fn of_attention() {
    let [q, k, v] = [("q", "queries"), ("k", "keys"), ("v", "keys")]
        .map(|(name, length)| input(name, dims!["batch", 4, length, 32]));
    let mask = input("mask", dims!["queries", "keys"]);
    check(attention(&q, &k, &v, Attending { mask: Some(&mask), causal: Some(0.into()), ..Attending::default() }), 1);
}
