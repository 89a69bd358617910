//! Dot loops, whose groups of narrow products must add up to what single iterations give.

use crate::case::Case;
use crate::configs::configs;
use crate::values::Values;
use lanevm_isa::{Scalar, Type, walk};
use lanevm_schedule::{Plan, Unroll};
use lanevm_target::Target;

/// Bodies that see the elements `u`, which all lanes share, and `v`.
const BODIES: [&str; 4] = [
    "CVT.i32 a, u\nCVT.i32 b, v\nFMA total, a, b, total",
    "CVT.i32 a, u\nCVT.i32 b, v\nMUL p, b, a\nADD total, p, total\nFMA other, b, b, other",
    "AND low, v, 15\nSHR high, v, 4\nCVT.i32 a, u\nCVT.i32 b, low\nCVT.i32 c, high\nFMA total, a, b, total\nFMA other, c, a, other",
    "CVT.i32 b, v\nFMA total, b, -3, total",
];

fn case(body: &str, [left, right]: [Type; 2], group: usize, lanes: usize) -> Case {
    let text = format!(
        ".program dots\n.in x {left}[terms]\n.in w {right}[groups, row]\n.size n = row/{group}\n.out y i32[2, n]
         LOOP.PAR lane, n\nMOV.i32 total, 2147483000\nMOV.i32 other, 0\nLOOP g, groups\nLOOP k, {group}
         LDG u, x[{group}*g + k]\nLDG v, w[g, {group}*lane + k]\n{body}\nEND\nEND\nSTG y[0, lane], total\nSTG y[1, lane], other\nEND"
    );
    let mut rng = fastrand::Rng::with_seed(lanes as u64);
    // Sums of two products at the ends of the types are those that a careless instruction would saturate.
    let mut random = |ty: Type, shape: &[usize]| {
        let (least, most) = ty.limits().unwrap();
        let element = |_| Scalar::from_i64(ty, [least, most, rng.i128(least..=most)][rng.usize(..3)] as i64);
        Values::new(ty, shape, (0..shape.iter().product()).map(element))
    };
    let inputs = [("x", random(left, &[9 * group])), ("w", random(right, &[9, group * lanes]))];
    let name = format!("{lanes} lanes of {group} {left} by {right}");
    Case { name, text, inputs: inputs.map(|(name, values)| (name.into(), values)).into() }
}

#[test]
fn groups_of_products_are_exact() {
    use Type::{I8, I16, U8};
    let kinds =
        [([U8, I8], 4), ([I8, U8], 4), ([I8, I8], 4), ([U8, U8], 4), ([I16, I16], 2), ([I16, U8], 2), ([I8, I8], 2)];
    let configs = configs();
    for (number, (types, group)) in kinds.into_iter().enumerate() {
        for body in [BODIES[number % 2], BODIES[2 + number / 6]] {
            let plan = Plan::general(&case(body, types, group, 1).code(), &Target::AVX2);
            let mut has_dot_loop = false;
            walk(&plan.code.body, &mut |stmt| {
                has_dot_loop |= plan.find_loop(stmt.id).is_some_and(|own| matches!(own.unroll, Unroll::Dot(_)));
            });
            assert!(has_dot_loop, "{types:?}: {body}");
            for lanes in [3, 101] {
                case(body, types, group, lanes).check(&configs);
            }
        }
    }
}
