//! The programs of typical expressions. `INSTA_UPDATE=always cargo test` refreshes them.

use lanevm_graph::{Dim, Tensor, parse, weak_input};
use lanevm_isa::analysis::{Machine, Plan};
use lanevm_isa::{DType, Program, Type, text};

/// A name, the inputs, and an expression. An input without brackets is a weak number.
const CASES: &[(&str, &str, &str)] = &[
    ("add", "a:f32[n] b:f32[n]", "a + b"),
    ("weak_scalar", "a:f64 x:f32[n] y:f32[n]", "a * x + y"),
    ("weak_integer", "k:i64 x:u8[n]", "x + k"),
    ("bias", "x:f32[r,c] b:f32[c]", "relu(x + b)"),
    ("costly_broadcast", "x:f32[r,c] b:f32[c] s:f32[r,1]", "x * exp(b) + log(s)"),
    ("shared_pass", "x:f32[n] y:f32[n]", "x = x + y; _p = x * y; total = sum(_p); peak = max(_p)"),
    ("gelu", "x:f32[n]", "gelu(x, approximate='tanh')"),
    ("half", "x:f16[n] y:f16[n]", "sum(x * y)"),
    ("integer_power", "x:i32[n] y:i32[n]", "x ** y + x ** 5"),
    ("column_sum", "x:f32[r,c]", "sum(x, axis=0)"),
    ("merged_sum", "x:f32[a,b,c]", "sum(x * x)"),
    ("softmax", "x:f32[rows,cols]", "softmax(x)"),
    ("softmax_all", "x:f32[r,c]", "softmax(x, axis=None)"),
    ("softmax_columns", "x:f32[r,c]", "softmax(x, axis=0)"),
    ("entropy", "x:f32[r,c]", "-sum(softmax(x) * log_softmax(x), axis=-1)"),
    (
        "layer_norm",
        "x:f32[b,t,d] w:f32[d]",
        "(x - mean(x, -1, keepdims=True)) / sqrt(var(x, -1, keepdims=True) + 1e-5) * w",
    ),
    ("image", "x:u8[h,w,3]", "(x - mean(x, axis=(0,1))) / std(x, axis=(0,1))"),
    ("instance_norm", "x:f32[b,h,w]", "x - mean(x, axis=(1,2), keepdims=True)"),
    ("nearest", "a:f32[n,1,d] b:f32[m,d]", "min(sqrt(sum((a - b) ** 2, axis=-1)), axis=1)"),
    ("nearest_by_column", "a:f32[n,1,d] b:f32[m,d]", "min(sum(abs(a - b), axis=-1), axis=0)"),
    ("column_moments", "x:f32[r,c] w:f32[r,1]", "_e = exp(x); sum(_e * w, axis=0) / sum(_e, axis=0)"),
    ("kernel_margins", "a:f32[n,1] b:f32[m]", "_k = exp(a * b); rows = sum(_k, 1); cols = sum(_k, 0)"),
];

fn input(text: &str) -> (&str, Tensor) {
    let (name, declared) = text.split_once(':').unwrap();
    let dtype = |name| DType::from(Type::from_name(name).unwrap());
    let Some((ty, dims)) = declared.split_once('[') else { return (name, weak_input(name, dtype(declared))) };
    let dims = dims.trim_end_matches(']').split(',').map(|dim| dim.parse::<usize>().map_or(dim.into(), Dim::from));
    (name, Tensor::input(name, dtype(ty), dims))
}

fn programs() -> impl Iterator<Item = (&'static str, &'static str, Program)> {
    CASES.iter().map(|&(name, inputs, expression)| {
        (name, expression, super::lower(&parse(expression, inputs.split(' ').map(input)).unwrap()))
    })
}

#[test]
fn typical_expressions() {
    for (name, expression, program) in programs() {
        insta::assert_snapshot!(name, text::print(&program), expression);
    }
}

#[test]
fn no_buffer_that_grows_with_the_data_is_cleared() {
    for (name, _, program) in programs() {
        let plan = Plan::hopeful(&program, &Machine { lanes: 4, scatter_cost: 4.0, lane_share: 0.25 });
        for (buffer, layout) in plan.code.buffers.iter().zip(&plan.layouts) {
            let fixed = buffer.shape.iter().all(|size| size.constant().is_some());
            assert!(fixed || !layout.clear, "{name}: `{}` is cleared", buffer.name);
        }
    }
}
