//! The vectoriser: from a plan to IR functions. Scalar code is the case of one lane.
//!
//! Each run of top-level statements becomes a function, and so does each threaded loop. Within a lane loop, a value is
//! [uniform, linear or varying](value::Val), and control flow that differs between lanes becomes masks.

mod access;
mod address;
mod branch;
mod caches;
mod check;
mod fold;
mod lane_loop;
mod lines;
mod loops;
mod masked;
mod math;
mod outline;
mod poll;
mod shape;
mod value;
mod versions;

pub use outline::{Outline, Part, outline};

use crate::ir::{Address, Builder, Features, Function, Inst, OpenLoop, Prim, Scope, Ty, Value, Values};
use crate::{CompileError, FaultRecord, Port, Status, Width};
use caches::Ahead;
use lanevm_isa::analysis::{Lanes, Plan};
use lanevm_isa::{Buf, Draft, Op, Reg, Stmt, StmtId, StmtKind, Target, walk};
use rustc_hash::{FxHashMap, FxHashSet};
use value::{Val, Var};

/// An IR function, and what ties it to one place in a program.
pub struct Piece {
    pub function: Function,
    pub ports: Vec<Port>,
    pub sites: Vec<(StmtId, u8)>,
    pub scratch_bytes: usize,
    /// The source line of its first statement.
    pub line: u32,
    pub widths: Vec<(StmtId, Width)>,
}

/// The lanes that the code being emitted runs.
#[derive(Clone, Copy)]
struct Vector<'a> {
    analysis: &'a Lanes,
    /// The type of the masks that are carried across branches. Its lanes may be 1, in a scalar tail.
    mask: Ty,
    /// Whether some lane may be outside the bounds of an enclosing loop, so that proofs of range do not hold for it.
    overhang: bool,
    /// Whether anything in the lane loop can fail.
    can_fail: bool,
}

/// A loop that a `BREAK` may leave.
struct Enclosing {
    open: OpenLoop,
    /// What it carries, after its iteration number.
    carried: Vec<Var>,
    /// If lanes leave at different times: the registers whose values they take with them.
    divergent: Option<Vec<Reg>>,
}

struct Vectoriser<'a> {
    plan: &'a Plan,
    code: &'a Draft,
    b: Builder,
    ports: Vec<Port>,
    port_numbers: FxHashMap<Port, usize>,
    sites: Vec<(StmtId, u8)>,
    widths: Vec<(StmtId, Width)>,
    /// The bytes of scratch in use, and the most that ever were.
    scratch: [usize; 2],
    /// The root buffers that the function reads.
    read: FxHashSet<Buf>,
    /// The store that goes past the caches in the loop being emitted.
    streaming: Option<StmtId>,
    /// What the loop being emitted is to fetch early.
    prefetching: Option<Ahead>,
    /// The registers that hold the negative of their maximum so far, since a float minimum takes half the instructions.
    negated: Vec<Reg>,
    /// The root buffers that the function writes.
    written: FxHashSet<Buf>,
    /// In a threaded loop's function: that loop, and the inner ones whose ranges come through ports.
    levels: Vec<StmtId>,
    /// Whether the code is inside a threaded loop, here or in a function of its own.
    threaded: bool,
    /// A register without an entry still has the value that it had when the function was called.
    vars: FxHashMap<Var, Val>,
    vector: Option<Vector<'a>>,
    /// The lanes that are running; `None` for all. It may be empty.
    mask: Option<Value>,
    /// In a lane loop's tail: the mask of its iterations, and how many are left.
    tail: Option<[Value; 2]>,
    enclosing: Vec<Enclosing>,
    /// The accesses and axes whose whole range has been tested before the loop being emitted, in order.
    tested: Vec<(&'a Stmt, usize)>,
    /// In a loop body whose iterations run in groups: that body, and this iteration's position in its group.
    in_tile: Option<(&'a [Stmt], u8)>,
}

impl<'a> Vectoriser<'a> {
    fn new(plan: &'a Plan, features: Features, body: &[Stmt]) -> Vectoriser<'a> {
        let (mut read, mut written) = (FxHashSet::default(), FxHashSet::default());
        walk(body, &mut |stmt| {
            let root = stmt.access().map(|access| plan.layout(access.buf).root);
            written.extend(if let StmtKind::Declare(buf) = stmt.kind { Some(buf) } else { None });
            let stored = root.filter(|_| !matches!(stmt.kind, StmtKind::Load { .. }));
            read.extend(root.filter(|_| !matches!(stmt.kind, StmtKind::Store { .. })));
            written.extend(stored);
        });
        Vectoriser {
            plan,
            code: &plan.code,
            b: Builder::new(features),
            ports: Vec::new(),
            port_numbers: FxHashMap::default(),
            sites: Vec::new(),
            widths: Vec::new(),
            scratch: [size_of::<FaultRecord>(); 2],
            read,
            streaming: None,
            prefetching: None,
            negated: Vec::new(),
            written,
            levels: Vec::new(),
            threaded: false,
            vars: FxHashMap::default(),
            vector: None,
            mask: None,
            tail: None,
            enclosing: Vec::new(),
            tested: Vec::new(),
            in_tile: None,
        }
    }

    fn finish(self, first: &Stmt) -> Result<Piece, CompileError> {
        let function = self.b.finish(Status::Done as u32).ok_or(CompileError::TooLarge)?;
        Ok(Piece {
            function,
            ports: self.ports,
            sites: self.sites,
            scratch_bytes: self.scratch[1],
            line: first.line,
            widths: self.widths,
        })
    }

    /// The low bytes of a port.
    fn port(&mut self, port: Port, ty: Ty) -> Value {
        let number = *self.port_numbers.entry(port).or_insert_with(|| {
            self.ports.push(port);
            self.ports.len() - 1
        });
        let from = Address::at(self.b.context(), -8 * (number as i32 + 1));
        self.b.pure(Inst::Load { from, mask: None }, ty)
    }

    /// Runs `emit` with scratch memory of these sizes, which is free again afterwards.
    fn with_scratch<R>(&mut self, sizes: &[usize], emit: impl FnOnce(&mut Self, Vec<Address>) -> R) -> R {
        let before = self.scratch[0];
        let places = sizes.iter().map(|bytes| {
            let start = self.scratch[0].next_multiple_of(64);
            self.scratch = [start + bytes, self.scratch[1].max(start + bytes)];
            // A function whose scratch does not fit is refused before it is compiled.
            Address::at(self.b.context(), start as i32)
        });
        let places = places.collect();
        let result = emit(self, places);
        self.scratch[0] = before;
        result
    }

    fn lanes(&self) -> u8 {
        self.vector.map_or(1, |vector| vector.mask.lanes)
    }

    /// The lane analysis, unless the code is scalar.
    fn analysis(&self) -> Option<&'a Lanes> {
        self.vector.filter(|vector| vector.mask.lanes > 1).map(|vector| vector.analysis)
    }

    /// The set of running lanes.
    fn running(&mut self) -> Value {
        match self.mask {
            Some(mask) => self.b.bits(mask),
            None => self.b.word((1 << self.lanes()) - 1),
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
        let (outer, pass) = (self.prefetching, self.prefetching_pass(block));
        for stmt in block {
            if self.b.is_overgrown() {
                break;
            }
            self.prefetching = outer.or(pass.map(|pass| if pass == stmt.id { Ahead::Row } else { Ahead::Nothing }));
            self.statement(stmt);
        }
        self.prefetching = outer;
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
                if self.negated.contains(reg) {
                    (op, sources[1]) = (Op::Min, self.apply(Op::Neg, ty, &sources[1..]));
                }
                let result = self.apply(op, ty, &sources);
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
            StmtKind::Declare(buf) => self.declare(*buf),
            StmtKind::If { condition, then, otherwise } => self.branch(stmt, *condition, then, otherwise),
            StmtKind::Break { condition } => {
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
