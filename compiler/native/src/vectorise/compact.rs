//! A loop that appends values at cursors, a vector at a time. See [`Compaction`].

use super::access::stored_type;
use super::lane_loop::width_type;
use super::lane_state::Vector;
use super::loops::Run;
use super::value::{Val, Var};
use super::{Vectoriser, prepend};
use crate::ir::{Address, Inst, Prim, Scope, Ty, Value};
use lanevm_isa::analysis::outer_writes;
use lanevm_isa::{Buf, Op, Stmt, StmtKind, Type};
use lanevm_schedule::{Compaction, Cursor};

/// What one vector of iterations is going to do.
struct Pass {
    /// Whether it only works out which lanes are kept.
    only_decides: bool,
    /// By cursor: the lanes that move it.
    kept: Vec<Option<Value>>,
    /// Each is a cursor's position, a subscript in the first lane that it keeps, and the size that this must be below.
    bounds: Vec<(usize, Value, Value)>,
    /// Whether a subscript that does not move is out of range.
    is_outside: Value,
    stores: Vec<Append>,
}

struct Append {
    cursor: usize,
    root: Buf,
    /// Where the first lane that is kept goes.
    to: Value,
    value: Value,
}

impl<'a> Vectoriser<'a> {
    /// Runs whole vectors of the iterations `from..to`, and returns the first iteration that is left.
    pub(super) fn compact(&mut self, run: Run<'a>, plan: &'a Compaction, [from, to]: [Value; 2]) -> Value {
        let mut has_checks = false;
        run.stmt
            .walk(&mut |stmt| has_checks |= matches!(stmt.kind, StmtKind::Load { .. }) && self.checked(stmt.id) != 0);
        if has_checks {
            return from;
        }
        let mask = Ty { elem: Type::Bool, lanes: plan.count, width: plan.width };
        self.b.use_registers(self.b.target.register_bytes, usize::MAX);
        let vars: Vec<Var> = plan.cursors.iter().map(|cursor| Var::Reg(cursor.reg)).collect();
        let (stride, count) = (self.b.word(plan.count.into()), self.b.sub(to, from));
        let (enough, initial) = (self.b.below(stride, count), prepend(from, &self.gather(&vars)));
        let guard = self.b.begin_if(enough, Scope::Branch, &initial);
        let (limit, open) = (self.b.sub(to, stride), self.b.begin_loop(&initial));
        let (first, cursors) = (open.carried[0], &open.carried[1..]);
        self.lanes.vector = Some(Vector { analysis: &plan.lanes, mask, overhang: false, can_fail: false });

        // With one cursor, single iterations meet the same error later as a vector that keeps nothing would.
        let wanted = match self.pass(run, plan, first, cursors, true).kept[..] {
            [Some(kept)] => self.b.any(kept),
            _ => self.b.constant(Ty::scalar(Type::Bool), 1),
        };
        let some = self.b.begin_if(wanted, Scope::Branch, cursors);
        let pass = self.pass(run, plan, first, cursors, false);
        let kept: Vec<Value> = pass.kept.iter().flatten().copied().collect();
        let counts: Vec<Value> = kept.iter().map(|&kept| self.count_lanes(kept)).collect();
        let (moved, is_unfit) = self.test_pass(plan, &pass, cursors, &counts);
        self.b.break_if(&open, is_unfit, &open.carried);
        for Append { cursor, to, value, .. } in pass.stores {
            self.append(to, plan.cursors[cursor].step, kept[cursor], value);
        }
        let moved = self.b.end_if(some, &moved);

        self.lanes.vector = None;
        let next = self.b.add(first, stride);
        self.poll(run, next, plan.count.into());
        let again = self.b.below(next, limit);
        let last = self.b.end_loop(open, again, &prepend(next, &moved));
        self.poll_after(run, [from, to]);
        let last = self.b.end_if(guard, &last);
        self.scatter(&vars, &last[1..]);
        last[0]
    }

    fn count_lanes(&mut self, mask: Value) -> Value {
        let set = self.b.bits(mask);
        self.b.compute(Op::Popcnt, &[set])
    }

    /// Goes through the body for the vector of iterations from `first`, and changes no memory.
    fn pass(&mut self, run: Run<'a>, plan: &Compaction, first: Value, cursors: &[Value], only_decides: bool) -> Pass {
        plan.cursors.iter().zip(cursors).for_each(|(cursor, &value)| self.set(cursor.reg, Val::Uniform(value)));
        let (numbers, is_outside) = (self.lane_numbers(first), self.b.constant(Ty::scalar(Type::Bool), 0));
        self.set_index(run, numbers);
        let kept = vec![None; cursors.len()];
        let mut pass = Pass { only_decides, kept, bounds: Vec::new(), is_outside, stores: Vec::new() };
        let all = self.b.constant(self.vector_type(Type::Bool), 1);
        self.pass_through(&run.looped.body, plan, all, &mut pass);
        pass
    }

    /// Every lane computes all of `block`, since nothing there can fail. Those in `running` would in single iterations.
    fn pass_through(&mut self, block: &'a [Stmt], plan: &Compaction, running: Value, pass: &mut Pass) {
        let as_mask = |this: &mut Self, truth: Val| {
            let truth = this.spread(truth);
            this.b.resize(truth, this.b.ty(running))
        };
        for stmt in block {
            let written = outer_writes(stmt);
            let moves_cursor = plan.cursors.iter().any(|cursor| written.contains(&cursor.reg));
            let updated = plan.cursors.iter().enumerate().find(|(_, cursor)| cursor.update == stmt.id);
            match (&stmt.kind, plan.users.get(&stmt.id)) {
                _ if let Some((position, &Cursor { condition: Some(truth), .. })) = updated => {
                    let truth = self.get(truth);
                    pass.kept[position] = Some(as_mask(self, truth));
                }
                _ if let Some((position, _)) = updated => {
                    pass.kept[position] = Some(running);
                    self.statement(stmt);
                }
                (StmtKind::If { condition, then, otherwise }, _) if moves_cursor => {
                    let condition = self.operand(*condition);
                    let taken = as_mask(self, condition);
                    for (block, side) in [(then, taken), (otherwise, self.b.not(taken))] {
                        let running = self.b.and(running, side);
                        self.pass_through(block, plan, running, pass);
                    }
                }
                _ if pass.only_decides
                    && !written.iter().chain(&stmt.written()).any(|reg| plan.deciding.contains(reg)) => {}
                (StmtKind::Subscript { dst, sources, .. }, Some(&cursor)) => {
                    let [index, size] = sources.map(|source| self.operand(source));
                    let size = self.b.with(Op::Max, self.scalar(size), 0);
                    pass.bounds.push((cursor, self.scalar(index), size));
                    self.set(*dst, index);
                }
                (StmtKind::Store { to, value }, Some(&cursor)) => {
                    let (layout, last) = (self.plan.layout(to.buf), to.subscripts.len() - 1);
                    let subscripts: Vec<Val> = to.subscripts.iter().map(|subscript| self.index(subscript)).collect();
                    for (axis, &subscript) in subscripts.iter().enumerate() {
                        let (subscript, size) = (self.scalar(subscript), self.extent(layout.shape[axis]));
                        if axis == last {
                            pass.bounds.push((cursor, subscript, size));
                        } else {
                            let outside = self.outside(subscript, size);
                            pass.is_outside = self.b.or(pass.is_outside, outside);
                        }
                    }
                    let (place, value) = (self.place(to.buf, &subscripts), self.operand(*value));
                    let value = self.spread(value);
                    let value = self.b.convert(value, stored_type(self.code[to.buf].ty));
                    pass.stores.push(Append { cursor, root: layout.root, to: self.pointer(place.address), value });
                }
                _ => self.statement(stmt),
            }
        }
    }

    /// The cursors after a pass that keeps these `counts` of lanes, and whether single iterations must do it instead.
    fn test_pass(
        &mut self,
        plan: &Compaction,
        pass: &Pass,
        cursors: &[Value],
        counts: &[Value],
    ) -> (Vec<Value>, Value) {
        let (mut moved, mut is_unfit, mut reaches) = (Vec::new(), pass.is_outside, Vec::new());
        for ((cursor, &value), &count) in plan.cursors.iter().zip(cursors).zip(counts) {
            let (start, distance) = (self.b.convert(value, Type::I64), self.b.with(Op::Mul, count, cursor.step));
            let end = self.b.add(start, distance);
            let narrow = self.b.convert(end, self.b.ty(value).elem);
            let widened = self.b.convert(narrow, Type::I64);
            let wraps = self.b.ne(widened, end);
            is_unfit = self.b.or(is_unfit, wraps);
            moved.push(narrow);
            // Stores that run in every iteration also reach the element where the cursor ends.
            let further = if cursor.condition.is_some() { count } else { self.b.with(Op::Sub, count, 1) };
            let further = self.b.with(Op::Max, further, 0);
            reaches.push(self.b.with(Op::Mul, further, cursor.step));
        }
        for &(cursor, first, size) in &pass.bounds {
            for end in [first, self.b.add(first, reaches[cursor])] {
                let outside = self.outside(end, size);
                is_unfit = self.b.or(is_unfit, outside);
            }
        }
        for (position, one) in pass.stores.iter().enumerate() {
            for other in pass.stores[..position].iter().filter(|other| other.root == one.root) {
                let [[a, b], [c, d]] = [one, other].map(|store| {
                    let (width, cursor) = (self.b.ty(store.value).width.into(), store.cursor);
                    let bytes = self.b.with(Op::Mul, reaches[cursor], width);
                    let last = self.b.add(store.to, bytes);
                    let [low, high] = if plan.cursors[cursor].step > 0 { [store.to, last] } else { [last, store.to] };
                    [low, self.b.with(Op::Add, high, width)]
                });
                let sides = [self.b.below(a, d), self.b.below(c, b)];
                let overlaps = self.b.and(sides[0], sides[1]);
                is_unfit = self.b.or(is_unfit, overlaps);
            }
        }
        (moved, is_unfit)
    }

    /// Stores the lanes of `value` that are in `kept` side by side, from the address `to` in the direction of `step`.
    fn append(&mut self, to: Value, step: i64, kept: Value, value: Value) {
        let (ty, target) = (self.b.ty(value), self.b.target);
        let (kept, bytes) = (self.b.resize(kept, ty.mask()), step * i64::from(ty.width));
        if !target.avx512 || (ty.width < 4 && !target.byte_permutes) {
            return self.append_singly(to, bytes, kept, value);
        } else if ty.bytes() > target.register_bytes {
            let (masks, values) = (self.b.halves(kept), self.b.halves(value));
            self.append(to, step, masks[0], values[0]);
            let count = self.count_lanes(masks[0]);
            let distance = self.b.with(Op::Mul, count, bytes);
            let next = self.b.add(to, distance);
            return self.append(next, step, masks[1], values[1]);
        }
        let (mut packed, mut to) = (self.b.prim(Prim::Compress, ty, &[kept, value]), to);
        let (count, numbers) = (self.count_lanes(kept), self.b.pure(Inst::Ramp(1), ty.of(width_type(ty))));
        let narrow = self.b.convert(count, self.b.ty(numbers).elem);
        let limits = self.b.splat(narrow, self.b.ty(numbers));
        if step < 0 {
            let (from_end, later) = (self.b.sub(limits, numbers), self.b.with(Op::Sub, count, 1));
            let order = self.b.with(Op::Sub, from_end, 1);
            let distance = self.b.with(Op::Mul, later, bytes);
            (packed, to) = (self.b.prim(Prim::Permute, ty, &[order, packed]), self.b.add(to, distance));
        }
        let mask = Some(self.b.lt(numbers, limits));
        self.b.effect(Inst::Store { to: Address::at(to, 0), value: packed, mask }, Ty::WORD);
    }

    /// The same, a lane at a time, `bytes` apart.
    fn append_singly(&mut self, to: Value, bytes: i64, kept: Value, value: Value) {
        let (ty, lanes) = (self.b.ty(value), self.b.bits(kept));
        self.with_scratch(&[ty.bytes()], |this, staged| {
            this.b.store(staged[0], value);
            let any = this.b.with(Op::Ne, lanes, 0);
            this.only_if(any, &[], |this| {
                let open = this.b.begin_loop(&[lanes, to]);
                let [left, to] = [0, 1].map(|position| open.carried[position]);
                let lane = this.b.prim(Prim::TrailingZeros, Ty::WORD, &[left]);
                let element = this.load_lane(staged[0], ty, lane);
                this.b.store(Address::at(to, 0), element);
                let less = this.b.with(Op::Sub, left, 1);
                let (rest, next) = (this.b.and(left, less), this.b.with(Op::Add, to, bytes));
                let again = this.b.with(Op::Ne, rest, 0);
                this.b.end_loop(open, again, &[rest, next]);
            });
        });
    }
}
