//! Finds the *dot loops*: in each lane, two or four neighbouring narrow integers are multiplied and added to an `i32`.
//!
//! ```text
//! LOOP k, 4
//!   LDG a, x[4*i + k]
//!   LDG b, w[i, 4*lane + k]
//!   CVT.i32 wide_a, a
//!   CVT.i32 wide_b, b
//!   FMA total, wide_a, wide_b, total
//! END
//! ```
//!
//! Native code loads all of a lane's elements at once, and some CPUs have one instruction for the rest.

use lanevm_isa::{Access, Draft, Loop, Op, Operand, RedOp, Reg, StmtKind, Target, Type};
use rustc_hash::FxHashMap;

/// What a register of a dot loop holds.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// An element, or some of its bits.
    Narrow,
    /// That as an `i32`.
    Factor,
    Product,
}

/// Whether `looped`, which has so many `trips`, is a dot loop if it stands in a lane loop.
pub(crate) fn is_dot_loop(code: &Draft, looped: &Loop, trips: Option<u64>) -> bool {
    let Some(group @ (2 | 4)) = trips.filter(|_| looped.step == 1) else { return false };
    let (mut roles, mut sums) = (FxHashMap::<Reg, Role>::default(), 0);
    let is_sum = |reg: Reg| reg < looped.index && code[reg].ty == Type::I32;
    for inner in &looped.body {
        let is = |operand: Operand, role: Role| match operand {
            Operand::Reg(reg) => roles.get(&reg) == Some(&role),
            Operand::Literal(value) => role == Role::Factor && i8::try_from(value.to_i128()).is_ok(),
        };
        let are_factors = |a: Operand, b: Operand| {
            is(a, Role::Factor) && is(b, Role::Factor) && [a, b].iter().any(|own| matches!(own, Operand::Reg(_)))
        };
        let (dst, role) = match &inner.kind {
            StmtKind::Load { dst, from } if loads_group(code, from, looped, group) => (*dst, Role::Narrow),
            StmtKind::Compute { op, dst, sources } => match (op, &sources[..]) {
                (Op::And | Op::Shr, &[a, Operand::Literal(_)]) if is(a, Role::Narrow) => (*dst, Role::Narrow),
                (Op::Cvt, &[a]) if is(a, Role::Narrow) && code[*dst].ty == Type::I32 => (*dst, Role::Factor),
                (Op::Mul, &[a, b]) if are_factors(a, b) => (*dst, Role::Product),
                (Op::Fma, &[a, b, sum]) if are_factors(a, b) && sum == (*dst).into() && is_sum(*dst) => {
                    sums += 1;
                    continue;
                }
                (Op::Add, &[sum, term] | &[term, sum])
                    if is(term, Role::Product) && sum == (*dst).into() && is_sum(*dst) =>
                {
                    sums += 1;
                    continue;
                }
                _ => return false,
            },
            &StmtKind::Reduce { op: RedOp::Add, target: Target::Reg(sum), value }
                if is(value, Role::Product) && is_sum(sum) =>
            {
                sums += 1;
                continue;
            }
            _ => return false,
        };
        if dst < looped.index || roles.insert(dst, role).is_some() {
            return false;
        }
    }
    sums > 0
}

/// Whether the iterations of `looped` load neighbouring elements through `access`, which together fit a lane.
fn loads_group(code: &Draft, access: &Access, looped: &Loop, group: u64) -> bool {
    let (ty, Some((last, others))) = (code[access.buf].ty, access.subscripts.split_last()) else {
        return false;
    };
    let is_index = |term: &&lanevm_isa::Term| term.reg == looped.index && term.scale == 1 && term.factor.is_none();
    // No sum is named, since the loop changes those.
    let is_steady = |term: &lanevm_isa::Term| {
        term.factor.into_iter().chain([term.reg]).all(|reg| reg < looped.index && !writes(looped, reg))
    };
    matches!(ty, Type::U8 | Type::I8 | Type::I16)
        && ty.bytes() as u64 * group <= 4
        && code[access.buf].strides.is_none()
        && last.terms.iter().filter(is_index).count() == 1
        && last.terms.iter().filter(|term| !is_index(term)).all(is_steady)
        && others.iter().flat_map(|subscript| &subscript.terms).all(is_steady)
}

fn writes(looped: &Loop, reg: Reg) -> bool {
    looped.body.iter().any(|stmt| stmt.written() == Some(reg))
}
