//! The vectoriser: from a plan to IR functions. Scalar code is the case of one lane.
//!
//! Each run of top-level statements becomes a function, and so does each threaded loop. Within a lane loop, a value is
//! [uniform, linear or varying](value::Val), and control flow that differs between lanes becomes masks.

mod access;
mod address;
mod branch;
mod caches;
mod check;
mod compact;
mod declare;
mod dot;
mod entry;
mod fold;
mod interface;
mod lane_loop;
mod lane_state;
mod linear;
mod lines;
mod loops;
mod masked;
mod math;
mod outline;
mod poll;
mod predicate;
mod short_fold;
mod tables;
mod value;
mod wrap;

pub use outline::{Call, Outline, Part, outline};
pub use tables::Premise;

use crate::ir::{Builder, Function, Prim, Scope, Ty, Value, Values};
use crate::{CompileError, Port, Status};
use caches::{Ahead, Traffic};
use interface::Interface;
use lane_state::LaneState;
use lanevm_isa::{Buf, Draft, Op, Stmt, StmtId, StmtKind, Target, Type};
use lanevm_schedule::{Plan, Repeat};
use loops::Nest;
use rustc_hash::FxHashMap;
use value::{Val, Var};

/// An IR function, and what ties it to one place in a program.
pub struct Piece {
    pub function: Function,
    pub ports: Vec<Port>,
    pub sites: Vec<(StmtId, u8)>,
    pub scratch_bytes: usize,
    pub premises: Vec<Premise>,
    /// The source line of its first statement.
    pub line: u32,
}

/// Emits one function. Each of its parts keeps the state of one job.
struct Vectoriser<'a> {
    plan: &'a Plan,
    code: &'a Draft,
    /// The repeat whose constants the function is for.
    repeat: Option<&'a Repeat>,
    b: Builder,
    /// A register without an entry still has the value that it had when the function was called.
    vars: FxHashMap<Var, Val>,
    /// The address of each dynamic buffer that this function declares, as of its latest declaration.
    starts: FxHashMap<Buf, Value>,
    interface: Interface,
    lanes: LaneState<'a>,
    nest: Nest<'a>,
    traffic: Traffic,
}

impl<'a> Vectoriser<'a> {
    fn new(plan: &'a Plan, repeat: Option<&'a Repeat>, target: lanevm_target::Target, body: &[Stmt]) -> Vectoriser<'a> {
        let (vars, starts, lanes, nest) = Default::default();
        let (b, interface, traffic) = (Builder::new(target), Interface::new(), Traffic::of(plan, body));
        Vectoriser { plan, code: &plan.code, repeat, b, vars, starts, interface, lanes, nest, traffic }
    }

    fn finish(self, first: &Stmt) -> Result<Piece, CompileError> {
        lanevm_isa::stop::check().map_err(|_| CompileError::Stopped)?;
        let function = self.b.finish(Status::Done as u32).ok_or(CompileError::TooLarge)?;
        Ok(self.interface.around(function, first.line))
    }

    /// The set of running lanes.
    fn running(&mut self) -> Value {
        match self.lanes.mask {
            Some(mask) => self.b.bits(mask),
            None => self.b.word(self.vector_type(Type::Bool).all_lanes()),
        }
    }

    /// Emits `body` to run if the scalar `condition` is true. It may change the variables in `changed`.
    fn only_if(&mut self, condition: Value, changed: &[Var], body: impl FnOnce(&mut Self)) {
        if self.b.as_word(condition) != Some(0) {
            let before = self.gather(changed);
            let open = self.b.begin_if(condition, Scope::Branch, &before);
            body(self);
            let after = self.gather(changed);
            let merged = self.b.end_if(open, &after);
            self.scatter(changed, &merged);
        }
    }

    /// Emits `then` to run if the scalar `condition` is true, else `otherwise`. Both may change `changed`.
    fn either(
        &mut self,
        condition: Value,
        second: Scope,
        changed: &[Var],
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        let before = self.gather(changed);
        let first = self.b.begin_either(condition, &before);
        then(self);
        let results = self.gather(changed);
        let open = self.b.begin_otherwise(first, second, &results);
        self.scatter(changed, &before);
        otherwise(self);
        let results = self.gather(changed);
        let merged = self.b.end_if(open, &results);
        self.scatter(changed, &merged);
    }

    /// Emits `body` once, to run for each lane number in the set `lanes`, from the lowest.
    fn for_each_lane(&mut self, lanes: Value, body: impl FnOnce(&mut Self, Value)) {
        let any = self.b.with(Op::Ne, lanes, 0);
        self.only_if(any, &[], |this| {
            let open = this.b.begin_loop(&[lanes]);
            let left = open.carried[0];
            let lane = this.b.prim(Prim::TrailingZeros, Ty::WORD, &[left]);
            body(this, lane);
            let less = this.b.with(Op::Sub, left, 1);
            let rest = this.b.and(left, less);
            let again = this.b.with(Op::Ne, rest, 0);
            this.b.end_loop(open, again, &[rest]);
        });
    }

    fn block(&mut self, block: &'a [Stmt]) {
        let (outer, pass) = (self.traffic.prefetching, self.prefetching_pass(block));
        for stmt in block {
            if self.b.is_overgrown() || lanevm_isa::stop::check().is_err() {
                break;
            }
            self.traffic.prefetching =
                outer.or(pass.map(|pass| if pass == stmt.id { Ahead::Row } else { Ahead::Nothing }));
            self.statement(stmt);
        }
        self.traffic.prefetching = outer;
    }

    fn statement(&mut self, stmt: &'a Stmt) {
        match &stmt.kind {
            StmtKind::Compute { op, dst, sources } => {
                let sources: Vec<Val> = sources.iter().map(|&source| self.operand(source)).collect();
                let result = self.apply(*op, self.code[*dst].ty, &sources);
                self.set(*dst, result);
            }
            StmtKind::Reduce { op, target: Target::Reg(reg), value } => {
                let (mut op, ty, mut sources) = (op.op(), self.code[*reg].ty, [self.get(*reg), self.operand(*value)]);
                if self.lanes.negated.contains(reg) {
                    (op, sources[1]) = (Op::Min, self.apply(Op::Neg, ty, &sources[1..]));
                }
                let result = match sources {
                    [Val::Varying(total), value] if self.lanes.summed.contains(reg) => {
                        let value = self.spread(value);
                        Val::Varying(self.b.accumulate(total, value))
                    }
                    _ => self.apply(op, ty, &sources),
                };
                self.set(*reg, result);
            }
            StmtKind::Load { dst, from } => {
                let value = self.load(stmt, from);
                self.set(*dst, value);
            }
            StmtKind::Store { to, value } => self.store(stmt.id, to, None, *value),
            StmtKind::Reduce { op, target: Target::Element(to), value } => self.store(stmt.id, to, Some(*op), *value),
            StmtKind::Trim { buf, len } => self.trim(stmt.id, *buf, len),
            StmtKind::Assert { condition, .. } => self.assert(stmt.id, *condition),
            StmtKind::Declare(buf) => self.declare(stmt.id, *buf),
            StmtKind::If { condition, then, otherwise } => self.branch(stmt, *condition, then, otherwise),
            StmtKind::While { .. } | StmtKind::Continue { .. } => unreachable!("the schedule has rewritten it"),
            StmtKind::Subscript { dst, sources, .. } => {
                let value = self.wrap(stmt.id, *sources);
                self.set(*dst, value);
            }
            StmtKind::Break { condition, .. } => {
                let condition = self.operand(*condition);
                self.leave_if(condition);
            }
            StmtKind::Loop(looped) => self.looped(stmt, looped),
        }
    }
}

/// `first`, then `rest`.
fn prepend(first: Value, rest: &[Value]) -> Values {
    [first].into_iter().chain(rest.iter().copied()).collect()
}
