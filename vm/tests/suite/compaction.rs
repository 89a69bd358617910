//! Loops that append at cursors, whose vectors must leave what single iterations would, and fail where those would.

use crate::case::Case;
use crate::configs::configs;
use crate::values::Values;
use lanevm_isa::{Scalar, Type, walk};
use lanevm_schedule::Plan;
use lanevm_target::Target;

/// Bodies that see the value `v` and the truth `keep`. `up` starts at `start`, and `down` at the last element of `y`.
const BODIES: [&str; 8] = [
    "IF keep\nSTG y[up], v\nADD up, up, 1\nEND",
    "STG y[up], v\nCVT.COUNT step, keep\nADD up, up, step",
    "IF keep\nSUB down, down, 1\nSTG y[down+1], v\nEND",
    "IF keep\nSTG y[up], v\nADD up, up, 1\nELSE\nSTG y[down], v\nADD down, down, -1\nEND",
    "STG y[up], v\nSTG y[down], v\nCVT.COUNT step, keep\nADD up, up, step\nNOT drop, keep\nCVT.COUNT back, drop\nSUB down, down, back",
    "IF keep\nCVT.i64 wide, up\nINDEX at, wide, room, \"y\"\nSTG y[at], v\nSTG places[at], i\nADD up, up, 1\nEND",
    "AND low, i, 3\nSET.NE odd, low, 0\nIF odd\nIF keep\nSTG places[up], low\nADD up, up, 1\nEND\nEND",
    "MOV own, i\nIF keep\nNEG own, own\nEND\nSET.LT early, own, 20\nIF early\nSTG places[up], own\nSTG y[up], v\nADD up, up, 1\nEND",
];

fn case(body: &str, [ty, count]: [Type; 2], n: usize, share: f64, [start, room]: [i64; 2]) -> Case {
    let text = format!(
        ".program append\n.param start {count}\n.in x {ty}[n]\n.in mask bool[n]\n.inout y {ty}[room]\n.out places i64[room]
         .out ends {count}[2]\nMOV up, start\nCVT.{count} down, room\nSUB down, down, 1
         LOOP i, n\nLDG v, x[i]\nLDG keep, mask[i]\n{}\nEND\nSTG ends[0], up\nSTG ends[1], down",
        body.replace("COUNT", &count.to_string())
    );
    let mut rng = fastrand::Rng::with_seed(n as u64);
    let mut random = |ty, n: usize, share| {
        let element = |_| Scalar::from_i64(ty, if rng.f64() < share { rng.i64(1..100) } else { 0 });
        Values::new(ty, &[n], (0..n).map(element))
    };
    let inputs = [
        ("start", Values::scalar(Scalar::from_i64(count, start))),
        ("x", random(ty, n, 0.9)),
        ("mask", random(Type::Bool, n, share)),
        ("y", random(ty, room as usize, 0.9)),
    ];
    let name = format!("{n} of {ty}, {share} of them kept from {start} in {room}");
    Case { name, text, inputs: inputs.map(|(name, values)| (name.into(), values)).into() }
}

#[test]
fn appending_gives_what_single_iterations_give() {
    let configs = configs();
    let types = [Type::F32, Type::U8, Type::F64, Type::I16, Type::Bool].into_iter().cycle();
    let counts = [Type::I64, Type::I64, Type::I32].into_iter().cycle();
    for ((body, ty), count) in BODIES.into_iter().flat_map(|body| [body; 3]).zip(types).zip(counts) {
        let plan = Plan::general(&case(body, [ty, count], 1, 0.0, [0, 1]).code(), &Target::AVX512);
        let mut compacts = false;
        walk(&plan.code.body, &mut |stmt| {
            compacts |= plan.find_loop(stmt.id).is_some_and(|own| own.compaction.is_some())
        });
        assert!(compacts, "{body}");
        for (n, share) in [(64, 0.5), (65, 1.0), (300, 0.5), (513, 0.0), (700, 0.02), (333, 0.97)] {
            let kept = (n as f64 * share) as i64;
            for place in [[0, n as i64], [0, n as i64 + 1], [3, kept + 1], [0, 2 * n as i64 / 3], [-40, n as i64]] {
                case(body, [ty, count], n, share, place).check(&configs);
            }
        }
    }
}
