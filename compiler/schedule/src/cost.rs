//! Estimates of the work in statements, in units of one instruction, and of the time that a recurrence takes.

use lanevm_isa::analysis::outer_writes;
use lanevm_isa::{Draft, Reg, Stmt, StmtKind, Target, walk};
use rustc_hash::FxHashMap;

/// A math recipe for `f64` has longer polynomials than that for `f32`.
const DOUBLE_MATH: f32 = 1.6;

/// A store needs its address too, and a loop or a branch a test and a jump.
const EFFECT: f32 = 2.0;

/// The cycles of a load whose address is only just known.
const LOAD_LATENCY: u32 = 5;

/// The units of cost that a core gets through in a cycle.
pub(crate) const PER_CYCLE: f32 = 4.0;

/// The cost of one statement, without the blocks inside it.
pub fn statement_cost(code: &Draft, stmt: &Stmt) -> f32 {
    match &stmt.kind {
        StmtKind::Compute { op, dst, .. } if op.is_math() && code[*dst].ty.bytes() == 8 => {
            lanevm_target::cost(*op) as f32 * DOUBLE_MATH
        }
        StmtKind::Compute { op, .. } => lanevm_target::cost(*op) as f32,
        StmtKind::Declare(_) => 0.0,
        StmtKind::Store { .. } | StmtKind::Reduce { .. } | StmtKind::Loop(_) | StmtKind::If { .. } => EFFECT,
        _ => 1.0,
    }
}

/// The cost of running each statement in `block` once. It also measures the size of the code.
pub(crate) fn code_cost(code: &Draft, block: &[Stmt]) -> f32 {
    let mut total = 0.0;
    walk(block, &mut |stmt| total += statement_cost(code, stmt));
    total
}

/// The most cycles that a register which the loop `stmt` carries takes from one iteration to the next.
pub(crate) fn recurrence_cycles(code: &Draft, stmt: &Stmt) -> f32 {
    let Some(looped) = stmt.as_loop().filter(|looped| !looped.parallel) else { return 0.0 };
    let cycles = outer_writes(stmt).into_iter().take(8).map(|carried| {
        // For each register that depends on it: the cycles since the iteration began.
        let mut ready = FxHashMap::<Reg, u32>::from_iter([(carried, 0)]);
        walk(&looped.body, &mut |inner| {
            let Some(dst) = inner.written() else { return };
            let (own, folded) = match inner.kind {
                StmtKind::Compute { op, .. } => (lanevm_target::latency(op, code[dst].ty), None),
                StmtKind::Reduce { op, target: Target::Reg(_), .. } => {
                    (lanevm_target::latency(op.op(), code[dst].ty), Some(dst))
                }
                _ => (LOAD_LATENCY, None),
            };
            match inner.reads().chain(folded).filter_map(|reg| ready.get(&reg).copied()).max() {
                Some(latest) => ready.insert(dst, latest + own),
                None => ready.remove(&dst),
            };
        });
        ready.get(&carried).copied().unwrap_or(0)
    });
    cycles.max().unwrap_or(0) as f32
}
