//! Range analysis: which subscripts need a check where they are used.

use super::symbolic::{AtomId, Condition, Poly, Symbols};
use super::{AccessPlan, Pattern, breaks};
use crate::{Stmt, StmtId, StmtKind};
use rustc_hash::FxHashMap;

/// A plan for each access in `body`, with its checks filled in.
pub(super) fn analyse(body: &[Stmt], symbols: &mut Symbols) -> FxHashMap<StmtId, AccessPlan> {
    let mut ranges = Ranges { symbols, plans: FxHashMap::default(), skipped: Vec::new(), innermost: None };
    ranges.block(body, true);
    ranges.plans
}

struct Ranges<'a> {
    symbols: &'a mut Symbols,
    plans: FxHashMap<StmtId, AccessPlan>,
    /// For each enclosing loop, the launch-time condition under which it has no iterations.
    skipped: Vec<Condition>,
    /// The iteration number of the innermost enclosing loop.
    innermost: Option<AtomId>,
}

impl Ranges<'_> {
    /// `certain` says that every iteration of the enclosing loops reaches the block. Only there is a subscript's whole
    /// range tested at launch: under an `IF` it may leave the buffer in a correct program, as at an image's edge.
    fn block(&mut self, block: &[Stmt], certain: bool) {
        for stmt in block {
            if let StmtKind::Loop(looped) = &stmt.kind {
                let span = &self.symbols.loops[&stmt.id].span;
                let known = self.symbols.atoms.at_launch(span);
                self.skipped.push(if known { Condition::NotNegative(span.clone() * -1) } else { Condition::False });
                let outer = self.innermost.replace(self.symbols.loops[&stmt.id].iteration);
                self.block(&looped.body, certain && !breaks(&looped.body));
                self.innermost = outer;
                self.skipped.pop();
            } else if let Some(access) = stmt.access() {
                let sequential = self.innermost.is_some_and(|iteration| {
                    let (slope, rest) = self.symbols.position(stmt.id, access).split(iteration);
                    let atoms = &self.symbols.atoms;
                    slope.as_constant() == Some(1) && !rest.is_unknown() && atoms.level(&rest) < atoms[iteration].level
                });
                let mut plan =
                    AccessPlan { checked: 0, assumed: false, pattern: Pattern::Scalar, sequential, shared: false };
                for axis in 0..access.subscripts.len() {
                    let last: Poly = self.symbols.shapes[access.buf.0 as usize][axis].clone() + -1;
                    let inside = self.symbols.atoms.between(&self.symbols.subscripts[&stmt.id][axis], 0, &last);
                    if inside == Condition::True {
                        continue;
                    }
                    let assumed = certain
                        && inside != Condition::False
                        && self.symbols.assume(Condition::any([inside].into_iter().chain(self.skipped.clone())));
                    plan.assumed |= assumed;
                    plan.checked |= u8::from(!assumed) << axis;
                }
                self.plans.insert(stmt.id, plan);
            } else {
                stmt.blocks().for_each(|inner| self.block(inner, false));
            }
        }
    }
}
