//! Builds a function from structured control flow. Each pure instruction is made once, as far out of loops as it can go.

use super::size::MAX_VALUES;
use super::{Address, Block, BlockId, Edge, Exit, Function, Inst, Prim, Ty, Value, Values};
use hashbrown::HashTable;
use lanevm_isa::analysis::Interval;
use lanevm_isa::{Op, Scalar};
use lanevm_target::Target;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;

/// A region of code whose values are not seen outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Branch,
    /// A branch that is seldom taken. Nothing is hoisted out of it, since that would only crowd the registers.
    Cold,
    /// A body that runs at least once.
    Loop,
}

struct OpenScope {
    kind: Scope,
    /// The block that was being filled when it opened, which dominates it.
    before: BlockId,
    shared: Vec<(u64, Value)>,
    /// The conditions on which the function would have returned.
    refuted: Vec<Value>,
    wrapped: Vec<[Value; 2]>,
}

impl OpenScope {
    fn new(kind: Scope, before: BlockId) -> OpenScope {
        OpenScope { kind, before, shared: Vec::new(), refuted: Vec::new(), wrapped: Vec::new() }
    }
}

/// A branch between [`Builder::begin_if`] and [`Builder::end_if`].
#[must_use]
pub struct OpenIf {
    /// `None` if the condition is constantly true.
    join: Option<BlockId>,
}

/// A loop between [`Builder::begin_loop`] and [`Builder::end_loop`].
#[derive(Clone)]
#[must_use]
pub struct OpenLoop {
    /// Its head and its exit, or `None` if it is just a body that runs once.
    blocks: Option<[BlockId; 2]>,
    /// The carried values, in this iteration.
    pub carried: Values,
}

pub struct Builder {
    pub target: Target,
    /// Of the integers that cannot have every value of their type.
    pub(super) ranges: FxHashMap<Value, Interval>,
    /// The vectors that hold all the bits of a wider one, each with that. Widening them again costs nothing.
    pub(super) unpacked: FxHashMap<Value, Value>,
    function: Function,
    current: BlockId,
    /// The first stands for the whole function.
    scopes: Vec<OpenScope>,
    /// By value: its position in `scopes`.
    depths: Vec<u32>,
    /// The pure values of all open scopes, by the hash of their instruction and type.
    shared: HashTable<(u64, Value)>,
    constants: FxHashMap<(u64, Ty), Value>,
    /// Those of all open scopes.
    refuted: FxHashSet<Value>,
    /// The checked results of `INDEX` in all open scopes, by the index and the size.
    wrapped: FxHashMap<[Value; 2], Value>,
    /// The arguments of all jumps.
    passed: usize,
    /// The depth of the loop that has decided the width of the registers.
    deepest: usize,
}

impl Builder {
    pub fn new(target: Target) -> Builder {
        let whole = OpenScope::new(Scope::Branch, BlockId(0));
        let mut builder = Builder {
            target,
            ranges: FxHashMap::default(),
            unpacked: FxHashMap::default(),
            function: Function::default(),
            current: BlockId(0),
            scopes: vec![whole],
            depths: Vec::new(),
            shared: HashTable::new(),
            constants: FxHashMap::default(),
            refuted: FxHashSet::default(),
            wrapped: FxHashMap::default(),
            passed: 0,
            deepest: 0,
        };
        let entry = builder.new_block(&[]);
        let context = builder.define(Inst::Param, Ty::WORD, 0);
        builder.function.blocks[0].params.push(context);
        builder.enter(entry);
        builder
    }

    /// The function's one parameter.
    pub fn context(&self) -> Value {
        Value(0)
    }

    /// Notes that the plan gives a loop registers of this many bytes. The loop whose `depth` is greatest decides for all.
    pub fn use_registers(&mut self, bytes: usize, depth: usize) {
        (self.deepest, self.function.vector_bytes) = (self.deepest, self.function.vector_bytes).max((depth, bytes));
    }

    /// Whether the function has grown too large to be finished.
    pub fn is_overgrown(&self) -> bool {
        self.function.values.len() + self.passed > MAX_VALUES
    }

    /// `None` if it is too large to compile.
    pub fn finish(mut self, status: u32) -> Option<Function> {
        if self.is_overgrown() {
            return None;
        }
        self.leave(Exit::Return(status));
        self.function.prune();
        if cfg!(debug_assertions)
            && let Err(fault) = self.function.verify()
        {
            panic!("{fault}, in\n{}", self.function);
        }
        (!self.function.is_too_tangled()).then_some(self.function)
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.function.ty(value)
    }

    pub fn inst(&self, value: Value) -> &Inst {
        self.function.inst(value)
    }

    /// Higher for values that change more often.
    pub fn depth(&self, value: Value) -> u32 {
        self.depths[value.0 as usize]
    }

    fn define(&mut self, inst: Inst, ty: Ty, depth: usize) -> Value {
        self.function.values.push((inst, ty));
        self.depths.push(depth as u32);
        Value(self.depths.len() as u32 - 1)
    }

    /// Appends an instruction that must stay where it is.
    pub fn effect(&mut self, inst: Inst, ty: Ty) -> Value {
        let value = self.define(inst, ty, self.scopes.len() - 1);
        self.function.blocks[self.current.0 as usize].body.push(value);
        value
    }

    /// A loop's counter for its next pass. It is not shared with an equal subscript, or both would be live at once.
    pub fn advance(&mut self, counter: Value, by: i64) -> Value {
        if self.as_word(counter).is_some() {
            return self.with(Op::Add, counter, by);
        }
        let by = self.word(by);
        self.add_here(counter, by)
    }

    /// The word `a + b`, made here. Nothing that uses it moves above the checks that come before.
    pub fn add_here(&mut self, a: Value, b: Value) -> Value {
        self.effect(Inst::Apply(Prim::Isa(Op::Add), [a, b][..].into()), Ty::WORD)
    }

    /// A constant that is made here. Passing it to a block then takes no instruction on the edge, and so no further jump.
    pub fn word_here(&mut self, value: i64) -> Value {
        let constant = self.word(value);
        self.effect(Inst::Apply(Prim::Isa(Op::Bitcast), [constant][..].into()), Ty::WORD)
    }

    /// An instruction that may run anywhere that its operands exist.
    pub fn pure(&mut self, inst: Inst, ty: Ty) -> Value {
        self.share(inst, ty, |kind| kind != Scope::Cold)
    }

    /// A load of memory that the function never writes, valid wherever the branches around it are taken.
    pub fn steady_load(&mut self, from: Address, ty: Ty) -> Value {
        let load = self.share(Inst::Load { from, mask: None }, ty, |kind| kind == Scope::Loop);
        if self.function.steady.last() < Some(&load) {
            self.function.steady.push(load);
        }
        load
    }

    /// Reuses an equal value in scope, or places the instruction before the outermost loop that it can leave.
    fn share(&mut self, inst: Inst, ty: Ty, may_leave: impl Fn(Scope) -> bool) -> Value {
        let key = (inst, ty);
        let hash = FxBuildHasher.hash_one(&key);
        let is_it = |known: &(u64, Value)| known.0 == hash && self.function.values[known.1.0 as usize] == key;
        if let Some(known) = self.shared.find(hash, is_it) {
            return known.1;
        }
        let value = if matches!(key.0, Inst::Ramp(_) | Inst::LaneBit) {
            self.define(key.0, ty, 0)
        } else {
            let needed = key.0.operands().iter().map(|&operand| self.depth(operand)).max().unwrap_or(0) as usize;
            let leavable =
                (needed + 1..self.scopes.len()).rev().take_while(|&depth| may_leave(self.scopes[depth].kind));
            let (depth, block) = match leavable.filter(|&depth| self.scopes[depth].kind == Scope::Loop).last() {
                Some(outermost) => (outermost - 1, self.scopes[outermost].before),
                None => (self.scopes.len() - 1, self.current),
            };
            let value = self.define(key.0, ty, depth);
            self.function.blocks[block.0 as usize].body.push(value);
            self.scopes[depth].shared.push((hash, value));
            value
        };
        self.shared.insert_unique(hash, (hash, value), |known| known.0);
        value
    }

    pub fn load(&mut self, from: Address, ty: Ty) -> Value {
        self.effect(Inst::Load { from, mask: None }, ty)
    }

    pub fn store(&mut self, to: Address, value: Value) {
        self.effect(Inst::Store { to, value, mask: None }, Ty::WORD);
    }

    /// `bits`, cut to the element's width, in every lane.
    pub fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        let bits = Scalar::from_bits(ty.elem, bits).bits();
        if let Some(&known) = self.constants.get(&(bits, ty)) {
            return known;
        }
        let value = self.define(Inst::Const(bits), ty, 0);
        self.constants.insert((bits, ty), value);
        value
    }

    pub fn word(&mut self, value: i64) -> Value {
        self.constant(Ty::WORD, value as u64)
    }

    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<Scalar> {
        let Inst::Const(bits) = *self.inst(value) else { return None };
        Some(Scalar::from_bits(self.ty(value).elem, bits))
    }

    #[inline]
    pub fn as_word(&self, value: Value) -> Option<i64> {
        match self.function.values[value.0 as usize] {
            (Inst::Const(bits), Ty::WORD) => Some(bits as i64),
            _ => self.as_constant(value).map(|constant| constant.to_i128() as i64),
        }
    }

    /// A block with a parameter like each of `like`.
    fn new_block(&mut self, like: &[Value]) -> BlockId {
        let params = like.iter().map(|&value| self.define(Inst::Param, self.ty(value), 0)).collect();
        self.function.blocks.push(Block { params, body: Vec::new(), exit: Exit::Return(0), cold: false });
        BlockId(self.function.blocks.len() as u32 - 1)
    }

    fn enter(&mut self, id: BlockId) -> Values {
        self.current = id;
        self.function.order.push(id);
        let block = &mut self.function.blocks[id.0 as usize];
        block.cold = self.scopes.iter().any(|scope| scope.kind == Scope::Cold);
        block.params.iter().for_each(|param| self.depths[param.0 as usize] = self.scopes.len() as u32 - 1);
        block.params.clone()
    }

    fn leave(&mut self, exit: Exit) {
        self.passed += exit.edges().iter().map(|edge| edge.args.len()).sum::<usize>();
        self.function.blocks[self.current.0 as usize].exit = exit;
    }

    fn edge(&self, to: BlockId, args: &[Value]) -> Edge {
        let params = &self.function.block(to).params;
        debug_assert!(params.iter().map(|&param| self.ty(param)).eq(args.iter().map(|&arg| self.ty(arg))));
        Edge { to, args: Values::from_slice(args) }
    }

    fn open(&mut self, kind: Scope, first: BlockId) -> Values {
        self.scopes.push(OpenScope::new(kind, self.current));
        self.enter(first)
    }

    fn close(&mut self, next: BlockId) -> Values {
        self.forget_scope();
        self.enter(next)
    }

    fn forget_scope(&mut self) {
        let Some(scope) = self.scopes.pop() else { return };
        for entry in scope.shared {
            self.shared.find_entry(entry.0, |known| *known == entry).expect("its scope was open").remove();
        }
        for condition in scope.refuted {
            self.refuted.remove(&condition);
        }
        for sources in scope.wrapped {
            self.wrapped.remove(&sources);
        }
    }

    /// Starts code that runs if `condition` is true. If not, `end_if` gives `otherwise`.
    pub fn begin_if(&mut self, condition: Value, kind: Scope, otherwise: &[Value]) -> OpenIf {
        if self.as_word(condition) == Some(1) {
            return OpenIf { join: None };
        }
        let (then, join) = (self.new_block(&[]), self.new_block(otherwise));
        self.leave(Exit::Branch(condition, [self.edge(then, &[]), self.edge(join, otherwise)]));
        self.open(kind, then);
        OpenIf { join: Some(join) }
    }

    pub fn end_if(&mut self, open: OpenIf, results: &[Value]) -> Values {
        let Some(join) = open.join else { return Values::from_slice(results) };
        self.leave(Exit::Jump(self.edge(join, results)));
        self.close(join)
    }

    /// Starts the first of two branches, which both end with values like `like`.
    pub fn begin_either(&mut self, condition: Value, like: &[Value]) -> (BlockId, OpenIf) {
        let (then, otherwise, join) = (self.new_block(&[]), self.new_block(&[]), self.new_block(like));
        self.leave(Exit::Branch(condition, [self.edge(then, &[]), self.edge(otherwise, &[])]));
        self.open(Scope::Branch, then);
        (otherwise, OpenIf { join: Some(join) })
    }

    /// Ends the first of two branches and starts the second.
    pub fn begin_otherwise(&mut self, (otherwise, open): (BlockId, OpenIf), kind: Scope, results: &[Value]) -> OpenIf {
        let before = self.scopes[self.scopes.len() - 1].before;
        if let Some(join) = open.join {
            self.leave(Exit::Jump(self.edge(join, results)));
        }
        self.forget_scope();
        self.scopes.push(OpenScope::new(kind, before));
        self.enter(otherwise);
        open
    }

    /// Whether the scalar `condition` is known to be false here.
    pub fn is_refuted(&self, condition: Value) -> bool {
        self.as_word(condition) == Some(0) || self.refuted.contains(&condition)
    }

    /// What `INDEX` has given for this index and size on the way here.
    pub fn wrapped(&self, sources: [Value; 2]) -> Option<Value> {
        self.wrapped.get(&sources).copied()
    }

    pub fn note_wrapped(&mut self, sources: [Value; 2], result: Value) {
        self.scopes.last_mut().expect("the function is a scope").wrapped.push(sources);
        self.wrapped.insert(sources, result);
    }

    /// Returns `status` if `condition`, which is seldom true, holds. What `before` emits runs first.
    pub fn return_if(&mut self, condition: Value, status: u32, before: impl FnOnce(&mut Builder)) {
        if !self.is_refuted(condition) {
            self.scopes.last_mut().expect("the function is a scope").refuted.push(condition);
            self.refuted.insert(condition);
            let (leaving, staying) = (self.new_block(&[]), self.new_block(&[]));
            self.leave(Exit::Branch(condition, [self.edge(leaving, &[]), self.edge(staying, &[])]));
            self.open(Scope::Cold, leaving);
            before(self);
            self.leave(Exit::Return(status));
            self.close(staying);
        }
    }

    pub fn begin_loop(&mut self, initial: &[Value]) -> OpenLoop {
        let (head, exit) = (self.new_block(initial), self.new_block(initial));
        self.leave(Exit::Jump(self.edge(head, initial)));
        OpenLoop { blocks: Some([head, exit]), carried: self.open(Scope::Loop, head) }
    }

    /// A loop, or with `once` only its body, which nothing may leave early. That has no values that stay live throughout.
    pub fn begin_passes(&mut self, once: bool, initial: &[Value]) -> OpenLoop {
        if once { OpenLoop { blocks: None, carried: Values::from_slice(initial) } } else { self.begin_loop(initial) }
    }

    fn jump_if(&mut self, condition: Value, to: BlockId, args: &[Value]) {
        let staying = self.new_block(&[]);
        self.leave(Exit::Branch(condition, [self.edge(to, args), self.edge(staying, &[])]));
        self.enter(staying);
    }

    pub fn break_if(&mut self, open: &OpenLoop, condition: Value, carried: &[Value]) {
        self.jump_if(condition, open.blocks.expect("a single pass is not left early")[1], carried);
    }

    pub fn continue_if(&mut self, open: &OpenLoop, condition: Value, carried: &[Value]) {
        open.blocks.into_iter().for_each(|[head, _]| self.jump_if(condition, head, carried));
    }

    /// Repeats with `carried` if `again` is true. Gives the carried values that the loop was left with.
    pub fn end_loop(&mut self, open: OpenLoop, again: Value, carried: &[Value]) -> Values {
        let Some([head, exit]) = open.blocks else { return Values::from_slice(carried) };
        self.leave(Exit::Branch(again, [self.edge(head, carried), self.edge(exit, carried)]));
        self.close(exit)
    }
}
