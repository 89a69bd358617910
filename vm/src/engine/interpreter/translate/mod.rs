//! Translates a plan's statements into steps.
//!
//! In straight code a register is only a name for the value that it was last given, so a move costs nothing and a block
//! is free once no name is left for it. While an `IF` or a loop that writes a register runs, the register is *pinned*:
//! it has a word or a block of its own, which is written in place.

mod access;
mod arithmetic;
mod loops;
mod value;

use super::steps::{control, memory, wrap};
use super::worker::{Initial, Input, Routine, Step, Word};
use lanevm_isa::analysis::{Lanes, outer_writes};
use lanevm_isa::{Buf, Op, Operand, Reg, Stmt, StmtId, StmtKind, Target, Type};
use lanevm_schedule::{Extent, Plan};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
use value::{Arena, Lease, Pool, Uniform, Value};

/// Straight code polls after this many steps, each of which takes at most a few microseconds.
const STEPS_PER_POLL: usize = 512;

/// The routine of the whole program, and the scratch bytes that it or any routine inside it needs.
pub(super) fn program(plan: &Plan) -> (Routine, usize) {
    let mut translator = Translator::new(plan);
    translator.statements(&plan.code.body);
    translator.finish()
}

#[derive(Clone)]
struct Binding {
    value: Value,
    /// If the register is pinned, the greatest [`divergence`](Translator::divergence) at which no inactive lane will
    /// read it again. Beyond that, writes must be masked.
    pinned_at: Option<usize>,
}

/// The lane loop being translated.
struct LaneScope<'p> {
    lanes: &'p Lanes,
    /// The root buffers that it writes.
    written: FxHashSet<Buf>,
    pool: Pool,
    /// The stacks of its inner loops' folds, in bytes for each lane.
    folds: Arena,
    /// Whether it has a loop that lanes leave at different times.
    diverges: bool,
}

/// Builds one routine.
struct Translator<'p> {
    plan: &'p Plan,
    /// The lists of steps that are being filled, outermost first.
    open: Vec<Vec<Step>>,
    emitted: usize,
    bindings: FxHashMap<Reg, Binding>,
    /// The address of each dynamic root buffer that this routine gives its sizes, as of the latest statement to do so.
    bases: FxHashMap<Buf, Uniform>,
    word_count: u32,
    initial: FxHashMap<Initial, Word>,
    /// Scalar results by instruction, operand type, result type and sources.
    computed: FxHashMap<(Op, Type, Type, [Word; 3]), Uniform>,
    folds: Arena,
    /// The most that one lane loop needs.
    lane_bytes: usize,
    /// The most that the routine of one threaded loop needs.
    threaded_bytes: usize,
    /// In the routine of a threaded loop, the loops whose iterations the chunk gives.
    levels: Vec<StmtId>,
    scope: Option<LaneScope<'p>>,
    /// How many of the enclosing statements may leave lanes inactive.
    divergence: usize,
    /// Whether lanes may leave the innermost loop at different times.
    in_divergent_loop: bool,
}

impl<'p> Translator<'p> {
    fn new(plan: &'p Plan) -> Translator<'p> {
        Translator {
            plan,
            open: vec![Vec::new()],
            emitted: 0,
            bindings: FxHashMap::default(),
            bases: FxHashMap::default(),
            word_count: 0,
            initial: FxHashMap::default(),
            computed: FxHashMap::default(),
            folds: Arena::default(),
            lane_bytes: 0,
            threaded_bytes: 0,
            levels: Vec::new(),
            scope: None,
            divergence: 0,
            in_divergent_loop: false,
        }
    }

    fn finish(mut self) -> (Routine, usize) {
        let folds_offset = (self.word_count as usize * size_of::<u64>()).next_multiple_of(64);
        let blocks_offset = folds_offset + self.folds.peak.next_multiple_of(64);
        let steps = self.close();
        let mut initial: Vec<_> = self.initial.into_iter().map(|(initial, word)| (word, initial)).collect();
        lanevm_isa::sort::by_key(&mut initial, |(word, _)| word.0);
        let bytes = self.threaded_bytes.max(blocks_offset + self.lane_bytes);
        (Routine { initial, steps, folds_offset, blocks_offset }, bytes)
    }

    fn depth(&self) -> usize {
        self.open.len() - 1
    }

    fn emit(&mut self, step: Step) {
        self.emit_at(self.depth(), step);
    }

    /// A step in an outer list runs before the statement that is open there.
    fn emit_at(&mut self, depth: usize, step: Step) {
        self.open[depth].push(step);
        self.emitted += 1;
        if self.emitted.is_multiple_of(STEPS_PER_POLL) {
            self.open[depth].push(control::poll());
        }
    }

    fn close(&mut self) -> Vec<Step> {
        self.open.pop().expect("each list is closed once")
    }

    fn new_word(&mut self) -> Word {
        self.word_count += 1;
        Word(self.word_count - 1)
    }

    /// A new word, for a step of the innermost list to set.
    fn new_uniform(&mut self) -> Uniform {
        Uniform { word: self.new_word(), depth: Some(self.depth()), known: None }
    }

    fn scope(&mut self) -> &mut LaneScope<'p> {
        self.scope.as_mut().expect("only a lane loop has values that vary")
    }

    fn new_block(&mut self) -> Rc<Lease> {
        self.scope().pool.lease()
    }

    fn lanes(&self) -> Option<&'p Lanes> {
        self.scope.as_ref().map(|scope| scope.lanes)
    }

    fn is_varying(&self, reg: Reg) -> bool {
        self.lanes().is_some_and(|lanes| lanes.is_varying(reg))
    }

    /// The word that holds this from the routine's start.
    fn given(&mut self, initial: Initial) -> Uniform {
        let word = self.initial.get(&initial).copied().unwrap_or_else(|| self.new_word());
        self.initial.insert(initial, word);
        Uniform { word, depth: Some(0), known: if let Initial::Constant(bits) = initial { Some(bits) } else { None } }
    }

    fn constant(&mut self, bits: u64) -> Value {
        Value::Uniform(self.given(Initial::Constant(bits)))
    }

    fn extent(&mut self, extent: Extent) -> Value {
        match extent {
            Extent::Constant(value) => self.constant(value as u64),
            Extent::Reg(reg) => self.read(reg),
        }
    }

    fn read(&mut self, reg: Reg) -> Value {
        match self.bindings.get(&reg) {
            Some(binding) => binding.value.clone(),
            None => Value::Uniform(self.given(Initial::Reg(reg))),
        }
    }

    fn operand(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Reg(reg) => self.read(reg),
            Operand::Literal(value) => self.constant(value.bits()),
        }
    }

    fn bind(&mut self, reg: Reg, value: Value) {
        self.bindings.insert(reg, Binding { value, pinned_at: None });
    }

    /// Gives `reg` the result of an instruction on operands of type `ty`.
    fn assign(&mut self, reg: Reg, op: Op, ty: Type, sources: &[Value]) {
        let result = self.plan.code[reg].ty;
        match self.bindings.get(&reg).cloned() {
            Some(Binding { pinned_at: Some(_), .. }) if op.is_math() => {
                let value = self.compute(op, ty, result, sources);
                self.assign(reg, Op::Mov, result, &[value]);
            }
            Some(Binding { value: home, pinned_at: Some(divergence) }) => {
                self.compute_into(&home, divergence < self.divergence, op, [ty, result], sources);
            }
            _ => {
                let value = self.compute(op, ty, result, sources);
                let value = self.snapshot(result, value);
                self.bind(reg, value);
            }
        }
    }

    /// Folds `value` into `reg`.
    fn accumulate(&mut self, reg: Reg, op: Op, value: Value) {
        let sources = [self.read(reg), value];
        self.assign(reg, op, self.plan.code[reg].ty, &sources);
    }

    /// Pins those of `regs` that are not pinned yet, and returns them.
    fn pin(&mut self, mut regs: Vec<Reg>) -> Vec<Reg> {
        regs.retain(|reg| self.bindings.get(reg).is_none_or(|binding| binding.pinned_at.is_none()));
        for &reg in &regs {
            let (ty, value) = (self.plan.code[reg].ty, self.read(reg));
            let home = if self.is_varying(reg) {
                let lease = self.new_block();
                lease.pinned.set(true);
                Value::Varying(lease)
            } else {
                Value::Uniform(Uniform { depth: None, ..self.new_uniform() })
            };
            self.compute_into(&home, false, Op::Mov, [ty, ty], &[value]);
            self.bindings.insert(reg, Binding { value: home, pinned_at: Some(self.divergence) });
        }
        regs
    }

    fn unpin(&mut self, regs: Vec<Reg>) {
        for reg in regs {
            let mut value = self.read(reg);
            match &mut value {
                Value::Varying(lease) => lease.pinned.set(false),
                Value::Uniform(base) | Value::Linear { base, .. } => base.depth = Some(self.depth()),
            }
            self.bind(reg, value);
        }
    }

    /// Translates a block. Each register that it declares is forgotten after the last statement that names it.
    fn statements(&mut self, block: &[Stmt]) {
        let Some(first_new) = block.iter().map(|stmt| stmt.first_new).min() else { return };
        let mut last_uses = FxHashMap::default();
        for (position, stmt) in block.iter().enumerate() {
            stmt.walk(&mut |inner| {
                let declared = inner.reads().chain(inner.written()).filter(|&reg| reg >= first_new);
                last_uses.extend(declared.map(|reg| (reg, position)));
            });
        }
        let mut endings: Vec<(usize, Reg)> = last_uses.into_iter().map(|(reg, position)| (position, reg)).collect();
        lanevm_isa::sort::ascending(&mut endings);
        let mut endings = endings.into_iter().peekable();
        for (position, stmt) in block.iter().enumerate() {
            let dying: Vec<Reg> = std::iter::from_fn(|| Some(endings.next_if(|end| end.0 == position)?.1)).collect();
            self.statement(stmt, &dying);
            dying.iter().for_each(|reg| drop(self.bindings.remove(reg)));
        }
    }

    /// `dying` lists, in order, the registers that no later statement names.
    fn statement(&mut self, stmt: &Stmt, dying: &[Reg]) {
        let code = &self.plan.code;
        let sources: Vec<Value> = stmt.operands().iter().map(|&operand| self.operand(operand)).collect();
        match &stmt.kind {
            StmtKind::Compute { op, dst, sources: operands } => {
                self.assign(*dst, *op, code.type_of(operands[operands.len() - 1]), &sources);
            }
            StmtKind::Load { dst, from } => {
                let value = self.load(stmt.id, from);
                self.assign(*dst, Op::Mov, code[*dst].ty, &[value]);
            }
            StmtKind::Store { to, .. } => self.store(stmt.id, to, &sources[0]),
            StmtKind::Reduce { op, target: Target::Reg(reg), .. } => self.accumulate(*reg, op.op(), sources[0].clone()),
            StmtKind::Reduce { op, target: Target::Element(into), .. } => self.reduce(stmt.id, *op, into, &sources[0]),
            StmtKind::Trim { buf, len } => {
                let layout = self.plan.layout(*buf);
                let [len, extent] = [self.index(len), self.extent(layout.shape[0])].map(|value| value.uniform().word);
                self.emit(memory::trim(stmt.id, layout.trimmed.expect("a TRIM names the buffer"), len, extent));
            }
            StmtKind::Loop(looped) => self.any_loop(stmt, looped, dying),
            StmtKind::If { then, otherwise, .. } => self.branch(stmt, &sources[0], [then, otherwise]),
            StmtKind::While { .. } | StmtKind::Continue { .. } => unreachable!("the schedule has rewritten it"),
            StmtKind::Subscript { dst, .. } => {
                let value = self.wrap(stmt.id, [&sources[0], &sources[1]]);
                self.assign(*dst, Op::Mov, Type::I64, &[value]);
            }
            StmtKind::Break { .. } if self.in_divergent_loop => self.emit(control::break_lanes(truth(&sources[0]))),
            StmtKind::Break { .. } => self.emit(control::break_together(sources[0].uniform().word)),
            StmtKind::Assert { .. } => self.emit(control::assert(stmt.id, truth(&sources[0]))),
            StmtKind::Declare(buf) => self.declare(stmt.id, *buf),
        }
    }

    fn wrap(&mut self, stmt: StmtId, sources: [&Value; 2]) -> Value {
        if let [Some(index), Some(size)] = sources.map(Value::as_uniform) {
            let result = self.new_uniform();
            self.emit(wrap::scalar(stmt, result.word, [index.word, size.word]));
            return Value::Uniform(result);
        }
        let (inputs, result) = (sources.map(|source| self.input(source)), self.new_block());
        self.emit(wrap::lanes(stmt, result.block, [inputs[0].0, inputs[1].0]));
        Value::Varying(result)
    }

    fn branch(&mut self, stmt: &Stmt, condition: &Value, sides: [&[Stmt]; 2]) {
        let pinned = self.pin(outer_writes(stmt));
        let divergent = usize::from(condition.as_uniform().is_none());
        self.divergence += divergent;
        let [then, otherwise] = sides.map(|side| {
            self.open.push(Vec::new());
            self.statements(side);
            self.close()
        });
        self.divergence -= divergent;
        self.emit(control::branch(truth(condition), then, otherwise));
        self.unpin(pinned);
    }
}

/// A `bool` as an operand.
fn truth(value: &Value) -> Input {
    match value {
        Value::Varying(lease) => Input::Block(lease.block),
        _ => Input::Word(value.uniform().word),
    }
}
